"""The check ``learner.rate``: on independent rows from one law, the error decreases as 1/√N."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import gammaincinv, ndtri

from mplecheck.checks import CheckMetadata, Evidence, Settings
from mplecheck.checks.rates import (
    ERROR_QUANTILE_LEVEL,
    MAX_INCONCLUSIVE_PROBABILITY,
    RATE_CRITERION_TEXT,
    RateCriterion,
)
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.replicates import ReplicatedCheck, ReplicateGroup, call_replicates
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.learner.adapter import ADAPTER
from mplecheck.conformance.subjects.learner.consistency import diagnose_bias
from mplecheck.conformance.subjects.learner.objectives import Parameters, has_nodewise_optimum
from mplecheck.conformance.subjects.learner.samples import DEFAULT_SPACE
from mplecheck.exact import solve_law
from mplecheck.model import Model, build_symmetric_matrix
from mplecheck.stats.intervals import compute_quantile_ranks

RATE_CHECK_ID = "learner.rate"

_COUPLINGS, _FIELDS = (0.35, -0.3, 0.4), (0.2, -0.25, 0.3, -0.2)
_MIN_ROW_COUNT, _DIAGNOSTIC_ROW_COUNT = 200, 100_000
_DIAGNOSTIC_GENERATOR = InputGenerator(
    DEFAULT_SPACE.replace(sizes=(2, 3, 4, 5), row_counts=[_DIAGNOSTIC_ROW_COUNT]), 10
)
_SMALL_TO_LARGE_REPLICATE_RATIO = 3
_MIN_REPLICATE_COUNT = 80
# Each endpoint of the exponent's interval gets about this fraction of the check's α.
_ENDPOINT_ALPHA_FRACTION = 0.45
_MAX_BATCH_VALUE_COUNT, _MAX_BATCH_SIZE = 4_000_000, 200


def build_rate_spec(declaration: Declaration, settings: Settings) -> CheckSpec:
    probe, criterion = _build_path_probe(declaration), RateCriterion.from_profile(settings.profile)
    max_row_count = settings.select_by_profile(20_000, 50_000, 200_000)
    parameter_count = probe.n * (probe.n - 1) // 2 + (0 if declaration.zero_field else probe.n)
    max_log_error = criterion.tolerance * math.log(max_row_count / _MIN_ROW_COUNT)
    replicate_count = _find_min_replicate_count(parameter_count, max_log_error, settings.alpha)
    groups = [
        _build_group(probe.replace(row_count=_MIN_ROW_COUNT), _SMALL_TO_LARGE_REPLICATE_RATIO * replicate_count),
        _build_group(probe.replace(row_count=max_row_count), replicate_count),
    ]
    metadata = CheckMetadata(
        id=RATE_CHECK_ID,
        title="Its error falls as 1/√N",
        statement="From N independent rows, the distance of its estimate from the truth is of order 1/√N. "
        + RATE_CRITERION_TEXT.replace("power of n", "power of N"),
    )
    evaluate_errors = partial(_evaluate_errors, criterion, (_MIN_ROW_COUNT, max_row_count), settings.alpha)
    # A bias also stops the error from decreasing, and naming it here reports both failures as one fault.
    diagnose_failure = partial(diagnose_bias, probe.replace(row_count=_DIAGNOSTIC_ROW_COUNT), _DIAGNOSTIC_GENERATOR)
    check = ReplicatedCheck(groups, evaluate_errors, diagnose_failure, settings.alpha, witness=probe)
    return check.build_spec(metadata, declaration)


def _build_path_probe(declaration: Declaration) -> Probe:
    """Return a path, or a matching if `max_degree` is 1. Every coupling is exactly zero or far from zero."""
    n = min(len(_FIELDS), declaration.max_n or len(_FIELDS))
    edge_starts = np.arange(0, n - 1, 2 if declaration.max_degree == 1 else 1)
    couplings = build_symmetric_matrix(n, edge_starts, edge_starts + 1, np.array(_COUPLINGS)[edge_starts])
    return Probe(Model(couplings), 1.0, 0.0 if declaration.zero_field else np.array(_FIELDS[:n]))


def _find_min_replicate_count(parameter_count: int, max_log_error: float, alpha: float) -> int:
    """Return the replicates at the larger N that decide a √N rate, except with `MAX_INCONCLUSIVE_PROBABILITY`.

    The norm of several errors varies less than one error, so fewer replicates suffice. It is modelled as a χ variable,
    with fewer degrees of freedom than `parameter_count` because the variances differ.
    """
    degrees_of_freedom, endpoint_alpha = max(1.0, 0.7 * parameter_count), _ENDPOINT_ALPHA_FRACTION * alpha

    def compute_log_quantile(probability: float) -> float:
        return math.log(gammaincinv(degrees_of_freedom / 2, probability)) / 2

    def compute_half_width(sample_size: int, endpoint_index: int) -> float:
        rank = compute_quantile_ranks(sample_size, ERROR_QUANTILE_LEVEL, endpoint_alpha)[endpoint_index]
        if not 1 <= rank <= sample_size:
            return math.inf
        return abs(compute_log_quantile(rank / (sample_size + 1)) - compute_log_quantile(ERROR_QUANTILE_LEVEL))

    replicate_count = _MIN_REPLICATE_COUNT
    while True:
        upper_width = compute_half_width(replicate_count, 1)
        lower_width = compute_half_width(_SMALL_TO_LARGE_REPLICATE_RATIO * replicate_count, 0)
        # The endpoints are order statistics, and the one in the upper tail has the larger variance.
        standard_deviation = math.hypot(1.5 * upper_width, lower_width) / -ndtri(endpoint_alpha / 2)
        if upper_width + lower_width - ndtri(MAX_INCONCLUSIVE_PROBABILITY) * standard_deviation <= max_log_error:
            return replicate_count
        replicate_count += replicate_count // 10


def _build_group(probe: Probe, replicate_count: int) -> ReplicateGroup:
    batch_size = max(1, min(_MAX_BATCH_SIZE, _MAX_BATCH_VALUE_COUNT // (probe.row_count * probe.n)))
    batch_sizes = [min(batch_size, replicate_count - start) for start in range(0, replicate_count, batch_size)]
    return ReplicateGroup(probe, batch_sizes, partial(_measure_errors, probe))


def _measure_errors(probe: Probe, context: CallContext, replicate_count: int) -> list[float | None]:
    """Return the Euclidean error of each replicate's estimate, or None where there is no estimate."""
    law, true_parameters = solve_law(probe.law), Parameters.from_law(probe)
    replicates = [probe.replace(spins=law.draw(probe.row_count, context.rng)) for _ in range(replicate_count)]
    outputs = call_replicates(context, ADAPTER, replicates, has_nodewise_optimum)
    return [
        float(np.linalg.norm(np.triu(output.parameters.compute_absolute_errors(true_parameters))))
        if output and output.parameters
        else None
        for output in outputs
    ]


def _evaluate_errors(
    criterion: RateCriterion, row_counts: Sequence[int], alpha: float, batches_by_group: list[list[list[float | None]]]
) -> Iterator[Evidence]:
    errors_by_row_count = {
        row_count: np.array([math.inf if error is None else error for batch in batches for error in batch])
        for row_count, batches in zip(row_counts, batches_by_group, strict=True)
    }
    return criterion.generate_evidence(errors_by_row_count, alpha)

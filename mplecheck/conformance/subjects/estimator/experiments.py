"""Simulation experiments: an estimator's errors on exact samples at known parameters."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mplecheck.checks import Evidence
from mplecheck.conformance.declaration import MIN_SQUARE_SIDE, SQUARE_GRAPHS, Declaration
from mplecheck.conformance.evidence import CheckEvidence, InputCoverage
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.inputs.coverage import SEEDS, compute_coverage
from mplecheck.conformance.inputs.graphs import Graph
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import NO_CLAUSES_REASON
from mplecheck.conformance.replicates import ReplicatedCheck, ReplicateGroup, call_replicates
from mplecheck.conformance.subjects.estimator.adapter import ADAPTER, Estimate
from mplecheck.conformance.subjects.estimator.oracle import FORMAT_DETECTION_CALL_COUNT, Oracle
from mplecheck.model import Law, Model, families
from mplecheck.sampling import build_exact_sampler
from mplecheck.simulation import ParameterOutcomes, Replicates, split_into_chunks

# Exact sampling under a formula uses variable elimination, which is slow on a wider lattice.
_MAX_TRUNCATED_SIDE = 6
_MAX_BATCH_VALUE_COUNT = 2_000_000
_MAX_BATCH_CALL_COUNT = 2500


def build_ferromagnet_model(declaration: Declaration, n: int, *, is_truncated: bool) -> Model | None:
    """Return a ferromagnet in scope with at most `n` spins, or None. `is_truncated` adds monotone clauses."""
    for J in _generate_graphs(declaration, min(n, declaration.max_n or n), is_truncated):
        clauses = families.banded_cnf(J.shape[0], 3, monotone=True) if is_truncated and J.shape[0] >= 3 else None
        model = Model(J, clauses)
        if model.edge_count and not declaration.get_exclusion_reason(model):
            return declaration.rescale_model(model)[0]
    return None


def get_missing_model_reason(*, is_truncated: bool) -> str:
    """Return the skip reason for a check for which `build_ferromagnet_model` returns None."""
    return NO_CLAUSES_REASON if is_truncated else "it takes no graph with an edge"


def _generate_graphs(declaration: Declaration, n: int, is_truncated: bool) -> Iterator[Graph]:
    if declaration.graphs in SQUARE_GRAPHS:
        side = min(math.isqrt(n), _MAX_TRUNCATED_SIDE if is_truncated else n)
        yield declaration.build_square_model(max(side, MIN_SQUARE_SIDE)).couplings
        return
    is_weighted = declaration.graphs == "any"
    if n >= 4:
        yield families.lattice(2, n // 2) / (3 if is_weighted else 1)
    if n >= 3:
        yield families.ring(n) / (2 if is_weighted else 1)
    yield families.lattice(1, n)


def build_ferromagnet_probe(declaration: Declaration, model: Model, strength: float, value_count: int) -> Probe:
    """Return `model` at |β|·`max_row_sum` = `strength`, with rows for `value_count` spins, or one row."""
    magnitude = min(strength / model.max_row_sum, (declaration.canonical_bound or math.inf) / 2)
    row_count = 1 if declaration.one_sample else math.ceil(value_count / model.n)
    return Probe(model, math.copysign(magnitude, declaration.sign * declaration.factor), -0.1, row_count)


@dataclass(frozen=True)
class ReplicateSpec:
    """Replicates of `probe`, whose `beta` and `h` are the true parameters."""

    probe: Probe
    replicate_count: int
    slopes: tuple[float, ...] = ()
    requires_standard_errors: bool = False
    """If set, an estimator without standard errors gets no replicates."""

    @property
    def value_count(self) -> int:
        """The number of spins in one replicate."""
        return self.probe.n * self.probe.row_count

    def build_group(self) -> ReplicateGroup:
        count = self.replicate_count
        batch_count = math.ceil(max(count * self.value_count / _MAX_BATCH_VALUE_COUNT, count / _MAX_BATCH_CALL_COUNT))
        batch_sizes = [len(indices) for indices in np.array_split(range(count), min(batch_count, count))]
        return ReplicateGroup(self.probe, batch_sizes, self._measure_replicates)

    def get_true_parameters(self, has_field: bool) -> dict[str, float]:
        """Return the estimated parameters. Without `has_field`, that is only β, and the others are 0."""
        values = [self.probe.beta, float(self.probe.h), *self.slopes] if has_field else [self.probe.beta]
        return dict(zip(self.probe.model.parameters, values))

    def build_law(self, has_field: bool) -> Law:
        model = self.probe.model
        return model.at(dict.fromkeys(model.parameters, 0.0) | self.get_true_parameters(has_field))

    def draw_replicates(self, oracle: Oracle, replicate_count: int) -> Iterator[list[Probe]]:
        """Yield `replicate_count` probes with data, in chunks of a few million spins."""
        sampler = build_exact_sampler(self.build_law(oracle.fixed_h is None), rng=0)
        assert sampler is not None, "the model has small treewidth, or is a lattice at high temperature"
        row_count = self.probe.row_count
        for chunk_size in split_into_chunks(replicate_count, self.value_count):
            draws = sampler.draw(chunk_size * row_count, oracle.context.rng)
            yield [self.probe.replace(spins=spins) for spins in draws.reshape(chunk_size, row_count, self.probe.n)]

    def _measure_replicates(self, context: CallContext, replicate_count: int) -> Replicates:
        oracle = Oracle(context)
        if self.requires_standard_errors and not oracle.has_standard_errors:
            return Replicates(0)
        # The existence checks cover a crash where there is no MPLE. Here it counts as a missing estimate.
        estimates = [
            output or Estimate()
            for probes in self.draw_replicates(oracle, replicate_count)
            for output in call_replicates(context, ADAPTER, probes, lambda probe: oracle.get_fit(probe).exists)
        ]
        return _compute_errors(estimates, self.get_true_parameters(oracle.fixed_h is None))


def _compute_errors(estimates: Sequence[Estimate], true_parameters: dict[str, float]) -> Replicates:
    values = np.full((len(estimates), len(true_parameters)), np.nan)
    for row, estimate in zip(values, estimates):
        if estimate.exists:
            # A slope that the estimator does not return gets an error of zero.
            row[:] = list(true_parameters.values())
            row[: len(estimate.values)] = estimate.values[: len(row)]
    standard_errors = {
        "beta": [estimate.se_beta for estimate in estimates],
        "h": [estimate.se_h for estimate in estimates],
    }
    outcomes = {
        name: ParameterOutcomes(column - true_value, standard_error=np.array(standard_errors.get(name, []), float))
        for (name, true_value), column in zip(true_parameters.items(), values.T)
    }
    return Replicates(len(estimates), outcomes)


def build_replicated_check(
    specs: Sequence[ReplicateSpec],
    evaluate_replicates: Callable[[list[Replicates]], Iterable[Evidence]],
    find_cause: Callable[[Oracle, Sequence[Probe]], Cause | None],
    alpha: float,
) -> ReplicatedCheck:
    """`evaluate_replicates` takes all replicates of each of `specs`, and `find_cause` takes one probe of each."""

    def evaluate_measurements(measurements: list[list[Any]]) -> Iterator[CheckEvidence]:
        yield from evaluate_replicates(list(map(Replicates.join, measurements)))
        yield InputCoverage(compute_coverage((spec.probe for spec in specs), [SEEDS]))

    def diagnose_failure(context: CallContext) -> Cause | None:
        oracle = Oracle(context)
        return find_cause(oracle, [probe for spec in specs for probe in next(spec.draw_replicates(oracle, 1))])

    groups = [spec.build_group() for spec in specs]
    return ReplicatedCheck(groups, evaluate_measurements, diagnose_failure, alpha, FORMAT_DETECTION_CALL_COUNT)

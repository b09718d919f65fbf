"""The check of long chains on the critical 16 × 16 torus, which detects a poor random number generator.

Ferrenberg, Landau and Wong (1992) found that Wolff's algorithm with the shift register R250 has the wrong energy and
specific heat there. Both are known exactly, from Kaufman's partition function.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mplecheck.checks import CheckMetadata, Settings, build_skip_verdict, build_statistical_verdict
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence, InputCoverage
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.reporting import Diagnosis, build_failure_report
from mplecheck.conformance.inputs.coverage import compute_coverage
from mplecheck.conformance.inputs.predicates import InputPredicate
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.replicates import call_replicates, run_replicate_batch, split_batch_outputs
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.specs import Aggregate, CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import ADAPTER, SamplerOutput
from mplecheck.conformance.subjects.sampler.hypothesis_results import HypothesisTestResult
from mplecheck.conformance.subjects.sampler.mixing import estimate_draws_per_sweep
from mplecheck.conformance.subjects.sampler.observations import CHAIN_COUNT, SLOW_CHAIN_REASON
from mplecheck.exact.closed_forms import compute_torus_log_z
from mplecheck.model import Model, families
from mplecheck.stats.hypothesis_tests import (
    compute_detectable_effect,
    compute_student_multiplier,
    compute_student_p_values,
)

_SIDE = 16
_CRITICAL_BETA = math.log(1 + math.sqrt(2)) / 2
# A heat-bath chain's energy relaxes here in about a hundred sweeps.
_BURN_IN, _CHAIN_LENGTH = 2000, 8000
_BATCH_COUNT = 20
_MAX_DRAWS_PER_SWEEP = 6
_FINITE_DIFFERENCE_STEP = 2e-5
_CRITICAL_PREDICATE = InputPredicate(
    "law.critical", "in long chains on the critical torus, as with a poor generator of random numbers"
)


def compute_energy_moments() -> tuple[float, float]:
    """Return the exact mean and variance of −sᵀJs/2."""
    step = _FINITE_DIFFERENCE_STEP
    lower, central, upper = (compute_torus_log_z(_SIDE, _SIDE, _CRITICAL_BETA + offset) for offset in (-step, 0, step))
    return -(upper - lower) / (2 * step), (upper - 2 * central + lower) / step**2


def _measure_chains(probe: Probe, context: CallContext, chain_count: int) -> list[list[float]]:
    """Return each chain's first two moments of the energy about its exact mean, or none if the chain is too slow."""

    def run_chain(burn_in: int, kept_count: int) -> SamplerOutput:
        call_input = probe.replace(row_count=burn_in + kept_count, seed=draw_seed(context.rng))
        [output] = call_replicates(context, ADAPTER, [call_input])
        assert output is not None  # Every probe meets the default precondition.
        return output.replace_values(output.values[burn_in:])

    draws_per_sweep = estimate_draws_per_sweep(probe, run_chain(_BURN_IN // 2, _BURN_IN // 2), context.rng)
    if draws_per_sweep > _MAX_DRAWS_PER_SWEEP:
        return []
    burn_in, mean_energy = (
        max(draws_per_sweep * _BURN_IN, context.declaration.burn_in or 0),
        compute_energy_moments()[0],
    )
    moments = []
    for _ in range(chain_count):
        deviations = run_chain(burn_in, _CHAIN_LENGTH).compute_statistics(probe)[:, 0] - mean_energy
        moments.append([float(deviations.mean()), float(np.mean(deviations**2))])
    return moments


def _reduce_batches(probe: Probe, alpha: float, outputs: list[Any]) -> Iterator[CheckEvidence]:
    failure_evidence, measurements = split_batch_outputs(outputs)
    if failure_evidence or not all(measurements):
        yield from failure_evidence or [build_skip_verdict(SLOW_CHAIN_REASON)]
        return
    mean, variance = compute_energy_moments()
    errors = np.concatenate(measurements) - [0.0, variance]
    chain_count, min_variances = len(errors), np.array([variance, variance**2]) / _CHAIN_LENGTH
    p_value = min(1.0, 2 * float(compute_student_p_values(errors, min_variances).min()))
    energy, expected_energy = (mean + errors[:, 0].mean()) / probe.n, mean / probe.n
    heat, expected_heat = (_CRITICAL_BETA**2 * value / probe.n for value in (variance + errors[:, 1].mean(), variance))
    yield InputCoverage(compute_coverage([probe.replace(row_count=_BURN_IN + _CHAIN_LENGTH)]))
    yield {"sample size": chain_count * _CHAIN_LENGTH, "p-value": p_value}
    yield {"energy a site": energy, "specific heat": heat}
    summary = f"In {chain_count} chains of {_CHAIN_LENGTH:,} rows, the energy per site is {energy:.6f} for "
    summary += f"{expected_energy:.6f}, and the specific heat {heat:.4f} for {expected_heat:.4f}"
    if p_value < alpha:
        summary = f"{HypothesisTestResult.from_message(p_value, summary)}."
        yield from build_failure_report(probe, summary, Diagnosis(None, [_CRITICAL_PREDICATE]), evidence="statistical")
    else:
        standard_error = errors[:, 0].std(ddof=1) / math.sqrt(chain_count) / probe.n
        effect = compute_detectable_effect(compute_student_multiplier(chain_count, alpha / 2), standard_error)
        yield build_statistical_verdict("holds", f"{summary}. An energy error of {effect:.2g} per site was detectable.")


def build_critical_specs(declaration: Declaration, settings: Settings) -> Iterator[CheckSpec]:
    if settings.profile != "deep":
        return
    statement = "Long chains have the exact energy and specific heat on the critical 16 × 16 torus."
    metadata = CheckMetadata(id="sampler.law.critical", title="The critical torus", statement=statement)
    probe = Probe(Model(families.lattice(_SIDE, _SIDE, periodic=True)), _CRITICAL_BETA)
    scoped_probe = restrict_to_scope(declaration, probe)
    skip_reason = scoped_probe if isinstance(scoped_probe, str) else None
    if declaration.tolerance or not declaration.chain or declaration.rescale_model(probe.model)[1] != 1:
        skip_reason = "it is for a sampler that is one exact chain and takes unit couplings"
    batch = partial(run_replicate_batch, partial(_measure_chains, probe), CHAIN_COUNT // _BATCH_COUNT)
    body = Aggregate([batch] * _BATCH_COUNT, partial(_reduce_batches, probe, settings.alpha))
    cost = CostEstimate(CHAIN_COUNT + _BATCH_COUNT, CHAIN_COUNT * (_BURN_IN + _CHAIN_LENGTH) * probe.n)
    yield CheckSpec(metadata, body, cost, is_statistical=True, skip_reason=skip_reason)

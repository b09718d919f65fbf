"""The check on dense spin glasses, where the only exact draw is the planted configuration.

That configuration is exchangeable with a correct sampler's draws, so its rank among them is uniform.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from mplecheck.checks import CheckMetadata, Settings, VerdictEvidence, build_skip_verdict, build_statistical_verdict
from mplecheck.conformance.contracts import report_call_errors
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence, InputCoverage, ProvisionalVerdict
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.reporting import build_failure_report
from mplecheck.conformance.inputs.coverage import compute_coverage
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.replicates import build_skipped_spec
from mplecheck.conformance.runner import PropertyRunner
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.specs import Aggregate, CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import (
    ADAPTER,
    STATISTIC_TOLERANCE,
    SamplerOutput,
    compute_energy_bound,
)
from mplecheck.conformance.subjects.sampler.law_property import LawProperty
from mplecheck.conformance.subjects.sampler.observations import (
    DEFAULT_BURN_IN,
    PILOT_CALL_COUNT,
    SLOW_CHAIN_REASON,
    FailedCall,
    call_in_batches,
    count_time_budgets,
    run_pilot_chains,
)
from mplecheck.model import Array, Model, families
from mplecheck.sampling import Planter
from mplecheck.stats import detectable_shift, mean_p_value

_MIN_SPIN_COUNT, _MAX_SPIN_COUNT = 15, 120
_RANKED_ROW_COUNT = 9
_DENSE_COST_FACTOR = 3
"""Each call has a new dense model, so it costs several times as much as its value count suggests."""
_RELATIVE_RANK_DEVIATION = 0.3
"""The standard deviation of a uniform rank, divided by its range."""
_DIAGNOSTIC_ROW_COUNT, _DIAGNOSTIC_CHAIN_LENGTH = 300, 20


def _compute_ranks(planted: Array, sampled_statistics: Array, tolerances: Array, rng: np.random.Generator) -> Array:
    """Return the rank of each `planted` statistic among `sampled_statistics`, with ties broken at random."""
    smaller_counts = (sampled_statistics < planted - tolerances).sum(axis=0)
    tie_counts = (np.abs(sampled_statistics - planted) <= tolerances).sum(axis=0)
    return np.asarray(smaller_counts + rng.integers(tie_counts + 1))


def _run_batch(template: Probe, instance_count: int, context: CallContext) -> Iterator[CheckEvidence]:
    rng, is_chain = context.rng, context.declaration.chain
    planter = Planter(template.model, template.beta, float(template.h), "signs")
    instances = [planter.draw(rng) for _ in range(instance_count)]
    probes = [template.replace(model=model, seed=draw_seed(rng)) for model, _ in instances]
    draws_per_sweep = run_pilot_chains(context, probes[:1])[0] if is_chain else 1
    if isinstance(draws_per_sweep, int) and draws_per_sweep > 1:
        yield build_skip_verdict(SLOW_CHAIN_REASON)
        return
    max_rank = 1 if is_chain else _RANKED_ROW_COUNT
    tolerances = STATISTIC_TOLERANCE * np.array([compute_energy_bound(template), template.n])
    ranks = []
    for probe, (_, spins), output in zip(probes, instances, call_in_batches(context, probes)):
        if isinstance(output, FailedCall):
            yield from report_call_errors(context, ADAPTER, {probe: output.error})
            return
        planted = SamplerOutput(spins.astype(np.int8)).compute_statistics(probe)
        ranks.append(_compute_ranks(planted, output.compute_statistics(probe)[-max_rank:], tolerances, rng))
    yield InputCoverage(compute_coverage(probes[:1]))
    yield from _evaluate_ranks(context, probes[0], np.array(ranks), max_rank)


def _evaluate_ranks(context: CallContext, probe: Probe, ranks: Array, max_rank: int) -> Iterator[CheckEvidence]:
    instance_count, mean_ranks, alpha = len(ranks), ranks.mean(axis=0), context.settings.alpha
    uniform_pmf = np.full(max_rank + 1, 1 / (max_rank + 1))
    p_values = [mean_p_value(mean, instance_count, np.arange(max_rank + 1.0), uniform_pmf) for mean in mean_ranks]
    p_value = min(1.0, len(p_values) * min(p_values))
    yield {"sample size": instance_count, "spins": probe.n, "p-value": p_value}
    prefix = f"On {instance_count} instances the planted spins rank"
    if p_value >= alpha:
        effect = detectable_shift(instance_count, alpha, _RELATIVE_RANK_DEVIATION)
        power = f"An error in the mean rank of {effect:.0%} of its range was detectable."
        yield build_statistical_verdict("holds", f"{prefix} uniformly among its draws. {power}")
        return
    summary = f"{prefix} {mean_ranks[np.argmin(p_values)]:.2f} on average among its draws, not {max_rank / 2}."
    report = build_failure_report(probe, summary, evidence="statistical")
    yield ProvisionalVerdict(report)
    explanation = _explain_instance(context, probe) if context.remaining_call_count is None else []
    is_explained = any(isinstance(item, VerdictEvidence) and item.verdict == "refuted" for item in explanation)
    yield from [*explanation, summary] if is_explained else report


def _explain_instance(context: CallContext, probe: Probe) -> list[CheckEvidence]:
    """Return the evidence of many draws on one instance, which can be diagnosed and shrunk, without its figures."""
    row_count = _DIAGNOSTIC_CHAIN_LENGTH if context.declaration.chain else _DIAGNOSTIC_ROW_COUNT
    runner = PropertyRunner(LawProperty(context, lambda _: [probe.replace(row_count=row_count)]))
    with context.run_optional_step():
        return [item for item in runner.run_check() if not isinstance(item, ProvisionalVerdict | Mapping)]
    return []


def build_planted_spec(declaration: Declaration, settings: Settings) -> CheckSpec:
    statement = "On dense glasses, the planted spins pass for one of its draws."
    metadata = CheckMetadata(id="sampler.law.planted", title="Planted dense glasses", statement=statement)
    n = max(_MIN_SPIN_COUNT, min(_MAX_SPIN_COUNT, declaration.max_n or _MAX_SPIN_COUNT))
    row_count = max(DEFAULT_BURN_IN, declaration.burn_in or 0) + 1 if declaration.chain else _RANKED_ROW_COUNT
    probe = Probe(Model(families.complete(n) / np.sqrt(n)), 0.5, 0.0 if declaration.zero_field else 0.2, row_count)
    scoped_probe = restrict_to_scope(declaration, probe)
    if declaration.tolerance:
        scoped_probe = "its draws are declared to be approximate"
    instance_count = settings.select_by_profile(50, 100, 1000)
    cost = CostEstimate(instance_count + (PILOT_CALL_COUNT if declaration.chain else 0), instance_count * row_count * n)
    if isinstance(scoped_probe, str):
        return build_skipped_spec(metadata, scoped_probe)
    body = Aggregate([partial(_run_batch, scoped_probe, instance_count)])
    timeout_multiplier = _DENSE_COST_FACTOR * count_time_budgets(declaration, cost)
    return CheckSpec(metadata, body, cost, is_statistical=True, timeout_multiplier=timeout_multiplier)

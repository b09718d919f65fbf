"""Collect independent replicates from a sampler: single rows, or segments of separate chains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import CallError, CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import MALFORMED_OUTPUT
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.specs import compute_timeout_multiplier
from mplecheck.conformance.subjects.sampler.adapter import ADAPTER, SamplerOutput
from mplecheck.conformance.subjects.sampler.distributions import enumerate_states
from mplecheck.conformance.subjects.sampler.mixing import estimate_draws_per_sweep
from mplecheck.model import Array
from mplecheck.stats.hypothesis_tests import MIN_T_TEST_SAMPLE_SIZE

CHAIN_COUNT = MIN_T_TEST_SAMPLE_SIZE
"""The calls per probe, if `chain` is declared."""
DEFAULT_BURN_IN = 100
"""The rows discarded from a chain with one row per sweep, unless `burn_in` is declared."""
PILOT_CALL_COUNT = 2
SLOW_CHAIN_REASON = "its chain needs too many rows per sweep for models this large"
CHAIN_REASON = "it is declared to be one chain"

_MIN_BURN_IN_SWEEP_COUNT = 60
_PILOT_ROW_COUNT = 300
# A chain with several rows per sweep gets up to this many times the rows, and so gives fewer sweeps.
_MAX_ROW_MULTIPLIER = 4
_MIN_SEGMENT_LENGTH = 40
_MAX_VALUES_PER_INVOCATION = 2e7
_VALUES_PER_TIME_BUDGET = 5e5
# A chain's row costs far less than an independent draw, but a slow chain gets many more rows than estimated.
_CHAIN_ROWS_PER_DRAW_COST = 4


@dataclass(frozen=True, eq=False)
class Observation:
    """Output of shape (replicate_count, chain_length, ...). Only different replicates are independent."""

    probe: Probe
    output: SamplerOutput
    burn_in: int = 0

    @property
    def replicate_count(self) -> int:
        return len(self.output.values)

    @property
    def chain_length(self) -> int:
        """1 unless `chain` is declared."""
        return int(self.output.values.shape[1])

    @cached_property
    def statistics(self) -> Array:
        return self.output.compute_statistics(self.probe)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean of `statistics`, and the variance of a replicate's mean."""
        replicate_means = self.statistics.mean(axis=1)
        return replicate_means.mean(axis=0), replicate_means.var(axis=0)

    @cached_property
    def state_statistics(self) -> Array:
        """The sufficient statistics of every state of a small probe, with shape (2ⁿ, 2)."""
        return SamplerOutput(enumerate_states(self.probe.n)).compute_statistics(self.probe)

    @cached_property
    def independent_rows(self) -> SamplerOutput:
        """One row per replicate. It alternates between the last two, to include both phases of a period of 2."""
        replicates = np.arange(self.replicate_count)
        indices = self.chain_length - 1 - replicates % min(2, self.chain_length)
        return self.output.replace_values(self.output.values[replicates, indices])

    def __str__(self) -> str:
        if self.chain_length == 1:
            return f"{self.replicate_count:,} draws"
        return f"{self.replicate_count:,} chains of {self.chain_length:,} rows"


@dataclass(frozen=True)
class FailedCall:
    error: CallError
    call_input: Probe | None
    """The input of the call, with its actual row count and seed. None if no single call is at fault."""


@dataclass(frozen=True)
class SamplingPlan:
    """How a probe is sampled. For a chain, `Probe.row_count` is the number of rows kept from each call."""

    call_count: int = 1
    """The calls per probe, unless `chain` is declared."""
    max_value_count: float = 4e7
    """A probe is skipped if a chain with several rows per sweep would have to return more values."""
    burn_in_multiplier: int = 1

    def count_calls_per_probe(self, declaration: Declaration) -> int:
        return CHAIN_COUNT + PILOT_CALL_COUNT if declaration.chain else self.call_count

    def estimate_cost(self, declaration: Declaration, n: float, row_count: int, probe_count: int = 1) -> CostEstimate:
        call_count = probe_count * self.count_calls_per_probe(declaration)
        if not declaration.chain:
            return CostEstimate(call_count, call_count * row_count * n)
        burn_in = self.burn_in_multiplier * (DEFAULT_BURN_IN if declaration.burn_in is None else declaration.burn_in)
        return CostEstimate(call_count, probe_count * CHAIN_COUNT * (burn_in + row_count) * n)


def count_time_budgets(declaration: Declaration, cost: CostEstimate) -> int:
    """Return the `timeout_multiplier` of a check with `cost`."""
    value_count = cost.value_count / (_CHAIN_ROWS_PER_DRAW_COST if declaration.chain else 1)
    return compute_timeout_multiplier(value_count, _VALUES_PER_TIME_BUDGET)


@dataclass(frozen=True)
class _ThinningSchedule:
    """After `burn_in` rows, one row is kept from each of `kept_count` blocks of `stride` rows."""

    burn_in: int
    stride: int
    kept_count: int

    @property
    def row_count(self) -> int:
        return self.burn_in + self.stride * self.kept_count

    def thin_rows(self, values: Array, rng: np.random.Generator) -> Array:
        # A fixed offset could alias a period of the chain.
        offsets = rng.integers(self.stride, size=self.kept_count)
        return np.asarray(values[self.burn_in + self.stride * np.arange(self.kept_count) + offsets])


def collect_observations(
    context: CallContext, probes: Sequence[Probe], plan: SamplingPlan
) -> Iterator[Observation | FailedCall | None]:
    """Yield the observation of each probe lazily, or None where `plan.max_value_count` excludes it."""
    declaration = context.declaration
    schedules: Sequence[_ThinningSchedule | FailedCall | None]
    if declaration.chain:
        schedules = [
            estimate if isinstance(estimate, FailedCall) else _plan_thinning(declaration, probe, estimate, plan)
            for probe, estimate in zip(probes, run_pilot_chains(context, probes))
        ]
    else:
        schedules = [_ThinningSchedule(0, 1, probe.row_count) for probe in probes]
    call_count = CHAIN_COUNT if declaration.chain else plan.call_count
    call_inputs = []
    for probe, schedule in zip(probes, schedules):
        if isinstance(schedule, _ThinningSchedule):
            seeds = [probe.seed, *(draw_seed(context.rng) for _ in range(call_count - 1))]
            call_inputs += [probe.replace(row_count=schedule.row_count, seed=seed) for seed in seeds]
    outputs = call_in_batches(context, call_inputs)
    for probe, schedule in zip(probes, schedules):
        if isinstance(schedule, _ThinningSchedule):
            yield _merge_outputs(context, probe, schedule, islice(outputs, call_count))
        else:
            yield schedule


def call_sampler(context: CallContext, probes: Sequence[Probe]) -> Iterator[SamplerOutput | FailedCall]:
    """Make one call per probe, and yield the outputs lazily."""
    for probe, output in zip(probes, context.call_probes(ADAPTER, probes), strict=True):
        yield FailedCall(output, probe) if isinstance(output, CallError) else output


def call_in_batches(context: CallContext, probes: Sequence[Probe]) -> Iterator[SamplerOutput | FailedCall]:
    """Like `call_sampler`, but limit the files of one program invocation to some tens of megabytes."""
    batch_numbers = np.cumsum([probe.row_count * probe.n for probe in probes]) // _MAX_VALUES_PER_INVOCATION
    for batch_number in np.unique(batch_numbers):
        indices = np.flatnonzero(batch_numbers == batch_number).tolist()
        yield from call_sampler(context, [probes[index] for index in indices])


def _merge_outputs(
    context: CallContext, probe: Probe, schedule: _ThinningSchedule, outputs: Iterator[SamplerOutput | FailedCall]
) -> Observation | FailedCall:
    is_chain = context.declaration.chain
    failed_calls, arrays, spin_flags = [], [], set()
    for output in outputs:
        if isinstance(output, FailedCall):
            failed_calls.append(output)
        else:
            arrays.append(schedule.thin_rows(output.values, context.rng) if is_chain else output.values)
            spin_flags.add(output.has_spins)
    if failed_calls:
        return failed_calls[0]
    if len(spin_flags) > 1:
        message = "it returned spins from some calls, and energy and magnetization from others"
        return FailedCall(CallError(message, MALFORMED_OUTPUT), None)
    values = np.array(arrays) if is_chain else np.concatenate(np.array(arrays))[:, None]
    return Observation(probe, SamplerOutput(values, spin_flags.pop()), schedule.burn_in)


def run_pilot_chains(context: CallContext, probes: Sequence[Probe]) -> list[int | FailedCall]:
    """Return the draws per sweep on each probe. A high-temperature variant covers a probe whose chain is constant."""
    variants = [variant for probe in probes for variant in (probe, _build_high_temperature_variant(probe))]
    pilots = [variant.replace(row_count=_PILOT_ROW_COUNT, seed=draw_seed(context.rng)) for variant in variants]
    pilot_outputs = zip(pilots, call_sampler(context, pilots))
    estimates: list[int | FailedCall] = []
    for _ in probes:
        pairs = list(islice(pilot_outputs, PILOT_CALL_COUNT))
        failed_calls = [output for _, output in pairs if isinstance(output, FailedCall)]
        draws_per_sweep = (
            estimate_draws_per_sweep(pilot, output, context.rng)
            for pilot, output in pairs
            if isinstance(output, SamplerOutput)
        )
        estimates.append(failed_calls[0] if failed_calls else max(draws_per_sweep))
    return estimates


def _build_high_temperature_variant(probe: Probe) -> Probe:
    strength = abs(probe.beta) * probe.model.max_row_sum
    return probe.replace_clauses([]).replace(beta=probe.beta * min(1.0, 1 / max(strength, 1e-9)), h=0.0)


def _plan_thinning(
    declaration: Declaration, probe: Probe, draws_per_sweep: int, plan: SamplingPlan
) -> _ThinningSchedule | None:
    burn_in = declaration.burn_in
    if burn_in is None:
        burn_in = max(DEFAULT_BURN_IN, _MIN_BURN_IN_SWEEP_COUNT * draws_per_sweep)
    # A large declared `burn_in` implies that the chain is slower than its pilot call shows.
    stride = max(draws_per_sweep, min(burn_in // DEFAULT_BURN_IN, _MAX_ROW_MULTIPLIER))
    kept_count = min(probe.row_count, max(_MIN_SEGMENT_LENGTH, _MAX_ROW_MULTIPLIER * probe.row_count // stride))
    schedule = _ThinningSchedule(burn_in * plan.burn_in_multiplier, stride, kept_count)
    exceeds_limit = draws_per_sweep > 1 and CHAIN_COUNT * schedule.row_count * probe.n > plan.max_value_count
    return None if exceeds_limit else schedule

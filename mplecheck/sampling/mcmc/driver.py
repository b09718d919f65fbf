"""The MCMC driver: it initializes chains, runs them until they pass the diagnostics, and draws from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import Array, Law, Seed
from mplecheck.sampling.mcmc.clusters import SwendsenWang
from mplecheck.sampling.mcmc.diagnostics import MAX_RELAXATION_FRACTION, SNAPSHOT_COUNT, ConvergenceMonitor, Mixing
from mplecheck.sampling.mcmc.initialization import MIN_CHAIN_COUNT, draw_random_solutions, find_overdispersed_states
from mplecheck.sampling.mcmc.mode_jumping import MixtureIndependenceSampler
from mplecheck.sampling.mcmc.single_spin import HeatBath
from mplecheck.sampling.mcmc.tempering import Tempering
from mplecheck.sampling.protocols import InitialStates, MarkovKernel

MARKOV_KERNELS: dict[str, type[MarkovKernel]] = {
    kernel_class.method: kernel_class
    for kernel_class in (HeatBath, SwendsenWang, MixtureIndependenceSampler, Tempering)
}

DEFAULT_BUDGET = 3e10
"""The work limit for passing the diagnostics, in units of about a nanosecond. It is raised for large laws."""
DEFAULT_SWEEP_COUNT = 1000
MAX_CORRELATION = 0.01
"""The target correlation between consecutive rows of one chain, in the slowest observed feature."""

# The default budget grows by this many sweeps of one Swendsen–Wang chain, so that size alone does not exhaust it.
_EXTRA_BUDGET_SWEEP_COUNT = 20_000
_STALL_SWEEP_THRESHOLD, _MAX_EXTRAPOLATION_FACTOR = 256, 32
"""An untempered kernel whose estimated sweep requirement exceeds the threshold is deprioritized as stalled.

The estimate is capped at the factor times the current chain length.
"""
_LARGE_SWEEP_WORK = 2e5
"""Above this work per sweep of one chain, only `MIN_CHAIN_COUNT` chains are run."""
_MAX_SINGLE_PRECISION_FIELD = 1e5
"""Single precision resolves a field of this magnitude to about 0.01, and large terms may cancel to a small sum."""
_MIN_VECTORIZED_LANE_COUNT = 4
"""Below this lane count, running the chains sequentially is faster."""
_SPIN_BATCH_SIZE, _LANES_PER_VECTOR, _MAX_VECTOR_COUNT = 2**19, 64, 8
_MIN_ROWS_PER_COPY = 16


class NotMixed(InputError):
    """No exact method is tractable, and no chains passed the convergence diagnostics within the budget."""

    def __init__(self, message: str, mixing: Mixing | None = None) -> None:
        super().__init__(message)
        self.mixing = mixing


@dataclass(frozen=True)
class ChainSampler:
    """Draws that continue from the final states of the diagnosed chains, `thinning_interval` sweeps apart."""

    markov_kernel: MarkovKernel
    mixing: Mixing
    thinning_interval: int

    @property
    def method(self) -> str:
        return self.markov_kernel.method

    @property
    def exact(self) -> bool:
        return self.markov_kernel.exact

    @property
    def cost(self) -> float:
        return float(
            self.thinning_interval * self.markov_kernel.sweep_work / self.markov_kernel.get_energies().shape[1]
        )

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        states = self.markov_kernel.get_states()
        n, temperature_count, diagnosed_count = states.shape
        # More lanes are faster, provided that each yields enough rows to amortize its extra thinning interval.
        copy_count = min(
            _compute_lanes_per_batch(n) // (temperature_count * diagnosed_count),
            size // (_MIN_ROWS_PER_COPY * diagnosed_count),
        )
        chain_count = min(size, diagnosed_count * max(1, copy_count))
        chains = self.markov_kernel.copy_with_states(
            states[:, :, np.resize(rng.permutation(diagnosed_count), chain_count)], rng
        )
        # Every call starts from the same states, so the first rows get a second interval to decorrelate.
        chains.advance_chains(self.thinning_interval)
        rows = np.empty((size, n), np.int8)
        for batch_start in range(0, size, chain_count):
            chains.advance_chains(self.thinning_interval)
            rows[batch_start : batch_start + chain_count] = chains.get_states()[:, 0, : size - batch_start].T
        return rows


class _KernelRun:
    """One kernel's attempt to pass the diagnostics. Each stage doubles the chain length and diagnoses the new half."""

    def __init__(
        self, kernel_class: type[MarkovKernel], law: Law, initial_states: InitialStates, rng: np.random.Generator
    ) -> None:
        self._kernel_class = kernel_class
        self._law = law
        self._initial_states = replace(initial_states, rows=initial_states.rows[: kernel_class.max_chain_count])
        self._rng = rng
        self._static_failure_reason = _get_static_failure_reason(kernel_class, law, initial_states)
        self._monitor = ConvergenceMonitor()
        self.mixing = Mixing("the chains have not run", sweeps=0)

    @cached_property
    def markov_kernel(self) -> MarkovKernel:
        """The kernel, built lazily when this run is first scheduled."""
        return self._kernel_class.from_initial_states(self._law, self._initial_states, self._rng)

    @property
    def total_work(self) -> float:
        return self.markov_kernel.total_work if self.mixing.sweeps else 0.0

    @property
    def next_stage_work(self) -> float:
        if not self.mixing.sweeps:
            return (
                2 * SNAPSHOT_COUNT * len(self._initial_states.rows) * self._kernel_class.estimate_sweep_work(self._law)
            )
        return self.mixing.sweeps * self.markov_kernel.sweep_work

    @property
    def scheduling_key(self) -> float:
        """The run with the lowest key is scheduled next. The key is infinite if the run cannot pass."""
        if self._static_failure_reason:
            return math.inf
        work, sweep_count = self.total_work + self.next_stage_work, self.mixing.sweeps
        if self._kernel_class is Tempering:
            return work
        required_sweep_count = np.clip(
            2 * self.mixing.relaxation / MAX_RELAXATION_FRACTION, sweep_count, _MAX_EXTRAPOLATION_FACTOR * sweep_count
        )
        return work * math.sqrt(max(1, required_sweep_count / _STALL_SWEEP_THRESHOLD))

    def run_next_stage(self) -> None:
        if not self.mixing.sweeps:
            self.run_window(SNAPSHOT_COUNT)
        self.markov_kernel.tune_parameters()
        self.run_window(self.mixing.sweeps)

    def run_window(self, sweep_count: int) -> None:
        mixing = self._monitor.diagnose_window(self.markov_kernel, sweep_count)
        self.mixing = replace(mixing, doubt=self._static_failure_reason or mixing.doubt)

    def to_sampler(self) -> ChainSampler:
        thinning_interval = -math.log(MAX_CORRELATION) * self.mixing.relaxation
        if not self.mixing.mixed:  # No interval is known to be sufficient.
            thinning_interval = min(thinning_interval, DEFAULT_SWEEP_COUNT)
        return ChainSampler(self.markov_kernel, self.mixing, math.ceil(thinning_interval))


def _get_static_failure_reason(kernel_class: type[MarkovKernel], law: Law, initial_states: InitialStates) -> str:
    """Return a failure reason that does not depend on the chain length, or an empty string."""
    # External fields of two spins can cancel only if a clause couples the spins.
    max_field = law.max_row_sum + (np.abs(law.fields).max() if len(law.formula) else 0)
    if max_field > _MAX_SINGLE_PRECISION_FIELD:
        return (
            f"a local field can reach {max_field:.3g}, above the limit of {_MAX_SINGLE_PRECISION_FIELD:g} "
            "for chains in single precision"
        )
    return kernel_class.get_nonergodicity_reason(initial_states)


def _find_initial_states(
    law: Law,
    kernel_classes: Sequence[type[MarkovKernel]],
    rng: np.random.Generator,
    user_states: Array | None = None,
    budget: float = DEFAULT_BUDGET,
) -> InitialStates:
    is_large = HeatBath.estimate_sweep_work(law) > _LARGE_SWEEP_WORK
    chain_count = MIN_CHAIN_COUNT if is_large else max(kernel_class.max_chain_count for kernel_class in kernel_classes)
    return find_overdispersed_states(
        law, chain_count, rng, user_states, budget, max(kernel_class.max_mode_count for kernel_class in kernel_classes)
    )


def select_mixing_kernel(
    law: Law, methods: Sequence[str], rng: np.random.Generator, budget: float | None, user_states: Array | None
) -> ChainSampler:
    """Interleave the kernels in `methods`. Return the first that passes the diagnostics, or else the last that ran.

    The kernel with the least total work runs next, so the total is within a small factor of what the best one needs.
    """
    if budget is None:
        budget = DEFAULT_BUDGET + _EXTRA_BUDGET_SWEEP_COUNT * SwendsenWang.estimate_sweep_work(law)
    kernel_classes = [MARKOV_KERNELS[method] for method in methods]
    initial_states = _find_initial_states(law, kernel_classes, rng, user_states, budget)
    kernel_runs = [_KernelRun(kernel_class, law, initial_states, rng) for kernel_class in kernel_classes]
    current_run = min(kernel_runs, key=lambda kernel_run: kernel_run.scheduling_key)
    while True:
        current_run.run_next_stage()
        remaining_budget = budget - sum(kernel_run.total_work for kernel_run in kernel_runs)
        candidates = [
            kernel_run
            for kernel_run in kernel_runs
            if kernel_run.next_stage_work <= remaining_budget and kernel_run.scheduling_key < math.inf
        ]
        if current_run.mixing.mixed or not candidates:
            return current_run.to_sampler()
        current_run = min(candidates, key=lambda kernel_run: kernel_run.scheduling_key)


def diagnose_chain_length(law: Law, method: str, sweep_count: int, seed: Seed) -> Mixing:
    """Return the diagnostics of new chains of `sweep_count` sweeps, from both ordered and random initial states."""
    if sweep_count < 2:
        return Mixing(f"the chains are too short for the diagnostics (sweeps={sweep_count})", sweep_count)
    rng = np.random.default_rng(seed)
    kernel_class = MARKOV_KERNELS[method]
    kernel_run = _KernelRun(kernel_class, law, _find_initial_states(law, [kernel_class], rng), rng)
    kernel_run.run_window(sweep_count // 2)
    kernel_run.run_window(sweep_count - sweep_count // 2)
    return kernel_run.mixing


def run_independent_chains(
    law: Law, method: str, size: int, sweep_count: int, rng: np.random.Generator, seed: Seed = None
) -> Array:
    """Return the final states of `size` chains from random initial states, whether or not they have mixed.

    An adaptive kernel adapts from `seed`, and is then identical to the one that `diagnose_chain_length` uses with
    `seed`.
    """
    initial_states = draw_random_solutions(law, size, rng)
    kernel_class = MARKOV_KERNELS[method]
    adaptation_rng = rng if seed is None else np.random.default_rng(seed)
    adaptation_states = (
        _find_initial_states(law, [kernel_class], adaptation_rng)
        if kernel_class.is_adaptive
        else InitialStates(initial_states[:1])
    )
    return _run_to_final_states(
        kernel_class.from_initial_states(law, adaptation_states, adaptation_rng), initial_states, sweep_count, rng
    )


def run_heat_bath(law: Law, initial_states: Array, sweep_count: int, rng: np.random.Generator) -> Array:
    """Return the final int8 state of one heat-bath chain per row of `initial_states`, which must be solutions."""
    return _run_to_final_states(
        HeatBath.from_initial_states(law, InitialStates(initial_states[:1]), rng), initial_states, sweep_count, rng
    )


def _compute_lanes_per_batch(n: int) -> int:
    """Return a lane count that fills the vector registers while `n` spins per lane stay in cache."""
    return _LANES_PER_VECTOR * int(np.clip(_SPIN_BATCH_SIZE // (n * _LANES_PER_VECTOR), 1, _MAX_VECTOR_COUNT))


def _run_to_final_states(
    markov_kernel: MarkovKernel, initial_states: Array, sweep_count: int, rng: np.random.Generator
) -> Array:
    size, n = initial_states.shape
    temperature_count = len(markov_kernel.get_energies())
    chains_per_batch = (
        max(1, _compute_lanes_per_batch(n) // temperature_count)
        if size * temperature_count >= _MIN_VECTORIZED_LANE_COUNT
        else 1
    )
    rows = np.empty((size, n), np.int8)
    for batch_start in range(0, size, chains_per_batch):
        chains = markov_kernel.copy_with_states(
            initial_states[batch_start : batch_start + chains_per_batch].T[:, None], rng
        )
        chains.advance_chains(sweep_count)
        rows[batch_start : batch_start + chains_per_batch] = chains.get_states()[:, 0].T
    return rows

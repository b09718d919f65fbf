"""Parallel tempering with an adaptive temperature ladder.

Each chain is a ladder of replicas, from the target law up to a temperature at which heat-bath sweeps mix rapidly.
Higher temperatures also allow violated clauses, so they connect solutions that no single move connects. Adjacent
replicas swap in the even–odd scheme of Syed, Bouchard-Côté, Deligiannidis and Doucet (2022), which also gives the
tuning.
"""

import math
from typing import ClassVar, Self

import numpy as np
from scipy.special import erfinv

from mplecheck.jit import jit
from mplecheck.model import Array, Law
from mplecheck.sampling.mcmc.chains import ChainState, advance_sfc32, to_uniform
from mplecheck.sampling.mcmc.clusters import SwendsenWang
from mplecheck.sampling.mcmc.diagnostics import SNAPSHOT_COUNT, ConvergenceMonitor
from mplecheck.sampling.mcmc.single_spin import HeatBath
from mplecheck.sampling.protocols import InitialStates

_SCALE_REDUCTION_FACTOR = 0.75
"""The search for the highest temperature multiplies the inverse temperature scale by this at each step."""
_INITIAL_TEMPERATURE_COUNT, _MAX_TEMPERATURE_COUNT = 6, 64
_MAX_TOTAL_SPIN_COUNT = 2**26
"""The limit over all replicas. Cluster moves take 14 bytes per spin."""
_TUNING_ROUND_COUNT, _TUNING_SWEEP_COUNT = 3, 16
_LADDER_SPACING = 1.4
"""The distance between temperatures, in standard deviations of the log-weight. About a third of swaps are accepted."""
_MAX_REJECTION_RATE = 0.995
_CLUSTER_WORK_FRACTION = 0.2
"""The work of cluster moves, as a fraction of the work of the heat-bath sweeps."""
_WORK_PER_SWAP = 15
_WORK_PER_SWEEP = 15000


class Tempering:
    """Ladders of replicas. Every replica takes heat-bath sweeps, and periodically a cluster move."""

    method: ClassVar[str] = "tempering"
    exact: ClassVar[bool] = False
    is_adaptive: ClassVar[bool] = True
    max_chain_count: ClassVar[int] = 16
    max_mode_count: ClassVar[int] = 8

    def __init__(
        self, base_kernel: SwendsenWang, temperature_ladder: Array, states: Array, rng: np.random.Generator
    ) -> None:
        self.total_work = 0.0
        self._rng = rng
        self._replicas = base_kernel
        heat_bath_work = HeatBath.estimate_sweep_work(base_kernel.law)
        cluster_work = SwendsenWang.estimate_sweep_work(base_kernel.law) - heat_bath_work
        self._sweeps_per_cluster_move = math.ceil(cluster_work / (_CLUSTER_WORK_FRACTION * heat_bath_work))
        self._work_per_lane = heat_bath_work * (1 + _CLUSTER_WORK_FRACTION) + _WORK_PER_SWAP
        self._set_ladder(temperature_ladder, states)

    def _set_ladder(self, temperature_ladder: Array, states: Array) -> None:
        n, _, chain_count = states.shape
        self.temperature_ladder = temperature_ladder
        """The inverse temperature scale at each temperature index, decreasing from 1."""
        lane_states = np.broadcast_to(states, (n, len(temperature_ladder), chain_count)).reshape(n, 1, -1)
        self._replicas = self._replicas.copy_with_states(lane_states, self._rng, temperature_ladder.repeat(chain_count))
        # A swap exchanges the temperatures of two lanes, which is cheaper than exchanging their spins.
        self._lane_indices = np.arange(len(temperature_ladder) * chain_count).reshape(
            len(temperature_ladder), chain_count
        )
        self._rejection_totals = np.zeros(len(temperature_ladder) - 1)
        self._sweep_count = 0

    @classmethod
    def estimate_sweep_work(cls, law: Law) -> float:
        # The standard deviation of the energy, and so the number of temperatures, grows as √n.
        temperature_count = min(_INITIAL_TEMPERATURE_COUNT + math.sqrt(law.n) / 2, _MAX_TEMPERATURE_COUNT)
        return temperature_count * HeatBath.estimate_sweep_work(law) * (1 + _CLUSTER_WORK_FRACTION)

    @classmethod
    def get_nonergodicity_reason(cls, initial_states: InitialStates) -> str:
        """Return a reason only if the SAT solver hit its limit.

        High temperatures connect components of the solution set, but will not find one that the solver could not.
        """
        return HeatBath.get_nonergodicity_reason(initial_states) if initial_states.solver_hit_limit else ""

    @classmethod
    def from_initial_states(cls, law: Law, initial_states: InitialStates, rng: np.random.Generator) -> Self:
        states = initial_states.rows.T[:, None]
        min_scale, search_work = _find_min_inverse_temperature(law, states, rng)
        tempering = cls(SwendsenWang(law), np.geomspace(1, min_scale, _INITIAL_TEMPERATURE_COUNT), states, rng)
        tempering.total_work = search_work
        for _ in range(_TUNING_ROUND_COUNT):
            tempering.advance_chains(_TUNING_SWEEP_COUNT)
            tempering.tune_parameters()
        # An untuned ladder may have lost a mode that one of the initial states was in.
        tempering._set_ladder(tempering.temperature_ladder, states)
        return tempering

    def copy_with_states(self, states: Array, rng: np.random.Generator) -> Self:
        return type(self)(self._replicas, self.temperature_ladder, states, rng)

    @property
    def sweep_work(self) -> float:
        return _WORK_PER_SWEEP + self._work_per_lane * self._lane_indices.size

    def advance_chains(self, sweep_count: int) -> None:
        self.total_work += sweep_count * self.sweep_work
        for _ in range(sweep_count):
            if self._sweep_count % self._sweeps_per_cluster_move == 0:
                self._replicas.flip_clusters()
            self._replicas.run_sweeps(1)
            _swap_replicas(self._replicas.chains, self._lane_indices, self._sweep_count % 2, self._rejection_totals)
            self._sweep_count += 1

    def compute_rejection_rates(self) -> Array:
        """Return the swap rejection rate of each pair of adjacent temperatures since the ladder last changed."""
        return np.asarray(self._rejection_totals / (self._sweep_count * self._lane_indices.shape[1]))

    def tune_parameters(self) -> None:
        """Adjust the number and spacing of the temperatures so that all adjacent pairs have equal swap rates."""
        if not self._sweep_count:
            return
        n, _, chain_count = (states := self.get_states()).shape
        rejection_rates = np.minimum(self.compute_rejection_rates(), _MAX_REJECTION_RATE)
        # With normal log-weights, temperatures d standard deviations apart have rejection rate erf(d/2).
        distances = 2 * erfinv(rejection_rates) + 1e-3
        positions = np.concatenate([[0], np.cumsum(distances)])
        max_temperature_count = max(2, min(_MAX_TEMPERATURE_COUNT, _MAX_TOTAL_SPIN_COUNT // (n * chain_count)))
        target_positions = np.linspace(
            0, positions[-1], min(max_temperature_count, 1 + math.ceil(positions[-1] / _LADDER_SPACING))
        )
        temperature_ladder = np.exp(np.interp(target_positions, positions, np.log(self.temperature_ladder)))
        # Rounding must not create a second temperature with scale 1, whose clauses would be hard.
        temperature_ladder[1:] = np.minimum(temperature_ladder[1:], 1 - 1e-6)
        nearest_indices = np.abs(target_positions[:, None] - positions).argmin(axis=1)
        self._set_ladder(temperature_ladder, states[:, nearest_indices])

    def get_states(self) -> Array:
        return self._replicas.chains.spins.take(self._lane_indices, axis=1)

    def get_energies(self) -> Array:
        return np.asarray(self._replicas.chains.energies[self._lane_indices])


def _find_min_inverse_temperature(law: Law, states: Array, rng: np.random.Generator) -> tuple[float, float]:
    """Return an inverse temperature scale at which heat-bath chains from `states` mix rapidly, and the search work."""
    base_kernel = HeatBath(law)
    # Below this scale the couplings and clause penalties are weak enough for Dobrushin's condition.
    dobrushin_scale = 0.5 / (1 + law.max_row_sum + 2 * law.formula.degree * law.formula.max_width)
    scale, work = _SCALE_REDUCTION_FACTOR, 0.0
    while scale > dobrushin_scale:
        pilot_chains, monitor = base_kernel.copy_with_states(states, rng, scale), ConvergenceMonitor()
        monitor.diagnose_window(pilot_chains, SNAPSHOT_COUNT)
        is_mixed = monitor.diagnose_window(pilot_chains, SNAPSHOT_COUNT).mixed
        work += pilot_chains.total_work
        if is_mixed:
            break
        scale *= _SCALE_REDUCTION_FACTOR
    return scale, work


@jit
def _swap_replicas(chains: ChainState, lane_indices: Array, parity: int, rejection_totals: Array) -> None:
    """Propose swaps for the adjacent pairs of `parity`, and add every pair's rejection probability to the totals."""
    _, true_literal_counts, rng_states, scales, penalties, energies = chains
    a, b, c, counter = rng_states[0], rng_states[1], rng_states[2], rng_states[3]
    violation_counts = np.zeros(len(energies), np.int32)
    for clause in range(len(true_literal_counts)):
        for lane in range(len(violation_counts)):
            violation_counts[lane] += 1 if true_literal_counts[clause, lane] == 0 else 0
    temperature_count, chain_count = lane_indices.shape
    # The pairs that are only measured go first, so that no probability is computed from a pair that was just swapped.
    for is_swap_pass in (False, True):
        for temperature_index in range(parity if is_swap_pass else 1 - parity, temperature_count - 1, 2):
            for chain in range(chain_count):
                low_lane, high_lane = lane_indices[temperature_index, chain], lane_indices[temperature_index + 1, chain]
                log_ratio = (np.float64(scales[low_lane]) - scales[high_lane]) * (
                    energies[high_lane] - energies[low_lane]
                )
                if violation_counts[high_lane] != violation_counts[low_lane]:
                    log_ratio -= (penalties[low_lane] - penalties[high_lane]) * (
                        violation_counts[high_lane] - violation_counts[low_lane]
                    )
                acceptance_probability = math.exp(min(log_ratio, 0.0))
                rejection_totals[temperature_index] += 1 - acceptance_probability
                bits, a[low_lane], b[low_lane], c[low_lane], counter[low_lane] = advance_sfc32(
                    a[low_lane], b[low_lane], c[low_lane], counter[low_lane]
                )
                if is_swap_pass and to_uniform(bits) < acceptance_probability:
                    scales[low_lane], scales[high_lane] = scales[high_lane], scales[low_lane]
                    penalties[low_lane], penalties[high_lane] = penalties[high_lane], penalties[low_lane]
                    lane_indices[temperature_index, chain], lane_indices[temperature_index + 1, chain] = (
                        high_lane,
                        low_lane,
                    )

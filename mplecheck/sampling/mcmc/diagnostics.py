"""Convergence diagnostics and relaxation times of Markov chains. Inconclusive evidence counts as a failure."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
lazy from arviz_stats.base import array_stats

from mplecheck.formatting import format_count
from mplecheck.model import Array
from mplecheck.sampling.protocols import MarkovKernel

SNAPSHOT_COUNT = 32
"""The number of snapshots per window, whatever its length."""
MAX_R_HAT = 1.1
MAX_RELAXATION_FRACTION = 1 / 16
"""The maximum relaxation time, as a fraction of the window length."""
MAX_BETWEEN_CHAIN_FRACTION = 0.4
"""The maximum fraction of a spin's variance that may be between chains."""

_MIN_SNAPSHOT_COUNT = 8
_DIRECTION_COUNT, _SLOW_SPIN_COUNT, _MAX_LAG = 3, 4, 8
_MIN_AUTOCORRELATION_Z_SCORE = 5
"""Autocorrelations below this multiple of 1/√(chains·snapshots) are treated as noise."""
_SUM_OF_SQUARES_REGULARIZER = 16.0
"""The sum of squares of four flips. It is added to each spin's, so that a few random flips do not resemble a mode."""
_CONSTANT_TRACE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Mixing:
    """Diagnostics of the second half of chains with overdispersed initial states.

    They can detect a failure to mix, but never exclude one.
    """

    doubt: str
    """The reason that the diagnostics failed; empty if they passed."""
    sweeps: int
    """The length of each chain."""
    r_hat: float = math.inf
    """The larger split R-hat of the energy and the magnetisation; ∞ if chains are frozen in different states."""
    relaxation: float = math.inf
    """The sweeps in which the autocorrelation of the slowest observed feature decays to 1/e."""
    _summaries: Array | None = field(default=None, repr=False, compare=False)

    @property
    def mixed(self) -> bool:
        return not self.doubt

    @cached_property
    def ess(self) -> float:
        """The smaller effective sample size of the energy and the magnetisation, among the snapshots."""
        if self._summaries is None or self.r_hat == math.inf:
            return 0.0
        traces = _drop_constant_traces(self._summaries)
        return float(array_stats.ess(traces, method="mean").min() if len(traces) else self._summaries[0].size)


@dataclass(frozen=True)
class _TraceWindow:
    """The traces recorded in one window. They have shape (features, chains, snapshots)."""

    stride: int
    summaries: Array
    """The energy and the magnetisation."""
    traces: Array
    """The summaries and every other monitored feature."""
    disagreeing_spin_count: int

    def compute_diagnostics(self, sweep_count: int) -> Mixing:
        """Return the diagnostics of chains of `sweep_count` sweeps that end with this window."""
        snapshot_count = self.traces.shape[-1]
        if snapshot_count < _MIN_SNAPSHOT_COUNT:
            return Mixing(f"the chains are too short for the diagnostics (sweeps={sweep_count})", sweep_count)
        r_hat = _compute_split_r_hat(_drop_constant_traces(self.summaries))
        autocorrelation_time = _estimate_relaxation_time(self.traces)
        failure_reason = ""
        if r_hat == math.inf:
            failure_reason = "the chains are frozen in different states"
        elif r_hat > MAX_R_HAT:
            failure_reason = f"the chains disagree (R-hat {r_hat:.2f})"
        elif self.disagreeing_spin_count:
            failure_reason = (
                f"the chains stay at different values on {format_count(self.disagreeing_spin_count, 'spin')}"
            )
        elif autocorrelation_time > MAX_RELAXATION_FRACTION * snapshot_count:
            failure_reason = f"the autocorrelation time is too long for chains of {sweep_count:,} sweeps"
        return Mixing(failure_reason, sweep_count, r_hat, autocorrelation_time * self.stride, self.summaries)


class ConvergenceMonitor:
    """Monitors chains window by window. Each window selects the slowest features, which the next one measures.

    Selecting and measuring on different windows avoids selection bias.
    """

    def __init__(self) -> None:
        self.sweep_count = 0
        self._directions: dict[bool, Array] = {}

    def diagnose_window(self, markov_kernel: MarkovKernel, sweep_count: int) -> Mixing:
        """Advance the chains by `sweep_count` sweeps, and return the diagnostics of that window."""
        snapshot_count = min(SNAPSHOT_COUNT, sweep_count)
        stride = sweep_count // snapshot_count
        markov_kernel.advance_chains(sweep_count - stride * snapshot_count)
        n, temperature_count, chain_count = markov_kernel.get_states().shape
        # Swaps decorrelate the target temperature even if no replica changes mode. The sum over the ladder detects
        # that.
        accumulators = {
            is_summed: _TraceAccumulator(n, chain_count, self._directions.get(is_summed))
            for is_summed in {False, temperature_count > 1}
        }
        for _ in range(snapshot_count):
            markov_kernel.advance_chains(stride)
            states, energies = markov_kernel.get_states(), markov_kernel.get_energies()
            for is_summed, accumulator in accumulators.items():
                temperature_slice = slice(None) if is_summed else slice(1)
                accumulator.record_snapshot(
                    states[:, temperature_slice].sum(axis=1, dtype=np.float32), energies[temperature_slice].sum(axis=0)
                )
        self._directions = {
            is_summed: accumulator.find_slow_directions() for is_summed, accumulator in accumulators.items()
        }
        traces = np.concatenate([accumulator.build_traces() for accumulator in accumulators.values()])
        disagreeing_spin_count = max(
            int((accumulator.compute_between_chain_fractions() > MAX_BETWEEN_CHAIN_FRACTION).sum())
            for accumulator in accumulators.values()
        )
        self.sweep_count += sweep_count
        return _TraceWindow(
            stride, accumulators[False].build_traces()[:2], traces, disagreeing_spin_count
        ).compute_diagnostics(self.sweep_count)


class _TraceAccumulator:
    """Running sums for each spin, and the traces of a few features, over one window."""

    def __init__(self, n: int, chain_count: int, directions: Array | None) -> None:
        uniform_direction = np.ones((1, n), np.float32)
        self._directions = uniform_direction if directions is None else np.vstack([uniform_direction, directions])
        self._totals = np.zeros((n, chain_count), np.float32)
        self._sums_of_squares = np.zeros(n)
        self._features: list[Array] = []

    def record_snapshot(self, values: Array, energies: Array) -> None:
        self._totals += values
        self._sums_of_squares += np.einsum("ic,ic->i", values, values)
        self._features.append(np.vstack([energies, self._directions @ values]))

    def build_traces(self) -> Array:
        """Return the energy, the magnetisation and the slow projections, followed by their absolute deviations.

        The deviations matter where a symmetry lets a feature change sign quickly while its magnitude changes slowly.
        """
        features = np.stack(self._features, axis=-1)
        means = features.mean(axis=(1, 2), keepdims=True)
        return np.concatenate([features, np.abs(features - means)])

    def compute_between_chain_fractions(self) -> Array:
        """Return, for each spin, the between-chain fraction of its sum of squares."""
        snapshot_count, chain_count = len(self._features), self._totals.shape[1]
        mean_correction = self._totals.sum(axis=1, dtype=float) ** 2 / (snapshot_count * chain_count)
        between_sum_of_squares = (
            np.einsum("ic,ic->i", self._totals, self._totals, dtype=float) / snapshot_count - mean_correction
        )
        return np.asarray(
            between_sum_of_squares / (self._sums_of_squares - mean_correction + _SUM_OF_SQUARES_REGULARIZER)
        )

    def find_slow_directions(self) -> Array:
        """Return the directions, and the unit vectors of the spins, along which the chains' means differ most."""
        deviations = self._totals - self._totals.mean(axis=1, keepdims=True)
        _, contrasts = np.linalg.eigh(deviations.T @ deviations)
        principal_directions = (deviations @ contrasts[:, -_DIRECTION_COUNT:]).T
        slowest_spins = np.argsort(self.compute_between_chain_fractions(), kind="stable")[-_SLOW_SPIN_COUNT:]
        unit_vectors = np.zeros((len(slowest_spins), len(deviations)), np.float32)
        unit_vectors[np.arange(len(slowest_spins)), slowest_spins] = 1
        return np.vstack([principal_directions, unit_vectors])


def _drop_constant_traces(traces: Array) -> Array:
    """Return the non-constant traces. Overdispersed chains that all stay in the same state count as agreeing."""
    return np.asarray(
        traces[np.ptp(traces, axis=(1, 2)) > _CONSTANT_TRACE_TOLERANCE * (1 + np.abs(traces).max(axis=(1, 2)))]
    )


def _estimate_relaxation_time(traces: Array) -> float:
    """Return the longest relaxation time of any trace, in snapshots.

    Correlations are computed about the pooled mean, so they never decay for chains that stay in different modes.
    """
    traces = _drop_constant_traces(traces)
    _, chain_count, snapshot_count = traces.shape
    centred = traces - traces.mean(axis=(1, 2), keepdims=True)
    variances = (centred**2).mean(axis=(1, 2))
    standard_error = 1 / math.sqrt(chain_count * snapshot_count)
    relaxation_time = -1 / math.log(min(2 * standard_error, 0.5))
    for lag in range(1, min(_MAX_LAG, snapshot_count // 2) + 1):
        correlations = (centred[..., lag:] * centred[..., :-lag]).mean(axis=(1, 2)) / variances
        max_correlation = float(np.abs(correlations).max(initial=0))
        if max_correlation >= 1:
            return math.inf
        if max_correlation > (0 if lag == 1 else _MIN_AUTOCORRELATION_Z_SCORE * standard_error):
            relaxation_time = max(relaxation_time, -lag / math.log(max_correlation))
    return relaxation_time


def _compute_split_r_hat(traces: Array) -> float:
    """Return the maximum split R-hat of `traces`. Rank normalization would mistake rounding of ties for disagreement.

    ArviZ implements this too, but takes longer to import than most chains take to mix.
    """
    half_length = traces.shape[-1] // 2
    halves = np.concatenate([traces[..., :half_length], traces[..., -half_length:]], axis=1)
    within_variances = halves.var(axis=2, ddof=1).mean(axis=1)
    between_variances = halves.mean(axis=2).var(axis=1, ddof=1)
    if not np.ptp(halves, axis=2).any(axis=1).all():
        return math.inf
    return (
        float(np.sqrt((half_length - 1) / half_length + between_variances / within_variances).max())
        if len(traces)
        else 1.0
    )

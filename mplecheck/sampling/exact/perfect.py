"""Exact samplers: independent spins, coupling from the past, and rejection sampling from any other.

Aborting slow runs would bias the remaining draws. A pilot run with independent random numbers therefore decides whether
a method is used, and every later run continues until it terminates.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mplecheck.exact import Gibbs
from mplecheck.jit import jit
from mplecheck.model import Array, Law, Network, satisfies_formula
from mplecheck.sampling.protocols import Sampler

_UPDATE_BATCH_SIZE = 2**16
_SPIN_BATCH_SIZE = 2**24

# Work, in approximate nanoseconds.
(
    _WORK_PER_INDEPENDENT_SPIN,
    _WORK_PER_ENGINE_SPIN,
    _WORK_PER_BOUNDED_SPIN,
    _WORK_PER_BOUNDED_ENTRY,
    _WORK_PER_LITERAL,
) = 4.0, 10.0, 6.0, 0.5, 1.0

_PILOT_CHAIN_COUNT = 8
_MIN_PILOT_SWEEP_COUNT, _MAX_PILOT_SWEEP_COUNT = 48, 512
_MAX_PILOT_WORK = 2e9
# A pilot run has stalled if many spins have not coalesced, and an interval of sweeps coalesces almost none of them.
_MIN_STALLED_SPIN_COUNT, _STALL_RATIO = 1000, 0.98
_CFTP_SPIN_BATCH_SIZE, _MAX_CFTP_CHAIN_COUNT = 2**19, 256

_MIN_PILOT_ACCEPTED_COUNT = 4
_MAX_PILOT_VIOLATION_COUNT = 12
"""If draws violate this many clauses, about one in e¹² would violate none."""
_MIN_PILOT_DRAW_COUNT, _MAX_PILOT_DRAW_COUNT, _MAX_PILOT_SPIN_COUNT = 8, 2048, 2**21


class _ExactSampler:
    exact = True
    mixing = None


@dataclass(frozen=True)
class EngineSampler(_ExactSampler):
    """Draws from one of the exact engines."""

    gibbs: Gibbs

    @property
    def method(self) -> str:
        return self.gibbs.method

    @property
    def cost(self) -> float:
        return _WORK_PER_ENGINE_SPIN * self.gibbs.law.n

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.gibbs.draw(size, rng)


class ProductSampler(_ExactSampler):
    """Independent spins with means tanh(`fields`): the law when there are no couplings."""

    method = "independent-spins"

    def __init__(self, fields: Array) -> None:
        self._plus_probabilities = (1 + np.tanh(fields)) / 2
        self.cost = _WORK_PER_INDEPENDENT_SPIN * len(fields)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        n = len(self._plus_probabilities)
        rows = np.empty((size, n), np.int8)
        batch_size = 1 + _SPIN_BATCH_SIZE // n
        for batch_start in range(0, size, batch_size):
            batch = rows[batch_start : batch_start + batch_size]
            batch[:] = draw_independent_spins(self._plus_probabilities, batch.shape, rng)
        return rows


def draw_independent_spins(plus_probability: Array | float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Return independent int8 values of ±1, each +1 with probability `plus_probability`."""
    bits = (rng.random(shape) < plus_probability).view(np.int8)
    return np.asarray(2 * bits - 1)


class Epoch(NamedTuple):
    """An interval of past sweeps, with the seed of its random numbers."""

    sweep_count: int
    seed: int


class CouplingFromThePast(_ExactSampler):
    """Heat-bath sweeps applied to a lower and an upper bound on every spin. The formula is ignored.

    For a ferromagnet the two bounds are the two chains of the monotone coupling. `initial_sweep_count` is the length of
    the first attempt, which affects only the cost.
    """

    method = "coupling-from-the-past"

    def __init__(self, law: Law, initial_sweep_count: int) -> None:
        self._law = law
        self._initial_sweep_count = initial_sweep_count
        # Of many chains the slowest usually needs a second attempt, which is twice as long as the first.
        self.cost = 3 * initial_sweep_count * _estimate_bounds_work(law)

    @classmethod
    def build_if_tractable(cls, law: Law, rng: np.random.Generator, budget: float = math.inf) -> Self | None:
        """Return the sampler if the bounds of a few pilot chains coalesce within the sweep limit, or None."""
        # One chain of a large law already contains many of the slowly coalescing regions that several chains would
        # sample.
        chain_count = min(_PILOT_CHAIN_COUNT, math.ceil(_CFTP_SPIN_BATCH_SIZE / law.n))
        max_sweep_count = min(budget, _MAX_PILOT_WORK) / (chain_count * _estimate_bounds_work(law))
        bounds = build_initial_bounds(law.n, chain_count)
        sweep_count, uncoalesced_count = 0, np.inf
        while sweep_count < np.clip(max_sweep_count, _MIN_PILOT_SWEEP_COUNT, _MAX_PILOT_SWEEP_COUNT):
            sweep_increment = 2 + sweep_count // 4
            advance_bounds(law, bounds, sweep_increment, rng)
            sweep_count += sweep_increment
            previous_count, uncoalesced_count = uncoalesced_count, int(np.count_nonzero(bounds[0] != bounds[1]))
            if not uncoalesced_count:
                return cls(law, sweep_count + sweep_increment)
            if uncoalesced_count > max(_MIN_STALLED_SPIN_COUNT, _STALL_RATIO * previous_count):
                break
        return None

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        batch_size = int(np.clip(_CFTP_SPIN_BATCH_SIZE // self._law.n, _PILOT_CHAIN_COUNT, _MAX_CFTP_CHAIN_COUNT))
        batches = [
            self._run_until_coalescence(min(batch_size, size - batch_start), rng)
            for batch_start in range(0, size, batch_size)
        ]
        return np.concatenate(batches)

    def _run_until_coalescence(self, chain_count: int, rng: np.random.Generator) -> Array:
        """Move the start time back until the bounds coalesce at time 0, and return the coalesced states."""
        epochs: list[Epoch] = []
        while True:
            epochs = self.prepend_epoch(epochs, rng)
            bounds = build_initial_bounds(self._law.n, chain_count)
            for epoch in epochs:
                advance_bounds(self._law, bounds, epoch.sweep_count, np.random.default_rng(epoch.seed))
            if np.array_equal(*bounds):
                return np.ascontiguousarray(bounds[0].T)

    def prepend_epoch(self, epochs: list[Epoch], rng: np.random.Generator) -> list[Epoch]:
        """Prepend an epoch that doubles the total length. `epochs` keep their seeds, or the draws would be biased."""
        sweep_count = sum(epoch.sweep_count for epoch in epochs) or self._initial_sweep_count
        return [Epoch(sweep_count, int(rng.integers(2**63))), *epochs]


def _estimate_bounds_work(law: Law) -> float:
    return float(_WORK_PER_BOUNDED_SPIN * law.n + _WORK_PER_BOUNDED_ENTRY * law.couplings.nnz)


def build_initial_bounds(n: int, chain_count: int) -> Array:
    """Return bounds of shape (2, n, `chain_count`), with −1 as every lower bound and +1 as every upper bound."""
    return np.array([-1, 1], np.int8).repeat(n * chain_count).reshape(2, n, chain_count)


def advance_bounds(law: Law, bounds: Array, sweep_count: int, rng: np.random.Generator) -> None:
    batch_size = max(1, _UPDATE_BATCH_SIZE // bounds[0].size)
    for batch_start in range(0, sweep_count, batch_size):
        uniforms = rng.random((min(batch_size, sweep_count - batch_start), *bounds[0].shape))
        # A spin becomes +1 when its field exceeds its threshold, which has probability (1 + tanh θ)/2.
        with np.errstate(divide="ignore"):
            thresholds = np.arctanh(2 * uniforms - 1, out=uniforms)
        _sweep_bounds(bounds, *law.adjacency, law.fields, thresholds)


@jit
def _sweep_bounds(
    bounds: Array, starts: Array, neighbours: Array, weights: Array, fields: Array, thresholds: Array
) -> None:
    chain_count = bounds.shape[2]
    min_fields, max_fields = np.empty(chain_count), np.empty(chain_count)
    for sweep in range(len(thresholds)):
        for i in range(bounds.shape[1]):
            for chain in range(chain_count):
                min_fields[chain] = max_fields[chain] = fields[i] - thresholds[sweep, i, chain]
            for entry_index in range(starts[i], starts[i + 1]):
                j, weight = np.uint32(neighbours[entry_index]), weights[entry_index]
                # With a negative weight, the neighbour's upper bound gives the minimum field.
                min_side, max_side = np.uint32(weight < 0), np.uint32(weight >= 0)
                for chain in range(chain_count):
                    min_fields[chain] += weight * bounds[min_side, j, chain]
                    max_fields[chain] += weight * bounds[max_side, j, chain]
            for chain in range(chain_count):
                bounds[0, i, chain] = 1 if min_fields[chain] > 0 else -1
                bounds[1, i, chain] = 1 if max_fields[chain] > 0 else -1


class RejectionSampler(_ExactSampler):
    """Exact draws of the law without its formula, accepted if they satisfy the formula."""

    def __init__(self, network: Network, base_sampler: Sampler, acceptance_rate: float) -> None:
        self._network = network
        self._base_sampler = base_sampler
        self._acceptance_rate = acceptance_rate
        self.method = f"{base_sampler.method} with rejection"
        self.cost = (base_sampler.cost + _WORK_PER_LITERAL * network.formula.literals.size) / acceptance_rate

    @classmethod
    def build_if_tractable(
        cls, network: Network, base_sampler: Sampler, rng: np.random.Generator, budget: float = math.inf
    ) -> Self | None:
        """Return the sampler if a pilot run accepts `_MIN_PILOT_ACCEPTED_COUNT` draws within its limit, or None."""
        max_draw_count = min(_MAX_PILOT_SPIN_COUNT / network.n, min(budget, _MAX_PILOT_WORK) / base_sampler.cost)
        draw_count = accepted_count = 0
        while draw_count < np.clip(max_draw_count, _MIN_PILOT_DRAW_COUNT, _MAX_PILOT_DRAW_COUNT):
            batch_size = max(draw_count, _MIN_PILOT_ACCEPTED_COUNT)
            draw_count += batch_size
            violation_counts = _count_violated_clauses(network, base_sampler.draw(batch_size, rng))
            accepted_count += int(np.count_nonzero(violation_counts == 0))
            if accepted_count >= _MIN_PILOT_ACCEPTED_COUNT:
                return cls(network, base_sampler, accepted_count / draw_count)
            if not accepted_count and violation_counts.min() > _MAX_PILOT_VIOLATION_COUNT:
                break
        return None

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        accepted_batches, remaining_count = [], size
        while remaining_count:
            requested_count = min(
                round(remaining_count / self._acceptance_rate), 1 + _SPIN_BATCH_SIZE // self._network.n
            )
            spins = self._base_sampler.draw(requested_count, rng)
            accepted_batches.append(spins[satisfies_formula(self._network, spins)][:remaining_count])
            remaining_count -= len(accepted_batches[-1])
        return np.concatenate(accepted_batches)


def _count_violated_clauses(network: Network, rows: Array) -> Array:
    true_minus_false = network.incidence.astype(np.int32) @ rows.T
    return np.asarray((true_minus_false == -network.formula.widths[:, None]).sum(axis=0))

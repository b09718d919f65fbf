"""The heat-bath kernel: each spin in turn is drawn from its conditional law given the others."""

import copy
import math
from typing import ClassVar, NamedTuple, Self

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_count
from mplecheck.jit import jit
from mplecheck.model import Array, Law
from mplecheck.sampling.mcmc.chains import ChainState, allocate_thresholds, draw_thresholds, f32, u32
from mplecheck.sampling.protocols import InitialStates

_DENSE_BLOCK_SIZE = 32
_MAX_FLOAT32_FIELD = 1e30

# Work, in approximate nanoseconds: per lane, and then the fixed overhead per sweep.
_WORK_PER_SPIN, _WORK_PER_ENTRY, _WORK_PER_DENSE_ENTRY, _WORK_PER_LITERAL = 0.7, 0.07, 0.023, 0.3
_WORK_PER_SWEEP = 5000


class PackedAdjacency(NamedTuple):
    """A law in the memory layout of the compiled sweeps.

    The overhead of a loop over the lanes exceeds the cost of its body, so each loop processes a *quad* of four
    neighbours.
    """

    starts: Array
    """Spin i has quads ``starts[i]`` to ``starts[i + 1]``. The last is padded with weights of 0."""
    neighbours: Array
    """(quads, 4)."""
    weights: Array
    """(quads, 8): the four weights, and then again with 0 for the neighbours that come later in a sweep."""
    fields: Array
    literal_starts: Array
    """Offsets into `clauses` and `signs`: the clauses that contain spin i, and its sign in each."""
    clauses: Array
    signs: Array


class HeatBath:
    """Sweeps over the spins in order. An update costs time linear in the spin's edges and clauses."""

    method: ClassVar[str] = "heat-bath"
    exact: ClassVar[bool] = False
    is_adaptive: ClassVar[bool] = False
    max_chain_count: ClassVar[int] = 32
    max_mode_count: ClassVar[int] = 16

    chains: ChainState
    rng: np.random.Generator
    total_work: float

    def __init__(self, law: Law) -> None:
        if law.max_row_sum + np.abs(law.fields).max() > _MAX_FLOAT32_FIELD:
            raise InputError(
                f"at these values of beta and h the local fields can exceed {_MAX_FLOAT32_FIELD:g}, "
                "which is too large for Markov chains; use smaller values"
            )
        self.law = law
        self._work_per_lane = self.estimate_sweep_work(law)
        self._interblock_couplings = _build_interblock_couplings(law) if _uses_dense_blocks(law) else None
        quads = _pack_quads(*law.adjacency, law.n if self._interblock_couplings is None else _DENSE_BLOCK_SIZE)
        self._adjacency = PackedAdjacency(*quads, law.fields.astype(f32), *law.occurrences)

    @classmethod
    def estimate_sweep_work(cls, law: Law) -> float:
        coupling_work = _WORK_PER_ENTRY * law.couplings.nnz
        if _uses_dense_blocks(law):
            coupling_work = law.n * (_WORK_PER_DENSE_ENTRY * law.n + _WORK_PER_ENTRY * _DENSE_BLOCK_SIZE)
        return float(_WORK_PER_SPIN * law.n + coupling_work + _WORK_PER_LITERAL * law.formula.literals.size)

    @classmethod
    def get_nonergodicity_reason(cls, initial_states: InitialStates) -> str:
        if initial_states.frozen_spin_count:
            subject = format_count(initial_states.frozen_spin_count, "spin")
            return f"{subject} could never flip, and the SAT solver did not prove that the formula forces this"
        return ""

    @classmethod
    def from_initial_states(cls, law: Law, initial_states: InitialStates, rng: np.random.Generator) -> Self:
        return cls(law).copy_with_states(initial_states.rows.T[:, None], rng)

    def copy_with_states(
        self, states: Array, rng: np.random.Generator, inverse_temperature_scale: Array | float = 1.0
    ) -> Self:
        clone = copy.copy(self)
        clone.chains = ChainState.from_spins(self.law, states[:, 0], rng, inverse_temperature_scale)
        clone.rng = rng
        clone.total_work = 0.0
        return clone

    @property
    def sweep_work(self) -> float:
        return _WORK_PER_SWEEP + self._work_per_lane * len(self.chains.inverse_temperature_scales)

    def advance_chains(self, sweep_count: int) -> None:
        self.total_work += sweep_count * self.sweep_work
        self.run_sweeps(sweep_count)

    def run_sweeps(self, sweep_count: int) -> None:
        """Update every spin of every lane `sweep_count` times."""
        n, lane_count = self.chains.spins.shape
        runtime_lane_count = lane_count if lane_count > 1 else None
        no_fields = np.zeros((0, lane_count), f32)
        for _ in range(sweep_count):
            if self._interblock_couplings is None:
                _sweep_block(self.chains, runtime_lane_count, self._adjacency, 0, n, no_fields, no_fields)
            else:
                _sweep_dense_blocks(self.chains, runtime_lane_count, self._adjacency, self._interblock_couplings)

    def tune_parameters(self) -> None:
        """Do nothing: this kernel has no tuning parameters."""

    def get_states(self) -> Array:
        return self.chains.spins[:, None]

    def get_energies(self) -> Array:
        return self.chains.energies[None]


def _uses_dense_blocks(law: Law) -> bool:
    return law.is_dense and law.n > 2 * _DENSE_BLOCK_SIZE


def _build_interblock_couplings(law: Law) -> Array:
    """Return the couplings of every spin to each block, (blocks, n, block size), with 0 for spins within the block."""
    block_count = math.ceil(law.n / _DENSE_BLOCK_SIZE)
    interblock_couplings = np.zeros((block_count, law.n, _DENSE_BLOCK_SIZE), f32)
    for block_index, block_start in enumerate(range(0, law.n, _DENSE_BLOCK_SIZE)):
        block_slice = slice(block_start, block_start + _DENSE_BLOCK_SIZE)
        interblock_couplings[block_index, :, : min(_DENSE_BLOCK_SIZE, law.n - block_start)] = law.dense[block_slice].T
        interblock_couplings[block_index, block_slice] = 0
    return interblock_couplings


@jit
def _pack_quads(starts: Array, neighbours: Array, weights: Array, block_size: int) -> tuple[Array, Array, Array]:
    """Return the first three fields of a `PackedAdjacency`, for the edges within blocks of `block_size` spins."""
    n = len(starts) - 1
    capacity = min(len(neighbours), n * block_size) // 4 + n
    quad_starts = np.zeros(n + 1, u32)
    quad_neighbours, quad_weights = np.zeros((capacity, 4), u32), np.zeros((capacity, 8), f32)
    for i in range(n):
        block_start = i - i % block_size
        neighbour_count = 0
        for entry_index in range(starts[i], starts[i + 1]):
            j = neighbours[entry_index]
            if block_start <= j < block_start + block_size:
                quad_index, slot_index = quad_starts[i] + neighbour_count // 4, neighbour_count % 4
                quad_neighbours[quad_index, slot_index] = j
                quad_weights[quad_index, slot_index] = weights[entry_index]
                quad_weights[quad_index, 4 + slot_index] = weights[entry_index] if j < i else 0
                neighbour_count += 1
        quad_starts[i + 1] = quad_starts[i] + (neighbour_count + 3) // 4
    return quad_starts, quad_neighbours, quad_weights


@jit
def _sweep_dense_blocks(
    chains: ChainState, runtime_lane_count: int | None, adjacency: PackedAdjacency, interblock_couplings: Array
) -> None:
    """Run one sweep of a dense law, computing the field of all other blocks on each block as a matrix product."""
    n, lane_count = chains.spins.shape
    spins = chains.spins.astype(f32)
    for block_index in range(len(interblock_couplings)):
        block_start, block_end = block_index * _DENSE_BLOCK_SIZE, min((block_index + 1) * _DENSE_BLOCK_SIZE, n)
        earlier_fields = np.dot(interblock_couplings[block_index, :block_start].T, spins[:block_start])
        later_fields = np.dot(interblock_couplings[block_index, block_end:].T, spins[block_end:])
        _sweep_block(chains, runtime_lane_count, adjacency, block_start, block_end, earlier_fields, later_fields)
        for i in range(block_start, block_end):
            for lane in range(lane_count):
                spins[i, lane] = chains.spins[i, lane]


@jit
def _sweep_block(
    chains: ChainState,
    runtime_lane_count: int | None,
    adjacency: PackedAdjacency,
    block_start: int,
    block_end: int,
    earlier_fields: Array,
    later_fields: Array,
) -> None:
    """Update the spins from `block_start` to `block_end` (exclusive).

    `earlier_fields` and `later_fields` are the fields from spins outside that range, and are empty if there are none. A
    spin's earlier neighbours are already updated, so their field, `updated_fields`, accumulates to the energy.
    """
    spins, true_literal_counts, rng_states, scales, penalties, energies = chains
    starts, neighbours, weights, fields, literal_starts, clauses, signs = adjacency
    lane_count = 1 if runtime_lane_count is None else runtime_lane_count  # A constant 1 removes the inner loops.
    field_buffers = np.zeros((2, lane_count), f32)
    neighbour_fields, updated_fields = field_buffers[0], field_buffers[1]
    previous_spins = np.empty(lane_count, np.int8)
    thresholds = allocate_thresholds(rng_states, lane_count, block_end - block_start)
    row = np.uint64(len(thresholds))
    if block_start == 0:
        energies[:] = 0
    for i in range(np.uint64(block_start), np.uint64(block_end)):
        if row == len(thresholds):
            draw_thresholds(rng_states, thresholds)
            row = np.uint64(0)
        if len(earlier_fields):
            for lane in range(lane_count):
                updated_fields[lane] = earlier_fields[i - np.uint64(block_start), lane]
                neighbour_fields[lane] = updated_fields[lane] + later_fields[i - np.uint64(block_start), lane]
        for quad_index in range(starts[i], starts[i + u32(1)]):
            j0, j1, j2, j3 = (
                neighbours[quad_index, 0],
                neighbours[quad_index, 1],
                neighbours[quad_index, 2],
                neighbours[quad_index, 3],
            )
            w0, w1, w2, w3 = (
                weights[quad_index, 0],
                weights[quad_index, 1],
                weights[quad_index, 2],
                weights[quad_index, 3],
            )
            e0, e1, e2, e3 = (
                weights[quad_index, 4],
                weights[quad_index, 5],
                weights[quad_index, 6],
                weights[quad_index, 7],
            )
            for lane in range(lane_count):
                s0, s1, s2, s3 = f32(spins[j0, lane]), f32(spins[j1, lane]), f32(spins[j2, lane]), f32(spins[j3, lane])
                neighbour_fields[lane] += (w0 * s0 + w1 * s1) + (w2 * s2 + w3 * s3)
                updated_fields[lane] += (e0 * s0 + e1 * s1) + (e2 * s2 + e3 * s3)
        for entry_index in range(literal_starts[i], literal_starts[i + u32(1)]):
            clause, sign = u32(clauses[entry_index]), signs[entry_index]
            for lane in range(lane_count):
                previous_spins[lane] = spins[i, lane]
                literal_value = np.int32(1 if previous_spins[lane] == sign else 0)
                is_critical = true_literal_counts[clause, lane] == literal_value
                thresholds[row, lane] -= f32(0.5) * f32(sign) * penalties[lane] if is_critical else f32(0)
        external_field = fields[i]
        for lane in range(lane_count):
            is_plus = scales[lane] * (neighbour_fields[lane] + external_field) > thresholds[row, lane]
            spins[i, lane] = 1 if is_plus else -1
            energies[lane] += (updated_fields[lane] + external_field) * (f32(1) if is_plus else f32(-1))
            neighbour_fields[lane] = updated_fields[lane] = 0
        for entry_index in range(literal_starts[i], literal_starts[i + u32(1)]):
            clause, sign = u32(clauses[entry_index]), signs[entry_index]
            for lane in range(lane_count):
                true_literal_counts[clause, lane] += (
                    np.int32(sign) * np.int32(spins[i, lane] - previous_spins[lane])
                ) >> 1
        row += np.uint64(1)

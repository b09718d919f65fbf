"""Streamed sums over all 2ⁿ configurations.

Bit i of a state's code is set when spin i is +1. The low bits index into a block that fits in cache, and the high bits
select the block, so memory does not grow with 2ⁿ.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mplecheck.exact.limits import IntractableError
from mplecheck.jit import exp_negative, jit, jit_inline, jit_reassociate
from mplecheck.model import Array, Law

MAX_N = 32

_LOW_BIT_COUNT = 11
_STATE_BATCH_SIZE = 2**16
# The matrix product multiplies three exponentials, so each must be well inside the float64 range.
_MIN_MATMUL_N, _MAX_MATMUL_ENERGY = 16, 600


class _PackedLaw(NamedTuple):
    couplings: Array
    fields: Array
    low_bit_count: int
    low_energies: Array
    """The energy of the low-bit spins alone, for each of their states."""
    variable_masks: Array
    """For each clause, the bit mask of its variables."""
    negation_masks: Array


class _StateBlock(NamedTuple):
    """Buffers for the satisfying states of one block."""

    low_codes: Array
    energies: Array
    frozen_masks: Array
    """The bits of the spins that are the only true literal of some clause."""
    violated: Array


class _BlockTotals(NamedTuple):
    log_masses: Array
    """The log of the total weight of each block."""
    plus_probabilities: Array
    frozen_probabilities: Array


def decode_states(codes: Array, n: int) -> Array:
    """Return the `n` spins of each state code in `codes`."""
    code_bytes = np.asarray(codes, "<u4").reshape(-1, 1).view(np.uint8)
    return 2 * np.unpackbits(code_bytes, axis=1, count=n, bitorder="little").view(np.int8) - 1


def encode_states(spins: Array) -> Array:
    """Return the state code of each row of `spins`."""
    return np.asarray((spins > 0) @ (1 << np.arange(spins.shape[-1])))


class Enumeration:
    method = "enumeration"

    def __init__(self, law: Law) -> None:
        if law.n > MAX_N:
            raise IntractableError(f"{law.n:,} spins are too many to enumerate; the limit is {MAX_N}")
        self._law = law
        low_bit_count = min(law.n, _LOW_BIT_COUNT)
        low_energies = _compute_energies(law.dense[:low_bit_count, :low_bit_count], law.fields[:low_bit_count])
        formula = law.formula
        bits = 2.0**formula.spins
        variable_masks = np.bincount(formula.clause_indices, bits, len(formula)).astype(np.uint32)
        negation_masks = np.bincount(formula.clause_indices, np.where(formula.signs < 0, bits, 0), len(formula)).astype(
            np.uint32
        )
        self._packed_law = _PackedLaw(
            law.dense, law.fields, low_bit_count, low_energies, variable_masks, negation_masks
        )
        self._block_count = 1 << (law.n - low_bit_count)

    @cached_property
    def _totals(self) -> _BlockTotals:
        return _accumulate_totals(self._packed_law)

    @cached_property
    def log_z(self) -> float:
        law = self._law
        if not len(law.formula) and law.n >= _MIN_MATMUL_N and np.abs(law.dense).sum() / 2 < _MAX_MATMUL_ENERGY:
            return _compute_log_z_by_matmul(law.dense, law.fields)
        return float(np.logaddexp.reduce(self._totals.log_masses))

    @property
    def magnetization(self) -> Array:
        return np.asarray(2 * self._totals.plus_probabilities - 1)

    @property
    def flippable(self) -> Array:
        return 1 - self._totals.frozen_probabilities

    def iter_states(self) -> Iterator[tuple[Array, Array]]:
        """Yield batches of the satisfying states, ordered by code, with their probabilities."""
        blocks_per_batch = _STATE_BATCH_SIZE >> self._packed_law.low_bit_count
        for start_block in range(0, self._block_count, blocks_per_batch):
            codes, energies = _list_states(
                self._packed_law, start_block, min(start_block + blocks_per_batch, self._block_count)
            )
            if len(codes):
                yield decode_states(codes, self._law.n), np.exp(energies - self.log_z)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Draw the sample count of each block, and then enumerate each selected block once."""
        masses = np.exp(self._totals.log_masses - self._totals.log_masses.max())
        draw_counts = np.bincount(rng.choice(self._block_count, size, p=masses / masses.sum()))
        codes = []
        for block_index in np.flatnonzero(draw_counts).tolist():
            block_codes, energies = _list_states(self._packed_law, block_index, block_index + 1)
            cumulative_weights = np.cumsum(np.exp(energies - energies.max()))
            codes.append(
                block_codes[
                    cumulative_weights.searchsorted(
                        rng.random(draw_counts[block_index]) * cumulative_weights[-1], "right"
                    )
                ]
            )
        return decode_states(rng.permutation(np.concatenate(codes)), self._law.n)


def _list_all_states(n: int) -> Array:
    return decode_states(np.arange(1 << n), n).astype(float)


def _compute_energies(couplings: Array, fields: Array) -> Array:
    spins = _list_all_states(len(fields))
    return np.asarray(np.vecdot(spins @ couplings, spins) / 2 + spins @ fields)


def _compute_log_z_by_matmul(couplings: Array, fields: Array) -> float:
    """Split the spins into three groups, and return the log of Z = Σ_abc A[a, b]·B[b, c]·C[c, a] = tr(ABC)."""
    groups = np.array_split(np.arange(len(couplings)), 3)
    factors, log_scale = [], 0.0
    for group, next_group in zip(groups, [*groups[1:], groups[0]]):
        group_couplings = couplings[group]
        energy = _list_all_states(len(group)) @ group_couplings[:, next_group] @ _list_all_states(len(next_group)).T
        group_energies = _compute_energies(group_couplings[:, group], fields[group])
        energy += (group_energies - group_energies.max())[:, None]
        factors.append(np.exp(energy, out=energy))
        log_scale += group_energies.max()
    return math.log(np.vdot(factors[0] @ factors[1], factors[2].T)) + log_scale


@jit
def _allocate_block(size: int) -> _StateBlock:
    return _StateBlock(np.empty(size, np.uint32), np.empty(size), np.empty(size, np.uint32), np.empty(size, np.uint32))


@jit
def _fill_block(packed_law: _PackedLaw, block_index: int, block: _StateBlock) -> int:
    """Write the satisfying states of block `block_index` to the start of `block`, and return their count."""
    low_codes, energies, frozen_masks, violated = block
    base_code = np.uint32(block_index << packed_law.low_bit_count)
    _apply_clauses(packed_law, base_code, frozen_masks, violated)
    _fill_high_spin_energies(packed_law, base_code, energies)
    state_count = np.uint32(0)
    for low_code in range(len(low_codes)):
        # Branchless compaction: the next state overwrites a violating one. A branch would be mispredicted.
        low_codes[state_count] = low_code
        energies[state_count] = energies[low_code] + packed_law.low_energies[low_code]
        frozen_masks[state_count] = frozen_masks[low_code]
        state_count = np.uint32(state_count + 1 - violated[low_code])
    return int(state_count)


@jit
def _apply_clauses(packed_law: _PackedLaw, base_code: np.uint32, frozen_masks: Array, violated: Array) -> None:
    # The casts keep the loop in 32 bits, which doubles the vector width.
    for low_code in range(len(frozen_masks)):
        frozen_masks[low_code] = violated[low_code] = 0
    for clause in range(len(packed_law.variable_masks)):
        variable_mask, negation_mask = packed_law.variable_masks[clause], packed_law.negation_masks[clause]
        high_true_mask = ((base_code ^ negation_mask) & variable_mask) >> packed_law.low_bit_count
        if high_true_mask & (high_true_mask - 1):
            continue  # Two true high-bit literals: the clause is satisfied and freezes no spin.
        for low_code in range(len(frozen_masks)):
            true_mask = np.uint32((np.uint32(base_code + low_code) ^ negation_mask) & variable_mask)
            has_at_most_one = np.uint32(true_mask & np.uint32(true_mask - 1)) == 0
            violated[low_code] |= true_mask == 0
            frozen_masks[low_code] |= true_mask if has_at_most_one else np.uint32(0)


@jit_inline
def _get_spin(code: np.uint32, i: int) -> float:
    return 1.0 if (code >> i) & 1 else -1.0


@jit
def _fill_high_spin_energies(packed_law: _PackedLaw, base_code: np.uint32, energies: Array) -> None:
    """Write to `energies`, for each state of the low-bit spins, the energy terms that involve a high-bit spin."""
    couplings, low_bit_count, n = packed_law.couplings, packed_law.low_bit_count, len(packed_law.fields)
    energies[0] = 0.0
    for i in range(low_bit_count, n):
        field = packed_law.fields[i]
        for j in range(low_bit_count, i):
            field += couplings[i, j] * _get_spin(base_code, j)
        energies[0] += field * _get_spin(base_code, i)
    for i in range(low_bit_count):
        field = 0.0
        for j in range(low_bit_count, n):
            field += couplings[i, j] * _get_spin(base_code, j)
        minus_energies, plus_energies = energies[: 1 << i], energies[1 << i :]
        for low_code in range(1 << i):
            plus_energies[low_code], minus_energies[low_code] = (
                minus_energies[low_code] + field,
                minus_energies[low_code] - field,
            )


@jit
def _list_states(packed_law: _PackedLaw, start_block: int, end_block: int) -> tuple[Array, Array]:
    """Return the codes and energies of the satisfying states in blocks `start_block` to `end_block` (exclusive)."""
    block_size = 1 << packed_law.low_bit_count
    block = _allocate_block(block_size)
    codes, energies = (
        np.empty((end_block - start_block) * block_size, np.int64),
        np.empty((end_block - start_block) * block_size),
    )
    state_count = 0
    for block_index in range(start_block, end_block):
        for index in range(_fill_block(packed_law, block_index, block)):
            codes[state_count] = block_index * block_size + block.low_codes[index]
            energies[state_count] = block.energies[index]
            state_count += 1
    return codes[:state_count], energies[:state_count]


@jit
def _accumulate_totals(packed_law: _PackedLaw) -> _BlockTotals:
    """Return the log mass of each block, and each spin's probability of being +1 and of being frozen."""
    n, low_bit_count = len(packed_law.fields), packed_law.low_bit_count
    block = _allocate_block(1 << low_bit_count)
    weights = block.energies
    log_masses = np.full(1 << (n - low_bit_count), -np.inf)
    # These three sums are relative to the largest weight so far, exp(running_max).
    total_mass, plus_totals, frozen_totals = 0.0, np.zeros(n), np.zeros(n)
    running_max = -np.inf
    for block_index in range(len(log_masses)):
        state_count = _fill_block(packed_law, block_index, block)
        if state_count == 0:
            continue
        max_energy = -np.inf
        for index in range(state_count):
            max_energy = max(max_energy, weights[index])
        mass = _exponentiate_energies(weights, state_count, max_energy)
        log_masses[block_index] = max_energy + np.log(mass)
        total_scale, block_scale = (
            np.exp(min(running_max - max_energy, 0.0)),
            np.exp(min(max_energy - running_max, 0.0)),
        )
        running_max = max(running_max, max_energy)
        total_mass = total_scale * total_mass + block_scale * mass
        for i in range(n):
            if i < low_bit_count:
                plus_mass = _sum_masked_weights(weights, block.low_codes, state_count, i)
            else:
                plus_mass = mass if (block_index >> (i - low_bit_count)) & 1 else 0.0
            frozen_mass = (
                _sum_masked_weights(weights, block.frozen_masks, state_count, i)
                if len(packed_law.variable_masks)
                else 0.0
            )
            plus_totals[i] = total_scale * plus_totals[i] + block_scale * plus_mass
            frozen_totals[i] = total_scale * frozen_totals[i] + block_scale * frozen_mass
    for i in range(n):
        plus_totals[i], frozen_totals[i] = (
            min(plus_totals[i] / total_mass, 1.0),
            min(frozen_totals[i] / total_mass, 1.0),
        )
    return _BlockTotals(log_masses, plus_totals, frozen_totals)


@jit_reassociate
def _exponentiate_energies(energies: Array, state_count: int, max_energy: float) -> float:
    """Replace `energies` in place by exp(energy − `max_energy`), and return their sum."""
    mass = 0.0
    for index in range(state_count):
        energies[index] = exp_negative(energies[index] - max_energy)
        mass += energies[index]
    return mass


@jit_reassociate
def _sum_masked_weights(weights: Array, masks: Array, state_count: int, bit: int) -> float:
    mass, bit_mask = 0.0, np.uint32(1 << bit)
    for index in range(state_count):
        weight = weights[index]
        mass += weight if np.uint32(masks[index] & bit_mask) else 0.0
    return mass

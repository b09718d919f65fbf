"""The state of many Markov chains on one law, in the memory layout of the compiled update loops.

Arrays are (spins, lanes), with one chain per SIMD lane, so that the update of one spin is vectorized across all chains.
For the same reason the arithmetic is single precision, and each lane has its own small random number generator, seeded
from NumPy's.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from mplecheck.jit import jit, jit_inline
from mplecheck.model import Array, Law

f32, u32 = np.float32, np.uint32

# A violated clause has weight (1 − t)² at inverse temperature scale t. The square spaces the temperatures evenly as the
# last violations vanish.
_PENALTY_EXPONENT = 2
_MIN_GENERATOR_COUNT = 64
_THRESHOLD_BATCH_SIZE = 2048
_SQRT_HALF_BITS = np.int32(0x3F3504F3)
_HALF_LOG_TWO = math.log(2) / 2


class ChainState(NamedTuple):
    """A lane with inverse temperature scale t samples the law with couplings and fields times t, and soft clauses.

    t = 1 is the law itself, where no clause is ever violated, and t = 0 is the uniform distribution.
    """

    spins: Array
    """(n, lanes) int8."""
    true_literal_counts: Array
    """(clauses, lanes): the number of true literals in each clause."""
    rng_states: Array
    """(4, a multiple of lanes): the state words of each generator. Generator k serves lane k modulo lanes."""
    inverse_temperature_scales: Array
    penalties: Array
    """The log-weight penalty for a violated clause, in each lane."""
    energies: Array
    """sᵀJs/2 + Σ fields_i·s_i, as of the last heat-bath sweep."""

    @classmethod
    def from_spins(
        cls, law: Law, spins: Array, rng: np.random.Generator, inverse_temperature_scale: Array | float = 1.0
    ) -> Self:
        """Return chains initialized to a copy of `spins`, (n, lanes). Lanes with scale 1 must satisfy the formula."""
        spins = np.array(spins, np.int8, order="C")
        lane_count = spins.shape[1]
        true_literal_counts = np.empty((len(law.formula), lane_count), np.int32)
        rng_states = rng.integers(2**32, size=(4, lane_count * math.ceil(_MIN_GENERATOR_COUNT / lane_count)), dtype=u32)
        scales = np.full(lane_count, inverse_temperature_scale, f32)
        chains = cls(
            spins, true_literal_counts, rng_states, scales, compute_clause_penalties(scales), np.zeros(lane_count)
        )
        chains.update_literal_counts(law)
        return chains

    def update_literal_counts(self, law: Law) -> None:
        """Recompute `true_literal_counts`, after `spins` was modified outside the compiled loops."""
        if len(law.formula):
            true_minus_false = law.incidence.astype(np.int32) @ self.spins
            self.true_literal_counts[:] = (true_minus_false + law.formula.widths[:, None]) // 2

    def share_random_numbers(self) -> None:
        """Copy the first lane's generator state to every lane. The chains are then coupled, not independent."""
        lane_states = self.rng_states.reshape(4, -1, len(self.inverse_temperature_scales))
        lane_states[:] = lane_states[..., :1]


def compute_clause_penalties(scales: Array) -> Array:
    """Return the log-weight penalty for a violated clause: 0 at scale 0, and infinite at scale 1 and above."""
    with np.errstate(divide="ignore"):
        return np.asarray(-_PENALTY_EXPONENT * np.log1p(-np.minimum(scales, 1)), f32)


@jit_inline
def advance_sfc32(a: Any, b: Any, c: Any, counter: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Advance Doty-Humphrey's SFC32 generator by one step. Return 32 random bits and the four new state words."""
    bits = u32(a + b + counter)
    rotated = u32(u32(c << u32(21)) | (c >> u32(11)))
    return bits, u32(b ^ (b >> u32(9))), u32(c * u32(9)), u32(rotated + bits), u32(counter + u32(1))


@jit_inline
def to_uniform(bits: Any) -> Any:
    """Convert the top 23 bits of `bits` to a float32 in the open interval (0, 1)."""
    return (f32(np.int32(bits >> u32(9))) + f32(0.5)) * f32(2.0**-23)


@jit
def allocate_thresholds(rng_states: Array, lane_count: int, spin_count: int) -> Array:
    """Allocate a (spins, lanes) buffer for the thresholds of as many spins as fit in the L1 cache."""
    generator_count = rng_states.shape[1]
    round_count = min(1 + _THRESHOLD_BATCH_SIZE // generator_count, 1 + spin_count * lane_count // generator_count)
    return np.empty((round_count * generator_count // lane_count, lane_count), f32)


@jit
def draw_thresholds(rng_states: Array, table: Array) -> None:
    """Fill `table` so that a field θ exceeds each entry with probability 1/(1 + exp(−2θ)), to seven decimal places.

    Thresholds do not depend on the spins, so they are drawn in batches, even for a single chain.
    """
    a, b, c, counter = rng_states[0], rng_states[1], rng_states[2], rng_states[3]
    rounds = table.reshape(-1, len(a))
    for round_index in range(len(rounds)):
        for k in range(len(a)):
            bits, a[k], b[k], c[k], counter[k] = advance_sfc32(a[k], b[k], c[k], counter[k])
            uniform = to_uniform(bits)
            rounds[round_index, k] = _compute_half_log(uniform / (f32(1) - uniform))


@jit_inline
def _compute_half_log(x: Any) -> Any:
    """Return log(x)/2 in single precision. It is implemented here because libm's logarithm does not vectorize."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> np.int32(23)
    mantissa = np.int32(bits - np.int32(exponent << np.int32(23))).view(f32)  # Between √½ and √2.
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    square = z * z
    atanh = z * (f32(1) + square * (f32(1 / 3) + square * (f32(1 / 5) + square * f32(1 / 7))))
    return atanh + f32(np.int32(exponent)) * f32(_HALF_LOG_TWO)

"""Input validation that precedes every engine and sampler."""

import math

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import Law, require_positive_integer

UNSATISFIABLE_MESSAGE = "the formula is unsatisfiable, so the model has no configurations"

MAX_ENERGY = 2.0**32
"""A float64 resolves an energy of this magnitude to 10⁻⁶, which is then the relative error of a probability."""
MAX_DRAWN_SPIN_COUNT = 10**9
"""Draws are returned as 32-bit integers, so this many take 4 GB."""

_MAX_SAFE_FLOAT = 1e300
# Each draw needs working memory for about this many spins, even if n is smaller.
_MIN_EFFECTIVE_ROW_LENGTH = 8


class IntractableError(InputError):
    """No exact engine can handle this model within its limits.

    `cost` is the work, in enumerated states, of an engine that was excluded only by `max_cost`. Otherwise it is
    infinite.
    """

    def __init__(self, message: str, cost: float = math.inf) -> None:
        super().__init__(message)
        self.cost = cost


def compute_energy_bound(law: Law) -> float:
    """Return an upper bound on |sᵀJs/2 + Σ fields_i·s_i|."""
    with np.errstate(over="ignore"):
        return float(np.abs(law.couplings.data).sum() / 2 + np.abs(law.fields).sum())


def check_law(law: Law) -> Law:
    """Return `law`. Raise `InputError` if its energies overflow or it has an empty clause."""
    if not compute_energy_bound(law) <= _MAX_SAFE_FLOAT:
        raise InputError("the energy at these values of beta and h overflows a float64; use smaller values")
    if len(law.formula) and law.formula.min_width == 0:
        raise InputError(f"{UNSATISFIABLE_MESSAGE}: it has an empty clause")
    return law


def check_resolution(law: Law) -> Law:
    """Return `law`. Raise `InputError` if rounding of its energies would dominate its probabilities.

    log Z has the magnitude of the energies and keeps its relative precision. Probabilities depend on their differences.
    """
    bound = compute_energy_bound(law)
    if bound > MAX_ENERGY:
        raise InputError(
            f"at these values of beta and h the energy can reach {bound:.3g} (limit {MAX_ENERGY:.2g}), where rounding "
            "would decide the probabilities; use smaller values, and a unit clause to fix a spin"
        )
    return law


def check_size(size: object, n: int) -> int:
    """Return `size` as a positive integer. Raise `InputError` if that many draws of `n` spins would exceed memory."""
    draw_count = require_positive_integer("size", size)
    max_draw_count = MAX_DRAWN_SPIN_COUNT // max(n, _MIN_EFFECTIVE_ROW_LENGTH)
    if draw_count > max_draw_count:
        raise InputError(
            f"size = {draw_count:,} is too large: one call returns at most {max_draw_count:,} draws of {n:,} spins"
        )
    return draw_count

"""Probability mass functions on a few spins, indexed by state code."""

from functools import cache

import numpy as np

from mplecheck.exact import solve_law
from mplecheck.exact.enumeration import decode_states, encode_states
from mplecheck.model import Array, Law

MAX_ENUMERATED_SPIN_COUNT = 12
"""Up to this many spins, the frequency of every state is tested."""


@cache
def enumerate_states(n: int) -> Array:
    """Return all states in the order of their codes, as a shared int8 array of shape (2ⁿ, n). Do not modify it."""
    return decode_states(np.arange(2**n), n)


def compute_pmf(law: Law) -> Array:
    pmf = np.zeros(2**law.n)
    for spins, probabilities in solve_law(law, method="enumeration").states():
        pmf[encode_states(spins)] = probabilities
    return pmf


def compute_flipped_codes(n: int) -> Array:
    """Return the code of each state after flipping each spin, with shape (2ⁿ, n)."""
    return np.asarray(np.arange(2**n)[:, None] ^ (1 << np.arange(n)))


def format_state(spins: Array) -> str:
    return "".join("+" if spin > 0 else "-" for spin in spins)

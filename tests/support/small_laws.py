"""Small laws for the sampler tests, and a goodness-of-fit test against brute-force enumeration."""

import numpy as np

import mplecheck as mc
from mplecheck import reference, stats

SIGNIFICANCE_LEVEL = 1e-6


def compute_state_codes(spins):
    spins = np.asarray(spins)
    return (spins > 0) @ 2 ** np.arange(spins.shape[1])


def compute_pmf(law):
    """Return the probability of every state, indexed by state code."""
    states, probabilities, _ = reference.law(law.dense, law.clauses, 1.0, law.fields)
    return np.bincount(compute_state_codes(states), probabilities, 2**law.n)


def compute_fit_p_value(spins, law):
    return stats.goodness_of_fit(np.bincount(compute_state_codes(spins), minlength=2**law.n), compute_pmf(law))


def draw_by_enumeration(law, size, rng):
    state_codes = rng.choice(2**law.n, size, p=compute_pmf(law))
    return np.where(state_codes[:, None] >> np.arange(law.n) & 1, 1, -1).astype(np.int8)


def generate_law(law_index):
    """Return a law on four to seven spins, with couplings of both signs and per-spin fields.

    Two laws in three have a formula.
    """
    rng = np.random.default_rng([law_index, 3])
    n = rng.integers(4, 8)
    upper_triangle = np.triu(rng.normal(0, 0.6, (n, n)) * (rng.random((n, n)) < 0.8), 1)
    solution = rng.choice([-1, 1], n)
    clauses = []
    while law_index % 3 and len(clauses) < n - 1:
        spins = rng.choice(n, rng.integers(2, 4), replace=False)
        signs = rng.choice([-1, 1], len(spins))
        if (signs == solution[spins]).any():
            clauses.append(((spins + 1) * signs).tolist())
    return mc.Model(upper_triangle + upper_triangle.T, clauses).law(1.0, rng.normal(0, 0.5, n))


def build_equality_clauses(first_variable, last_variable):
    """Return clauses that force `first_variable` to `last_variable` to be equal, so that none is flippable."""
    return [
        clause
        for variable in range(first_variable, last_variable)
        for clause in ([variable, -variable - 1], [-variable, variable + 1])
    ]

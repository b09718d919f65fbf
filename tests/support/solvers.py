"""Correct solvers, and solvers with one fault each. Only `solve_by_elimination` uses the package's engines."""

import functools
import math

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import logsumexp

import mplecheck as mc
from mplecheck import reference


def declare_small(function, **options):
    return mc.declare(function, max_n=12, **options)


@functools.cache
def enumerate_states(n):
    return 1.0 - 2 * (np.arange(2**n)[:, None] >> np.arange(n) & 1)


def compute_log_weights(J, beta, h, clauses=(), states=None):
    """Return the states that satisfy `clauses`, and their log-weights."""
    states = enumerate_states(len(J)) if states is None else states
    solutions = states[reference.satisfies(list(dict.fromkeys(map(tuple, clauses))), states)]
    return solutions, beta * np.vecdot(solutions @ J, solutions) / 2 + (solutions * h).sum(axis=1)


def solve_by_enumeration(J, beta, h, clauses=(), states=None):
    solutions, log_weights = compute_log_weights(J, beta, h, clauses, states)
    if not len(solutions):
        return {"log_z": -math.inf}
    log_z = np.logaddexp.reduce(log_weights)
    return {"log_z": log_z, "magnetization": np.exp(log_weights - log_z) @ solutions}


def compute_log_z(J, beta, h):
    return solve_by_enumeration(J, beta, h)["log_z"]


def solve_by_elimination(J, beta, h, clauses):
    law = mc.gibbs(mc.Model(J, clauses), beta, h)
    return {"log_z": law.log_z, "magnetization": law.magnetization}


def solve_by_transfer_matrix(J, beta, h):
    """Return log Z of a torus from a power of its row-to-row transfer matrix, in log space."""
    side = math.isqrt(len(J))
    rows = enumerate_states(side)
    log_transfer = beta * (rows @ rows.T + np.vecdot(rows, np.roll(rows, 1, axis=1))) + h * rows.sum(axis=1)
    log_power = log_transfer
    for _ in range(side - 1):
        log_power = logsumexp(log_power[:, :, None] + log_transfer, axis=1)
    return logsumexp(np.diag(log_power))


def compute_log_solution_count(J, beta, h, clauses):
    return math.log(np.count_nonzero(reference.satisfies(clauses, enumerate_states(len(J)))))


def solve_with_noise(J, beta, h):
    return compute_log_z(J, beta, h) + np.random.default_rng().uniform(-0.004, 0.004)


CORRECT = {
    "brute force": mc.declare(
        lambda J, beta, h, clauses: solve_by_enumeration(J, beta, h, clauses), site_fields=True, max_n=14
    ),
    "elimination": mc.declare(solve_by_elimination, site_fields=True, sparse=True),
    "log Z alone": declare_small(
        lambda J, beta, h: compute_log_z(J - np.diag(np.diag(J)), beta, h), ignores_diagonal=True
    ),
    "means alone": declare_small(
        lambda J, beta, h: {"magnetization": solve_by_enumeration(J, beta, h)["magnetization"]}
    ),
    "torus": mc.declare(solve_by_transfer_matrix, graphs="torus", max_n=25),
    "counter": declare_small(compute_log_solution_count, uniform_only=True),
    "approximate": declare_small(solve_with_noise, tolerance=0.005),
    "energy": declare_small(
        lambda J, beta, h: solve_by_enumeration(J, -2 * beta, -beta * h), sign=-1, factor=2, field_inside_beta=True
    ),
    "narrow scope": declare_small(
        compute_log_z, graphs="regular", nonnegative_beta=True, zero_field=True, max_degree=3
    ),
}


def build_mutant(**transforms):
    """Return an enumerating solver that applies each of `transforms` to the argument or output of the same name."""

    def apply_transforms(values):
        return {name: transforms[name](value) if name in transforms else value for name, value in values.items()}

    def solve(J, beta, h, clauses):
        arguments = apply_transforms({"J": J, "beta": beta, "h": h, "clauses": clauses})
        return apply_transforms(solve_by_enumeration(**arguments))

    return declare_small(solve, site_fields=True)


def solve_with_zero_one_spins(J, beta, h):
    return solve_by_enumeration(J, beta, h, states=(enumerate_states(len(J)) + 1) / 2)


def solve_with_overflow(J, beta, h):
    with np.errstate(all="ignore"):
        return np.log(np.exp(compute_log_weights(J, beta, h)[1]).sum())


def solve_without_isolated_spins(J, beta, h):
    has_neighbour = J.any(axis=0)
    return compute_log_z(J[has_neighbour][:, has_neighbour], beta, h)


def solve_spanning_forest(J, beta, h):
    is_forest_edge = minimum_spanning_tree(J != 0).toarray() != 0
    return compute_log_z(J * (is_forest_edge | is_forest_edge.T), beta, h)


def solve_with_degree_limit(J, beta, h, clauses):
    is_within_limit = np.cumsum(J != 0, axis=1) <= 32
    return solve_by_elimination(J * (is_within_limit & is_within_limit.T), beta, h, clauses)


def solve_with_edge_limit(J, beta, h):
    return compute_log_z(J, beta, h) + (0.1 if np.count_nonzero(J) > 12 * 11 else 0)


def solve_with_in_place_scaling(J, beta, h):
    J *= beta
    return compute_log_z(J, 1.0, h)


def solve_with_cache_ignoring_field(J, beta, h, cache={}):  # noqa: B006
    return cache.setdefault((J.tobytes(), beta), compute_log_z(J, beta, h))


def solve_with_lower_bound(J, beta, h, clauses):
    return max(solve_by_enumeration(J, beta, h, clauses)["log_z"], -1e300)


def solve_ignoring_zero_sum_fields(J, beta, h):
    return compute_log_z(J, beta, h if h.sum() else 0.0)


def solve_with_underflow(J, beta, h, clauses):
    """Simulate subtracting the maximum log-weight before masking the states that violate `clauses`."""
    max_log_weight = compute_log_weights(J, beta, h)[1].max()
    has_underflow = compute_log_weights(J, beta, h, clauses)[1].max() < max_log_weight - 745
    return -math.inf if has_underflow else solve_by_enumeration(J, beta, h, clauses)


# Each value is the solver, the last segment of the id of the check that must refute it, and the expected cause id.
FAULTY = {
    "base 2": (build_mutant(log_z=lambda log_z: log_z / math.log(2)), "small", "log-z.base-2"),
    "edges twice": (build_mutant(beta=lambda beta: 2 * beta), "small", "convention.couplings-doubled"),
    "0.3% in beta": (build_mutant(beta=lambda beta: 1.003 * beta), "small", "beta.scaled"),
    "offset field": (build_mutant(h=lambda h: h + 0.002), "small", "field.shifted"),
    "field inside beta": (
        declare_small(lambda J, beta, h: compute_log_z(J, beta, beta * h)),
        "small",
        "convention.field-inside-beta",
    ),
    "zero and one": (declare_small(solve_with_zero_one_spins), "small", "convention.zero-one-spins"),
    "rounded couplings": (build_mutant(J=lambda J: J.round(2)), "small", "couplings.rounded"),
    "first field": (build_mutant(h=lambda h: h[0]), "small", "field.first-only"),
    "probabilities": (build_mutant(magnetization=lambda means: (1 + means) / 2), "small", "means.plus-probabilities"),
    "text order": (
        build_mutant(magnetization=lambda means: means[sorted(range(len(means)), key=str)]),
        "small",
        "order.lexicographic",
    ),
    "one mean": (build_mutant(magnetization=np.mean), "small", "output.malformed"),
    "isolated spins": (declare_small(solve_without_isolated_spins), "small", "graph.isolated-spins-dropped"),
    "exact on trees": (declare_small(solve_spanning_forest), "small", None),
    "no net field": (declare_small(solve_ignoring_zero_sum_fields, site_fields=True), "small", None),
    "underflow": (declare_small(solve_with_underflow), "extremes", "numerics.exp-overflow"),
    "overflow": (declare_small(solve_with_overflow), "extremes", "numerics.exp-overflow"),
    "clipped field": (build_mutant(h=lambda h: h.clip(-10, 10)), "extremes", None),
    "last clause": (build_mutant(clauses=lambda clauses: clauses[:-1]), "formulas", "formula.last-clause-dropped"),
    "wide clauses": (
        build_mutant(clauses=lambda clauses: [clause[:8] for clause in clauses]),
        "formulas",
        "formula.clauses-truncated",
    ),
    "bounded table": (mc.declare(solve_with_edge_limit, max_n=14), "dense", None),
    "bounded degree": (mc.declare(solve_with_degree_limit), "large", None),
    "diagonal": (declare_small(compute_log_z, ignores_diagonal=True), "diagonal", "couplings.diagonal-counted"),
    "floor": (declare_small(solve_with_lower_bound), "unsatisfiable", "formula.unsatisfiable-accepted"),
    "cache": (declare_small(solve_with_cache_ignoring_field), "independent-calls", "state.stale-result"),
    "in place": (declare_small(solve_with_in_place_scaling), "inputs", "state.inputs-modified"),
}

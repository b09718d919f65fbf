"""Correct learners, and learners with one fault each."""

import numpy as np
from scipy.optimize import minimize

import mplecheck as mc
from mplecheck import reference

from support.solvers import enumerate_states


def count_distinct_rows(spins):
    row_codes = (spins > 0) @ (1 << np.arange(spins.shape[1], dtype=np.uint64))
    _, row_indices, counts = np.unique(row_codes, return_index=True, return_counts=True)
    return spins[row_indices].astype(float), counts


def fit_regressions(spins, clauses=(), ridge=0.0, max_iteration_count=25, has_intercept=True):
    """Return one row of coefficients per spin, by Newton's method. The fields are on the diagonal."""
    rows, counts = count_distinct_rows(spins)
    is_flippable, n = reference.flippable(clauses, rows), spins.shape[1]
    coefficients = np.zeros((n, n))
    for i in range(n):
        is_field = np.arange(n) == i
        X, weights = np.where(is_field, float(has_intercept), rows), counts * is_flippable[:, i]
        penalty = np.where(is_field, 0.0, ridge) + 1e-9
        for _ in range(max_iteration_count):
            means = np.tanh(X @ coefficients[i])
            information = (X.T * weights * (1 - means**2)) @ X + np.diag(penalty)
            step = np.linalg.solve(information, (weights * (rows[:, i] - means)) @ X - penalty * coefficients[i])
            coefficients[i] += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-7:
                break
    return coefficients


def split_parameters(matrix):
    fields = np.diag(matrix).copy()
    return (matrix + matrix.T) / 2 - np.diag(fields), fields


def fit_nodewise(spins, clauses=(), **options):
    return split_parameters(fit_regressions(spins, clauses, **options))


def fit_joint(spins, clauses):
    estimate = mc.learn(spins, clauses=clauses)
    return (estimate.couplings, estimate.fields) if estimate.exists else None


def fit_likelihood(spins):
    """Maximize by L-BFGS. At the default `ftol`, the error occasionally reaches 1.5·10⁻⁴."""
    (rows, counts), states = count_distinct_rows(spins), enumerate_states(spins.shape[1])

    def compute_moments(spins, weights):
        pair_moments = (spins.T * weights) @ spins / 2
        return pair_moments + np.diag(weights @ spins - np.diag(pair_moments))

    observed_moments = compute_moments(rows, counts / counts.sum())

    def compute_loss_and_gradient(parameters):
        J, h = split_parameters(matrix := parameters.reshape(observed_moments.shape))
        log_weights = np.vecdot(states @ J, states) / 2 + states @ h
        log_z = np.logaddexp.reduce(log_weights)
        gradient = compute_moments(states, np.exp(log_weights - log_z)) - observed_moments
        return log_z - np.vdot(matrix, observed_moments), gradient.ravel()

    initial_parameters = np.zeros(observed_moments.size)
    result = minimize(
        compute_loss_and_gradient, initial_parameters, jac=True, method="L-BFGS-B", options={"ftol": 1e-14}
    )
    return split_parameters(result.x.reshape(observed_moments.shape))


def fit_with_soft_threshold(spins):
    """Shrink the couplings by a multiple of 1/√N, as a lasso does."""
    J, h = fit_nodewise(spins)
    return np.sign(J) * np.maximum(np.abs(J) - 2 / np.sqrt(len(spins)), 0), h


def fit_with_hard_threshold(spins):
    J, h = fit_nodewise(spins)
    return np.where(np.abs(J) > np.sqrt(2 * np.log(len(spins)) / len(spins)), J, 0), h


def fit_random_subsample(spins):
    """Fit a random third of the rows, which triples the variance."""
    return fit_nodewise(spins[np.random.default_rng(spins[:64].ravel() + 1).random(len(spins)) < 1 / 3], ridge=0.5)


def fit_energy_from_zero_one_spins(spins):
    J, h = fit_nodewise(2 * spins - 1)
    return -J / 2, -h


CORRECT = {
    "mc.learn": mc.declare(fit_joint, objective="joint"),
    "node-wise": mc.declare(lambda spins, clauses: fit_nodewise(spins, clauses), objective="nodewise", max_n=20),
    "likelihood": mc.declare(fit_likelihood, objective="likelihood", max_n=7),
    "no fields": mc.declare(
        lambda spins: fit_nodewise(spins, has_intercept=False), objective="nodewise", zero_field=True, max_n=3
    ),
    "ridge": mc.declare(lambda spins: fit_nodewise(spins, ridge=1.0), max_n=12),
    "sparse": mc.declare(fit_with_soft_threshold, max_n=8),
    "thresholded": mc.declare(fit_with_hard_threshold, max_n=8, max_degree=2),
    "wasteful": mc.declare(fit_random_subsample, max_n=8),
    "conventions": mc.declare(fit_energy_from_zero_one_spins, coding="01", sign=-1, factor=2, max_n=2),
}


def declare_small(function, **options):
    return mc.declare(function, max_n=5, **options)


def build_output_mutant(transform, max_n=6, **options):
    return mc.declare(lambda spins: transform(*fit_nodewise(spins)), max_n=max_n, **options)


def build_input_mutant(transform, **options):
    return declare_small(lambda spins: fit_nodewise(transform(spins)), **options)


def fit_mean_field(spins):
    J, _ = split_parameters(-np.linalg.inv(np.cov(spins.T)))
    return J, np.arctanh(spins.mean(axis=0)) - J @ spins.mean(axis=0)


def fit_first_sixteen_columns(spins):
    J, h = np.zeros((spins.shape[1],) * 2), np.zeros(spins.shape[1])
    J[:16, :16], h[:16] = fit_nodewise(spins[:, :16])
    return J, h


def fit_unless_column_is_constant(spins):
    return fit_nodewise(spins) if np.ptp(spins, axis=0).all() else None


def fit_without_symmetrizing(spins):
    return fit_regressions(spins) * (1 - np.eye(spins.shape[1])), fit_nodewise(spins)[1]


def fit_and_modify_input(spins):
    estimate = fit_nodewise(spins)
    spins[spins < 0] = 0
    return estimate


# Each value is the learner, the id without "learner." of the check that must refute it, and the expected cause id.
FAULTY = {
    "log-odds": (build_output_mutant(lambda J, h: (2 * J, 2 * h)), "truth.small", "estimate.log-odds"),
    "zero and one": (
        build_output_mutant(lambda J, h: (4 * J, 2 * h - 2 * J.sum(axis=1))),
        "truth.small",
        "estimate.zero-one",
    ),
    "3% too small": (build_output_mutant(lambda J, h: (0.97 * J, h)), "truth.small", "estimate.couplings-scaled"),
    "mean field": (declare_small(fit_mean_field), "truth.small", "objective.mean-field"),
    "fixed penalty": (
        declare_small(lambda spins: fit_nodewise(spins, ridge=0.02 * len(spins))),
        "truth.small",
        "penalty.l2-couplings",
    ),
    "10,000 rows": (build_input_mutant(lambda spins: spins[:10_000]), "truth.small", "rows.truncated"),
    "threshold": (
        build_output_mutant(lambda J, h: (np.where(abs(J) < 0.1, 0, J), h)),
        "truth.weak",
        "estimate.thresholded",
    ),
    "clipped": (build_output_mutant(lambda J, h: (J.clip(-1, 1), h)), "truth.strong", "estimate.clipped"),
    "formula ignored": (declare_small(lambda spins, clauses: fit_nodewise(spins)), "truth.formulas", "formula.ignored"),
    "16 columns": (mc.declare(fit_first_sixteen_columns, max_n=17), "truth.large", None),
    "slow rate": (build_input_mutant(lambda spins: spins[: int(50 * len(spins) ** 0.2)]), "rate", None),
    "other objective": (
        declare_small(lambda spins: fit_nodewise(spins), objective="joint"),
        "optimum.value",
        "objective.nodewise",
    ),
    "hidden ridge": (
        declare_small(lambda spins: fit_nodewise(spins, ridge=0.25), objective="nodewise"),
        "optimum.value",
        "penalty.l2-couplings",
    ),
    "last row": (
        build_input_mutant(lambda spins: spins[:-1], objective="nodewise"),
        "optimum.value",
        "rows.last-dropped",
    ),
    "stops early": (
        declare_small(lambda spins: fit_nodewise(spins, max_iteration_count=3), objective="nodewise"),
        "optimum.value",
        None,
    ),
    "only constants": (
        declare_small(fit_unless_column_is_constant, objective="nodewise"),
        "optimum.existence",
        "existence.finite-estimate",
    ),
    "not symmetric": (declare_small(fit_without_symmetrizing), "contract.form", "output.asymmetric"),
    "one triangle": (build_output_mutant(lambda J, h: (np.triu(J), h)), "contract.form", "output.triangular"),
    "swapped": (build_output_mutant(lambda J, h: (h, J)), "contract.form", "output.malformed"),
    "overwrites": (declare_small(fit_and_modify_input), "contract.inputs", "state.inputs-modified"),
}

"""Correct estimators for the conformance tests, implemented in different ways."""

import math
from itertools import product

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, softmax

import mplecheck as mc


def compute_flippable_mask(spins, clauses):
    mask = np.ones(spins.shape, bool)
    for width in {len(clause) for clause in clauses}:
        literals = np.array([clause for clause in clauses if len(clause) == width])
        is_true = spins[:, np.abs(literals) - 1] * literals > 0
        row_indices, clause_indices, literal_indices = np.nonzero(is_true & (is_true.sum(axis=2, keepdims=True) == 1))
        mask[row_indices, np.abs(literals)[clause_indices, literal_indices] - 1] = False
    return mask


def has_overlap(spins, local_fields):
    """Return whether the local fields of the +1 spins and of the −1 spins overlap, so that the MPLE exists."""
    plus_fields, minus_fields = local_fields[spins > 0], local_fields[spins < 0]
    if not len(plus_fields) or not len(minus_fields):
        return False
    return plus_fields.min() < minus_fields.max() - 1e-9 and minus_fields.min() < plus_fields.max() - 1e-9


def fit_regression(spins, local_fields, ridge=(0.0, 0.0), max_step_count=200, checks_existence=True):
    """Maximize the pseudolikelihood of `spins` given `local_fields` with damped Newton steps."""
    spins, local_fields = spins.ravel(), local_fields.ravel()
    if checks_existence and not has_overlap(spins, local_fields):
        return None
    design = np.column_stack([local_fields, np.ones(len(spins))])
    estimate, ridge = np.zeros(2), np.array(ridge)

    def compute_loss(parameters):
        return np.logaddexp(0, -2 * spins * (design @ parameters)).sum() + ridge @ parameters**2 / 2

    for _ in range(max_step_count):
        means = np.tanh(design @ estimate)
        hessian = (design.T * (1 - means * means)) @ design + np.diag(ridge)
        score = design.T @ (spins - means) - ridge * estimate
        # Without scaling, lstsq would treat the system as singular for local fields of 10⁷.
        scales = 1 / np.sqrt(np.where(np.diag(hessian) > 0, np.diag(hessian), 1))
        step = scales * np.linalg.lstsq(hessian * np.outer(scales, scales), score * scales)[0]
        while compute_loss(estimate + step) > compute_loss(estimate) + 1e-9:
            step /= 2
        estimate += step
        if np.abs(design @ step).max(initial=0) < 1e-7:
            break
    return estimate


def fit_mple(J, spins):
    return fit_regression(spins, spins @ J)


def fit_truncated_mple(J, spins, clauses):
    mask = compute_flippable_mask(spins, clauses)
    return fit_regression(spins[mask], (spins @ J)[mask])


@mc.declare(sparse=True)
def solve_score_equation(J, spins, clauses):
    """Return only β."""
    margins = (spins * (spins @ J))[compute_flippable_mask(spins, clauses)]
    if not (margins > 1e-9).any() or not (margins < -1e-9).any():
        return np.inf
    bound = 1e3 / np.abs(margins[np.abs(margins) > 1e-9]).min()
    return brentq(lambda beta: margins @ expit(-2 * beta * margins), -bound, bound, xtol=1e-15, maxiter=500)


def fit_beta(J, spins):
    return solve_score_equation(J, spins, [])


@mc.declare(coding="01", sign=-1, factor=0.5, field_factor=0.5, max_n=200)
def fit_negated_log_odds(J, bits):
    spins, local_fields = (2 * bits - 1).ravel(), ((2 * bits - 1) @ J).ravel()
    if not has_overlap(spins, local_fields):
        return np.nan, np.nan
    scale = np.median(np.abs(local_fields[local_fields != 0]))
    design = np.column_stack([local_fields / scale, np.ones(len(spins))]) * spins[:, None]

    def compute_loss_and_gradient(parameters):
        return np.logaddexp(0, design @ parameters).sum(), expit(design @ parameters) @ design

    scaled_beta, h = minimize(compute_loss_and_gradient, [0, 0], jac=True, tol=1e-10).x
    return scaled_beta / scale, h


@mc.declare(sparse=True)
def fit_with_standard_errors(J, spins, clauses):
    fit = mc.fit(mc.Model(J, clauses), spins)
    return {"beta": fit.beta, "h": fit.h, "se_beta": fit.se_beta, "se_h": fit.se_h}


@mc.declare(mple=False, sparse=True)
def fit_even_sites(J, spins, clauses):
    """Return Besag's coding estimator, which is consistent but is not the MPLE."""
    mask = compute_flippable_mask(spins, clauses) & (np.arange(spins.shape[1]) % 2 == 0)
    return fit_regression(spins[mask], (spins @ J)[mask])


def fit_with_covariates(J, spins, clauses, covariates):
    return mc.fit(mc.Model(J, clauses, covariates=covariates), spins).params


def build_restricted_estimator(graphs, is_in_scope):
    """Return an estimator that declares `graphs`, and raises unless ``is_in_scope(J)``."""

    def fit_restricted(J, spins):
        assert is_in_scope(J)
        return fit_mple(J, spins)

    return mc.declare(fit_restricted, graphs=graphs, max_n=300)


def is_torus(J):
    grid = np.arange(len(J)).reshape(math.isqrt(len(J)), -1)
    return all((J[grid, np.roll(grid, 1, axis)] == 1).all() for axis in (0, 1)) and J.sum() == 4 * len(J)


def is_regular(J):
    return set(J.ravel()) == {0, 1} and np.ptp(J.sum(axis=0)) == 0


@mc.declare(mple=False, max_n=6)
def fit_mle(J, spins):
    """Maximize the likelihood with damped Newton steps, by enumerating all states."""

    def compute_statistics(states):
        return np.column_stack([((states @ J) * states).sum(axis=1) / 2, states.sum(axis=1)])

    statistics = compute_statistics(np.array(list(product([-1, 1], repeat=len(J)))))
    observed_means, estimate = compute_statistics(spins).mean(axis=0), np.zeros(2)
    for _ in range(30):
        weights = softmax(statistics @ estimate)
        centred = statistics - weights @ statistics
        step = np.linalg.lstsq((centred.T * weights) @ centred, observed_means - weights @ statistics)[0]
        # An undamped step from zero can reach a degenerate law, where the Hessian vanishes.
        estimate += step / max(1, np.ptp(statistics @ step) / 3)
        if np.abs(step).max() < 1e-7:
            break
    return estimate


@mc.declare(one_sample=True, sparse=True, nonnegative_beta=True)
def fit_one_sample_ferromagnet(J, spins):
    assert len(spins) == 1
    return max(fit_beta(J, spins), 0)


CORRECT = {
    "newton": fit_truncated_mple,
    "half_of_the_sites": fit_even_sites,
    "full_likelihood": fit_mle,
    "root_of_the_score": solve_score_equation,
    "log_odds_of_an_energy": fit_negated_log_odds,
    "on_a_torus": build_restricted_estimator("torus", is_torus),
    "ours": fit_with_standard_errors,
    "with_covariates": fit_with_covariates,
    "on_regular_graphs": build_restricted_estimator("regular", is_regular),
    "one_sample_of_a_ferromagnet": fit_one_sample_ferromagnet,
}

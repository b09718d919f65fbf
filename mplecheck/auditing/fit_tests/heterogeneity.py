"""Tests for heterogeneous fields and couplings, from many independent samples.

There can be more terms than samples, so their covariance cannot be inverted. The statistic is instead a U-statistic:
the sum, over pairs of distinct samples, of the inner product of their standardized scores. Its mean under the model is
zero, and a χ² with the same second and third moments approximates its tail.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from mplecheck.auditing.fit_tests.candidate_terms import TermNotApplicable
from mplecheck.auditing.fit_tests.fitted_regression import FittedRegression
from mplecheck.model import Array, Model

_MIN_SAMPLE_COUNT = 20
_MAX_SCORE_COUNT = 4_000_000
"""The limit on samples × terms. Above it, an evenly spaced subset of the spins or edges is tested."""
_MIN_SELECTED_TERM_COUNT = 20
_MAX_DEGREES_OF_FREEDOM = 1e6


@dataclass(frozen=True)
class HeterogeneityTest:
    p_value: float
    statistic: float
    degrees_of_freedom: float
    effect_scale: float
    """Coefficients with standard deviation σ give the χ² a noncentrality of (σ/effect_scale)²."""
    column_rms: float
    """The root mean square of a coefficient's design column, summed over the terms incident to a spin."""


def run_field_test(regression: FittedRegression) -> HeterogeneityTest:
    term_indices = _select_term_indices(regression, regression.spins.shape[1])
    weights = regression.weights[:, term_indices]
    basis_products = np.einsum("kaj,aj->kj", regression.basis[:, :, term_indices], weights)
    return _compute_heterogeneity_test(
        regression, regression.residuals[:, term_indices], weights.sum(axis=0), basis_products, 1.0
    )


def run_coupling_test(regression: FittedRegression, model: Model) -> HeterogeneityTest:
    sources, targets, edge_weights = model.network.edges
    term_indices = _select_term_indices(regression, len(edge_weights))
    scores = np.zeros((len(regression.spins), len(term_indices)))
    information = np.zeros(len(term_indices))
    basis_products = np.zeros((len(regression.basis), len(term_indices)))
    # An edge enters the local field of both endpoints.
    for endpoints, opposite_endpoints in (
        (sources[term_indices], targets[term_indices]),
        (targets[term_indices], sources[term_indices]),
    ):
        column = edge_weights[term_indices] * regression.spins[:, opposite_endpoints]
        weighted_column = regression.weights[:, endpoints] * column
        scores += regression.residuals[:, endpoints] * column
        information += (weighted_column * column).sum(axis=0)
        basis_products += np.einsum("kaj,aj->kj", regression.basis[:, :, endpoints], weighted_column)
    return _compute_heterogeneity_test(
        regression, scores, information, basis_products, float(np.sqrt(2 * (edge_weights @ edge_weights) / model.n))
    )


def _select_term_indices(regression: FittedRegression, term_count: int) -> Array:
    if regression.counts.sum() < _MIN_SAMPLE_COUNT:
        raise TermNotApplicable(f"it takes at least {_MIN_SAMPLE_COUNT} samples")
    selected_count = min(term_count, max(_MIN_SELECTED_TERM_COUNT, _MAX_SCORE_COUNT // len(regression.spins)))
    return np.linspace(0, term_count - 1, selected_count).astype(int)


def _compute_heterogeneity_test(
    regression: FittedRegression, scores: Array, information: Array, basis_products: Array, column_rms: float
) -> HeterogeneityTest:
    """Return the test. `scores` has a row for each sample, and `basis_products` one for each of `regression.basis`."""
    model_scores = np.einsum("kaj,aj->ak", regression.basis, regression.residuals)
    residual_information = information - (basis_products**2).sum(axis=0)
    is_testable = residual_information > 1e-6 * information
    if not is_testable.any():
        raise TermNotApplicable("the model already allows for it")
    standardized_scores = (scores - model_scores @ basis_products)[:, is_testable] / np.sqrt(
        residual_information[is_testable]
    )
    u_statistic, variance, third_cumulant = _compute_u_statistic(standardized_scores, regression.counts)
    if variance <= 0:
        raise TermNotApplicable("no two samples score the same spin")
    degrees_of_freedom = _MAX_DEGREES_OF_FREEDOM
    if third_cumulant > 0:
        degrees_of_freedom = min(degrees_of_freedom, 8 * variance**3 / third_cumulant**2)
    scale = np.sqrt(variance / (2 * degrees_of_freedom))
    statistic = max(0.0, degrees_of_freedom + u_statistic / scale)
    effect_scale = np.sqrt(scale / residual_information[is_testable].sum())
    return HeterogeneityTest(
        float(chdtrc(degrees_of_freedom, statistic)),
        float(statistic),
        float(degrees_of_freedom),
        float(effect_scale),
        column_rms,
    )


def _compute_u_statistic(rows: Array, counts: Array) -> tuple[float, float, float]:
    """Return Σ u_a·u_b over ordered pairs of distinct samples, and estimates of its variance and third cumulant."""
    squared_norms = (rows**2).sum(axis=1)
    u_statistic = np.sum((counts @ rows) ** 2) - counts @ squared_norms
    weighted_rows = rows * np.sqrt(counts)[:, None]
    # The two Gram matrices have the same traces of powers, so take the smaller.
    if len(rows) < rows.shape[1]:
        gram_matrix = weighted_rows @ weighted_rows.T
        squared_products = (gram_matrix**2).sum(axis=1) / np.maximum(counts, 1)
    else:
        gram_matrix = weighted_rows.T @ weighted_rows
        squared_products = ((rows @ gram_matrix) * rows).sum(axis=1)
    pair_sum = np.sum(gram_matrix**2) - counts @ squared_norms**2
    triple_sum = (
        np.sum(gram_matrix @ gram_matrix * gram_matrix)
        - 3 * counts @ (squared_norms * squared_products)
        + 2 * counts @ squared_norms**3
    )
    # Two samples that share a rare spin skew the sum further.
    cubes = rows**3
    cubed_pair_sum = np.sum((counts @ cubes) ** 2 - counts @ cubes**2)
    return float(u_statistic), float(2 * pair_sum), float(8 * triple_sum + 4 * max(cubed_pair_sum, 0.0))

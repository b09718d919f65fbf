"""Pairwise corrections to the score of a coupling: its bias under a fitted null, and a lower bound on its variance.

That score is nearly a quadratic form εᵀAε in the standardised residuals ε, with A = W^½·J·W^½ and W = diag(sech²θ).
Fitting the nuisance projects the residuals off its columns, by Q = 1 − W^½·Z·H⁻¹·Zᵀ·W^½. A has no diagonal, but QAQ
has: the form then has the mean tr(QAQ) = −c, and a variance of about 2·tr((QAQ)²).
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mplecheck.estimation.design import CouplingMatrices
from mplecheck.estimation.pseudolikelihood import sech2
from mplecheck.estimation.regression import SpinRegression
from mplecheck.model import Array


class PairTerms(NamedTuple):
    """The corrections for each group, in standardized units, and damped where the couplings are strong."""

    bias_correction: Array
    """(groups, K): c, for each coupling matrix."""
    variance: Array
    """(groups, K, K): 2·tr(QA_kQ·QA_lQ)."""
    quadratic_forms: Array
    """(groups, K, fitted, fitted): ZᵀW·J_k·WZ."""


def compute_pair_terms(
    couplings: CouplingMatrices,
    regression: SpinRegression,
    values: Array,
    weights: Array,
    fitted_indices: Array,
    inverse_hessian: Array,
) -> PairTerms:
    """Return the corrections. ``fitted_indices`` selects the columns of Z, and ``inverse_hessian`` is their H⁻¹."""

    def compute_inner_products(left: Array, right: Array) -> Array:
        """Return leftᵀ·right for each group, from two (parameters, N, n) arrays."""
        return regression.sum_by_group(left.transpose(1, 0, 2) @ right.transpose(1, 2, 0))

    coupling_count = regression.intercept_index
    weighted_columns = regression.columns[fitted_indices] * weights
    coupled_columns = [couplings.multiply_vectors(k, weighted_columns) for k in range(coupling_count)]
    quadratic_forms = np.stack(
        [compute_inner_products(weighted_columns, coupled_columns[k]) for k in range(coupling_count)], axis=1
    )
    normalized_forms = inverse_hessian[:, None] @ quadratic_forms

    product_traces = np.empty((regression.group_count, coupling_count, coupling_count))
    for k, j in combinations_with_replacement(range(coupling_count), 2):
        unprojected_trace = regression.sum_by_group(
            np.vecdot(weights, couplings.multiply_by_hadamard_product(k, j, weights))
        )
        one_sided_trace = np.linalg.trace(
            inverse_hessian @ compute_inner_products(coupled_columns[k] * weights, coupled_columns[j])
        )
        two_sided_trace = np.linalg.trace(normalized_forms[:, k] @ normalized_forms[:, j])
        product_traces[:, k, j] = product_traces[:, j, k] = unprojected_trace - 2 * one_sided_trace + two_sided_trace

    # These terms assume weak coupling. A strong coupling makes one of a pair's four states exponentially rare, and the
    # variance of the score decays with it. Undamped terms would reject every strong coupling, even a true one.
    damping = sech2(2 * np.abs(values[:, :coupling_count]) @ couplings.typical_magnitudes)
    scale_factors = damping[:, None] / regression.scale[:coupling_count]
    return PairTerms(
        bias_correction=scale_factors * np.linalg.trace(normalized_forms),
        variance=2 * scale_factors[:, :, None] * product_traces / regression.scale[:coupling_count],
        quadratic_forms=scale_factors[:, :, None, None] * quadratic_forms,
    )

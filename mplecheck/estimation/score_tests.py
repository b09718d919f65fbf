"""Score tests, which need no estimate of the tested parameters.

Fit the other parameters (the *nuisance*) under the null, and there take U, H and V with the nuisance projected out. The
statistic is (U + c) / √max(V, floor·H, F), with c and F from ``compute_pair_terms``. See docs/model.md.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import chdtrc

from mplecheck.estimation.design import RegressionDesign
from mplecheck.estimation.pair_terms import compute_pair_terms
from mplecheck.estimation.sandwich import compute_standardized_moments
from mplecheck.model import Array

_COUPLING_VARIANCE_FLOOR = 1.0
_FIELD_VARIANCE_FLOOR = 0.25
_STUDENT_INFLATION_COEFFICIENT = 1.2
"""The square of Student's 97.5% quantile is about that of the normal's times 1 + 1.2·r², with 2/r² degrees."""
_RIDGE = 1e-14
_MIN_PROJECTED_CURVATURE_FRACTION = 1e-11
"""A term that keeps a smaller fraction of its curvature under projection is collinear with the others."""


@dataclass(frozen=True)
class ProjectedMoments:
    """For each group, the tested terms' moments with the nuisance projected out, in standardized units."""

    score: Array
    """(groups, q): U + c."""
    information: Array
    """(groups, q, q): H."""
    variance: Array
    """(groups, q, q): V, with its diagonal clamped to at least F, but not necessarily to floor·H."""
    unprojected_diagonal: Array
    """(groups, q): the diagonal of H before the projection."""
    floor_factors: Array
    scale: Array
    """(q,): the factors that convert coefficients from the user's units to standardized units."""

    @classmethod
    def from_null_values(
        cls, design: RegressionDesign, null_values: Array, nuisance_mask: Array, tested_indices: Array
    ) -> Self:
        """Project the moments at (groups, p) ``null_values``, where the score of ``nuisance_mask`` is zero."""
        regression = design.regression.select_centering(nuisance_mask)
        moments, weights = compute_standardized_moments(design, regression, regression.to_points(null_values))
        H, nuisance_indices = moments.hessian, np.flatnonzero(nuisance_mask)
        inverse_hessian = invert_hessians(H[:, nuisance_indices[:, None], nuisance_indices])
        directions = np.zeros((len(H), regression.parameter_count, len(tested_indices)))
        directions[:, tested_indices, np.arange(len(tested_indices))] = 1.0
        directions[:, nuisance_indices] = -inverse_hessian @ H[:, nuisance_indices[:, None], tested_indices]

        information = directions.mT @ H @ directions
        floor_factors = np.where(
            tested_indices < regression.intercept_index, _COUPLING_VARIANCE_FLOOR, _FIELD_VARIANCE_FLOOR
        )

        # Fitting any field, including the tested one, biases the scores of the couplings.
        is_single_field = len(tested_indices) == 1 and tested_indices[0] >= regression.intercept_index
        fitted_indices = np.append(nuisance_indices, tested_indices) if is_single_field else nuisance_indices
        corrections = compute_pair_terms(
            design.couplings,
            regression,
            null_values,
            weights,
            fitted_indices,
            invert_hessians(H[:, fitted_indices[:, None], fitted_indices]),
        )
        coupling_directions = directions[:, : regression.intercept_index]
        score = (moments.score[:, None] @ directions + corrections.bias_correction[:, None] @ coupling_directions)[:, 0]

        # With few effective pairs, V is small exactly in the samples with a low score, which would be rejected.
        V, diagonal_indices = directions.mT @ moments.variance @ directions, np.arange(len(tested_indices))
        min_variances = (coupling_directions * (corrections.variance @ coupling_directions)).sum(axis=1)
        V[:, diagonal_indices, diagonal_indices] = np.maximum(V[:, diagonal_indices, diagonal_indices], min_variances)
        if is_single_field:
            coupling_indices = nuisance_indices[nuisance_indices < regression.intercept_index]
            direction = directions[:, fitted_indices, 0]
            variance_slopes = np.einsum(
                "ga,gkab,gb->gk", direction, corrections.quadratic_forms[:, coupling_indices], direction
            )
            V = _inflate_field_variance(np.maximum(V, floor_factors * information), variance_slopes, inverse_hessian)
        return cls(
            score, information, V, H[:, tested_indices, tested_indices], floor_factors, regression.scale[tested_indices]
        )

    @property
    def curvatures(self) -> Array:
        """(groups, q): the diagonal of the information, clamped above its rounding error."""
        return np.maximum(self.information.diagonal(axis1=1, axis2=2), _RIDGE * self.unprojected_diagonal + 1e-300)

    @property
    def standard_deviations(self) -> Array:
        """(groups, q): the standard deviation of each term's score, after the floor."""
        variances = np.maximum(self.variance.diagonal(axis1=1, axis2=2), self.floor_factors * self.curvatures)
        return np.asarray(np.sqrt(variances))

    @property
    def statistics(self) -> Array:
        """(groups, q): each term's marginal signed statistic, positive if the data favor a larger value."""
        return np.asarray(self.score / self.standard_deviations)

    @property
    def errors(self) -> Array:
        """(groups, q): the change in each coefficient, in the user's units, that moves its statistic by about one."""
        with np.errstate(over="ignore"):
            return np.asarray(self.standard_deviations / self.curvatures / self.scale)


def _inflate_field_variance(V: Array, variance_slopes: Array, inverse_hessian: Array) -> Array:
    """Inflate a field's ``V`` for the error of the fitted couplings, in which it decreases at ``variance_slopes``.

    V then has a relative error r, so the statistic is about Student's with 2/r² degrees of freedom. This matters on
    dense graphs, where the couplings are weakly identified. ``inverse_hessian`` is H⁻¹ of the nuisance, couplings
    first.
    """
    coupling_count = variance_slopes.shape[1]
    covariance = 2 * inverse_hessian[:, :coupling_count, :coupling_count]  # Each edge is in the terms of two spins.
    with np.errstate(all="ignore"):
        relative_slopes = variance_slopes / V[:, 0]
        squared_error = np.nan_to_num(
            np.einsum("ga,gab,gb->g", relative_slopes, covariance, relative_slopes), posinf=0.0
        )
    return np.asarray(V * (1 + _STUDENT_INFLATION_COEFFICIENT * squared_error)[:, None, None])


def invert_hessians(H: Array) -> Array:
    """Invert a stack of matrices ``H``, with diagonal scaling and a ridge so that a singular one does not raise."""
    diagonal_scale = 1 / np.sqrt(H.diagonal(axis1=1, axis2=2) + 1e-200)
    scale_products = diagonal_scale[:, :, None] * diagonal_scale[:, None, :]
    return np.asarray(np.linalg.inv(H * scale_products + _RIDGE * np.eye(H.shape[-1])) * scale_products)


@dataclass(frozen=True)
class ScoreTest:
    """A joint test that the added terms are all zero. Arrays have one entry for each term, couplings first."""

    statistic: float
    """About χ² with ``df`` degrees of freedom, if the model is true."""
    df: int
    """The number of added terms that are linearly independent of the model's terms and of each other."""
    p_value: float
    z: Array
    """Each term's signed statistic, if it is added alone."""
    coefficients: Array
    """Each term's coefficient after one Newton step, if it is added alone."""
    errors: Array
    """The standard errors of ``coefficients``; infinite for a term that is collinear with the model's."""
    score: Array
    """U + c, with the model's free parameters projected out, in the units of the terms."""
    information: Array
    """H, projected likewise."""
    variance: Array
    """V, projected likewise and clamped to its floor."""

    @classmethod
    def from_projection(cls, projection: ProjectedMoments) -> Self:
        """Return the joint test from the ``projection`` of a single group."""
        score, H, V = projection.score[0], projection.information[0], projection.variance[0]
        # In units of the curvature before projection, a redundant combination of terms has a tiny eigenvalue.
        diagonal_scale = np.sqrt(projection.unprojected_diagonal[0] * projection.floor_factors + 1e-300)
        variance_floor = H * np.sqrt(np.outer(projection.floor_factors, projection.floor_factors))
        eigenvalues, eigenvectors = np.linalg.eigh(variance_floor / np.outer(diagonal_scale, diagonal_scale))
        retained_mask = eigenvalues > _MIN_PROJECTED_CURVATURE_FRACTION
        whitening = eigenvectors[:, retained_mask] / np.sqrt(eigenvalues[retained_mask]) / diagonal_scale[:, None]
        # Whitening maps the floor to the identity, so each eigenvalue of V is clamped to at least 1.
        variance_ratios, rotation = np.linalg.eigh(whitening.T @ V @ whitening)
        variance_ratios, whitening = np.maximum(variance_ratios, 1.0), whitening @ rotation
        statistic = float(((score @ whitening) ** 2 / variance_ratios).sum())
        inverse_whitening = variance_floor @ whitening

        is_independent = H.diagonal() > _MIN_PROJECTED_CURVATURE_FRACTION * projection.unprojected_diagonal[0]
        scale, z = projection.scale, np.where(is_independent, projection.statistics[0], 0.0)
        return cls(
            statistic=statistic,
            df=len(variance_ratios),
            p_value=float(chdtrc(len(variance_ratios), statistic)) if len(variance_ratios) else 1.0,
            z=z,
            coefficients=z * np.where(is_independent, projection.errors[0], 0.0),
            errors=np.where(is_independent, projection.errors[0], np.inf),
            score=score * scale,
            information=H * np.outer(scale, scale),
            variance=(inverse_whitening * variance_ratios) @ inverse_whitening.T * np.outer(scale, scale),
        )

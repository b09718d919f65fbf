"""A fit represented as a logistic regression, with a residual and a weight for each scored spin."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mplecheck.auditing.fit_tests.candidate_terms import CandidateTerms
from mplecheck.estimation import Fit
from mplecheck.model import Array

_STEP_MULTIPLIERS = 2 ** (np.arange(-12, 3) / 2)
"""Multiples of the first Newton step. On a quadratic, the best attains at least 97% of the maximum improvement."""


@dataclass(frozen=True)
class FittedRegression:
    """Arrays of shape (N, n), or stacks of them. Unscored spins have zero weight and zero residual."""

    spins: Array
    counts: Array
    """(N,): the frequency of each row."""
    scored: Array
    fields: Array
    """The fitted θ, half the conditional log-odds of +1."""
    columns: Array
    """(p, N, n): the design column of each free parameter."""

    @classmethod
    def from_fit(cls, fit: Fit) -> Self:
        model, observations = fit.model, fit.observations
        spins = observations.spins.astype(float)
        counts = np.ones(len(spins)) if observations.counts is None else observations.counts.astype(float)
        covariates = [np.ones(model.n), *np.nan_to_num(model.covariates).T]
        columns = _build_design_columns(spins, list(model.terms.values()), covariates)
        fields = np.tensordot(fit.values, columns, axes=1)
        is_free = [name in fit.free for name in fit.names]
        return cls(spins, counts, fit.scored, fields, columns if all(is_free) else columns[is_free])

    @cached_property
    def means(self) -> Array:
        return np.tanh(self.fields)

    @cached_property
    def residuals(self) -> Array:
        return np.asarray((self.spins - self.means) * self.scored)

    @cached_property
    def multiplicities(self) -> Array:
        """The number of observations that each entry represents."""
        return np.asarray(self.scored * self.counts[:, None])

    @cached_property
    def weights(self) -> Array:
        """The conditional variance of each spin, times its multiplicity."""
        return np.asarray((1 - self.means**2) * self.multiplicities)

    @cached_property
    def basis(self) -> Array:
        """A basis of the span of `columns`, orthonormal in the weighted inner product."""
        return self._orthonormalize_columns(self.columns)

    def build_columns(self, added_terms: CandidateTerms) -> Array:
        return _build_design_columns(
            self.spins, list(added_terms.couplings.values()), list(added_terms.covariates.values())
        )

    def residualize_columns(self, columns: Array) -> Array:
        """Return the residuals of `columns` after weighted regression on the model's free terms."""
        return np.asarray(columns - np.tensordot(self._compute_inner_products(columns, self.basis), self.basis, axes=1))

    def compute_scores(self, columns: Array) -> Array:
        return np.asarray(_flatten_columns(columns) @ (self.residuals * self.counts[:, None]).ravel())

    def compute_z_scores(self, columns: Array) -> Array:
        """Return the z-score of each of `columns`, treating the spins as independent, and 0 for a collinear column."""
        residual_columns = self.residualize_columns(columns)
        information = self._compute_inner_products(residual_columns, residual_columns).diagonal()
        is_independent = information > 1e-12 * self._compute_inner_products(columns, columns).diagonal()
        return np.asarray(
            self.compute_scores(residual_columns) / np.sqrt(np.where(is_independent, information, np.inf))
        )

    def compute_standard_deviation(self, column: Array) -> float:
        """Return the standard deviation of the (N, n) array `column` over the scored spins."""
        mean = np.average(column, weights=self.multiplicities)
        return float(np.sqrt(np.average((column - mean) ** 2, weights=self.multiplicities)))

    def compute_deviance_ratio(self, columns: Array) -> float:
        """Return the deviance reduction from adding `columns` divided by their score statistic, capped at 1.

        The statistic is the reduction that a quadratic approximation predicts. Where a few rare spins dominate the
        score, its tail is far heavier than normal and the actual reduction is much smaller. Scaling by their ratio, as
        a saddlepoint approximation does, keeps small p-values calibrated.
        """
        directions = self._orthonormalize_columns(self.residualize_columns(columns))
        scores = self.compute_scores(directions)
        predicted_reduction = float(scores @ scores)
        if not predicted_reduction:
            return 1.0
        newton_step = np.tensordot(scores, directions, axes=1)
        initial_deviance = self._compute_deviance(self.fields)
        max_reduction = 0.0
        for multiplier in _STEP_MULTIPLIERS[::-1]:
            reduction = initial_deviance - self._compute_deviance(self.fields + multiplier * newton_step)
            if reduction < max_reduction and max_reduction > 0:
                break  # The reduction is concave in the multiplier, so the maximum has been passed.
            max_reduction = max(max_reduction, reduction)
        return min(1.0, max_reduction / predicted_reduction)

    def _compute_deviance(self, fields: Array) -> float:
        return 2 * float(np.vdot(np.logaddexp(0.0, -2 * self.spins * fields), self.multiplicities))

    def _compute_inner_products(self, left_columns: Array, right_columns: Array) -> Array:
        return np.asarray((_flatten_columns(left_columns) * self.weights.ravel()) @ _flatten_columns(right_columns).T)

    def _orthonormalize_columns(self, columns: Array) -> Array:
        gram_matrix = self._compute_inner_products(columns, columns)
        # Normalize first, so that couplings of 10⁻⁶ and covariates of 10⁶ give a well-conditioned matrix.
        norms = np.sqrt(gram_matrix.diagonal())
        norms[norms == 0] = 1.0
        eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix / np.outer(norms, norms))
        is_nonzero = eigenvalues > 1e-12
        coefficients = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]) / norms[:, None]
        return np.asarray(np.tensordot(coefficients.T, columns, axes=1))


def _flatten_columns(columns: Array) -> Array:
    return columns.reshape(len(columns), columns.shape[1] * columns.shape[2])


def _build_design_columns(spins: Array, couplings: list[Array], covariates: list[Array]) -> Array:
    local_fields = [(J @ spins.T).T for J in couplings]
    return np.stack([*local_fields, *(np.broadcast_to(column, spins.shape) for column in covariates)])

"""Estimates for many samples at once."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mplecheck.estimation.arguments import (
    ParameterConstraints,
    compute_critical_value,
    get_parameter_index,
    get_single_coupling_name,
)
from mplecheck.estimation.design import RegressionDesign
from mplecheck.estimation.existence import SolverStatus
from mplecheck.estimation.intervals import ScoreTestInversion
from mplecheck.estimation.sandwich import ScoreMoments, compute_standardized_moments
from mplecheck.estimation.score_tests import invert_hessians
from mplecheck.estimation.solver import MpleSolution
from mplecheck.model import FIELD, Array, require_finite

_MIN_DEFINITE_EIGENVALUE = 1e-12
"""V is positive definite if its eigenvalues exceed this, after scaling by the diagonal of H."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """One estimate for each sample, as arrays. A nonexistent estimate is NaN."""

    names: tuple[str, ...]
    """The parameter names, in the order of the columns of ``values``."""
    solution: MpleSolution

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.names)}: {self.exists.sum():,} of {len(self):,} exist)"

    @property
    def values(self) -> Array:
        return self.solution.values

    @property
    def exists(self) -> Array:
        return self.solution.exists

    @property
    def at_bound(self) -> Array:
        return np.asarray(self.solution.statuses == SolverStatus.AT_BOUND.value)

    @property
    def beta(self) -> Array:
        return self.values[:, self.names.index(get_single_coupling_name(self.names))]

    @property
    def h(self) -> Array:
        return self.values[:, self.names.index(FIELD)]


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Estimates):
    """The result of ``fit_each``. Standard errors, tests and intervals are computed on demand.

    Attributes
    ----------
    exists, at_bound, flippable, beta, h, se_beta, se_h : ndarray
        One entry for each estimate, with the meanings that they have in a ``Fit``.
    values, standard_errors, inverse_hessian_errors : ndarray
        One row for each estimate, and one column for each of ``names``.
    """

    design: RegressionDesign
    constraints: ParameterConstraints

    @property
    def flippable(self) -> Array:
        return self.design.regression.scored_counts.astype(np.int64)

    @property
    def se_beta(self) -> Array:
        return self.standard_errors[:, self.names.index(get_single_coupling_name(self.names))]

    @property
    def se_h(self) -> Array:
        return self.standard_errors[:, self.names.index(FIELD)]

    @cached_property
    def standard_errors(self) -> Array:
        """The errors from the sandwich H⁻¹VH⁻¹. NaN if fixed, at a bound, or where V is not positive definite."""
        return self._compute_sandwich_errors(self._moments.variance)

    @cached_property
    def inverse_hessian_errors(self) -> Array:
        """The errors from H⁻¹, as in logistic regression, which assumes independent spins."""
        return self._compute_sandwich_errors(self._moments.hessian)

    @cached_property
    def _moments(self) -> ScoreMoments:
        regression = self.design.regression.select_centering(self.constraints.free_mask)
        points = regression.to_points(np.where(self.exists[:, None], self.values, 0.0))
        return compute_standardized_moments(self.design, regression, points)[0]

    def _compute_sandwich_errors(self, variance: Array) -> Array:
        free_mask, H = self.constraints.free_mask, self._moments.hessian
        regression = self.design.regression.select_centering(free_mask)
        if not free_mask.all():
            H, variance = H[:, free_mask][:, :, free_mask], variance[:, free_mask][:, :, free_mask]
        diagonal_scale = np.sqrt(H.diagonal(axis1=1, axis2=2) + 1e-200)
        is_definite = (
            np.linalg.eigvalsh(variance / (diagonal_scale[:, :, None] * diagonal_scale[:, None, :]))[:, 0]
            > _MIN_DEFINITE_EIGENVALUE
        )
        is_valid = (is_definite & (self.solution.statuses == SolverStatus.INTERIOR.value))[:, None] & free_mask
        # The derivative of each value in the score. It excludes the column's scale, whose square may overflow.
        influence = np.zeros((len(H), H.shape[1], regression.parameter_count))
        influence[:, :, free_mask] = invert_hessians(H)
        influence[:, :, regression.intercept_index] -= influence @ (regression.center / regression.scale)
        with np.errstate(over="ignore", invalid="ignore"):
            variances = (influence * (variance @ influence)).sum(axis=1)
        return np.asarray(np.sqrt(np.where(is_valid, variances, np.nan)) / regression.scale)

    def build_inversion(self, name: str) -> ScoreTestInversion:
        return ScoreTestInversion.from_solution(
            self.design, self.solution, self.constraints.free_mask, get_parameter_index(self.names, name)
        )

    def is_free(self, name: str) -> bool:
        return bool(self.constraints.free_mask[get_parameter_index(self.names, name)])

    def statistic(self, name: str, value: float = 0.0) -> Array:
        """Return each sample's signed score statistic for ``name = value``, about standard normal under that null."""
        return self.build_inversion(name).test_values(require_finite("value", value)).statistic

    def p_value(self, name: str, value: float = 0.0) -> Array:
        """Return each sample's two-sided p-value for ``name = value``, or 1 where ``name`` is not testable."""
        return np.array([math.erfc(abs(z) / math.sqrt(2)) for z in self.statistic(name, value).tolist()])

    def covers(self, name: str, value: float, level: float = 0.95) -> Array:
        """Return whether each sample's test accepts ``name = value``. This is far cheaper than ``interval``."""
        return np.asarray(np.abs(self.statistic(name, value)) <= compute_critical_value(level))

    def interval(self, name: str, level: float = 0.95) -> Array:
        """Return (low, high) of each sample's score interval: possibly infinite, and NaN if ``name`` is fixed."""
        critical_z = compute_critical_value(level)
        if not self.is_free(name):
            return np.full((len(self), 2), np.nan)
        endpoints = self.build_inversion(name).compute_intervals(critical_z)
        bound = self.constraints.bound
        if bound is not None and self.names.index(name) < self.names.index(FIELD):
            endpoints = np.clip(endpoints, -bound, bound)
        return endpoints

"""Intervals for one parameter: the values that its score test does not reject."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mplecheck.estimation.design import RegressionDesign
from mplecheck.estimation.existence import SolverStatus
from mplecheck.estimation.score_tests import ProjectedMoments
from mplecheck.estimation.solver import MpleSolution, maximize_pseudolikelihood
from mplecheck.model import Array

_STATISTIC_TOLERANCE = 1e-3
"""From a statistic this close to its target, one more secant step is accurate to about 1e-6 standard errors."""
_EXPANSION_FACTOR = 3.0
_MAX_STANDARD_ERROR_DISTANCE = 1000.0
"""An endpoint more than this many standard errors away is reported as infinite."""
_MAX_ITERATION_COUNT = 60


class NullTestResult(NamedTuple):
    """The score test of one parameter value, with an entry for each group."""

    statistic: Array
    """The signed statistic, or 0 where the parameter is not testable."""
    error: Array
    """The change in the parameter that moves the statistic by about one, or NaN where it is not testable."""
    null_values: Array
    """(groups, p): the fit with the tested parameter fixed."""


@dataclass(frozen=True)
class ScoreTestInversion:
    """The score test of one parameter, as a function of its value."""

    design: RegressionDesign
    parameter_index: int
    nuisance_mask: Array
    """The other parameters, which are fitted under each null."""
    initial_values: Array
    """(groups, p) finite values: the estimate, or zeros where there is none."""
    is_identifiable: Array
    """For each group, whether the parameter's column is linearly independent of the others."""

    @classmethod
    def from_solution(
        cls, design: RegressionDesign, solution: MpleSolution, free_mask: Array, parameter_index: int
    ) -> ScoreTestInversion:
        nuisance_mask = free_mask.copy()
        nuisance_mask[parameter_index] = False
        is_unidentifiable = np.isin(
            solution.statuses, (SolverStatus.UNIDENTIFIED, SolverStatus.TOO_FEW_SPINS, SolverStatus.NO_SCORED_SPINS)
        )
        # An estimate at a bound may lie where the statistic is flat, so it is no starting point for the search.
        reset_mask = (solution.statuses != SolverStatus.INTERIOR)[:, None] & free_mask
        return cls(
            design, parameter_index, nuisance_mask, np.where(reset_mask, 0.0, solution.values), ~is_unidentifiable
        )

    def test_values(self, values: Array | float) -> NullTestResult:
        """Test ``values``: one for all groups, or one for each."""
        return self._test_groups(np.arange(len(self.initial_values)), values, self.initial_values)

    def _test_groups(self, group_indices: Array, values: Array | float, initial_values: Array) -> NullTestResult:
        design, initial_values = self.design.select_groups(group_indices), initial_values.copy()
        initial_values[:, self.parameter_index] = values
        null_solution = maximize_pseudolikelihood(design.regression, initial_values, self.nuisance_mask)
        is_testable = null_solution.exists & self.is_identifiable[group_indices]
        null_values = np.where(is_testable[:, None], null_solution.values, initial_values)
        projection = ProjectedMoments.from_null_values(
            design, null_values, self.nuisance_mask, np.array([self.parameter_index])
        )
        statistic = np.where(is_testable, projection.statistics[:, 0], 0.0)
        return NullTestResult(statistic, np.where(is_testable, projection.errors[:, 0], np.nan), null_values)

    def compute_intervals(self, critical_z: float) -> Array:
        """Return (groups, 2) endpoints. The statistic decreases in the value, so it is +``critical_z`` at the lower."""
        initial_result = self.test_values(self.initial_values[:, self.parameter_index])
        low, high = self._find_crossing(initial_result, critical_z), self._find_crossing(initial_result, -critical_z)
        return np.column_stack([np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)])

    def _find_crossing(self, initial_result: NullTestResult, target: float) -> Array:
        """Bracket and refine the value at which the statistic equals ``target``. Return NaN where there is none."""
        crossings = np.full(len(self.initial_values), np.nan)
        group_indices = np.flatnonzero(np.isfinite(initial_result.error))
        origin, null_values = (
            self.initial_values[group_indices, self.parameter_index],
            initial_result.null_values[group_indices],
        )
        residual = initial_result.statistic[group_indices] - target
        step_size = np.where(residual < 0, -1.0, 1.0) * initial_result.error[group_indices]
        search = _SecantSearch.from_residual(np.abs(residual))
        step_sign = np.sign(step_size)
        for _ in range(_MAX_ITERATION_COUNT):
            if not len(group_indices):
                break
            result = self._test_groups(group_indices, origin + step_size * search.distance, null_values)
            search, converged = search.update_bracket(step_sign * (result.statistic - target))
            crossings[group_indices[converged]] = (origin + step_size * search.distance)[converged]
            is_active = ~converged & (search.distance < search.max_distance)
            group_indices, origin, step_size, step_sign, null_values = (
                array[is_active] for array in (group_indices, origin, step_size, step_sign, result.null_values)
            )
            search = _SecantSearch(*(array[is_active] for array in search))
        return crossings


class _SecantSearch(NamedTuple):
    """Safeguarded secant searches for the distance at which a residual, positive at distance 0, is zero."""

    distance: Array
    previous_distance: Array
    previous_residual: Array
    lower_bound: Array
    """The largest distance known to have a positive residual."""
    upper_bound: Array
    """The smallest distance known to have a nonpositive residual."""
    max_distance: Array

    @classmethod
    def from_residual(cls, residual: Array) -> _SecantSearch:
        zeros = np.zeros_like(residual)
        return cls(
            np.clip(residual, _STATISTIC_TOLERANCE, 4.0),
            zeros,
            residual,
            zeros,
            np.full_like(residual, np.inf),
            _MAX_STANDARD_ERROR_DISTANCE * (1 + residual),
        )

    def update_bracket(self, residual: Array) -> tuple[_SecantSearch, Array]:
        """Return the next state given ``residual`` at ``distance``, and where its new ``distance`` is the root."""
        lower_bound = np.where(residual > 0, self.distance, self.lower_bound)
        upper_bound = np.where(residual > 0, self.upper_bound, self.distance)
        with np.errstate(all="ignore"):
            secant_distance = self.distance - residual * (self.distance - self.previous_distance) / (
                residual - self.previous_residual
            )
        fallback_distance = np.where(
            np.isinf(upper_bound), _EXPANSION_FACTOR * lower_bound + 1, (lower_bound + upper_bound) / 2
        )
        is_in_bracket = (lower_bound <= secant_distance) & (
            secant_distance <= np.where(np.isinf(upper_bound), fallback_distance, upper_bound)
        )
        is_close = np.abs(residual) < _STATISTIC_TOLERANCE
        is_improving = np.abs(residual) < 0.7 * np.abs(self.previous_residual)
        next_distance = np.where(
            is_in_bracket & (is_improving | is_close),
            secant_distance,
            np.where(is_close, self.distance, fallback_distance),
        )
        converged = is_close | (upper_bound - lower_bound < 1e-9 * lower_bound)
        return _SecantSearch(
            next_distance, self.distance, residual, lower_bound, upper_bound, self.max_distance
        ), converged

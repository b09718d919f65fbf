"""Find the MPLE of each group, or the reason why it does not exist.

A Newton iteration that converges where the curvature of L exceeds rounding error proves existence: it yields positive
weights under which the rows s_i·z_i sum to zero, so no direction separates them. ``decide_existence`` handles every
other group.
"""

from dataclasses import dataclass, replace

import numpy as np

from mplecheck.estimation.existence import SolverStatus, decide_existence
from mplecheck.estimation.newton import maximize_newton
from mplecheck.estimation.regression import SpinRegression
from mplecheck.model import Array

_MIN_CURVATURE_PER_SPIN = 1e-9
"""A curvature above this cannot be rounding error in the sums."""
_ROUNDING_SAFETY_FACTOR = 100
_MIN_WARM_START_SPIN_COUNT = 200_000
_WARM_START_SUBSAMPLE_SIZE = 40_000


@dataclass(frozen=True)
class MpleSolution:
    values: Array
    """(groups, p) parameters. The free ones are NaN where there is no estimate."""
    statuses: Array
    """A ``SolverStatus`` for each group."""
    directions: Array
    """(groups, p): nonzero for the terms that prevent existence. Under separation, the sign of their divergence."""

    @property
    def exists(self) -> Array:
        return np.asarray(self.statuses <= SolverStatus.AT_BOUND.value)


def estimate_parameters(
    regression: SpinRegression, fixed_values: Array, free_mask: Array, bound: float | None = None
) -> MpleSolution:
    """Return the MPLE over ``free_mask``, with the rest at ``fixed_values``. ``bound`` limits the free coupling."""
    initial_values = np.empty((regression.group_count, regression.parameter_count))
    initial_values[:] = fixed_values
    solution = maximize_pseudolikelihood(
        regression, _compute_warm_start(regression, initial_values, free_mask), free_mask
    )
    if bound is not None:
        _apply_bound(regression, fixed_values, free_mask, bound, solution)
    return solution


def maximize_pseudolikelihood(regression: SpinRegression, initial_values: Array, free_mask: Array) -> MpleSolution:
    """Maximize over ``free_mask`` from (groups, p) ``initial_values``, leaving the other parameters unchanged."""
    regression = regression.select_centering(free_mask)
    points = regression.to_points(initial_values)
    # Fields that differ only by rounding give a spurious overlap, with a curvature near their relative difference.
    min_curvatures = (regression.scored_counts + 1) * (
        _MIN_CURVATURE_PER_SPIN + _ROUNDING_SAFETY_FACTOR * regression.max_rounding_error
    )
    converged = maximize_newton(regression, points, free_mask, min_curvatures)
    statuses = np.zeros(len(initial_values), dtype=int)
    directions = np.zeros(initial_values.shape)
    if converged.all():
        return MpleSolution(np.where(free_mask, regression.to_values(points), initial_values), statuses, directions)

    unconverged_indices = np.flatnonzero(~converged)
    existence = decide_existence(regression.select_groups(unconverged_indices), free_mask)
    statuses[unconverged_indices], directions[unconverged_indices] = existence.statuses, existence.directions
    retry_indices = unconverged_indices[existence.statuses == SolverStatus.INTERIOR]
    if len(retry_indices):
        retry_points = points[retry_indices]
        converged = maximize_newton(
            regression.select_groups(retry_indices), retry_points, free_mask, np.zeros(len(retry_indices))
        )
        points[retry_indices] = retry_points
        statuses[retry_indices[~converged]] = SolverStatus.NOT_CONVERGED
    points[statuses != SolverStatus.INTERIOR] = np.nan
    return MpleSolution(np.where(free_mask, regression.to_values(points), initial_values), statuses, directions)


def _compute_warm_start(regression: SpinRegression, initial_values: Array, free_mask: Array) -> Array:
    """Return the estimate from a subsample of one large group, which halves the number of passes over all spins."""
    if regression.group_count > 1 or regression.masked_spins.size < _MIN_WARM_START_SPIN_COUNT:
        return initial_values
    subsample_indices = np.arange(
        0, regression.masked_spins.size, regression.masked_spins.size // _WARM_START_SUBSAMPLE_SIZE
    )
    subsample = replace(
        regression,
        columns=regression.columns.reshape(regression.parameter_count, -1).take(subsample_indices, axis=1)[:, :, None],
        masked_spins=regression.masked_spins.ravel()[subsample_indices, None],
        counts=regression.counts[subsample_indices // regression.masked_spins.shape[1]],
        group_size=len(subsample_indices),
    ).select_centering(free_mask)
    points = subsample.to_points(initial_values)
    converged = maximize_newton(subsample, points, free_mask, (subsample.scored_counts + 1) * _MIN_CURVATURE_PER_SPIN)
    return np.where(free_mask & converged, subsample.to_values(points), initial_values)


def _apply_bound(
    regression: SpinRegression, fixed_values: Array, free_mask: Array, bound: float, solution: MpleSolution
) -> None:
    """Refit at ±``bound`` where the maximum is beyond it or infinite. By concavity that is the constrained maximum."""
    coupling_index = int(np.argmax(free_mask))
    beta, divergence_signs = solution.values[:, coupling_index], solution.directions[:, coupling_index]
    is_separated = (solution.statuses == SolverStatus.SEPARATED) & (divergence_signs != 0)
    violating_indices = np.flatnonzero(is_separated | (np.abs(beta) > bound))
    if not len(violating_indices):
        return
    initial_values = np.tile(fixed_values, (len(violating_indices), 1))
    initial_values[:, coupling_index] = bound * np.sign(
        np.where(is_separated, divergence_signs, beta)[violating_indices]
    )
    nuisance_mask = free_mask.copy()
    nuisance_mask[coupling_index] = False
    boundary_solution = maximize_pseudolikelihood(
        regression.select_groups(violating_indices), initial_values, nuisance_mask
    )
    boundary_solution.values[~boundary_solution.exists, coupling_index] = np.nan
    solution.values[violating_indices] = boundary_solution.values
    solution.statuses[violating_indices] = np.where(
        boundary_solution.exists, SolverStatus.AT_BOUND, boundary_solution.statuses
    )
    solution.directions[violating_indices] = boundary_solution.directions

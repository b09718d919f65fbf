"""Decide whether the MPLE exists and, if it does not, which terms prevent it.

It exists unless the pseudolikelihood is nondecreasing along some direction d, that is unless s_i·z_iᵀd ≥ 0 at every
scored spin. Then the columns are collinear (all are equalities), or they separate the + spins from the − spins.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
lazy from scipy import optimize

from mplecheck.estimation.regression import SpinRegression
from mplecheck.model import Array

_COLLINEARITY_TOLERANCE = 1e-7
"""Columns that agree to this relative tolerance make H singular in double precision."""
_MIN_RELATIVE_COMPONENT = 1e-6
"""A term with a smaller relative component in a direction is not reported."""
_CONSTRAINT_BATCH_SIZE = 500
_MAX_PRUNED_TERM_COUNT = 20
_INFEASIBLE_STATUS = 2


class SolverStatus(IntEnum):
    INTERIOR = 0
    AT_BOUND = 1
    NO_SCORED_SPINS = 2
    CONSTANT_SIGN = 3
    TOO_FEW_SPINS = 4
    UNIDENTIFIED = 5
    SEPARATED = 6
    NOT_CONVERGED = 7
    """The maximum exists, but double precision cannot find it."""
    UNDECIDED = 8
    """The linear program that tests for separation failed."""


class _LinearProgramError(RuntimeError):
    """The solver found neither a solution nor a proof of infeasibility."""


@dataclass(frozen=True)
class ExistenceResult:
    statuses: Array
    """A ``SolverStatus`` for each group."""
    directions: Array
    """(groups, p): nonzero for the terms that prevent existence. Under separation, the sign of their divergence."""


def decide_existence(regression: SpinRegression, free_mask: Array) -> ExistenceResult:
    """Return the existence status of each group, from the data alone."""
    existence = ExistenceResult(
        np.full(regression.group_count, SolverStatus.INTERIOR),
        np.zeros((regression.group_count, regression.parameter_count)),
    )
    is_h_free = bool(free_mask[regression.intercept_index])
    slope_indices = [k for k in np.flatnonzero(free_mask).tolist() if k != regression.intercept_index]
    masked_spins = regression.masked_spins.reshape(regression.group_count, -1)
    has_plus, has_minus = masked_spins.max(axis=1) > 0, masked_spins.min(axis=1) < 0

    existence.statuses[~has_plus & ~has_minus] = SolverStatus.NO_SCORED_SPINS
    if is_h_free:
        has_constant_sign = has_plus != has_minus
        existence.statuses[has_constant_sign] = SolverStatus.CONSTANT_SIGN
        existence.directions[has_constant_sign, regression.intercept_index] = np.where(
            has_plus[has_constant_sign], 1, -1
        )
    if len(slope_indices) > 1:
        has_too_few_spins = np.count_nonzero(masked_spins, axis=1) <= np.count_nonzero(free_mask)
        existence.statuses[has_too_few_spins & (existence.statuses == SolverStatus.INTERIOR)] = (
            SolverStatus.TOO_FEW_SPINS
        )

    _check_single_terms(regression, slope_indices, is_h_free, existence)
    if len(slope_indices) > 1:
        for group_index in np.flatnonzero(existence.statuses == SolverStatus.INTERIOR):
            group_regression = regression.select_groups(np.array([group_index]))
            existence.statuses[group_index], existence.directions[group_index] = _check_linear_combinations(
                group_regression, free_mask
            )
    return existence


def _check_single_terms(
    regression: SpinRegression, slope_indices: list[int], is_h_free: bool, existence: ExistenceResult
) -> None:
    """Apply the overlap criterion to each of ``slope_indices``. With a single slope, it decides existence."""
    is_undecided = existence.statuses == SolverStatus.INTERIOR
    constant_flags, divergence_signs = np.zeros_like(existence.directions), np.zeros_like(existence.directions)
    for k in slope_indices:
        is_bounded_above, is_bounded_below = _check_overlap(regression, k, is_h_free)
        constant_flags[:, k] = ~is_bounded_above & ~is_bounded_below
        divergence_signs[is_bounded_below & ~is_bounded_above, k] = 1
        divergence_signs[is_bounded_above & ~is_bounded_below, k] = -1
    for status, directions in (SolverStatus.UNIDENTIFIED, constant_flags), (SolverStatus.SEPARATED, divergence_signs):
        has_status = is_undecided & directions.any(axis=1)
        existence.statuses[has_status] = status
        existence.directions[has_status] = directions[has_status]
        is_undecided &= ~has_status


def _check_overlap(regression: SpinRegression, k: int, is_h_free: bool) -> tuple[Array, Array]:
    """Return whether slope ``k`` is bounded above and below: whether some spin opposes its column, and some agrees."""
    column = regression.columns[k].reshape(regression.group_count, -1)
    masked_spins = regression.masked_spins.reshape(column.shape)
    tolerances = regression.compute_tie_tolerances(k).reshape(column.shape)
    # The range of the column on each class of spins, shrunk by the rounding tolerance.
    upper_bounds, lower_bounds = column + tolerances, column - tolerances
    min_plus = np.where(masked_spins > 0, upper_bounds, np.inf).min(axis=1)
    min_minus = np.where(masked_spins < 0, upper_bounds, np.inf).min(axis=1)
    max_plus = np.where(masked_spins > 0, lower_bounds, -np.inf).max(axis=1)
    max_minus = np.where(masked_spins < 0, lower_bounds, -np.inf).max(axis=1)
    if is_h_free:
        return min_plus < max_minus, min_minus < max_plus
    return (min_plus < 0) | (max_minus > 0), (max_plus > 0) | (min_minus < 0)


def _check_linear_combinations(regression: SpinRegression, free_mask: Array) -> tuple[SolverStatus, Array]:
    """Check for full rank, then for separation, in one group in which no single term prevents existence."""
    scored_mask = regression.masked_spins != 0
    rows = np.empty((np.count_nonzero(scored_mask), np.count_nonzero(free_mask)))
    for column_index, k in enumerate(np.flatnonzero(free_mask).tolist()):
        column = regression.columns[k][scored_mask]
        rows[:, column_index] = np.where(
            np.abs(column) > regression.compute_tie_tolerances(k)[scored_mask], column, 0.0
        )
    # Scale by the median, not the maximum, so that one huge coupling does not make the others negligible.
    column_scales = np.array([np.median(np.abs(column[column != 0])) for column in rows.T])
    rows *= regression.masked_spins[scored_mask][:, None] / column_scales
    rows = rows[rows.any(axis=1)]
    rows /= np.abs(rows).max(axis=1, keepdims=True)

    def to_parameter_signs(directions: Array) -> Array:
        """Undo the centering, which moves part of each slope into h, and return the signs of non-negligible terms."""
        components = np.zeros((len(directions), regression.parameter_count))
        components[:, free_mask] = directions / np.abs(directions).max(axis=1, keepdims=True)
        components[:, free_mask] = np.where(
            np.abs(components[:, free_mask]) > _MIN_RELATIVE_COMPONENT, components[:, free_mask], 0.0
        )
        points = components.copy()
        points[:, free_mask] /= column_scales
        intercept_components = regression.to_values(points)[:, regression.intercept_index]
        components[:, regression.intercept_index] = np.where(
            np.abs(intercept_components) > _MIN_RELATIVE_COMPONENT, intercept_components, 0.0
        )
        return np.asarray(np.sign(components))

    _, singular_values, basis = np.linalg.svd(np.linalg.qr(rows, mode="r"))
    rank = np.count_nonzero(singular_values > _COLLINEARITY_TOLERANCE * singular_values[0])
    if rank < len(basis):
        return SolverStatus.UNIDENTIFIED, np.abs(to_parameter_signs(basis[rank:])).max(axis=0)
    try:
        direction = _find_separating_direction(rows)
    except _LinearProgramError:
        return SolverStatus.UNDECIDED, np.zeros(regression.parameter_count)
    if direction is None:
        return SolverStatus.INTERIOR, np.zeros(regression.parameter_count)
    slope_mask = np.flatnonzero(free_mask) != regression.intercept_index
    return SolverStatus.SEPARATED, to_parameter_signs(_prune_direction(rows, direction, slope_mask)[None])[0]


def _prune_direction(rows: Array, direction: Array, slope_mask: Array) -> Array:
    """Remove each term of ``direction`` that separation does not need, so that it is not reported. Try h last."""
    support_mask = (direction != 0) | ~slope_mask
    pruning_order = np.argsort(np.where(slope_mask, np.abs(direction), np.inf), kind="stable")
    for k in pruning_order[support_mask[pruning_order]][-_MAX_PRUNED_TERM_COUNT:]:
        support_mask[k] = False
        try:
            pruned_direction = _find_separating_direction(rows[:, support_mask]) if support_mask.any() else None
        except _LinearProgramError:
            pruned_direction = None  # `direction` still proves separation.
        if pruned_direction is None:
            support_mask[k] = True
        else:
            direction = np.zeros_like(direction)
            direction[support_mask] = pruned_direction
    return direction


def _find_separating_direction(rows: Array) -> Array | None:
    """Return the d of minimal Σ|d_k|, hence sparse, with rows·d ≥ 0 and a mean of 1, or None if infeasible.

    Few constraints are active, so the linear program starts with a subset and adds those that its solution violates.
    """
    column_count = rows.shape[1]
    mean_row = rows.mean(axis=0)
    included_mask = np.zeros(len(rows), dtype=bool)
    included_mask[:: 1 + len(rows) // _CONSTRAINT_BATCH_SIZE] = True
    while True:
        constraints = np.vstack([rows[included_mask], mean_row])
        lower_bounds = np.append(np.zeros(len(constraints) - 1), 1.0)
        # d is the difference of two nonnegative vectors.
        result = optimize.linprog(
            np.ones(2 * column_count), A_ub=np.hstack([-constraints, constraints]), b_ub=-lower_bounds
        )
        if result.status == _INFEASIBLE_STATUS:
            return None
        if not result.success:
            raise _LinearProgramError(result.message)
        direction = result.x[:column_count] - result.x[column_count:]
        margins = np.where(included_mask, 0.0, rows @ direction)
        violated_indices = np.flatnonzero(margins < -1e-9)
        if not len(violated_indices):
            return np.asarray(direction)
        included_mask[
            violated_indices[np.argsort(margins[violated_indices], kind="stable")[:_CONSTRAINT_BATCH_SIZE]]
        ] = True

"""Newton's method for the log-pseudolikelihood L, in any number of parameters.

L is concave, so its slope along a line is nonincreasing. The line search therefore uses only slopes, which stay
accurate where differences of L would cancel.
"""

import math
from typing import NamedTuple

import numpy as np

from mplecheck.estimation.regression import SpinRegression
from mplecheck.estimation.vector_operations import (
    add_scaled_vector,
    compute_dot_product,
    compute_spin_terms,
    fill_vector,
    find_min_abs_theta,
    multiply_elementwise,
    select_implementation,
)
from mplecheck.jit import jit_no_allocation
from mplecheck.model import Array

_BLOCK_SIZE = 512
"""The number of spins processed at a time, so that their terms stay in the L1 cache."""
_MAX_ITERATION_COUNT = 500
_STEP_TOLERANCE = 1e-6
"""After a step of this norm, the remaining error is about its square."""
_MAX_STALLED_STEP_NORM = 1e-4
"""Shorter steps shrink quadratically, unless they are only rounding error from an ill-conditioned H."""
_MAX_SAFE_STEP_NORM = 0.25
"""A Newton step that changes no θ by more than this always increases L."""
_TAIL_THRESHOLD = 100.0
"""Beyond this |θ|, a spin's terms are exponential in θ to machine precision."""


class _SiteArrays(NamedTuple):
    """All samples concatenated: (p, N·n) columns, and N·n spins and counts. ``counts`` is empty if all are 1."""

    columns: Array
    masked_spins: Array
    counts: Array


class _Workspace(NamedTuple):
    block_buffer: Array
    """(5, _BLOCK_SIZE): the terms of the current block of spins."""
    integer_score: Array
    score: Array
    hessian: Array
    step: Array
    trial_point: Array


def maximize_newton(regression: SpinRegression, points: Array, free_mask: Array, min_curvatures: Array) -> Array:
    """Maximize L over the ``free_mask`` coordinates of ``points``, in place, and return which groups converged.

    A group is abandoned as soon as the curvature of L in some direction is below its ``min_curvatures`` entry.
    """
    parameter_count = regression.parameter_count
    counts = regression.counts.repeat(regression.masked_spins.shape[1] if (regression.counts != 1).any() else 0)
    sites = _SiteArrays(regression.columns.reshape(parameter_count, -1), regression.masked_spins.ravel(), counts)
    integer_score, score, step, trial_point = np.zeros((4, parameter_count))
    workspace = _Workspace(
        np.empty((5, _BLOCK_SIZE)),
        integer_score,
        score,
        np.empty((parameter_count, parameter_count)),
        step,
        trial_point,
    )
    converged = np.zeros(len(points), dtype=bool)
    select_implementation(_maximize_groups)(sites, points, free_mask.nonzero()[0], min_curvatures, workspace, converged)
    return converged


@jit_no_allocation
def _maximize_groups(
    sites: _SiteArrays,
    points: Array,
    free_indices: Array,
    min_curvatures: Array,
    workspace: _Workspace,
    converged: Array,
) -> None:
    group_spin_count = len(sites.masked_spins) // len(points)
    for group_index in range(len(points)):
        point = points[group_index]
        group_start, group_stop = group_index * group_spin_count, (group_index + 1) * group_spin_count
        previous_step_norm = math.inf
        _compute_derivatives(sites, group_start, group_stop, point, free_indices, workspace)
        for _ in range(_MAX_ITERATION_COUNT):
            if (
                not _solve_newton_step(workspace.hessian, workspace.score, free_indices, workspace.step)
                >= min_curvatures[group_index]
            ):
                break
            step_norm = point_norm = 0.0
            for k in free_indices:
                step_norm += abs(workspace.step[k])
                point_norm += abs(point[k])
            # The second term is the floating-point resolution of a large coordinate.
            if (
                step_norm <= _STEP_TOLERANCE + 1e-14 * point_norm
                or previous_step_norm / 2 < step_norm < _MAX_STALLED_STEP_NORM
            ):
                for k in free_indices:
                    point[k] += workspace.step[k]
                converged[group_index] = True
                break
            _search_line(
                sites,
                group_start,
                group_stop,
                point,
                free_indices,
                step_norm,
                (4 + 2 * point_norm) / step_norm,
                workspace,
            )
            previous_step_norm = step_norm


@jit_no_allocation
def _search_line(
    sites: _SiteArrays,
    group_start: int,
    group_stop: int,
    point: Array,
    free_indices: Array,
    step_norm: float,
    max_multiplier: float,
    workspace: _Workspace,
) -> None:
    """Double or halve the step until L provably increases. Update ``point`` and the derivatives in ``workspace``."""
    initial_slope = 0.0
    for k in free_indices:
        initial_slope += workspace.score[k] * workspace.step[k]
    multiplier = 1.0 if max_multiplier > 1 else max_multiplier
    has_overshot = False
    for _ in range(_MAX_ITERATION_COUNT):
        for k in range(len(point)):
            workspace.trial_point[k] = point[k] + multiplier * workspace.step[k]
        _compute_derivatives(sites, group_start, group_stop, workspace.trial_point, free_indices, workspace)
        slope = 0.0
        for k in free_indices:
            slope += workspace.score[k] * workspace.step[k]
        if step_norm <= _MAX_SAFE_STEP_NORM:
            break
        if slope >= 0:
            # In an exponential tail a unit step leaves 1/e of the slope, so unit steps converge slowly.
            if slope <= 0.35 * initial_slope or has_overshot or 2 * multiplier > max_multiplier:
                break
            multiplier *= 2
        else:
            # The decrease of L past the maximum is then small relative to the increase before it.
            if -slope * multiplier * (1 + step_norm) <= 0.1 * initial_slope:
                break
            multiplier /= 2
            has_overshot = True
    for k in free_indices:
        point[k] = workspace.trial_point[k]


@jit_no_allocation
def _solve_newton_step(H: Array, score: Array, free_indices: Array, step: Array) -> float:
    """Solve H·step = score by elimination, overwriting the lower triangle of ``H``. Return the minimum pivot."""
    min_pivot = math.inf
    for k in free_indices:
        step[k] = score[k]
    for pivot_index in range(len(free_indices)):
        k = free_indices[pivot_index]
        diagonal = H[k, k]
        for j in free_indices[:pivot_index]:
            H[k, k] -= H[k, j] ** 2 / H[j, j]
            step[k] -= H[k, j] / H[j, j] * step[j]
            for i in free_indices[pivot_index + 1 :]:
                H[i, k] -= H[i, j] * H[k, j] / H[j, j]
        # Where cancellation makes a pivot nonpositive, a small positive one still gives an ascent direction.
        pivot_floor = 1e-15 * diagonal + 1e-150
        if H[k, k] < pivot_floor:
            H[k, k] = pivot_floor
        if H[k, k] < min_pivot:
            min_pivot = H[k, k]
    for pivot_index in range(len(free_indices) - 1, -1, -1):
        k = free_indices[pivot_index]
        for i in free_indices[pivot_index + 1 :]:
            step[k] -= H[i, k] * step[i]
        step[k] /= H[k, k]
    return min_pivot


@jit_no_allocation
def _compute_derivatives(
    sites: _SiteArrays, group_start: int, group_stop: int, point: Array, free_indices: Array, workspace: _Workspace
) -> None:
    """Compute the score and H at ``point``, into ``workspace``.

    They would underflow if every |θ| is large. Shifting all θ towards zero by ``theta_shift`` then multiplies each
    small term by the same factor, which changes neither the Newton step nor the sign of a slope.
    """
    theta_shift = 0.0
    for _ in range(2):
        for k in free_indices:
            workspace.integer_score[k] = workspace.score[k] = 0.0
            for j in free_indices:
                workspace.hessian[k, j] = 0.0
        min_abs_theta = math.inf
        for start in range(group_start, group_stop, _BLOCK_SIZE):
            stop = start + _BLOCK_SIZE if start + _BLOCK_SIZE < group_stop else group_stop
            min_abs_theta = min(
                min_abs_theta, _accumulate_block(sites, start, stop, point, free_indices, theta_shift, workspace)
            )
        if not _TAIL_THRESHOLD < min_abs_theta < math.inf:
            break
        theta_shift = min_abs_theta - _TAIL_THRESHOLD
    for k in free_indices:
        workspace.score[k] += workspace.integer_score[k]


@jit_no_allocation
def _accumulate_block(
    sites: _SiteArrays,
    start: int,
    stop: int,
    point: Array,
    free_indices: Array,
    theta_shift: float,
    workspace: _Workspace,
) -> float:
    """Add spins ``start:stop`` to ``workspace``. Return their minimum |θ|, or any at most ``_TAIL_THRESHOLD``."""
    masked_spins, spin_count = sites.masked_spins[start:stop], stop - start
    theta, weight = workspace.block_buffer[0][:spin_count], workspace.block_buffer[1][:spin_count]
    integer_residual, fractional_residual, weighted_column = (
        workspace.block_buffer[2][:spin_count],
        workspace.block_buffer[3][:spin_count],
        workspace.block_buffer[4][:spin_count],
    )
    fill_vector(theta, 0.0)
    for k in range(len(point)):
        add_scaled_vector(theta, point[k], sites.columns[k][start:stop])
    min_abs_theta = find_min_abs_theta(theta, masked_spins, _TAIL_THRESHOLD)
    compute_spin_terms(integer_residual, fractional_residual, weight, masked_spins, theta, theta_shift)
    for k in free_indices:
        counted_column = sites.columns[k][start:stop]
        if len(sites.counts):
            multiply_elementwise(theta, sites.counts[start:stop], counted_column)  # Reuse the buffer of θ.
            counted_column = theta
        workspace.integer_score[k] += compute_dot_product(counted_column, integer_residual)
        workspace.score[k] += compute_dot_product(counted_column, fractional_residual)
        multiply_elementwise(weighted_column, counted_column, weight)
        for j in free_indices:
            if j <= k:
                workspace.hessian[k, j] += compute_dot_product(weighted_column, sites.columns[j][start:stop])
    return min_abs_theta

"""The maximum pseudolikelihood estimate (MPLE) and the score test. Several samples are pooled."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import optimize

from mplecheck.reference.laws import Array, Family
from mplecheck.reference.pseudolikelihood import (
    compute_curvatures,
    hessian,
    log_pseudolikelihood,
    regressors,
    score,
    score_variance,
    scored,
)

_TIE_DECIMAL_COUNT = 9
"""Fields that agree to this many decimals are ties."""


def mple_exists(family: Family, spins: ArrayLike, free: Sequence[int] | None = None) -> bool:
    """Return whether the ``free`` parameters (all, by default) have a unique, finite maximizer of L.

    They do unless L is nondecreasing along some direction d, that is unless s_i·z_iᵀd ≥ 0 at every scored spin.
    """
    signed_rows = (np.asarray(spins)[..., None] * regressors(family, spins))[scored(family, spins)].round(
        _TIE_DECIMAL_COUNT
    )
    if free is not None:
        signed_rows = signed_rows[:, free]
    if len(signed_rows) == 0 or np.linalg.matrix_rank(signed_rows) < signed_rows.shape[1]:
        return False
    separation = optimize.linprog(
        -signed_rows.sum(axis=0), A_ub=-signed_rows, b_ub=np.zeros(len(signed_rows)), bounds=(-1, 1)
    )
    if not separation.success:
        raise RuntimeError(f"existence of the MPLE is undecided, because linprog failed: {separation.message}")
    return bool(-separation.fun < 1e-7)


def mple(family: Family, spins: ArrayLike, fixed: Mapping[int, float] | None = None) -> Array:
    """Return the maximizer of L, with the indices in ``fixed`` set to its values. NaN where there is no MPLE."""
    rows, fixed = np.atleast_2d(spins), fixed or {}
    parameter_count = regressors(family, rows).shape[-1]
    free_indices = [k for k in range(parameter_count) if k not in fixed]
    params = np.array([fixed.get(k, 0.0) for k in range(parameter_count)], dtype=float)
    if free_indices and not mple_exists(family, rows, free_indices):
        params[free_indices] = np.nan
        return params

    def compute_objective(trial_params: Array) -> float:
        return float(log_pseudolikelihood(family, rows, trial_params).sum())

    for _ in range(100):  # Newton's method, halving any step that lowers L by more than rounding.
        U = score(family, rows, params).sum(axis=0)
        H = hessian(family, rows, params).sum(axis=0)
        step = np.zeros(parameter_count)
        step[free_indices] = np.linalg.lstsq(H[np.ix_(free_indices, free_indices)], U[free_indices])[0]
        while compute_objective(params + step) < compute_objective(params) - 1e-10:
            step /= 2
        params += step
        if abs(step).max() < 1e-10:
            break
    return params


def score_statistic(family: Family, spins: ArrayLike, null: Array, tested: int, nuisance: Sequence[int]) -> float:
    """Return the signed statistic of parameter ``tested`` at ``null``, the MPLE of ``nuisance`` with it fixed.

    It is (U + c) / √max(V, floor·H, F), all with the nuisance projected out, and a field's variance is inflated for the
    error of the fitted couplings. docs/model.md explains each term.
    """
    rows, nuisance_indices, coupling_count = np.atleast_2d(spins), list(nuisance), len(family.couplings)
    U, H, V = (compute_moment(family, rows, null).sum(axis=0) for compute_moment in (score, hessian, score_variance))
    inverse_hessian = np.linalg.inv(H[np.ix_(nuisance_indices, nuisance_indices)])
    direction = np.eye(len(null))[tested]
    direction[nuisance_indices] = -inverse_hessian @ H[nuisance_indices, tested]
    is_field = tested >= coupling_count

    magnitudes = np.abs(family.couplings).reshape(coupling_count, -1)
    typical_magnitudes = np.sqrt((magnitudes**3).sum(axis=1) / np.maximum(magnitudes.sum(axis=1), 1e-300))
    damping = 1 - np.tanh(2 * np.abs(null[:coupling_count]) @ typical_magnitudes) ** 2

    sqrt_weights = np.sqrt(compute_curvatures(family, rows, null)).reshape(-1, 1)
    Z = sqrt_weights * regressors(family, rows).reshape(len(sqrt_weights), -1)
    A = np.array([sqrt_weights * np.kron(np.eye(len(rows)), J) * sqrt_weights.T for J in family.couplings])
    fitted_columns = Z[:, [*nuisance_indices, tested] if is_field else nuisance_indices]
    Q = np.eye(len(Z)) - fitted_columns @ np.linalg.pinv(fitted_columns)
    quadratic_form = Q @ np.tensordot(direction[:coupling_count], A, axes=1) @ Q
    c, F = -damping * np.trace(quadratic_form), damping * 2 * np.trace(quadratic_form @ quadratic_form)

    variance = max(direction @ V @ direction, direction @ H @ direction / (4 if is_field else 1), F)
    if is_field:
        projected_column = Z @ direction
        variance_slopes = np.array(
            [
                damping * projected_column @ A[k] @ projected_column if k < coupling_count else 0.0
                for k in nuisance_indices
            ]
        )
        variance *= 1 + 1.2 * (2 * variance_slopes @ inverse_hessian @ variance_slopes) / variance**2
    return float((direction @ U + c) / np.sqrt(variance))

"""The log-pseudolikelihood and its derivatives, with one value for each sample.

Given the other spins, a flippable spin is +1 with probability e^θ / 2cosh θ, where θ_i = z_iᵀ·params.
"""

import numpy as np
from numpy.typing import ArrayLike

from mplecheck.reference.laws import Array, Family, flippable, flipped


def regressors(family: Family, spins: ArrayLike) -> Array:
    """Return the rows z_i = (J_1 s, …, J_K s, 1, x)_i, of shape (…, n, p). The papers write m_i for (Js)_i."""
    s = np.asarray(spins, dtype=float)
    fields = [s @ J for J in family.couplings]
    covariates = [np.broadcast_to(x, s.shape) for x in np.nan_to_num(family.covariates).T]
    return np.stack([*fields, np.ones(s.shape), *covariates], axis=-1)


def scored(family: Family, spins: ArrayLike) -> Array:
    """Return the mask of flippable spins whose value, neighbors, clause neighbors and covariates are all observed."""
    dependency_matrix = np.eye(family.n, dtype=bool) | family.couplings.any(axis=0)
    for clause in family.clauses:
        spin_indices = np.abs(np.array(clause, dtype=int)) - 1
        dependency_matrix[np.ix_(spin_indices, spin_indices)] = True
    has_missing_spin = (np.asarray(spins) == 0) @ dependency_matrix
    has_missing_covariate = np.isnan(family.covariates).any(axis=1)
    return np.asarray(flippable(family.clauses, spins) & ~has_missing_spin & ~has_missing_covariate)


def compute_curvatures(family: Family, spins: ArrayLike, params: ArrayLike) -> Array:
    """Return w_i = sech²θ_i, the variance of spin i given the others, or 0 if the spin is unscored."""
    theta = regressors(family, spins) @ np.asarray(params)
    return np.where(scored(family, spins), 1 - np.tanh(theta) ** 2, 0.0)


def log_pseudolikelihood(family: Family, spins: ArrayLike, params: ArrayLike) -> Array:
    """Return L = Σ (s_i θ_i − log 2cosh θ_i): (4) of the spin-glass paper, and −φ in (2.1) of the truncated paper."""
    theta = regressors(family, spins) @ np.asarray(params)
    terms = np.asarray(spins) * theta - np.logaddexp(theta, -theta)
    return np.asarray(terms.sum(axis=-1, where=scored(family, spins)))


def score(family: Family, spins: ArrayLike, params: ArrayLike) -> Array:
    """Return U = ∇L = Σ z_i (s_i − tanh θ_i): the spin-glass paper's (S, Q). The truncated paper's φ₁ is −S."""
    z = regressors(family, spins)
    residuals = np.where(scored(family, spins), spins - np.tanh(z @ np.asarray(params)), 0.0)
    return np.asarray(np.einsum("...i,...ia->...a", residuals, z))


def hessian(family: Family, spins: ArrayLike, params: ArrayLike) -> Array:
    """Return H = −∇²L = Σ w_i z_i z_iᵀ. The truncated paper's φ₂ is its first entry."""
    z = regressors(family, spins)
    return np.asarray(np.einsum("...i,...ia,...ib->...ab", compute_curvatures(family, spins, params), z, z))


def score_variance(family: Family, spins: ArrayLike, params: ArrayLike) -> Array:
    """Return V = Σ w_i z_i (D_i U)ᵀ, symmetrized, where D_i U is half the change in U as spin i goes from −1 to +1.

    Summing by parts over each spin shows that its mean is the covariance of U, on any graph and formula.
    """
    s = np.asarray(spins)
    U = score(family, s, params)
    score_changes = [s[..., i, None] * (U - score(family, flipped(s, i), params)) / 2 for i in range(family.n)]
    V = np.einsum(
        "...i,...ia,i...b->...ab", compute_curvatures(family, s, params), regressors(family, s), score_changes
    )
    return np.asarray((V + V.mT) / 2)

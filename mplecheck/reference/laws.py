"""The model p(s) ∝ exp(Σ_k β_k·sᵀJ_k s/2 + Σ_i (h + x_iᵀγ)·s_i) · 1{s satisfies the clauses}."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Clauses = Sequence[Sequence[int]]
"""DIMACS lists: the literal +v is true if spin v − 1 is +1, and −v if it is −1."""


class Family:
    """One dense coupling matrix or several, clauses, and (n, q) covariates with NaN where one is unobserved."""

    def __init__(self, couplings: ArrayLike, clauses: Clauses = (), covariates: ArrayLike | None = None) -> None:
        self.couplings = np.array(couplings, dtype=float, ndmin=3)
        self.clauses = clauses
        self.n = self.couplings.shape[-1]
        self.covariates = np.empty((self.n, 0)) if covariates is None else np.asarray(covariates, dtype=float)

    @classmethod
    def of(cls, model: Any) -> Self:
        """Return the family of a ``mplecheck.Model``."""
        return cls([J.toarray() for J in model.terms.values()], model.clauses, model.covariates)

    def law(self, params: ArrayLike) -> tuple[Array, Array, float]:
        """Return the satisfying states, their probabilities and log Z. An unobserved covariate is treated as 0."""
        coupling_count = len(self.couplings)
        betas, h, slopes = np.split(np.asarray(params, dtype=float), [coupling_count, coupling_count + 1])
        fields = h + np.nan_to_num(self.covariates) @ slopes
        return law(np.tensordot(betas, self.couplings, axes=1), self.clauses, 1.0, fields)


def satisfies(clauses: Clauses, spins: ArrayLike) -> Array:
    """Return whether every clause has a true literal."""
    s = np.asarray(spins)
    is_satisfied = np.ones(s.shape[:-1], dtype=bool)
    for clause in clauses:
        literals = np.array(clause, dtype=int)
        is_satisfied &= (s[..., abs(literals) - 1] == np.sign(literals)).any(axis=-1)
    return is_satisfied


def flipped(spins: ArrayLike, i: int) -> Array:
    """Return a copy of ``spins`` with spin ``i`` negated."""
    flipped_spins = np.array(spins)
    flipped_spins[..., i] *= -1
    return flipped_spins


def flippable(clauses: Clauses, spins: ArrayLike) -> Array:
    """Return the truncated paper's e_i: whether the clauses that contain spin i are satisfied after flipping it."""
    is_flippable = np.empty(np.shape(spins), dtype=bool)
    for i in range(np.size(spins, axis=-1)):
        incident_clauses = [clause for clause in clauses if i + 1 in clause or -(i + 1) in clause]
        is_flippable[..., i] = satisfies(incident_clauses, flipped(spins, i))
    return is_flippable


def law(J: Array, clauses: Clauses, beta: float, h: ArrayLike) -> tuple[Array, Array, float]:
    """Return the satisfying states, their probabilities and log Z. ``h`` is a scalar, or one value for each spin."""
    states = np.array(list(itertools.product([-1, 1], repeat=len(J))))
    states = states[satisfies(clauses, states)]
    log_weights = beta * np.vecdot(states @ J, states) / 2 + (np.asarray(h) * states).sum(axis=1)
    log_z = np.logaddexp.reduce(log_weights)
    return states, np.exp(log_weights - log_z), float(log_z)

"""Couplings and a formula, with derived arrays and statistics for JIT functions and theorem checks."""

from functools import cached_property

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import eigsh

from mplecheck.model.formula import Formula
from mplecheck.model.values import Array

_MAX_DENSE_SPIN_COUNT = 1000
_NORM_TOLERANCE = 1e-3
_MIN_DENSE_FRACTION = 1 / 8
"""Above this fraction of nonzero entries, dense matrix multiplication is faster than sparse."""


class Network:
    """The base class of ``Model`` and ``Law``. It performs no validation.

    ``couplings`` is symmetric, with a zero diagonal, sorted 32-bit indices and no stored zeros.
    """

    couplings: sparse.csr_array
    formula: Formula

    def __init__(self, couplings: sparse.csr_array, formula: Formula) -> None:
        self.couplings = couplings
        self.formula = formula

    @property
    def n(self) -> int:
        return int(self.couplings.shape[0])

    @property
    def edge_count(self) -> int:
        return int(self.couplings.nnz) // 2

    @property
    def clauses(self) -> list[list[int]]:
        return list(self.formula)

    @cached_property
    def dense(self) -> Array:
        """J as an n × n array."""
        return np.asarray(self.couplings.toarray())

    @property
    def is_dense(self) -> bool:
        return bool(self.couplings.nnz > _MIN_DENSE_FRACTION * self.n**2)

    @cached_property
    def degrees(self) -> Array:
        return np.asarray(np.diff(self.couplings.indptr))

    @property
    def max_degree(self) -> int:
        """The truncated paper's Δ."""
        return int(self.degrees.max(initial=0))

    @cached_property
    def max_row_sum(self) -> float:
        """L = max_i Σ_j |J_ij|, the maximum absolute local field."""
        return float(abs(self.couplings).sum(axis=1).max(initial=0.0))

    @cached_property
    def operator_norm(self) -> float:
        """The spin-glass paper's ‖J‖: exact up to 1,000 spins, and to about 0.1% beyond."""
        if not self.edge_count:
            return 0.0
        if self.n <= _MAX_DENSE_SPIN_COUNT:
            return float(np.abs(np.linalg.eigvalsh(self.dense)).max())
        # The two bounds coincide on lattices and regular graphs, where Lanczos iteration converges slowly.
        lower_bound = np.linalg.norm(self.couplings.sum(axis=1)) / np.sqrt(self.n)
        if lower_bound >= (1 - _NORM_TOLERANCE) * self.max_row_sum:
            return self.max_row_sum

        initial_vector = np.cos(np.arange(self.n) ** 2.0)  # Generic, so not orthogonal to the top eigenvector.
        return float(
            abs(eigsh(self.couplings, k=1, v0=initial_vector, tol=_NORM_TOLERANCE, return_eigenvectors=False)[0])
        )

    @cached_property
    def edges(self) -> tuple[Array, Array, Array]:
        """The endpoints i < j and the weight of each edge."""
        row_indices = np.repeat(np.arange(self.n), self.degrees)
        is_upper = row_indices < self.couplings.indices
        return row_indices[is_upper], self.couplings.indices[is_upper], self.couplings.data[is_upper]

    @cached_property
    def adjacency(self) -> tuple[Array, Array, Array]:
        """The CSR arrays of J for JIT functions: row offsets, neighbour indices and weights."""
        J = self.couplings
        return J.indptr.astype(np.int32, copy=False), J.indices.astype(np.int32, copy=False), J.data

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """The clauses × spins matrix of literal signs."""
        csr_arrays = self.formula.signs, self.formula.spins, self.formula.starts
        # SciPy sorts rows in place, which must not modify the formula's arrays.
        return sparse.csr_array(csr_arrays, shape=(len(self.formula), self.n), copy=True)

    @cached_property
    def occurrences(self) -> tuple[Array, Array, Array]:
        """The literals grouped by spin, for JIT functions: offsets, clause indices and signs."""
        if not len(self.formula):
            return np.zeros(self.n + 1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int8)
        csc_incidence = self.incidence.tocsc()
        return csc_incidence.indptr.astype(np.int32), csc_incidence.indices.astype(np.int32), csc_incidence.data

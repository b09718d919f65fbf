"""A regression, with the graph and the formula that make its rows dependent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from mplecheck.estimation.clause_neighbors import FlippabilityChanges, find_flippability_changes
from mplecheck.estimation.regression import RoundingBounds, SpinRegression
from mplecheck.estimation.sites import compute_observed_mask
from mplecheck.estimation.vector_operations import multiply_sparse, select_implementation
from mplecheck.model import Array, Model, can_flip

_TRANSPOSE_BLOCK_ROW_COUNT = 4096
"""The number of covariate rows that stay in the CPU cache while their columns are copied."""
_MIN_DENSE_FILL_FRACTION = 1 / 8
_MIN_DENSE_VECTOR_COUNT = 16
"""From this many vectors, densifying a matrix above ``_MIN_DENSE_FILL_FRACTION`` is faster."""


class UnionAdjacency(NamedTuple):
    """The union of the edges of all coupling matrices, in CSR layout, for compiled functions."""

    row_offsets: Array
    neighbor_indices: Array
    weights: Array
    """(K, entries): each matrix's value on each edge."""


@dataclass(frozen=True)
class CouplingMatrices:
    matrices: Sequence[sparse.csr_array]
    _hadamard_products: dict[tuple[int, int], sparse.csr_array] = field(default_factory=dict)

    @classmethod
    def from_model(cls, model: Model) -> CouplingMatrices:
        if model not in _COUPLINGS_CACHE:
            _COUPLINGS_CACHE[model] = cls(list(model.terms.values()))
        return _COUPLINGS_CACHE[model]

    @cached_property
    def rounding(self) -> RoundingBounds:
        return RoundingBounds.from_couplings(self.matrices)

    @cached_property
    def graph(self) -> UnionAdjacency:
        if len(self.matrices) == 1:
            union, weights = self.matrices[0], self.matrices[0].data[None]
        else:
            patterns = [
                sparse.csr_array((np.ones(J.nnz, bool), J.indices, J.indptr), shape=J.shape) for J in self.matrices
            ]
            union = sum(patterns[1:], start=patterns[0])
            entry_numbers = sparse.csr_array(
                (np.arange(1, union.nnz + 1, dtype=np.int32), union.indices, union.indptr), shape=union.shape
            )
            weights = np.zeros((len(patterns), union.nnz))
            for aligned_weights, J, pattern in zip(weights, self.matrices, patterns):
                aligned_weights[(entry_numbers * pattern).data - 1] = J.data
        return UnionAdjacency(
            union.indptr.astype(np.int32, copy=False), union.indices.astype(np.int32, copy=False), weights
        )

    @cached_property
    def typical_magnitudes(self) -> Array:
        """The root mean square of each matrix's couplings, weighted by their absolute values."""
        magnitudes = np.zeros(len(self.matrices))
        for k, J in enumerate(self.matrices):
            if max_magnitude := np.abs(J.data).max(initial=0.0):
                relative_magnitudes = np.abs(J.data) / max_magnitude
                magnitudes[k] = max_magnitude * np.sqrt(
                    relative_magnitudes @ (relative_magnitudes * relative_magnitudes) / relative_magnitudes.sum()
                )
        return magnitudes

    def multiply_vectors(self, k: int, vectors: Array) -> Array:
        """Return J_k times each of ``vectors``, along the last axis."""
        return _multiply_rows(self.matrices[k], vectors)

    def multiply_by_hadamard_product(self, k: int, j: int, vectors: Array) -> Array:
        """Return the entrywise product of J_k and J_j times each of ``vectors``, along the last axis."""
        if (k, j) not in self._hadamard_products:
            self._hadamard_products[k, j] = self.matrices[k].power(2) if k == j else self.matrices[k] * self.matrices[j]
        return _multiply_rows(self._hadamard_products[k, j], vectors)


_COUPLINGS_CACHE: WeakKeyDictionary[Model, CouplingMatrices] = WeakKeyDictionary()
"""Each model's derived matrices, built once for all of its fits."""


def _multiply_rows(J: sparse.csr_array, vectors: Array, out: Array | None = None) -> Array:
    n = vectors.shape[-1]
    out = np.empty(vectors.shape) if out is None else out
    rows = np.ascontiguousarray(vectors).reshape(-1, n)
    if len(rows) >= _MIN_DENSE_VECTOR_COUNT and _MIN_DENSE_FILL_FRACTION * n * n < len(J.data):
        np.matmul(rows.astype(float, copy=False), J.toarray(), out=out.reshape(-1, n))
    else:
        select_implementation(multiply_sparse)(out.reshape(-1, n), J.indptr, J.indices, J.data, rows)
    return out


@dataclass(frozen=True)
class RegressionDesign:
    model: Model
    couplings: CouplingMatrices
    """The model's matrices, and any that were added for a test."""
    spins: Array
    """(N, n) int8, with 0 where a spin is unobserved."""
    observed_mask: Array
    """(N, n): the spins that are scored whenever they are flippable."""
    regression: SpinRegression

    @classmethod
    def from_samples(cls, model: Model, spins: Array, counts: Array | None, *, group_size: int) -> Self:
        observed_mask = compute_observed_mask(model, spins)
        masked_spins = spins * (observed_mask & can_flip(model, spins) if len(model.formula) else observed_mask)
        if counts is not None:
            masked_spins[counts == 0] = 0
        counts = np.ones(len(spins)) if counts is None else counts.astype(float)
        couplings = CouplingMatrices.from_model(model)
        regression = _build_regression(couplings, model.covariates, spins, masked_spins, counts, group_size)
        return cls(model, couplings, spins, observed_mask, regression)

    def add_terms(self, matrices: Sequence[sparse.csr_array], covariates: Array) -> Self:
        """Return a design with ``matrices`` and ``covariates`` appended to the model's, on the same scored spins.

        An unobserved neighbor contributes 0 to an added local field. That field is still a function of the other spins
        only, which suffices for a score test.
        """
        couplings = (
            CouplingMatrices([*self.couplings.matrices, *map(_to_canonical_csr, matrices)])
            if matrices
            else self.couplings
        )
        base_regression = self.regression
        covariates = np.hstack([self.model.covariates, covariates])
        extended_regression = _build_regression(
            couplings,
            covariates,
            self.spins,
            base_regression.masked_spins,
            base_regression.counts,
            base_regression.group_size,
        )
        return replace(self, couplings=couplings, regression=extended_regression)

    @cached_property
    def flippability_changes(self) -> FlippabilityChanges:
        return find_flippability_changes(
            self.model, self.couplings.matrices, self.spins, self.regression.masked_spins, self.observed_mask
        )

    def select_groups(self, group_indices: Array) -> Self:
        """Return the design restricted to ``group_indices``, which must be increasing."""
        if len(group_indices) == self.regression.group_count:
            return self
        sample_indices = self.regression.get_sample_indices(group_indices)
        return replace(
            self,
            spins=self.spins[sample_indices],
            observed_mask=self.observed_mask[sample_indices],
            regression=self.regression.select_groups(group_indices),
        )


def _build_regression(
    couplings: CouplingMatrices, covariates: Array, spins: Array, masked_spins: Array, counts: Array, group_size: int
) -> SpinRegression:
    intercept_index = len(couplings.matrices)
    columns = np.empty((intercept_index + 1 + covariates.shape[1], *spins.shape))
    for k in range(intercept_index):
        _multiply_rows(couplings.matrices[k], spins, out=columns[k])
    columns[intercept_index] = 1.0
    if covariates.size:
        _copy_covariates(covariates, columns[intercept_index + 1 :])
    return SpinRegression.from_raw_columns(
        columns,
        masked_spins,
        counts,
        group_size=group_size,
        intercept_index=intercept_index,
        rounding=couplings.rounding,
    )


def _to_canonical_csr(J: sparse.csr_array) -> sparse.csr_array:
    """Return a copy of ``J`` with sorted indices and no duplicate entries, like a model's matrices."""
    J = sparse.csr_array(J, dtype=float, copy=True)
    J.sum_duplicates()
    return J


def _copy_covariates(covariates: Array, columns: Array) -> None:
    for start in range(0, len(covariates), _TRANSPOSE_BLOCK_ROW_COUNT):
        block = slice(start, start + _TRANSPOSE_BLOCK_ROW_COUNT)
        columns[:, :, block] = covariates[block].T[:, None, :]
    for column in columns:
        missing_mask = np.isnan(column[0])
        if missing_mask.any():  # The mean preserves the column's range, and is neutral in a term added for a test.
            column[:, missing_mask] = 0.0 if missing_mask.all() else column[0, ~missing_mask].mean()

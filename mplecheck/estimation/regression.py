"""The input of the solver: a logistic regression of spins on columns, for each group of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from mplecheck.model import Array

_EPSILON = 2.0**-52
_COVARIATE_RELATIVE_ERROR = 8 * _EPSILON
"""A covariate is often the result of a few floating-point operations, such as a sum of fractions."""


@dataclass(frozen=True)
class RoundingBounds:
    """Bounds on the rounding error of the local fields J_k·s, in the user's units. Closer fields are ties."""

    couplings: Sequence[sparse.csr_array]
    """The matrices whose rows were summed, if they are known."""
    max_errors: Array
    """For each matrix, a bound that holds at every spin."""

    @classmethod
    def from_couplings(cls, couplings: Sequence[sparse.csr_array]) -> Self:
        max_errors = np.zeros(len(couplings))
        for k, J in enumerate(couplings):
            if len(J.data):
                max_degree = float((J.indptr[1:] - J.indptr[:-1]).max())
                max_errors[k] = _EPSILON * (max_degree + 2) * max_degree * max(J.data.max(), -J.data.min())
        return cls(couplings, max_errors)

    def compute_spin_errors(self, k: int) -> Array:
        """Return a bound for each spin under matrix ``k``, so that one huge coupling does not inflate the others."""
        if not self.couplings:
            return np.asarray(self.max_errors[k])
        J = self.couplings[k]
        degrees = np.diff(J.indptr)
        row_sums = np.bincount(np.repeat(np.arange(len(degrees)), degrees), np.abs(J.data), len(degrees))
        return np.asarray(_EPSILON * (degrees + 2) * row_sums)


@dataclass(frozen=True)
class SpinRegression:
    """The rows z_i = (J_1 s, …, J_K s, 1, x)_i of N samples of n spins. A *group* of samples shares one estimate.

    The columns are stored as (z − centre) / scale, within [−1, 1], so that no answer depends on the units of J or of
    a covariate. *Values* are parameters in the user's units; a *point* gives the same θ from the stored columns.
    """

    columns: Array
    """(p, N, n) standardised regressors."""
    masked_spins: Array
    """(N, n) int8: the spin where it is scored, and 0 elsewhere."""
    counts: Array
    """(N,): the multiplicity of each sample."""
    group_size: int
    """The number of consecutive samples in a group."""
    intercept_index: int
    """The index of h. The couplings come before it, and the covariates after."""
    center: Array
    scale: Array
    rounding: RoundingBounds

    @classmethod
    def from_raw_columns(
        cls,
        columns: Array,
        masked_spins: Array,
        counts: Array,
        *,
        group_size: int,
        intercept_index: int,
        rounding: RoundingBounds,
    ) -> Self:
        """Take ownership of raw ``columns``, and standardize them in place."""
        flat_columns = columns.reshape(len(columns), -1)
        minima, maxima = flat_columns.min(axis=1), flat_columns.max(axis=1)
        # Center on the point of the range nearest to zero: unlike the mean, it loses no precision in any entry.
        center = np.minimum(np.maximum(minima, 0.0), maxima)
        center[intercept_index] = 0.0
        scale = np.maximum(maxima - center, center - minima)
        scale[scale == 0] = 1.0
        if center.any():
            flat_columns -= center[:, None]
        for column, column_scale in zip(flat_columns, scale.tolist()):
            if column_scale != 1:
                column *= 1 / column_scale
        return cls(columns, masked_spins, counts, group_size, intercept_index, center, scale, rounding)

    @property
    def parameter_count(self) -> int:
        """The number of parameters."""
        return len(self.columns)

    @property
    def group_count(self) -> int:
        return len(self.masked_spins) // self.group_size

    @property
    def scored_counts(self) -> Array:
        """The number of scored spins in each group, weighted by ``counts``."""
        return self.sum_by_group(np.abs(self.masked_spins).sum(axis=1, dtype=np.int32))

    @property
    def uncentered(self) -> Self:
        """The same regression without centering, which only a free h can absorb."""
        # Caching self would make a cycle, and keep the columns alive until the next full collection.
        return self._uncentered_copy if self.center.any() else self

    @cached_property
    def _uncentered_copy(self) -> Self:
        scale = self.scale + np.abs(self.center)
        columns = self.columns * (self.scale / scale)[:, None, None] + (self.center / scale)[:, None, None]
        return replace(self, columns=columns, center=np.zeros(self.parameter_count), scale=scale)

    @property
    def max_rounding_error(self) -> float:
        """An upper bound on the rounding error of any stored entry."""
        field_error = self.rounding.max_errors @ (1 / self.scale[: self.intercept_index])
        return float(field_error + _COVARIATE_RELATIVE_ERROR * (1 + np.abs(self.center) @ (1 / self.scale)))

    def compute_tie_tolerances(self, k: int) -> Array:
        """Return an (N, n) bound on the rounding error of each stored entry of column ``k``."""
        if k < self.intercept_index:
            return np.broadcast_to(self.rounding.compute_spin_errors(k) / self.scale[k], self.masked_spins.shape)
        return np.asarray(_COVARIATE_RELATIVE_ERROR * np.abs(self.columns[k] + self.center[k] / self.scale[k]))

    def select_centering(self, free_mask: Array) -> Self:
        """Return the centered or uncentered form, so that fixing a parameter fixes one coordinate of the point."""
        return self if free_mask[self.intercept_index] else self.uncentered

    def to_points(self, values: Array) -> Array:
        points = values * self.scale
        points[..., self.intercept_index] += values @ self.center
        return np.asarray(points)

    def to_values(self, points: Array) -> Array:
        values = points / self.scale
        values[..., self.intercept_index] -= values @ self.center
        return np.asarray(values)

    def compute_theta(self, values: Array) -> Array:
        """Return the (N, n) conditional half log-odds of each spin, from (groups, p) ``values``."""
        return np.asarray(np.einsum("rk,kri->ri", self.repeat_for_samples(self.to_points(values)), self.columns))

    def repeat_for_samples(self, group_values: Array) -> Array:
        return group_values.repeat(self.group_size, axis=0)

    def sum_by_group(self, sample_values: Array) -> Array:
        """Sum ``sample_values`` over the samples of each group, weighted by ``counts``."""
        weighted_values: Array = (sample_values.T * self.counts).T
        if self.group_size == 1:
            return weighted_values
        return np.asarray(
            weighted_values.reshape(self.group_count, self.group_size, *sample_values.shape[1:]).sum(axis=1)
        )

    def get_sample_indices(self, group_indices: Array) -> Array:
        return np.asarray((group_indices[:, None] * self.group_size + np.arange(self.group_size)).ravel())

    def select_groups(self, group_indices: Array) -> Self:
        """Return the regression restricted to ``group_indices``, which must be increasing."""
        if len(group_indices) == self.group_count:
            return self
        sample_indices = self.get_sample_indices(group_indices)
        return replace(
            self,
            columns=self.columns.take(sample_indices, axis=1),
            masked_spins=self.masked_spins[sample_indices],
            counts=self.counts[sample_indices],
        )

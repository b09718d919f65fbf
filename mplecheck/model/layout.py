"""Alignment of per-node values with the model's node order: by label, as a raster, or by position."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
lazy import pandas as pd

from mplecheck.errors import InputError, InputNotice
from mplecheck.formatting import format_truncated_list
from mplecheck.model.labels import (
    Labels,
    RasterLabels,
    find_indices,
    get_index_base,
    is_ascending,
    is_default_index,
    is_pandas,
    join_columns,
    join_labels,
    to_labels,
)
from mplecheck.model.values import Array


@dataclass(frozen=True)
class SpinLayout:
    """The labels and graph structure that are needed to align values with a model's spins."""

    labels: Labels
    is_labelled: bool
    terms: Mapping[str, sparse.csr_array]
    covariate_labels: Labels | None = None
    """The index of an unlabelled model's covariates, which then labels the rows of its matrix."""
    raster: Array | None = None
    """The (row, column) of each spin. It is set by the first raster, so that later ones are aligned identically."""
    has_only_couplings: bool = True
    """Whether the model has neither clauses nor covariates."""

    def get_join_indices(self, index: Any, value_name: str, *, are_columns: bool = False) -> Array | None:
        """Return each spin's position in the pandas ``index``, or None if the values are matched by position."""
        index_labels = to_labels(index)
        if not self.is_labelled:
            return self._get_unlabelled_indices(index_labels, value_name)
        if is_default_index(index_labels) and not self._has_permuted_labels():
            return None
        if isinstance(index_labels, range) and is_default_index(index_labels):
            raise InputError(
                f"the model's nodes are {format_truncated_list(self.labels)}, so the RangeIndex of each "
                f"{value_name} may be a node label or a row number. Pass a NumPy array in the order of model.labels, "
                "or values.loc[model.labels]"
            )
        if not are_columns:
            return join_labels(self.labels, index_labels, value_name)
        indices = join_columns(self.labels, index_labels, value_name)
        if indices is None:
            _emit_notice(
                f"the integer nodes are matched to the columns {format_truncated_list(index_labels, 3)} in order"
            )
        return indices

    def _has_permuted_labels(self) -> bool:
        return get_index_base(self.labels) == 0 and not is_ascending(self.labels)

    def _get_unlabelled_indices(self, index_labels: Labels, value_name: str) -> Array | None:
        if (
            self.covariate_labels is not None
            and not isinstance(index_labels, range)
            and len(index_labels) == len(self.covariate_labels)
        ):
            indices = find_indices(self.covariate_labels, index_labels)
            if indices.min() >= 0 and len(np.unique(indices)) == len(indices):
                return indices
        base = get_index_base(index_labels)
        if base == 1 == self.labels[0] and len(index_labels) == len(self.labels):
            return join_labels(
                self.labels, index_labels, value_name
            )  # Labels from 1 come from a file, not a default index.
        if base is not None and not is_ascending(index_labels):
            _emit_notice(
                f"the model has no labels, so each {value_name} is matched by its position, not by its index "
                f"{format_truncated_list(index_labels, 3)}"
            )
        return None

    def align_vector(self, source: Any, value_name: str) -> Any:
        """Return one value per spin from a Series, a dict keyed by node, a raster or a sequence.

        A Series is returned as a Series.
        """
        n = len(self.labels)
        if isinstance(source, Mapping):
            values = np.array(list(source.values()), dtype=object)
            return values[join_labels(self.labels, list(source), value_name)]
        if is_pandas(source, "Series"):
            indices = self.get_join_indices(source.index, value_name)
            values = source if indices is None else source.iloc[indices]
        else:
            values = to_array(source, value_name)
            if self.is_raster(values.shape):
                return values.ravel()[self.get_raster_indices(values.shape)]
            values = values.ravel() if values.shape in ((n, 1), (1, n)) else values
        if values.shape != (n,):
            raise InputError(f"expected one {value_name} for each of the {n:,} spins, but got shape {values.shape}")
        return values

    def is_raster(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 2 and min(shape) > 1 and shape[0] * shape[1] == len(self.labels)

    def with_raster(self, shape: tuple[int, ...]) -> Self:
        """Return a copy that stores the cell of each spin in a raster of ``shape``."""
        row_indices, column_indices = np.divmod(self.get_raster_indices(shape), shape[1])
        return replace(self, raster=np.column_stack([row_indices, column_indices]))

    def get_raster_indices(self, shape: tuple[int, ...]) -> Array:
        """Return each spin's index in a raster of ``shape`` that is flattened in row-major order."""
        row_count, column_count = shape
        row_major = np.arange(row_count * column_count)
        if self.raster is not None and tuple(self.raster.max(axis=0) + 1) == shape:
            return np.asarray(self.raster[:, 0] * column_count + self.raster[:, 1])
        if isinstance(self.labels, RasterLabels) and self.labels.shape == shape:
            return row_major
        if isinstance(self.labels[0], tuple):
            return join_labels(self.labels, RasterLabels(row_count, column_count), "cell in the raster")
        column_major = row_major.reshape(shape).T.ravel()
        candidates = [
            cell_indices for cell_indices in (column_major, row_major) if self._is_lattice(cell_indices, shape)
        ]
        if not candidates:
            raise InputError(
                f"an array of shape {shape} is neither rows of {len(self.labels):,} spins nor a raster, because "
                f"the model is not the {row_count} × {column_count} lattice"
            )
        if len(candidates) == 2 and not self._is_invariant_under(np.argsort(column_major)):
            raise InputError(
                f"a raster of shape {shape} matches the model in both row-major and column-major order, with different "
                "results. Pass image.ravel(order='F') if the spins are numbered in column-major order, as in "
                "families.lattice, or else image.ravel()"
            )
        return candidates[0]

    def _is_lattice(self, cell_indices: Array, shape: tuple[int, ...]) -> bool:
        """Return whether all cells that share a side are coupled, and only cells that are adjacent on the torus."""
        row_count, column_count = shape
        sources, targets = sum(abs(J) for J in self.terms.values()).nonzero()  # type: ignore[union-attr]
        row_distance = np.abs(cell_indices[sources] // column_count - cell_indices[targets] // column_count)
        column_distance = np.abs(cell_indices[sources] % column_count - cell_indices[targets] % column_count)
        is_adjacent = np.isin(row_distance, (0, 1, row_count - 1)) & np.isin(column_distance, (0, 1, column_count - 1))
        lattice_edge_count = row_count * (column_count - 1) + column_count * (row_count - 1)
        return (
            bool(is_adjacent.all()) and np.count_nonzero(row_distance + column_distance == 1) == 2 * lattice_edge_count
        )

    def _is_invariant_under(self, permutation: Array) -> bool:
        return self.has_only_couplings and all(
            (J[permutation][:, permutation] != J).nnz == 0 for J in self.terms.values()
        )


def _emit_notice(notice: str) -> None:
    warnings.warn(notice, InputNotice, stacklevel=5)


def to_array(values: Any, value_name: str) -> Array:
    """Convert ``values`` to a dense array, with NaN for masked entries."""
    if sparse.issparse(values):
        return np.asarray(values.toarray())
    if isinstance(values, list | tuple) and values and np.ma.isMaskedArray(values[0]):
        values = np.ma.stack(values)
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"the {value_name} array is ragged: its rows must be of equal length") from None


def to_numeric_array(values: Any, value_name: str) -> Array:
    """Convert ``values`` to a numeric or boolean array, with NaN for None and pandas' NA. Reject strings."""
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype == object and not any(isinstance(value, str | bytes) for value in array.flat):
        try:
            return np.where(pd.isna(array), np.nan, array).astype(float)
        except TypeError, ValueError:
            pass
    raise InputError(
        f"each {value_name} must be a number, but there are values such as {format_truncated_list(array.flat, 3)}"
    )

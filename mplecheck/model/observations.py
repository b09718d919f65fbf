"""Conversion of user-supplied samples to validated rows in the model's node order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.labels import Labels, find_indices, is_default_index, is_pandas, join_labels, to_labels
from mplecheck.model.layout import SpinLayout, to_array, to_numeric_array
from mplecheck.model.values import Array

UNOBSERVED = 0
_MAX_SAMPLE_COUNT = 2**53


@dataclass(frozen=True, repr=False, eq=False)
class Observations:
    """Samples that are joined to a model. Every function that accepts spins also accepts this type."""

    spins: Array
    """(N, n) int8 values in the model's order: +1, −1 or ``UNOBSERVED``."""
    counts: Array | None = None
    """The positive number of occurrences of each row. None means that each row occurs once."""
    labels: Labels | None = None
    """The node label of each column, or None if the nodes are unlabelled."""

    @property
    def is_complete(self) -> bool:
        """Whether every spin is observed."""
        return bool(self.spins.all())

    @property
    def size(self) -> int:
        """The number of samples: the sum of ``counts``, or the number of rows."""
        return len(self.spins) if self.counts is None else int(self.counts.sum())

    def __repr__(self) -> str:
        row_count, n = self.spins.shape
        unobserved_count = self.spins.size - np.count_nonzero(self.spins)
        return (
            f"Observations({self.size:,} samples of {n:,} spins in {row_count:,} rows, {unobserved_count:,} unobserved)"
        )


def build_observations(layout: SpinLayout, spins: Any, counts: Any) -> Observations:
    labels = layout.labels if layout.is_labelled else None
    if isinstance(spins, Observations):
        if counts is not None and spins.counts is not None:
            raise InputError("counts must be None, because spins is an Observations that already has counts")
        rows = _realign_observations(spins, layout)
        if counts is None:
            return spins if rows is spins.spins else Observations(rows, spins.counts, labels)
    else:
        rows = encode_spins(_align_spins(layout, spins))
    if counts is None:
        return Observations(rows, None, labels)
    return build_counted_observations(rows, _align_counts(counts, spins), labels)


def _realign_observations(observations: Observations, layout: SpinLayout) -> Array:
    if observations.labels is not None and layout.is_labelled and observations.labels is not layout.labels:
        return np.ascontiguousarray(observations.spins[:, join_labels(layout.labels, observations.labels, "spin")])
    _require_sample_shape(observations.spins.shape, len(layout.labels))
    return observations.spins


def _align_spins(layout: SpinLayout, spins: Any) -> Array:
    """Return ``spins`` as an (N, n) array in the model's node order, without validating the values."""
    n = len(layout.labels)
    if not isinstance(spins, np.ndarray):
        if is_pandas(spins, "DataFrame"):
            return _align_frame(layout, spins)
        if _is_labelled(spins):
            return np.asarray(layout.align_vector(spins, "spin"))[None]
        if isinstance(spins, list | tuple) and any(map(_is_labelled, spins)):
            return np.stack([np.asarray(layout.align_vector(row, "spin")) for row in spins])
        if isinstance(spins, str) or hasattr(spins, "__fspath__"):
            raise InputError(f"spins must be values; read {str(spins)!r} with mc.read_sample")
        if hasattr(spins, "spins") and hasattr(spins, "exact"):
            spins = spins.spins
    values = to_array(spins, "spin")
    if values.shape in ((n,), (n, 1)):
        return values.reshape(1, n)
    if values.ndim in (2, 3) and layout.is_raster(values.shape[-2:]):
        return values.reshape(-1, n)[:, layout.get_raster_indices(values.shape[-2:])]
    _require_sample_shape(values.shape, n)
    return values


def _is_labelled(values: Any) -> bool:
    return isinstance(values, dict) or is_pandas(values, "Series") or isinstance(values, Mapping)


def _require_sample_shape(shape: tuple[int, ...], n: int) -> None:
    if len(shape) != 2 or shape[1] != n or 0 in shape:
        hint = "; if each column is a sample, pass spins.T" if len(shape) == 2 and shape[0] == n else ""
        raise InputError(f"spins must have shape ({n},) or (N, {n}), not {shape}{hint}")


def _align_frame(layout: SpinLayout, frame: Any) -> Array:
    n = len(layout.labels)
    if frame.shape[1] == 1 < n:
        return _align_spins(layout, frame.iloc[:, 0])
    columns, index = to_labels(frame.columns), to_labels(frame.index)
    if layout.is_labelled and len(index) == n and not is_default_index(index):
        has_nodes_in_columns = not is_default_index(columns) and (find_indices(layout.labels, columns) >= 0).all()
        if (find_indices(layout.labels, index) >= 0).all() and not has_nodes_in_columns:
            raise InputError(
                "the DataFrame has a row for each node; pass its spin column (one of "
                f"{format_truncated_list(columns)}), or frame.T if each column is a sample, or frame.to_numpy() if "
                "each row is a sample"
            )
    if layout.is_raster(frame.shape):
        return _align_spins(layout, frame.to_numpy())
    indices = layout.get_join_indices(frame.columns, "spin", are_columns=True)
    values = frame.to_numpy() if indices is None else frame.to_numpy()[:, indices]
    _require_sample_shape(values.shape, n)
    return np.asarray(values)


def encode_spins(spins: Array) -> Array:
    """Convert ±1, 0/1 or boolean ``spins`` to int8, with ``UNOBSERVED`` for NaN."""
    try:
        values = to_numeric_array(spins, "spin")
    except InputError as error:
        raise InputError(f"{error}. Spins are ±1, 0/1 or booleans, such as spins == 'yes'") from None
    if values.dtype != bool and (np.abs(values) == 1).all():
        return np.array(values, dtype=np.int8, order="C")
    is_plus, is_zero, is_minus = values == 1, values == 0, values < 0
    is_valid = is_plus | is_zero | (values.astype(float, copy=False) == -1) | np.isnan(values)
    if not is_valid.all():
        raise InputError(f"spins must be +1 or -1, or 0 or 1, but one is {values[~is_valid][0]}")
    if is_zero.any() and is_minus.any():
        raise InputError("spins must be +1 or -1, or 0 or 1, but there are both 0 and -1; NaN marks an unobserved spin")
    rows = np.full(values.shape, UNOBSERVED, dtype=np.int8)
    rows[is_plus] = 1
    rows[is_zero | is_minus] = -1
    return rows


def _align_counts(counts: Any, spins: Any) -> Any:
    """Join ``counts`` to the rows of ``spins`` by index, if they are a Series and a DataFrame."""
    if not is_pandas(counts, "Series") or not is_pandas(spins, "DataFrame") or counts.index.equals(spins.index):
        return counts
    row_labels, count_labels = to_labels(spins.index), to_labels(counts.index)
    indices = find_indices(row_labels, count_labels)
    if len(count_labels) == len(row_labels) and indices.min() >= 0 and len(np.unique(indices)) == len(indices):
        return counts.iloc[indices]
    if is_default_index(row_labels) or is_default_index(count_labels):
        return counts
    raise InputError(
        f"the counts have the index {format_truncated_list(count_labels, 3)}, but the samples have "
        f"{format_truncated_list(row_labels, 3)}"
    )


def build_counted_observations(rows: Array, raw_counts: Any, labels: Labels | None) -> Observations:
    """Return Observations of ``rows`` with validated counts, omitting the rows whose count is 0."""
    if isinstance(raw_counts, str):
        raise InputError(
            f"counts must be numbers, one for each row; mc.read_sample takes a name such as {raw_counts!r}"
        )
    counts = to_numeric_array(to_array(raw_counts, "count"), "count")
    if counts.shape != (len(rows),):
        raise InputError(f"expected one count for each of the {len(rows):,} rows, but counts has shape {counts.shape}")
    is_valid = (counts >= 0) & (counts == np.floor(counts))
    if not is_valid.all():
        raise InputError(f"counts must be non-negative integers, but one is {counts[~is_valid][0]}")
    sample_count = counts.sum(dtype=float)
    if not 0 < sample_count < _MAX_SAMPLE_COUNT:
        raise InputError(f"counts must sum to at least 1 and less than 2**53, not {sample_count:g}")
    is_positive = counts > 0
    return Observations(rows if is_positive.all() else rows[is_positive], counts[is_positive].astype(np.int64), labels)

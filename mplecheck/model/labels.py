"""The join of user values to nodes by label, shared by the file readers and by ``Model``."""

import math
import re
import reprlib
import sys
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.values import Array

Labels = Sequence[Hashable]

_INTEGER_PATTERN = re.compile(r"[+-]?(0|[1-9]\d{0,38})", re.ASCII)
_INTEGRAL_FLOAT_PATTERN = re.compile(r"[+-]?(0|[1-9]\d*)(\.0*|(\.\d*)?[eE]\+\d{1,2})", re.ASCII)
_NUMERIC_SUFFIX_PATTERN = re.compile(r"(\d+)\W*$", re.ASCII)
_EXACT_INTEGER_LIMIT = 2**53
_MAX_LOOKUP_TABLE_RATIO = 4
"""Integer labels whose range is less than this multiple of their count are found with a lookup table."""


class RasterLabels(Sequence[Hashable]):
    """The (row, column) labels of a raster in row-major order. They are generated lazily, as there may be millions."""

    def __init__(self, row_count: int, column_count: int) -> None:
        self.shape = (row_count, column_count)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, index: Any) -> Any:
        selection = range(len(self))[index]
        if isinstance(selection, range):
            return [self[cell_index] for cell_index in selection]
        return divmod(selection, self.shape[1])

    def __iter__(self) -> Iterator[Hashable]:
        return product(*map(range, self.shape))

    def __repr__(self) -> str:
        return f"RasterLabels(rows={self.shape[0]}, columns={self.shape[1]})"


class IntegerLabels(list[Hashable]):
    """Integer labels that cache their array, because converting a long list is slow."""

    def __init__(self, array: Array) -> None:
        super().__init__(array.tolist())
        self.array = array.astype(np.int64, copy=False)


def is_pandas(value: Any, class_name: str) -> bool:
    """Return whether ``value`` is an instance of the pandas class ``class_name``, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def to_label(value: Any) -> Hashable:
    """Return the canonical label for ``value``: 7, 7.0 and "7" become the integer 7, but "007" stays a string."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        text = value.strip()
        if text[:1].isalpha():
            return unicodedata.normalize("NFC", text)
        if _INTEGER_PATTERN.fullmatch(text):
            return int(text)
        if not _INTEGRAL_FLOAT_PATTERN.fullmatch(text) or not _is_exact_integer(float(text)):
            return unicodedata.normalize("NFC", text)
        value = float(text)
    if isinstance(value, float) and _is_exact_integer(value):
        return int(value)
    label: Hashable = value
    return label


def _is_exact_integer(value: float) -> bool:
    return value.is_integer() and abs(value) < _EXACT_INTEGER_LIMIT


def to_labels(values: Any) -> Labels:
    """Convert any collection of labels to a list of built-in values, or to a range."""
    if isinstance(values, range | RasterLabels):
        return values
    if is_pandas(values, "RangeIndex"):
        return range(values.start, values.stop, values.step)
    return values.tolist() if hasattr(values, "tolist") else list(values)


def to_integer_array(labels: Any) -> Array | None:
    """Return ``labels`` as an array if all are integers, and otherwise None."""
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop, labels.step)
    if isinstance(labels, IntegerLabels):
        return labels.array
    if not len(labels) or not isinstance(labels[0], int | np.integer):
        return None
    try:
        integers = np.asarray(labels)
    except ValueError:  # Some labels are tuples.
        return None
    return integers.astype(np.int64, copy=False) if integers.dtype.kind == "i" else None


def get_index_base(labels: Any) -> int | None:
    """Return 0 or 1 if ``labels`` is a permutation of 0 … n−1 or of 1 … n, and otherwise None."""
    integers = to_integer_array(labels)
    if integers is None or not len(integers):
        return None
    base = int(integers.min())
    if base not in (0, 1) or integers.max() != base + len(integers) - 1:
        return None
    return base if np.bincount(integers).max() == 1 else None


def is_ascending(labels: Any) -> bool:
    """Return whether ``labels`` are strictly increasing integers."""
    integers = to_integer_array(labels)
    return integers is not None and bool((np.diff(integers) > 0).all())


def is_default_index(labels: Any) -> bool:
    """Return whether ``labels`` is 0, 1, 2, …, the default index of pandas."""
    return get_index_base(labels) == 0 and is_ascending(labels)


def require_distinct(labels: Labels, description: str) -> None:
    if isinstance(labels, range | RasterLabels):
        return
    try:
        if len(set(labels)) == len(labels):
            return
    except TypeError:
        raise InputError(
            f"{description} must be hashable, such as strings or numbers, but got {reprlib.repr(labels)}"
        ) from None
    visited_labels = set()
    for label in labels:
        if label in visited_labels:
            raise InputError(f"{label!r} occurs more than once among {description}")
        visited_labels.add(label)


def find_indices(queries: Any, labels: Any) -> Array:
    """Return the index in ``labels`` of each of ``queries``, or −1. A duplicate label gives its last index."""
    integer_queries, integers = to_integer_array(queries), to_integer_array(labels)
    if integer_queries is not None and integers is not None and len(integers):
        return _find_integer_indices(integer_queries, integers)
    indices = _find_exact_indices(queries, labels)
    if (indices < 0).any():
        # Canonical labels are only a fallback, so that a graph may have both the nodes 1 and "1".
        normalized_indices = _find_exact_indices(map(to_label, queries), map(to_label, labels))
        indices = np.where(indices < 0, normalized_indices, indices)
    return indices


def _find_exact_indices(queries: Iterable[Hashable], labels: Iterable[Hashable]) -> Array:
    index_by_label = {label: index for index, label in enumerate(labels)}
    return np.array([index_by_label.get(label, -1) for label in queries], dtype=np.int64)


def _find_integer_indices(queries: Array, labels: Array) -> Array:
    min_label, max_label = int(labels.min()), int(labels.max())
    if max_label - min_label < _MAX_LOOKUP_TABLE_RATIO * len(labels):
        # The extra last entry is the result for all out-of-range queries.
        lookup_table = np.full(max_label - min_label + 2, -1)
        lookup_table[labels - min_label] = np.arange(len(labels))
        return lookup_table[np.where((queries < min_label) | (queries > max_label), -1, queries - min_label)]
    order = np.argsort(labels, kind="stable")
    nearest_indices = order[np.searchsorted(labels[order], queries, side="right") - 1]
    return np.where(labels[nearest_indices] == queries, nearest_indices, -1)


def join_labels(nodes: Labels, value_labels: Any, value_name: str) -> Array:
    """Return the index of each node in ``value_labels``, which must contain each node once and nothing else.

    ``value_name`` is the noun for one value in error messages, such as "spin".
    """
    indices = find_indices(nodes, value_labels)
    is_unmatched = np.ones(len(value_labels), dtype=bool)
    is_unmatched[indices[indices >= 0]] = False
    unmatched_labels = [value_labels[index] for index in np.flatnonzero(is_unmatched)[:3].tolist()]
    missing_indices = np.flatnonzero(indices < 0)
    if len(missing_indices):
        message = (
            f"{len(missing_indices):,} nodes of the graph have no {value_name}, such as "
            f"{nodes[int(missing_indices[0])]!r}"
        )
        raise InputError(
            f"{message}; and {format_truncated_list(unmatched_labels)} matches no node" if unmatched_labels else message
        )
    if unmatched_labels and find_indices(unmatched_labels[:1], nodes)[0] >= 0:
        raise InputError(
            f"the node {format_truncated_list(unmatched_labels[:1])} occurs more than once, each time with a "
            f"{value_name}"
        )
    if unmatched_labels:
        raise InputError(
            f"the node {format_truncated_list(unmatched_labels[:1])} has a {value_name} but is not in the graph"
        )
    if len(value_labels) != len(nodes):
        raise InputError(
            f"{len(nodes):,} nodes match only {len(value_labels):,} labels: two nodes have the same canonical label, "
            f"as 1 and '1' do, so they would share a {value_name}"
        )
    return indices


def join_columns(nodes: Labels, names: Labels, value_name: str) -> Array | None:
    """Return the result of ``join_labels``, or None if integer ``nodes`` are matched to text ``names`` by position.

    Raise InputError if the numeric suffixes of ``names`` are not ascending, which indicates reordered columns.
    """
    has_text_names = all(isinstance(to_label(name), str) for name in names)
    if not (has_text_names and len(names) == len(nodes) and is_ascending(nodes)):
        return join_labels(nodes, names, value_name)
    if inversion := find_suffix_inversion(names):
        raise InputError(
            f"the nodes are integers and the column names are text, but {inversion[0]!r} precedes {inversion[1]!r}. "
            "Rename each column to its node's number"
        )
    return None


def find_suffix_inversion(names: Labels) -> tuple[Hashable, Hashable] | None:
    """Return the first adjacent pair of ``names`` with descending numeric suffixes, if all have such a suffix."""
    suffix_matches = [_NUMERIC_SUFFIX_PATTERN.search(str(name)) for name in names]
    suffixes = [int(suffix_match[1]) for suffix_match in suffix_matches if suffix_match]
    if len(suffixes) < len(names):
        return None
    for index, (previous_suffix, next_suffix) in enumerate(pairwise(suffixes)):
        if previous_suffix > next_suffix:
            return names[index], names[index + 1]
    return None

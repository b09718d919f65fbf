"""The directed edge list that every graph input is parsed into, and its conversion to symmetric couplings."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError, InputNotice
from mplecheck.model.labels import Labels
from mplecheck.model.values import Array

_MIN_RELATIVE_TOLERANCE = 1e-12


class OptionRequiredError(InputError):
    """An ambiguous graph input. The message names the command-line option that resolves it."""


@dataclass
class ParseLog:
    """A record of how the input was interpreted, for the user to verify."""

    summary_lines: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """Warnings about input that was ignored, or interpreted by assumption."""

    def add_couplings_summary(self, summary: str) -> None:
        """Insert ``summary`` as the first line, whichever input was read first."""
        self.summary_lines.insert(0, summary)

    def emit_warnings(self, stacklevel: int) -> None:
        for notice in self.notices:
            warnings.warn(notice, InputNotice, stacklevel=stacklevel + 1)


@dataclass(frozen=True, kw_only=True)
class DirectedEdgeList:
    """The entries of a file or a graph, as written. ``sources`` and ``targets`` are indices into ``labels``."""

    format: str
    labels: Labels
    sources: Array
    targets: Array
    weights: Array | None = None
    weight_source: str = "weights as given"
    get_line_number: Callable[[int], int] | None = None
    """Maps the index of an entry to its line number in the file."""
    is_directed: bool = False
    """Whether the entry (i, j) implies nothing about (j, i), as in a matrix."""
    is_matrix: bool = False
    relative_tolerance: float = _MIN_RELATIVE_TOLERANCE
    """The relative difference between the entries (i, j) and (j, i) that is attributed to rounding error."""
    has_all_nodes: bool = True
    is_labelled: bool = True
    """False if ``labels`` are only the row numbers of a matrix."""
    sorts_numeric_labels: bool = False
    """Whether integer labels are sorted in ascending order when the ``order`` option is not set."""
    attributes: Mapping[str, list[Any]] = field(default_factory=dict)
    """For each node attribute, its value at every node, or None where it is absent."""
    aliases: Labels = ()
    """An alternative label for each node."""
    id_column_name: str | None = None
    """The name of the node table's label column, if the file specifies it."""
    energy_domain: str | None = None
    """Either "spins" or "bits" if the format declares its entries to be the terms of an energy."""

    allows_graph_only: bool = False
    """Whether an energy over bits may be read as a weighted graph, since qbsolv files serve as graph benchmarks."""

    def format_entry(self, entry_index: int) -> str:
        pair = f"({self.labels[int(self.sources[entry_index])]}, {self.labels[int(self.targets[entry_index])]})"
        return (
            f"the entry {pair}"
            if self.get_line_number is None
            else f"line {self.get_line_number(entry_index)}, {pair},"
        )


@dataclass(frozen=True)
class EdgeMergeRules:
    """The options that determine how asymmetric and duplicate entries are merged."""

    symmetrize: str = "refuse"
    repeats: str = "refuse"


def build_coupling_matrix(edges: DirectedEdgeList, rules: EdgeMergeRules, log: ParseLog) -> sparse.csr_array:
    """Return the symmetric matrix of the off-diagonal entries of ``edges``."""
    weights = np.ones(len(edges.sources)) if edges.weights is None else np.asarray(edges.weights, dtype=float)
    is_finite = np.isfinite(weights)
    if not is_finite.all():
        raise InputError(f"{edges.format_entry(int(is_finite.argmin()))} is not a finite number")
    n = len(edges.labels)
    is_off_diagonal = edges.sources != edges.targets
    selection = slice(None) if is_off_diagonal.all() else is_off_diagonal
    endpoints = (
        edges.sources[selection].astype(np.int32, copy=False),
        edges.targets[selection].astype(np.int32, copy=False),
    )
    directed_matrix = sparse.csr_array((weights[selection], endpoints), shape=(n, n))
    if directed_matrix.nnz < len(endpoints[0]):
        directed_matrix = _merge_duplicates(edges, np.flatnonzero(is_off_diagonal), weights, rules, log)
    matrix = _symmetrize_matrix(edges, directed_matrix, rules, log)
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise InputError("the couplings are too large: summing the entries of a pair overflows float64")
    is_weighted = edges.weights is not None and rules.symmetrize != "either"
    weight_description = edges.weight_source if is_weighted else "every coupling 1"
    log.add_couplings_summary(
        f"Couplings: {edges.format}, {n:,} nodes, {matrix.nnz // 2:,} edges, {weight_description}."
    )
    return matrix


def _merge_duplicates(
    edges: DirectedEdgeList, entry_indices: Array, all_weights: Array, rules: EdgeMergeRules, log: ParseLog
) -> sparse.csr_array:
    n = len(edges.labels)
    weights = all_weights[entry_indices]
    pair_keys = edges.sources[entry_indices].astype(np.int64) * n + edges.targets[entry_indices]
    unique_keys, first_indices, pair_indices = np.unique(pair_keys, return_index=True, return_inverse=True)
    duplicate_count = len(pair_keys) - len(unique_keys)
    if rules.repeats == "sum":
        log.notices.append(f"summed {duplicate_count:,} duplicate entries")
        return sparse.csr_array((np.bincount(pair_indices, weights), np.divmod(unique_keys, n)), shape=(n, n))
    is_conflicting = weights != weights[first_indices][pair_indices]
    if is_conflicting.any():
        location = edges.format_entry(entry_indices[is_conflicting.argmax()])
        raise OptionRequiredError(
            f"{location} duplicates a node pair with a different weight; pass --repeats sum to add the weights"
        )
    if edges.weights is not None and rules.repeats == "refuse":
        is_duplicate = first_indices[pair_indices] != np.arange(len(pair_keys))
        location = edges.format_entry(entry_indices[is_duplicate.argmax()])
        raise OptionRequiredError(f"{location} duplicates an earlier entry; pass --repeats once or --repeats sum")
    log.notices.append(f"counted {duplicate_count:,} duplicate entries once")
    return sparse.csr_array((weights[first_indices], np.divmod(unique_keys, n)), shape=(n, n))


def _symmetrize_matrix(
    edges: DirectedEdgeList, directed_matrix: sparse.csr_array, rules: EdgeMergeRules, log: ParseLog
) -> sparse.csr_array:
    transpose = directed_matrix.T.tocsr()
    if rules.symmetrize == "either":
        return (abs(directed_matrix) + abs(transpose)).astype(bool).astype(float)
    symmetric_sum = directed_matrix + transpose
    if rules.symmetrize == "sum":
        return symmetric_sum
    if not edges.is_directed and (
        symmetric_sum.nnz == 2 * directed_matrix.nnz or not _has_reverse_edges(directed_matrix, transpose)
    ):
        return symmetric_sum
    if rules.symmetrize == "refuse":
        _require_symmetry(edges, directed_matrix, transpose)
        if not edges.is_matrix and symmetric_sum.nnz:
            log.notices.append("each edge is listed in both directions, and counts once")
    return symmetric_sum / 2


def _has_reverse_edges(directed_matrix: sparse.csr_array, transpose: sparse.csr_array) -> bool:
    """Return whether some pair is stored in both directions. An explicit zero counts as stored."""
    pattern, transposed_pattern = (
        sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
        for matrix in (directed_matrix, transpose)
    )
    return bool(pattern.multiply(transposed_pattern).nnz)


def find_asymmetric_entries(
    matrix: sparse.csr_array, transpose: sparse.csr_array, relative_tolerance: float
) -> sparse.csr_array:
    """Return a mask of the entries of ``matrix`` that differ from ``transpose`` beyond ``relative_tolerance``."""
    difference = abs(matrix - transpose)
    if not difference.nnz:
        return difference
    # The rounding error of an entry that should be 0 scales with the other entries.
    absolute_tolerance = relative_tolerance * np.median(np.abs(matrix.data))
    return (difference - relative_tolerance * abs(matrix).maximum(abs(transpose))) > absolute_tolerance


def _require_symmetry(edges: DirectedEdgeList, directed_matrix: sparse.csr_array, transpose: sparse.csr_array) -> None:
    asymmetric_entries = find_asymmetric_entries(directed_matrix, transpose, edges.relative_tolerance)
    if not asymmetric_entries.nnz:
        return
    entry_index = int(np.argmax(asymmetric_entries[edges.sources, edges.targets]))
    raise OptionRequiredError(
        f"the graph is directed or not symmetric: {edges.format_entry(entry_index)} has no equal reverse entry, and "
        f"{asymmetric_entries.nnz // 2:,} pairs differ in total. Pass --symmetrize either (a unit edge if either "
        "direction has an entry), --symmetrize mean, or --symmetrize sum (correct if only one triangle is stored)"
    )


def get_relative_tolerance(dtype: np.dtype[Any]) -> float:
    """Return the relative rounding error allowed between two computations of one number in ``dtype``."""
    return (
        max(_MIN_RELATIVE_TOLERANCE, 8 * float(np.finfo(dtype).eps)) if dtype.kind == "f" else _MIN_RELATIVE_TOLERANCE
    )

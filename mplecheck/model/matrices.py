"""Conversion of user-supplied coupling matrices to labelled, symmetric sparse arrays."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.model.edge_list import (
    EdgeMergeRules,
    OptionRequiredError,
    ParseLog,
    build_coupling_matrix,
    find_asymmetric_entries,
    get_relative_tolerance,
)
from mplecheck.model.graphs import build_edge_list, get_ordered_nodes, is_graph
from mplecheck.model.labels import (
    Labels,
    find_indices,
    get_index_base,
    is_default_index,
    is_pandas,
    join_labels,
    require_distinct,
    to_labels,
)
from mplecheck.model.values import Array

MAX_SPIN_COUNT = 50_000_000


@dataclass(frozen=True)
class CouplingTerms:
    matrices: dict[str, sparse.csr_array]
    labels: Labels | None


def build_symmetric_matrix(n: int, sources: Array, targets: Array, weights: Array) -> sparse.csr_array:
    """Return the n × n coupling matrix of the edges from ``sources`` to ``targets``, each listed once."""
    endpoints = (np.concatenate([sources, targets]), np.concatenate([targets, sources]))
    return sparse.csr_array((np.concatenate([weights, weights]), endpoints), shape=(n, n), dtype=float)


def replace_weights(J: sparse.csr_array, weights: Array) -> sparse.csr_array:
    """Return a matrix with ``weights`` that shares the sparsity pattern of ``J``.

    SciPy's constructor would validate the pattern again, which dominates the run time for small models.
    """
    reweighted = copy.copy(J)
    reweighted.data = weights
    return reweighted


def cast_indices_to_int32(matrix: sparse.csr_array) -> sparse.csr_array:
    """Cast the index arrays of ``matrix`` in place, because JIT functions are compiled only for 32-bit indices."""
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    return matrix


def join_terms(
    terms: Mapping[str, Any], labels: Labels | None, order: str | None, weight: str | None, log: ParseLog
) -> CouplingTerms:
    """Align each matrix in ``terms`` with ``labels``, which default to those of the first labelled matrix."""
    if not any(map(is_graph, terms.values())) and (order is not None or weight is not None):
        raise InputError(
            f"order= and weight= apply only to a networkx graph, but got order={order!r} and weight={weight!r}"
        )
    matrices = {}
    nodes = None
    for name, J in terms.items():
        # Labels that are a permutation of the nodes reorder them. Other labels rename them.
        target_labels = labels if nodes is None else nodes
        matrix, matrix_labels = _to_labelled_matrix(J, target_labels, order, weight, log)
        if (
            matrix_labels is not None
            and target_labels is not None
            and (nodes is not None or not _is_relabelling(target_labels, matrix_labels))
        ):
            indices = join_labels(target_labels, matrix_labels, f"row in the matrix {name!r}")
            matrix = _permute_matrix(matrix, indices)
            matrix_labels = target_labels
        nodes = matrix_labels if nodes is None else nodes
        matrices[name] = cast_indices_to_int32(matrix)
    sizes = {name: matrix.shape[0] for name, matrix in matrices.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"the coupling matrices must have equal sizes, but have {sizes}")
    return CouplingTerms(matrices, nodes if labels is None else labels)


def _has_same_labels(labels: Labels, other_labels: Labels) -> bool:
    return len(labels) == len(other_labels) and bool((find_indices(labels, other_labels) >= 0).all())


def _is_relabelling(labels: Labels, matrix_labels: Labels) -> bool:
    """Return whether ``labels`` rename the nodes. A partial overlap is an input error, which the join reports."""
    return not _has_same_labels(matrix_labels, labels) and (
        is_default_index(matrix_labels) or bool((find_indices(matrix_labels, labels) < 0).all())
    )


def _permute_matrix(matrix: sparse.csr_array, indices: Array) -> sparse.csr_array:
    if (indices == np.arange(len(indices))).all():
        return matrix
    return matrix[indices][:, indices].sorted_indices()


def _to_labelled_matrix(
    J: Any, target_labels: Labels | None, order: str | None, weight: str | None, log: ParseLog
) -> tuple[sparse.csr_array, Labels | None]:
    if is_graph(J):
        is_order_determined = order is None and target_labels is not None and _has_same_labels(list(J), target_labels)
        nodes = get_ordered_nodes(J, "graph" if is_order_determined else order)
        return _build_graph_matrix(J, nodes, weight, log), nodes
    if is_pandas(J, "DataFrame"):
        values, labels = split_matrix_frame(J)
        return _validate_matrix(values, log), labels
    if isinstance(J, str) or hasattr(J, "__fspath__"):
        raise InputError(f"J must be a matrix or a graph; read the file with mc.read_model({str(J)!r})")
    return _validate_matrix(J, log), None


def _build_graph_matrix(graph: Any, nodes: Labels, weight: str | None, log: ParseLog) -> sparse.csr_array:
    try:
        edges = build_edge_list(graph, nodes, weight)
        matrix = build_coupling_matrix(edges, EdgeMergeRules(), log)
    except OptionRequiredError as error:
        keyword_hint = "In Python, weight= is a keyword of Model, and every option is one of mc.read_model(graph)"
        raise InputError(f"{error}. {keyword_hint}") from None
    _log_dropped_diagonal(np.count_nonzero(edges.sources == edges.targets), log)
    return matrix


def split_matrix_frame(frame: Any) -> tuple[Array, Labels | None]:
    """Return the values of ``frame`` with the columns in row order, and its labels if it has any."""
    if frame.shape[0] != frame.shape[1]:
        raise InputError(f"J must be a square matrix, not of shape {frame.shape}; mc.read_model reads an edge list")
    row_labels, column_labels = to_labels(frame.index), to_labels(frame.columns)
    values = frame.to_numpy()
    if values.dtype == object:
        try:
            values = frame.to_numpy(dtype=float, na_value=np.nan)
        except TypeError, ValueError:
            raise InputError("J must contain real numbers, but the DataFrame contains text") from None
    if is_default_index(row_labels) and is_default_index(column_labels):
        return values, None
    for other_axis, axis_labels in ((row_labels, column_labels), (column_labels, row_labels)):
        require_distinct(axis_labels, "the labels of J")
        if is_default_index(other_axis) and get_index_base(axis_labels) != 0:
            return values, axis_labels
    return values[:, join_labels(row_labels, column_labels, "column in J")], row_labels


def require_square(array: Any) -> None:
    if array.ndim != 2 or array.shape[0] != array.shape[1]:
        raise InputError(f"J must be a square matrix, not of shape {array.shape}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"J must contain real numbers, not {array.dtype} values")
    if array.shape[0] > MAX_SPIN_COUNT:
        raise InputError(f"J has {array.shape[0]:,} spins; the limit is {MAX_SPIN_COUNT:,}")
    if np.ma.is_masked(array):
        raise InputError("J has masked entries; if they mean no coupling, pass J.filled(0)")


def _validate_matrix(J: Any, log: ParseLog) -> sparse.csr_array:
    try:
        array = J if sparse.issparse(J) else np.asanyarray(J)
    except ValueError:
        raise InputError("J must be a square matrix, but its rows differ in length") from None
    require_square(array)
    matrix = _copy_to_csr(array) if sparse.issparse(array) else _convert_dense_to_csr(np.asarray(array, dtype=float))
    if not np.isfinite(matrix.data).all():
        raise InputError("J must be finite, but it contains NaN or infinity")
    diagonal = matrix.diagonal()
    if self_loop_count := np.count_nonzero(diagonal):
        _log_dropped_diagonal(self_loop_count, log)
        matrix = matrix - sparse.diags_array(diagonal)
    if not matrix.data.all():
        matrix.eliminate_zeros()
    return _symmetrize_matrix(matrix, get_relative_tolerance(array.dtype))


def _log_dropped_diagonal(entry_count: int | np.integer[Any], log: ParseLog) -> None:
    if entry_count:
        log.notices.append(f"dropped {entry_count} diagonal entries of J, which do not affect the law")


def _copy_to_csr(array: Any) -> sparse.csr_array:
    matrix = sparse.csr_array(array, dtype=float, copy=True)
    matrix.sum_duplicates()
    return matrix


def _convert_dense_to_csr(values: Array) -> sparse.csr_array:
    """Convert ``values`` directly, which is several times faster than SciPy's conversion through COO."""
    is_nonzero = values != 0
    row_offsets = np.zeros(len(values) + 1, dtype=np.int32)
    np.cumsum(is_nonzero.sum(axis=1), out=row_offsets[1:])
    column_indices = np.broadcast_to(np.arange(len(values), dtype=np.int32), values.shape)
    return sparse.csr_array((values[is_nonzero], column_indices[is_nonzero], row_offsets), shape=values.shape)


def _symmetrize_matrix(matrix: sparse.csr_array, relative_tolerance: float) -> sparse.csr_array:
    """Average ``matrix`` with its transpose to remove rounding errors. Reject asymmetry above the tolerance."""
    csc_matrix = matrix.tocsc()
    attribute_names = ("indptr", "indices", "data")
    if all(np.array_equal(getattr(matrix, name), getattr(csc_matrix, name)) for name in attribute_names):
        return matrix
    transpose = csc_matrix.T
    asymmetric_entries = find_asymmetric_entries(matrix, transpose, relative_tolerance)
    if asymmetric_entries.nnz:
        i, j = (int(indices[0]) for indices in asymmetric_entries.nonzero())
        entry_description = f"J[{i}, {j}] = {matrix[i, j]} and J[{j}, {i}] = {matrix[j, i]}"
        raise InputError(
            f"J must be symmetric, but {entry_description}; {asymmetric_entries.nnz // 2:,} pairs differ in total"
        )
    return (matrix / 2 + transpose / 2).tocsr()

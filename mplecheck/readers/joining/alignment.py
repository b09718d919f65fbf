"""Alignment of a graph's nodes with formula variables, spins and covariates."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import Array
from mplecheck.model.labels import Labels, find_indices, is_ascending, join_columns, join_labels
from mplecheck.readers.context import ParseContext
from mplecheck.readers.files import check_node_count
from mplecheck.readers.graphs import LabelledGraph
from mplecheck.readers.joining.samples import SpinSample
from mplecheck.readers.tables.cells import normalize_spelling
from mplecheck.readers.tables.edge_lists import argsort_integer_labels
from mplecheck.readers.tables.node_tables import BY_POSITION

_SUMMARY_ROW_LABELS = ("total", "totals", "grand total", "sum", "mean", "average", "all")


def align_with_variables(graph: LabelledGraph, variable_count: int | None, context: ParseContext) -> LabelledGraph:
    """Return ``graph`` with its nodes in variable order.

    Isolated nodes, which an edge list omits, are added so that the other indices do not shift.
    """
    n, base = len(graph.labels), context.options.index_base
    if graph.has_all_nodes or not is_ascending(graph.labels):
        if variable_count is not None and variable_count > n:
            raise InputError(f"the formula has {variable_count:,} variables, but the graph has {n:,} nodes")
        if variable_count is not None and graph.has_all_nodes:
            graph.require_unambiguous_order()
        return graph
    context.mark_used("index_base")
    if base is None and variable_count in (None, n):
        return graph
    min_label, max_label = _to_integer(graph.labels[0]), _to_integer(graph.labels[-1])
    if base is None:
        base = _infer_index_base(min_label, max_label, n, variable_count or 0)
    if min_label < base:
        raise InputError(f"--index-base is {base}, but there is a node {min_label}")
    node_count = check_node_count(max(max_label - base + 1, variable_count or 0), n + (variable_count or 0))
    return _add_isolated_nodes(graph, range(base, base + node_count), context)


def _to_integer(label: Hashable) -> int:
    return int(str(label))


def _infer_index_base(min_label: int, max_label: int, n: int, variable_count: int) -> int:
    if min_label in (0, 1) and max_label - min_label < max(n, variable_count):
        return min_label
    if min_label > 0 and max_label == variable_count:
        return 1
    message = f"the formula has {variable_count:,} variables and the graph {n:,} nodes, {min_label} to {max_label}"
    raise InputError(f"{message}; pass --index-base 0 or 1 to specify which node is variable 1")


def _add_isolated_nodes(graph: LabelledGraph, labels: Labels, context: ParseContext) -> LabelledGraph:
    if len(labels) == len(graph.labels):
        return graph
    context.add_notice(f"added {len(labels) - len(graph.labels):,} nodes that have no edges")
    return graph.with_nodes(labels)


def add_observed_nodes(
    graph: LabelledGraph, sample: SpinSample, has_formula: bool, context: ParseContext
) -> LabelledGraph:
    """Add the nodes of ``sample`` that have no edges to ``graph``, because they affect the estimate of h."""
    spin_count = sample.spins.shape[1]
    if graph.has_all_nodes or spin_count <= len(graph.labels):
        return graph
    if sample.ids is None:
        base = context.options.index_base
        return graph if base is None else _add_isolated_nodes(graph, range(base, base + spin_count), context)
    if (find_indices(graph.labels, sample.ids) < 0).any():
        return graph
    extra_nodes = [sample.ids[index] for index in np.flatnonzero(find_indices(sample.ids, graph.labels) < 0).tolist()]
    has_integer_labels = is_ascending(graph.labels)
    for node in extra_nodes:
        if normalize_spelling(node) in _SUMMARY_ROW_LABELS:
            raise InputError(f"{node!r} is not in the graph, and appears to be a summary row; delete it")
        if isinstance(node, int) != has_integer_labels and (has_integer_labels or not any(map(_is_int, graph.labels))):
            raise InputError(
                f"the node {node!r} is not in the graph, and its type differs from that of the graph's nodes "
                f"({format_truncated_list(graph.labels, 3)})"
            )
    labels = [*graph.labels, *extra_nodes]
    if has_integer_labels and not has_formula:
        labels = [labels[index] for index in argsort_integer_labels(labels).tolist()]
    return _add_isolated_nodes(graph, labels, context)


def _is_int(label: Hashable) -> bool:
    return isinstance(label, int)


def get_node_indices(
    graph: LabelledGraph, ids: Labels | None, value_count: int, value_name: str, *, are_columns: bool = False
) -> Array | None:
    """Return the index of each node in ``ids``, or None if the values are matched by position."""
    indices = None
    if ids is not None:
        nodes = graph.get_matching_labels(ids)
        try:
            indices = join_columns(nodes, ids, value_name) if are_columns else join_labels(nodes, ids, value_name)
        except InputError as error:
            if len(ids) != len(nodes):
                raise
            raise InputError(f"{error}. If the values are in node order, pass --id-column {BY_POSITION}") from None
    if indices is None:
        _require_one_per_node(graph, value_count, value_name)
        graph.require_unambiguous_order()
    return indices


def _require_one_per_node(graph: LabelledGraph, value_count: int, value_name: str) -> None:
    n = len(graph.labels)
    if value_count == n:
        return
    sentences = [f"there are {value_count:,} {value_name}s, but the graph has {n:,} nodes"]
    if value_count < n:
        sentences.append("Write NA for each missing value")
    if value_count == n + 1:
        sentences.append("If the first row is a header, pass --spins-header")
    if value_count > n and not graph.has_all_nodes:
        sentences.append("If some nodes have no edges, give a table with the nodes' ids, or pass --index-base 0 or 1")
    raise InputError(". ".join(sentences))


def align_sample(sample: SpinSample, graph: LabelledGraph, context: ParseContext) -> SpinSample:
    """Return ``sample`` in the node order of ``graph``."""
    indices = get_node_indices(graph, sample.ids, sample.spins.shape[1], "spin", are_columns=sample.has_column_ids)
    if sample.has_column_ids and (sample.ids is None or sample.ids is not graph.labels):
        name_list = "" if sample.ids is None else f" {format_truncated_list(sample.ids, 3)}"
        join_description = "joined to the nodes by name" if indices is not None else "taken in the order of the nodes"
        context.add_summary(f"Columns:{name_list} {join_description}.")
    return sample if indices is None else select_sample_nodes(sample, indices)


def select_sample_nodes(sample: SpinSample, indices: Array) -> SpinSample:
    covariates = {name: values[indices] for name, values in sample.covariates.items()}
    return replace(
        sample, spins=sample.spins[:, indices], is_dropped=sample.is_dropped[indices], ids=None, covariates=covariates
    )

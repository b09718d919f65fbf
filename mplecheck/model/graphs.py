"""Graphs with edge attributes: networkx objects, and files that are parsed into them."""

import numbers
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.edge_list import DirectedEdgeList, OptionRequiredError
from mplecheck.model.labels import Labels, get_index_base, is_ascending
from mplecheck.model.values import Array

NO_WEIGHT = "none"
WEIGHT_NAMES = ("weight", "weights", "w", "j", "jij", "coupling", "couplings", "strength")
_ID_ATTRIBUTE_NAMES = ("id", "key")


def is_graph(value: Any) -> bool:
    return hasattr(value, "adj") and hasattr(value, "nodes")


def normalize_name(name: Hashable) -> str:
    """Return the column or attribute ``name`` casefolded, without white space, dots and underscores."""
    return re.sub(r"[\s_.]", "", str(name).casefold())


def has_ambiguous_order(nodes: Labels) -> bool:
    """Return whether ``nodes`` is an unsorted permutation of 0 … n−1 or 1 … n, and so resembles array indices."""
    return get_index_base(nodes) is not None and not is_ascending(nodes)


def get_ordered_nodes(graph: Any, order: str | None) -> Labels:
    """Return the nodes of ``graph`` in spin order."""
    nodes = list(graph)
    if order == "sorted":
        try:
            return sorted(nodes)
        except TypeError:
            raise InputError(
                "order='sorted' needs comparable nodes, but the graph's nodes have mixed types: "
                f"{format_truncated_list(nodes)}"
            ) from None
    if order not in (None, "graph"):
        raise InputError(f"order must be 'sorted' or 'graph', not {order!r}")
    if order is None and has_ambiguous_order(nodes):
        raise InputError(
            f"the graph's node order is {format_truncated_list(nodes)}, so an unlabelled array of spins is ambiguous. "
            "Pass order='sorted' if the spins are in ascending node order, or order='graph' if they follow list(graph)"
        )
    return nodes


def build_edge_list(
    graph: Any, nodes: Labels, weight: str | None, format_name: str = "networkx graph"
) -> DirectedEdgeList:
    """Return the edge list of the networkx ``graph``, with its nodes ordered as in ``nodes``."""
    if not len(nodes):
        raise InputError("the graph has no nodes")
    index_by_node = {node: index for index, node in enumerate(nodes)}
    edges = list(graph.edges(data=True))
    endpoints = np.array([(index_by_node[u], index_by_node[v]) for u, v, _ in edges], dtype=np.int64).reshape(-1, 2)
    attributes = [edge_data for _, _, edge_data in edges]
    key = select_weight_attribute(attributes, weight)
    return DirectedEdgeList(
        format=format_name,
        labels=nodes,
        sources=endpoints[:, 0],
        targets=endpoints[:, 1],
        weights=None if key is None else _collect_edge_weights(edges, key),
        weight_source=f"weights from the attribute {key!r}",
        is_directed=graph.is_directed(),
    )


def collect_node_attributes(nodes: Sequence[Mapping[Any, Any]]) -> dict[str, list[Any]]:
    return {str(name): [node_data.get(name) for node_data in nodes] for name in _collect_keys(nodes)}


def _collect_keys(records: Iterable[Mapping[Any, Any]]) -> list[Any]:
    return list(dict.fromkeys(key for record in records for key in record))


def select_weight_attribute(edges: Sequence[Mapping[Any, Any]], weight: str | None) -> Any:
    """Return the coupling attribute: ``weight`` if set, else the one in ``WEIGHT_NAMES``, or None for unit weights."""
    if weight == NO_WEIGHT:
        return None
    keys = _collect_keys(edges)
    if weight is not None:
        if edges and weight not in keys:
            raise InputError(
                f"no edge has the attribute {weight!r}; the edges have {format_truncated_list(keys) or 'none'}"
            )
        return weight
    weight_keys = [key for key in keys if normalize_name(key) in WEIGHT_NAMES]
    if len(weight_keys) == 1:
        return weight_keys[0]
    non_id_keys = [key for key in keys if normalize_name(key) not in _ID_ATTRIBUTE_NAMES]
    candidate_keys = weight_keys or [
        key for key in non_id_keys if any(_is_number(edge_data.get(key)) for edge_data in edges)
    ]
    if candidate_keys:
        raise OptionRequiredError(
            f"the edges have the attributes {format_truncated_list(candidate_keys)}; pass --weight with the name of "
            "the coupling attribute, or --weight none"
        )
    return None


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        return re.fullmatch(r"[+-]?[\d.]+([eE][+-]?\d+)?", value) is not None
    return isinstance(value, numbers.Real)


def _collect_edge_weights(edges: Sequence[tuple[Any, Any, Mapping[Any, Any]]], key: Any) -> Array:
    weights = np.empty(len(edges))
    for edge_index, (u, v, edge_data) in enumerate(edges):
        try:
            weights[edge_index] = float(edge_data[key])
        except KeyError, TypeError, ValueError, OverflowError:
            raise OptionRequiredError(
                f"the edge ({u!r}, {v!r}) has no numeric attribute {key!r}; set it, or pass --weight none for unit "
                "couplings"
            ) from None
    return weights

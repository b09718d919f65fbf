"""Format detection, and conversion of a coupling file or object to a labelled graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import COUPLING, Array, Model
from mplecheck.model.edge_list import DirectedEdgeList, EdgeMergeRules, build_coupling_matrix
from mplecheck.model.graphs import NO_WEIGHT, build_edge_list, collect_node_attributes, has_ambiguous_order, is_graph
from mplecheck.model.labels import Labels, find_indices, get_index_base, is_ascending, is_default_index, to_labels
from mplecheck.model.layout import to_array
from mplecheck.readers.context import ParseContext
from mplecheck.readers.diagonal import LocalFields, apply_diagonal_option
from mplecheck.readers.files import InputFile, is_path, read_file
from mplecheck.readers.formats import binary, coordinate_lists, graph_markup, pajek, spatial
from mplecheck.readers.formats.delimited import parse_table, read_table
from mplecheck.readers.tables.conversion import to_table
from mplecheck.readers.tables.coupling_tables import parse_coupling_table, strip_networkx_dicts
from mplecheck.readers.tables.edge_lists import argsort_integer_labels, is_integer_label
from mplecheck.readers.tables.matrix_tables import convert_array_to_edges

_ORDER_HINT = "pass --order sorted, or --order graph for the order in the input"


@dataclass(frozen=True, kw_only=True)
class LabelledGraph:
    """Couplings with node metadata. Fields that ``DirectedEdgeList`` also has mean the same here."""

    terms: Mapping[str, sparse.csr_array]
    labels: Labels
    is_labelled: bool = True
    has_all_nodes: bool = True
    attributes: Mapping[str, list[Any]] = field(default_factory=dict)
    aliases: Labels = ()
    id_column_name: str | None = None
    order_error_message: str | None = None
    """The error message for a join by position, or None if the node order is unambiguous."""
    fields: LocalFields = field(default_factory=LocalFields)
    coordinates: Array | None = None

    @classmethod
    def without_edges(cls, labels: Labels, *, is_labelled: bool) -> Self:
        n = len(labels)
        return cls(terms={COUPLING: sparse.csr_array((n, n))}, labels=labels, is_labelled=is_labelled)

    def get_matching_labels(self, names: Labels) -> Labels:
        """Return the node labels that best match ``names``: labels, aliases, or 0- or 1-based row numbers."""
        labels = self.labels
        if not self.is_labelled:
            base = 0 if find_indices([0], names)[0] >= 0 else 1
            labels = range(base, base + len(labels))
        # If labels and aliases are both consecutive, a row-number column could match the wrong one.
        if not self.aliases or None not in (get_index_base(labels), get_index_base(self.aliases)):
            return labels
        return max(labels, self.aliases, key=lambda nodes: np.count_nonzero(find_indices(nodes, names) >= 0))

    def require_unambiguous_order(self) -> None:
        if self.order_error_message is not None:
            raise InputError(self.order_error_message)

    def with_nodes(self, labels: Labels) -> Self:
        """Return the graph on ``labels``, which may reorder nodes, omit nodes, or add isolated nodes."""
        return self.select_nodes(labels, find_indices(labels, self.labels))

    def select_nodes(self, labels: Labels, old_indices: Array) -> Self:
        """Return the graph on ``labels``, given each node's current index in ``old_indices``, or −1 if it is new."""
        kept_indices = np.flatnonzero(old_indices >= 0)
        selection = sparse.csr_array(
            (np.ones(len(kept_indices)), (kept_indices, old_indices[kept_indices])),
            shape=(len(labels), len(self.labels)),
        )

        def reindex_values(values: Any) -> list[Any]:
            return [values[index] if index >= 0 else None for index in old_indices.tolist()]

        return replace(
            self,
            terms={name: (selection @ J @ selection.T).tocsr().sorted_indices() for name, J in self.terms.items()},
            labels=labels,
            attributes={name: reindex_values(values) for name, values in self.attributes.items()},
            aliases=reindex_values(self.aliases) if self.aliases else (),
            fields=self.fields.select_nodes(selection),
            coordinates=None if self.coordinates is None else self.coordinates[old_indices],
        )


def read_graph(source: Any, context: ParseContext) -> LabelledGraph:
    if isinstance(source, Model | dict) and not sparse.issparse(source):
        return _convert_model_to_graph(source if isinstance(source, Model) else Model(source), context)
    edges = _read_file_edges(read_file(source), context) if is_path(source) else _read_object_edges(source, context)
    if context.options.weight == NO_WEIGHT:
        context.mark_used("weight")
        edges = _drop_weights(edges)
    context.mark_used("symmetrize", "repeats")
    J, fields = apply_diagonal_option(
        edges, build_coupling_matrix(edges, _build_merge_rules(edges, context), context.log), context
    )
    graph = LabelledGraph(
        terms={COUPLING: J},
        labels=edges.labels,
        is_labelled=edges.is_labelled,
        has_all_nodes=edges.has_all_nodes,
        attributes=edges.attributes,
        aliases=edges.aliases,
        id_column_name=edges.id_column_name,
        fields=fields,
    )
    return _order_nodes(graph, edges.sorts_numeric_labels, context)


def _convert_model_to_graph(model: Model, context: ParseContext) -> LabelledGraph:
    if len(model.formula) or model.covariate_names:
        raise InputError(
            f"a Model passed as couplings must have no clauses or covariates, but got {model!r}; pass them separately"
        )
    context.log.add_couplings_summary(f"Couplings: {model!r}.")
    return LabelledGraph(
        terms=model.terms, labels=model.labels, is_labelled=model.is_labelled, coordinates=model.coordinates
    )


def _read_file_edges(file: InputFile, context: ParseContext) -> DirectedEdgeList:
    if binary.is_array(file):
        return convert_array_to_edges(binary.load_array(file), "an array", base=1 if file.suffix == ".mat" else 0)
    if binary.is_image(file):
        raise InputError("the file is an image; if it contains the spins, pass it as --spins with --lattice grid")
    if binary.is_spreadsheet(file):
        return parse_coupling_table(read_table(file, context), context)
    text, format_option = file.text, context.options.format
    if format_option == "auto":
        if graph_markup.is_graph_markup(text):
            return graph_markup.parse_graph_markup(text, context.get_string("weight"))
        if coordinate_lists.is_matrix_market(text):
            return coordinate_lists.parse_matrix_market(text)
        if coordinate_lists.is_dimacs(text):
            return coordinate_lists.parse_dimacs_graph(text)
        if pajek.is_pajek(text):
            return pajek.parse_pajek(text)
    suffix_format = {".gal": "gal", ".gwt": "gwt", ".kwt": "gwt"}.get(file.suffix)
    format_name = (suffix_format or spatial.detect_spatial_format(text)) if format_option == "auto" else format_option
    context.mark_used("format")
    if format_name == "gal":
        return spatial.parse_gal(text)
    if format_name == "gwt":
        return spatial.parse_gwt(text, context)
    return parse_coupling_table(parse_table(strip_networkx_dicts(text), context, file=file), context)


def _read_object_edges(source: Any, context: ParseContext) -> DirectedEdgeList:
    if is_graph(source):
        edges = build_edge_list(source, list(source), context.get_string("weight"))
        return replace(
            edges, attributes=collect_node_attributes([node_data for _, node_data in source.nodes(data=True)])
        )
    if sparse.issparse(source):
        return convert_array_to_edges(source, "a sparse matrix", base=0)
    if isinstance(source, pd.DataFrame):
        is_unlabelled = is_default_index(to_labels(source.columns)) and is_default_index(to_labels(source.index))
        if not is_unlabelled:
            return parse_coupling_table(to_table(source), context)
    array = to_array(source, "coupling")
    if array.ndim == 2 and array.shape[0] == array.shape[1] and context.options.format == "auto":
        return convert_array_to_edges(array, "an array", base=0)
    return parse_coupling_table(to_table(source), context)


def _drop_weights(edges: DirectedEdgeList) -> DirectedEdgeList:
    """Return an unweighted edge for each nonzero entry of ``edges``."""
    if edges.weights is None or not np.isfinite(edges.weights).all():
        return edges
    kept_indices = np.flatnonzero(edges.weights)
    get_original_line = edges.get_line_number
    get_line_number = (
        None if get_original_line is None else lambda entry_index: get_original_line(int(kept_indices[entry_index]))
    )
    return replace(
        edges,
        sources=edges.sources[kept_indices],
        targets=edges.targets[kept_indices],
        weights=None,
        get_line_number=get_line_number,
    )


def _build_merge_rules(edges: DirectedEdgeList, context: ParseContext) -> EdgeMergeRules:
    rules = EdgeMergeRules(context.options.symmetrize, context.options.repeats)
    if edges.energy_domain is None:
        return rules
    # The terms of an energy are summed, regardless of the direction of a pair.
    return EdgeMergeRules(*("sum" if rule == "refuse" else rule for rule in (rules.symmetrize, rules.repeats)))


def _order_nodes(graph: LabelledGraph, sorts_numeric_labels: bool, context: ParseContext) -> LabelledGraph:
    """Return ``graph`` with its nodes in the order that formula variables and unlabelled spins follow."""
    if not graph.is_labelled or isinstance(graph.labels, range):
        if graph.is_labelled and context.options.order == "sorted":
            context.mark_used("order")
        return graph
    order = context.get_string("order")
    has_integer_labels = is_ascending(graph.labels) or all(map(is_integer_label, graph.labels))
    if order is None and sorts_numeric_labels and has_integer_labels:
        order = "sorted"
    if order == "sorted":
        sort_indices = (
            argsort_integer_labels(graph.labels)
            if has_integer_labels
            else np.argsort([str(label) for label in graph.labels])
        )
        return graph.with_nodes([graph.labels[index] for index in sort_indices.tolist()])
    if order == "graph" and has_integer_labels and not graph.has_all_nodes:
        raise InputError(
            "--order graph does not apply: the integer nodes of an edge list are always in ascending order"
        )
    if order is None and not graph.has_all_nodes and not has_integer_labels:
        message = "the edge list has text labels, which define no node order; label each spin with its node, or"
        return replace(graph, order_error_message=f"{message} {_ORDER_HINT}")
    if order is None and has_ambiguous_order(graph.labels):
        message = (
            f"the graph's node order is {format_truncated_list(graph.labels)}, so matching by position is ambiguous;"
        )
        return replace(graph, order_error_message=f"{message} {_ORDER_HINT}")
    return graph

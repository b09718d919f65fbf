"""Spin layouts in files and objects: a vector, a node table, or samples in rows or in columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import Array
from mplecheck.model.graphs import collect_node_attributes, is_graph, normalize_name
from mplecheck.model.labels import Labels, find_indices, get_index_base, is_ascending, is_default_index, to_label
from mplecheck.readers.context import ParseContext, is_name_list
from mplecheck.readers.files import is_path, read_file
from mplecheck.readers.formats import binary, graph_markup
from mplecheck.readers.formats.delimited import parse_table, read_table
from mplecheck.readers.graphs import LabelledGraph
from mplecheck.readers.tables import node_tables
from mplecheck.readers.tables.cells import is_missing, is_text, to_level
from mplecheck.readers.tables.conversion import to_table
from mplecheck.readers.tables.headers import apply_table_filters, is_id_name, resolve_header
from mplecheck.readers.tables.node_tables import BY_POSITION
from mplecheck.readers.tables.spin_encoding import TooManyLevelsError, to_spins
from mplecheck.readers.tables.table import TypedTable

_COUNT_COLUMN_NAMES = ("numoccurrences", "count", "counts", "freq", "frequency")
_METADATA_COLUMN_NAMES = ("energy", "chainbreakfraction")
"""The columns that dimod stores with each sample."""
_MAX_KEY_COLUMN_COUNT = 50
"""The number of columns that are searched for node labels."""
_PACKED_SPINS_PATTERN = re.compile(r"\s*(?:[01]{3,}\s*\n\s*)*+(?:[01]{3,}\s*)?|\s*(?:[+-]{3,}\s*)++")
"""Rows of spins without a delimiter, such as 0110."""


@dataclass(frozen=True, kw_only=True)
class SpinSample:
    """Spins that are not yet joined to a graph."""

    spins: Array
    """(samples, nodes) int8 values."""
    is_dropped: Array
    """A mask of the nodes that are not part of the system."""
    ids: Labels | None = None
    """The node labels, or None if the spins are matched to the nodes by position."""
    has_column_ids: bool = False
    counts: Array | None = None
    covariates: Mapping[str, Any] = field(default_factory=dict)


def read_spin_table(source: Any, context: ParseContext) -> TypedTable:
    """Read ``source`` as a table. For a graph, the nodes are the row names and the attributes are the columns."""
    if is_graph(source):
        return build_attribute_table(
            list(source), collect_node_attributes([node_data for _, node_data in source.nodes(data=True)])
        )
    if not is_path(source):
        return to_table(source)
    file = read_file(source)
    if binary.is_array(file):
        return to_table(binary.load_array(file))
    if binary.is_image(file):
        if context.options.lattice != "grid":
            raise InputError("the file is an image; pass --lattice grid, and no --couplings, to read it as a raster")
        context.add_summary("Image: each pixel's value is its brightness, and a transparent pixel is missing.")
        return to_table(binary.read_image_brightness(file))
    if binary.is_spreadsheet(file):
        return read_table(file, context)
    if graph_markup.is_graph_markup(file.text):
        edges = graph_markup.parse_graph_markup(file.text, "none")
        return build_attribute_table(edges.labels, edges.attributes)
    if context.options.threshold is None and _PACKED_SPINS_PATTERN.fullmatch(file.text):
        return parse_table("\n".join(map(" ".join, file.text.split("\n"))), context)
    return read_table(file, context)


def build_attribute_table(nodes: Labels, attributes: Mapping[str, list[Any]]) -> TypedTable:
    if not attributes:
        raise InputError("the graph's nodes have no attributes")
    cells = {name: [_to_scalar(value) for value in values] for name, values in attributes.items()}
    index = pd.Index(list(nodes), dtype=object, tupleize_cols=False)
    return to_table(pd.DataFrame(cells, index=index, dtype=object))


def _to_scalar(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict | set | np.ndarray) else value


def parse_sample(table: TypedTable, graph: LabelledGraph | None, context: ParseContext) -> SpinSample:
    """Parse the spins in ``table``. If ``graph`` is None, the table must contain samples, not node records."""
    table, excluded_columns = apply_table_filters(resolve_header(table, graph, context), context)
    if context.options.transpose:
        return _parse_column_samples(table, excluded_columns, graph, context)
    if graph is not None and _has_nodes_in_rows(table, excluded_columns, graph, context):
        return parse_node_table(table, excluded_columns, graph, context, context.get_string("id_column"))
    return _parse_row_samples(table, excluded_columns, graph, context)


def _has_nodes_in_rows(
    table: TypedTable, excluded_columns: list[int], graph: LabelledGraph, context: ParseContext
) -> bool:
    """Return whether each row is a node, judging by the options, then the axis with node labels, then the shape."""
    options, n = context.options, len(graph.labels)
    if options.counts is not None or options.isolated:
        return False
    has_covariates = is_name_list(options.covariates) and options.covariate_file is None and not graph.attributes
    if options.column is not None or options.id_column not in (None, BY_POSITION) or has_covariates:
        return True
    header_has_nodes = 2 * _get_node_column_mask(table, graph).sum() > max(n, 2)
    # The default header 0, 1, 2, … matches 0-based nodes regardless of what the columns contain.
    header = [to_label(name) for name in (table.names or [])[1 if table.has_row_names else 0 :]]
    if header_has_nodes and not is_default_index(header):
        return False
    spin_count = len(_find_spin_columns(table, excluded_columns, graph))
    if table.width > 1 and any(
        _is_node_column(table, index, graph, spin_count)
        for index in table.get_other_columns(excluded_columns)[:_MAX_KEY_COLUMN_COUNT]
    ):
        return True
    if spin_count == n or header_has_nodes:
        return False
    is_too_narrow = spin_count == 1 or spin_count < n <= len(table)
    return is_too_narrow or (table.names is not None and len(table) == n)


def _is_node_column(table: TypedTable, column_index: int, graph: LabelledGraph, spin_count: int) -> bool:
    """Return whether the column contains node labels, and not spins or the ids of samples of ``spin_count`` spins."""
    n = len(graph.labels)
    if 2 * len(table) <= n or not node_tables.is_key_candidate(table.select_columns([column_index])):
        return False
    ids = table.get_labels(column_index)
    if n <= 2 and set(ids) <= {-1, 0, 1}:
        return False
    if not node_tables.contains_all_nodes(ids, graph):
        # This may be a node table with missing rows, which the join will report.
        matched_count = int(np.count_nonzero(find_indices(graph.get_matching_labels(ids), ids) >= 0))
        return column_index == 0 and table.width < n and matched_count > max(2, n / 2)
    if get_index_base(ids) is None:
        return get_index_base(graph.labels) is None or spin_count <= n
    # The sequence 1, 2, 3, … may also be sample numbers.
    if len(ids) == n and not is_ascending(ids):
        return True
    return spin_count <= n and column_index in _find_spin_columns(table, [], graph)


def _get_node_column_mask(table: TypedTable, graph: LabelledGraph | None) -> Array:
    """Return a mask of the columns whose name is a node label."""
    if graph is None or table.names is None:
        return np.zeros(table.width, dtype=bool)
    names = [to_label(name) for name in table.names]
    return np.asarray(find_indices(names, graph.get_matching_labels(names)) >= 0)


def _find_spin_columns(table: TypedTable, excluded_columns: list[int], graph: LabelledGraph | None) -> list[int]:
    """Return the columns that no option or name assigns another role, assuming that each row is a sample."""
    if table.names is None:
        return [index for index in range(table.width) if index not in excluded_columns]
    is_node = _get_node_column_mask(table, graph)
    return [
        index
        for index in table.get_other_columns(excluded_columns)
        if is_node[index] or not _is_metadata_column(table, index)
    ]


def _is_metadata_column(table: TypedTable, column_index: int) -> bool:
    name = (table.names or [])[column_index]
    if column_index == 0 and table.has_row_names:
        return True
    # A column with valid spin values is not excluded by its name alone.
    has_metadata_name = normalize_name(name) in _METADATA_COLUMN_NAMES or is_id_name(name)
    return _is_count_column(table, column_index) or (has_metadata_name and not _is_spin_candidate(table, column_index))


def _is_count_column(table: TypedTable, column_index: int) -> bool:
    """Return whether the column has a count name and count values: all 1 is valid, but 0s and 1s are spins."""
    if table.names is None or normalize_name(table.names[column_index]) not in _COUNT_COLUMN_NAMES:
        return False
    return table.select_columns([column_index]).get_unique_values() == [1] or not _is_spin_candidate(
        table, column_index
    )


def _is_spin_candidate(table: TypedTable, column_index: int) -> bool:
    levels = {
        to_level(value) for value in table.select_columns([column_index]).get_unique_values() if not is_missing(value)
    }
    return len(levels) <= 2 < len(table) and (levels <= {-1, 0, 1} or all(map(is_text, levels)))


def parse_node_table(
    table: TypedTable, excluded_columns: list[int], graph: LabelledGraph, context: ParseContext, id_column: str | None
) -> SpinSample:
    selected_columns = node_tables.get_selected_column(table, context)
    covariate_columns = node_tables.get_covariate_columns(table, context)
    excluded_columns = [*excluded_columns, *selected_columns, *covariate_columns]
    has_single_candidate = (
        len([index for index in table.get_other_columns(excluded_columns) if index > 0 or not table.has_row_names]) == 1
    )
    if has_single_candidate and not selected_columns:
        selected_columns = [node_tables.infer_spin_column(table, excluded_columns)]
    key_column, ids = node_tables.find_node_ids(
        table, graph, [*excluded_columns, *selected_columns], id_column, context
    )
    [column_index] = selected_columns or [
        node_tables.infer_spin_column(
            table, excluded_columns if key_column is None else [*excluded_columns, key_column]
        )
    ]
    if key_column is None:
        context.add_summary(
            f"Spins: column {table.get_column_name(column_index)}, with {len(table):,} rows in the order of the nodes."
        )
    else:
        key_description = (
            "the rows' names"
            if key_column == 0 and table.has_row_names
            else f"column {table.get_column_name(key_column)}"
        )
        context.add_summary(
            f"Spins: column {table.get_column_name(column_index)}, joined to the nodes by {key_description}."
        )
    return parse_spin_column(table, column_index, covariate_columns, ids, context)


def parse_spin_column(
    table: TypedTable, column_index: int, covariate_columns: list[int], ids: Labels | None, context: ParseContext
) -> SpinSample:
    if column_index in covariate_columns:
        raise InputError(
            f"the column {table.get_column_name(column_index)!r} is the spin column, so it cannot be a covariate"
        )
    encoded = to_spins(table.select_columns([column_index]), context)
    covariate_values = node_tables.parse_covariates(table, covariate_columns, context)
    return SpinSample(spins=encoded.spins.T, is_dropped=encoded.is_dropped[:, 0], ids=ids, covariates=covariate_values)


def _parse_column_samples(
    table: TypedTable, excluded_columns: list[int], graph: LabelledGraph | None, context: ParseContext
) -> SpinSample:
    context.mark_used("transpose")
    column_name = context.get_string("id_column")
    if graph is not None:
        key_column, ids = node_tables.find_node_ids(table, graph, excluded_columns, column_name, context)
    else:
        key_column = table.get_column_index(column_name) if column_name not in (None, BY_POSITION) else None
        key_column = (
            0
            if key_column is None and table.names and (table.has_row_names or is_id_name(table.names[0]))
            else key_column
        )
        ids = None if key_column is None else table.get_labels(key_column)
    non_spin_columns = [
        *excluded_columns,
        *([] if key_column is None else [key_column]),
        *([0] if table.has_row_names else []),
    ]
    encoded = to_spins(table.select_columns(table.get_other_columns(non_spin_columns)), context)
    join_description = "in the order of the nodes" if ids is None else "joined to the nodes by name"
    context.add_summary(
        f"Spins: {encoded.spins.shape[1]:,} samples of {len(table):,}, one in each column, rows {join_description}."
    )
    return SpinSample(spins=encoded.spins.T, is_dropped=np.asarray(encoded.is_dropped.any(axis=1)), ids=ids)


def _parse_row_samples(
    table: TypedTable, excluded_columns: list[int], graph: LabelledGraph | None, context: ParseContext
) -> SpinSample:
    count_column = _find_count_column(table, excluded_columns, graph, context)
    counts = None if count_column is None else table.select_columns([count_column]).to_numbers()[:, 0]
    columns = _find_spin_columns(
        table, excluded_columns if count_column is None else [*excluded_columns, count_column], graph
    )
    if graph is not None:
        columns = _drop_non_node_columns(table, columns, graph, context)
    if not columns:
        raise InputError(f"the table has no spin columns: all {table.width} columns are excluded or have other roles")
    ids = None if table.names is None else [to_label(table.names[index]) for index in columns]
    if context.options.id_column == BY_POSITION or (ids is not None and _is_default_header(ids, graph)):
        context.mark_used("id_column")
        ids = None
    if graph is not None and ids is None:
        _require_width(table, len(columns), graph, context)
    size_description = f"{len(table):,} samples"
    if count_column is not None:
        size_description = f"{len(table):,} rows, counted by column {table.get_column_name(count_column)},"
    context.add_summary(f"Spins: {size_description} of {len(columns):,}, one in each row.")
    try:
        encoded = to_spins(table.select_columns(columns), context, counts)
    except TooManyLevelsError as error:
        raise InputError(f"{error}. If a column is not spins, pass --counts COLUMN or --ignore COLUMNS") from None
    return SpinSample(
        spins=encoded.spins,
        is_dropped=np.asarray(encoded.is_dropped.any(axis=0)),
        ids=ids,
        has_column_ids=True,
        counts=counts,
    )


def _is_default_header(names: Labels, graph: LabelledGraph | None) -> bool:
    """Return whether ``names`` is the default header of pandas, which is 0-based regardless of the node labels."""
    if graph is None or not is_default_index(names):
        return graph is None and is_default_index(names)
    return len(names) == len(graph.labels) and not (graph.is_labelled and get_index_base(graph.labels) == 0)


def _find_count_column(
    table: TypedTable, excluded_columns: list[int], graph: LabelledGraph | None, context: ParseContext
) -> int | None:
    column_name = context.get_string("counts")
    if column_name is not None:
        return table.get_column_index(column_name)
    is_node = _get_node_column_mask(table, graph)
    candidate_columns = [
        index
        for index in range(table.width)
        if _is_count_column(table, index) and index not in excluded_columns and not is_node[index]
    ]
    if len(candidate_columns) > 1:
        raise InputError(
            "the count column is ambiguous among "
            f"{format_truncated_list(map(table.get_column_name, candidate_columns))}; pass --counts"
        )
    return candidate_columns[0] if candidate_columns else None


def _drop_non_node_columns(
    table: TypedTable, columns: list[int], graph: LabelledGraph, context: ParseContext
) -> list[int]:
    """Return the node ``columns``. Raise InputError if another column may be counts or an isolated node."""
    is_node = _get_node_column_mask(table, graph)
    n = len(graph.labels)
    if table.names is None or len(columns) <= n:
        return columns
    if not graph.has_all_nodes:
        for name in context.get_names("isolated"):
            is_node[table.get_column_index(name)] = True
        if is_ascending(graph.labels):
            is_node |= [isinstance(to_label(name), int) for name in table.names]
    if is_node.sum() < n:
        _require_width(table, len(columns), graph, context)
        return columns
    non_spin_columns = [index for index in columns if not is_node[index]]
    for column_index in non_spin_columns:
        hints = _format_role_hints(table, column_index, graph, context)
        if hints:
            name = table.get_column_name(column_index)
            raise InputError(f"the column {name!r} is not a node; pass --ignore {name} to exclude it, or {hints}")
    if non_spin_columns:
        context.add_notice(
            f"ignored the non-node columns {format_truncated_list(map(table.get_column_name, non_spin_columns))}"
        )
    return [index for index in columns if is_node[index]]


def _format_role_hints(table: TypedTable, column_index: int, graph: LabelledGraph, context: ParseContext) -> str:
    name, hints = table.get_column_name(column_index), []
    integers = table.select_columns([column_index]).to_integers()
    if integers is not None and integers.min() >= 0 and context.options.counts is None:
        hints.append(f"--counts {name} if it contains the number of occurrences of each row")
    if (
        not graph.has_all_nodes
        and len(set(map(to_level, table.select_columns([column_index]).get_unique_values())) - {""}) <= 2
    ):
        hints.append(f"--isolated {name} if it is a node with no edges")
    return ", or ".join(hints)


def _require_width(table: TypedTable, spin_count: int, graph: LabelledGraph, context: ParseContext) -> None:
    n = len(graph.labels)
    if spin_count == n or (spin_count > n and context.options.index_base is not None and table.names is None):
        return
    hints = []
    if len(table) == n:
        hints.append("--transpose if each column is a sample")
    if spin_count > n:
        hints += ["--counts COLUMN for a column of occurrence counts", "--ignore COLUMNS for extra columns"]
    if spin_count > n and not graph.has_all_nodes and is_ascending(graph.labels):
        hints.append("--index-base 0 or 1 if some nodes have no edges")
    if len(table) >= n:
        hints.append("--column if there is a row for each node")
    message = f"with {len(table):,} rows, a sample has {spin_count:,} spins, but the graph has {n:,} nodes"
    raise InputError(f"{message}. Pass {'; '.join(hints)}" if hints else message)

"""Edge lists: tables with a row for each edge."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import Array
from mplecheck.model.edge_list import DirectedEdgeList
from mplecheck.model.graphs import NO_WEIGHT, WEIGHT_NAMES, normalize_name
from mplecheck.model.labels import IntegerLabels, Labels, get_index_base, is_ascending, to_label
from mplecheck.readers.context import ParseContext
from mplecheck.readers.files import check_node_count
from mplecheck.readers.tables.cells import MISSING_TOKENS, is_missing, is_number, is_text, normalize_spelling
from mplecheck.readers.tables.table import NUMERIC_CODE, TypedTable

_ENDPOINT_NAMES = [("i", "j"), ("u", "v"), ("row", "col"), ("row", "column"), ("ego", "alter"), ("sender", "receiver")]
_ENDPOINT_PREFIXES = [("source", "target"), ("from", "to"), ("src", "dst")]
_NUMBERED_ENDPOINT_NAMES = [(f"{stem}1", f"{stem}2") for stem in ("node", "id", "vertex")]
_WEIGHT_COLUMN_NAMES = (*WEIGHT_NAMES, "value")
_EDGE_ID_NAMES = ("id", "edgeid", "key")
_HEADER_HINT = "pass --header or --no-header"


def find_named_endpoints(names: Sequence[str]) -> list[int]:
    """Return the indices of the two ``names`` that denote edge endpoints, or an empty list."""
    normalized_names = [normalize_name(name) for name in names]
    for pair in _ENDPOINT_PREFIXES + _ENDPOINT_NAMES + _NUMBERED_ENDPOINT_NAMES:
        # Exact names take precedence, because i, j and J are three columns.
        for candidate_names in (list(names), normalized_names):
            if set(pair) <= set(candidate_names):
                return [candidate_names.index(name) for name in pair]
    for source_prefix, target_prefix in _ENDPOINT_PREFIXES:
        for name in normalized_names:
            target_name = target_prefix + name.removeprefix(source_prefix)
            if name.startswith(source_prefix) and target_name in normalized_names:
                return [normalized_names.index(name), normalized_names.index(target_name)]
    return []


def parse_edge_list(table: TypedTable, context: ParseContext) -> DirectedEdgeList:
    table = table.with_header(_has_header(table, context))
    if table.width < 2:
        raise InputError(
            f"{table.locate_row(0)}expected two nodes, but {str(table.to_label_array()[0, 0])[:40]!r} is one field"
        )
    if re.search(r"^%\s*bip\b", table.preamble, re.MULTILINE):
        raise InputError("a bipartite KONECT file numbers each side from 1; renumber one side")
    weight = context.get_string("weight")
    weight_columns = [] if weight in (None, NO_WEIGHT) else [table.get_column_index(str(weight))]
    endpoint_columns = _select_endpoint_columns(table, weight_columns, context)
    if set(weight_columns) & set(endpoint_columns):
        raise InputError(
            f"column {table.get_column_name(weight_columns[0])} is an endpoint column, so it cannot be the --weight"
        )
    if weight is None:
        weight_columns = _select_weight_column(table, endpoint_columns)
    endpoints = table.select_columns(endpoint_columns)
    labels, node_indices = factorize_nodes(endpoints)
    if context.options.format == "auto" and not isinstance(labels, range):
        _check_labels(labels, node_indices, endpoints)
    vartype = re.search(r"^#\s*vartype\s*[=:]\s*(SPIN|BINARY)", table.preamble, re.MULTILINE)
    return DirectedEdgeList(
        format="edge list",
        labels=labels,
        sources=node_indices[:, 0],
        targets=node_indices[:, 1],
        weights=table.select_columns(weight_columns).to_numbers()[:, 0] if weight_columns else None,
        weight_source=f"weights from column {table.get_column_name(weight_columns[0])}" if weight_columns else "",
        get_line_number=build_line_lookup(table),
        is_directed=_is_declared_directed(table),
        has_all_nodes=False,
        energy_domain=vartype and {"SPIN": "spins", "BINARY": "bits"}[vartype[1]],
    )


def build_line_lookup(table: TypedTable) -> Callable[[int], int] | None:
    return None if table.line_numbers is None else table.line_numbers.item


def _has_header(table: TypedTable, context: ParseContext) -> bool:
    first_row = table.first_row
    if first_row is None:
        return False
    context.mark_used("header")
    if context.options.header is not None:
        return context.options.header
    if not any(map(is_text, first_row)) and first_row[0]:
        _check_numeric_header(table, first_row, context)
        return False
    if table.has_short_first_row:  # R's header above row numbers, or an edge without its weight.
        return table.select_columns([0]).to_integers() is not None
    if not first_row[0]:
        return True
    has_unique_labels = not table.match_values(map(to_label, first_row[:2])).any()
    if has_unique_labels and find_named_endpoints(first_row):
        return True
    if any(map(is_number, first_row)):
        return False
    if any(
        table.select_columns([index]).has_numbers()
        for index, cell in enumerate(first_row[: table.width])
        if is_text(cell)
    ):
        return True
    if has_unique_labels and len(table):
        raise InputError(f"line {table.first_line_number}, {first_row[:2]}, may be a header or an edge; {_HEADER_HINT}")
    return False


def _check_numeric_header(table: TypedTable, first_row: list[str], context: ParseContext) -> None:
    """Warn or raise if the numeric ``first_row`` is 0, 1, …, which is also the default header of pandas."""
    if first_row != [str(index) for index in range(table.width)] or not len(table):
        return
    location = f"line {table.first_line_number}, {','.join(first_row)},"
    if table.width > 2:
        has_duplicate_edge = np.isin(table.values[:, :2], (0, 1)).all(axis=1).any()
        if (
            has_duplicate_edge
            or table.select_columns([2]).to_integers() is None
            or not table.select_columns([2]).match_values([2]).any()
        ):
            raise InputError(f"{location} may be an edge or the header that pandas writes; {_HEADER_HINT}")
    context.add_notice(f"parsed {location} as an edge; if it is the header that pandas writes, pass --header")


def _select_endpoint_columns(table: TypedTable, weight_columns: list[int], context: ParseContext) -> list[int]:
    if column_names := context.get_names("ends"):
        endpoint_columns = [table.get_column_index(name) for name in column_names]
        if len(set(endpoint_columns)) != 2 or len(endpoint_columns) != 2:
            raise InputError(f"--ends must name two columns, not {format_truncated_list(column_names)}")
        return endpoint_columns
    if endpoint_columns := find_named_endpoints(table.names or []):
        return endpoint_columns
    candidate_columns = [index for index in table.get_other_columns(weight_columns) if not _is_id_column(table, index)]
    if len(candidate_columns) > 2:
        candidate_columns = [
            index
            for index in candidate_columns
            if not table.names or normalize_name(table.names[index]) not in _WEIGHT_COLUMN_NAMES
        ]
    if len(candidate_columns) < 2:
        raise InputError(f"{table.locate_row(0)}an edge needs two nodes; pass --ends with the two endpoint columns")
    if len(candidate_columns) > 2 and _has_ambiguous_endpoints(table, candidate_columns):
        raise InputError(
            "the endpoint columns are ambiguous among "
            f"{format_truncated_list(map(table.get_column_name, candidate_columns))}. Pass --ends with their names or "
            "numbers, as in --ends "
            f"{table.get_column_name(candidate_columns[0])},{table.get_column_name(candidate_columns[1])}"
        )
    return candidate_columns[:2]


def _is_id_column(table: TypedTable, column_index: int) -> bool:
    if column_index == 0 and table.has_row_names:
        return True
    return table.names is not None and table.width > 2 and normalize_name(table.names[column_index]) in _EDGE_ID_NAMES


def _has_ambiguous_endpoints(table: TypedTable, candidate_columns: list[int]) -> bool:
    """Return whether the values contradict the convention that the first two candidates are the endpoints.

    The values are never used to select other columns.
    """
    first_column, second_column = (table.select_columns([index]) for index in candidate_columns[:2])
    if table.names is None and _is_row_number_column(first_column, second_column):
        third_column = table.select_columns([candidate_columns[2]])
        levels = third_column.get_unique_values()
        return len(levels) > 2 and all(
            isinstance(cell, str) or (isinstance(cell, int) and cell >= 0) for cell in levels
        )
    if table.names is None:
        return False
    candidate_columns = [
        index
        for index in candidate_columns
        if index in candidate_columns[:2] or not table.select_columns([index]).has_fractions()
    ]
    if len(candidate_columns) == 2 and not first_column.has_fractions() and not second_column.has_fractions():
        return False
    first_nodes, second_nodes = set(first_column.get_unique_values()), set(second_column.get_unique_values())
    shared_count = len(first_nodes & second_nodes)
    other_label_sets = [set(table.select_columns([index]).get_unique_values()) for index in candidate_columns[2:]]
    has_larger_overlap = (len(labels & (first_nodes | second_nodes)) > shared_count for labels in other_label_sets)
    return not shared_count or _is_row_number_column(first_column, second_column) or any(has_larger_overlap)


def _is_row_number_column(column: TypedTable, next_column: TypedTable) -> bool:
    integers = column.to_integers()
    if integers is None or len(integers) < 3 or get_index_base(integers[:, 0]) is None:
        return False
    # The first column of a path or a ring is also consecutive.
    return bool(np.count_nonzero(next_column.values != integers + 1) > 1)


def _select_weight_column(table: TypedTable, endpoint_columns: list[int]) -> list[int]:
    """Return, in a list, the column with a weight name, or the third of three unnamed columns."""
    other_columns = [index for index in table.get_other_columns(endpoint_columns) if not _is_id_column(table, index)]
    if table.names is not None:
        named_columns = [index for index in other_columns if normalize_name(table.names[index]) in _WEIGHT_COLUMN_NAMES]
        if len(named_columns) == 1:
            return named_columns
        other_columns = named_columns or [
            index for index in other_columns if _is_weight_candidate(table.select_columns([index]))
        ]
    elif (
        len(other_columns) == 1
        and other_columns[0] > max(endpoint_columns)
        and table.select_columns(other_columns).has_numbers()
    ):
        return other_columns
    if other_columns:
        raise InputError(
            f"{table.locate_row(0)}the weight column is ambiguous (candidates: "
            f"{format_truncated_list(map(table.get_column_name, other_columns))}). Pass --weight with its name or "
            "number, or --weight none. If the table is a matrix, it is not square"
        )
    return []


def _is_weight_candidate(column: TypedTable) -> bool:
    return column.has_numbers() or any(re.match(r"\W*\d|[+\-−]$", str(token)) for token in column.get_used_tokens())


def _is_declared_directed(table: TypedTable) -> bool:
    if re.search(r"\b(?<!non-)(asym|directed)\b", table.preamble, re.IGNORECASE):
        return True
    types = table.select_columns(
        [index for index, name in enumerate(table.names or []) if normalize_name(name) == "type"]
    )
    return any(str(token).casefold() == "directed" for token in types.get_used_tokens())


def factorize_nodes(endpoints: TypedTable) -> tuple[Labels, Array]:
    """Return the labels and each cell's label index. Labels ascend if all are integers, else keep file order."""
    integers = endpoints.to_integers()
    if integers is not None:
        return _factorize_integers(integers)
    endpoints.require_complete_rows()
    if (is_blank := endpoints.match_values([""])).any():
        raise InputError(f"{endpoints.locate_first_cell(is_blank)}an edge needs two nodes, but an endpoint is blank")
    node_indices, labels = _factorize_cells(endpoints)
    order = argsort_integer_labels(labels) if all(map(is_integer_label, labels)) else np.arange(len(labels))
    return labels[order].tolist(), np.argsort(order)[node_indices].reshape(-1, 2)


def _factorize_cells(endpoints: TypedTable) -> tuple[Array, Array]:
    if endpoints.codes is None or endpoints.codes.min() == NUMERIC_CODE:
        node_indices, labels = pd.factorize(endpoints.to_label_array().ravel())
        return node_indices, labels
    # Codes hash faster than strings, and only the distinct tokens then need conversion.
    node_indices, codes = pd.factorize(endpoints.codes.ravel())
    label_indices, labels = pd.factorize(
        replace(endpoints, values=np.zeros((len(codes), 1)), codes=codes[:, None]).to_label_array()[:, 0]
    )
    return label_indices[node_indices], labels


def is_integer_label(label: Hashable) -> bool:
    return isinstance(label, int) or (
        isinstance(label, str) and label.isdigit() and label.isascii() and len(label) < 40
    )


def argsort_integer_labels(labels: Labels | Array) -> Array:
    """Return the indices that sort the integer ``labels``, which may have leading zeros."""
    integers = [int(str(label)) for label in labels]
    return np.array(sorted(range(len(integers)), key=integers.__getitem__), dtype=int)


def _factorize_integers(integers: Array) -> tuple[Labels, Array]:
    min_label, max_label = int(integers.min()), int(integers.max())
    if max_label - min_label > 4 * integers.size:
        unique_labels, node_indices = np.unique(integers, return_inverse=True)
        return IntegerLabels(unique_labels), node_indices.reshape(integers.shape)
    offsets = integers - min_label if min_label else integers
    is_present = np.zeros(max_label - min_label + 1, dtype=bool)
    is_present[offsets.ravel(order="K")] = True
    if is_present.all():
        return range(min_label, max_label + 1), offsets
    return IntegerLabels(np.flatnonzero(is_present) + min_label), (np.cumsum(is_present, dtype=np.int32) - 1)[offsets]


def _has_only_simple_names(labels: Labels, endpoints: TypedTable) -> bool:
    """Return whether ``labels`` pass a fast test that lets most large files skip the per-label checks."""
    if not all(isinstance(label, str) and label.isidentifier() and label.isascii() for label in labels):
        return False
    lowercase_labels = {str(label).lower() for label in labels}
    return len(lowercase_labels) == len(labels) and lowercase_labels.isdisjoint(
        [*MISSING_TOKENS, *map(str.lower, endpoints.names or [])]
    )


def _check_labels(labels: Labels, node_indices: Array, endpoints: TypedTable) -> None:
    """Reject ``labels`` that look like typos, which would otherwise silently become extra nodes."""
    if is_ascending(labels) or _has_only_simple_names(labels, endpoints):
        return
    text_labels = {
        index: label
        for index, label in enumerate(labels)
        if not is_integer_label(label) and not isinstance(label, tuple)
    }
    label_by_spelling: dict[str, str] = {}
    for node_index, label in text_labels.items():
        label_text, problem = str(label), None
        if len(text_labels) < len(labels) / 2:
            problem = "is not an integer, unlike the other nodes"
        elif is_number(label_text):
            problem = "is not an integer"
        elif is_missing(label_text) and not label_text.istitle():
            problem = "may be a missing value"
        elif (other_label := label_by_spelling.setdefault(normalize_spelling(label_text), label_text)) != label_text:
            problem = f"differs from {other_label!r} only in case, spacing or a trailing period"
        elif label_text in (endpoints.names or []) and len(label_text) > 1:
            problem = "duplicates a column name"
        if problem:
            location = endpoints.locate_first_cell(node_indices == node_index)
            raise InputError(
                f"{location}the node {label_text[:40]!r} {problem}; pass --format edges to skip label validation"
            )


def parse_indexed_edges(table: TypedTable, n: int, format_name: str, base: int | None = None) -> DirectedEdgeList:
    """Parse rows of two node numbers and an optional weight, from a file that declares ``n`` nodes."""
    check_node_count(n, 2 * len(table))
    if table.width not in (2, 3):
        raise InputError(
            f"{table.locate_row(0)}expected two nodes and at most one weight, but got {table.width} fields"
        )
    endpoints = table.select_columns([0, 1]).to_numbers()
    if base is None:
        base = 0 if endpoints.min(initial=1) == 0 and endpoints.max() < n else 1
    is_invalid = (endpoints < base) | (endpoints >= n + base) | (endpoints != np.floor(endpoints))
    if is_invalid.any():
        location = table.locate_first_cell(is_invalid)
        raise InputError(
            f"{location}{endpoints[is_invalid][0]:g} is not one of the {n:,} nodes that the header declares"
        )
    node_indices = endpoints.astype(np.int32) - base
    return DirectedEdgeList(
        format=format_name,
        labels=range(base, n + base),
        sources=node_indices[:, 0],
        targets=node_indices[:, 1],
        weights=table.select_columns([2]).to_numbers()[:, 0] if table.width == 3 else None,
        get_line_number=build_line_lookup(table),
    )

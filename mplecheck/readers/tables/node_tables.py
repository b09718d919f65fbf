"""Node tables: detection of the id column, the spin column and the covariates in a table with a row per node."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.labels import Labels, find_indices, get_index_base, is_ascending, to_label
from mplecheck.readers.context import ParseContext, is_name_list, split_names
from mplecheck.readers.graphs import LabelledGraph
from mplecheck.readers.tables.cells import is_missing, normalize_spelling, to_level
from mplecheck.readers.tables.headers import is_id_name
from mplecheck.readers.tables.table import TypedTable

BY_POSITION = "none"
"""The value of --id-column that matches the spins to the nodes by position."""

_ID_COLUMN_HINT = (
    f"pass --id-column with the node label column, or --id-column {BY_POSITION} if the rows are in node order"
)


def find_node_ids(
    table: TypedTable,
    graph: LabelledGraph,
    excluded_columns: Iterable[int],
    column_name: str | None,
    context: ParseContext,
) -> tuple[int | None, Labels | None]:
    """Return the index and the labels of the id column, or (None, None) if rows are matched by position."""
    if column_name == BY_POSITION:
        return None, None
    if column_name is not None:
        column_index: int | None = table.get_column_index(column_name)
    elif graph.id_column_name in (table.names or []):
        column_index = table.get_column_index(str(graph.id_column_name))
    else:
        column_index = _detect_id_column(table, graph, table.get_other_columns(excluded_columns), context)
    if column_index is None:
        return None, None
    ids = table.get_labels(column_index)
    is_duplicate = pd.Index(ids, tupleize_cols=False).duplicated()
    if "" in ids:
        raise InputError(f"{table.locate_row(ids.index(''))}the node label is blank")
    if is_duplicate.any():
        row_index = int(is_duplicate.argmax())
        raise InputError(
            f"{table.locate_row(row_index)}the node {ids[row_index]!r} occurs more than once. If the table contains "
            "several samples, select one with --where COLUMN=VALUE"
        )
    return column_index, ids


def _detect_id_column(
    table: TypedTable, graph: LabelledGraph, available_columns: list[int], context: ParseContext
) -> int | None:
    """Return the id column as determined by names or the format. Values only confirm or contradict the choice."""
    candidates = [
        index
        for index in available_columns
        if is_id_name(table.get_column_name(index)) or is_key_candidate(table.select_columns([index]))
    ]
    labels_by_column = {index: table.get_labels(index) for index in candidates}
    row_numbers = (
        labels_by_column.pop(0)
        if 0 in labels_by_column and _is_row_counter(table, labels_by_column[0], graph)
        else None
    )
    id_role_columns = [index for index in labels_by_column if _has_id_role(table, index, available_columns)]
    matching_columns = [index for index, ids in labels_by_column.items() if contains_all_nodes(ids, graph)]
    if any(labels_by_column[index] != labels_by_column[matching_columns[0]] for index in matching_columns):
        column_list = format_truncated_list(map(table.get_column_name, matching_columns))
        matching_columns = [index for index in matching_columns if is_id_name(table.get_column_name(index))]
        if len(matching_columns) != 1:
            raise InputError(f"the columns {column_list} all match the nodes; {_ID_COLUMN_HINT}")
        context.add_notice(f"the columns {column_list} all match the nodes; selected the one with an id name")
    if matching_columns:
        # The matches are identical. Row names need not be selected, as they are never used as spins.
        column_index = max(
            matching_columns, key=lambda column_index: (is_id_name(table.get_column_name(column_index)), column_index)
        )
        competing_columns = [
            index
            for index in id_role_columns
            if index not in matching_columns and _is_distinct(labels_by_column[index]) and index > 0
        ]
        if _is_id_column_confirmed(
            labels_by_column[column_index],
            graph,
            not set(matching_columns).isdisjoint(id_role_columns),
            bool(competing_columns),
        ):
            return column_index
        raise InputError(
            f"the column {table.get_column_name(column_index)!r} may contain node labels, or unrelated integers such "
            f"as ranks; {_ID_COLUMN_HINT}"
        )
    return _select_unmatched_column(table, graph, labels_by_column, id_role_columns, row_numbers)


def _is_id_column_confirmed(ids: Labels, graph: LabelledGraph, has_role: bool, has_competitors: bool) -> bool:
    """Return whether ``ids`` are labels. Any ranking contains 1 … n, so those need support from a name or format."""
    if get_index_base(ids) is None:
        return True
    return has_role or (is_ascending(ids) and not has_competitors)


def _select_unmatched_column(
    table: TypedTable,
    graph: LabelledGraph,
    labels_by_column: dict[int, Labels],
    id_role_columns: list[int],
    row_numbers: Labels | None,
) -> int | None:
    """Return the intended id column when none contains all nodes, so that the join reports the mismatch."""
    partial_matches = [
        index
        for index, ids in labels_by_column.items()
        if 2 * (find_indices(graph.get_matching_labels(ids), ids) >= 0).sum() > len(graph.labels)
    ]
    partial_matches = [
        index for index in partial_matches if index in id_role_columns or get_index_base(graph.labels) is None
    ]
    unique_columns = [index for index, ids in labels_by_column.items() if _is_distinct(ids)]
    unique_id_columns = [index for index in id_role_columns if index in unique_columns]
    if table.line_numbers is None and not graph.is_labelled and unique_id_columns == [0] and table.has_row_names:
        return None  # An unlabelled matrix is matched to a pandas object by position.
    if partial_matches or (unique_id_columns and graph.is_labelled):
        return (partial_matches or unique_id_columns)[0]
    if unique_columns and len(table) >= len(graph.labels):
        raise InputError(
            f"the column {table.get_column_name(unique_columns[0])!r} has unique values but does not match the nodes; "
            f"{_ID_COLUMN_HINT}"
        )
    has_isolated_nodes = len(table) > len(graph.labels) and not graph.has_all_nodes
    if row_numbers is not None and has_isolated_nodes and row_numbers[0] == graph.labels[0]:
        return 0
    return None


def is_key_candidate(column: TypedTable) -> bool:
    """Return whether ``column`` may contain node labels: it has no fractions, and mostly distinct values."""
    if column.has_fractions():
        return False
    values = column.get_unique_values()
    return 2 * len(values) > len(column) and not any(isinstance(value, float) for value in values)


def _has_id_role(table: TypedTable, column_index: int, available_columns: list[int]) -> bool:
    """Return whether the column has an id name or row names, or is first in a two-column or headerless table."""
    if table.names is None:
        return column_index == 0
    is_first = column_index == 0 and (table.has_row_names or table.width == 2)
    return (
        is_first
        or is_id_name(table.names[column_index])
        or (table.has_row_names and available_columns == [0, column_index])
    )


def is_named_as_id(table: TypedTable, column_index: int, graph: LabelledGraph) -> bool:
    if table.names is None:
        return False
    name = table.names[column_index]
    return (column_index == 0 and table.has_row_names) or is_id_name(name) or name == graph.id_column_name


def _is_row_counter(table: TypedTable, ids: Labels, graph: LabelledGraph) -> bool:
    """Return whether ``ids`` are only row numbers. A DataFrame's index is a column only if it is not the default."""
    if not table.has_row_names or get_index_base(ids) is None or not is_ascending(ids):
        return False
    return table.line_numbers is not None or (ids[0] == 0 and not contains_all_nodes(ids, graph))


def _is_distinct(ids: Labels) -> bool:
    return len(set(ids)) == len(ids) > 2


def contains_all_nodes(ids: Labels, graph: LabelledGraph) -> bool:
    return bool((find_indices(graph.get_matching_labels(ids), ids) >= 0).all())


def get_selected_column(table: TypedTable, context: ParseContext) -> list[int]:
    column_name = context.get_string("column")
    return [] if column_name is None else [table.get_column_index(column_name)]


def infer_spin_column(table: TypedTable, excluded_columns: Iterable[int], *, may_be_samples: bool = True) -> int:
    """Return the index of the only column that has no other role."""
    free_columns = [
        index for index in table.get_other_columns(excluded_columns) if index > 0 or not table.has_row_names
    ]
    if len(free_columns) == 1:
        return free_columns[0]
    if not free_columns:
        raise InputError(f"all {table.width} columns have other roles; pass --column to select the spin column")
    hint = f"pass --column for the spins ({format_truncated_list(map(table.get_column_name, free_columns), 12)})"
    if table.names is None and table.width == 2 and table.line_numbers is not None:
        hint += ", or --decimal comma if this is one column of decimals"
    layout_hint = (
        "or --transpose if each column is a sample, or --ignore with the sample id column if each row is a sample"
    )
    raise InputError(f"{hint}, {layout_hint}" if may_be_samples else hint)


def get_covariate_columns(table: TypedTable, context: ParseContext) -> list[int]:
    """Return the indices of the covariate columns in the spin ``table``."""
    covariate_option = context.options.covariates
    if context.options.covariate_file is not None or not is_name_list(covariate_option):
        return []
    context.mark_used("covariates")
    return resolve_column_names(table, covariate_option)


def resolve_column_names(table: TypedTable, column_names: Any) -> list[int]:
    entries = [column_names] if isinstance(column_names, str) else column_names
    # A column name may contain a comma.
    names = [name for entry in entries for name in ([entry] if entry in (table.names or []) else split_names(entry))]
    try:
        return [table.get_column_index(name) for name in names]
    except InputError as error:
        raise InputError(f"{error}. Covariates that are in another file need --covariate-file") from None


def parse_covariates(table: TypedTable, columns: list[int], context: ParseContext) -> dict[str, Any]:
    """Return each covariate as a numeric array with NaN for missing values, or as a categorical array."""
    if not columns:
        return {}
    categorical_columns = {table.get_column_index(name) for name in context.get_names("categories")}
    if not categorical_columns <= set(columns):
        raise InputError(f"--categories must be among the --covariates, but got {context.options.categories!r}")
    if len(set(map(table.get_column_name, columns))) < len(columns):
        raise InputError(
            f"the covariates have duplicate names: {format_truncated_list(map(table.get_column_name, columns))}"
        )
    covariates = {}
    for column_index in columns:
        column = table.select_columns([column_index])
        column = column.mask_cells(column.match_level(context.get_string("missing")))
        name = table.get_column_name(column_index) if table.names else f"x{column_index + 1}"
        covariates[name] = _parse_covariate(column, name, column_index in categorical_columns)
    return covariates


def _parse_covariate(column: TypedTable, name: str, is_categorical: bool) -> Any:
    column.require_complete_rows()
    declared_levels = dict(column.categories).get(name)
    tokens = [token for token in column.get_used_tokens() if not is_missing(token)]
    if tokens and {to_level(token) for token in tokens} <= {"true", "false"}:
        return np.where(column.match_level("true"), 1.0, np.where(column.match_level("false"), 0.0, np.nan))[:, 0]
    # One typo in a numeric column must not make it categorical.
    is_numeric = not tokens or column.has_numbers() or all(re.match(r"\W*\d[\d\W]*$", str(token)) for token in tokens)
    if is_numeric and not is_categorical and declared_levels is None:
        try:
            return column.to_numbers(allow_missing=True)[:, 0]
        except InputError as error:
            raise InputError(f"{error} in the covariate {name!r}; if it is categorical, pass --categories") from None
    return _parse_categorical(column, declared_levels)


def _parse_categorical(column: TypedTable, declared_levels: list[Any] | None) -> Any:
    cells = column.to_label_array()[:, 0]
    values = [value for value in dict.fromkeys(cells) if not is_missing(value)]
    value_by_spelling: dict[Any, Any] = {}
    for value in values:
        if (other_value := value_by_spelling.setdefault(normalize_spelling(value), value)) != value and len(
            str(value)
        ) > 2:
            location = column.locate_row(int(np.argmax(cells == value)))
            raise InputError(f"{location}the category {value!r} differs from {other_value!r} only in its spelling")
    if declared_levels is not None:
        rank_by_level = {to_label(str(value)): index for index, value in enumerate(declared_levels)}
        values.sort(key=lambda value: rank_by_level.get(value, len(rank_by_level)))
    else:
        values.sort(key=lambda value: (isinstance(value, str), value))
    return pd.Categorical.from_codes(pd.Index(values, dtype=object).get_indexer(cells), values)

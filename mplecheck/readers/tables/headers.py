"""Header detection for spin and covariate tables, and the options that filter their rows and columns."""

import re
from collections.abc import Hashable

from mplecheck.errors import InputError
from mplecheck.model.graphs import normalize_name
from mplecheck.model.labels import Labels, find_indices, get_index_base, is_ascending, to_label
from mplecheck.readers.context import ParseContext, is_name_list, split_names
from mplecheck.readers.graphs import LabelledGraph
from mplecheck.readers.tables.cells import is_missing, is_number, is_text, to_level
from mplecheck.readers.tables.table import TypedTable

_ID_NAMES = ("id", "node", "nodes", "vertex", "name", "label", "site", "subject", "sample", "participant")
_ID_NAME_PATTERN = re.compile(r"([\s_.]id|[a-z]Id|ID)$|^(node|vertex)", re.ASCII)
_COLUMN_NAME_OPTIONS = ("column", "id_column", "counts", "ignore", "isolated", "lattice", "covariates")


def is_id_name(name: str) -> bool:
    return normalize_name(name) in _ID_NAMES or (_ID_NAME_PATTERN.search(name) is not None and not name[-1].isdigit())


def resolve_header(table: TypedTable, graph: LabelledGraph | None, context: ParseContext) -> TypedTable:
    """Return the spin ``table`` with its first row classified as a header or as data."""
    if table.first_row is None:
        return table
    context.mark_used("spins_header")
    options = context.options
    has_header = options.spins_header
    if has_header is None and "header" not in context.used_options:
        context.mark_used("header")
        has_header = options.header
    if has_header is None:
        has_header = is_header(table, graph.get_matching_labels(table.first_row) if graph else (), context)
    if has_header is None and options.header is False:
        has_header = False
    if has_header is None:
        raise InputError(
            f"line {table.first_line_number}, {table.first_row[:4]}, may be a header or data; pass --spins-header or "
            "--no-spins-header"
        )
    return table.with_header(has_header)


def is_header(table: TypedTable, nodes: Labels, context: ParseContext) -> bool | None:
    """Return whether the first row of ``table`` is a header, or None if that is ambiguous."""
    first_row = table.first_row or []
    if not len(table):
        return False
    if (
        table.has_short_first_row
        or _is_named_in_options(first_row, context)
        or _is_header_of_row_names(table, first_row)
    ):
        return True
    if _contains_nodes(first_row, nodes):
        return True if len(first_row) > 2 or any(map(is_text, first_row)) else None
    if not any(map(is_text, first_row)):
        return _is_numeric_header(table, first_row, nodes, context)
    return _is_text_header(table, first_row, nodes, context)


def _is_named_in_options(first_row: list[str], context: ParseContext) -> bool:
    option_values = [getattr(context.options, name) for name in _COLUMN_NAME_OPTIONS]
    names = [name for value in option_values if is_name_list(value) for name in split_names(value)]
    names.append(str(context.options.where or "").partition("=")[0].strip())
    return any(is_text(name) and name in first_row and name not in ("none", "grid") for name in names)


def _is_header_of_row_names(table: TypedTable, first_row: list[str]) -> bool:
    """Return whether the corner cell is blank, and the column names and the row names are both unique."""
    corner_cell, *names = first_row
    if corner_cell or not all(names) or len(set(names)) < len(names):
        return False
    row_labels = table.get_labels(0)
    return "" not in row_labels and len(set(row_labels)) == len(row_labels)


def _contains_nodes(first_row: list[str], nodes: Labels) -> bool:
    if not 1 < len(nodes) <= len(first_row):
        return False
    # Integer labels can match by coincidence, so all nodes must match.
    is_listed = find_indices(nodes, [to_label(cell) for cell in first_row]) >= 0
    return bool(is_listed.all() or (is_text(nodes[0]) and is_listed.sum() > max(2, len(nodes) / 2)))


def _is_numeric_header(table: TypedTable, first_row: list[str], nodes: Labels, context: ParseContext) -> bool | None:
    """Return whether the numeric ``first_row`` is column numbers, as pandas writes, or None if ambiguous."""
    if (
        first_row == ["0"]
        and len(table) == len(nodes)
        and 0 not in table.get_unique_values()
        and len(table.get_unique_values()) > 1
    ):
        context.add_notice(f"parsed the 0 on line {table.first_line_number} as the header that pandas writes")
        return True
    labels = [to_label(cell) for cell in first_row]
    if get_index_base(labels) is None:
        return False
    is_sample_table = len(first_row) > 2 and len(first_row) >= len(nodes)
    if is_sample_table and context.options.threshold is None and context.options.lattice in (None, "grid"):
        return True
    if is_ascending(labels) and (is_sample_table or (labels[0] == 0 and len(first_row) > 2)):
        return None
    if first_row == ["0", "1"] and len(nodes) and 0 not in nodes:
        return None
    return False


def _is_text_header(table: TypedTable, first_row: list[str], nodes: Labels, context: ParseContext) -> bool | None:
    text_column_indices = [index for index, cell in enumerate(first_row[: table.width]) if is_text(cell)]
    text_columns = [table.select_columns([index]) for index in text_column_indices[:100]]
    if any(column.is_numeric() and column.has_numbers() for column in text_columns):
        # A single text cell in a long row of values is more likely a typo.
        is_mostly_values = 2 * len(text_column_indices) < len(first_row) and len(set(first_row)) < len(first_row)
        return None if is_mostly_values else True
    if _has_recurring_token(first_row, table):
        return False
    if table.width == 1 and len(table) == len(nodes) - 1:
        # As data the row gives the node count, but so would a header above a vector with one blank line.
        return None if len(table.get_unique_values()) > 1 else False
    has_node_label = len(nodes) and (find_indices([to_label(cell) for cell in first_row], nodes) >= 0).any()
    if any(map(is_id_name, first_row)) and not has_node_label:
        return True
    if has_node_label:
        return False
    if any(map(is_number, first_row)):
        return None
    # If the row were data, its spin would be a third level, which only --plus allows.
    return True if context.options.plus is None or len(table) == len(nodes) or not len(nodes) else None


def _has_recurring_token(first_row: list[str], table: TypedTable) -> bool:
    """Return whether a text cell of ``first_row`` also occurs as a value of ``table``."""
    levels: set[Hashable] = {to_level(token) for token in table.tokens if not is_missing(token)}
    first_row_levels = [to_level(cell) for cell in first_row if is_text(cell)]
    return not levels.isdisjoint(first_row_levels) or (len(first_row_levels) > 2 and len(set(first_row_levels)) <= 2)


def apply_table_filters(table: TypedTable, context: ParseContext) -> tuple[TypedTable, list[int]]:
    """Return the rows that --where selects, and the indices of the columns that --where and --ignore exclude."""
    excluded_columns = [table.get_column_index(name) for name in context.get_names("ignore")]
    condition = context.get_string("where")
    if condition is None:
        return table, excluded_columns
    name, separator, expected_value = (operand.strip() for operand in condition.partition("="))
    if not separator:
        raise InputError(f"--where must be COLUMN=VALUE, not {condition!r}")
    column_index = table.get_column_index(name)
    is_match = table.select_columns([column_index]).match_level(expected_value)[:, 0]
    if not is_match.any():
        raise InputError(f"no row matches the condition {condition!r}")
    context.add_summary(f"Rows: the {is_match.sum():,} of {len(table):,} that have {condition}.")
    return table.select_rows(is_match), [*excluded_columns, column_index]

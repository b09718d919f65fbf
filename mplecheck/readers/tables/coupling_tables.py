"""Format detection for a table of couplings: an edge list, a matrix, or an edge list with a size line (rudy)."""

import re
from dataclasses import replace

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.edge_list import DirectedEdgeList
from mplecheck.model.labels import to_label
from mplecheck.readers.context import ParseContext
from mplecheck.readers.tables import matrix_tables
from mplecheck.readers.tables.cells import is_text, to_level
from mplecheck.readers.tables.edge_lists import (
    find_named_endpoints,
    is_integer_label,
    parse_edge_list,
    parse_indexed_edges,
)
from mplecheck.readers.tables.matrix_tables import MatrixBlock
from mplecheck.readers.tables.table import TypedTable

_NETWORKX_DATA_PATTERN = re.compile(r"[ \t]*\{(?:'weight': (?:np\.\w+\()?([^,{}()]+)\)?)?\}$", re.MULTILINE)
_TYPICAL_EDGE_LIST_WIDTH = 3
"""An edge list rarely has more columns than this."""


def strip_networkx_dicts(text: str) -> str:
    """Replace the attribute dict that networkx writes after each edge with the weight that it contains."""
    if "{" not in text:
        return text
    stripped_text = _NETWORKX_DATA_PATTERN.sub(lambda match: f" {match[1]}" if match[1] else "", text)
    if re.search(r"\{'\w+': .*\}$", stripped_text, re.MULTILINE):
        raise InputError(
            "the edges have attributes other than 'weight'; write the edge list with data=['NAME'], or as GraphML"
        )
    return stripped_text


def parse_coupling_table(table: TypedTable, context: ParseContext) -> DirectedEdgeList:
    context.mark_used("format")
    format_name: str = context.options.format
    if format_name == "auto":
        format_name = _detect_format(table, context)
    if format_name == "matrix":
        return matrix_tables.parse_dense_matrix(table, context)
    if format_name == "edges":
        return parse_edge_list(table, context)
    if format_name != "rudy":
        raise InputError(f"--format {format_name} applies only to a text file")
    declared_sizes = _parse_size_line(table)
    if declared_sizes is None:
        raise InputError(
            "a rudy file must start with its node count and edge count, not "
            f"{format_truncated_list(table.first_row or [])}"
        )
    n, edge_count = declared_sizes
    if edge_count != len(table):
        message = f"the first line declares {edge_count:,} edges, but {len(table):,} lines follow"
        raise InputError(
            f"{message}; if the first line is an edge, its weight is missing" if table.has_short_first_row else message
        )
    return parse_indexed_edges(replace(table, first_row=None), n, "Gset/rudy")


def _parse_size_line(table: TypedTable) -> tuple[int, int] | None:
    """Return (n, m) if the first row is 'n m', or the 'n n m' of a Matrix Market file without its banner."""
    cells = [to_label(cell) for cell in table.first_row or [] if cell]
    declared_sizes = [cell for cell in cells if isinstance(cell, int) and cell >= 0]
    if len(declared_sizes) == len(cells) and (
        len(declared_sizes) == 2 or (len(declared_sizes) == 3 and declared_sizes[0] == declared_sizes[1])
    ):
        return declared_sizes[0], declared_sizes[-1]
    return None


def _detect_format(table: TypedTable, context: ParseContext) -> str:
    first_row = table.first_row or table.names or []
    if context.options.ends:
        return "edges"
    if _has_matching_names(table, first_row):
        return "matrix"
    if find_named_endpoints(first_row):
        return "edges"
    declared_sizes = _parse_size_line(table)
    if declared_sizes and len(first_row) != table.width:
        return "rudy"
    if (block := _find_candidate_block(table, context)) and _is_matrix(block):
        return "matrix"
    if declared_sizes and declared_sizes[1] == len(table) > 2 and table.values[:, :2].max() <= declared_sizes[0]:
        raise InputError(
            f"line {table.first_line_number} may be an edge, or the node count and edge count; pass --format edges or "
            "--format rudy"
        )
    return "edges"


def _has_matching_names(table: TypedTable, first_row: list[str]) -> bool:
    """Return whether most names in ``first_row`` also occur as cells, as the row names of a matrix do."""
    names = {name for name in first_row if is_text(name)}
    if len(names) <= _TYPICAL_EDGE_LIST_WIDTH or len(table) > 2 * table.width:
        return False
    return 2 * len(names.intersection(table.tokens)) > len(names)


def _find_candidate_block(table: TypedTable, context: ParseContext) -> MatrixBlock | None:
    if not table.width - 2 <= len(table) <= table.width or table.width < 2:
        return None
    has_header = matrix_tables.has_header(table) if context.options.header is None else context.options.header
    if table.has_short_first_row and not has_header:
        return None
    return matrix_tables.extract_block(table.with_header(bool(has_header)))


def _is_matrix(block: MatrixBlock) -> bool:
    """Return whether the square ``block`` is a matrix rather than an edge list. Raise InputError if ambiguous."""
    cells = block.cells
    if len(cells) < 2:
        return False
    if not cells.is_numeric():
        return len(cells) > _TYPICAL_EDGE_LIST_WIDTH and all(
            cells.select_columns([index]).has_numbers() for index in range(cells.width)
        )
    if any(map(is_text, block.row_names or [])):
        return True
    if (
        len(cells) > _TYPICAL_EDGE_LIST_WIDTH
        and block.row_names
        and set(block.row_names) == set(block.column_names or [])
    ):
        return True
    # Without a header, the presumed row names would be the first column of an edge list.
    endpoint_columns = [0] if block.row_names and not block.column_names else [0, 1]
    if not all(map(is_integer_label, cells.select_columns(endpoint_columns).get_unique_values())):
        return True
    if len(cells) > 2 * _TYPICAL_EDGE_LIST_WIDTH:
        return True
    diagonal = {to_level(cell) for cell in cells.to_label_array().diagonal()}
    # Two consecutive edges, such as 1 2 and 2 3, are symmetric by coincidence.
    is_matrix_like = diagonal <= {0, ""} or (_is_symmetric(cells) and (len(cells) > 2 or len(diagonal) == 1))
    if len(cells) > _TYPICAL_EDGE_LIST_WIDTH and is_matrix_like:
        return True
    if is_matrix_like or len(cells) > _TYPICAL_EDGE_LIST_WIDTH:
        raise InputError(
            f"a {len(cells)} × {cells.width} table may be a matrix or an edge list; pass --format matrix or --format "
            "edges"
        )
    return False


def _is_symmetric(cells: TypedTable) -> bool:
    has_symmetric_codes = cells.codes is None or np.array_equal(cells.codes, cells.codes.T)
    return has_symmetric_codes and bool(np.allclose(cells.values, cells.values.T, atol=0, equal_nan=True))

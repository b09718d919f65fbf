"""Matrices: tables with a row and a column for each node."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.model import Array
from mplecheck.model.edge_list import DirectedEdgeList, get_relative_tolerance
from mplecheck.model.labels import (
    Labels,
    get_index_base,
    is_ascending,
    is_default_index,
    join_labels,
    require_distinct,
    to_label,
)
from mplecheck.model.matrices import require_square
from mplecheck.readers.context import ParseContext
from mplecheck.readers.files import check_node_count
from mplecheck.readers.tables.cells import is_missing, is_number, is_text
from mplecheck.readers.tables.table import TypedTable

_DEFAULT_NAME_PATTERN = re.compile(r"(?:V|X|Var|Column|x)\.?(\d+)")
"""The default column names of R, MATLAB, Julia and spreadsheets."""


@dataclass(frozen=True)
class MatrixBlock:
    """The square block of couplings in a table, with its row and column names."""

    cells: TypedTable
    row_names: Labels | None
    column_names: Labels | None


def convert_array_to_edges(matrix: Any, format_name: str, base: int) -> DirectedEdgeList:
    """Return the entries of the unlabelled dense or sparse ``matrix``, with nodes numbered from ``base``."""
    require_square(matrix)
    entries = sparse.coo_array(matrix if sparse.issparse(matrix) else np.asarray(matrix, dtype=float))
    n = check_node_count(matrix.shape[0], 2 * entries.nnz)
    return DirectedEdgeList(
        format=format_name,
        labels=range(base, n + base),
        sources=entries.row,
        targets=entries.col,
        weights=entries.data,
        is_directed=True,
        is_matrix=True,
        relative_tolerance=get_relative_tolerance(matrix.dtype),
        is_labelled=False,
    )


def has_header(table: TypedTable) -> bool | None:
    """Return whether the first row is a header if ``table`` is a matrix, or None if that is ambiguous."""
    if table.first_row is None:
        return False
    corner_cell, *header_cells = table.first_row
    if (
        table.has_short_first_row
        or len(table) == table.width
        or sum(map(is_text, header_cells)) > len(header_cells) / 2
    ):
        return True
    names = [to_label(cell) for cell in header_cells]
    has_unique_names = len(set(names)) == len(names) and not any(
        isinstance(name, str) and is_number(name) for name in names
    )
    if len(table) != table.width - 1 or not has_unique_names or set(names) != set(table.get_labels(0)):
        return False
    # Numeric names recur in the first column, but so does the first row of any symmetric matrix.
    if is_number(corner_cell):
        return None if len(names) > 2 and get_index_base(names) is not None else False
    # A blank corner may also be the start of a blank diagonal.
    is_diagonal_missing = table.match_values(["", *filter(is_missing, table.tokens)]).diagonal(1)
    return None if is_missing(corner_cell) and is_diagonal_missing.all() else True


def extract_block(table: TypedTable) -> MatrixBlock | None:
    """Return the square block of ``table``, whose header is resolved and which may have row names, or None."""
    names = None if table.names is None else [to_label(name) for name in table.names]
    if table.width == len(table):
        return MatrixBlock(table, None, names)
    if table.width == len(table) + 1:
        return MatrixBlock(table.select_columns(range(1, table.width)), table.get_labels(0), names and names[1:])
    return None


def parse_dense_matrix(table: TypedTable, context: ParseContext) -> DirectedEdgeList:
    if table.first_row is not None:
        context.mark_used("header")
        is_header_present = has_header(table) if context.options.header is None else context.options.header
        if is_header_present is None:
            raise InputError(
                f"line {table.first_line_number} may contain column names or couplings; pass --header or --no-header"
            )
        table = table.with_header(is_header_present)
    block = extract_block(table)
    if block is None:
        raise InputError(f"a matrix must be square, but the table has {len(table)} rows and {table.width} columns")
    labels, column_order = _resolve_labels(block)
    cells = block.cells if column_order is None else block.cells.select_columns(column_order)
    matrix = _parse_entries(cells)
    sources, targets = matrix.nonzero()
    line_numbers = table.line_numbers
    # V1, V2, … may be default column names, or the labels that the spins also use.
    aliases = block.column_names if column_order is None and _has_default_names(block.column_names or []) else None
    if labels == aliases and aliases and is_text(aliases[0]):
        labels = None
    return DirectedEdgeList(
        format="dense matrix",
        labels=range(1, len(matrix) + 1) if labels is None else labels,
        sources=sources,
        targets=targets,
        weights=matrix[sources, targets],
        get_line_number=None if line_numbers is None else lambda entry_index: int(line_numbers[sources[entry_index]]),
        is_directed=True,
        is_matrix=True,
        # A text file does not record the precision in which its numbers were computed.
        relative_tolerance=get_relative_tolerance(np.dtype(np.float32)),
        is_labelled=labels is not None,
        aliases=aliases if aliases and is_text(aliases[0]) else (),
    )


def _parse_entries(cells: TypedTable) -> Array:
    """Parse ``cells`` as a matrix. The diagonal may be blank, and a fully blank triangle mirrors the other."""
    is_diagonal = np.eye(len(cells), dtype=bool)
    lower_triangle = np.tri(len(cells), k=-1, dtype=bool)
    is_blank = cells.match_values([""])
    for triangle in (lower_triangle, lower_triangle.T):
        if is_blank[triangle].all():
            matrix = np.nan_to_num(cells.to_numbers(allow_missing=is_diagonal | triangle))
            return np.where(triangle, matrix.T, matrix)
    return np.nan_to_num(cells.to_numbers(allow_missing=is_diagonal))


def _resolve_labels(block: MatrixBlock) -> tuple[Labels | None, list[int] | None]:
    """Return the node labels, and each node's column index if the column order differs from the row order."""
    row_names, column_names = block.row_names, block.column_names
    for names in (row_names, column_names):
        require_distinct(names or [], "the names of the matrix")
    if row_names is None or column_names is None or row_names == column_names:
        labels = row_names or column_names
        return (None if labels is None or is_default_index(labels) else labels), None
    if set(row_names) == set(column_names):
        return row_names, join_labels(row_names, column_names, "column").tolist()
    keys = [_to_match_key(name) for name in column_names]
    if set(keys) != set(map(_to_match_key, row_names)):
        if _has_default_names(column_names):
            return (None if _has_default_names(row_names) else row_names), None
        if _has_default_names(row_names):
            return column_names, None
    index_by_key = {key: index for index, key in enumerate(keys)}
    column_order = [index_by_key.get(_to_match_key(name), -1) for name in row_names]
    for column_index, name in zip(column_order, row_names):
        if column_index < 0 or len(set(column_order)) < len(row_names):
            raise InputError(f"no single column of the matrix has the name of the row {name!r}")
    return row_names, column_order


def _has_default_names(names: Sequence[Any]) -> bool:
    """Return whether ``names`` is 0, 1, …, or 1, 2, …, or a default sequence such as V1, V2, …."""
    numbers = [int(match[1]) if (match := _DEFAULT_NAME_PATTERN.fullmatch(str(name))) else name for name in names]
    return get_index_base(numbers) is not None and is_ascending(numbers)


def _to_match_key(name: Any) -> str:
    """Normalize ``name``, because R prefixes a numeric column name with X and replaces other characters by dots."""
    return re.sub(r"^x(?=\d)|\W", "", str(name).casefold())

"""Rows of delimited text, parsed by pandas directly into numbers, with the validation that pandas omits."""

import csv
import io
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mplecheck.errors import InputError
from mplecheck.model import Array
from mplecheck.readers.tables.conversion import convert_frame_cells
from mplecheck.readers.tables.table import EXACT_INTEGER_LIMIT, NUMERIC_CODE, TRUNCATED_TOKEN, TokenEncoder, TypedTable

SPACE = " "
"""The delimiter value that denotes any white space."""

_MAX_PANDAS_COLUMN_COUNT = 5000
"""pandas has a per-column cost, so the csv module splits a table with more columns than this and than rows."""
_CHUNK_BYTES = 2**17
"""The number of bytes searched at a time, small enough for the CPU cache."""
_FIRST_ROW_PATTERN = re.compile(rb"(?:[ \t\x0b\x0c]*\n)*+(.*)")
# Before 3.1, pandas rounded the last digits by default.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_PRECISION_OPTIONS = {} if _PANDAS_VERSION >= (3, 1) else {"float_precision": "round_trip"}


@dataclass(frozen=True)
class Dialect:
    delimiter: str = SPACE
    decimal: str = "."
    is_point_ambiguous: bool = False
    """Whether a number with a point is kept as a token, because the point may be a thousands separator."""


@dataclass(frozen=True)
class TableBody:
    """UTF-8 text from the offset ``start``, which avoids copying a large file to remove its header."""

    content: bytes
    line_number: int
    """The number of the line that begins at ``start``."""
    start: int = 0

    def contains(self, substring: bytes) -> bool:
        return self.content.find(substring, self.start) >= 0

    @cached_property
    def text(self) -> str:
        return self.content[self.start :].decode()

    @cached_property
    def rows(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")


def split_row(row: str, delimiter: str) -> list[str]:
    if delimiter == SPACE:
        row = row.partition(" #")[0].replace("\t", " ").strip()
        if '"' not in row:
            return row.split()
    try:
        [cells] = csv.reader([row], delimiter=delimiter, skipinitialspace=True)
    except (csv.Error, ValueError) as error:
        raise InputError(f"cannot split {row[:40]!r}: {error}") from None
    return [cell.strip() for cell in cells]


def parse_rows(body: TableBody, dialect: Dialect) -> TypedTable:
    """Parse ``body``, in which every row is data or blank."""
    # pandas takes the width from the first row, even if that is blank.
    first_row_match = _FIRST_ROW_PATTERN.match(body.content, body.start)
    assert first_row_match is not None
    body = TableBody(
        body.content,
        body.line_number + body.content.count(b"\n", body.start, first_row_match.start(1)),
        first_row_match.start(1),
    )
    width = len(split_row(first_row_match[1].decode(), dialect.delimiter))
    if width == 1 and body.contains(b'""'):  # pandas writes a missing value as "" in a single-column table.
        body = TableBody(re.sub(r'(?m)^""$', "NA", body.text).encode(), body.line_number)
    encoder = TokenEncoder(is_point_ambiguous=dialect.is_point_ambiguous)
    if width > _MAX_PANDAS_COLUMN_COUNT and width > body.content.count(b"\n"):
        table = _parse_wide_table(body, dialect.delimiter, encoder)
    else:
        as_text = (dialect.is_point_ambiguous and body.contains(b".")) or _has_leading_zeros(body, dialect.delimiter)
        frame = _read_frame(body, dialect, as_text=as_text)
        if not as_text and _has_lost_digits(frame):
            frame = _read_frame(body, dialect, as_text=True)
        table = convert_frame_cells(frame, encoder)
    table = replace(table, line_numbers=np.arange(body.line_number, body.line_number + len(table), dtype=np.int32))
    return _drop_blank_rows(table, body, dialect.delimiter)


def _read_frame(body: TableBody, dialect: Dialect, *, as_text: bool) -> pd.DataFrame:
    """Return a row for each line of ``body``, with NaN for blank cells and for cells missing from short rows."""
    stream = io.BytesIO(body.content)
    stream.seek(body.start)
    try:
        frame = pd.read_csv(
            stream,
            sep=r"\s+" if dialect.delimiter == SPACE else dialect.delimiter,
            decimal=dialect.decimal,
            header=None,
            dtype=object if as_text else None,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,  # Otherwise an extra field at the start of a chunk is not detected.
            **_PRECISION_OPTIONS,
        )
    except OverflowError:
        return _read_frame(body, dialect, as_text=True)
    except ValueError as error:
        if ragged_match := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            line_number = body.line_number + int(ragged_match[2]) - 1
            raise InputError(
                f"line {line_number} has {ragged_match[3]} fields, but line {body.line_number} has {ragged_match[1]}"
            ) from None
        raise InputError(f"cannot be read as a table: {error}") from None
    if body.contains(b'"') and len(frame) != len(body.rows):
        line_number = body.line_number + next((index for index, row in enumerate(body.rows) if row.count('"') % 2), 0)
        raise InputError(f"line {line_number}: a quoted cell spans several lines, or a quotation mark is not closed")
    return frame


def _has_lost_digits(frame: pd.DataFrame) -> bool:
    """Return whether a float column exceeds 2**53: a blank cell makes pandas parse long ids as floats."""
    columns = (column.to_numpy() for _, column in frame.items() if column.dtype.kind == "f")
    return any(len(values) and np.fmax.reduce(values) >= EXACT_INTEGER_LIMIT for values in columns)


def _has_leading_zeros(body: TableBody, delimiter: str) -> bool:
    """Return whether a cell has a leading zero, like 007, which pandas would parse as 7."""
    if re.match(rb"0\d", body.content[body.start : body.start + 2]):
        return True
    characters = np.frombuffer(body.content, dtype=np.uint8)
    for offset in range(body.start, len(characters), _CHUNK_BYTES):
        chunk = characters[offset : offset + _CHUNK_BYTES + 2]
        previous_bytes, first_bytes, second_bytes = chunk[:-2], chunk[1:-1], chunk[2:]
        is_cell_start = (previous_bytes <= ord('"')) | (previous_bytes == ord(delimiter))
        if (is_cell_start & (first_bytes == ord("0")) & (second_bytes >= ord("0")) & (second_bytes <= ord("9"))).any():
            return True
    return False


def _parse_wide_table(body: TableBody, delimiter: str, encoder: TokenEncoder) -> TypedTable:
    rows = [split_row(row, delimiter) for row in body.rows]
    cells = np.full((len(rows), len(rows[0])), "", dtype=object)
    for index, row in enumerate(rows):
        if len(row) > len(rows[0]):
            raise InputError(
                f"line {body.line_number + index} has {len(row)} fields; line {body.line_number} has {len(rows[0])}"
            )
        cells[index, : len(row)] = row
    values, codes = encoder.encode_cells(cells)
    return TypedTable(values=values, codes=codes if encoder.codes else None, tokens=list(encoder.codes))


def _drop_blank_rows(table: TypedTable, body: TableBody, delimiter: str) -> TypedTable:
    """Drop the empty rows of ``table``, and mark the cells that are missing from short rows."""
    is_last_cell_blank = table.select_columns([table.width - 1]).match_values([""])[:, 0]
    if not is_last_cell_blank.any():
        return table
    rows = body.rows
    is_empty = np.asarray(table.match_values([""]).all(axis=1))
    non_empty_indices = np.flatnonzero(~is_empty)
    interior_empty_indices = np.flatnonzero(is_empty[: non_empty_indices.max(initial=0)]).tolist()
    empty_line_numbers = [
        body.line_number + index for index in interior_empty_indices if delimiter != SPACE and delimiter in rows[index]
    ]
    field_counts = np.full(len(table), table.width)
    for row_index in np.flatnonzero(is_last_cell_blank & ~is_empty).tolist():
        is_unquoted = delimiter != SPACE and '"' not in rows[row_index]
        field_counts[row_index] = (
            rows[row_index].count(delimiter) + 1 if is_unquoted else len(split_row(rows[row_index], delimiter))
        )
    is_truncated = np.arange(table.width) >= field_counts[:, None]
    if is_truncated.any():
        table = _mark_truncated_cells(table, is_truncated)
        if delimiter == SPACE:  # With white space as the delimiter, the missing cell cannot be identified.
            table.require_complete_rows()
    return replace(table.select_rows(non_empty_indices), empty_line_numbers=empty_line_numbers)


def _mark_truncated_cells(table: TypedTable, is_truncated: Array) -> TypedTable:
    codes = np.where(is_truncated, len(table.tokens), NUMERIC_CODE if table.codes is None else table.codes)
    return replace(table, codes=codes.astype(np.int32), tokens=[*table.tokens, TRUNCATED_TOKEN])

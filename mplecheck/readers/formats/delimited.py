"""Delimited text with any common delimiter, comments, blank rows, title rows and decimal commas.

Only the leading rows are inspected individually, to detect the start of the table and its dialect.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from mplecheck.errors import InputError
from mplecheck.readers.context import ParseContext
from mplecheck.readers.files import InputFile
from mplecheck.readers.formats import binary
from mplecheck.readers.formats.row_parser import SPACE, Dialect, TableBody, parse_rows, split_row
from mplecheck.readers.tables.cells import has_thousands_pattern, is_number
from mplecheck.readers.tables.table import TypedTable

_SAMPLE_ROW_COUNT = 200
"""The number of rows from which the delimiter and the width are detected."""
_SAMPLE_CHARACTER_COUNT = 2**18
_MAX_TITLE_ROW_COUNT = 10
_CONTENT_PATTERN = re.compile(r'[^\s,;|"]')
_ROW_PATTERN = re.compile(r"[^\n]*\n?")
_COMMENT_PATTERN = re.compile(r"^[ \xa0]*(?:%|#(?!N/A|[A-Z/0]+[!?])).*", re.MULTILINE)
_DECIMAL_COMMA_PATTERN = re.compile(r"[+\-−]?\d+,\d+([eE][+-]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class _TextRow:
    text: str
    line: int
    start: int
    end: int


def read_table(file: InputFile, context: ParseContext) -> TypedTable:
    if binary.is_spreadsheet(file):
        return parse_table(binary.convert_sheet_to_csv(file), context, delimiter=",")
    return parse_table(file.text, context, file=file)


def parse_table(
    text: str, context: ParseContext, *, delimiter: str | None = None, file: InputFile | None = None
) -> TypedTable:
    """Parse ``text`` into a table whose first row is not yet classified. The bytes of ``file`` avoid a copy."""
    rows = _read_leading_rows(text)
    if rows and (separator_match := re.fullmatch(r'"?sep=([ -~\t])"?', rows[0].text)):
        delimiter = separator_match[1]
        del rows[0]
    if not rows:
        raise InputError("the file contains no data")
    sample_rows = [row.text for row in rows[min(len(rows) // 2, _MAX_TITLE_ROW_COUNT) :]]
    decimal = str(context.get_string("decimal"))
    delimiter = delimiter or _detect_delimiter(sample_rows, decimal)
    title_count = _count_title_rows(rows, sample_rows, delimiter)
    if title_count:
        suffix = f" and {title_count - 1} more rows" if title_count > 1 else ""
        context.add_notice(f"skipped the title {rows[0].text[:60]!r}{suffix}")
    first_row, *remaining_rows = rows[title_count:]
    dialect = _detect_dialect(text, first_row, sample_rows, delimiter, decimal)
    cells = split_row(first_row.text, delimiter)
    table = TypedTable(values=np.empty((0, len(_strip_trailing_blanks(cells)))), line_numbers=np.empty(0, dtype=int))
    if remaining_rows:
        table = parse_rows(_strip_comments(_build_body(text, first_row, file), delimiter, context), dialect)
    return replace(
        _attach_first_row(table, cells),
        first_line_number=first_row.line,
        preamble=text[: first_row.start],
        decimal="comma" if dialect.decimal == "," else decimal,
        is_point_ambiguous=dialect.is_point_ambiguous,
    )


def _build_body(text: str, first_row: _TextRow, file: InputFile | None) -> TableBody:
    is_entire_file = file is not None and text is file.text and len(text) == len(file.content)
    if file is not None and is_entire_file and text.isascii() and b"\r" not in file.content:
        return TableBody(file.content, first_row.line + 1, first_row.end)
    return TableBody(text[first_row.end :].encode(errors="replace"), first_row.line + 1)


def _detect_dialect(text: str, first_row: _TextRow, sample_rows: list[str], delimiter: str, decimal: str) -> Dialect:
    """Return the dialect. pandas parses unambiguous decimal commas; others are resolved later for each column."""
    allows_commas = delimiter != "," or text.find('"', first_row.end) >= 0
    is_point_ambiguous = (decimal == "comma" and allows_commas) or (delimiter == ";" and decimal == "auto")
    if delimiter == "," or decimal == "point" or text.find(".", first_row.end) >= 0:
        return Dialect(delimiter, ".", is_point_ambiguous)
    cells = [cell for row in sample_rows if "," in row for cell in split_row(row, delimiter)]
    has_decimal_comma = any(
        _DECIMAL_COMMA_PATTERN.fullmatch(cell) and not has_thousands_pattern(cell) for cell in cells
    )
    has_point = any("." in cell and is_number(cell) for cell in split_row(first_row.text, delimiter))
    return Dialect(delimiter, "," if has_decimal_comma and not has_point else ".", is_point_ambiguous)


def _read_leading_rows(text: str) -> list[_TextRow]:
    rows: list[_TextRow] = []
    character_count = 0
    for line_number, match in enumerate(_ROW_PATTERN.finditer(text), start=1):
        row = match[0].rstrip("\n").strip(" \xa0")
        if _CONTENT_PATTERN.search(row) and not _COMMENT_PATTERN.match(row):
            rows.append(_TextRow(row, line_number, match.start(), match.end()))
            character_count += len(row)
        if len(rows) > _SAMPLE_ROW_COUNT or (
            character_count > _SAMPLE_CHARACTER_COUNT and len(rows) > 2 * _MAX_TITLE_ROW_COUNT
        ):
            break
    return rows


def _detect_delimiter(sample_rows: list[str], decimal: str) -> str:
    unquoted_rows = [re.sub(r'"[^"]*"', "x", row) for row in sample_rows]
    for candidate in "\t;|,":
        if 2 * sum(candidate in row for row in unquoted_rows) > len(unquoted_rows):
            return SPACE if _is_whitespace_delimited(candidate, unquoted_rows, decimal) else candidate
    return SPACE


def _is_whitespace_delimited(delimiter: str, rows: list[str], decimal: str) -> bool:
    """Return whether white space separates the columns, and ``delimiter`` is only a decimal comma or padding."""
    token_rows = [row.split() for row in rows]
    if delimiter == ",":
        has_only_decimal_commas = all(
            _DECIMAL_COMMA_PATTERN.fullmatch(token) for row in token_rows for token in row if "," in token
        )
        return has_only_decimal_commas and (decimal == "comma" or min(map(len, token_rows)) > 2)
    if delimiter != "\t" or not all(is_number(token) for row in token_rows for token in row):
        return False
    return any(" " in re.sub(r" *\t *", "", row) for row in rows)


def _strip_trailing_blanks(cells: list[str]) -> list[str]:
    non_blank_indices = [index for index, cell in enumerate(cells) if cell]
    return cells[: non_blank_indices[-1] + 1] if non_blank_indices else [""]


def _count_title_rows(rows: list[_TextRow], sample_rows: list[str], delimiter: str) -> int:
    """Count the leading text rows whose width differs from that of the table."""
    width_counts = Counter(len(_strip_trailing_blanks(split_row(row, delimiter))) for row in sample_rows)
    width = max(width_counts, key=lambda candidate_width: (width_counts[candidate_width], candidate_width))
    leading_rows = [_strip_trailing_blanks(split_row(row.text, delimiter)) for row in rows[: _MAX_TITLE_ROW_COUNT + 1]]
    for row_index, cells in enumerate(leading_rows[:-1]):
        next_cells = split_row(rows[row_index + 1].text, delimiter)
        if len(cells) == width or is_number(cells[0]) or not cells[0] or 1 < width <= len(cells) <= len(next_cells):
            return row_index
        later_cells = {cell for row in rows[row_index + 1 :] for cell in split_row(row.text, delimiter)[:3]}
        if len(cells) > 1 and later_cells.intersection(cells[:2]):
            return row_index
        # R's header has no cell for the row names, and directly precedes the data.
        if len(cells) == len(next_cells) - 1 > 1 and any(map(is_number, next_cells)):
            return row_index
        if len(cells) == 1 and width == 2 and next_cells[0] == "1":
            return row_index
    return len(leading_rows) - 1 if len(leading_rows[-1]) == width else 0


def _strip_comments(body: TableBody, delimiter: str, context: ParseContext) -> TableBody:
    if not body.contains(b"#") and not body.contains(b"%"):
        return body
    text, comment_count = _COMMENT_PATTERN.subn("", body.text)
    if comment_count:  # A label may also start with #, so skipped rows are reported.
        context.add_notice(f"skipped {comment_count:,} rows in the table body that start with # or %")
    if delimiter == SPACE:
        text = re.sub(r" #.*", "", text)
    return TableBody(text.encode(), body.line_number)


def _attach_first_row(table: TypedTable, first_row: list[str]) -> TypedTable:
    """Return ``table`` with ``first_row`` attached, and without leading and trailing empty columns."""
    width, start_index = table.width, 0
    first_row_width = len(_strip_trailing_blanks(first_row))
    while width > max(first_row_width, 1) and table.is_blank(width - 1):
        width -= 1
    first_row = first_row[: max(first_row_width, width)]
    while start_index < min(width, first_row_width) - 1 and not first_row[start_index] and table.is_blank(start_index):
        start_index += 1
    return replace(table.select_columns(range(start_index, width)), first_row=first_row[start_index:])

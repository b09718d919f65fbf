"""The typed table to which every text file, sheet, array and DataFrame is converted."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import Array
from mplecheck.model.graphs import normalize_name
from mplecheck.model.labels import IntegerLabels, Labels, to_label
from mplecheck.readers.tables.cells import (
    PLAIN_NUMBER_PATTERN,
    AmbiguousSeparatorError,
    is_missing,
    is_number,
    parse_numeric_tokens,
    to_level,
)

NUMERIC_CODE = -1
"""The code of a cell that contains a plain number, or is blank."""
TRUNCATED_TOKEN = "\0"
"""The token in cells that are missing from a short row. They are not blanks: the file may be truncated."""

EXACT_INTEGER_LIMIT = 2**53
"""Integers from this value upward lose precision as floats."""
_ROW_NAME_HEADERS = ("", "rownames", "rowname", "unnamed:0", "index")


class TokenEncoder:
    """A dictionary encoder that assigns a code to each distinct token, and stores plain numbers as floats."""

    def __init__(self, tokens: Iterable[Hashable] = (), *, is_point_ambiguous: bool = False) -> None:
        self.codes = {token: code for code, token in enumerate(tokens)}
        self.is_point_ambiguous = is_point_ambiguous

    def encode_cells(self, cells: Array) -> tuple[Array, Array]:
        """Return the numeric values and the token codes of the object array ``cells``."""
        unique_indices, unique_cells = pd.factorize(cells.ravel())
        # The last entry is for blanks, to which pandas assigns the code −1.
        numbers = np.full(len(unique_cells) + 1, np.nan)
        codes = np.full(len(unique_cells) + 1, NUMERIC_CODE, dtype=np.int32)
        values = [self._parse_cell(cell) for cell in unique_cells.tolist()]
        code_by_token = self.codes
        numbers[:-1] = [value if isinstance(value, float) else np.nan for value in values]
        codes[:-1] = [
            NUMERIC_CODE if isinstance(value, float) else code_by_token.setdefault(value, len(code_by_token))
            for value in values
        ]
        return numbers[unique_indices].reshape(cells.shape), codes[unique_indices].reshape(cells.shape)

    def _parse_cell(self, cell: Any) -> Hashable:
        if isinstance(cell, str):
            text = cell.strip()
            if not text:
                return np.nan
            is_plain_number = (
                not text[0].isalpha()
                and PLAIN_NUMBER_PATTERN.fullmatch(text)
                and not (self.is_point_ambiguous and "." in text)
            )
            return float(text) if is_plain_number else text
        if isinstance(cell, bool | np.bool_):
            return str(cell)
        if isinstance(cell, int | np.integer):
            return float(cell) if abs(int(cell)) < EXACT_INTEGER_LIMIT else str(cell)
        if isinstance(cell, float | np.floating):
            return float(cell)
        return cell if isinstance(cell, tuple) else str(cell)


@dataclass(frozen=True, kw_only=True)
class TypedTable:
    values: Array
    """(rows, columns) numbers, with NaN where a cell is blank or contains a token."""
    codes: Array | None = None
    """Each cell's index into ``tokens``, or ``NUMERIC_CODE``. None if there are no tokens."""
    tokens: Sequence[Hashable] = ()
    names: list[str] | None = None
    line_numbers: Array | None = None
    """The line number of each row in the file."""
    first_row: list[str] | None = None
    """A file's first row, stored separately until it is classified as a header or as data."""
    first_line_number: int = 0
    preamble: str = ""
    """The comments and titles above the table."""
    decimal: str = "auto"
    is_point_ambiguous: bool = False
    """Whether a point may be a thousands separator, as in a semicolon-delimited file."""
    empty_line_numbers: Sequence[int] = ()
    """The line numbers of interior rows that have delimiters but only blank cells."""
    categories: Sequence[tuple[str, list[Any]]] = ()
    """The levels of a DataFrame's categorical columns."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def has_short_first_row(self) -> bool:
        """Whether the first row has one cell too few, like R's header above row names or rudy's size line."""
        return self.first_row is not None and len(self.first_row) == self.width - 1

    def with_header(self, has_header: bool) -> Self:
        """Return the table with ``first_row`` as its header if ``has_header``, and otherwise as data."""
        first_row = self.first_row
        if first_row is None:
            return self
        if len(first_row) != self.width and not (has_header and self.has_short_first_row):
            message = f"{self.width} fields, but line {self.first_line_number} has {len(first_row)}"
            raise InputError(f"{self.locate_row(0).removesuffix(': ')} has {message}")
        if not has_header:
            return self._with_first_row(first_row)
        if not len(self):
            raise InputError("the table has a header and no data")
        if self.has_short_first_row and len(self.select_columns([0]).get_unique_values()) < len(self):
            raise InputError(
                f"the header on line {self.first_line_number} is one field short, but the first column has duplicates "
                "and so cannot contain row names. If the commas are decimal separators, pass --decimal comma"
            )
        return replace(self, names=["", *first_row] if self.has_short_first_row else first_row, first_row=None)

    def _with_first_row(self, first_row: list[str]) -> Self:
        encoder = TokenEncoder(self.tokens, is_point_ambiguous=self.is_point_ambiguous)
        numbers, first_codes = encoder.encode_cells(np.array([first_row], dtype=object))
        codes = None
        if encoder.codes:
            codes = _prepend_row(first_codes, self.codes if self.codes is not None else NUMERIC_CODE, self.values.shape)
        return replace(
            self,
            values=_prepend_row(numbers, self.values, self.values.shape),
            codes=codes,
            tokens=list(encoder.codes),
            line_numbers=None
            if self.line_numbers is None
            else np.concatenate([[self.first_line_number], self.line_numbers]),
            first_row=None,
        )

    def select_rows(self, row_selection: slice | Array) -> Self:
        codes = None if self.codes is None else self.codes[row_selection]
        line_numbers = None if self.line_numbers is None else self.line_numbers[row_selection]
        return replace(self, values=self.values[row_selection], codes=codes, line_numbers=line_numbers)

    def select_columns(self, column_indices: Sequence[int]) -> Self:
        selection: Any = list(column_indices)
        if selection and selection == list(range(selection[0], selection[-1] + 1)):
            selection = slice(selection[0], selection[-1] + 1)  # A view avoids copying a large table.
        codes = None if self.codes is None else self.codes[:, selection]
        names = None if self.names is None else [self.names[index] for index in column_indices]
        return replace(self, values=self.values[:, selection], codes=codes, names=names)

    def get_other_columns(self, excluded_columns: Iterable[int]) -> list[int]:
        """Return the column indices not in ``excluded_columns``, omitting columns that are unnamed and blank."""
        excluded = set(excluded_columns)
        return [index for index in range(self.width) if index not in excluded and not self._is_unnamed_and_blank(index)]

    def _is_unnamed_and_blank(self, column_index: int) -> bool:
        return not (self.names and self.names[column_index]) and self.is_blank(column_index)

    def is_blank(self, column_index: int) -> bool:
        if len(self) and not np.isnan(self.values[0, column_index]):
            return False
        return bool(self.select_columns([column_index]).match_values(["", TRUNCATED_TOKEN]).all())

    def get_column_index(self, column_name: str) -> int:
        """Return the index of the column with the name, or else the 1-based number, ``column_name``."""
        names = self.names or []
        for matches in (
            [name == column_name for name in names],
            [name.casefold() == column_name.casefold() for name in names],
        ):
            if sum(matches) == 1:
                return matches.index(True)
        if re.fullmatch(r"[0-9]{1,9}", column_name) and 1 <= int(column_name) <= self.width:
            return int(column_name) - 1
        column_list = format_truncated_list(names, 20) or f"numbered 1 to {self.width}"
        raise InputError(f"{column_name!r} does not match exactly one column; the columns are {column_list}")

    def get_column_name(self, column_index: int) -> str:
        """Return the option value that selects the column: its name, or else its 1-based number."""
        return self.names[column_index] if self.names and self.names[column_index] else str(column_index + 1)

    @property
    def has_row_names(self) -> bool:
        """Whether the first column has a row-name header, such as the empty name that R and pandas write."""
        return self.width > 1 and self.names is not None and normalize_name(self.names[0]) in _ROW_NAME_HEADERS

    def locate_row(self, row_index: int | np.integer[Any]) -> str:
        """Return the error message prefix for ``row_index``."""
        return (
            f"row {row_index + 1}: "
            if self.line_numbers is None or not len(self)
            else f"line {self.line_numbers[row_index]}: "
        )

    def locate_first_cell(self, cell_mask: Array) -> str:
        """Return the error message prefix for the first row with a true entry in ``cell_mask``."""
        return self.locate_row(cell_mask.reshape(len(self), -1).any(axis=1).argmax())

    def get_used_tokens(self) -> list[Hashable]:
        return [self.tokens[code] for code in self._get_used_codes()]

    def _get_used_codes(self) -> list[int]:
        if self.codes is None:
            return []
        return [code for code in pd.unique(self.codes.ravel(order="K")).tolist() if code != NUMERIC_CODE]

    def require_complete_rows(self) -> None:
        if TRUNCATED_TOKEN in self.tokens and (is_truncated := self.match_values([TRUNCATED_TOKEN])).any():
            raise InputError(f"{self.locate_first_cell(is_truncated)}the row has fewer fields than the others")

    def get_unique_values(self) -> list[Hashable]:
        """Return the distinct numbers and tokens, with "" for a blank."""
        numeric_values = self.values.ravel(order="K") if self.codes is None else self.values[self.codes == NUMERIC_CODE]
        return _convert_numbers_to_labels(pd.unique(numeric_values)) + self.get_used_tokens()

    def match_values(self, values: Iterable[Hashable]) -> Array:
        """Return a mask of the cells equal to one of ``values``, represented as in ``get_unique_values``."""
        value_set = set(values)
        numbers = [value for value in value_set if isinstance(value, int | float)]
        is_match = np.isin(self.values, numbers)
        if "" in value_set:
            is_match |= (
                np.isnan(self.values) if self.codes is None else np.isnan(self.values) & (self.codes == NUMERIC_CODE)
            )
        if self.codes is not None:
            # The last entry is for NUMERIC_CODE.
            is_match |= np.array([token in value_set for token in self.tokens] + [False])[self.codes]
        return is_match

    def match_level(self, text: str | None) -> Array:
        """Return a mask of the cells that have the same level as the option value ``text``, in any spelling."""
        if text is None:
            return np.zeros(self.values.shape, dtype=bool)
        target_level = to_level(text)
        return self.match_values(
            [target_level, *(token for token in self.get_used_tokens() if to_level(token) == target_level)]
        )

    def mask_cells(self, cell_mask: Array) -> Self:
        codes = None if self.codes is None else np.where(cell_mask, NUMERIC_CODE, self.codes)
        return replace(self, values=np.where(cell_mask, np.nan, self.values), codes=codes)

    def to_integers(self) -> Array | None:
        """Return the cells as integers if all are plain integers, and otherwise None."""
        if self.values.dtype.kind in "iu":
            return self.values
        with np.errstate(invalid="ignore"):
            integers = self.values.astype(np.int64)
        is_exact = integers.size and integers.min() > -EXACT_INTEGER_LIMIT and integers.max() < EXACT_INTEGER_LIMIT
        return integers if is_exact and np.array_equal(integers, self.values) else None

    def to_label_array(self) -> Array:
        """Return every cell as a label. Integral numbers become integers, and a blank becomes ""."""
        unique_indices, numbers = pd.factorize(self.values.ravel())
        cells = np.array([*_convert_numbers_to_labels(numbers), ""], dtype=object)[unique_indices].reshape(
            self.values.shape
        )
        if self.codes is not None and (codes := self._get_used_codes()):
            labels = np.empty(len(self.tokens), dtype=object)
            labels[codes] = np.fromiter((to_label(self.tokens[code]) for code in codes), object, len(codes))
            is_token = self.codes != NUMERIC_CODE
            cells[is_token] = labels[self.codes[is_token]]
        return np.asarray(cells)

    def get_labels(self, column_index: int) -> Labels:
        column = self.select_columns([column_index])
        integers = column.to_integers()
        return list(column.to_label_array()[:, 0]) if integers is None else IntegerLabels(integers[:, 0])

    def to_numbers(self, *, allow_missing: Array | bool = False) -> Array:
        """Return every cell as a float. A missing cell is NaN where ``allow_missing`` is true, and else an error."""
        self.require_complete_rows()
        numbers = self.values.astype(float, copy=False)
        if self.codes is not None and (codes := self._get_used_codes()):
            token_values = np.full(len(self.tokens) + 1, np.nan)
            token_values[codes] = self._parse_tokens([str(self.tokens[code]) for code in codes])
            numbers = np.where(self.codes == NUMERIC_CODE, numbers, token_values[self.codes])
        is_invalid = ~np.isfinite(numbers)
        if is_invalid.any():
            is_invalid &= ~(self.match_values(["", *filter(is_missing, self.tokens)]) & allow_missing)
        if is_invalid.any():
            row_index, column_index = np.argwhere(is_invalid)[0]
            cell = str(self.select_rows(slice(row_index, row_index + 1)).to_label_array()[0, column_index])
            message = f"{cell[:30]!r} is not a finite number" if cell else "a number is missing"
            raise InputError(f"{self.locate_row(row_index)}{message}")
        return np.asarray(numbers)

    def _parse_tokens(self, tokens: list[str]) -> Array:
        has_fractions = self.has_fractions()
        try:
            return parse_numeric_tokens(
                tokens, self.decimal, is_point_ambiguous=self.is_point_ambiguous, has_fractions=has_fractions
            )
        except AmbiguousSeparatorError as error:
            raise InputError(f"{self.locate_first_cell(self.match_values([error.token]))}{error}") from None

    def is_numeric(self) -> bool:
        """Return whether every cell is a number or is missing."""
        return all(
            is_number(token) or is_missing(token) or token == TRUNCATED_TOKEN for token in self.get_used_tokens()
        )

    def has_fractions(self) -> bool:
        return bool((self.values > np.floor(self.values)).any())

    def has_numbers(self) -> bool:
        return not np.isnan(self.values).all() or any(map(is_number, self.get_used_tokens()))


def _convert_numbers_to_labels(numbers: Array) -> list[Hashable]:
    """Apply ``to_label`` to the array ``numbers``, with "" for NaN."""
    labels = numbers.astype(object)
    is_integer = (numbers == np.floor(numbers)) & (np.abs(numbers) < EXACT_INTEGER_LIMIT)
    labels[is_integer] = numbers[is_integer].astype(np.int64)
    labels[np.isnan(numbers)] = ""
    return list(labels)


def _prepend_row(first_row: Array, remaining_rows: Array | int, shape: tuple[int, ...]) -> Array:
    # Column-major, because long tables are accessed one column at a time.
    stacked = np.empty((shape[0] + 1, shape[1]), dtype=first_row.dtype, order="F")
    stacked[:1] = first_row
    stacked[1:] = remaining_rows
    return stacked

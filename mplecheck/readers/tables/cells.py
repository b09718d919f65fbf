"""Classification and parsing of table cells: numbers, missing values and text."""

import re
import unicodedata
from collections.abc import Hashable

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import Array
from mplecheck.model.labels import to_label

PLAIN_NUMBER_PATTERN = re.compile(r"[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
"""A number that converts to float without loss, unlike the label 007 or a twenty-digit id."""
MISSING_TOKENS = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "?", "."})

_NUMBER_PATTERN = re.compile(
    r"[+\-−]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?|[+\-−]?\d{1,3}([.,]\d{3})+([.,]\d+)?", re.ASCII
)
_THOUSANDS_PATTERN = re.compile(r"[+\-−]?[1-9]\d{0,2}([.,]\d{3})+", re.ASCII)
_GROUPED_NUMBER_PATTERNS = {
    ".": re.compile(r"[+-]?\d{1,3}(\.\d{3})+(,\d+)?", re.ASCII),
    ",": re.compile(r"[+-]?\d{1,3}(,\d{3})+(\.\d+)?", re.ASCII),
}


class AmbiguousSeparatorError(InputError):
    def __init__(self, token: str, separator: str) -> None:
        hint = "pass --decimal point or --decimal comma"
        super().__init__(f"in {token!r}, {separator!r} may be a decimal or a thousands separator; {hint}")
        self.token = token


def is_number(cell: Hashable) -> bool:
    return _NUMBER_PATTERN.fullmatch(cell) is not None if isinstance(cell, str) else isinstance(cell, int | float)


def has_thousands_pattern(token: str) -> bool:
    return _THOUSANDS_PATTERN.fullmatch(token) is not None


def is_missing(cell: Hashable) -> bool:
    return isinstance(cell, str) and cell.casefold() in MISSING_TOKENS


def is_text(cell: Hashable) -> bool:
    return not is_number(cell) and not is_missing(cell)


def normalize_spelling(label: Hashable) -> str:
    """Return ``label`` without the differences typical of typos: case, spacing and a trailing period."""
    return " ".join(unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".").split())


def to_level(cell: Hashable) -> Hashable:
    """Return the canonical level of ``cell``: 1 equals 1.0, Yes equals yes, and every missing value is ""."""
    if not isinstance(cell, str):
        return to_label(cell)
    if is_missing(cell):
        return ""
    normalized = cell.replace("−", "-").replace(",", ".")
    return to_label(float(normalized)) if PLAIN_NUMBER_PATTERN.fullmatch(normalized) else cell.casefold()


def parse_numeric_tokens(tokens: list[str], decimal: str, *, is_point_ambiguous: bool, has_fractions: bool) -> Array:
    """Return the numeric value of each of a column's ``tokens``, or NaN.

    ``is_point_ambiguous`` is true if a point may be a thousands separator. ``has_fractions`` is true if other cells of
    the column were parsed with a decimal point.
    """
    numeric_tokens = [token for token in tokens if is_number(token)]
    try:
        separator = (
            "." if decimal == "point" else _detect_decimal_separator(numeric_tokens, is_point_ambiguous, has_fractions)
        )
    except AmbiguousSeparatorError:
        # The option applies only to ambiguous columns, because it may be intended for another file.
        if decimal == "auto":
            raise
        separator = ","
    return np.array([_parse_number(token, separator) for token in tokens], dtype=float)


def _detect_decimal_separator(tokens: list[str], is_point_ambiguous: bool, has_fractions: bool) -> str:
    comma_tokens = [token for token in tokens if "," in token]
    point_tokens = [token for token in tokens if "." in token]
    # In 1,234.5 or 1.234,5, the last separator is the decimal separator.
    detected_separators = {max(",.", key=token.rfind) for token in comma_tokens if "." in token}
    if detected_separators == {"."} or (detected_separators == {","} and not has_fractions):
        return detected_separators.pop()
    if comma_tokens:
        if point_tokens or has_fractions or all(map(has_thousands_pattern, comma_tokens)):
            raise AmbiguousSeparatorError(comma_tokens[0], ",")
        return ","
    if is_point_ambiguous and point_tokens and all(map(has_thousands_pattern, point_tokens)):
        raise AmbiguousSeparatorError(point_tokens[0], ".")
    return "."


def _parse_number(token: str, separator: str) -> float:
    if not is_number(token):
        return np.nan
    text = token.replace("−", "-")
    group_separator = "," if separator == "." else "."
    if group_separator in text:
        if not _GROUPED_NUMBER_PATTERNS[group_separator].fullmatch(text):
            return np.nan
        text = text.replace(group_separator, "")
    return float(text.replace(",", ".")) if text.count(separator) < 2 else np.nan

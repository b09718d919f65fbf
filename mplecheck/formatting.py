"""Format counts, lists and p-values for messages and reports."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

_MIN_DISPLAYED_P_VALUE = 1e-15


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` followed by `noun`, or by `plural`, which defaults to `noun` + "s".

    >>> format_count(1, "spin"), format_count(1200, "spin"), format_count(2, "identity", "identities")
    ('1 spin', '1,200 spins', '2 identities')
    """
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def format_list(items: Iterable[object], max_item_count: int | None = None) -> str:
    """Join `items` with commas and "and", replacing those beyond `max_item_count` by their count.

    >>> format_list("abc"), format_list("abcde", 2)
    ('a, b and c', 'a, b and 3 more')
    """
    texts = list(map(str, items))
    if max_item_count is not None and len(texts) > max_item_count:
        texts[max_item_count:] = [f"{len(texts) - max_item_count:,} more"]
    *leading, last = texts
    return f"{', '.join(leading)} and {last}" if leading else last


def format_truncated_list(values: Iterable[Any], max_item_count: int = 6) -> str:
    """Return the reprs of the first `max_item_count` values, without consuming the rest of `values`.

    >>> format_truncated_list(range(10**9), 3), format_truncated_list(["a"])
    ('0, 1, 2, …', "'a'")
    """
    # A NumPy scalar is shown as the built-in value that the user wrote.
    first = [value.item() if hasattr(value, "dtype") else value for value in islice(values, max_item_count + 1)]
    text = ", ".join(map(repr, first[:max_item_count]))
    return f"{text}, …" if len(first) > max_item_count else text


def format_p_value(p_value: float) -> str:
    """Return "p = …" with two digits, or an upper bound where asymptotic tails are no longer accurate.

    >>> format_p_value(0.01234), format_p_value(0.0)
    ('p = 0.012', 'p < 1e-15')
    """
    return f"p < {_MIN_DISPLAYED_P_VALUE:g}" if p_value < _MIN_DISPLAYED_P_VALUE else f"p = {p_value:.2g}"

"""Encoding of labels, codes or measurements as ±1."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_list
from mplecheck.model import UNOBSERVED, Array
from mplecheck.readers.context import ParseContext
from mplecheck.readers.tables.cells import is_missing, is_number, to_level
from mplecheck.readers.tables.table import TypedTable

_PLUS_LEVELS = {1, "+", "y", "yes", "t", "true", "up", "present", "on", "positive", "pos"}
_MINUS_LEVELS = {0, -1, "-", "−", "n", "no", "f", "false", "down", "absent", "off", "negative", "neg"}
_MAX_LISTED_LEVEL_COUNT = 6

SpellingsByLevel = dict[Hashable, list[Hashable]]
"""Maps each level to its spellings in the table."""


class TooManyLevelsError(InputError):
    pass


@dataclass(frozen=True)
class EncodedSpins:
    spins: Array
    """int8 values, with ``UNOBSERVED`` where a cell is missing or dropped."""
    is_dropped: Array
    """A mask of the cells that mark their node as not part of the system."""


def to_spins(table: TypedTable, context: ParseContext, counts: Array | None = None) -> EncodedSpins:
    table.require_complete_rows()
    plus_option, threshold, drop_option, missing_marker = (
        context.get_string(name) for name in ("plus", "threshold", "drop", "missing")
    )
    if plus_option is not None and threshold is not None:
        raise InputError(f"--plus {plus_option!r} and --threshold {threshold!r} are mutually exclusive; pass only one")
    # Measurements may all be distinct, so only their text tokens are inspected.
    values = table.get_unique_values() if threshold is None else ["", *table.get_used_tokens()]
    is_dropped = table.match_level(drop_option)
    if drop_option is not None and not is_dropped.any():
        raise InputError(f"no spin has the value {drop_option!r} that --drop specifies")
    missing_values = [value for value in values if is_missing(value) and value != plus_option]
    is_unobserved = (table.match_values(missing_values) | table.match_level(missing_marker)) & ~is_dropped
    is_observed = ~(is_unobserved | is_dropped)
    if not is_observed.any():
        raise InputError(f"all {is_observed.size:,} spins are missing or dropped")
    if is_unobserved.any():
        context.add_notice(
            f"{is_unobserved.sum():,} missing spins are unobserved, so they and their neighbours are not scored. This "
            "is valid if missingness is independent of the spins. --drop is for nodes that are not in the system"
        )
    if threshold is None:
        excluded_levels = {to_level(text) for text in (drop_option, missing_marker) if text is not None}
        observed_values = [
            value for value in values if value not in missing_values and to_level(value) not in excluded_levels
        ]
        is_plus = table.match_values(_select_plus_spellings(table, _group_by_level(observed_values), context))
    else:
        is_plus = _apply_threshold(table, is_observed, threshold, counts, context)
    spins = np.where(is_plus, np.int8(1), np.int8(-1))
    spins[~is_observed] = UNOBSERVED
    return EncodedSpins(spins, is_dropped)


def _group_by_level(values: list[Hashable]) -> SpellingsByLevel:
    levels: SpellingsByLevel = {}
    for value in values:
        levels.setdefault(to_level(value), []).append(value)
    if (
        len(levels) == 1
        and len(values) == 2
        and not is_number(values[0])
        and not levels.keys() & (_PLUS_LEVELS | _MINUS_LEVELS)
    ):
        return {value: [value] for value in values}  # Such as the alleles A and a.
    return levels


def _format_levels(levels: SpellingsByLevel) -> str:
    names = sorted(str(spellings[0]) for spellings in levels.values())
    return format_list(names, _MAX_LISTED_LEVEL_COUNT) if names else ""


def _select_plus_spellings(table: TypedTable, levels: SpellingsByLevel, context: ParseContext) -> list[Hashable]:
    plus_option = context.get_string("plus")
    if plus_option is not None:
        plus_level = plus_option if plus_option in levels else to_level(plus_option)
        if plus_level not in levels and len(levels) > 1:
            raise InputError(
                f"no spin has the value {plus_option!r} that --plus specifies; the values are {_format_levels(levels)}"
            )
    elif len(levels) > 2:
        raise _build_extra_level_error(table, levels)
    else:
        plus_level = _infer_plus_level(levels)
    minus_levels = {key: spellings for key, spellings in levels.items() if key != plus_level}
    plus_label = levels[plus_level][0] if plus_level in levels else "not present"
    if plus_level in levels and plus_level != 1:
        context.plus_label = str(plus_label)
    context.add_summary(f"Coding: +1 is {plus_label}; -1 is {_format_levels(minus_levels) or 'not present'}.")
    return levels.get(plus_level, [])


def _build_extra_level_error(table: TypedTable, levels: SpellingsByLevel) -> InputError:
    """Return an error that names the rarest level, which is the most likely typo."""
    candidates = list(levels.values())[-_MAX_LISTED_LEVEL_COUNT:]
    rarest = min(reversed(candidates), key=lambda spellings: table.match_values(spellings).sum())
    return TooManyLevelsError(
        f"{table.locate_first_cell(table.match_values(rarest))}{str(rarest[0])!r} is a third value; the spins have "
        f"{len(levels)} levels ({_format_levels(levels)}). Pass --plus VALUE to encode all others as -1, --missing "
        "VALUE for unobserved spins, --drop VALUE for nodes that are not in the system, or --threshold for "
        "measurements"
    )


def _infer_plus_level(levels: SpellingsByLevel) -> Hashable:
    """Return the +1 level: the larger number, a member of ``_PLUS_LEVELS``, or else the later in sort order."""
    numeric_levels = [key for key in levels if isinstance(key, int | float)]
    if len(numeric_levels) == 2:
        return max(numeric_levels)
    plus_levels, minus_levels = levels.keys() & _PLUS_LEVELS, levels.keys() & _MINUS_LEVELS
    if len(plus_levels) + len(minus_levels) == len(levels) and len(plus_levels) < 2 and len(minus_levels) < 2:
        return next(iter(plus_levels), None)
    if len(levels) == 1 or numeric_levels:
        raise InputError(f"the spins have the values {_format_levels(levels)}; pass --plus to specify which is +1")
    return max(levels, key=str)


def _apply_threshold(
    table: TypedTable, is_observed: Array, threshold: str, counts: Array | None, context: ParseContext
) -> Array:
    values = table.mask_cells(~is_observed).to_numbers(allow_missing=True)
    weights = None if counts is None else np.broadcast_to(counts[:, None], is_observed.shape)[is_observed]
    if threshold == "mean":
        cutoff = float(np.average(values[is_observed], weights=weights))
    elif threshold == "median" and weights is not None:
        cutoff = float(np.quantile(values[is_observed], 0.5, weights=weights, method="inverted_cdf"))
    elif threshold == "median":
        cutoff = float(np.median(values[is_observed]))
    elif isinstance(number := to_level(threshold), int | float):
        cutoff = number
    else:
        raise InputError(f"--threshold must be a number, median or mean, not {threshold!r}")
    context.plus_label = f"above {cutoff:g}"
    tie_count = np.count_nonzero(values == cutoff)
    context.add_summary(
        f"Coding: +1 is strictly above {cutoff:g}; -1 is the rest, with {tie_count:,} values equal to it."
    )
    return np.asarray(values > cutoff)

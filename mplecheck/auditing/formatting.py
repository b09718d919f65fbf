"""Format parameter names, numbers and estimates for the audit's summaries."""

import math

from mplecheck.checks import CheckOutcome, build_skip_verdict, compute_verdict
from mplecheck.model import COUPLING

_DEFAULT_DIGIT_COUNT = 3
_MAX_DIGIT_COUNT = 8


def format_symbol(name: str) -> str:
    return "β" if name == COUPLING else name


def format_number(value: float, digit_count: int = _DEFAULT_DIGIT_COUNT) -> str:
    return f"{value + 0.0:.{digit_count}g}".replace("inf", "∞").replace("-", "−", 1 if value < 0 else 0)


def format_estimate(name: str, value: float, low: float, high: float) -> str:
    """Format an estimate with enough digits to distinguish `value` from the endpoints `low` and `high`."""
    if math.isnan(low):
        return f"{format_symbol(name)} = {format_number(value)}"
    digit_count = _DEFAULT_DIGIT_COUNT
    if value and 0 < high - low < math.inf:
        digit_count = min(
            _MAX_DIGIT_COUNT, max(_DEFAULT_DIGIT_COUNT, 2 + math.ceil(math.log10(abs(value) / (high - low))))
        )
    interval_text = f"{format_number(low, digit_count)} to {format_number(high, digit_count)}"
    return f"{format_symbol(name)} = {format_number(value, digit_count)} (95% interval {interval_text})"


def capitalize_first(clause: str) -> str:
    return clause[0].upper() + clause[1:]


def build_skipped_finding(reason: str) -> CheckOutcome:
    return compute_verdict(build_skip_verdict(reason))

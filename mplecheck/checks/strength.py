"""The strength of a check that holds: how tightly it tested its bounds.

The strength is *identity* if all comparisons are equalities. Otherwise it is *sharp* if tightening an inequality by a
factor of 2 refutes it, *empty* if no inequality had a nonzero value to bound, and *loose* in all other cases.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from mplecheck.checks.evidence import Comparison, EventCount, Evidence, compute_verdict, to_evidence_list
from mplecheck.checks.records import CheckOutcome, Strength

MAX_SHARP_FACTOR = 2.0
"""A check is sharp if tightening a bound by less than this factor refutes it."""
MAX_ATTAINED_FACTOR = 1.001
"""A bound is reported as attained if a value is within this factor of it."""
TIGHTNESS_FACTOR_LABEL = "factor between the bound and the nearest case"
# Scaling does not change a bound of zero, so such a bound is sharp if min |value| / max |value| is below this ratio.
_MAX_SHARP_MAGNITUDE_RATIO = 0.01


@dataclass(frozen=True)
class BoundTightness:
    """The tightness of the bounds of the comparisons that share `label`."""

    label: str
    is_equality: bool
    factor: float
    """The factor by which the bound must be tightened to reach a value, or infinity if none suffices."""
    refuting_factor: float
    """The factor by which the bound must be tightened to exclude a whole interval."""
    has_occurred: bool
    """False if there was nothing to bound: every value was zero, or an event never happened."""
    is_bound_zero: bool
    min_magnitude: float
    max_magnitude: float

    @classmethod
    def from_comparison(cls, comparison: Comparison) -> Self:
        low, high = comparison.value_range
        tolerance = comparison.tolerance
        magnitudes = comparison.magnitude_range or (abs(comparison.value), abs(comparison.value))
        limits = [limit for limit in (comparison.lower_bound, comparison.upper_bound) if math.isfinite(limit)]
        return cls(
            label=comparison.label,
            is_equality=comparison.is_equality,
            factor=_compute_tightening_factor(comparison, comparison.value - tolerance, comparison.value + tolerance),
            refuting_factor=_compute_tightening_factor(comparison, low - tolerance, high + tolerance),
            has_occurred=bool(limits) and _has_occurred(comparison, magnitudes[1]),
            is_bound_zero=all(abs(limit) <= tolerance for limit in limits),
            min_magnitude=magnitudes[0],
            max_magnitude=magnitudes[1],
        )

    def merge_with(self, other: BoundTightness) -> BoundTightness:
        return BoundTightness(
            label=self.label,
            is_equality=self.is_equality and other.is_equality,
            factor=min(self.factor, other.factor),
            refuting_factor=min(self.refuting_factor, other.refuting_factor),
            has_occurred=self.has_occurred or other.has_occurred,
            is_bound_zero=self.is_bound_zero and other.is_bound_zero,
            min_magnitude=min(self.min_magnitude, other.min_magnitude),
            max_magnitude=max(self.max_magnitude, other.max_magnitude),
        )

    @property
    def strength(self) -> Strength:
        if self.is_equality:
            return "identity"
        if not self.has_occurred:
            return "empty"
        if self.is_bound_zero:
            return "sharp" if self.min_magnitude < _MAX_SHARP_MAGNITUDE_RATIO * self.max_magnitude else "loose"
        return "sharp" if self.refuting_factor < MAX_SHARP_FACTOR else "loose"

    def __str__(self) -> str:
        name = f"“{self.label}”"
        if self.strength == "empty":
            if self.is_bound_zero and _round_off_noise(self.max_magnitude) == 0:
                return f"Both sides of {name} were always zero."
            return f"What {name} bounds never occurred."
        if self.is_bound_zero:
            return f"The bound on {name} is zero; the nearest value was {_round_off_noise(self.min_magnitude):.2g}."
        if self.factor == math.inf:
            return f"No tightening of the bound on {name} reaches a value, as they differ in sign."
        if self.refuting_factor < MAX_ATTAINED_FACTOR:
            return f"The bound on {name} is attained."
        if self.strength == "sharp":
            return f"Tightening the bound on {name} by a factor of {self.refuting_factor:.4g} refutes it."
        sentence = f"The bound on {name} is loose by a factor of {float(f'{self.factor:.3g}'):,.10g}"
        return f"{sentence}." if self.factor >= MAX_SHARP_FACTOR else f"{sentence}, or more: the interval is wide."


def _round_off_noise(magnitude: float) -> float:
    """Round `magnitude`, so that floating-point noise becomes zero."""
    return round(magnitude, 12)


def _is_probability(comparison: Comparison) -> bool:
    return comparison.interval is not None and comparison.interval.is_probability


def _has_occurred(comparison: Comparison, max_magnitude: float) -> bool:
    if _is_probability(comparison) and comparison.upper_bound >= 1:
        # A lower bound on a probability is an upper bound on the probability of the complement.
        return comparison.value < 1
    return max_magnitude > comparison.tolerance


def _compute_tightening_factor(comparison: Comparison, value_for_upper: float, value_for_lower: float) -> float:
    """Return the minimum factor by which either bound must be tightened to reach its value."""
    upper_factor = _compute_upper_bound_factor(value_for_upper, comparison.upper_bound)
    lower_factor = _compute_upper_bound_factor(-value_for_lower, -comparison.lower_bound)
    if _is_probability(comparison):
        # Tightening "at least 0.9" twofold gives "at least 0.95", not "at least 1.8", so use the larger of the two
        # factors.
        upper_factor = max(upper_factor, _compute_upper_bound_factor(value_for_upper - 1, comparison.upper_bound - 1))
        lower_factor = max(lower_factor, _compute_upper_bound_factor(1 - value_for_lower, 1 - comparison.lower_bound))
    return min(upper_factor, lower_factor)


def _compute_upper_bound_factor(value: float, upper_bound: float) -> float:
    """Return the factor that tightens `upper_bound` to `value`: it divides a positive bound, multiplies a negative."""
    if 0 < upper_bound < math.inf and value > 0:
        return upper_bound / value
    if upper_bound < 0 and value < 0:
        return value / upper_bound
    return math.inf


def merge_by_label(tightness_values: Iterable[BoundTightness]) -> dict[str, BoundTightness]:
    merged: dict[str, BoundTightness] = {}
    for tightness in tightness_values:
        previous = merged.get(tightness.label)
        merged[tightness.label] = previous.merge_with(tightness) if previous else tightness
    return merged


def add_strength(
    outcome: CheckOutcome, tightness_values: Iterable[BoundTightness], events: Iterable[EventCount] = ()
) -> CheckOutcome:
    """Return `outcome` with its strength set, if its verdict is holds."""
    if outcome.verdict != "holds":
        return outcome
    counts: Counter[str] = Counter()
    for event in events:
        counts[event.event] += event.count
    if absent_events := [event for event, count in counts.items() if not count]:
        return mark_strength_empty(outcome, f"Its event never occurred: {absent_events[0]}.")
    merged = list(merge_by_label(tightness_values).values())
    if not merged:
        return mark_strength_empty(outcome, "Nothing was compared.")
    inequalities = sorted((tightness for tightness in merged if not tightness.is_equality), key=_compute_strength_key)
    if not inequalities:
        return outcome.model_copy(update={"strength": "identity", "strength_detail": "Both sides are equal."})
    strongest, weakest = inequalities[0], inequalities[-1]
    # Also report the weakest bound, which a sharp one would otherwise hide.
    detail = str(strongest) if weakest.strength == strongest.strength else f"{strongest} {weakest}"
    figures = outcome.figures | ({TIGHTNESS_FACTOR_LABEL: strongest.factor} if math.isfinite(strongest.factor) else {})
    return outcome.model_copy(update={"strength": strongest.strength, "strength_detail": detail, "figures": figures})


def _compute_strength_key(tightness: BoundTightness) -> tuple[int, float, str]:
    # Rounded, so that the label breaks a tie in the same way on every processor.
    return ["sharp", "loose", "empty"].index(tightness.strength), round(tightness.factor, 6), tightness.label


def mark_strength_empty(outcome: CheckOutcome, reason: str) -> CheckOutcome:
    return outcome.model_copy(update={"strength": "empty", "strength_detail": reason})


def compute_verdict_and_strength(evidence: Evidence | Iterable[Evidence] | None, alpha: float = 0.0) -> CheckOutcome:
    """Return the outcome of `compute_verdict`, with its strength if the verdict is holds.

    >>> from mplecheck.checks import at_most
    >>> outcome = compute_verdict_and_strength(at_most("error", 0.1, 0.5))
    >>> outcome.strength, outcome.strength_detail
    ('loose', 'The bound on “error” is loose by a factor of 5.')
    """
    items = to_evidence_list(evidence)
    comparisons = [item for item in items if isinstance(item, Comparison) and not item.is_premise]
    events = [item for item in items if isinstance(item, EventCount)]
    return add_strength(compute_verdict(items, alpha), map(BoundTightness.from_comparison, comparisons), events)

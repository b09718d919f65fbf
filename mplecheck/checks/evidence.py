"""The evidence types that every job returns, and `compute_verdict`, which combines them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mplecheck.checks.comparisons import (
    RELATIVE_ROUNDING_TOLERANCE,
    Comparison,
    at_least,
    at_most,
    between,
    equal,
    premise,
)
from mplecheck.checks.records import CheckOutcome, EvidenceType, Map, Series, Verdict
from mplecheck.stats import Interval

__all__ = [
    "RELATIVE_ROUNDING_TOLERANCE",
    "ApproximateEvidence",
    "Comparison",
    "EventCount",
    "Evidence",
    "VerdictEvidence",
    "Witness",
    "at_least",
    "at_most",
    "between",
    "build_skip_verdict",
    "build_statistical_verdict",
    "compute_verdict",
    "equal",
    "premise",
    "to_evidence_list",
]


@dataclass(frozen=True)
class Witness:
    """The input that produced the verdict, as JSON-compatible data."""

    data: Any


@dataclass(frozen=True)
class VerdictEvidence:
    """A verdict that does not come from comparing numbers."""

    verdict: Verdict
    summary: str
    diagnosis: str | None = None
    evidence: EvidenceType | None = None


@dataclass(frozen=True)
class ApproximateEvidence:
    """Marks figures that come from Markov chains or a heuristic, and therefore cannot refute a statement."""

    failure_reason: str = ""
    """A sentence that explains why the figures cannot confirm the statement either, or empty if they can."""


@dataclass(frozen=True)
class EventCount:
    """The number of occurrences of the event that a statement bounds. If it is 0, the check's strength is empty."""

    event: str
    """Such as "a frozen spin"."""
    count: int


def build_statistical_verdict(verdict: Verdict, summary: str, diagnosis: str | None = None) -> VerdictEvidence:
    """Return the verdict of a hypothesis test on exact samples."""
    return VerdictEvidence(verdict, summary, diagnosis, "statistical")


def build_skip_verdict(reason: str) -> VerdictEvidence:
    return VerdictEvidence("not-applicable", f"Not checked: {reason}.")


Evidence = (
    Comparison
    | VerdictEvidence
    | ApproximateEvidence
    | EventCount
    | Witness
    | Series
    | Map
    | Mapping[str, float | Interval]
    | str
)
"""A mapping gives figures by name, and a string adds a sentence to the summary."""

_EVIDENCE_TYPES = (Comparison, VerdictEvidence, ApproximateEvidence, EventCount, Witness, Series, Map, Mapping, str)
_VERDICTS_BY_SEVERITY: list[Verdict] = ["refuted", "error", "inconclusive", "vacuous", "holds", "not-applicable"]


def to_evidence_list(evidence: Any) -> list[Evidence]:
    """Return `evidence`, which is None, one item or an iterable of items, as a validated list."""
    if evidence is None:
        return []
    is_collection = isinstance(evidence, Iterable) and not isinstance(evidence, _EVIDENCE_TYPES)
    items = list(evidence) if is_collection else [evidence]
    for item in items:
        if not isinstance(item, _EVIDENCE_TYPES):
            raise TypeError(f"a claim must return comparisons, as from mc.at_most(label, value, bound), not {item!r}")
    return items


def compute_verdict(evidence: Evidence | Iterable[Evidence] | None, alpha: float = 0.0) -> CheckOutcome:
    """Return the outcome with the most severe verdict in `evidence`.

    The significance levels of its intervals must sum to at most `alpha`.
    """
    items = to_evidence_list(evidence)
    comparisons = [item for item in items if isinstance(item, Comparison)]
    figures, intervals = _collect_figures(items)
    _validate_error_budget(
        [*intervals.values(), *(comparison.interval for comparison in comparisons if comparison.interval)], alpha
    )
    worst_comparison = min(
        (comparison for comparison in comparisons if not comparison.is_premise), key=_compute_severity_key, default=None
    )
    combined_verdict = _combine_verdicts(items, worst_comparison)
    sentences = [combined_verdict.summary, *(item for item in items if isinstance(item, str))]
    return CheckOutcome(
        verdict=combined_verdict.verdict,
        evidence=combined_verdict.evidence or ("statistical" if intervals else "exact"),
        summary=" ".join(sentences).strip(),
        margin=worst_comparison.margin if worst_comparison and worst_comparison.margin < math.inf else math.nan,
        figures=figures,
        intervals={name: (interval.low, interval.high) for name, interval in intervals.items()},
        series=[item for item in items if isinstance(item, Series)],
        maps=[item for item in items if isinstance(item, Map)],
        witness=next((item.data for item in items if isinstance(item, Witness)), None),
        diagnosis=combined_verdict.diagnosis,
    )


def _validate_error_budget(intervals: list[Interval], alpha: float) -> None:
    # An interval shared by two comparisons counts once, because it can fail to cover only once.
    distinct_intervals = {id(interval): interval for interval in intervals}
    if sum(interval.alpha for interval in distinct_intervals.values()) > alpha * (1 + RELATIVE_ROUNDING_TOLERANCE):
        raise ValueError(f"the intervals spend more than the check's error budget, alpha={alpha:g}")


def _compute_severity_key(comparison: Comparison) -> tuple[int, bool, float]:
    # A satisfied equality has no meaningful margin, so every inequality ranks before it.
    is_satisfied_equality = comparison.is_equality and comparison.verdict == "holds"
    return _VERDICTS_BY_SEVERITY.index(comparison.verdict), is_satisfied_equality, comparison.margin


def _combine_verdicts(items: list[Evidence], worst_comparison: Comparison | None) -> VerdictEvidence:
    explicit_verdicts = [item for item in items if isinstance(item, VerdictEvidence)]
    premises = [item for item in items if isinstance(item, Comparison) and item.is_premise]
    unmet_premises = [comparison for comparison in premises if comparison.verdict != "holds"]
    candidates = (
        [*explicit_verdicts, VerdictEvidence(worst_comparison.verdict, f"{worst_comparison}.")]
        if worst_comparison
        else explicit_verdicts
    )
    if unmet_premises:
        worst_verdict = VerdictEvidence("inconclusive", f"A premise is not met. {unmet_premises[0]}.")
    elif candidates:
        worst_verdict = min(candidates, key=lambda candidate: _VERDICTS_BY_SEVERITY.index(candidate.verdict))
    else:
        worst_verdict = VerdictEvidence("inconclusive", "Nothing was compared.")
    if caveats := [item for item in items if isinstance(item, ApproximateEvidence)]:
        return _apply_approximate_caveats(worst_verdict, caveats)
    # An evidence type stated by any verdict applies to the whole check.
    evidence_type = next(
        (candidate.evidence for candidate in [worst_verdict, *explicit_verdicts] if candidate.evidence), None
    )
    return replace(worst_verdict, evidence=evidence_type)


def _apply_approximate_caveats(
    combined_verdict: VerdictEvidence, caveats: list[ApproximateEvidence]
) -> VerdictEvidence:
    failure_reasons = [caveat.failure_reason for caveat in caveats if caveat.failure_reason]
    if combined_verdict.verdict == "refuted":
        failure_reasons.append("Approximate evidence refutes nothing.")
    if failure_reasons and combined_verdict.verdict in ("holds", "refuted", "inconclusive"):
        combined_verdict = replace(
            combined_verdict, verdict="inconclusive", summary=f"{combined_verdict.summary} {failure_reasons[0]}"
        )
    return replace(combined_verdict, evidence="approximate")


def _collect_figures(items: list[Evidence]) -> tuple[dict[str, float], dict[str, Interval]]:
    values_by_label: dict[str, float | Interval] = {}
    for item in items:
        if isinstance(item, Comparison):
            values_by_label[item.label] = item.interval or item.value
            values_by_label[f"{item.label}, bound"] = item.bound
        elif isinstance(item, EventCount):
            values_by_label[f"occurrences of {item.event}"] = item.count
        elif isinstance(item, Mapping):
            values_by_label |= item
    intervals = {name: value for name, value in values_by_label.items() if isinstance(value, Interval)}
    figures = {
        name: value.estimate if isinstance(value, Interval) else value for name, value in values_by_label.items()
    }
    if intervals:
        figures.setdefault("sample size", max(interval.size for interval in intervals.values()))
    return figures, intervals

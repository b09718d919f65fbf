"""Evaluate a statement on random instances, hill-climb toward each bound, and shrink any counterexample."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mplecheck.checks import (
    CheckOutcome,
    Comparison,
    Evidence,
    Series,
    VerdictEvidence,
    Witness,
    compute_verdict,
    to_json_value,
)
from mplecheck.checks.evidence import EventCount, to_evidence_list
from mplecheck.checks.rates import build_bound_series
from mplecheck.checks.strength import MAX_ATTAINED_FACTOR, BoundTightness, add_strength, merge_by_label
from mplecheck.claims.framework.choices import (
    ChoiceSequence,
    ReplaySource,
    generate_integer_shrinks,
    generate_real_shrinks,
    mutate_choices,
)
from mplecheck.strategies.choice_sources import ChoiceSource

StatementFunction = Callable[[Any], Any]
InstanceBuilder = Callable[[ChoiceSource], Any]

_MAX_SHRINK_ATTEMPT_COUNT = 1000
# The search ranks rounded values, so that floating-point differences between CPUs cannot change its trajectory.
_RANKING_DECIMAL_COUNT = 7
_LOG_AXIS_SIZE_RATIO = 30


@dataclass(frozen=True)
class Counterexample:
    summary: str
    witness: dict[str, Any]

    @property
    def shrink_key(self) -> tuple[int, int]:
        return _compute_shrink_key(self.witness)


def _to_witness(instance: Any) -> dict[str, Any]:
    data = to_json_value(instance)
    return data if isinstance(data, dict) else {"instance": data}


def _compute_shrink_key(witness: dict[str, Any]) -> tuple[int, int]:
    """Order by spin count, then by JSON length, which favours few edges, few clauses and round numbers."""
    return witness.get("n", 0), len(json.dumps(witness))


@dataclass(frozen=True)
class StatementEvaluation:
    """The result of a statement on one instance. `comparisons` is empty if the instance violates the hypotheses."""

    comparisons: list[Comparison]
    events: list[EventCount]
    violation: Counterexample | None

    @classmethod
    def from_instance(cls, statement: StatementFunction, instance: Any) -> StatementEvaluation:
        items = to_evidence_list(statement(instance))
        all_comparisons = [item for item in items if isinstance(item, Comparison)]
        if any(comparison.interval for comparison in all_comparisons):
            raise ValueError(
                "a claim with over= or each= must compare exact values, not intervals; declare it with simulate="
            )
        if any(comparison.is_premise and comparison.verdict != "holds" for comparison in all_comparisons):
            return cls([], [], None)
        assertions = [comparison for comparison in all_comparisons if not comparison.is_premise]
        failed_assertion = next((assertion for assertion in assertions if assertion.verdict != "holds"), None)
        violation = Counterexample(f"{failed_assertion}.", _to_witness(instance)) if failed_assertion else None
        return cls(assertions, [item for item in items if isinstance(item, EventCount)], violation)


class SearchStatistics:
    """Aggregated evaluations. A batch returns them as JSON data, which is merged to compute the verdict."""

    def __init__(self) -> None:
        self.instance_count = 0
        self.applicable_count = 0
        self.tightness_by_label: dict[str, BoundTightness] = {}
        self.min_margins: dict[tuple[str, int], float] = {}
        """The minimum margin for each (label, spin count)."""
        self.events: Counter[str] = Counter()
        self.violation: Counterexample | None = None

    def add_evaluation(self, evaluation: StatementEvaluation, n: int) -> None:
        self.instance_count += 1
        if evaluation.comparisons:
            self.applicable_count += 1
        self._add_tightnesses(map(BoundTightness.from_comparison, evaluation.comparisons))
        for comparison in evaluation.comparisons:
            self._add_margin(comparison.label, n, comparison.margin)
        for event in evaluation.events:
            self.events[event.event] += event.count
        self.add_violation(evaluation.violation)

    def _add_tightnesses(self, tightnesses: Iterable[BoundTightness]) -> None:
        self.tightness_by_label = merge_by_label([*self.tightness_by_label.values(), *tightnesses])

    def _add_margin(self, label: str, n: int, margin: float) -> None:
        if margin < self.min_margins.get((label, n), math.inf):
            self.min_margins[label, n] = margin

    def add_violation(self, violation: Counterexample | None) -> None:
        if violation and (self.violation is None or violation.shrink_key < self.violation.shrink_key):
            self.violation = violation

    def to_data(self) -> dict[str, Any]:
        return {
            "tried": self.instance_count,
            "met": self.applicable_count,
            "approaches": [vars(tightness) for tightness in self.tightness_by_label.values()],
            "margins": [[label, n, margin] for (label, n), margin in self.min_margins.items()],
            "events": dict(self.events),
            "violation": vars(self.violation) if self.violation else None,
        }

    def add_data(self, data: dict[str, Any]) -> None:
        self.instance_count += data["tried"]
        self.applicable_count += data["met"]
        self._add_tightnesses(BoundTightness(**fields) for fields in data["approaches"])
        for label, n, margin in data["margins"]:
            self._add_margin(label, n, margin)
        self.events.update(data["events"])
        self.add_violation(Counterexample(**data["violation"]) if data["violation"] else None)


def evaluate_instances(statement: StatementFunction, instances: Iterable[Any]) -> SearchStatistics:
    statistics = SearchStatistics()
    for instance in instances:
        statistics.add_evaluation(StatementEvaluation.from_instance(statement, instance), getattr(instance, "n", 0))
    return statistics


@dataclass(frozen=True)
class _BestCandidate:
    """The instance that is closest to one bound so far."""

    distance: tuple[float, float]
    """The ratio to the bound, then the absolute difference if that ratio is infinite."""
    choices: ChoiceSequence
    can_improve: bool


class HillClimbingSearch:
    """Evaluates random instances, then the same number of mutations of the best candidates."""

    def __init__(self, statement: StatementFunction, build_instance: InstanceBuilder, rng: np.random.Generator) -> None:
        self._statement = statement
        self._build_instance = build_instance
        self._rng = rng
        self._statistics = SearchStatistics()
        self._best_by_label: dict[str, _BestCandidate] = {}
        self._failing_choices = ChoiceSequence()

    def run(self, instance_count: int) -> SearchStatistics:
        for _ in range(instance_count):
            self._evaluate_choices(ChoiceSequence())
        for step_index in range(instance_count):
            if self._statistics.violation:
                break
            self._evaluate_choices(self._propose_choices(step_index))
        if self._statistics.violation:
            self._statistics.violation = _Shrinker(self, self._failing_choices, self._statistics.violation).run()
        return self._statistics

    def replay_choices(self, prefix: ChoiceSequence) -> tuple[Any, ChoiceSequence]:
        source = ReplaySource(prefix, self._rng)
        return self._build_instance(source), source.choices

    def evaluate_instance(self, instance: Any) -> StatementEvaluation:
        return StatementEvaluation.from_instance(self._statement, instance)

    def _evaluate_choices(self, prefix: ChoiceSequence) -> None:
        instance, choices = self.replay_choices(prefix)
        evaluation = self.evaluate_instance(instance)
        self._statistics.add_evaluation(evaluation, getattr(instance, "n", 0))
        if evaluation.violation and evaluation.violation is self._statistics.violation:
            self._failing_choices = choices
        for comparison in evaluation.comparisons:
            self._update_best_candidate(comparison, choices)

    def _update_best_candidate(self, comparison: Comparison, choices: ChoiceSequence) -> None:
        factor = round(BoundTightness.from_comparison(comparison).factor, _RANKING_DECIMAL_COUNT)
        difference = round(abs(comparison.value - comparison.bound), _RANKING_DECIMAL_COUNT)
        if comparison.is_equality:
            # An equality has no distance to minimize, so this search is a random walk.
            candidate = _BestCandidate((0.0, 0.0), choices, can_improve=False)
        elif factor < math.inf:
            candidate = _BestCandidate((factor, 0.0), choices, can_improve=factor > MAX_ATTAINED_FACTOR)
        else:
            candidate = _BestCandidate((factor, difference or math.inf), choices, can_improve=True)
        incumbent = self._best_by_label.get(comparison.label)
        # Accepting ties lets the search cross a plateau.
        if incumbent is None or candidate.distance <= incumbent.distance:
            self._best_by_label[comparison.label] = candidate

    def _propose_choices(self, step_index: int) -> ChoiceSequence:
        """Mutate the best candidates in round-robin order, preferring those whose bound is not yet attained."""
        candidates = list(self._best_by_label.values())
        candidates = [candidate for candidate in candidates if candidate.can_improve] or candidates
        if not candidates:
            return ChoiceSequence()
        return mutate_choices(candidates[step_index % len(candidates)].choices, self._rng)


class _Shrinker:
    """Greedily accepts any choice sequence with a smaller shrink key on which the statement still fails."""

    def __init__(self, search: HillClimbingSearch, choices: ChoiceSequence, violation: Counterexample) -> None:
        self._search = search
        self._choices = choices
        self._violation = violation
        self._attempt_count = 0

    def run(self) -> Counterexample:
        while True:
            previous_choices = self._choices
            index = 0
            while index < len(self._choices.integers) and self._attempt_count < _MAX_SHRINK_ATTEMPT_COUNT:
                if not any(map(self._try_candidate, generate_integer_shrinks(self._choices, index))):
                    index += 1
            index = 0
            while index < len(self._choices.reals):
                if not any(map(self._try_candidate, generate_real_shrinks(self._choices, index))):
                    index += 1
            if self._choices is previous_choices or self._attempt_count >= _MAX_SHRINK_ATTEMPT_COUNT:
                return self._violation

    def _try_candidate(self, candidate: ChoiceSequence) -> bool:
        self._attempt_count += 1
        try:
            instance, choices = self._search.replay_choices(candidate)
            if (_compute_shrink_key(_to_witness(instance)), choices.shrink_key) >= (
                self._violation.shrink_key,
                self._choices.shrink_key,
            ):
                return False
            violation = self._search.evaluate_instance(instance).violation
        except Exception:
            # An exception on a shrink candidate must not discard the current counterexample.
            return False
        if violation:
            self._choices, self._violation = choices, violation
        return violation is not None


def reduce_search_batches(batch_outputs: list[dict[str, Any]]) -> CheckOutcome:
    """Merge the statistics in `batch_outputs`, and return the verdict and strength."""
    statistics = SearchStatistics()
    for batch_output in batch_outputs:
        statistics.add_data(batch_output)
    margins: dict[str, dict[int, float]] = {}
    for (label, n), margin in sorted(statistics.min_margins.items()):
        margins.setdefault(label, {})[n] = margin
    min_margin_figures = {
        f"smallest margin, {label}": min(margin_by_size.values()) for label, margin_by_size in margins.items()
    }
    inequality_margins = {
        label: margin_by_size
        for label, margin_by_size in margins.items()
        if not statistics.tightness_by_label[label].is_equality
    }
    count_figures = {"instances": statistics.instance_count, "meeting the hypotheses": statistics.applicable_count}
    outcome = compute_verdict(
        [
            count_figures,
            min_margin_figures,
            *_generate_margin_series(inequality_margins),
            *_generate_verdict_evidence(statistics),
        ]
    )
    outcome = outcome.model_copy(update={"margin": min(min_margin_figures.values(), default=math.nan)})
    events = [EventCount(event, event_count) for event, event_count in statistics.events.items()]
    return add_strength(outcome, statistics.tightness_by_label.values(), events)


def _generate_verdict_evidence(statistics: SearchStatistics) -> Iterator[Evidence]:
    if statistics.violation:
        yield VerdictEvidence("refuted", statistics.violation.summary)
        yield Witness(statistics.violation.witness)
    elif statistics.applicable_count:
        yield VerdictEvidence(
            "holds",
            f"True on all {statistics.applicable_count:,} instances that met the hypotheses, "
            f"of {statistics.instance_count:,} tried.",
        )
    else:
        yield VerdictEvidence(
            "inconclusive", f"None of the {statistics.instance_count:,} instances met the hypotheses."
        )


def _generate_margin_series(margins: dict[str, dict[int, float]]) -> Iterator[Series]:
    """Yield one series for each label: the maximum ratio of value to bound at each size."""
    plotted_margins = {
        label: margin_by_size
        for label, margin_by_size in margins.items()
        if len(margin_by_size) > 1 and min(margin_by_size) > 0
    }
    sizes = sorted({n for margin_by_size in plotted_margins.values() for n in margin_by_size})
    if not sizes:
        return
    template_series = Series(
        name="",
        x_label="n",
        y_label="hardest case, as a share of its bound",
        x=sizes,
        y=[1.0] * len(sizes),
        log="x" if sizes[-1] > _LOG_AXIS_SIZE_RATIO * sizes[0] else "",
    )
    for label, margin_by_size in plotted_margins.items():
        bound_ratios = [1 - margin for margin in margin_by_size.values()]
        yield template_series.model_copy(update={"name": label, "x": list(margin_by_size), "y": bound_ratios})
    yield build_bound_series(template_series, "the bound", 1.0, "below")

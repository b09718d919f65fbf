"""The one pipeline for every property: evaluate, fix the verdict, and only then diagnose, localize and shrink."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mplecheck.checks import VerdictEvidence, build_skip_verdict
from mplecheck.conformance.evidence import CheckEvidence, CrashMarker, InputCoverage, ProvisionalVerdict
from mplecheck.conformance.failures.conventions import append_convention_advice
from mplecheck.conformance.failures.reporting import Diagnosis, build_failure_report
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.coverage import compute_coverage
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.property import Evaluation, EvaluationStatus, Property
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.formatting import format_count

_TIMEOUT_NOTE = "The diagnosis is incomplete, because it timed out or crashed; a larger time_budget may complete it."


@dataclass(frozen=True)
class PropertyRunner:
    property: Property[Any, Any]

    def run_check(self) -> Iterator[CheckEvidence]:
        """Yield the evidence of the property on its generated probes."""
        drop_reason = self.property.evaluate_generated_probes()
        evaluations = list(self.property.evaluations.values())
        if drop_reason:
            yield VerdictEvidence("inconclusive", drop_reason)
        elif not evaluations:
            yield build_skip_verdict(self.property.empty_reason)
        if not evaluations:
            return
        if self.property.reports_coverage:
            probes = (self.property.to_reported_probe(evaluation.probe) for evaluation in evaluations)
            yield InputCoverage(compute_coverage(probes, self.property.unused_axes))
        yield from self.property.describe_inputs(evaluations)
        failures = yield from self.property.select_failures(evaluations)
        if failures:
            yield from self.explain_failures(failures)
        elif failures is not None:
            yield from self.property.describe_power(evaluations)

    def replay_witness(self, witness: dict[str, Any]) -> Iterator[CheckEvidence]:
        """Yield the evidence of the property on the stored probe alone."""
        probes = [
            restrict_to_scope(self.property.mutation_scope, probe) for probe in self.property.load_probes(witness)
        ]
        valid = [probe for probe in probes if isinstance(probe, Probe) and self.property.meets_precondition(probe)]
        evaluations = self.property.record_evaluations(valid) if len(valid) == len(probes) else []
        if not evaluations or evaluations[-1].probe is not valid[-1]:
            yield build_skip_verdict("the property does not apply to this input under the present declaration")
            return
        failures = yield from self.property.select_replay_failures(evaluations[-1:])
        if failures:
            is_crash = failures[0].status is EvaluationStatus.CRASHED
            yield from self._report_failure(failures[0], Diagnosis() if is_crash else Diagnosis.from_data(witness))
        elif failures is not None and evaluations[-1].status is EvaluationStatus.UNDECIDED:
            yield VerdictEvidence("inconclusive", f"With {valid[-1]}, the evidence is too weak to decide.")
        elif failures is not None:
            yield VerdictEvidence("holds", f"With {valid[-1]}, it no longer fails.")

    def explain_failures(self, failures: Sequence[Evaluation[Any, Any]]) -> Iterator[CheckEvidence]:
        """Yield the evidence of the most severe status among `failures`, with a diagnosis and a shrunk witness."""
        crashes = [failure for failure in failures if failure.status is EvaluationStatus.CRASHED]
        status = min(map(_get_failure_status, failures), key=lambda status: status.value)
        failing = [failure.probe for failure in failures if _get_failure_status(failure) is status]
        passing = [probe for probe, evaluation in self.property.evaluations.items() if not evaluation.is_failure]
        passing = [probe for probe in passing if probe not in failing]
        if len(self.property.evaluations) > 1:
            notes = [f"It failed so on {len(failing)} of {format_count(len(self.property.evaluations), 'probe')}."]
        else:
            notes = []
        if crashes and status is not EvaluationStatus.CRASHED:
            yield CrashMarker()
            notes.append(f"It also crashed on {len(crashes)} more. {self.property.describe_failure(crashes[0])}")

        first = self.property.evaluations[min(failing, key=get_shrink_key)]
        yield ProvisionalVerdict([*self._report_failure(first, Diagnosis(first.cause)), *notes, _TIMEOUT_NOTE])

        context, classify = self.property.context, partial(self._classify_probes, status)
        scope, to_reported_probe = self.property.mutation_scope, self.property.to_reported_probe
        search = FailureSearch(
            context, scope, classify, to_reported_probe, failing, passing, self.property.hidden_aspects
        )
        diagnosis = self._diagnose_and_shrink(search, status)
        witness = search.smallest_probe
        if status is EvaluationStatus.WRONG:
            witness = self.property.select_witness(search)
            diagnosis = replace(diagnosis, cause=append_convention_advice(diagnosis.cause, context.declaration))
        else:
            diagnosis = replace(diagnosis, cause=self.property.evaluations[witness].cause)
        yield from self._report_failure(self.property.evaluations[witness], diagnosis)
        yield from notes
        if context.has_timed_out:
            yield _TIMEOUT_NOTE

    def _diagnose_and_shrink(self, search: FailureSearch, status: EvaluationStatus) -> Diagnosis:
        is_wrong, cause = status is EvaluationStatus.WRONG, None
        with search.context.run_optional_step():
            cause = self.property.diagnose_failure(search) if is_wrong else None
        if shrinks_first := self.property.shrinks_before_localizing or not is_wrong:
            search.shrink_failure(self.property.max_shrink_attempt_count)
        predicates = [] if cause else search.localize_failure(self.property.mutation_count)
        if not shrinks_first:
            search.shrink_failure(self.property.max_shrink_attempt_count)
        diagnosis = Diagnosis(cause, search.filter_valid_predicates(predicates))
        with search.context.run_optional_step():
            if is_wrong:
                return self.property.refine_diagnosis(search, diagnosis)
        return diagnosis

    def _classify_probes(self, status: EvaluationStatus, probes: Sequence[Probe]) -> list[bool | None]:
        """Return True for a failure with `status`, False for a pass, and None for anything else."""
        outcomes: dict[Probe, bool] = {}
        for evaluation in self.property.record_evaluations(list(filter(self.property.meets_precondition, probes))):
            if evaluation.status is EvaluationStatus.PASSED:
                outcomes[evaluation.probe] = False
            elif evaluation.status is status and self.property.is_same_failure(evaluation):
                outcomes[evaluation.probe] = True
        return [outcomes.get(probe) for probe in probes]

    def _report_failure(self, evaluation: Evaluation[Any, Any], diagnosis: Diagnosis) -> Sequence[CheckEvidence]:
        is_crash = evaluation.status is EvaluationStatus.CRASHED
        return build_failure_report(
            self.property.to_reported_probe(evaluation.probe),
            self.property.describe_failure(evaluation),
            diagnosis,
            verdict="error" if is_crash else "refuted",
            evidence=None if is_crash else self.property.get_evidence_basis(evaluation),
            witness_data=self.property.get_witness_data(evaluation),
        )


def _get_failure_status(failure: Evaluation[Any, Any]) -> EvaluationStatus:
    """Return the status of a selected failure. A lenient significance level can select one that is undecided."""
    return failure.status if failure.is_failure else EvaluationStatus.WRONG

"""The base of a sampler's properties, each of which tests a hypothesis on every probe."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any

from mplecheck.checks.records import EvidenceType
from mplecheck.conformance.contracts import CALL_ERROR_KEY
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.property import Evaluation, EvaluationStatus, Property
from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    FAILURE_P_VALUE,
    PASS_P_VALUE,
    HypothesisTestResult,
)
from mplecheck.conformance.subjects.sampler.observations import FailedCall

type SamplerEvaluation = Evaluation[None, HypothesisTestResult]
"""Its actual value is None if a call failed."""
type FailureSelection = Generator[CheckEvidence, None, Sequence[SamplerEvaluation] | None]


def build_evaluation(probe: Probe, result: HypothesisTestResult, cause: Cause | None = None) -> SamplerEvaluation:
    """Return an evaluation whose status follows from the fixed thresholds, and not from the significance level."""
    status = EvaluationStatus.PASSED if result.p_value > PASS_P_VALUE else EvaluationStatus.UNDECIDED
    if result.p_value < FAILURE_P_VALUE:
        status = EvaluationStatus.WRONG
    return Evaluation(probe, status, actual=result, p_value=result.p_value, cause=cause)


class StatisticalProperty(Property[None, HypothesisTestResult]):
    def __init__(self, context: CallContext) -> None:
        super().__init__(context)
        self.failed_inputs: dict[Probe, Probe] = {}
        """The input of the call that failed, for each probe that has one."""

    def build_error_evaluation(self, probe: Probe, failed_call: FailedCall) -> SamplerEvaluation:
        if failed_call.call_input is not None:
            self.failed_inputs[probe] = failed_call.call_input
        return Evaluation.from_call_error(probe, failed_call.error)

    def compute_significance_level(self, evaluation_count: int) -> float:
        return self.context.settings.alpha / evaluation_count

    def select_failures(self, evaluations: Sequence[SamplerEvaluation]) -> FailureSelection:
        level = self.compute_significance_level(len(evaluations))
        return self.confirm_failures(
            [evaluation for evaluation in evaluations if evaluation.actual is None or evaluation.p_value < level]
        )

    def select_replay_failures(self, evaluations: Sequence[SamplerEvaluation]) -> FailureSelection:
        # Shrinking accepts a probe by its status, so a witness need not be significant at the check's level.
        return self.confirm_failures([evaluation for evaluation in evaluations if evaluation.is_failure])

    def confirm_failures(self, failures: Sequence[SamplerEvaluation]) -> FailureSelection:
        """Return `failures`, or yield another conclusion and return None."""
        yield from ()
        return failures

    def describe_sample(self, probe: Probe) -> str:
        return f"calls of {probe.row_count:,} rows"

    def describe_failure(self, evaluation: SamplerEvaluation) -> str:
        probe = self.failed_inputs.get(evaluation.probe, evaluation.probe)
        if evaluation.actual is None:
            return f"With {probe}, asked for {probe.row_count:,} rows, {evaluation.failure_message}."
        return f"With {probe}, in {self.describe_sample(probe)}: {evaluation.actual}."

    def get_evidence_basis(self, evaluation: SamplerEvaluation) -> EvidenceType:
        return "exact" if evaluation.actual is None or evaluation.actual.is_exact else "statistical"

    def get_witness_data(self, evaluation: SamplerEvaluation) -> Mapping[str, Any]:
        """Store the call that failed instead of the probe, because a probe's calls differ in seed and row count."""
        call_input = self.failed_inputs.get(evaluation.probe)
        return {} if call_input is None else call_input.to_data() | {CALL_ERROR_KEY: True}

"""The base class of the properties that compare a learner's estimate with expected parameters."""

from collections.abc import Mapping
from typing import Any

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs import coverage
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.property import Property
from mplecheck.conformance.subjects.learner import diagnosis as learner_diagnosis
from mplecheck.conformance.subjects.learner.adapter import LearnerOutput
from mplecheck.conformance.subjects.learner.comparison import ExpectedOutput, LearnerEvaluation
from mplecheck.conformance.subjects.learner.samples import build_law_scope
from mplecheck.formatting import format_count

HIDDEN_ASPECTS = ("beta", "weights")
"""A learner gets neither β nor J, but only samples of a law that depends on their product."""


class EstimateProperty(Property[ExpectedOutput, LearnerOutput]):
    unused_axes = (coverage.SEEDS, coverage.BETA, coverage.LOG_WEIGHTS)
    hidden_aspects = HIDDEN_ASPECTS
    shrinks_before_localizing = True

    @property
    def mutation_scope(self) -> Declaration:
        return build_law_scope(self.declaration)

    def attach_data(self, probe: Probe) -> Probe:
        """Return `probe` with the rows that the learner got for it."""
        return probe

    def identify_cause(self, failing: list[Probe], passing: list[Probe]) -> Cause | None:
        return learner_diagnosis.identify_cause(self.declaration, self.attach_data, self.evaluations, failing, passing)

    def refine_diagnosis(self, search: FailureSearch, diagnosis: Diagnosis) -> Diagnosis:
        cause = self.identify_cause(search.failing, search.passing)
        # A cause also reproduces the correct outputs, so predicates would add nothing to it.
        return Diagnosis(cause) if cause else diagnosis

    def describe_failure(self, evaluation: LearnerEvaluation) -> str:
        model = evaluation.probe.model
        formula = f" under {format_count(len(model.formula), 'clause')}" if len(model.formula) else ""
        law = f"a law of {format_count(model.n, 'spin')} and {format_count(model.edge_count, 'edge')}{formula}"
        return f"With {format_count(evaluation.probe.row_count, 'row')} from {law}, {evaluation.failure_message}."

    def get_witness_data(self, evaluation: LearnerEvaluation) -> Mapping[str, Any]:
        if evaluation.expected is None or evaluation.actual is None:
            return {}
        estimate = evaluation.actual.parameters
        return {"returned": estimate and estimate.to_data(), "expected": evaluation.expected.parameters.to_data()}

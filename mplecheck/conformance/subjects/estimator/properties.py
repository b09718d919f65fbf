"""The properties that compare an estimator with the reference MPLE on each probe."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mplecheck.checks import CheckMetadata, Settings, VerdictEvidence
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CallError, CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.failures.fault_models import NO_OPTIMUM, Cause, FaultModel, describe_stale_result
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.coverage import SEEDS
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.property import Evaluation, EvaluationStatus, Property
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.estimator.adapter import Estimate
from mplecheck.conformance.subjects.estimator.diagnosis import explains_output, find_fault_model
from mplecheck.conformance.subjects.estimator.inputs import GeneratorMixture, allocate_probes
from mplecheck.conformance.subjects.estimator.oracle import FORMAT_DETECTION_CALL_COUNT, Oracle

type EstimatorEvaluation = Evaluation[Estimate, Estimate]

_MIN_PROBE_COUNT = 4
_MIN_STALE_OUTPUT_COUNT = 2


class EstimatorProperty(Property[Estimate, Estimate]):
    unused_axes = (SEEDS,)
    calls_per_probe: ClassVar[int] = 1

    def __init__(self, context: CallContext, mixture: GeneratorMixture, probe_count: int, seed: int | None) -> None:
        """With a `seed`, the probes are the same in every run."""
        super().__init__(context)
        self.oracle = Oracle(context)
        self._mixture, self._probe_count, self._seed = mixture, probe_count, seed

    @property
    @abstractmethod
    def minimum_detectable_error(self) -> str:
        """A noun phrase, such as "a relative error above 0.0001"."""

    @abstractmethod
    def describe_mismatch(self, probe: Probe) -> str:
        """Return the `failure_message` of a wrong output."""

    def list_call_inputs(self, probe: Probe) -> list[Probe]:
        """Return the `calls_per_probe` inputs on which the estimator is called to evaluate `probe`."""
        return [probe]

    def is_satisfied(self, probe: Probe) -> bool:
        """Return whether the property holds on `probe`, given that no call failed."""
        return self.oracle.is_correct(probe)

    def generate_probes(self) -> Sequence[Probe]:
        rng = self.context.rng if self._seed is None else np.random.default_rng(self._seed)
        probes = [
            probe
            for generator in allocate_probes(self._mixture, self._get_available_probes(self._probe_count))
            for probe in generator.generate_probes(self.declaration, rng, self.meets_precondition)
        ]
        return probes[: self._get_available_probes(len(probes))]

    def _get_available_probes(self, requested_count: int) -> int:
        return self.context.get_available_calls(requested_count * self.calls_per_probe) // self.calls_per_probe

    def _collect_call_inputs(self, probes: Sequence[Probe]) -> list[Probe]:
        return [call_input for probe in probes for call_input in self.list_call_inputs(probe)]

    def evaluate_probes(self, probes: Sequence[Probe]) -> list[EstimatorEvaluation]:
        self.oracle.call_estimator(self._collect_call_inputs(probes))
        return list(map(self._evaluate_probe, probes))

    def _evaluate_probe(self, probe: Probe) -> EstimatorEvaluation:
        for output in self.oracle.call_estimator(self.list_call_inputs(probe)):
            if isinstance(output, CallError):
                return Evaluation.from_call_error(probe, output)
        if self.is_satisfied(probe):
            return Evaluation(probe, EvaluationStatus.PASSED)
        return Evaluation(probe, EvaluationStatus.WRONG, self.describe_mismatch(probe))

    def describe_inputs(self, evaluations: Sequence[EstimatorEvaluation]) -> Iterator[CheckEvidence]:
        yield {"inputs": len(evaluations)}

    def describe_power(self, evaluations: Sequence[EstimatorEvaluation]) -> Iterator[CheckEvidence]:
        power = f"The check would have detected {self.minimum_detectable_error}."
        yield VerdictEvidence("holds", f"Correct on all {len(evaluations)} inputs. {power}")

    def to_reported_probe(self, probe: Probe) -> Probe:
        """Return `probe` with its MPLE as β and h, because an estimator does not receive the generating parameters."""
        fit = self.oracle.get_fit(probe)
        return probe.replace(beta=fit.beta, h=fit.h) if fit.exists else probe.replace(beta=0.0, h=0.0)

    def is_same_failure(self, evaluation: EstimatorEvaluation) -> bool:
        # Without edges β is never identifiable, so such a witness would not show the original failure.
        return evaluation.probe.model.edge_count > 0

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        return find_fault_model(self.oracle, self._collect_call_inputs(search.failing))

    def describe_failure(self, evaluation: EstimatorEvaluation) -> str:
        return f"On {evaluation.probe}, {evaluation.failure_message}."

    def get_witness_data(self, evaluation: EstimatorEvaluation) -> Mapping[str, Any]:
        outputs = self.oracle.call_estimator(self.list_call_inputs(evaluation.probe))
        actual = [output.message if isinstance(output, CallError) else output.to_data() for output in outputs]
        expected = self.oracle.get_expected(evaluation.probe).to_data()
        return dict(zip(("expected", "got", "got after the change"), [expected, *actual]))


class WellConditionedProperty(EstimatorProperty):
    """A property of the estimates, within the declared tolerance, on probes with a well-conditioned MPLE."""

    _is_stale = False

    @property
    def minimum_detectable_error(self) -> str:
        if self.declaration.gradient_tolerance:
            return "any output that violates its stopping rule"
        return f"a relative error above {self.declaration.relative_tolerance:g}"

    def meets_precondition(self, probe: Probe) -> bool:
        return self.oracle.is_well_conditioned(probe)

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        if cause := super().diagnose_failure(search):
            return cause
        failing = search.failing
        self._is_stale = len(failing) >= _MIN_STALE_OUTPUT_COUNT and all(map(self.oracle.find_stale_source, failing))
        return describe_stale_result("the input") if self._is_stale else None

    def select_witness(self, search: FailureSearch) -> Probe:
        # A stale output can be replayed only together with the call that it repeats.
        candidates = filter(self.oracle.find_stale_source, search.failing) if self._is_stale else search.failing
        return min(candidates, key=get_shrink_key)

    def get_witness_data(self, evaluation: EstimatorEvaluation) -> Mapping[str, Any]:
        source = self.oracle.find_stale_source(evaluation.probe) if self._is_stale else None
        return {**super().get_witness_data(evaluation), **({"earlier": source.to_data()} if source else {})}


class ValueProperty(WellConditionedProperty):
    """The estimate is the MPLE."""

    _primary_fault: FaultModel | None = None
    """A fault that explains the diagnostic probes, but not all failures. The witness must show another fault."""

    def describe_mismatch(self, probe: Probe) -> str:
        return f"the MPLE is {self.oracle.get_expected(probe)}, but it returned {self.oracle.get_actual(probe)}"

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        cause = super().diagnose_failure(search)
        fault = None if cause else find_fault_model(self.oracle, [])
        if fault and (
            unexplained := [probe for probe in search.failing if not explains_output(self.oracle, fault, probe)]
        ):
            self._primary_fault, search.failing = fault, unexplained
        return cause

    def is_same_failure(self, evaluation: EstimatorEvaluation) -> bool:
        return not (self._primary_fault and explains_output(self.oracle, self._primary_fault, evaluation.probe))

    def describe_failure(self, evaluation: EstimatorEvaluation) -> str:
        description, fault = super().describe_failure(evaluation), self._primary_fault
        return f"{description} Its other fault ({fault.message}) does not account for this." if fault else description


class ExistenceProperty(EstimatorProperty):
    """There is no estimate where no MPLE exists."""

    minimum_detectable_error = "any finite estimate"

    def meets_precondition(self, probe: Probe) -> bool:
        return not self.oracle.get_fit(probe).exists and self.oracle.is_data_in_scope(probe)

    def describe_mismatch(self, probe: Probe) -> str:
        reason = self.oracle.get_fit(probe).reason
        return f"there is no MPLE ({reason}), but it returned {self.oracle.get_actual(probe)}"

    def diagnose_failure(self, search: FailureSearch) -> Cause:
        return super().diagnose_failure(search) or NO_OPTIMUM

    def describe_failure(self, evaluation: EstimatorEvaluation) -> str:
        description = super().describe_failure(evaluation)
        if evaluation.status is EvaluationStatus.CRASHED:
            return f"{description} If that means no MPLE, return None or declare refuses_with."
        return description


class Requirement(NamedTuple):
    is_met: Callable[[Declaration], object]
    skip_reason: str


_MPLE = Requirement(lambda declaration: declaration.mple, "it is declared not to be the MPLE")


def build_property_spec(
    system: SystemUnderTest,
    settings: Settings,
    name: str,
    title: str,
    statement: str,
    property_type: type[EstimatorProperty],
    mixture: GeneratorMixture,
    probe_counts: tuple[int, int, int],
    *requirements: Requirement,
    seed: int | None = None,
) -> CheckSpec:
    """Return the check ``estimator.<name>``. `probe_counts` are by profile, and `seed` makes the probes fixed."""
    declaration, probe_count = system.declaration, settings.select_by_profile(*probe_counts)
    representations = system.list_representations("columns", settings.profile) if seed is None else ["default"]
    mixture = [
        (fraction, generator.replace(space=generator.space.replace(representations=representations)))
        for fraction, generator in mixture
    ]
    skip_reasons = [reason for is_met, reason in (_MPLE, *requirements) if not is_met(declaration)]
    if not probe_count:
        skip_reasons.append("it runs at standard and deep")
    if all(space_reasons := [generator.space.get_skip_reason(declaration) for _, generator in mixture]):
        skip_reasons += filter(None, space_reasons)
    calls_per_probe, generators = property_type.calls_per_probe, allocate_probes(mixture, probe_count)
    value_count = sum(generator.estimate_cost(declaration, calls_per_probe).value_count for generator in generators)
    return CheckSpec(
        CheckMetadata(id=f"estimator.{name}", title=title, statement=statement),
        partial(property_type, mixture=mixture, probe_count=probe_count, seed=seed),
        CostEstimate(FORMAT_DETECTION_CALL_COUNT + calls_per_probe * probe_count, value_count),
        skip_reason=next(iter(skip_reasons), None),
        min_call_count=FORMAT_DETECTION_CALL_COUNT + calls_per_probe * _MIN_PROBE_COUNT,
    )

"""A property of an implementation: what a subject defines, so that `PropertyRunner` can check it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

from mplecheck.checks.records import EvidenceType
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CallError
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.probe import Probe


class EvaluationStatus(Enum):
    """The failures come first, from the most severe to the least."""

    MALFORMED = auto()
    """The output violates the contract."""
    WRONG = auto()
    CRASHED = auto()
    UNDECIDED = auto()
    PASSED = auto()


@dataclass(frozen=True, eq=False)
class Evaluation[Expected, Actual]:
    """The outcome of a property on one probe."""

    probe: Probe
    status: EvaluationStatus
    failure_message: str = ""
    """A clause such as "it gave log Z = 3 for 2"."""
    expected: Expected | None = None
    actual: Actual | None = None
    p_value: float = 1.0
    cause: Cause | None = None
    """The cause, if this evaluation alone shows it."""

    @classmethod
    def from_call_error(cls, probe: Probe, error: CallError) -> Evaluation[Any, Any]:
        status = EvaluationStatus.MALFORMED if error.violation else EvaluationStatus.CRASHED
        return cls(probe, status, error.message, cause=error.violation)

    @property
    def is_failure(self) -> bool:
        return self.status not in (EvaluationStatus.PASSED, EvaluationStatus.UNDECIDED)


class Property[Expected, Actual](ABC):
    """One instance serves one check. Only the three abstract methods are required.

    Nothing in `evaluate_probes` or `select_failures` may depend on a clock or on `run_optional_step`.
    """

    unused_axes: ClassVar[Sequence[str]] = ()
    """The coverage axes that the subject does not have."""
    reports_coverage: ClassVar[bool] = True
    """False if the probes only serve a contract, so that they would overstate which values were checked."""
    hidden_aspects: ClassVar[Sequence[str]] = ()
    """The aspects of input predicates that the implementation cannot observe."""
    shrinks_before_localizing: ClassVar[bool] = False
    """True for an exact property, whose passing shrink candidates locate a threshold. They blur a statistical one."""
    max_shrink_attempt_count = 400
    mutation_count = 40
    """The probes per round of localization."""
    empty_reason = "the declaration leaves no input of this kind"
    """Why the check does not apply, if no probe could be evaluated."""

    def __init__(self, context: CallContext) -> None:
        self.context = context
        self.declaration = context.declaration
        self.evaluations: dict[Probe, Evaluation[Expected, Actual]] = {}
        """Every evaluation so far, in order."""

    # The verdict.

    @abstractmethod
    def generate_probes(self) -> Sequence[Probe]:
        """Return the probes that decide the verdict, within the available calls."""

    @abstractmethod
    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterable[Evaluation[Expected, Actual]]:
        """Call the implementation, and return an evaluation for each probe that can be decided."""

    @abstractmethod
    def describe_power(self, evaluations: Sequence[Evaluation[Expected, Actual]]) -> Iterable[CheckEvidence]:
        """Return the conclusion of a check without failures, with the smallest error that it could detect."""

    def meets_precondition(self, probe: Probe) -> bool:
        """Return whether the property applies to a mutated or replayed probe."""
        return True

    def record_evaluations(self, probes: Sequence[Probe]) -> list[Evaluation[Expected, Actual]]:
        """Evaluate `probes`, and add the outcomes to `evaluations`."""
        evaluations = list(self.evaluate_probes(probes))
        self.evaluations |= {evaluation.probe: evaluation for evaluation in evaluations}
        return evaluations

    def evaluate_generated_probes(self) -> str | None:
        """Record the evaluations that decide the verdict. Return the reason if any inputs had to be dropped."""
        self.record_evaluations(self.generate_probes())
        return None

    def describe_inputs(self, evaluations: Sequence[Evaluation[Expected, Actual]]) -> Iterable[CheckEvidence]:
        """Return the figures that the check reports whatever its verdict."""
        return ()

    def select_failures(
        self, evaluations: Sequence[Evaluation[Expected, Actual]]
    ) -> Generator[CheckEvidence, None, Sequence[Evaluation[Expected, Actual]] | None]:
        """Return the failures that decide the verdict, or yield a conclusion and return None.

        A statistical property applies its significance level here, and may make further calls to confirm a failure.
        """
        yield from ()
        return [evaluation for evaluation in evaluations if evaluation.is_failure]

    # Replay.

    def load_probes(self, witness: dict[str, Any]) -> list[Probe]:
        """Return the stored probe, after any that must be called first to reproduce the failure."""
        return [Probe.from_data(data) for data in (witness.get("earlier"), witness) if data]

    def select_replay_failures(
        self, evaluations: Sequence[Evaluation[Expected, Actual]]
    ) -> Generator[CheckEvidence, None, Sequence[Evaluation[Expected, Actual]] | None]:
        return self.select_failures(evaluations)

    # The explanation of a failure. These run after the verdict is fixed.

    @property
    def mutation_scope(self) -> Declaration:
        return self.declaration

    def to_reported_probe(self, probe: Probe) -> Probe:
        """Return `probe` as coverage, predicates and the witness should describe it."""
        return probe

    def is_same_failure(self, evaluation: Evaluation[Expected, Actual]) -> bool:
        """Return whether a further failure, of the status being explained, shows the same fault."""
        return True

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        """Return the cause of wrong outputs, before any shrinking. Without one, the failure is localized."""
        return None

    def refine_diagnosis(self, search: FailureSearch, diagnosis: Diagnosis) -> Diagnosis:
        """Return the final diagnosis of wrong outputs, given the probes that localization and shrinking added."""
        return diagnosis

    def select_witness(self, search: FailureSearch) -> Probe:
        return search.smallest_probe

    def describe_failure(self, evaluation: Evaluation[Expected, Actual]) -> str:
        """Return the sentences that describe a failure of any status."""
        return f"With {evaluation.probe}, {evaluation.failure_message}."

    def get_evidence_basis(self, evaluation: Evaluation[Expected, Actual]) -> EvidenceType | None:
        """Return the basis of a refutation by `evaluation`. None means exact."""
        return None

    def get_witness_data(self, evaluation: Evaluation[Expected, Actual]) -> Mapping[str, Any]:
        """Return what the witness stores besides the probe, such as the expected and actual outputs."""
        return {}

    def get_evaluations(self, probes: Iterable[Probe]) -> list[Evaluation[Expected, Actual]]:
        return [self.evaluations[probe] for probe in probes]


type PropertyFactory = Callable[[CallContext], Property[Any, Any]]

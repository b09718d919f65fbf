"""The evidence that only checks of an implementation give, and its reduction to an outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mplecheck.checks import CheckOutcome, Evidence, VerdictEvidence, compute_verdict
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.inputs.coverage import Coverage, merge_coverage


@dataclass(frozen=True)
class InputCoverage:
    """The input values that the check covered."""

    values: Coverage


@dataclass(frozen=True)
class CrashMarker:
    """The implementation raised on some probe, so no known failure excuses the check."""


@dataclass(frozen=True)
class ProvisionalVerdict:
    """Yield this before work that may take longer than `time_budget`, such as a diagnosis.

    The batch then gets a new, longer timeout. If it still times out or crashes, its result is the evidence yielded so
    far together with `evidence`. Otherwise `evidence` is discarded.
    """

    evidence: Sequence[CheckEvidence]


type CheckEvidence = Evidence | InputCoverage | CrashMarker | Diagnosis | ProvisionalVerdict


def build_outcome(evidence: Iterable[CheckEvidence], alpha: float) -> CheckOutcome:
    items = list(evidence)
    general = [
        item for item in items if not isinstance(item, InputCoverage | CrashMarker | Diagnosis | ProvisionalVerdict)
    ]
    outcome = compute_verdict(general, alpha)
    has_error = any(isinstance(item, VerdictEvidence) and item.verdict == "error" for item in items)
    diagnoses = (item for item in items if isinstance(item, Diagnosis) and str(item) == outcome.diagnosis)
    cause = next(diagnoses, Diagnosis()).cause
    return outcome.model_copy(
        update={
            "covered": merge_coverage(item.values for item in items if isinstance(item, InputCoverage)),
            "crashed": has_error or any(isinstance(item, CrashMarker) for item in items),
            "cause_id": cause.id if cause else None,
        }
    )

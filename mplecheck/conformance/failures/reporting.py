"""A diagnosis, and the evidence in which a failed check reports it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from mplecheck.checks import VerdictEvidence, Witness
from mplecheck.checks.records import EvidenceType, Verdict
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.inputs.predicates import InputPredicate
from mplecheck.conformance.inputs.probe import Probe


@dataclass(frozen=True)
class Diagnosis:
    """The cause of a failure, and the predicates that discriminate its inputs. Either may be missing.

    >>> str(Diagnosis(None, [InputPredicate("field.negative", "when h < 0")]))
    'unexplained; it fails only when h < 0'
    """

    cause: Cause | None = None
    predicates: Sequence[InputPredicate] = ()

    def __str__(self) -> str:
        text = self.cause.message if self.cause else "unexplained"
        descriptions = " and ".join(predicate.description for predicate in self.predicates)
        return f"{text}; it fails only {descriptions}" if descriptions else text

    def to_data(self) -> dict[str, Any]:
        return {
            "cause": self.cause and self.cause.message,
            "cause_id": self.cause and self.cause.id,
            "only": [predicate.description for predicate in self.predicates],
            "predicate_ids": [predicate.id for predicate in self.predicates],
        }

    @classmethod
    def from_data(cls, witness: Mapping[str, Any]) -> Self:
        """Read the diagnosis in `witness`. Schemas 1 and 2 have no ids, so their texts serve as ids."""
        message, descriptions = witness.get("cause"), witness.get("only", [])
        predicates = tuple(map(InputPredicate, witness.get("predicate_ids", descriptions), descriptions, strict=True))
        return cls(Cause(witness.get("cause_id", message), message) if message else None, predicates)


def build_failure_report(
    probe: Probe | None,
    summary: str,
    diagnosis: Diagnosis = Diagnosis(),
    *,
    verdict: Verdict = "refuted",
    evidence: EvidenceType | None = None,
    witness_data: Mapping[str, Any] | None = None,
) -> list[Witness | VerdictEvidence | Diagnosis]:
    """Return the evidence of a failed check. `probe` is None if no single input shows the failure."""
    report: list[Witness | VerdictEvidence | Diagnosis] = [
        VerdictEvidence(verdict, summary, str(diagnosis), evidence),
        diagnosis,
    ]
    if probe is not None:
        report.append(Witness(probe.to_data() | dict(witness_data or {}) | diagnosis.to_data()))
    return report

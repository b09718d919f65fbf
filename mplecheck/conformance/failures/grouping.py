"""Group an implementation's failed checks into distinct faults."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mplecheck.checks import Fault, Result
from mplecheck.conformance.failures.fault_models import NO_OPTIMUM, Cause
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.inputs.predicates import InputPredicate, evaluate_predicates
from mplecheck.conformance.inputs.probe import Probe

_CRASH = Cause("crash", "it crashes")


class _FailureSignature(NamedTuple):
    cause: Cause | None
    predicates: tuple[InputPredicate, ...]
    is_crash: bool


class _Failure:
    """A failed check, with its signature and the predicates of its witness."""

    def __init__(self, result: Result) -> None:
        self.result = result
        witness: dict[str, Any] = result.witness or {}
        diagnosis = Diagnosis.from_data(witness)
        if "cause" not in witness and result.cause_id:
            diagnosis = Diagnosis(Cause(result.cause_id, result.diagnosis or ""))
        self.signature = _FailureSignature(diagnosis.cause, tuple(diagnosis.predicates), result.verdict == "error")
        self.size = witness.get("n", float("inf")), len(witness.get("edges", []))
        self._predicates = evaluate_predicates(Probe.from_data(witness)) if "edges" in witness else {}

    def satisfies_predicates(self, predicates: Sequence[InputPredicate]) -> bool:
        return all(predicate in self._predicates for predicate in predicates)

    def matches_signature(self, signature: _FailureSignature) -> bool:
        if (signature.cause, signature.is_crash) != (self.signature.cause, self.signature.is_crash):
            return False
        return self.satisfies_predicates(signature.predicates) if signature.predicates else signature.cause is not None


def group_faults(results: Sequence[Result]) -> list[Fault]:
    """Return one fault per cause. Failures without a cause are grouped by their predicates."""
    failed = [
        result for result in results if result.contradicts or (result.verdict == "error" and result.witness is not None)
    ]
    failures = sorted(map(_Failure, failed), key=lambda failure: failure.size)
    # The most general signature goes first, since a check with few failing probes may have localized less well.
    signatures = list(dict.fromkeys(failure.signature for failure in failures))
    signatures.sort(key=lambda signature: -sum(failure.matches_signature(signature) for failure in failures))
    groups: dict[_FailureSignature, list[_Failure]] = {}
    for failure in failures:
        groups.setdefault(next(filter(failure.matches_signature, signatures), failure.signature), []).append(failure)
    groups = dict(sorted(groups.items(), key=lambda item: -len(item[1])))
    for signature in list(groups):
        if target := next((other for other in groups if _can_merge(other, signature, groups[signature])), None):
            groups[target] += groups.pop(signature)
    return [_build_fault(signature, members) for signature, members in groups.items()]


def _can_merge(target: _FailureSignature, source: _FailureSignature, members: Sequence[_Failure]) -> bool:
    """Return whether nothing distinguishes the `members` of `source` from the unexplained fault `target`."""
    if target == source or target.cause or not target.predicates or target.is_crash != source.is_crash:
        return False
    if source.cause is None:
        return all(member.result.witness is None for member in members)
    return source.cause.id == NO_OPTIMUM.id and all(
        member.satisfies_predicates(target.predicates) for member in members
    )


def _build_fault(signature: _FailureSignature, members: list[_Failure]) -> Fault:
    return Fault(
        cause=str(Diagnosis(signature.cause or (_CRASH if signature.is_crash else None), signature.predicates)),
        cause_id=signature.cause.id if signature.cause else None,
        explained=signature.cause is not None,
        ids=[member.result.id for member in members],
        smallest=members[0].result.summary,
    )

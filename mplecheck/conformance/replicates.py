"""Checks whose verdict rests on replicates at known parameters: consistency, rate and coverage.

A subject draws the data and measures the errors. This module builds the batches and their call budget, reports a
crash with a shrunk witness, and attaches a cause to a refutation.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from typing import Any

from mplecheck.checks import CheckMetadata, CheckOutcome, Checkpoint, VerdictEvidence, Witness
from mplecheck.conformance.contracts import report_call_errors
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence, ProvisionalVerdict, build_outcome
from mplecheck.conformance.execution.calls import Adapter, CallError, CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.conventions import append_convention_advice
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.reporting import Diagnosis, build_failure_report
from mplecheck.conformance.inputs.generator import Precondition
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.planning import EXPLANATION_TIMEOUT_MULTIPLIER
from mplecheck.conformance.specs import Aggregate, CheckSpec

_MEASUREMENTS_KEY, _FAILURE_KEY = "measurements", "failure"


@dataclass(frozen=True)
class ReplicateGroup:
    """The replicates of one law, split into batches."""

    probe: Probe
    """The true parameters, and the row count of each replicate."""
    batch_sizes: Sequence[int]
    measure_replicates: Callable[[CallContext, int], Any]
    """Draws the given number of replicates, passes them to `call_replicates`, and returns serializable data."""

    @property
    def cost(self) -> CostEstimate:
        replicate_count = sum(self.batch_sizes)
        return CostEstimate(replicate_count, replicate_count * self.probe.row_count * self.probe.n)


class _ReplicateCallFailed(Exception):
    """Ends a batch at its first CallError. `report` gives the evidence of that error."""

    def __init__(self, report: Callable[[], Iterable[CheckEvidence]]) -> None:
        self.report = report


def call_replicates[Output](
    context: CallContext, adapter: Adapter[Output], probes: Sequence[Probe], precondition: Precondition = lambda _: True
) -> list[Output | None]:
    """Return the output for each of `probes`, or None for a CallError on a probe that does not meet `precondition`.

    Any other CallError ends the batch, and decides the check.
    """
    outputs: list[Output | None] = []
    # A function gets one probe at a time, so that the calls after a crash remain available for shrinking.
    for chunk in [probes] if context.system.is_program else ([probe] for probe in probes):
        for probe, output in zip(chunk, context.call_probes(adapter, chunk), strict=True):
            if isinstance(output, CallError) and precondition(probe):
                raise _ReplicateCallFailed(partial(report_call_errors, context, adapter, {probe: output}, precondition))
            outputs.append(None if isinstance(output, CallError) else output)
    return outputs


@dataclass(frozen=True)
class ReplicatedCheck:
    """Batch 0 searches for a cause, and the others measure replicates.

    Batches are independent, so that search runs whatever the verdict. Its result is used only for a refutation.
    """

    groups: Sequence[ReplicateGroup]
    evaluate_measurements: Callable[[list[list[Any]]], Iterable[CheckEvidence]]
    """Takes the deserialized data of each batch of each group, and gives the evidence."""
    diagnose_failure: Callable[[CallContext], Cause | None]
    alpha: float
    setup_call_count: int = 0
    """The calls that each batch makes besides its replicates."""
    witness: Probe | None = None
    """The probe that a refutation stores, if one law describes the whole check."""

    def build_spec(self, metadata: CheckMetadata, declaration: Declaration, *, is_required: bool = False) -> CheckSpec:
        batches = [
            partial(run_replicate_batch, group.measure_replicates, size)
            for group in self.groups
            for size in group.batch_sizes
        ]
        body = Aggregate([partial(_run_diagnosis_batch, self.diagnose_failure), *batches], self._reduce_batches)
        cost = sum((group.cost for group in self.groups), CostEstimate(self.setup_call_count * len(body.batches)))
        if declaration.max_calls:
            # Every batch gets an equal part of the check's calls, so the largest batch determines the total.
            max_batch_size = max(max(group.batch_sizes) for group in self.groups)
            cost = CostEstimate(len(body.batches) * (self.setup_call_count + max_batch_size), cost.value_count)
        return CheckSpec(metadata, body, cost, is_statistical=True, is_required=is_required)

    def _reduce_batches(self, outputs: list[Any]) -> Iterator[CheckEvidence]:
        cause_data, *batch_outputs = outputs
        failure_evidence, batch_measurements = split_batch_outputs(batch_outputs)
        if failure_evidence:
            yield from failure_evidence
            return
        measurements = iter(batch_measurements)
        evidence = list(
            self.evaluate_measurements([list(islice(measurements, len(group.batch_sizes))) for group in self.groups])
        )
        outcome = build_outcome((item for item in evidence if not isinstance(item, str)), self.alpha)
        if outcome.verdict == "refuted":
            # This comes first, because the first of equally severe verdicts is reported.
            diagnosis = Diagnosis(Cause(**cause_data) if cause_data else None)
            yield from build_failure_report(self.witness, outcome.summary, diagnosis, evidence="statistical")
        yield from evidence


def build_skipped_spec(metadata: CheckMetadata, skip_reason: str) -> CheckSpec:
    return CheckSpec(metadata, Aggregate([]), CostEstimate(0), skip_reason=skip_reason)


def _create_checkpoint(context: CallContext, output: Any) -> Checkpoint:
    return Checkpoint(output, EXPLANATION_TIMEOUT_MULTIPLIER * context.declaration.time_budget)


def _run_diagnosis_batch(
    diagnose_failure: Callable[[CallContext], Cause | None], context: CallContext
) -> Iterator[Any]:
    """Yield the cause as data, or None. A timeout or crash after the checkpoint loses only the cause."""
    yield _create_checkpoint(context, None)
    cause = None
    with context.run_optional_step():
        cause = append_convention_advice(diagnose_failure(context), context.declaration)
    yield cause and asdict(Cause(cause.id, cause.message))


def run_replicate_batch(
    measure_replicates: Callable[[CallContext, int], Any], replicate_count: int, context: CallContext
) -> Iterator[Any]:
    """Yield the measurements, or the report of the call that failed. `split_batch_outputs` reads either."""
    try:
        measurements = measure_replicates(context, replicate_count)
    except _ReplicateCallFailed as failure:
        evidence: list[CheckEvidence] = []
        for item in failure.report():
            if isinstance(item, ProvisionalVerdict):
                yield _create_checkpoint(context, {_FAILURE_KEY: build_outcome([*evidence, *item.evidence], 0.0)})
            else:
                evidence.append(item)
        yield {_FAILURE_KEY: build_outcome(evidence, 0.0)}
    else:
        yield {_MEASUREMENTS_KEY: measurements}


def split_batch_outputs(outputs: Sequence[Any]) -> tuple[list[CheckEvidence], list[Any]]:
    """Return the evidence of the smallest failed call in the `outputs` of replicate batches, and the measurements."""
    failures = [CheckOutcome.model_validate(output[_FAILURE_KEY]) for output in outputs if _FAILURE_KEY in output]
    evidence = list(_restore_failure(min(failures, key=_get_witness_shrink_key))) if failures else []
    return evidence, [output[_MEASUREMENTS_KEY] for output in outputs if _MEASUREMENTS_KEY in output]


def _get_witness_shrink_key(outcome: CheckOutcome) -> tuple[int, ...]:
    return Probe.from_data(outcome.witness or {}).shrink_key


def _restore_failure(outcome: CheckOutcome) -> Iterator[CheckEvidence]:
    yield VerdictEvidence(outcome.verdict, outcome.summary, outcome.diagnosis)
    yield Diagnosis.from_data(outcome.witness or {})
    yield Witness(outcome.witness)

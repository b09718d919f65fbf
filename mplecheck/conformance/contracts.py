"""The properties that every subject has: valid output, unmodified inputs, and no output without a solution."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mplecheck.checks import CheckMetadata, VerdictEvidence
from mplecheck.conformance.evidence import CheckEvidence, InputCoverage
from mplecheck.conformance.execution.calls import Adapter, CallError, CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.isolation import IsolatedCaller, TerminationStatus
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.coverage import CONTRADICTIONS
from mplecheck.conformance.inputs.formulas import MAX_UNSATISFIABLE_FORMULA_COUNT, generate_unsatisfiable_formulas
from mplecheck.conformance.inputs.generator import Precondition
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.property import Evaluation, EvaluationStatus, Property
from mplecheck.conformance.runner import PropertyRunner
from mplecheck.conformance.specs import CheckSpec
from mplecheck.formatting import format_list

ProbeSource = Callable[[CallContext], Sequence[Probe]]

CALL_ERROR_KEY = "call_error"
"""Marks the witness of a crash or of malformed output, which one call reproduces."""
UNSATISFIABLE_COST = CostEstimate(IsolatedCaller.CONTROL_CALL_COUNT + MAX_UNSATISFIABLE_FORMULA_COUNT)

_TEST_DIAGONAL = 0.5


class _CallProperty[Actual](Property[None, Actual]):
    """A property of one call per probe, for any `adapter`."""

    mutation_count = 0

    def __init__(
        self,
        context: CallContext,
        adapter: Adapter[Any],
        source: ProbeSource = lambda _: (),
        precondition: Precondition = lambda _: True,
    ) -> None:
        super().__init__(context)
        self._adapter, self._source, self._precondition = adapter, source, precondition

    def meets_precondition(self, probe: Probe) -> bool:
        return self._precondition(probe)


class ValidOutputProperty(_CallProperty[None]):
    """Every call returns output of the form that the subject's contract requires."""

    def generate_probes(self) -> Sequence[Probe]:
        probes = self._source(self.context)
        return probes[: self.context.get_available_calls(len(probes))]

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterable[Evaluation[None, None]]:
        return list(map(_evaluate_output, probes, self.context.call_probes(self._adapter, probes), strict=True))

    def describe_power(self, evaluations: Sequence[Evaluation[None, None]]) -> Iterator[CheckEvidence]:
        yield VerdictEvidence("holds", f"All {len(evaluations)} calls returned output of the right shape and values.")

    def get_witness_data(self, evaluation: Evaluation[None, None]) -> Mapping[str, Any]:
        return {CALL_ERROR_KEY: True}


def _evaluate_output(probe: Probe, output: object) -> Evaluation[None, None]:
    if isinstance(output, CallError):
        return Evaluation.from_call_error(probe, output)
    return Evaluation(probe, EvaluationStatus.PASSED)


def report_call_errors(
    context: CallContext,
    adapter: Adapter[Any],
    outputs: Mapping[Probe, object],
    precondition: Precondition = lambda _: True,
) -> Iterator[CheckEvidence]:
    """Yield the evidence of the CallErrors among an aggregate's `outputs`, with a shrunk witness."""
    valid_output = ValidOutputProperty(context, adapter, precondition=precondition)
    valid_output.evaluations = {probe: _evaluate_output(probe, output) for probe, output in outputs.items()}
    failures = [evaluation for evaluation in valid_output.evaluations.values() if evaluation.is_failure]
    return PropertyRunner(valid_output).explain_failures(failures)


class _UnmodifiedInputsProperty(_CallProperty[tuple[str, ...]]):
    """The actual value of an evaluation is the names of the modified arguments."""

    reports_coverage = False
    max_shrink_attempt_count = 40

    def generate_probes(self) -> Sequence[Probe]:
        probes = sorted(self._source(self.context), key=get_shrink_key)
        probes = probes[len(probes) - self.context.get_available_calls(len(probes)) :]
        # Clearing the diagonal in place is the usual way to ignore it.
        return (
            [probe.replace(diagonal=_TEST_DIAGONAL) for probe in probes]
            if self.declaration.ignores_diagonal
            else probes
        )

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[Evaluation[None, tuple[str, ...]]]:
        results = self.context.execute_probes(self._adapter, probes, detect_mutation=True)
        for probe, result in zip(probes, results, strict=True):
            if result.exception is not None:  # Other checks report crashes.
                yield Evaluation(probe, EvaluationStatus.UNDECIDED, CallError.from_exception(result.exception).message)
            elif names := result.mutated_arguments:
                message = f"its caller's {format_list(names)} held other values after the call"
                yield Evaluation(probe, EvaluationStatus.WRONG, message, actual=names)
            else:
                yield Evaluation(probe, EvaluationStatus.PASSED)

    def describe_power(self, evaluations: Sequence[Evaluation[None, tuple[str, ...]]]) -> Iterator[CheckEvidence]:
        if passed_count := sum(evaluation.status is EvaluationStatus.PASSED for evaluation in evaluations):
            yield VerdictEvidence("holds", f"Every argument was as it had been after each of {passed_count} calls.")
        else:
            yield VerdictEvidence("error", f"It answered no call: {evaluations[0].failure_message}.")

    def diagnose_failure(self, search: FailureSearch) -> Cause:
        names = sorted(
            {name for evaluation in self.get_evaluations(search.failing) for name in evaluation.actual or ()}
        )
        return Cause("state.inputs-modified", f"it overwrites the caller's {format_list(names)}; work on a copy")


def build_unmodified_inputs_spec(
    subject_name: str,
    adapter: Adapter[Any],
    source: ProbeSource,
    probe_count: int,
    precondition: Precondition = lambda _: True,
) -> CheckSpec:
    """Return the check ``contract.inputs``. `source` gives about `probe_count` probes."""
    metadata = CheckMetadata(
        id=f"{subject_name}.contract.inputs",
        title="It leaves its inputs unchanged",
        statement="It does not change the arrays and lists that it is given.",
    )
    body = partial(_UnmodifiedInputsProperty, adapter=adapter, source=source, precondition=precondition)
    return CheckSpec(metadata, body, CostEstimate(probe_count), min_call_count=1)


class UnsatisfiableFormulaProperty(Property[None, TerminationStatus]):
    """No call gives an output for a formula without solutions. A call may raise or exit instead."""

    reports_coverage = False
    # A mutation could make the formula satisfiable.
    max_shrink_attempt_count = 0
    mutation_count = 0
    empty_reason = "the declaration rules out the models that it needs"

    def __init__(
        self,
        context: CallContext,
        adapter: Adapter[Any],
        build_control: Callable[[CallContext], Probe | None],
        is_output: Callable[[Any], bool] = lambda _: True,
    ) -> None:
        """`build_control` gives a satisfiable probe. `is_output` is false of values that mean "no solution"."""
        super().__init__(context)
        self._adapter, self._is_output = adapter, is_output
        self._control = build_control(context)
        self._descriptions: dict[Probe, str] = {}
        self._caller = IsolatedCaller(context, partial(self._gives_output, self._control)) if self._control else None

    def _gives_output(self, probe: Probe) -> bool:
        [output] = self.context.call_probes(self._adapter, [probe])
        return not isinstance(output, CallError) and self._is_output(output)

    def generate_probes(self) -> Sequence[Probe]:
        if self._control is not None:
            formulas = generate_unsatisfiable_formulas(self._control.n, self.context.rng)
            self._descriptions = {self._control.replace_clauses(clauses): text for text, clauses in formulas}
        return list(self._descriptions)

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[Evaluation[None, TerminationStatus]]:
        for probe in probes:
            if self._caller is None or not self._caller.is_control_successful:
                yield Evaluation(probe, EvaluationStatus.UNDECIDED)
                continue
            termination = self._caller.run_attempt(partial(self._gives_output, probe))
            status = EvaluationStatus.PASSED
            if termination is TerminationStatus.RETURNED_OUTPUT:
                status = EvaluationStatus.WRONG
            elif termination is TerminationStatus.TIMED_OUT and not self.declaration.nonterminating_on_unsatisfiable:
                status = EvaluationStatus.UNDECIDED
            yield Evaluation(probe, status, "it returned an output, though no configuration exists", actual=termination)

    def describe_inputs(self, evaluations: Sequence[Evaluation[None, TerminationStatus]]) -> Iterator[CheckEvidence]:
        yield InputCoverage({CONTRADICTIONS: list(self._descriptions.values())})

    def describe_power(self, evaluations: Sequence[Evaluation[None, TerminationStatus]]) -> Iterator[CheckEvidence]:
        timeout_count = sum(evaluation.actual is TerminationStatus.TIMED_OUT for evaluation in evaluations)
        running = f"It was still running at the timeout on {timeout_count} of {len(evaluations)} unsatisfiable formulas"
        if evaluations[0].actual is None:
            yield VerdictEvidence(
                "inconclusive", f"With {self._control}, which has solutions, it gives no output either."
            )
        elif not timeout_count:
            yield VerdictEvidence("holds", f"It gave no output for any of {len(evaluations)} unsatisfiable formulas.")
        elif self.declaration.nonterminating_on_unsatisfiable:
            yield VerdictEvidence("holds", f"{running}, as declared, and gave no output for any.")
        else:
            advice = "If it never returns there, as with rejection sampling, declare nonterminating_on_unsatisfiable."
            yield VerdictEvidence("inconclusive", f"{running}, so it may yet return an output. {advice}")

    def diagnose_failure(self, search: FailureSearch) -> Cause:
        message = "it answers for an unsatisfiable formula"
        if search.passing and all(
            evaluation.status is EvaluationStatus.PASSED for evaluation in self.get_evaluations(search.passing)
        ):
            message += f" for {' or '.join(self._descriptions[probe] for probe in search.failing)}"
        return Cause("formula.unsatisfiable-accepted", message)

    def describe_failure(self, evaluation: Evaluation[None, TerminationStatus]) -> str:
        description = self._descriptions.get(evaluation.probe, "an unsatisfiable formula")
        return f"Given {description}, {evaluation.failure_message}."

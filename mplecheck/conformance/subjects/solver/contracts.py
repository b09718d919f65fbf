"""A solver's contract: outputs that do not depend on earlier calls, and none for an unsatisfiable formula."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, cycle
from typing import Any

import numpy as np

from mplecheck.checks import VerdictEvidence
from mplecheck.conformance.contracts import UnsatisfiableFormulaProperty
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause, describe_stale_result
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.mutations import negate_last_edge, negate_literals, scale_weights
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import InputSpace, round_to_four_digits
from mplecheck.conformance.property import Evaluation, EvaluationStatus, Property
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.subjects.solver.adapter import ADAPTER, SolverOutput
from mplecheck.conformance.subjects.solver.oracle import SolverEvaluation, SolverOracle, serialize_outputs

WEAK_COUPLING_SPACE = InputSpace(
    sizes=range(2, 11),
    graphs=("ring", "strip", "random", "complete", "hub"),
    scales=[1.0],
    strengths=(0.5, 0.9, -0.7),
    fields=(0.3, -0.5),
    formulas=("none", "triples"),
)

_CONTROL_SPIN_COUNT = 9
_NO_CHANGE = "nothing"
_CHANGED_ARGUMENT_KEY = "changed"
_UNREPEATABLE_RESULT = Cause("state.unrepeatable-result", "the same call gives a right answer and then a wrong one")

CACHE_KEY_MUTATIONS: dict[str, Callable[[Probe], Probe]] = {
    _NO_CHANGE: Probe.replace,
    "β": lambda probe: probe.replace(beta=round_to_four_digits(probe.beta * 1.4)),
    "β, by less than 1%": lambda probe: probe.replace(beta=probe.beta * 1.004),
    "h": lambda probe: probe.replace(h=probe.h * 0.4),
    "the order of the fields": lambda probe: probe.replace(h=np.flip(probe.h) if np.ndim(probe.h) else probe.h),
    "the size of the couplings": lambda probe: scale_weights(0.6, probe),
    "the sign of one coupling": negate_last_edge,
    "the formula": lambda probe: negate_literals(probe.replace_clauses(probe.model.clauses[:-1])),
}
"""The follow-up probe, by the argument that it changes. A cache whose key omits that argument gives a stale output."""


class IndependentCallsProperty(Property[SolverOutput, SolverOutput]):
    """Probes come in consecutive pairs. Only the follow-up probe of a pair has an evaluation."""

    reports_coverage = False
    # A mutation of one probe alone would break its pair.
    max_shrink_attempt_count = 0
    mutation_count = 0
    empty_reason = "no first call of a pair returned a correct output"

    def __init__(self, context: CallContext, pair_count: int) -> None:
        super().__init__(context)
        self._pair_count = pair_count
        self._oracle = SolverOracle(context)
        self._earlier_probes: dict[Probe, Probe] = {}
        self._changed_arguments: dict[Probe, str] = {}
        self._stored_changed_argument = "an argument"

    def generate_probes(self) -> Sequence[Probe]:
        generator = InputGenerator(WEAK_COUPLING_SPACE, self.context.get_available_calls(2 * self._pair_count) // 2)
        earlier_probes = generator.generate_probes(self.declaration, self.context.rng)
        probes = []
        for earlier_probe, (argument, mutate) in zip(earlier_probes, cycle(CACHE_KEY_MUTATIONS.items())):
            if isinstance(follow_up := restrict_to_scope(self.declaration, mutate(earlier_probe)), Probe):
                probes += [earlier_probe, follow_up]
                self._changed_arguments[follow_up] = argument
        return probes

    def load_probes(self, witness: dict[str, Any]) -> list[Probe]:
        earlier_probe, follow_up = super().load_probes(witness)
        # Witnesses of schemas 1 and 2 do not store the changed argument.
        default = _NO_CHANGE if earlier_probe.to_data() == follow_up.to_data() else self._stored_changed_argument
        self._stored_changed_argument = witness.get(_CHANGED_ARGUMENT_KEY, default)
        return [earlier_probe, follow_up]

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[SolverEvaluation]:
        evaluations = {evaluation.probe: evaluation for evaluation in self._oracle.evaluate_probes(probes)}
        for pair in batched(probes, 2, strict=True):
            earlier, follow_up = map(evaluations.get, pair)
            if earlier and follow_up and not earlier.is_failure:
                self._earlier_probes[follow_up.probe] = earlier.probe
                self._changed_arguments.setdefault(follow_up.probe, self._stored_changed_argument)
                yield self._evaluate_pair(earlier, follow_up)

    def _evaluate_pair(self, earlier: SolverEvaluation, follow_up: SolverEvaluation) -> SolverEvaluation:
        if not follow_up.is_failure:
            return follow_up
        if self._changed_arguments[follow_up.probe] == _NO_CHANGE:
            return replace(follow_up, cause=_UNREPEATABLE_RESULT)
        if earlier.actual and follow_up.actual and follow_up.actual.compute_error(earlier.actual) == 0:
            return replace(follow_up, cause=describe_stale_result(self._changed_arguments[follow_up.probe]))
        # The value checks report a wrong output that is not stale.
        return Evaluation(follow_up.probe, EvaluationStatus.PASSED)

    def describe_power(self, evaluations: Sequence[SolverEvaluation]) -> Iterator[CheckEvidence]:
        summary = f"In {len(evaluations)} pairs of calls that differ in one argument, no output was stale."
        yield VerdictEvidence("holds", summary)

    def diagnose_failure(self, search: FailureSearch) -> Cause:
        arguments = dict.fromkeys(self._changed_arguments[probe] for probe in search.failing)
        return _UNREPEATABLE_RESULT if _NO_CHANGE in arguments else describe_stale_result(" or ".join(arguments))

    def describe_failure(self, evaluation: SolverEvaluation) -> str:
        return (
            f"It was right with {self._earlier_probes[evaluation.probe]}. In the next call, which changed "
            f"{self._changed_arguments[evaluation.probe]}, {evaluation.failure_message}."
        )

    def get_witness_data(self, evaluation: SolverEvaluation) -> Mapping[str, Any]:
        return {
            "earlier": self._earlier_probes[evaluation.probe].to_data(),
            _CHANGED_ARGUMENT_KEY: self._changed_arguments[evaluation.probe],
            **serialize_outputs(evaluation),
        }


def build_unsatisfiable_property(context: CallContext) -> UnsatisfiableFormulaProperty:
    return UnsatisfiableFormulaProperty(context, ADAPTER, _generate_control_probe, _implies_satisfiable)


def _generate_control_probe(context: CallContext) -> Probe | None:
    n = min(_CONTROL_SPIN_COUNT, context.declaration.max_n or _CONTROL_SPIN_COUNT)
    space = WEAK_COUPLING_SPACE.replace(sizes=[n], graphs=["ring", "path", "empty"], formulas=["triples"])
    return next(iter(InputGenerator(space, 1).generate_probes(context.declaration, context.rng)), None)


def _implies_satisfiable(output: SolverOutput) -> bool:
    if output.log_z is not None:
        return output.log_z > -math.inf
    return output.means is not None and bool(np.isfinite(output.means).all())

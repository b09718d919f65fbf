"""Compare a solver's outputs with the exact ones."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mplecheck.conformance.execution.calls import CallError
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import MALFORMED_OUTPUT
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.property import Evaluation, EvaluationStatus
from mplecheck.conformance.subjects.solver.adapter import ADAPTER, SolverOutput
from mplecheck.errors import InputError
from mplecheck.exact import Gibbs, check_resolution, solve_law

type SolverEvaluation = Evaluation[SolverOutput, SolverOutput]

# In enumerated states, which take about 0.2 s.
_MAX_SOLVE_COST = 2**28


def solve_probe(probe: Probe) -> Gibbs | None:
    """Return the exact law of `probe`, or None if it is unsatisfiable, too costly or beyond double precision."""
    try:
        law = solve_law(probe.law, max_cost=_MAX_SOLVE_COST)
        check_resolution(probe.law)
    except InputError:
        return None
    return law


class SolverOracle:
    def __init__(self, context: CallContext) -> None:
        self._context = context
        self.required_keys: set[str] = set()
        """The outputs that any call has returned. Every other call must return them too."""

    def evaluate_probes(self, probes: Sequence[Probe]) -> list[SolverEvaluation]:
        """Call the solver on each of `probes` that has an exact law, in order."""
        laws = {probe: law for probe in probes if (law := solve_probe(probe))}
        outputs = list(self._context.call_probes(ADAPTER, list(laws)))
        self.required_keys.update(*(output.returned_keys for output in outputs if isinstance(output, SolverOutput)))
        return list(map(self._evaluate_output, laws, laws.values(), outputs, strict=True))

    def _evaluate_output(self, probe: Probe, law: Gibbs, actual: SolverOutput | CallError) -> SolverEvaluation:
        if isinstance(actual, CallError):
            return Evaluation.from_call_error(probe, actual)
        # log Z = −∞ implies that no mean exists, so that output is wrong, not incomplete.
        if (missing_keys := self.required_keys - actual.returned_keys) and actual.log_z != -math.inf:
            message = f"it gave no {min(missing_keys)}, which it gives on other inputs"
            return Evaluation.from_call_error(probe, CallError(message, MALFORMED_OUTPUT))
        expected = actual.compute_expected_output(law)
        message = _describe_mismatch(actual, expected, self._context.declaration.relative_tolerance)
        status = EvaluationStatus.WRONG if message else EvaluationStatus.PASSED
        return Evaluation(probe, status, message, expected, actual)


def _describe_mismatch(actual: SolverOutput, expected: SolverOutput, tolerance: float) -> str:
    """Return the failure message, which is empty if `actual` is within `tolerance` of `expected`."""
    if actual.compute_log_z_error(expected) > tolerance:
        return f"it gave log Z = {actual.log_z:.8g} for {expected.log_z:.8g}"
    errors = actual.compute_mean_errors(expected)
    if actual.means is not None and expected.means is not None and errors.max() > tolerance:
        spin = int(errors.argmax())
        return f"it gave spin {spin} the mean {actual.means[spin]:.6g} for {expected.means[spin]:.6g}"
    return ""


def serialize_outputs(evaluation: SolverEvaluation) -> Mapping[str, Any]:
    """Return the actual and expected outputs of `evaluation`, as a witness stores them."""
    if evaluation.actual is None or evaluation.expected is None:
        return {}
    return {"returned": evaluation.actual.to_data(), "exact": evaluation.expected.to_data()}

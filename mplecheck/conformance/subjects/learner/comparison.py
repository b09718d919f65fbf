"""Compare a learner's output with expected parameters."""

import math
from dataclasses import dataclass

import numpy as np

from mplecheck.conformance.execution.calls import CallError
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.property import Evaluation, EvaluationStatus
from mplecheck.conformance.subjects.learner.adapter import LearnerOutput
from mplecheck.conformance.subjects.learner.objectives import Parameters
from mplecheck.model import Array


@dataclass(frozen=True)
class ExpectedOutput:
    parameters: Parameters
    tolerances: Array | float
    """The absolute tolerance of each entry of ``parameters.matrix``."""


type LearnerEvaluation = Evaluation[ExpectedOutput, LearnerOutput]


def evaluate_output(probe: Probe, expected: ExpectedOutput, actual: LearnerOutput | CallError) -> LearnerEvaluation:
    if isinstance(actual, CallError):
        return Evaluation.from_call_error(probe, actual)
    if actual.parameters is None:
        message = "it gave no finite estimate, though there is one"
        return Evaluation(probe, EvaluationStatus.WRONG, message, expected, actual)
    error_ratios = actual.parameters.compute_absolute_errors(expected.parameters) / expected.tolerances
    if error_ratios.max() <= 1:
        return Evaluation(probe, EvaluationStatus.PASSED, "", expected, actual)
    i, j = np.unravel_index(error_ratios.argmax(), error_ratios.shape)
    name = f"the field of spin {i}" if i == j else f"the coupling of spins {i} and {j}"
    message = (
        f"it gave {actual.parameters.matrix[i, j]:.6g} for {name}, which is {expected.parameters.matrix[i, j]:.6g}"
    )
    return Evaluation(probe, EvaluationStatus.WRONG, message, expected, actual)


def compute_max_error(evaluation: LearnerEvaluation) -> float:
    """Return the maximum absolute error of a parameter, or infinity if there is no estimate."""
    return float(np.max(_compute_errors(evaluation)))


def compute_error_ratio(evaluation: LearnerEvaluation) -> float:
    """Return the maximum ratio of a parameter's error to its tolerance, or infinity if there is no estimate."""
    return float(np.max(_compute_errors(evaluation) / (evaluation.expected.tolerances if evaluation.expected else 1)))


def _compute_errors(evaluation: LearnerEvaluation) -> Array | float:
    expected, actual = evaluation.expected, evaluation.actual
    if expected is None or actual is None or actual.parameters is None:
        return math.inf
    return actual.parameters.compute_absolute_errors(expected.parameters)

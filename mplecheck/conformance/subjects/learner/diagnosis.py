"""Identify a learner's fault: a model that reproduces its wrong and its correct outputs with the same constants."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.failures.fault_models import Cause, FaultModel
from mplecheck.conformance.inputs.probe import Probe, select_evenly_by_size
from mplecheck.conformance.subjects.learner.adapter import TRIANGULAR_COUPLINGS
from mplecheck.conformance.subjects.learner.comparison import LearnerEvaluation, compute_error_ratio
from mplecheck.conformance.subjects.learner.fault_models import Observation, list_fault_models
from mplecheck.conformance.subjects.learner.objectives import WeightedSample
from mplecheck.model import Array

_MAX_FAILING_COUNT, _MAX_PASSING_COUNT = 16, 8
# The median residual as a fraction of the error. Without this bound, a small error would match many fault models.
_MAX_RESIDUAL_FRACTION = 0.15
# A fault can leave a small sample without an optimum, so its model need predict only this fraction of the failures.
_MIN_PREDICTED_FRACTION = 0.6


def identify_cause(
    declaration: Declaration,
    attach_data: Callable[[Probe], Probe],
    evaluations: Mapping[Probe, LearnerEvaluation],
    failing: Sequence[Probe],
    passing: Sequence[Probe],
) -> Cause | None:
    """Return the first fault model that reproduces the outputs on `failing` and `passing`."""

    def build_observations(probes: Iterable[Probe], max_count: int) -> Iterable[Observation]:
        # Small probes come first, because they reject a wrong fault model at the least cost.
        for probe in reversed(select_evenly_by_size(probes, max_count)):
            expected, actual = evaluations[probe].expected, evaluations[probe].actual
            if expected and actual and actual.parameters:
                data_probe, objective = attach_data(probe), declaration.objective or "nodewise"
                sample = WeightedSample.from_probe(data_probe, has_fields=not declaration.zero_field)
                yield Observation(
                    data_probe, sample, objective, expected.parameters, actual.parameters, expected.tolerances
                )

    outputs = (evaluations[probe].actual for probe in failing)
    raw_matrices = [output.raw_couplings for output in outputs if output and output.raw_couplings is not None]
    if len(raw_matrices) < len(failing):
        return None
    if _are_triangular(raw_matrices):
        return TRIANGULAR_COUPLINGS
    failures = list(build_observations(failing, _MAX_FAILING_COUNT))
    accurate_probes = (probe for probe in passing if compute_error_ratio(evaluations[probe]) <= 1)
    observations = [*failures, *build_observations(accurate_probes, _MAX_PASSING_COUNT)]
    with np.errstate(all="ignore"):
        faults = list_fault_models(failures, observations)
        return next((fault for fault in faults if _reproduces_outputs(fault, failures, observations)), None)


def _are_triangular(matrices: Sequence[Array]) -> bool:
    is_upper = not any(np.tril(matrix, -1).any() for matrix in matrices)
    is_lower = not any(np.triu(matrix, 1).any() for matrix in matrices)
    return (is_upper or is_lower) and all(matrix.any() for matrix in matrices)


def _reproduces_outputs(
    fault: FaultModel, failures: Sequence[Observation], observations: Sequence[Observation]
) -> bool:
    assert fault.predict_output is not None
    if not fault.can_explain(failure.expected_probe for failure in failures):
        return False
    residuals = {}
    for observation in observations:
        if (predicted := fault.predict_output(observation)) is not None:
            residuals[observation] = observation.compute_residual(predicted)
            if residuals[observation] > 1:
                return False
    fractions = [residuals[failure] / failure.error_ratio for failure in failures if failure in residuals]
    if len(fractions) < _MIN_PREDICTED_FRACTION * len(failures):
        return False
    return bool(np.median(fractions) <= _MAX_RESIDUAL_FRACTION)

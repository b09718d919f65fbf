"""Identify a solver's fault: a model that reproduces its wrong and its correct outputs with the same constants."""

import math
from collections.abc import Mapping

import numpy as np

from mplecheck.conformance.failures.fault_models import EXP_OVERFLOW, Cause, FaultModel
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.probe import Probe, select_evenly_by_size
from mplecheck.conformance.subjects.solver.fault_models import Observation, list_fault_models, predict_output
from mplecheck.conformance.subjects.solver.oracle import SolverEvaluation

# This is independent of the declared tolerance, at which several fault models could match.
_MAX_RESIDUAL = 1e-4
_ROUNDING_ERROR = 1e-12
_MAX_FAILING_COUNT, _MAX_PASSING_COUNT = 40, 20
_MAX_FITTING_SPIN_COUNT, _FITTING_PROBE_COUNT = 12, 6
_FLOAT32_OVERFLOW_EXPONENT = 88
_FALSELY_UNSATISFIABLE = Cause("output.minus-infinity", "it gives log Z = −∞, though some configuration is allowed")


def identify_cause(evaluations: Mapping[Probe, SolverEvaluation], search: FailureSearch) -> Cause | None:
    """Return the first fault model that reproduces the outputs on the failing and passing probes of `search`."""
    observations = {
        probe: Observation(probe, evaluation.expected, evaluation.actual, evaluation.is_failure)
        for probe, evaluation in evaluations.items()
        if evaluation.expected and evaluation.actual
    }
    failures = [observations[probe] for probe in search.failing]
    if all(map(_has_overflowed, failures)):
        return EXP_OVERFLOW
    if all(failure.actual.log_z == -math.inf for failure in failures):
        return _FALSELY_UNSATISFIABLE
    small_probes = (probe for probe in search.failing if probe.n <= _MAX_FITTING_SPIN_COUNT)
    fitting_sample = [observations[probe] for probe in select_evenly_by_size(small_probes, _FITTING_PROBE_COUNT)]
    # Large probes come first, because they reject a wrong fault model soonest.
    test_probes = select_evenly_by_size(search.failing, _MAX_FAILING_COUNT)
    test_probes += select_evenly_by_size(search.passing, _MAX_PASSING_COUNT)
    # Any constant could be fitted to too few probes.
    for fault in list_fault_models(fitting_sample if len(fitting_sample) == _FITTING_PROBE_COUNT else []):
        if fault.can_explain(search.failing) and all(
            _reproduces_output(fault, observations[probe]) for probe in test_probes
        ):
            return fault
    return None


def _reproduces_output(fault: FaultModel, observation: Observation) -> bool:
    predicted = predict_output(fault, observation)
    if predicted is None:
        return not observation.is_failure
    residual = observation.actual.compute_error(predicted)
    # A fault model explains a failure only if its prediction differs from the expected output.
    if observation.is_failure and predicted.compute_error(observation.expected) <= 2 * residual + _ROUNDING_ERROR:
        return False
    return residual <= _MAX_RESIDUAL


def _has_overflowed(failure: Observation) -> bool:
    values = (failure.actual.log_z, failure.actual.means)
    is_finite = all(np.isfinite(value).all() for value in values if value is not None)
    return not is_finite and failure.probe.max_log_weight + failure.probe.n * math.log(2) > _FLOAT32_OVERFLOW_EXPONENT

"""Find a fault model that reproduces an estimator's outputs."""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.subjects.estimator.adapter import Estimate
from mplecheck.conformance.subjects.estimator.fault_models import list_fault_models, predict_output
from mplecheck.conformance.subjects.estimator.inputs import get_diagnostic_probes
from mplecheck.conformance.subjects.estimator.oracle import Oracle
from mplecheck.model import Array

# Optimizers stop early, so a residual may be this fraction of the error, plus a few tolerances.
_MAX_RESIDUAL_FRACTION = 0.03
_MAX_RESIDUAL_RATIO = 10
_MIN_EXPLAINED_FRACTION = 0.25
_DIAGNOSTIC_FORMULAS = ("pairs", "triples", "mixed", "unit")


class _PredictionStatus(Enum):
    MISMATCH = auto()
    AMBIGUOUS = auto()
    """The output is close to both the prediction and the MPLE."""
    MATCH = auto()


def find_fault_model(oracle: Oracle, failing: Sequence[Probe]) -> FaultModel | None:
    """Return the first fault model that predicts the outputs on `failing` and on the diagnostic probes."""
    context = oracle.context
    with context.run_optional_step(), np.errstate(all="ignore"):
        diagnostic_probes = list(filter(oracle.is_well_conditioned, get_diagnostic_probes(context)))
        probes = [*failing, *diagnostic_probes]
        # A few failures under a formula cannot discriminate between the formula faults.
        if any(len(probe.model.formula) for probe in failing):
            probes += filter(oracle.is_well_conditioned, get_diagnostic_probes(context, _DIAGNOSTIC_FORMULAS))
        probes.sort(key=get_shrink_key)
        outputs = oracle.call_estimator(probes)
        is_correct = {
            probe: oracle.is_correct(probe) for probe, output in zip(probes, outputs) if isinstance(output, Estimate)
        }
        wrong_probes = [probe for probe in is_correct if not is_correct[probe]]
        correct_probes = [probe for probe in is_correct if is_correct[probe]]
        if not wrong_probes:
            return None
        wrong_failing = [probe for probe in failing if probe in wrong_probes]
        # Constants that are fitted to the diagnostic probes are the same in every check.
        fitting_probes = _select_wrong_estimates(oracle, diagnostic_probes) or _select_wrong_estimates(oracle, failing)
        has_mple = all(oracle.get_fit(probe).exists for probe in wrong_probes)
        for fault in list_fault_models(oracle, fitting_probes, has_mple=has_mple):
            if fault.can_explain(wrong_failing) and _matches_outputs(oracle, fault, wrong_probes, correct_probes):
                return fault
    return None


def explains_output(oracle: Oracle, fault: FaultModel, probe: Probe) -> bool:
    """Return whether `fault` predicts the estimator's wrong output on `probe`."""
    with np.errstate(all="ignore"):
        return fault.can_explain([probe]) and _matches_outputs(oracle, fault, [probe], [])


def _select_wrong_estimates(oracle: Oracle, probes: Sequence[Probe]) -> list[Probe]:
    comparable = (probe for probe in probes if oracle.get_fit(probe).exists and oracle.get_actual(probe).exists)
    return [probe for probe in comparable if not oracle.is_correct(probe)]


def _matches_outputs(
    oracle: Oracle, fault: FaultModel, wrong_probes: Sequence[Probe], correct_probes: Sequence[Probe]
) -> bool:
    """Return whether `fault` predicts all outputs, ignoring probes on which the faulty objective has no maximum."""
    match_count = 0
    for probe in wrong_probes:
        status = _compare_prediction(oracle, probe, predict_output(oracle, fault, probe))
        # An estimate where neither objective has a maximum is a separate fault.
        if status is _PredictionStatus.MISMATCH or (status is None and not oracle.get_fit(probe).exists):
            return False
        match_count += status is _PredictionStatus.MATCH
    return match_count >= _MIN_EXPLAINED_FRACTION * len(wrong_probes) and all(
        _compare_prediction(oracle, probe, predict_output(oracle, fault, probe)) is not _PredictionStatus.MISMATCH
        for probe in correct_probes
    )


def _compare_prediction(oracle: Oracle, probe: Probe, predicted: Array) -> _PredictionStatus | None:
    """Compare `predicted` with the actual estimate. Return None if `predicted` is not finite."""
    if not np.isfinite(predicted).all():
        return None
    actual, fit = oracle.get_actual(probe), oracle.get_fit(probe)
    if not actual.exists:
        return _PredictionStatus.MISMATCH
    actual_values = actual.values[: len(predicted)]
    if oracle.fixed_h is not None:
        predicted = np.array([predicted[0], oracle.fixed_h])
    residual = oracle.compute_error_ratio(probe, predicted, actual_values)
    if not fit.exists:
        return _PredictionStatus.MATCH if residual <= _MAX_RESIDUAL_RATIO else _PredictionStatus.MISMATCH
    error = oracle.compute_error_ratio(probe, fit.values, actual_values)
    max_residual = _MAX_RESIDUAL_FRACTION * error + min(_MAX_RESIDUAL_RATIO, 1 + error / 3)
    if residual <= min(max_residual, error / 2):
        return _PredictionStatus.MATCH
    return _PredictionStatus.AMBIGUOUS if residual <= max_residual else _PredictionStatus.MISMATCH

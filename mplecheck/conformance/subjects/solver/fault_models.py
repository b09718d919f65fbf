"""The fault models of a solver. Each ``predict_output`` takes an `Observation`, and returns an output or None."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
from scipy.optimize import least_squares
from scipy.sparse.csgraph import connected_components

from mplecheck.conformance.failures import input_faults
from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.inputs.mutations import select_spins
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.solver.adapter import SolverOutput
from mplecheck.conformance.subjects.solver.oracle import solve_probe
from mplecheck.model import Array

_LOG_2 = math.log(2)


@dataclass(frozen=True)
class Observation:
    """An evaluation whose output is well formed."""

    probe: Probe
    expected: SolverOutput
    actual: SolverOutput
    is_failure: bool


type Predictor = Callable[[Observation], SolverOutput | None]
type LogZTransform = Callable[[float, Probe], float]


def list_fault_models(fitting_sample: Sequence[Observation]) -> Iterator[FaultModel]:
    """Yield the fault models in order of precedence. Free constants are fitted lazily, to `fitting_sample`."""
    yield from _list_log_z_faults()
    yield from _list_mean_faults()
    yield from input_faults.list_permutation_faults("means")
    yield from input_faults.list_convention_faults()
    yield from input_faults.list_combined_convention_faults()
    yield FaultModel(
        "convention.zero-one-spins",
        "it sums over spins of 0 and 1, not of −1 and +1",
        predict_output=_predict_zero_one_output,
    )
    yield from input_faults.list_parameter_faults()
    yield from input_faults.list_coupling_faults()
    yield FaultModel(
        "graph.first-component-only",
        "it solves only the component of the first spin",
        predict_output=_predict_first_component_output,
    )
    yield FaultModel(
        "couplings.diagonal-counted",
        "it counts the diagonal of J",
        predict_output=partial(
            _transform_log_z, lambda log_z, probe: log_z + probe.beta * probe.diagonal * probe.n / 2
        ),
    )
    yield from input_faults.list_formula_faults()
    if fitting_sample:
        yield from _fit_fault_models(fitting_sample)


def predict_output(fault: FaultModel, observation: Observation) -> SolverOutput | None:
    """Return the output of a solver with `fault` on `observation.probe`, or None if it cannot be computed."""
    with np.errstate(all="ignore"):
        if fault.transform_input:
            return _solve_transformed_probe(fault.transform_input, observation)
        return fault.predict_output(observation) if fault.predict_output else None


def _solve_transformed_probe(transform: Callable[[Probe], Probe], observation: Observation) -> SolverOutput | None:
    law = solve_probe(transform(observation.probe))
    return None if law is None else observation.actual.compute_expected_output(law)


def _transform_log_z(transform: LogZTransform, observation: Observation) -> SolverOutput | None:
    expected = observation.expected
    if expected.log_z is None:
        return None
    return replace(expected, log_z=float(transform(np.float64(expected.log_z), observation.probe)))


def _transform_means(transform: Callable[[Array], Array], observation: Observation) -> SolverOutput | None:
    expected = observation.expected
    return None if expected.means is None else replace(expected, means=transform(expected.means))


def _list_log_z_faults() -> Iterator[FaultModel]:
    substitutes: list[tuple[str, str, LogZTransform]] = [
        ("exponentiated", "Z itself", lambda log_z, _: np.exp(log_z)),
        ("base-2", "the logarithm to base 2", lambda log_z, _: log_z / _LOG_2),
        ("base-10", "the logarithm to base 10", lambda log_z, _: log_z / math.log(10)),
        ("negated", "−log Z", lambda log_z, _: -log_z),
        ("per-spin", "log Z for each spin", lambda log_z, probe: log_z / probe.n),
        ("free-energy", "the free energy −log Z/β", lambda log_z, probe: -log_z / probe.beta),
        ("mean-weight", "the log of the mean weight, log Z − n·log 2,", lambda log_z, probe: log_z - probe.n * _LOG_2),
    ]
    for id, quantity, transform in substitutes:
        message = f"it returns {quantity} in place of log Z"
        yield FaultModel(f"log-z.{id}", message, predict_output=partial(_transform_log_z, transform))
    yield FaultModel(
        "log-z.half-counted",
        "it counts half of the configurations: log Z is short by log 2",
        predict_output=partial(_transform_log_z, lambda log_z, _: log_z - _LOG_2),
    )
    # At β = 0, every spin is isolated in β·J, but not in J.
    for get_degrees in (attrgetter("law.degrees"), attrgetter("model.degrees")):
        yield FaultModel(
            "graph.isolated-spins-dropped",
            "it leaves out spins with no neighbour",
            predict_output=partial(_omit_isolated_spins, get_degrees, requires_zero_field=False),
        )
        yield FaultModel(
            "graph.zero-field-isolated-spins-dropped",
            "it leaves out spins with no neighbour and no field",
            predict_output=partial(_omit_isolated_spins, get_degrees, requires_zero_field=True),
        )


def _list_mean_faults() -> Iterator[FaultModel]:
    transforms: list[tuple[str, str, Callable[[Array], Array]]] = [
        ("negated", "have the wrong sign, as if the two values of a spin were swapped", np.negative),
        ("plus-probabilities", "are probabilities of +1; a mean is 2p − 1", lambda means: (1 + means) / 2),
        ("minus-probabilities", "are probabilities of −1; a mean is 1 − 2p", lambda means: (1 - means) / 2),
        ("signs-dropped", "have lost their signs", np.abs),
        ("sorted", "are sorted by value", np.sort),
        ("averaged", "are all the average over the spins", lambda means: np.full_like(means, means.mean())),
    ]
    for id, description, transform in transforms:
        yield FaultModel(f"means.{id}", f"its means {description}", predict_output=partial(_transform_means, transform))


def _omit_isolated_spins(
    get_degrees: Callable[[Probe], Array], observation: Observation, *, requires_zero_field: bool
) -> SolverOutput:
    """Predict log Z without the spins that are in no edge and no clause. Their means are unconstrained."""
    probe, expected, actual = observation.probe, observation.expected, observation.actual
    fields = probe.fields
    is_omitted = (get_degrees(probe) == 0) & ~np.isin(np.arange(probe.n), probe.model.formula.spins)
    if requires_zero_field:
        is_omitted &= fields == 0
    log_z = None if expected.log_z is None else expected.log_z - np.logaddexp(fields, -fields)[is_omitted].sum()
    if expected.means is None or actual.means is None:
        return SolverOutput(log_z, None)
    return SolverOutput(log_z, np.where(is_omitted, actual.means, expected.means))


def _predict_zero_one_output(observation: Observation) -> SolverOutput | None:
    """Substitute x = (1 + s)/2, which gives a model of ±1 spins plus a constant energy."""
    fields, row_sums = observation.probe.fields, observation.probe.law.couplings.sum(axis=1)
    output = _solve_transformed_probe(
        lambda probe: probe.replace(beta=probe.beta / 4, h=fields / 2 + row_sums / 4), observation
    )
    if output is None:
        return None
    log_z = None if output.log_z is None else output.log_z + row_sums.sum() / 8 + fields.sum() / 2
    # The means may be in either coding.
    candidate_means = [None] if output.means is None else [output.means, (1 + output.means) / 2]
    return min((SolverOutput(log_z, means) for means in candidate_means), key=observation.actual.compute_error)


def _predict_first_component_output(observation: Observation) -> SolverOutput | None:
    labels = connected_components(observation.probe.model.couplings, directed=False)[1]
    law = solve_probe(select_spins(observation.probe, np.flatnonzero(labels == labels[0])))
    return None if law is None or observation.actual.log_z is None else SolverOutput(law.log_z, None)


def _fit_fault_models(sample: Sequence[Observation]) -> Iterator[FaultModel]:
    """Yield the fault models with a free constant, rounded so that every check reports the same value."""

    def build_scaling_predictor(beta_factor: float, field_factor: float) -> Predictor:
        return partial(_solve_transformed_probe, partial(input_faults.scale_parameters, beta_factor, field_factor))

    def build_field_offset_predictor(offset: float) -> Predictor:
        return partial(_solve_transformed_probe, lambda probe: probe.replace(h=probe.h + offset))

    def build_affine_predictor(factor: float, offset: float) -> Predictor:
        return partial(_transform_log_z, lambda log_z, _: factor * log_z + offset)

    families: list[tuple[str, str, float, Callable[[float], Predictor]]] = [
        (
            "beta.scaled",
            "it acts as if β were multiplied by {}",
            1.0,
            lambda constant: build_scaling_predictor(constant, 1),
        ),
        (
            "field.scaled",
            "it acts as if h were multiplied by {}",
            1.0,
            lambda constant: build_scaling_predictor(1, constant),
        ),
        (
            "energy.scaled",
            "it acts as if β and h were multiplied by {}",
            1.0,
            lambda constant: build_scaling_predictor(constant, constant),
        ),
        ("field.shifted", "it acts as if {} were added to h", 1e-3, build_field_offset_predictor),
        ("log-z.offset", "its log Z is off by {}", 0.0, lambda constant: build_affine_predictor(1, constant)),
        ("log-z.scaled", "its log Z is multiplied by {}", 1.0, lambda constant: build_affine_predictor(constant, 0)),
    ]
    for id, template, initial_value, build_predictor in families:
        compute_residuals = partial(_compute_residuals, build_predictor, sample)
        if np.isfinite(compute_residuals([initial_value])).all():
            [fitted_value] = least_squares(compute_residuals, [initial_value], max_nfev=20).x
            constant = float(f"{fitted_value:.5g}")
            yield FaultModel(id, template.format(f"{constant:g}"), predict_output=build_predictor(constant))


def _compute_residuals(
    build_predictor: Callable[[float], Predictor], sample: Sequence[Observation], constants: Sequence[float]
) -> Array:
    predict = build_predictor(float(constants[0]))
    residuals: list[float] = []
    for observation in sample:
        actual, predicted = observation.actual, predict(observation) or SolverOutput(None, None)
        if actual.log_z is not None:
            predicted_log_z = math.nan if predicted.log_z is None else predicted.log_z
            residuals.append((predicted_log_z - actual.log_z) / max(1, abs(actual.log_z)))
        if actual.means is not None:
            residuals += list((math.nan if predicted.means is None else predicted.means) - actual.means)
    return np.array(residuals)

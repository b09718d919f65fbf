"""The fault models of a learner. Each ``predict_output`` takes an `Observation`, and returns parameters or None."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
from scipy.optimize import minimize_scalar

from mplecheck.conformance.failures import input_faults
from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.learner.objectives import (
    MAX_LIKELIHOOD_SPIN_COUNT,
    NO_PENALTY,
    OBJECTIVE_DESCRIPTIONS,
    Objective,
    Parameters,
    RidgePenalty,
    WeightedSample,
    compute_optimum,
)
from mplecheck.model import Array, Model

# The other input faults concern β or the numbering of edges, which a learner does not get, or are below its noise.
_LAW_FAULT_IDS = (
    *("couplings.signs-dropped", "couplings.negative-dropped", "field.reversed", "field.averaged"),
    *("order.reversed", "order.lexicographic"),
)
_MAX_REFIT_SPIN_COUNTS = {"nodewise": 33, "joint": 20, "likelihood": MAX_LIKELIHOOD_SPIN_COUNT}
_ROW_LIMITS = (100, 1000, 1024, 2000, 5000, 10_000, 20_000, 50_000, 65_535)
_MIN_FITTING_FAILURE_COUNT = 4
_LOG_PENALTY_BOUNDS = math.log(1e-6), math.log(1e3)
_MAX_FINITE_RESIDUAL = 1e12


@dataclass(frozen=True, eq=False)
class Observation:
    """A finite estimate, with the data and the expected parameters."""

    probe: Probe
    sample: WeightedSample
    objective: Objective
    expected: Parameters
    actual: Parameters
    tolerances: Array | float

    @cached_property
    def expected_probe(self) -> Probe:
        """The law that has the expected parameters."""
        return Probe(Model(self.expected.couplings, self.probe.model.formula), 1.0, self.expected.fields)

    @property
    def error_ratio(self) -> float:
        return self.compute_residual(self.expected)

    def compute_residual(self, predicted: Parameters | None) -> float:
        """Return the maximum difference between `actual` and `predicted`, in tolerances."""
        if predicted is None:
            return math.inf
        return float(np.nan_to_num(self.actual.compute_absolute_errors(predicted) / self.tolerances, nan=np.inf).max())


type Predictor = Callable[[Observation], Parameters | None]
type _FaultDefinition = tuple[str, str, Predictor]


def list_fault_models(failures: Sequence[Observation], observations: Sequence[Observation]) -> Iterator[FaultModel]:
    """Yield the fault models in order of precedence. Free constants are fitted lazily.

    `observations` holds `failures` and some correct outputs.
    """

    def build_faults(*definitions: Iterator[_FaultDefinition]) -> Iterator[FaultModel]:
        return (FaultModel(id, message, predict_output=predict) for id, message, predict in chain(*definitions))

    yield from build_faults(_list_convention_faults())
    yield from _list_input_faults()
    yield from build_faults(_list_estimator_faults(), _list_row_faults())
    if len(failures) >= _MIN_FITTING_FAILURE_COUNT:
        yield from build_faults(_fit_output_faults(failures, observations), _fit_ridge_faults(failures))


def _scale_parameters(coupling_factor: float, field_factor: float, observation: Observation) -> Parameters:
    return Parameters(coupling_factor * observation.expected.couplings, field_factor * observation.expected.fields)


def _transform_couplings(transform: Callable[[Array], Array], observation: Observation) -> Parameters:
    return replace(observation.expected, couplings=transform(observation.expected.couplings))


def _replace_fields(compute_fields: Callable[[Observation], Array], observation: Observation) -> Parameters:
    return replace(observation.expected, fields=compute_fields(observation))


def _compute_uncentred_fields(observation: Observation) -> Array:
    return np.asarray(observation.expected.fields - observation.expected.couplings.sum(axis=1))


def _convert_to_zero_one(factor: float, observation: Observation) -> Parameters:
    fields = 2 * factor * _compute_uncentred_fields(observation) * observation.sample.has_fields
    return Parameters(4 * factor * observation.expected.couplings, fields)


def _list_convention_faults() -> Iterator[_FaultDefinition]:
    """Yield the faults in the units of the output. Those in input_faults.py would advise the inverse."""
    for id, message, coupling_factor, field_factor in (
        ("log-odds", "it returns log-odds, which are twice the couplings and fields", 2, 2),
        ("energy", "its couplings and fields have the wrong sign; declare sign=-1 if they are an energy", -1, -1),
        ("fields-omitted", "it returns no fields; declare zero_field if it fits none", 1, 0),
    ):
        yield f"estimate.{id}", message, partial(_scale_parameters, coupling_factor, field_factor)
    for factor, verb in {2: "doubled", 0.5: "halved", -1: "negated", 4: "quadrupled"}.items():
        yield f"estimate.couplings-{verb}", f"its couplings are {verb}", partial(_scale_parameters, factor, 1)
        yield f"estimate.fields-{verb}", f"its fields are {verb}", partial(_scale_parameters, 1, factor)
        yield f"estimate.{verb}", f"its couplings and fields are {verb}", partial(_scale_parameters, factor, factor)
    for id, quantity, factor in (("zero-one", "the parameters", 1), ("zero-one-halved", "half the parameters", 0.5)):
        yield f"estimate.{id}", f"it returns {quantity} for spins of 0 and 1", partial(_convert_to_zero_one, factor)
    yield (
        "estimate.zero-one-fields",
        "its fields lack the sum of the couplings, as if they were for spins of 0 and 1",
        partial(_replace_fields, _compute_uncentred_fields),
    )


def _list_input_faults() -> Iterator[FaultModel]:
    """Yield the shared input faults that apply, as predictions of the law recovered or of the optimum reached."""

    def transform_law(transform: Callable[[Probe], Probe], observation: Observation) -> Parameters:
        return Parameters.from_law(transform(observation.expected_probe))

    def transform_formula(transform: Callable[[Probe], Probe], observation: Observation) -> Parameters | None:
        return _refit_sample(
            replace(observation.sample, model=transform(observation.probe).model), observation.objective
        )

    for fault in chain(
        input_faults.list_coupling_faults(),
        input_faults.list_permutation_faults("spins"),
        input_faults.list_parameter_faults(),
        input_faults.list_formula_faults(),
    ):
        if fault.transform_input and fault.id in (*_LAW_FAULT_IDS, "formula.ignored"):
            predict = transform_law if fault.id in _LAW_FAULT_IDS else transform_formula
            yield replace(fault, transform_input=None, predict_output=partial(predict, fault.transform_input))


def _refit_sample(
    sample: WeightedSample, objective: Objective, penalty: RidgePenalty = NO_PENALTY
) -> Parameters | None:
    return compute_optimum(sample, objective, penalty) if sample.n <= _MAX_REFIT_SPIN_COUNTS[objective] else None


def _refit_transformed_sample(
    transform: Callable[[WeightedSample], WeightedSample], observation: Observation
) -> Parameters | None:
    return _refit_sample(transform(observation.sample), observation.objective)


def _refit_objective(objective: Objective, observation: Observation) -> Parameters | None:
    return _refit_sample(observation.sample, objective)


def _predict_mean_field(observation: Observation) -> Parameters:
    """Predict only the couplings, because the mean-field fields have several variants."""
    sample = observation.sample
    precision = np.linalg.pinv(np.cov(sample.spins.T, aweights=sample.weights, bias=True))
    return Parameters(np.diag(np.diag(precision)) - precision, observation.actual.fields)


def _list_estimator_faults() -> Iterator[_FaultDefinition]:
    yield (
        "objective.independent-fields",
        "its fields are those of independent spins, atanh of each mean",
        partial(_replace_fields, lambda observation: np.arctanh(observation.sample.means)),
    )
    yield (
        "objective.means-as-fields",
        "its fields are the means of the spins",
        partial(_replace_fields, lambda observation: observation.sample.means),
    )
    yield (
        "objective.mean-field",
        "its couplings are the mean-field approximation, minus the inverse covariance",
        _predict_mean_field,
    )
    yield (
        "objective.no-fields",
        "it fits no fields; declare zero_field if so",
        partial(_refit_transformed_sample, lambda sample: replace(sample, has_fields=False)),
    )
    yield (
        "rows.deduplicated",
        "it counts each distinct row once",
        partial(_refit_transformed_sample, lambda sample: replace(sample, weights=np.sign(sample.weights))),
    )
    for objective, description in OBJECTIVE_DESCRIPTIONS.items():
        message = f"it maximises {description}: declare objective={objective!r}"
        yield f"objective.{objective}", message, partial(_refit_objective, objective)


def _list_row_faults() -> Iterator[_FaultDefinition]:
    def refit_rows(row_slice: slice, observation: Observation) -> Parameters | None:
        assert observation.probe.spins is not None
        probe = observation.probe.replace(spins=observation.probe.spins[row_slice])
        sample = WeightedSample.from_probe(probe, has_fields=observation.sample.has_fields)
        return _refit_sample(sample, observation.objective)

    yield (
        "rows.first-dropped",
        "it leaves out the first row, as if it were a header",
        partial(refit_rows, slice(1, None)),
    )
    yield "rows.last-dropped", "it leaves out the last row", partial(refit_rows, slice(-1))
    for row_limit in _ROW_LIMITS:
        yield "rows.truncated", f"it uses only the first {row_limit:,} rows", partial(refit_rows, slice(row_limit))


def _fit_output_faults(
    failures: Sequence[Observation], observations: Sequence[Observation]
) -> Iterator[_FaultDefinition]:
    """Yield the faults with a free constant. The messages omit it, because its estimate differs between checks."""
    actual = np.concatenate([failure.actual.couplings.ravel() for failure in failures])
    expected = np.concatenate([failure.expected.couplings.ravel() for failure in failures])
    if expected.any():
        shrinkage = float(np.median((np.abs(expected) - np.abs(actual))[actual != 0])) if actual.any() else 0.0
        yield (
            "penalty.l1",
            "it shrinks every coupling by one amount, as a fixed L1 penalty does",
            partial(_transform_couplings, lambda J: np.sign(J) * np.maximum(np.abs(J) - shrinkage, 0)),
        )
        factor = actual @ expected / (expected @ expected)
        description = f"are all too {'small' if factor < 1 else 'large'} by one factor"
        yield "estimate.couplings-scaled", f"its couplings {description}", partial(_scale_parameters, factor, 1)
        yield "estimate.scaled", f"its couplings and fields {description}", partial(_scale_parameters, factor, factor)
        bound = np.abs(actual).max()
        clip_couplings = partial(_transform_couplings, lambda J: J.clip(-bound, bound))
        yield "estimate.clipped", "its couplings are clipped to a range", clip_couplings
    offset = np.mean([(failure.actual.fields - failure.expected.fields).mean() for failure in failures])
    shift_fields = partial(_replace_fields, lambda observation: observation.expected.fields + offset)
    yield "estimate.fields-offset", "its fields are all off by one amount", shift_fields
    magnitudes = np.concatenate([np.abs(observation.actual.couplings).ravel() for observation in observations])
    if magnitudes.any():
        apply_threshold = partial(_apply_hard_threshold, magnitudes[magnitudes > 0].min())
        yield "estimate.thresholded", "it sets small couplings to zero, however many the rows", apply_threshold
    for decimals in (1, 2, 3):
        if np.allclose(actual, actual.round(decimals), rtol=0, atol=1e-12) and actual.any():
            yield "estimate.rounded", f"it rounds its answer to {decimals} decimals", partial(_round_estimate, decimals)


def _apply_hard_threshold(threshold: float, observation: Observation) -> Parameters:
    is_below_threshold = np.abs(observation.expected.couplings) < threshold + observation.tolerances
    is_zeroed = (observation.actual.couplings == 0) & is_below_threshold
    return _transform_couplings(lambda J: np.where(is_zeroed, 0.0, J), observation)


def _round_estimate(decimals: int, observation: Observation) -> Parameters:
    """Return the nearest parameters to `actual` within rounding error of `expected`, which allows for ties."""
    max_error, expected = 10.0**-decimals / 2, observation.expected.matrix
    return Parameters.from_matrix(observation.actual.matrix.clip(expected - max_error, expected + max_error))


def _fit_ridge_faults(failures: Sequence[Observation]) -> Iterator[_FaultDefinition]:
    # The strength is fitted to one of the larger samples, because a small one may have no optimum under the fault.
    by_row_count = sorted(failures, key=lambda failure: failure.probe.row_count)
    fitting_failure = max(by_row_count[len(failures) // 2 :], key=lambda failure: failure.error_ratio)

    def compute_residual(log_strength: float, unit_penalty: RidgePenalty, is_per_row: bool) -> float:
        predicted = _refit_with_ridge(unit_penalty, is_per_row, log_strength, fitting_failure)
        return min(fitting_failure.compute_residual(predicted), _MAX_FINITE_RESIDUAL)

    for id, penalized_parameters, unit_penalty in (
        ("penalty.l2-couplings", "the couplings", RidgePenalty(1, 0)),
        ("penalty.l2", "the couplings and fields", RidgePenalty(1, 1)),
        ("penalty.l2-fields", "the fields", RidgePenalty(0, 1)),
    ):
        for is_per_row in (True, False):
            log_strength = minimize_scalar(
                compute_residual, args=(unit_penalty, is_per_row), bounds=_LOG_PENALTY_BOUNDS, options={"xatol": 1e-4}
            ).x
            predict = partial(_refit_with_ridge, unit_penalty, is_per_row, log_strength)
            yield id, f"it adds an L2 penalty on {penalized_parameters}", predict


def _refit_with_ridge(
    unit_penalty: RidgePenalty, is_per_row: bool, log_strength: float, observation: Observation
) -> Parameters | None:
    strength = math.exp(log_strength) * (observation.probe.row_count if is_per_row else 1)
    penalty = RidgePenalty(strength * unit_penalty.coupling_weight, strength * unit_penalty.field_weight)
    return _refit_sample(observation.sample, observation.objective, penalty)

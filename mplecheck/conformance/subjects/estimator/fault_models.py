"""The fault models of an estimator. `predict_output(probe)` gives β, h and the slopes, or NaN for no estimate."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from mplecheck import estimation
from mplecheck.conformance.failures.conventions import CONVENTION_FACTORS, FIELD_INSIDE_BETA_ID
from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.estimator.data_faults import get_row_indices, get_site_indices, list_data_faults
from mplecheck.conformance.subjects.estimator.oracle import Oracle
from mplecheck.conformance.subjects.estimator.regression import Regression
from mplecheck.model import Array, satisfies_formula

type _Conversion = Callable[[float, Array], list[float]]
"""Takes β and the field terms, which are h and the slopes, and returns all of them converted."""

_MAX_NEWTON_STEP_COUNT = 6
_MAX_ROUNDING_DECIMALS = 8
_MIN_DENOMINATOR = 1e-6
_MAX_AVERAGED_FIT_COUNT = 300
# By default, common libraries stop when the score per spin is about this small.
_DEFAULT_GRADIENT_TOLERANCE = 3e-4

_CONVENTION_MESSAGES = {
    "convention.energy-halved": "factor 2: both are doubled, as log-odds are",
    "convention.couplings-halved": "factor 2: beta is doubled",
    "convention.couplings-doubled": "factor 2: beta is halved, as when each edge counts twice",
    "convention.energy-doubled": "factor 2: both parameters are halved",
    "convention.field-halved": "factor 2: h is doubled",
    "convention.field-doubled": "factor 2: h is halved",
    "convention.energy-negated": "sign: both signs are reversed, as in an energy",
    "convention.couplings-negated": "sign: beta has the opposite sign",
    "convention.field-negated": "sign: h has the opposite sign",
}


def _divide_parameters(beta_factor: float, field_factor: float, beta: float, h: Array) -> list[float]:
    return [beta / beta_factor, *h / field_factor]


_CONVERSIONS: list[tuple[str, str, _Conversion]] = [
    *((id, text, partial(_divide_parameters, *CONVENTION_FACTORS[id])) for id, text in _CONVENTION_MESSAGES.items()),
    ("beta.sign-dropped", "it returns the absolute value of beta", lambda beta, h: [abs(beta), *h]),
    ("beta.inverted", "it returns the temperature 1/beta", lambda beta, h: [1 / beta, *h]),
    (FIELD_INSIDE_BETA_ID, "field inside beta: it returns h/beta", lambda beta, h: [beta, *h / beta]),
    ("output.swapped", "beta and h are swapped", lambda beta, h: [h[0], beta, *h[1:]]),
    (
        "covariates.slopes-doubled",
        "factor 2: the covariates' slopes are doubled, as log-odds are",
        lambda beta, h: [beta, h[0], *2 * h[1:]],
    ),
    (
        "covariates.slopes-reversed",
        "the covariates' slopes come in reverse order",
        lambda beta, h: [beta, h[0], *h[:0:-1]],
    ),
]


def list_fault_models(oracle: Oracle, wrong_probes: Sequence[Probe], *, has_mple: bool) -> Iterator[FaultModel]:
    """Yield the fault models, the simplest first.

    Constants are fitted to `wrong_probes`, on which both the MPLE and a wrong estimate exist. `has_mple` is whether
    every failure to be explained has an MPLE.
    """
    if not has_mple:
        yield from list_data_faults(oracle)
        return
    for id, message, convert in _CONVERSIONS:
        yield _build_fault(id, message, _predict_converted, oracle, convert)
    yield from list_data_faults(oracle)
    yield from _list_algorithm_faults(oracle)
    if wrong_probes:
        yield from _list_output_faults(oracle, wrong_probes)
        yield from _list_penalty_faults(oracle, wrong_probes)
        yield from _list_clipping_faults(oracle, wrong_probes)


def predict_output(oracle: Oracle, fault: FaultModel, probe: Probe) -> Array:
    if fault.predict_output:
        return np.asarray(fault.predict_output(probe))
    assert fault.transform_input is not None
    assert probe.spins is not None
    transformed = fault.transform_input(probe)
    if not satisfies_formula(transformed.model, probe.spins).all():
        return np.full(2, np.nan)
    return Regression.from_probe(transformed).compute_mple(oracle.fixed_h, oracle.declaration.canonical_bound)


def _build_fault(id: str, message: str, predict: Callable[..., Array], *arguments: object) -> FaultModel:
    return FaultModel(id, message, predict_output=partial(predict, *arguments))


def _predict_converted(oracle: Oracle, convert: _Conversion, probe: Probe) -> Array:
    expected = oracle.get_fit(probe).values
    return np.array(convert(expected[0], expected[1:]))


def _list_algorithm_faults(oracle: Oracle) -> Iterator[FaultModel]:
    bound = oracle.declaration.canonical_bound

    def predict_without_h(probe: Probe) -> Array:
        return Regression.from_probe(probe).compute_mple(0.0, bound)

    def predict_mean_field(predict_beta: Callable[[Probe], float], probe: Probe) -> Array:
        return np.array([predict_beta(probe), np.arctanh(Regression.from_probe(probe).spins.mean())])

    def predict_clipped(limit: float, probe: Probe) -> Array:
        beta, *field_terms = Regression.from_probe(probe).compute_mple(oracle.fixed_h, None)
        return np.array([np.clip(beta, -limit, limit), *field_terms])

    def predict_averaged(get_indices: Callable[[Probe], Array], probe: Probe) -> Array:
        regression, indices = Regression.from_probe(probe), get_indices(probe)
        if indices.size > _MAX_AVERAGED_FIT_COUNT:
            return np.full(2, math.inf)
        subsets = (regression.apply_mask(indices == index) for index in range(indices.size))
        estimates = np.array([subset.compute_mple(oracle.fixed_h, None) for subset in subsets])
        exists = np.isfinite(estimates[:, 0])
        return np.asarray(estimates[exists].mean(axis=0) if exists.any() else estimates[0])

    def predict_newton_iterate(step_count: int, probe: Probe) -> Array:
        parameters = np.zeros(len(probe.model.parameters))
        for _ in range(step_count):
            parameters = _apply_newton_step(oracle, probe, parameters)
        return parameters

    if bound:
        message = "beta is clipped to its bound, and h is not fitted again"
        yield _build_fault("optimizer.clipped-without-refit", message, predict_clipped, bound)
    yield _build_fault("field.dropped", "h is left out of the fit", predict_without_h)
    for predict_beta in (lambda probe: predict_without_h(probe)[0], lambda probe: oracle.get_fit(probe).beta):
        yield _build_fault("field.from-mean-spin", "h is taken from the mean spin", predict_mean_field, predict_beta)
    message = "it averages the fits of single samples"
    yield _build_fault("pooling.rows-averaged", message, predict_averaged, get_row_indices)
    message = "it averages the fits of single sites, as node-wise estimators do"
    yield _build_fault("pooling.sites-averaged", message, predict_averaged, get_site_indices)
    for step_count in range(1, _MAX_NEWTON_STEP_COUNT + 1):
        steps = "one Newton step" if step_count == 1 else f"{step_count} Newton steps"
        message = f"it stops early, after {steps} from zero"
        yield _build_fault("optimizer.early-stop", message, predict_newton_iterate, step_count)


def _apply_newton_step(
    oracle: Oracle, probe: Probe, parameters: Array, ridge: Array | float = 0.0, linear_term: Array | float = 0.0
) -> Array:
    """Return `parameters` after one step on the log-pseudolikelihood minus Σ ridge·θ²/2 and Σ linear_term·θ."""
    score, negative_hessian = Regression.from_probe(probe).compute_derivatives(parameters)
    gradient = score - ridge * parameters - linear_term
    negative_hessian = negative_hessian + ridge * np.eye(len(parameters))
    free_mask, updated = oracle.get_free_mask(probe), parameters.copy()
    updated[free_mask] += np.linalg.lstsq(negative_hessian[np.ix_(free_mask, free_mask)], gradient[free_mask], 0)[0]
    return updated


def _list_output_faults(oracle: Oracle, wrong_probes: Sequence[Probe]) -> Iterator[FaultModel]:
    """Yield the faults that scale, shift or round the MPLE."""
    expected = np.array([oracle.get_fit(probe).values[:2] for probe in wrong_probes])
    actual = np.array([oracle.get_actual(probe).values[:2] for probe in wrong_probes])

    def predict_affine(index: int, factor: float, offset: float, probe: Probe) -> Array:
        values = oracle.get_fit(probe).values.copy()
        values[index] = factor * values[index] + offset
        return values

    def predict_rounded(decimals: int, probe: Probe) -> Array:
        return oracle.get_fit(probe).values.round(decimals)

    for index, (area, name) in enumerate([("beta", "beta"), ("field", "h")]):
        factor = _compute_median_ratio(actual[:, index], expected[:, index])
        offset = float(np.median(actual[:, index] - expected[:, index]))
        message = f"{name} is {factor:.4g} times what it should be"
        yield _build_fault(f"{area}.scaled", message, predict_affine, index, factor, 0.0)
        yield _build_fault(f"{area}.offset", f"{offset:.3g} is added to {name}", predict_affine, index, 1.0, offset)
    for decimals in range(_MAX_ROUNDING_DECIMALS + 1):
        message = f"the estimates are rounded to {decimals} decimals; declare a tolerance if that is meant"
        yield _build_fault("output.rounded", message, predict_rounded, decimals)


def _compute_median_ratio(numerators: Array, denominators: Array) -> float:
    is_valid = np.abs(denominators) >= _MIN_DENOMINATOR
    return float(np.median(numerators[is_valid] / denominators[is_valid])) if is_valid.any() else 0.0


def _list_penalty_faults(oracle: Oracle, wrong_probes: Sequence[Probe]) -> Iterator[FaultModel]:
    """Yield penalties whose strengths are fitted to the score, which equals the penalty's gradient at the optimum."""
    probes = [probe for probe in wrong_probes if not probe.model.covariate_names]
    if not probes:
        return
    estimates = np.array([oracle.get_actual(probe).values for probe in probes])
    scores = np.array([_compute_score(probe, estimate) for probe, estimate in zip(probes, estimates)])
    scores_per_spin = np.abs(scores).max(axis=1) / [probe.row_count * probe.n for probe in probes]
    # If early stopping alone could leave such scores, a tolerance for it would let any penalty match.
    has_large_scores = np.count_nonzero(scores_per_spin > 10 * _DEFAULT_GRADIENT_TOLERANCE) > 1
    gradient_tolerance = _DEFAULT_GRADIENT_TOLERANCE if has_large_scores else 0.0
    multipliers: dict[str, Callable[[Probe], int]] = {
        "": lambda _: 1,
        " for each spin": lambda probe: probe.row_count * probe.n,
        " for each sample": lambda probe: probe.row_count,
    }
    for suffix, get_multiplier in multipliers.items():
        gradients = scores / np.array([[get_multiplier(probe)] for probe in probes])
        beta_ridge, h_ridge = (_compute_median_ratio(gradients[:, index], estimates[:, index]) for index in range(2))
        beta_term, h_term = f"{beta_ridge:.2g}·beta²/2", f"{h_ridge:.2g}·h²/2"
        ridges = {
            beta_term: (beta_ridge, 0.0),
            f"{h_term} on h alone": (0.0, h_ridge),
            f"{beta_term} + {h_term}": (beta_ridge, h_ridge),
        }
        for expression, strengths in ridges.items():
            if min(strengths) >= 0 and max(strengths) > 0:
                arguments = oracle, strengths, get_multiplier, gradient_tolerance
                yield _build_fault("penalty.l2", f"L2 penalty of {expression}{suffix}", _predict_ridge, *arguments)
        lasso_strength = _compute_median_ratio(gradients[:, 0], np.sign(estimates[:, 0]))
        if lasso_strength > 0:
            message = f"L1 penalty of {lasso_strength:.2g}·|beta|{suffix}"
            yield _build_fault("penalty.l1", message, _predict_lasso, oracle, lasso_strength, get_multiplier)


def _compute_score(probe: Probe, parameters: Array) -> Array:
    return Regression.from_probe(probe).compute_derivatives(parameters)[0]


def _get_complete_estimate(oracle: Oracle, probe: Probe) -> Array | None:
    """Return the actual estimate, if it has every parameter.

    It is a fixed point of a Newton step exactly if it is the penalized optimum, so one step suffices as a prediction.
    """
    actual = oracle.get_actual(probe)
    return actual.values if actual.exists and len(actual.values) == len(probe.model.parameters) else None


def _predict_ridge(
    oracle: Oracle,
    strengths: tuple[float, float],
    get_multiplier: Callable[[Probe], int],
    gradient_tolerance: float,
    probe: Probe,
) -> Array:
    estimate = _get_complete_estimate(oracle, probe)
    if estimate is None:
        return oracle.get_fit(probe).values
    # Libraries apply the penalty on β to every slope.
    ridge = np.array([*strengths, *[strengths[0]] * (len(estimate) - 2)]) * get_multiplier(probe)
    gradient = _compute_score(probe, estimate) - ridge * estimate
    if np.abs(gradient[oracle.get_free_mask(probe)]).max() < gradient_tolerance * probe.row_count * probe.n:
        return estimate
    return _apply_newton_step(oracle, probe, estimate, ridge=ridge)


def _predict_lasso(oracle: Oracle, strength: float, get_multiplier: Callable[[Probe], int], probe: Probe) -> Array:
    estimate = _get_complete_estimate(oracle, probe)
    if estimate is None:
        return oracle.get_fit(probe).values
    limit, subgradient = strength * get_multiplier(probe), np.zeros(len(estimate))
    # At β = 0, the subgradient cancels any score up to the limit.
    subgradient[0] = limit * np.sign(estimate[0]) or np.clip(_compute_score(probe, estimate)[0], -limit, limit)
    return _apply_newton_step(oracle, probe, estimate, linear_term=subgradient)


def _list_clipping_faults(oracle: Oracle, wrong_probes: Sequence[Probe]) -> Iterator[FaultModel]:
    actual = np.array([oracle.get_actual(probe).beta for probe in wrong_probes])
    expected = np.array([oracle.get_fit(probe).beta for probe in wrong_probes])
    low = float(actual[actual > expected].max(initial=-math.inf))
    high = float(actual[actual < expected].min(initial=math.inf))
    # Each limit is fitted to one estimate, so a match needs more estimates than limits.
    if len(wrong_probes) <= np.count_nonzero(np.isfinite([low, high])) or low >= high:
        return

    def predict_clipped(is_refitted: bool, probe: Probe) -> Array:
        values = oracle.get_fit(probe).values.copy()
        if low <= values[0] <= high or np.isnan(values[0]):
            return values
        values[0] = np.clip(values[0], low, high)
        if is_refitted and oracle.fixed_h is None:
            return estimation.fit(probe.model, probe.spins, fixed={"beta": values[0]}).values
        return values

    message = "beta is clipped to a range; declare a bound or nonnegative_beta"
    for is_refitted in (False, True):
        yield _build_fault("beta.clipped", message, predict_clipped, is_refitted)

"""The finding for the estimate, and its interpretation for non-specialists."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from mplecheck.auditing import plot_data
from mplecheck.auditing.fit_tests.candidate_terms import ADDED_COUPLING_DESCRIPTIONS
from mplecheck.auditing.formatting import format_estimate, format_number, format_symbol
from mplecheck.auditing.instance import Instance, get_estimates
from mplecheck.checks import CheckOutcome
from mplecheck.model import COUPLING, FIELD

_MAX_DESCRIBED_COVARIATE_COUNT = 3
_MAX_LOG_ODDS = 700


def _format_unadjusted_label(name: str) -> str:
    """Return the label of the figure that holds the estimate of `name` with the covariates removed."""
    return f"{name} without the covariates"


def build_finding(instance: Instance) -> CheckOutcome:
    fit = instance.fit
    assert fit is not None
    figures: dict[str, float] = dict(zip(fit.names, fit.values))
    figures |= {f"se_{name}": error for name, error in zip(fit.names, fit.standard_errors)}
    for name in instance.free_parameters:
        low, high = instance.intervals[name]
        figures |= {f"{name}, low end of the 95% interval": low, f"{name}, high end of the 95% interval": high}
    figures["flippable spins"] = fit.flippable
    sentences = (
        [f"{format_estimates(instance, instance.free_parameters)}."]
        if fit.exists
        else [describe_nonexistence(instance)]
    )
    if instance.fixed:
        fixed_text = ", ".join(
            f"{format_symbol(name)} = {format_number(value)}" for name, value in instance.fixed.items()
        )
        sentences.append(f"Held fixed: {fixed_text}.")
    sentences += fit.list_notes()
    return CheckOutcome(
        verdict="holds" if fit.exists else "inconclusive" if fit.is_undecided else "refuted",
        summary=" ".join(sentences),
        figures=figures | _compute_unadjusted_figures(instance),
        maps=[plot_data.build_spin_map(instance)],
        series=list(plot_data.generate_profile_series(instance)),
    )


def format_estimates(instance: Instance, names: list[str]) -> str:
    assert instance.fit is not None
    estimates = dict(zip(instance.fit.names, instance.fit.values))
    return "; ".join(format_estimate(name, estimates[name], *instance.intervals[name]) for name in names)


def describe_nonexistence(instance: Instance) -> str:
    """Return the reason that the MPLE does not exist, and the interval if it has a finite endpoint."""
    assert instance.fit is not None
    sentence = f"There is none ({instance.fit.reason})."
    low, high = instance.intervals[instance.primary_parameter]
    if math.isfinite(low) or math.isfinite(high):
        name = format_symbol(instance.primary_parameter)
        sentence += f" The 95% interval for {name} runs from {format_number(low)} to {format_number(high)}."
    return sentence


def _compute_unadjusted_figures(instance: Instance) -> dict[str, float]:
    """Refit with the covariate coefficients fixed at 0, so that the same spins are scored."""
    model = instance.model
    covariates = [name for name in model.covariate_names if name in instance.free_parameters]
    if not covariates or instance.primary_parameter not in model.terms:
        return {}
    estimates = get_estimates(instance.refit_model(model, instance.fixed | dict.fromkeys(covariates, 0.0)))
    return (
        {_format_unadjusted_label(instance.primary_parameter): estimates[instance.primary_parameter]}
        if estimates
        else {}
    )


def generate_interpretation(instance: Instance, positive_label: str, figures: dict[str, float]) -> Iterator[str]:
    """Yield sentences that assume no knowledge of physics. `positive_label` is the label of +1 in the data."""
    assert instance.fit is not None
    model, estimates = instance.model, dict(zip(instance.fit.names, instance.fit.values))
    for name in model.terms:
        if name in instance.free_parameters:
            yield _describe_coupling(
                instance, name, estimates[name], positive_label, is_primary=name == instance.primary_parameter
            )
    means = np.nanmean(model.covariates, axis=0) if model.covariate_names else np.zeros(0)
    average_field = estimates[FIELD] + sum(estimates[name] * mean for name, mean in zip(model.covariate_names, means))
    condition = "evenly split neighbours" + (" and average covariates" if model.covariate_names else "")
    probability = expit(2 * average_field)
    yield f"h is a spin's own lean: with {condition}, it is {positive_label} with probability {probability:.2g}."
    for name in [name for name in model.covariate_names if name in instance.free_parameters][
        :_MAX_DESCRIBED_COVARIATE_COUNT
    ]:
        caveat = ", which may be chance" if _is_zero_in_interval(instance, name) else ""
        yield f"One more unit of {name} multiplies the odds by {_format_odds_ratio(2 * estimates[name])}{caveat}."
    unadjusted_estimate = figures.get(_format_unadjusted_label(instance.primary_parameter))
    if unadjusted_estimate is not None:
        comparison = f"{format_number(unadjusted_estimate)}, not {format_number(estimates[instance.primary_parameter])}"
        yield f"Without the covariates {format_symbol(instance.primary_parameter)} would be {comparison}."


def _describe_coupling(instance: Instance, name: str, value: float, positive_label: str, *, is_primary: bool) -> str:
    weights = instance.model.terms[name].data
    if name in ADDED_COUPLING_DESCRIPTIONS and not is_primary:
        return f"{name} {ADDED_COUPLING_DESCRIPTIONS[name]}."
    if not len(weights) or (np.ptp(weights) > 0 and not is_primary):
        return f"{format_symbol(name)} scales a further set of couplings."
    median_weight = float(np.median(np.abs(weights)))
    neighbor_text = "neighbour" if name == COUPLING else f"{name} neighbour"
    if np.ptp(weights) > 0 or weights[0] < 0:
        neighbor_text += f" with a coupling of {format_number(median_weight)}"
    # The neighbor's spin changes by 2, and the log-odds are twice the local field.
    odds_ratio = _format_odds_ratio(4 * value * median_weight)
    effect = f"Each {neighbor_text} that is {positive_label} multiplies a spin's odds of being so by {odds_ratio}"
    caveat = ", but the data are also consistent with no effect" if _is_zero_in_interval(instance, name) else ""
    prefix = f"{format_symbol(name)} measures how much neighbours tend to agree. " if is_primary else ""
    return f"{prefix}{effect}{caveat}."


def _is_zero_in_interval(instance: Instance, name: str) -> bool:
    low, high = instance.intervals[name]
    return low <= 0 <= high


def _format_odds_ratio(log_odds: float) -> str:
    return format_number(math.exp(min(log_odds, _MAX_LOG_ODDS)))

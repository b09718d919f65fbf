"""Measure the estimator and the law on the audited instance, whether or not a theorem applies."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mplecheck import thresholds
from mplecheck.auditing.formatting import format_number, format_symbol
from mplecheck.auditing.hypotheses import build_asymptotic_conclusion
from mplecheck.auditing.instance import Instance
from mplecheck.auditing.simulation.draws import (
    EstimationMode,
    SimulationBudget,
    SimulationResult,
    get_mixing_failure_reason,
    select_sampler,
)
from mplecheck.checks import Evidence, Series, VerdictEvidence, at_least, at_most, between, build_skip_verdict
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series
from mplecheck.exact import IntractableError, solve_law
from mplecheck.formatting import format_list
from mplecheck.model import Array, compute_local_fields
from mplecheck.sampling import NotMixed
from mplecheck.stats import Interval, bounded_mean, mean_and_error, proportion, quantile

EXISTENCE_FIGURE = "P(the MPLE exists)"
_MIN_EXISTENCE_PROBABILITY = 0.9
_MIN_FATNESS = 0.5
_MAX_LISTED_SPIN_COUNT = 5
_MAX_PLOTTED_RANK_COUNT = 100
_MAX_LISTED_PARAMETER_COUNT = 4
_QUANTILE_LEVELS = np.linspace(0.05, 0.95, 19).round(2).tolist()
_GAUSS_NODES = (0.5 - 0.5 / 3**0.5, 0.5 + 0.5 / 3**0.5)
"""The two Gauss–Legendre nodes on [0, 1]. Their quadrature is exact for cubics."""
_ENERGY_DRAW_COUNT = 16


def assess_sampler(instance: Instance, simulation: SimulationResult, _: float) -> Iterator[Evidence]:
    method_text = f"exact, by {simulation.method}"
    if not simulation.exact:
        method_text = f"approximate, from {simulation.method} chains that pass every test of mixing"
    yield {"sample size": simulation.single_sample_count}
    parameter_text = "the given parameters" if instance.has_explicit_params else "the estimate"
    yield VerdictEvidence("holds", f"The draws at {parameter_text} are {method_text}.")


def assess_existence(
    mode: EstimationMode, _: Instance, simulation: SimulationResult, alpha: float
) -> Iterator[Evidence]:
    comparison = at_least(
        EXISTENCE_FIGURE, proportion(simulation.replicates[mode].exists, alpha), _MIN_EXISTENCE_PROBABILITY
    )
    yield comparison
    yield VerdictEvidence(comparison.verdict, f"There is an estimate in {comparison.value:.1%} of simulated data sets.")


def assess_error(mode: EstimationMode, _: Instance, simulation: SimulationResult, alpha: float) -> Iterator[Evidence]:
    replicates = simulation.replicates[mode]
    if np.count_nonzero(replicates.exists) < 2:
        yield VerdictEvidence("inconclusive", "There is almost never an estimate, so it has no error to measure.")
        return
    verdicts = []
    clauses: list[str] = []
    for parameter, outcomes in replicates.outcomes.items():
        name, errors = format_symbol(parameter), outcomes.error[replicates.exists]
        bias, rmse, standard_deviation = outcomes.bias, outcomes.rmse.value, errors.std()
        yield {f"bias of {name}": bias.value, f"Monte Carlo error of the bias of {name}": bias.mcse}
        yield {f"RMSE of {name}": rmse}
        median_error = quantile(errors, 0.5, alpha / len(replicates.outcomes))
        comparison = between(f"median error of {name}", median_error, -standard_deviation, standard_deviation)
        yield comparison
        verdicts.append(comparison.verdict)
        if len(clauses) < _MAX_LISTED_PARAMETER_COUNT:
            rmse_text, bias_text = format_number(rmse, 2), format_number(bias.value, 2)
            clauses.append(f"{name} is off by about {rmse_text}, with a bias of {bias_text}")
            quantiles = {level: quantile(errors, level, PLOT_BAND_ALPHA) for level in _QUANTILE_LEVELS}
            yield build_band_series(name, "quantile", "error of the estimate", quantiles)
    # The finding takes the most severe of these verdicts.
    yield from (VerdictEvidence(verdict, f"Where there is an estimate, {'; '.join(clauses)}.") for verdict in verdicts)


def compute_exact_flippability(
    instance: Instance, budget: SimulationBudget, _: np.random.Generator
) -> dict[str, Any] | None:
    with suppress(IntractableError):
        solution = solve_law(instance.law, max_cost=budget.max_cost)
        return {"method": solution.method, "flippable": solution.flippable}
    return None


def assess_fatness(instance: Instance, probabilities: Array, min_probability: float | Interval) -> Iterator[Evidence]:
    """Yield the evidence on ½-fatness.

    `probabilities` holds each spin's probability of being flippable, and `min_probability` their minimum, as an exact
    value or a confidence interval.
    """
    comparison = at_least("fatness", min_probability, _MIN_FATNESS)
    yield comparison
    summaries = {"holds": "The law is ½-fat", "refuted": "The law is not ½-fat"}
    summary = summaries.get(comparison.verdict, "½-fatness is undecided")
    yield VerdictEvidence(
        comparison.verdict, f"{summary}: the least flippable spin has probability {comparison.value:.3g}."
    )
    if not len(instance.model.formula):
        return
    ascending_order = np.argsort(probabilities, kind="stable")
    yield {"share of frozen spins": 1 - probabilities.mean()}
    spin_texts = [
        f"{instance.model.labels[i]} ({probabilities[i]:.3g})" for i in ascending_order[:_MAX_LISTED_SPIN_COUNT]
    ]
    yield f"Least flippable: {format_list(spin_texts)}."
    ranks = np.unique(np.linspace(0, len(probabilities) - 1, _MAX_PLOTTED_RANK_COUNT).astype(int))
    series = Series(
        name="spins", x_label="rank", y_label="P(flippable)", x=ranks + 1, y=probabilities[ascending_order[ranks]]
    )
    yield series
    yield series.guide("½-fat", _MIN_FATNESS).model_copy(update={"passes": "above"})


def assess_simulated_fatness(instance: Instance, simulation: SimulationResult, alpha: float) -> Iterator[Evidence]:
    fractions, draw_count = simulation.statistics.flippable, simulation.single_sample_count
    # Bonferroni correction for the minimum of n proportions: each interval uses alpha / n.
    min_fraction = proportion(round(fractions.min() * draw_count), alpha / instance.model.n, draw_count)
    return assess_fatness(instance, fractions, replace(min_fraction, alpha=alpha))


def assess_score_variance(instance: Instance, simulation: SimulationResult, alpha: float) -> Iterator[Evidence]:
    model, estimates = instance.model, simulation.statistics.score_variances
    bound = thresholds.compute_truncated_score_bound(model, instance.beta, instance.h)
    # bounded_mean needs this upper bound on each draw's unbiased estimate of the variance.
    max_estimate = model.max_row_sum**2 * (3.2 + abs(instance.beta) * model.max_row_sum + model.formula.degree) or 1.0
    variance = bounded_mean(estimates, -max_estimate, max_estimate, alpha)
    comparison = at_most("variance of the score over n", variance, bound or 1.0)
    yield comparison
    yield {"Monte Carlo error": mean_and_error(estimates)[1]}
    summary = f"The score's variance is {estimates.mean():.4g}·n, against the repaired Lemma 3.2's {bound:.4g}·n."
    yield VerdictEvidence(comparison.verdict, summary)
    if not len(model.formula):
        glass_bound, _ = thresholds.compute_glass_score_bounds(model.operator_norm, instance.beta)
        yield {"bound of Corollary 2.2": glass_bound}
        yield f"Corollary 2.2 gives {glass_bound:.4g}·n."


def assess_field_spread(_: Instance, simulation: SimulationResult, alpha: float) -> Iterator[Evidence]:
    field_spreads = simulation.statistics.field_spreads
    lower_quantile = np.quantile(field_spreads, 0.05)
    yield {"median of T̃": quantile(field_spreads, 0.5, alpha), "0.05 quantile of T̃": lower_quantile}
    yield build_asymptotic_conclusion(
        f"Their weighted spread T̃ has median {np.median(field_spreads):.3g} and exceeds {lower_quantile:.3g} "
        "in 95% of draws; it should stay away from 0"
    )


def assess_free_energy_gap(
    instance: Instance, budget: SimulationBudget, rng: np.random.Generator
) -> Iterator[Evidence]:
    model = instance.model
    try:
        log_z = solve_law(instance.law, max_cost=budget.max_cost).log_z
        log_z_at_zero = solve_law(model.law(0.0, instance.h), max_cost=budget.max_cost).log_z
        gap, is_exact = (log_z - log_z_at_zero) / model.n, True
    except IntractableError:
        try:
            gap, is_exact = _integrate_energy(instance, budget, rng) / model.n, False
        except NotMixed as mixing_error:
            yield build_skip_verdict(f"the chains were not shown to mix: {get_mixing_failure_reason(mixing_error)}")
            return
    yield {"free-energy gap": gap}
    method_text = "exactly" if is_exact else "roughly, from the simulated energy"
    conclusion = build_asymptotic_conclusion(
        f"F(β, h) − F(0, h) = {gap:.3g}, {method_text}; it should stay away from 0"
    )
    yield replace(conclusion, evidence="exact" if is_exact else "approximate")


def _integrate_energy(instance: Instance, budget: SimulationBudget, rng: np.random.Generator) -> float:
    """Return log Z(β) − log Z(0) to within a few per cent, by thermodynamic integration of E[sᵀJs/2]."""
    model, energies = instance.model, []
    for node in _GAUSS_NODES:
        law = model.law(node * instance.beta, instance.h)
        spins = select_sampler(instance, law, budget, rng, _ENERGY_DRAW_COUNT).draw(_ENERGY_DRAW_COUNT, rng)
        energies.append(np.vecdot(spins, compute_local_fields(model, spins)).mean() / 2)
    return float(instance.beta * np.mean(energies))

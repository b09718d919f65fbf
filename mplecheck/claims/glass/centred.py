"""Theorems 1.8, 1.4 and 1.6 on the paper's ensemble: independent centred disorder with an external field.

High and low temperatures are both tested. Small systems are enumerated. Larger ones are drawn by parallel tempering,
which is validated against two exact methods.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from mplecheck import estimation
from mplecheck.checks import Evidence, Series, Settings, at_least, between
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series, build_bound_series
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.framework.tempering import (
    TEMPERING_RATE_CRITERION,
    DisorderRealization,
    ReplicatesByDisorder,
    build_tempering_simulation,
    check_tempering_rate,
    plan_tempering_simulations,
    pool_by_size,
    summarize_convergence,
)
from mplecheck.claims.glass import ASSUMPTION_1_3, H, build_citation, build_joint_experiment
from mplecheck.model import families
from mplecheck.simulation import RandomInstanceSource, Replicates, Simulation, build_planted_sk_simulation
from mplecheck.simulation.sources import ModelFamily, build_instance
from mplecheck.stats import proportion, quantile, ratio

_ENSEMBLES: dict[str, ModelFamily] = {"SK": families.sk, "diluted": families.diluted_sk}
_GRAPH_DESCRIPTIONS = {"SK": "the complete graph", "diluted": "G(N, log²N/N)"}
_HIGH_TEMPERATURE_BETA, _LOW_TEMPERATURE_BETA = 0.7, 1.5
_MAX_N_BY_PROFILE = (256, 512, 1024)
_THEOREM_ID = "glass.joint-consistency"
_VALIDATION_IDS = [f"{_THEOREM_ID}.centred[against enumeration]", f"{_THEOREM_ID}.centred[against planting]"]
_SIZES_NOTE = "N from 64 to 256 at quick, 512 at standard and 1,024 at deep"


class _Point(NamedTuple):
    """A plan key. Its repr is part of the batch keys, so renaming the class or a field changes the seeds."""

    ensemble: str
    beta: float

    def __str__(self) -> str:
        return f"{self.ensemble}, β = {self.beta}"


_POINTS = [_Point(*point) for point in product(_ENSEMBLES, (_HIGH_TEMPERATURE_BETA, _LOW_TEMPERATURE_BETA))]


def _plan_point_simulations(point: _Point, settings: Settings) -> dict[DisorderRealization, Simulation]:
    return plan_tempering_simulations(
        point.ensemble, _ENSEMBLES[point.ensemble], point.beta, H, settings, max_n_by_profile=_MAX_N_BY_PROFILE
    )


_MAX_ERROR = 1.5


def _plan_enumerated_simulations(settings: Settings) -> dict[tuple[_Point, int], Simulation]:
    sizes = settings.select_by_profile((4, 14), (4, 10, 16), (4, 10, 16, 22))
    # The probability grows fivefold, and 160 samples per setting estimate that ratio within a factor of 2.5.
    replicate_count = settings.select_by_profile(160, 1200, 10_000)
    return {
        (point, n): build_joint_experiment(
            RandomInstanceSource(_ENSEMBLES[point.ensemble], n), point.beta
        ).to_simulation(replicate_count, cost=500)
        for point, n in product(_POINTS, sizes)
    }


@claim(
    f"{_THEOREM_ID}.centred[enumerated]",
    kind="measurement",
    title="On exact samples of small systems, does the estimate close in?",
    **build_citation("Theorem 1.8, for unit variance"),
    hypotheses="Gaussian disorder, drawn anew for each exact sample, on the complete graph and on G(N, log²N/N), at "
    "h = 0.3 and β = 0.7 and 1.5. N is at most 14 at quick, 16 at standard and 22 at deep.",
    related=[_THEOREM_ID],
    simulate=_plan_enumerated_simulations,
)
def check_enumerated_error_decay(draws: Mapping[tuple[_Point, int], Replicates], alpha: float) -> Iterator[Evidence]:
    """These sizes are too small for a rate, as the MPLE is often missing. Is an estimate within 1.5 of the truth
    likelier at the largest N than at N = 4, in all four settings together?
    """
    is_accurate = {key: replicates.distances <= _MAX_ERROR for key, replicates in draws.items()}
    sizes = sorted({n for _, n in draws})
    # The four settings have different probabilities, so an interval on their pooled count is conservative.
    min_n_indicators, max_n_indicators = (
        np.concatenate([is_accurate[point, n] for point in _POINTS]) for n in (sizes[0], sizes[-1])
    )
    yield at_least(
        "growth of that chance",
        ratio(proportion(max_n_indicators, alpha / 2), proportion(min_n_indicators, alpha / 2)),
        1,
    )
    for point in _POINTS:
        probabilities = {n: proportion(is_accurate[point, n], PLOT_BAND_ALPHA) for n in sizes}
        yield build_band_series(str(point), "N", f"P(error ≤ {_MAX_ERROR})", probabilities)
        yield {f"share with an MPLE at the largest N, {point}": draws[point, sizes[-1]].exists.mean()}


rate_claims = [
    claim(
        f"{_THEOREM_ID}.centred[{point.ensemble}, beta={point.beta}]",
        kind="measurement",
        title=f"Does the rate hold for centred disorder in a field ({point})?",
        statement=f"The joint MPLE on the theorem's own ensemble. {TEMPERING_RATE_CRITERION}",
        **build_citation("Theorem 1.8, for unit variance"),
        hypotheses=f"{ASSUMPTION_1_3} Gaussian disorder on {_GRAPH_DESCRIPTIONS[point.ensemble]} at (β, h) = "
        f"({point.beta}, {H}), sampled by parallel tempering, with {_SIZES_NOTE}.",
        maths=r"\|(\hat\beta - \beta_0, \hat h - h_0)\|_2 = O_p(N^{-1/2})",
        related=[_THEOREM_ID, *_VALIDATION_IDS],
        simulate=partial(_plan_point_simulations, point),
    )(check_tempering_rate)
    for point in _POINTS
]


def _plan_all_simulations(settings: Settings) -> dict[tuple[_Point, DisorderRealization], Simulation]:
    return {
        (point, disorder): simulation
        for point in _POINTS
        for disorder, simulation in _plan_point_simulations(point, settings).items()
    }


def _select_point_draws(
    point: _Point, draws: Mapping[tuple[_Point, DisorderRealization], Replicates]
) -> ReplicatesByDisorder:
    return {disorder: replicates for (draw_point, disorder), replicates in draws.items() if draw_point == point}


_MIN_GAP = 0.15


@claim(
    "glass.free-energy-gap.centred",
    kind="measurement",
    title="Does the free energy stay far from flat as N grows?",
    **build_citation("Theorem 1.4, repaired"),
    hypotheses=f"{ASSUMPTION_1_3} The draws of {_THEOREM_ID}.centred, SK and diluted, with {_SIZES_NOTE}.",
    maths=r"F_N(1.5, h) - F_N(0, h) \ge 0.7\,\partial_\beta F_N(0, h) + 0.8\,\partial_\beta F_N(0.7, h)",
    related=["glass.free-energy-gap", *_VALIDATION_IDS],
    simulate=_plan_all_simulations,
)
def check_free_energy_gap(
    draws: Mapping[tuple[_Point, DisorderRealization], Replicates], _: float
) -> Iterator[Evidence]:
    """The free energy is convex in β, and its slope is the mean energy, so draws at β = 0.7 bound the gap at 1.5 from
    below. Is that bound above 0.15 for every draw of the disorder?
    """
    for ensemble, family in _ENSEMBLES.items():
        bounds: dict[int, list[float]] = {}
        for disorder, replicates in _select_point_draws(_Point(ensemble, _HIGH_TEMPERATURE_BETA), draws).items():
            # At β = 0 the spins are independent, with mean tanh h.
            slope_at_zero = (
                math.tanh(H) ** 2 * build_instance(family, disorder.n, disorder.seed).couplings.sum() / (2 * disorder.n)
            )
            bounds.setdefault(disorder.n, []).append(
                _HIGH_TEMPERATURE_BETA * slope_at_zero
                + (_LOW_TEMPERATURE_BETA - _HIGH_TEMPERATURE_BETA) * replicates.measured["energy"].mean()
            )
        min_bounds = [min(values) for values in bounds.values()]
        yield at_least(f"least bound on the gap, {ensemble}", min_bounds, _MIN_GAP)
        series = Series(
            name=ensemble, x_label="N", y_label="least bound on the gap", x=list(bounds), y=min_bounds, log="x"
        )
        yield series
    yield build_bound_series(series, "criterion", _MIN_GAP, "above")
    yield from summarize_convergence(draws.values())


@claim(
    "glass.hessian-positivity.centred",
    kind="measurement",
    title="Does T̃ stay away from zero as N grows?",
    **build_citation("Theorem 1.6, repaired"),
    hypotheses=f"{ASSUMPTION_1_3} The draws of {_THEOREM_ID}.centred, SK and diluted, with {_SIZES_NOTE}.",
    maths=r"\tilde T_N(\tau) = \Omega_p(1)",
    related=["glass.hessian-positivity", *_VALIDATION_IDS],
    simulate=_plan_all_simulations,
)
def check_hessian_positivity(
    draws: Mapping[tuple[_Point, DisorderRealization], Replicates], _: float
) -> Iterator[Evidence]:
    """The theorem bounds T̃ on every configuration, and is used on the sample, where it is measured here. Is its
    lowest tenth at the largest N at least two thirds of what it is at N = 64?
    """
    for point in _POINTS:
        field_variances = {
            n: replicates.measured["spread"]
            for n, replicates in pool_by_size(_select_point_draws(point, draws)).items()
        }
        lower_deciles = {n: quantile(values, 0.1, PLOT_BAND_ALPHA) for n, values in field_variances.items()}
        decile_ratio = lower_deciles[max(lower_deciles)].estimate / lower_deciles[min(lower_deciles)].estimate
        yield at_least(f"change in the lowest tenth of T̃, {point}", decile_ratio, 2 / 3)
        yield {f"least T̃ at the largest N, {point}": field_variances[max(field_variances)].min()}
        yield build_band_series(str(point), "N", "0.1 quantile of T̃", lower_deciles, "xy")
    yield from summarize_convergence(draws.values())


_ENUMERATED_DISORDER = DisorderRealization(n=14, seed=0)
_TOLERANCE = 0.05


def _plan_enumeration_comparison(settings: Settings) -> dict[str, Simulation]:
    # The variance of a proportion is maximal at 1/2.
    row_count = compute_replicate_count(
        0.5 - _TOLERANCE, true_probability=0.5, alpha=settings.alpha / (2 * len(_ENSEMBLES))
    )
    return {
        name: build_tempering_simulation(name, family, _ENUMERATED_DISORDER, _LOW_TEMPERATURE_BETA, H, row_count)
        for name, family in _ENSEMBLES.items()
    }


@claim(
    _VALIDATION_IDS[0],
    kind="measurement",
    title="Does tempering agree with enumeration?",
    **build_citation("Evidence for the draws of Theorem 1.8"),
    hypotheses="One draw of SK and one of diluted SK, with N = 14, at (β, h) = (1.5, 0.3).",
    simulate=_plan_enumeration_comparison,
)
def check_against_enumeration(draws: Mapping[str, Replicates], alpha: float) -> Iterator[Evidence]:
    """The chances that the MPLE exists, and that the energy exceeds its mean, are summed over all states. Are those
    from tempering within 0.05 of them?
    """
    for name, replicates in draws.items():
        case = Case(
            build_instance(_ENSEMBLES[name], _ENUMERATED_DISORDER.n, _ENUMERATED_DISORDER.seed),
            _LOW_TEMPERATURE_BETA,
            H,
        )
        energies = (case.states * case.fields).mean(axis=1) / 2
        mean_energy = case.mean(energies)
        events = {
            "the MPLE exists": (replicates.exists, estimation.fit_each(case.model, case.states).exists),
            "the energy exceeds its mean": (replicates.measured["energy"] > mean_energy, energies > mean_energy),
        }
        for event, (sample_indicators, state_indicators) in events.items():
            expected = case.mean(state_indicators)
            observed = proportion(sample_indicators, alpha / (len(events) * len(draws)))
            yield between(f"P({event}), {name}", observed, expected - _TOLERANCE, expected + _TOLERANCE)
            yield {f"P({event}), {name}, exactly": expected}
    yield from summarize_convergence(draws.values())


_PLANTED_KEY = "planted"


def _plan_planting_comparison(settings: Settings) -> dict[DisorderRealization | str, Simulation]:
    n, disorder_count = settings.select_by_profile((100, 2), (256, 4), (512, 8))
    # 3,000 tempering rows and 20,000 planted rows estimate the ratio within 12%.
    plan: dict[DisorderRealization | str, Simulation] = {
        _PLANTED_KEY: build_planted_sk_simulation(_HIGH_TEMPERATURE_BETA, 0.0, n, 20_000)
    }
    for disorder in (DisorderRealization(n, seed) for seed in range(disorder_count)):
        plan[disorder] = build_tempering_simulation(
            "SK", families.sk, disorder, _HIGH_TEMPERATURE_BETA, 0.0, 3000 // disorder_count
        )
    return plan


@claim(
    _VALIDATION_IDS[1],
    kind="measurement",
    title="Does tempering agree with planting?",
    **build_citation("Evidence for the draws of Theorem 1.8"),
    hypotheses="Gaussian SK at (β, h) = (0.7, 0), where the centred and the planted ensembles are contiguous, with "
    "N = 100 at quick, 256 at standard and 512 at deep.",
    related=[_THEOREM_ID],
    simulate=_plan_planting_comparison,
)
def check_against_planting(draws: Mapping[DisorderRealization | str, Replicates], alpha: float) -> Iterator[Evidence]:
    """Is the median error on tempered draws between 0.8 and 1.25 times that on exact planted samples?"""
    runs = [replicates for disorder, replicates in draws.items() if disorder != _PLANTED_KEY]
    tempering_median = quantile(Replicates.join(runs).distances, 0.5, alpha / 2)
    planting_median = quantile(draws[_PLANTED_KEY].distances, 0.5, alpha / 2)
    yield between("ratio of the median errors", ratio(tempering_median, planting_median), 0.8, 1.25)
    yield from summarize_convergence(runs)

"""Measurements beyond the scope of the paper's theorems."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mplecheck import estimation
from mplecheck.checks import Evidence, Settings, at_least, at_most
from mplecheck.checks.rates import ERROR_QUANTILE_LEVEL, PLOT_BAND_ALPHA, build_band_series
from mplecheck.claims.framework.criteria import ReplicatesBySize, compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import LADDER_HYPOTHESES, build_beta_experiment, build_citation, build_ladder
from mplecheck.model import Array, Model, families
from mplecheck.simulation import (
    Columns,
    DetailLevel,
    Experiment,
    FixedInstanceSource,
    PlantedSource,
    Replicates,
    Simulation,
)
from mplecheck.stats import proportion, quantile, ratio

_BETA = 0.5
_N = 1000


def _plan_width_simulations(settings: Settings) -> dict[int, Simulation]:
    # 1,000 replicates estimate the ratio within 55%, and its bound is twice its true value.
    replicate_count = settings.select_by_profile(1000, 10_000, 40_000)
    return {
        k: build_beta_experiment(FixedInstanceSource(partial(build_ladder, k=k), _N), _BETA).to_simulation(
            replicate_count
        )
        for k in range(2, 9)
    }


@claim(
    "truncated.error-against-k",
    kind="measurement",
    title="What does freezing spins cost?",
    **build_citation("Beyond Theorem 2"),
    hypotheses="n = 1,000 and β = 0.5, on a ferromagnetic ladder with fixed monotone k-clauses.",
    simulate=_plan_width_simulations,
)
def check_error_against_k(draws: Mapping[int, Replicates], alpha: float) -> Iterator[Evidence]:
    """The error against the width of the clauses. Is it at k = 2 at most twice what it is at k = 8?"""
    min_width_error, max_width_error = (
        quantile(draws[k].distances, ERROR_QUANTILE_LEVEL, alpha / 2) for k in (min(draws), max(draws))
    )
    yield at_most("ratio of the errors", ratio(min_width_error, max_width_error), 2)
    quantiles = {
        k: quantile(math.sqrt(_N) * replicates.distances, ERROR_QUANTILE_LEVEL, PLOT_BAND_ALPHA)
        for k, replicates in draws.items()
    }
    yield build_band_series(f"n = {_N:,}", "k", f"{ERROR_QUANTILE_LEVEL} quantile of √n·|error|", quantiles)
    yield {f"share of frozen spins at k = {k}": replicates.frozen.mean() for k, replicates in draws.items()}


def _plan_coverage_simulations(settings: Settings) -> dict[int, Simulation]:
    replicate_count = compute_replicate_count(
        0.9, true_probability=0.945, alpha=settings.alpha
    ) * settings.select_by_profile(1, 4, 10)
    return {
        n: build_beta_experiment(FixedInstanceSource(build_ladder, n), _BETA, DetailLevel.COVERAGE).to_simulation(
            replicate_count
        )
        for n in (20, 40, 80, 160, 320)
    }


@claim(
    "truncated.coverage-against-n",
    kind="measurement",
    title="How soon can the intervals be trusted?",
    **build_citation("Beyond Theorem 2 (model-derived)"),
    hypotheses=LADDER_HYPOTHESES,
    related=["truncated.interval-coverage"],
    simulate=_plan_coverage_simulations,
)
def check_coverage_against_n(draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    """Coverage at small n, a missing interval counting as a miss. Do the score intervals cover 90% by n = 320?"""
    outcomes = {n: replicates["beta"] for n, replicates in draws.items()}
    yield at_least("coverage at n = 320", proportion(outcomes[320].is_covered(), alpha), 0.9)
    covered_by_method = {
        "score": {n: beta_outcomes.is_covered() for n, beta_outcomes in outcomes.items()},
        "sandwich": {
            n: beta_outcomes.is_covered_by_wald(beta_outcomes.standard_error) for n, beta_outcomes in outcomes.items()
        },
        "inverse Hessian": {
            n: beta_outcomes.is_covered_by_wald(beta_outcomes.naive_error) for n, beta_outcomes in outcomes.items()
        },
    }
    for name, covered_by_size in covered_by_method.items():
        coverages = {n: proportion(is_covered, PLOT_BAND_ALPHA) for n, is_covered in covered_by_size.items()}
        series = build_band_series(name, "n", "coverage of 95% intervals", coverages, "x")
        yield series
    yield series.guide("nominal", 0.95)


class _Setting(NamedTuple):
    """A plan key. Its repr is part of the batch keys, so renaming the class or a field changes the seeds."""

    beta: float
    degree: int
    n: int


def _measure_descent_error(experiment: Experiment, model: Model, spins: Array) -> Columns:
    estimates = np.array([estimation.run_projected_descent(model, row, bound=2.0).beta for row in spins])
    return {"error of the output": estimates - experiment.true_parameters["beta"]}


def _draw_regular_model(degree: int, n: int, rng: np.random.Generator) -> Model:
    return Model(families.bounded_degree(n, degree, rng=rng) / degree)


def _plan_early_stopping_simulations(settings: Settings) -> dict[_Setting, Simulation]:
    sizes = (4000, 16_000)[: settings.select_by_profile(1, 2, 2)]
    replicate_count = compute_replicate_count(
        0.5, true_probability=0.999, alpha=settings.alpha
    ) * settings.select_by_profile(1, 4, 20)
    grid_points = [_Setting(0.0, 2, sizes[0])] + [_Setting(_BETA, degree, n) for n in sizes for degree in (2, 8, 32)]
    return {
        setting: build_beta_experiment(
            PlantedSource(partial(_draw_regular_model, setting.degree), setting.n),
            setting.beta,
            DetailLevel.COVERAGE,
            [_measure_descent_error],
        ).to_simulation(replicate_count, cost=2 * setting.degree)
        for setting in grid_points
    }


@claim(
    "truncated.early-stopping-bias",
    kind="measurement",
    title="How far short of the MPLE does Algorithm 1 stop?",
    **build_citation("Beyond Algorithm 1"),
    hypotheses="β = 0.5 or 0 and B = 2, with planted signs on nearly regular graphs, and no formula.",
    simulate=_plan_early_stopping_simulations,
)
def check_early_stopping_bias(draws: Mapping[_Setting, Replicates], alpha: float) -> Iterator[Evidence]:
    """The MPLE less the output of Algorithm 1, in standard errors. The gap grows with Δ and does not shrink with n.
    Is its median above one standard error at Δ = 8 and n = 4,000?
    """
    standardized_gaps = {
        setting: (replicates["beta"].error - replicates.measured["error of the output"])
        / replicates["beta"].standard_error
        for setting, replicates in draws.items()
    }
    yield at_least("median gap", quantile(standardized_gaps[_Setting(_BETA, 8, 4000)], 0.5, alpha), 1)
    yield {
        f"mean gap at β = {setting.beta}, Δ = {setting.degree}, n = {setting.n:,}": gap.mean()
        for setting, gap in standardized_gaps.items()
    }
    for n in sorted({setting.n for setting in standardized_gaps}):
        medians = {
            setting.degree: quantile(gap, 0.5, PLOT_BAND_ALPHA)
            for setting, gap in standardized_gaps.items()
            if setting.n == n and setting.beta == _BETA
        }
        yield build_band_series(f"n = {n:,}", "Δ", "median gap, in standard errors", medians, "x")

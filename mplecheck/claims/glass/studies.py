"""Measurements of the joint MPLE beyond the scope of the theorems."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

from mplecheck.checks import Evidence, Settings, at_least, at_most
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import build_citation, build_diluted_graph, build_joint_experiment, build_normalized_model
from mplecheck.model import Model, families
from mplecheck.simulation import FixedInstanceSource, PlantedSource, Replicates, Simulation, build_planted_sk_simulation
from mplecheck.stats import proportion, quantile

_N = 500
_BETAS = (0.25, 0.5, 1.0, 1.5, 2.0)
_EXTERNAL_FIELDS = (0.0, 0.5, 1.0)


class _Point(NamedTuple):
    """A plan key. Its repr is part of the batch keys, so renaming the class or a field changes the seeds."""

    beta: float
    h: float


def _plan_grid_simulations(
    build_simulation: Callable[[_Point, int], Simulation], settings: Settings
) -> dict[_Point, Simulation]:
    points = [_Point(*point) for point in product(_BETAS, _EXTERNAL_FIELDS)]
    # The worst case is (β, h) = (0.25, 0), where over 85% of the errors are below the bound.
    replicate_count = compute_replicate_count(0.5, true_probability=0.85, alpha=settings.alpha / len(points))
    return {point: build_simulation(point, replicate_count * settings.select_by_profile(1, 4, 40)) for point in points}


def _build_sk_simulation(point: _Point, replicate_count: int) -> Simulation:
    return build_planted_sk_simulation(point.beta, point.h, _N, replicate_count)


def _build_diluted_template(n: int) -> Model:
    return build_normalized_model(build_diluted_graph(n))


def _build_diluted_sk_simulation(point: _Point, replicate_count: int) -> Simulation:
    return build_joint_experiment(PlantedSource(_build_diluted_template, _N), point.beta, point.h).to_simulation(
        replicate_count, cost=20
    )


@claim(
    "glass.error-against-temperature",
    kind="measurement",
    title="How does the error grow as it gets colder?",
    **build_citation("Beyond Theorem 1.1"),
    hypotheses="Exact samples of planted SK with N = 500. They follow Theorem 1.1 everywhere, but stand in for centred "
    "disorder only at h = 0 and β < 1.",
    related=["glass.mple-consistency"],
    simulate=partial(_plan_grid_simulations, _build_sk_simulation),
)
def check_error_against_temperature(draws: Mapping[_Point, Replicates], alpha: float) -> Iterator[Evidence]:
    """The joint error over (β, h), low temperatures included. Is its median always below half of ‖(β, h)‖?"""
    for point, replicates in draws.items():
        median = quantile(replicates.distances, 0.5, alpha / len(draws))
        yield at_most(f"median error at ({point.beta}, {point.h})", median, math.hypot(*point) / 2)
    for h in _EXTERNAL_FIELDS:
        medians = {
            beta: quantile(math.sqrt(_N) * draws[_Point(beta, h)].distances, 0.5, PLOT_BAND_ALPHA) for beta in _BETAS
        }
        yield build_band_series(f"h = {h}", "β", "median of √N·‖error‖", medians, "y")


check_error_against_temperature.add_variant(
    "[diluted]",
    title="And on a diluted graph?",
    hypotheses="Exact samples with planted ±1 disorder on G(N, log²N/N), N = 500. Planted couplings are not centred.",
    simulate=partial(_plan_grid_simulations, _build_diluted_sk_simulation),
)

_SIZES = (8, 16, 32, 64, 128, 256, 512)
_FAMILIES: dict[str, Callable[[int, int], Simulation]] = {
    "planted SK at (0.8, 0.2)": partial(build_planted_sk_simulation, 0.8, 0.2),
    "planted SK at (2, 0.2)": partial(build_planted_sk_simulation, 2.0, 0.2),
    "ring at (0.5, 0.2)": lambda n, replicate_count: build_joint_experiment(
        FixedInstanceSource(families.ring, n), 0.5, 0.2
    ).to_simulation(replicate_count),
}
_TESTED_SIZE = 128


def _plan_existence_simulations(settings: Settings) -> dict[tuple[str, int], Simulation]:
    replicate_count = compute_replicate_count(
        0.5, true_probability=0.7, alpha=settings.alpha / len(_FAMILIES)
    ) * settings.select_by_profile(1, 10, 100)
    return {
        (name, n): build_simulation(n, replicate_count) for name, build_simulation in _FAMILIES.items() for n in _SIZES
    }


@claim(
    "glass.existence-against-n",
    kind="measurement",
    title="How soon does the joint MPLE exist?",
    **build_citation("Beyond Theorem 1.1"),
    hypotheses="Exact samples, with N from 8 to 512.",
    related=["glass.mple-consistency"],
    simulate=_plan_existence_simulations,
)
def check_existence_against_n(draws: Mapping[tuple[str, int], Replicates], alpha: float) -> Iterator[Evidence]:
    """How large N must be before the joint MPLE exists. Does it exist more often than not by N = 128?"""
    for name in _FAMILIES:
        exists_by_size = {n: draws[name, n].exists for n in _SIZES}
        yield at_least(name, proportion(exists_by_size[_TESTED_SIZE], alpha / len(_FAMILIES)), 0.5)
        yield build_band_series(
            name,
            "N",
            "P(the MPLE exists)",
            {n: proportion(exists, PLOT_BAND_ALPHA) for n, exists in exists_by_size.items()},
            "x",
        )

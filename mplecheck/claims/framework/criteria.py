"""Finite-sample criteria for asymptotic statements, and the replicate counts needed to decide them."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from mplecheck.checks import Evidence, Series, Settings, at_least, between
from mplecheck.checks.rates import MAX_INCONCLUSIVE_PROBABILITY, RateCriterion
from mplecheck.model import Array
from mplecheck.simulation import Experiment, Replicates, Simulation
from mplecheck.stats import proportion
from mplecheck.stats.intervals import compute_quantile_ranks

ReplicatesBySize = Mapping[int, Replicates]

_SIZE_RATIO = 100
# With this half-width, the interval for the exponent of a √n rate lies within 0.05 of −1/2 in all but a few runs in
# 1,000.
_MAIN_THEOREM_MAX_HALF_WIDTH = 0.035
_MIN_COVERAGE, _MAX_COVERAGE = 0.93, 0.97
_MIN_TRUE_COVERAGE = 0.947
_PARAMETER_SYMBOLS = {"beta": "β", "h": "h"}


@cache
def compute_replicate_count(threshold: float, *, true_probability: float, alpha: float) -> int:
    """Return the replicate count needed to show, at level `alpha`, that a probability exceeds `threshold`.

    If that probability is at least `true_probability`, the test is inconclusive with probability at most `UNDECIDED`.
    The count also shows that the `threshold` quantile is below a bound, if a fraction `true_probability` of values is.

    >>> compute_replicate_count(0.5, true_probability=1.0, alpha=1e-9)
    40
    """
    replicate_count = 10
    while True:
        _, required_success_count = compute_quantile_ranks(replicate_count, threshold, alpha)
        if (
            required_success_count <= replicate_count
            and bdtr(required_success_count - 1, replicate_count, true_probability) <= MAX_INCONCLUSIVE_PROBABILITY
        ):
            return replicate_count
        # Increments of about 5%, in multiples of 10, limit the iteration count.
        replicate_count += 10 * max(1, replicate_count // 200)


def plan_rate_simulations(
    build_simulation: Callable[[int, int], Simulation], min_n: int, settings: Settings, *, is_main_theorem: bool = False
) -> dict[int, Simulation]:
    """Return ``build_simulation(n, replicate_count)`` by n, for n from `min_n` to 100 × `min_n`."""
    is_precise = is_main_theorem and settings.profile != "quick"
    max_half_width = _MAIN_THEOREM_MAX_HALF_WIDTH if is_precise else math.inf
    replicate_counts = RateCriterion.from_profile(settings.profile).plan_replicate_counts(
        min_n, _SIZE_RATIO * min_n, settings.alpha, max_half_width
    )
    return {n: build_simulation(n, replicate_count) for n, replicate_count in replicate_counts.items()}


def build_rate_planner(
    build_experiment: Callable[[int], Experiment],
    min_n_by_profile: tuple[int, int, int],
    *,
    is_main_theorem: bool = False,
    cost: float = 1.0,
) -> Callable[[Settings], dict[int, Simulation]]:
    """Return a planner for ``build_experiment(n)``, with sizes that start at the profile's `min_n_by_profile`."""

    def build_simulation(n: int, replicate_count: int) -> Simulation:
        return build_experiment(n).to_simulation(replicate_count, cost=cost)

    return lambda settings: plan_rate_simulations(
        build_simulation, settings.select_by_profile(*min_n_by_profile), settings, is_main_theorem=is_main_theorem
    )


def check_consistency(draws: ReplicatesBySize, settings: Settings) -> Iterator[Evidence]:
    """Check that the estimation errors decay as 1/√n, at the tolerance of `settings.profile`."""
    yield from check_error_rate(RateCriterion.from_profile(settings.profile), draws, settings.alpha)


def check_error_rate(rate: RateCriterion, draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    yield from rate.generate_evidence({n: replicates.distances for n, replicates in draws.items()}, alpha)
    largest_n_replicates = draws[max(draws)]
    yield {
        "median error of β at the largest n": np.median(np.nan_to_num(largest_n_replicates["beta"].error, nan=np.inf))
    }
    yield {"share of frozen spins": largest_n_replicates.frozen.mean()}


def build_coverage_planner(
    experiment: Experiment, shared_key: str, cost: float = 1.0
) -> Callable[[Settings], Simulation]:
    def plan_simulation(settings: Settings) -> Simulation:
        # The lower limit needs more replicates, because the variance of a proportion grows with its distance from 1.
        alpha = settings.alpha / len(experiment.estimated_names)
        replicate_count = compute_replicate_count(_MIN_COVERAGE, true_probability=_MIN_TRUE_COVERAGE, alpha=alpha)
        return experiment.to_simulation(replicate_count, shared=shared_key, cost=cost)

    return plan_simulation


def check_score_coverage(
    replicates: Replicates, alpha: float, max_coverage: float = _MAX_COVERAGE
) -> Iterator[Evidence]:
    """Check that the 95% intervals of ``Fit.interval`` have coverage between `_MIN_COVERAGE` and `max_coverage`."""
    covered_by_parameter = {name: outcomes.is_covered() for name, outcomes in replicates.outcomes.items()}
    yield from _compare_coverage(covered_by_parameter, alpha, max_coverage)
    for name, outcomes in replicates.outcomes.items():
        sandwich_coverage = outcomes.is_covered_by_wald(outcomes.standard_error).mean()
        yield {f"coverage of {_PARAMETER_SYMBOLS[name]} by ±1.96 sandwich errors": sandwich_coverage}


def check_inverse_hessian_coverage(replicates: Replicates, alpha: float) -> Iterator[Evidence]:
    """Check the coverage of the inverse-Hessian intervals that logistic regression would report."""
    covered_by_parameter = {
        name: outcomes.is_covered_by_wald(outcomes.naive_error) for name, outcomes in replicates.outcomes.items()
    }
    return _compare_coverage(covered_by_parameter, alpha, _MAX_COVERAGE)


def _compare_coverage(
    covered_by_parameter: Mapping[str, ArrayLike], alpha: float, max_coverage: float
) -> Iterator[Evidence]:
    for name, is_covered in covered_by_parameter.items():
        yield between(
            f"coverage of {_PARAMETER_SYMBOLS[name]}",
            proportion(is_covered, alpha / len(covered_by_parameter)),
            _MIN_COVERAGE,
            max_coverage,
        )


def fit_exponent(x: ArrayLike, y: ArrayLike) -> float:
    """Return the least-squares slope of log `y` on log `x`, for values without sampling error."""
    slope, _ = np.polyfit(np.log(x), np.log(y), deg=1)
    return float(slope)


def check_bounded_away_from_zero(label: str, sizes: Array, upper_bounds: Array) -> Iterator[Evidence]:
    """Check a quantity that is claimed to exceed a constant: its proved `upper_bounds` must not decay with N."""
    yield Series(name=label, x_label="N", y_label="upper bound", x=sizes.tolist(), y=upper_bounds.tolist(), log="xy")
    yield at_least(f"exponent of N in the bound on {label}", fit_exponent(sizes, upper_bounds), 0)

"""Convergence rates as estimated exponents, shared by the claims and the conformance checks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np

from mplecheck.checks.evidence import Evidence, at_most
from mplecheck.checks.records import Series
from mplecheck.model import Array
from mplecheck.stats import Interval, proportion, quantile, ratio
from mplecheck.stats.intervals import compute_quantile_ranks

PLOT_BAND_ALPHA = 0.05
"""The significance level of the bands in plots, which do not affect any verdict."""
ERROR_QUANTILE_LEVEL = 0.75
"""The quantile that measures the size of the errors. Unlike their mean square, it tolerates missing estimates."""
ROOT_N_EXPONENT = -0.5
MAX_INCONCLUSIVE_PROBABILITY = 1e-6
"""Replicate counts are chosen so that a true statement is inconclusive with at most this probability."""

# Each is half the distance from −1/2 to the exponent that the profile must refute: −0.2, −1/3 and −0.4.
_TOLERANCE_BY_PROFILE = {"quick": 0.15, "standard": 1 / 12, "deep": 0.05}
RATE_CRITERION_TEXT = (
    "Criterion: the 0.75 quantile of the error, a missing estimate counting as infinite, falls as a power of n "
    "whose exponent is at most −0.35 at quick, −0.417 at standard and −0.45 at deep; and missing estimates become "
    "rarer as fast."
)

_MISSING_ESTIMATE_ALPHA_FRACTION = 0.1
# Replicates at the smallest n are cheap, so more of them are drawn.
_SMALL_TO_LARGE_REPLICATE_RATIO = 8
_PLOT_REPLICATE_COUNT = 200
_REPLICATE_COUNT_STEP = 50
_STANDARD_NORMAL = NormalDist()


def build_band_series(
    name: str, x_label: str, y_label: str, points: Mapping[Any, Interval], log: Literal["", "x", "y", "xy"] = ""
) -> Series:
    """Return a series of the estimates in `points`, with their intervals as a band."""
    return Series(
        name=name,
        x_label=x_label,
        y_label=y_label,
        x=list(points),
        y=[point.estimate for point in points.values()],
        low=[point.low for point in points.values()],
        high=[point.high for point in points.values()],
        log=log,
    )


def build_bound_series(measured: Series, name: str, y_values: Any, passes: Literal["above", "below"]) -> Series:
    """Return a reference series on the axes of `measured`. `passes` is the side on which a measurement passes."""
    return measured.guide(name, y_values).model_copy(update={"passes": passes})


def estimate_exponent(values: Mapping[int, Array], alpha: float, level: float = ERROR_QUANTILE_LEVEL) -> Interval:
    """Estimate the exponent of x in the `level` quantile of positive `values`, from the minimum x to the maximum.

    >>> errors = {n: np.linspace(0, 1, 1000) / math.sqrt(n) for n in (100, 10_000)}
    >>> print(estimate_exponent(errors, 0.05))
    -0.5 (interval -0.518 to -0.482)
    """
    min_x, max_x = min(values), max(values)
    first_quantile = quantile(values[min_x], level, alpha / 2)
    last_quantile = quantile(values[max_x], level, alpha / 2)
    if first_quantile.high == math.inf:
        # Any decrease from infinity would appear to be a fast rate.
        return Interval(math.nan, -math.inf, math.inf, alpha, first_quantile.size + last_quantile.size)
    quantile_ratio = ratio(last_quantile, first_quantile)
    with np.errstate(divide="ignore"):
        estimate, low, high = np.log([quantile_ratio.estimate, quantile_ratio.low, quantile_ratio.high]) / math.log(
            max_x / min_x
        )
    return Interval(float(estimate), float(low), float(high), alpha, quantile_ratio.size)


@dataclass(frozen=True)
class RateCriterion:
    """The finite criterion for an error of order 1/√n: an exponent of at most −1/2 + ``tolerance``."""

    tolerance: float

    @classmethod
    def from_profile(cls, profile: str) -> Self:
        return cls(_TOLERANCE_BY_PROFILE[profile])

    @property
    def max_exponent(self) -> float:
        return ROOT_N_EXPONENT + self.tolerance

    def plan_replicate_counts(
        self, min_n: int, max_n: int, alpha: float, max_half_width: float = math.inf
    ) -> dict[int, int]:
        """Return the replicate count for `min_n`, for `max_n`, and for an intermediate n that is only plotted.

        With normal errors, a √n rate then holds, and one that is slower by twice the tolerance is refuted, except
        with probability `MAX_INCONCLUSIVE_PROBABILITY`. The half-width of the exponent's interval is at most about
        `max_half_width`.

        >>> RateCriterion.from_profile("quick").plan_replicate_counts(100, 10_000, 1e-9)
        {100: 2800, 1000: 200, 10000: 350}
        """
        log_span = math.log(max_n / min_n)
        alpha_per_size = alpha * (1 - _MISSING_ESTIMATE_ALPHA_FRACTION) / 2
        max_n_replicate_count = _find_min_replicate_count(
            self.tolerance * log_span, max_half_width * log_span, alpha_per_size
        )
        middle_n = round(math.sqrt(min_n * max_n))
        return {min_n: _SMALL_TO_LARGE_REPLICATE_RATIO * max_n_replicate_count, middle_n: _PLOT_REPLICATE_COUNT} | {
            max_n: max_n_replicate_count
        }

    def generate_evidence(self, errors: Mapping[int, Array], alpha: float) -> Iterator[Evidence]:
        """Yield the evidence from `errors`, which maps n to each replicate's |error|, or infinity if it is missing."""
        min_n, max_n = min(errors), max(errors)
        measured_exponent = estimate_exponent(errors, alpha * (1 - _MISSING_ESTIMATE_ALPHA_FRACTION))
        yield at_most("exponent", measured_exponent, self.max_exponent)
        if math.isfinite(measured_exponent.estimate):
            yield f"From n = {min_n:,} to {max_n:,} the error goes as n^{measured_exponent.estimate:.2f}."
        yield from self._compare_missing_fractions(errors, alpha * _MISSING_ESTIMATE_ALPHA_FRACTION)
        yield from self._generate_plot_series(errors)

    def _compare_missing_fractions(self, errors: Mapping[int, Array], alpha: float) -> Iterator[Evidence]:
        min_n, max_n = min(errors), max(errors)
        min_n_fraction = proportion(np.isinf(errors[min_n]), alpha / 2)
        max_n_fraction = proportion(np.isinf(errors[max_n]), alpha / 2)
        yield {"share of missing estimates at the smallest n": min_n_fraction.estimate}
        yield {"share of missing estimates at the largest n": max_n_fraction.estimate}
        # If no estimate is missing at max_n, the fraction cannot decrease further.
        if max_n_fraction.estimate > 0:
            label = "share of missing estimates at the largest n, over that at the smallest"
            yield at_most(label, ratio(max_n_fraction, min_n_fraction), (max_n / min_n) ** self.max_exponent)

    def _generate_plot_series(self, errors: Mapping[int, Array]) -> Iterator[Evidence]:
        points = {n: quantile(errors[n], ERROR_QUANTILE_LEVEL, PLOT_BAND_ALPHA) for n in sorted(errors)}
        measured_series = build_band_series(
            "measured", "n", f"{ERROR_QUANTILE_LEVEL} quantile of |error|", points, "xy"
        )
        yield measured_series
        first_y = measured_series.y[0]
        if 0 < first_y < math.inf:
            size_ratios = np.array(measured_series.x) / measured_series.x[0]
            yield measured_series.guide("1/√n", first_y * size_ratios**ROOT_N_EXPONENT)
            yield build_bound_series(
                measured_series, f"exponent {self.max_exponent:.3g}", first_y * size_ratios**self.max_exponent, "below"
            )


@cache
def _find_min_replicate_count(max_log_error: float, max_half_width: float, alpha: float) -> int:
    """Return the replicate count at the largest n that bounds the error of the log quantile ratio.

    The interval's half-width is at most `max_half_width`. With the sampling error, it is at most `max_log_error`.
    """
    replicate_count = _REPLICATE_COUNT_STEP
    while True:
        precisions = [
            _LogQuantilePrecision.from_sample_size(sample_size, alpha)
            for sample_size in (replicate_count, _SMALL_TO_LARGE_REPLICATE_RATIO * replicate_count)
        ]
        half_width = sum(precision.half_width for precision in precisions)
        standard_deviation = math.hypot(*(precision.standard_deviation for precision in precisions))
        if (
            half_width <= max_half_width
            and half_width + _STANDARD_NORMAL.inv_cdf(1 - MAX_INCONCLUSIVE_PROBABILITY) * standard_deviation
            <= max_log_error
        ):
            return replicate_count
        # Steps of 5% keep the search short for large counts.
        replicate_count += max(
            _REPLICATE_COUNT_STEP, replicate_count // (20 * _REPLICATE_COUNT_STEP) * _REPLICATE_COUNT_STEP
        )


@dataclass(frozen=True)
class _LogQuantilePrecision:
    """The precision of the logarithm of a sample quantile, for normal errors."""

    half_width: float
    """The larger of the distances from the true value to the endpoints of the interval."""
    standard_deviation: float

    @classmethod
    def from_sample_size(cls, sample_size: int, alpha: float) -> Self:
        def compute_half_normal_quantile(level: float) -> float:
            return _STANDARD_NORMAL.inv_cdf((1 + level) / 2)

        true_quantile = compute_half_normal_quantile(ERROR_QUANTILE_LEVEL)
        standard_deviation = math.sqrt(ERROR_QUANTILE_LEVEL * (1 - ERROR_QUANTILE_LEVEL) / sample_size) / (
            2 * _STANDARD_NORMAL.pdf(true_quantile) * true_quantile
        )
        low_rank, high_rank = compute_quantile_ranks(sample_size, ERROR_QUANTILE_LEVEL, alpha)
        if low_rank < 1 or high_rank > sample_size:
            return cls(math.inf, standard_deviation)
        lower_width = math.log(true_quantile / compute_half_normal_quantile(low_rank / (sample_size + 1)))
        upper_width = math.log(compute_half_normal_quantile(high_rank / (sample_size + 1)) / true_quantile)
        return cls(max(lower_width, upper_width), standard_deviation)

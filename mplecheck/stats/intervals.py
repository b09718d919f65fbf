"""Two-sided confidence intervals from independent draws. None relies on a normal approximation."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.optimize import brentq

from mplecheck.errors import InputError
from mplecheck.model import Array

# Betting fractions, all below 1 so that the test martingale stays positive.
_BET_FRACTIONS = 0.95 * 0.6 ** np.arange(12)
_MIN_NULL_MEAN = 1e-12
_RANGE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Interval:
    """An estimate, and a confidence interval that excludes the true value with probability at most ``alpha``.

    Attributes
    ----------
    estimate, low, high : float
    alpha : float
        The noncoverage probability, which counts against the check's significance level.
    size : int
        The number of draws.
    is_probability : bool
        Whether the true value lies in [0, 1], so that a bound near 1 is tightened through its complement.
    """

    estimate: float
    low: float
    high: float
    alpha: float
    size: int
    is_probability: bool = False

    def __str__(self) -> str:
        return f"{self.estimate:.4g} (interval {self.low:.4g} to {self.high:.4g})"


def _validate_level(name: str, level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {level!r}")


def _to_draw_array(values: ArrayLike) -> Array:
    draws = np.asarray(values, float)
    if draws.ndim != 1:
        raise InputError(f"values must contain one number for each independent draw, but have shape {draws.shape}")
    if np.isnan(draws).any():
        raise InputError(
            f"values has NaN in {np.isnan(draws).sum():,} of {len(draws):,} draws; "
            "replace them, for instance with np.nan_to_num"
        )
    return draws


def proportion(successes: ArrayLike, alpha: float, trials: int | None = None) -> Interval:
    """Return the Clopper–Pearson interval for the probability of an event.

    Parameters
    ----------
    successes : array of bool, or int
        Whether the event occurred in each independent draw, or with ``trials`` the number of occurrences.
    alpha : float
        The maximum noncoverage probability.
    trials : int, optional
        The number of draws, where ``successes`` is a count.

    Returns
    -------
    Interval

    Examples
    --------
    >>> print(proportion(0, 0.05, trials=100))
    0 (interval 0 to 0.03622)
    """
    _validate_level("alpha", alpha)
    outcomes = np.asarray(successes)
    if trials is None:
        if not np.isin(outcomes, (0, 1)).all():
            raise InputError(
                "successes must be true or false for each draw, or a count together with trials, "
                f"but contains {outcomes[~np.isin(outcomes, (0, 1))][0]}"
            )
        trials = outcomes.size
    success_count, trials = int(outcomes.sum()), int(trials)
    if not 0 <= success_count <= trials:
        raise InputError(
            f"successes must lie between 0 and trials, but got {success_count} successes in {trials} trials"
        )
    low = special.betaincinv(success_count, trials - success_count + 1, alpha / 2) if success_count else 0.0
    high = special.betainccinv(success_count + 1, trials - success_count, alpha / 2) if success_count < trials else 1.0
    estimate = success_count / trials if trials else math.nan
    return Interval(estimate, float(low), float(high), alpha, trials, is_probability=True)


def compute_quantile_ranks(size: int, level: float, alpha: float) -> tuple[int, int]:
    """Return the 1-based ranks of the order statistics that enclose quantile ``level``. 0 and ``size`` + 1 mean ±∞."""
    counts = np.arange(size + 1)
    lower_rank = np.count_nonzero(special.bdtr(counts, size, level) <= alpha / 2)
    upper_rank = 1 + np.count_nonzero(special.bdtrc(counts, size, level) > alpha / 2)
    return int(lower_rank), int(upper_rank)


def quantile(values: ArrayLike, level: float, alpha: float) -> Interval:
    """Return an interval for a quantile, between two order statistics.

    Parameters
    ----------
    values : array of float
        Independent draws. Ties and infinities are allowed.
    level : float
        The quantile level: 0.5 is the median.
    alpha : float
        The maximum noncoverage probability.

    Returns
    -------
    Interval
        An endpoint is infinite where there are too few draws to bound it.

    Examples
    --------
    >>> print(quantile(np.arange(1, 101), 0.5, 0.05))
    50 (interval 40 to 61)
    """
    _validate_level("level", level)
    _validate_level("alpha", alpha)
    draws = _to_draw_array(values)
    order_statistics = np.concatenate([[-np.inf], np.sort(draws), [np.inf]])
    lower_rank, upper_rank = compute_quantile_ranks(len(draws), level, alpha)
    estimate_rank = max(1, math.ceil(level * len(draws)))
    return Interval(
        float(order_statistics[estimate_rank]),
        float(order_statistics[lower_rank]),
        float(order_statistics[upper_rank]),
        alpha,
        len(draws),
    )


def bounded_mean(values: ArrayLike, low: float, high: float, alpha: float) -> Interval:
    """Return an interval for the mean of bounded values, narrow when their variance is small.

    It contains each mean at which the e-value of a mixture of constant betting fractions is below 2/α.

    Parameters
    ----------
    values : array of float
        Independent draws.
    low, high : float
        A priori bounds on every possible draw.
    alpha : float
        The maximum noncoverage probability.

    Returns
    -------
    Interval

    Examples
    --------
    >>> print(bounded_mean(np.tile([0.4, 0.6], 500), 0, 1, 0.05))
    0.5 (interval 0.4894 to 0.5106)
    """
    _validate_level("alpha", alpha)
    draws = _to_draw_array(values)
    range_width = high - low
    scaled_draws = (draws - low) / range_width
    if not np.all((scaled_draws >= -_RANGE_TOLERANCE) & (scaled_draws <= 1 + _RANGE_TOLERANCE)):
        raise InputError(f"values must lie in [{low}, {high}], but span [{draws.min()}, {draws.max()}]")
    scaled_draws = scaled_draws.clip(0, 1)
    lower_bound = low + range_width * _find_lower_bound(scaled_draws, alpha / 2)
    upper_bound = high - range_width * _find_lower_bound(1 - scaled_draws, alpha / 2)
    return Interval(float(draws.mean()), lower_bound, upper_bound, alpha, len(draws))


def _compute_log_e_value(values: Array, mean: float) -> float:
    """Return the log e-value for ``values`` in [0, 1] having a mean above the null ``mean``."""
    distinct_values, counts = np.unique(values, return_counts=True)
    relative_deviations = distinct_values / max(mean, _MIN_NULL_MEAN) - 1
    log_e_values = np.log1p(np.outer(_BET_FRACTIONS, relative_deviations)) @ counts
    return float(np.logaddexp.reduce(log_e_values) - math.log(len(_BET_FRACTIONS)))


def _find_lower_bound(values: Array, alpha: float) -> float:
    def compute_rejection_margin(mean: float) -> float:
        return _compute_log_e_value(values, mean) + math.log(alpha)

    if compute_rejection_margin(_MIN_NULL_MEAN) <= 0:
        return 0.0
    return float(brentq(compute_rejection_margin, _MIN_NULL_MEAN, values.mean()))


def bounded_mean_p_value(values: Array, mean: float) -> float:
    """Return the p-value of the two-sided test that ``bounded_mean`` inverts.

    Parameters
    ----------
    values : array of float
        Independent draws in [0, 1].
    mean : float
        Their mean under the null hypothesis.

    Returns
    -------
    float
        A p-value that is valid at every sample size.

    Examples
    --------
    >>> bounded_mean_p_value(np.full(100, 0.9), 0.5) < 1e-9
    True
    """
    upper_log_e_value = _compute_log_e_value(values, mean)
    lower_log_e_value = _compute_log_e_value(1 - values, 1 - mean)
    return min(1.0, 2 * math.exp(-max(upper_log_e_value, lower_log_e_value, 0.0)))


def subgaussian_mean(values: ArrayLike, scale: float, alpha: float) -> Interval:
    """Return an interval for the mean of ``values`` that are known to be subgaussian.

    Parameters
    ----------
    values : array of float
        Independent draws.
    scale : float
        Their subgaussian constant, such as the Lipschitz constant of a function of standard normals.
    alpha : float
        The maximum noncoverage probability.

    Returns
    -------
    Interval

    Examples
    --------
    >>> print(subgaussian_mean(np.zeros(100), 1.0, 0.05))
    0 (interval -0.2716 to 0.2716)
    """
    _validate_level("alpha", alpha)
    draws = _to_draw_array(values)
    mean = float(draws.mean())
    radius = scale * math.sqrt(2 * math.log(2 / alpha) / len(draws))
    return Interval(mean, mean - radius, mean + radius, alpha, len(draws))


def mean_and_error(values: Array) -> tuple[float, float]:
    """Return the mean and its Monte Carlo standard error. They are descriptive, and decide no verdict.

    Parameters
    ----------
    values : array of float
        Independent draws.

    Returns
    -------
    mean, error : float
        NaN where there are too few draws.

    Examples
    --------
    >>> mean_and_error(np.array([1.0, 3.0]))
    (2.0, 1.0)
    """
    if len(values) == 0:
        return math.nan, math.nan
    if len(values) == 1:
        return float(values[0]), math.nan
    return float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values))


def ratio(top: Interval, bottom: Interval) -> Interval:
    """Return an interval for the ratio of two nonnegative quantities.

    Parameters
    ----------
    top, bottom : Interval
        The numerator and the denominator. They need not be independent.

    Returns
    -------
    Interval
        Its ``alpha`` is the sum of theirs.

    Examples
    --------
    >>> print(ratio(Interval(3, 2, 4, 0.01, 50), Interval(2, 1, 4, 0.01, 50)))
    1.5 (interval 0.5 to 4)
    """
    return Interval(
        estimate=_divide_nonnegative(top.estimate, bottom.estimate, indeterminate_value=math.nan),
        low=_divide_nonnegative(top.low, bottom.high, indeterminate_value=0.0),
        high=_divide_nonnegative(top.high, bottom.low, indeterminate_value=math.inf),
        alpha=top.alpha + bottom.alpha,
        size=top.size + bottom.size,
    )


def _divide_nonnegative(numerator: float, denominator: float, indeterminate_value: float) -> float:
    numerator, denominator = max(numerator, 0.0), max(denominator, 0.0)
    if numerator == denominator and numerator in (0, math.inf):
        return indeterminate_value
    return numerator / denominator if denominator else math.inf

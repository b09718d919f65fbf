"""Tests of independent draws against a known law, and of independent values against a known mean.

Except for ``compute_student_p_values``, the p-values are upper bounds that are valid at any sample size. Pearson's χ²
is not: with small cells its tail is wrong by orders of magnitude at the levels used here.
"""

import math

import numpy as np
from scipy import special
from scipy.optimize import minimize_scalar

from mplecheck.model import Array

MIN_T_TEST_SAMPLE_SIZE = 200
"""The minimum number of independent values for a t-test that decides a verdict."""

# The absolute error assumed for probabilities computed in floating point.
_PROBABILITY_TOLERANCE = 1e-14
_TIE_TOLERANCE = 1e-9
# Cells with a smaller expected count are pooled, since each would cost a degree of freedom and add little power.
_MIN_EXPECTED_CELL_COUNT = 5
# Standard errors are inflated by this factor, because the t approximation is inaccurate in the far tail.
_STUDENT_SAFETY_FACTOR = 1.1
_POWER_90_Z_SCORE = 1.28


def binomial_p_values(
    counts: Array | np.integer, trials: Array | int, probabilities: Array | float, slack: float = 0.0
) -> Array:
    """Return exact two-sided p-values, by doubling the smaller tail.

    Parameters
    ----------
    counts : array of int
        Successes.
    trials : int or array of int
        The number of independent trials for each count.
    probabilities : float or array
        The success probability under the null hypothesis.
    slack : float
        The absolute tolerance on ``probabilities``.

    Returns
    -------
    array
        A p-value for each count.

    Examples
    --------
    >>> binomial_p_values(np.array([0, 5]), 10, 0.5).round(4).tolist()
    [0.002, 1.0]
    """
    counts = np.asarray(counts, np.int64)
    tolerance = slack + _PROBABILITY_TOLERANCE
    lower_tail = special.bdtr(counts, trials, np.clip(probabilities - tolerance, 0, 1))
    upper_tail = special.bdtrc(counts - 1, trials, np.clip(probabilities + tolerance, 0, 1))
    return np.asarray(np.minimum(1.0, 2 * np.minimum(lower_tail, upper_tail)))


def goodness_of_fit(counts: Array, probabilities: Array) -> float:
    """Return a p-value for multinomial ``counts``, sensitive to one large deviation and to many small ones.

    It combines an exact binomial test of each cell with the likelihood ratio, whose moment generating function is at
    most that of a gamma variable with one degree for each cell but one (Agrawal, 2020).

    Parameters
    ----------
    counts : array of int
        The number of independent draws in each cell.
    probabilities : array
        The distribution under the null hypothesis.

    Returns
    -------
    float

    Examples
    --------
    >>> goodness_of_fit(np.array([50, 50]), np.array([0.5, 0.5]))
    1.0
    >>> goodness_of_fit(np.array([90, 10]), np.array([0.5, 0.5])) < 1e-9
    True
    """
    trial_count = int(counts.sum())
    cell_p_value = binomial_p_values(counts, trial_count, probabilities).min() * len(counts)
    is_rare = trial_count * probabilities < _MIN_EXPECTED_CELL_COUNT
    observed = np.append(counts[~is_rare], counts[is_rare].sum())
    expected = trial_count * np.append(probabilities[~is_rare], probabilities[is_rare].sum() + _PROBABILITY_TOLERANCE)
    divergence = special.rel_entr(observed, expected).sum()
    cell_count = len(observed) if is_rare.any() else len(observed) - 1
    degrees_of_freedom = max(1, cell_count - 1)
    divergence_ratio = max(float(divergence / degrees_of_freedom), 1.0)
    likelihood_p_value = math.exp(degrees_of_freedom * (1 + math.log(divergence_ratio) - divergence_ratio))
    return float(min(1.0, 2 * cell_p_value, 2 * likelihood_p_value))


def mean_p_value(mean: float, trials: int, values: Array, probabilities: Array) -> float:
    """Return the two-sided Chernoff bound on the probability of a sample mean at least as extreme as ``mean``.

    Parameters
    ----------
    mean : float
        The observed sample mean.
    trials : int
        The number of independent draws.
    values, probabilities : array
        The distribution under the null hypothesis.

    Returns
    -------
    float

    Examples
    --------
    >>> mean_p_value(0.8, 100, np.array([0.0, 1.0]), np.array([0.5, 0.5])) < 1e-8
    True
    """
    values = values[probabilities > 0]
    probabilities = probabilities[probabilities > 0]
    value_range = np.ptp(np.append(values, mean))
    if value_range < _TIE_TOLERANCE * np.abs(values).max(initial=1.0):
        return 1.0
    centered_values = (values - mean) / value_range * np.sign(mean - probabilities @ values)

    def compute_log_mgf(log_tilt: float) -> float:
        exponents = math.exp(log_tilt) * centered_values + np.log(probabilities)
        max_exponent = exponents.max()
        return float(max_exponent + math.log(np.exp(exponents - max_exponent).sum()))

    # Any tilt gives a valid bound, so a coarse minimization loses only a little power.
    min_log_mgf = minimize_scalar(compute_log_mgf, bounds=(-12, 8), method="bounded", options={"xatol": 0.01}).fun
    return min(1.0, 2 * math.exp(min(trials * min_log_mgf, 0.0)))


def sign_test(differences: Array) -> float:
    """Return the sign test's p-value for ``differences`` being symmetric about zero. Ties are excluded.

    Parameters
    ----------
    differences : array
        One for each independent pair.

    Returns
    -------
    float

    Examples
    --------
    >>> round(sign_test(np.array([1.0, 2.0, 0.0, 0.5, 3.0])), 3)
    0.125
    """
    is_positive = differences[np.abs(differences) > _TIE_TOLERANCE] > 0
    return float(binomial_p_values(is_positive.sum(), len(is_positive), 0.5)) if len(is_positive) else 1.0


def compute_symmetry_p_values(differences: Array) -> Array:
    """Return Hoeffding's bound for symmetry about zero of each column of ``differences``, given their magnitudes."""
    differences = np.where(np.abs(differences) > _TIE_TOLERANCE, differences, 0.0)
    sums_of_squares = np.square(differences).sum(axis=0)
    exponent = differences.sum(axis=0) ** 2 / (2 * np.maximum(sums_of_squares, _TIE_TOLERANCE**2))
    return np.asarray(np.minimum(1.0, 2 * np.exp(-exponent)))


def compute_bennett_p_values(totals: Array, variances: Array, term_bounds: Array | float) -> Array:
    """Return two-sided Bennett bounds for ``totals`` of independent zero-mean terms, each within ±``term_bounds``."""
    term_bounds = np.maximum(term_bounds, _TIE_TOLERANCE)
    # In units of `term_bounds`, the bound is a Poisson tail with these means and excesses.
    poisson_means = variances / term_bounds**2 + _PROBABILITY_TOLERANCE
    excesses = np.abs(totals) / term_bounds
    exponent = (poisson_means + excesses) * np.log1p(excesses / poisson_means) - excesses
    return np.asarray(np.minimum(1.0, 2 * np.exp(-exponent)))


def compute_kl_p_values(
    means: Array | np.floating, trial_count: int, expected: Array | float, tolerance: float = 0.0
) -> Array:
    """Return Hoeffding's two-sided bound for ``means`` of independent [0, 1] values at ``expected ± tolerance``."""
    nearest_null_means = np.clip(
        np.clip(means, expected - tolerance, expected + tolerance), _PROBABILITY_TOLERANCE, 1 - _PROBABILITY_TOLERANCE
    )
    divergence = special.rel_entr(means, nearest_null_means) + special.rel_entr(1 - means, 1 - nearest_null_means)
    return np.asarray(np.minimum(1.0, 2 * np.exp(-trial_count * divergence)))


def compute_student_p_values(values: Array, min_variance: Array | float = 0.0) -> Array:
    """Return an approximate, conservative t-test of zero mean for each column of independent ``values``.

    A skewed sample that lacks its rare large values has both a biased mean and too small a variance. So the variance is
    at least ``min_variance``, and the statistic is the smaller of Student's and its skewness correction (Hall, 1992).
    """
    sample_size = len(values)
    if sample_size < MIN_T_TEST_SAMPLE_SIZE:
        raise ValueError(f"a t-test needs {MIN_T_TEST_SAMPLE_SIZE} rows of values, not {sample_size}")
    mean = values.mean(axis=0)
    centered_values = values - mean
    squares = np.square(centered_values)
    variance = np.maximum(np.maximum(squares.sum(axis=0) / (sample_size - 1), min_variance), _TIE_TOLERANCE**2)
    t_statistic = mean * np.sqrt(sample_size / variance)
    skewness_term = (squares * centered_values).mean(axis=0) / variance**1.5 / (3 * math.sqrt(sample_size))
    corrected_statistic = (
        t_statistic + skewness_term * t_statistic**2 + skewness_term**2 * t_statistic**3 / 3 + skewness_term / 2
    )
    statistic = np.minimum(np.abs(t_statistic), np.abs(corrected_statistic)) / _STUDENT_SAFETY_FACTOR
    return np.asarray(2 * special.stdtr(sample_size - 1, -statistic))


def compute_student_multiplier(sample_size: int, alpha: float) -> float:
    """Return the number of standard errors at which ``compute_student_p_values`` is ``alpha``, without skewness."""
    return float(-special.stdtrit(sample_size - 1, alpha / 2) * _STUDENT_SAFETY_FACTOR)


def compute_chernoff_multiplier(alpha: float) -> float:
    """Return the approximate number of standard errors at which this module's tail bounds equal ``alpha``."""
    return math.sqrt(2 * math.log(2 / alpha))


def compute_detectable_effect(multiplier: float, standard_error: float) -> float:
    """Return the approximate mean shift that a test at ``multiplier`` standard errors detects with 90% power."""
    return (multiplier + _POWER_90_Z_SCORE) * standard_error


def detectable_shift(trials: int, alpha: float, deviation: float = 0.5) -> float:
    """Return the approximate mean shift that a test at level ``alpha`` detects with 90% power.

    Parameters
    ----------
    trials : int
        The number of independent values in the mean.
    alpha : float
        The level of the test.
    deviation : float
        Their standard deviation. The default is the maximum for a Bernoulli variable.

    Returns
    -------
    float

    Examples
    --------
    >>> round(detectable_shift(10_000, 1e-9), 3)
    0.039
    """
    return compute_detectable_effect(compute_chernoff_multiplier(alpha), deviation / math.sqrt(trials))

"""Error rates are summed exactly over all outcomes where that is possible."""

import itertools

import numpy as np
import pytest
from scipy import stats as scipy_stats

import mplecheck as mc
from mplecheck import stats


@pytest.mark.parametrize(("success_count", "trial_count"), [(0, 10), (3, 10), (10, 10), (950, 1000)])
def test_proportions_match_scipy(success_count, trial_count):
    expected = scipy_stats.binomtest(success_count, trial_count).proportion_ci(0.99)
    actual = stats.proportion(success_count, 0.01, trial_count)
    assert (actual.low, actual.high) == pytest.approx((expected.low, expected.high))


@pytest.mark.parametrize(("size", "level", "alpha"), [(400, 0.75, 1e-9), (30, 0.5, 0.05), (5, 0.9, 0.01)])
def test_quantile_intervals_match_scipy(size, level, alpha):
    values = np.random.default_rng(0).normal(size=size)
    expected = scipy_stats.quantile_test(values, p=level).confidence_interval(1 - alpha)
    actual = stats.quantile(values, level, alpha)
    assert (actual.low, actual.high) == (
        np.nan_to_num(expected.low, nan=-np.inf),
        np.nan_to_num(expected.high, nan=np.inf),
    )


@pytest.mark.parametrize("probability", [0.002, 0.1, 0.5, 0.97])
@pytest.mark.parametrize("alpha", [0.05, 1e-9])
def test_bounded_mean_covers_two_point_distributions(probability, alpha):
    intervals = [
        stats.bounded_mean(np.where(np.arange(100) < success_count, 5.0, -1.0), -1, 5, alpha)
        for success_count in range(101)
    ]
    is_uncovered = [not interval.low <= 6 * probability - 1 <= interval.high for interval in intervals]
    assert 0 < scipy_stats.binom.pmf(np.arange(101), 100, probability) @ is_uncovered <= alpha


def test_bounded_mean_adapts_to_variance_and_rejects_out_of_range_values():
    interval = stats.bounded_mean(np.random.default_rng(0).normal(0.5, 0.01, 2000), 0, 1, 1e-9)
    assert interval.low < 0.5 < interval.high < interval.low + 0.015
    with pytest.raises(ValueError, match="must lie in"):
        stats.bounded_mean(np.array([0.5, 2]), 0, 1, 0.05)


@pytest.mark.parametrize("probabilities", [(0.3, 0.3, 0.4), (0.001, 0.01, 0.989), (0.15, 0.05, 0.8)])
def test_p_values_are_valid_for_small_cells_and_extreme_tails(probabilities):
    pmf, values = np.array(probabilities), np.array([-3.0, 0.0, 1.0])
    outcomes = np.array([(a, b, 50 - a - b) for a, b in itertools.product(range(51), repeat=2) if a + b <= 50])
    outcome_probabilities = scipy_stats.multinomial.pmf(outcomes, 50, pmf)
    for compute_p_value in (
        lambda counts: stats.goodness_of_fit(counts, pmf),
        lambda counts: stats.mean_p_value(counts @ values / 50, 50, values, pmf),
    ):
        p_values = np.array([compute_p_value(counts) for counts in outcomes])
        for alpha in (0.05, 1e-4, 1e-9, 1e-15):
            assert 0 < outcome_probabilities[p_values < alpha].sum() <= alpha


def test_goodness_of_fit_rejects_zero_probability_cell():
    assert stats.goodness_of_fit(np.array([99, 1]), np.array([1.0, 0.0])) < 1e-10


def test_goodness_of_fit_detects_many_small_deviations():
    pmf = np.full(256, 1 / 256)
    assert (
        stats.goodness_of_fit(np.tile([340, 460], 128), pmf)
        < 1e-9
        < stats.binomial_p_values(np.array([340]), 102_400, 1 / 256)[0]
    )


def test_per_check_level_is_constant_and_check_count_is_limited():
    assert stats.share_of(1e-6, 3) == stats.share_of(1e-6, 1000) == pytest.approx(1e-9)
    for arguments in ((1e-6, 1001), (0, 1), (1.5, 1)):
        with pytest.raises(mc.InputError):
            stats.share_of(*arguments)


@pytest.mark.parametrize("alpha", [0.05, 1e-9])
def test_subgaussian_radius_is_conservative_within_constant_factor(alpha):
    interval = stats.subgaussian_mean(np.full(25, 3.0), 2.0, alpha)
    standard_error = 2.0 / 5
    exact_radius = scipy_stats.norm.isf(alpha / 2) * standard_error
    assert exact_radius < interval.high - 3 < 1.5 * exact_radius
    assert 3 - interval.low == pytest.approx(interval.high - 3)


def test_ratio_interval_spans_endpoint_ratios():
    numerator, denominator = stats.Interval(3, 2, 5, 0.01, 10), stats.Interval(8, 7, 11, 0.02, 20)
    endpoint_ratios = [a / b for a in (numerator.low, numerator.high) for b in (denominator.low, denominator.high)]
    assert stats.ratio(numerator, denominator) == stats.Interval(
        3 / 8, min(endpoint_ratios), max(endpoint_ratios), 0.03, 30
    )


def test_ratio_of_zero_intervals_is_unbounded():
    zero_interval = stats.Interval(0, 0, 0, 0.01, 10)
    actual = stats.ratio(zero_interval, zero_interval)
    assert (actual.low, actual.high) == (0, np.inf)


@pytest.mark.parametrize(
    ("invalid_call", "message_pattern"),
    [
        (lambda: stats.proportion([0.2, 0.7], 0.05), "true or false"),
        (lambda: stats.proportion(11, 0.05, 10), "11 successes in 10"),
        (lambda: stats.quantile([1, 2], 95, 0.05), "level must lie"),
        (lambda: stats.quantile([1, np.nan], 0.5, 0.05), "NaN"),
        (lambda: stats.subgaussian_mean(np.zeros((5, 2)), 1, 0.05), "one number for each"),
    ],
)
def test_intervals_reject_invalid_arguments(invalid_call, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        invalid_call()

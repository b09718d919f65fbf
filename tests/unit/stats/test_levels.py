"""Compare each interval and p-value with an independent formula, to detect any change of significance level."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, stats

from mplecheck import InputError
from mplecheck.checks import Settings, compute_verdict, rates
from mplecheck.stats import Interval, hypothesis_tests, intervals, share_of

INF = math.inf


def to_tuple(interval):
    return interval.estimate, interval.low, interval.high, interval.alpha, interval.size


def test_per_check_levels_sum_to_family_wise_error_rate():
    assert 1000 * Settings().alpha == approx(1e-6, abs=0)
    assert 1000 * Settings(false_alarm=0.5).alpha == approx(0.5)
    assert share_of(0.1, 1000) == share_of(0.1) == approx(1e-4)
    for arguments, message_pattern in [
        ((0.1, 1001), "exceeds the error budget"),
        ((0,), "between"),
        ((1,), "between"),
        (("0.1",), "between"),
    ]:
        with pytest.raises(InputError, match=message_pattern):
            share_of(*arguments)


@pytest.mark.parametrize(("success_count", "trial_count"), [(0, 7), (1, 7), (6, 7), (7, 7), (1, 1), (30, 100)])
def test_proportion_matches_clopper_pearson(success_count, trial_count):
    expected = stats.binomtest(success_count, trial_count).proportion_ci(0.99)
    for actual in (
        intervals.proportion(success_count, 0.01, trial_count),
        intervals.proportion(np.arange(trial_count) < success_count, 0.01),
    ):
        assert to_tuple(actual) == approx((success_count / trial_count, expected.low, expected.high, 0.01, trial_count))
        assert actual.is_probability


def test_proportion_without_trials_is_unit_interval():
    assert to_tuple(intervals.proportion([], 0.01)) == approx((math.nan, 0, 1, 0.01, 0), nan_ok=True)


@pytest.mark.parametrize(("size", "level"), [(1, 0.5), (4, 0.1), (12, 0.5), (41, 0.75), (200, 0.9)])
def test_quantile_uses_tightest_valid_ranks(size, level):
    distribution = stats.binom(size, level)
    lower_rank = max(rank for rank in range(size + 1) if distribution.cdf(rank - 1) <= 0.025)
    upper_rank = min(rank for rank in range(1, size + 2) if distribution.sf(rank - 1) <= 0.025)
    values = np.arange(size, 0, -1)
    estimate = np.quantile(values, level, method="inverted_cdf")
    expected = estimate, lower_rank or -INF, upper_rank if upper_rank <= size else INF, 0.05, size
    assert to_tuple(intervals.quantile(values, level, 0.05)) == approx(expected)


def test_quantile_ranks_allow_tail_equal_to_half_alpha():
    assert intervals.compute_quantile_ranks(1, 0.5, alpha=1.0) == (1, 1)


def compute_e_value(values, mean):
    """Return the mixture, over twelve betting fractions, of the e-values against ``values`` having this ``mean``."""
    return np.mean([np.prod(1 + 0.95 * 0.6**k * (values / mean - 1)) for k in range(12)])


def test_bounded_mean_endpoints_have_e_value_two_over_alpha():
    unit_values = np.repeat([0.0, 0.2, 0.9, 1.0], [5, 30, 10, 5])
    actual = intervals.bounded_mean(2 + 3 * unit_values, 2, 5, 0.01)
    assert (actual.estimate, actual.alpha, actual.size) == approx((2 + 3 * unit_values.mean(), 0.01, 50))
    low, high = (actual.low - 2) / 3, (actual.high - 2) / 3
    assert (compute_e_value(unit_values, low), compute_e_value(1 - unit_values, 1 - high)) == approx((200, 200))
    p_values = [intervals.bounded_mean_p_value(unit_values, mean) for mean in (low, high, unit_values.mean())]
    assert p_values == approx([0.01, 0.01, 1])


def test_bounded_mean_clamps_values_at_range_limits():
    assert intervals.bounded_mean(np.full(50, 2 - 1e-12), 2, 5, 0.01).low == 2
    assert intervals.bounded_mean(np.full(50, 5 + 1e-12), 2, 5, 0.01).high == 5


def test_subgaussian_mean_has_hoeffding_radius():
    actual = intervals.subgaussian_mean(np.arange(8), 3.0, 0.01)
    assert (actual.estimate, actual.alpha, actual.size) == (3.5, 0.01, 8)
    for radius in (actual.high - 3.5, 3.5 - actual.low):
        assert radius > 0
        assert 2 * math.exp(-8 * radius**2 / (2 * 3.0**2)) == approx(0.01)


def test_mean_and_error_matches_scipy():
    values = np.array([1.0, 2.0, 6.0])
    assert intervals.mean_and_error(values) == approx((3, stats.sem(values)))
    assert intervals.mean_and_error(values[:1]) == approx((1, math.nan), nan_ok=True)
    assert intervals.mean_and_error(values[:0]) == approx((math.nan, math.nan), nan_ok=True)


@pytest.mark.parametrize(
    ("numerator", "denominator", "expected"),
    [
        ((0.3, 0.2, 0.5), (0.6, 0.4, 0.8), (0.5, 0.25, 1.25)),
        ((2, 2, 2), (2, 2, 2), (1, 1, 1)),
        ((1, -1, 2), (1, -1, 2), (1, 0, INF)),
        ((0, 0, 0), (0, 0, 0), (math.nan, 0, INF)),
        ((INF, INF, INF), (INF, INF, INF), (math.nan, 0, INF)),
        ((0, 0, 0), (1, 1, 1), (0, 0, 0)),
    ],
)
def test_ratio_uses_extreme_endpoints_and_sums_alphas(numerator, denominator, expected):
    actual = intervals.ratio(Interval(*numerator, 0.01, 10), Interval(*denominator, 0.02, 5))
    assert to_tuple(actual) == approx((*expected, 0.03, 15), nan_ok=True)


@pytest.mark.parametrize(
    ("function_name", "arguments", "message_pattern"),
    [
        ("proportion", ([1], 0), "^alpha must"),
        ("proportion", ([1], 1), "^alpha must"),
        ("proportion", ([0.5], 0.1), "true or false"),
        ("proportion", ([2, 0, 0], 0.1), "true or false"),
        ("proportion", (3, 0.1, 2), "between 0 and trials"),
        ("proportion", (-1, 0.1, 2), "between 0 and trials"),
        ("quantile", ([1], 1, 0.1), "^level must"),
        ("quantile", ([1], 0.5, 2), "^alpha must"),
        ("quantile", ([[1]], 0.5, 0.1), "one number"),
        ("quantile", ([math.nan], 0.5, 0.1), "NaN"),
        ("bounded_mean", ([0.5], 0, 1, 0), "^alpha must"),
        ("bounded_mean", ([0.5, 1.01], 0, 1, 0.1), "must lie in"),
        ("bounded_mean", ([0.5, -0.01], 0, 1, 0.1), "must lie in"),
        ("subgaussian_mean", ([0.5], 1, 0), "^alpha must"),
    ],
)
def test_intervals_reject_invalid_arguments(function_name, arguments, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        getattr(intervals, function_name)(*arguments)


def compute_doubled_tail(count, trial_count, probability):
    return min(
        1, 2 * stats.binom.cdf(count, trial_count, probability), 2 * stats.binom.sf(count - 1, trial_count, probability)
    )


def test_binomial_p_values_double_the_smaller_tail():
    for probability in (0.3, 0.9):
        expected = [compute_doubled_tail(count, 10, probability) for count in range(11)]
        assert hypothesis_tests.binomial_p_values(np.arange(11), 10, probability) == approx(expected, rel=1e-9, abs=0)
    # A probability rounded to 0 or 1 must not give a p-value of 0.
    actual = hypothesis_tests.binomial_p_values(np.array([0, 10, 1, 9]), 10, np.array([0.0, 1.0, 0.0, 1.0]))
    assert actual == approx([1, 1, 2e-13, 2e-13], rel=0.01, abs=0)


def test_slack_shifts_null_probability_towards_count():
    actual = hypothesis_tests.binomial_p_values(
        np.array([0, 10, 0, 10]), 10, np.array([0.6, 0.6, 0.05, 0.95]), slack=0.1
    )
    assert actual == approx([2 * 0.5**10, 2 * 0.7**10, 1, 1])


def test_symmetry_p_values_match_hoeffding_bound():
    columns = np.array([[1.0, 2.0, 3.0, 2.0, 2.0, -1.0], [-1e-7] * 6, [1, -1] * 3, [1e-12] * 6]).T
    assert hypothesis_tests.compute_symmetry_p_values(columns) == approx(
        [2 * math.exp(-81 / 46), 2 * math.exp(-3), 1, 1]
    )


@pytest.mark.parametrize(("total", "variance", "term_bound"), [(30, 20, 3), (-0.4, 0.01, 0.05), (0.1, 1, 1)])
def test_bennett_bound_matches_poisson_chernoff_bound(total, variance, term_bound):
    def compute_log_bound(tilt):
        return variance / term_bound**2 * (math.expm1(tilt) - tilt) - tilt * abs(total) / term_bound

    expected = min(1, 2 * math.exp(optimize.minimize_scalar(compute_log_bound, bounds=(0, 9)).fun))
    assert hypothesis_tests.compute_bennett_p_values(np.array([total]), np.array([variance]), term_bound) == approx(
        [expected], rel=1e-6, abs=0
    )


def test_bennett_bound_handles_zero_variance():
    actual = hypothesis_tests.compute_bennett_p_values(np.array([0.0, 1.0]), np.zeros(2), np.array([0.0, 1.0]))
    assert (actual[0], 0 < actual[1] < 1e-12) == (1, True)


def test_kl_p_values_match_hoeffding_bound():
    def compute_bound(mean, expected):
        return 2 * math.exp(-50 * stats.entropy([mean, 1 - mean], [expected, 1 - expected]))

    means = np.array([0.1, 0.35, 0.7])
    assert hypothesis_tests.compute_kl_p_values(means, 50, 0.4) == approx(
        [compute_bound(0.1, 0.4), 1, compute_bound(0.7, 0.4)], rel=1e-9
    )
    assert hypothesis_tests.compute_kl_p_values(means, 50, 0.4, 0.1) == approx(
        [compute_bound(0.1, 0.3), 1, compute_bound(0.7, 0.5)], rel=1e-9
    )
    assert (hypothesis_tests.compute_kl_p_values(np.array([0.02, 0.98]), 50, np.array([0.0, 1.0])) > 0).all()


def test_t_test_uses_smaller_of_student_and_hall_statistics():
    skewed_values = stats.expon.ppf((np.arange(200) + 0.5) / 200) - 1
    columns = np.column_stack([skewed_values + 0.3, skewed_values - 0.3, 5 * skewed_values - 2])
    t = stats.ttest_1samp(columns, 0).statistic
    # Hall's transformation, in the notation of Hall (1992).
    w, gamma = t / math.sqrt(200), stats.moment(columns, 3) / columns.std(axis=0, ddof=1) ** 3
    hall_statistic = math.sqrt(200) * (w + gamma * w**2 / 3 + gamma**2 * w**3 / 27 + gamma / (6 * 200))
    assert (abs(hall_statistic) < abs(t)).tolist() == [False, True, True]
    expected = 2 * stats.t(199).sf(np.minimum(abs(t), abs(hall_statistic)) / 1.1)
    assert hypothesis_tests.compute_student_p_values(columns) == approx(expected, rel=1e-9, abs=0)
    with pytest.raises(ValueError, match="needs 200"):
        hypothesis_tests.compute_student_p_values(columns[1:])


def test_t_test_applies_min_variance_and_matches_multiplier():
    shift = hypothesis_tests.compute_student_multiplier(400, 1e-4) * 3 / 20
    assert shift > 0
    assert hypothesis_tests.compute_student_p_values(np.full((400, 1), shift), min_variance=9.0) == approx([1e-4])
    assert hypothesis_tests.compute_student_p_values(np.full((400, 2), [1e-12, 1e-6])) == approx([1, 0], abs=0.02)


def test_sign_test_excludes_ties():
    differences = np.array([0.5] * 9 + [-0.1, 0, 1e-12, -1e-12])
    assert hypothesis_tests.sign_test(differences) == approx(stats.binomtest(9, 10).pvalue)
    assert hypothesis_tests.sign_test(np.zeros(3)) == 1


@pytest.mark.parametrize(
    ("counts", "expected_counts", "pooled_cell_count"),
    [
        ([30, 10] * 10, [20] * 20, 0),
        ([30, 10] * 10 + [3, 1], [20] * 20 + [1, 3], 2),
        ([30, 10] * 10 + [8, 2], [20] * 20 + [5, 5], 0),
        ([45] + [19] * 25, [20] * 26, 0),
        ([28, 12] * 3 + [24, 16] * 15, [20] * 36, 0),
        ([26, 14] * 40, [20] * 80, 0),
        ([60] + [1] * 40 + [0] * 3960, [90] + [0.0025] * 4000, 4000),
        ([70, 30], [50, 50], 0),
        ([21, 19, 20], [20] * 3, 0),
        ([4, 0, 0], [1, 1, 2], 3),
    ],
)
def test_goodness_of_fit_splits_level_between_two_tests(counts, expected_counts, pooled_cell_count):
    counts, expected_counts = np.array(counts), np.array(expected_counts)
    trial_count = counts.sum()
    cell_p_value = len(counts) * min(
        compute_doubled_tail(count, trial_count, mean / trial_count)
        for count, mean in set(zip(counts, expected_counts))
    )
    cell_indices = np.minimum(np.arange(len(counts)), len(counts) - pooled_cell_count)
    observed_counts, pooled_expected_counts = (
        np.bincount(cell_indices, counts),
        np.bincount(cell_indices, expected_counts),
    )
    divergence = trial_count * stats.entropy(observed_counts, pooled_expected_counts)
    shape = max(1, len(observed_counts) - 1)
    # Chernoff's bound on the tail of a gamma variable.
    gamma_bound = optimize.minimize_scalar(lambda t: -t * divergence - shape * math.log(1 - t), bounds=(0, 1 - 1e-9))
    expected = min(1, 2 * cell_p_value, 2 * math.exp(gamma_bound.fun))
    assert hypothesis_tests.goodness_of_fit(counts, expected_counts / trial_count) == approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize("fraction", [0.05, 0.28, 0.3, 0.32, 0.5, 0.99])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3000, 5000), (1e-4, 2e-4), (1e4, 1e4 + 0.01)])
def test_mean_p_value_matches_chernoff_bound(fraction, low, high):
    trial_count = 5000 if 0.25 < fraction < 0.35 else 40
    expected = min(1, 2 * math.exp(-trial_count * stats.entropy([fraction, 1 - fraction], [0.3, 0.7])))
    actual = hypothesis_tests.mean_p_value(
        low + fraction * (high - low), trial_count, np.array([low, high, 1e9]), np.array([0.7, 0.3, 0])
    )
    # The minimization over the tilt is coarse, which can only increase the bound.
    assert expected * (1 - 1e-4) <= actual <= expected * 1.01


def test_mean_p_value_tolerates_rounding_of_constant():
    for constant, rounding_error in [(0.0, 1e-12), (1e6, 1e-6)]:
        assert hypothesis_tests.mean_p_value(constant + rounding_error, 1000, np.array([constant]), np.ones(1)) == 1
    assert hypothesis_tests.mean_p_value(0.5, 1000, np.zeros(1), np.ones(1)) == 0


def test_detectable_shift_has_90_percent_power():
    for standard_deviation, shift in [
        (0.5, hypothesis_tests.detectable_shift(400, 0.01)),
        (3, hypothesis_tests.detectable_shift(400, 0.01, 3)),
    ]:
        threshold = intervals.subgaussian_mean(np.zeros(400), standard_deviation, 0.01).high
        assert stats.norm(shift, standard_deviation / 20).sf(threshold) == approx(0.9, abs=1e-3)


def build_power_law_errors(exponent, sizes=(100, 10_000), replicate_count=4000):
    return {n: np.linspace(0.001, 1, replicate_count) * n**exponent for n in sizes}


def test_exponent_splits_alpha_between_extreme_sizes():
    errors = build_power_law_errors(-0.4, (10, 50, 1000), 500)
    small_n_quantile, large_n_quantile = (intervals.quantile(errors[n], 0.6, 0.005) for n in (10, 1000))
    low, high = np.log(
        [large_n_quantile.low / small_n_quantile.high, large_n_quantile.high / small_n_quantile.low]
    ) / np.log(100)
    assert to_tuple(rates.estimate_exponent(errors, 0.01, 0.6)) == approx((-0.4, low, high, 0.01, 1000))


def test_exponent_handles_infinite_and_zero_errors():
    errors = build_power_law_errors(-0.5, replicate_count=100)
    undefined_exponent = rates.estimate_exponent(errors | {100: np.full(100, INF)}, 0.01)
    assert to_tuple(undefined_exponent) == approx((math.nan, -INF, INF, 0.01, 200), nan_ok=True)
    assert rates.estimate_exponent(errors | {10_000: np.zeros(100)}, 0.01).high == -INF


@pytest.mark.parametrize(("profile", "limit"), [("quick", -0.35), ("standard", -5 / 12), ("deep", -0.45)])
def test_rate_verdict_uses_profile_limit(profile, limit):
    for exponent, expected_verdict in [(limit - 0.02, "holds"), (limit, "inconclusive"), (limit + 0.02, "refuted")]:
        assert (
            compute_verdict(
                rates.RateCriterion.from_profile(profile).generate_evidence(build_power_law_errors(exponent), 0.01),
                0.01,
            ).verdict
            == expected_verdict
        )


def test_rate_plot_shows_decision_limit():
    measured_series, root_n_series, limit_series = compute_verdict(
        rates.RateCriterion.from_profile("quick").generate_evidence(build_power_law_errors(-0.4), 0.01), 0.01
    ).series
    initial_error = measured_series.y[0]
    assert (
        measured_series.low[0] < initial_error < measured_series.high[0],
        measured_series.log,
        measured_series.reference,
    ) == (True, "xy", False)
    assert [*root_n_series.y, *limit_series.y] == approx(
        [initial_error, initial_error / 10, initial_error, initial_error * 100**-0.35]
    )
    assert (limit_series.passes, limit_series.reference) == ("below", True)


def test_rate_and_nonexistence_alphas_sum_to_level():
    errors = build_power_law_errors(-0.5)
    errors[100][:400] = INF
    errors[10_000][:4] = INF
    exponent_evidence, nonexistence_evidence = (
        evidence
        for evidence in rates.RateCriterion.from_profile("quick").generate_evidence(errors, 0.01)
        if hasattr(evidence, "interval")
    )
    assert exponent_evidence.interval.alpha + nonexistence_evidence.interval.alpha == approx(0.01)
    assert (exponent_evidence.upper_bound, nonexistence_evidence.value, nonexistence_evidence.upper_bound) == approx(
        (-0.35, 0.01, 100**-0.35)
    )
    small_n_proportion, large_n_proportion = (
        intervals.proportion(400, 0.0005, 4000),
        intervals.proportion(4, 0.0005, 4000),
    )
    assert nonexistence_evidence.interval.high == approx(large_n_proportion.high / small_n_proportion.low)


@pytest.mark.parametrize(("tolerance", "max_radius"), [(0.15, INF), (0.1, INF), (0.15, 0.05)])
def test_planned_replicate_counts_are_sufficient_and_near_minimal(tolerance, max_radius):
    planned_counts = rates.RateCriterion(tolerance).plan_replicate_counts(100, 10_000, 1e-9, max_radius)
    assert list(planned_counts) == [100, 1000, 10_000]

    def is_sufficient(large_n_count):
        counts = {100: 8 * large_n_count, 10_000: large_n_count}
        typical_errors = {n: stats.halfnorm.ppf(np.arange(1, count + 1) / (count + 1)) for n, count in counts.items()}
        actual = rates.estimate_exponent(typical_errors, 0.9e-9)
        radius = max(actual.high, -actual.low)
        upper_quartile = stats.halfnorm.ppf(0.75)
        standard_error = (
            math.sqrt(0.75 * 0.25 * (1 + 1 / 8) / large_n_count)
            / (stats.halfnorm.pdf(upper_quartile) * upper_quartile)
            / math.log(100)
        )
        return radius <= max_radius and radius + stats.norm.isf(1e-6) * standard_error <= tolerance

    assert planned_counts[100] == 8 * planned_counts[10_000]
    assert is_sufficient(planned_counts[10_000])
    assert not is_sufficient(int(0.8 * planned_counts[10_000]))

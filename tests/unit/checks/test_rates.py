"""The rate criterion on synthetic errors, whose exponent is known."""

import math

import numpy as np
import pytest

from mplecheck.checks import compute_verdict
from mplecheck.checks.rates import RateCriterion, estimate_exponent

ALPHA = 1e-9
SEEDS = range(20)


def generate_outcomes(profile, power, missing_probability=lambda n: 0.0, max_half_width=math.inf):
    criterion = RateCriterion.from_profile(profile)
    replicate_counts = criterion.plan_replicate_counts(100, 10_000, ALPHA, max_half_width)
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        errors = {n: np.abs(rng.normal(size=count)) * n**power for n, count in replicate_counts.items()}
        for n, values in errors.items():
            values[rng.random(len(values)) < missing_probability(n)] = np.inf
        yield compute_verdict(criterion.generate_evidence(errors, ALPHA), ALPHA)


def collect_verdicts(*arguments):
    return {outcome.verdict for outcome in generate_outcomes(*arguments)}


@pytest.mark.parametrize(("profile", "slow_exponent"), [("quick", -0.2), ("standard", -1 / 3), ("deep", -0.4)])
def test_root_n_rate_holds_and_slower_rate_is_refuted(profile, slow_exponent):
    assert collect_verdicts(profile, -0.5) == {"holds"}
    assert collect_verdicts(profile, slow_exponent) == {"refuted"}


def test_replicate_plan_meets_max_half_width():
    for outcome in generate_outcomes("standard", -0.5, max_half_width=0.035):
        low, high = outcome.intervals["exponent"]
        assert -0.55 < low < -0.5 < high < -0.45


def test_missing_estimate_fraction_must_decrease():
    assert collect_verdicts("standard", -0.5, lambda n: 0.05) == {"refuted"}
    assert "holds" not in collect_verdicts("quick", -0.5, lambda n: 0.05)
    assert collect_verdicts("standard", -0.5, lambda n: 0.1 * math.exp(-n / 200)) == {"holds"}


def test_infinite_errors_at_min_n_are_inconclusive():
    errors = {10: np.full(2000, math.inf), 1000: np.full(400, 0.01)}
    assert (
        compute_verdict(RateCriterion.from_profile("quick").generate_evidence(errors, ALPHA), ALPHA).verdict
        == "inconclusive"
    )


def test_exponent_interval_covers_with_cauchy_errors():
    rng = np.random.default_rng(0)
    noncoverage_count = 0
    for _ in range(300):
        interval = estimate_exponent({n: np.abs(rng.standard_cauchy(60)) * n**0.3 for n in (2, 50)}, 0.1)
        noncoverage_count += not interval.low <= 0.3 <= interval.high
    assert noncoverage_count <= 30

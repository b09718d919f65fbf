"""Intervals and tests whose error rates are valid at every sample size, and the run's family-wise error budget."""

from mplecheck.stats.budget import DEFAULT_FALSE_ALARM, share_of
from mplecheck.stats.hypothesis_tests import (
    binomial_p_values,
    detectable_shift,
    goodness_of_fit,
    mean_p_value,
    sign_test,
)
from mplecheck.stats.intervals import (
    Interval,
    bounded_mean,
    bounded_mean_p_value,
    mean_and_error,
    proportion,
    quantile,
    ratio,
    subgaussian_mean,
)

__all__ = [
    "DEFAULT_FALSE_ALARM",
    "Interval",
    "binomial_p_values",
    "bounded_mean",
    "bounded_mean_p_value",
    "detectable_shift",
    "goodness_of_fit",
    "mean_and_error",
    "mean_p_value",
    "proportion",
    "quantile",
    "ratio",
    "share_of",
    "sign_test",
    "subgaussian_mean",
]

"""Vectorizable elementary functions. Calls to libm prevent vectorization."""

import math
from typing import Any

import numpy as np

from mplecheck.jit.decorators import jit_inline

# Coefficients from the highest power down, for Horner's rule.
_EXP_COEFFICIENTS = np.array([1 / math.factorial(k) for k in range(13, -1, -1)])
_ATANH_COEFFICIENTS = 2 / np.arange(33, 0, -2)

_UNDERFLOW_THRESHOLD = -708.0
_LOG2_E = 1.4426950408889634
# log 2 = high + low. The high term has few enough significant bits that its multiples are exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
# Adding 1.5·2⁵² rounds to an integer, and leaves that integer in the low bits.
_ROUNDING_SHIFT = 1.5 * 2.0**52
_EXPONENT_BIAS = 1023
_MANTISSA_BIT_COUNT = 52


@jit_inline
def exp_negative(x: float) -> float:
    """Return exp(x) for x ≤ 0, to a few ulp. Return 0 for x ≤ −708 and for NaN."""
    clamped = x if x > _UNDERFLOW_THRESHOLD else _UNDERFLOW_THRESHOLD
    # exp(x) = 2^exponent · exp(remainder), with |remainder| ≤ log(2)/2.
    shifted = clamped * _LOG2_E + _ROUNDING_SHIFT
    exponent = shifted - _ROUNDING_SHIFT
    remainder = (clamped - exponent * _LOG_2_HIGH) - exponent * _LOG_2_LOW
    series = 0.0
    for k in range(len(_EXP_COEFFICIENTS)):
        series = series * remainder + _EXP_COEFFICIENTS[k]
    biased_exponent = np.float64(shifted).view(np.int64) + _EXPONENT_BIAS
    power_of_two: Any = np.int64(biased_exponent << _MANTISSA_BIT_COUNT).view(np.float64)
    return series * power_of_two if x > _UNDERFLOW_THRESHOLD else 0.0


@jit_inline
def log1p_unit(y: float) -> float:
    """Return log(1 + y) for 0 ≤ y ≤ 1, to a few ulp."""
    # log(1 + y) = 2·atanh(z), whose series converges quickly because z ≤ 1/3.
    z = y / (2.0 + y)
    series = 0.0
    for k in range(len(_ATANH_COEFFICIENTS)):
        series = series * (z * z) + _ATANH_COEFFICIENTS[k]
    return series * z


@jit_inline
def compute_site_terms(s: float, theta: float) -> tuple[float, float, float]:
    """Return s − sign θ, sign θ − tanh θ and sech²θ.

    The first two add up to s − tanh θ. Summing them separately preserves the precision of tiny terms.
    """
    odds = exp_negative(-2 * abs(theta))
    max_probability = 1 / (1 + odds)
    sign = 1.0 if theta > 0 else -1.0
    return s - sign, 2 * sign * odds * max_probability, 4 * odds * max_probability * max_probability


@jit_inline
def compute_site_residual(s: float, theta: float) -> float:
    """Return s − tanh θ."""
    integer_term, remainder, _ = compute_site_terms(s, theta)
    return integer_term + remainder

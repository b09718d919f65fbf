"""Comparisons of a value with its bounds, the basic evidence of every check."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mplecheck.checks.records import Verdict
from mplecheck.model import Array
from mplecheck.stats import Interval

RELATIVE_ROUNDING_TOLERANCE = 1e-9
"""The relative tolerance for an exact value."""


@dataclass(frozen=True)
class Comparison:
    """A value, or an interval for one, that should lie in [`lower_bound`, `upper_bound`] within `tolerance`."""

    label: str
    value: float
    lower_bound: float
    upper_bound: float
    tolerance: float = 0.0
    interval: Interval | None = None
    is_premise: bool = False
    magnitude_range: tuple[float, float] | None = None
    """The minimum and maximum |value| of the array from which this element was selected."""

    @property
    def value_range(self) -> tuple[float, float]:
        """The endpoints of `interval`, or `value` twice if it is exact."""
        if self.interval:
            return self.interval.low, self.interval.high
        return self.value, self.value

    @property
    def is_equality(self) -> bool:
        return self.lower_bound == self.upper_bound

    @property
    def verdict(self) -> Verdict:
        low, high = self.value_range
        if any(map(math.isnan, (low, high, self.lower_bound, self.upper_bound))):
            raise ValueError(f"{self.label}: NaN cannot be compared")
        lower_limit, upper_limit = self.lower_bound - self.tolerance, self.upper_bound + self.tolerance
        if high < lower_limit or low > upper_limit:
            return "refuted"
        return "holds" if lower_limit <= low and high <= upper_limit else "inconclusive"

    @property
    def bound(self) -> float:
        """The bound that is nearer to `value`."""
        if self.lower_bound == -math.inf:
            return self.upper_bound
        if self.upper_bound == math.inf:
            return self.lower_bound
        return self.lower_bound if self.value - self.lower_bound < self.upper_bound - self.value else self.upper_bound

    @property
    def margin(self) -> float:
        """The relative distance to `bound`. It is infinite for 0 ≤ 0, which gives no information about tightness."""
        scale = max(abs(self.value), abs(self.bound))
        if scale <= self.tolerance and not self.is_equality:
            return math.inf
        distance = abs(self.value - self.bound)
        if distance <= self.tolerance or self.value == self.bound:
            return 0.0
        relative_distance = 1.0 if math.isinf(distance) else distance / scale
        return relative_distance if self.lower_bound <= self.value <= self.upper_bound else -relative_distance

    def __str__(self) -> str:
        value = str(self.interval) if self.interval else f"{self.value:.6g}"
        if self.is_equality:
            return f"{self.label}: {value}, should equal {self.upper_bound:.6g}"
        limits = []
        if self.lower_bound > -math.inf:
            limits.append(f"at least {self.lower_bound:.6g}")
        if self.upper_bound < math.inf:
            limits.append(f"at most {self.upper_bound:.6g}")
        return f"{self.label}: {value}, should be {' and '.join(limits) or 'anything'}"


def between(
    label: str, value: ArrayLike | Interval, least: ArrayLike, most: ArrayLike, *, tolerance: float = 1e-12
) -> Comparison:
    """State that least ≤ value ≤ most.

    Parameters
    ----------
    label : str
        A short description of the value. It names the figure in the report.
    value : number, array or Interval
        Arrays are compared element by element, and the worst element is kept. An Interval, from ``mc.stats``, holds
        only if it lies inside the limits, is refuted only if it lies outside, and is otherwise inconclusive.
    least, most : number or array
        The limits.
    tolerance : float
        The absolute tolerance for an exact value, in addition to a relative tolerance of 10⁻⁹.

    Returns
    -------
    Comparison
        For a claim to return or yield. It has a ``verdict`` and a ``margin``.

    Examples
    --------
    >>> print(between("correlation", [0.2, 0.9], -1, 1))
    correlation: 0.9, should be at least -1 and at most 1
    """
    if not isinstance(label, str):
        raise TypeError(f'a comparison starts with its label, as in at_most("mean spin", value, 1), not {label!r}')
    if isinstance(value, Interval):
        return Comparison(label, value.estimate, np.asarray(least).item(), np.asarray(most).item(), interval=value)
    operands = np.broadcast_arrays(*(np.asarray(operand, float) for operand in (value, least, most)))
    values, lower_bounds, upper_bounds = (operand.ravel() for operand in operands)
    if not values.size:
        raise ValueError(f"{label}: value is empty, so there is nothing to compare")
    if np.isnan(operands).any():
        raise ValueError(f"{label}: NaN cannot be compared")
    magnitudes = np.abs(values)
    finite_magnitudes = np.where(magnitudes == math.inf, 0.0, magnitudes)
    tolerances = tolerance + RELATIVE_ROUNDING_TOLERANCE * finite_magnitudes
    worst_index = (
        _find_worst_index(values, lower_bounds, upper_bounds, finite_magnitudes, tolerances) if values.size > 1 else 0
    )
    return Comparison(
        label,
        value=float(values[worst_index]),
        lower_bound=float(lower_bounds[worst_index]),
        upper_bound=float(upper_bounds[worst_index]),
        tolerance=float(tolerances[worst_index]),
        magnitude_range=(float(magnitudes.min()), float(magnitudes.max())),
    )


def _find_worst_index(
    values: Array, lower_bounds: Array, upper_bounds: Array, magnitudes: Array, tolerances: Array
) -> int:
    """Return the index of the worst element: violations rank first, 0 ≤ 0 last, then by relative distance."""
    with np.errstate(invalid="ignore"):
        excess = np.nan_to_num(np.fmax(lower_bounds - values, values - upper_bounds))
    scale = np.abs(excess) + magnitudes
    # The relative excess is in [−1, 1], so offsets of ±2 separate the three groups.
    rank = excess / (scale + RELATIVE_ROUNDING_TOLERANCE)
    rank[excess > tolerances] += 2
    rank[scale <= tolerances] -= 2
    return int(rank.argmax())


def at_most(label: str, value: ArrayLike | Interval, bound: ArrayLike, *, tolerance: float = 1e-12) -> Comparison:
    """State that value ≤ bound.

    Parameters
    ----------
    label : str
        A short description of the value.
    value : number, array or Interval
        Compared as in ``between``.
    bound : number or array
    tolerance : float
        The absolute tolerance for an exact value, in addition to a relative tolerance of 10⁻⁹.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> at_most("sum", 0.1 + 0.2, 0.3).verdict, at_most("sum", [1, 4], 3).verdict
    ('holds', 'refuted')
    """
    return between(label, value, -math.inf, bound, tolerance=tolerance)


def at_least(label: str, value: ArrayLike | Interval, bound: ArrayLike, *, tolerance: float = 1e-12) -> Comparison:
    """State that value ≥ bound.

    Parameters
    ----------
    label : str
        A short description of the value.
    value : number, array or Interval
        Compared as in ``between``.
    bound : number or array
    tolerance : float
        The absolute tolerance for an exact value, in addition to a relative tolerance of 10⁻⁹.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from mplecheck.stats import proportion
    >>> at_least("probability", proportion(9, 0.05, trials=10), 0.8).verdict
    'inconclusive'
    """
    return between(label, value, bound, math.inf, tolerance=tolerance)


def equal(label: str, value: ArrayLike, target: ArrayLike, *, tolerance: float = 1e-10) -> Comparison:
    """State that value = target, up to rounding.

    Parameters
    ----------
    label : str
        A short description of the value.
    value, target : number or array
        No Interval can show an equality: for one, use ``between`` with the precision that you need.
    tolerance : float
        The absolute tolerance, in addition to a relative tolerance of 10⁻⁹.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> print(equal("total", [1.0, 1.5], 1))
    total: 1.5, should equal 1
    """
    return between(label, value, target, target, tolerance=tolerance)


def premise(comparison: Comparison) -> Comparison:
    """Mark `comparison` as a precondition of the claim.

    Parameters
    ----------
    comparison : Comparison

    Returns
    -------
    Comparison
        Where it fails, a search skips the instance, and any other check is inconclusive, not refuted.

    Examples
    --------
    >>> premise(at_most("β", 2.0, 1.0)).is_premise
    True
    """
    return replace(comparison, is_premise=True)

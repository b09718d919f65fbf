"""The result of a hypothesis test on draws, and the Bonferroni combination of several."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from mplecheck.model import Array

FAILURE_P_VALUE, PASS_P_VALUE = 1e-6, 1e-3
"""The thresholds for diagnosis, shrinking and replay. The verdict of a check uses its significance level instead."""


@dataclass(frozen=True)
class HypothesisTestResult:
    p_value: float
    describe_deviation: Callable[[], str] = lambda: "nothing could be compared"
    """Returns the largest deviation as a clause. It is lazy, because most results are never displayed."""
    is_exact: bool = False
    """Whether the draws have probability zero under the null hypothesis."""

    @classmethod
    def from_message(cls, p_value: float | Array, message: str, *, is_exact: bool = False) -> HypothesisTestResult:
        return cls(float(p_value), lambda: message, is_exact)

    def __str__(self) -> str:
        suffix = "" if self.is_exact else f" (p < {max(self.p_value, 1e-300):.1g})"
        return f"{self.describe_deviation()}{suffix}"


def combine_bonferroni(results: Iterable[HypothesisTestResult]) -> HypothesisTestResult:
    """Return the first result with the minimum p-value, adjusted for the number of `results`."""
    result_list = list(results)
    if not result_list:
        return HypothesisTestResult(1.0)
    minimum = min(result_list, key=lambda result: result.p_value)
    return replace(minimum, p_value=min(1.0, minimum.p_value * len(result_list)))


def combine_p_values(p_values: Array, describe_deviation: Callable[[int], str]) -> HypothesisTestResult:
    """Return the Bonferroni-adjusted minimum of `p_values`. `describe_deviation` takes its index."""
    if not len(p_values):
        return HypothesisTestResult(1.0)
    index = int(p_values.argmin())
    return HypothesisTestResult(min(1.0, float(p_values[index]) * len(p_values)), lambda: describe_deviation(index))

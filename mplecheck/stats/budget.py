"""The error budget: a bound on the family-wise error rate of a run."""

from numbers import Real

from mplecheck.errors import InputError
from mplecheck.options.running import DEFAULT_FALSE_ALARM as DEFAULT_FALSE_ALARM

_MAX_STATISTICAL_CHECK_COUNT = 1000


def share_of(false_alarm: float, statistical_checks: int = 1) -> float:
    """Return each check's significance level. It is constant, so that selecting other checks never changes a verdict.

    Parameters
    ----------
    false_alarm : float
        The family-wise error rate: a bound on the probability of any false verdict in a run.
    statistical_checks : int, default 1
        The number of statistical checks in the run, at most 1,000.

    Returns
    -------
    float
        The level of each statistical check.

    Examples
    --------
    >>> share_of(0.5)
    0.0005
    """
    if not isinstance(false_alarm, Real) or not 0 < false_alarm < 1:
        raise InputError(f"false_alarm must lie between 0 and 1, not {false_alarm!r}")
    if statistical_checks > _MAX_STATISTICAL_CHECK_COUNT:
        raise InputError(
            f"statistical_checks={statistical_checks} exceeds the error budget; "
            f"a run allows at most {_MAX_STATISTICAL_CHECK_COUNT} statistical checks"
        )
    return false_alarm / _MAX_STATISTICAL_CHECK_COUNT

"""Detect a running time that grows steeply with n, before a large probe exhausts the machine's memory.

This reads a clock, so it can make a check inconclusive, but never decide one.
"""

import time
from collections.abc import Callable, Sequence

from mplecheck.conformance.declaration import SQUARE_GRAPHS, Declaration
from mplecheck.conformance.inputs.probe import Probe

MAX_UNGUARDED_SPIN_COUNT = 12
"""Every implementation gets probes of this many spins without a growth test."""

_SIZES = (10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32)
_SQUARE_SIZES = (9, 16, 25, 36)
_MIN_MEASURABLE_SECONDS = 0.02
_MAX_PREDICTED_SECONDS = 2.0
# Two more spins multiply the time of an enumeration by four, and that of any polynomial method by much less.
_MIN_EXPONENTIAL_RATIO = 2.5
_MEASUREMENT_COUNT = 3
# The exponent of Newton's method on all pairs, whose memory grows nearly as fast.
_MAX_POLYNOMIAL_EXPONENT = 4
MAX_GROWTH_CALL_COUNT = len(_SIZES) + _MEASUREMENT_COUNT


def detect_exponential_growth(declaration: Declaration, make_call: Callable[[int], object]) -> str | None:
    """Return why larger probes must be dropped, or None. ``make_call(n)`` makes one call with n spins.

    A declared `max_n` is trusted.
    """
    if declaration.max_n is not None:
        return None

    def time_call(n: int) -> float:
        start_time = time.perf_counter()
        make_call(n)
        return time.perf_counter() - start_time

    sizes = _SQUARE_SIZES if declaration.graphs in SQUARE_GRAPHS else _SIZES
    durations = [time_call(sizes[0])]
    for previous_n, n, next_n in zip(sizes, sizes[1:], sizes[2:]):
        durations.append(time_call(n))
        for index in range(_MEASUREMENT_COUNT):
            if not _is_exponential(durations, (next_n - n) / (n - previous_n)):
                break
            if index == _MEASUREMENT_COUNT - 1:
                return (
                    f"Its time about doubles with each spin, so nothing beyond {n} spins was tried. "
                    f"Declare the most that it takes, such as max_n={min(n, 16)}."
                )
            durations[-1] = min(durations[-1], time_call(n))  # A scheduling pause would not recur.
    return None


def evaluate_in_size_order(
    declaration: Declaration, evaluate: Callable[[Sequence[Probe]], object], probes: Sequence[Probe]
) -> str | None:
    """Evaluate `probes` in increasing n until one is predicted to exceed `time_budget`. Return why any were dropped."""
    last_n, last_seconds = 1, 0.0
    for probe in sorted(probes, key=lambda probe: probe.n):
        if last_seconds * (probe.n / last_n) ** _MAX_POLYNOMIAL_EXPONENT > declaration.time_budget:
            return (
                f"Inputs of more than {last_n} spins were dropped, because one call with {probe.n} might exceed "
                f"time_budget={declaration.time_budget:g}. Raise time_budget, or declare max_n."
            )
        start_time = time.perf_counter()
        evaluate([probe])
        last_n, last_seconds = probe.n, time.perf_counter() - start_time
    return None


def _is_exponential(durations: Sequence[float], relative_step: float) -> bool:
    ratio = durations[-1] / durations[-2]
    predicted_seconds = durations[-1] * ratio**relative_step
    is_measurable = durations[-1] > _MIN_MEASURABLE_SECONDS
    return is_measurable and ratio > _MIN_EXPONENTIAL_RATIO and predicted_seconds > _MAX_PREDICTED_SECONDS

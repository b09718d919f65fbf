"""Time a few calls, and fit a cost model to them. The model only advises, and never affects a result."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext

CalibrationCalls = Callable[[CallContext, int, int], float]
"""Takes a call count and a value count per call, makes such calls, and returns their actual total value count."""

MAX_CALIBRATION_CALL_COUNT = 12

_MIN_MEASURABLE_SECONDS = 0.2
_VALUE_COUNTS = (1, 300, 3000, 30_000)
_CALLS_PER_INVOCATION = 5
# A duration differs from the fixed cost only if it is this many times as long.
_MIN_SIGNIFICANT_RATIO = 2.0


@dataclass(frozen=True)
class CostModel:
    invocation_seconds: float
    call_seconds: float
    value_seconds: float

    def predict_seconds(self, cost: CostEstimate) -> float:
        return self.invocation_seconds + self.call_seconds * cost.call_count + self.value_seconds * cost.value_count


def get_calibration_share(max_calls: int) -> int:
    """Return the calls reserved for calibration, which are at most a tenth of `max_calls`."""
    return min(MAX_CALIBRATION_CALL_COUNT, max_calls // 10)


def fit_cost_model(context: CallContext, run_calls: CalibrationCalls) -> CostModel | None:
    """Return the fitted model, or None if `max_calls` leaves too few calls for calibration."""
    declaration, is_program = context.declaration, context.system.is_program
    if declaration.max_calls and get_calibration_share(declaration.max_calls) < MAX_CALIBRATION_CALL_COUNT:
        return None

    def time_calls(call_count: int, value_count: int) -> tuple[float, float]:
        start_time = time.perf_counter()
        actual_value_count = run_calls(context, call_count, value_count)
        return time.perf_counter() - start_time, actual_value_count

    # The first call may import and compile.
    time_calls(1, _VALUE_COUNTS[0])
    # On a busy machine any one call can be delayed, so the decisive durations are the minimum of two.
    base_seconds, base_value_count = min(time_calls(1, _VALUE_COUNTS[0]) for _ in range(2))
    # Further calls could exceed the calibration's own timeout.
    if base_seconds * MAX_CALIBRATION_CALL_COUNT > declaration.time_budget:
        return CostModel(base_seconds, 0.0, 0.0) if is_program else CostModel(0.0, base_seconds, 0.0)
    call_seconds = base_seconds
    if is_program:
        batch_seconds = time_calls(_CALLS_PER_INVOCATION, _VALUE_COUNTS[0])[0]
        is_significant = batch_seconds > _MIN_SIGNIFICANT_RATIO * base_seconds
        call_seconds = (batch_seconds - base_seconds) / (_CALLS_PER_INVOCATION - 1) if is_significant else 0.0
    for requested_count in _VALUE_COUNTS[1:]:
        seconds, value_count = time_calls(1, requested_count)
        if seconds > max(_MIN_MEASURABLE_SECONDS, _MIN_SIGNIFICANT_RATIO * base_seconds):
            break
    if seconds * MAX_CALIBRATION_CALL_COUNT < declaration.time_budget:
        seconds = min(seconds, time_calls(1, requested_count)[0])
    value_seconds = max(seconds - base_seconds, 0.0) / max(value_count - base_value_count, 1.0)
    return CostModel(base_seconds - call_seconds, call_seconds, value_seconds)

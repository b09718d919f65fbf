"""Predict the duration of a run from a cost model, and name the options that suit a slow implementation."""

import math
from collections.abc import Callable, Mapping, Sequence

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calibration import CostModel
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.planning import allocate_calls
from mplecheck.conformance.specs import CheckSpec

_ADVICE_THRESHOLD_SECONDS = {"quick": 60.0, "standard": 300.0, "deep": 3600.0}
# The prediction is rough, so timeouts are given this margin.
_SAFETY_FACTOR = 2.0


def predict_durations(model: CostModel, specs: Sequence[CheckSpec], max_calls: int | None) -> dict[str, float]:
    """Return the predicted seconds of each check that will run, by id."""
    allocations = allocate_calls(specs, max_calls)
    durations = {}
    for spec in specs:
        call_count = allocations.get(spec.id, spec.cost.call_count)
        if call_count and not spec.skip_reason:
            fraction = min(1.0, call_count / spec.cost.call_count)
            cost = CostEstimate(math.ceil(spec.cost.call_count * fraction), spec.cost.value_count * fraction)
            durations[spec.id] = model.predict_seconds(cost) + model.invocation_seconds * (spec.batch_count - 1)
    return durations


def build_advice(
    model: CostModel,
    specs_by_profile: Mapping[str, Sequence[CheckSpec]],
    profile: str,
    is_selected: Callable[[str], bool],
    declaration: Declaration,
) -> str | None:
    """Return advice if the run will be long or time out. `specs_by_profile` has `profile` and "quick"."""
    specs, max_seconds = specs_by_profile[profile], _ADVICE_THRESHOLD_SECONDS[profile]

    def predict_total(specs: Sequence[CheckSpec], max_calls: int | None) -> float:
        return sum(seconds for id, seconds in predict_durations(model, specs, max_calls).items() if is_selected(id))

    durations = predict_durations(model, specs, declaration.max_calls)
    selected = [spec for spec in specs if spec.id in durations and is_selected(spec.id)]
    total_seconds = sum(durations[spec.id] for spec in selected)
    required_budget = max((durations[s.id] / s.batch_count / s.timeout_multiplier for s in selected), default=0.0)
    if total_seconds <= max_seconds and required_budget <= _SAFETY_FACTOR * declaration.time_budget:
        return None
    advice = f"A pilot call predicts {format_duration(total_seconds)} of the implementation's own time at {profile}."
    if required_budget > declaration.time_budget:
        option = f"--time-budget {math.ceil(_SAFETY_FACTOR * required_budget)}"
        advice += f" Checks would time out after {declaration.time_budget:g} s: pass {option} to let them finish."
    options = []
    if profile != "quick":
        quick_seconds = predict_total(specs_by_profile["quick"], declaration.max_calls)
        options.append(f"--profile quick would take {format_duration(quick_seconds)}")
    if total_seconds > max_seconds:
        max_calls = declaration.max_calls or sum(spec.cost.call_count for spec in specs if not spec.skip_reason)
        while max_calls > 1 and predict_total(specs, max_calls) > max_seconds:
            max_calls = max_calls * 2 // 3
        options.append(f"--max-calls {max_calls} would take {format_duration(predict_total(specs, max_calls))}")
    return f"{advice} With less power, {', and '.join(options)}." if options else advice


def format_duration(seconds: float) -> str:
    """Return `seconds` in a suitable unit.

    >>> format_duration(45), format_duration(1000), format_duration(20_000)
    ('about 45 s', 'about 17 min', 'about 5.6 h')
    """
    if seconds < 100:
        return f"about {seconds:.2g} s"
    return f"about {seconds / 60:.0f} min" if seconds < 6000 else f"about {seconds / 3600:,.1f} h"

"""Format an estimate, and the reasons why one does not exist, as text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mplecheck.estimation.existence import SolverStatus
from mplecheck.formatting import format_count, format_list, format_p_value
from mplecheck.model import FIELD, Array

INDEFINITE_COVARIANCE_REASON = (
    "the sandwich covariance is not positive definite in this sample, so there is no standard error"
)
MODEL_ASSUMPTION_NOTE = "the intervals assume that the spins follow the model"
_MAX_LISTED_TERM_COUNT = 8


class ParameterRow(NamedTuple):
    """One parameter's row of a table. A nonexistent value is NaN."""

    estimate: float
    se: float
    low: float
    high: float
    p: float


def format_reason(status: SolverStatus, names: Sequence[str], direction: Array, free_count: int) -> str:
    """Return why there is no estimate, or no standard error. ``free_count`` is the number of estimated parameters."""
    signs_by_name = {name: sign for name, sign in zip(names, direction) if sign}
    coupling_names = names[: names.index(FIELD)]
    match status:
        case SolverStatus.AT_BOUND:
            return "beta is at its bound, where the sandwich standard error does not apply"
        case SolverStatus.NO_SCORED_SPINS:
            return "no spin is flippable and fully observed, so the sample says nothing about the parameters"
        case SolverStatus.CONSTANT_SIGN:
            return "every flippable spin has the same sign, so h runs to infinity"
        case SolverStatus.TOO_FEW_SPINS:
            return f"too few spins are flippable and fully observed to estimate {free_count:,} parameters"
        case SolverStatus.UNIDENTIFIED:
            return _format_unidentified_reason(list(signs_by_name), coupling_names)
        case SolverStatus.SEPARATED:
            return _format_separation_reason(signs_by_name, coupling_names)
        case SolverStatus.NOT_CONVERGED:
            return "the maximum lies where the pseudolikelihood is too flat for double precision to find it"
        case SolverStatus.UNDECIDED:
            return "existence is undecided, because the linear program that tests for separation failed"
    return ""


def _format_unidentified_reason(term_names: list[str], coupling_names: Sequence[str]) -> str:
    if len(term_names) > 1:
        return (
            f"{format_list(term_names, _MAX_LISTED_TERM_COUNT)} are collinear or constant over the flippable spins, "
            "so they are not identified; drop or fix those that repeat the others"
        )
    name = term_names[0]
    if name in coupling_names:
        return f"the fields of the flippable spins do not vary, so {name} is not identified"
    return f"the covariate {name} is constant over the flippable spins, so its slope is not identified"


def _format_separation_reason(signs_by_name: dict[str, float], coupling_names: Sequence[str]) -> str:
    divergence_text = format_list(
        [f"{name} runs to {'+' if sign > 0 else '-'}infinity" for name, sign in signs_by_name.items()],
        _MAX_LISTED_TERM_COUNT,
    )
    term_names = [name for name in signs_by_name if name != FIELD]
    if len(term_names) == 1 and term_names[0] in coupling_names:
        return f"separation: the fields predict the spins without error, so {divergence_text}"
    verb = "predicts" if len(term_names) == 1 else "predict"
    return (
        f"separation: {format_list(term_names, _MAX_LISTED_TERM_COUNT)} {verb} some of the spins without error, "
        f"so {divergence_text}"
    )


def format_parameter(name: str, row: ParameterRow, level: float) -> str:
    """Return a sentence with a free parameter's estimate and interval, or "" if it has neither."""
    interval_text = f"{100 * level:g}% interval {row.low:.5g} to {row.high:.5g}"
    if math.isnan(row.estimate):
        return "" if math.isinf(row.low) and math.isinf(row.high) else f"{name} still has the {interval_text}."
    error_text = "" if math.isnan(row.se) else f"standard error {row.se:.3g}; "
    return f"{name} = {row.estimate:.5g} ({error_text}{interval_text}; {format_p_value(row.p)})."


def format_missing_note(unobserved_count: int) -> str:
    subject = format_count(unobserved_count, "spin is", "spins are")
    return f"{subject} unobserved, and assumed to be missing independently of all the spins, given the covariates"

"""The protocol of the exact engines, and selection of the cheapest engine for a law.

The unit of cost is one enumerated state, which takes one or two nanoseconds.
"""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from mplecheck.errors import InputError
from mplecheck.exact import solutions
from mplecheck.exact.elimination import Elimination
from mplecheck.exact.enumeration import MAX_N, Enumeration
from mplecheck.exact.limits import IntractableError
from mplecheck.exact.planning import MAX_WORK, EliminationPlanner
from mplecheck.exact.solutions import SolutionEnumeration
from mplecheck.exact.trees import MAX_RANK
from mplecheck.model import Array, Law

METHODS = ("enumeration", "elimination", "solutions")

# An entry of an elimination table costs about as much as this many enumerated states.
_ENTRY_COST = 16
_MAX_ALWAYS_ENUMERATED_N = 14
# If every degree is within this margin of n, the first elimination table costs as much as enumeration.
_COMPLETE_DEGREE_MARGIN = 5
# Solutions are enumerated only if the other engines exceed this cost, and within this fraction of their cost.
_MIN_COST_FOR_SEARCH, _SEARCH_COST_FRACTION = 2**25, 0.5


class Engine(Protocol):
    @property
    def method(self) -> str: ...
    @property
    def log_z(self) -> float: ...
    @property
    def magnetization(self) -> Array: ...
    @property
    def flippable(self) -> Array: ...
    def iter_states(self) -> Iterator[tuple[Array, Array]]: ...
    def draw(self, size: int, rng: np.random.Generator) -> Array: ...


def select_engine(law: Law, method: str | None, max_cost: float, *, log_z_only: bool) -> Engine:
    """Return the engine named by `method`, or the cheapest. With `log_z_only`, it may support nothing but log Z."""
    if method not in (None, *METHODS):
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if method == "solutions":
        if solution_engine := SolutionEnumeration.build_if_tractable(law, min(max_cost, MAX_WORK)):
            return solution_engine
        raise _build_intractable_error([_describe_solution_limits(law)])
    enumeration_cost = 2.0**law.n if law.n <= MAX_N and method != "elimination" else math.inf
    planner = (
        EliminationPlanner(law) if method == "elimination" or (method is None and _can_have_small_width(law)) else None
    )
    elimination_cost = (
        _ENTRY_COST * planner.initial_plan.entry_count if planner and planner.initial_plan.is_feasible else math.inf
    )

    cost = min(enumeration_cost, elimination_cost)
    if method is None and cost > _MIN_COST_FOR_SEARCH:
        solution_engine = SolutionEnumeration.build_if_tractable(
            law, min(_SEARCH_COST_FRACTION * cost, max_cost, MAX_WORK)
        )
        if solution_engine:
            return solution_engine
    if planner and (cost == math.inf or cost > max_cost):
        if log_z_only and planner.can_compute_log_z():
            return Elimination(law, planner)
        plan = planner.find_table_plan(max_cost / _ENTRY_COST)
        elimination_cost = _ENTRY_COST * plan.entry_count if plan.is_feasible else math.inf
        cost = min(enumeration_cost, elimination_cost)

    if cost == math.inf:
        raise _build_intractable_error(_list_intractability_reasons(law, method, planner, log_z_only=log_z_only))
    if cost > max_cost:
        raise IntractableError(
            f"the cheapest exact engine has cost {cost:.3g}, which exceeds max_cost={max_cost:.3g}", cost
        )
    return Elimination(law, planner) if planner and elimination_cost < enumeration_cost else Enumeration(law)


def _can_have_small_width(law: Law) -> bool:
    return law.n > MAX_N or (law.n > _MAX_ALWAYS_ENUMERATED_N and law.degrees.min() <= law.n - _COMPLETE_DEGREE_MARGIN)


def _list_intractability_reasons(
    law: Law, method: str | None, planner: EliminationPlanner | None, *, log_z_only: bool
) -> list[str]:
    reasons = []
    if law.n > MAX_N and method != "elimination":
        reasons.append(f"{law.n:,} spins are too many to enumerate (limit {MAX_N})")
    if planner and log_z_only:
        plan = planner.find_table_plan()
        work_reason = f"at width {plan.width}, elimination would fill {plan.entry_count:.2g} table entries"
        width_reason = f"its elimination width is about {plan.width:,} (limit {MAX_RANK})"
        reasons.append(width_reason if plan.width > MAX_RANK else work_reason)
    elif planner:
        reasons.append(planner.find_table_plan(0).infeasibility_reason)
    if len(law.formula) and method is None:
        reasons.append(_describe_solution_limits(law))
    return reasons


def _describe_solution_limits(law: Law) -> str:
    if not len(law.formula):
        return "it has no formula whose solutions could be enumerated"
    limits = (
        f"limits {solutions.MAX_SOLUTION_COUNT:,} solutions, {solutions.MAX_SPIN_COUNT:,} spins and about 2 s of search"
    )
    return f"its solutions could not be enumerated ({limits})"


def _build_intractable_error(reasons: list[str]) -> IntractableError:
    return IntractableError(
        f"exact computation is intractable for this model: {', and '.join(reasons)}; use mc.sample for draws"
    )

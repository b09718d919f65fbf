"""The engine for graphs of small treewidth. log Z stores no tables, so its width limit is higher."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mplecheck.exact import contraction
from mplecheck.exact.conditionals import ConditionalTables, compute_log_z_in_log_space
from mplecheck.exact.enumeration import Enumeration
from mplecheck.exact.limits import IntractableError
from mplecheck.exact.ordering import MAX_WIDTH
from mplecheck.exact.planning import EliminationPlanner
from mplecheck.model import Array, Law

# Tables of up to 128 MB are stored even for log Z, in case another quantity is requested next.
_MAX_EAGER_ENTRY_COUNT = 2**24


class Elimination:
    method = "elimination"

    def __init__(self, law: Law, planner: EliminationPlanner) -> None:
        self._law = law
        self._planner = planner

    @cached_property
    def _conditionals(self) -> ConditionalTables:
        plan = self._planner.find_table_plan()
        if not plan.is_feasible:
            raise IntractableError(
                f"only log Z is tractable for this model: {plan.infeasibility_reason}; use mc.sample for draws"
            )
        return ConditionalTables(self._law, plan)

    @cached_property
    def log_z(self) -> float:
        planner = self._planner
        if planner.is_narrow and planner.initial_plan.entry_count <= _MAX_EAGER_ENTRY_COUNT:
            return self._conditionals.log_z
        range_reason = ""
        if not planner.is_narrow and (schedule := planner.contraction_schedule):
            try:
                return contraction.compute_log_z(self._law, schedule.factors, schedule.joins)
            except contraction.FloatRangeError:
                range_reason = "the weights exceed the float64 range, and in log space "
        if plan := planner.find_log_space_plan():
            return compute_log_z_in_log_space(self._law, plan)
        raise IntractableError(f"log Z is intractable: {range_reason}the elimination width must be at most {MAX_WIDTH}")

    @cached_property
    def magnetization(self) -> Array:
        return np.asarray(2 * self._conditionals.compute_marginals(use_flippability=False) - 1)

    @cached_property
    def flippable(self) -> Array:
        return (
            self._conditionals.compute_marginals(use_flippability=True)
            if len(self._law.formula)
            else np.ones(self._law.n)
        )

    def iter_states(self) -> Iterator[tuple[Array, Array]]:
        return self._enumeration.iter_states()

    @cached_property
    def _enumeration(self) -> Enumeration:
        return Enumeration(self._law)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._conditionals.draw(size, rng)

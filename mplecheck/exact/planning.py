"""Budgeted search for a better order. The budget is a fraction of the work that the best order so far would take.

Work is counted in nanoseconds of a nominal machine, and never read from a clock, so that a plan is reproducible.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from mplecheck.exact import contraction, ordering
from mplecheck.exact.ordering import EliminationPlan
from mplecheck.exact.trees import MAX_RANK, Annealer, ContractionTree, Join, Scopes
from mplecheck.model import Network

MAX_WORK = 6e10
"""The work limit for log Z: about a minute."""
MAX_LIVE_ENTRY_COUNT = 2**28 + 2**27 + 2**24
"""The limit on entries in memory at one time during a contraction: 3.4 GB."""

# Work per elimination entry: to sum it out in log space, and to also store it and read it back.
_LOG_SUM_WORK, _STORED_ENTRY_WORK = 3.0, 10.0
# A tree has interpreter overhead per factor, which is amortized only above this many entries per factor.
_MIN_TREE_ENTRIES_PER_FACTOR = 10_000
# The annealer stores one bit per spin and node, and rarely reduces the width by more than ten.
_MAX_ANNEALED_N, _MAX_INITIAL_WIDTH = 4096, 38
_MAX_ANNEALING_SPEEDUP = 2**8
_SEARCH_WORK_FRACTION, _MAX_SEARCH_WORK = 0.5, 1.5e9
_DESCENT_SWEEP_COUNT, _INITIAL_SWEEP_COUNT, _SWEEP_GROWTH_FACTOR, _INITIAL_TEMPERATURE = 20, 600, 3, 0.35


@dataclass(frozen=True)
class ContractionSchedule:
    """The joins of a contraction."""

    factors: Scopes
    joins: list[Join]

    @property
    def max_rank(self) -> int:
        return max(join.rank for join in self.joins)


class EliminationPlanner:
    """Lazily computed elimination plans for one graph and formula."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._can_anneal = network.n <= _MAX_ANNEALED_N
        self.initial_plan = ordering.plan_elimination(network, _MAX_INITIAL_WIDTH if self._can_anneal else MAX_RANK)
        self._table_plan: EliminationPlan | None = None

    @property
    def is_narrow(self) -> bool:
        """Whether `initial_plan` is so cheap that building a contraction tree would cost more than it saves."""
        factor_count = max(self._network.edge_count + len(self._network.formula), self._network.n)
        return (
            self.initial_plan.width <= ordering.MAX_WIDTH
            and self.initial_plan.entry_count <= _MIN_TREE_ENTRIES_PER_FACTOR * factor_count
        )

    def can_compute_log_z(self) -> bool:
        return bool((not self.is_narrow and self.contraction_schedule) or self.find_log_space_plan())

    def find_table_plan(self, max_entry_count: float = math.inf) -> EliminationPlan:
        """Return the plan with the fewest entries. Anneal once, if that might meet `max_entry_count`."""
        target_entry_count = min(max_entry_count, ordering.MAX_ENTRY_COUNT)
        can_meet_target = (
            self._can_anneal
            and not self.is_narrow
            and self.initial_plan.entry_count <= _MAX_ANNEALING_SPEEDUP * target_entry_count
        )
        if self._table_plan is None and can_meet_target:
            annealer = self._run_annealer(
                use_matmul=False, work_per_cost=_STORED_ENTRY_WORK / 2, max_work=_STORED_ENTRY_WORK * target_entry_count
            )
            graph = ordering.build_primal_graph(self._network)
            annealed_plan = ordering.build_plan(graph, annealer.tree.to_order(self._factors), _MAX_INITIAL_WIDTH)
            self._table_plan = min(
                self.initial_plan, annealed_plan, key=lambda plan: (not plan.is_feasible, plan.entry_count)
            )
        return self._table_plan or self.initial_plan

    @cached_property
    def contraction_schedule(self) -> ContractionSchedule | None:
        """The fastest contraction found, or None if it exceeds the work or memory limit."""
        if self.initial_plan.entry_count > (_MAX_ANNEALING_SPEEDUP if self._can_anneal else 1) * MAX_WORK:
            return None
        if self._can_anneal:
            annealer = self._run_annealer(use_matmul=True, work_per_cost=1.0, max_work=MAX_WORK)
            if annealer.cost > MAX_WORK:
                return None
            tree = annealer.tree
        else:
            tree = self._initial_tree
        schedule = ContractionSchedule(self._factors, tree.list_joins(self._factors))
        is_within_limits = (
            schedule.max_rank <= MAX_RANK
            and contraction.compute_peak_entry_count(schedule.joins, self._factors) <= MAX_LIVE_ENTRY_COUNT
        )
        return schedule if is_within_limits else None

    def find_log_space_plan(self) -> EliminationPlan | None:
        """Return a plan that computes log Z in log space, at any temperature and without storing tables, or None."""
        plan = self.find_table_plan()
        return plan if plan.width <= ordering.MAX_WIDTH and plan.entry_count * _LOG_SUM_WORK <= MAX_WORK else None

    @cached_property
    def _factors(self) -> Scopes:
        return contraction.list_factor_scopes(self._network)

    @cached_property
    def _initial_tree(self) -> ContractionTree:
        return ContractionTree.from_order(self.initial_plan.order, self.initial_plan.parents, self._factors)

    def _run_annealer(self, *, use_matmul: bool, work_per_cost: float, max_work: float) -> Annealer:
        """Anneal in rounds of increasing length, within a fraction of `max_work` and of the best tree's work."""
        annealer = Annealer(self._initial_tree, self._factors, self._network.n, use_matmul=use_matmul)
        # A positive temperature only degrades a lattice's order, so greedy descent runs first.
        annealer.run_sweeps(_DESCENT_SWEEP_COUNT, 0.0)
        sweep_count, search_work = _INITIAL_SWEEP_COUNT, 0.0
        while True:
            search_work += sweep_count * annealer.sweep_cost
            if search_work > min(
                _SEARCH_WORK_FRACTION * min(work_per_cost * annealer.cost, max_work), _MAX_SEARCH_WORK
            ):
                return annealer
            annealer.run_sweeps(sweep_count, _INITIAL_TEMPERATURE)
            sweep_count *= _SWEEP_GROWTH_FACTOR

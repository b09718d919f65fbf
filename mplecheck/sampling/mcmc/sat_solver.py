"""Solutions of the formula, from a SAT solver."""

from functools import cached_property
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np
lazy from pysat.solvers import Solver

from mplecheck.errors import InputError
from mplecheck.exact import UNSATISFIABLE_MESSAGE
from mplecheck.model import Array, Network, satisfies_formula

MAX_CONFLICT_COUNT = 500_000
"""The conflict limit for each solution."""
# Python handles SIGINT only between solver calls, so the search is split into short calls.
_CONFLICTS_PER_CALL = 2000
_MAX_ASSUMPTION_COUNT = 8


class FlipResult(NamedTuple):
    """If `solution` is None and `is_unsatisfiable` is False, the solver hit its conflict limit."""

    solution: Array | None
    is_unsatisfiable: bool


class SolutionFinder:
    """Finds solutions near given configurations. Use it as a context manager, which frees the solver."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._variables = np.arange(1, network.formula.variable_count + 1)
        self.conflict_count = 0
        """The solver's cumulative conflict count."""
        self._last_variable = len(self._variables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if "_solver" in vars(self):
            self._solver.delete()

    @cached_property
    def _solver(self) -> Any:
        """The solver, created lazily. It is never needed if all preferred phases satisfy the formula."""
        return Solver(name="minisat22", bootstrap_with=self._network.formula)

    def find_nearby_solutions(self, preferred_phases: Array, priorities: Array | None = None) -> Array:
        """Return, for each row of `preferred_phases`, a solution that has those values wherever the solver can choose.

        By default the solver always overrides the same phases. With `priorities`, it keeps those of highest priority.
        """
        solutions = preferred_phases.copy()
        for row in np.flatnonzero(~satisfies_formula(self._network, preferred_phases)):
            self._set_phases(preferred_phases[row])
            is_satisfiable = (
                priorities is not None and self._solve_with_assumptions(preferred_phases[row], priorities[row])
            ) or self._run_solver([])
            if is_satisfiable is None:
                raise InputError(
                    f"the SAT solver found no solution of the formula within {MAX_CONFLICT_COUNT:,} conflicts"
                )
            if not is_satisfiable:
                raise InputError(UNSATISFIABLE_MESSAGE)
            solutions[row] = self._read_solution(preferred_phases[row])
        return solutions

    def find_flipped_solution(self, solution: Array, spins: Array) -> FlipResult:
        """Search for a solution that differs from `solution` on at least one of `spins`."""
        self._last_variable += 1
        selector = self._last_variable  # The new clause is active only while its selector is assumed.
        self._solver.add_clause([-selector, *(-(spins + 1) * solution[spins]).tolist()])
        preferred_phases = solution.copy()
        preferred_phases[spins] *= -1
        self._set_phases(preferred_phases)
        is_satisfiable = self._run_solver([selector])
        return FlipResult(
            self._read_solution(preferred_phases) if is_satisfiable else None, is_unsatisfiable=is_satisfiable is False
        )

    def _set_phases(self, preferred_phases: Array) -> None:
        self._solver.set_phases((self._variables * preferred_phases[: len(self._variables)]).tolist())

    def _solve_with_assumptions(self, preferred_phases: Array, priorities: Array) -> bool:
        """Return whether a short search finds a solution that keeps the highest-priority phases of violated clauses."""
        formula = self._network.formula
        is_satisfied = np.logical_or.reduceat(preferred_phases[formula.spins] == formula.signs, formula.starts[:-1])
        violating_spins = np.unique(formula.spins[~is_satisfied[formula.clause_indices]])
        spins = violating_spins[np.argsort(-priorities[violating_spins], kind="stable")[:_MAX_ASSUMPTION_COUNT]]
        literals = ((spins + 1) * preferred_phases[spins]).tolist()
        while (is_satisfiable := self._run_solver(literals, _CONFLICTS_PER_CALL)) is False:
            unsat_core = self._solver.get_core()
            if not unsat_core:
                break
            literals.remove(max(unsat_core, key=literals.index))
        return bool(is_satisfiable)

    def _run_solver(self, assumptions: list[int], max_conflict_count: int = MAX_CONFLICT_COUNT) -> bool | None:
        """Return whether there is a solution under `assumptions`, or None after `max_conflict_count` conflicts."""
        for _ in range(max_conflict_count // _CONFLICTS_PER_CALL):
            self._solver.conf_budget(_CONFLICTS_PER_CALL)
            # Without expect_interrupt, PySAT takes over SIGINT, turns it into its own error, and leaves it blocked.
            is_satisfiable = self._solver.solve_limited(assumptions, expect_interrupt=True)
            self.conflict_count = self._solver.accum_stats()["conflicts"]
            if is_satisfiable is not None:
                return bool(is_satisfiable)
        return None

    def _read_solution(self, preferred_phases: Array) -> Array:
        solution = preferred_phases.copy()
        solution[: len(self._variables)] = np.sign(self._solver.get_model()[: len(self._variables)])
        return solution

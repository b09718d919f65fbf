"""Enumerate the solutions of a formula by backtracking with unit propagation.

A branch ends as soon as every clause is satisfied, and then represents all values of the unassigned spins. A formula
with too many solutions is therefore detected early.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mplecheck.jit import jit
from mplecheck.model import Array, Network

_LIMIT_EXCEEDED = -1
_UNASSIGNED = 0
# A clause with k unassigned literals adds 4⁻ᵏ to the score of each, so that short clauses decide the next branch.
_CLAUSE_WEIGHTS = 0.25 ** np.arange(64)


class _ClauseArrays(NamedTuple):
    starts: Array
    spins: Array
    signs: Array
    occurrence_starts: Array
    occurrence_clauses: Array
    occurrence_signs: Array


class _SearchState(NamedTuple):
    values: Array
    """+1, −1 or `_UNASSIGNED` for each spin."""
    true_counts: Array
    unassigned_counts: Array
    trail: Array
    """The spins in order of assignment."""
    has_untried_branch: Array
    """For each trail index, whether it is a decision whose opposite value has not been tried."""


def count_solutions(network: Network, max_solution_count: float, max_work: float) -> int | None:
    """Return the number of solutions, or None above `max_solution_count` solutions or `max_work` literal visits."""
    solution_count = _search_solutions(
        _pack_clauses(network), network.n, float(max_solution_count), float(max_work), np.zeros((0, 0), np.uint8)
    )
    return None if solution_count == _LIMIT_EXCEEDED else int(solution_count)


def list_solutions(network: Network, solution_count: int) -> Array:
    """Return all `solution_count` solutions as rows of packed bits, with the first spin in the lowest bit."""
    packed = np.zeros((solution_count, (network.n + 7) // 8), np.uint8)
    _search_solutions(_pack_clauses(network), network.n, float(solution_count), math.inf, packed)
    return packed


def _pack_clauses(network: Network) -> _ClauseArrays:
    formula = network.formula
    return _ClauseArrays(formula.starts, formula.spins, formula.signs, *network.occurrences)


@jit
def _search_solutions(clauses: _ClauseArrays, n: int, max_solution_count: float, max_work: float, packed: Array) -> int:
    """Count the solutions, and write them to `packed` if it has rows."""
    widths = clauses.starts[1:] - clauses.starts[:-1]
    trail, has_untried_branch = np.empty(n, np.int64), np.zeros(n, np.bool_)
    state = _SearchState(np.zeros(n, np.int8), np.zeros_like(widths), widths, trail, has_untried_branch)
    literal_scores = np.empty((n, 2))
    depth, solution_count, work = 0, 0, 0.0
    while work <= max_work:
        work += len(clauses.spins) + n
        spin, value = _select_literal(clauses, state, literal_scores)
        if spin >= 0:
            has_untried_branch[depth] = True
            depth, is_consistent = _propagate_units(clauses, state, depth, spin, value)
            if is_consistent:
                continue
        else:
            if solution_count + 2.0 ** min(n - depth, 64) > max_solution_count:
                return _LIMIT_EXCEEDED
            if len(packed):
                _write_completions(state.values, packed[solution_count:])
            solution_count += 1 << (n - depth)
        depth = _take_next_branch(clauses, state, depth)
        if depth == 0:
            return solution_count
    return _LIMIT_EXCEEDED


@jit
def _take_next_branch(clauses: _ClauseArrays, state: _SearchState, depth: int) -> int:
    """Backtrack to a decision whose opposite value has no conflict. Return the new depth, or 0 if there is none."""
    while depth > 0:
        depth -= 1
        spin = state.trail[depth]
        value: Any = np.int64(state.values[spin])
        _update_assignment(clauses, state, spin, value, -1)
        if state.has_untried_branch[depth]:
            state.has_untried_branch[depth] = False
            depth, is_consistent = _propagate_units(clauses, state, depth, spin, -value)
            if is_consistent:
                return depth
    return 0


@jit
def _select_literal(clauses: _ClauseArrays, state: _SearchState, literal_scores: Array) -> tuple[int, int]:
    """Return the branching spin and its higher-scoring value. The spin is −1 if every clause is satisfied."""
    literal_scores[:] = 0.0
    for clause in range(len(state.true_counts)):
        if state.true_counts[clause] == 0:
            weight = _CLAUSE_WEIGHTS[min(state.unassigned_counts[clause], len(_CLAUSE_WEIGHTS) - 1)]
            for literal_index in range(clauses.starts[clause], clauses.starts[clause + 1]):
                literal_scores[clauses.spins[literal_index], 1 if clauses.signs[literal_index] > 0 else 0] += weight
    best_spin, best_score = -1, 0.0
    for spin in range(len(literal_scores)):
        negative_score, positive_score = literal_scores[spin, 0], literal_scores[spin, 1]
        # The geometric mean prefers a spin that shortens clauses whichever value it takes.
        score = negative_score + positive_score + 4 * math.sqrt(negative_score * positive_score)
        if state.values[spin] == _UNASSIGNED and score > best_score:
            best_spin, best_score = spin, score
    return best_spin, 1 if literal_scores[best_spin, 1] >= literal_scores[best_spin, 0] else -1


@jit
def _propagate_units(
    clauses: _ClauseArrays, state: _SearchState, depth: int, spin: int, value: int
) -> tuple[int, bool]:
    """Assign `value` to `spin` and propagate unit clauses. Return the new depth, and False on a conflict."""
    state.trail[depth] = spin
    _update_assignment(clauses, state, spin, value, 1)
    queue_head, depth = depth, depth + 1
    while queue_head < depth:
        assigned_spin = state.trail[queue_head]
        queue_head += 1
        for occurrence in range(clauses.occurrence_starts[assigned_spin], clauses.occurrence_starts[assigned_spin + 1]):
            clause = clauses.occurrence_clauses[occurrence]
            if state.true_counts[clause] > 0 or state.unassigned_counts[clause] > 1:
                continue
            if state.unassigned_counts[clause] == 0:
                return depth, False
            literal_index = clauses.starts[clause]
            while state.values[clauses.spins[literal_index]] != _UNASSIGNED:
                literal_index += 1
            state.trail[depth] = clauses.spins[literal_index]
            implied_value: Any = np.int64(
                clauses.signs[literal_index]
            )  # One type for every call, so that it is compiled once.
            _update_assignment(clauses, state, state.trail[depth], implied_value, 1)
            depth += 1
    return depth, True


@jit
def _update_assignment(clauses: _ClauseArrays, state: _SearchState, spin: int, value: int, delta: int) -> None:
    """Assign `value` to `spin` if `delta` is 1, or undo that assignment if `delta` is −1."""
    state.values[spin] = value if delta > 0 else _UNASSIGNED
    for occurrence in range(clauses.occurrence_starts[spin], clauses.occurrence_starts[spin + 1]):
        clause = clauses.occurrence_clauses[occurrence]
        state.unassigned_counts[clause] -= delta
        if clauses.occurrence_signs[occurrence] == value:
            state.true_counts[clause] += delta


@jit
def _write_completions(values: Array, packed: Array) -> None:
    """Write every completion of the partial assignment `values`. Each unassigned spin doubles the row count."""
    for spin in range(len(values)):
        if values[spin] > 0:
            packed[0, spin >> 3] |= 1 << (spin & 7)
    row_count = 1
    for spin in range(len(values)):
        if values[spin] == _UNASSIGNED:
            for row in range(row_count):
                for byte in range(packed.shape[1]):
                    packed[row_count + row, byte] = packed[row, byte]
                packed[row_count + row, spin >> 3] |= 1 << (spin & 7)
            row_count *= 2

"""The elimination tree, and the index arithmetic on its tables.

Spins are numbered by the step that sums them out. In a step's table, bit b represents member b of its separator, and
the step's own spin is the top bit. A step's parent is the earliest member of its separator, so the parent's spin is the
top bit of the message that it receives.
"""

from typing import NamedTuple

import numpy as np

from mplecheck.exact.ordering import EliminationPlan
from mplecheck.jit import jit
from mplecheck.model import Array, Formula


class EliminationSteps(NamedTuple):
    """Children and clauses are linked lists: `first_*` is the head, `next_*` the successor, and −1 the end."""

    order: Array
    step_indices: Array
    starts: Array
    separators: Array
    offsets: Array
    """The offset of each step's table, if all are stored contiguously."""
    first_child: Array
    next_child: Array
    first_clause: Array
    next_clause: Array
    clause_steps: Array
    """The step that applies each clause: that of its first variable."""
    clause_bits: Array
    false_bits: Array
    """The clause is false where ``index & clause_bits == false_bits``."""


def build_steps(plan: EliminationPlan, formula: Formula) -> EliminationSteps:
    n = len(plan.order)
    step_indices = np.empty_like(plan.order)
    step_indices[plan.order] = np.arange(n)
    offsets = np.concatenate([[0], np.cumsum(1 << np.diff(plan.starts))])
    literal_steps = step_indices[formula.spins].astype(np.int64)
    clause_steps, clause_bits, false_bits = _assign_clauses(
        plan.starts, plan.separators, formula.starts, literal_steps, formula.signs
    )
    return EliminationSteps(
        plan.order,
        step_indices,
        plan.starts,
        plan.separators,
        offsets,
        *_build_linked_lists(plan.parents.astype(np.int64), n),
        *_build_linked_lists(clause_steps, n),
        clause_steps,
        clause_bits,
        false_bits,
    )


@jit
def _build_linked_lists(owners: Array, n: int) -> tuple[Array, Array]:
    """Return each step's first item, and each item's successor among the items with the same entry in `owners`."""
    heads, successors = np.full(n, -1), np.full(len(owners), -1)
    for item_index in range(len(owners)):
        if owners[item_index] >= 0:
            successors[item_index] = heads[owners[item_index]]
            heads[owners[item_index]] = item_index
    return heads, successors


@jit
def _assign_clauses(
    starts: Array, separators: Array, clause_starts: Array, literal_steps: Array, signs: Array
) -> tuple[Array, Array, Array]:
    clause_count = len(clause_starts) - 1
    clause_steps = np.full(clause_count, len(starts))
    clause_bits, false_bits = np.zeros(clause_count, np.int64), np.zeros(clause_count, np.int64)
    for clause in range(clause_count):
        for entry_index in range(clause_starts[clause], clause_starts[clause + 1]):
            clause_steps[clause] = min(clause_steps[clause], literal_steps[entry_index])
        for entry_index in range(clause_starts[clause], clause_starts[clause + 1]):
            bit = get_spin_bit(starts, separators, clause_steps[clause], literal_steps[entry_index])
            clause_bits[clause] |= bit
            if signs[entry_index] < 0:
                false_bits[clause] |= bit
    return clause_steps, clause_bits, false_bits


@jit
def get_spin_bit(starts: Array, separators: Array, t: int, member: int) -> int:
    """Return the bit mask of `member` in step t's table index. The step's own spin has the top bit."""
    entry_index = starts[t]
    while entry_index < starts[t + 1] and separators[entry_index] != member:
        entry_index += 1
    return 1 << int(entry_index - starts[t])


@jit
def project_onto_child(steps: EliminationSteps, t: int, child: int, projection: Array) -> None:
    """Write to `projection`, for each state of step t's separator, its index in the lower half of `child`'s message."""
    projection[0] = 0
    child_entry_index, stride = steps.starts[child], 1
    for bit in range(steps.starts[t + 1] - steps.starts[t]):
        shift = np.uint32(0)
        if steps.separators[child_entry_index] == steps.separators[steps.starts[t] + bit]:
            shift = np.uint32(stride)
            child_entry_index += 1
            stride *= 2
        upper_half = projection[1 << bit :]
        for j in range(1 << bit):
            upper_half[j] = projection[j] + shift


@jit
def fill_matching_entries(table: Array, size: int, mask: int, pattern: int, value: float) -> None:
    """Set `table[index] = value` wherever `index & mask == pattern`, by enumerating the subsets of the other bits."""
    free_mask = (size - 1) & ~mask
    subset = free_mask
    while True:
        table[subset | pattern] = value
        if subset == 0:
            return
        subset = (subset - 1) & free_mask

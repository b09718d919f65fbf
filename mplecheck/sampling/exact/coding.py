"""Besag's coding sets, whose conditional law is known exactly without sampling."""

import numpy as np

from mplecheck.jit import jit
from mplecheck.model import Array, Network


def find_coding_set(network: Network, rng: np.random.Generator) -> Array:
    """Return a maximal set of spins that share no edge and no clause. Given the other spins they are independent."""
    starts, neighbours, _ = network.adjacency
    occurrence_starts, occurrence_clauses, _ = network.occurrences
    # Spins with few edges and clauses exclude few others, so they are tried first.
    order = np.lexsort([rng.random(network.n), network.degrees + np.diff(occurrence_starts)])
    return _select_independent_set(
        order, starts, neighbours, occurrence_starts, occurrence_clauses, len(network.formula)
    )


@jit
def _select_independent_set(
    order: Array,
    starts: Array,
    neighbours: Array,
    occurrence_starts: Array,
    occurrence_clauses: Array,
    clause_count: int,
) -> Array:
    """Select each spin in `order`, unless it shares an edge or a clause with a selected spin."""
    is_selected = np.zeros(len(order), np.bool_)
    is_covered = np.zeros(clause_count, np.bool_)
    for i in order:
        is_selected[i] = True
        for entry_index in range(starts[i], starts[i + 1]):
            is_selected[i] &= not is_selected[neighbours[entry_index]]
        for entry_index in range(occurrence_starts[i], occurrence_starts[i + 1]):
            is_selected[i] &= not is_covered[occurrence_clauses[entry_index]]
        for entry_index in range(occurrence_starts[i], occurrence_starts[i + 1]):
            is_covered[occurrence_clauses[entry_index]] |= is_selected[i]
    return is_selected

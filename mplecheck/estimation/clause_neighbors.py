"""Find how flipping one spin changes the flippability of the spins that share a clause with it.

A clause is *critical* for the spin of its only true literal. A spin with a critical clause is not flippable.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mplecheck.estimation.vector_operations import select_implementation
from mplecheck.jit import jit_no_allocation
from mplecheck.model import Array, Network

_INITIAL_CAPACITY_PER_SPIN = 2


class FlippabilityChanges(NamedTuple):
    """One entry for each scored spin and each clause neighbor whose flippability its flip would change."""

    sample_offsets: Array
    """The index of each sample's first entry."""
    flipped_indices: Array
    neighbor_indices: Array
    change_signs: Array
    """+1 if the neighbor becomes scored, and −1 if it becomes unscored."""
    couplings: Array
    """(K, entries): each matrix's coupling between the flipped spin and the neighbor."""


def find_flippability_changes(
    network: Network, matrices: Sequence[sparse.csr_array], spins: Array, masked_spins: Array, observed_mask: Array
) -> FlippabilityChanges:
    """Return the changes. ``masked_spins`` is 0 where unscored; ``observed_mask`` marks fully observed spins."""
    clause_buffer = np.empty((2, len(network.formula)), np.int64)
    spin_buffer = np.zeros((2, network.n), np.int64)
    sample_offsets = np.zeros(len(spins) + 1, np.int64)

    def collect_records(capacity: int) -> Array:
        records = np.empty((3, capacity), np.int32)
        select_implementation(_record_changes)(
            spins, masked_spins, observed_mask, network.occurrences, clause_buffer, spin_buffer, sample_offsets, records
        )
        return records

    records = collect_records(_INITIAL_CAPACITY_PER_SPIN * spins.size)
    change_count = int(sample_offsets[-1])
    if change_count > records.shape[1]:
        records = collect_records(change_count)
    flipped_indices, neighbor_indices, change_signs = records[:, :change_count]
    couplings = (
        np.stack([J[flipped_indices, neighbor_indices] for J in matrices])
        if change_count
        else np.empty((len(matrices), 0))
    )
    return FlippabilityChanges(sample_offsets, flipped_indices, neighbor_indices, change_signs.astype(float), couplings)


@jit_no_allocation
def _record_changes(
    spins: Array,
    masked_spins: Array,
    observed_mask: Array,
    occurrences: tuple[Array, Array, Array],
    clause_buffer: Array,
    spin_buffer: Array,
    sample_offsets: Array,
    records: Array,
) -> None:
    """Count all changes in ``sample_offsets``, and write as many as fit into ``records``."""
    occurrence_offsets, clause_indices, literal_signs = occurrences
    true_counts, true_index_sums = clause_buffer[0], clause_buffer[1]
    critical_counts, critical_deltas = spin_buffer[0], spin_buffer[1]
    change_count = 0
    for sample_index in range(len(spins)):
        s = spins[sample_index]
        _count_true_literals(s, occurrences, true_counts, true_index_sums, critical_counts)
        for i in range(len(s)):
            if masked_spins[sample_index, i] == 0:
                continue
            for occurrence_index in range(occurrence_offsets[i], occurrence_offsets[i + 1]):
                neighbor_index, delta = _get_critical_count_change(
                    i,
                    literal_signs[occurrence_index] == s[i],
                    true_counts[clause_indices[occurrence_index]],
                    true_index_sums[clause_indices[occurrence_index]],
                )
                critical_deltas[neighbor_index] += delta
            for occurrence_index in range(occurrence_offsets[i], occurrence_offsets[i + 1]):
                neighbor_index, _ = _get_critical_count_change(
                    i,
                    literal_signs[occurrence_index] == s[i],
                    true_counts[clause_indices[occurrence_index]],
                    true_index_sums[clause_indices[occurrence_index]],
                )
                was_flippable, is_flippable = (
                    critical_counts[neighbor_index] == 0,
                    critical_counts[neighbor_index] + critical_deltas[neighbor_index] == 0,
                )
                critical_deltas[neighbor_index] = 0  # A neighbor in several clauses must be counted once.
                if was_flippable != is_flippable and observed_mask[sample_index, neighbor_index]:
                    if change_count < records.shape[1]:
                        records[0, change_count], records[1, change_count], records[2, change_count] = (
                            i,
                            neighbor_index,
                            1 if is_flippable else -1,
                        )
                    change_count += 1
        sample_offsets[sample_index + 1] = change_count


@jit_no_allocation
def _count_true_literals(
    s: Array,
    occurrences: tuple[Array, Array, Array],
    true_counts: Array,
    true_index_sums: Array,
    critical_counts: Array,
) -> None:
    """Fill each clause's count and index sum of true literals, and each spin's count of critical clauses."""
    occurrence_offsets, clause_indices, literal_signs = occurrences
    for clause_index in range(len(true_counts)):
        true_counts[clause_index] = true_index_sums[clause_index] = 0
    for i in range(len(s)):
        critical_counts[i] = 0
        for occurrence_index in range(occurrence_offsets[i], occurrence_offsets[i + 1]):
            is_true = 1 if literal_signs[occurrence_index] == s[i] else 0
            true_counts[clause_indices[occurrence_index]] += is_true
            true_index_sums[clause_indices[occurrence_index]] += i * is_true
    for clause_index in range(len(true_counts)):
        if true_counts[clause_index] == 1:
            critical_counts[true_index_sums[clause_index]] += 1


@jit_no_allocation
def _get_critical_count_change(i: int, is_true: bool, true_count: int, true_index_sum: int) -> tuple[int, int]:
    """Return the spin that gains (+1) or loses (−1) this critical clause when spin ``i`` flips, and that sign."""
    if is_true and true_count == 2:
        return true_index_sum - i, 1
    if not is_true and true_count == 1:
        return true_index_sum, -1
    return i, 0

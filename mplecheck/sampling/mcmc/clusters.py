"""The Swendsen–Wang kernel, for couplings of either sign, with external fields and clauses.

An edge whose spins agree with its sign becomes a bond with probability 1 − exp(−2|J_ij|). Conditional on the bonds, the
couplings drop out: each cluster of bonded spins acts as one spin, whose field is the sum of its members' fields.
"""

import math
from typing import ClassVar

import numpy as np

from mplecheck.jit import exp_negative, jit, jit_inline
from mplecheck.model import Array, Law
from mplecheck.sampling.mcmc.chains import (
    ChainState,
    advance_sfc32,
    allocate_thresholds,
    draw_thresholds,
    f32,
    to_uniform,
    u32,
)
from mplecheck.sampling.mcmc.single_spin import HeatBath, PackedAdjacency

# Work per lane, in approximate nanoseconds.
_WORK_PER_SPIN, _WORK_PER_FIELD, _WORK_PER_EDGE, _WORK_PER_LITERAL = 2.0, 4.0, 1.0, 6.0
_END_OF_LIST = -1


class SwendsenWang(HeatBath):
    """A sweep flips clusters and then updates single spins, which cluster moves rarely do at low temperature."""

    method: ClassVar[str] = "swendsen-wang"

    def __init__(self, law: Law) -> None:
        super().__init__(law)
        self._has_fields = bool(law.fields.any())

    @classmethod
    def estimate_sweep_work(cls, law: Law) -> float:
        work_per_spin = _WORK_PER_SPIN + (_WORK_PER_FIELD if law.fields.any() else 0)
        cluster_work = (
            work_per_spin * law.n + _WORK_PER_EDGE * law.edge_count + _WORK_PER_LITERAL * law.formula.literals.size
        )
        return float(HeatBath.estimate_sweep_work(law) + cluster_work)

    def advance_chains(self, sweep_count: int) -> None:
        self.total_work += sweep_count * self.sweep_work
        for _ in range(sweep_count):
            self.flip_clusters()
            self.run_sweeps(1)

    def flip_clusters(self) -> None:
        parents = _draw_bonds(self.chains, *self.law.adjacency)
        # Cluster fields are summed in double precision, because those of large clusters often nearly cancel.
        flip_signs = _draw_cluster_flips(self.chains, parents, self.law.fields if self._has_fields else np.zeros(0))
        if len(self.law.formula):
            _apply_cluster_proposals(self.chains, self._adjacency, parents, flip_signs)
        else:
            np.multiply(self.chains.spins, flip_signs, out=self.chains.spins)


@jit
def _draw_bonds(chains: ChainState, starts: Array, neighbours: Array, weights: Array) -> Array:
    """Draw the bonds. Return the clusters as union-find forests, (n, lanes), in which `parents[i] <= i`.

    Most bonds only attach a spin to the tree of an earlier neighbour, which is vectorized across lanes. The few that
    merge two trees are then processed one lane at a time.
    """
    spins, _, rng_states, scales, _, _ = chains
    n, lane_count = spins.shape
    a, b, c, counter = rng_states[0], rng_states[1], rng_states[2], rng_states[3]
    parents = np.empty((n, lane_count), u32)
    spin_parents, neighbour_parents, pending_lanes = (
        np.empty(lane_count, u32),
        np.empty(lane_count, u32),
        np.empty(lane_count + 1, u32),
    )
    thresholds, abs_coupling = np.zeros(lane_count, u32), 0.0
    for i in range(np.uint64(n)):
        spin_parents[:] = i
        for entry_index in range(starts[i], starts[i + u32(1)]):
            j, coupling_sign = u32(neighbours[entry_index]), np.int8(1 if weights[entry_index] > 0 else -1)
            if j > i:
                break
            if abs(weights[entry_index]) != abs_coupling:
                abs_coupling = abs(weights[entry_index])
                for lane in range(lane_count):
                    thresholds[lane] = u32((1 - exp_negative(-2.0 * abs_coupling * scales[lane])) * (2.0**32 - 1))
            mismatch_bits = u32(0)
            for lane in range(lane_count):
                bits, a[lane], b[lane], c[lane], counter[lane] = advance_sfc32(a[lane], b[lane], c[lane], counter[lane])
                is_bonded = (bits < thresholds[lane]) & (np.int8(spins[i, lane] * spins[j, lane]) == coupling_sign)
                parent_i, parent_j = spin_parents[lane], parents[j, lane]
                parent_i = parent_j if is_bonded & (parent_i == u32(i)) else parent_i
                parent_j = parent_j if is_bonded else parent_i
                spin_parents[lane], neighbour_parents[lane] = parent_i, parent_j
                mismatch_bits = u32(mismatch_bits | (parent_i ^ parent_j))
            if mismatch_bits:
                _merge_trees(parents, spin_parents, neighbour_parents, pending_lanes)
        for lane in range(lane_count):
            parents[i, lane] = spin_parents[lane]
    return parents


@jit_inline
def _merge_trees(parents: Array, spin_parents: Array, neighbour_parents: Array, pending_lanes: Array) -> None:
    """In each lane where `spin_parents` and `neighbour_parents` differ, merge their trees by Rem's algorithm."""
    pending_count = np.uint64(0)
    for lane in range(len(spin_parents)):
        # Branchless compaction is much faster than a branch per lane, which would be mispredicted.
        pending_lanes[pending_count] = lane
        pending_count += np.uint64(1 if spin_parents[lane] != neighbour_parents[lane] else 0)
    for index in range(pending_count):
        lane = pending_lanes[index]
        first, second = spin_parents[lane], neighbour_parents[lane]
        while True:
            first_parent, second_parent = parents[first, lane], parents[second, lane]
            if first_parent == second_parent:
                break
            min_parent, max_parent = min(first_parent, second_parent), max(first_parent, second_parent)
            relinked_node = first if first_parent > second_parent else second
            parents[relinked_node, lane] = min_parent
            if relinked_node == max_parent:
                break
            first, second = max_parent, (second if first_parent > second_parent else first)
        spin_parents[lane] = min(first_parent, second_parent)


@jit
def _draw_cluster_flips(chains: ChainState, parents: Array, fields: Array) -> Array:
    """Draw each cluster's orientation given `fields`, which is empty if all are 0. Return −1 for each spin to flip."""
    spins, _, rng_states, scales, _, _ = chains
    n, lane_count = spins.shape
    cluster_fields = np.zeros((len(fields), lane_count))
    for i in range(len(fields) - 1, -1, -1):
        for lane in range(lane_count):
            cluster_fields[i, lane] += fields[i] * spins[i, lane]
        for lane in range(lane_count):
            parent = parents[i, lane]
            cluster_fields[parent, lane] += 0.0 if parent == i else cluster_fields[i, lane]
    flip_signs = np.empty((n, lane_count), np.int8)
    thresholds = allocate_thresholds(rng_states, lane_count, n)
    # Every spin draws a sign as if it were a root, and then copies its parent's sign.
    for batch_start in range(0, n, len(thresholds)):
        draw_thresholds(rng_states, thresholds)
        for row in range(min(len(thresholds), n - batch_start)):
            spin = np.uint64(batch_start + row)
            for lane in range(lane_count):
                cluster_field = scales[lane] * f32(cluster_fields[spin, lane]) if len(fields) else f32(0)
                flip_signs[spin, lane] = 1 if cluster_field > thresholds[row, lane] else -1
    for i in range(n):
        for lane in range(lane_count):
            flip_signs[i, lane] = flip_signs[parents[i, lane], lane]
    return flip_signs


@jit
def _apply_cluster_proposals(chains: ChainState, adjacency: PackedAdjacency, parents: Array, flip_signs: Array) -> None:
    """Propose each cluster flip in turn, and accept it by the Metropolis rule on the clause penalties."""
    rng_states = chains.rng_states
    a, b, c, counter = rng_states[0], rng_states[1], rng_states[2], rng_states[3]
    n, lane_count = parents.shape
    next_members = np.empty(n, np.int32)
    for lane in range(lane_count):
        # Convert each tree to a linked list whose head is its root.
        for i in range(n):
            parent = parents[i, lane]
            next_members[i] = _END_OF_LIST
            if parent != i:
                next_members[i], next_members[parent] = next_members[parent], i
        for root in range(n):
            if parents[root, lane] != root or flip_signs[root, lane] > 0:
                continue
            violation_delta = _flip_cluster(chains, adjacency, next_members, root, lane)
            if violation_delta > 0:
                bits, a[lane], b[lane], c[lane], counter[lane] = advance_sfc32(a[lane], b[lane], c[lane], counter[lane])
                if to_uniform(bits) > math.exp(-violation_delta * chains.penalties[lane]):
                    _flip_cluster(chains, adjacency, next_members, root, lane)


@jit_inline
def _flip_cluster(chains: ChainState, adjacency: PackedAdjacency, next_members: Array, root: int, lane: int) -> int:
    """Flip the cluster of `root` in `lane`. Return the change in the number of violated clauses."""
    spins, true_literal_counts = chains.spins, chains.true_literal_counts
    violation_delta = 0
    member = root
    while member != _END_OF_LIST:
        spins[member, lane] = -spins[member, lane]
        for entry_index in range(adjacency.literal_starts[member], adjacency.literal_starts[member + 1]):
            clause = adjacency.clauses[entry_index]
            violation_delta -= 1 if true_literal_counts[clause, lane] == 0 else 0
            true_literal_counts[clause, lane] += adjacency.signs[entry_index] * spins[member, lane]
            violation_delta += 1 if true_literal_counts[clause, lane] == 0 else 0
        member = next_members[member]
    return violation_delta

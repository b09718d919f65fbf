"""Contraction trees, and their optimization by simulated annealing.

A leaf is a factor of the weight: an edge or a clause. Each inner node joins two tables, and sums out the spins that
occur in no other factor. The remaining spins are the node's legs, and their number is its rank. A rotation turns ((A,
B), C) into ((C, B), A), which changes the legs of only one node (Kalachev, Panteleev and Yung, "Multi-tensor
contraction for XEB verification of quantum circuits", 2021).
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from mplecheck.jit import jit, jit_inline
from mplecheck.model import Array

MAX_RANK = 28
"""A table of this rank takes 2 GB."""
MIN_MATMUL_BIT_COUNT = 8
"""A join with fewer than 2⁸ products per matrix is computed elementwise."""

# Approximate nanoseconds to copy an entry into or out of a tile, and for one multiply-add in a matrix product.
_COPY_WORK, _MATMUL_WORK = 0.6, 0.05
_ELEMENTWISE_WORK = 0.5
_EXCESS_RANK_PENALTY = 16.0
_POWERS_OF_TWO = 2.0 ** np.arange(1000)
_WORD_BIT_COUNT = 64


Scopes = list[list[int]]
"""The spins of each factor. Every spin is in at least one."""


class Join(NamedTuple):
    node: int
    left: int
    right: int
    summed: list[int]
    rank: int


@dataclass(frozen=True)
class ContractionTree:
    """Nodes 0 … leaves − 1 are the factors, and the last node is the root."""

    children: Array
    """(nodes, 2), with −1 for a leaf."""

    @classmethod
    def from_order(cls, order: Array, parents: Array, scopes: Scopes) -> Self:
        """Return the tree that sums out the spins in `order`. `parents` holds each step's parent step, or −1."""
        step_indices = np.argsort(order).tolist()
        pending_nodes: list[list[int]] = [[] for _ in range(len(order) + 1)]
        for factor, scope in enumerate(scopes):
            pending_nodes[min(step_indices[spin] for spin in scope)].append(factor)
        children = [(-1, -1)] * len(scopes)
        # The extra list at the end gathers the connected components.
        for nodes, parent in zip(pending_nodes, [*parents.tolist(), -1]):
            subtree, *siblings = nodes
            for sibling in siblings:
                children.append((subtree, sibling))
                subtree = len(children) - 1
            pending_nodes[parent].append(subtree)
        return cls(np.array(children, dtype=np.int64))

    def list_inner_nodes(self) -> list[tuple[int, int, int]]:
        """Return each inner node with its two children, in post-order, so that few tables are in memory at once."""
        children = self.children.tolist()
        inner_nodes, stack = [], [len(children) - 1]
        while stack:
            node = stack.pop()
            left, right = children[node]
            if left >= 0:
                inner_nodes.append((node, left, right))
                stack += [left, right]
        return inner_nodes[::-1]

    def list_joins(self, scopes: Scopes) -> list[Join]:
        """Return a `Join` for each inner node. A spin is summed out at the lowest common ancestor of its factors."""
        factor_counts = Counter(chain.from_iterable(scopes))
        subtree_counts = {leaf: dict.fromkeys(scope, 1) for leaf, scope in enumerate(scopes)}
        joins = []
        for node, left, right in self.list_inner_nodes():
            counts = subtree_counts.pop(left)
            for spin, count in subtree_counts.pop(right).items():
                counts[spin] = counts.get(spin, 0) + count
            summed = [spin for spin, count in counts.items() if count == factor_counts[spin]]
            for spin in summed:
                del counts[spin]
            subtree_counts[node] = counts
            joins.append(Join(node, left, right, summed, len(counts)))
        return joins

    def to_order(self, scopes: Scopes) -> Array:
        """Return an elimination order in which no step is wider than the largest join."""
        return np.array([spin for join in self.list_joins(scopes) for spin in join.summed], dtype=np.int32)


class Annealer:
    """Holds the best tree so far. A join costs its contraction work if `use_matmul`, and otherwise its entry count."""

    def __init__(self, tree: ContractionTree, scopes: Scopes, n: int, *, use_matmul: bool) -> None:
        self.tree = tree
        self._use_matmul = use_matmul
        membership = np.zeros((len(tree.children), n + -n % _WORD_BIT_COUNT), bool)
        leaves = np.repeat(np.arange(len(scopes)), [len(scope) for scope in scopes])
        membership[leaves, [spin for scope in scopes for spin in scope]] = True
        self._legs = np.packbits(membership, axis=1).view(np.uint64)
        _find_legs(np.array(tree.list_inner_nodes()), self._legs)
        self._rng = np.random.default_rng(0)  # A plan must be the same on every call, for draws to be reproducible.
        self.cost = math.inf
        self.run_sweeps(0, 0.0)

    @property
    def sweep_cost(self) -> float:
        """The approximate work of one sweep, in nanoseconds."""
        node_count, word_count = self._legs.shape
        return float(node_count / 2 * (24 + 2 * word_count))

    def run_sweeps(self, sweep_count: int, temperature: float) -> None:
        """Anneal from `temperature` to 0 in `sweep_count` sweeps, and keep the result if its cost is lower."""
        children, legs = self.tree.children.copy(), self._legs.copy()
        temperatures = np.linspace(temperature, 0, sweep_count)
        cost = _anneal_tree(children, legs, temperatures, self._use_matmul, self._rng)
        if cost < self.cost:
            self.tree, self._legs, self.cost = ContractionTree(children), legs, cost


@jit
def _find_legs(joins: Array, legs: Array) -> None:
    """Fill `legs` for the inner nodes, given the leaves: the spins that each shares with the rest of the tree."""
    external_spins = np.zeros_like(legs)
    for join_index in range(len(joins)):
        node, left, right = joins[join_index]
        for word in range(legs.shape[1]):
            legs[node, word] = legs[left, word] | legs[right, word]
    for join_index in range(len(joins) - 1, -1, -1):
        node, left, right = joins[join_index]
        for word in range(legs.shape[1]):
            external_spins[left, word] = external_spins[node, word] | legs[right, word]
            external_spins[right, word] = external_spins[node, word] | legs[left, word]
            legs[node, word] &= external_spins[node, word]


@jit_inline
def _count_bits(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM compiles this idiom to one popcount instruction.
        word &= word - np.uint64(1)
        count += 1
    return count


@jit_inline
def _compute_join_cost(legs: Array, ranks: Array, left: int, right: int, parent: int, use_matmul: bool) -> float:
    """Return the cost of joining nodes `left` and `right` into `parent`. `ranks` holds each node's leg count."""
    shared_count, batch_count = 0, 0
    for word in range(legs.shape[1]):
        shared_mask = legs[left, word] & legs[right, word]
        shared_count += _count_bits(shared_mask)
        batch_count += _count_bits(shared_mask & legs[parent, word])
    spin_count = ranks[left] + ranks[right] - shared_count
    product_count = _POWERS_OF_TWO[min(spin_count, len(_POWERS_OF_TWO) - 1)]
    if not use_matmul or spin_count >= len(_POWERS_OF_TWO):
        return float(product_count)
    copy_count = _POWERS_OF_TWO[ranks[left]] + _POWERS_OF_TWO[ranks[right]] + _POWERS_OF_TWO[ranks[parent]]
    work_per_product = _MATMUL_WORK if spin_count - batch_count >= MIN_MATMUL_BIT_COUNT else _ELEMENTWISE_WORK
    penalty = _EXCESS_RANK_PENALTY if ranks[parent] > MAX_RANK else 1.0
    return float((_COPY_WORK * copy_count + work_per_product * product_count) * penalty)


@jit
def _anneal_tree(
    children: Array, legs: Array, temperatures: Array, use_matmul: bool, rng: np.random.Generator
) -> float:
    """Propose a rotation at every inner node, once per temperature, and return the cost of the final tree."""
    node_count, word_count = legs.shape
    first_inner = (node_count + 1) // 2
    ranks, costs = np.zeros(node_count, np.int64), np.zeros(node_count)
    for node in range(node_count):
        for word in range(word_count):
            ranks[node] += _count_bits(legs[node, word])
    for node in range(first_inner, node_count):
        costs[node] = _compute_join_cost(legs, ranks, children[node, 0], children[node, 1], node, use_matmul)
    saved_legs = np.empty(word_count, np.uint64)
    for temperature in temperatures:
        for parent in range(first_inner, node_count):
            rotation = int(4 * rng.random())
            side, inner_side = rotation >> 1, rotation & 1
            if children[parent, side] < first_inner:
                side = 1 - side
            pivot, demoted = children[parent, side], children[parent, 1 - side]
            if pivot < first_inner:
                continue
            promoted, retained = children[pivot, inner_side], children[pivot, 1 - inner_side]
            saved_rank, ranks[pivot] = ranks[pivot], 0
            for word in range(word_count):
                saved_legs[word] = legs[pivot, word]
                legs[pivot, word] = (legs[retained, word] | legs[demoted, word]) & (
                    legs[promoted, word] | legs[parent, word]
                )
                ranks[pivot] += _count_bits(legs[pivot, word])
            pivot_cost = _compute_join_cost(legs, ranks, retained, demoted, pivot, use_matmul)
            parent_cost = _compute_join_cost(legs, ranks, pivot, promoted, parent, use_matmul)
            # Acceptance uses the cost ratio, so that small joins far from the bottleneck are optimized too.
            ratio = (pivot_cost + parent_cost) / (costs[pivot] + costs[parent])
            if ratio <= 1 or math.log(ratio) < temperature * rng.standard_exponential():
                children[parent, 1 - side], children[pivot, inner_side] = promoted, demoted
                costs[pivot], costs[parent] = pivot_cost, parent_cost
            else:
                ranks[pivot] = saved_rank
                for word in range(word_count):
                    legs[pivot, word] = saved_legs[word]
    return float(costs.sum())

"""Heuristic elimination orders and their costs, computed before any table is allocated."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mplecheck.exact.greedy import find_greedy_order
from mplecheck.jit import jit, jit_inline
from mplecheck.model import Array, Network

MAX_WIDTH = 24
"""The maximum width of a step that stores a table."""
MAX_ENTRY_COUNT = 2**28
"""The limit on stored table entries, which take eight bytes each."""

# Below this many entries per spin, searching for a better order costs more than it can save.
_TARGET_ENTRIES_PER_SPIN = 4096
_MAX_N_FOR_MIN_FILL = 3000
# A large graph above this width is rejected immediately: the greedy search would take seconds to fail.
_MAX_SEARCHED_WIDTH, _LARGE_GRAPH_NONZERO_COUNT = 500, 10**6
_HUB_DEGREE = 1000

# A wide graph is often solved at many parameter values, and the greedy search dominates the time to reject it.
_failed_search_keys: deque[tuple[int, ...]] = deque(maxlen=8)


@dataclass(frozen=True)
class EliminationPlan:
    """Step t sums out spin `order[t]`. Its separator is the set of later steps that its message depends on.

    If the order exceeds the width limit, `entry_count` is infinite, the arrays are empty and `width` is an estimate.
    """

    order: Array
    starts: Array
    separators: Array
    """Step t's separator is ``separators[starts[t]:starts[t + 1]]``, latest step first."""
    width: int
    entry_count: float

    @classmethod
    def from_excessive_width(cls, width: int) -> EliminationPlan:
        empty_array = np.zeros(0, np.int32)
        return cls(empty_array, empty_array, empty_array, width, math.inf)

    @property
    def is_feasible(self) -> bool:
        """Whether the tables can be stored."""
        return self.width <= MAX_WIDTH and self.entry_count <= MAX_ENTRY_COUNT

    @property
    def infeasibility_reason(self) -> str:
        """The limit that an infeasible plan exceeds, as a message."""
        if self.width > MAX_WIDTH:
            return f"its elimination width is about {self.width:,} (limit {MAX_WIDTH})"
        entries = f"{self.entry_count:.2g} table entries (limit {MAX_ENTRY_COUNT:.2g})"
        return f"at width {self.width}, elimination needs {entries}"

    @property
    def parents(self) -> Array:
        """The earliest step in each step's separator, or −1 if that is empty."""
        earliest_steps = np.append(self.separators, -1)[self.starts[1:] - 1]
        return np.where(np.diff(self.starts) > 0, earliest_steps, -1)


def plan_elimination(network: Network, max_width: int = MAX_WIDTH) -> EliminationPlan:
    """Return the cheaper plan of reverse Cuthill–McKee, which suits strips, and a greedy order."""
    if network.formula.max_width > max_width + 1:
        return EliminationPlan.from_excessive_width(network.formula.max_width - 1)
    graph = build_primal_graph(network)
    band_plan = build_plan(graph, _compute_band_order(graph), max_width)
    is_too_wide = band_plan.width > _MAX_SEARCHED_WIDTH and graph.nnz > _LARGE_GRAPH_NONZERO_COUNT
    is_below_target = band_plan.is_feasible and band_plan.entry_count <= _TARGET_ENTRIES_PER_SPIN * network.n
    if is_too_wide or is_below_target:
        return band_plan
    search_key = (max_width, *(hash(array.tobytes()) for array in _get_csr_arrays(graph)))
    if search_key in _failed_search_keys:
        return band_plan
    order = find_greedy_order(
        *_get_csr_arrays(graph), network.n <= _MAX_N_FOR_MIN_FILL, max_width, band_plan.entry_count
    )
    if len(order) == network.n:
        return build_plan(graph, order, max_width)
    if not band_plan.is_feasible:
        _failed_search_keys.append(search_key)
    return band_plan


def build_primal_graph(network: Network) -> sparse.csr_array:
    """Return the graph in which two spins are adjacent if they share an edge or a clause."""
    if not len(network.formula):
        return network.couplings
    membership = abs(network.incidence).astype(float)
    return (abs(network.couplings) + membership.T @ membership).tocsr()


def build_plan(graph: sparse.csr_array, order: Array, max_width: int) -> EliminationPlan:
    """Return the plan that eliminates the spins of `graph` in `order`."""
    n = len(order)
    step_indices = np.empty_like(order)
    step_indices[order] = np.arange(n)
    starts, separators = _compute_separators(*_get_csr_arrays(graph), order, step_indices, max_width)
    if len(starts):
        widths = np.diff(starts)
        return EliminationPlan(order, starts, separators, int(widths.max(initial=0)), float((2.0**widths).sum()))
    # The frontier (later spins with an eliminated neighbour) bounds the width, and takes linear time to compute.
    frontier_entry_steps = step_indices.copy()
    np.minimum.at(frontier_entry_steps, graph.indices, np.repeat(step_indices, np.diff(graph.indptr)))
    frontier_sizes = np.cumsum(np.bincount(frontier_entry_steps, minlength=n) - 1)
    return EliminationPlan.from_excessive_width(int(frontier_sizes.max()))


def _get_csr_arrays(graph: sparse.csr_array) -> tuple[Array, Array]:
    return graph.indptr.astype(np.int32, copy=False), graph.indices.astype(np.int32, copy=False)


def _compute_band_order(graph: sparse.csr_array) -> Array:
    """Return the reverse Cuthill–McKee order of the spins of degree at most `_HUB_DEGREE`, followed by the hubs.

    SciPy's version breaks ties in degree with an unstable sort, whose result depends on the processor's vector
    instructions. The order decides which draws a seed gives, so ties are broken by index here.
    """
    is_hub = np.diff(graph.indptr) > _HUB_DEGREE
    non_hubs = np.flatnonzero(~is_hub)
    if len(non_hubs):
        starts, neighbours = _get_csr_arrays(graph[non_hubs][:, non_hubs] if is_hub.any() else graph)
        by_degree = np.argsort(np.diff(starts), kind="stable")
        non_hubs = non_hubs[_search_breadth_first(starts, neighbours, by_degree, np.argsort(by_degree))[::-1]]
    return np.concatenate([non_hubs, np.flatnonzero(is_hub)]).astype(np.int32)


@jit
def _search_breadth_first(starts: Array, neighbours: Array, by_rank: Array, ranks: Array) -> Array:
    """Return the spins in breadth-first order, taking roots and each spin's neighbours in increasing rank."""
    queue = by_rank.copy()
    head, tail = 0, 0
    for root in by_rank:
        if ranks[root] < 0:
            continue
        queue[tail] = root
        ranks[root] = -1  # Marks it as visited.
        tail += 1
        while head < tail:
            first_child = tail
            for entry in range(starts[queue[head]], starts[queue[head] + 1]):
                child = neighbours[entry]
                if ranks[child] >= 0:
                    index = tail
                    while index > first_child and ranks[queue[index - 1]] > ranks[child]:
                        queue[index] = queue[index - 1]
                        index -= 1
                    queue[index] = child
                    tail += 1
            for index in range(first_child, tail):
                ranks[queue[index]] = -1
            head += 1
    return queue


@jit
def _compute_separators(
    starts: Array, neighbours: Array, order: Array, step_indices: Array, max_width: int
) -> tuple[Array, Array]:
    """Return the separators in CSR form, or empty arrays if one exceeds `max_width`.

    A step's separator is the union of its later neighbours and its children's separators.
    """
    n = len(order)
    ends = np.zeros(n + 1, np.int64)
    separators = np.empty(n * (max_width + 1) + 1, np.int32)
    visit_marks, first_child, next_child = np.full(n, -1), np.full(n, -1), np.full(n, -1)
    for t in range(n):
        end = ends[t]
        for entry_index in range(starts[order[t]], starts[order[t] + 1]):
            end = _insert_member(
                separators, ends[t], end, step_indices[neighbours[entry_index]], t, visit_marks, max_width
            )
        child = first_child[t]
        while child >= 0:
            for entry_index in range(ends[child], ends[child + 1]):
                end = _insert_member(separators, ends[t], end, separators[entry_index], t, visit_marks, max_width)
            child = next_child[child]
        if end - ends[t] > max_width:
            return ends[:0], separators[:0]
        ends[t + 1] = end
        if end > ends[t]:
            parent = separators[end - 1]
            next_child[t] = first_child[parent]
            first_child[parent] = t
    return ends, separators[: ends[n]]


@jit_inline
def _insert_member(
    separators: Array, start: int, end: int, member: int, t: int, visit_marks: Array, max_width: int
) -> int:
    """Insert step `member` into step t's separator, which is in descending order, and return the new end index."""
    if member <= t or visit_marks[member] == t or end - start > max_width:
        return end
    visit_marks[member] = t
    index = end
    while index > start and separators[index - 1] < member:
        separators[index] = separators[index - 1]
        index -= 1
    separators[index] = member
    return end + 1

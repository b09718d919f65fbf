"""Greedy elimination orders: the min-fill and min-degree heuristics."""

import heapq
from typing import NamedTuple

import numpy as np

from mplecheck.jit import jit
from mplecheck.model import Array

# numba hashes an integer to itself, so both endpoints must affect the low bits. The multiplier exceeds any index.
_HASH_MULTIPLIER = 2654435761
# Fill-in edges dominate the cost. The degree, which is below this weight, breaks ties.
_FILL_WEIGHT = 64


class _LinkedGraph(NamedTuple):
    """Adjacency as linked lists, so that adding an edge takes constant time. −1 terminates a list."""

    head: Array
    degree: Array
    is_eliminated: Array


Links = list[tuple[int, int]]
"""Pairs of a neighbour and the index of the next link."""
Edges = set[int]


@jit
def find_greedy_order(
    starts: Array, neighbours: Array, use_min_fill: bool, max_width: int, max_entry_count: float
) -> Array:
    """Return an elimination order for the CSR graph, truncated before exceeding `max_width` or `max_entry_count`."""
    n = len(starts) - 1
    graph = _LinkedGraph(np.full(n, -1), np.zeros(n, np.int64), np.zeros(n, np.bool_))
    links, edges = [(0, -1)], {-n}  # Sentinel elements, from which numba infers the types.
    for i in range(n):
        for j in neighbours[starts[i] : starts[i + 1]].astype(np.int64):
            _add_edge(graph, links, edges, i, j)
    separator, scratch = np.empty(max_width, np.int64), np.empty(max_width, np.int64)
    # No comprehension here: next to one, numba removes writes to a named tuple's arrays as dead code.
    candidates: Array = np.flatnonzero(graph.degree <= max_width)
    queue = list(zip(graph.degree[candidates], candidates))
    heapq.heapify(queue)
    order, step_count, entry_count = np.empty(n, np.int32), 0, 0.0
    while queue:
        queued_cost, spin = heapq.heappop(queue)
        if graph.is_eliminated[spin] or graph.degree[spin] > max_width:
            continue
        # Queued costs become stale, and are recomputed lazily when they are popped.
        cost = _compute_elimination_cost(graph, links, edges, spin, use_min_fill, scratch)
        if cost > queued_cost:
            heapq.heappush(queue, (cost, spin))
            continue
        width = _collect_neighbours(graph, links, spin, separator)
        entry_count += 2.0**width
        if entry_count >= max_entry_count:
            break
        graph.is_eliminated[spin] = True
        order[step_count] = spin
        step_count += 1
        for a in range(width):
            graph.degree[separator[a]] -= 1
            for b in range(a):
                _add_edge(graph, links, edges, separator[a], separator[b])
        for neighbour in separator[:width]:
            if graph.degree[neighbour] <= max_width:
                heapq.heappush(
                    queue, (_compute_elimination_cost(graph, links, edges, neighbour, use_min_fill, scratch), neighbour)
                )
    return order[:step_count]


@jit
def _compute_edge_key(i: int, j: int) -> int:
    return min(i, j) * _HASH_MULTIPLIER + max(i, j)


@jit
def _add_edge(graph: _LinkedGraph, links: Links, edges: Edges, i: int, j: int) -> None:
    if _compute_edge_key(i, j) not in edges:
        edges.add(_compute_edge_key(i, j))
        for spin, neighbour in ((i, j), (j, i)):
            links.append((neighbour, graph.head[spin]))
            graph.head[spin] = len(links) - 1
            graph.degree[spin] += 1


@jit
def _collect_neighbours(graph: _LinkedGraph, links: Links, spin: int, out: Array) -> int:
    """Write the remaining neighbours of `spin` to `out` and return their count. Eliminated neighbours are unlinked."""
    neighbour_count, link, new_head = 0, graph.head[spin], -1
    while link >= 0:
        neighbour, next_link = links[link]
        if not graph.is_eliminated[neighbour]:
            out[neighbour_count] = neighbour
            neighbour_count += 1
            links[link] = (neighbour, new_head)
            new_head = link
        link = next_link
    graph.head[spin] = new_head
    return neighbour_count


@jit
def _compute_elimination_cost(
    graph: _LinkedGraph, links: Links, edges: Edges, spin: int, use_min_fill: bool, scratch: Array
) -> int:
    fill_count = 0
    if use_min_fill:
        for a in range(_collect_neighbours(graph, links, spin, scratch)):
            for b in range(a):
                if _compute_edge_key(scratch[a], scratch[b]) not in edges:
                    fill_count += 1
    return int(fill_count * _FILL_WEIGHT + graph.degree[spin])

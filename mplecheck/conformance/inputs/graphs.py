"""Graph families at any size, and distributions of their edge weights.

All families but `DENSE_GRAPHS` have small treewidth, so that the exact engines solve them with hundreds of spins.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import sparse

from mplecheck.model import Array, build_symmetric_matrix, families

type Graph = sparse.csr_array

_RANDOM_GRAPH_BANDWIDTH = 5
_DENSE_EDGE_PROBABILITY = 0.7


def _build_from_edges(n: int, first: Array, second: Array) -> Graph:
    return build_symmetric_matrix(n, first, second, np.ones(len(first)))


def _build_path(n: int, _: Generator) -> Graph:
    return _build_from_edges(n, np.arange(n - 1), np.arange(1, n))


def _draw_tree(n: int, rng: Generator) -> Graph:
    children = np.arange(1, n)
    return _build_from_edges(n, (rng.random(n - 1) * children).astype(int), children)


def _draw_strip(n: int, rng: Generator) -> Graph:
    width = int(rng.integers(2, 5))
    return families.lattice(width, math.ceil(n / width))[:n][:, :n]


def _build_narrow_torus(n: int, _: Generator) -> Graph | None:
    width = next((width for width in (4, 3, 5) if n % width == 0 and n >= 3 * width), None)
    return None if width is None else families.lattice(width, n // width, periodic=True)


def _draw_circulant(n: int, rng: Generator) -> Graph | None:
    """Return a ring in which each spin is joined to the next two or three."""
    max_offset = min(int(rng.integers(2, 4)), (n - 1) // 2)
    if max_offset < 2:
        return None
    first = np.repeat(np.arange(n), max_offset)
    return _build_from_edges(n, first, (first + np.tile(np.arange(1, max_offset + 1), n)) % n)


def _draw_banded_graph(n: int, rng: Generator) -> Graph:
    first = np.repeat(np.arange(n), _RANDOM_GRAPH_BANDWIDTH)
    second = first + np.tile(np.arange(1, _RANDOM_GRAPH_BANDWIDTH + 1), n)
    is_edge = (second < n) & (rng.random(len(first)) < 0.45)
    return _build_from_edges(n, first[is_edge], second[is_edge])


def _build_hub_graph(hub_count: int, n: int) -> Graph | None:
    """Return the complete bipartite graph between the first `hub_count` spins and the rest."""
    if n < hub_count + 2:
        return None
    hubs, leaves = np.arange(hub_count), np.arange(hub_count, n)
    return _build_from_edges(n, np.repeat(hubs, len(leaves)), np.tile(leaves, hub_count))


def _draw_two_rings(n: int, rng: Generator) -> Graph | None:
    if n < 4:
        return None
    first_size = int(rng.integers(2, n - 1))
    return sparse.block_diag([families.ring(first_size), families.ring(n - first_size)], format="csr")


def _draw_path_with_isolated_spins(n: int, rng: Generator) -> Graph | None:
    """Return a path on some spins. The last spin is always isolated, so an edge list does not reveal it."""
    if n < 3:
        return None
    path = np.sort(rng.choice(n - 1, max(2, 3 * (n - 1) // 4), replace=False))
    return _build_from_edges(n, path[:-1], path[1:])


def _draw_dense_graph(n: int, rng: Generator) -> Graph | None:
    first, second = np.triu_indices(n, 1)
    is_edge = rng.random(len(first)) < _DENSE_EDGE_PROBABILITY
    return _build_from_edges(n, first[is_edge], second[is_edge]) if n >= 4 else None


def _draw_disjoint_copies(n: int, rng: Generator) -> Graph | None:
    """Return disjoint copies of one small ring, of which the last may be truncated."""
    ring_size = int(rng.integers(2, 5))
    if n < 2 * ring_size:
        return None
    return sparse.block_diag([families.ring(ring_size)] * math.ceil(n / ring_size), format="csr")[:n][:, :n]


def _draw_forest_with_triangles(n: int, rng: Generator) -> Graph | None:
    """Return a forest plus one or two triangles, which defeats tree detection by edge count or leaf removal."""
    if n < 4:
        return None
    children = np.arange(1, n)
    parents = (rng.random(n - 1) * children).astype(int)
    grandchildren = rng.permutation(children[parents > 0])[: rng.integers(1, 3)]
    is_attached = children < n - rng.integers(2)
    first = np.concatenate([parents[is_attached], parents[parents[grandchildren - 1] - 1]])
    return _build_from_edges(n, first, np.concatenate([children[is_attached], grandchildren]))


GRAPH_FAMILIES: dict[str, Callable[[int, Generator], Graph | None]] = {
    "ring": lambda n, _: families.ring(n),
    "path": _build_path,
    "tree": _draw_tree,
    "strip": _draw_strip,
    "tube": _build_narrow_torus,
    "circulant": _draw_circulant,
    "random": _draw_banded_graph,
    "hub": lambda n, _: _build_hub_graph(1, n),
    "two hubs": lambda n, _: _build_hub_graph(2, n),
    "complete": lambda n, _: families.complete(n),
    "dense": _draw_dense_graph,
    "components": _draw_two_rings,
    "copies": _draw_disjoint_copies,
    "cycles with trees": _draw_forest_with_triangles,
    "isolated": _draw_path_with_isolated_spins,
    "empty": lambda n, _: families.empty(n),
}
"""Each returns a graph with unit couplings on n spins, or None if the family has no member of that size."""

REGULAR_GRAPHS = ("ring", "tube", "circulant", "complete", "components", "copies")
DENSE_GRAPHS = ("complete", "dense")


def _draw_signs(edge_count: int, rng: Generator) -> Array:
    return rng.choice([-1.0, 1.0], edge_count)


def _draw_positive_weights(edge_count: int, rng: Generator) -> Array:
    return rng.uniform(0.3, 1.4, edge_count).round(4)


def _draw_one_defect(edge_count: int, rng: Generator) -> Array:
    """Return unit weights but for one, which code that inspects only some weights misses."""
    return np.where(np.arange(edge_count) == rng.integers(max(edge_count, 1)), rng.choice([-1.0, 2.0]), 1.0)


WEIGHT_DISTRIBUTIONS: dict[str, Callable[[int, Generator], Array]] = {
    "unit": lambda count, _: np.ones(count),
    "negative": lambda count, _: -np.ones(count),
    "signs": _draw_signs,
    "integers": lambda count, rng: rng.integers(1, 4, count) * _draw_signs(count, rng),
    "positive": _draw_positive_weights,
    "real": lambda count, rng: _draw_positive_weights(count, rng) * _draw_signs(count, rng),
    "spread": lambda count, rng: (10 ** rng.uniform(-1.2, 0.3, count)).round(4) * _draw_signs(count, rng),
    "one defect": _draw_one_defect,
    "decades": lambda count, rng: (10 ** rng.uniform(-4, 0.3, count)).round(8) * _draw_signs(count, rng),
}
"""Each returns `count` weights, of which the largest are of order 1."""


def draw_weighted_graph(graph: Graph, distribution: str, scale: float, rng: Generator) -> Graph:
    upper = sparse.triu(graph, 1).tocoo()
    return build_symmetric_matrix(
        graph.shape[0], upper.row, upper.col, scale * WEIGHT_DISTRIBUTIONS[distribution](upper.nnz, rng)
    )

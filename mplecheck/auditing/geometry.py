"""The positions of the spins: explicit coordinates, the sites of a detected lattice, or a graph layout."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import sparse
lazy from scipy.sparse.csgraph import breadth_first_order

from mplecheck.model import Array, Model, Network, families
from mplecheck.model.matrices import build_symmetric_matrix

_MAX_AXIS_COUNT = 4
_MIN_EDGE_CORRELATION = 0.25
"""A layout axis is kept if the correlation of its values between adjacent spins exceeds this."""
_PIVOT_COUNT, _LARGE_GRAPH_PIVOT_COUNT = 24, 6
_LARGE_GRAPH_EDGE_COUNT = 10**6
_SMOOTHING_STEP_COUNT = 6
_SPACING_TOLERANCE = 0.05
_MAX_GRID_LINE_COUNT = 10**9
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class NodeCoordinates:
    """Positions that depend only on the model, never on the spins, so that tests of terms built on them are valid."""

    positions: Array
    """(n, 2) coordinates, or up to four axes of a layout. A graph with no geometry, such as a clique, has none."""
    source: Literal["coordinates", "lattice", "layout"]

    @classmethod
    def from_model(cls, model: Model) -> Self:
        if model.coordinates is not None:
            return cls(model.coordinates, "coordinates")
        if (sites := _detect_lattice_sites(model.network)) is not None:
            return cls(sites, "lattice")
        return cls(_compute_layout(model.network), "layout")

    @property
    def is_spatial(self) -> bool:
        """Whether directions and distances are meaningful."""
        return self.source != "layout"

    @property
    def plane_positions(self) -> Array:
        """The first two axes, padded with zeros if there are fewer."""
        padded_positions = np.zeros((len(self.positions), 2))
        leading_axes = self.positions[:, :2]
        padded_positions[:, : leading_axes.shape[1]] = leading_axes
        return padded_positions

    @cached_property
    def diagonal_couplings(self) -> sparse.csr_array | None:
        """Unit couplings between diagonally adjacent sites, or None unless the spins lie on a regular grid."""
        return _build_diagonal_couplings(self.positions) if self.is_spatial else None


def _build_diagonal_couplings(positions: Array) -> sparse.csr_array | None:
    x, y = map(_compute_grid_indices, positions.T)
    if x is None or y is None:
        return None
    height = y.max() + 2  # One padding row keeps the end of a column from being adjacent to the next column.
    cell_indices = x * height + y
    order = np.argsort(cell_indices, kind="stable")
    sorted_cells = cell_indices[order]
    if not np.diff(sorted_cells).all():
        return None
    pairs = []
    for offset in (height - 1, height + 1):
        match_indices = np.minimum(np.searchsorted(sorted_cells, sorted_cells + offset), len(cell_indices) - 1)
        is_adjacent = sorted_cells[match_indices] == sorted_cells + offset
        pairs.append([order[is_adjacent], order[match_indices[is_adjacent]]])
    sources, targets = np.concatenate(pairs, axis=1)
    return build_symmetric_matrix(len(cell_indices), sources, targets, np.ones(len(sources))) if len(sources) else None


def _compute_grid_indices(axis: Array) -> Array | None:
    """Return the grid line index of each spin, or None unless the values are evenly spaced apart from gaps."""
    values, value_indices = np.unique(axis, return_inverse=True)
    if len(values) < 2:
        return None
    spacings = np.diff(values) / np.diff(values).min()
    if np.abs(spacings - spacings.round()).max() > _SPACING_TOLERANCE or spacings.sum() > _MAX_GRID_LINE_COUNT:
        return None
    return np.concatenate([[0], np.cumsum(spacings.round().astype(np.int64))])[value_indices]


def _detect_lattice_sites(network: Network) -> Array | None:
    """Return the coordinates of a graph that is exactly a square lattice or torus in row-major order, or None."""
    if not 0 < network.max_degree <= 4:
        return None
    sources, targets, _ = network.edges
    index_offsets = (targets - sources)[targets - sources > 1]
    if not len(index_offsets):
        return None
    row_length = int(np.bincount(index_offsets).argmax())
    row_count, remainder = divmod(network.n, row_length)
    if remainder:
        return None
    lattice = families.lattice(row_length, row_count, periodic=network.edge_count == 2 * network.n)
    if (lattice.astype(bool) != network.couplings.astype(bool)).nnz:
        return None
    return np.asarray(np.column_stack(np.divmod(np.arange(network.n), row_length)) + 1.0)


def _compute_layout(network: Network) -> Array:
    """Return axes in [−1, 1] along which adjacent spins are close.

    They approximate the slowest eigenvectors of a random walk on the graph. An eigensolver converges very slowly on a
    large ring or mesh, so the search is restricted to the span of the distances from a few pivots.
    """
    if not network.edge_count:
        return np.empty((network.n, 0))
    weights = abs(network.couplings)
    strengths = weights.sum(axis=1)
    distances = np.column_stack([_compute_distances(weights, pivot) for pivot in _select_pivots(network)])
    transition_matrix = sparse.diags_array(1 / np.where(strengths > 0, strengths, 1.0)) @ weights
    for _ in range(_SMOOTHING_STEP_COUNT):
        distances = (distances + transition_matrix @ distances) / 2
    axes = _compute_ritz_vectors(distances, weights, strengths)
    return np.column_stack([np.empty((network.n, 0)), *map(_rank_normalize_axis, axes)])


def _select_pivots(network: Network) -> Array:
    """Return edge endpoints selected by a golden-ratio sequence, which avoids any period in the node numbering."""
    pivot_count = _PIVOT_COUNT if network.edge_count < _LARGE_GRAPH_EDGE_COUNT else _LARGE_GRAPH_PIVOT_COUNT
    fractions = np.arange(1, pivot_count + 1) * _GOLDEN_RATIO % 1
    endpoints = network.couplings.indices
    return np.unique(endpoints[(fractions * len(endpoints)).astype(int)])


def _compute_distances(graph: sparse.csr_array, pivot: int) -> Array:
    """Return the graph distances from `pivot`. Unreachable spins get the largest finite distance plus 1."""
    # SciPy's shortest paths use a heap even without weights, and are several times slower than this.
    order, parents = breadth_first_order(graph, pivot)
    rank = np.empty(graph.shape[0], np.int64)
    rank[order] = np.arange(len(order))
    ancestors = np.concatenate([[0], rank[parents[order[1:]]]])
    depths = np.minimum(np.arange(len(order)), 1)
    # Pointer jumping: each iteration doubles the distance covered, until every pointer is at the pivot.
    while ancestors[-1]:
        depths = depths + depths[ancestors]
        ancestors = ancestors[ancestors]
    distances = np.full(graph.shape[0], depths[-1] + 1.0)
    distances[order] = depths
    return distances


def _compute_ritz_vectors(columns: Array, weights: sparse.csr_array, strengths: Array) -> list[Array]:
    """Return the linear combinations of `columns` that vary least along the edges, by the Rayleigh–Ritz method."""
    # Regularize with the mean strength, so that no axis localizes on a pendant path or a small component.
    masses = strengths + strengths.mean()
    centered_columns = columns - np.average(columns, axis=0, weights=masses)
    eigenvalues, eigenvectors = np.linalg.eigh(centered_columns.T @ (centered_columns * masses[:, None]))
    is_nonzero = eigenvalues > 1e-10 * eigenvalues.max()
    basis = centered_columns @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))
    ritz_values, ritz_coefficients = np.linalg.eigh(basis.T @ (weights @ basis))
    axes = []
    for ritz_value, coefficients in zip(ritz_values[::-1][:_MAX_AXIS_COUNT], ritz_coefficients.T[::-1]):
        axis = basis @ coefficients
        if ritz_value > _MIN_EDGE_CORRELATION * (strengths @ axis**2):
            axes.append(axis)
    return axes


def _rank_normalize_axis(axis: Array) -> Array:
    """Return the ranks of `axis` scaled to [−1, 1], which removes outliers, and rounded so that limits can be typed."""
    # Dividing by the entry of largest magnitude also fixes the arbitrary sign of an eigenvector.
    scaled_axis = np.round(axis / axis[np.abs(axis).argmax()], 9)
    _, value_indices, counts = np.unique(scaled_axis, return_inverse=True, return_counts=True)
    midranks = np.cumsum(counts) - counts / 2
    return np.asarray(np.round(2 * midranks[value_indices] / len(axis) - 1, 3))

"""Graphs with unit couplings."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.graphs import NO_WEIGHT, has_ambiguous_order, is_graph
from mplecheck.model.matrices import MAX_SPIN_COUNT, build_symmetric_matrix
from mplecheck.model.model import Model
from mplecheck.model.network import Network
from mplecheck.model.values import Array, Seed, require_positive_integer

_MAX_EDGE_COUNT = 2**30
"""Each edge is stored twice, with 32-bit indices."""


def validate_spin_count(n: int) -> int:
    if require_positive_integer("n", n) > MAX_SPIN_COUNT:
        raise InputError(f"n = {n:,} spins exceeds the limit of {MAX_SPIN_COUNT:,}")
    return int(n)


def _validate_edge_count(edge_count: float) -> None:
    if edge_count >= _MAX_EDGE_COUNT:
        raise InputError(f"the graph would have {edge_count:,.0f} edges; the limit is {_MAX_EDGE_COUNT:,}")


def _build_unit_graph(n: int, sources: Array, targets: Array) -> sparse.csr_array:
    """Return unit couplings between ``sources`` and ``targets``, without self-loops and duplicates."""
    is_off_diagonal = sources != targets
    graph = build_symmetric_matrix(
        n, sources[is_off_diagonal], targets[is_off_diagonal], np.ones(is_off_diagonal.sum())
    )
    graph.data[:] = 1.0
    return graph


def to_network(graph: Any) -> Network:
    """Convert a Model, a matrix or a networkx ``graph`` to a Network."""
    if isinstance(graph, Model):
        return graph.network
    if is_graph(graph) and has_ambiguous_order(list(graph)):
        raise InputError(
            f"the graph's integer nodes are unsorted ({format_truncated_list(graph)}); pass mc.Model(graph, "
            "order='sorted') or order='graph'"
        )
    return Model(graph, weight=NO_WEIGHT if is_graph(graph) else None)


def empty(n: int) -> sparse.csr_array:
    """Return the graph with no edges, whose spins are independent.

    Parameters
    ----------
    n : int
        The number of spins.

    Returns
    -------
    sparse array

    Examples
    --------
    >>> empty(3).nnz
    0
    """
    return sparse.csr_array((validate_spin_count(n), n))


def ring(n: int) -> sparse.csr_array:
    """Return the cycle graph with unit couplings.

    Parameters
    ----------
    n : int
        The number of spins.

    Returns
    -------
    sparse array

    Examples
    --------
    >>> ring(4).toarray()[0]
    array([0., 1., 0., 1.])
    """
    spin_indices = np.arange(validate_spin_count(n))
    return _build_unit_graph(n, spin_indices, np.roll(spin_indices, -1))


def lattice(rows: int, columns: int, *, periodic: bool = False) -> sparse.csr_array:
    """Return the square lattice with unit couplings, numbered in column-major order. Few ``rows`` give a strip.

    Parameters
    ----------
    rows, columns : int
        Its shape. Pass an image of that shape to ``fit`` unflattened: ``image.ravel()`` is row-major.
    periodic : bool
        Whether the boundary conditions are periodic, which gives a torus.

    Returns
    -------
    sparse array

    Examples
    --------
    >>> lattice(2, 3).toarray()[0]
    array([0., 1., 1., 0., 0., 0.])
    """
    n = validate_spin_count(require_positive_integer("rows", rows) * require_positive_integer("columns", columns))
    site_indices = np.arange(n).reshape(columns, rows)
    if periodic:
        sources, targets = [site_indices, site_indices], [np.roll(site_indices, 1, axis) for axis in (0, 1)]
    else:
        sources, targets = [site_indices[1:], site_indices[:, 1:]], [site_indices[:-1], site_indices[:, :-1]]
    return _build_unit_graph(n, np.concatenate(sources, axis=None), np.concatenate(targets, axis=None))


def complete(n: int) -> sparse.csr_array:
    """Return unit couplings between all pairs.

    Parameters
    ----------
    n : int
        The number of spins.

    Returns
    -------
    sparse array

    Examples
    --------
    >>> complete(3).toarray()[0]
    array([0., 1., 1.])
    """
    _validate_edge_count(math.comb(validate_spin_count(n), 2))
    return _build_unit_graph(n, *np.triu_indices(n, 1))


def bounded_degree(n: int, degree: int, *, rng: Seed = None) -> sparse.csr_array:
    """Return a connected, nearly regular graph: a ring plus ``degree`` − 2 random matchings.

    Parameters
    ----------
    n : int
        The number of spins.
    degree : int
        The maximum degree, at least 2.
    rng : seed or Generator, optional

    Returns
    -------
    sparse array

    Examples
    --------
    >>> Model(bounded_degree(100, 4, rng=0)).max_degree
    4
    """
    if require_positive_integer("degree", degree) < 2:
        raise InputError(f"degree must be at least 2 for a connected graph, not {degree}")
    _validate_edge_count(validate_spin_count(n) * degree / 2)
    generator = np.random.default_rng(rng)
    spin_indices = np.arange(n)
    cycle = np.stack([spin_indices, np.roll(spin_indices, -1)])
    matched_count = n - n % 2
    matchings = [generator.permutation(n)[:matched_count].reshape(2, -1) for _ in range(degree - 2)]
    return _build_unit_graph(n, *np.concatenate([cycle, *matchings], axis=1))


def erdos_renyi(n: int, p: float, *, rng: Seed = None) -> sparse.csr_array:
    """Return a sample of G(n, p), in time linear in the number of edges.

    Parameters
    ----------
    n : int
        The number of spins.
    p : float
        The probability of each edge.
    rng : seed or Generator, optional

    Returns
    -------
    sparse array

    Examples
    --------
    >>> Model(erdos_renyi(5, 1.0))
    Model(n=5, edges=10, clauses=0)
    """
    if not 0 <= p <= 1:
        raise InputError(f"p must be a probability, not {p}")
    pair_count = math.comb(validate_spin_count(n), 2)
    _validate_edge_count(p * pair_count)
    generator = np.random.default_rng(rng)
    pair_indices = generator.choice(pair_count, generator.binomial(pair_count, p), replace=False, shuffle=False)
    # The pairs are indexed in row-major order of the lower triangle, in which row i has i entries.
    row_ends = np.cumsum(np.arange(n))
    row_indices = np.searchsorted(row_ends, pair_indices, side="right")
    return _build_unit_graph(n, row_indices, pair_indices - row_ends[row_indices - 1])


def shuffled(J: Any, *, rng: Seed = None) -> sparse.csr_array:
    """Return ``J`` with its spins randomly permuted.

    Parameters
    ----------
    J : array or sparse matrix
    rng : seed or Generator, optional

    Returns
    -------
    sparse array

    Examples
    --------
    >>> Model(shuffled(ring(9), rng=0))
    Model(n=9, edges=9, clauses=0)
    """
    matrix = sparse.csr_array(J)
    permutation = np.random.default_rng(rng).permutation(matrix.shape[0])
    return matrix[permutation][:, permutation]

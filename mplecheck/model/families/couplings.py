"""The papers' coupling distributions on a graph."""

import math
from typing import Any, Literal

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.model.families.graphs import complete, erdos_renyi, to_network, validate_spin_count
from mplecheck.model.matrices import build_symmetric_matrix
from mplecheck.model.network import Network
from mplecheck.model.values import Seed

Disorder = Literal["gaussian", "signs"]


def _draw_couplings(graph: Network, disorder: Disorder, scale: float, rng: Seed) -> sparse.csr_array:
    if disorder not in ("gaussian", "signs"):
        raise InputError(f"disorder must be 'gaussian' or 'signs', not {disorder!r}")
    generator = np.random.default_rng(rng)
    sources, targets, _ = graph.edges
    edge_count = len(sources)
    draws = (
        generator.standard_normal(edge_count) if disorder == "gaussian" else generator.choice([-1.0, 1.0], edge_count)
    )
    return build_symmetric_matrix(graph.n, sources, targets, draws / scale if edge_count else draws)


def signed(graph: Any, *, rng: Seed = None) -> sparse.csr_array:
    """Return the truncated paper's couplings: ±1/Δ with uniform random signs, where Δ is the maximum degree.

    Parameters
    ----------
    graph : matrix, networkx graph or Model
        Only its edges are used, not its weights.
    rng : seed or Generator, optional

    Returns
    -------
    sparse array

    Examples
    --------
    >>> from mplecheck.model.families import ring
    >>> sorted(set(signed(ring(20), rng=0).data.tolist()))
    [-0.5, 0.5]
    """
    network = to_network(graph)
    return _draw_couplings(network, "signs", network.max_degree, rng)


def disordered(graph: Any, disorder: Disorder = "gaussian", *, rng: Seed = None) -> sparse.csr_array:
    """Return the spin-glass paper's couplings (1): unit-variance disorder over the square root of the mean degree.

    Parameters
    ----------
    graph : matrix, networkx graph or Model
        Only its edges are used, not its weights.
    disorder : {"gaussian", "signs"}
    rng : seed or Generator, optional

    Returns
    -------
    sparse array

    Examples
    --------
    >>> from mplecheck.model.families import lattice
    >>> float(disordered(lattice(5, 5, periodic=True), "signs", rng=0).max())
    0.5
    """
    network = to_network(graph)
    return _draw_couplings(network, disorder, math.sqrt(network.degrees.mean()), rng)


def sk(n: int, disorder: Disorder = "gaussian", *, rng: Seed = None) -> sparse.csr_array:
    """Return Sherrington–Kirkpatrick couplings: disorder on the complete graph.

    Parameters
    ----------
    n : int
        The number of spins.
    disorder : {"gaussian", "signs"}
    rng : seed or Generator, optional

    Returns
    -------
    sparse array

    Examples
    --------
    >>> sk(10, rng=0).nnz
    90
    """
    return disordered(complete(n), disorder, rng=rng)


def diluted_sk(
    n: int, p: float | None = None, disorder: Disorder = "gaussian", *, rng: Seed = None
) -> sparse.csr_array:
    """Return disordered couplings on G(n, p).

    Parameters
    ----------
    n : int
        The number of spins.
    p : float, optional
        By default log²n / n, which meets the spin-glass paper's Assumption 1.3.
    disorder : {"gaussian", "signs"}
    rng : seed or Generator, optional

    Returns
    -------
    sparse array

    Examples
    --------
    >>> diluted_sk(50, rng=0).shape
    (50, 50)
    """
    generator = np.random.default_rng(rng)
    density = math.log(validate_spin_count(n)) ** 2 / n if p is None else p
    return disordered(erdos_renyi(n, density, rng=generator), disorder, rng=generator)


def curie_weiss(n: int) -> sparse.csr_array:
    """Return the couplings J_ij = 1/n on the complete graph.

    Parameters
    ----------
    n : int
        The number of spins.

    Returns
    -------
    sparse array

    Examples
    --------
    >>> float(curie_weiss(4).max())
    0.25
    """
    return complete(n) / n

"""The public strategies. Constraints that no instance can satisfy raise InputError."""

from dataclasses import replace
from typing import Any

from hypothesis.strategies import SearchStrategy
lazy import networkx as nx

from mplecheck.model import Array, Model
from mplecheck.strategies.builders import InstanceSpec, Weights, draw_spins
from mplecheck.strategies.choice_sources import ChoiceSource, to_strategy


def graphs(
    *, min_n: int = 1, max_n: int = 8, max_degree: int | None = None, connected: bool = False
) -> SearchStrategy[Any]:
    """Generate networkx graphs on the nodes 0 … n−1.

    Parameters
    ----------
    min_n, max_n : int
        The minimum and maximum number of nodes.
    max_degree : int, optional
        The maximum number of neighbours of a node.
    connected : bool
        Whether every graph is connected.

    Returns
    -------
    SearchStrategy
        It shrinks toward few nodes and few edges.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(graphs(min_n=3, connected=True), lambda graph: True).number_of_edges()
    2
    """
    matrices = couplings(min_n=min_n, max_n=max_n, max_degree=max_degree, connected=connected, weights="unit")
    return matrices.map(nx.from_numpy_array)


def couplings(
    *,
    min_n: int = 1,
    max_n: int = 8,
    max_degree: int | None = None,
    connected: bool = False,
    weights: Weights = "mixed",
) -> SearchStrategy[Array]:
    """Generate dense symmetric matrices J with a zero diagonal.

    Parameters
    ----------
    min_n, max_n, max_degree, connected
        As for ``graphs``.
    weights : {'mixed', 'unit', 'paper', 'integer', 'real'}
        ``unit`` is +1. ``paper`` is ±1 over the maximum degree. ``integer`` produces ties, ``real`` is generic, and
        ``mixed`` is any of these.

    Returns
    -------
    SearchStrategy
        It shrinks toward few spins, few edges and unit weights.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(couplings(), lambda J: J.any()).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    spec = InstanceSpec(min_n=min_n, max_n=max_n, max_degree=max_degree, connected=connected, weights=weights)
    return to_strategy(spec.draw_couplings)


def formulas(
    n: int = 8, *, k: int | None = None, d: int | None = None, max_clauses: int = 8
) -> SearchStrategy[list[list[int]]]:
    """Generate satisfiable formulas, as lists of DIMACS clauses.

    Parameters
    ----------
    n : int
        The number of variables.
    k : int, optional
        The number of literals in every clause. By default clauses have one to four.
    d : int, optional
        The maximum number of clauses that contain one variable.
    max_clauses : int
        The maximum number of clauses.

    Returns
    -------
    SearchStrategy
        It shrinks toward no clauses.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(formulas(3, k=2), lambda clauses: len(clauses) > 0)
    [[1, 2]]
    """
    spec = InstanceSpec(min_n=n, max_n=n, k=k, d=d, max_clauses=max_clauses)

    def draw_formula(source: ChoiceSource) -> list[list[int]]:
        return spec.draw_clauses(source, draw_spins(source, n))

    return to_strategy(draw_formula)


def samples(
    *,
    min_n: int = 1,
    max_n: int = 8,
    max_degree: int | None = None,
    connected: bool = False,
    weights: Weights = "mixed",
    max_clauses: int = 8,
    k: int | None = None,
    d: int | None = None,
) -> SearchStrategy[tuple[Model, Array]]:
    """Generate pairs of a model and one configuration that satisfies its formula.

    Parameters
    ----------
    min_n, max_n, max_degree, connected, weights
        As for ``couplings``.
    max_clauses, k, d
        As for ``formulas``.

    Returns
    -------
    SearchStrategy
        Of ``(model, spins)``. The spins are any solution, not a draw from the model's law.

    Examples
    --------
    >>> from hypothesis import find
    >>> model, spins = find(samples(), lambda sample: sample[1].min() < 0)
    >>> model.n, spins.tolist()
    (1, [-1])
    """
    graph_spec = InstanceSpec(min_n=min_n, max_n=max_n, max_degree=max_degree, connected=connected, weights=weights)
    return to_strategy(replace(graph_spec, max_clauses=max_clauses, k=k, d=d).draw_sample)


def models(
    *,
    min_n: int = 1,
    max_n: int = 8,
    max_degree: int | None = None,
    connected: bool = False,
    weights: Weights = "mixed",
    max_clauses: int = 8,
    k: int | None = None,
    d: int | None = None,
) -> SearchStrategy[Model]:
    """Generate models with a satisfiable formula.

    Parameters
    ----------
    min_n, max_n, max_degree, connected, weights
        As for ``couplings``.
    max_clauses, k, d
        As for ``formulas``. ``max_clauses=0`` omits the formula.

    Returns
    -------
    SearchStrategy
        It shrinks toward few spins, few edges and no clauses.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(models(), lambda model: model.edge_count > 0).n
    2
    """
    sample_strategy = samples(
        min_n=min_n,
        max_n=max_n,
        max_degree=max_degree,
        connected=connected,
        weights=weights,
        max_clauses=max_clauses,
        k=k,
        d=d,
    )
    return sample_strategy.map(lambda sample: sample[0])

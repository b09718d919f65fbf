"""Formulas of bounded degree."""

from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model.families.graphs import to_network, validate_spin_count
from mplecheck.model.formula import Formula
from mplecheck.model.values import Array, Seed, require_positive_integer


def _build_formula(spin_indices: Array, monotone: bool, generator: np.random.Generator) -> Formula:
    """Return a formula with one clause for each row of ``spin_indices``."""
    signs = 1 if monotone else generator.choice([-1, 1], spin_indices.shape)
    return Formula((spin_indices + 1) * signs)


def _check_width(n: int, k: int) -> None:
    if require_positive_integer("k", k) > validate_spin_count(n):
        raise InputError(f"a clause of k = {k} literals needs at least {k} spins, not {n}")


def k_cnf(n: int, k: int, d: int, *, monotone: bool = False, rng: Seed = None) -> Formula:
    """Return d·⌊n/k⌋ random clauses of k literals, with each variable in at most d clauses.

    Parameters
    ----------
    n, k, d : int
        The number of variables, the width of a clause, and the maximum number of clauses per variable.
    monotone : bool
        Whether every literal is positive. Otherwise the signs are uniformly random.
    rng : seed or Generator, optional

    Returns
    -------
    Formula

    Examples
    --------
    >>> k_cnf(12, 3, 2, rng=0)
    Formula(8 clauses, k=3..3, d=2)
    """
    _check_width(n, k)
    generator = np.random.default_rng(rng)
    covered_count = n - n % k
    layers = [generator.permutation(n)[:covered_count].reshape(-1, k) for _ in range(require_positive_integer("d", d))]
    return _build_formula(np.concatenate(layers), monotone, generator)


def banded_cnf(n: int, k: int, *, stride: int = 1, monotone: bool = False, rng: Seed = None) -> Formula:
    """Return clauses on k consecutive spins, starting at every ``stride``-th spin, so that d = ⌈k/stride⌉.

    Parameters
    ----------
    n, k, stride : int
        The number of variables, the width of a clause, and the step from one clause to the next.
    monotone : bool
        Whether every literal is positive. Otherwise the signs are uniformly random.
    rng : seed or Generator, optional

    Returns
    -------
    Formula

    Examples
    --------
    >>> list(banded_cnf(5, 3, stride=2, monotone=True))
    [[1, 2, 3], [3, 4, 5]]
    """
    _check_width(n, k)
    start_indices = np.arange(0, n - k + 1, require_positive_integer("stride", stride))
    return _build_formula(start_indices[:, None] + np.arange(k), monotone, np.random.default_rng(rng))


def hard_core(graph: Any) -> Formula:
    """Return the formula that forbids two adjacent spins of ``graph`` from both being +1.

    Parameters
    ----------
    graph : matrix, networkx graph or Model
        Only its edges are used, not its weights.

    Returns
    -------
    Formula

    Examples
    --------
    >>> list(hard_core([[0, 1], [1, 0]]))
    [[-1, -2]]
    """
    sources, targets, _ = to_network(graph).edges
    return Formula(-np.stack([sources + 1, targets + 1], axis=1))

"""The exact law of a model, with the same interface for every engine."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mplecheck.errors import InputError
from mplecheck.exact.engines import Engine, select_engine
from mplecheck.exact.limits import UNSATISFIABLE_MESSAGE, check_law, check_resolution, check_size
from mplecheck.model import Array, Law, Model, Seed, require_model


class Gibbs:
    """An exact law, as ``gibbs`` returns it. Each quantity is computed when it is first read.

    Arrays follow the order of the model's spins.
    """

    exact = True

    def __init__(self, law: Law, engine: Engine) -> None:
        self.law = law
        self._engine = engine

    def __repr__(self) -> str:
        return f"Gibbs(n={self.law.n}, edges={self.law.edge_count}, clauses={len(self.law.formula)}, by {self.method})"

    @property
    def method(self) -> str:
        """``enumeration``, ``elimination`` or ``solutions``."""
        return self._engine.method

    @property
    def log_z(self) -> float:
        """The log of the sum of exp(β·sᵀJs/2 + Σ h_i·s_i) over the satisfying configurations."""
        return self._engine.log_z

    @property
    def magnetization(self) -> Array:
        """E s_i for each spin."""
        return self._validated_engine.magnetization

    @property
    def flippable(self) -> Array:
        """P(spin i is flippable) for each spin."""
        return self._validated_engine.flippable

    @property
    def fatness(self) -> float:
        """The largest α for which the law is α-fat (Definition 1 of the truncated paper)."""
        return float(self.flippable.min(initial=1.0))

    def sample(self, size: int, *, rng: Seed = None) -> Array:
        """Return independent exact draws of ±1, with shape (size, n). ``rng`` is a seed or a NumPy generator."""
        return self.draw(check_size(size, self.law.n), np.random.default_rng(rng)).astype(np.int32)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return the draws of `sample` as int8, without validating `size`. This implements `Sampler.draw`."""
        return self._validated_engine.draw(size, rng)

    def states(self) -> Iterator[tuple[Array, Array]]:
        """Yield every satisfying configuration with its probability, in batches of shape (N, n) and (N,).

        This needs at most 32 spins, or the method ``solutions``.
        """
        for spins, probabilities in self._validated_engine.iter_states():
            yield spins.astype(np.int32), probabilities

    def expect(self, f: Callable[[Array], Any]) -> Any:
        """Return E f(s) over ``states``, where f maps spins of shape (N, n) to values of shape (N, ...)."""
        total: Any = 0.0
        for spins, probabilities in self.states():
            values = np.asarray(f(spins))
            if values.shape[:1] != probabilities.shape:
                raise InputError(
                    f"f must return one value per row: for {len(spins)} rows it returned shape {values.shape}"
                )
            total = total + np.tensordot(probabilities, values, axes=1)
        return total

    @cached_property
    def _validated_engine(self) -> Engine:
        """The engine, after checking that rounding does not dominate the probabilities."""
        check_resolution(self.law)
        return self._engine


def gibbs(
    model: Model,
    beta: float | Mapping[str, float],
    h: ArrayLike | None = None,
    *,
    method: str | None = None,
    max_cost: float = math.inf,
) -> Gibbs:
    """Return the exact law p(s) ∝ exp(β·sᵀJs/2 + Σ h_i·s_i) · 1{s satisfies the clauses}.

    Parameters
    ----------
    model : Model
    beta : float, or a mapping or Series
        β, or every parameter of the model by name, such as ``fit.params``.
    h : float or (n,) array, optional
        The field, or one for each spin; 0 by default. It is not multiplied by β.
    method : {"enumeration", "elimination", "solutions"}, optional
        The engine; the cheapest by default. docs/engines.md gives the limits of each.
    max_cost : float, optional
        Raise InputError if computing all quantities would take more work than enumerating this many states.

    Returns
    -------
    Gibbs
        ``.log_z``, ``.magnetization``, ``.flippable``, ``.fatness``, ``.sample(size)``, ``.expect(f)`` and
        ``.states()``. On the widest graphs only ``.log_z`` is tractable, and the others raise InputError on access.

    Raises
    ------
    InputError
        If the formula is unsatisfiable, or the model is intractable for every engine.

    Examples
    --------
    >>> law = gibbs(Model(np.zeros((2, 2)), [[1, 2]]), beta=0.0)
    >>> round(math.exp(law.log_z)), round(law.fatness, 4)
    (3, 0.6667)
    """
    law = require_model(model, "gibbs").law(beta, h)
    return solve_law(law, method=method, max_cost=max_cost, log_z_only=max_cost == math.inf)


def solve_law(law: Law, *, method: str | None = None, max_cost: float = math.inf, log_z_only: bool = False) -> Gibbs:
    """Return the exact `Gibbs` of `law`. Unless `log_z_only`, its means, flippability and draws are all tractable."""
    engine = select_engine(check_law(law), method, max_cost, log_z_only=log_z_only)
    if len(law.formula) and engine.log_z == -math.inf:
        raise InputError(UNSATISFIABLE_MESSAGE)
    return Gibbs(law, engine)

"""Planting: draw the spins first and the instance given the spins.

If the spins are independent with mean tanh h, and each coupling is then drawn with density proportional
to exp(β·J_ij·s_i·s_j), Bayes' rule gives the spins exactly the Gibbs law of the instance. It takes linear
time on any graph and at any temperature, but each instance yields one sample, and J is not centred.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.exact import IntractableError
from mplecheck.model import Array, Clauses, Formula, Law, Model, Seed, require_finite
from mplecheck.model.families import Disorder
from mplecheck.sampling.exact.perfect import ProductSampler, draw_independent_spins
from mplecheck.sampling.selection import build_exact_sampler


class Planted(NamedTuple):
    """An instance, and one exact sample from it."""

    model: Model
    spins: Array


class Planter:
    """`plant` with its setup done once, for many instances on the graph of `base_model`."""

    def __init__(
        self, base_model: Model, beta: float, h: float = 0.0, disorder: Disorder = "signs", plant_clauses: bool = False
    ) -> None:
        if disorder not in ("gaussian", "signs"):
            raise InputError(f"disorder must be 'gaussian' or 'signs', not {disorder!r}")
        if len(base_model.formula) and not base_model.formula.min_width:
            raise InputError("the formula is unsatisfiable: it has an empty clause")
        self.base_model = base_model
        self._beta = require_finite("beta", beta)
        self._disorder = disorder
        self._plant_clauses = plant_clauses
        fields = np.full(base_model.n, require_finite("h", h))
        uncoupled_law = Law(
            sparse.csr_array((base_model.n, base_model.n)), fields, Formula() if plant_clauses else base_model.formula
        )
        # The pilot only chooses between exact methods, so its seed cannot bias a draw.
        spin_sampler = build_exact_sampler(uncoupled_law, rng=0)
        if spin_sampler is None:
            raise IntractableError(
                "exact sampling of the formula's solutions is intractable with plant_clauses=False; "
                "pass plant_clauses=True to redraw the clause signs"
            )
        self._spin_sampler = spin_sampler
        first, second, weights = base_model.edges
        self._abs_couplings = np.abs(weights)
        self._agreement_probabilities = (1 + np.tanh(beta * self._abs_couplings)) / 2
        # Number the edges from 1, so that none is dropped as a zero, and mirror them to find both entries of each.
        edge_numbers = sparse.csr_array(
            (np.arange(1, len(first) + 1), (first, second)), shape=(base_model.n, base_model.n)
        )
        self._entry_edge_indices = (edge_numbers + edge_numbers.T).data - 1

    def draw(self, rng: np.random.Generator) -> Planted:
        spins = self._spin_sampler.draw(1, rng)[0]
        first, second, _ = self.base_model.edges
        weights = self._abs_couplings * self._draw_disorder(spins.take(first) * spins.take(second), rng)
        formula = _draw_satisfied_signs(self.base_model.formula, spins, rng) if self._plant_clauses else None
        model = self.base_model.replace(weights=weights.take(self._entry_edge_indices), clauses=formula)
        return Planted(model, spins.astype(np.int32))

    def _draw_disorder(self, products: Array, rng: np.random.Generator) -> Array:
        """Draw a standard normal or a Rademacher variable for each edge, exponentially tilted towards `products`."""
        if self._disorder == "gaussian":
            return np.asarray(rng.standard_normal(len(products)) + self._beta * self._abs_couplings * products)
        return np.asarray(products * draw_independent_spins(self._agreement_probabilities, products.shape, rng))


def plant(
    J: Any,
    beta: float,
    h: float = 0.0,
    clauses: Clauses | None = None,
    *,
    disorder: Disorder = "signs",
    plant_clauses: bool = False,
    rng: Seed = None,
) -> Planted:
    """Return an instance on the graph of ``J``, with one exact sample from it: ``model, spins = plant(...)``.

    Parameters
    ----------
    J : array, sparse matrix, graph or Model
        The graph, and the magnitude |J_ij| of each coupling.
    beta, h : float
        The parameters that the sample follows.
    clauses : list of lists of int, optional
        A formula, in place of the model's own.
    disorder : {"signs", "gaussian"}, default "signs"
        Each coupling keeps its magnitude and gets a new sign, or is normal with that magnitude as the standard
        deviation.
    plant_clauses : bool, default False
        By default the formula stays fixed, which is what a test of truncation needs. If true, each clause keeps its
        variables and gets new signs. That works for any formula, but an estimator that ignores the formula is then
        still consistent.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    Planted
        The new model, and n spins that have exactly its law at (β, h).

    Examples
    --------
    >>> from mplecheck import families, fit
    >>> model, spins = plant(families.ring(100_000) / 2, beta=0.8, h=0.2, rng=0)
    >>> round(fit(model, spins).beta, 1)
    0.8
    """
    if not isinstance(J, Model):
        base_model = Model(J, clauses)
    else:
        base_model = J if clauses is None else Model(J.couplings, clauses, labels=J.labels)
    return Planter(base_model, beta, h, disorder, plant_clauses).draw(np.random.default_rng(rng))


def _draw_satisfied_signs(formula: Formula, spins: Array, rng: np.random.Generator) -> Formula:
    """Return `formula` with each clause's signs drawn uniformly from the 2^k − 1 patterns that `spins` satisfies."""
    is_true = np.zeros(len(formula.literals), bool)
    needs_redraw = np.ones(len(formula.literals), bool)
    while needs_redraw.any():
        is_true[needs_redraw] = rng.random(needs_redraw.sum()) < 0.5
        needs_redraw = ~np.logical_or.reduceat(is_true, formula.starts[:-1])[formula.clause_indices]
    true_literals = (formula.spins + 1) * spins[formula.spins]
    return Formula.from_flat(np.where(is_true, true_literals, -true_literals), formula.widths)


def plant_sk_fields(
    n: int, beta: float, h: float, size: int, rng: np.random.Generator, spins: Array | None = None
) -> tuple[Array, Array]:
    """Return spins and local fields, each (size, n), of planted Gaussian SK instances, without forming J.

    Given the spins, s_i·m_i is normal with mean β and variance 1, and two sites share one coupling, which
    gives them covariance 1/(n − 1). ``spins`` are rows to plant, in place of independent spins in the field h.
    """
    if spins is None:
        spins = ProductSampler(np.full(n, h)).draw(size, rng)
    common_factor = rng.standard_normal((size, 1)) / math.sqrt(n - 1)
    return spins, (beta + common_factor) * spins + math.sqrt(1 - 1 / (n - 1)) * rng.standard_normal((size, n))

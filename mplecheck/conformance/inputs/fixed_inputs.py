"""Fixed models on which real implementations are known to fail, and the simplest probe in a declared scope."""

import math

import numpy as np

from mplecheck.conformance.declaration import MIN_SQUARE_SIDE, SQUARE_GRAPHS, Declaration
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.errors import InputError
from mplecheck.model import Model, build_symmetric_matrix, families

GLASS_MODEL = Model(
    build_symmetric_matrix(5, *np.triu_indices(5, 1), np.array([1, -0.5, 0, 0.8, 0.7, -1, 0, 0.6, -0.3, 0.9]))
)
"""Frustrated, with no symmetry."""
TRUNCATED_GLASS_MODEL = GLASS_MODEL.replace(clauses=[[1, 2], [-2, 3], [4, 5]])


def build_ring_model(n: int) -> Model:
    return Model(families.ring(n))


def build_strip_model(n: int, *, clause_count: int = 0) -> Model:
    """Return Gaussian couplings on a shuffled strip of width 3, under `clause_count` monotone 3-clauses."""
    n -= n % 3
    rng = np.random.default_rng(n)
    order = rng.permutation(n)
    J = families.disordered(families.lattice(3, n // 3), rng=rng)[order][:, order]
    triples = np.argsort(order).reshape(-1, 3) + 1
    indices = np.unique(np.linspace(0, len(triples) - 1, clause_count).astype(int))
    return Model(J, triples[indices])


def build_minimal_probe(declaration: Declaration, n: int, strength: float, h: float = 0.0) -> Probe:
    """Return a ring of about `n` spins at β = `strength`, or the closest probe that `declaration` allows."""
    n = min(n, declaration.max_n or n)
    models = [build_ring_model(n), Model(families.empty(n)), build_ring_model(2)]
    if declaration.graphs in SQUARE_GRAPHS:
        models = [declaration.build_square_model(max(MIN_SQUARE_SIDE, math.isqrt(n)))]
    for model in models:
        beta = math.copysign(2 * strength / max(model.max_degree, 2), declaration.sign * declaration.factor)
        if isinstance(probe := restrict_to_scope(declaration, Probe(model, beta, h), adapt_parameters=True), Probe):
            return probe
    raise InputError(f"the declaration excludes every model: {probe}")

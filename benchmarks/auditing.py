"""Complete audits of observed spins, with the default profile."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from timing import format_duration, measure_seconds

import mplecheck as mc
from mplecheck import families
from mplecheck.sampling import draw_random_solutions, run_heat_bath

SWEEP_COUNT = 100


def audit_new_model(J: object, clauses: object, spins: np.ndarray) -> None:
    """Audit a newly built model, so that no cached property is reused."""
    mc.audit(mc.Model(J, clauses), spins=spins)


def generate_rows() -> Iterator[list[str]]:
    yield ["Audit", "Time", "Target"]
    lattice, graph = families.lattice(50, 60), families.signed(families.bounded_degree(3000, 4, rng=0), rng=0)
    cases = {
        "50 × 60 lattice at β = 0.25": (lattice, None, 0.25, "5 s"),
        "50 × 60 lattice at β = 0.44": (lattice, None, 0.44, "5 s"),
        "3,000 spins of degree 4 under 1,200 clauses": (graph, families.k_cnf(3000, 5, 2, rng=0), 0.8, "5 s"),
        "1,000 × 1,000 lattice": (families.lattice(1000, 1000), None, 0.2, "30 s"),
        "10⁶ spins of degree 4, with no coordinates": (families.bounded_degree(10**6, 4, rng=0), None, 0.2, "30 s"),
    }
    for name, (J, clauses, beta, target) in cases.items():
        law, rng = mc.Model(J, clauses).law(beta), np.random.default_rng(0)
        spins = run_heat_bath(law, draw_random_solutions(law, 1, rng), SWEEP_COUNT, rng)
        yield [name, format_duration(measure_seconds(partial(audit_new_model, J, clauses, spins))), target]

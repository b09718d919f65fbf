"""Comparison of closed-form partition functions with enumeration and variable elimination."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mplecheck.checks import Evidence, equal
from mplecheck.claims.framework.cases import Case, cases
from mplecheck.claims.framework.declaration import claim
from mplecheck.exact import closed_forms, gibbs
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Model, build_symmetric_matrix, families
from mplecheck.strategies.choice_sources import ChoiceSource, draw_element

_MAX_ENUMERATED_SPIN_COUNT = 20


def _compare_log_z(model: Model, beta: float, h: float, expected: float) -> Iterator[Evidence]:
    methods = ["elimination", "enumeration"] if model.n <= _MAX_ENUMERATED_SPIN_COUNT else ["elimination"]
    for method in methods:
        yield equal(f"log Z by {method}", gibbs(model, beta, h, method=method).log_z, expected)


def _draw_ring_parameters(source: ChoiceSource) -> dict[str, Any]:
    n = source.draw_integer(3, draw_element(source, (_MAX_ENUMERATED_SPIN_COUNT, 3000)))
    return {"n": n, "beta": source.draw_real(-3, 3), "h": source.draw_real(-2, 2)}


@claim(
    "reference.ring",
    title="The ring's partition function",
    source="Ising (1925), by the transfer matrix",
    hypotheses="The cycle with unit couplings, up to 3,000 spins.",
    maths=r"Z = \lambda_+^N + \lambda_-^N,\quad "
    r"\lambda_\pm = e^\beta\cosh h \pm \sqrt{e^{2\beta}\sinh^2 h + e^{-2\beta}}",
    over=_draw_ring_parameters,
    effort=0.4,
)
def check_ring_partition_function(parameters: dict[str, Any]) -> Iterator[Evidence]:
    """Both engines give the partition function of the ring."""
    n, beta, h = parameters["n"], parameters["beta"], parameters["h"]
    yield from _compare_log_z(Model(families.ring(n)), beta, h, closed_forms.compute_ring_log_z(n, beta, h))


def _draw_curie_weiss_parameters(source: ChoiceSource) -> dict[str, Any]:
    return {"n": source.draw_integer(2, 18), "beta": source.draw_real(-5, 5), "h": source.draw_real(-2, 2)}


@claim(
    "reference.curie-weiss",
    title="The Curie–Weiss partition function",
    source="The Curie–Weiss model, summed over the magnetisation",
    hypotheses="J_ij = 1/N, up to 18 spins.",
    maths=r"Z = \sum_k \binom Nk \exp\left(\frac{\beta(M^2 - N)}{2N} + hM\right),\quad M = 2k - N",
    over=_draw_curie_weiss_parameters,
    effort=0.4,
)
def check_curie_weiss_partition_function(parameters: dict[str, Any]) -> Iterator[Evidence]:
    """Both engines give the partition function of the mean-field ferromagnet."""
    n, beta, h = parameters["n"], parameters["beta"], parameters["h"]
    yield from _compare_log_z(
        Model(families.curie_weiss(n)), beta, h, closed_forms.compute_curie_weiss_log_z(n, beta, h)
    )


def _draw_torus_parameters(source: ChoiceSource) -> dict[str, Any]:
    return {
        "rows": source.draw_integer(3, 6),
        "columns": source.draw_integer(3, 12),
        "beta": source.draw_real(0.05, 1.5),
    }


@claim(
    "reference.kaufman-torus",
    title="The torus's partition function",
    source="Kaufman (1949)",
    hypotheses="The periodic square lattice with unit couplings and h = 0, from 3 × 3 to 6 × 12, on both sides of β_c.",
    maths=r"Z = \tfrac12 (2\sinh 2\beta)^{LM/2} \sum_{f \in \{\cosh, "
    r"\sinh\}} \sum_{\text{parity}} \prod_k 2f(M\gamma_k/2)",
    over=_draw_torus_parameters,
    effort=0.2,
)
def check_kaufman_torus(parameters: dict[str, Any]) -> Iterator[Evidence]:
    """Both engines give the partition function of the two-dimensional model on a torus."""
    torus = Model(families.lattice(parameters["rows"], parameters["columns"], periodic=True))
    expected = closed_forms.compute_torus_log_z(parameters["rows"], parameters["columns"], parameters["beta"])
    yield from _compare_log_z(torus, parameters["beta"], 0.0, expected)


@claim(
    "reference.sk-annealed",
    title="The annealed free energy of a spin glass",
    source="The annealed free energy",
    hypotheses="±1 disorder on up to 4 vertices, over all signs. Gaussian disorder gives β²/4 instead.",
    maths=r"\frac1N\log EZ = \log 2\cosh h + \frac d2\log\cosh\frac{\beta}{\sqrt d}",
    over=cases(min_n=2, max_n=4, connected=True, weights="unit", max_clauses=0, h=(-1.0, 1.0)),
    effort=0.2,
)
def check_sk_annealed(case: Case) -> Iterator[Evidence]:
    """Averaged over the disorder, the partition function factorises over the edges."""
    first_nodes, second_nodes, _ = case.model.edges
    edge_count = case.model.edge_count
    d = case.model.degrees.mean()
    all_signs = decode_states(np.arange(2**edge_count), edge_count)
    models = (
        Model(build_symmetric_matrix(case.n, first_nodes, second_nodes, signs / math.sqrt(d))) for signs in all_signs
    )
    mean_z = np.mean([math.exp(gibbs(model, case.beta, case.h).log_z) for model in models])
    expected = math.log(2 * math.cosh(case.h)) + d / 2 * math.log(math.cosh(case.beta / math.sqrt(d)))
    yield equal("annealed free energy", math.log(mean_z) / case.n, expected)

"""Claims of "Joint parameter estimations for spin glasses", and their shared instances."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from mplecheck.checks import Evidence, Settings, Witness, at_least, premise
from mplecheck.claims.framework.cases import Case, cases
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.papers import GLASS_PAPER
from mplecheck.model import Array, Model, families
from mplecheck.sampling import Planter
from mplecheck.simulation import DetailLevel, Experiment, Measure, Simulation
from mplecheck.simulation import SampleSource as SpinSource
from mplecheck.strategies.choice_sources import ChoiceSource

build_citation = GLASS_PAPER.build_citation

ANY_J_HYPOTHESES = "Any symmetric J with a zero diagonal, β > 0 and any h."
ASSUMPTION_1_3 = "Disorder of mean 0 and variance 1, and both parts of Assumption 1.3: d ≫ log N and d_max ≤ Cd."
STRIP_HYPOTHESES = "Exact samples at (β, h) = (0.5, 0.3) from one fixed strip of height 3 with ±1/√d couplings."
CLIQUE_HYPOTHESES = (
    "Gaussian disorder on a clique of N^(3/4) of the N vertices, so that d ≫ log N holds and d_max ≤ Cd fails."
)
NO_EFFECT_NOTE = "No result of the paper is affected."

BETA, H = 0.5, 0.3
"""The default parameters of the checks: high temperature, with an external field."""
CLIQUE_SIZES = np.array([1e4, 1e8, 1e12, 1e16])

GraphFactory = Callable[[], Any]


def build_any_j_cases(**overrides: Any) -> Callable[[ChoiceSource], Case]:
    defaults: dict[str, Any] = {"min_n": 2, "max_n": 7, "max_clauses": 0, "beta": (0.02, 2.0), "h": (-1.0, 1.0)}
    return cases(**defaults | overrides)


def build_two_spin_case(beta: float = 1.0, coupling: float = 1.0, spins: tuple[int, int] = (1, 1)) -> Case:
    return Case(Model(coupling * families.complete(2)), beta, sample=np.array(spins))


def find_sample_row_index(case: Case) -> int:
    """Return the row index of `case.sample` in `case.states`."""
    return int(np.flatnonzero((case.states == case.sample).all(axis=1))[0])


def build_joint_experiment(
    source: SpinSource,
    beta: float = BETA,
    h: float = H,
    detail: DetailLevel = DetailLevel.ESTIMATES,
    measures: tuple[Measure, ...] = (),
) -> Experiment:
    """Return an experiment in the paper's setting, where both `beta` and `h` are estimated."""
    return Experiment(source, {"beta": beta, "h": h}, detail=detail, measures=measures)


def build_strip(n: int, rng: np.random.Generator) -> Model:
    return Model(families.disordered(families.lattice(3, n // 3), "signs", rng=rng))


def build_diluted_graph(n: int) -> Any:
    return families.erdos_renyi(n, math.log(n) ** 2 / n, rng=0)


def compute_clique_size(n: int) -> int:
    return round(math.pow(n, 0.75))


def build_clique_graph(n: int) -> Any:
    """Return a graph with a clique on n^(3/4) of its `n` vertices, and the other vertices isolated."""
    return sparse.block_diag(
        [families.complete(compute_clique_size(n)), families.empty(n - compute_clique_size(n))], format="csr"
    )


def build_normalized_model(graph: Any) -> Model:
    """Return a model with a coupling of 1/√d on every edge of `graph`."""
    unweighted_model = Model(graph)
    return unweighted_model.replace(
        weights=unweighted_model.couplings.data / math.sqrt(unweighted_model.degrees.mean())
    )


def measure_over_disorder(
    build_graph: GraphFactory, compute_statistic: Callable[[Model], Any], rng: np.random.Generator, replicate_count: int
) -> Array:
    """Return `compute_statistic` of `replicate_count` draws of Gaussian couplings, equation (1), on one graph."""
    # Planting at β = 0 leaves the couplings independent and centred.
    planter = Planter(build_normalized_model(build_graph()), 0.0, 0.0, "gaussian")
    return np.array([compute_statistic(planter.draw(rng).model) for _ in range(replicate_count)])


def get_operator_norm(model: Model) -> float:
    return model.operator_norm


GRAPH_FACTORIES: dict[str, GraphFactory] = {
    f"{name}, N = {n}": partial(graph, n)
    for name, graph in (("SK", families.complete), ("diluted SK", build_diluted_graph))
    for n in (100, 200)
}


def plan_norm_simulations(settings: Settings) -> dict[str, Simulation]:
    # The highest quantile that a claim tests is 0.9, and ‖J‖ is always far below its bound.
    replicate_count = compute_replicate_count(
        0.9, true_probability=0.9999, alpha=settings.alpha / len(GRAPH_FACTORIES)
    ) * settings.select_by_profile(1, 5, 30)
    return {
        name: Simulation(
            partial(measure_over_disorder, build_graph, get_operator_norm), replicate_count, 300, f"norm of {name}"
        )
        for name, build_graph in GRAPH_FACTORIES.items()
    }


def generate_clique_evidence() -> Iterator[Evidence]:
    """Yield the witness and premise that refute statements citing only part (i) of Assumption 1.3."""
    yield Witness({"graph": "a clique on N^(3/4) of the N vertices", "N": CLIQUE_SIZES, "beta": 1, "h": 0})
    clique_vertex_counts = CLIQUE_SIZES**0.75
    mean_degree = clique_vertex_counts * (clique_vertex_counts - 1) / CLIQUE_SIZES
    yield premise(at_least("least step-to-step growth of d / log N", np.diff(mean_degree / np.log(CLIQUE_SIZES)), 1))

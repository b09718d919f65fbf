"""The coverage of the 95% intervals of ``fit``, and their width relative to Wald intervals.

Every sample is exact and none is discarded: a sample with no Wald interval counts as not covered by it. The score
intervals are computed as for users, one endpoint at a time. ``python benchmarks/run.py intervals`` prints the table.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import mplecheck as mc
from mplecheck import families

REPLICATE_COUNT = 2000
Z_95 = 1.959964
MIN_WALD_COVERAGE = 0.93
MAX_BATCH_SPIN_COUNT = 200_000


@dataclass(frozen=True)
class Scenario:
    name: str
    build_model: Callable[[], mc.Model]
    true_values: tuple[float, ...]
    """In the order of the model's parameters."""
    missing_fraction: float = 0.0
    fixed_names: tuple[str, ...] = ()
    pooled_sample_count: int = 1


def build_normalized_model(J: object, **options: object) -> mc.Model:
    J = sparse.csr_array(J)
    return mc.Model(J / abs(J).sum(axis=1).mean(), **options)


def make_lattice_builder(side_length: int, **options: object) -> Callable[[], mc.Model]:
    return lambda: mc.Model(families.lattice(side_length, side_length), **options)


def build_ring() -> mc.Model:
    return mc.Model(families.ring(200))


def make_erdos_renyi_builder(n: int, p: float) -> Callable[[], mc.Model]:
    return lambda: build_normalized_model(families.erdos_renyi(n, p, rng=0))


COORDINATES = np.random.default_rng(0).random((200, 2))


def make_distance_builder(**options: object) -> Callable[[], mc.Model]:
    return lambda: build_normalized_model(squareform(np.exp(-pdist(COORDINATES))), **options)


def build_positive_weight_model() -> mc.Model:
    return build_normalized_model(squareform(np.random.default_rng(0).random(150 * 149 // 2)))


def make_clique_builder(clique_count: int, clique_size: int) -> Callable[[], mc.Model]:
    return lambda: build_normalized_model(sparse.block_diag([families.complete(clique_size)] * clique_count))


def build_complete_bipartite() -> mc.Model:
    return build_normalized_model(nx.to_scipy_sparse_array(nx.complete_bipartite_graph(55, 65)))


def make_hub_builder(attachment_count: int) -> Callable[[], mc.Model]:
    return lambda: mc.Model(nx.to_scipy_sparse_array(nx.barabasi_albert_graph(300, attachment_count, seed=0)))


def build_anisotropic_lattice() -> mc.Model:
    path_graph, identity = families.lattice(1, 16), sparse.eye_array(16)
    covariates = {"trend": np.repeat(np.linspace(-1, 1, 16), 16), "noise": np.random.default_rng(0).normal(size=256)}
    return mc.Model(
        {"along": sparse.kron(identity, path_graph), "across": sparse.kron(path_graph, identity)}, covariates=covariates
    )


def build_truncated_strip() -> mc.Model:
    return mc.Model(families.signed(families.lattice(3, 100), rng=0), families.banded_cnf(300, 3, monotone=True))


def build_hard_core() -> mc.Model:
    graph = families.lattice(12, 12)
    return mc.Model(graph, families.hard_core(graph))


SCENARIOS = [
    Scenario("30 × 30 lattice, warm", make_lattice_builder(30), (0.2, 0.1)),
    Scenario("30 × 30 lattice, 20% missing", make_lattice_builder(30), (0.25, -0.2), missing_fraction=0.2),
    Scenario("30 × 30 lattice, rare spins", make_lattice_builder(30), (0.15, -1.2)),
    Scenario("10 × 10 lattice, critical", make_lattice_builder(10), (0.44, 0.0)),
    Scenario("16 × 16 lattice, critical", make_lattice_builder(16), (0.44, 0.0)),
    Scenario("10 × 10 torus, critical", lambda: mc.Model(families.lattice(10, 10, periodic=True)), (0.44, 0.0)),
    Scenario("12 × 12 lattice, cold", make_lattice_builder(12), (0.6, 0.0)),
    Scenario("14 × 14 antiferromagnet", make_lattice_builder(14), (-0.35, 0.3)),
    Scenario("12 × 12 lattice, rare spins that repel", make_lattice_builder(12), (-1.5, 7.0)),
    Scenario("5 × 5 lattice", make_lattice_builder(5), (0.25, 0.0)),
    Scenario("5 × 5 lattice, 100 samples pooled", make_lattice_builder(5), (0.3, 0.1), pooled_sample_count=100),
    Scenario("16 × 16 by direction, two covariates", build_anisotropic_lattice, (0.3, 0.1, -0.2, 0.3, 0.2)),
    Scenario("Ring of 200", build_ring, (0.5, 0.2)),
    Scenario("Ring of 200, rare spins", build_ring, (0.3, 1.5)),
    Scenario("Tree with hubs, n = 300", make_hub_builder(1), (0.3, 0.1)),
    Scenario("Network with hubs, n = 300", make_hub_builder(3), (0.05, -0.2)),
    Scenario("Network with hubs, 20% missing", make_hub_builder(3), (0.05, -0.2), missing_fraction=0.2),
    Scenario("Ten cliques of 25", make_clique_builder(10, 25), (0.5, 0.2)),
    Scenario("Two cliques of 60", make_clique_builder(2, 60), (0.0, 0.3)),
    Scenario("Complete bipartite, 55 + 65", build_complete_bipartite, (0.5, 0.2)),
    Scenario("G(300, 0.9)", make_erdos_renyi_builder(300, 0.9), (0.5, 0.2)),
    Scenario("G(300, 0.95), fair coins", make_erdos_renyi_builder(300, 0.95), (0.0, 0.0)),
    Scenario("G(150, 0.5), fair coins", make_erdos_renyi_builder(150, 0.5), (0.0, 0.0)),
    Scenario("G(60, 0.5), antiferromagnet", make_erdos_renyi_builder(60, 0.5), (-1.0, 0.0)),
    Scenario("Random positive weights, n = 150, fair coins", build_positive_weight_model, (0.0, 0.0)),
    Scenario("exp(−distance), n = 200", make_distance_builder(), (0.5, 0.2)),
    Scenario(
        "The same, with a trend", make_distance_builder(covariates={"east": COORDINATES[:, 0] - 0.5}), (0.5, 0.2, 0.3)
    ),
    Scenario("Sherrington–Kirkpatrick, n = 20", lambda: mc.Model(families.sk(20, rng=0)), (0.8, 0.2)),
    Scenario("Signed strip under 3-clauses, n = 300", build_truncated_strip, (0.5, 0.0)),
    Scenario("The same, h known", build_truncated_strip, (0.5, 0.0), fixed_names=("h",)),
    Scenario("Hard-core model, 12 × 12", build_hard_core, (0.0, 0.3), fixed_names=("beta",)),
]


def draw_replicates(scenario: Scenario, model: mc.Model, replicate_count: int, rng: np.random.Generator) -> np.ndarray:
    draws = mc.sample(
        model,
        dict(zip(model.parameters, scenario.true_values)),
        size=replicate_count * scenario.pooled_sample_count,
        rng=rng,
    )
    assert draws.exact, f"{scenario.name} was drawn by {draws.method}"
    return np.where(rng.random(draws.spins.shape) < scenario.missing_fraction, np.nan, draws.spins)


def measure_coverage(scenario: Scenario, model: mc.Model, spins: np.ndarray) -> Iterator[list[str]]:
    true_parameters = dict(zip(model.parameters, scenario.true_values))
    fixed = {name: true_parameters[name] for name in scenario.fixed_names}
    batch_row_count = scenario.pooled_sample_count * max(
        1, MAX_BATCH_SPIN_COUNT // (model.n * scenario.pooled_sample_count)
    )
    spin_batches = (spins[start : start + batch_row_count] for start in range(0, len(spins), batch_row_count))
    batches = [
        mc.fit_each(model, spin_batch, fixed=fixed, samples=scenario.pooled_sample_count) for spin_batch in spin_batches
    ]
    for parameter_index, (name, value) in enumerate(true_parameters.items()):
        if name in fixed:
            continue
        low, high = np.concatenate([fits.interval(name) for fits in batches]).T
        estimation_errors = np.concatenate([fits.values[:, parameter_index] for fits in batches]) - value
        standard_errors = np.concatenate([fits.standard_errors[:, parameter_index] for fits in batches])
        wald_coverage = np.mean(np.abs(estimation_errors) <= Z_95 * standard_errors)
        width_ratio = (
            f"{np.median(high - low) / np.nanmedian(2 * Z_95 * standard_errors):.2f}"
            if wald_coverage >= MIN_WALD_COVERAGE
            else "–"
        )
        coverage, bounded_fraction = np.mean((low <= value) & (value <= high)), np.mean(np.isfinite(high - low))
        yield [f"{name} = {value:g}", f"{coverage:.1%}", f"{bounded_fraction:.0%}", f"{wald_coverage:.1%}", width_ratio]


def generate_rows() -> Iterator[list[str]]:
    yield ["Model", "Parameter", "Covers", "Bounded", "Wald covers", "Width ÷ Wald's"]
    for index, scenario in enumerate(SCENARIOS):
        model = scenario.build_model()
        spins = draw_replicates(scenario, model, REPLICATE_COUNT, np.random.default_rng(index))
        for row_index, cells in enumerate(measure_coverage(scenario, model, spins)):
            yield [scenario.name if row_index == 0 else "", *cells]

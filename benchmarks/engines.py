"""log Z compared with cotengra and cotengrust, planning included, and the largest exact problems without a peer."""

from collections.abc import Iterator
from functools import partial

import cotengra
import networkx as nx
import numpy as np
from timing import format_duration, measure_seconds

import mplecheck as mc
from mplecheck import families

BETA, H = 0.4, 0.1
SPIN_VALUES = np.array([-1.0, 1.0])


def build_regular_model(n: int, seed: int) -> mc.Model:
    graph = nx.to_scipy_sparse_array(nx.random_regular_graph(3, n, seed=seed))
    return mc.Model(families.disordered(graph, rng=seed))


def compute_log_z(model: mc.Model) -> float:
    return mc.gibbs(model, BETA, H).log_z


def build_tensor_network(model: mc.Model) -> tuple[list[np.ndarray], list[tuple[int, ...]]]:
    """Return one tensor for each edge and each field, and their indices, with one index for each spin."""
    sources, targets, weights = model.edges
    arrays = [np.exp(BETA * weight * np.outer(SPIN_VALUES, SPIN_VALUES)) for weight in weights] + [
        np.exp(H * SPIN_VALUES)
    ] * model.n
    return arrays, [*zip(sources.tolist(), targets.tolist()), *((spin,) for spin in range(model.n))]


def contract_with_cotengra(arrays: list[np.ndarray], indices: list[tuple[int, ...]], trial_count: int) -> float:
    planner = cotengra.RandomGreedyOptimizer(max_repeats=trial_count, seed=0, accel=True, parallel=False)
    tree = cotengra.array_contract_tree(indices, (), shapes=[array.shape for array in arrays], optimize=planner)
    return float(np.log(tree.contract(arrays)))


def generate_rows() -> Iterator[list[str]]:
    yield ["Job", "mplecheck", "cotengra, at its best number of trials", "Ratio", "Target"]
    jobs = [
        *((f"random 3-regular, n = {n}", 2, build_regular_model(n, n), (32, 128, 512)) for n in (144, 152, 160)),
        ("19 × 19 lattice", 6, mc.Model(families.lattice(19, 19)), (4, 16)),
        ("12 × 12 torus", 2, mc.Model(families.lattice(12, 12, periodic=True)), (16, 128)),
        ("24 × 24 lattice", 2, mc.Model(families.lattice(24, 24)), (128,)),
    ]
    for name, target_speedup, model, trial_counts in jobs:
        mplecheck_seconds = measure_seconds(partial(compute_log_z, model))
        peer_seconds, trial_count = min(
            (
                measure_seconds(partial(contract_with_cotengra, *build_tensor_network(model), trial_count), 0),
                trial_count,
            )
            for trial_count in trial_counts
        )
        shortfall_note = "" if peer_seconds >= target_speedup * mplecheck_seconds else " (short)"
        yield [
            f"log Z, {name}",
            format_duration(mplecheck_seconds),
            f"{format_duration(peer_seconds)} ({trial_count})",
            f"{peer_seconds / mplecheck_seconds:.3g}×{shortfall_note}",
            f"{target_speedup}×",
        ]
    unpaired_models = {
        "ring of 48 under 144 random 3-clauses": mc.Model(families.ring(48), families.k_cnf(48, 3, 9, rng=0)),
        "28 × 28 lattice": mc.Model(families.lattice(28, 28)),
    }
    for name, model in unpaired_models.items():
        yield [f"log Z, {name}", format_duration(measure_seconds(partial(compute_log_z, model), 0)), "", "", ""]

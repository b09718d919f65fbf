"""Exact inference on small and low-treewidth models, compared with dwave-samplers. Input conversion is not timed."""

from collections.abc import Iterator
from functools import partial

import dimod
import networkx as nx
import numpy as np
from dwave.samplers import TreeDecompositionSampler
from timing import Benchmark, Workload, compare_with_peers

import mplecheck as mc
from mplecheck import families

BETA, H = 0.4, 0.1


def to_bqm(model: mc.Model) -> dimod.BQM:
    sources, targets, weights = model.edges
    return dimod.BQM.from_numpy_vectors(np.full(model.n, -H), (sources, targets, -BETA * weights), 0, "SPIN")


def build_peer_workloads(model: mc.Model, draw_count: int) -> dict[str, Workload]:
    sampler = TreeDecompositionSampler()
    return {
        "dwave-samplers": partial(sampler.sample, to_bqm(model), num_reads=draw_count, beta=1, marginals=draw_count > 1)
    }


def compute_marginals(model: mc.Model, draw_count: int = 0) -> object:
    law = mc.gibbs(model, BETA, H)
    return law.log_z, law.magnetization, law.sample(draw_count, rng=0) if draw_count else law.flippable


def generate_benchmarks() -> Iterator[Benchmark]:
    dense_model = mc.Model(families.sk(24, rng=0))
    yield "log Z, dense n = 24", 100, lambda: mc.gibbs(dense_model, BETA, H).log_z, build_peer_workloads(dense_model, 1)
    truncated_model = dense_model.replace(clauses=families.k_cnf(24, 4, 4, rng=0))
    yield (
        "log Z, means and flippability, dense n = 24, 24 clauses",
        20,
        partial(compute_marginals, truncated_model),
        build_peer_workloads(dense_model, 1),
    )
    graphs = {
        "shuffled strip 10 × 100": (8, families.lattice(10, 100)),
        "shuffled strip 4 × 500": (8, families.lattice(4, 500)),
        "tree with hubs, n = 2,000": (2, nx.to_scipy_sparse_array(nx.barabasi_albert_graph(2000, 1, seed=0))),
        "random 3-regular graph, n = 100": (2, families.bounded_degree(100, 3, rng=0)),
    }
    for name, (target_speedup, graph) in graphs.items():
        model = mc.Model(families.shuffled(families.disordered(graph, rng=0), rng=0))
        yield (
            f"Means and 1,000 exact draws, {name}",
            target_speedup,
            partial(compute_marginals, model, 1000),
            build_peer_workloads(model, 1000),
        )


def generate_rows() -> Iterator[list[str]]:
    return compare_with_peers(generate_benchmarks())

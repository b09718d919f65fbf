"""MCMC compared with the fastest peers, each at its best comparable setting, in one process and on one thread."""

import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dimod
import networkx as nx
import numpy as np
from arviz_stats.base import array_stats
from dwave.samplers import SimulatedAnnealingSampler
from timing import format_duration, measure_seconds

import mplecheck as mc
from mplecheck import families
from mplecheck.usercode.remote import RemoteFunction

BETA, H, SWEEP_COUNT = 0.4, 0.1, 100
CRITICAL_BETA = math.log(1 + math.sqrt(2)) / 2
SIDE_LENGTH, DRAW_COUNT = 64, 10_000


class Comparison(NamedTuple):
    name: str
    target_speedup: float
    mplecheck_seconds: float
    peer_seconds: dict[str, float]


def call_isolated_peer(name: str, *arguments: object) -> Any:
    """Call a function of isolated_peers.py under the interpreter that has those peers."""
    target = f"{Path(__file__).with_name('isolated_peers.py')}:{name}"
    return RemoteFunction(os.environ["MPLECHECK_PEER_PYTHON"], target)(*arguments)


def compare_heat_bath(
    name: str, target_speedup: float, J: object, chain_count: int, **other_seconds: float
) -> Comparison:
    model = mc.Model(J)
    sources, targets, weights = model.edges
    bqm = dimod.BQM.from_numpy_vectors(np.full(model.n, -H), (sources, targets, -BETA * weights), 0, "SPIN")
    dwave_workload = partial(
        SimulatedAnnealingSampler().sample,
        bqm,
        num_reads=chain_count,
        beta_schedule_type="custom",
        beta_schedule=[1.0] * SWEEP_COUNT,
        proposal_acceptance_criteria="Gibbs",
    )
    openjij_seconds = call_isolated_peer(
        "time_openjij", np.full(model.n, -H), (sources, targets, -BETA * weights), chain_count, SWEEP_COUNT
    )
    mplecheck_workload = partial(mc.sample, model, BETA, H, chain_count, method="heat-bath", sweeps=SWEEP_COUNT, rng=0)
    peer_seconds = {
        "dwave-samplers": measure_seconds(dwave_workload, budget_seconds=0.3),
        "OpenJij": openjij_seconds,
        **other_seconds,
    }
    return Comparison(
        f"Heat-bath, {name}", target_speedup, measure_seconds(mplecheck_workload, budget_seconds=0.3), peer_seconds
    )


def generate_heat_bath_comparisons() -> Iterator[Comparison]:
    peapods_seconds = call_isolated_peer("time_peapods_heat_bath", 100, 2 / BETA, 64, SWEEP_COUNT)
    torus = families.disordered(families.lattice(100, 100, periodic=True), rng=0)
    yield compare_heat_bath("4-regular n = 10⁴, 64 chains", 8, torus, 64, peapods=peapods_seconds)
    dense_graph = families.sk(500, rng=0)
    yield compare_heat_bath("dense n = 500, 64 chains", 4, dense_graph, 64)
    hub_graph = families.disordered(nx.barabasi_albert_graph(5000, 3, seed=0), rng=0)
    yield compare_heat_bath("hubs, n = 5,000, 20 chains", 2, hub_graph, 20)
    yield compare_heat_bath("hubs, n = 5,000, one chain", 2, hub_graph, 1)
    yield compare_heat_bath("dense n = 500, one chain", 2, dense_graph, 1)
    yield compare_heat_bath("dense n = 500, four chains", 2, dense_graph, 4)


def compute_relative_ess(model: mc.Model, chain_draws: np.ndarray) -> float:
    """Return the effective sample size per draw of the energy, the slowest statistic, for (chains, rows, n) draws."""
    energies = np.array([np.vecdot(rows, rows @ model.couplings) for rows in chain_draws])
    return min(1.0, float(array_stats.ess(energies)) / energies.size)


def time_peapods_draws(model: mc.Model, cluster_mode: str, sweep_count: int = 6000) -> float:
    """Return peapods' seconds for `DRAW_COUNT` effective draws, excluding warm-up and the transfer of spins."""
    sweep_seconds, rows = call_isolated_peer(
        "run_peapods_clusters", SIDE_LENGTH, 1 / CRITICAL_BETA, cluster_mode, sweep_count
    )
    return DRAW_COUNT * sweep_seconds / compute_relative_ess(model, rows[None])


def compare_critical_draws() -> Comparison:
    model = mc.Model(families.lattice(SIDE_LENGTH, SIDE_LENGTH, periodic=True))
    mplecheck_workload = partial(mc.sample, model, CRITICAL_BETA, size=DRAW_COUNT, rng=0)
    mplecheck_seconds = measure_seconds(mplecheck_workload) / compute_relative_ess(
        model, mplecheck_workload().spins[None]
    )
    peer_seconds = {f"peapods ({mode})": time_peapods_draws(model, mode) for mode in ("sw", "wolff")}
    return Comparison(
        f"{DRAW_COUNT:,} independent draws, critical {SIDE_LENGTH} × {SIDE_LENGTH} torus, by default",
        2,
        mplecheck_seconds,
        peer_seconds,
    )


def generate_rows() -> Iterator[list[str]]:
    yield ["Job", "mplecheck", "Fastest peer", "Ratio", "Target"]
    for comparison in (*generate_heat_bath_comparisons(), compare_critical_draws()):
        peer_name = min(comparison.peer_seconds, key=comparison.peer_seconds.__getitem__)
        speedup = comparison.peer_seconds[peer_name] / comparison.mplecheck_seconds
        shortfall_note = "" if speedup >= comparison.target_speedup else " (short)"
        peer_text = f"{peer_name}, {format_duration(comparison.peer_seconds[peer_name])}"
        yield [
            comparison.name,
            format_duration(comparison.mplecheck_seconds),
            peer_text,
            f"{speedup:.3g}×{shortfall_note}",
            f"{comparison.target_speedup}×",
        ]

"""Timings of the peers that have no build for Python 3.15. sampling.py calls these under MPLECHECK_PEER_PYTHON."""

from functools import partial

import dimod
import numpy as np
import openjij
import peapods
from timing import measure_seconds

BUDGET_SECONDS = 0.3
TIMED_SWEEP_COUNT = 500


def time_openjij(linear: np.ndarray, quadratic: tuple, chain_count: int, sweep_count: int) -> float:
    model = dimod.BQM.from_numpy_vectors(linear, quadratic, 0, "SPIN")
    sample = partial(openjij.SASampler().sample, model, num_reads=chain_count, schedule=[[1.0, sweep_count]])
    return measure_seconds(sample, BUDGET_SECONDS)


def run_warm_up_sweeps(simulation: peapods.Ising, sweep_count: int, **update_options: object) -> None:
    """Run sweeps that all count as warm-up, so that peapods measures nothing."""
    with np.errstate(invalid="ignore"):
        simulation.sample(sweep_count, warmup_ratio=1.0, sequential=True, **update_options)


def time_peapods_heat_bath(side_length: int, temperature: float, chain_count: int, sweep_count: int) -> float:
    simulation = peapods.Ising((side_length, side_length), "gaussian", np.array([temperature]), n_replicas=chain_count)
    return measure_seconds(partial(run_warm_up_sweeps, simulation, sweep_count), BUDGET_SECONDS)


def run_peapods_clusters(side_length: int, temperature: float, mode: str, sweep_count: int) -> tuple[float, np.ndarray]:
    """Return the seconds per sweep, and the spins after each of `sweep_count` further sweeps."""
    simulation = peapods.Ising((side_length, side_length), "ferro", np.array([temperature]))
    run_sweeps = partial(run_warm_up_sweeps, simulation, cluster_update_interval=1, cluster_mode=mode)
    sweep_seconds = measure_seconds(partial(run_sweeps, TIMED_SWEEP_COUNT), BUDGET_SECONDS) / TIMED_SWEEP_COUNT
    spins = np.empty((sweep_count, side_length * side_length), np.int8)
    for index in range(sweep_count):
        run_sweeps(1)
        spins[index] = np.ravel(simulation._sim.get_spins())
    return sweep_seconds, spins

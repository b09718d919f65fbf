"""Time and memory as the input size grows tenfold.

Each workload runs in a new process, after a small warm-up input has loaded the code. The docstring of each
``prepare_*`` function is its label in the table.
"""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from timing import format_duration

import mplecheck as mc
from mplecheck import families

Workload = Callable[[], object]


def prepare_enumeration(n: int, _: Path) -> Workload:
    """Flippability of a dense truncated model, by enumeration"""
    model = mc.Model(families.sk(n, rng=0), families.k_cnf(n, 4, 4, rng=0))
    return lambda: mc.gibbs(model, 0.8, 0.1, method="enumeration").flippable


def prepare_elimination(n: int, _: Path) -> Workload:
    """Flippability of a truncated strip of height 4, by elimination"""
    model = mc.Model(families.signed(families.lattice(4, n // 4), rng=0), families.banded_cnf(n, 3, rng=0))
    return lambda: mc.gibbs(model, 0.8, 0.1).flippable


def prepare_planting(n: int, _: Path) -> Workload:
    """Plant an instance under fixed 3-clauses, and fit it"""
    graph, clauses = families.bounded_degree(n, 4, rng=0) / 4, families.banded_cnf(n, 3, monotone=True)
    return lambda: mc.fit(*mc.plant(graph, 0.8, 0.1, clauses, rng=0))


def prepare_wide_clauses(n: int, _: Path) -> Workload:
    """Eight exact draws under clauses of 500 literals, each fitted"""
    model = mc.Model(families.signed(families.bounded_degree(n, 5, rng=0), rng=0), families.k_cnf(n, 500, 3, rng=0))
    return lambda: mc.fit_each(model, mc.sample(model, 0.5, size=8, rng=0).spins).se_beta


def prepare_truncated_chains(n: int, _: Path) -> Workload:
    """Eight chains of 100 sweeps under random 3-clauses, with their starts"""
    model = mc.Model(families.signed(families.bounded_degree(n, 4, rng=0), rng=0), families.k_cnf(n, 3, 3, rng=0))
    return lambda: mc.sample(model, 0.5, size=8, method="heat-bath", sweeps=100, rng=0)


def prepare_reading(n: int, data_directory: Path) -> Workload:
    """Read n weighted edges, n clauses and n spins, and fit"""
    plant_arguments = families.shuffled(families.ring(n), rng=0), 0.5, 0.1, families.k_cnf(n, 3, 3, rng=0)
    model, spins = mc.plant(*plant_arguments, disorder="gaussian", plant_clauses=True, rng=0)
    np.savetxt(data_directory / "edges", np.column_stack(model.edges), fmt="%d,%d,%.6g")
    clauses = np.pad(model.formula.literals.reshape(-1, 3), ((0, 0), (0, 1)))
    np.savetxt(data_directory / "cnf", clauses, fmt="%d", header=f"p cnf {n} {len(clauses)}", comments="")
    np.savetxt(data_directory / "spins", spins, fmt="%d")
    return lambda: mc.fit(*mc.read_sample(data_directory / "edges", data_directory / "spins", data_directory / "cnf"))


def prepare_infeasible_request(n: int, _: Path) -> Workload:
    """Refuse an exact answer on a random 4-regular graph"""
    model = mc.Model(families.bounded_degree(n, 4, rng=0))

    def request_exact_law() -> None:
        with suppress(mc.InputError):
            mc.gibbs(model, 0.5)

    return request_exact_law


def measure_resources(
    prepare_workload: Callable[[int, Path], Workload], warm_up_size: int, n: int
) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as data_directory:
        prepare_workload(warm_up_size, Path(data_directory))()
        thread = threading.Thread(target=prepare_workload(n, Path(data_directory)))
        process, start_time = psutil.Process(), time.perf_counter()
        initial_rss = peak_rss = process.memory_info().rss
        thread.start()
        while thread.is_alive():
            peak_rss = max(peak_rss, process.memory_info().rss)
            thread.join(0.002)
        return time.perf_counter() - start_time, peak_rss - initial_rss


def generate_rows() -> Iterator[list[str]]:
    yield ["Job", "n", "Time", "Added memory"]
    sizes = {
        prepare_enumeration: [16, 27, 30],
        prepare_wide_clauses: [1000, 10**4, 10**5],
        prepare_truncated_chains: [1000, 10**4, 10**5],
    }
    for prepare_workload in (
        prepare_enumeration,
        prepare_elimination,
        prepare_planting,
        prepare_wide_clauses,
        prepare_truncated_chains,
        prepare_reading,
        prepare_infeasible_request,
    ):
        warm_up_size, *measured_sizes = sizes.get(prepare_workload, [1000, 10**5, 10**6])
        for n in measured_sizes:
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                elapsed_seconds, added_bytes = executor.submit(
                    measure_resources, prepare_workload, warm_up_size, n
                ).result()
            yield [
                str(prepare_workload.__doc__) * (n == measured_sizes[0]),
                f"{n:,}",
                format_duration(elapsed_seconds),
                f"{added_bytes / 1e6:,.0f} MB",
            ]

"""Reading large files, compared with direct pandas code and with python-sat."""

import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from pysat.formula import CNF
from scipy import sparse

import mplecheck as mc

MILLION = 10**6
REPEAT_COUNT = 5

Workload = Callable[[], object]


def measure_cpu_seconds(workload: Workload) -> float:
    """Return the minimum CPU time of `workload` over `REPEAT_COUNT` calls."""
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.process_time()
        workload()
        durations.append(time.process_time() - start_time)
    return min(durations)


def measure_peak_bytes(workload: Workload) -> int:
    tracemalloc.start()
    workload()
    peak_byte_count = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_byte_count


def prepare_edge_list(path: Path, edge_count: int, has_labels: bool = False) -> tuple[Workload, Workload]:
    model = mc.Model(mc.families.erdos_renyi(edge_count // 4, 32 / edge_count, rng=0))
    rng = np.random.default_rng(0)
    sources, targets, _ = model.edges
    frame = pd.DataFrame({"source": sources, "target": targets, "weight": rng.normal(size=len(sources))})
    if has_labels:
        frame[["source", "target"]] = "user" + frame[["source", "target"]].astype(str)
    frame.sample(frac=1, random_state=0).to_csv(path, index=False)

    def read_with_pandas() -> object:
        table = pd.read_csv(path)
        endpoints = table.source, table.target
        if has_labels:
            endpoints = np.split(pd.factorize(pd.concat(endpoints))[0], 2)
        upper_triangle = sparse.csr_array((table.weight, tuple(endpoints)), shape=(model.n, model.n))
        return upper_triangle + upper_triangle.T

    return lambda: mc.read_model(path), read_with_pandas


def prepare_cnf(path: Path, clause_count: int) -> tuple[Workload, Workload]:
    rng = np.random.default_rng(0)
    literals = rng.integers(1, clause_count // 4, (clause_count, 3)) * rng.choice([-1, 1], (clause_count, 3))
    path.write_text(
        f"p cnf {clause_count // 4} {clause_count}\n" + "".join(f"{a} {b} {c} 0\n" for a, b, c in literals.tolist())
    )
    return lambda: mc.read_model(cnf=path), lambda: CNF(from_file=str(path))


def prepare_samples(path: Path, value_count: int) -> tuple[Workload, Workload]:
    np.savetxt(path, np.random.default_rng(0).choice([-1, 1], (value_count // 100, 100)), fmt="%d", delimiter=",")
    ring = mc.families.ring(100)
    return lambda: mc.read_sample(ring, path), lambda: pd.read_csv(path, header=None).to_numpy()


def generate_rows() -> Iterator[list[str]]:
    yield ["File", "MB", "mplecheck", "Peer", "Peer's time", "Ratio", "Peak memory over file size"]
    pandas_label = "pandas and SciPy, validating nothing"
    cases = [
        ("250,000 weighted edges", pandas_label, lambda path: prepare_edge_list(path, MILLION // 4)),
        ("A million weighted edges", pandas_label, lambda path: prepare_edge_list(path, MILLION)),
        (
            "A million weighted edges between names",
            pandas_label,
            lambda path: prepare_edge_list(path, MILLION, has_labels=True),
        ),
        ("250,000 clauses", "python-sat", lambda path: prepare_cnf(path, MILLION // 4)),
        ("A million clauses", "python-sat", lambda path: prepare_cnf(path, MILLION)),
        ("50,000 samples of 100 spins", "pandas, validating nothing", lambda path: prepare_samples(path, 5 * MILLION)),
    ]
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        warnings.catch_warnings(action="ignore", category=mc.InputNotice),
    ):
        path = Path(temporary_directory) / "file"
        for name, peer_name, prepare_workloads in cases:
            mplecheck_workload, peer_workload = prepare_workloads(path)
            mplecheck_seconds, peer_seconds, byte_count = (
                measure_cpu_seconds(mplecheck_workload),
                measure_cpu_seconds(peer_workload),
                path.stat().st_size,
            )
            timing_cells = [
                f"{mplecheck_seconds:.2f} s",
                peer_name,
                f"{peer_seconds:.2f} s",
                f"{peer_seconds / mplecheck_seconds:.2f}×",
            ]
            yield [
                name,
                f"{byte_count / 1e6:.0f}",
                *timing_cells,
                f"{measure_peak_bytes(mplecheck_workload) / byte_count:.1f}",
            ]

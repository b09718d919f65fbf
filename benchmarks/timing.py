import time
from collections.abc import Callable, Iterable, Iterator, Mapping

type Workload = Callable[[], object]
type Benchmark = tuple[str, float, Workload, Mapping[str, Workload]]
"""The name, the target speedup, the workload of mplecheck, and those of the peers."""


def measure_seconds(workload: Workload, budget_seconds: float = 1.5) -> float:
    """Return the minimum time of at least two calls of `workload`, after one that compiles and warms caches."""
    workload()
    durations: list[float] = []
    while len(durations) < 2 or sum(durations) < budget_seconds:
        start_time = time.perf_counter()
        workload()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def format_duration(elapsed_seconds: float) -> str:
    return f"{elapsed_seconds:.3g} s" if elapsed_seconds >= 1 else f"{1000 * elapsed_seconds:.3g} ms"


def compare_with_peers(
    benchmarks: Iterable[Benchmark],
) -> Iterator[list[str]]:
    yield ["Job", "mplecheck", "Fastest peer", "Ratio", "Target"]
    for name, target_speedup, mplecheck_workload, peers in benchmarks:
        mplecheck_seconds = measure_seconds(mplecheck_workload)
        peer_seconds, peer_name = min((measure_seconds(workload), peer_name) for peer_name, workload in peers.items())
        shortfall_note = "" if peer_seconds >= target_speedup * mplecheck_seconds else " (short)"
        yield [
            name,
            format_duration(mplecheck_seconds),
            f"{peer_name}, {format_duration(peer_seconds)}",
            f"{peer_seconds / mplecheck_seconds:.3g}×{shortfall_note}",
            f"{target_speedup}×",
        ]

"""Backends that run batches: in this process, in local workers, or in subprocesses of Dask workers."""

import platform
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from types import GeneratorType
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
lazy import joblib
lazy from distributed import Client

import mplecheck
from mplecheck.checks import Batch, Checkpoint, Settings
from mplecheck.errors import InputError
from mplecheck.runner.pickling import pickle_callable
from mplecheck.runner.pool import Pool
from mplecheck.runner.serialization import serialize_output
from mplecheck.runner.worker import BatchOutcome, BatchSteps, capture_outcome

OutcomeStream = Generator[tuple[Batch, BatchOutcome]]
BatchPredicate = Callable[[Batch], bool]
Backend = Callable[[list[Batch], Settings, BatchPredicate], OutcomeStream]
"""Runs each batch that satisfies the predicate at submission time, and yields outcomes as they complete."""

_CONNECT_TIMEOUT_SECONDS = 10
_NO_WORKERS_TIMEOUT_SECONDS = 60.0
_SCHEDULER_LOST_MESSAGE = "the Dask scheduler is gone"
"""This message goes into the report, so it omits the address, which may contain a password."""
_DASK_WORKER_POOLS: dict[str, Pool] = {}
"""One pool for each run id, so that a later run never reuses a process with stale user code."""


@contextmanager
def open_backend(worker_count: int | None, scheduler: str | None = None) -> Iterator[Backend]:
    """Yield a reusable backend, whose local workers persist until the block exits."""
    require_posix()
    if scheduler:
        yield partial(_run_on_dask, scheduler)
    elif worker_count == 0:
        yield run_in_process
    else:
        with closing(Pool()) as pool:
            yield partial(_run_in_workers, pool, worker_count or count_available_cores())


def require_posix() -> None:
    if platform.system() == "Windows":
        raise InputError(
            "checks are timed and stopped with POSIX signals, which Windows lacks; run them in WSL or a container"
        )


def count_available_cores() -> int:
    """Return the number of usable cores. Unlike os.cpu_count, this respects CPU quotas and process affinity."""
    return int(joblib.cpu_count())


def _run_and_serialize(run_batch: Callable[[np.random.Generator], Any], rng: np.random.Generator) -> BatchSteps:
    output = run_batch(rng)
    return map(_serialize_step, output) if isinstance(output, GeneratorType) else serialize_output(output)


def _serialize_step(step: Any) -> Checkpoint | str:
    if isinstance(step, Checkpoint):
        return replace(step, output=serialize_output(step.output))
    return serialize_output(step)


def run_in_process(batches: list[Batch], settings: Settings, is_pending: BatchPredicate) -> OutcomeStream:
    require_posix()
    # Use one thread, as a worker does, so that the summation order and the figures are identical.
    with threadpool_limits(1):
        for batch in filter(is_pending, batches):
            run_batch = partial(_run_and_serialize, batch.run, settings.create_generator(batch.key))
            yield batch, capture_outcome(run_batch, batch.timeout)


def _run_in_workers(
    pool: Pool, worker_count: int, batches: list[Batch], settings: Settings, is_pending: BatchPredicate
) -> OutcomeStream:
    with ThreadPoolExecutor(worker_count) as executor:
        try:
            yield from _schedule_batches(executor, pool.call, batches, settings, is_pending, lambda: worker_count)
        except BaseException:
            pool.close()  # Otherwise the executor would wait for the running batches.
            raise


def _format_runtime_version() -> str:
    """Return the versions that a worker must match. Batches are bytecode, which can crash another Python version."""
    major, minor, _ = platform.python_version_tuple()
    return f"mplecheck {mplecheck.__version__} on {platform.python_implementation()} {major}.{minor}"


def _call_in_dask_pool(run_id: str, runtime_version: str, payload: bytes, timeout: float) -> BatchOutcome | str:
    """Run `payload` in a killable subprocess, because Dask cannot cancel a running task.

    Return this worker's version instead if it differs from `runtime_version`. Every task compares them, because a
    worker can join at any time.
    """
    if runtime_version != _format_runtime_version():
        return _format_runtime_version()
    return _DASK_WORKER_POOLS.setdefault(run_id, Pool()).call(payload, timeout)


def _close_dask_pool(run_id: str) -> None:
    _DASK_WORKER_POOLS.setdefault(run_id, Pool()).close()


def _connect_to_scheduler(address: str) -> Any:
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        raise InputError("--scheduler needs Dask: install mplecheck with its 'cluster' extra") from None
    except Exception as error:  # Each transport raises its own types, such as TypeError for tls:// with no certificate.
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def _build_capacity_function(client: Any) -> Callable[[], int]:
    last_worker_time = time.monotonic()

    def get_capacity() -> int:
        nonlocal last_worker_time
        if client.status != "running":
            raise ConnectionError(_SCHEDULER_LOST_MESSAGE)
        if thread_count := sum(client.nthreads().values()):
            last_worker_time = time.monotonic()
        elif time.monotonic() - last_worker_time > _NO_WORKERS_TIMEOUT_SECONDS:
            raise ConnectionError(f"the Dask cluster has had no workers for {_NO_WORKERS_TIMEOUT_SECONDS:g} s")
        # Queue one batch behind each thread, and one more so that an adaptive cluster scales up.
        return int(2 * thread_count + 1)

    return get_capacity


def _run_on_dask(address: str, batches: list[Batch], settings: Settings, is_pending: BatchPredicate) -> OutcomeStream:
    with _connect_to_scheduler(address) as client:
        get_capacity = _build_capacity_function(client)
        call_payload = partial(_call_in_dask_pool, client.id, _format_runtime_version())
        executor = client.get_executor(pure=False)
        try:
            for batch, outcome in _schedule_batches(
                executor, call_payload, batches, settings, is_pending, get_capacity
            ):
                if isinstance(outcome, str):
                    raise InputError(
                        f"a Dask worker runs {outcome}, and this is {_format_runtime_version()}; they must be the same"
                    )
                yield batch, outcome
        except Exception as error:
            # Each client call raises a different exception when the connection to the scheduler is lost.
            is_connection_lost = isinstance(error, OSError) or client.status != "running"
            if is_connection_lost and not isinstance(error, ConnectionError | InputError):
                raise ConnectionError(_SCHEDULER_LOST_MESSAGE) from error
            raise
        finally:
            with suppress(OSError):
                if client.status == "running":
                    client.run(_close_dask_pool, client.id, on_error="ignore")


def _schedule_batches(
    executor: Executor,
    call_payload: Callable[[bytes, float], Any],
    batches: list[Batch],
    settings: Settings,
    is_pending: BatchPredicate,
    get_capacity: Callable[[], int],
) -> OutcomeStream:
    """Submit at most ``get_capacity()`` batches at a time, so that a failed check's other batches are skipped."""
    pending_batches = filter(is_pending, batches)
    running_batches: dict[Future[BatchOutcome], Batch] = {}
    while True:
        capacity = get_capacity()
        while len(running_batches) < capacity and (batch := next(pending_batches, None)):
            try:
                payload = pickle_callable(partial(_run_and_serialize, batch.run, settings.create_generator(batch.key)))
            except Exception as error:
                yield (
                    batch,
                    BatchOutcome(error=f"the batch cannot be sent to a worker ({error}); run it with workers=0"),
                )
            else:
                running_batches[executor.submit(call_payload, payload, batch.timeout)] = batch
        if not running_batches:
            return
        for future in wait(running_batches, timeout=1, return_when=FIRST_COMPLETED).done:
            if future.cancelled():
                raise ConnectionError("the Dask scheduler cancelled a batch, or is gone")
            exception = future.exception()
            yield running_batches.pop(future), BatchOutcome(error=str(exception)) if exception else future.result()

"""The worker process. It reads pickled calls from a socket, and responds to each with a BatchOutcome."""

import os
import pickle
import shutil
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from mplecheck.checks import Checkpoint
from mplecheck.checks.deadline import enforce_timeout
from mplecheck.runner.sources import ModuleDigest, ModuleTracker
from mplecheck.usercode.open_files import OPEN_FILES

_MAX_MESSAGE_LENGTH = 2000
_POLL_INTERVAL_SECONDS = 0.2
_CURRENT_PROCESS_GROUP = 0


class BatchOutcome(NamedTuple):
    """A batch's serialized output, or its error message."""

    output: str | None = None
    error: str | None = None
    sources: Sequence[ModuleDigest] = ()
    """The modules and data files that the worker has loaded since its previous batch."""
    duration_seconds: float = 0.0


type BatchSteps = str | Iterator[Checkpoint | str]
"""A serialized output, or an iterator of checkpoints with serialized outputs that ends in one."""


def capture_outcome(
    function: Callable[[], BatchSteps],
    timeout: float | None = None,
    send_checkpoint: Callable[[Checkpoint], None] = lambda _: None,
) -> BatchOutcome:
    """Run `function`, under `timeout` unless another process enforces that."""
    start_time = time.perf_counter()
    checkpoint = None
    try:
        with OPEN_FILES.record(), ExitStack() as timer:
            if timeout is not None:
                timer.enter_context(enforce_timeout(timeout))
            steps = function()
            for step in [steps] if isinstance(steps, str) else steps:
                if isinstance(step, str):
                    outcome = BatchOutcome(step)
                    continue
                send_checkpoint(checkpoint := step)
                if timeout is not None:
                    timer.close()
                    timer.enter_context(enforce_timeout(step.timeout))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Users' code may call exit().
        outcome = BatchOutcome(checkpoint.output) if checkpoint else BatchOutcome(error=format_exception(error))
    return outcome._replace(duration_seconds=time.perf_counter() - start_time)


def format_exception(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = str(error)[:_MAX_MESSAGE_LENGTH]
    return f"{type(error).__name__}: {message} ({Path(frame.filename).name}, line {frame.lineno})"


def _exit_with_parent(parent_pid: int, temporary_directory: str) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_POLL_INTERVAL_SECONDS)
    _kill_process_group(temporary_directory)


def _kill_process_group(temporary_directory: str) -> None:
    """Remove `temporary_directory`, and kill this process and every process that its batches started."""
    shutil.rmtree(temporary_directory, ignore_errors=True)
    os.killpg(_CURRENT_PROCESS_GROUP, signal.SIGKILL)


def _call_pickled(payload: bytes) -> BatchSteps:
    steps: BatchSteps = pickle.loads(payload)()
    return steps


def serve_batches(descriptor: int, temporary_directory: str) -> None:
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(), temporary_directory), daemon=True).start()
    connection = Connection(descriptor)
    try:
        module_tracker = ModuleTracker()
        while True:
            outcome = capture_outcome(partial(_call_pickled, connection.recv_bytes()), send_checkpoint=connection.send)
            connection.send(outcome._replace(sources=module_tracker.collect_new_sources()))
    finally:
        _kill_process_group(temporary_directory)

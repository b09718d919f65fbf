"""Worker processes that can be killed individually, together with their descendants.

The standard pools cannot do this: one dead worker fails every pending task, a timed-out task cannot be stopped, and
they either fork a threaded process or rerun the user's main script.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Pipe, wait

from mplecheck.checks import Checkpoint
from mplecheck.runner.worker import BatchOutcome

MAX_OUTPUT_BYTES = 50_000_000
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_MAX_TAIL_BYTES = 600
_READ_CHUNK_BYTES = 2**16
_POLL_INTERVAL_SECONDS = 0.2
# The worker takes this process's sys.path before it imports mplecheck, so that both run the same installation.
_BOOTSTRAP = """
import sys
descriptor, temporary_directory, *sys.path[:] = sys.argv[1:]
del sys.argv[1:]
from mplecheck.runner.worker import serve_batches
serve_batches(int(descriptor), temporary_directory)
"""


class _OutputTail:
    """The size of a batch's standard output and error, and their last `_MAX_TAIL_BYTES` bytes."""

    def __init__(self) -> None:
        self.byte_count = 0
        self._tail = b""

    def add_chunk(self, chunk: bytes) -> None:
        self.byte_count += len(chunk)
        self._tail = (self._tail + chunk)[-_MAX_TAIL_BYTES:]

    def append_to_error(self, error: str) -> str:
        text = self._tail.decode(errors="replace")
        if self.byte_count > _MAX_TAIL_BYTES:
            # Drop the truncated first token, because a partial secret would not be redacted.
            text = re.sub(r"^\S*", "", text)
        return f"{error}. Its last output: {text.strip()}" if text.strip() else error


class _Worker:
    def __init__(self) -> None:
        self._connection, child_connection = Pipe()
        # A killed process cannot remove its temporary files, so they all go in a directory that we can remove.
        self._temporary_directory = tempfile.mkdtemp(prefix="mplecheck-")
        with child_connection:
            arguments = [child_connection.fileno(), self._temporary_directory, *sys.path]
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _BOOTSTRAP, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | dict.fromkeys(_THREAD_COUNT_VARIABLES, "1") | {"TMPDIR": self._temporary_directory},
                pass_fds=[child_connection.fileno()],
                start_new_session=True,  # Its own process group, so that its children can be killed with it.
            )
        assert self.process.stdout is not None
        self._stdout = self.process.stdout

    def call(self, payload: bytes, timeout: float) -> BatchOutcome:
        """Run the pickled call `payload`. Kill the worker on a timeout, excessive output or a lost connection."""
        start_time = time.monotonic()
        deadline = start_time + timeout
        output_tail = _OutputTail()
        checkpoint = None
        descriptor = self._stdout.fileno()
        with suppress(EOFError, OSError):
            self._connection.send_bytes(payload)
            while output_tail.byte_count <= MAX_OUTPUT_BYTES and time.monotonic() < deadline:
                readable = wait([self._connection, descriptor], _POLL_INTERVAL_SECONDS)
                # Read the output first, because the worker would block on a full pipe.
                if descriptor in readable and (chunk := os.read(descriptor, _READ_CHUNK_BYTES)):
                    output_tail.add_chunk(chunk)
                elif self._connection in readable:
                    message: BatchOutcome | Checkpoint = self._connection.recv()
                    if isinstance(message, BatchOutcome):
                        return message._replace(error=message.error and output_tail.append_to_error(message.error))
                    checkpoint, deadline = message, time.monotonic() + message.timeout
                elif self.process.poll() is not None:
                    break
        self.kill()
        if checkpoint:
            return BatchOutcome(checkpoint.output, duration_seconds=time.monotonic() - start_time)
        if output_tail.byte_count > MAX_OUTPUT_BYTES:
            error = f"output limit exceeded: more than {MAX_OUTPUT_BYTES // 10**6} MB in one batch"
        elif time.monotonic() >= deadline:
            error = output_tail.append_to_error(f"timed out after {timeout:g} s")
        else:
            return_code = self.process.returncode
            exit_description = (
                f"was killed: {signal.strsignal(-return_code)}"
                if return_code < 0
                else f"exited with status {return_code}"
            )
            error = output_tail.append_to_error(f"the worker process {exit_description}")
        return BatchOutcome(error=error, duration_seconds=time.monotonic() - start_time)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        shutil.rmtree(self._temporary_directory, ignore_errors=True)

    def close(self) -> None:
        self.kill()
        self._connection.close()
        self._stdout.close()


class Pool:
    """Assigns a worker to each calling thread, and starts one when none is idle."""

    def __init__(self) -> None:
        self._idle_workers: list[_Worker] = []
        self._busy_workers: set[_Worker] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def call(self, payload: bytes, timeout: float) -> BatchOutcome:
        with self._lock:
            if self._is_closed:
                return BatchOutcome(error="the run was stopped")
            for dead_worker in [
                idle_worker for idle_worker in self._idle_workers if idle_worker.process.poll() is not None
            ]:
                self._idle_workers.remove(dead_worker)
                dead_worker.close()
            worker = self._idle_workers.pop() if self._idle_workers else _Worker()
            self._busy_workers.add(worker)
        outcome = worker.call(payload, timeout)
        with self._lock:
            self._busy_workers.remove(worker)
            if self._is_closed:
                worker.close()
            else:
                self._idle_workers.append(worker)
        return outcome

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._busy_workers:
                worker.kill()
            while self._idle_workers:
                self._idle_workers.pop().close()

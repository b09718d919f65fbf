"""Make calls that may end the process or never return, as they may on an unsatisfiable formula."""

import os
import select
import signal
import time
import warnings
from collections.abc import Callable
from enum import IntEnum

from mplecheck.checks.deadline import BatchTimeout, enforce_timeout
from mplecheck.conformance.execution.context import CallBudgetExhausted, CallContext

# timeout = base timeout + _CONTROL_DURATION_FACTOR × duration of a call on a satisfiable formula.
# After the first timeout, the base drops to _REDUCED_TIMEOUT_SECONDS.
_INITIAL_TIMEOUT_SECONDS = 3.0
_REDUCED_TIMEOUT_SECONDS = 0.5
_CONTROL_DURATION_FACTOR = 5


class TerminationStatus(IntEnum):
    RETURNED_OUTPUT = 0
    REFUSED = 1
    EXITED = 2
    TIMED_OUT = 3


class IsolatedCaller:
    """Runs attempts, each of which makes one call and returns whether that gave an output.

    A function is called in a forked process, so that neither an exit nor an endless loop in compiled code ends the
    check. `control` must give an output. It calibrates the timeout, and shows that the function survives a fork.
    """

    CONTROL_CALL_COUNT = 2

    def __init__(self, context: CallContext, control: Callable[[], bool]) -> None:
        self._context = context
        context.system.start_interpreter()
        start_time = time.monotonic()
        self.is_control_successful = control()
        self._extra_seconds = _CONTROL_DURATION_FACTOR * (time.monotonic() - start_time)
        self.timeout_seconds = _INITIAL_TIMEOUT_SECONDS + self._extra_seconds
        self._uses_fork = (
            not context.system.runs_in_subprocess
            and self.is_control_successful
            and self._run_in_fork(control) is TerminationStatus.RETURNED_OUTPUT
        )

    def run_attempt(self, attempt: Callable[[], bool]) -> TerminationStatus:
        self._context.system.start_interpreter()
        status = self._run_in_fork(attempt) if self._uses_fork else self._run_in_process(attempt)
        if status is TerminationStatus.TIMED_OUT:
            self.timeout_seconds = _REDUCED_TIMEOUT_SECONDS + self._extra_seconds
        return status

    def _run_in_process(self, attempt: Callable[[], bool]) -> TerminationStatus:
        try:
            with enforce_timeout(self.timeout_seconds):
                return TerminationStatus.RETURNED_OUTPUT if attempt() else TerminationStatus.REFUSED
        except BatchTimeout as timeout:
            if timeout.seconds != self.timeout_seconds:
                raise
            return TerminationStatus.TIMED_OUT
        except CallBudgetExhausted:
            raise
        except SystemExit:
            return TerminationStatus.EXITED
        except Exception:
            return TerminationStatus.REFUSED

    def _run_in_fork(self, attempt: Callable[[], bool]) -> TerminationStatus:
        if not self._context.get_available_calls(1):
            raise CallBudgetExhausted
        read_descriptor, write_descriptor = os.pipe()
        # Python warns that forking a threaded process may deadlock. The control call detects that.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child_pid = os.fork()
        if not child_pid:
            try:
                os.write(write_descriptor, bytes([self._run_in_process(attempt)]))
            finally:
                os._exit(0)
        os.close(write_descriptor)
        try:
            self._context.consume_calls(1)
            if not select.select([read_descriptor], [], [], self.timeout_seconds)[0]:
                return TerminationStatus.TIMED_OUT
            response = os.read(read_descriptor, 1)
            return TerminationStatus(response[0]) if response else TerminationStatus.EXITED
        finally:
            os.close(read_descriptor)
            os.kill(child_pid, signal.SIGKILL)
            os.waitpid(child_pid, 0)

"""A timeout for Python code in this process."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_MIN_TIMER_SECONDS = 1e-3


class BatchTimeout(BaseException):
    """Derives from BaseException, so that ``except Exception`` in the timed code does not catch it."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"timed out after {seconds:g} s")
        self.seconds = seconds


@contextmanager
def enforce_timeout(seconds: float) -> Iterator[None]:
    """Raise BatchTimeout in the block after `seconds`.

    Timeouts nest. Only the main thread receives signals, so other threads have no timeout.
    """
    outer_seconds = signal.getitimer(signal.ITIMER_REAL)[0]
    if threading.current_thread() is not threading.main_thread() or 0 < outer_seconds <= seconds:
        yield
        return

    def raise_timeout(*_: object) -> None:
        raise BatchTimeout(seconds)

    start_time = time.monotonic()
    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        # A value of 0 disables the timer, so an expired outer timeout is set to _MIN_TIMER_SECONDS and then fires.
        remaining_seconds = max(outer_seconds - (time.monotonic() - start_time), _MIN_TIMER_SECONDS)
        signal.setitimer(signal.ITIMER_REAL, remaining_seconds if outer_seconds else 0)
        signal.signal(signal.SIGALRM, previous_handler)

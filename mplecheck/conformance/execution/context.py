"""The mutable state of one batch: its call budget, its random stream and its caches."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mplecheck.checks import Settings
from mplecheck.checks.deadline import BatchTimeout, enforce_timeout
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import Adapter, CallError, CallResult
from mplecheck.conformance.execution.command import ProtocolError
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.probe import Probe


class CallBudgetExhausted(Exception):
    """A check requested more calls than its share of `max_calls`."""


class RunCache:
    """Values that several checks of one run need. A worker process keeps those of the latest run."""

    _latest: RunCache | None = None

    def __init__(self, run_id: str | None = None) -> None:
        self.run_id = run_id or uuid.uuid4().hex
        self.values: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RunCache.get_for_process, (self.run_id,)

    @classmethod
    def get_for_process(cls, run_id: str) -> RunCache:
        if cls._latest is None or cls._latest.run_id != run_id:
            cls._latest = cls(run_id)
        return cls._latest


@dataclass
class CallContext:
    """Every call of the implementation goes through this object, which counts it."""

    system: SystemUnderTest
    settings: Settings
    rng: np.random.Generator
    remaining_call_count: int | None = None
    """What remains of this batch's share of `max_calls`, or None if that is not declared."""
    run_cache: RunCache = field(default_factory=RunCache)
    has_timed_out: bool = False
    """Whether an optional step was abandoned because a call timed out."""
    _is_in_optional_step: bool = False

    @property
    def declaration(self) -> Declaration:
        return self.system.declaration

    def get_available_calls(self, requested_count: int) -> int:
        """Return `requested_count`, capped at `remaining_call_count`."""
        if self.remaining_call_count is None:
            return requested_count
        return min(requested_count, self.remaining_call_count)

    def consume_calls(self, call_count: int) -> None:
        if self.get_available_calls(call_count) < call_count:
            raise CallBudgetExhausted
        if self.remaining_call_count is not None:
            self.remaining_call_count -= call_count

    def execute_probes(
        self, adapter: Adapter[Any], probes: Sequence[Probe], *, detect_mutation: bool = False
    ) -> Iterator[CallResult]:
        """Make one call per probe, and yield the raw results lazily."""
        self.consume_calls(len(probes))
        calls = [adapter.build_call(self.declaration, probe) for probe in probes]
        return self._limit_each_call(self.system.execute_calls(calls, adapter, detect_mutation))

    def call_probes[Output](self, adapter: Adapter[Output], probes: Sequence[Probe]) -> Iterator[Output | CallError]:
        """Make one call per probe, and yield the parsed outputs lazily."""
        results = self.execute_probes(adapter, probes)
        return (self._parse_result(adapter, probe, result) for probe, result in zip(probes, results, strict=True))

    def _parse_result[Output](self, adapter: Adapter[Output], probe: Probe, result: CallResult) -> Output | CallError:
        if result.exception is not None and not result.has_raised(self.declaration.refuses_with):
            return CallError.from_exception(result.exception)
        return adapter.parse_output(self.declaration, probe, result.value)

    def _limit_each_call(self, results: Iterator[CallResult]) -> Iterator[CallResult]:
        while True:
            with enforce_timeout(self.declaration.time_budget) if self._is_in_optional_step else nullcontext():
                result = next(results, None)
            if result is None:
                return
            yield result

    @contextmanager
    def run_optional_step(self) -> Iterator[None]:
        """Abandon the block if the call budget runs out, a program fails, or one call exceeds `time_budget`.

        Use it only after the verdict is fixed. The block itself must be bounded by a count, and not by a clock.
        """
        was_in_optional_step, self._is_in_optional_step = self._is_in_optional_step, True
        try:
            yield
        except BatchTimeout as timeout:
            if timeout.seconds != self.declaration.time_budget:
                raise
            self.has_timed_out = True
        except CallBudgetExhausted, ProtocolError:
            pass
        finally:
            self._is_in_optional_step = was_in_optional_step

    def get_shared_value[T](self, key: str, compute: Callable[[Self], T], *, makes_calls: bool = True) -> T:
        """Return ``compute(context)``, where `context` has the random stream of `key`.

        The value is therefore the same in every check and process, and is computed once per process.
        """
        if key in self.run_cache.values:
            cached: T = self.run_cache.values[key]
            return cached
        context = replace(self, rng=self.settings.create_generator(key))
        try:
            value = compute(context)
            # With max_calls, the calls that remain must not depend on which other checks ran in this process.
            if context.remaining_call_count is None or not makes_calls:
                self.run_cache.values[key] = value
        finally:
            self.remaining_call_count, self.has_timed_out = context.remaining_call_count, context.has_timed_out
        return value

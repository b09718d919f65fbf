"""The specification of a check, before planning gives it a call budget and a timeout."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mplecheck.checks import CheckMetadata
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.property import PropertyFactory


@dataclass(frozen=True)
class Aggregate:
    """The body of a check whose verdict rests on many calls together, so that no one probe fails."""

    batches: Sequence[Callable[[CallContext], Any]]
    """One batch that gives evidence; or, with `reduce_batches`, any number that give plain data."""
    reduce_batches: Callable[[list[Any]], Iterable[CheckEvidence]] | None = None


@dataclass(frozen=True)
class CheckSpec:
    metadata: CheckMetadata
    body: PropertyFactory | Aggregate
    cost: CostEstimate
    is_statistical: bool = False
    skip_reason: str | None = None
    min_call_count: int | None = None
    """The fewest calls with which it can run, by using `get_available_calls`. By default it needs all of `cost`."""
    is_required: bool = False
    """A required check gets calls first, and without them it is inconclusive, not skipped."""
    timeout_multiplier: int = 1
    """The number of time budgets that one batch may take."""

    @property
    def id(self) -> str:
        return self.metadata.id

    @property
    def batch_count(self) -> int:
        return len(self.body.batches) if isinstance(self.body, Aggregate) else 1


def compute_timeout_multiplier(value_count: float, values_per_time_budget: float) -> int:
    return max(1, math.ceil(value_count / values_per_time_budget))

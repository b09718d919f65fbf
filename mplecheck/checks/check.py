"""A check is a list of seeded batches and a function that reduces their outputs to evidence."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np

from mplecheck.checks.evidence import build_skip_verdict, compute_verdict
from mplecheck.checks.records import CheckMetadata, CheckOutcome
from mplecheck.errors import InputError
from mplecheck.options.running import DEFAULT_FALSE_ALARM, Profile
from mplecheck.stats import share_of

DEFAULT_TIMEOUT_SECONDS = 900.0
"""The timeout of a batch that does not set its own."""
PROFILES: tuple[str, ...] = get_args(Profile)


@dataclass(frozen=True)
class Settings:
    """The inputs, other than the checks, that determine a run's results."""

    profile: str = "standard"
    seed: int = 0
    false_alarm: float = DEFAULT_FALSE_ALARM

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise InputError(f"profile must be one of {', '.join(PROFILES)}, not {self.profile!r}")
        if not isinstance(self.seed, int) or self.seed < 0:
            raise InputError(f"seed must be a non-negative integer, not {self.seed!r}")
        share_of(self.false_alarm)

    @property
    def alpha(self) -> float:
        """The significance level of each statistical check: its fraction of `false_alarm`."""
        return share_of(self.false_alarm)

    def select_by_profile[T](self, quick: T, standard: T, deep: T) -> T:
        return (quick, standard, deep)[PROFILES.index(self.profile)]

    def create_generator(self, key: str) -> np.random.Generator:
        """Return a generator that depends only on `seed` and `key`, and not on workers, order or selection."""
        key_hash = int.from_bytes(hashlib.sha256(key.encode()).digest())
        return np.random.default_rng([self.seed, key_hash])


@dataclass(frozen=True)
class Checkpoint:
    """The output that a batch has if it later times out or dies. It restarts the timeout with `timeout` seconds."""

    output: Any
    timeout: float


@dataclass(frozen=True)
class Batch:
    """The unit of work, of timeout and of the journal. Checks that list the same key share one output."""

    key: str
    run: Callable[[np.random.Generator], Any]
    """Returns the output, or is a generator that yields any checkpoints and then the output."""
    timeout: float = DEFAULT_TIMEOUT_SECONDS


@dataclass(frozen=True)
class Check:
    metadata: CheckMetadata
    batches: Sequence[Batch]
    reduce: Callable[[list[Any]], Any]
    """Maps the deserialized outputs of the batches to a CheckOutcome, or to evidence for one."""
    is_statistical: bool = False
    """Whether the check consumes part of the error budget."""
    is_seeded: bool = True
    """Whether its instances depend on the seed."""
    build_replay_check: Callable[[dict[str, Any]], Check | None] = lambda _: None
    """Returns a check of one stored witness. If that is None, a replay reruns this check with the stored seed."""

    @classmethod
    def from_single_batch(
        cls,
        metadata: CheckMetadata,
        compute_evidence: Callable[[np.random.Generator], Any],
        alpha: float = 0.0,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        **options: Any,
    ) -> Self:
        """Return a check whose only batch calls `compute_evidence`. It is statistical if `alpha` is positive."""
        batch = Batch(metadata.id, lambda rng: compute_verdict(compute_evidence(rng), alpha), timeout)
        return cls(
            metadata,
            [batch],
            lambda outputs: CheckOutcome.model_validate(outputs[0]),
            is_statistical=alpha > 0,
            **options,
        )

    @classmethod
    def from_skip_reason(cls, metadata: CheckMetadata, reason: str) -> Self:
        return cls(metadata, [], lambda _: build_skip_verdict(reason), is_seeded=False)

    @property
    def id(self) -> str:
        return self.metadata.id

    def compute_outcome(self, outputs: list[Any], alpha: float) -> CheckOutcome:
        evidence = self.reduce(outputs)
        return evidence if isinstance(evidence, CheckOutcome) else compute_verdict(evidence, alpha)

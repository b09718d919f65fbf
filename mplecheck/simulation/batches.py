"""Monte Carlo work, declared so that it can be split into batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mplecheck.checks import Batch
from mplecheck.model import Array, require_positive_integer

Columns = dict[str, Array]
"""Arrays by name, with one entry for each replicate."""

_MAX_CHUNK_SPIN_COUNT = 2**21
_TARGET_BATCH_SPIN_COUNT = 10**7
# Building a large instance costs as much as several replicates, so a batch always has more than that.
_MIN_BATCH_SIZE = 20
_MAX_BATCH_SIZE = 5000


def concatenate_outputs(outputs: Sequence[Any]) -> Any:
    """Concatenate ``outputs``, which are arrays or mappings of arrays."""
    if isinstance(outputs[0], Mapping):
        return {name: np.concatenate([output[name] for output in outputs]) for name in outputs[0]}
    return np.concatenate(outputs)


@dataclass(frozen=True)
class Simulation:
    """Independent replicates for a claim, drawn in batches that can run on any worker.

    Parameters
    ----------
    draw : callable
        ``draw(rng, count)`` gives ``count`` independent replicates: an array, or a mapping of arrays.
    replicates : int
        The total number of replicates.
    per_batch : int, default 1000
        The number of replicates in each call of ``draw``.
    shared : str, optional
        Claims that give the same name read the same replicates, which are drawn once.
    join : callable, optional
        Combines the batches' outputs into the claim's argument. By default they are concatenated.

    Examples
    --------
    >>> simulation = Simulation(lambda rng, count: rng.random(count) < 0.5, replicates=2500)
    >>> len(simulation.build_batches("bernoulli"))
    3
    """

    draw: Callable[[np.random.Generator, int], Any]
    replicates: int
    per_batch: int = 1000
    shared: str | None = None
    join: Callable[[Sequence[Any]], Any] = field(default=concatenate_outputs, kw_only=True)

    def build_batches(self, key: str) -> list[Batch]:
        replicate_count = require_positive_integer("replicates", self.replicates)
        batch_size = require_positive_integer("per_batch", self.per_batch)
        return [
            Batch(
                f"{self.shared or key}/{offset}",
                partial(_draw_batch, self.draw, min(batch_size, replicate_count - offset)),
            )
            for offset in range(0, replicate_count, batch_size)
        ]


def _draw_batch(draw: Callable[[np.random.Generator, int], Any], replicate_count: int, rng: np.random.Generator) -> Any:
    output = draw(rng, replicate_count)
    if hasattr(output, "to_data"):
        return output
    for column in output.values() if isinstance(output, Mapping) else [output]:
        if np.shape(column)[:1] != (replicate_count,):
            raise ValueError(
                f"draw(rng, count) was asked for {replicate_count} replicates, but gave shape {np.shape(column)}"
            )
    return output


def split_into_chunks(replicate_count: int, n: int) -> Iterator[int]:
    """Split ``replicate_count`` replicates of ``n`` spins into chunk sizes within ``_MAX_CHUNK_SPIN_COUNT`` spins."""
    chunk_size = max(1, _MAX_CHUNK_SPIN_COUNT // n)
    return (min(chunk_size, replicate_count - offset) for offset in range(0, replicate_count, chunk_size))


def compute_batch_size(n: int) -> int:
    """Return the number of replicates of ``n`` spins in a batch of about one second."""
    return max(_MIN_BATCH_SIZE, min(_MAX_BATCH_SIZE, _TARGET_BATCH_SPIN_COUNT // n))

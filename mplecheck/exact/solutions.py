"""The engine for formulas with few solutions. It enumerates them, on any graph."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mplecheck.exact import search
from mplecheck.model import Array, Law, can_flip, compute_local_fields

MAX_SPIN_COUNT = 2048
MAX_SOLUTION_COUNT = 2**24
MAX_SEARCH_WORK = 6e8
"""The limit on literal visits in the search: about two seconds."""

_MAX_BYTE_COUNT = 2**29
_SPIN_BATCH_SIZE = 2**20


class SolutionEnumeration:
    method = "solutions"

    def __init__(self, law: Law, solution_count: int) -> None:
        self._law = law
        self._solution_count = solution_count

    @classmethod
    def build_if_tractable(cls, law: Law, max_work: float) -> SolutionEnumeration | None:
        """Return the engine, or None if counting or weighting the solutions exceeds about `max_work` nanoseconds."""
        if not len(law.formula) or law.n > MAX_SPIN_COUNT:
            return None
        work_per_solution = law.n + law.edge_count
        max_solution_count = min(MAX_SOLUTION_COUNT, _MAX_BYTE_COUNT * 8 / law.n, max_work / work_per_solution)
        solution_count = search.count_solutions(law, max_solution_count, min(max_work, MAX_SEARCH_WORK))
        return None if solution_count is None else cls(law, solution_count)

    @cached_property
    def _packed_solutions(self) -> Array:
        return search.list_solutions(self._law, self._solution_count)

    def _unpack_spins(self, rows: slice | Array) -> Array:
        return (
            2 * np.unpackbits(self._packed_solutions[rows], axis=1, count=self._law.n, bitorder="little").view(np.int8)
            - 1
        )

    def _iter_batches(self) -> Iterator[slice]:
        batch_size = _SPIN_BATCH_SIZE // self._law.n
        return (slice(start, start + batch_size) for start in range(0, self._solution_count, batch_size))

    @cached_property
    def _energies(self) -> Array:
        energies = np.empty(self._solution_count)
        for batch in self._iter_batches():
            spins = self._unpack_spins(batch)
            energies[batch] = np.vecdot(compute_local_fields(self._law, spins) / 2 + self._law.fields, spins)
        return energies

    @cached_property
    def log_z(self) -> float:
        if not self._solution_count:
            return -np.inf
        max_energy = self._energies.max()
        return float(max_energy + np.log(np.exp(self._energies - max_energy).sum()))

    def iter_states(self) -> Iterator[tuple[Array, Array]]:
        for batch in self._iter_batches():
            yield self._unpack_spins(batch), np.exp(self._energies[batch] - self.log_z)

    @cached_property
    def magnetization(self) -> Array:
        return np.asarray(np.clip(sum(probabilities @ spins for spins, probabilities in self.iter_states()), -1.0, 1.0))

    @cached_property
    def flippable(self) -> Array:
        total = sum(probabilities @ can_flip(self._law, spins) for spins, probabilities in self.iter_states())
        return np.asarray(np.minimum(total, 1.0))

    @cached_property
    def _cumulative_probabilities(self) -> Array:
        return np.cumsum(np.exp(self._energies - self.log_z))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._unpack_spins(
            self._cumulative_probabilities.searchsorted(rng.random(size) * self._cumulative_probabilities[-1], "right")
        )

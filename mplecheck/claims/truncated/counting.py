"""The distribution of φ₁ on extremal instances that are too large to enumerate, computed by counting states.

All are cycles with couplings 1/2 at β = 0, where −φ₁ is the sum of m_i·s_i over the flippable spins.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Protocol

import numpy as np

from mplecheck.claims.framework.cases import Case
from mplecheck.model import Array, Model, families


@dataclass(frozen=True)
class ScoreDistribution:
    """The distribution of φ₁², and the constants that appear in the variance bounds."""

    n: int
    k: int
    d: int
    squared_scores: Array
    """The values of φ₁²."""
    probabilities: Array
    mean_flippable_count: float
    """The mean number of flippable spins."""

    @classmethod
    def from_instance(cls, instance: Case | CountableInstance) -> ScoreDistribution:
        if not isinstance(instance, Case):
            return instance.compute_score_distribution()
        formula = instance.model.formula
        return cls(
            n=instance.n,
            k=max(formula.max_width, 1),
            d=formula.degree,
            squared_scores=instance.score[:, 0] ** 2,
            probabilities=instance.probabilities,
            mean_flippable_count=instance.mean(instance.flippable.sum(axis=1)),
        )

    @property
    def second_moment(self) -> float:
        return float(self.probabilities @ self.squared_scores)


class CountableInstance(Protocol):
    @property
    def n(self) -> int: ...

    def compute_score_distribution(self) -> ScoreDistribution: ...

    def build_model(self) -> Model:
        """Return the model with every clause explicit, which is feasible only for small instances."""

    def to_data(self) -> dict[str, Any]: ...


class _StateClass(NamedTuple):
    """An equivalence class of states with equal score and flippable spin count."""

    score: int
    flippable_count: int


def _build_score_distribution(n: int, k: int, d: int, state_counts: Mapping[_StateClass, int]) -> ScoreDistribution:
    total_count = sum(state_counts.values())
    probabilities = np.array([state_count / total_count for state_count in state_counts.values()])
    squared_scores = np.array([float(state_class.score) ** 2 for state_class in state_counts])
    return ScoreDistribution(
        n,
        k,
        d,
        squared_scores,
        probabilities,
        float(probabilities @ [state_class.flippable_count for state_class in state_counts]),
    )


@dataclass(frozen=True)
class PinnedCycle:
    """A cycle on which every other spin is pinned to +1, and `r` or `r` + 1 of the free spins are +1."""

    free_spin_count: int
    r: int

    @property
    def n(self) -> int:
        return 2 * self.free_spin_count

    def compute_score_distribution(self) -> ScoreDistribution:
        """Count the states. Every free spin has local field 1.

        If r free spins are +1, only the −1 spins are flippable. If r + 1 are, only the +1 spins are.
        """
        free_spin_count, r = self.free_spin_count, self.r
        state_counts = {
            _StateClass(score=r - free_spin_count, flippable_count=free_spin_count - r): math.comb(free_spin_count, r),
            _StateClass(score=r + 1, flippable_count=r + 1): math.comb(free_spin_count, r + 1),
        }
        k = max(r + 2, free_spin_count - r + 1)
        d = math.comb(free_spin_count - 1, r + 1) + math.comb(free_spin_count - 1, free_spin_count - r)
        return _build_score_distribution(self.n, k, d, state_counts)

    def build_model(self, block_count: int = 1) -> Model:
        """Return one cycle tiled with `block_count` independent blocks."""
        n = block_count * self.n
        clauses: list[list[int]] = [[variable] for variable in range(1, n, 2)]
        for block in np.arange(2, n + 1, 2).reshape(block_count, self.free_spin_count).tolist():
            clauses += [
                [-variable for variable in upper_bound_subset] for upper_bound_subset in combinations(block, self.r + 2)
            ]
            clauses += [
                list(lower_bound_subset)
                for lower_bound_subset in combinations(block, self.free_spin_count - self.r + 1)
            ]
        return Model(families.ring(n) / 2, clauses)

    def to_data(self) -> dict[str, Any]:
        return {
            "graph": "a cycle with couplings 1/2, tiled with blocks in which every other spin is pinned to +1",
            "n": self.n,
            "block": self.n,
            "free spins that are +1 in a block": [self.r, self.r + 1],
            "beta": 0,
        }


@dataclass(frozen=True)
class CardinalityCycle:
    """A cycle on which no `k` spins are all +1, so every clause has `k` literals. E φ₁²/n tends to k − 1."""

    n: int
    k: int

    def compute_score_distribution(self) -> ScoreDistribution:
        n, max_plus_count = self.n, self.k - 1
        state_counts = Counter({_StateClass(score=n, flippable_count=n): 1})
        for plus_count, run_count in self._generate_run_counts():
            state_count = (
                n * math.comb(plus_count - 1, run_count - 1) * math.comb(n - plus_count - 1, run_count - 1) // run_count
            )
            # Below max_plus_count every spin is flippable, and each run has two unsatisfied edges. At max_plus_count,
            # only the +1 spins are flippable.
            state_class = (
                _StateClass(n - 4 * run_count, n)
                if plus_count < max_plus_count
                else _StateClass(plus_count - 2 * run_count, plus_count)
            )
            state_counts[state_class] += state_count
        return _build_score_distribution(n, self.k, math.comb(n - 1, max_plus_count), state_counts)

    def _generate_run_counts(self) -> Iterator[tuple[int, int]]:
        """Yield each feasible pair of a count of +1 spins and a count of runs of them."""
        return ((plus_count, run_count) for plus_count in range(1, self.k) for run_count in range(1, plus_count + 1))

    def build_model(self) -> Model:
        clauses = [[-variable for variable in variables] for variables in combinations(range(1, self.n + 1), self.k)]
        return Model(families.ring(self.n) / 2, clauses)

    def to_data(self) -> dict[str, Any]:
        graph = "a cycle with couplings 1/2"
        return {"graph": graph, "n": self.n, "most spins that are +1": self.k - 1, "beta": 0}

"""Builders of small instances from a choice source. Instances are valid by construction, without filtering."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import Array, Model
from mplecheck.strategies.choice_sources import ChoiceSource, draw_element

Weights = Literal["mixed", "unit", "paper", "integer", "real"]

_CLAUSE_WIDTHS = (2, 3, 2, 3, 1, 4)
"""Clause widths, each repeated in proportion to its sampling probability."""


@dataclass(frozen=True, kw_only=True)
class InstanceSpec:
    """Constraints on a small generated instance.

    ``weights``: ``unit`` is +1, ``paper`` is ±1/Δ, ``integer`` produces ties, ``real`` is generic, and
    ``mixed`` is any of these. ``k`` is the clause width, and ``d`` the maximum number of clauses per spin.
    """

    min_n: int = 1
    max_n: int = 8
    max_degree: int | None = None
    connected: bool = False
    weights: Weights = "mixed"
    max_clauses: int = 8
    k: int | None = None
    d: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.effective_min_n <= self.max_n or self.min_n < 1:
            raise InputError(
                f"expected 1 <= min_n <= max_n and k <= max_n, not min_n={self.min_n}, max_n={self.max_n}, k={self.k}"
            )
        if self.connected and self.max_degree is not None and self.max_degree < min(2, self.max_n - 1):
            raise InputError(f"connected=True is impossible with max_n={self.max_n} and max_degree={self.max_degree}")
        if self.weights not in get_args(Weights):
            raise InputError(f"weights must be one of {get_args(Weights)}, not {self.weights!r}")
        for name, minimum in (("k", 1), ("d", 1), ("max_degree", 0), ("max_clauses", 0)):
            if getattr(self, name) is not None and getattr(self, name) < minimum:
                raise InputError(f"{name} must be at least {minimum}, not {getattr(self, name)}")

    @property
    def effective_min_n(self) -> int:
        return max(self.min_n, self.k or 1)

    def draw_couplings(self, source: ChoiceSource) -> Array:
        n = source.draw_integer(self.effective_min_n, self.max_n)
        weight_type = draw_element(source, get_args(Weights)[1:]) if self.weights == "mixed" else self.weights
        J = np.zeros((n, n))
        degrees = [0] * n
        degree_limit = n if self.max_degree is None else self.max_degree

        def add_edge(i: int, candidates: list[int]) -> None:
            unsaturated_nodes = [j for j in candidates if degrees[j] < degree_limit]
            if degrees[i] < degree_limit and unsaturated_nodes:
                j = draw_element(source, unsaturated_nodes)
                J[i, j] = J[j, i] = _draw_weight(source, weight_type)
                degrees[i] += 1
                degrees[j] += 1

        if self.connected:
            # A spanning tree, which shrinks toward a path.
            for i in range(1, n):
                add_edge(i, list(range(i - 1, -1, -1)))
        max_edge_count = n * min(n - 1, degree_limit) // 2
        for _ in range(source.draw_integer(0, max_edge_count)):
            i = source.draw_integer(0, n - 1)
            add_edge(i, [j for j in range(n) if j != i and not J[i, j]])
        return J / max(*degrees, 1) if weight_type == "paper" else J

    def draw_clauses(self, source: ChoiceSource, spins: Array) -> list[list[int]]:
        """Draw clauses that `spins` satisfies."""
        clauses: list[list[int]] = []
        occurrence_counts = [0] * len(spins)
        for _ in range(source.draw_integer(0, self.max_clauses)):
            available_spins = [
                i for i, occurrence_count in enumerate(occurrence_counts) if self.d is None or occurrence_count < self.d
            ]
            if len(available_spins) < (self.k or 1):
                break
            # A clause and its literal-wise negation couple their spins, which can disconnect the solution set.
            should_negate_previous = bool(clauses) and source.draw_integer(0, 3) == 3
            if should_negate_previous and all(abs(literal) - 1 in available_spins for literal in clauses[-1]):
                clause = [-literal for literal in clauses[-1]]
            else:
                width = self.k or min(draw_element(source, _CLAUSE_WIDTHS), len(available_spins))
                spin_indices = sorted(
                    available_spins.pop(source.draw_integer(0, len(available_spins) - 1)) for _ in range(width)
                )
                clause = [(i + 1) * draw_element(source, (1, -1)) for i in spin_indices]
            if not any(literal * spins[abs(literal) - 1] > 0 for literal in clause):
                clause[0] *= -1
            for literal in clause:
                occurrence_counts[abs(literal) - 1] += 1
            clauses.append(clause)
        return clauses

    def draw_sample(self, source: ChoiceSource) -> tuple[Model, Array]:
        J = self.draw_couplings(source)
        spins = draw_spins(source, len(J))
        return Model(J, self.draw_clauses(source, spins)), spins


def draw_spins(source: ChoiceSource, n: int) -> Array:
    return np.array([draw_element(source, (1, -1)) for _ in range(n)])


def _draw_weight(source: ChoiceSource, weight_type: str) -> float:
    if weight_type == "unit":
        return 1.0
    if weight_type == "paper":
        return draw_element(source, (1.0, -1.0))
    magnitude = source.draw_integer(1, 3) if weight_type == "integer" else source.draw_real(0.02, 1.0)
    return magnitude * draw_element(source, (1, -1))

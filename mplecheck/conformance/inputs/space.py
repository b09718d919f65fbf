"""Input spaces: factors with their levels, and the probe that one level of each factor describes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mplecheck.conformance.declaration import MIN_SQUARE_SIDE, SQUARE_GRAPHS, Declaration
from mplecheck.conformance.inputs.formulas import FORMULA_FAMILIES, compute_binding_field
from mplecheck.conformance.inputs.graphs import DENSE_GRAPHS, GRAPH_FAMILIES, REGULAR_GRAPHS, Graph, draw_weighted_graph
from mplecheck.conformance.inputs.probe import ArgumentRepresentation, Probe
from mplecheck.model import Array, Model, families

SMALL_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)
LARGE_SIZES = (15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 300)
HUGE_SIZES = (1023, 1025, 2049)
ROW_COUNTS = (1, 2, 3, 10, 100, 1000, 10_001, 100_000)
MAX_SEED = 2**31 - 1
"""The contract promises seeds that fit a signed 32-bit integer."""
NO_CLAUSES_REASON = "the implementation takes no clauses"

_MAX_DENSE_SPIN_COUNT = 130
"""The cost of a dense graph is quadratic in n."""
_RELATIVE_JITTER = 0.15
_PINNING_FIELDS = (-800.0, -30.0, 30.0, 800.0)


@dataclass(frozen=True, kw_only=True)
class InputSpace:
    """The levels of each factor. A level that is listed twice is chosen twice as often."""

    sizes: Sequence[int] = SMALL_SIZES
    graphs: Sequence[str] = tuple(GRAPH_FAMILIES)
    weights: Sequence[str] = (
        *("unit", "unit", "negative", "signs", "integers", "one defect"),
        *("positive", "real", "real", "spread"),
    )
    """Keys of `WEIGHT_DISTRIBUTIONS`."""
    scales: Sequence[float] = (1.0, 1.0, 1.0, 1.0, 1e-6, 1e-3, 0.03, 40.0, 1e3, 1e6)
    """The magnitude of J. β is scaled inversely, so the law does not depend on it."""
    strengths: Sequence[float] = (0.25, 0.5, 0.8, 0.8, 1.2, -0.4, -0.8, -1.2, 0.0)
    """β·‖J‖/2, which equals β on a ring."""
    fields: Sequence[float] = (0.0, 0.0, 0.15, -0.15, 0.5, -0.5, 1.3, -1.3)
    field_patterns: Sequence[str] = ("uniform", "varied", "varied", "one spin", "all but one", "some zero", "balanced")
    """How the field varies between spins, if `site_fields` is declared."""
    formulas: Sequence[str] = ("none",)
    """Keys of `FORMULA_FAMILIES`."""
    numberings: Sequence[str] = ("natural", "shuffled")
    row_counts: Sequence[int] = (1,)
    seeds: Sequence[str] = ("any", "any", "any", "any", "any", "zero", "largest")
    representations: Sequence[ArgumentRepresentation] = ("default",)

    def replace(self, **levels: Sequence[Any]) -> Self:
        return replace(self, **levels)

    def restrict_to_scope(self, declaration: Declaration) -> Self:
        """Return the space with only the levels that `declaration` allows. A factor may be left with none."""
        space = self.replace(sizes=_restrict_sizes(self.sizes, declaration))
        if declaration.graphs != "any":
            space = space.replace(weights=["unit"], scales=[1.0])
        if declaration.graphs == "regular":
            space = space.replace(graphs=[graph for graph in space.graphs if graph in REGULAR_GRAPHS])
        if declaration.graphs in SQUARE_GRAPHS:
            space = space.replace(graphs=[declaration.graphs], numberings=["natural"])
        if declaration.nonnegative_beta:
            sign = declaration.sign * declaration.factor
            space = space.replace(strengths=[math.copysign(strength, sign) for strength in space.strengths])
        if declaration.uniform_only:
            space = space.replace(strengths=[0.0], fields=[0.0])
        if declaration.zero_field:
            space = space.replace(fields=[0.0])
        if not declaration.site_fields:
            space = space.replace(field_patterns=["uniform"])
        if not declaration.takes_clauses:
            space = space.replace(formulas=[family for family in space.formulas if family == "none"])
        return space.replace(row_counts=[1]) if declaration.one_sample else space

    def get_skip_reason(self, declaration: Declaration) -> str | None:
        """Return why `declaration` excludes the whole space, or None if it does not."""
        space = self.restrict_to_scope(declaration)
        if not space.formulas:
            return NO_CLAUSES_REASON
        if not space.sizes:
            return f"it needs {min(self.sizes):,} to {max(self.sizes):,} spins, which the declaration rules out"
        return None if space.graphs else f"it needs other couplings than graphs={declaration.graphs!r} allows"


def _restrict_sizes(sizes: Sequence[int], declaration: Declaration) -> list[int]:
    """Return the `sizes` up to `max_n`, and `max_n` itself as a boundary value if it lies among them."""
    max_n = declaration.max_n or max(sizes)
    allowed = [n for n in sizes if n <= max_n]
    if allowed and max_n < max(sizes) and max_n not in allowed:
        allowed.append(max_n)
    if declaration.graphs not in SQUARE_GRAPHS:
        return allowed
    sides = {max(MIN_SQUARE_SIDE, round(math.sqrt(n))) for n in allowed}
    # Rounding alone would not reach the side just above a power of two.
    sides |= {side + 1 for side in sides if side & (side - 1) == 0}
    # A space of small sizes still gets one odd and one even side.
    sides |= {MIN_SQUARE_SIDE + 1} if MIN_SQUARE_SIDE in sides else set()
    max_square = min(declaration.max_n or math.inf, max(*sizes, (MIN_SQUARE_SIDE + 1) ** 2))
    return [side**2 for side in sorted(sides) if side**2 <= max_square]


@dataclass(frozen=True)
class FactorLevels:
    """One level of each factor, in the order of the fields of `InputSpace`."""

    n: int
    graph: str
    weights: str
    scale: float
    strength: float
    field: float
    field_pattern: str
    formula: str
    numbering: str
    row_count: int
    seed: str
    representation: ArgumentRepresentation

    def draw_probe(self, declaration: Declaration, rng: np.random.Generator) -> Probe | None:
        """Return a probe with these levels, or None if they are incompatible."""
        graph = self._draw_graph(declaration, rng)
        if graph is None:
            return None
        h = self._draw_field(declaration, rng)
        disfavoured = np.where(np.zeros(self.n) + h == 0, rng.choice([-1, 1], self.n), -np.sign(h)).astype(int)
        clauses = FORMULA_FAMILIES[self.formula](disfavoured, rng)
        if self.formula != "none" and not clauses:
            return None
        model = Model(draw_weighted_graph(graph, self.weights, self.scale, rng), clauses)
        norm = model.operator_norm if model.edge_count else 2 * self.scale
        beta = round_to_four_digits(2 * self.strength / norm * _draw_jitter(rng))
        seed = {"zero": 0, "largest": MAX_SEED}.get(self.seed, draw_seed(rng))
        probe = Probe(model, beta, h, self.row_count, seed, representation=self.representation)
        return _round_parameters_to_integers(declaration, probe) if self.representation == "integers" else probe

    def _draw_graph(self, declaration: Declaration, rng: np.random.Generator) -> Graph | None:
        if self.graph in SQUARE_GRAPHS:
            return declaration.build_square_model(math.isqrt(self.n)).couplings
        if self.graph in DENSE_GRAPHS and self.n > _MAX_DENSE_SPIN_COUNT:
            return None
        graph = GRAPH_FAMILIES[self.graph](self.n, rng)
        return families.shuffled(graph, rng=rng) if graph is not None and self.numbering == "shuffled" else graph

    def _draw_field(self, declaration: Declaration, rng: np.random.Generator) -> float | Array:
        if self.formula == "wide" and not (declaration.zero_field or declaration.uniform_only):
            return round_to_four_digits(math.copysign(compute_binding_field(self.n), self.field or -1))
        h = round_to_four_digits(self.field * _draw_jitter(rng))
        if self.field_pattern == "uniform" or not h:
            return h
        if self.field_pattern == "balanced":
            # Multiples of 1/8 sum to exactly zero in any order.
            positive_fields = rng.integers(2, 8, self.n // 2) / 8
            return rng.permutation(np.concatenate([positive_fields, -positive_fields, np.zeros(self.n % 2)]))
        random_fields = (h + rng.uniform(-0.7, 0.7, self.n)).round(3)
        is_selected = np.arange(self.n) == rng.integers(self.n)
        patterns = {
            "varied": random_fields,
            "some zero": np.where(rng.random(self.n) < 0.5, random_fields, 0.0),
            "one spin": np.where(is_selected, h + math.copysign(0.4, h), 0.0),
            "all but one": np.where(is_selected, -math.copysign(0.6, h), h),
            "one pinned": np.where(is_selected, rng.choice(_PINNING_FIELDS), random_fields),
        }
        return np.asarray(patterns[self.field_pattern])


def _round_parameters_to_integers(declaration: Declaration, probe: Probe) -> Probe:
    """Return a nearby probe whose h is integral in the declared conventions, and whose β is if J can absorb it."""
    declared_beta, _ = declaration.from_canonical(probe.beta, 0.0)
    if declared_beta and declaration.graphs == "any":
        probe = probe.replace_weights(probe.model.couplings.data * abs(declared_beta))
        declared_beta = math.copysign(1.0, declared_beta)
    beta, h = declaration.to_canonical(declared_beta, float(np.round(probe.fields[0])))
    # An array of fields is always passed as floats.
    return probe.replace(beta=beta, h=probe.h if declaration.site_fields else h)


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1, MAX_SEED))


def round_to_four_digits(value: float) -> float:
    """Round to four significant digits, so that a witness is easy to copy."""
    return float(f"{value:.4g}")


def _draw_jitter(rng: np.random.Generator) -> float:
    return rng.uniform(1 - _RELATIVE_JITTER, 1 + _RELATIVE_JITTER)

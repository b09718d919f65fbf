"""Claims of "Learning Ising Models under Hard Constraints using One Sample", and their shared instances.

The paper's pmf lacks a factor 1/2 (see ``truncated.conditional-law.as-printed``). Every claim here restores it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from mplecheck import estimation
from mplecheck.checks import Evidence, Settings, at_least, premise
from mplecheck.checks.evidence import EventCount
from mplecheck.claims.framework.cases import Case, cases
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.papers import TRUNCATED_PAPER
from mplecheck.model import Array, Model, families
from mplecheck.simulation import (
    Columns,
    DetailLevel,
    Experiment,
    FixedInstanceSource,
    Measure,
    PlantedSource,
    Replicates,
    Simulation,
)
from mplecheck.simulation import SampleSource as SpinSource
from mplecheck.strategies.builders import InstanceSpec
from mplecheck.strategies.choice_sources import ChoiceSource, draw_element
from mplecheck.thresholds import compute_condition_f_max_q, compute_max_spin_probability, compute_theorem_2_width

build_citation = TRUNCATED_PAPER.build_citation

ASSUMPTION_1 = "Assumption 1: a connected graph with couplings ±1/Δ, |β| < B, h = 0, and any satisfiable CNF."
THEOREM_2 = "Assumption 1, and k ≥ 4Δ³(1 + log(d²k + 1))/log(1 + e^(−2B))."
CONDITION_F = (
    "Condition F: k ≥ 3 and d·q^k ≤ (k−1)^(k−1)/k^k, where q = 1/(1 + e^(−2(|β|L + |h|))) and L = max Σ_j|J_ij|."
)
LADDER_HYPOTHESES = "Exact samples at β = 0.5 from a ferromagnetic ladder (Δ = 3) with monotone 3-clauses (d = 3)."
BLOCKS_HYPOTHESES = (
    "Exact samples at β = 0.1 from a ferromagnetic cycle on which each block of four spins has at most one +1."
)
NO_EFFECT_NOTE = "Theorem 2 is not affected."
NO_FROZEN_SPINS_NOTE = (
    "At the widths that Theorem 2 admits, a spin is frozen with a chance below 10⁻⁹⁰, so no run can tell this model "
    "from one with no formula."
)


def build_assumption_1_cases(max_clauses: int = 8) -> Callable[[ChoiceSource], Case]:
    """Return a generator of small instances that satisfy Assumption 1."""
    return cases(
        min_n=2, max_n=7, connected=True, weights="paper", max_clauses=max_clauses, parameters={"room": (0.05, 1.0)}
    )


def compute_beta_bound(case: Case) -> float:
    """Return B for a case from `build_assumption_1_cases`."""
    return abs(case.beta) + case["room"]


@dataclass(frozen=True)
class ConditionF:
    """The constants of an instance that satisfies condition F."""

    q: float
    k: int
    d: int

    @classmethod
    def from_case(cls, case: Case, extra_literal_count: int = 0) -> ConditionF | None:
        """Return the constants, or None unless condition F holds at the clause width minus `extra_literal_count`."""
        k = case.model.formula.min_width - extra_literal_count
        d = case.model.formula.degree
        q = compute_max_spin_probability(abs(case.beta) * case.model.max_row_sum + abs(case.h))
        return cls(q, k, d) if k >= 3 and q <= compute_condition_f_max_q(k, d) else None


def build_condition_f_cases(
    *, extra_literal_count: int = 0, is_product_law: bool = False
) -> Callable[[ChoiceSource], Case]:
    """Return a generator of instances whose field is up to 1.05 times the maximum that condition F allows.

    The field comes from h if `is_product_law`, and otherwise from the couplings.
    """

    def draw_case(source: ChoiceSource) -> Case:
        width, d = draw_element(source, [(3, 1), (4, 1), (5, 1), (5, 2), (6, 2), (6, 3)])
        k = width + extra_literal_count
        model, spins = InstanceSpec(max_n=k + 4, connected=True, weights="paper", k=k, d=d, max_clauses=5).draw_sample(
            source
        )
        max_field = math.atanh(2 * compute_condition_f_max_q(width, d) - 1)
        field = source.draw_real(-1.05, 1.05) * max_field
        return Case(model, 0.0, field, spins) if is_product_law else Case(model, field, 0.0, spins)

    return draw_case


def build_beta_experiment(
    source: SpinSource, beta: float, detail: DetailLevel = DetailLevel.ESTIMATES, measures: Sequence[Measure] = ()
) -> Experiment:
    """Return an experiment in the paper's setting, where h is fixed at zero and only `beta` is estimated."""
    return Experiment(source, {"beta": beta, "h": 0.0}, fixed_names=("h",), detail=detail, measures=measures)


def build_ladder(n: int, k: int = 3) -> Model:
    """Return a ferromagnetic ladder (Δ = 3) with a binding formula: no `k` consecutive spins are all −1."""
    return Model(families.lattice(2, n // 2) / 3, families.banded_cnf(n - n % 2, k, monotone=True))


def build_paired_cycle(n: int, unpaired_count: int = 0) -> Model:
    """Return a cycle whose 2-clauses force pairs of spins to be equal, freezing all but the first `unpaired_count`."""
    first_variables = np.arange(unpaired_count + 1, n, 2)
    implications = np.concatenate(
        [
            np.column_stack([first_variables, -(first_variables + 1)]),
            np.column_stack([-first_variables, first_variables + 1]),
        ]
    )
    return Model(families.ring(n) / 2, implications.tolist())


def build_block_cycle(n: int) -> Model:
    """Return a cycle on which a flip changes the flippability of three spins, which the printed bound omits."""
    blocks = np.arange(1, n + 1).reshape(-1, 4)
    pairs = np.concatenate([blocks[:, pair] for pair in combinations(range(4), 2)])
    return Model(families.ring(n) / 2, (-pairs).tolist())


def _measure_derivatives(experiment: Experiment, model: Model, spins: Array) -> Columns:
    """Return φ₁², its unbiased estimate, and φ₂, each at the true β and divided by n."""
    moments = estimation.compute_moments(model, spins, experiment.true_parameters)
    return {
        "square": moments.score[:, 0] ** 2 / model.n,
        "variance": moments.variance[:, 0, 0] / model.n,
        "curvature": moments.hessian[:, 0, 0] / model.n,
    }


def plan_derivative_simulations(settings: Settings) -> dict[int, Simulation]:
    sizes = [100, 1000, 10_000, 100_000, 1_000_000][: settings.select_by_profile(3, 4, 5)]
    # The 0.1 quantile of φ₂ needs the most replicates. Every sample satisfies its bound.
    replicate_count = compute_replicate_count(
        0.9, true_probability=1.0, alpha=settings.alpha / len(sizes)
    ) * settings.select_by_profile(2, 3, 4)
    return {
        n: build_beta_experiment(
            FixedInstanceSource(build_block_cycle, n), 0.1, DetailLevel.NOTHING, [_measure_derivatives]
        ).to_simulation(replicate_count, shared=f"derivatives on blocks at {n}", cost=2)
        for n in sizes
    }


@dataclass(frozen=True)
class Theorem2Regime:
    """Instances that satisfy the hypothesis of Theorem 2, at the minimum clause width that it allows."""

    degree: int
    d: int
    beta_bound: float
    k: int
    beta: float
    is_planted: bool = False

    @property
    def hypotheses(self) -> str:
        couplings = "with the signs of J planted" if self.is_planted else "from one fixed instance"
        constants = f"Δ = {self.degree}, d = {self.d}, B = {self.beta_bound}, β = {self.beta}, k = {self.k:,}"
        return f"{THEOREM_2} Here {constants}, on exact samples {couplings}."

    def build_model(self, n: int, rng: np.random.Generator) -> Model:
        graph = families.bounded_degree(n, self.degree, rng=rng)
        return Model(families.signed(graph, rng=rng), families.k_cnf(n, self.k, self.d, rng=rng))

    def build_experiment(
        self, n: int, detail: DetailLevel = DetailLevel.ESTIMATES, measures: Sequence[Measure] = ()
    ) -> Experiment:
        source = PlantedSource(self.build_model, n) if self.is_planted else FixedInstanceSource(self.build_model, n)
        return build_beta_experiment(source, self.beta, detail, measures)

    def generate_premises(self) -> Iterator[Evidence]:
        yield premise(at_least("k", self.k, compute_theorem_2_width(self.degree, self.d, self.beta_bound)))
        yield premise(at_least("B", self.beta_bound, abs(self.beta)))


MIN_WIDTH_REGIME = Theorem2Regime(degree=2, d=1, beta_bound=0.1, k=371, beta=0.09)
LARGE_WIDTH_REGIME = Theorem2Regime(degree=5, d=2, beta_bound=1.0, k=52_191, beta=0.9, is_planted=True)


def plan_large_width_simulation(settings: Settings) -> Simulation:
    # 95.4% of normal errors are within two standard deviations.
    replicate_count = compute_replicate_count(
        0.5, true_probability=0.95, alpha=settings.alpha / 2
    ) * settings.select_by_profile(1, 4, 10)
    return LARGE_WIDTH_REGIME.build_experiment(LARGE_WIDTH_REGIME.k, DetailLevel.COVERAGE).to_simulation(
        replicate_count, shared="theorem 2, wide", cost=4
    )


def count_frozen_samples(*draws: Replicates) -> EventCount:
    """Count the samples with a frozen spin. A check with a count of zero does not test truncation."""
    return EventCount(
        "a sample with a frozen spin", sum(int(np.count_nonzero(replicates.frozen)) for replicates in draws)
    )


def select_local_maxima(model: Model, ranks: Array) -> Array:
    """Run Algorithm 2 on each row of `ranks`: return a mask of the vertices ranked above all their neighbours."""
    first_nodes, second_nodes, _ = model.edges
    lower_rank_nodes = np.where(ranks[:, first_nodes] < ranks[:, second_nodes], first_nodes, second_nodes)
    is_selected = np.ones(ranks.shape, bool)
    np.put_along_axis(is_selected, lower_rank_nodes, False, axis=1)
    return is_selected


def build_membership_matrix(model: Model) -> Any:
    """Return a dense Boolean clause × spin matrix of whether the clause contains the spin."""
    return model.incidence.toarray() != 0

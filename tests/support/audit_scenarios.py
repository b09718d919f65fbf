"""Correctly specified and misspecified models, for the error rates of the goodness-of-fit tests."""

from dataclasses import dataclass, field

import networkx as nx
import numpy as np
from scipy.spatial.distance import pdist, squareform

import mplecheck as mc
from mplecheck import families
from mplecheck.auditing.fit_tests.score_tests import TermTester
from mplecheck.auditing.geometry import NodeCoordinates


@dataclass
class Scenario:
    """Spins are drawn exactly from `true_model`, which defaults to `model`, at `params`, and fitted with `model`."""

    model: mc.Model
    params: dict
    true_model: mc.Model | None = None
    sample_count: int = 1
    missing_fraction: float = 0.0
    fixed: dict = field(default_factory=dict)

    def draw_replicates(self, replicate_count, seed):
        rng = np.random.default_rng(seed)
        draws = mc.sample(self.true_model or self.model, self.params, size=replicate_count * self.sample_count, rng=rng)
        assert draws.exact
        spins = draws.spins.reshape(replicate_count, self.sample_count, -1)
        return np.where(rng.random(spins.shape) < self.missing_fraction, np.nan, spins)

    def generate_test_results(self, replicate_count, seed):
        """Yield the adjusted p-value and the name of the most significant term, for each replicate with an MPLE."""
        coordinates = NodeCoordinates.from_model(self.model)
        for spins in self.draw_replicates(replicate_count, seed):
            fit = mc.fit(self.model, spins, fixed=self.fixed)
            if fit.exists and (tests := list(TermTester(fit, coordinates).test_applicable_terms())):
                min_p_test = min(tests, key=lambda test: test.sort_key)
                yield min_p_test.compute_adjusted_p_value(len(tests)), min_p_test.term.name


def build_lattice_model(side_length, clauses=None, **options):
    return mc.Model(families.lattice(side_length, side_length), clauses, **options)


def build_params(beta, h=0.0, **other_params):
    return {"beta": beta, "h": h, **other_params}


def compute_site_coordinates(side_length):
    """Return the 1-based x and y coordinates of each spin of a square lattice."""
    return np.array(np.divmod(np.arange(side_length**2), side_length)) + 1


def build_offset_couplings(side_length, *displacements):
    """Return unit couplings between the sites of a square lattice whose (|Δx|, |Δy|) is in `displacements`."""
    delta_x, delta_y = (np.abs(axis[:, None] - axis) for axis in compute_site_coordinates(side_length))
    return sum((delta_x == step_x) & (delta_y == step_y) for step_x, step_y in displacements).astype(float)


def build_hub_model():
    return mc.Model(nx.barabasi_albert_graph(400, 2, seed=0))


def build_dense_model():
    graph = families.erdos_renyi(150, 0.9, rng=0)
    return mc.Model(graph / (0.9 * 149))


def build_distance_model():
    points = np.random.default_rng(0).uniform(0, 10, (200, 2))
    return mc.Model(squareform(np.exp(-pdist(points))) / 8, coordinates=points)


def build_covariate_model():
    rng, (x, _) = np.random.default_rng(0), compute_site_coordinates(20)
    return build_lattice_model(
        20, covariates={"water": np.sin(x / 4) + rng.normal(0, 0.5, 400), "variety": rng.random(400) < 0.3}
    )


def build_weighted_model(side_length=20):
    return mc.Model(2 * abs(families.disordered(families.lattice(side_length, side_length), rng=0)))


def build_item_model():
    return mc.Model(families.complete(12))


NULL_SCENARIOS = {
    "8 × 8 at (0.3, 0)": lambda: Scenario(build_lattice_model(8), build_params(0.3)),
    "8 × 8 at (0.5, 0)": lambda: Scenario(build_lattice_model(8), build_params(0.5)),
    "30 × 30 at (0.25, −0.1)": lambda: Scenario(build_lattice_model(30), build_params(0.25, -0.1)),
    "Critical 16 × 16": lambda: Scenario(build_lattice_model(16), build_params(0.44)),
    "Cold 16 × 16 at (0.55, 0)": lambda: Scenario(build_lattice_model(16), build_params(0.55)),
    "Rare spins, 30 × 30 at (0.15, −1.1)": lambda: Scenario(build_lattice_model(30), build_params(0.15, -1.1)),
    "Hubs, 400 nodes at (0.15, 0.1)": lambda: Scenario(build_hub_model(), build_params(0.15, 0.1)),
    "Dense, G(150, 0.9)/d at (0.5, 0.2)": lambda: Scenario(build_dense_model(), build_params(0.5, 0.2)),
    "exp(−distance), 200 points at (0.5, 0.2)": lambda: Scenario(build_distance_model(), build_params(0.5, 0.2)),
    "Sherrington–Kirkpatrick, 20 spins at (0.8, 0.2)": lambda: Scenario(
        mc.Model(families.sk(20, rng=0)), build_params(0.8, 0.2)
    ),
    "Weighted 20 × 20 at (0.2, 0.1)": lambda: Scenario(build_weighted_model(), build_params(0.2, 0.1)),
    "Signed ring of 600 under 3-clauses": lambda: Scenario(
        mc.Model(families.signed(families.ring(600), rng=0), families.banded_cnf(600, 3, stride=2, rng=0)),
        build_params(0.8, 0.1),
    ),
    "Hard-core 14 × 14, β fixed": lambda: Scenario(
        build_lattice_model(14, families.hard_core(families.lattice(14, 14))),
        build_params(0.0, -0.2),
        fixed={"beta": 0.0},
    ),
    "Covariates, 20 × 20": lambda: Scenario(build_covariate_model(), build_params(0.2, -0.3, water=0.5, variety=-0.4)),
    "20% missing, 30 × 30": lambda: Scenario(build_lattice_model(30), build_params(0.25, -0.2), missing_fraction=0.2),
    "150 samples of 12 items": lambda: Scenario(build_item_model(), build_params(0.06, 0.1), sample_count=150),
    "25 samples of 12 rare items": lambda: Scenario(build_item_model(), build_params(0.03, -0.8), sample_count=25),
}


def build_independent_scenario(compute_probability):
    """Return independent spins on a 30 × 30 lattice, each +1 with probability ``compute_probability(x, y)``."""
    return Scenario(
        build_lattice_model(30),
        build_params(0.0, np.arctanh(2 * compute_probability(*compute_site_coordinates(30)) - 1)),
    )


def build_step_scenario():
    return build_independent_scenario(lambda x, y: np.where(x > 15, 0.5, 0.2))


def build_two_matrix_scenario(first_displacements, second_displacements, *betas):
    true_model = mc.Model(
        {
            "first": build_offset_couplings(30, *first_displacements),
            "second": build_offset_couplings(30, *second_displacements),
        }
    )
    return Scenario(build_lattice_model(30), {"first": betas[0], "second": betas[1], "h": 0.0}, true_model)


ALTERNATIVE_SCENARIOS = {
    "0.35 and 0.05 by direction": lambda: build_two_matrix_scenario([(1, 0)], [(0, 1)], 0.35, 0.05),
    "Diagonals of 0.16 beside 0.08": lambda: build_two_matrix_scenario([(1, 0), (0, 1)], [(1, 1)], 0.08, 0.16),
    "A step from 20% to 50%": build_step_scenario,
    "A slope from 10% to 60%": lambda: build_independent_scenario(lambda x, y: 0.1 + 0.5 * (x + y - 2) / 58),
    "A disc of radius 5 at 65%, amid 20%": lambda: build_independent_scenario(
        lambda x, y: np.where(np.hypot(x - 10, y - 19) <= 5, 0.65, 0.2)
    ),
}


NULL_SEEDS = range(8)
"""Seeds of independent samples, for asserting that a true model can pass tests at the 5% level.

Any one sample may fail by chance, so a test asserts only that one of these passes. Even if 15% of samples fail, all
eight do with probability below 10⁻⁶. The level itself is tested on hundreds of samples in test_fit_tests.py.
"""

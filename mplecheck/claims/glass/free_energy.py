"""The free-energy gap: Theorem 1.4 and Section 3."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mplecheck.checks import Evidence, Series, Settings, Witness, at_least, at_most, equal
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series, build_bound_series
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.criteria import check_bounded_away_from_zero, compute_replicate_count, fit_exponent
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import (
    ASSUMPTION_1_3,
    BETA,
    CLIQUE_HYPOTHESES,
    CLIQUE_SIZES,
    NO_EFFECT_NOTE,
    H,
    build_any_j_cases,
    build_citation,
    build_clique_graph,
    build_two_spin_case,
    generate_clique_evidence,
    measure_over_disorder,
)
from mplecheck.exact import gibbs
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Array, Model, families
from mplecheck.simulation import Simulation
from mplecheck.stats import quantile

_THEOREM_1_4_MATHS = r"P(F_N(\beta, h) - F_N(0, h) \le c_0) \le Ke^{-cN}"
_QUADRATURE_NODE_COUNT = 20


class _DisorderDistribution(NamedTuple):
    """A discrete distribution of the disorder on a few edges: one row of `values` and one weight per outcome."""

    values: Array
    weights: Array

    @classmethod
    def build_gaussian(cls, edge_count: int) -> _DisorderDistribution:
        """Approximate standard normal disorder by Gauss–Hermite quadrature."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODE_COUNT)
        node_indices = np.indices([_QUADRATURE_NODE_COUNT] * edge_count).reshape(edge_count, -1).T
        return cls(nodes[node_indices], (weights / weights.sum())[node_indices].prod(axis=1))

    @classmethod
    def build_two_valued(cls, edge_count: int, p: float = 0.5) -> _DisorderDistribution:
        """Return two-valued disorder with mean 0 and variance 1 that is positive with probability `p`."""
        is_positive = decode_states(np.arange(2**edge_count), edge_count) > 0
        values = np.where(is_positive, math.sqrt((1 - p) / p), -math.sqrt(p / (1 - p)))
        return cls(values, np.where(is_positive, p, 1 - p).prod(axis=1))


class _QuenchedAverages(NamedTuple):
    """Gibbs averages, with one row for each outcome of the disorder."""

    free_energy: Array
    correlations: Array
    """⟨σ_iσ_j⟩ on each edge."""

    @classmethod
    def from_case(cls, case: Case, disorder: _DisorderDistribution, beta: float) -> _QuenchedAverages:
        first_nodes, second_nodes, _ = case.model.edges
        products = (case.states[:, first_nodes] * case.states[:, second_nodes]).astype(float)
        energies = disorder.values @ products.T / math.sqrt(case.model.degrees.mean())
        weights = np.exp(beta * energies + case.h * case.states.sum(axis=1))
        z = weights.sum(axis=1)
        return cls(np.log(z) / case.n, weights @ products / z[:, None])


def _compute_mean_free_energy(case: Case, disorder: _DisorderDistribution, beta: float) -> float:
    return float(disorder.weights @ _QuenchedAverages.from_case(case, disorder, beta).free_energy)


def _compute_free_energy_gap(beta: float, model: Model) -> float:
    return gibbs(model, beta, H).log_z / model.n - math.log(2 * math.cosh(H))


def _compute_mean_gap_lower_bound(beta: float, n: int) -> float:
    """Return a lower bound for Gaussian SK, by adding one spin at a time and applying Jensen's inequality to each."""
    normal_grid = np.linspace(-8, 8, 1601)
    weights = np.exp(-(normal_grid**2) / 2)
    fields = beta * np.outer(normal_grid, np.sqrt(np.arange(n) / (n - 1))) + H
    return float(np.average(np.log(np.cosh(fields)), axis=0, weights=weights).mean() - math.log(math.cosh(H)))


class _GapTest(NamedTuple):
    """The `level` quantile of the gap must exceed `share` times the proved lower bound on its mean.

    This is a plan key. Its repr is part of the batch keys, so renaming the class or a field changes the seeds.
    """

    beta: float
    n: int
    level: float
    share: float


# At high temperature the gap is about β²/4 on any small graph, so only the low-temperature test distinguishes SK from
# the clique.
_LOW_TEMPERATURE_BETA = 20.0


def _plan_gap_simulations(build_graph: Callable[[int], Any], settings: Settings) -> dict[_GapTest, Simulation]:
    sizes = settings.select_by_profile((12, 16), (12, 16, 20), (12, 16, 20, 24))
    alpha = settings.alpha / (2 * len(sizes))
    replicate_counts = {
        _GapTest(BETA, n, 0.1, 1 / 3): compute_replicate_count(0.9, true_probability=0.99, alpha=alpha) for n in sizes
    }
    # At N = 16, over 70% of the low-temperature gaps are above the bound for SK, and below it for the clique.
    replicate_counts[_GapTest(_LOW_TEMPERATURE_BETA, 16, 0.5, 1.0)] = compute_replicate_count(
        0.5, true_probability=0.7, alpha=alpha
    )
    return {
        test: Simulation(
            partial(measure_over_disorder, partial(build_graph, test.n), partial(_compute_free_energy_gap, test.beta)),
            replicate_count,
            500,
        )
        for test, replicate_count in replicate_counts.items()
    }


@claim(
    "glass.free-energy-gap",
    title="The free energy is not flat",
    **build_citation("Theorem 1.4, repaired"),
    hypotheses=f"{ASSUMPTION_1_3} Tried on Gaussian SK at h = 0.3, with each F_N enumerated.",
    maths=_THEOREM_1_4_MATHS,
    simulate=partial(_plan_gap_simulations, families.complete),
)
def check_free_energy_gap(gaps: Mapping[_GapTest, Array], alpha: float) -> Iterator[Evidence]:
    """The theorem leaves c₀ open, so it is taken from a proved lower bound on the mean gap of SK. At β = 0.5 the gap
    exceeds a third of that bound nine times in ten, and at β = 20 it exceeds all of it more often than not.
    """
    for test, values in gaps.items():
        label = f"{test.level} quantile of the gap at β = {test.beta:g}, N = {test.n}"
        c0 = test.share * _compute_mean_gap_lower_bound(test.beta, test.n)
        yield at_least(label, quantile(values, test.level, alpha / len(gaps)), c0)
    high_temperature_gaps = {test: values for test, values in gaps.items() if test.beta == BETA}
    quantiles = {
        test.n: quantile(values, test.level, PLOT_BAND_ALPHA) for test, values in high_temperature_gaps.items()
    }
    measured_series = build_band_series("β = 0.5", "N", "0.1 quantile of the gap", quantiles)
    yield measured_series
    yield build_bound_series(
        measured_series,
        "c₀",
        [test.share * _compute_mean_gap_lower_bound(BETA, test.n) for test in high_temperature_gaps],
        "above",
    )


check_free_energy_gap.add_variant(
    ".clique",
    kind="control",
    title="On a clique the gap is too small",
    statement="The same criterion, at the same sizes, on the graphs that refute the theorem as printed.",
    hypotheses=CLIQUE_HYPOTHESES,
    related=["glass.free-energy-gap.as-printed"],
    simulate=partial(_plan_gap_simulations, build_clique_graph),
)


@claim(
    "glass.free-energy-gap.as-printed",
    kind="erratum",
    grade="misprint",
    title="It cites only half of Assumption 1.3",
    **build_citation("Theorem 1.4, as printed"),
    hypotheses="Subgaussian disorder, and part (i) of Assumption 1.3 alone: d ≫ log N.",
    maths=_THEOREM_1_4_MATHS,
    related=["glass.free-energy-universality.as-printed"],
    repair="Cite part (ii) of Assumption 1.3, which the proof uses, and ask for unit variance, as Lemma 3.1 must. On "
    "a clique of n vertices the gap is at most β/N times the largest of 2ⁿ energies of variance N/2, so its mean is "
    "at most β·√(n·log 2/N).",
    effect="Theorem 1.8 assumes both parts, so it stands for disorder of unit variance.",
)
def check_free_energy_gap_as_printed() -> Iterator[Evidence]:
    """The gap stays above a constant on any graphs with d ≫ log N."""
    yield from generate_clique_evidence()
    yield from check_bounded_away_from_zero(
        "the mean gap", CLIQUE_SIZES, np.sqrt(CLIQUE_SIZES**0.75 * math.log(2) / CLIQUE_SIZES)
    )


_LINDEBERG_CONSTANT = 0.0642
_NORMAL_THIRD_ABSOLUTE_MOMENT = 1.596


@claim(
    "glass.free-energy-universality",
    title="The law of the disorder hardly matters",
    **build_citation("Lemma 3.1, for unit variance"),
    hypotheses="Two-valued disorder, fair or skewed, against Gaussian disorder on up to 3 vertices: a sum over all "
    "values against quadrature.",
    maths=r"|E F_g - E F_z| \le 0.0642\,(E|g|^3 + 1.596)\,\beta^3/\sqrt d",
    over=build_any_j_cases(max_n=3, connected=True, weights="unit", beta=(0.05, 1.5), parameters={"p": (0.02, 0.98)}),
    effort=0.6,
)
def check_free_energy_universality(case: Case) -> Iterator[Evidence]:
    """The mean free energy hardly depends on the law of the disorder."""
    edge_count = case.model.edge_count
    two_valued_disorder = _DisorderDistribution.build_two_valued(edge_count, case["p"])
    difference = _compute_mean_free_energy(case, two_valued_disorder, case.beta) - _compute_mean_free_energy(
        case, _DisorderDistribution.build_gaussian(edge_count), case.beta
    )
    third_moment = two_valued_disorder.weights @ np.abs(two_valued_disorder.values[:, 0]) ** 3
    constant = _LINDEBERG_CONSTANT * (third_moment + _NORMAL_THIRD_ABSOLUTE_MOMENT)
    yield at_most("difference", abs(difference), constant * case.beta**3 / math.sqrt(case.model.degrees.mean()))


@claim(
    "glass.free-energy-universality.as-printed",
    kind="erratum",
    grade="needs a hypothesis",
    title="The two disorders must have the same variance",
    **build_citation("Lemma 3.1, as printed"),
    hypotheses="Any subgaussian disorder, such as g = 0.",
    maths=r"|E F_g - E F_z| \le C\beta^3/\sqrt d",
    repair="Ask for variance 1, which the proof's integration by parts uses and Section 1.4 calls matching moments. "
    "C then depends on the third moment. For g = 0 the difference is about β²/4.",
    effect="Theorems 1.4 and 1.8 need the same hypothesis, and stand with it.",
)
def check_free_energy_universality_as_printed() -> Iterator[Evidence]:
    """One constant C serves for every subgaussian disorder and every β."""
    betas = np.array([0.001, 0.01, 0.1])
    yield Witness(build_two_spin_case().model.to_data() | {"disorder": "g = 0", "beta": betas, "h": 0})
    zero_disorder = _DisorderDistribution(np.zeros((1, 1)), np.ones(1))
    differences = [
        _compute_mean_free_energy(build_two_spin_case(), _DisorderDistribution.build_gaussian(1), beta)
        - _compute_mean_free_energy(build_two_spin_case(), zero_disorder, beta)
        for beta in betas
    ]
    required_constants = differences / betas**3
    yield Series(name="g = 0", x_label="β", y_label="C needed", x=betas.tolist(), y=required_constants, log="xy")
    yield at_most("exponent of 1/β in the C needed", round(fit_exponent(1 / betas, required_constants), 2), 0)


@claim(
    "glass.free-energy-concentration",
    title="The free energy concentrates",
    **build_citation("Proposition 3.2"),
    hypotheses="±1 disorder (κ = 1) on up to 5 vertices, over all signs.",
    maths=r"P(|F_N - EF_N| \ge t) "
    r"\le 2\exp\left(-\min\left(\frac{Nt^2\ln 2}{2\beta^2}, \frac{Nt\sqrt{d\ln 2}}{2\beta}\right)\right)",
    over=build_any_j_cases(max_n=5, connected=True, weights="unit"),
)
def check_free_energy_concentration(case: Case) -> Iterator[Evidence]:
    """The free energy concentrates around its mean."""
    free_energies = _QuenchedAverages.from_case(
        case, _DisorderDistribution.build_two_valued(case.model.edge_count), case.beta
    ).free_energy
    t = np.sort(np.abs(free_energies - free_energies.mean()))[::-1]
    tails = np.arange(1, len(t) + 1) / len(t)
    quadratic_exponents = (t / case.beta) ** 2 * math.log(2)
    linear_exponents = t / case.beta * math.sqrt(case.model.degrees.mean() * math.log(2))
    bounds = 2 * np.exp(-case.n / 2 * np.minimum(quadratic_exponents, linear_exponents))
    yield at_most("tail", tails, bounds)


def _compute_slope_and_overlap_factor(case: Case) -> tuple[float, float]:
    """Return ∂EF/∂β by central differences, and 1 minus the mean over edges of E⟨σ_iσ_j⟩², for Gaussian disorder."""
    disorder, step = _DisorderDistribution.build_gaussian(case.model.edge_count), 1e-4
    difference = _compute_mean_free_energy(case, disorder, case.beta + step) - _compute_mean_free_energy(
        case, disorder, case.beta - step
    )
    mean_squared_correlations = (
        disorder.weights @ _QuenchedAverages.from_case(case, disorder, case.beta).correlations ** 2
    )
    return difference / (2 * step), 1 - mean_squared_correlations.mean()


@claim(
    "glass.free-energy-derivative",
    title="The slope of the mean free energy",
    **build_citation("Sections 1.4 and 3, repaired"),
    hypotheses="Gaussian disorder on up to 3 vertices, by quadrature.",
    maths=r"\partial_\beta EF "
    r"= \frac\beta2\left(1 - \frac{2}{Nd}\sum_{(i, j) \in E} E\langle\sigma_i\sigma_j\rangle^2\right)",
    over=build_any_j_cases(max_n=3, connected=True, weights="unit", beta=(0.05, 0.7)),
    effort=0.3,
)
def check_free_energy_derivative(case: Case) -> Iterator[Evidence]:
    """Gaussian integration by parts gives the slope of the mean free energy."""
    slope, overlap_factor = _compute_slope_and_overlap_factor(case)
    yield equal("slope", slope, case.beta / 2 * overlap_factor, tolerance=1e-4)


@claim(
    "glass.free-energy-derivative.as-printed",
    kind="erratum",
    grade="misprint",
    title="The slope has one β too many",
    **build_citation("Section 1.4 and the proof of Theorem 1.4, as printed"),
    maths=r"\partial_\beta EF "
    r"= \frac{\beta^2}{2}\left(1 - \frac{2}{Nd}\sum_{(i, j) \in E} E\langle\sigma_i\sigma_j\rangle^2\right)",
    repair="The factor is β/2. The derivative of F is ⟨H⟩/N with no β, and integration by parts supplies one.",
    effect=NO_EFFECT_NOTE,
)
def check_free_energy_derivative_as_printed() -> Iterator[Evidence]:
    """The slope of the mean free energy has the factor β²/2."""
    case = build_two_spin_case(beta=0.5)
    yield Witness(case.to_data() | {"disorder": "standard normal"})
    slope, overlap_factor = _compute_slope_and_overlap_factor(case)
    yield equal("slope", slope, case.beta**2 / 2 * overlap_factor, tolerance=1e-4)

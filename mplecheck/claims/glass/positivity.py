"""Positivity of the local-field variance: Theorem 1.6, Proposition 5.5, Lemma 2.8 and Remark 1.7."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtr, gammaln

from mplecheck.checks import Evidence, Settings, Witness, at_least, at_most, equal
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series, build_bound_series
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.criteria import check_bounded_away_from_zero, compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import (
    ANY_J_HYPOTHESES,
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
    compute_clique_size,
    generate_clique_evidence,
    measure_over_disorder,
)
from mplecheck.estimation.curvature import compute_field_dispersion
from mplecheck.estimation.pseudolikelihood import sech2
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Array, Model, families
from mplecheck.sampling import plant_sk_fields
from mplecheck.simulation import Simulation
from mplecheck.stats import proportion, quantile

_THEOREM_1_6_MATHS = r"P\left(\min_\sigma \tilde T_N(\sigma) \le c_0\right) \le Ke^{-cN}"
_PART_I_HYPOTHESES = "Disorder of mean 0, variance 1 and bounded third moment, and part (i) of Assumption 1.3 alone."
_C0 = 0.1
_LARGE_N = 300_000
"""The size at which one configuration is tested instead of all. The clique's T̃ decays only as N^(−1/4)."""
_STATES_PER_BATCH = 2**23


def _enumerate_fields(model: Model) -> Array:
    return np.asarray(decode_states(np.arange(2**model.n), model.n) @ model.dense)


def _compute_weighted_variance(fields: Array) -> Array:
    return compute_field_dispersion(fields, sech2(BETA * fields + H))


def _compute_min_weighted_variance(model: Model) -> float:
    return float(_compute_weighted_variance(_enumerate_fields(model)).min())


def _compute_min_variance(model: Model) -> float:
    return float(2 * _enumerate_fields(model).var(axis=1).min())


def _build_enumeration_simulation(
    build_graph: Callable[[int], Any], n: int, compute_statistic: Callable[[Model], float], replicate_count: int
) -> Simulation:
    return Simulation(
        partial(measure_over_disorder, partial(build_graph, n), compute_statistic),
        replicate_count,
        max(1, _STATES_PER_BATCH // 2**n),
    )


def _draw_configuration_variances(
    clique_vertex_count: int, rng: np.random.Generator, replicate_count: int
) -> list[float]:
    """Draw T̃ of one configuration on a clique graph. Planting at β = 0 gives the fields of centred disorder."""
    variances = []
    for _ in range(replicate_count):
        _, [clique_fields] = plant_sk_fields(clique_vertex_count, 0.0, 0.0, 1, rng)
        # Isolated vertices lower the mean degree d, and the couplings are divided by √d.
        fields = np.pad(clique_fields * math.sqrt(_LARGE_N / clique_vertex_count), (0, _LARGE_N - clique_vertex_count))
        variances.append(float(_compute_weighted_variance(fields)))
    return variances


def _plan_weighted_variance_simulations(
    build_graph: Callable[[int], Any], clique_vertex_count: int, settings: Settings
) -> dict[int, Simulation]:
    sizes = range(8, settings.select_by_profile(13, 17, 19), 2)
    alpha = settings.alpha / (len(sizes) + 1)
    # Over 80% of the minima are above c₀ at each size, and at _LARGE_N the variance of T̃ is negligible.
    replicate_count = compute_replicate_count(0.5, true_probability=0.8, alpha=alpha)
    plan = {
        n: _build_enumeration_simulation(build_graph, n, _compute_min_weighted_variance, replicate_count) for n in sizes
    }
    large_n_simulation = Simulation(
        partial(_draw_configuration_variances, clique_vertex_count),
        compute_replicate_count(0.5, true_probability=1.0, alpha=alpha),
    )
    return plan | {_LARGE_N: large_n_simulation}


@claim(
    "glass.hessian-positivity",
    title="The fields vary in every configuration",
    **build_citation("Theorem 1.6, repaired"),
    hypotheses=f"{ASSUMPTION_1_3} Tried on Gaussian SK at (β, h) = (0.5, 0.3).",
    maths=_THEOREM_1_6_MATHS,
    simulate=partial(_plan_weighted_variance_simulations, families.complete, _LARGE_N),
)
def check_hessian_positivity(draws: Mapping[int, Array], alpha: float) -> Iterator[Evidence]:
    """The least T̃ over all configurations, where they can be listed, has a median above 0.1. So has, at N = 300,000,
    the T̃ of one configuration, which is at least that minimum.
    """
    for n, values in draws.items():
        label = f"median for one configuration at N = {n:,}" if n == _LARGE_N else f"median at N = {n}"
        yield at_least(label, quantile(values, 0.5, alpha / len(draws)), _C0)
    medians = {n: quantile(values, 0.5, PLOT_BAND_ALPHA) for n, values in draws.items() if n != _LARGE_N}
    measured_series = build_band_series("measured", "N", "median of the least T̃", medians)
    yield measured_series
    yield build_bound_series(measured_series, "criterion", _C0, "above")


check_hessian_positivity.add_variant(
    ".clique",
    kind="control",
    title="On a clique the fields vary too little",
    statement="The same criterion, at the same sizes, on the graphs that refute the theorem as printed.",
    hypotheses=CLIQUE_HYPOTHESES,
    related=["glass.hessian-positivity.as-printed"],
    simulate=partial(_plan_weighted_variance_simulations, build_clique_graph, compute_clique_size(_LARGE_N)),
)


@claim(
    "glass.hessian-positivity.as-printed",
    kind="erratum",
    grade="misprint",
    title="It cites only half of Assumption 1.3",
    **build_citation("Theorem 1.6, as printed"),
    hypotheses=_PART_I_HYPOTHESES,
    maths=_THEOREM_1_6_MATHS,
    repair="Cite part (ii) of Assumption 1.3, which Lemma 5.2 needs. If only n of the N fields can differ from zero, "
    "T̃ is at most 2(n/N)·sup m²·sech²(βm + h), for every configuration and every disorder.",
    effect="Theorem 1.8 assumes both parts, so it is not affected.",
)
def check_hessian_positivity_as_printed() -> Iterator[Evidence]:
    """The least T̃ stays above a constant on any graphs with d ≫ log N."""
    yield from generate_clique_evidence()
    fields = np.linspace(0, 10, 100_001)
    max_term = (fields**2 * sech2(fields)).max()
    yield from check_bounded_away_from_zero("T̃", CLIQUE_SIZES, 2 * CLIQUE_SIZES**-0.25 * max_term)


_C1 = 0.16


def _compute_union_bound(n: int) -> float:
    return float(2 ** (n - 1) * chdtr(n - 1, _C1 * n * (n - 1) / (2 * n - 4)))


def _plan_min_variance_simulations(settings: Settings) -> dict[int, Simulation]:
    sizes = settings.select_by_profile((8, 10), (8, 10, 12), (8, 10, 12, 14))
    # The true probability is at most 65% of the union bound at these sizes.
    replicate_counts = {
        n: compute_replicate_count(
            1 - _compute_union_bound(n),
            true_probability=1 - 0.65 * _compute_union_bound(n),
            alpha=settings.alpha / len(sizes),
        )
        for n in sizes
    }
    return {
        n: _build_enumeration_simulation(families.complete, n, _compute_min_variance, replicate_count)
        for n, replicate_count in replicate_counts.items()
    }


@claim(
    "glass.field-variance-positivity",
    title="The fields are seldom nearly equal",
    **build_citation("Proposition 5.5, with d_max ≤ Cd"),
    hypotheses="Gaussian SK and c = 0.16. For each configuration, T_N is a multiple of a χ² variable.",
    maths=r"P\left(\min_\sigma T_N \le c\right) \le 2^{N-1}\,P\left(\chi^2_{N-1} \le \frac{cN(N-1)}{2N-4}\right)",
    simulate=_plan_min_variance_simulations,
)
def check_field_variance_positivity(draws: Mapping[int, Array], alpha: float) -> Iterator[Evidence]:
    """The chance that some configuration has nearly equal fields is below a union bound that falls exponentially."""
    for n, minima in draws.items():
        yield at_most(f"probability at N = {n}", proportion(minima <= _C1, alpha / len(draws)), _compute_union_bound(n))


def check_clique_small_ball_decay(radius: float) -> Iterator[Evidence]:
    """Check that P(‖m‖² ≤ `radius`·N) for one configuration decays exponentially in N, which fails on a clique.

    On a clique of n vertices the covariance of m is at most 2N/n in every direction, so that probability is at least
    P(χ²_n ≤ radius·n/2). The first term of its power series is a lower bound whose logarithm can be computed.
    """
    yield from generate_clique_evidence()
    gamma_shape = CLIQUE_SIZES**0.75 / 2
    x = radius * gamma_shape / 2
    log_probability = gamma_shape * np.log(x) - x - gammaln(gamma_shape + 1)
    yield from check_bounded_away_from_zero("−log(probability)/N", CLIQUE_SIZES, -log_probability / CLIQUE_SIZES)


@claim(
    "glass.field-variance-positivity.as-printed",
    kind="erratum",
    grade="needs a hypothesis",
    title="The exponential rate needs d_max ≤ Cd",
    **build_citation("Proposition 5.5, as printed"),
    hypotheses=_PART_I_HYPOTHESES,
    maths=r"P\left(\min_\sigma T_N \le c_1\right) \le Ke^{-cN}",
    related=["glass.hessian-positivity.as-printed"],
    repair="Add part (ii) of Assumption 1.3. The proposition takes its conditions from Theorem 1.6, and with them that "
    "theorem's misprint. On a clique of n vertices all the fields are small with a chance of e^(−O(n)).",
    effect="Theorem 1.8 assumes both parts, so it is not affected.",
)
def check_field_variance_positivity_as_printed() -> Iterator[Evidence]:
    """On any graphs with d ≫ log N, the chance that some configuration has T_N ≤ c₁ falls exponentially in N."""
    # T_N is at most 2‖m‖²/N. A smaller c₁ would change the constant, and not the exponent.
    yield from check_clique_small_ball_decay(radius=_C1 / 2)


@claim(
    "glass.truncated-field-variance",
    title="Small fields carry half of T̃",
    **build_citation("Lemma 2.8"),
    hypotheses=f"{ANY_J_HYPOTHESES} T̃ ≥ c > 0, and M = (|h| + arcosh(2‖J‖/√c))/β.",
    maths=r"\frac{1}{N^2}\sum_{i, j \in I_M}(m_i - m_j)^2 \ge \frac c2",
    why_weak="The lemma gives away half of T̃ to large fields, which carry next to none of it.",
    over=build_any_j_cases(),
)
def check_truncated_field_variance(case: Case) -> Iterator[Evidence]:
    """Half of T̃ already comes from pairs whose fields are at most M in size."""
    weighted_variance = compute_field_dispersion(case.fields, sech2(case.theta))
    has_variance = weighted_variance > 1e-9
    if has_variance.any():
        fields, c = case.fields[has_variance], weighted_variance[has_variance]
        max_field = (abs(case.h) + np.arccosh(2 * case.model.operator_norm / np.sqrt(c))) / case.beta
        yield at_least(
            "spread of the small fields", compute_field_dispersion(fields, np.abs(fields) <= max_field[:, None]), c / 2
        )


@claim(
    "glass.sphere-degeneracy",
    title="On the sphere, the fields can all be equal",
    **build_citation("Remark 1.7, repaired"),
    hypotheses="Any symmetric J. If it is singular, a vector of its kernel serves.",
    maths=r"\sigma^* = \gamma J^{-1}1,\quad "
    r"\gamma = \sqrt N/\|J^{-1}1\| \Rightarrow \|\sigma^*\|^2 = N,\ T_N(\sigma^*) = 0",
    over=build_any_j_cases(),
)
def check_sphere_degeneracy(case: Case) -> Iterator[Evidence]:
    """On the sphere, unlike the cube, some point has all its fields equal."""
    J = case.model.dense
    eigenvalues, eigenvectors = np.linalg.eigh(J)
    is_singular = np.abs(eigenvalues).min() < 1e-9
    direction = eigenvectors[:, np.abs(eigenvalues).argmin()] if is_singular else np.linalg.solve(J, np.ones(case.n))
    point = math.sqrt(case.n) / np.linalg.norm(direction) * direction
    yield equal("squared norm", point @ point, case.n)
    yield equal("T", compute_field_dispersion(J @ point), 0)


@claim(
    "glass.sphere-degeneracy.as-printed",
    kind="erratum",
    grade="misprint",
    title="γ is inverted",
    **build_citation("Remark 1.7, as printed"),
    maths=r"\gamma = N^{-1/2}\|J^{-1}1\| \Rightarrow \|\gamma J^{-1}1\|^2 = N",
    repair="Invert γ: it should be √N/‖J⁻¹1‖.",
    effect=NO_EFFECT_NOTE,
)
def check_sphere_degeneracy_as_printed() -> Iterator[Evidence]:
    """With γ = ‖J⁻¹1‖/√N, the point γ·J⁻¹1 lies on the sphere."""
    model = build_two_spin_case(coupling=2.0).model
    yield Witness(model)
    direction = np.linalg.solve(model.dense, np.ones(model.n))
    point = np.linalg.norm(direction) / math.sqrt(model.n) * direction
    yield equal("squared norm", point @ point, model.n)


@claim(
    "glass.bounded-fields",
    title="Half of the fields are bounded",
    **build_citation("Proposition 5.8, in a finite form"),
    hypotheses=f"{ANY_J_HYPOTHESES} T is any set of vertices, and M = ‖J‖·√(2N/|T|).",
    maths=r"\min_\sigma |\{i \in T : |m_i(\sigma)| \le M\}| \ge |T|/2",
    over=build_any_j_cases(),
)
def check_bounded_fields(case: Case) -> Iterator[Evidence]:
    """In every configuration, at least half the fields of T are at most M in size."""
    # case.sample is used only to select the subset T.
    subset_mask = case.sample > 0
    if subset_size := np.count_nonzero(subset_mask):
        max_field = case.model.operator_norm * math.sqrt(2 * case.n / subset_size)
        yield at_least(
            "bounded fields",
            np.count_nonzero(np.abs(case.fields[:, subset_mask]) <= max_field, axis=1),
            subset_size / 2,
        )

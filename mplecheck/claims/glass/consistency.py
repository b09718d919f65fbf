"""Theorems 1.1 and 1.8 on exact samples, their examples, and their controls."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
from scipy.special import gammaln, softmax

from mplecheck import estimation
from mplecheck.checks import Evidence, Settings, Witness, at_least, at_most, equal
from mplecheck.checks.rates import RATE_CRITERION_TEXT
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.criteria import (
    build_coverage_planner,
    build_rate_planner,
    check_consistency,
    check_inverse_hessian_coverage,
    check_score_coverage,
    compute_replicate_count,
    plan_rate_simulations,
)
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import (
    ASSUMPTION_1_3,
    BETA,
    STRIP_HYPOTHESES,
    H,
    build_citation,
    build_joint_experiment,
    build_normalized_model,
    build_strip,
)
from mplecheck.estimation.curvature import compute_field_dispersion
from mplecheck.model import Array, Model, families
from mplecheck.sampling import plant_sk_fields
from mplecheck.simulation import (
    DetailLevel,
    FixedInstanceSource,
    ParameterOutcomes,
    PlantedSource,
    Replicates,
    Simulation,
    build_planted_sk_simulation,
    compute_batch_size,
    split_into_chunks,
)
from mplecheck.stats import quantile

_RATE_MATHS = r"\|(\hat\beta - \beta_0, \hat h - h_0)\|_2 = O_p(N^{-1/2})"
_THEOREM_1_1_HYPOTHESES = "‖J‖ is bounded and T̃ is bounded below."

_Planner = Callable[[Settings], dict[int, Simulation]]
_FieldSampler = Callable[[int, int, np.random.Generator], tuple[Array, Array]]


def _build_planted_sk_planner(beta: float, h: float, min_n_by_profile: tuple[int, int, int]) -> _Planner:
    build_simulation = partial(build_planted_sk_simulation, beta, h)
    return lambda settings: plan_rate_simulations(
        build_simulation, settings.select_by_profile(*min_n_by_profile), settings, is_main_theorem=True
    )


def _build_field_planner(draw_spins_and_fields: _FieldSampler, beta: float, h: float, min_n: int) -> _Planner:
    """Return a planner for dense instances whose spins and local fields can be drawn without forming J."""

    def fit_replicates(n: int, rng: np.random.Generator, replicate_count: int) -> Replicates:
        chunks = []
        for sample_count in split_into_chunks(replicate_count, n):
            fits = estimation.fit_fields(*draw_spins_and_fields(n, sample_count, rng))
            outcomes = {"beta": ParameterOutcomes(fits.beta - beta), "h": ParameterOutcomes(fits.h - h)}
            chunks.append(Replicates(sample_count, outcomes, frozen=np.zeros(sample_count)))
        return Replicates.join(chunks)

    def build_simulation(n: int, replicate_count: int) -> Simulation:
        return Simulation(partial(fit_replicates, n), replicate_count, compute_batch_size(n), join=Replicates.join)

    return partial(plan_rate_simulations, build_simulation, min_n)


def _draw_bipartite_ferromagnet(n: int, sample_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw exactly from J = A/d on the complete bipartite graph, by sampling each partition's count of +1 spins."""
    partition_size = n // 2
    plus_counts = np.arange(partition_size + 1)
    means = 2 * plus_counts / partition_size - 1
    partition_log_weights = (
        H * partition_size * means - gammaln(plus_counts + 1) - gammaln(partition_size - plus_counts + 1)
    )
    probabilities = softmax(
        partition_log_weights[:, None] + partition_log_weights + BETA * partition_size * np.outer(means, means)
    )
    flat_indices = rng.choice(probabilities.size, sample_count, p=probabilities.ravel())
    sampled_plus_counts = np.column_stack(np.unravel_index(flat_indices, probabilities.shape))
    spins = np.where(np.arange(partition_size) < sampled_plus_counts[:, :, None], 1, -1).reshape(sample_count, n)
    # A spin's local field is the mean spin of the other partition.
    return spins, means[sampled_plus_counts[:, ::-1]].repeat(partition_size, axis=1)


mple_consistency = claim(
    "glass.mple-consistency",
    title="One sample gives (β, h) to within order 1/√N",
    statement=f"From one sample, the joint MPLE of (β, h) exists and has an error of order 1/√N. {RATE_CRITERION_TEXT}",
    **build_citation("Theorem 1.1"),
    headline="Consistency",
    hypotheses=f"{_THEOREM_1_1_HYPOTHESES} Exact samples of planted SK at (β, h) = (0.5, 0.3); "
    "the theorem allows any J.",
    maths=_RATE_MATHS,
    related=["glass.four-signs-from-balance.as-printed", "glass.joint-consistency"],
    simulate=_build_planted_sk_planner(BETA, H, (200, 500, 10_000)),
)(check_consistency)
mple_consistency.add_variant(
    "[low temperature]",
    title="The same rate at low temperature",
    hypotheses=f"{_THEOREM_1_1_HYPOTHESES} Exact samples of planted SK at (β, h) = (1.5, 0.5).",
    simulate=_build_planted_sk_planner(1.5, 0.5, (200, 500, 5000)),
)
mple_consistency.add_variant(
    "[strip]",
    title="The same rate on a sparse spin glass",
    hypotheses=f"{_THEOREM_1_1_HYPOTHESES} {STRIP_HYPOTHESES}",
    simulate=build_rate_planner(
        lambda n: build_joint_experiment(FixedInstanceSource(build_strip, n)), (150, 450, 6000), is_main_theorem=True
    ),
)
mple_consistency.add_variant(
    ".dense-ferromagnet",
    kind="control",
    title="Where the fields hardly vary, the error does not fall",
    statement=f"The same criterion where the fields hardly vary, so that T̃ tends to 0. {RATE_CRITERION_TEXT}",
    hypotheses="Exact samples at (β, h) = (0.5, 0.3) with J = A/d on the complete bipartite graph.",
    simulate=_build_field_planner(_draw_bipartite_ferromagnet, BETA, H, min_n=40),
)

_CONTIGUOUS_BETA = 0.7


def _draw_vanishing_disorder(n: int, sample_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw with disorder of variance 100/n, which equals unit variance with β scaled by the standard deviation."""
    standard_deviation = math.sqrt(100 / n)
    spins, fields = plant_sk_fields(n, _CONTIGUOUS_BETA * standard_deviation, 0.0, sample_count, rng)
    return spins, standard_deviation * fields


joint_consistency = claim(
    "glass.joint-consistency",
    title="The rate for centred disorder",
    statement=f"For independent centred disorder, the joint MPLE has an error of order 1/√N. {RATE_CRITERION_TEXT}",
    **build_citation("Theorem 1.8, for unit variance"),
    hypotheses=f"{ASSUMPTION_1_3} Exact samples of large SK are out of reach, so planted SK at (β, h) = (0.7, 0) "
    "stands in: for h = 0 and β < 1 the two ensembles are contiguous.",
    maths=_RATE_MATHS,
    simulate=_build_planted_sk_planner(_CONTIGUOUS_BETA, 0.0, (200, 500, 10_000)),
)(check_consistency)
joint_consistency.add_variant(
    "[diluted]",
    title="The rate for diluted disorder, when hot",
    hypotheses=f"{ASSUMPTION_1_3} One draw of centred ±1 disorder on G(N, log²N/N) at (β, h) = (0.08, 0.3), hot "
    "enough for exact samples by coupling from the past.",
    simulate=build_rate_planner(
        lambda n: build_joint_experiment(FixedInstanceSource(partial(families.diluted_sk, disorder="signs"), n), 0.08),
        (30, 60, 300),
        cost=20,
    ),
)
joint_consistency.add_variant(
    ".fading-disorder",
    kind="control",
    title="Where the disorder fades, the error does not fall",
    statement=f"The same criterion where the variance of the disorder tends to 0. {RATE_CRITERION_TEXT}",
    hypotheses="Planted SK at (β, h) = (0.7, 0), with disorder of variance 100/N.",
    related=["glass.joint-consistency.as-printed"],
    simulate=_build_field_planner(_draw_vanishing_disorder, _CONTIGUOUS_BETA, 0.0, min_n=100),
)


@claim(
    "glass.joint-consistency.as-printed",
    kind="erratum",
    grade="needs a hypothesis",
    title="The disorder needs a variance",
    **build_citation("Theorem 1.8, as printed"),
    hypotheses="Subgaussian disorder, and both parts of Assumption 1.3.",
    maths=_RATE_MATHS,
    repair="Ask that the disorder have variance 1, as (11) does. G = 0 is subgaussian; the proof goes through "
    "Theorem 1.6, which assumes (11).",
    effect="With that hypothesis, which the paper's examples meet, Theorem 1.8 stands.",
)
def check_joint_consistency_as_printed() -> Iterator[Evidence]:
    """For any subgaussian disorder, the joint MPLE exists with a probability that tends to one."""
    yield Witness({"graph": "complete, on any number of vertices", "disorder": "g = 0", "beta": BETA, "h": H})
    for n in (4, 8, 12):
        case = Case(Model(families.empty(n)), BETA, H)
        exists = estimation.fit_each(case.model, case.states).exists
        yield at_least(f"P(the MPLE exists) at N = {n}", case.mean(exists), 0.5)
    yield "Every field is zero, so the same holds at every N."


def _draw_degree_ratios(n: int, rng: np.random.Generator, replicate_count: int) -> dict[str, Array]:
    expected_degree = math.log(n) ** 2
    graphs = (families.erdos_renyi(n, expected_degree / n, rng=rng) for _ in range(replicate_count))
    degrees = np.array([np.diff(graph.indptr) for graph in graphs])
    return {"d_max/d": degrees.max(axis=1) / degrees.mean(axis=1), "d/log²N": degrees.mean(axis=1) / expected_degree}


def _plan_diluted_graph_simulations(settings: Settings) -> dict[int, Simulation]:
    replicate_count = compute_replicate_count(0.9, true_probability=0.9995, alpha=settings.alpha / 4)
    return {
        n: Simulation(partial(_draw_degree_ratios, n), replicate_count)
        for n in (200, settings.select_by_profile(400, 800, 3200))
    }


@claim(
    "glass.sk-and-diluted-examples",
    title="SK and diluted SK meet Assumption 1.3",
    **build_citation("Example 1.9"),
    hypotheses="The complete graph, and G(N, p) with Np = log²N.",
    maths=r"d \gg \log N,\quad d_{\max} \le Cd",
    simulate=_plan_diluted_graph_simulations,
)
def check_sk_and_diluted_examples(draws: Mapping[int, Mapping[str, Array]], alpha: float) -> Iterator[Evidence]:
    """Both graphs meet Assumption 1.3: nine times in ten d is at least 0.9·log²N, and as often d_max is at most 2d."""
    alpha_per_test = alpha / (2 * len(draws))
    for n, ratios in draws.items():
        sk_model = Model(families.complete(n))
        yield equal(f"SK: d_max/d at N = {n}", sk_model.max_degree / sk_model.degrees.mean(), 1)
        yield at_most(
            f"diluted: 0.9 quantile of d_max/d at N = {n}", quantile(ratios["d_max/d"], 0.9, alpha_per_test), 2
        )
        yield at_least(
            f"diluted: 0.1 quantile of d/log²N at N = {n}", quantile(ratios["d/log²N"], 0.1, alpha_per_test), 0.9
        )


@claim(
    "glass.curie-weiss-degeneracy",
    title="Curie–Weiss has no joint estimate",
    **build_citation("Remark 1.1"),
    hypotheses="J_ij = 1/N at (β, h) = (0.5, 0.3): every configuration, for N from 2 to 12.",
    maths=r"T_N = 2(1 - \bar\sigma^2)/N^2 \to 0",
    each=lambda: [Case(Model(families.curie_weiss(n)), BETA, H) for n in range(2, 13)],
)
def check_curie_weiss_degeneracy(case: Case) -> Iterator[Evidence]:
    """Curie–Weiss has a bounded ‖J‖ and a free energy that is not flat, yet no configuration has a joint MPLE."""
    yield at_most("‖J‖", case.model.operator_norm, 1)
    yield at_least("free-energy gap", case.law.log_z / case.n - math.log(2 * math.cosh(case.h)), 0.02)
    yield equal("T", compute_field_dispersion(case.fields), 2 * (1 - case.states.mean(axis=1) ** 2) / case.n**2)
    yield equal("configurations with an MPLE", estimation.fit_each(case.model, case.states).exists.sum(), 0)


def _build_sk_template(n: int) -> Model:
    return build_normalized_model(families.complete(n))


interval_coverage = claim(
    "glass.interval-coverage",
    title="95% intervals cover β and h",
    statement="At N = 600, nominal 95% score intervals cover β, and h, between 93% and 97% of the time.",
    **build_citation("Beyond Theorem 1.1 (model-derived)"),
    hypotheses=STRIP_HYPOTHESES,
    maths=r"0.93 \le P(\text{the interval holds the truth})",
    simulate=build_coverage_planner(
        build_joint_experiment(FixedInstanceSource(build_strip, 600), detail=DetailLevel.COVERAGE),
        shared_key="strip coverage",
    ),
)(check_score_coverage)
interval_coverage.add_variant(
    "[SK]",
    title="95% intervals cover β and h in SK",
    statement="At N = 200, nominal 95% score intervals cover β, and h, between 93% and 98% of the time. On a dense "
    "graph of this size the floor under their variance makes those for β a little too wide: they cover about 96%.",
    function=partial(check_score_coverage, max_coverage=0.98),
    hypotheses="Exact samples of planted Gaussian SK at (β, h) = (0.8, 0.3).",
    simulate=build_coverage_planner(
        build_joint_experiment(PlantedSource(_build_sk_template, 200, "gaussian"), 0.8, detail=DetailLevel.COVERAGE),
        shared_key="SK coverage",
        cost=40,
    ),
    profiles=["standard", "deep"],
)
interval_coverage.add_variant(
    ".inverse-hessian",
    kind="control",
    title="Intervals from the inverse Hessian are too narrow",
    place="Control for the intervals",
    statement="The same criterion for intervals from the inverse Hessian, which treat the spins as independent.",
    maths=r"\operatorname{Cov}(\hat\beta, \hat h) \approx H^{-1}",
    function=check_inverse_hessian_coverage,
)

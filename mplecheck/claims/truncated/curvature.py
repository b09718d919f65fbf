"""Lower bounds on φ₂: Lemmas 3.3, 3.6 and 3.7."""

import math
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
from scipy.sparse.csgraph import shortest_path

from mplecheck import estimation
from mplecheck.checks import Evidence, Series, Settings, VerdictEvidence, Witness, at_least, at_most, premise
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series, build_bound_series
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.criteria import ReplicatesBySize, compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import (
    ASSUMPTION_1,
    BLOCKS_HYPOTHESES,
    CONDITION_F,
    NO_EFFECT_NOTE,
    THEOREM_2,
    ConditionF,
    build_assumption_1_cases,
    build_beta_experiment,
    build_block_cycle,
    build_citation,
    build_condition_f_cases,
    build_membership_matrix,
    compute_beta_bound,
    plan_derivative_simulations,
)
from mplecheck.estimation.pseudolikelihood import sech2
from mplecheck.model import MAX_SPIN_COUNT, Array, Formula, Model, can_flip, compute_local_fields, families
from mplecheck.simulation import Columns, DetailLevel, Experiment, FixedInstanceSource, Simulation
from mplecheck.stats import quantile
from mplecheck.thresholds import (
    compute_condition_f_max_q,
    compute_max_spin_probability,
    compute_theorem_2_width,
    compute_uninformative_bound,
)

_ZERO_TOLERANCE = 1e-9
_UNINFORMATIVE_SPIN_NOTE = "A spin is idle if it is frozen or its field is zero."


def _compute_printed_lower_bound(degree: int, k: float, d: int, beta_bound: float) -> float:
    """Return the lower bound on φ₂/n that Lemma 3.3 states."""
    return math.exp(-beta_bound) / (degree**3 * (8 * k * d) ** 2)


def _is_uninformative(fields: Array, flippable: Array) -> Array:
    return np.asarray((np.abs(fields) < _ZERO_TOLERANCE) | ~flippable)


@claim(
    "truncated.curvature-tail",
    title="Curvature comes from the spins that are not idle",
    **build_citation("Lemma 3.3, repaired: step 1"),
    hypotheses=f"{ASSUMPTION_1} {_UNINFORMATIVE_SPIN_NOTE}",
    maths=r"\phi_2 \ge \frac{\operatorname{sech}^2 B}{\Delta^2}\,|\{i : m_i \ne 0,\ e_i = 1\}|",
    related=["truncated.idle-spins"],
    over=build_assumption_1_cases(),
)
def check_curvature_tail(case: Case) -> Iterator[Evidence]:
    """On every sample, φ₂ is at least sech²B/Δ² times the number of spins that are not idle."""
    informative_counts = np.count_nonzero(~_is_uninformative(case.fields, case.flippable), axis=1)
    yield at_least(
        "φ₂", case.hessian[:, 0, 0], sech2(compute_beta_bound(case)) * informative_counts / case.model.max_degree**2
    )


def _generate_cycle_cases() -> Iterator[Case]:
    """Yield cycles long enough to contain distant spins. On a cycle, P(local field = 0) is about 1/2."""
    for k, beta in product((5, 6), (-0.05, 0.0, 0.05)):
        yield Case(Model(families.ring(2 * k) / 2, families.banded_cnf(2 * k, k, stride=k, monotone=True)), beta)


def _generate_distant_pairs(model: Model) -> Iterator[tuple[int, int]]:
    """Yield pairs of spins whose sets of graph neighbours and clause neighbours are disjoint.

    These sets determine whether a spin is uninformative, which means that it is frozen or has zero local field.
    """
    dependency_matrix = (model.dense != 0) | (build_membership_matrix(model).T @ build_membership_matrix(model))
    distances = shortest_path(model.couplings != 0)
    for i, j in combinations(range(model.n), 2):
        if distances[i, j] >= 3 and not (dependency_matrix[i] & dependency_matrix[j]).any():
            yield i, j


@claim(
    "truncated.idle-spins",
    title="Spins are seldom idle, and distant ones seldom together",
    **build_citation("Lemma 3.3, repaired: step 2"),
    hypotheses=f"{CONDITION_F} {_UNINFORMATIVE_SPIN_NOTE}",
    maths=r"P(i_1, \dots, i_r \text{ idle}) \le \rho^r,\quad \rho = q\gamma + d(q\gamma)^{k-1}",
    over=build_condition_f_cases(),
    each=_generate_cycle_cases,
)
def check_uninformative_probability(case: Case) -> Iterator[Evidence]:
    """One spin is idle with probability at most ρ, and two that are far apart with probability at most ρ²."""
    if (condition := ConditionF.from_case(case)) is None:
        return
    rho = compute_uninformative_bound(condition.q, condition.k, condition.d)
    yield premise(at_most("ρ", rho, 1))
    is_uninformative = _is_uninformative(case.fields, case.flippable)
    yield at_most("P(idle)", case.mean(is_uninformative), rho)
    if distant_pairs := list(_generate_distant_pairs(case.model)):
        yield at_most(
            "P(both idle)",
            [case.mean(is_uninformative[:, i] & is_uninformative[:, j]) for i, j in distant_pairs],
            rho**2,
        )


_K, _D, _BETA = 8, 1, 0.1
_QUANTILE_LEVEL = 0.9


def _build_condition_f_cycle(n: int) -> Model:
    return Model(families.ring(n) / 2, families.banded_cnf(n, _K, stride=_K, monotone=True))


def _measure_uninformative_fraction(_: Experiment, model: Model, spins: Array) -> Columns:
    return {"idle": _is_uninformative(compute_local_fields(model, spins), can_flip(model, spins)).mean(axis=1)}


def _plan_uninformative_fraction_simulations(settings: Settings) -> dict[int, Simulation]:
    sizes = [4000, 16_000, 64_000][: settings.select_by_profile(2, 3, 3)]
    replicate_count = compute_replicate_count(_QUANTILE_LEVEL, true_probability=1.0, alpha=settings.alpha / len(sizes))
    return {
        n: build_beta_experiment(
            FixedInstanceSource(_build_condition_f_cycle, n),
            _BETA,
            DetailLevel.NOTHING,
            [_measure_uninformative_fraction],
        ).to_simulation(replicate_count)
        for n in sizes
    }


@claim(
    "truncated.curvature-tail[large-n]",
    title="A fixed share of the spins is not idle",
    **build_citation("Lemma 3.3, repaired: step 3"),
    hypotheses=f"{CONDITION_F} {_UNINFORMATIVE_SPIN_NOTE} Exact samples at β = 0.1 from a cycle with "
    "disjoint monotone 8-clauses.",
    maths=r"P\left(\frac{\#\text{idle}}{n} \ge \frac{1 + \rho}{2}\right) \le e^{-(1 - \rho)^2 n/(2\chi)},\quad "
    r"\chi = (kd)^2 + (\Delta + 1)kd + \Delta^2 + 1",
    related=["truncated.idle-spins", "truncated.curvature-tail.as-printed"],
    simulate=_plan_uninformative_fraction_simulations,
)
def check_uninformative_fraction_at_large_n(draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    """The share of idle spins is below (1 + ρ)/2, but for a chance that falls exponentially in n. So φ₂ is of order
    n/Δ², whatever k and d are.
    """
    q, degree = compute_max_spin_probability(_BETA), 2
    yield premise(at_most("q", q, compute_condition_f_max_q(_K, _D)))
    rho = compute_uninformative_bound(q, _K, _D)
    colour_count = (_K * _D) ** 2 + (degree + 1) * _K * _D + degree**2 + 1
    failure_probability = math.exp(-((1 - rho) ** 2) * min(draws) / (2 * colour_count))
    yield premise(at_most("the lemma's chance of failure", failure_probability, 1 - _QUANTILE_LEVEL))
    for n, replicates in draws.items():
        upper_quantile = quantile(replicates.measured["idle"], _QUANTILE_LEVEL, alpha / len(draws))
        yield at_most(f"{_QUANTILE_LEVEL} quantile of the idle share at n = {n:,}", upper_quantile, (1 + rho) / 2)


def _generate_theorem_2_constants() -> Iterator[dict[str, float]]:
    for degree, d, beta_bound in product((2, 3, 5, 10), (1, 2, 10, 1000), (0.001, 0.1, 1.0, 3.0)):
        yield {"Δ": degree, "d": d, "B": beta_bound, "k": compute_theorem_2_width(degree, d, beta_bound)}


@claim(
    "truncated.threshold-implies-repairs",
    title="Theorem 2's widths are enough for the repaired lemmas",
    **build_citation("Lemmas 3.2 and 3.3, repaired"),
    hypotheses=f"{THEOREM_2} Tried at the smallest such k, for Δ up to 10, d up to 1,000 and B up to 3.",
    maths=r"k \ge k_F,\quad \frac{(1 - \rho)\operatorname{sech}^2 B}{2\Delta^2} \ge \frac{e^{-B}}{\Delta^3 (8kd)^2}",
    related=["truncated.curvature-tail.as-printed", "truncated.score-second-moment[condition F]"],
    why_weak="That is the finding: the theorem asks for far wider clauses than the repaired lemmas need.",
    each=_generate_theorem_2_constants,
)
def check_threshold_implies_repairs(constants: dict[str, float]) -> Iterator[Evidence]:
    """Theorem 2's hypothesis implies condition F, and the repaired floor on φ₂/n is then above the printed one."""
    degree, d, k, beta_bound = int(constants["Δ"]), int(constants["d"]), int(constants["k"]), constants["B"]
    q = compute_max_spin_probability(beta_bound)
    # Both probabilities are near 1 when B is large, so their logarithms are compared to resolve the margin.
    yield at_least("−log q", -math.log(q), -math.log(compute_condition_f_max_q(k, d)), tolerance=0)
    repaired_bound = (1 - compute_uninformative_bound(q, k, d)) * sech2(beta_bound) / (2 * degree**2)
    yield at_least(
        "repaired floor over the printed one",
        repaired_bound / _compute_printed_lower_bound(degree, k, d, beta_bound),
        1,
    )


@claim(
    "truncated.curvature-quantiles",
    kind="measurement",
    title="Is φ₂ of order n under narrow clauses?",
    **build_citation("Beyond Lemma 3.3"),
    hypotheses=BLOCKS_HYPOTHESES,
    related=["truncated.curvature-tail"],
    why_weak="The printed floor carries a factor (8kd)² that the repaired lemma does without.",
    simulate=plan_derivative_simulations,
)
def check_curvature_quantiles(draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    """Low quantiles of φ₂/n, far outside the lemma's clause widths. Is the lowest tenth above e^(−B)/(Δ³(8kd)²)?"""
    model = build_block_cycle(min(draws))
    printed_bound = _compute_printed_lower_bound(
        model.max_degree, model.formula.max_width, model.formula.degree, beta_bound=0.1
    )
    curvatures = {n: replicates.measured["curvature"] for n, replicates in draws.items()}
    for n, values in curvatures.items():
        yield at_least(f"0.1 quantile at n = {n:,}", quantile(values, 0.1, alpha / len(draws)), printed_bound)
    for level in (0.02, 0.1, 0.5):
        quantiles = {n: quantile(values, level, PLOT_BAND_ALPHA) for n, values in curvatures.items()}
        series = build_band_series(f"{level} quantile", "n", "φ₂/n", quantiles, "x")
        yield series
    yield build_bound_series(series, "printed floor", printed_bound, "above")


@claim(
    "truncated.curvature-tail.as-printed",
    kind="erratum",
    grade="gap in the proof",
    expected="vacuous",
    title="Not known to be false, but its proof has gaps",
    **build_citation("Lemma 3.3, as printed"),
    hypotheses=THEOREM_2,
    maths=r"P\left(\phi_2 \ge \frac{n e^{-B}}{\Delta^3 (8kd)^2}\right) \ge 1 - \frac{24 + 8B}{n^{0.1}}",
    repair="The printed proof bounds Σ e_i·m_i², which lacks the factor sech²B of φ₂, and its variance step overlooks, "
    "as Appendix D does, that a flip changes which spins are flippable. Another proof gives more: under condition F, "
    "φ₂ ≥ n·(1 − ρ)·sech²B/(2Δ²), but for a chance that falls exponentially in n/(kd)².",
    effect="For fixed k, d, Δ and B the printed lemma follows once n is large, which is all that Theorem 2 uses. "
    "Its printed probability remains open where kd grows like √n or faster.",
)
def check_curvature_tail_as_printed() -> Iterator[Evidence]:
    """φ₂ is of order n with probability at least 1 − (24 + 8B)/n^0.1."""
    beta_bounds = [0.0, 0.1, 0.5, 1.0, 2.0]
    min_nonvacuous_sizes = [(24 + 8 * beta_bound) ** 10 for beta_bound in beta_bounds]
    yield {"n from which the probability is positive": min(min_nonvacuous_sizes)}
    yield {"n from which it is 0.99 at B = 1": (100 * (24 + 8)) ** 10.0}
    yield Witness({"B": beta_bounds, "n from which the probability is positive": min_nonvacuous_sizes})
    yield Series(name="Lemma 3.3", x_label="B", y_label="n needed", x=beta_bounds, y=min_nonvacuous_sizes, log="y")
    if min(min_nonvacuous_sizes) < MAX_SPIN_COUNT:
        yield VerdictEvidence(
            "inconclusive", "The bound is positive at sizes that can be run, and was not tested there."
        )
    else:
        yield VerdictEvidence(
            "vacuous", f"The probability is negative for every B until n exceeds {min(min_nonvacuous_sizes):.2g}."
        )
        yield "A bound that starts late is no error; it only means that no run can test it."


def _compute_conditional_mean_square(case: Case) -> Array:
    """Return E[m_i² | all spins except j], indexed by state, i and j."""
    no_flip_probability = case.conditional[:, None, :]
    current_fields = case.fields[:, :, None]
    flipped_fields = current_fields - 2 * case.model.dense * case.states[:, None, :]
    return np.asarray(no_flip_probability * current_fields**2 + (1 - no_flip_probability) * flipped_fields**2)


@claim(
    "truncated.field-conditional",
    title="A flippable neighbour keeps a field away from zero",
    **build_citation("Lemma 3.6, repaired"),
    hypotheses=ASSUMPTION_1,
    maths=r"E[m_i^2 \mid s_{-j}] \ge e_j J_{ij}^2 \operatorname{sech}^2 \beta m_j",
    over=build_assumption_1_cases(),
)
def check_field_conditional(case: Case) -> Iterator[Evidence]:
    """Given every spin but j, the mean square of a field is at least the variance that spin j gives it."""
    variances = np.where(case.flippable, sech2(case.theta), 0.0)
    yield at_least(
        "conditional mean square", _compute_conditional_mean_square(case), case.model.dense**2 * variances[:, None, :]
    )


@claim(
    "truncated.field-conditional.as-printed",
    kind="erratum",
    grade="misprint",
    title="The bound lacks the factor J_ij²",
    **build_citation("Lemma 3.6, as printed"),
    hypotheses=ASSUMPTION_1,
    maths=r"E[m_i^2 \mid s_{-j}] \ge \tfrac12 \min_\kappa P(s_j = \kappa)",
    repair="The right side should be e_j·J_ij²·sech²(β·m_j), which is the conditional variance of m_i. The factor "
    "J_ij² is present in the paper's proof.",
    effect=NO_EFFECT_NOTE,
)
def check_field_conditional_as_printed() -> Iterator[Evidence]:
    """Given every spin but j, the mean square of a field is at least half the smaller marginal of spin j."""
    hub_index, leaf_index = 0, 1
    edges = [[hub_index, node_index, 1 / 3] for node_index in (1, 2, 3)]
    star_case = Case(Model.from_data({"n": 4, "edges": edges, "clauses": []}), 0.0)
    yield Witness(star_case.to_data() | {"i": leaf_index, "j": hub_index})
    min_marginal = (1 - abs(star_case.law.magnetization[hub_index])) / 2
    yield at_least(
        "conditional mean square",
        _compute_conditional_mean_square(star_case)[:, leaf_index, hub_index].max(),
        min_marginal / 2,
    )


@claim(
    "truncated.field-sum",
    title="Each edge that can flip adds to the mean curvature",
    **build_citation("Lemma 3.7, replaced by a bound on the mean"),
    hypotheses=ASSUMPTION_1,
    maths=r"E[e_i m_i^2] \ge J_{ij}^2 \operatorname{sech}^2(\beta)\, P(s^i, s^j, s^{ij} \in S)",
    over=build_assumption_1_cases(),
)
def check_field_sum(case: Case) -> Iterator[Evidence]:
    """Each edge whose ends can flip, alone and together, adds a fixed amount to the mean of e_i·m_i²."""
    first_nodes, second_nodes, weights = case.model.edges
    is_jointly_flippable = case.find_flipped_row_indices((1 << first_nodes) | (1 << second_nodes)) >= 0
    flippable_edge_probability = case.mean(
        is_jointly_flippable & case.flippable[:, first_nodes] & case.flippable[:, second_nodes]
    )
    mean_squared_fields = case.mean(np.where(case.flippable, case.fields**2, 0.0))
    yield at_least(
        "E e·m²",
        np.minimum(mean_squared_fields[first_nodes], mean_squared_fields[second_nodes]),
        weights**2 * sech2(case.beta) * flippable_edge_probability,
    )


@claim(
    "truncated.field-sum.as-printed",
    kind="erratum",
    grade="needs a hypothesis",
    title="It fails on a sample in which every spin is frozen",
    **build_citation("Lemma 3.7, as printed"),
    hypotheses=THEOREM_2,
    maths=r"\sum_i E[e_i m_i^2 \mid s_{-h(i)}] \ge \frac{n e^{-B}}{2\Delta^3 (4kd)^2}",
    repair="The left side depends on the sample, and the proof puts the chance that a spin is flippable in place of "
    "the fact. So the lemma needs a sample with enough flippable spins, or must speak of the mean, as "
    "E[e_i·m_i²] ≥ J_ij²·sech²β·P(i and j can flip, alone and together) does.",
    effect="Such samples are very rare at Theorem 2's widths, and the repaired Lemma 3.3 does not use this lemma.",
)
def check_field_sum_as_printed() -> Iterator[Evidence]:
    """On every sample, the conditional means of e_i·m_i² add up to order n."""
    n, degree, beta_bound = 1200, 2, 0.1
    # Clause i has x_i and the negation of every other variable, so in the all-plus sample it freezes spin i.
    signs = np.where(np.eye(n, dtype=bool), 1, -1)
    model = Model(families.ring(n) / degree, Formula(signs * np.arange(1, n + 1)))
    k, d = model.formula.max_width, model.formula.degree
    yield premise(at_least("k", k, compute_theorem_2_width(degree, d, beta_bound)))
    clause_description = "for each i: x_i, or the negation of any other variable"
    yield Witness(
        {
            "graph": "a cycle with couplings 1/2",
            "n": n,
            "clauses": clause_description,
            "sample": "all +1",
            "B": beta_bound,
        }
    )
    spins = np.ones((1, n), np.int8)
    flippable = estimation.flippable(model, spins)
    # If spin h(i) is frozen, it is deterministic given the other spins.
    yield premise(at_most("flippable spins", np.count_nonzero(flippable), 0))
    squared_field_sum = np.sum(compute_local_fields(model, spins) ** 2, where=flippable)
    yield at_least(
        "the sum", squared_field_sum, 2 * n * _compute_printed_lower_bound(degree, k, d, beta_bound), tolerance=0
    )

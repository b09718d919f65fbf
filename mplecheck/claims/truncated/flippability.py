"""Flippability probabilities: Lemma 3.5, Corollary F.1, and a sharper condition for ½-fatness."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mplecheck.checks import Evidence, Series, Settings, at_least, at_most
from mplecheck.checks.rates import build_bound_series
from mplecheck.claims.framework.cases import Case, cases
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import (
    CONDITION_F,
    LARGE_WIDTH_REGIME,
    MIN_WIDTH_REGIME,
    NO_FROZEN_SPINS_NOTE,
    ConditionF,
    Theorem2Regime,
    build_beta_experiment,
    build_citation,
    build_condition_f_cases,
    build_ladder,
    build_membership_matrix,
    build_paired_cycle,
    count_frozen_samples,
    plan_large_width_simulation,
    select_local_maxima,
)
from mplecheck.exact import gibbs
from mplecheck.formatting import format_list
from mplecheck.model import Array, Model
from mplecheck.simulation import Columns, DetailLevel, Experiment, FixedInstanceSource, Replicates, Simulation
from mplecheck.stats import bounded_mean, proportion
from mplecheck.thresholds import compute_frozen_bound, compute_max_spin_probability, compute_q_gamma

_FATNESS_THRESHOLD = 0.5
_BINDING_FORMULA_IDS = ["truncated.fatness-condition", "truncated.fatness-against-k"]
_BINDING_FORMULA_NOTE = f"{NO_FROZEN_SPINS_NOTE} Spins do freeze in {format_list(_BINDING_FORMULA_IDS)}."


def _check_frozen_bounds(case: Case) -> Iterator[Evidence]:
    if condition := ConditionF.from_case(case):
        max_frozen_probability = 1 - case.mean(case.flippable).min()
        yield at_most(
            "P(frozen), sharper bound",
            max_frozen_probability,
            compute_frozen_bound(condition.q, condition.k, condition.d),
        )
        yield at_most("P(frozen)", max_frozen_probability, 1 / (condition.k - 1))


fatness_condition = claim(
    "truncated.fatness-condition",
    title="Every spin can flip at least half of the time",
    statement="Under condition F, which asks far less than the paper's threshold, no spin is frozen more than once "
    "in k − 1. So the law is ½-fat.",
    **build_citation("Corollary F.1, under a weaker condition (model-derived)"),
    headline="½-fatness",
    hypotheses=CONDITION_F,
    maths=r"P(i \text{ frozen}) \le \frac{qb}{1 - (1 - q)b} \le \frac{1}{k - 1},\quad "
    r"b = d(q\gamma)^{k-1},\ \gamma = 1 + d(q\gamma)^k",
    related=["truncated.smallest-fat-k"],
    over=build_condition_f_cases(),
)(_check_frozen_bounds)


def _check_frozen_bound_without_condition_f(case: Case) -> Iterator[Evidence]:
    if len(case.model.formula):
        yield at_most("P(frozen)", 1 - case.mean(case.flippable).min(), 1 / (case.model.formula.min_width - 1))


fatness_condition.add_variant(
    ".without-the-condition",
    kind="control",
    title="Without condition F, spins freeze",
    place="Control for condition F",
    statement="The same bound, 1/(k − 1), where clauses overlap more and fields are stronger than condition F allows.",
    hypotheses="Assumption 1 with 3-clauses, and |β| up to 2.",
    maths=r"P(i \text{ frozen}) \le \frac{1}{k - 1}",
    function=_check_frozen_bound_without_condition_f,
    over=cases(max_n=5, connected=True, weights="paper", k=3),
)

product_flippability = claim(
    "truncated.product-flippability",
    title="The same for independent spins",
    statement="Under a truncated product law, no spin is frozen more than once in k − 1.",
    **build_citation("Lemma E.5, in a finite form"),
    hypotheses=f"Independent spins in a field h. {CONDITION_F}",
    maths=r"P(i \text{ frozen}) \le \frac{qb}{1 - (1 - q)b} \le \frac{1}{k - 1} \le \frac12",
    over=build_condition_f_cases(is_product_law=True),
)(_check_frozen_bounds)


def _select_clause_disjoint_spins(model: Model) -> list[int]:
    """Greedily select spins that share no clause, in decreasing order of clause count."""
    membership = build_membership_matrix(model)
    selected_spins: list[int] = []
    for spin_index in np.argsort(-membership.sum(axis=0), kind="stable"):
        if not membership[membership[:, spin_index]][:, selected_spins].any():
            selected_spins.append(spin_index)
    return selected_spins


@claim(
    "truncated.conditional-flippability",
    title="Spins that share no clause are flippable nearly independently",
    **build_citation("Lemma 3.5, second part, under a weaker condition"),
    hypotheses=f"At width k − 1: {CONDITION_F} The paper's threshold implies this.",
    maths=r"P(e_{i_t} = 1 \mid e_{i_1} = \dots = e_{i_{t-1}} = 1) \ge \tfrac12,\quad |R| \ge \frac{|V'|}{(2kd)^2}",
    over=build_condition_f_cases(extra_literal_count=1),
)
def check_conditional_flippability(case: Case) -> Iterator[Evidence]:
    """Among spins that share no clause, each is flippable half the time or more, given that the earlier ones are.
    The proof gives more: it is frozen no more often than condition F allows at width k − 1.
    """
    if (condition := ConditionF.from_case(case, extra_literal_count=1)) is None:
        return
    disjoint_spins = _select_clause_disjoint_spins(case.model)
    yield at_least(
        "spins that share no clause", len(disjoint_spins), case.n / (2 * (condition.k + 1) * condition.d) ** 2
    )
    prefix_probabilities = np.append(
        1.0, case.mean(np.logical_and.accumulate(case.flippable[:, disjoint_spins], axis=1))
    )
    conditional_frozen_probabilities = 1 - prefix_probabilities[1:] / prefix_probabilities[:-1]
    yield at_most("P(the next is frozen)", conditional_frozen_probabilities, _FATNESS_THRESHOLD)
    yield at_most(
        "P(the next is frozen), sharper bound",
        conditional_frozen_probabilities,
        compute_frozen_bound(condition.q, condition.k, condition.d),
    )


def _count_selected_literals(model: Model, spins: Array) -> tuple[Array, Array]:
    """Return each clause's count of literals in Algorithm 2's set, and its count of true ones in each row."""
    is_selected = select_local_maxima(model, np.random.default_rng(0).random((1, model.n)))
    signs = (model.incidence * is_selected).astype(int)
    selected_literal_counts = abs(signs).sum(axis=1)
    literal_sums = (signs @ spins.T).T
    return selected_literal_counts, (selected_literal_counts + literal_sums) // 2


@claim(
    "truncated.cover-probability",
    title="An independent set satisfies a spin's clauses",
    **build_citation("Lemmas 3.5 and E.4, in a finite form"),
    hypotheses=f"{CONDITION_F} Each clause of j has at least r ≥ 1 variables in the independent set.",
    maths=r"P(\text{a clause of } j \text{ has no true literal in } I) \le d(q\gamma)^r",
    over=build_condition_f_cases(),
)
def check_cover_probability(case: Case) -> Iterator[Evidence]:
    """The clauses of a spin are all satisfied inside the independent set, but for a chance that falls with r."""
    if (condition := ConditionF.from_case(case)) is None:
        return
    selected_literal_counts, true_literal_counts = _count_selected_literals(case.model, case.states)
    membership = build_membership_matrix(case.model)
    r = np.where(membership, selected_literal_counts[:, None], case.n).min(axis=0)
    uncovered_probabilities = case.mean((true_literal_counts == 0) @ membership)
    bound = condition.d * compute_q_gamma(condition.q, condition.k, condition.d) ** r
    if (r >= 1).any():
        yield at_most("P(not covered)", uncovered_probabilities[r >= 1], bound[r >= 1])


def _measure_clause_cover(_: Experiment, model: Model, spins: Array) -> Columns:
    selected_literal_counts, true_literal_counts = _count_selected_literals(model, spins)
    return {
        "covered": (true_literal_counts > 0).all(axis=1),
        "false": (1 - true_literal_counts / selected_literal_counts).max(axis=1),
    }


def _plan_clause_cover_simulation(settings: Settings) -> Simulation:
    # The fraction of false literals has low variance. A bounded mean needs twice the count for a half-width of 0.2.
    replicate_count = 2 * compute_replicate_count(_FATNESS_THRESHOLD, true_probability=1.0, alpha=settings.alpha / 2)
    return LARGE_WIDTH_REGIME.build_experiment(
        LARGE_WIDTH_REGIME.k, DetailLevel.NOTHING, [_measure_clause_cover]
    ).to_simulation(replicate_count)


@claim(
    "truncated.cover-probability[k=52191]",
    title="The same inside the lemma's own hypothesis",
    **build_citation("Lemmas 3.5 and E.4"),
    hypotheses=LARGE_WIDTH_REGIME.hypotheses,
    maths=r"P(\text{every clause of } j \text{ has a true literal in } I) \ge \tfrac12,\quad "
    r"P(\text{a literal in } I \text{ is false}) \le q\gamma",
    related=["truncated.cover-probability"],
    why_weak="At these widths a clause has thousands of literals in the set, so only the step about single literals "
    "can fail here. truncated.cover-probability tries the rest on short clauses.",
    simulate=_plan_clause_cover_simulation,
)
def check_cover_probability_inside_theorem_2(replicates: Replicates, alpha: float) -> Iterator[Evidence]:
    """Every clause at once is satisfied in the set half the time or more, because each of its literals there is
    false with probability at most qγ.
    """
    yield from LARGE_WIDTH_REGIME.generate_premises()
    yield at_least(
        "P(every clause is covered)", proportion(replicates.measured["covered"], alpha / 2), _FATNESS_THRESHOLD
    )
    false_fraction = bounded_mean(replicates.measured["false"], 0, 1, alpha / 2)
    yield at_most(
        "share of false literals",
        false_fraction,
        compute_q_gamma(
            compute_max_spin_probability(LARGE_WIDTH_REGIME.beta), LARGE_WIDTH_REGIME.k, LARGE_WIDTH_REGIME.d
        ),
    )


def _check_half_fatness(replicates: Replicates, alpha: float) -> Iterator[Evidence]:
    yield {"share of frozen spins": replicates.frozen.mean()}
    yield count_frozen_samples(replicates)
    # Fatness is at least the probability that no spin is frozen, and at most the mean fraction of flippable spins.
    lower_interval = proportion(replicates.frozen == 0, alpha / 2)
    upper_interval = bounded_mean(1 - replicates.frozen, 0, 1, alpha / 2)
    yield at_least("fatness", replace(lower_interval, high=upper_interval.high, alpha=alpha), _FATNESS_THRESHOLD)


def _check_regime_half_fatness(regime: Theorem2Regime, replicates: Replicates, alpha: float) -> Iterator[Evidence]:
    yield from regime.generate_premises()
    yield from _check_half_fatness(replicates, alpha)


half_fat = claim(
    "truncated.half-fat",
    title="½-fatness at Theorem 2's widths",
    statement="Inside Theorem 2's hypothesis, every spin is flippable with probability at least 1/2.",
    **build_citation("Corollary F.1, at Theorem 2's widths"),
    hypotheses=MIN_WIDTH_REGIME.hypotheses,
    maths=r"\min_i P(s^i \in S) \ge \tfrac12",
    related=_BINDING_FORMULA_IDS,
    why_weak=_BINDING_FORMULA_NOTE,
    simulate=MIN_WIDTH_REGIME.build_experiment(10_000).to_simulation(400),
)(partial(_check_regime_half_fatness, MIN_WIDTH_REGIME))
half_fat.add_variant(
    "[k=52191]",
    title="½-fatness at Δ = 5",
    hypotheses=LARGE_WIDTH_REGIME.hypotheses,
    related=_BINDING_FORMULA_IDS,
    why_weak=_BINDING_FORMULA_NOTE,
    simulate=plan_large_width_simulation,
    function=partial(_check_regime_half_fatness, LARGE_WIDTH_REGIME),
)
half_fat.add_variant(
    ".narrow-clauses",
    kind="control",
    title="Narrow clauses break ½-fatness",
    place="Control for Corollary F.1",
    statement="The same criterion where k is far below the theorem's widths.",
    hypotheses="Exact samples at β = 0.09 from a cycle of 1,000 spins on which 2-clauses freeze three in four.",
    simulate=build_beta_experiment(
        FixedInstanceSource(partial(build_paired_cycle, unpaired_count=250), 1000), MIN_WIDTH_REGIME.beta
    ).to_simulation(400),
    function=_check_half_fatness,
)


@claim(
    "truncated.fatness-against-k",
    kind="measurement",
    title="Is the law ½-fat under narrow clauses?",
    **build_citation("Beyond Corollary F.1"),
    hypotheses="A ferromagnetic ladder of 200 spins with a monotone clause on every k consecutive spins, so d = k.",
)
def check_fatness_against_k() -> Iterator[Evidence]:
    """Exact fatness at widths where truncation really binds, far below the paper's. Is each law ½-fat?"""
    widths = list(range(3, 9))
    for beta in (-1.0, 0.5, 1.0):
        laws = [gibbs(build_ladder(200, k), beta) for k in widths]
        fatness = np.array([law.fatness for law in laws])
        frozen_fractions = [1 - law.flippable.mean() for law in laws]
        series = Series(name=f"β = {beta}", x_label="k", y_label="fatness", x=widths, y=fatness.tolist())
        yield series
        yield Series(name=f"β = {beta}", x_label="k", y_label="share of frozen spins", x=widths, y=frozen_fractions)
        yield at_most(f"greatest P(frozen) at β = {beta}", 1 - fatness, _FATNESS_THRESHOLD)
        yield {
            f"share of frozen spins at β = {beta}, k = {k}": fraction for k, fraction in zip(widths, frozen_fractions)
        }
    yield build_bound_series(series, "½-fat", _FATNESS_THRESHOLD, "above")

"""The variance of the score: Appendix D and Lemma 3.2."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr

from mplecheck import reference
from mplecheck.checks import Evidence, Series, Witness, at_least, at_most, equal, premise
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series, build_bound_series
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.criteria import ReplicatesBySize
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import (
    ASSUMPTION_1,
    BLOCKS_HYPOTHESES,
    CONDITION_F,
    ConditionF,
    build_assumption_1_cases,
    build_block_cycle,
    build_citation,
    build_condition_f_cases,
    plan_derivative_simulations,
)
from mplecheck.claims.truncated.counting import CardinalityCycle, CountableInstance, PinnedCycle, ScoreDistribution
from mplecheck.stats import bounded_mean, quantile
from mplecheck.thresholds import MAX_TERM_SLOPE, compute_clause_score_bound, compute_truncated_score_bound

_UNCONSTRAINED_BOUND = 1 + MAX_TERM_SLOPE
_SECOND_MOMENT_MATHS = r"E\,\phi_1^2 \le V = n \min\{d + 3.2,\ \max(3.2,\ k - 1)\}"
_COUNTED_HYPOTHESES = (
    f"{ASSUMPTION_1} Here k is the largest clause width. Cycles of up to 10,000 spins are counted, not listed."
)
_CONDITION_F_CLAIM_ID = "truncated.score-second-moment[condition F]"
_CONDITION_F_NOTE = (
    "Theorem 2 is not affected: its clause widths imply condition F, under which E φ₁² ≤ 4.2·n, so there both printed "
    "bounds hold."
)
_COUNTED_INSTANCES_NOTE = (
    "The instances that come near the bound have too many clauses to sample; the exact check counts them."
)


@claim(
    "truncated.pair-identity",
    title="The exchangeable-pair identity",
    **build_citation("Appendix D, first step"),
    hypotheses=ASSUMPTION_1,
    maths=r"E f^2 = \tfrac12 E[(f(s) - f(s'))F(s, s')],\quad f = -\phi_1/n",
    over=build_assumption_1_cases(),
)
def check_pair_identity(case: Case) -> Iterator[Evidence]:
    """The exchangeable-pair identity holds when s′ is one step of the truncated Glauber dynamics from s."""
    f = case.score[:, 0] / case.n
    flip_probabilities = 1 - case.conditional
    f_differences = f[:, None] - f[case.flipped_row_indices]
    F = 2 * case.fields * case.states
    mean_over_spins = (flip_probabilities * f_differences * F).mean(axis=1)
    yield equal("E f²", case.mean(f**2), case.mean(mean_over_spins) / 2)


@claim(
    "truncated.score-variance-estimator",
    title="One sample estimates the score's variance without bias",
    **build_citation("Beyond Appendix D (model-derived)"),
    hypotheses="Any couplings, any satisfiable CNF, h = 0.",
    maths=r"E\,\phi_1^2 = E \sum_i e_i m_i \operatorname{sech}^2(\beta m_i)\, D_i(-\phi_1)",
    over=build_assumption_1_cases(),
    effort=0.5,
)
def check_score_variance_estimator(case: Case) -> Iterator[Evidence]:
    """The one-sample statistic behind the sandwich errors is unbiased for the variance of the score."""
    estimates = reference.score_variance(case.family, case.states, case.params)[:, 0, 0]
    yield equal("mean of the estimator", case.mean(estimates), case.mean(case.score[:, 0] ** 2))


def _generate_extremal_instances() -> Iterator[Case | CountableInstance]:
    """Yield instances in which one flip changes the flippability of many spins."""
    yield from (Case(CardinalityCycle(n, 2).build_model(), 0.0) for n in (6, 8, 10))
    yield from (PinnedCycle(free_spin_count, free_spin_count // 2) for free_spin_count in (15, 31, 63, 511))
    yield from (CardinalityCycle(n, k) for n in (30, 300, 3000, 10_000) for k in (5, 8, 14))


def _compute_repaired_bound(distribution: ScoreDistribution) -> float:
    return distribution.n * compute_clause_score_bound(distribution.k, distribution.d)


@claim(
    "truncated.score-second-moment",
    title="The score's variance is of order n",
    **build_citation("Appendix D, repaired"),
    headline="Variance bound",
    hypotheses=_COUNTED_HYPOTHESES,
    maths=_SECOND_MOMENT_MATHS,
    over=build_assumption_1_cases(max_clauses=14),
    each=_generate_extremal_instances,
)
def check_score_second_moment(instance: Case | CountableInstance) -> Iterator[Evidence]:
    """The score's second moment is at most 3.2·E|F| + min(d·E φ₂, (k−1)·E(n − |F|)), where F is the set of flippable
    spins, and so at most V.
    """
    distribution = ScoreDistribution.from_instance(instance)
    clause_term = (distribution.k - 1) * (distribution.n - distribution.mean_flippable_count)
    # A countable instance has such a large d that this bound is never the minimum.
    if isinstance(instance, Case):
        clause_term = min(clause_term, distribution.d * instance.mean(instance.hessian[:, 0, 0]))
    yield at_most(
        "E φ₁², sharper bound",
        distribution.second_moment,
        _UNCONSTRAINED_BOUND * distribution.mean_flippable_count + clause_term,
    )
    yield at_most("E φ₁²", distribution.second_moment, _compute_repaired_bound(distribution))


def _check_bound_without_clause_terms(instance: Case | CountableInstance) -> Iterator[Evidence]:
    distribution = ScoreDistribution.from_instance(instance)
    yield at_most("E φ₁²", distribution.second_moment, _UNCONSTRAINED_BOUND * distribution.n)


check_score_second_moment.add_variant(
    ".without-clause-terms",
    kind="control",
    title="The terms in d and k are needed",
    statement="The same instances, against the bound V with its terms in d and k removed. Only the counted ones "
    "break it: none that is small enough to list is known to.",
    maths=r"E\,\phi_1^2 \le 3.2\,n",
    function=_check_bound_without_clause_terms,
)


@claim(
    _CONDITION_F_CLAIM_ID,
    title="The printed variance bound holds under wide clauses",
    **build_citation("Appendix D, under condition F"),
    hypotheses=f"Assumption 1. {CONDITION_F} Theorem 2's widths imply it.",
    maths=r"E\,\phi_1^2 \le 4.2\,n < (6 + 2B)\,n",
    related=["truncated.score-second-moment.as-printed", "truncated.score-tail.as-printed"],
    over=build_condition_f_cases(),
)
def check_score_second_moment_under_condition_f(case: Case) -> Iterator[Evidence]:
    """Under condition F a spin is frozen at most once in k − 1, so the clauses add at most n to E φ₁²."""
    if ConditionF.from_case(case):
        distribution = ScoreDistribution.from_instance(case)
        yield at_most(
            "what the clauses may add",
            (distribution.k - 1) * (distribution.n - distribution.mean_flippable_count),
            distribution.n,
        )
        yield at_most("E φ₁²", distribution.second_moment, (_UNCONSTRAINED_BOUND + 1) * distribution.n)


@claim(
    "truncated.score-second-moment[large-n]",
    title="The variance bound on samples of large models",
    **build_citation("Appendix D, repaired"),
    hypotheses=BLOCKS_HYPOTHESES,
    maths=_SECOND_MOMENT_MATHS,
    related=["truncated.score-second-moment"],
    why_weak=_COUNTED_INSTANCES_NOTE,
    simulate=plan_derivative_simulations,
)
def check_score_second_moment_at_large_n(draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    """The same bound at large n. The interval comes from the unbiased estimator of E φ₁², which is bounded."""
    model = build_block_cycle(min(draws))
    # Flipping a spin changes its term by 1, its neighbours' terms by 2.2 in total, and at most d other terms by 1.
    max_magnitude = _UNCONSTRAINED_BOUND + model.formula.degree
    bound = compute_truncated_score_bound(model, 0.0)
    estimates = {n: replicates.measured["variance"] for n, replicates in draws.items()}
    for n, values in estimates.items():
        yield at_most(
            f"E φ₁²/n at n = {n:,}", bounded_mean(values, -max_magnitude, max_magnitude, alpha / len(draws)), bound
        )
    means = {n: bounded_mean(values, -max_magnitude, max_magnitude, PLOT_BAND_ALPHA) for n, values in estimates.items()}
    measured_series = build_band_series("measured", "n", "E φ₁²/n", means, "x")
    yield measured_series
    yield build_bound_series(measured_series, "repaired bound", bound, "below")


@claim(
    "truncated.score-tail",
    title="The score is of order √n",
    **build_citation("Lemma 3.2, repaired"),
    hypotheses=_COUNTED_HYPOTHESES,
    maths=r"P(|\phi_1| > \sqrt{V/\delta}) \le \delta",
    related=["truncated.score-second-moment"],
    over=build_assumption_1_cases(max_clauses=14),
    each=_generate_extremal_instances,
)
def check_score_tail(instance: Case | CountableInstance) -> Iterator[Evidence]:
    """With V the repaired bound on E φ₁², the score exceeds √(V/δ) with probability at most δ, for every δ."""
    distribution = ScoreDistribution.from_instance(instance)
    # t²·P(|φ₁| ≥ t) has its local maxima at the values that |φ₁| takes.
    tail_probabilities = distribution.probabilities @ (
        distribution.squared_scores[:, None] >= distribution.squared_scores
    )
    yield at_most(
        "t²·P(|φ₁| ≥ t)", distribution.squared_scores * tail_probabilities, _compute_repaired_bound(distribution)
    )


@claim(
    "truncated.score-tail[large-n]",
    title="The tail bound on samples of large models",
    **build_citation("Lemma 3.2, repaired"),
    hypotheses=BLOCKS_HYPOTHESES,
    maths=r"P(|\phi_1| > \sqrt{4V}) \le 1/4",
    related=["truncated.score-tail"],
    why_weak=f"A normal score stays far inside Chebyshev's inequality. {_COUNTED_INSTANCES_NOTE}",
    simulate=plan_derivative_simulations,
)
def check_score_tail_at_large_n(draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    """The same tail bound at large n, for δ = 1/4: the 0.75 quantile of φ₁² is at most 4V."""
    delta = 0.25
    bound = compute_truncated_score_bound(build_block_cycle(min(draws)), 0.0)
    for n, replicates in draws.items():
        upper_quantile = quantile(replicates.measured["square"], 1 - delta, alpha / len(draws))
        yield at_most(f"0.75 quantile of φ₁²/n at n = {n:,}", upper_quantile, bound / delta)


def _generate_enumeration_premise() -> Iterator[Evidence]:
    single_block_cases = [(1, PinnedCycle(7, r)) for r in (1, 2, 3, 4)]
    tiled_cases = [(2, PinnedCycle(5, 2)), (3, PinnedCycle(3, 1))]
    differences = [
        ScoreDistribution.from_instance(Case(block.build_model(block_count), 0.0)).second_moment
        - block_count * block.compute_score_distribution().second_moment
        for block_count, block in single_block_cases + tiled_cases
    ]
    yield premise(at_most("count against enumeration on small blocks", np.abs(differences).max(), 1e-9))


_PRINTED_B = 1


@claim(
    "truncated.score-second-moment.as-printed",
    kind="erratum",
    grade="false as stated",
    title="The variance bound fails under overlapping clauses",
    **build_citation("Appendix D, as printed"),
    hypotheses=ASSUMPTION_1,
    maths=r"E\,\phi_1^2 \le (6 + 2B)\,n",
    repair="E φ₁² ≤ n·min(d + 3.2, max(3.2, k − 1)). The printed proof misses that a flip also changes which other "
    "spins are flippable. The diagonal terms sum to E φ₂ ≤ n, and pairs whose four values are all allowed add at "
    "most 2.2·n. Any other pair must be the only two true literals of a clause: a spin has at most d such "
    "partners, and a frozen spin at most k − 1.",
    effect=_CONDITION_F_NOTE,
)
def check_score_second_moment_as_printed() -> Iterator[Evidence]:
    """The second moment of the score is at most (6 + 2B)·n, whatever the formula."""
    yield from _generate_enumeration_premise()
    block, printed_bound = PinnedCycle(free_spin_count=63, r=31), 6 + 2 * _PRINTED_B
    yield Witness(block.to_data() | {"B": _PRINTED_B})
    yield at_most("E φ₁²/n", block.compute_score_distribution().second_moment / block.n, printed_bound)
    yield "Blocks are independent, so this holds for every multiple of 126 spins, with k and d fixed."
    yield (
        "Its clauses have 1 or 33 literals. Padding each short one with every sign pattern of 32 other variables "
        "makes it a 33-CNF with the same solutions."
    )
    cycles = [PinnedCycle(free_spin_count, free_spin_count // 2) for free_spin_count in range(3, 128, 4)]
    moments = [cycle.compute_score_distribution().second_moment / cycle.n for cycle in cycles]
    sizes = [cycle.free_spin_count for cycle in cycles]
    series = Series(name="tiled cycle", x_label="free spins in a block", y_label="E φ₁²/n", x=sizes, y=moments)
    yield series
    yield build_bound_series(series, "printed bound, B = 1", printed_bound, "below")


@claim(
    "truncated.score-tail.as-printed",
    kind="erratum",
    grade="false as stated",
    title="The tail bound fails under overlapping clauses",
    **build_citation("Lemma 3.2, as printed"),
    hypotheses=ASSUMPTION_1,
    maths=r"P\left(|\phi_1| \le \sqrt{(12 + 4B)\,n/\delta}\right) \ge 1 - \delta",
    repair="Replace (12 + 4B)·n by V = n·min(d + 3.2, max(3.2, k − 1)). Chebyshev's inequality and the repaired "
    "second moment then give the bound.",
    effect=_CONDITION_F_NOTE,
)
def check_score_tail_as_printed() -> Iterator[Evidence]:
    """The score is within √((12 + 4B)·n/δ) of zero with probability at least 1 − δ, whatever the formula."""
    block, block_count, delta = PinnedCycle(free_spin_count=511, r=255), 10_000, 0.25
    n = block.n * block_count
    yield from _generate_enumeration_premise()
    yield Witness(block.to_data() | {"n": n, "blocks": block_count, "B": _PRINTED_B, "delta": delta})
    # Each block adds ±256 with equal probability, so φ₁ is 256 times a simple random walk.
    max_displacement = math.sqrt((12 + 4 * _PRINTED_B) * n / delta / block.compute_score_distribution().second_moment)
    lower_tail_count = math.ceil((block_count - max_displacement) / 2) - 1
    yield at_least("probability", 1 - 2 * bdtr(lower_tail_count, block_count, 0.5), 1 - delta)

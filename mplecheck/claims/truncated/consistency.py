"""Theorems 1 and 2, and interval coverage, each with a control that must be refuted."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mplecheck.checks import Evidence, Series, Settings, Witness, at_most
from mplecheck.checks.rates import RATE_CRITERION_TEXT, RateCriterion
from mplecheck.claims.framework.criteria import (
    ReplicatesBySize,
    build_coverage_planner,
    build_rate_planner,
    check_consistency,
    check_error_rate,
    check_inverse_hessian_coverage,
    check_score_coverage,
    compute_replicate_count,
    fit_exponent,
)
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import (
    LADDER_HYPOTHESES,
    LARGE_WIDTH_REGIME,
    MIN_WIDTH_REGIME,
    NO_FROZEN_SPINS_NOTE,
    THEOREM_2,
    Theorem2Regime,
    build_beta_experiment,
    build_citation,
    build_ladder,
    build_paired_cycle,
    count_frozen_samples,
    plan_large_width_simulation,
)
from mplecheck.simulation import DetailLevel, Experiment, FixedInstanceSource, Replicates, SampleSource, Simulation
from mplecheck.simulation.sources import SampleChunk, TrueParameters
from mplecheck.stats import quantile
from mplecheck.thresholds import compute_theorem_2_width

_THEOREM_LOCATION = "Theorem 2, with the 1/2 in the pmf"
_BINDING_FORMULA_ID = "truncated.mple-consistency.binding-formula[k=3]"
_RATE_ONLY_NOTE = (
    f"{NO_FROZEN_SPINS_NOTE} The error itself was measured; {_BINDING_FORMULA_ID} measures it where spins freeze."
)
_CONFIDENCE = 0.99
_CONSTANT_ALPHA_FRACTION = 0.1


def _check_regime_rate(regime: Theorem2Regime, draws: ReplicatesBySize, settings: Settings) -> Iterator[Evidence]:
    yield from regime.generate_premises()
    yield from check_error_rate(
        RateCriterion.from_profile(settings.profile), draws, settings.alpha * (1 - _CONSTANT_ALPHA_FRACTION)
    )
    yield count_frozen_samples(*draws.values())
    n = min(draws)
    scaled_errors = draws[n].distances * math.sqrt(n) / regime.degree**3
    constant = quantile(scaled_errors, _CONFIDENCE, settings.alpha * _CONSTANT_ALPHA_FRACTION)
    yield at_most("the c that covers 99% of errors, at the smallest n", constant, 1)


def _plan_regime_simulations(
    regime: Theorem2Regime, min_n_by_profile: tuple[int, int, int], settings: Settings
) -> dict[int, Simulation]:
    plan = build_rate_planner(regime.build_experiment, min_n_by_profile, is_main_theorem=True)(settings)
    # With c = 1 the bound is at least four standard deviations, which at most one error in 5,000 exceeds.
    min_replicate_count = compute_replicate_count(
        _CONFIDENCE, true_probability=0.9998, alpha=settings.alpha * _CONSTANT_ALPHA_FRACTION
    )
    n = min(plan)
    return plan | {n: replace(plan[n], replicates=max(plan[n].replicates, min_replicate_count))}


mple_consistency = claim(
    "truncated.mple-consistency",
    title="One sample gives β to within order 1/√n",
    statement="From one sample, the MPLE of β has an error of order 1/√n, and 99 times in 100 it is within cΔ³/√n. "
    f"The theorem leaves c open; c = 1 is tried. {RATE_CRITERION_TEXT}",
    **build_citation(_THEOREM_LOCATION),
    headline="Consistency",
    hypotheses=MIN_WIDTH_REGIME.hypotheses,
    maths=r"P\left(|\hat\beta - \beta| \le \frac{c\Delta^3}{\sqrt n}\right) \ge 0.99",
    related=["truncated.conditional-law.as-printed", "truncated.error-against-degree"],
    why_weak=_RATE_ONLY_NOTE,
    simulate=partial(_plan_regime_simulations, MIN_WIDTH_REGIME, (400, 400, 10_000)),
)(partial(_check_regime_rate, MIN_WIDTH_REGIME))


def _to_quick_settings(settings: Settings) -> Settings:
    return replace(settings, profile="quick")


mple_consistency.add_variant(
    "[k=52191, rate]",
    title="The same rate at Δ = 5",
    hypotheses=LARGE_WIDTH_REGIME.hypotheses
    + " Its samples have up to five million spins, so the criterion is that of quick.",
    related=[_BINDING_FORMULA_ID],
    why_weak=_RATE_ONLY_NOTE,
    function=lambda draws, settings: _check_regime_rate(LARGE_WIDTH_REGIME, draws, _to_quick_settings(settings)),
    simulate=lambda settings: _plan_regime_simulations(
        LARGE_WIDTH_REGIME, (LARGE_WIDTH_REGIME.k,) * 3, _to_quick_settings(settings)
    ),
    profiles=["deep"],
)


class _MisspecifiedSource:
    """A spin source whose distribution differs from the model that is fitted to its spins."""

    def __init__(self, source: SampleSource, *, beta_factor: float = 1.0, keep_formula: bool = True) -> None:
        self.n = source.n
        self._source = source
        self._beta_factor = beta_factor
        self._keep_formula = keep_formula

    def generate_chunks(
        self, true_parameters: TrueParameters, replicate_count: int, sample_count: int, rng: np.random.Generator
    ) -> Iterator[SampleChunk]:
        sampling_parameters = {**true_parameters, "beta": true_parameters["beta"] * self._beta_factor}
        for chunk in self._source.generate_chunks(sampling_parameters, replicate_count, sample_count, rng):
            yield (chunk if self._keep_formula else replace(chunk, model=chunk.model.replace(clauses=())))


def _build_printed_pmf_experiment(n: int) -> Experiment:
    return build_beta_experiment(_MisspecifiedSource(FixedInstanceSource(build_ladder, n), beta_factor=2), 0.5)


def _check_printed_pmf_consistency(draws: ReplicatesBySize, settings: Settings) -> Iterator[Evidence]:
    yield from check_consistency(draws, settings)
    yield {"median estimate over β, at the largest n": 1 + np.median(draws[max(draws)]["beta"].error) / 0.5}


mple_consistency.add_variant(
    ".without-half",
    kind="control",
    title="Without the 1/2, the estimate tends to 2β",
    statement=f"The same criterion on samples from the printed pmf, which lacks the 1/2. {RATE_CRITERION_TEXT}",
    hypotheses="The printed pmf at β = 0.5, on a ferromagnetic ladder with monotone 3-clauses.",
    function=_check_printed_pmf_consistency,
    simulate=build_rate_planner(_build_printed_pmf_experiment, (100, 100, 100)),
)
mple_consistency.add_variant(
    ".ignoring-the-formula",
    kind="control",
    title="An estimator that ignores the formula is biased",
    statement=f"The same criterion for an estimator that treats every spin as flippable. {RATE_CRITERION_TEXT}",
    hypotheses=LADDER_HYPOTHESES,
    function=check_consistency,
    simulate=build_rate_planner(
        lambda n: build_beta_experiment(
            _MisspecifiedSource(FixedInstanceSource(build_ladder, n), keep_formula=False), 0.5
        ),
        (100, 100, 100),
    ),
)
mple_consistency.add_variant(
    ".narrow-clauses",
    kind="control",
    title="Narrow clauses can freeze the information away",
    statement="The same criterion, and the same estimator, where k is far below the theorem's widths. "
    + RATE_CRITERION_TEXT,
    hypotheses="Exact samples at β = 0.5 from a cycle on which 2-clauses freeze all but 40 spins.",
    function=check_consistency,
    simulate=build_rate_planner(
        lambda n: build_beta_experiment(FixedInstanceSource(partial(build_paired_cycle, unpaired_count=40), n), 0.5),
        (60, 60, 60),
    ),
)


def _build_ladder_experiment(k: int, n: int) -> Experiment:
    return build_beta_experiment(FixedInstanceSource(partial(build_ladder, k=k), n), 0.5)


def _check_binding_formula_rate(draws: ReplicatesBySize, settings: Settings) -> Iterator[Evidence]:
    yield from check_consistency(draws, settings)
    yield count_frozen_samples(*draws.values())


for _k in range(3, 9):
    mple_consistency.add_variant(
        f".binding-formula[k={_k}]",
        kind="measurement",
        title=f"Does the rate hold under {_k}-clauses, which freeze spins?",
        **build_citation("Beyond Theorem 2"),
        statement="The same rate far below the theorem's clause widths, where spins really freeze. "
        + RATE_CRITERION_TEXT,
        hypotheses=f"Exact samples at β = 0.5 from a ferromagnetic ladder with fixed monotone {_k}-clauses.",
        maths=r"|\hat\beta - \beta| = O_p(n^{-1/2})",
        function=_check_binding_formula_rate,
        simulate=build_rate_planner(partial(_build_ladder_experiment, _k), (100, 200, 2000), is_main_theorem=_k == 3),
    )


@claim(
    "truncated.mple-consistency[k=52191]",
    title="The size of the error at Δ = 5",
    **build_citation(_THEOREM_LOCATION),
    hypotheses=LARGE_WIDTH_REGIME.hypotheses,
    maths=r"\operatorname{median}\, |\hat\beta - \beta|/\text{se} \le 2",
    related=["truncated.mple-consistency", _BINDING_FORMULA_ID],
    why_weak=_RATE_ONLY_NOTE,
    simulate=plan_large_width_simulation,
)
def check_standardized_errors(replicates: Replicates, alpha: float) -> Iterator[Evidence]:
    """At n = 52,191, most errors are within two of the standard deviations that the sandwich predicts."""
    yield from LARGE_WIDTH_REGIME.generate_premises()
    standard_errors = replicates["beta"].standard_error
    standardized_errors = np.nan_to_num(replicates.distances / standard_errors, nan=np.inf)
    yield at_most("median error, in standard errors", quantile(standardized_errors, 0.5, alpha), 2)
    yield count_frozen_samples(replicates)
    yield {"median standard error": np.median(standard_errors)}


@claim(
    "truncated.mple-consistency.printed-proof",
    kind="erratum",
    grade="gap in the proof",
    title="The proof's constant depends on k and d",
    **build_citation("Proof of Theorem 2, as printed"),
    hypotheses=THEOREM_2,
    maths=r"c = \sqrt{100\,(12 + 4B)}\; e^B\,(8kd)^2",
    related=["truncated.mple-consistency", "truncated.curvature-tail[large-n]"],
    repair="Appendix C divides the bound of Lemma 3.2 by that of Lemma 3.3, whose factor (8kd)² it then drops. The "
    "repaired Lemma 3.3 has no such factor: with it the error is at most c·Δ²/√n, where c depends on B alone, once n "
    "is large beside (kd)².",
    effect="This is a gap in the proof, and no counterexample to Theorem 2, which the repaired lemmas prove "
    "for fixed k and d.",
)
def check_printed_proof_constant() -> Iterator[Evidence]:
    """The constant that Lemmas 3.2 and 3.3 give Theorem 2 is independent of k and d, as the theorem says."""
    degree, d, beta_bound, delta = 2, 1, 0.1, 1 - _CONFIDENCE
    widths = compute_theorem_2_width(degree, d, beta_bound) * np.array([1, 10, 100])
    score_bound = math.sqrt((12 + 4 * beta_bound) / delta)
    curvature_bound = math.exp(-beta_bound) / (8 * widths * d) ** 2
    yield Witness({"Δ": degree, "d": d, "B": beta_bound, "k": widths, "c": score_bound / curvature_bound})
    yield Series(name="Appendix C", x_label="k", y_label="c", x=widths, y=score_bound / curvature_bound, log="xy")
    yield at_most("exponent of k in the proof's constant", fit_exponent(widths, score_bound / curvature_bound), 0)


interval_coverage = claim(
    "truncated.interval-coverage",
    title="95% intervals cover β under a binding formula",
    statement="At n = 600, nominal 95% score intervals cover β between 93% and 97% of the time.",
    **build_citation("Beyond Theorem 2 (model-derived)"),
    hypotheses=LADDER_HYPOTHESES,
    maths=r"0.93 \le P(\text{the interval holds } \beta) \le 0.97",
    simulate=build_coverage_planner(
        build_beta_experiment(FixedInstanceSource(build_ladder, 600), 0.5, DetailLevel.COVERAGE),
        shared_key="ladder coverage",
    ),
)(check_score_coverage)
interval_coverage.add_variant(
    ".inverse-hessian",
    kind="control",
    title="Intervals from the inverse Hessian are too narrow",
    place="Control for the intervals",
    statement="The same criterion for intervals from the inverse Hessian, which treat the spins as independent.",
    maths=r"\hat\beta \pm 1.96/\sqrt{\phi_2}",
    function=check_inverse_hessian_coverage,
)

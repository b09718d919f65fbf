"""Every built-in claim reaches its expected verdict, and perturbing its bounds confirms its reported strength."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

from mplecheck import families, thresholds
from mplecheck.checks import Comparison, Settings
from mplecheck.checks.evidence import to_evidence_list
from mplecheck.checks.strength import TIGHTNESS_FACTOR_LABEL
from mplecheck.claims import Case, Claim, list_built_in_claims
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.framework.tempering import DisorderRealization, build_tempering_simulation, summarize_convergence
from mplecheck.claims.glass import build_clique_graph
from mplecheck.claims.truncated.counting import CardinalityCycle, CountableInstance, PinnedCycle, ScoreDistribution
from mplecheck.model import Model
from mplecheck.runner.backends import run_in_process
from mplecheck.runner.execute import execute_checks
from mplecheck.sampling import build_chain_sampler

QUICK_SETTINGS = Settings("quick")
ALL_CLAIMS = {claim.metadata.id: claim for claim in list_built_in_claims()}
QUICK_CLAIMS = {claim_id: claim for claim_id, claim in ALL_CLAIMS.items() if "quick" in claim.profiles}
BATCH_OUTPUT_CACHE = {}
SAMPLER_PATCH_TARGET = f"mplecheck.claims.framework.tempering.{build_chain_sampler.__name__}"

# These claims take 30 seconds in total. The baseline comparison of the quick profile checks their verdicts on every
# commit.
SLOW_ID_PATTERN = re.compile(
    r"coverage|probability\[k=|consistency\[k=|\.centred(?!\[(SK, beta=0|against))|alr-|random-k|temperature\[|smallest"
)
EXPECTED_EMPTY_IDS = {
    "truncated.mple-consistency",
    "truncated.mple-consistency[k=52191]",
    "truncated.mple-consistency[k=52191, rate]",
    "truncated.half-fat",
    "truncated.half-fat[k=52191]",
}


def run_claim(claim: Claim, output_cache=BATCH_OUTPUT_CACHE):
    [result] = execute_checks([claim.build_check(QUICK_SETTINGS)], QUICK_SETTINGS, run_in_process, output_cache)
    return result


def run_with_transformed_bounds(claim: Claim, transform_comparison):
    def transform_evidence(evidence):
        items = to_evidence_list(evidence)
        return [
            transform_comparison(item) if isinstance(item, Comparison) and not item.is_premise else item
            for item in items
        ]

    def evaluate_transformed(*arguments):
        return transform_evidence(claim.function(*arguments))

    evaluate_transformed.__wrapped__ = claim.function
    # Simulation outputs are reused from the cache. Exact claims compare inside their batches, so those run again.
    return run_claim(
        replace(claim, function=evaluate_transformed, variants=[]), BATCH_OUTPUT_CACHE if claim.simulate else {}
    )


def tighten_bounds(comparison: Comparison, factor):
    if comparison.is_equality:
        return comparison
    lower_bound = comparison.lower_bound * factor if comparison.lower_bound > 0 else comparison.lower_bound / factor
    upper_bound = comparison.upper_bound / factor if comparison.upper_bound > 0 else comparison.upper_bound * factor
    if comparison.interval and comparison.interval.is_probability:
        lower_bound = min(lower_bound, 1 - (1 - comparison.lower_bound) / factor)
        upper_bound = max(upper_bound, 1 - (1 - comparison.upper_bound) * factor)
    return replace(comparison, lower_bound=lower_bound, upper_bound=upper_bound)


def shift_bounds(comparison: Comparison):
    return replace(comparison, lower_bound=comparison.lower_bound + 0.01, upper_bound=comparison.upper_bound + 0.01)


@pytest.mark.parametrize(
    "claim_id",
    [
        pytest.param(claim_id, marks=[pytest.mark.slow] if SLOW_ID_PATTERN.search(claim_id) else [])
        for claim_id in QUICK_CLAIMS
    ],
)
def test_claim_has_expected_verdict_and_strength(claim_id, monkeypatch):
    claim = QUICK_CLAIMS[claim_id]
    result = run_claim(claim)
    assert result.verdict == (result.expected or "holds"), result.summary
    assert (result.strength == "empty") == (claim_id in EXPECTED_EMPTY_IDS)
    if result.headline:
        assert any(series.passes for series in result.series)
    monkeypatch.setattr("mplecheck.claims.framework.search._MAX_SHRINK_ATTEMPT_COUNT", 0)
    failure_verdict = "inconclusive" if result.evidence == "approximate" else "refuted"
    if result.strength == "identity":
        assert run_with_transformed_bounds(claim, shift_bounds).verdict == failure_verdict
    elif result.strength == "sharp":
        assert (
            run_with_transformed_bounds(claim, lambda comparison: tighten_bounds(comparison, 2)).verdict
            == failure_verdict
        )
    elif result.strength == "loose":
        # Different bounds change the search trajectory, which may end slightly further from the bound.
        refuting_factor = result.figures[TIGHTNESS_FACTOR_LABEL] * (1.5 if claim.over else 1.01)
        assert (
            run_with_transformed_bounds(claim, lambda comparison: tighten_bounds(comparison, refuting_factor)).verdict
            != "holds"
        )
        if not claim.over:
            assert (
                run_with_transformed_bounds(claim, lambda comparison: tighten_bounds(comparison, 2)).verdict
                != "refuted"
            )
    elif result.strength == "empty":
        assert "10⁻⁹⁰" in result.strength_detail
        assert any(related_id in result.strength_detail for related_id in list_related_ids(claim_id))


def list_related_ids(claim_id):
    return [other_id for other_id, claim in ALL_CLAIMS.items() if claim_id in claim.metadata.related] + QUICK_CLAIMS[
        claim_id
    ].metadata.related


def compute_sech2(x):
    return 1 / math.cosh(x) ** 2


def compute_logistic(x):
    return 1 / (1 + math.exp(-x))


# For each erratum: the deciding figure's label, its value and its printed bound, derived independently of the claims.
EXPECTED_ERRATA = {
    "truncated.conditional-law": ("P(s₁ = +1 | s₂ = +1)", compute_logistic(2), compute_logistic(1)),
    "truncated.error-ratio": ("error", 0.7563076126, 1 / (compute_sech2(0.1) + 0.5 * compute_sech2(0.05))),
    "truncated.score-second-moment": ("E φ₁²/n", 32**2 / 126, 8),
    "truncated.score-tail": ("probability", pytest.approx(math.erf(math.sqrt(32 * 1022) / 256), abs=0.006), 0.75),
    "truncated.field-conditional": ("conditional mean square", 1 / 9, 1 / 4),
    "truncated.field-sum": ("the sum", 0, 1200 * math.exp(-0.1) / (16 * (4 * 1200**2) ** 2)),
    "truncated.selection-probability": ("probability at an end of the path", 1 / 2, 1 / 3),
    "truncated.independent-set-product": ("P(both ends are +1)", 1 / 3, 4 / 9),
    "truncated.lll-conditional": ("states with no bad event", 0, 1),
    "truncated.pgd-rate": ("distance of x_t", 1, math.exp(-0.5)),
    "truncated.pgd-clamp": ("output", 2 - math.tanh(1), 0.1),
    # The gap is (1 − I)/I times a last gradient between 1 − I and 1, where I is near 0.25.
    "truncated.pgd-accuracy": ("√n times the distance, at the closer size", pytest.approx(2.5, abs=0.7), 1),
    "truncated.mple-consistency.printed-proof": ("exponent of k in the proof's constant", 2, 0),
    "glass.measure-normalisation": ("P(+, +)", compute_logistic(4) / 2, compute_logistic(2) / 2),
    "glass.pseudolikelihood-constant": (
        "L",
        2 * math.log(compute_logistic(2)),
        2 * math.log(compute_logistic(2)) + math.log(2),
    ),
    "glass.hessian-entries": ("−∂²L/∂h²", 2 * compute_sech2(1), 2 * compute_sech2(1) ** 2),
    "glass.min-eigenvalue-truncated": ("smaller eigenvalue", 2 * compute_sech2(2), 1),
    "glass.delta-signs": ("Δ(−1, 1)", -compute_logistic(2), 0),
    "glass.four-signs-from-balance": ("sign patterns", 2, 4),
    "glass.aligned-and-frustrated-sites": ("exponent of N in the bound on the share of aligned sites", -1, 0),
    "glass.free-energy-gap": ("exponent of N in the bound on the mean gap", -1 / 8, 0),
    "glass.free-energy-universality": ("exponent of 1/β in the C needed", 1, 0),
    # E[g·tanh(g/2)]/2 for a standard normal g, and half of it.
    "glass.free-energy-derivative": ("slope", pytest.approx(0.20662, abs=1e-5), pytest.approx(0.10331, abs=1e-5)),
    "glass.operator-norm-mean": ("exponent of κ in the C needed", 1, 0),
    "glass.hessian-positivity": ("exponent of N in the bound on T̃", -1 / 4, 0),
    "glass.field-variance-positivity": (
        "exponent of N in the bound on −log(probability)/N",
        pytest.approx(-1 / 4, abs=1e-3),
        0,
    ),
    "glass.subset-small-ball": (
        "exponent of N in the bound on −log(probability)/N",
        pytest.approx(-1 / 4, abs=1e-3),
        0,
    ),
    "glass.sphere-degeneracy": ("squared norm", 1 / 8, 2),
    "glass.joint-consistency": ("P(the MPLE exists) at N = 12", 0, 0.5),
}


def to_approx(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-20) if isinstance(expected, int | float) else expected


@pytest.mark.parametrize(
    "claim_id",
    [
        claim_id
        for claim_id, claim in QUICK_CLAIMS.items()
        if claim.metadata.expected == "refuted" and claim.metadata.grade
    ],
)
def test_erratum_reports_expected_value_and_printed_bound(claim_id):
    label, expected_value, printed_bound = EXPECTED_ERRATA[claim_id.removesuffix(".as-printed")]
    result = run_claim(QUICK_CLAIMS[claim_id])
    assert result.figures[label] == to_approx(expected_value)
    assert result.figures[f"{label}, bound"] == to_approx(printed_bound)
    assert result.witness


def test_lemma_3_3_is_vacuous_only_while_its_min_size_exceeds_the_spin_limit(monkeypatch):
    claim = QUICK_CLAIMS["truncated.curvature-tail.as-printed"]
    result = run_claim(claim)
    assert (result.grade, result.figures["n from which the probability is positive"]) == ("gap in the proof", 24**10)
    monkeypatch.setattr("mplecheck.claims.truncated.curvature.MAX_SPIN_COUNT", 10**15)
    assert run_claim(claim, {}).verdict == "inconclusive"


def test_erratum_is_inconclusive_when_counting_disagrees_with_enumeration(monkeypatch):
    compute_original = PinnedCycle.compute_score_distribution

    def compute_shifted_distribution(block):
        distribution: ScoreDistribution = compute_original(block)
        return replace(distribution, squared_scores=distribution.squared_scores + 1)

    monkeypatch.setattr(PinnedCycle, "compute_score_distribution", compute_shifted_distribution)
    assert run_claim(QUICK_CLAIMS["truncated.score-second-moment.as-printed"], {}).verdict == "inconclusive"


@pytest.mark.parametrize(
    "instance",
    [PinnedCycle(6, 1), PinnedCycle(7, 3), CardinalityCycle(9, 2), CardinalityCycle(10, 4), CardinalityCycle(12, 6)],
)
def test_counted_score_distribution_matches_enumeration(instance: CountableInstance):
    expected, actual = (
        ScoreDistribution.from_instance(Case(instance.build_model(), 0.0)),
        instance.compute_score_distribution(),
    )
    assert (actual.n, actual.k, actual.d) == (expected.n, expected.k, expected.d)
    assert actual.mean_flippable_count == pytest.approx(expected.mean_flippable_count)
    for power in (1, 2):
        assert actual.probabilities @ actual.squared_scores**power == pytest.approx(
            expected.probabilities @ expected.squared_scores**power
        )


def test_claim_metadata_is_complete_and_related_ids_exist():
    for claim in ALL_CLAIMS.values():
        metadata = claim.metadata
        assert metadata.title
        assert metadata.place or metadata.id.startswith("reference.")
        assert set(metadata.related) <= set(ALL_CLAIMS)
        assert (metadata.kind == "erratum") == bool(metadata.grade and metadata.repair and metadata.effect)
        assert metadata.grade != "substantive"
    headlines = [claim.metadata.headline for claim in QUICK_CLAIMS.values() if claim.metadata.headline]
    assert sorted(headlines) == ["Consistency", "Consistency", "Variance bound", "Variance bound", "½-fatness"]


def test_no_claim_cites_an_erratum_location_without_a_qualifier():
    errata = [claim.metadata for claim in ALL_CLAIMS.values() if claim.metadata.kind == "erratum"]
    for erratum in errata:
        paper_prefix, unqualified_location = erratum.id.partition(".")[0], erratum.place.removesuffix(", as printed")
        assert erratum.place != unqualified_location
        for claim in ALL_CLAIMS.values():
            assert not (claim.metadata.id.startswith(paper_prefix) and claim.metadata.place == unqualified_location), (
                claim.metadata.id
            )


def test_repaired_claim_links_to_an_erratum():
    def can_reach_erratum(claim_id, max_depth):
        if ALL_CLAIMS[claim_id].metadata.kind == "erratum":
            return True
        return max_depth > 0 and any(
            can_reach_erratum(other_id, max_depth - 1)
            for other_id in list_related_ids(claim_id)
            if other_id in QUICK_CLAIMS
        )

    repaired_pattern = re.compile(
        r"repaired|replaced|for unit variance|with d_max|with ‖J‖|with \|β\||for x < 1|with the 1/2"
    )
    for claim_id, claim in QUICK_CLAIMS.items():
        if repaired_pattern.search(claim.metadata.place):
            assert can_reach_erratum(claim_id, max_depth=2), claim_id


@pytest.mark.parametrize(
    "claim_id",
    [
        "truncated.mple-consistency",
        "truncated.score-second-moment",
        "truncated.half-fat",
        "glass.mple-consistency",
        "glass.free-energy-gap",
        "glass.operator-norm-bounded",
        "glass.hessian-positivity",
        "glass.joint-consistency",
    ],
)
def test_main_theorem_has_a_control(claim_id):
    assert any(variant.metadata.kind == "control" for variant in QUICK_CLAIMS[claim_id].variants)


def test_printed_pmf_doubles_the_estimate():
    figures = run_claim(QUICK_CLAIMS["truncated.mple-consistency.without-half"]).figures
    assert figures["median estimate over β, at the largest n"] == pytest.approx(2, abs=0.02)


def test_clique_size_is_n_to_the_power_three_quarters():
    clique = Model(build_clique_graph(256))
    assert (clique.n, np.count_nonzero(clique.degrees), clique.max_degree) == (256, 64, 63)


@pytest.mark.integration
@pytest.mark.parametrize("suffix", ["against enumeration", "against planting"])
def test_tempering_validation_is_inconclusive_at_incorrect_beta(suffix, monkeypatch):
    def build_incorrect_sampler(law, method, rng):
        return build_chain_sampler(Model(law.couplings).law(1.4, law.fields), method, rng=rng)

    monkeypatch.setattr(SAMPLER_PATCH_TARGET, build_incorrect_sampler)
    result = run_claim(QUICK_CLAIMS[f"glass.joint-consistency.centred[{suffix}]"], {})
    assert (result.verdict, result.evidence) == ("inconclusive", "approximate")


def test_unconverged_tempering_reports_a_failure_reason(monkeypatch):
    monkeypatch.setattr(
        SAMPLER_PATCH_TARGET, lambda law, method, rng: build_chain_sampler(law, method, rng=rng, budget=1)
    )
    draw_replicates = build_tempering_simulation(
        "SK", families.sk, DisorderRealization(64, 0), 3.0, 0.3, row_count=10
    ).draw
    [*_, approximation] = summarize_convergence([draw_replicates(np.random.default_rng(0), 10)])
    assert approximation.failure_reason == "1 of 1 runs of tempering were not shown to mix."


@pytest.mark.parametrize(("threshold", "true_probability"), [(0.5, 0.8), (0.93, 0.947), (0.99, 0.9998)])
def test_replicate_count_has_stated_power_and_is_near_minimal(threshold, true_probability):
    from scipy import stats

    def compute_inconclusive_probability(replicate_count):
        required_success_count = stats.binom.isf(1e-9 / 2, replicate_count, threshold) + 1
        return stats.binom.cdf(required_success_count - 1, replicate_count, true_probability)

    replicate_count = compute_replicate_count(threshold, true_probability=true_probability, alpha=1e-9)
    assert (
        compute_inconclusive_probability(replicate_count)
        <= 1e-6
        < compute_inconclusive_probability(int(0.8 * replicate_count))
    )


@pytest.mark.parametrize(("q", "k", "d"), [(0.5, 3, 1), (0.6, 8, 2), (0.88, 43, 2)])
def test_gamma_is_the_smallest_positive_root_of_its_polynomial(q, k, d):
    roots = np.roots([d * q**k, *[0] * (k - 2), -1, 1])
    smallest_root = min(root.real for root in roots if abs(root.imag) < 1e-9 and root.real > 0)
    assert thresholds.compute_q_gamma(q, k, d) == pytest.approx(q * smallest_root)
    assert thresholds.compute_frozen_bound(q, k, d) <= 1 / (k - 1)

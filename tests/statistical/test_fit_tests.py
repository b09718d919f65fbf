"""The audit's goodness-of-fit tests: their candidate terms, type I error rate and power."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import mplecheck as mc
from mplecheck import families
from mplecheck.auditing import geometry
from mplecheck.auditing.fit_tests import heterogeneity, score_tests, terms
from mplecheck.auditing.fit_tests.screening import format_lack_of_fit_warning
from mplecheck.auditing.geometry import NodeCoordinates

from support import audit_scenarios
from support.audit_scenarios import Scenario, build_lattice_model, build_offset_couplings, build_params


def run_fit_check(id, model, spins, **options):
    return mc.audit(model, spins=spins, select=f"audit.fit.{id}", **options)[f"audit.fit.{id}"]


def get_answer_tone(report, id):
    return next(answer.tone for answer in report.overview.answers if answer.id == id)


def run_term_test(model, spins, term):
    return score_tests.TermTester(mc.fit(model, spins), NodeCoordinates.from_model(model)).test_term(term)


def test_lattice_terms_are_invariant_to_spacing_and_node_order():
    order = np.random.default_rng(0).permutation(36)
    x, y = audit_scenarios.compute_site_coordinates(6)[:, order]
    permutation = np.ix_(order, order)
    model = mc.Model(
        build_offset_couplings(6, (1, 0), (0, 1))[permutation], coordinates=np.column_stack([5e6 + 0.3 * x, -7.0 * y])
    )
    for term, name, expected in [
        ("direction", "direction", build_offset_couplings(6, (1, 0)) - build_offset_couplings(6, (0, 1))),
        ("diagonals", "diagonal", build_offset_couplings(6, (1, 1))),
        ("second-neighbours", "second neighbours", build_offset_couplings(6, (2, 0), (0, 2))),
    ]:
        extended_model = mc.widen(model, term)
        assert extended_model.parameters == ("beta", name, "h")
        assert extended_model.terms[name].toarray() == pytest.approx(expected[permutation])


def test_second_neighbors_and_distances_match_networkx():
    graph = nx.gnm_random_graph(60, 70, seed=0)
    model, distances = mc.Model(graph), nx.floyd_warshall_numpy(graph)
    assert (mc.widen(model, "second-neighbours").terms["second neighbours"].toarray() == (distances == 2)).all()
    for pivot in range(0, 60, 7):
        unreachable_distance = distances[pivot][np.isfinite(distances[pivot])].max() + 1
        assert (
            geometry._compute_distances(model.couplings, pivot) == np.minimum(distances[pivot], unreachable_distance)
        ).all()


def test_lattice_detection_requires_exact_lattice():
    incomplete_lattice = families.lattice(6, 7).tolil()
    incomplete_lattice[0, 1] = incomplete_lattice[1, 0] = 0
    graphs = [families.lattice(6, 7), families.lattice(6, 7, periodic=True), incomplete_lattice, families.ring(42)]
    assert [NodeCoordinates.from_model(mc.Model(J)).source for J in graphs] == [
        "lattice",
        "lattice",
        "layout",
        "layout",
    ]


@pytest.mark.parametrize(
    ("model", "term", "message"),
    [
        (build_lattice_model(5), "diagonal", "there is no term 'diagonal'"),
        (build_lattice_model(5), ["diagonals", "diagonals"], "already allows for it"),
        (build_lattice_model(5), "patch:1,2,3", "four limits"),
        (build_lattice_model(5), "patch:7,9,1,5", "holds no spin"),
        (mc.Model(families.ring(9)), "direction", "no coordinates"),
        (mc.Model(families.ring(9)), "degree", "same number of neighbours"),
        (audit_scenarios.build_item_model(), "trend", "no part of the graph is far from another"),
        (audit_scenarios.build_distance_model(), "weights", "nearly every spin"),
        (audit_scenarios.build_dense_model(), "second-neighbours", "nearly every spin"),
        (families.ring(9), "trend", "Model"),
    ],
)
def test_widen_rejects_inapplicable_term(model, term, message):
    with pytest.raises(mc.InputError, match=message):
        mc.widen(model, term)


def test_trend_omits_terms_collinear_with_covariates():
    extended_model = mc.widen(
        build_lattice_model(6, covariates={"east": 1e6 + 3 * audit_scenarios.compute_site_coordinates(6)[0]}), "trend"
    )
    assert extended_model.covariate_names == ("east", "trend y", "trend xx", "trend xy", "trend yy")


def test_u_statistic_matches_explicit_loops():
    rng = np.random.default_rng(0)
    for shape in ((5, 9), (9, 4)):
        rows, counts = rng.normal(size=shape), rng.integers(1, 4, shape[0])
        products = np.repeat(rows, counts, axis=0) @ np.repeat(rows, counts, axis=0).T
        np.fill_diagonal(products, 0)
        u_statistic, variance, third_cumulant = heterogeneity._compute_u_statistic(rows, counts.astype(float))
        assert (u_statistic, variance) == pytest.approx((products.sum(), 2 * (products**2).sum()))
        repeated_rows = np.repeat(rows, counts, axis=0)
        cubed_pair_sum = sum(
            ((row_i * row_j) ** 3).sum()
            for i, row_i in enumerate(repeated_rows)
            for j, row_j in enumerate(repeated_rows)
            if i != j
        )
        assert third_cumulant == pytest.approx(
            8 * np.trace(products @ products @ products) + 4 * max(cubed_pair_sum, 0)
        )


def simulate_p_values(scenario, replicate_count, seed):
    return np.array([p_value for p_value, _ in scenario.generate_test_results(replicate_count, seed)])


@pytest.mark.integration
def test_pooled_type_1_error_rate_is_near_nominal():
    pooled_p_values = np.concatenate(
        [simulate_p_values(build_scenario(), 40, seed=0) for build_scenario in audit_scenarios.NULL_SCENARIOS.values()]
    )
    # The lower limit detects a test that never rejects.
    assert 0.01 < np.mean(pooled_p_values < 0.05) < 0.07
    assert np.mean(pooled_p_values < 0.001) < 0.01


@pytest.mark.parametrize("term", [terms.DIRECTION, terms.DIAGONALS, terms.TREND], ids=lambda term: term.name)
def test_term_p_value_is_uniform_under_null(term):
    scenario = Scenario(build_lattice_model(16), build_params(0.3, 0.1))
    term_p_values = [
        run_term_test(scenario.model, spins, term).p_value for spins in scenario.draw_replicates(300, seed=0)
    ]
    assert stats.kstest(term_p_values, "uniform").pvalue > 1e-3


def test_deviance_ratio_calibrates_p_value_for_rare_spins():
    """Three of 11 rare spins in a corner have an exact p-value of 1/200, but a normal approximation of about 10⁻⁶."""
    spins = np.full(900, -1)
    spins[[31, 93, 122, 300, 301, 460, 515, 640, 641, 777, 850]] = 1
    fit = mc.fit(build_lattice_model(30), spins, fixed={"beta": 0.0})
    corner_indicator = (audit_scenarios.compute_site_coordinates(30) <= 5).all(axis=0) * 1.0
    statistic = fit.test_terms(covariates=corner_indicator).statistic
    deviance_ratio = score_tests.TermTester(
        fit, NodeCoordinates.from_model(fit.model)
    ).regression.compute_deviance_ratio(corner_indicator[None, None])
    exact_p_value = 2 * stats.hypergeom.sf(2, 900, 11, 25)
    assert stats.chi2.sf(statistic, 1) < exact_p_value / 100
    assert exact_p_value / 10 < stats.chi2.sf(deviance_ratio * statistic, 1) < exact_p_value * 10


@pytest.mark.parametrize(
    ("name", "term"),
    list(
        zip(audit_scenarios.ALTERNATIVE_SCENARIOS, ["direction", "diagonals", "patch", "trend", "patch"], strict=True)
    ),
)
def test_misspecification_is_detected_by_expected_term(name, term):
    test_results = list(audit_scenarios.ALTERNATIVE_SCENARIOS[name]().generate_test_results(20, seed=0))
    assert sum(p_value < 0.05 and detected_term == term for p_value, detected_term in test_results) >= 18


def test_min_detectable_effect_has_80_percent_power():
    model = build_lattice_model(20)
    null_result = run_fit_check("diagonals", model, mc.sample(model, 0.1, rng=0).spins)
    effect = null_result.figures["effect that would have shown"]
    alternative = Scenario(model, build_params(0.1, diagonal=effect), mc.widen(model, "diagonals"))
    is_detected = [
        run_term_test(model, spins, terms.DIAGONALS).compute_adjusted_p_value(7) < 0.05
        for spins in alternative.draw_replicates(150, seed=0)
    ]
    assert 0.65 < np.mean(is_detected) < 0.95


def test_verdicts_follow_significance_levels():
    scenario = Scenario(
        build_lattice_model(20), build_params(0.1, diagonal=0.1), mc.widen(build_lattice_model(20), "diagonals")
    )
    observed_verdicts = set()
    for spins in scenario.draw_replicates(15, seed=0):
        report = mc.audit(scenario.model, spins=spins, select=["overall", "conditional", "diagonals"])
        overall, conditional, diagonals = report.results
        p_value = overall.figures["p-value"]
        assert overall.verdict == ("refuted" if p_value < 0.001 else "inconclusive" if p_value < 0.05 else "holds")
        assert diagonals.figures["p-value"] == pytest.approx(
            min(1, 7 * diagonals.figures["p-value of this term alone"])
        )
        assert p_value <= conditional.figures["p-value"] <= diagonals.figures["p-value"]
        assert bool(format_lack_of_fit_warning(mc.fit(scenario.model, spins))) == (overall.verdict != "holds")
        assert (report.exit_code, overall.false_alarm) == (0, None)
        observed_verdicts.add(overall.verdict)
    assert observed_verdicts == {"holds", "inconclusive", "refuted"}


def test_underpowered_test_has_empty_strength():
    small_model = build_lattice_model(5)
    samples = (mc.sample(small_model, 0.1, rng=seed).spins for seed in audit_scenarios.NULL_SEEDS)
    reports = (mc.audit(small_model, spins=spins, select="audit.fit.") for spins in samples)
    report = next(report for report in reports if report["audit.fit.overall"].verdict == "holds")
    assert {result.strength for result in report.results if result.verdict == "holds"} == {"empty"}
    assert [get_answer_tone(report, id) for id in ("trust", "fit")] == ["doubtful", "doubtful"]


def test_misspecification_is_detected_without_coordinates():
    rng = np.random.default_rng(0)
    block_graph = nx.planted_partition_graph(4, 150, 0.04, 0.002, seed=0)
    probabilities = np.repeat([0.6, 0.25, 0.25, 0.25], 150)
    overall = run_fit_check("overall", mc.Model(block_graph, order="sorted"), rng.random(600) < probabilities)
    assert (overall.verdict, overall.diagnosis in ("trend", "patch")) == ("refuted", True)

    hub_model = mc.Model(nx.barabasi_albert_graph(4000, 3, seed=0))
    for term, true_parameters in (("degree", {"log degree": 0.3}), ("hubs", {"hubs": -0.1})):
        spins = mc.sample(mc.widen(hub_model, term), build_params(0.08, **true_parameters), rng=0).spins
        result = run_fit_check(term, hub_model, spins)
        assert result.verdict == "refuted"
        assert {name: result.figures[name] for name in true_parameters} == pytest.approx(true_parameters, rel=0.4)


def test_uninformative_edge_weights_are_detected():
    spins = mc.sample(build_lattice_model(40), 0.25, rng=0).spins
    result = run_fit_check("weights", audit_scenarios.build_weighted_model(40), spins)
    assert result.verdict == "refuted"
    assert (result.figures["plain edges"], result.figures["beta with the term added"]) == pytest.approx(
        (0.25, 0), abs=0.1
    )


def test_heterogeneous_fields_and_couplings_are_detected():
    model, rng = audit_scenarios.build_item_model(), np.random.default_rng(0)
    noise = families.disordered(families.complete(12), rng=0)
    for term, other_term, spins in [
        ("fields", "couplings", mc.sample(model, 0.05, rng.normal(0, 0.2, 12), size=300, rng=0).spins),
        ("couplings", "fields", mc.sample(mc.Model(0.05 * model.couplings + 0.3 * noise), 1.0, size=300, rng=0).spins),
    ]:
        report = mc.audit(model, spins=spins, select="audit.fit.")
        result = report[f"audit.fit.{term}"]
        assert (result.verdict, report["audit.fit.overall"].diagnosis) == ("refuted", term)
        assert report[f"audit.fit.{other_term}"].verdict != "refuted"
        assert result.figures["beta with the term added"] == pytest.approx(0.05, abs=0.025)
        assert eval(result.command, {"mc": mc, "model": model, "spins": spins}).exists


def test_incorrect_fixed_parameter_is_detected():
    model = build_lattice_model(40)
    samples = [mc.sample(model, 0.15, 0.4, rng=seed).spins for seed in audit_scenarios.NULL_SEEDS]
    result = run_fit_check("fixed", model, samples[0], h=0.0)
    assert (result.verdict, result.command) == ("refuted", "mc.fit(model, spins)")
    assert any(run_fit_check("fixed", model, spins, h=0.4).verdict == "holds" for spins in samples)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_score_statistics_are_invariant_to_coupling_scale(scale):
    model = build_lattice_model(15)
    spins = mc.sample(model, 0.2, 0.2, rng=0).spins
    unscaled_report, scaled_report = (
        mc.audit(audited_model, spins=spins, select="audit.fit.")
        for audited_model in (model, mc.Model(scale * model.couplings))
    )
    for expected, actual in zip(unscaled_report.results, scaled_report.results):
        if "score statistic" in expected.figures:
            assert expected.figures["score statistic"] == pytest.approx(actual.figures["score statistic"], rel=1e-4)
            assert expected.strength == actual.strength


def test_bootstrap_detects_nonlogistic_response():
    """Spins of one sublattice equal the majority of their neighbors at any margin, which no logistic model fits."""
    model, rng = build_lattice_model(50), np.random.default_rng(0)
    spins = rng.choice([-1, 1], model.n)
    is_majority_site = (audit_scenarios.compute_site_coordinates(50).sum(axis=0) % 2 == 0) & (
        np.abs(model.couplings @ spins) == 2
    )
    spins[is_majority_site] = np.sign(model.couplings @ spins)[is_majority_site]
    assert run_fit_check("simulated", model, spins).verdict == "refuted"


def test_bootstrap_rejects_incorrect_explicit_parameters():
    model = build_lattice_model(20)
    for seed in audit_scenarios.NULL_SEEDS:
        spins = mc.sample(model, 0.35, rng=seed).spins
        correct_report = mc.audit(model, 0.35, spins=spins, profile="quick")
        if get_answer_tone(correct_report, "trust") == "good":
            break
    incorrect_report = mc.audit(model, -0.1, spins=spins, profile="quick")
    assert [report["audit.fit.simulated"].verdict for report in (correct_report, incorrect_report)] == [
        "holds",
        "refuted",
    ]
    # The model fits, but a simulation at incorrect parameters is no evidence about the estimate.
    assert [get_answer_tone(report, "trust") for report in (correct_report, incorrect_report)] == ["good", "neutral"]


def test_screening_of_large_fit_uses_reduced_term_set(monkeypatch):
    monkeypatch.setattr("mplecheck.auditing.fit_tests.screening._MAX_FULL_SCREEN_SIZE", 0)
    scenario = audit_scenarios.build_step_scenario()
    model = build_lattice_model(30, coordinates=audit_scenarios.compute_site_coordinates(30).T)
    assert "one patch" in format_lack_of_fit_warning(mc.fit(model, scenario.draw_replicates(1, seed=0)[0]))
    hub_model = audit_scenarios.build_hub_model()
    spins = mc.sample(mc.widen(hub_model, "degree"), build_params(0.0, **{"log degree": 1.0}), rng=0).spins
    assert "many neighbours" in format_lack_of_fit_warning(mc.fit(hub_model, spins))


def test_screening_does_not_import_samplers():
    code = (
        "import sys, mplecheck.auditing.fit_tests.screening; "
        "print({'mplecheck.sampling', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", audit_scenarios.NULL_SCENARIOS)
def test_type_1_error_rate_in_each_null_scenario(name):
    null_p_values = simulate_p_values(audit_scenarios.NULL_SCENARIOS[name](), 1000, seed=2)
    print(f"| {name} | {np.mean(null_p_values < 0.05):.1%} | {np.mean(null_p_values < 0.001):.2%} |")
    assert np.mean(null_p_values < 0.05) <= 0.07
    assert np.mean(null_p_values < 0.001) <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", audit_scenarios.ALTERNATIVE_SCENARIOS)
def test_power_in_each_alternative_scenario(name):
    alternative_p_values = simulate_p_values(audit_scenarios.ALTERNATIVE_SCENARIOS[name](), 300, seed=2)
    print(f"| {name} | {np.mean(alternative_p_values < 0.05):.1%} | {np.mean(alternative_p_values < 0.001):.1%} |")
    assert np.mean(alternative_p_values < 0.05) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["8 × 8 at (0.5, 0)", "Critical 16 × 16", "Hubs, 400 nodes at (0.15, 0.1)"])
def test_bootstrap_type_1_error_rate_accounts_for_estimation(name):
    scenario = audit_scenarios.NULL_SCENARIOS[name]()
    verdicts = [
        run_fit_check("simulated", scenario.model, spins, seed=seed, profile="quick").verdict
        for seed, spins in enumerate(scenario.draw_replicates(100, seed=2))
    ]
    print(name, {verdict: verdicts.count(verdict) for verdict in set(verdicts)})
    # The limits are the 99.9% binomial quantiles at rates of 0.5% and 5%.
    assert verdicts.count("refuted") <= 4
    assert verdicts.count("refuted") + verdicts.count("inconclusive") <= 13

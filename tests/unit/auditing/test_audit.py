"""The audit's public behavior: hypotheses, simulations, overview answers and suggested commands."""

import json
import math
import re
import runpy
import shlex

import numpy as np
import pandas as pd
import pytest

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.auditing.simulation import coverage, draws, simulation_checks
from mplecheck.auditing.simulation.draws import SimulationResult
from mplecheck.simulation import ParameterOutcomes, Replicates

from support import audit_scenarios
from support.helpers import ROOT, get_verdicts_by_id, invoke_cli

LATTICE_MODEL = mc.Model(families.lattice(8, 60))
SIGNED_RING = families.signed(families.ring(800), rng=0)


def run_audit_check(id, *arguments, **options):
    return mc.audit(*arguments, select=f"audit.{id}", **options)[f"audit.{id}"]


def compute_verdict(id, *arguments, **options):
    return run_audit_check(id, *arguments, **options).verdict


def index_answers(report):
    return {answer.id: answer for answer in report.overview.answers}


def collect_skip_reasons(report):
    skipped_results = (result for result in report.results if result.verdict == "not-applicable" and not result.figures)
    return {result.id.removeprefix("audit."): result.summary for result in skipped_results}


@pytest.mark.parametrize(
    ("hypothesis", "met_case", "unmet_case"),
    [
        ("truncated.connected", (SIGNED_RING, None, 0.1, 0), (families.empty(4), None, 0.1, 0)),
        ("truncated.coupling-sizes", (7 * SIGNED_RING, None, 0.1, 0), (families.sk(5, rng=0), None, 0.1, 0)),
        ("truncated.zero-field", (SIGNED_RING, None, 0.1, 0), (SIGNED_RING, None, 0.1, 0.1)),
        (
            "truncated.zero-field",
            (SIGNED_RING, None, 0.1, np.zeros(800)),
            (SIGNED_RING, None, 0.1, np.arange(800) / 800),
        ),
        ("truncated.clause-width", (SIGNED_RING, [range(1, 372)], 0.1, 0), (SIGNED_RING, [range(1, 371)], 0.1, 0)),
        ("truncated.clause-width", (SIGNED_RING / 5, [range(1, 372)], 0.5, 0), (SIGNED_RING, [range(1, 372)], 0.5, 0)),
        ("truncated.cover-width", (SIGNED_RING, [range(1, 718)], 0.1, 0), (SIGNED_RING, [range(1, 717)], 0.1, 0)),
        (
            "truncated.fatness-condition",
            (SIGNED_RING, [range(1, 44)] * 2, 1, 0),
            (SIGNED_RING, [range(1, 43)] * 2, 1, 0),
        ),
        ("glass.plain-model", (SIGNED_RING, None, 0.1, 0.2), (SIGNED_RING, None, 0.1, np.arange(800) / 800)),
        ("glass.untruncated", (SIGNED_RING, None, 0.1, 0), (SIGNED_RING, [[1]], 0.1, 0)),
        ("glass.positive-beta", (SIGNED_RING, None, 0.1, 0), (SIGNED_RING, None, -0.1, 0)),
    ],
)
def test_hypothesis_verdict_changes_at_threshold(hypothesis, met_case, unmet_case):
    met_result, unmet_result = (
        run_audit_check(hypothesis, mc.Model(J, clauses), beta, h) for J, clauses, beta, h in (met_case, unmet_case)
    )
    assert (met_result.verdict, unmet_result.verdict) == ("holds", "not-applicable")
    assert unmet_result.figures, "a not-applicable result without figures is displayed as skipped"


def test_bounded_beta_and_centered_disorder_verdicts():
    assert [compute_verdict("truncated.bounded-beta", LATTICE_MODEL, 0.5, bound=bound) for bound in (0.6, 0.5)] == [
        "holds",
        "not-applicable",
    ]
    actual_verdicts = [
        compute_verdict("glass.centred-disorder", model, 0.5) for model in (mc.Model(SIGNED_RING), LATTICE_MODEL)
    ]
    assert actual_verdicts == ["inconclusive", "not-applicable"]


def test_asymptotic_hypothesis_is_inconclusive_and_reports_ratio():
    report = mc.audit(mc.Model(families.ring(64)), 0.3, select=["truncated.degree", "glass.mean-degree"])
    assert set(get_verdicts_by_id(report).values()) == {"inconclusive"}
    assert report["audit.truncated.degree"].figures["Δ / n^(1/6)"] == pytest.approx(1)
    assert report["audit.glass.mean-degree"].figures["d / log n"] == pytest.approx(2 / math.log(64))
    assert report.passed


def test_figures_match_enumeration():
    model, beta, h = mc.Model(families.sk(7, rng=1), [[1, 2], [-2, 3], [2, 5, 6]]), 0.8, 0.2
    J, clauses, family = model.dense, model.clauses, reference.Family.of(model)
    states, probabilities, log_z = reference.law(J, clauses, beta, h)
    report = mc.audit(model, beta, h)
    assert report.passed
    fatness = (probabilities @ [reference.flippable(clauses, state) for state in states]).min()
    assert report["audit.fatness"].figures["fatness"] == pytest.approx(fatness)
    gap = (log_z - reference.law(J, clauses, 0, h)[2]) / 7
    assert report["audit.glass.free-energy-gap"].figures["free-energy gap"] == pytest.approx(gap)
    assert report["audit.glass.operator-norm"].figures["‖J‖"] == pytest.approx(np.linalg.norm(J, 2))
    for id, values in {
        "audit.existence[joint]": [reference.mple_exists(family, state, free=[0, 1]) for state in states],
        "audit.existence[h known]": [reference.mple_exists(family, state, free=[0]) for state in states],
        "audit.score-variance": [reference.score(family, state, [beta, h])[0] ** 2 / 7 for state in states],
    }.items():
        [(low, high)] = report[id].intervals.values()
        assert low < probabilities @ values < high < low + 1
    is_covered = [mc.fit(model, state, h).p_value("beta", beta) >= 0.05 for state in states]
    assert report["audit.coverage[h known]"].figures["coverage of β"] == pytest.approx(
        probabilities @ is_covered, abs=0.02
    )
    assert {get_verdicts_by_id(report)[f"audit.{id}"] for id in ("fatness", "existence[joint]")} == {"refuted"}
    assert list(index_answers(report)) == ["parameters", "reliability", "input"]
    assert index_answers(report)["reliability"].tone != "good"


def test_simulated_free_energy_gap_matches_closed_form():
    from mplecheck.exact.closed_forms import compute_torus_log_z

    result = run_audit_check("glass.free-energy-gap", mc.Model(families.lattice(24, 24, periodic=True)), 0.3)
    assert result.evidence == "approximate"
    assert result.figures["free-energy gap"] == pytest.approx(
        compute_torus_log_z(24, 24, 0.3) / 576 - math.log(2), abs=0.01
    )


@pytest.fixture(scope="module")
def accepted_spins():
    """A sample of LATTICE_MODEL that no goodness-of-fit test rejects."""
    for seed in audit_scenarios.NULL_SEEDS:
        spins = mc.sample(LATTICE_MODEL, 0.3, 0.1, rng=seed).spins
        if set(get_verdicts_by_id(mc.audit(LATTICE_MODEL, spins=spins, select="audit.fit.")).values()) == {
            "holds",
            "not-applicable",
        }:
            return spins
    pytest.fail("the goodness-of-fit tests rejected the sample of LATTICE_MODEL for every seed in NULL_SEEDS")


@pytest.fixture(scope="module")
def passing_report(accepted_spins):
    return mc.audit(LATTICE_MODEL, spins=accepted_spins)


def test_correctly_specified_model_passes_all_checks(passing_report):
    executed_verdicts = {
        id: verdict
        for id, verdict in get_verdicts_by_id(passing_report).items()
        if id.removeprefix("audit.") not in collect_skip_reasons(passing_report)
    }
    assert {verdict for id, verdict in executed_verdicts.items() if not id.startswith(("audit.tr", "audit.gl"))} == {
        "holds"
    }, executed_verdicts
    assert set(collect_skip_reasons(passing_report)) == {"fit.weights", "fit.fields", "fit.couplings", "fit.fixed"}
    assert "exact, by elimination" in passing_report["audit.engine"].summary
    answers = index_answers(passing_report)
    assert list(answers) == ["estimate", "trust", "fit", "interpretation", "next-step", "input"]
    assert [answers[id].tone for id in ("estimate", "trust", "fit")] == ["neutral", "good", "good"]
    assert all(result.title.endswith("?") and result.relevance for result in passing_report.results)


def test_overview_reports_estimate_and_odds_ratio(passing_report, accepted_spins):
    fit = mc.fit(LATTICE_MODEL, accepted_spins)
    low, high = fit.interval().beta
    estimate_answer, trust_answer = (index_answers(passing_report)[id] for id in ("estimate", "trust"))
    assert estimate_answer.text.startswith(f"β = {fit.beta:.3g} (95% interval {low:.3g} to {high:.3g})")
    assert trust_answer.text.startswith("Yes.")
    # Compute the odds ratio for one more neighbor at +1 directly from the fitted probabilities.
    local_fields, probabilities = (LATTICE_MODEL.couplings @ fit.observations.spins[0]), fit.probabilities[0]
    odds = [(probabilities / (1 - probabilities))[local_fields == local_field][0] for local_field in (0, 2)]
    assert f"by {odds[1] / odds[0]:.3g}" in index_answers(passing_report)["interpretation"].text


def test_coverage_is_simulated_at_both_interval_endpoints(passing_report):
    endpoints = [
        passing_report["audit.estimate"].figures[f"beta, {side} end of the 95% interval"] for side in ("low", "high")
    ]
    coverage_series = next(
        series for series in passing_report["audit.coverage[joint]"].series if series.x_label == "true β"
    )
    assert list(coverage_series.x) == pytest.approx(
        [endpoints[0], passing_report["audit.estimate"].figures["beta"], endpoints[1]]
    )


@pytest.mark.parametrize(
    ("coverages", "expected"),
    [
        ((0.95, 0.95, 0.95), "holds"),
        ((0.995, 0.995, 0.8), "refuted"),
        ((0.995, 0.995, 0.85), "inconclusive"),
        ((0.91, 0.91, 0.91), "inconclusive"),
    ],
)
def test_undercoverage_at_one_endpoint_determines_verdict(coverages, expected):
    def build_simulation(beta, coverage_rate):
        outcomes = ParameterOutcomes(np.zeros(200), p_value=(np.arange(200) < 200 * coverage_rate) * 1.0)
        return SimulationResult({"beta": beta}, replicates={"joint": Replicates(200, {"beta": outcomes})})

    assert (
        coverage.build_finding(
            "joint", "beta", list(map(build_simulation, (0.2, 0.1, 0.3), coverages, strict=False))
        ).verdict
        == expected
    )


def test_undercoverage_sets_trust_tone_to_bad(monkeypatch, accepted_spins):
    monkeypatch.setattr(ParameterOutcomes, "is_covered", lambda self, level=0.95: self.p_value >= 0.3)
    report = mc.audit(LATTICE_MODEL, spins=accepted_spins, select=["overall", "coverage[joint]"])
    trust_answer = index_answers(report)["trust"]
    assert (report["audit.coverage[joint]"].verdict, trust_answer.tone, trust_answer.text[:3]) == (
        "refuted",
        "bad",
        "No.",
    )


def test_bias_and_tightened_variance_bound_are_detected(monkeypatch):
    assert compute_verdict("error[h known]", mc.Model(families.ring(200)), 0.5, bound=0.2) == "refuted"
    monkeypatch.setattr(simulation_checks.thresholds, "compute_truncated_score_bound", lambda *_: 0.01)
    assert compute_verdict("score-variance", mc.Model(SIGNED_RING), 0.5) == "refuted"


def test_mcmc_evidence_is_approximate_and_inconclusive_without_convergence(monkeypatch):
    result = run_audit_check("engine", mc.Model(families.sk(80, rng=0)), 0.6, profile="quick")
    assert (result.verdict, result.evidence) == ("holds", "approximate")
    monkeypatch.setattr(draws, "_MAX_BUDGET_FACTOR", 0.01)
    report = mc.audit(mc.Model(families.sk(150, rng=0)), 5.0, select=["engine", "existence", "coverage"])
    assert {(result.verdict, result.evidence) for result in report.results} == {("inconclusive", "approximate")}
    assert index_answers(report)["reliability"].text.startswith("Unknown.")


@pytest.mark.parametrize(
    "spins",
    [
        np.where(audit_scenarios.compute_site_coordinates(20)[0] // 2 % 2, 1, -1),
        np.where(np.isin(np.arange(400), [30, 95, 170, 255, 333]), 1, -1),
    ],
    ids=["stripes two rows wide", "five diseased plants"],
)
def test_nonexistent_mple_is_reported_and_dependent_checks_are_skipped(spins, passing_report):
    report = mc.audit(audit_scenarios.build_lattice_model(20), spins=spins)
    assert [index_answers(report)[id].tone for id in ("estimate", "trust")] == ["bad", "bad"]
    assert report.planned == passing_report.planned
    assert (get_verdicts_by_id(report)["audit.estimate"], get_verdicts_by_id(report)["audit.truncated.connected"]) == (
        "refuted",
        "holds",
    )
    assert {"fit.overall", "coverage[joint]", "glass.positive-beta"} <= set(collect_skip_reasons(report))
    assert set(collect_skip_reasons(report).values()) == {"Not checked: there is no estimate."}
    assert report.counts["skipped"] == len(collect_skip_reasons(report))


@pytest.mark.integration
def test_independent_spins_on_dense_graph_set_trust_tone_to_doubtful():
    model = audit_scenarios.build_dense_model()
    report = mc.audit(model, spins=mc.sample(model, 0.0, rng=0).spins, profile="quick")
    assert report["audit.error[joint]"].verdict == "refuted"
    assert index_answers(report)["trust"].tone == "doubtful"


def test_partial_selection_sets_trust_tone_to_neutral(accepted_spins):
    for select in ("connected", "fit.overall"):
        assert index_answers(mc.audit(LATTICE_MODEL, spins=accepted_spins, select=select))["trust"].tone == "neutral"


def test_estimate_at_bound_is_unreliable_but_passes_fit_tests(accepted_spins):
    report = mc.audit(LATTICE_MODEL, spins=accepted_spins, bound=0.1, select="overall")
    assert (index_answers(report)["trust"].tone, report["audit.fit.overall"].verdict) == ("bad", "holds")
    assert index_answers(report)["next-step"].command == "mc.audit(model, spins=spins)"


def test_audit_supports_multiple_matrices_clauses_covariates_and_missing_data():
    rng = np.random.default_rng(0)
    terms = {
        "along": audit_scenarios.build_offset_couplings(12, (1, 0)),
        "across": audit_scenarios.build_offset_couplings(12, (0, 1)),
    }
    clauses, water = families.banded_cnf(144, 4, stride=6, rng=0), rng.normal(size=144)
    true_parameters = {"along": 0.3, "across": 0.1, "h": -0.1, "water": 0.3}
    spins = mc.sample(
        mc.Model(terms, clauses, covariates={"water": water}), true_parameters, size=3, rng=0
    ).spins.astype(float)
    spins[rng.random(spins.shape) < 0.03] = water[5] = np.nan
    model = mc.Model(terms, clauses, covariates={"water": water})
    report = mc.audit(model, spins=spins, fixed={"water": 0.3}, profile="quick")
    assert "error" not in report.verdicts
    assert report["audit.fit.direction"].summary == "Not checked: the model already allows for it."
    assert {"score-variance", "glass.operator-norm"} <= set(collect_skip_reasons(report))
    coverage_figures = report["audit.coverage[joint]"].figures
    assert min(coverage_figures[f"coverage of {name}"] for name in ("along", "across", "h")) > 0.9
    # Each replicate pools three samples, as the observed data do.
    fit = mc.fit(model, spins, fixed={"water": 0.3})
    assert report["audit.error[joint]"].figures["RMSE of along"] == pytest.approx(fit.errors["along"], rel=0.3)
    assert compute_verdict("engine", model, fit.params, profile="quick") == "holds"


def test_counts_are_equivalent_to_repeated_rows():
    model = mc.Model(families.ring(6))
    spins = mc.sample(model, 0.3, 0.2, size=300, rng=0).spins
    rows, counts = np.unique(spins, axis=0, return_counts=True)
    selectors = ["overall", "fit.fields", "fit.couplings", "fit.second"]
    repeated_report, counted_report = (
        mc.audit(model, spins=spins, select=selectors),
        mc.audit(model, spins=rows, counts=counts, select=selectors),
    )
    for expected, actual in zip(repeated_report.results, counted_report.results):
        assert expected.figures == pytest.approx(actual.figures, rel=1e-3)


def test_per_spin_field_is_joined_by_label_and_fixed():
    labels = [f"plant {i}" for i in range(400)]
    model, h = (
        audit_scenarios.build_lattice_model(20, labels=labels),
        pd.Series(np.where(np.arange(400) < 200, 0.8, -0.8), labels),
    )
    samples = [mc.sample(model, 0.1, h, rng=seed).spins for seed in audit_scenarios.NULL_SEEDS]
    spins = samples[0]
    assert compute_verdict("fit.overall", model, spins=spins) == "refuted"
    assert any(compute_verdict("fit.overall", model, h=h[::-1], spins=sample) == "holds" for sample in samples)
    command = run_audit_check("fit.diagonals", model, h=h, spins=spins).command
    assert eval(command, {"mc": mc, "model": model, "spins": spins, "h": h}).fixed == {"h": 0, "local_field": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass beta, or spins"),
        ({"beta": np.ones(480)}, "pass them as spins="),
        ({"beta": {"gamma": 1.0}}, "no parameter 'gamma'"),
        ({"beta": {"beta": 0.1, "h": 0.0}, "h": 0.2}, "h is given twice"),
        ({"beta": 0.1, "fixed": {"beta": 0.2}}, "beta is fixed at 0.2, but is also set to 0.1"),
        ({"beta": 0.1, "fixed": {"H": 0.2}}, "cannot fix 'H'"),
        ({"beta": 0.1, "counts": [1]}, "but spins=None"),
        ({"beta": math.nan}, "finite"),
        ({"beta": 0.1, "rng": 1}, r"audit\(\) has no keyword 'rng'"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(mc.InputError, match=message):
        mc.audit(LATTICE_MODEL, **arguments)


def test_maps_match_data_and_have_bounded_size():
    spins = mc.sample(LATTICE_MODEL, 0.3, rng=0).spins
    report = mc.audit(LATTICE_MODEL, spins=spins, select=["estimate", "overall"])
    [spin_map], [residual_map] = report["audit.estimate"].maps, report["audit.fit.overall"].maps
    assert (list(spin_map.values), max(spin_map.x), max(spin_map.y), spin_map.edges) == (spins[0].tolist(), 60, 8, None)
    assert residual_map.values == pytest.approx(mc.fit(LATTICE_MODEL, spins).residuals[0], abs=1e-3)

    rng = np.random.default_rng(0)
    for J in (families.lattice(150, 130), families.bounded_degree(19_500, 3, rng=0)):
        spins = rng.choice([-1, 1], 19_500, p=[0.3, 0.7])
        [block_map] = run_audit_check("estimate", mc.Model(J), spins=spins).maps
        assert len(block_map.values) <= 64**2
        assert np.mean(block_map.values) == pytest.approx(0.4, abs=0.05)


def test_cli_exits_0_on_unmet_hypothesis(write, tmp_path):
    file_options = [
        "--couplings",
        write("g.txt", "1 2\n2 3\n3 4\n4 1\n"),
        "--cnf",
        write("f.cnf", "p cnf 4 1\n1 2 0\n"),
    ]
    invocation = invoke_cli("audit", *file_options, "--beta", 0.5, "-k", "clause-width", "--out", tmp_path / "out")
    assert (invocation.exit_code, "not met Are the clauses wide enough" in invocation.output) == (0, True)
    assert invoke_cli("audit", *file_options, "--out", tmp_path / "out").exit_code == 2


@pytest.mark.integration
def test_suggested_commands_reproduce_reported_beta(write, tmp_path):
    [spins] = audit_scenarios.build_step_scenario().draw_replicates(1, seed=0)[0]
    rows = [
        f"{x / 2},{-y},{'ill' if spin > 0 else 'healthy'}"
        for x, y, spin in zip(*audit_scenarios.compute_site_coordinates(30), spins)
    ]
    path = write("Ann's $plot; 1.csv", "\n".join(["x,y,state", *rows]))
    input_options = ["--spins", path, "--lattice", "x,y", "--column", "state", "--plus", "ill"]
    assert (
        "The model does not fit: one patch leans differently from the rest" in invoke_cli("fit", *input_options).output
    )
    invoke_cli("audit", *input_options, "-k", "audit.fit.", "--out", tmp_path / "first")
    report = mc.load_report(tmp_path / "first/report.json")
    term_results = [result for result in report.results if result.command.startswith("mplecheck fit")]
    assert len(term_results) == 7
    for term_result in term_results:
        json_output = invoke_cli(*shlex.split(term_result.command)[1:], "--json").stdout
        assert json.loads(json_output)["parameters"]["beta"]["estimate"] == pytest.approx(
            term_result.figures["beta with the term added"]
        )

    extended_arguments = shlex.split(index_answers(report)["next-step"].command)[1:]
    invoke_cli(*extended_arguments, "-k", "overall", "--out", tmp_path / "second")
    extended_result = mc.load_report(tmp_path / "second/report.json")["audit.fit.overall"]
    assert extended_result.figures["p-value"] > 1e-6 > report["audit.fit.overall"].figures["p-value"]
    assert ("does not fit" in invoke_cli("fit", *extended_arguments[1:]).output) == (
        extended_result.verdict == "refuted"
    )


@pytest.mark.parametrize(("diagonal", "scale"), [("fields", 1.0), ("beta-fields", 0.5)])
def test_local_fields_from_file_enter_audited_law(diagonal, scale, write, tmp_path):
    path = write("J.csv", "0.9,1,0\n1,-0.4,1\n0,1,0.2\n")
    options = ["--couplings", path, "--format", "matrix", "--beta", 0.5, "--field", 0.1, "--out", tmp_path / "out"]
    assert invoke_cli("audit", *options).exit_code == 2
    assert invoke_cli("audit", *options, "--diagonal", diagonal, "-k", "zero-field").exit_code == 0
    assert mc.load_report(tmp_path / "out/report.json").results[0].summary.endswith(f"size {0.1 + 0.9 * scale:.4g}.")


def test_tutorial_script_intervals_cover_true_parameters(monkeypatch):
    monkeypatch.chdir(ROOT)
    [script] = re.findall(r"```py\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    exec(script, namespace := {})
    assert index_answers(namespace["report"])["trust"].tone == "good"
    intervals = mc.fit(namespace["model"], namespace["spins"]).interval()
    for name, true_value in runpy.run_path("examples/make_lettuce.py")["TRUTH"].items():
        assert intervals[name][0] < true_value < intervals[name][1]


@pytest.mark.integration
def test_rerun_in_worker_process_reproduces_figures(passing_report, accepted_spins):
    original_result = passing_report["audit.coverage[joint]"]
    namespace = {"mc": mc, "model": LATTICE_MODEL, "spins": accepted_spins}
    [rerun_result] = eval(original_result.rerun.removesuffix(")") + ", workers=1)", namespace).results
    assert rerun_result.figures == original_result.figures

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.conformance.execution import growth
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.learner import objectives, samples
from mplecheck.exact.enumeration import encode_states

from support import learners
from support.helpers import EXAMPLES, get_verdicts_by_id, invoke_cli, load_report_json, mark_names
from support.learners import declare_small, fit_nodewise
from support.recorded_verdicts import assert_matches_record
from support.witness_replay import replay_result


def run_learner_check(learner, *select, profile="quick", **options):
    return mc.check_learner(learner, profile=profile, workers=0, select=list(select), **options)


@pytest.mark.integration
@pytest.mark.parametrize(
    "name",
    mark_names(pytest.mark.slow, learners.CORRECT, learners.CORRECT.keys() - {"likelihood", "wasteful", "conventions"}),
)
def test_correct_learners_pass(name):
    report = run_learner_check(learners.CORRECT[name])
    assert_matches_record(f"correct learner/{name}", report)
    assert report.exit_code == 0
    assert report["learner.truth.small"].verdict == report["learner.rate"].verdict == "holds"
    assert [answer.id for answer in report.overview.answers] == ["rate", "power"]


def test_builtin_learner_reaches_optimum_and_detects_nonexistence():
    report = run_learner_check(learners.CORRECT["mc.learn"], ".optimum", ".formulas")
    assert set(get_verdicts_by_id(report).values()) == {"holds"}


@pytest.mark.slow
@pytest.mark.parametrize("name", learners.CORRECT)
def test_correct_learners_pass_on_fifty_seeds(name):
    assert [seed for seed in range(50) if run_learner_check(learners.CORRECT[name], seed=seed).exit_code] == []


MESSAGE_CONSTANTS = {"10,000 rows": "10,000", "other objective": "objective='nodewise'", "overwrites": "spins"}


@pytest.mark.parametrize("name", mark_names(pytest.mark.slow, learners.FAULTY, {"16 columns"}))
def test_each_fault_is_refuted_and_diagnosed(name):
    learner, check_name, expected_cause_id = learners.FAULTY[name]
    report = run_learner_check(learner, f"learner.{check_name}")
    assert_matches_record(f"faulty learner/{name}", report)
    [result] = report.results
    assert (result.verdict, result.cause_id) == ("refuted", expected_cause_id)
    assert MESSAGE_CONSTANTS.get(name, "") in result.diagnosis


@pytest.mark.parametrize(
    ("transform", "expected_cause_id"),
    [
        (lambda J, h: (np.abs(J), h), "couplings.signs-dropped"),
        (lambda J, h: (J[::-1, ::-1], h[::-1]), "order.reversed"),
        (lambda J, h: (J, h[::-1]), "field.reversed"),
    ],
)
def test_shared_input_faults_are_diagnosed(transform, expected_cause_id):
    learner = learners.build_output_mutant(transform, max_n=4, objective="nodewise")
    assert run_learner_check(learner, "optimum.value").results[0].cause_id == expected_cause_id


def test_bias_that_also_refutes_rate_is_one_fault():
    [fault] = run_learner_check(learners.FAULTY["log-odds"][0], ".rate", ".small").overview.faults
    assert (len(fault.ids), fault.cause_id) == (2, "estimate.log-odds")


def test_error_near_tolerance_suggests_a_tolerance_that_passes():
    learner = learners.build_output_mutant(lambda J, h: (J, h + 3e-4), max_n=3, objective="nodewise")
    [result] = run_learner_check(learner, "optimum.value").results
    assert result.verdict == "refuted"
    assert "tolerance=0.001" in result.summary
    assert run_learner_check(mc.declare(learner, tolerance=0.001), "optimum.value").passed


def test_learner_that_always_returns_none_fails():
    learner = mc.declare(lambda spins: None, max_n=3)
    assert run_learner_check(learner, ".small").results[0].verdict == "refuted"
    assert run_learner_check(learner, ".rate").exit_code


def test_existence_check_is_not_applicable_when_learner_never_returns_none():
    [result] = run_learner_check(learners.CORRECT["likelihood"], ".existence").results
    assert result.verdict == "not-applicable"
    assert "22 of 22" in result.summary


def fit_with_crash_above_two_spins(spins):
    if spins.shape[1] > 2:
        raise IndexError("column index 2 is out of range")
    return fit_nodewise(spins)


@pytest.mark.integration
@pytest.mark.parametrize("check_name", ["truth.small", "optimum.value", "rate"])
def test_crash_is_an_error_with_shrunk_witness_that_replays(check_name):
    learner = declare_small(fit_with_crash_above_two_spins, objective="nodewise")
    [result] = run_learner_check(learner, f"learner.{check_name}").results
    assert (result.verdict, result.witness["n"]) == ("error", 3)
    assert replay_result("learner", result, learner).verdict == "error"
    assert replay_result("learner", result, learners.CORRECT["node-wise"]).verdict == "holds"


@pytest.mark.parametrize("name", ["log-odds", "last row", "only constants", "not symmetric", "overwrites"])
def test_replay_evaluates_only_the_stored_input(name):
    learner, check_name, expected_cause_id = learners.FAULTY[name]
    [result] = run_learner_check(learner, f"learner.{check_name}").results
    replayed = replay_result("learner", result, learner)
    assert (replayed.verdict, replayed.cause_id) == ("refuted", expected_cause_id)
    call_shapes = []

    def fit_and_record(spins):
        call_shapes.append(spins.shape)
        return fit_nodewise(spins) if mc.learn(spins).exists else None

    assert replay_result("learner", result, declare_small(fit_and_record, objective="nodewise")).verdict == "holds"
    assert call_shapes == [(result.witness["rows"], result.witness["n"])]


def test_single_failure_on_a_law_does_not_refute():
    call_count = 0

    def fit_with_first_call_biased(spins):
        nonlocal call_count
        J, h = fit_nodewise(spins)
        call_count += len(spins) == 50_000
        return J, h + (call_count == 1)

    [result] = run_learner_check(declare_small(fit_with_first_call_biased), ".weak").results
    assert result.figures["largest error"] > 0.9
    assert result.verdict == "holds"


def test_dropping_large_laws_for_time_is_inconclusive(monkeypatch):
    elapsed_seconds = 0.0

    def fit_slowly(spins):
        nonlocal elapsed_seconds
        elapsed_seconds += 20
        return fit_nodewise(spins)

    monkeypatch.setattr(growth, "time", SimpleNamespace(perf_counter=lambda: elapsed_seconds))
    [result] = run_learner_check(fit_slowly, ".large").results
    assert (result.verdict, result.figures["laws"]) == ("inconclusive", 1)


def test_systematic_sample_has_expected_state_counts():
    law = mc.gibbs(mc.Model(families.sk(5, rng=0), [[1, 2, -3]]), 0.8, 0.2)
    states, probabilities = samples.enumerate_states(law)
    spins = samples.draw_systematic_sample(law, 1000, np.random.default_rng(0))
    state_counts = np.bincount(encode_states(spins), minlength=32)[encode_states(states)]
    assert len(spins) == 1000
    assert np.abs(state_counts - 1000 * probabilities).max() < 1


def test_likelihood_optimum_matches_sample_moments_under_formula():
    model = mc.Model(families.ring(5), [[1, 2, -3]])
    spins = mc.gibbs(model, 0.3, 0.1).sample(300, rng=0)
    optimum = objectives.compute_optimum(objectives.WeightedSample.from_probe(Probe(model, spins=spins)), "likelihood")
    states, probabilities, _ = reference.law(optimum.couplings, model.clauses, 1.0, optimum.fields)
    assert probabilities @ states == pytest.approx(spins.mean(axis=0), abs=1e-9)
    assert (states.T * probabilities) @ states == pytest.approx(spins.T @ spins / 300, abs=1e-9)


# With two spins, every objective has this closed form.
PROGRAM_SOURCE = """
import csv, sys
from pathlib import Path
import numpy as np

directory = Path(sys.argv[1])
for case in csv.DictReader(open(directory / "cases.csv")):
    spins = np.loadtxt(directory / case["spins"], delimiter=",", ndmin=2)
    states = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    counts = (spins @ states.T == 2).sum(axis=0)
    if not counts.all():
        (directory / case["couplings"]).write_text("NA")
        continue
    coupling = np.log(counts + PSEUDOCOUNT) @ states.prod(axis=1) / 4
    np.savetxt(directory / case["couplings"], [[0, coupling], [coupling, 0]], delimiter=",")
    np.savetxt(directory / case["fields"], np.log(counts + PSEUDOCOUNT) @ states / 4)
"""


@pytest.mark.integration
def test_program_is_checked_and_its_witness_replayed(write, tmp_path):
    correct_command, faulty_command = (
        f"{sys.executable} {write(f'{count}.py', PROGRAM_SOURCE.replace('PSEUDOCOUNT', count))}" for count in "01"
    )
    options = ["--objective", "joint", "--max-n", 2, "--profile", "quick", "-n", 1, "-k", ".optimum"]
    assert (
        invoke_cli("check", "learner", "--command", faulty_command, *options, "--out", tmp_path / "out").exit_code == 1
    )
    assert [result["verdict"] for result in load_report_json(tmp_path / "out")["results"]] == ["refuted", "holds"]
    [witness_path] = (tmp_path / "out/witnesses").iterdir()
    assert invoke_cli("replay", witness_path, "--command", faulty_command).exit_code == 1
    assert invoke_cli("replay", witness_path, "--command", correct_command).exit_code == 0


@pytest.mark.integration
def test_scikit_learn_passes_only_without_its_default_penalty(tmp_path):
    options = ["--profile", "quick", "-n", 1, "--out", tmp_path]
    module_path = EXAMPLES / "sklearn_learner.py"
    assert invoke_cli("check", "learner", f"{module_path}:unpenalised", *options).exit_code == 0
    assert invoke_cli("check", "learner", f"{module_path}:default", *options, "-k", ".value").exit_code == 1
    assert load_report_json(tmp_path)["results"][0]["cause_id"] == "penalty.l2-couplings"

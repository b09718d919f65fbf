import json
import re
import shlex
import sys

import numpy as np
import pytest

import mplecheck as mc
from mplecheck.checks import Settings
from mplecheck.conformance import SystemUnderTest, load_subject

from support import estimators
from support.estimators import CORRECT, fit_mple
from support.faulty_estimators import FAULTS, build_penalized_estimator, convert_mple
from support.helpers import EXAMPLES, build_select_flags, get_verdicts_by_id, invoke_cli, load_report_json, mark_names
from support.recorded_verdicts import assert_matches_record

CI_ESTIMATOR_NAMES = {"newton", "half_of_the_sites", "full_likelihood"}
LONG_RUNNING_FAULTS = {
    *("10,000 observations", "counts ignored", "independent sites", "errors without the formula", "J in int8"),
    *("conditional error of h", "clipped chances", "errors forget √N, coverage", "errors too wide", "memory order"),
    *("formula ignored, not the MPLE", "not the MPLE, sign", "not the MPLE, shifted", "not the MPLE, doubled"),
    *("inconsistent", "negative h", "last clause", "formula ignored", "node-wise", "above 100 spins", "transposes"),
}
ALGORITHM_1_OPTIONS = {"bound": 2, "gradient_tolerance": 1, "max_row_sum": 1}
ALGORITHM_1_FLAGS = ["--takes-clauses", "--bound", 2, "--gradient-tolerance", 1, "--max-row-sum", 1]

ESTIMATOR_SOURCE = """
from pathlib import Path

import mplecheck as mc

previous = None

def estimator(J, spins):
    global previous
    with Path(__file__).with_suffix(".log").open("a") as log:
        print(len(J), file=log)
    fit = mc.fit(mc.Model(J), spins)
    {statement}
    return fit.beta, fit.h
"""
STALE_CACHE_STATEMENT = """key = J.tobytes(), spins.shape
    previous = previous if previous and previous[0] == key else (key, fit)
    fit = previous[1]"""


def run_quick_checks(estimator, select, **options):
    return mc.check_estimator(estimator, profile="quick", select=select, **options)


@pytest.fixture
def write_estimator(write):
    """Write an estimator that runs `statement` before it returns the MPLE, and return its target."""
    return lambda name, statement="": f"{write(f'{name}.py', ESTIMATOR_SOURCE.format(statement=statement))}:estimator"


@pytest.mark.parametrize("name", mark_names(pytest.mark.integration, FAULTS, LONG_RUNNING_FAULTS))
def test_each_fault_is_refuted_with_its_cause(name):
    fault = FAULTS[name]
    report = mc.check_estimator(fault.function, profile=fault.profile, select=f"estimator.{fault.check_name}")
    assert_matches_record(f"faulty estimator/{name}", report)
    [result] = report.results
    assert (result.verdict, result.cause_id) == ("refuted", fault.cause_id)
    assert fault.constant in result.diagnosis
    if fault.predicate_id:
        assert fault.predicate_id in result.witness["predicate_ids"]


def test_every_check_has_a_faulty_estimator():
    checks = load_subject("estimator").build_checks(SystemUnderTest.from_function(print), Settings())
    assert {check.id for check in checks} == {f"estimator.{fault.check_name}" for fault in FAULTS.values()}


@pytest.mark.integration
@pytest.mark.parametrize("name", mark_names(pytest.mark.slow, CORRECT, set(CORRECT) - CI_ESTIMATOR_NAMES))
def test_correct_estimator_passes(name):
    report = mc.check_estimator(CORRECT[name], profile="quick")
    assert report.passed, report.surprises
    assert_matches_record(f"correct estimator/{name}", report)


@pytest.mark.slow
@pytest.mark.parametrize("name", CORRECT)
def test_correct_estimator_passes_on_fifty_seeds(name):
    assert [
        seed for seed in range(50) if not mc.check_estimator(CORRECT[name], profile="quick", seed=seed).passed
    ] == []


@pytest.mark.integration
def test_checks_that_fail_for_one_cause_form_one_fault():
    estimator = mc.declare(convert_mple(lambda beta, h: (2 * beta, h)), max_n=20)
    [fault] = run_quick_checks(estimator, ["value.", "consistency.truth"]).overview.faults
    assert fault.cause_id == "convention.couplings-halved"
    assert {"estimator.value.fixed", "estimator.value.scale", "estimator.consistency.truth"} <= set(fault.ids)


def test_witness_of_second_fault_does_not_shrink_to_first_fault():
    def fit_with_two_faults(J, spins):
        estimate = fit_mple(J / 2, spins)
        return estimate if estimate is None or len(spins) < 100 else estimate + 0.5

    [result] = run_quick_checks(fit_with_two_faults, "value.drawn").results
    assert result.witness["rows"] >= 100
    assert "beta is doubled" in result.summary


def test_invariance_summary_quotes_both_outputs():
    estimator = build_penalized_estimator(1, 0)
    [result] = run_quick_checks(estimator, "invariance.scaling").results
    J, spins = mc.Model.from_data(result.witness).dense, np.array(result.witness["spins"])
    for couplings in (J, J / 8):
        assert f"β = {estimator(couplings, spins)[0]:.6g}" in result.summary


def test_bias_check_without_power_is_inconclusive_for_other_estimators():
    report = mc.check_estimator(mc.declare(fit_mple, mple=False, one_sample=True, max_n=20), profile="quick")
    assert (report.exit_code, report["estimator.consistency.truth"].verdict) == (3, "inconclusive")


def test_bias_check_without_power_is_not_applicable_to_mple():
    [result] = run_quick_checks(mc.declare(fit_mple, one_sample=True, max_n=100), "consistency.truth").results
    assert result.verdict == "not-applicable"


def test_known_failure_does_not_excuse_crash_among_wrong_outputs():
    def crash_or_return_constant(J, spins):
        return 1 / 0 if len(J) == 4 else (0.123, 0.0)

    assert not run_quick_checks(crash_or_return_constant, "value.drawn", known_failure=["value.drawn"]).passed


@pytest.mark.parametrize(
    "convert_output",
    [
        lambda params: params.tolist(),
        lambda params: (params["beta"], params["h"], params.to_numpy()[2:]),
        lambda params: {"beta": params["beta"], "h": params["h"], "gamma": params.to_numpy()[2:]},
        lambda params: params[["h", "beta", *params.index[2:]]],
    ],
)
def test_every_output_type_with_covariates_is_parsed(convert_output):
    def fit_and_convert(J, spins, covariates):
        return convert_output(estimators.fit_with_covariates(J, spins, [], covariates))

    assert run_quick_checks(fit_and_convert, "value.covariates").passed


@pytest.mark.parametrize("output", ["0.5", [], {"b": 0.5}, (0.5, 0.1, 0.2)])
def test_malformed_output_is_one_fault(output):
    report = run_quick_checks(lambda J, spins: output, ["value.fixed", "consistency.truth"])
    [fault] = report.overview.faults
    assert (fault.cause_id, len(fault.ids)) == ("output.malformed", 2)


@pytest.mark.integration
def test_worker_process_generates_same_inputs_as_main_process():
    estimator, selection = convert_mple(lambda beta, h: (2 * beta, h)), ["value.drawn", "existence.drawn"]
    expected, actual = (run_quick_checks(estimator, selection, workers=count) for count in (0, 1))
    assert expected["estimator.value.drawn"].witness
    for actual_result, expected_result in zip(actual.results, expected.results, strict=True):
        assert (actual_result.covered, actual_result.witness) == (expected_result.covered, expected_result.witness)


def test_beta_only_output_is_detected_with_three_spins():
    assert run_quick_checks(mc.declare(estimators.fit_beta, max_n=3), "value.drawn").passed


def test_call_count_respects_max_calls():
    calls = []

    def count_and_fit(J, spins):
        calls.append(len(J))
        return fit_mple(J, spins)

    assert mc.check_estimator(mc.declare(count_and_fit, max_calls=300), profile="quick").passed
    assert 100 < len(calls) <= 300


def test_fault_above_100_spins_shrinks_to_near_threshold():
    [result] = mc.check_estimator(FAULTS["above 100 spins"].function, select="value.large").results
    assert 100 < result.witness["n"] <= 110
    assert result.witness["expected"] != result.witness["got"]


def fit_or_raise(J, spins):
    return 1 / 0 if (estimate := fit_mple(J, spins)) is None else estimate


@pytest.mark.integration
def test_exception_means_no_mple_only_with_refuses_with():
    assert set(get_verdicts_by_id(run_quick_checks(fit_or_raise, "existence.")).values()) == {"error", "not-applicable"}
    assert run_quick_checks(mc.declare(fit_or_raise, refuses_with=ArithmeticError), "existence.").passed


def test_replicated_check_treats_crash_without_mple_as_missing_estimate():
    [result] = run_quick_checks(mc.declare(fit_or_raise, one_sample=True, max_n=4), "consistency.truth").results
    assert (result.verdict, result.crashed) == ("inconclusive", False)


@pytest.mark.integration
def test_crash_in_replicated_check_shrinks_to_input_with_mple():
    def crash_on_large_input(J, spins):
        return 1 / 0 if len(J) > 50 else fit_or_raise(J, spins)

    [result] = run_quick_checks(crash_on_large_input, "consistency.untruncated").results
    assert (result.verdict, result.crashed, result.witness["n"]) == ("error", True, 51)
    assert "ZeroDivisionError" in result.summary
    assert mc.fit(mc.Model.from_data(result.witness), result.witness["spins"]).exists


def test_estimator_that_always_returns_none_fails():
    assert mc.check_estimator(lambda J, spins: None, select="value.fixed").exit_code == 1


def test_modifying_arguments_affects_no_other_check():
    def fit_and_clear_arguments(J, spins):
        estimate = fit_mple(J, spins)
        J[:], spins[:] = 0, 0
        return estimate

    assert run_quick_checks(fit_and_clear_arguments, ["value.fixed", "invariance."]).passed


@pytest.mark.integration
def test_algorithm_1_passes_only_with_its_flippable_mask(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import algorithm_1

    estimator = mc.declare(algorithm_1.estimator, **ALGORITHM_1_OPTIONS)
    assert run_quick_checks(estimator, ["value.fixed", "truncation.", "existence."]).passed
    monkeypatch.setattr(algorithm_1, "flippable", lambda spins, clauses: np.ones(spins.shape, bool))
    assert run_quick_checks(estimator, "truncation.value").exit_code == 1


@pytest.mark.integration
def test_algorithm_1_passes_as_command(tmp_path):
    command = shlex.join([sys.executable, str(EXAMPLES / "algorithm_1.py")])
    flags = [*ALGORITHM_1_FLAGS, *build_select_flags(["value.fixed", "truncation.", "existence.flat"]), "-n", 1]
    invocation = invoke_cli("check", "estimator", "--command", command, "--profile", "quick", *flags, "--out", tmp_path)
    assert invocation.exit_code == 0, invocation.output
    assert [result["verdict"] for result in load_report_json(tmp_path)["results"]] == ["holds"] * 5


@pytest.mark.integration
@pytest.mark.parametrize(
    ("source", "expected_pattern"),
    [
        ("raise SystemExit('no licence')", "status 1.*no licence"),
        ("pass", "did not write answers.csv"),
        ("import sys; open(sys.argv[1] + '/answers.csv', 'w').write('case,beta\\n1,0.5\\n')", "no row for"),
    ],
)
def test_protocol_violation_is_error(write, tmp_path, source, expected_pattern):
    command = f"{sys.executable} {write('program.py', source)}"
    invocation = invoke_cli("check", "estimator", "--command", command, "-k", "value.fixed", "--out", tmp_path / "out")
    assert invocation.exit_code == 3
    assert re.search(expected_pattern, invocation.output)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("check_name", "statement", "exit_code", "expected_call_count"),
    [
        # Two calls detect the output format, except in the replay of a replicated check's crash.
        ("value.fixed", "return -fit.beta, fit.h", 1, 3),
        ("value.successive", STALE_CACHE_STATEMENT, 1, 4),
        ("value.large", "assert len(J) <= 50", 3, 3),
        ("consistency.truth", "assert len(J) <= 50", 3, 1),
    ],
    ids=["wrong", "stale", "crash", "replicated crash"],
)
def test_replay_evaluates_only_stored_input(
    write_estimator, tmp_path, check_name, statement, exit_code, expected_call_count
):
    faulty_target, correct_target = write_estimator("faulty", statement), write_estimator("correct")
    flags = ["--profile", "quick", "-k", check_name, "--out", tmp_path / "out"]
    assert invoke_cli("check", "estimator", faulty_target, *flags).exit_code == exit_code
    [witness_path] = (tmp_path / "out/witnesses").iterdir()
    witness_size = json.loads(witness_path.read_text())["witness"]["n"]
    assert witness_size <= 51
    assert invoke_cli("replay", witness_path, "--target", faulty_target).exit_code == exit_code
    assert invoke_cli("replay", witness_path, "--target", correct_target).exit_code == 0
    call_sizes = list(map(int, (tmp_path / "correct.log").read_text().split()))
    assert (len(call_sizes), call_sizes[-1]) == (expected_call_count, witness_size)


@pytest.mark.integration
def test_declaring_convention_removes_witness(write_estimator, tmp_path):
    target = write_estimator("doubled", "return 2 * fit.beta, fit.h")
    arguments = ["check", "estimator", target, "-k", "value.fixed", "--out", tmp_path / "out"]
    assert invoke_cli(*arguments).exit_code == 1
    [witness_path] = (tmp_path / "out/witnesses").iterdir()
    assert json.loads(witness_path.read_text())["witness"]["n"] <= 3
    assert "factor=0.5" in invoke_cli("replay", witness_path, "--target", target).output
    assert invoke_cli(*arguments, "--factor", 0.5).exit_code == 0
    assert not witness_path.exists()


def test_run_with_every_check_out_of_scope_does_not_pass():
    assert mc.check_estimator(mc.declare(estimators.fit_truncated_mple, max_n=1), select="value.").exit_code == 3

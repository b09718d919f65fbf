import pytest

import mplecheck as mc

from support import learners, solvers
from support.helpers import FAILING_CLAIMS_PATH, MIXED_SELECTION, load_comparable_results, load_report_json

QUICK_ARGUMENTS = ["--mplecheck", "--mplecheck-profile=quick", f"--mplecheck-claims={FAILING_CLAIMS_PATH}"]


@pytest.mark.integration
def test_xdist_report_matches_in_process_report(pytester):
    pytest_result = pytester.runpytest_subprocess(*QUICK_ARGUMENTS, "-n2", "-k", " or ".join(MIXED_SELECTION))
    mc.run("quick", FAILING_CLAIMS_PATH, select=MIXED_SELECTION, workers=0, out=pytester.path / "direct")
    pytest_result.assert_outcomes(passed=len(load_comparable_results(pytester.path / "direct")))
    assert load_comparable_results(pytester.path / "reports/latest") == load_comparable_results(
        pytester.path / "direct"
    )


@pytest.mark.slow
def test_xdist_worker_crash_fails_one_check(pytester):
    selection = "troubled.before or troubled.crash or troubled.after"
    pytest_result = pytester.runpytest_subprocess(*QUICK_ARGUMENTS, "-n1", "-k", selection)
    pytest_result.assert_outcomes(passed=2, failed=1)
    report = load_report_json(pytester.path / "reports/latest")
    assert ([result["verdict"] for result in report["results"]], report["partial"]) == (
        ["holds", "error", "holds"],
        False,
    )


def test_inactive_plugin_imports_no_numpy_and_writes_no_file(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    pytester.makepyfile(
        test_it="import sys\ndef test(): assert 'mplecheck' in sys.modules and 'numpy' not in sys.modules"
    )
    pytester.runpytest_subprocess("-p", "no:cacheprovider").assert_outcomes(passed=1)
    assert {path.name for path in pytester.path.glob("[!r]*")} == {"test_it.py", "stdout", "stderr"}
    assert not (pytester.path / "reports").exists()


ESTIMATOR_TEST_TEMPLATE = """
import mplecheck as mc

def estimator(J, spins):
    fit = mc.fit(mc.Model(J), spins)
    return (fit.beta, fit.h) if fit.exists else {fallback}

@mc.parametrize_with_checks(
    estimator=estimator, profile="quick", expected_failures={{"estimator.existence.flat": "not detected yet"}}
)
def test_implementation(check):
    check()
"""


def test_decorator_generates_tests_with_expected_failures(pytester):
    pytester.makepyfile(ESTIMATOR_TEST_TEMPLATE.format(fallback="(0.0, 0.0)"))
    pytest_result = pytester.runpytest_inprocess("-rx", "-k", "value.fixed or flat or one-sign or all-frozen")
    pytest_result.assert_outcomes(passed=1, xfailed=1, failed=1, skipped=1)
    pytest_result.stdout.fnmatch_lines(
        ["*Cause: a finite answer*", "*Rerun: mplecheck check estimator*", "*not detected yet"]
    )


@pytest.mark.parametrize(("fallback", "expected_line"), [("None", "*now passes*"), ("1 / 0", "*ZeroDivisionError*")])
def test_expected_failure_fails_on_pass_or_crash(pytester, fallback, expected_line):
    pytester.makepyfile(ESTIMATOR_TEST_TEMPLATE.format(fallback=fallback))
    pytest_result = pytester.runpytest_inprocess("-k", "existence.flat")
    pytest_result.assert_outcomes(failed=1)
    pytest_result.stdout.fnmatch_lines([expected_line])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "at least one"),
        ({"estimator": print, "expected_failures": {"estimator.nothing": "why"}}, "names no check"),
        ({"estimator": print, "expected_failures": {"estimator.value": ""}}, "a reason"),
        ({"estimator": print, "expected_failures": ["estimator.value"]}, "a reason"),
        ({"estimator": print, "workers": 2}, "no keyword 'workers'"),
    ],
)
def test_decorator_rejects_invalid_keywords(keywords, message):
    with pytest.raises(mc.InputError, match=message):
        mc.parametrize_with_checks(**keywords)


SOLVER_AND_LEARNER_TEST = """
import mplecheck as mc
from support import learners, solvers

@mc.parametrize_with_checks(solver=solvers.UNDER_TEST, learner=learners.UNDER_TEST, profile="quick")
def test_implementation(check):
    check()
"""


@pytest.mark.integration
@pytest.mark.parametrize(
    ("solver", "learner", "outcome"),
    [
        (solvers.CORRECT["energy"], learners.CORRECT["conventions"], "passed"),
        (solvers.FAULTY["edges twice"][0], learners.FAULTY["log-odds"][0], "failed"),
    ],
)
def test_decorator_checks_solver_and_learner(pytester, monkeypatch, solver, learner, outcome):
    monkeypatch.setattr(solvers, "UNDER_TEST", solver, raising=False)
    monkeypatch.setattr(learners, "UNDER_TEST", learner, raising=False)
    pytester.makepyfile(SOLVER_AND_LEARNER_TEST)
    pytester.runpytest_inprocess("-k", "value.small or truth.small").assert_outcomes(**{outcome: 2})

"""The conformance checks of third-party estimators."""

import shlex
import sys

import pytest

import mplecheck as mc

from support.helpers import EXAMPLES, invoke_cli

pytestmark = pytest.mark.integration


def collect_failures(output_directory, *arguments):
    """Check an estimator and return its failed results by name. No check may be inconclusive."""
    invocation = invoke_cli("check", "estimator", *arguments, "--out", output_directory)
    results = mc.load_report(output_directory / "report.json").results
    assert all(result.verdict != "inconclusive" for result in results), invocation.output
    assert sum(result.verdict != "not-applicable" for result in results) >= 10
    return {result.id.removeprefix("estimator."): result for result in results if result.surprising}


def test_scikit_learn_default_has_l2_penalty(tmp_path):
    failures = collect_failures(tmp_path, f"{EXAMPLES}/sklearn_estimator.py:default")
    assert failures["value.fixed"].cause_id == "penalty.l2"
    assert " 1·beta²/2" in failures["value.fixed"].diagnosis
    assert failures["existence.separation"].cause_id == "existence.finite-estimate"


def test_unpenalized_scikit_learn_fails_only_existence_checks(tmp_path):
    failures = collect_failures(tmp_path, f"{EXAMPLES}/sklearn_estimator.py:unpenalised")
    assert {name.partition(".")[0] for name in failures} == {"existence"}
    assert failures["existence.quasi-separation"].cause_id == "existence.finite-estimate"


def test_statsmodels_standard_errors_undercover(tmp_path):
    failures = collect_failures(tmp_path, f"{EXAMPLES}/statsmodels_estimator.py:with_errors")
    assert list(failures) == ["interval.untruncated", "interval.pooled", "interval.weighted"]
    assert {result.cause_id for result in failures.values()} == {"standard-error.inverse-hessian"}


@pytest.mark.parametrize(
    "arguments",
    [
        [EXAMPLES / "statsmodels_estimator.py:logit"],
        [EXAMPLES / "statsmodels_estimator.py:logit", "--profile", "quick"],
        ["--command", shlex.join(["Rscript", str(EXAMPLES / "glm_estimator.R")])],
        [
            "--command",
            shlex.join([sys.executable, str(EXAMPLES / "algorithm_1.py")]),
            "--takes-clauses",
            "--bound=2",
            "--gradient-tolerance=1",
            "--max-row-sum=1",
        ],
    ],
    ids=["statsmodels", "statsmodels at quick", "R glm", "Algorithm 1"],
)
def test_correct_peer_passes(tmp_path, arguments):
    assert collect_failures(tmp_path, *arguments) == {}

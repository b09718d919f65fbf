"""Run one check as a pytest test."""

import pytest

from mplecheck.checks import Check, Result, Settings
from mplecheck.runner.backends import run_in_process
from mplecheck.runner.execute import execute_checks


def run_check(check: Check, settings: Settings, outputs: dict[str, str]) -> Result:
    [result] = execute_checks([check], settings, run_in_process, outputs)
    return result


def report_to_pytest(result: Result, rerun_command: str, xfail_reason: str = "") -> None:
    if result.excused:
        pytest.xfail(xfail_reason)
    if result.surprising:
        cause = f"\nCause: {result.diagnosis}" if result.diagnosis else ""
        pytest.fail(f"{result.verdict}: {result.summary}{cause}\nRerun: {rerun_command}", pytrace=False)
    if result.verdict == "not-applicable":
        pytest.skip(result.summary)

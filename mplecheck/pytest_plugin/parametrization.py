"""Parametrize a user's test with the checks of an implementation."""

from collections.abc import Callable, Mapping
from dataclasses import make_dataclass
from functools import partial
from typing import Any

import pytest

from mplecheck.api.implementations import build_function_job
from mplecheck.checks import Check, Settings
from mplecheck.errors import InputError
from mplecheck.options import OptionGroup, accept_options, define_option
from mplecheck.options.running import RunOptions
from mplecheck.options.subjects import SUBJECTS
from mplecheck.pytest_plugin import SETTING_NAMES
from mplecheck.pytest_plugin.execution import report_to_pytest, run_check
from mplecheck.runner.known_failures import mark_known_failure, match_known_failures

_SubjectOptions = make_dataclass(
    "_SubjectOptions",
    [
        (name, Callable[..., Any] | None, define_option(None, f"An implementation, as for ``mc.check_{name}``."))
        for name in SUBJECTS
    ],
    bases=(OptionGroup,),
    frozen=True,
    kw_only=True,
)


@accept_options(
    _SubjectOptions,
    RunOptions,
    exclude=[definition.name for definition in RunOptions.list_options() if definition.name not in SETTING_NAMES],
)
def parametrize_with_checks(
    *,
    expected_failures: Mapping[str, str] | None = None,
    **options: Any,
) -> pytest.MarkDecorator:
    """Generate one pytest test for each check of one or more implementations.

    Parameters
    ----------
    expected_failures : mapping of str to str, optional
        Maps a check id, or else an id prefix, to the reason for the failure. Such a check is an xfail if it is refuted.
        It fails if the implementation crashes, and also if it passes.

    Returns
    -------
    pytest.MarkDecorator
        For a test that takes ``check`` and calls it.

    Examples
    --------
    >>> import mplecheck as mc
    >>> def estimate(J, spins):
    ...     fit = mc.fit(mc.Model(J), spins)
    ...     return (fit.beta, fit.h) if fit.exists else (0.0, 0.0)
    >>> @mc.parametrize_with_checks(estimator=estimate, expected_failures={"estimator.existence.": "it answers 0"})
    ... def test_estimator(check):
    ...     check()
    """
    implementations = {name: options.pop(name, None) for name in SUBJECTS}
    settings = Settings(**options)
    subject_jobs = [
        build_function_job(subject_name, function)
        for subject_name, function in implementations.items()
        if function is not None
    ]
    if not subject_jobs:
        raise InputError(f"pass at least one of: {', '.join(implementations)}")
    planned_checks = [(job, check) for job in subject_jobs for check in job.plan_checks(settings)]
    reasons = expected_failures or {}
    if not isinstance(reasons, Mapping) or not all(reasons.values()):
        raise InputError(f"expected_failures must map each check id to a reason, not {reasons!r}")
    known_failures = match_known_failures(reasons, [check for _, check in planned_checks], str.startswith)
    outputs: dict[str, str] = {}  # Checks share batches, which then run once.

    def run_and_report(check: Check, rerun_command: str) -> None:
        result = run_check(check, settings, outputs)
        if check.id in known_failures:
            report_to_pytest(mark_known_failure(result), rerun_command, xfail_reason=reasons[known_failures[check.id]])
        else:
            report_to_pytest(result, rerun_command)

    cases = [
        pytest.param(partial(run_and_report, check, job.format_rerun_command(check.id, settings)), id=check.id)
        for job, check in planned_checks
    ]
    return pytest.mark.parametrize("check", cases)

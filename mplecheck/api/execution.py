"""Plan a job, execute its checks and write its report."""

import operator
import warnings
from collections.abc import Callable, MutableMapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mplecheck.api.jobs import Job
from mplecheck.api.writing import (
    assemble_report,
    get_software_versions,
    is_output_file,
    open_output_directory,
    write_report,
)
from mplecheck.checks import Check, Report, Result, Settings, load_report
from mplecheck.checks.report import resolve_report_path
from mplecheck.errors import InputError, InputNotice
from mplecheck.options.running import RunOptions, to_pattern_list
from mplecheck.runner import backends
from mplecheck.runner.backends import Backend
from mplecheck.runner.baseline import compare_with_baseline, require_comparable
from mplecheck.runner.execute import ProgressCallback, execute_checks
from mplecheck.runner.journal import Journal
from mplecheck.runner.known_failures import mark_known_failure, match_known_failures
from mplecheck.runner.serialization import deserialize_output
from mplecheck.runner.sources import ModuleDigest

_PILOT_TIMEOUT_MESSAGE = (
    "The pilot calls did not end within {seconds:g} s, so every check is likely to time out. "
    "Raise --time-budget, or reduce the workload with --max-n and --max-calls."
)


class RunInterrupted(KeyboardInterrupt):
    """A KeyboardInterrupt that is re-raised after the partial `report` has been written."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def _emit_warning(message: str) -> None:
    warnings.warn(message, InputNotice, stacklevel=2)


def run_job(
    job: Job,
    *,
    report_progress: ProgressCallback | None = None,
    notify: Callable[[str], None] = _emit_warning,
    **options: Any,
) -> Report:
    """Run `job` with the `options` of `RunOptions`, and write the report if ``out`` is set.

    All validation happens before any file is written. `notify` is called immediately with a warning about a slow
    implementation, and with the location of an archived report.
    """
    run_options = RunOptions(**options)
    settings = Settings(run_options.profile, run_options.seed, run_options.false_alarm)
    all_checks = job.plan_checks(settings)
    is_selected = _build_id_filter(to_pattern_list(run_options.select), all_checks)
    checks = [check for check in all_checks if is_selected(check.id)]
    planned_ids = [check.id for check in checks]
    known_failures = match_known_failures(to_pattern_list(run_options.known_failure), all_checks, operator.contains)
    baseline = _load_baseline(run_options, planned_ids)

    with ExitStack() as stack:
        backend = stack.enter_context(backends.open_backend(run_options.workers, run_options.scheduler))
        pilot_result = _run_pilot(job, settings, is_selected, backend, notify)
        journal = None
        if run_options.out is not None:
            output_directory = stack.enter_context(open_output_directory(Path(run_options.out)))
            journal = Journal(
                output_directory.path / "journal.jsonl", _build_run_identity(job, settings), resume=run_options.resume
            )
            journal.record_sources(pilot_result.sources)
        execution = _collect_results(checks, settings, backend, {} if journal is None else journal, report_progress)
        results = [
            mark_known_failure(result) if result.id in known_failures else result for result in execution.results
        ]
        report = assemble_report(job, settings, planned_ids, results, [*pilot_result.notes, *execution.notes])
        if baseline is not None:
            report = compare_with_baseline(report, baseline, str(run_options.baseline), is_selected)
        if journal is not None:
            try:
                notice = write_report(report, output_directory, job.compute_key(settings))
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("The report was not fully written. Run the same command with --resume to finish.")
                raise
            if not report.partial:
                journal.mark_finished()
            if notice:
                notify(notice)
    if execution.is_interrupted:
        raise RunInterrupted(report)
    return report


def _build_id_filter(patterns: Sequence[str], checks: list[Check]) -> Callable[[str], bool]:
    # Otherwise one misspelled pattern among several would silently deselect its checks.
    for pattern in patterns:
        if not any(pattern in check.id for check in checks):
            raise InputError(f"no check matches {pattern!r}")
    return lambda check_id: not patterns or any(pattern in check_id for pattern in patterns)


def _load_baseline(run_options: RunOptions, planned_ids: list[str]) -> Report | None:
    if run_options.baseline is None:
        return None
    baseline = load_report(run_options.baseline)
    if run_options.out is not None and is_output_file(Path(run_options.out), resolve_report_path(run_options.baseline)):
        raise InputError(
            f"this run would overwrite its own baseline {run_options.baseline}, and a retry would then pass; "
            "copy the baseline elsewhere, or choose another --out"
        )
    require_comparable(baseline, str(run_options.baseline), set(planned_ids))
    return baseline


def _build_run_identity(job: Job, settings: Settings) -> dict[str, Any]:
    """Return the values that must equal the journal's for a run to resume, apart from the module digests."""
    software_versions = {f"the version of {name}": version for name, version in get_software_versions().items()}
    return asdict(settings) | software_versions | {"job": job.record["kind"], "code and data": job.content_hash}


@dataclass
class _PilotResult:
    notes: list[str] = field(default_factory=list)
    sources: list[ModuleDigest] = field(default_factory=list)
    """A worker reports each module only once, so the journal needs the modules that the pilot run loaded."""


def _run_pilot(
    job: Job, settings: Settings, is_selected: Callable[[str], bool], backend: Backend, notify: Callable[[str], None]
) -> _PilotResult:
    if job.build_pilot_batch is None:
        return _PilotResult()
    batch = job.build_pilot_batch(settings, is_selected)
    try:
        [(_, outcome)] = backend([batch], settings, lambda _: True)
    except ConnectionError as error:
        raise InputError(str(error)) from None
    pilot_result = _PilotResult(sources=list(outcome.sources))
    message = None  # A failure other than a timeout does not indicate slowness, and the checks will report it.
    if outcome.output is not None:
        message = deserialize_output(outcome.output)
    elif outcome.duration_seconds >= batch.timeout:
        message = _PILOT_TIMEOUT_MESSAGE.format(seconds=batch.timeout)
    if message:
        notify(message)
        pilot_result.notes.append(message)
    return pilot_result


@dataclass
class _ExecutionResult:
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_interrupted: bool = False


def _collect_results(
    checks: list[Check],
    settings: Settings,
    backend: Backend,
    outputs: MutableMapping[str, str],
    report_progress: ProgressCallback | None,
) -> _ExecutionResult:
    """Execute `checks`, and return the completed results even after an interrupt or a lost connection."""
    execution = _ExecutionResult()
    try:
        with closing(execute_checks(checks, settings, backend, outputs, report_progress)) as results:
            for result in results:
                execution.results.append(result)
    except KeyboardInterrupt:
        execution.is_interrupted = True
    except ConnectionError as error:
        execution.notes.append(f"Stopped because {error}.")
    return execution

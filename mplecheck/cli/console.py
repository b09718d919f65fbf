"""Print to the console, and run a job with a progress display."""

import errno
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
lazy from rich.text import Text

from mplecheck.errors import ExitStatus, InputError, escape_control_characters
from mplecheck.options.running import DEFAULT_OUTPUT_DIRECTORY
lazy from mplecheck.api.execution import RunInterrupted, run_job
lazy from mplecheck.api.jobs import Job
lazy from mplecheck.render.terminal import render_summary
lazy from mplecheck.runner import execute

_MAX_PROGRESS_LINE_COUNT = 10


def print_lines(lines: Iterable[str | Text], *, stderr: bool = False) -> None:
    console = _create_console(stderr=stderr, soft_wrap=True, markup=False, highlight=False, emoji=False)
    for line in lines:
        console.print(escape_control_characters(line) if isinstance(line, str) else line)


def _create_console(**options: Any) -> Console:
    def raise_broken_pipe() -> None:
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))

    console = Console(**options)
    # By default rich exits silently with status 1.
    console.on_broken_pipe = raise_broken_pipe  # type: ignore[method-assign]
    return console


@contextmanager
def _display_progress() -> Iterator[execute.ProgressCallback]:
    """Yield a progress callback that draws a bar on a terminal, and otherwise prints a few plain lines."""
    console = _create_console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), "batches", TimeElapsedColumn()
    logged_line_count = 0
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress_bar:
        task = progress_bar.add_task("", total=None)

        def update_progress(completed_count: int, total_count: int) -> None:
            nonlocal logged_line_count
            progress_bar.update(task, completed=completed_count, total=total_count)
            expected_line_count = _MAX_PROGRESS_LINE_COUNT * completed_count // total_count
            if progress_bar.disable and expected_line_count > logged_line_count:
                logged_line_count = expected_line_count
                console.print(f"{completed_count}/{total_count} batches", highlight=False)

        yield update_progress


def run_cli_job(job: Job, run_options: dict[str, Any], *, in_process: bool = False) -> int:
    """Run `job` with `run_options`, print its summary, and return the exit status.

    Set `in_process` for a short job without user code. It then starts workers only if ``workers`` is passed.
    """
    if run_options.get("workers") == 0:
        raise InputError("--workers must be 1 or more, not 0")
    run_options = {"out": Path(DEFAULT_OUTPUT_DIRECTORY), "workers": 0 if in_process else None, **run_options}
    output_directory = run_options["out"]
    printed_notes = list(job.notes)
    print_lines(printed_notes)

    def print_notice(message: str) -> None:
        printed_notes.append(message)
        print_lines([message], stderr=True)

    # A CI server stops a job with SIGTERM, and a shell starts a background job with SIGINT ignored.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    with _display_progress() as update_progress:
        try:
            report = run_job(job, report_progress=update_progress, notify=print_notice, **run_options)
            exit_status = report.exit_code
        except RunInterrupted as interruption:
            report = interruption.report
            exit_status = ExitStatus.INTERRUPTED
    print_lines(note for note in report.notes if note not in printed_notes)
    print_lines([*render_summary(report), f"Report: {output_directory / 'report.html'}"])
    if report.partial:
        print_lines(["Run the same command with --resume to finish."])
    elif any(result.witness for result in report.surprises):
        print_lines([f"Witnesses for 'mplecheck replay': {output_directory / 'witnesses'}"])
    return exit_status

"""The run, list, explain, replay and report commands."""

import sys
from pathlib import Path
from textwrap import shorten
from typing import Annotated
lazy from difflib import get_close_matches

from typer import Argument, Option

from mplecheck.cli.console import print_lines, run_cli_job
from mplecheck.cli.inputs import PythonOption
from mplecheck.cli.options import RunFlags
from mplecheck.errors import InputError
from mplecheck.options.subjects import SUBJECTS
lazy from mplecheck.api import jobs, replaying
lazy from mplecheck.api.implementations import build_function_job
lazy from mplecheck.api.writing import open_output_directory, write_report
lazy from mplecheck.checks import PROFILES, CheckMetadata, Settings, load_report
lazy from mplecheck.claims import collect_claims, list_built_in_claims
lazy from mplecheck.render import FORMATS
lazy from mplecheck.render.terminal import render_explanation, render_summary

ClaimsOption = Annotated[list[Path] | None, Option(help="A Python file of your own claims. May be repeated.")]
_MAX_DESCRIPTION_LENGTH = 70


def run_claims(run_options: RunFlags, claims: ClaimsOption = None) -> int:
    """Check every claim of both papers, and write the report."""
    return run_cli_job(jobs.build_claims_job(claims or ()), run_options)


def _list_claim_metadata(claims: list[Path] | None) -> list[CheckMetadata]:
    return [claim.metadata for claim in [*collect_claims(claims or ()), *list_built_in_claims()]]


def list_claims(
    select: Annotated[str, Option("-k", help="Only claims whose id contains this.")] = "", claims: ClaimsOption = None
) -> None:
    """List the claims, with the verdict that each should reach."""
    matches = sorted(
        (metadata for metadata in _list_claim_metadata(claims) if select in metadata.id),
        key=lambda metadata: metadata.id,
    )
    if not matches:
        raise InputError(f"no claim matches {select!r}")
    id_width = max(len(metadata.id) for metadata in matches)
    lines = []
    for metadata in matches:
        description = metadata.title or shorten(metadata.statement, _MAX_DESCRIPTION_LENGTH, placeholder=" …")
        lines.append(f"{metadata.id:{id_width}}  {metadata.kind:11}  {metadata.expected or '-':7}  {description}")
    print_lines(lines)


def _list_subject_metadata(subject_name: str) -> list[CheckMetadata]:
    """Return the metadata of the checks of `subject_name` in all profiles, since some checks exist in only one."""
    job = build_function_job(subject_name, lambda clauses: None)
    return [check.metadata for profile in PROFILES for check in job.build_checks(Settings(profile))]


def explain_check(
    id: Annotated[str, Argument(help="An id from 'mplecheck list', or of a check of an implementation.")],
    claims: ClaimsOption = None,
) -> None:
    """Show a claim's statement, hypotheses and source."""
    subject_name = id.partition(".")[0]
    metadata_by_id = {
        metadata.id: metadata
        for metadata in (
            _list_subject_metadata(subject_name) if subject_name in SUBJECTS else _list_claim_metadata(claims)
        )
    }
    if id not in metadata_by_id:
        close_matches = get_close_matches(id, metadata_by_id) or ["mplecheck list"]
        raise InputError(f"there is no claim {id!r}; try {' or '.join(close_matches)}")
    print_lines(render_explanation(metadata_by_id[id]))


def replay_witness(
    file: Annotated[Path, Argument(help="A file from a report's witnesses directory.")],
    target: Annotated[str | None, Option(help="The function to run, as FILE.py:NAME, or your file of claims.")] = None,
    command: Annotated[str | None, Option(help="The program to run.")] = None,
    python: PythonOption = None,
    out: Annotated[Path | None, Option(help="Write a report to this directory.")] = None,
) -> int:
    """Judge a stored witness again. This runs only the code that you name here, never what the file names."""
    replay_report = replaying.replay_witness(file, target, command, out, python)
    # The summary lists only unexpected results.
    print_lines(
        f"{result.id} {result.verdict}: {result.summary}" for result in replay_report.results if not result.surprising
    )
    print_lines(render_summary(replay_report))
    return replay_report.exit_code


def render_report(
    file: Annotated[Path, Argument(help="A stored report.json.")],
    format: Annotated[str | None, Option(help="Print one of json, junit, markdown, csv, latex and html.")] = None,
    out: Annotated[Path | None, Option(help="Write every format to this directory.")] = None,
) -> None:
    """Render a stored report again. With no option, print its summary."""
    stored_report = load_report(file)
    if format not in (None, *FORMATS):
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {format!r}")
    if out is not None:
        with open_output_directory(out) as output_directory:
            notice = write_report(stored_report, output_directory)
        print_lines(filter(None, [notice]), stderr=True)
    if format is None:
        print_lines([*stored_report.notes, *render_summary(stored_report)])
    else:
        _, render = FORMATS[format]
        sys.stdout.buffer.write(render(stored_report).encode())

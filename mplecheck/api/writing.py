"""Assemble a report from results, and write it to the output directory."""

import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import mplecheck
from mplecheck.api.jobs import Job
from mplecheck.checks import Report, Result, Settings, WitnessFile, load_report
from mplecheck.errors import InputError
from mplecheck.render import FORMATS
from mplecheck.runner.output_directory import OutputDirectory, lock_output_directory
from mplecheck.runner.sources import VERSIONED_LIBRARIES

_MAX_FILE_STEM_LENGTH = 100
_REPORT_FILE_NAME = FORMATS["json"][0]
_JOB_KEY_FILE_NAME = ".mplecheck-job"
_get_installed_version = cache(version)


def get_software_versions() -> dict[str, str]:
    library_versions = {name: _get_installed_version(name) for name in VERSIONED_LIBRARIES}
    return {"mplecheck": mplecheck.__version__, "python": platform.python_version(), **library_versions}


def assemble_report(
    job: Job, settings: Settings, planned_ids: list[str], results: Iterable[Result], notes: Sequence[str] = ()
) -> Report:
    results_by_id = {result.id: result for result in results}
    ordered_results = [
        _finalize_result(results_by_id[check_id], job, settings)
        for check_id in planned_ids
        if check_id in results_by_id
    ]
    return Report(
        seed=settings.seed,
        partial=len(ordered_results) < len(planned_ids),
        title=job.title,
        provenance={
            "profile": settings.profile,
            "false_alarm": settings.false_alarm,
            "job": job.record,
            "versions": dict(get_software_versions()),
            "platform": f"{platform.system()} {platform.machine()}",
        },
        notes=[*job.notes, *notes],
        planned=planned_ids,
        overview=job.build_overview(ordered_results),
        results=ordered_results,
    )


def _finalize_result(result: Result, job: Job, settings: Settings) -> Result:
    changes = {"rerun": job.format_rerun_command(result.id, settings)}
    if result.verdict == "error" or result.crashed:
        changes["summary"] = job.redact_secrets(result.summary)
    return result.model_copy(update=changes)


@contextmanager
def open_output_directory(path: Path) -> Iterator[OutputDirectory]:
    with lock_output_directory(path) as output_directory:
        try:
            output_directory.require_replaceable(name for name, _ in FORMATS.values())
            yield output_directory
        except OSError as error:
            hint = "The journal retains the completed batches; free disk space and pass --resume"
            raise InputError(f"cannot write to {path}: {error.strerror or error}. {hint}") from error


def is_output_file(output_directory: Path, file: Path) -> bool:
    """Return whether a report in `output_directory` would overwrite `file`, through any path or link."""
    output_paths = [output_directory / name for name, _ in FORMATS.values()]
    return any(output_path.exists() and output_path.samefile(file) for output_path in output_paths)


def build_witness_path(check_id: str) -> str:
    sanitized_id = re.sub(r"[^a-z0-9.-]+", "-", check_id).strip("-.")[:_MAX_FILE_STEM_LENGTH]
    # Different ids can have the same sanitized form.
    hash_suffix = "" if sanitized_id == check_id else f"-{sha256(check_id.encode()).hexdigest()[:6]}"
    return f"witnesses/{sanitized_id}{hash_suffix}.json"


def write_report(report: Report, output_directory: OutputDirectory, job_key: str | None = None) -> str | None:
    """Write `report` in every format, with its witnesses.

    An earlier report is replaced only by a run with the same `job_key` that has all its checks. Otherwise it is
    archived, and the return value is a notice that says where.
    """
    file_names = [name for name, _ in FORMATS.values()]
    previous_files = output_directory.list_generated_files([*file_names, "witnesses/*.json"])
    report_json = report.to_json().encode(errors="backslashreplace")
    is_archived = previous_files and not _is_superseded(output_directory, report, report_json, job_key)
    # Write the JSON files first, so that a failure or an interrupt while rendering loses no data.
    with output_directory.archive_files(previous_files if is_archived else []) as archive_directory:
        output_directory.write_files({_REPORT_FILE_NAME: report_json})
    data_files = {
        build_witness_path(witness_file.id): witness_file.to_json().encode()
        for witness_file in _build_witness_files(report)
    }
    output_directory.write_files(data_files | {_JOB_KEY_FILE_NAME: (job_key or "unknown").encode()})
    written_names = {_REPORT_FILE_NAME, *data_files}
    for name in previous_files:
        if name not in written_names:
            (output_directory.path / name).unlink(missing_ok=True)
    for name, render in FORMATS.values():
        if name not in written_names:
            output_directory.write_files({name: render(report).encode(errors="backslashreplace")})
    if not is_archived:
        return None
    return f"The earlier report in {output_directory.path} is from another run. It is now in {archive_directory}."


def _is_superseded(output_directory: OutputDirectory, report: Report, report_json: bytes, job_key: str | None) -> bool:
    try:
        if (output_directory.path / _REPORT_FILE_NAME).read_bytes() == report_json:
            return True
        is_same_job = (output_directory.path / _JOB_KEY_FILE_NAME).read_text() == job_key
        previous_results = load_report(output_directory.path).results
    except OSError, InputError:
        return False
    return is_same_job and {result.id for result in previous_results} <= {result.id for result in report.results}


def _build_witness_files(report: Report) -> Iterator[WitnessFile]:
    run_fields = {key: report.provenance.get(key) for key in ("job", "profile", "false_alarm")}
    run_fields |= {"seed": report.seed, "migrated_from": report.migrated_from}
    for result in report.results:
        if result.witness is not None:
            result_fields = {"id": result.id, "summary": result.summary, "witness": result.witness}
            with suppress(ValueError):  # An external report may lack the provenance that a witness requires.
                yield WitnessFile.model_validate(run_fields | result_fields)

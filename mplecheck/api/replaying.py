"""Re-evaluate a stored witness.

A witness file is untrusted, so the code that it names is never run. Only the code that the user names is run.
"""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mplecheck.api import implementations, jobs
from mplecheck.api.execution import run_job
from mplecheck.checks import Report, Settings, load_witness
from mplecheck.errors import InputError
from mplecheck.options.definition import StrPath
from mplecheck.options.subjects import SUBJECTS


def replay_witness(
    path: StrPath,
    target: str | None = None,
    command: str | None = None,
    output_directory: Path | None = None,
    python: StrPath | None = None,
) -> Report:
    """Replay the witness at `path` against `target` (a function or a file of claims) or the program `command`."""
    witness_file = load_witness(path)
    job = _build_job(witness_file.job, target, command, python)
    settings = Settings(witness_file.profile, witness_file.seed, witness_file.false_alarm)
    check = next((check for check in job.plan_checks(settings) if check.id == witness_file.id), None)
    if check is None:
        claim_paths = witness_file.job.get("claims")
        hint = f"; for a user claim, pass its file as --target (the witness names {claim_paths})" if claim_paths else ""
        raise InputError(f"there is no check {witness_file.id!r}{hint}")
    if output_directory is not None and Path(path).resolve().parent == output_directory.resolve() / "witnesses":
        raise InputError(f"--out {output_directory} would replace the report of this witness; choose another --out")
    replay_job = replace(
        job,
        build_checks=lambda _: [check.build_replay_check(witness_file.witness) or check],
        build_pilot_batch=None,
        witness=witness_file.witness,
    )
    return run_job(
        replay_job,
        profile=witness_file.profile,
        seed=witness_file.seed,
        false_alarm=witness_file.false_alarm,
        workers=1,
        out=output_directory,
    )


def _build_job(record: Mapping[str, Any], target: str | None, command: str | None, python: StrPath | None) -> jobs.Job:
    job_kind = record.get("kind")
    if job_kind == "run":
        if command is not None or python is not None:
            raise InputError("--command and --python are not valid for the witness of a claim")
        return jobs.build_claims_job(target)
    if not isinstance(job_kind, str) or job_kind not in SUBJECTS:
        raise InputError(f"a witness of a {job_kind!r} job omits the input data; use the rerun command in its report")
    if target is None and command is None:
        recorded_flags = [
            f"--{key} {shlex.quote(str(record[key]))}" for key in ("target", "python", "command") if key in record
        ]
        origin = f" The witness was made with {' '.join(recorded_flags)}" if recorded_flags else ""
        raise InputError(f"replay requires the {job_kind} as --target FILE.py:NAME or --command.{origin}")
    declared_options = record.get("declared", {})
    if not isinstance(declared_options, dict):
        raise InputError(f"the witness's declaration is not a mapping: {declared_options!r:.80}")
    return implementations.build_implementation_job(job_kind, target, command, declared_options, python)

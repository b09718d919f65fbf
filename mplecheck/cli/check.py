"""The check commands: one for each subject, and one for a file of draws."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mplecheck.cli.console import run_cli_job
from mplecheck.cli.inputs import CnfOption, CouplingsOption, PythonOption
from mplecheck.cli.options import DeclarationFlags, ReadFlags, RunFlags
from mplecheck.options import format_flags
from mplecheck.options.subjects import SUBJECTS
lazy from mplecheck.api.implementations import build_implementation_job
lazy from mplecheck.api.jobs import build_stored_draws_job
lazy from mplecheck.readers import Options, read_inputs

TargetArgument = Annotated[str | None, Argument(help="A Python function, as FILE.py:NAME or MODULE:NAME.")]
CommandOption = Annotated[str | None, Option(help="A program in any language, which is given a directory of cases.")]


def build_subject_command(subject_name: str) -> Callable[..., int]:
    def check_implementation(
        target: TargetArgument = None,
        command: CommandOption = None,
        python: PythonOption = None,
        *,
        run_options: RunFlags,
        declared_options: DeclarationFlags,
    ) -> int:
        return run_cli_job(
            build_implementation_job(subject_name, target, command, declared_options, python), run_options
        )

    check_implementation.__name__ = subject_name
    check_implementation.__doc__ = SUBJECTS[subject_name].help
    return check_implementation


def check_sample_file(
    file: Annotated[Path, Argument(help="The draws, one in each row.")],
    beta: Annotated[float, Option(help="The inverse temperature at which they were drawn.")],
    couplings: CouplingsOption = None,
    cnf: CnfOption = None,
    field: Annotated[float, Option(help="The field h at which they were drawn.")] = 0.0,
    chain: Annotated[bool, Option("--chain", help="The rows are one Markov chain.")] = False,
    *,
    run_options: RunFlags,
    read_options: ReadFlags,
) -> int:
    """Check a file of draws made elsewhere against one model."""
    inputs = read_inputs(couplings, cnf, file, Options(**read_options))
    model, h = inputs.resolve_fields(beta, field)
    job = build_stored_draws_job(model, inputs.spins, beta, h, chain)
    # --chain has no negative form, and format_flags omits None.
    options = {"couplings": couplings, "cnf": cnf, "beta": beta, "field": field, "chain": chain or None} | read_options
    command = ["check", "samples", str(file), *format_flags(options)]
    return run_cli_job(replace(job, notes=inputs.notes, command=command), run_options)

"""The audit command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mplecheck.cli.console import run_cli_job
from mplecheck.cli.fit import AddOption, FixOption, parse_assignments
from mplecheck.cli.inputs import BoundOption, CnfOption, CouplingsOption, SpinsOption
from mplecheck.cli.options import ReadFlags, RunFlags
from mplecheck.errors import InputError
from mplecheck.options import format_flags
lazy from mplecheck.api.auditing import build_audit_job
lazy from mplecheck.auditing.fit_tests.terms import widen
lazy from mplecheck.auditing.instance import Instance
lazy from mplecheck.auditing.summary.answers import DataSource
lazy from mplecheck.auditing.summary.commands import ShellCommandBuilder
lazy from mplecheck.model import LOCAL_FIELD
lazy from mplecheck.readers import Options, read_inputs
lazy from mplecheck.readers.assemble import ParsedInputs as ParsedInputs

AtOption = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="Audit at this value of a parameter other than beta and h. May be repeated."),
]


def audit_model(
    couplings: CouplingsOption = None,
    spins: SpinsOption = None,
    cnf: CnfOption = None,
    beta: Annotated[float | None, Option(help="Audit at this beta, and not at the estimate.")] = None,
    field: Annotated[float | None, Option(help="The field h; 0 with --beta, and fitted with --spins.")] = None,
    at: AtOption = None,
    fix: FixOption = None,
    add: AddOption = None,
    bound: BoundOption = None,
    *,
    run_options: RunFlags,
    read_options: ReadFlags,
) -> int:
    """Say whether the model fits, how far the estimate can be trusted, and whether the theorems apply."""
    fixed, params = parse_assignments(fix, "--fix"), parse_assignments(at, "--at")
    if "beta" in params and beta is not None:
        raise InputError("beta is given twice, by --beta and by --at")
    inputs = read_inputs(couplings, cnf, spins, Options(**read_options))
    model = widen(inputs.model, add or [])
    if beta is not None:
        params["beta"] = beta
    if params:
        local_field_params = _get_local_field_params(inputs, params.get("beta", 1.0))
        params = local_field_params | params
        if inputs.spins is None:
            fixed = local_field_params | fixed
    instance = Instance.from_arguments(model, params or None, field, spins=inputs.spins, fixed=fixed, bound=bound)

    input_files = {"couplings": couplings, "cnf": cnf, "spins": spins}
    fixed_options = {"fix": fix, "field": field}
    commands = ShellCommandBuilder(input_files | read_options, tuple(add or ()), fixed_options, bound)
    source = DataSource(commands, [Path(file).name for file in input_files.values() if file], inputs.plus_label)
    options = input_files | read_options | {"add": add, "beta": beta, "at": at} | fixed_options | {"bound": bound}
    job = build_audit_job(instance, source, ["audit", *format_flags(options)], inputs.notes)
    return run_cli_job(job, run_options, in_process=True)


def _get_local_field_params(inputs: ParsedInputs, beta: float) -> dict[str, float]:
    """Return the coefficient of the file's local fields at `beta`, or an empty dict if the file has none."""
    inputs.resolve_fields(beta, 0.0)  # Raises InputError if a diagonal was dropped without --diagonal.
    if inputs.fields.values is None:
        return {}
    return {LOCAL_FIELD: beta if inputs.fields.is_scaled_by_beta else 1.0}

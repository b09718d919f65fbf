"""The command line. Commands import the package lazily, so that ``--help`` starts quickly."""

from collections.abc import Callable, Mapping
from typing import Annotated

import typer

from mplecheck import __version__
from mplecheck.cli import audit, check, fit, learn, suite
from mplecheck.cli.exit_status import ErrorHandlingGroup
from mplecheck.cli.options import expand_option_groups
from mplecheck.options.subjects import SUBJECTS

# Use plain help text, because importing rich's formatter takes 0.1 s.
app = typer.Typer(
    cls=ErrorHandlingGroup,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_check_app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Check a tool of yours, or a file of its draws."
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"mplecheck {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Validate maximum pseudolikelihood estimation in Ising models, from one sample.

    Exit status: 0 as expected, 1 a verdict contradicts its expectation or the baseline, 2 bad usage or input,
    3 an error or an inconclusive result where a verdict was expected, 130 interrupted.
    """


def _register_commands(group: typer.Typer, functions_by_name: Mapping[str, Callable[..., int | None]]) -> None:
    for name, function in functions_by_name.items():
        group.command(name)(expand_option_groups(function))


_register_commands(
    app,
    {
        "run": suite.run_claims,
        "list": suite.list_claims,
        "explain": suite.explain_check,
        "replay": suite.replay_witness,
        "report": suite.render_report,
        "fit": fit.fit_model,
        "learn": learn.learn_couplings,
        "audit": audit.audit_model,
    },
)
_register_commands(
    _check_app, {name: check.build_subject_command(name) for name in SUBJECTS} | {"samples": check.check_sample_file}
)
app.add_typer(_check_app, name="check")

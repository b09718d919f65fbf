"""One option definition drives the Python API, the command line and the manual."""

import inspect
import runpy
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pytest
import typer
from typer.testing import CliRunner

import mplecheck as mc
from mplecheck.cli.options import expand_option_groups
from mplecheck.options import OptionGroup, accept_options, define_option, format_flags
from mplecheck.options.running import RunOptions
from mplecheck.options.subjects import SUBJECTS

from support.helpers import ROOT


@dataclass(frozen=True, kw_only=True)
class SolverOptions(OptionGroup):
    method: Literal["exact", "mcmc"] = define_option("exact", "The algorithm.")
    timeout: float = define_option(3.0, "The timeout in seconds.", aliases=["-t"])
    verbose: bool | None = define_option(None, "Whether to log progress.")
    tags: Sequence[str] = define_option((), "Labels for the run.", subjects=["estimate"])


@accept_options(SolverOptions)
def configure_solver(spin_count: int, **options: Any) -> SolverOptions:
    """Return the validated options.

    Parameters
    ----------
    spin_count : int
        The number of spins.

    Returns
    -------
    SolverOptions
    """
    return SolverOptions(**options)


def test_options_appear_in_signature_and_docstring():
    parameters = inspect.signature(configure_solver).parameters
    assert list(parameters) == ["spin_count", "method", "timeout", "verbose", "tags"]
    assert (parameters["timeout"].annotation, parameters["timeout"].default) == (float, 3.0)
    assert (
        "    The number of spins.\nmethod : {'exact', 'mcmc'}, default 'exact'\n    The algorithm.\n"
        in configure_solver.__doc__
    )
    assert "tags : Sequence[str], default ()\n    Labels for the run.\n\nReturns\n" in configure_solver.__doc__


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"timeou": 2}, r"configure_solver\(\) has no keyword 'timeou'; did you mean timeout\?"),
        ({"rng": 2}, "valid keywords: spin_count, method, timeout"),
        ({"method": "unknown"}, "method must be one of exact, mcmc, not 'unknown'"),
        ({"method": None}, "method must be one of"),
        ({"verbose": "no"}, "verbose must be True or False"),
    ],
)
def test_invalid_keyword_raises_descriptive_error(keywords, message):
    with pytest.raises(mc.InputError, match=message):
        configure_solver(1, **keywords)


def test_flags_round_trip_to_keywords():
    received_options = []

    def solve(solver_options: Annotated[dict[str, Any], SolverOptions]):
        received_options.append(solver_options)

    app = typer.Typer(rich_markup_mode=None)
    app.command()(expand_option_groups(solve))
    keywords = {"method": "mcmc", "timeout": 0.0, "verbose": False, "tags": ["first", "second"]}
    for argv in (format_flags(keywords), [], ["-t", "2"]):
        assert CliRunner().invoke(app, argv).exit_code == 0
    assert received_options == [keywords, {}, {"timeout": 2.0}]
    help_text = CliRunner().invoke(app, ["--help"]).output
    assert "The algorithm. Default: exact." in help_text
    assert "--tags" not in help_text


@pytest.mark.parametrize(
    "name", ["run", "check_estimator", "audit", *(f"check_{subject_name}" for subject_name in [*SUBJECTS, "samples"])]
)
def test_job_function_documents_every_run_option(name):
    job_function = getattr(mc, name)
    for definition in RunOptions.list_options():
        assert inspect.signature(job_function).parameters[definition.name].default == definition.default
        assert f"\n{definition.name} : " in job_function.__doc__


def test_manual_option_tables_are_up_to_date():
    update_tables = runpy.run_path(ROOT / "docs/option_tables.py")["update_tables"]
    assert "`--false-alarm P`" in update_tables("<!-- options: running --><!-- end of options -->")
    stale_pages = [
        page.name for page in (ROOT / "docs").glob("*.md") if update_tables(page.read_text()) != page.read_text()
    ]
    assert not stale_pages, "run python docs/option_tables.py"


def test_cli_import_does_not_import_numpy():
    subprocess.run([sys.executable, "-c", "import sys, mplecheck.cli; sys.exit('numpy' in sys.modules)"], check=True)

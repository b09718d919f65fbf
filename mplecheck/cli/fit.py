"""The fit command."""

import json
import math
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mplecheck.cli.console import print_lines
from mplecheck.cli.inputs import BoundOption, CnfOption, CouplingsOption, SpinsOption
from mplecheck.cli.options import ReadFlags
from mplecheck.errors import InputError
lazy from mplecheck import estimation
lazy from mplecheck.auditing.fit_tests.screening import format_lack_of_fit_warning
lazy from mplecheck.auditing.fit_tests.terms import widen
lazy from mplecheck.estimation import Fit
lazy from mplecheck.estimation.arguments import compute_critical_value
lazy from mplecheck.estimation.autologistic import compute_log_odds, format_log_odds
lazy from mplecheck.estimation.vector_operations import disable_compilation
lazy from mplecheck.model import Model
lazy from mplecheck.readers import Options, read_inputs
lazy from mplecheck.render.plots import render_pseudolikelihood

FixOption = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="Hold a parameter at a value, and estimate the others. May be repeated."),
]
AddOption = Annotated[
    list[str] | None,
    Option(
        metavar="TERM",
        help="Widen the model: direction, diagonals, second-neighbours, degree, hubs, weights, trend, fields or "
        "patch:X1,X2,Y1,Y2. May be repeated.",
    ),
]
_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
# The costs of the uncompiled estimator, in units of the cost of one spin or edge.
_COST_PER_SAMPLE = 500
_COST_PER_LITERAL = 20
_QUADRATIC_COST_PARAMETER_COUNT = 10
_MAX_UNCOMPILED_COST = 2_000_000
"""The cost that the uncompiled estimator processes in about one second."""


def fit_model(
    couplings: CouplingsOption = None,
    spins: SpinsOption = None,
    cnf: CnfOption = None,
    fix: FixOption = None,
    add: AddOption = None,
    field: Annotated[float | None, Option(help="Hold h at this value: the same as --fix h=VALUE.")] = None,
    bound: BoundOption = None,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    plot: Annotated[Path | None, Option(help="Plot the pseudolikelihood to a new .png, .svg or .pdf file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON; what was understood goes to standard error.")] = False,
    *,
    read_options: ReadFlags,
) -> None:
    """Estimate beta, h and any covariates' slopes from observed spins, with intervals."""
    # Validate the options before reading a possibly large file.
    fixed = parse_assignments(fix, "--fix")
    compute_critical_value(level)
    if plot is not None and (plot.suffix.lower() not in _IMAGE_SUFFIXES or plot.exists()):
        raise InputError(f"--plot must name a {', '.join(_IMAGE_SUFFIXES)} file that does not exist yet, not {plot}")
    inputs = read_inputs(couplings, cnf, spins, Options(**read_options))
    if inputs.spins is None:
        raise InputError("give the observed spins with --spins, or a node attribute with --column")
    print_lines(inputs.notes, stderr=as_json)

    model = widen(inputs.model, add or [])
    observations = model.observe(inputs.spins)
    with disable_compilation() if _is_faster_uncompiled(model, len(observations.spins)) else nullcontext():
        fit_result = estimation.fit(model, observations, field, bound, fixed=fixed)
        _print_estimate(fit_result, level, as_json)
        if plot is not None:
            _save_plot(fit_result, plot)


def _is_faster_uncompiled(model: Model, sample_count: int) -> bool:
    """Return whether the fit is faster than compiling. The kernel cache is ignored, to keep results reproducible."""
    entry_count = model.n + sum(J.nnz for J in model.terms.values())
    cost = sample_count * (_COST_PER_SAMPLE + entry_count + _COST_PER_LITERAL * len(model.formula.literals))
    # Each parameter needs its own interval, and with many parameters the column products dominate.
    parameter_count = len(model.parameters)
    return bool(
        cost * parameter_count * (1 + (parameter_count / _QUADRATIC_COST_PARAMETER_COUNT) ** 2) < _MAX_UNCOMPILED_COST
    )


def _print_estimate(fit_result: Fit, level: float, as_json: bool) -> None:
    warning = format_lack_of_fit_warning(fit_result)
    warnings = [warning] if warning else []
    if as_json:
        print(json.dumps(_to_json_data(fit_result, level) | {"misfit": warning or None}, allow_nan=False))
        print_lines([*fit_result.list_notes(level), *warnings], stderr=True)
    else:
        print_lines(
            [
                _format_flippable_count(fit_result),
                "",
                *fit_result.describe(level),
                *warnings,
                *format_log_odds(fit_result),
            ]
        )


def parse_assignments(texts: Iterable[str] | None, flag: str) -> dict[str, float]:
    """Parse the ``NAME=VALUE`` arguments of the repeatable option `flag`."""
    values: dict[str, float] = {}
    for text in texts or ():
        name, _, value_text = text.rpartition("=")
        name = name.strip()
        try:
            value = float(value_text)
        except ValueError:
            value = math.nan
        if not name or not math.isfinite(value):
            raise InputError(f"{flag} takes a name and a finite number, such as h=0, not {text!r}")
        if name in values:
            raise InputError(f"{flag} gives {name} twice")
        values[name] = value
    return values


def _format_flippable_count(fit_result: Fit) -> str:
    spin_count = fit_result.observations.size * fit_result.model.n
    is_complete = fit_result.batch.design.observed_mask.all()
    label = "Flippable spins" if is_complete else "Flippable spins with everything around them observed"
    return f"{label}: {fit_result.flippable:,} of {spin_count:,}."


def _to_json_data(fit_result: Fit, level: float) -> dict[str, Any]:
    """Return `fit_result` as strict JSON data, in which a missing value or an unbounded endpoint is null."""

    def to_json_number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    def to_json_interval(low: float, high: float) -> list[float | None] | None:
        return [to_json_number(low), to_json_number(high)] if math.isfinite(low) or math.isfinite(high) else None

    parameters = {
        name: {
            "estimate": to_json_number(row.estimate),
            "se": to_json_number(row.se),
            "interval": to_json_interval(row.low, row.high),
            "p": to_json_number(row.p),
            "fixed": name not in fit_result.free,
        }
        for name, row in fit_result.to_rows(level).items()
    }
    data = {
        "n": fit_result.model.n,
        "exists": fit_result.exists,
        "reason": fit_result.reason,
        "at_fault": fit_result.at_fault,
        "at_bound": fit_result.at_bound,
        "flippable": fit_result.flippable,
        "level": level,
        "parameters": parameters,
        "log_odds": compute_log_odds(fit_result)._asdict() if fit_result.exists else None,
    }
    for name in ("beta", "h"):
        if entry := parameters.get(name):
            data |= {name: entry["estimate"], f"se_{name}": entry["se"], f"interval_{name}": entry["interval"]}
    return data


def _save_plot(fit_result: Fit, path: Path) -> None:
    image = render_pseudolikelihood(fit_result, path.suffix[1:].lower())
    try:
        path.write_bytes(image)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None

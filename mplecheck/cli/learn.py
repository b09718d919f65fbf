"""The learn command."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mplecheck.cli.console import print_lines
from mplecheck.cli.inputs import CnfOption
from mplecheck.cli.options import ReadFlags
from mplecheck.errors import InputError
lazy from mplecheck import learning
lazy from mplecheck.learning import Learned
lazy from mplecheck.readers import Options, read_inputs

# A spreadsheet evaluates a cell that starts with one of these, unless it is prefixed with an apostrophe.
_SPREADSHEET_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def learn_couplings(
    spins: Annotated[Path, Option(help="The samples: one in each row, with a column for each spin.")],
    graph: Annotated[
        Path | None,
        Option("--graph", "--couplings", help="The pairs that may be coupled; weights are ignored. All by default."),
    ] = None,
    cnf: CnfOption = None,
    out: Annotated[
        Path | None, Option(help="Write a new CSV file of edges, with each field as a spin's edge to itself.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON; what was understood goes to standard error.")] = False,
    *,
    read_options: ReadFlags,
) -> None:
    """Estimate every coupling and every field from many samples."""
    if out is not None and out.exists():
        raise InputError(f"--out must name a file that does not exist yet, not {out}")
    inputs = read_inputs(graph, cnf, spins, Options(**read_options), needs_graph=False)
    print_lines(inputs.notes, stderr=as_json)
    if graph is None and not inputs.model.network.edge_count:
        observations = inputs.model.observe(inputs.spins)
        learned = learning.learn_from_observations(inputs.model, observations, use_all_pairs=True)
    else:
        learned = learning.learn(inputs.spins, inputs.model)
    if as_json:
        print(json.dumps(_to_json_data(learned), allow_nan=False, default=str))
    else:
        print_lines(["", *learned.describe()])
    if out is not None:
        _write_edge_table(learned, out)
        print_lines([f"Wrote {out}."], stderr=as_json)


def _to_json_data(learned: Learned) -> dict[str, Any]:
    data = {"exists": learned.exists, "reason": learned.reason, "samples": learned.samples, "scored": learned.scored}
    if not learned.exists:
        return data | dict.fromkeys(["log_pseudolikelihood", "labels", "fields", "couplings"])
    return data | {
        "log_pseudolikelihood": learned.log_pseudolikelihood,
        "labels": list(learned.model.labels),
        "fields": learned.fields.tolist(),
        "couplings": learned.to_frame().to_dict("records"),
    }


def _write_edge_table(learned: Learned, path: Path) -> None:
    table = learned.to_frame(fields=True)
    node_columns = ["source", "target"]
    table[node_columns] = table[node_columns].map(_escape_spreadsheet_formula)
    try:
        table.to_csv(path, index=False, mode="x")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _escape_spreadsheet_formula(label: object) -> object:
    return f"'{label}" if isinstance(label, str) and label.startswith(_SPREADSHEET_FORMULA_PREFIXES) else label

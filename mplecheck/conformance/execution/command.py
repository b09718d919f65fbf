"""The file protocol for programs in any language: one process invocation per directory of cases.

docs/checking.md specifies the files.
"""

import csv
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mplecheck.conformance.execution.calls import Adapter, Call, CallResult, CaseRow

_MISSING_VALUES = ("", "NA", "None")
_ENCODING = "utf-8-sig"


class ProtocolError(Exception):
    """A program failed, or its output files violate the protocol."""


def run_program(
    argv: Sequence[str], calls: Sequence[Call], adapter: Adapter[Any], detect_mutation: bool
) -> Iterator[CallResult]:
    """Invoke the program once for all `calls`. Output files are read lazily, so they need not fit in memory."""
    with TemporaryDirectory(prefix="mplecheck-") as directory_name:
        directory = Path(directory_name)
        cases = _write_cases(directory, calls, adapter.output_columns)
        contents = {path.name: path.read_bytes() for path in directory.iterdir()} if detect_mutation else {}
        status = subprocess.run([*argv, directory_name], stdin=subprocess.DEVNULL, check=False).returncode
        if status:
            raise ProtocolError(f"the command exited with status {status}")
        mutated_files = {name for name, content in contents.items() if not _has_content(directory / name, content)}
        for case, value in zip(cases, adapter.read_program_outputs(directory, cases), strict=True):
            mutated_columns = tuple(column for column, cell in case.items() if cell in mutated_files)
            yield CallResult(value, mutated_arguments=mutated_columns)


def read_answers(directory: Path, cases: list[CaseRow], required_columns: Sequence[str]) -> list[dict[str, Any]]:
    """Return each case's row of answers.csv, by column. A missing value is None."""
    header, *rows = read_rows(directory / "answers.csv") or [[]]
    columns = ["case", *required_columns]
    if not set(columns) <= set(header):
        raise ProtocolError(f"answers.csv needs the columns {' and '.join(columns)}, but starts with {header}")
    answers = [dict(zip(header, map(parse_number, row))) for row in rows]
    answers_by_case = {answer.get("case"): answer for answer in answers}
    if missing := [case["case"] for case in cases if case["case"] not in answers_by_case]:
        raise ProtocolError(
            f"answers.csv has no row for {len(missing)} of the {len(cases)} cases, such as {missing[0]}"
        )
    return [answers_by_case[case["case"]] for case in cases]


def read_optional_vector(path: Path) -> list[float | None] | None:
    """Return all numbers in the file at `path`, or None if the program did not write it."""
    return [parse_number(cell) for row in read_rows(path) for cell in row] if path.exists() else None


def read_lines(path: Path) -> list[str]:
    """Return the nonblank lines of a file that the program must have written."""
    if not path.exists():
        raise ProtocolError(f"the command did not write {path.name}")
    return [line for line in path.read_text(encoding=_ENCODING).splitlines() if line]


def read_rows(path: Path) -> list[list[str]]:
    return list(csv.reader(read_lines(path), skipinitialspace=True))


def parse_number(cell: str) -> float | None:
    try:
        return None if cell.strip() in _MISSING_VALUES else float(cell)
    except ValueError:
        raise ProtocolError(f"the command wrote {cell[:40]!r} where a number was expected") from None


def _write_cases(directory: Path, calls: Sequence[Call], output_columns: Sequence[str]) -> list[CaseRow]:
    # Cases that share a model share its files, so that a program can cache them.
    model_files: dict[tuple[int, float], dict[str, str]] = {}
    cases = []
    for case_number, call in enumerate(calls, 1):
        model_key = id(call.model), call.diagonal
        if model_key not in model_files:
            model_files[model_key] = _write_model(directory, case_number, call)
        case: CaseRow = {"case": case_number, "n": call.model.n, **model_files[model_key]}
        for name, value in {**call.arguments, **call.keywords}.items():
            case[name] = _write_array(directory / f"{name}-{case_number}.csv", value) if np.ndim(value) else value
        cases.append(case | {column: f"{column}-{case_number}.csv" for column in output_columns})
    columns = list(dict.fromkeys(column for case in cases for column in case))
    _write_rows(directory / "cases.csv", [columns, *([case.get(column, "") for column in columns] for case in cases)])
    return cases


def _write_model(directory: Path, case_number: int, call: Call) -> dict[str, str]:
    model, file_names = call.model, {}
    if call.passes_couplings:
        first, second, weights = model.edges
        edges = [*zip((first + 1).tolist(), (second + 1).tolist(), weights.tolist())]
        if call.diagonal:
            edges += [(spin, spin, call.diagonal) for spin in range(1, model.n + 1)]
        file_names["couplings"] = f"couplings-{case_number}.csv"
        _write_rows(directory / file_names["couplings"], [("i", "j", "weight"), *edges])
    file_names["clauses"] = f"clauses-{case_number}.cnf"
    rows = [("p", "cnf", model.n, len(model.formula)), *([*clause, 0] for clause in model.formula)]
    _write_rows(directory / file_names["clauses"], rows, delimiter=" ")
    return file_names


def _write_array(path: Path, values: Any) -> str:
    """Write a matrix row by row, or a vector with one value per line, and return the cell that names the file."""
    array = np.asarray(values)
    if not array.size:
        return ""  # A CSV file cannot hold a table with no columns.
    _write_rows(path, array.reshape(len(array), -1).tolist())
    return path.name


def _write_rows(path: Path, rows: Iterable[Any], delimiter: str = ",") -> None:
    with path.open("w") as stream:
        csv.writer(stream, delimiter=delimiter, lineterminator="\n").writerows(rows)


def _has_content(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() == content

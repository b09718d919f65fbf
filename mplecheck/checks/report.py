"""The report, from which every other format is rendered, and witness files."""

import json
from collections import Counter
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, Final, Literal, get_args

from pydantic import Field, ValidationError
lazy import pandas as pd

from mplecheck.checks.baseline import Baseline, Difference
from mplecheck.checks.overview import Overview
from mplecheck.checks.records import Data, Record, Result, Text, Verdict
from mplecheck.errors import ExitStatus, InputError

SCHEMA_VERSION: Final = 3


class VersionedRecord(Record):
    version: Literal[3] = Field(default=SCHEMA_VERSION, alias="schema")
    migrated_from: int | None = None
    """The schema in which it was first written, if that was an earlier one."""

    def to_json(self) -> str:
        data = self.model_dump(mode="json", by_alias=True)
        return json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


class Report(VersionedRecord):
    """The outcome of a job.

    ``passed`` says whether everything was as expected, and ``surprises`` lists what was not. ``report[id]`` is one
    of its ``results``, and ``to_frame()`` tabulates them all.
    """

    seed: int
    partial: bool = False
    """Whether the run stopped before every planned check had a result."""
    title: Text = "mplecheck"
    provenance: Data = {}
    notes: list[Text] = []
    overview: Overview = Overview()
    planned: list[Text] = []
    baseline: Baseline | None = None
    """What was compared with a baseline, if there was one. Schema 1 kept only the differences."""
    differences: list[Difference] | None = None
    """None unless the run was compared with a baseline."""
    results: list[Result]

    def __getitem__(self, id: str) -> Result:
        results_by_id = {result.id: result for result in self.results}
        if id not in results_by_id:
            close_matches = get_close_matches(str(id), results_by_id)
            raise KeyError(
                f"no result has the id {id!r}" + (f"; try {' or '.join(close_matches)}" if close_matches else "")
            )
        return results_by_id[id]

    def __repr__(self) -> str:
        return f"Report({self.headline})"

    __str__ = __repr__

    @property
    def exit_code(self) -> int:
        """0 if as expected, 1 for a contradiction or a difference from the baseline, 3 if a check is undecided."""
        if self.differences or any(result.contradicts for result in self.results):
            return ExitStatus.FAILED.value
        if self.partial or self._empty_run_reason or any(result.undecided for result in self.results):
            return ExitStatus.UNDECIDED.value
        return ExitStatus.AS_EXPECTED.value

    @property
    def _empty_run_reason(self) -> str | None:
        """The reason why a pass would be meaningless, or None."""
        if not self.counts["run"]:
            return "nothing was checked"
        if self.baseline is not None and not self.baseline.compared:
            return "nothing could be compared with the baseline"
        return None

    @property
    def passed(self) -> bool:
        return self.exit_code == ExitStatus.AS_EXPECTED

    @property
    def surprises(self) -> list[Result]:
        """The unexpected results: contradictions first, then undecided checks."""
        return sorted(
            (result for result in self.results if result.surprising), key=lambda result: not result.contradicts
        )

    @property
    def known_failures(self) -> list[Result]:
        """The known failures that were refuted as expected."""
        return [result for result in self.results if result.excused]

    @property
    def counts(self) -> dict[str, int]:
        """The planned, run and skipped counts. Skipped means out of scope, or not reached by a partial run."""
        # An audit measures a hypothesis before it reports it as not applicable, so that check counts as run.
        run_count = len([result for result in self.results if result.verdict != "not-applicable" or result.figures])
        planned_count = max(len(self.planned), len(self.results))
        return {"planned": planned_count, "run": run_count, "skipped": planned_count - run_count}

    @property
    def verdicts(self) -> dict[str, int]:
        verdict_counts = Counter(result.verdict for result in self.results)
        return {verdict: verdict_counts[verdict] for verdict in get_args(Verdict) if verdict_counts[verdict]}

    @property
    def status(self) -> str:
        if self.passed:
            has_no_expectations = all(result.expected is None for result in self.results)
            return "Complete" if has_no_expectations else "As expected"
        if self.partial:
            return "PARTIAL: the run did not finish"
        if self.exit_code == ExitStatus.FAILED:
            return "FAILED"
        return f"UNDECIDED: {self._empty_run_reason}" if self._empty_run_reason else "UNDECIDED"

    @property
    def headline(self) -> str:
        counts = [f"{count} {name}" for name, count in self.counts.items()]
        if self.known_failures:
            counts.append(f"{len(self.known_failures)} failing as known")
        return f"{self.status}. {', '.join(counts)}"

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame with one row for each result."""
        columns = ["id", "kind", "verdict", "expected", "evidence", "margin", "summary", "diagnosis", "figures"]
        return pd.DataFrame(
            [[getattr(result, column) for column in columns] for result in self.results], columns=columns
        )


class WitnessFile(VersionedRecord):
    """A failing input, with the job and settings needed to replay it."""

    id: Text
    job: Data
    seed: int
    profile: Text
    false_alarm: float
    summary: Text
    witness: Data


def _migrate_schema(data: dict[str, Any]) -> dict[str, Any]:
    if data["schema"] == SCHEMA_VERSION:
        return data
    # Schemas 2 and 3 only added fields, and each has a default.
    return data | {"schema": SCHEMA_VERSION, "migrated_from": data.get("migrated_from") or data["schema"]}


def _load_record[S: VersionedRecord](record_type: type[S], type_name: str, path: str | PathLike[str]) -> S:
    try:
        data: Any = json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read the {type_name} {path}: {error}") from None
    if not isinstance(data, dict) or "schema" not in data:
        raise InputError(f"{path} is not an mplecheck {type_name}: it has no schema version")
    if data["schema"] not in range(1, SCHEMA_VERSION + 1):
        raise InputError(
            f"{path} has schema {data['schema']!r}, and this mplecheck reads up to {SCHEMA_VERSION}; upgrade it"
        )
    try:
        return record_type.model_validate(_migrate_schema(data))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        raise InputError(f"{path} is not an mplecheck {type_name}: {location}: {first_error['msg']}") from None


def load_report(path: str | PathLike[str]) -> Report:
    """Load a stored report, written by this release or any earlier one.

    Parameters
    ----------
    path : str or PathLike
        A ``report.json``, or the directory that contains it.

    Returns
    -------
    Report

    Examples
    --------
    >>> import tempfile
    >>> import mplecheck as mc
    >>> with tempfile.TemporaryDirectory() as output_directory:
    ...     report = mc.run("quick", select="reference.ring", workers=0, out=output_directory)
    ...     mc.load_report(output_directory).headline == report.headline
    True
    """
    return _load_record(Report, "report", resolve_report_path(path))


def resolve_report_path(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"the path of a stored report must be a str or PathLike, not {type(path).__name__}")
    return Path(path, "report.json") if Path(path).is_dir() else Path(path)


def load_witness(path: str | PathLike[str]) -> WitnessFile:
    return _load_record(WitnessFile, "witness", path)

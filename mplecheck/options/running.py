"""The options of every job: check selection, execution backend, output and baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from mplecheck.errors import InputError
from mplecheck.options.definition import OptionGroup, StrPath, define_option

Profile = Literal["quick", "standard", "deep"]
DEFAULT_FALSE_ALARM = 1e-6
DEFAULT_OUTPUT_DIRECTORY = "reports/latest"
"""The default of the command line and the pytest plugin. The Python API writes files only if `out` is passed."""


@dataclass(frozen=True, kw_only=True)
class RunOptions(OptionGroup):
    profile: Profile = define_option("standard", "How many instances to try, and how large.")
    select: str | Sequence[str] | None = define_option(
        None, "Only the checks whose id contains this text. Several may be given.", metavar="TEXT", aliases=["-k"]
    )
    seed: int = define_option(
        0, "One seed gives the same results, whatever the workers, order or selection.", metavar="S"
    )
    workers: int | None = define_option(
        None,
        "The number of worker processes; one for each core by default. In Python, 0 means this process, "
        "which is the default for every job but run.",
        metavar="N",
        aliases=["-n"],
    )
    false_alarm: float = define_option(
        DEFAULT_FALSE_ALARM, "A bound on the chance of any false verdict in the whole run.", metavar="P"
    )
    out: StrPath | None = define_option(
        None,
        f"The directory for the report. By default the command line uses {DEFAULT_OUTPUT_DIRECTORY}, "
        "and Python writes nothing.",
        metavar="DIR",
    )
    baseline: StrPath | None = define_option(
        None, "A stored report.json. Any difference from it fails the run.", metavar="FILE"
    )
    known_failure: str | Sequence[str] | None = define_option(
        None,
        "Expect the check with this id, or else every check whose id contains this text, to be refuted. "
        "A crash still fails the run, and so does a pass. Several may be given.",
        metavar="TEXT",
    )
    resume: bool = define_option(False, "Finish the interrupted run whose journal is in the output directory.")
    scheduler: str | None = define_option(None, "The address of a Dask scheduler to run on.", metavar="ADDRESS")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers is not None and (not isinstance(self.workers, Integral) or self.workers < 0):
            raise InputError(f"workers must be a non-negative integer, not {self.workers!r}")
        if self.resume and self.out is None:
            raise InputError("resume=True requires out, the output directory of the interrupted run")


def to_pattern_list(patterns: str | Sequence[str] | None) -> list[str]:
    """Return `patterns`, which is None, a string or an iterable of strings, as a list."""
    if patterns is None:
        return []
    pattern_list = list(patterns) if isinstance(patterns, Iterable) and not isinstance(patterns, str) else [patterns]
    if not all(isinstance(pattern, str) for pattern in pattern_list):
        raise InputError(f"a check id pattern must be a string or a sequence of strings, not {patterns!r}")
    return pattern_list

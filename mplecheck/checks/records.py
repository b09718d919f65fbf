"""The stored form of one check's outcome. It holds data only, and its JSON is strict."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, PlainSerializer, WithJsonSchema

Verdict = Literal["holds", "refuted", "vacuous", "not-applicable", "inconclusive", "error"]
CheckKind = Literal["claim", "erratum", "control", "measurement"]
EvidenceType = Literal["exact", "statistical", "approximate"]
Strength = Literal["identity", "sharp", "loose", "empty"]
# "substantive" is the grade that schema 1 gave to everything but a misprint.
ErratumGrade = Literal["false as stated", "needs a hypothesis", "gap in the proof", "misprint", "substantive"]
DECIDED_VERDICTS = ("holds", "refuted", "vacuous")


def to_json_value(value: Any, *, strict: bool = False, convert_array: Callable[[Any], Any] | None = None) -> Any:
    """Convert `value` to lists, dicts and built-in scalars.

    If `strict`, NaN becomes None and infinities become strings. `convert_array` replaces ``tolist`` for NumPy values.
    """
    if hasattr(value, "to_data"):
        value = value.to_data()
    elif isinstance(value, BaseModel):
        value = value.model_dump(mode="json")
    elif isinstance(value, np.ndarray | np.generic):
        value = convert_array(value) if convert_array else value.tolist()
        if not strict:
            return value
    if isinstance(value, Mapping):
        return {
            str(key): to_json_value(item, strict=strict, convert_array=convert_array) for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [to_json_value(item, strict=strict, convert_array=convert_array) for item in value]
    if strict and isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, str):
        # A file name can contain lone surrogates, which no output format can encode.
        return value.encode(errors="backslashreplace").decode()
    return value if value is None or isinstance(value, int | float) else repr(value)


def _parse_number(value: Any) -> Any:
    """Convert JSON's null to NaN. pydantic itself parses "inf" and "-inf" as floats."""
    return math.nan if value is None else to_json_value(value)


Number = Annotated[
    int | float,
    BeforeValidator(_parse_number),
    PlainSerializer(lambda value: to_json_value(value, strict=True), when_used="json"),
    WithJsonSchema({"anyOf": [{"type": ["number", "null"]}, {"enum": ["inf", "-inf"]}]}),
]
Numbers = Annotated[Sequence[Number], BeforeValidator(to_json_value)]
Data = Annotated[dict[str, JsonValue], BeforeValidator(lambda value: to_json_value(value, strict=True))]
Text = Annotated[str, BeforeValidator(to_json_value)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Series(Record):
    """One line of a plot. Series with the same ``y_label`` and ``x_label`` share axes."""

    name: Text
    x_label: Text
    y_label: Text
    x: Numbers
    y: Numbers
    low: Numbers | None = None
    """With ``high``, a pointwise 95% band."""
    high: Numbers | None = None
    log: Literal["", "x", "y", "xy"] = ""
    reference: bool = False
    """A bound or a prediction, not a measurement."""
    passes: Literal["", "above", "below"] = ""
    """For a bound, the side of it on which a measurement passes."""

    def guide(self, name: str, y_values: Any) -> Series:
        """Return a reference series with `y_values` on the same axes."""
        line_fields = {"name": name, "y": np.broadcast_to(y_values, len(self.x)), "low": None, "high": None}
        return Series.model_validate(dict(self) | line_fields | {"reference": True})


class Map(Record):
    """Values plotted at their coordinates on a lattice or a graph."""

    title: Text
    caption: Text = ""
    scale: Literal["spins", "diverging"]
    """Whether the values are ±1, or numbers on both sides of zero. NaN is unobserved."""
    x: Numbers
    y: Numbers
    values: Numbers
    edges: list[tuple[int, int]] | None = None
    """Pairs of indices into `values`. None for a lattice, whose sites are drawn as tiles."""


class CheckMetadata(Record):
    """The description of a check, which is known before it runs."""

    id: Text
    title: Text = ""
    """A short name, as a heading or a question."""
    kind: CheckKind = "claim"
    expected: Verdict | None = "holds"
    statement: Text = ""
    maths: Text = ""
    """The statement in LaTeX."""
    source: Text = ""
    place: Text = ""
    """The statement's location in its paper, such as "Lemma 3.2, repaired"."""
    headline: Text = ""
    """For one of the few results that open the report, its topic."""
    related: list[Text] = []
    """The ids of its erratum, repair, control or measurement. A link in one direction is enough."""
    hypotheses: Text = ""
    relevance: Text = ""
    """A non-technical explanation of why the statement matters."""
    grade: ErratumGrade | None = None
    repair: Text = ""
    effect: Text = ""
    """What an erratum means for the paper's main theorem."""


class CheckOutcome(Record):
    """The verdict of a check, with its evidence."""

    verdict: Verdict
    evidence: EvidenceType = "exact"
    summary: Text = ""
    margin: Number = math.nan
    """The smallest relative distance to a bound: negative when one is violated."""
    strength: Strength | None = None
    """For a statement that holds, how tightly the check tested its bounds."""
    strength_detail: Text = ""
    """The factor of a loose bound, or why an empty check can be no stronger."""
    figures: dict[Text, Number] = {}
    intervals: dict[Text, tuple[Number, Number]] = {}
    """For each statistical figure, a confidence interval at the check's significance level."""
    series: list[Series] = []
    maps: list[Map] = []
    witness: Data | None = None
    diagnosis: Text | None = None
    cause_id: Text | None = None
    """The stable identifier of the cause that `diagnosis` names, if it names one."""
    crashed: bool = False
    """Whether the implementation raised an exception on some input. This fails even a known failure."""
    command: Text = ""
    """A follow-up command, such as one that fits the extended model."""
    covered: dict[Text, list[Text]] = {}
    """For a check of an implementation, the values of its probes on each axis."""


class Result(CheckOutcome, CheckMetadata):
    """The metadata and the outcome of one check.

    The fields that most programs need are ``id``, ``verdict``, ``summary``, ``diagnosis`` (the cause of a failure),
    ``figures`` and ``intervals`` (numbers by name), and ``witness`` (the input behind the verdict).
    """

    false_alarm: float | None = None
    """The check's significance level, a fraction of the run's error budget. None unless it is statistical."""
    instances: Text = ""
    """Equal in two runs exactly when their exact figures come from the same instances."""
    rerun: Text = ""
    known_failure: bool = False
    """Whether the user listed it as failing. Its expected verdict is then refuted, unless it crashed."""
    duration_seconds: float | None = None
    """The wall time of its batches and of their reduction. Checks that share a batch divide its time equally."""

    def __eq__(self, other: object) -> bool:
        """Compare every field but `duration_seconds`, which is the only one that a seed does not decide."""
        cleared_duration = {"duration_seconds": None}
        return isinstance(other, Result) and dict(self) | cleared_duration == dict(other) | cleared_duration

    def __repr__(self) -> str:
        return f"Result({self.id}: {self.verdict}. {self.summary})"

    __str__ = __repr__

    @property
    def excused(self) -> bool:
        """Whether the check is a known failure and was refuted as expected."""
        return self.known_failure and self.verdict == self.expected == "refuted"

    @property
    def contradicts(self) -> bool:
        return self.expected is not None and self.verdict in DECIDED_VERDICTS and self.verdict != self.expected

    @property
    def undecided(self) -> bool:
        """Whether the verdict is error, or is inconclusive although `expected` is set."""
        return self.verdict == "error" or (self.verdict == "inconclusive" and self.expected is not None)

    @property
    def surprising(self) -> bool:
        return self.contradicts or self.undecided

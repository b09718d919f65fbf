"""Format numbers, result names and outcomes for every report format."""

import math
from enum import Enum
from typing import Literal

from mplecheck.checks import Result

BadgeTone = Literal["good", "noted", "neutral", "alarm"]


class DisplayOutcome(Enum):
    """The outcome that a report shows for a result. The values are the labels, and the first six are the verdicts."""

    HOLDS = "holds"
    REFUTED = "refuted"
    VACUOUS = "vacuous"
    NOT_APPLICABLE = "not-applicable"
    INCONCLUSIVE = "inconclusive"
    ERROR = "error"
    SKIPPED = "skipped"
    KNOWN_FAILURE = "known failure"
    YES = "yes"
    NO = "no"
    OPEN = "open"
    DOUBTFUL = "doubtful"
    NO_POWER = "no power"
    MET = "met"
    NOT_MET = "not met"
    RATIO = "ratio"


_HYPOTHESIS_ID_PREFIXES = ("audit.truncated.", "audit.glass.")
_FIT_TEST_ID_PREFIX = "audit.fit."
_MEASUREMENT_OUTCOMES = {"holds": DisplayOutcome.YES, "refuted": DisplayOutcome.NO, "inconclusive": DisplayOutcome.OPEN}
_FIT_TEST_OUTCOMES = _MEASUREMENT_OUTCOMES | {"inconclusive": DisplayOutcome.DOUBTFUL}
_HYPOTHESIS_OUTCOMES = {
    "holds": DisplayOutcome.MET,
    "not-applicable": DisplayOutcome.NOT_MET,
    "inconclusive": DisplayOutcome.RATIO,
}
_MAX_INTEGER_MAGNITUDE = 1e9


def format_number(value: float) -> str:
    if math.isnan(value):
        return "–"
    if abs(value) < _MAX_INTEGER_MAGNITUDE and value == int(value):
        return f"{int(value):,}"
    return f"{value:.5g}".replace("inf", "∞")


def format_sentence(text: str) -> str:
    """Return `text` with terminal punctuation. The first letter is not capitalized, because it may be a symbol."""
    return text if text.endswith((".", "?", "!")) else f"{text}."


def format_label(text: str) -> str:
    """Return `text` as the label before an answer, with a colon unless it is a question."""
    return text if text.endswith("?") else f"{text}:"


def is_audit(result: Result) -> bool:
    return result.id.startswith("audit.")


def is_hypothesis(result: Result) -> bool:
    return result.id.startswith(_HYPOTHESIS_ID_PREFIXES)


def is_skipped(result: Result) -> bool:
    """Return whether the check did not run. An unmet hypothesis has the same verdict, but has figures."""
    return result.verdict == "not-applicable" and not result.figures


def get_title(result: Result) -> str:
    """Return the title, or the id if there is none, as in schema 1 reports and users' claims."""
    return result.title or result.id


def format_name(result: Result) -> str:
    """Return the title of `result`, prefixed by its theorem if it has one."""
    return f"{result.place}: {get_title(result)}" if result.place else get_title(result)


def get_outcome(result: Result) -> DisplayOutcome:
    """Return the displayed outcome. Measurements and hypotheses have their own, since they neither pass nor fail."""
    if is_skipped(result):
        return DisplayOutcome.SKIPPED
    if result.excused:
        return DisplayOutcome.KNOWN_FAILURE
    if is_hypothesis(result):
        return _HYPOTHESIS_OUTCOMES.get(result.verdict, DisplayOutcome(result.verdict))
    if result.expected is not None:
        return DisplayOutcome(result.verdict)
    if result.strength == "empty":
        return DisplayOutcome.NO_POWER
    # An inconclusive test of fit is doubtful only if it has a p-value, and open if it could not be computed.
    is_fit_test = result.id.startswith(_FIT_TEST_ID_PREFIX) and "p-value" in result.figures
    outcomes = _FIT_TEST_OUTCOMES if is_fit_test else _MEASUREMENT_OUTCOMES
    return outcomes.get(result.verdict, DisplayOutcome(result.verdict))


def get_tone(result: Result) -> BadgeTone:
    if result.surprising:
        return "alarm"
    if result.verdict == "holds":
        return "neutral" if result.strength == "empty" else "good"
    if get_outcome(result) in (DisplayOutcome.SKIPPED, DisplayOutcome.OPEN, DisplayOutcome.RATIO):
        return "neutral"
    return "noted"


def format_unexpected(result: Result) -> str:
    expectation = f", expected {result.expected}" if result.expected else ""
    return f"{result.verdict}{expectation}"


def format_verdict(result: Result) -> str:
    display_outcome = get_outcome(result)
    if result.strength is None or display_outcome is DisplayOutcome.NO_POWER:
        return display_outcome.value
    return f"{display_outcome.value} ({result.strength})"

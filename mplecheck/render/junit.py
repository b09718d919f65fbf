"""JUnit XML for a CI server. It reports a failure if and only if the run fails."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from mplecheck.checks import Report, Result
from mplecheck.errors import escape_control_characters
from mplecheck.render import formatting, outline

_OutcomeTag = Literal["failure", "error", "skipped"]
_TAGS_BY_COUNTER: dict[str, _OutcomeTag] = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class _JUnitCase:
    class_name: str
    name: str
    outcome_tag: _OutcomeTag | None
    """None for a pass."""
    message: str
    details: str = ""
    duration_seconds: float | None = None


def to_junit(report: Report) -> str:
    cases = list(_generate_cases(report))
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name=escape_control_characters(report.title), tests=str(len(cases))
    )
    for counter_name, outcome_tag in _TAGS_BY_COUNTER.items():
        suite.set(counter_name, str(sum(1 for case in cases if case.outcome_tag == outcome_tag)))
    suite.set("time", f"{sum(case.duration_seconds or 0.0 for case in cases):.6f}")

    properties = ElementTree.SubElement(suite, "properties")
    for name, value in {"seed": report.seed, "partial": report.partial, **report.counts}.items():
        ElementTree.SubElement(properties, "property", name=name, value=str(value))

    for case in cases:
        element = ElementTree.SubElement(
            suite,
            "testcase",
            classname=escape_control_characters(case.class_name),
            name=escape_control_characters(case.name),
        )
        if case.duration_seconds is not None:
            element.set("time", f"{case.duration_seconds:.6f}")
        if case.outcome_tag:
            outcome_element = ElementTree.SubElement(
                element, case.outcome_tag, message=escape_control_characters(case.message)
            )
            outcome_element.text = escape_control_characters(case.details)
        else:
            ElementTree.SubElement(element, "system-out").text = escape_control_characters(case.message)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _generate_cases(report: Report) -> Iterator[_JUnitCase]:
    for difference in report.differences or []:
        yield _JUnitCase("baseline", f"{difference.id}: {difference.change}", "failure", difference.detail)
    for result in report.results:
        verdict = formatting.format_unexpected(result) if result.surprising else formatting.format_verdict(result)
        details = "\n".join(filter(None, [result.statement, result.summary, result.diagnosis, result.rerun]))
        message = f"{verdict}: {result.summary}"
        yield _JUnitCase(
            _get_class_name(result.id), result.id, _get_outcome_tag(result), message, details, result.duration_seconds
        )
    for id in outline.list_unfinished_ids(report):
        yield _JUnitCase(_get_class_name(id), id, "skipped", "the run stopped before this check")
    if report.partial or not report.counts["run"]:
        yield _JUnitCase("run", "complete", "error", report.status)


def _get_class_name(id: str) -> str:
    return id.partition(".")[0]


def _get_outcome_tag(result: Result) -> _OutcomeTag | None:
    if result.surprising:
        return "failure" if result.contradicts else "error"
    return "skipped" if result.verdict == "not-applicable" or result.excused else None

"""Markdown for a pull request. Each line starts with fixed text, so that user-supplied text cannot open a block."""

import html
import re

from mplecheck.checks import Answer, Fault, Report, Result
from mplecheck.errors import escape_control_characters
from mplecheck.formatting import format_count
from mplecheck.render import formatting, outline

_MAX_ITEM_COUNT = 40
# Markdown's metacharacters, and those that GitHub parses as math, a mention or a link.
_SPECIAL_CHARACTER_PATTERN = re.compile(r"([\\`*_\[\]|~#$@]|:(?=//)|(?<=www)\.)")


def to_markdown(report: Report) -> str:
    differences = [
        f"{_format_code(difference.id)} **{difference.change}**: {_escape_text(difference.detail)}"
        for difference in report.differences or []
    ]
    headline_results = [result for results in outline.group_headlines(report).values() for result in results]
    errata = [
        _format_erratum(result, grade)
        for grade, results in outline.group_errata(report).items()
        for result in results
        if grade != "misprint"
    ]
    sections = {
        "Differences from the baseline": differences,
        outline.format_faults_heading(report): [_format_fault(report, fault) for fault in report.overview.faults],
        "Needs attention": [_format_unexpected(result) for result in outline.list_ungrouped_unexpected(report)],
        "Answers": [_format_answer(answer) for answer in report.overview.answers],
        "Checked": [*outline.format_result_counts(report), *map(_escape_text, outline.generate_baseline_notes(report))],
        "Main results": [_format_finding(result) for result in headline_results if not formatting.is_audit(result)],
        "Errata, other than misprints": errata,
        "Findings": [_format_finding(result) for result in report.results if formatting.is_audit(result)],
        "Notes": [f"Note: {_escape_text(note)}" for note in report.notes],
    }
    lines = [f"## {_escape_text(report.title)}", "", f"**{report.headline}.** Seed {report.seed}.", ""]
    for heading, items in sections.items():
        lines += _format_section(heading, items)
    return "\n".join(lines)


def _format_section(heading: str, items: list[str]) -> list[str]:
    if not items:
        return []
    displayed_items = items[:_MAX_ITEM_COUNT]
    if len(items) > _MAX_ITEM_COUNT:
        displayed_items.append(f"… and {len(items) - _MAX_ITEM_COUNT} more in the full report")
    return [f"### {heading}", "", *(f"- {item}" for item in displayed_items), ""]


def _escape_text(text: object) -> str:
    single_line = " ".join(escape_control_characters(text).split())
    return html.escape(_SPECIAL_CHARACTER_PATTERN.sub(r"\\\1", single_line), quote=False)


def _format_code(text: str) -> str:
    single_line = " ".join(escape_control_characters(text).split("\n"))
    return _escape_text(text) if re.search("[`<&]", single_line) else f"`{single_line}`"


def _format_rerun(command: str) -> str:
    return f" Rerun: {_format_code(command)}" if command else ""


def _format_fault(report: Report, fault: Fault) -> str:
    label = outline.format_fault_label(report, fault)
    cause = f"**{label}**: {_escape_text(formatting.format_sentence(fault.cause))}"
    count_text = f"It fails {format_count(len(fault.ids), 'check')}."
    rerun_text = _format_rerun(outline.get_rerun_command(report, fault))
    return f"{cause} {_escape_text(fault.smallest)} {count_text}{rerun_text}"


def _format_unexpected(result: Result) -> str:
    cause = f" Cause: {_escape_text(result.diagnosis)}." if result.diagnosis else ""
    prefix = f"{_format_code(result.id)} **{formatting.format_unexpected(result)}**."
    return f"{prefix} {_escape_text(result.summary)}{cause}{_format_rerun(result.rerun)}"


def _format_answer(answer: Answer) -> str:
    command = f" {_format_code(answer.command)}" if answer.command else ""
    return f"**{_escape_text(formatting.format_label(answer.question))}** {_escape_text(answer.text)}{command}"


def _format_erratum(result: Result, grade: str) -> str:
    name_text = _escape_text(formatting.format_name(result))
    return f"{_format_code(result.id)} **{grade}**. {name_text}. {_escape_text(result.effect)}"


def _format_finding(result: Result) -> str:
    name_text = f"{_escape_text(formatting.format_sentence(formatting.format_name(result)))} " if result.title else ""
    prefix = f"{_format_code(result.id)} **{formatting.format_verdict(result)}**."
    return f"{prefix} {name_text}{_escape_text(result.summary)}"

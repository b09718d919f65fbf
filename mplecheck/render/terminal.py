"""The terminal summary of a report, with the conclusions first."""

from collections.abc import Iterator

from rich.text import Text

from mplecheck.checks import CheckMetadata, Report, Result
from mplecheck.errors import escape_control_characters
from mplecheck.render import formatting, outline

_ALERT_STYLE = "bold dark_orange"
_STYLES_BY_TONE = {"neutral": "bold", "good": "bold", "doubtful": "bold yellow", "bad": _ALERT_STYLE}
_OUTCOME_WIDTH = len(formatting.DisplayOutcome.DOUBTFUL.value)


def _format_line(label: str, style: str, *fragments: str) -> Text:
    return Text.assemble((escape_control_characters(label), style), " ", escape_control_characters(" ".join(fragments)))


def _format_indented(text: str) -> Text:
    return Text(escape_control_characters(f"    {text}"))


def render_summary(report: Report) -> Iterator[Text]:
    for difference in report.differences or []:
        yield _format_line(f"CHANGED ({difference.change})", _ALERT_STYLE, f"{difference.id}:", difference.detail)
    yield from _render_faults(report)
    for result in outline.list_ungrouped_unexpected(report):
        yield from _render_unexpected(result)
    yield from _render_answers(report)
    yield from _render_audit_findings(report)
    for result in outline.list_advisory_results(report):
        yield _format_line("noted", "bold", f"{result.id}:", result.summary)
    yield from _render_paper_results(report)

    yield Text()
    if count_texts := outline.format_result_counts(report):
        yield Text(". ".join(count_texts) + ".")
    for sentence in outline.generate_baseline_notes(report):
        yield Text(escape_control_characters(sentence))
    yield Text(f"{report.headline}. Seed {report.seed}.", "bold" if report.passed else _ALERT_STYLE)


def _render_faults(report: Report) -> Iterator[Text]:
    if report.overview.faults:
        yield Text(f"{outline.format_faults_heading(report)}.", _ALERT_STYLE)
    for fault_number, fault in enumerate(report.overview.faults, start=1):
        yield _format_line(f"{fault_number}. {outline.format_fault_label(report, fault)}:", _ALERT_STYLE, fault.cause)
        if fault.smallest:
            yield _format_indented(fault.smallest)
        yield _format_indented(f"Fails: {', '.join(fault.ids)}")
        if rerun_command := outline.get_rerun_command(report, fault):
            yield _format_indented(f"Rerun: {rerun_command}")


def _render_unexpected(result: Result) -> Iterator[Text]:
    yield _format_line(formatting.format_unexpected(result).upper(), _ALERT_STYLE, result.id)
    for label, text in (("", result.summary), ("Cause: ", result.diagnosis), ("Rerun: ", result.rerun)):
        if text:
            yield _format_indented(f"{label}{text}")


def _render_answers(report: Report) -> Iterator[Text]:
    for answer in report.overview.answers:
        yield _format_line(formatting.format_label(answer.question), _STYLES_BY_TONE[answer.tone], answer.text)
        if answer.command:
            yield _format_indented(answer.command)


def _render_audit_findings(report: Report) -> Iterator[Text]:
    answer_texts = {answer.text for answer in report.overview.answers}
    findings = (result for result in report.results if formatting.is_audit(result))
    for heading, results in outline.group_results(findings).items():
        yield Text(f"\n{heading}", "bold")
        skipped_ids_by_reason: dict[str, list[str]] = {}
        for result in results:
            if formatting.is_skipped(result):
                skipped_ids_by_reason.setdefault(result.summary, []).append(result.id.removeprefix("audit."))
                continue
            outcome = formatting.get_outcome(result).value.rjust(_OUTCOME_WIDTH)
            is_repeated = result.summary and any(result.summary in text for text in answer_texts)
            yield _format_line(
                outcome,
                "bold",
                formatting.format_label(formatting.get_title(result)),
                "See above." if is_repeated else result.summary,
            )
            if result.command and result.verdict != "holds":
                yield _format_line(" " * _OUTCOME_WIDTH, "", result.command)
        for reason, ids in skipped_ids_by_reason.items():
            yield _format_line(
                formatting.DisplayOutcome.SKIPPED.value.rjust(_OUTCOME_WIDTH), "bold", f"{', '.join(ids)}:", reason
            )


def _render_paper_results(report: Report) -> Iterator[Text]:
    for topic, results in outline.group_headlines(report).items():
        for result in results:
            if not formatting.is_audit(result):
                yield _format_line(
                    f"{topic}:", "bold", f"{formatting.format_verdict(result)}.", formatting.format_name(result)
                )
    for grade, results in outline.group_errata(report).items():
        if grade != "misprint":
            yield _format_line(f"Errata, {grade}:", "bold", ", ".join(result.id for result in results))


def render_explanation(metadata: CheckMetadata) -> Iterator[Text]:
    """Yield the output of ``mplecheck explain``."""
    kind_text = f"{metadata.kind}, {metadata.grade}" if metadata.grade else metadata.kind
    expectation = f", expected to be: {metadata.expected}" if metadata.expected else ""
    yield _format_line(metadata.id, "bold", f"({kind_text}{expectation})")
    for field_name in ("title", "statement", "maths", "hypotheses", "relevance", "source", "repair", "effect"):
        if text := getattr(metadata, field_name):
            yield _format_line(f"{field_name.capitalize()}:", "bold", text)
    if metadata.related:
        yield _format_line("Related:", "bold", ", ".join(metadata.related))

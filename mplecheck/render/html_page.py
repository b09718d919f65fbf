"""A self-contained HTML page, with no scripts and no external resources."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from markupsafe import Markup

from mplecheck.checks import Report, Result
from mplecheck.errors import escape_control_characters
from mplecheck.formatting import format_count
from mplecheck.render import figures, formatting, glossary, outline
from mplecheck.render.formatting import DisplayOutcome
from mplecheck.render.mathml import to_mathml

_MAX_WITNESS_CHARACTERS = 1200


@dataclass(frozen=True)
class _ResultFilter:
    """One option of the page's result filter. Matching results have the CSS class ``is-<key>``."""

    key: str
    label: str
    matches: Callable[[Result], bool]

    def count_matches(self, report: Report) -> int:
        return sum(1 for result in report.results if self.matches(result))


def _build_outcome_predicate(*outcomes: DisplayOutcome) -> Callable[[Result], bool]:
    return lambda result: formatting.get_outcome(result) in outcomes


_RESULT_FILTERS = [
    _ResultFilter("attention", "Needs attention", lambda result: result.surprising),
    _ResultFilter("known", "Known failures", lambda result: result.excused),
    _ResultFilter("identity", "Identities", lambda result: result.strength == "identity"),
    _ResultFilter("sharp", "Sharp", lambda result: result.strength == "sharp"),
    _ResultFilter("loose", "Loose", lambda result: result.strength == "loose"),
    _ResultFilter("empty", "Empty", lambda result: result.strength == "empty" and result.expected is not None),
    _ResultFilter(
        "ungraded",
        "Passed",
        lambda result: formatting.get_outcome(result) is DisplayOutcome.HOLDS and not result.strength,
    ),
    _ResultFilter("errata", "Errata", lambda result: result.kind == "erratum"),
    _ResultFilter("controls", "Controls", lambda result: result.kind == "control"),
    _ResultFilter("yes", "Yes or met", _build_outcome_predicate(DisplayOutcome.YES, DisplayOutcome.MET)),
    _ResultFilter(
        "no",
        "No or not met",
        _build_outcome_predicate(DisplayOutcome.NO, DisplayOutcome.DOUBTFUL, DisplayOutcome.NOT_MET),
    ),
    _ResultFilter(
        "open", "Open", _build_outcome_predicate(DisplayOutcome.OPEN, DisplayOutcome.RATIO, DisplayOutcome.NO_POWER)
    ),
    _ResultFilter("skipped", "Skipped", formatting.is_skipped),
]


class _GlossaryAnnotator:
    """Marks glossary terms in text and records them, so that the page defines only the terms that it uses."""

    def __init__(self) -> None:
        self.used_terms: dict[str, glossary.GlossaryEntry] = {}

    def annotate_term(self, text: str, name: str = "") -> Markup:
        """Return a button that opens the definition of `name` or `text`, or escaped `text` if there is none."""
        term = glossary.TERMS.get(name or text)
        if term is None:
            return Markup.escape(text)
        popover_id = f"term-{list(glossary.TERMS).index(term.name)}"
        self.used_terms[popover_id] = term
        return Markup('<button class="term" popovertarget="{}">{}</button>').format(popover_id, text)

    def annotate_prose(self, text: str) -> Markup:
        fragments = (
            self.annotate_term(segment.text, segment.term.name) if segment.term else segment.text
            for segment in glossary.split_at_terms(text)
        )
        return Markup("").join(fragments)


def to_html(report: Report) -> str:
    annotator = _GlossaryAnnotator()
    environment = Environment(
        loader=PackageLoader("mplecheck.render", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": format_count,
        "to_mathml": to_mathml,
        "format_number": formatting.format_number,
        "annotate_prose": annotator.annotate_prose,
        "format_sentence": formatting.format_sentence,
        # pass_context disables constant folding, which would record terms that are never rendered.
        "annotate_term": pass_context(lambda _, *arguments: annotator.annotate_term(*arguments)),
        "format_witness": _format_witness,
    }
    environment.globals |= {
        "report": report,
        "results_by_id": {result.id: result for result in report.results},
        # Ids are user-supplied, so anchors use the result index.
        "anchors": {result.id: f"result-{index}" for index, result in enumerate(report.results)},
        "related_results": outline.map_related_results(report),
        "plots_by_id": {result.id: list(figures.generate_evidence_figures(result)) for result in report.results},
        "result_filters": _RESULT_FILTERS,
        "annotator": annotator,
        "glossary": glossary,
        "outline": outline,
        "figures": figures,
        "formatting": formatting,
    }
    return escape_control_characters(environment.get_template("report.html.jinja").render())


def _format_witness(result: Result) -> str:
    text = json.dumps(result.witness, ensure_ascii=False)
    if len(text) <= _MAX_WITNESS_CHARACTERS:
        return text
    return f"{text[:_MAX_WITNESS_CHARACTERS]} … (whole in report.json)"

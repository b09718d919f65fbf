"""The report's glossary. The HTML page defines each term at its use, and the manual lists the same terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class GlossaryEntry:
    name: str
    definition: str
    pattern: str = ""
    """The regular expression that matches it in prose. A term without one appears only as a label."""


_MODEL_TERMS = [
    GlossaryEntry(
        "spin", "One site's value, +1 or −1: a plant that is diseased or healthy, a person who says yes or no."
    ),
    GlossaryEntry(
        "J", "The couplings: a symmetric matrix that says who neighbours whom, and how strongly. It is known."
    ),
    GlossaryEntry("β", "The strength of interaction. Above 0, neighbours with a positive coupling tend to agree.", "β"),
    GlossaryEntry("h", "The field: the pull of every spin toward +1, whatever its neighbours do.", r"\bh\b"),
    GlossaryEntry("n", "The number of spins. The spin-glass paper writes N; elsewhere N is the number of samples."),
    GlossaryEntry("Δ", "The most neighbours that any spin has.", "Δ"),
    GlossaryEntry("k", "The fewest literals in a clause of the formula."),
    GlossaryEntry(
        "d", "The most clauses that share one spin. In the spin-glass paper, which has no clauses, the degree."
    ),
    GlossaryEntry("B", "A known limit on the size of β."),
    GlossaryEntry(
        "autologistic model",
        "The statisticians' name for an Ising model: given the rest, each spin follows a logistic regression on its "
        "neighbours.",
        r"\b[Aa]utologistic\b",
    ),
    GlossaryEntry(
        "formula",
        "Clauses that every configuration must satisfy, such as “spin 1 is +1 or spin 2 is −1”. A model with a "
        "formula is called truncated.",
        r"\bformula\b",
    ),
    GlossaryEntry(
        "flippable", "A spin is flippable if reversing it breaks no clause. Otherwise it is frozen.", r"\bflippable\b"
    ),
    GlossaryEntry("½-fat", "A law is ½-fat if each spin is flippable with probability at least ½.", r"½-fat(?:ness)?"),
    GlossaryEntry("log Z", "The logarithm of the sum of all configurations' weights.", r"\blog Z\b"),
    GlossaryEntry("SK", "The Sherrington–Kirkpatrick spin glass: every pair has its own random coupling.", r"\bSK\b"),
    GlossaryEntry(
        "planted",
        "Drawn spins first, and couplings given the spins. That gives one exact sample at any temperature.",
        r"\b[Pp]lanted\b",
    ),
    GlossaryEntry(
        "tempering",
        "Markov chains at several temperatures that swap states, so that a low-temperature chain can leave its mode.",
        r"\btempering\b",
    ),
]
_ESTIMATION_TERMS = [
    GlossaryEntry(
        "pseudolikelihood",
        "The product, over the spins, of each one's probability given all the others.",
        r"\bpseudolikelihood\b",
    ),
    GlossaryEntry(
        "MPLE", "The maximum pseudolikelihood estimate: the parameters that make that product largest.", r"\bMPLE\b"
    ),
    GlossaryEntry(
        "score",
        "The slope of the log pseudolikelihood. It is zero at the estimate, and has mean zero at the truth.",
        r"\bscore\b",
    ),
    GlossaryEntry(
        "consistent",
        "An estimate is consistent if its error shrinks to zero as the data grow, here in proportion to 1/√n.",
        r"\b[Cc]onsisten(?:t|cy)\b",
    ),
    GlossaryEntry(
        "coverage", "How often an interval holds the true value. For a 95% interval it should be 95%.", r"\bcoverage\b"
    ),
    GlossaryEntry(
        "residual",
        "A spin less its expected value given its neighbours. Under the model, residuals form no pattern.",
        r"\b[Rr]esiduals?\b",
    ),
    GlossaryEntry(
        "p-value",
        "The chance of evidence at least this strong if the model were right. A small one speaks against the model.",
        r"\bp-value\b",
    ),
]
_CHECK_KIND_TERMS = [
    GlossaryEntry("claim", "A statement that is expected to hold."),
    GlossaryEntry(
        "erratum", "A statement as a paper prints it, which does not stand in that form.", r"\berrat(?:um|a)\b"
    ),
    GlossaryEntry(
        "control",
        "The same check, run where the statement's hypotheses are broken on purpose. It must fail, which shows that "
        "the check can.",
        r"\bcontrols?\b",
    ),
    GlossaryEntry("measurement", "A question with no expected answer. Its answer does not fail a run."),
    GlossaryEntry("witness", "A stored input on which a statement or a tool fails.", r"\bwitness\b"),
    GlossaryEntry("probe", "An input that was generated to try a tool.", r"\bprobes?\b"),
    GlossaryEntry(
        "model-derived",
        "Worked out by the AI language model that wrote mplecheck, and not by the papers' authors. No person has "
        "reviewed it. Programs check it on finite instances, which is evidence and not proof.",
        r"\bmodel-derived\b",
    ),
]
_VERDICT_TERMS = [
    GlossaryEntry(
        "holds", "True on every instance tried, exactly or with the stated confidence. That is evidence, not proof."
    ),
    GlossaryEntry("refuted", "False on some instance, exactly or beyond the run's allowance for false alarms."),
    GlossaryEntry(
        "vacuous", "True, but it promises nothing at the sizes in question, as “probability at least −3” does."
    ),
    GlossaryEntry("inconclusive", "The check ran, and could not decide."),
    GlossaryEntry(
        "doubtful", "A test of fit with a p-value between 0.001 and 0.05. A right model gets this one time in twenty."
    ),
    GlossaryEntry("no power", "The test found nothing, but on these data it could hardly have found anything."),
    GlossaryEntry("skipped", "The check does not apply, or could not be run. It is not a pass."),
    GlossaryEntry(
        "known failure", "Refuted, as the user said it would be. It fails the run once it passes or crashes."
    ),
    GlossaryEntry("error", "The check crashed or ran out of time."),
    GlossaryEntry(
        "ratio", "The hypothesis is about ever larger instances, so one instance can only show how near it comes."
    ),
    GlossaryEntry(
        "margin", "The relative distance to the nearest bound: 0 where it is attained, negative where it is broken."
    ),
]
_STRENGTH_TERMS = [
    GlossaryEntry("identity", "Two sides were computed separately and agree, so almost any error would have shown."),
    GlossaryEntry("sharp", "Tightening the bound twofold refutes it, so the check came close to failing."),
    GlossaryEntry("loose", "The bound was never approached. It could be wrong by the factor shown and still pass."),
    GlossaryEntry(
        "empty", "The check had no real chance to fail: its event never occurred, or its control passes too."
    ),
]
_EVIDENCE_TERMS = [
    GlossaryEntry("exact evidence", "Arithmetic on whole laws, right up to rounding."),
    GlossaryEntry("statistical evidence", "Independent draws, judged within the run's allowance for false alarms."),
    GlossaryEntry("approximate evidence", "Markov chains or a heuristic. It cannot fail a run."),
]
_GRADE_TERMS = [
    GlossaryEntry("false as stated", "There is a counterexample that meets the printed hypotheses."),
    GlossaryEntry("needs a hypothesis", "It fails as printed, and holds once a condition is added."),
    GlossaryEntry("gap in the proof", "The printed argument does not establish it. It is not known to be false."),
    GlossaryEntry("misprint", "A slip whose intended form is clear."),
]

SECTIONS = {
    "The model": _MODEL_TERMS,
    "The estimate": _ESTIMATION_TERMS,
    "Kinds of check": _CHECK_KIND_TERMS,
    "Verdicts": _VERDICT_TERMS,
    "How strong a pass is": _STRENGTH_TERMS,
    "Evidence": _EVIDENCE_TERMS,
    "Grades of errata": _GRADE_TERMS,
}
TERMS = {term.name: term for terms in SECTIONS.values() for term in terms}


@dataclass(frozen=True)
class TextSegment:
    """A substring, with `term` set if it is an occurrence of a glossary term."""

    text: str
    term: GlossaryEntry | None = None


@cache
def _compile_term_pattern() -> tuple[re.Pattern[str], list[GlossaryEntry]]:
    terms = [term for term in TERMS.values() if term.pattern]
    alternation = "|".join(f"({term.pattern})" for term in terms)
    # After a hyphen or a full stop, the word is part of an id.
    return re.compile(rf"(?<![-.])(?:{alternation})"), terms


def split_at_terms(text: str) -> Iterator[TextSegment]:
    """Split `text` so that the first occurrence of each term is a separate segment."""
    pattern, terms = _compile_term_pattern()
    matched_terms: set[GlossaryEntry] = set()
    start_index = 0
    for match in pattern.finditer(text):
        term = terms[(match.lastindex or 0) - 1]
        if term in matched_terms:
            continue
        matched_terms.add(term)
        yield TextSegment(text[start_index : match.start()])
        yield TextSegment(match[0], term)
        start_index = match.end()
    yield TextSegment(text[start_index:])


def generate_markdown_lines() -> Iterator[str]:
    """Yield the lines of the manual's glossary."""
    yield "# Glossary\n\nThe report explains each of these where it is used."
    for heading, terms in SECTIONS.items():
        yield f"\n## {heading}\n\n| Term | Meaning |\n|---|---|"
        yield from (f"| {term.name} | {term.definition} |" for term in terms)

"""Regenerate the pages, reports and plots that are derived from the claims.

python docs/generate.py                       the pages, and from a run of quick the baseline and the report
python docs/generate.py --pages               the pages alone, which runs no check
python docs/generate.py --plots REPORT.json   the plots of open-questions.md, from a run of standard
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import mplecheck as mc
from mplecheck.checks import CheckMetadata
from mplecheck.claims import SOURCES_NOTE, list_built_in_claims
from mplecheck.claims.papers import GLASS_PAPER, LATER_VERSION_NOTE, TRUNCATED_PAPER
from mplecheck.render import glossary
lazy from mplecheck.render.html_page import to_html
lazy from mplecheck.render.plots import render_series

DOCS = Path(__file__).resolve().parent
GENERATED_NOTICE = "<!-- Generated from the declarations by docs/generate.py. -->"
TITLE_BY_ID_PREFIX = {"truncated.": TRUNCATED_PAPER.title, "glass.": GLASS_PAPER.title, "reference.": "Known results"}
PAPER_SHORT_NAMES = {"truncated": "Truncated paper", "glass": "Spin-glass paper"}
GRADE_DESCRIPTIONS = {
    "false as stated": "A counterexample meets every printed hypothesis, and the true form is materially different.",
    "needs a hypothesis": "It is true under an assumption that the text leaves out, and that its use meets.",
    "gap in the proof": "A step does not follow. No counterexample to the statement itself is known.",
    "misprint": "The intended form is clear from the paper.",
}
# Maps the file name of each plot to its check id and y label.
PLOTS = {
    "k-sat-error": ("truncated.random-k-sat", "error, over that with no clause"),
    "k-sat-flippable": ("truncated.random-k-sat", "median share of flippable spins"),
    "degree": ("truncated.error-against-degree", "0.75 quantile of √n·|error|"),
    "degree-hub": ("truncated.error-against-degree[one hub]", "0.75 quantile of √n·|error|"),
    "glass-planted": ("truncated.spin-glass", "0.75 quantile of |error|"),
    "glass-centred": ("truncated.spin-glass[centred]", "median of √N·‖error‖"),
}


def escape_markdown(text: str) -> str:
    """Return `text` with Markdown metacharacters escaped."""
    return re.sub(r"([|*_<\[])", r"\\\1", text)


def format_expectation(metadata: CheckMetadata) -> str:
    if metadata.kind == "claim":
        return str(metadata.expected)
    if metadata.kind == "measurement":
        return "nothing (measurement)"
    return f"{metadata.expected} ({metadata.grade or metadata.kind})"


def render_claims_page(claim_metadata: list[CheckMetadata]) -> Iterator[str]:
    yield f"{GENERATED_NOTICE}\n# Claims\n\n{SOURCES_NOTE}\n"
    yield "A plain id is the true form of a statement, and `.as-printed` is [its erratum](errata.md)."
    yield "`mplecheck explain ID` adds the hypotheses and the maths. A report adds the evidence, and"
    yield "[how strong it is](method.md#strength). [The symbols](derivations.md#notation) are those of the papers."
    for prefix, title in TITLE_BY_ID_PREFIX.items():
        yield f"\n## {title}\n\n| Id, after `{prefix}` | Place | Expected | What is checked |\n|---|---|---|---|"
        for metadata in claim_metadata:
            if metadata.id.startswith(prefix):
                location = escape_markdown(metadata.place or metadata.source)
                short_id = metadata.id.removeprefix(prefix)
                description = escape_markdown(metadata.title)
                yield f"| `{short_id}` | {location} | {format_expectation(metadata)} | {description} |"


def render_erratum(metadata: CheckMetadata) -> Iterator[str]:
    paper = PAPER_SHORT_NAMES[metadata.id.partition(".")[0]]
    location = escape_markdown(metadata.place)
    yield f"\n### `{metadata.id}`\n\n**{paper}, {location}.** {escape_markdown(metadata.title)}.\n"
    yield f"The statement: {escape_markdown(metadata.statement)}\n\n```math\n{metadata.maths}\n```\n"
    yield f"**Repair.** {escape_markdown(metadata.repair)}\n\n**Effect.** {escape_markdown(metadata.effect)}"


def render_errata_page(claim_metadata: list[CheckMetadata]) -> Iterator[str]:
    errata_by_grade = {
        grade: [metadata for metadata in claim_metadata if metadata.grade == grade] for grade in GRADE_DESCRIPTIONS
    }
    yield f"{GENERATED_NOTICE}\n# Errata\n\n{SOURCES_NOTE}\n{LATER_VERSION_NOTE}\n"
    yield "No erratum is known to overturn a main result. Each witness is recomputed in every run and shown in"
    yield "the report, beside the repaired statement. The longer proofs are in [Derivations](derivations.md).\n"
    yield "| Grade | Entries | Meaning |\n|---|---|---|"
    for grade, description in GRADE_DESCRIPTIONS.items():
        yield f"| {grade.capitalize()} | {len(errata_by_grade[grade])} | {description} |"
    for grade, entries in errata_by_grade.items():
        yield f"\n## {grade.capitalize()}"
        for metadata in entries:
            yield from render_erratum(metadata)


def render_pages() -> dict[str, str]:
    claim_metadata = [claim.metadata for claim in list_built_in_claims()]
    return {
        "claims.md": "\n".join(render_claims_page(claim_metadata)) + "\n",
        "errata.md": "\n".join(render_errata_page(claim_metadata)) + "\n",
        "glossary.md": "\n".join([GENERATED_NOTICE, *glossary.generate_markdown_lines()]) + "\n",
    }


def write_plots(report: mc.Report) -> None:
    (DOCS / "plots").mkdir(exist_ok=True)
    for name, (check_id, y_label) in PLOTS.items():
        selected_series = [series for series in report[check_id].series if series.y_label == y_label]
        (DOCS / "plots" / f"{name}.png").write_bytes(render_series(selected_series, format="png"))


def write_reports() -> None:
    report = mc.run("quick")
    if not report.passed:
        raise SystemExit(f"The baseline is kept, because: {report.surprises}")
    (DOCS.parent / "reports/baseline.json").write_text(report.to_json(), encoding="utf-8")
    (DOCS.parent / "reports/report.html").write_text(to_html(report), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pages", action="store_true")
    parser.add_argument("--plots", metavar="REPORT.json")
    arguments = parser.parse_args()
    if arguments.plots:
        write_plots(mc.load_report(arguments.plots))
        return
    for name, content in render_pages().items():
        (DOCS / name).write_text(content, encoding="utf-8")
    if not arguments.pages:
        write_reports()


if __name__ == "__main__":
    main()

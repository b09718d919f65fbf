import base64
import csv
import io
import json
import math
import re
import subprocess
from html.parser import HTMLParser
from typing import get_args
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from matplotlib.image import imread

import mplecheck as mc
from mplecheck.checks import Answer, Axis, Difference, Fault, Map, Overview, Series
from mplecheck.checks.records import Verdict
from mplecheck.claims import list_built_in_claims
from mplecheck.render import FORMATS, figures, formatting, plots
from mplecheck.render.mathml import to_mathml

from support.helpers import ROOT, invoke_cli

SPECIAL_CHARACTER_TEXTS = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "=HYPERLINK(1)",
    "@SUM(1)",
    "-1+1",
    "[link](http://example.test) ![image](x) `code` **bold** | cell\n# heading",
    "\x1b[31m\x00\x0b\ud800",
    r"\input{secrets} 100% a_b & c # ~ ^ } \\",
    r"$\frac$ ]]> &amp; {{ 1 / 0 }}",
]


def build_report_with_text(text):
    series = Series(name=text, x_label=text, y_label=text, x=[1, 2], y=[1, math.inf])
    map_record = Map(title=text, caption=text, scale="spins", x=[0, 1], y=[0, 0], values=[1, math.nan])
    text_fields = dict.fromkeys(["id", "statement", "maths", "source", "summary", "diagnosis", "rerun", "repair"], text)
    text_fields |= dict.fromkeys(["title", "place", "headline", "relevance", "strength_detail"], text)
    result = mc.Result(
        **text_fields,
        verdict="refuted",
        figures={text: math.nan},
        series=[series],
        maps=[map_record],
        witness={"n": text},
    )
    overview = Overview(
        answers=[Answer(question=text, text=text, command=text, see=[text])],
        faults=[Fault(cause=text, explained=True, ids=[text], smallest=text)],
        axes=[Axis(name=text, covered=[text], left_out=[text])],
    )
    differences = [Difference(id=text, change="verdict", detail=text)]
    return mc.Report(
        seed=0,
        title=text,
        notes=[text],
        provenance={"x": text},
        results=[result],
        differences=differences,
        overview=overview,
    )


def render_report(format, report):
    return FORMATS[format][1](report)


def parse_tags(page):
    class TagCollector(HTMLParser):
        def handle_starttag(self, tag, attributes):
            parsed_tags.append((tag, [name for name, _ in attributes]))

    parsed_tags = []
    TagCollector().feed(re.sub(r'<div class="maths">.*</div>', "", page))
    return parsed_tags


@pytest.mark.parametrize("text", SPECIAL_CHARACTER_TEXTS, ids=ascii)
def test_user_text_is_escaped_in_every_format(text, write):
    report, control_report = build_report_with_text(text), build_report_with_text("harmless")
    page = render_report("html", report)
    assert parse_tags(page) == parse_tags(render_report("html", control_report))
    assert {
        element.tag
        for element in ElementTree.fromstring(
            re.search('<div class="maths">.*</div>', page, re.S)[0].split("</div>")[0] + "</div>"
        ).iter()
    } <= {"div", "span", "code", "math", "mrow", "mi", "mo", "mn", "mtext", "mspace", "mfrac"}
    for image in re.findall(r"base64,([^\"]+)", page):
        assert not list(ElementTree.fromstring(base64.b64decode(image)).iterfind(".//{*}script"))

    markdown = [
        MarkdownIt("commonmark").enable("table").render(render_report("markdown", source_report))
        for source_report in (report, control_report)
    ]
    assert {tag for tag, _ in parse_tags(markdown[0])} <= {tag for tag, _ in parse_tags(markdown[1])}
    assert markdown[0].count("<strong>") == markdown[1].count("<strong>")

    assert len(ElementTree.fromstring(render_report("junit", report).encode()).findall(".//failure")) == 2
    _, row = csv.reader(io.StringIO(render_report("csv", report)))
    assert not [cell for cell in row if cell.lstrip().startswith(tuple("=+-@"))]

    table, control_table = (
        re.sub(r"\\[&%{}]", "", render_report("latex", source_report)) for source_report in (report, control_report)
    )
    assert [table.count(character) for character in ("&", "%", "\n")] == [
        control_table.count(character) for character in ("&", "%", "\n")
    ]
    assert table.count("{") == table.count("}")
    assert not re.search(r"\\(input|frac)", table)

    report_path = write("report.json", render_report("json", report))
    assert mc.load_report(report_path).to_json() == report.to_json()
    assert "\x1b" not in invoke_cli("report", report_path).output


def test_json_has_no_nonfinite_literals():
    def reject_constant(constant):
        raise AssertionError(constant)

    [result] = json.loads(render_report("json", build_report_with_text("x")), parse_constant=reject_constant)["results"]
    assert (result["figures"], result["series"][0]["y"]) == ({"x": None}, [1, "inf"])


def test_junit_counts_every_planned_check():
    verdicts = ["holds", "refuted", "error", "inconclusive", "not-applicable"]
    results = [mc.Result(id=f"a.{verdict}", verdict=verdict) for verdict in verdicts]
    report = mc.Report(seed=0, partial=True, planned=[*(result.id for result in results), "a.never"], results=results)
    suite = ElementTree.fromstring(render_report("junit", report).encode())[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["7", "1", "3", "2"]
    for format in ("markdown", "html"):
        assert "6 planned, 4 run, 2 skipped" in render_report(format, report)


@pytest.mark.parametrize(
    ("kind", "expected", "verdict", "status"),
    [
        ("claim", "holds", "holds", 0),
        ("claim", "holds", "refuted", 1),
        ("claim", "holds", "inconclusive", 3),
        ("claim", "holds", "not-applicable", 3),
        ("erratum", "refuted", "holds", 1),
        ("control", "refuted", "refuted", 0),
        ("measurement", None, "refuted", 0),
        ("measurement", None, "inconclusive", 0),
        ("measurement", None, "error", 3),
    ],
)
def test_exit_code_follows_kind_and_verdict(kind, expected, verdict, status):
    assert (
        mc.Report(seed=0, results=[mc.Result(id="x", kind=kind, expected=expected, verdict=verdict)]).exit_code
        == status
    )


def test_built_in_claims_convert_to_mathml():
    unconverted_ids = [
        claim.metadata.id
        for claim in list_built_in_claims()
        if claim.metadata.maths and re.search(r"\\|<code>", to_mathml(claim.metadata.maths))
    ]
    assert unconverted_ids == []


def extract_visible_text(page):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]+>", "", page, flags=re.S).split())


def render_summaries(report, write):
    """Return the text of the terminal, HTML and Markdown renderings of `report`."""
    terminal = invoke_cli("report", write("report.json", report.to_json())).output
    return [
        terminal,
        extract_visible_text(render_report("html", report)),
        render_report("markdown", report).replace("*", ""),
    ]


def test_passes_are_counted_by_strength(write):
    strengths = ["sharp", "sharp", "loose", "empty"]
    results = [mc.Result(id=f"a{i}", verdict="holds", strength=name) for i, name in enumerate(strengths)]
    report = mc.Report(seed=0, results=[*results, mc.Result(id="b", verdict="inconclusive")])
    for text in render_summaries(report, write):
        assert "4 of 5 claims hold: 2 sharp, 1 loose, 1 empty" in text
    assert "holds (empty) a3" in extract_visible_text(render_report("html", report))
    assert "holds (empty)" in render_report("junit", report)
    assert [formatting.get_tone(result) for result in results[2:]] == ["good", "neutral"]


def test_fault_is_reported_once_with_one_rerun_command(write):
    results = [mc.Result(id=f"sampler.{name}", verdict="refuted", rerun=f"again {name}") for name in "abc"]
    fault = Fault(cause="β is doubled", explained=True, ids=["sampler.b", "sampler.a"], smallest="Two spins.")
    report = mc.Report(seed=0, results=results, overview=Overview(faults=[fault]))
    for text in render_summaries(report, write):
        overview_text = text.partition("Every result")[0]
        assert "1 fault" in overview_text
        assert (
            overview_text.count("β is doubled"),
            overview_text.count("again b"),
            overview_text.count("again a"),
        ) == (1, 1, 0)
        assert "sampler.c" in overview_text, "a failed result outside every fault must be listed in the overview"


def test_audit_answers_precede_status(write):
    answer = Answer(question="Trust it?", text="No: it fits badly.", tone="bad")
    result = mc.Result(id="audit.fit.overall", kind="measurement", expected=None, verdict="refuted")
    report = mc.Report(seed=0, results=[result], overview=Overview(answers=[answer]))
    terminal, page, _ = render_summaries(report, write)
    assert terminal.startswith("Trust it? No: it fits badly.")
    assert page.index("fits badly") < page.index("Complete")


@pytest.mark.parametrize(
    ("id", "fields", "expected_label"),
    [
        ("audit.fit.overall", {"verdict": "inconclusive", "figures": {"p-value": 0.01}}, "doubtful"),
        ("audit.fit.simulated", {"verdict": "inconclusive"}, "open"),
        ("audit.fit.degree", {"verdict": "holds", "strength": "empty"}, "no power"),
        ("audit.truncated.width", {"verdict": "not-applicable", "figures": {"k": 3}}, "not met"),
        ("audit.truncated.width", {"verdict": "not-applicable"}, "skipped"),
    ],
)
def test_audit_outcome_labels(id, fields, expected_label):
    assert formatting.format_verdict(mc.Result(id=id, kind="measurement", expected=None, **fields)) == expected_label


@pytest.mark.parametrize("verdict", get_args(Verdict))
def test_every_verdict_has_display_outcome(verdict):
    assert formatting.get_outcome(mc.Result(id="a", verdict=verdict, figures={"n": 1})).value == verdict


def test_related_results_link_in_both_directions():
    repaired = mc.Result(id="a", verdict="holds", title="True form", place="Lemma 1, repaired")
    erratum = mc.Result(id="b", kind="erratum", expected="refuted", verdict="refuted", title="Old", related=["a", "z"])
    page = render_report("html", mc.Report(seed=0, results=[repaired, erratum]))
    repaired_html, erratum_html = re.findall(r'<div class="evidence".*?</div>', page, re.S)
    assert '<a href="#result-1">Old</a>' in repaired_html
    assert '<a href="#result-0">Lemma 1, repaired: True form</a>' in erratum_html


def test_annotated_terms_have_definitions():
    result = mc.Result(id="a", verdict="holds", statement="The MPLE is ½-fat, as the MPLE should be.")
    page = render_report("html", mc.Report(seed=0, results=[result]))
    assert set(re.findall('popovertarget="(.*?)"', page)) == set(re.findall('popover id="(.*?)"', page))
    assert page.count(">MPLE</button>") == 1
    assert "maximum pseudolikelihood estimate" in page


@pytest.mark.parametrize("side", ["above", "below"])
def test_plot_shades_passing_side_of_bound(side):
    series = Series(name="measured", x_label="x", y_label="y", x=[0, 1], y=[0, 2])
    bound = series.guide("bound", 1).model_copy(update={"passes": side})
    pixels = imread(io.BytesIO(plots.render_series([series, bound], "png")))
    # The series is the diagonal of the axes, so these pixels are off it, on either side of the bound.
    height, width, _ = pixels.shape
    probe_pixels = {
        "above": pixels[height * 35 // 100, width // 3],
        "below": pixels[height * 55 // 100, width * 3 // 4],
    }
    assert [name for name, (red, green, *_) in probe_pixels.items() if green > red] == [side]


def test_witness_figure_has_one_image_per_sample():
    witness = {"n": 2, "edges": [[0, 1, -1.0]], "spins": [[1, 1], [1, -1], [-1, -1]]}
    [figure] = figures.generate_witness_figures(mc.Result(id="a", verdict="refuted", witness=witness))
    assert len(set(figure.images)) == 3


def test_mathml_spaces_function_names_and_splits_long_formulas():
    space = '<mspace width="0.17em"></mspace>'
    assert f"<mi>log</mi>{space}<mn>2</mn>{space}<mi>cosh</mi>{space}<mi>h</mi>" in to_mathml(r"\log 2 \cosh h")
    segments = re.findall("<math.*?</math>", to_mathml("f(a + b + c + d) = g(a + b + c + d)"))
    assert [re.sub("<.*?>", "", segment) for segment in segments] == ["f(a+b+c+d)", "=g(a+b+c+d)"]


def test_known_failure_is_listed_and_not_counted_as_pass(write):
    known_failure = mc.Result(id="sampler.a", verdict="refuted", expected="refuted", known_failure=True)
    report = mc.Report(seed=0, results=[known_failure, mc.Result(id="sampler.b", verdict="holds")])
    assert report.passed
    for text in render_summaries(report, write):
        assert "1 of 2 checks pass" in text
        assert "Failing as known: sampler.a" in text
    assert ElementTree.fromstring(render_report("junit", report).encode())[0].get("skipped") == "1"


@pytest.mark.integration
def test_latex_table_compiles(write, tmp_path):
    reports = [mc.load_report(ROOT / "reports/baseline.json"), *map(build_report_with_text, SPECIAL_CHARACTER_TEXTS)]
    packages = r"\usepackage[T1]{fontenc}\usepackage{lmodern,amsmath,amssymb,booktabs,longtable}"
    tables = "".join(render_report("latex", report) for report in reports)
    write("paper.tex", rf"\documentclass{{article}}{packages}\begin{{document}}{tables}\end{{document}}")
    process = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stdout[-2000:]

"""Every format is rendered from the Report alone, and escapes user-supplied text."""

from collections.abc import Callable

from mplecheck.checks import Report
from mplecheck.render.html_page import to_html
from mplecheck.render.junit import to_junit
from mplecheck.render.latex import to_latex
from mplecheck.render.markdown import to_markdown
from mplecheck.render.spreadsheet import to_csv

FORMATS: dict[str, tuple[str, Callable[[Report], str]]] = {
    "json": ("report.json", Report.to_json),
    "junit": ("junit.xml", to_junit),
    "markdown": ("summary.md", to_markdown),
    "csv": ("report.csv", to_csv),
    "latex": ("results-table.tex", to_latex),
    "html": ("report.html", to_html),
}
"""The file name and the renderer of each format."""

"""A LaTeX table of results. Its first line lists the required packages."""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import cast

lazy from pylatexenc import latexencode

from mplecheck.checks import Report, Result
from mplecheck.errors import escape_control_characters
from mplecheck.render import formatting, outline

_COLUMN_SPEC = r"p{0.38\linewidth} l l p{0.17\linewidth}"
_HEADINGS = ["Statement", "Verdict", "Evidence", "Figure"]


def to_latex(report: Report) -> str:
    provenance = f"Profile {report.provenance.get('profile', 'unknown')}, seed {report.seed}."
    lines = [
        r"% Needs \usepackage[T1]{fontenc} and \usepackage{amsmath,amssymb,booktabs,longtable}.",
        rf"\begin{{longtable}}{{{_COLUMN_SPEC}}}",
        rf"\caption{{{_escape_text(f'{report.title}. {report.headline}. {provenance}')}}} \\",
        r"\toprule",
        _format_row(_HEADINGS),
        r"\midrule",
        r"\endhead",
    ]
    for heading, results in outline.group_results(report.results).items():
        lines.append(_format_row([rf"\multicolumn{{{len(_HEADINGS)}}}{{l}}{{\textbf{{{_escape_text(heading)}}}}}"]))
        lines += [_format_row([f"{{{_escape_text(cell)}}}" for cell in _format_cells(result)]) for result in results]
    return "\n".join([*lines, r"\bottomrule", r"\end{longtable}", ""])


def _format_cells(result: Result) -> list[str]:
    evidence = "" if formatting.is_skipped(result) else result.evidence
    return [formatting.format_name(result), formatting.format_verdict(result), evidence, _format_key_figure(result)]


def _format_key_figure(result: Result) -> str:
    """Format the interval of the rate exponent if `result` has one, and otherwise its margin."""
    if "exponent" in result.intervals:
        low, high = result.intervals["exponent"]
        return f"exponent {low:.2f} to {high:.2f}".replace("-", "−")
    return "" if math.isnan(result.margin) else f"margin {result.margin:.2g}".replace(" -", " −")


def _format_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape_text(text: str) -> str:
    """Escape every special character, so that user-supplied `text` cannot contain a command."""
    return _build_escaper()(" ".join(escape_control_characters(text).split()))


@cache
def _build_escaper() -> Callable[[str], str]:
    # The papers write T̃, for which Unicode has no single character.
    tilde_rule = (re.compile("([A-Za-z])\N{COMBINING TILDE}"), r"\\ensuremath{\\tilde{\1}}")
    rules = [latexencode.UnicodeToLatexConversionRule(latexencode.RULE_REGEX, [tilde_rule]), "defaults"]
    encoder = latexencode.UnicodeToLatexEncoder(
        conversion_rules=rules, unknown_char_policy="unihex", unknown_char_warning=False
    )
    return cast("Callable[[str], str]", encoder.unicode_to_latex)

"""CSV for a spreadsheet."""

import json
import re

from mplecheck.checks import Report, to_json_value
from mplecheck.errors import escape_control_characters

_FORMULA_START_PATTERN = re.compile(r"^(?=\s*[=+\-@]|[\t\n])")


def to_csv(report: Report) -> str:
    frame = report.to_frame()
    frame["figures"] = [
        json.dumps(to_json_value(figures, strict=True), ensure_ascii=False) for figures in frame["figures"]
    ]
    return str(frame.map(_escape_formula).to_csv(index=False))


def _escape_formula(cell: object) -> object:
    """Prefix a formula with an apostrophe, so that a spreadsheet displays `cell` and does not evaluate it."""
    return _FORMULA_START_PATTERN.sub("'", escape_control_characters(cell)) if isinstance(cell, str) else cell

"""DIMACS CNF. A clause is terminated by 0, not by a newline, and the header is always validated."""

import re
from dataclasses import dataclass

import numpy as np

from mplecheck.errors import InputError
from mplecheck.jit import jit
from mplecheck.model import Array, Formula
from mplecheck.readers.context import ParseContext
from mplecheck.readers.files import check_node_count, get_line_number

_REGEX_FLAGS = re.MULTILINE | re.IGNORECASE | re.ASCII
_HEADER_PATTERN = re.compile(r"p\s+cnf\s+(\d{1,30})\s+(\d{1,30})\s*(?:c\b.*)?", _REGEX_FLAGS)
_PROJECTION_PATTERN = re.compile(r"c\s+(?:ind|p\s+show)\s+\d", _REGEX_FLAGS)
_WEIGHTS_PATTERN = re.compile(r"c\s+(?:p\s+weight|weights)\b|w\s", _REGEX_FLAGS)
_UNSUPPORTED_PROBLEM_TYPES = {
    "wcnf": "a weighted MaxSAT problem (WCNF)",
    "edge": "a graph",
    "col": "a graph",
    "qubo": "a QUBO",
}
_MAX_DIGIT_COUNT = 18
_NEWLINE, _SPACE, _MINUS, _PLUS, _ZERO, _NINE = b"\n -+09"


@dataclass(frozen=True)
class _CnfHeader:
    line_number: int
    variable_count: int
    clause_count: int


def read_cnf(text: str, context: ParseContext) -> tuple[Formula, int]:
    """Return the formula in ``text`` and its number of variables."""
    clause_end = context.get_string("clause_end")
    # One byte per character, so that text offsets equal byte offsets.
    content = np.frombuffer(text.replace("\xa0", " ").encode("ascii", errors="replace") + b"\n", dtype=np.uint8)
    tokens, header = _tokenize_cnf(text, content, clause_end == "line", context)
    if len(tokens) and tokens[-1]:
        context.add_notice("the last clause has no terminating 0")
        tokens = np.append(tokens, 0)
    is_literal = tokens != 0
    widths = np.diff(np.flatnonzero(~is_literal), prepend=-1) - 1
    max_variable = max(int(tokens.max(initial=0)), -int(tokens.min(initial=0)))
    variable_count = check_node_count(max(max_variable, header.variable_count if header else 0), len(tokens))
    if header is None:
        if not len(widths):
            raise InputError("the file has no 'p cnf' line and no clauses")
        context.add_notice("the formula has no 'p cnf' line, so its clause count was not validated")
    elif clause_end == "auto":
        _validate_header_counts(header, len(widths), max_variable, text)
    formula = Formula.from_flat(tokens[is_literal], widths)
    if tautology_count := len(widths) - len(formula):
        context.add_notice(f"dropped {tautology_count:,} tautological clauses")
    context.add_summary(_describe_formula(formula, variable_count))
    return formula, variable_count


def _describe_formula(formula: Formula, variable_count: int) -> str:
    min_width, max_width = formula.min_width, formula.max_width
    width_description = str(max_width) if min_width == max_width else f"{min_width} to {max_width}"
    size_description = f"{variable_count:,} variables, {len(formula):,} clauses of {width_description} literals"
    return f"Formula: DIMACS CNF, {size_description}, at most {formula.degree:,} a variable; true is +1."


def _tokenize_cnf(
    text: str, content: Array, newline_ends_clause: bool, context: ParseContext
) -> tuple[Array, _CnfHeader | None]:
    """Return the integer tokens and the header. ``_scan_integers`` stops at other text, which is parsed here."""
    # A literal occupies at least two characters, and a newline may add a 0.
    tokens = np.empty(len(content) if newline_ends_clause else len(content) // 2, dtype=np.int64)
    header = None
    ignored_features = {}
    offset, token_count = _scan_integers(content, 0, newline_ends_clause, tokens, 0)
    while offset < len(text):
        end_offset = text.find("\n", offset)
        end_offset = len(text) if end_offset < 0 else end_offset
        row = text[offset:end_offset].strip()
        if _PROJECTION_PATTERN.match(row):
            ignored_features["the projection"] = True
        elif _WEIGHTS_PATTERN.match(row):
            ignored_features["literal weights"] = True
        elif row.startswith("%"):
            _require_trailer(text, offset)
            break
        elif not row.lower().startswith("c"):
            is_line_start = not text[text.rfind("\n", 0, offset) + 1 : offset].strip()
            header = _parse_header(row, get_line_number(text, offset), header, is_line_start)
        offset, token_count = _scan_integers(content, end_offset, newline_ends_clause, tokens, token_count)
    for feature in ignored_features:
        context.add_notice(f"ignored {feature} in the formula's file")
    return tokens[:token_count], header


@jit
def _scan_integers(
    content: Array, offset: int, newline_ends_clause: bool, tokens: Array, token_count: int
) -> tuple[int, int]:
    """Append integers to ``tokens`` up to the first non-integer. Return its offset and the new ``token_count``."""
    while offset < len(content):
        character = content[offset]
        if character <= _SPACE:
            if newline_ends_clause and character == _NEWLINE and token_count and tokens[token_count - 1] != 0:
                tokens[token_count] = 0
                token_count += 1
            offset += 1
            continue
        digit_offset = offset + 1 if character == _MINUS or character == _PLUS else offset  # noqa: SIM109
        end_offset, value = digit_offset, 0
        # The content ends in a newline, so the index stays in bounds.
        while _ZERO <= content[end_offset] <= _NINE:
            value = 10 * value + (int(content[end_offset]) - _ZERO)
            end_offset += 1
        if content[end_offset] > _SPACE or not 0 < end_offset - digit_offset <= _MAX_DIGIT_COUNT:
            break
        tokens[token_count] = -value if character == _MINUS else value
        token_count += 1
        offset = end_offset
    return offset, token_count


def _parse_header(row: str, line_number: int, previous_header: _CnfHeader | None, is_line_start: bool) -> _CnfHeader:
    """Parse ``row`` as the problem line, the only remaining kind of non-numeric row that is valid."""
    fields = row.lower().split() or [row]
    if is_line_start and re.fullmatch(r"x-?\d*", fields[0]):
        raise InputError(f"line {line_number}: XOR clauses are not supported; expand them into CNF clauses")
    if fields[0] != "p":
        raise InputError(f"line {line_number}: {(row.split() or [row])[0][:30]!r} is not a literal")
    if len(fields) > 1 and fields[1] in _UNSUPPORTED_PROBLEM_TYPES:
        raise InputError(f"line {line_number}: this is {_UNSUPPORTED_PROBLEM_TYPES[fields[1]]}, not a CNF formula")
    match = _HEADER_PATTERN.fullmatch(row.replace("\xa0", " "))
    if not match:
        raise InputError(f"line {line_number}: expected 'p cnf VARIABLES CLAUSES', not {row[:60]!r}")
    header = _CnfHeader(line_number, int(match[1]), int(match[2]))
    if previous_header and (previous_header.variable_count, previous_header.clause_count) != (
        header.variable_count,
        header.clause_count,
    ):
        raise InputError(
            f"line {line_number}: a second problem line, which differs from that of line {previous_header.line_number}"
        )
    return header


def _require_trailer(text: str, offset: int) -> None:
    """Accept the SATLIB trailer, '%' and then '0', in which the 0 is not an empty clause."""
    if text[offset + 1 :].split() not in ([], ["0"]):
        line_number = get_line_number(text, offset)
        raise InputError(f"line {line_number}: '%' ends a formula, but more follows; comments start with 'c'")


def _validate_header_counts(header: _CnfHeader, clause_count: int, max_variable: int, text: str) -> None:
    hint = "Correct the header, or pass --clause-end zero to read the clauses without validating it"
    if clause_count != header.clause_count:
        if len(re.findall(r"^[ \t]*[+-]?\d", text, _REGEX_FLAGS)) == header.clause_count:
            hint = "That equals the line count, so some lines may lack their terminating 0: pass --clause-end line"
        message = f"there are {clause_count:,} clauses, but the header declares {header.clause_count:,}"
        raise InputError(f"line {header.line_number}: {message}. {hint}")
    if max_variable > header.variable_count:
        message = f"the header declares {header.variable_count:,} variables, but {max_variable:,} occurs"
        raise InputError(f"line {header.line_number}: {message}. {hint}")

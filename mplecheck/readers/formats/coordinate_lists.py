"""Formats with a size header and integer nodes: Matrix Market, DIMACS graphs and QUBOs."""

import io
import re
from dataclasses import replace

import numpy as np
lazy from scipy.io import mminfo

from mplecheck.errors import InputError
from mplecheck.model import Array
from mplecheck.model.edge_list import DirectedEdgeList
from mplecheck.readers.files import FORMAT_DETECTION_LENGTH, check_node_count, get_line_number
from mplecheck.readers.formats.binary import wrap_parser_errors
from mplecheck.readers.formats.row_parser import Dialect, TableBody, parse_rows
from mplecheck.readers.tables.edge_lists import parse_indexed_edges
from mplecheck.readers.tables.matrix_tables import convert_array_to_edges
from mplecheck.readers.tables.table import TypedTable

_REGEX_FLAGS = re.MULTILINE | re.IGNORECASE | re.ASCII
_PROBLEM_LINE_PATTERN = re.compile(
    r"^[ \t]*p[ \t]+(edges?|col|qubo|w?cnf)((?:[ \t]+\w{1,30}){2,4})[ \t]*$", _REGEX_FLAGS
)
_BANNER_PATTERN = re.compile(r"\s*%%MatrixMarket(.*)\n(?:\s*%.*\n)*\s*(.*)\n?", re.IGNORECASE)


def is_matrix_market(text: str) -> bool:
    return _BANNER_PATTERN.match(text) is not None


def is_dimacs(text: str) -> bool:
    return _PROBLEM_LINE_PATTERN.search(text, endpos=FORMAT_DETECTION_LENGTH) is not None


def parse_whitespace_rows(body: str, first_line_number: int, width: int) -> TypedTable:
    """Parse ``body`` as rows delimited by white space. An empty ``body`` gives ``width`` empty columns."""
    if not body.strip():
        return TypedTable(values=np.empty((0, width)))
    return replace(parse_rows(TableBody(body.encode(errors="replace"), first_line_number), Dialect()), decimal="point")


def parse_matrix_market(text: str) -> DirectedEdgeList:
    """Parse ``text``, using SciPy only for the header: it skips extra fields and zero-fills a short array."""
    header = _BANNER_PATTERN.match(text)
    assert header is not None
    with wrap_parser_errors("Matrix Market"):
        header_text = f"%%MatrixMarket{header[1].lower()}\n{header[2]}\n"
        n, column_count, entry_count, storage_format, value_type, symmetry = mminfo(io.BytesIO(header_text.encode()))
    if value_type == "complex" or symmetry not in ("general", "symmetric"):
        raise InputError(f"couplings must be real and symmetric, not {value_type} {symmetry}")
    if n != column_count or not n:
        raise InputError(f"a matrix must be square, but the header declares {n} rows and {column_count} columns")
    width = 1 if storage_format == "array" else 2 if value_type == "pattern" else 3
    body, first_line_number = text[header.end() :], get_line_number(text, header.end())
    table = parse_whitespace_rows(
        re.sub(r"^[ \t]*%.*", "", body, flags=_REGEX_FLAGS) if "%" in body else body, first_line_number, width
    )
    if table.width != width:
        raise InputError(
            f"{table.locate_row(0)}an entry of this Matrix Market file must have {width} fields, not {table.width}"
        )
    check_node_count(n, 2 * len(table))
    if storage_format == "array":
        return _parse_matrix_market_array(table.to_numbers()[:, 0], n, symmetry == "symmetric")
    _require_entry_count(entry_count, len(table))
    _require_integer_indices(body, first_line_number)
    edges = parse_indexed_edges(table, n, "Matrix Market (coordinate)", base=1)
    return replace(edges, is_directed=symmetry == "general", is_matrix=True, is_labelled=False)


def _require_integer_indices(body: str, first_line_number: int) -> None:
    """Reject an index such as 1.0, which indicates a field in the wrong column."""
    if match := re.search(r"\n[ \t]*+(?:\d++[ \t]++)?+\d*+[.eE]", f"\n{body}", re.ASCII):
        line_number = first_line_number + get_line_number(body, match.start()) - 1
        raise InputError(f"line {line_number}: an index must be an integer")


def _require_entry_count(declared_count: int, actual_count: int) -> None:
    if declared_count != actual_count:
        raise InputError(f"the header declares {declared_count:,} entries, but there are {actual_count:,}")


def _parse_matrix_market_array(values: Array, n: int, is_symmetric: bool) -> DirectedEdgeList:
    """Parse column-major ``values``, which cover only the lower triangle if ``is_symmetric``."""
    _require_entry_count(n * (n + 1) // 2 if is_symmetric else n * n, len(values))
    if is_symmetric:
        matrix = np.zeros((n, n))
        column_indices, row_indices = np.triu_indices(n)
        matrix[row_indices, column_indices] = matrix[column_indices, row_indices] = values
    else:
        matrix = values.reshape(n, n).T
    return convert_array_to_edges(matrix, "Matrix Market (array)", base=1)


def parse_dimacs_graph(text: str) -> DirectedEdgeList:
    problem_match = _PROBLEM_LINE_PATTERN.search(text, endpos=FORMAT_DETECTION_LENGTH)
    assert problem_match is not None
    problem_type, line_number = problem_match[1].lower(), get_line_number(text, problem_match.start())
    if problem_type.endswith("cnf"):
        raise InputError(f"line {line_number}: the file is a formula, not a graph; pass it as --cnf")
    # A QUBO's problem line starts with its topology, and counts diagonal and other entries separately.
    counts = problem_match[2].split()[1:] if problem_type == "qubo" else problem_match[2].split()
    if len(counts) < 2 or not all(map(str.isdigit, counts)):
        raise InputError(
            f"line {line_number}: the problem line {problem_match[0].strip()!r} has no node count and edge count"
        )
    n, declared_count = int(counts[0]), sum(map(int, counts[1:]))
    table = parse_whitespace_rows(re.sub(r"^[ \t]*(?:[cp].*|e\b)", "", text, flags=_REGEX_FLAGS), 1, 2)
    if problem_type == "qubo":
        edges = replace(
            parse_indexed_edges(table, n, "QUBO entries", base=0), energy_domain="bits", allows_graph_only=True
        )
    else:
        edges = parse_indexed_edges(table, n, "DIMACS graph")
    if declared_count != len(table) and declared_count not in _count_unique_edges(edges):
        raise InputError(
            f"line {line_number}: the header declares {declared_count:,} edges, but there are {len(table):,}"
        )
    return edges


def _count_unique_edges(edges: DirectedEdgeList) -> tuple[int, int]:
    """Return the edge count under both conventions: once per pair, and once per direction."""
    pairs = np.unique(np.sort(np.column_stack([edges.sources, edges.targets]), axis=1), axis=0)
    return len(pairs), 2 * len(pairs)

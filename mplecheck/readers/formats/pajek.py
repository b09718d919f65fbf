"""Pajek networks. networkx's parser requires a line for each vertex, and supports neither comments nor lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model.edge_list import DirectedEdgeList
from mplecheck.model.labels import to_label
from mplecheck.readers.files import FORMAT_DETECTION_LENGTH, check_node_count
from mplecheck.readers.tables.cells import PLAIN_NUMBER_PATTERN

_VERTICES_HEADER_PATTERN = re.compile(r"^[ \t]*\*vertices[ \t]+\d", re.MULTILINE | re.IGNORECASE)
_VERTEX_PATTERN = re.compile(r'(\S+)(?:\s+(?:"([^"]*)"|(\S+)))?')
_EDGE_SECTIONS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")


@dataclass
class _PajekNetwork:
    n: int = 0
    names: dict[int, str] = field(default_factory=dict)
    endpoints: list[tuple[int, int]] = field(default_factory=list)
    weights: list[float | None] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)
    matrix_row_count: int | None = None

    def parse_vertex(self, token: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", token) or not 1 <= int(token) <= self.n:
            raise InputError(f"{token[:30]!r} is not one of the {self.n:,} vertices that the header declares")
        return int(token) - 1


def is_pajek(text: str) -> bool:
    return _VERTICES_HEADER_PATTERN.search(text, endpos=FORMAT_DETECTION_LENGTH) is not None


def parse_pajek(text: str) -> DirectedEdgeList:
    rows = [
        (line_number, row.strip())
        for line_number, row in enumerate(text.split("\n"), 1)
        if row.strip()[:1] not in ("", "%")
    ]
    sections = [row.split()[0].lower() for _, row in rows if row.startswith("*")]
    if sections.count("*vertices") > 1 or any(sections.count(name) > 1 for name in _EDGE_SECTIONS):
        raise InputError("the file contains several Pajek networks, relations or partitions; save one network")
    has_arcs = _has_rows(rows, ("*arcs", "*arcslist", "*matrix"))
    network, section = _PajekNetwork(), "*network"
    for line_number, row in rows:
        try:
            section = _read_row(network, section, row, line_number, has_arcs)
        except InputError as error:
            raise InputError(f"line {line_number}: {error}") from None
    if network.matrix_row_count not in (None, network.n):
        raise InputError(f"the matrix has {network.matrix_row_count} rows, but there are {network.n:,} vertices")
    return _build_edge_list(network, has_arcs)


def _has_rows(rows: list[tuple[int, str]], sections: tuple[str, ...]) -> bool:
    """Return whether any of ``sections`` is non-empty. Pajek writes an empty *Arcs section before the edges."""
    row_pairs = pairwise(rows)
    return any(row.split()[0].lower() in sections and next_row[0] != "*" for (_, row), (_, next_row) in row_pairs)


def _read_row(network: _PajekNetwork, section: str, row: str, line_number: int, has_arcs: bool) -> str:
    """Add ``row`` to ``network``, and return the section of the next row."""
    tokens = row.split()
    if row.startswith("*"):
        section = tokens[0].lower()
        if section == "*vertices":
            if len(tokens) < 2 or not re.fullmatch(r"[0-9]{1,30}", tokens[1]):
                raise InputError(f"*Vertices must be followed by the vertex count, but the line is {row[:60]!r}")
            network.n = int(tokens[1])
        elif section not in (*_EDGE_SECTIONS, "*network"):
            raise InputError(f"the Pajek section {tokens[0]} is not supported")
    elif section == "*vertices":
        match = _VERTEX_PATTERN.match(row)
        assert match is not None
        network.names[network.parse_vertex(match[1])] = match[2] or match[3] or match[1]
    elif section in _EDGE_SECTIONS:
        for source, target, weight in _parse_edges(network, section, tokens):
            # In a directed network, an edge represents one arc in each direction.
            is_bidirectional = has_arcs and section.startswith("*edges") and source != target
            for endpoints in [(source, target), (target, source)] if is_bidirectional else [(source, target)]:
                network.endpoints.append(endpoints)
                network.weights.append(weight)
                network.line_numbers.append(line_number)
    return section


def _parse_edges(network: _PajekNetwork, section: str, tokens: list[str]) -> Iterator[tuple[int, int, float | None]]:
    if section == "*matrix":
        row_index = network.matrix_row_count or 0
        network.matrix_row_count = row_index + 1
        if len(tokens) != network.n or row_index >= network.n:
            raise InputError(
                f"the matrix must have {network.n:,} rows and columns, but row {row_index + 1} has {len(tokens):,} "
                "entries"
            )
        yield from (
            (row_index, column_index, weight)
            for column_index, weight in enumerate(map(_parse_weight, tokens))
            if weight
        )
    elif section.endswith("list"):
        yield from ((network.parse_vertex(tokens[0]), network.parse_vertex(token), None) for token in tokens[1:])
    elif len(tokens) < 2:
        raise InputError(f"an edge needs two vertices, but the line has only {tokens[0][:30]!r}")
    else:
        # Drawing attributes, such as 'c Red', may follow the vertices or the weight.
        has_weight = len(tokens) > 2 and not (tokens[2].isalpha() and len(tokens) > 3)
        yield (
            network.parse_vertex(tokens[0]),
            network.parse_vertex(tokens[1]),
            _parse_weight(tokens[2]) if has_weight else None,
        )


def _parse_weight(token: str) -> float:
    if not PLAIN_NUMBER_PATTERN.fullmatch(token):
        raise InputError(f"{token[:30]!r} is not a finite number")
    return float(token)


def _build_edge_list(network: _PajekNetwork, is_directed: bool) -> DirectedEdgeList:
    check_node_count(network.n, 2 * len(network.endpoints) + len(network.names))
    vertex_numbers = range(1, network.n + 1)
    names = [to_label(network.names[index]) for index in sorted(network.names)]
    is_named = len(set(names)) == network.n
    is_weighted = any(weight is not None for weight in network.weights)
    endpoints = np.array(network.endpoints, dtype=int).reshape(-1, 2)
    return DirectedEdgeList(
        format="Pajek",
        labels=names if is_named else vertex_numbers,
        sources=endpoints[:, 0],
        targets=endpoints[:, 1],
        # The default weight in the format is 1.
        weights=np.array([1.0 if weight is None else weight for weight in network.weights]) if is_weighted else None,
        get_line_number=network.line_numbers.__getitem__,
        is_directed=is_directed,
        is_matrix=network.matrix_row_count is not None,
        aliases=vertex_numbers if is_named else (),
    )

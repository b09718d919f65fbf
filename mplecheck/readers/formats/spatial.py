"""The spatial weights formats GAL and GWT, as written by GeoDa, PySAL and spdep."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import Array
from mplecheck.model.edge_list import DirectedEdgeList
from mplecheck.model.graphs import NO_WEIGHT
from mplecheck.model.labels import find_indices, require_distinct, to_label
from mplecheck.readers.context import ParseContext
from mplecheck.readers.files import get_line_number
from mplecheck.readers.formats.coordinate_lists import parse_whitespace_rows
from mplecheck.readers.tables.edge_lists import build_line_lookup, factorize_nodes, parse_indexed_edges

_HEADER_PATTERN = re.compile(r"\s*(?:0[ \t]+(\d{1,18})[ \t]+\S.*?[ \t]+([^\s\d]\S*)|(\d{1,18}))[ \t]*\n", re.ASCII)
"""Either '0 n layer id-variable', or n alone."""
_PLACEHOLDER_ID_NAMES = ("unknown", "na")


@dataclass(frozen=True)
class _SpatialHeader:
    n: int
    id_column_name: str | None
    body: str
    line_number: int
    """The line number at which ``body`` starts."""


def _parse_header(text: str) -> _SpatialHeader:
    match = _HEADER_PATTERN.match(text)
    if match is None:
        raise InputError(
            f"a GAL or GWT file must start with its node count or '0 NODES LAYER VARIABLE', not {text[:30]!r}"
        )
    id_column_name = match[2] if match[2] and match[2].lower() not in _PLACEHOLDER_ID_NAMES else None
    return _SpatialHeader(
        int(match[1] or match[3]), id_column_name, text[match.end() :], get_line_number(text, match.end())
    )


def detect_spatial_format(text: str) -> str | None:
    """Return "gal" or "gwt" if ``text`` starts like a file of that format, and otherwise None."""
    match = _HEADER_PATTERN.match(text)
    if match is None:
        return None
    next_line_match = re.match(r"\s*(.*)", text[match.end() : match.end() + 1000])
    field_count = len(next_line_match[1].split()) if next_line_match else 0
    if match[1] is not None:
        return {2: "gal", 3: "gwt"}.get(field_count)
    # An edge list may also start with a single number, but is very unlikely to parse as GAL.
    try:
        return "gal" if field_count == 2 and parse_gal(text) else None
    except InputError:
        return None


def parse_gal(text: str) -> DirectedEdgeList:
    """Parse GAL ``text``: for each node, a line with its id and neighbour count, then a line of neighbours."""
    header = _parse_header(text)
    rows = (
        (line_number, row.split())
        for line_number, row in enumerate(header.body.split("\n"), header.line_number)
        if row.strip()
    )
    nodes: list[Hashable] = []
    sources: list[int] = []
    neighbours: list[Hashable] = []
    line_numbers: list[int] = []
    for line_number, record in rows:
        if len(record) != 2 or not re.fullmatch(r"[0-9]{1,9}", record[1]):
            raise InputError(
                f"line {line_number}: expected a node and its neighbour count, not {' '.join(record)[:60]!r}"
            )
        neighbour_count = int(record[1])
        line_number, neighbour_tokens = next(rows, (line_number, [])) if neighbour_count else (line_number, [])
        if len(neighbour_tokens) != neighbour_count:
            raise InputError(
                f"line {line_number}: the node {record[0]} has {neighbour_count} neighbours, but "
                f"{len(neighbour_tokens)} are listed"
            )
        sources += [len(nodes)] * neighbour_count
        line_numbers += [line_number] * neighbour_count
        neighbours += map(to_label, neighbour_tokens)
        nodes.append(to_label(record[0]))
    if len(nodes) != header.n or not nodes:
        raise InputError(f"the header declares {header.n:,} nodes, but there are {len(nodes):,}")
    require_distinct(nodes, "the nodes")
    targets = find_indices(neighbours, nodes)
    if (targets < 0).any():
        entry_index = int(targets.argmin())
        raise InputError(
            f"line {line_numbers[entry_index]}: the neighbour {neighbours[entry_index]} has no node record"
        )
    return DirectedEdgeList(
        format="GAL",
        labels=nodes,
        sources=np.array(sources, dtype=int),
        targets=targets,
        get_line_number=line_numbers.__getitem__,
        is_directed=True,
        is_matrix=True,
        id_column_name=header.id_column_name,
    )


def parse_gwt(text: str, context: ParseContext) -> DirectedEdgeList:
    """Parse GWT ``text``: each line has a node, a neighbour, and a value that is usually their distance."""
    header = _parse_header(text)
    table = parse_whitespace_rows(header.body, header.line_number, 3)
    if table.width != 3 or not len(table):
        raise InputError(
            f"{table.locate_row(0)}expected GWT lines of two nodes and a number, but got {len(table):,} lines of "
            f"{table.width} fields"
        )
    values = table.select_columns([2]).to_numbers()[:, 0]
    weights = values if _has_coupling_values(values, context) else None
    labels, node_indices = factorize_nodes(table.select_columns([0, 1]))
    if len(labels) > header.n:
        raise InputError(f"the header declares {header.n:,} nodes, but there are {len(labels):,}")
    has_isolated_nodes = len(labels) < header.n
    if has_isolated_nodes and all(isinstance(label, int) and 0 <= label <= header.n for label in labels):
        edges = parse_indexed_edges(table, header.n, "GWT")
    else:
        if has_isolated_nodes:
            context.add_notice(
                f"{header.n - len(labels):,} nodes have no neighbours, and are included only if they have spins"
            )
        sources, targets = node_indices.T
        edges = DirectedEdgeList(
            format="GWT", labels=labels, sources=sources, targets=targets, has_all_nodes=not has_isolated_nodes
        )
    return replace(
        edges,
        weights=weights,
        weight_source="weights from column 3",
        get_line_number=build_line_lookup(table),
        is_directed=True,
        is_matrix=True,
        id_column_name=header.id_column_name,
    )


def _has_coupling_values(values: Array, context: ParseContext) -> bool:
    weight = context.get_string("weight")
    if weight not in (None, NO_WEIGHT, "3"):
        raise InputError(f"--weight must be 3 or none for a GWT file, not {weight!r}")
    if weight is None and (values != 1).any() and context.options.symmetrize != "either":
        raise InputError(
            "the third column of a GWT file usually contains distances, not couplings; pass --weight none for unit "
            "couplings, or --weight 3 to use it"
        )
    return weight == "3"

"""Lattices with free boundary conditions, from a raster or from the coordinate columns of a table."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import COUPLING, Array, build_symmetric_matrix
from mplecheck.model.labels import RasterLabels, find_indices, get_index_base, is_ascending, to_label
from mplecheck.readers.context import ParseContext
from mplecheck.readers.graphs import LabelledGraph
from mplecheck.readers.joining.samples import SpinSample, parse_spin_column
from mplecheck.readers.tables import node_tables
from mplecheck.readers.tables.cells import to_level
from mplecheck.readers.tables.headers import apply_table_filters, resolve_header
from mplecheck.readers.tables.spin_encoding import to_spins
from mplecheck.readers.tables.table import TypedTable

RASTER = "grid"
DIAGONAL = "diagonal"

_GRID_TOLERANCE_STEPS = 0.05
"""The maximum distance of a rounded coordinate from its grid point, in steps."""
_NO_DATA_PATTERN = re.compile(r"^\s*nodata_value\s+(\S+)", re.IGNORECASE | re.MULTILINE)
"""The line of an Esri ASCII grid that declares its missing value."""


class SiteLabels(Sequence[Hashable]):
    """The labels "(x, y)" of a lattice's sites, generated lazily."""

    def __init__(self, points: Array) -> None:
        self.points = points

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(SiteLabels(self.points[index]))
        return f"({', '.join(str(to_label(value)) for value in self.points[index])})"

    def __repr__(self) -> str:
        return f"SiteLabels({format_truncated_list(self, 3)})"


def read_lattice(table: TypedTable, context: ParseContext) -> tuple[LabelledGraph, SpinSample]:
    axis_options = context.get_names("lattice")
    table = resolve_header(table, None, context)
    if axis_options == [RASTER]:
        return _read_raster(table, context)
    table, excluded_columns = apply_table_filters(table, context)
    axis_columns = [table.get_column_index(name) for name in axis_options]
    if len(set(axis_columns)) < len(axis_columns) or not axis_columns:
        raise InputError(f"--lattice must name distinct columns, as in X,Y, or be {RASTER}, but got {axis_options!r}")
    axis_names = [table.get_column_name(index) for index in axis_columns]
    points = np.column_stack([table.select_columns([index]).to_numbers() for index in axis_columns])
    terms = _build_lattice_terms(_compute_grid_indices(points, axis_names, table, context), axis_names, table, context)
    covariate_columns = node_tables.get_covariate_columns(table, context)
    selected_columns = node_tables.get_selected_column(table, context)
    [spin_column] = selected_columns or [
        node_tables.infer_spin_column(
            table, [*excluded_columns, *axis_columns, *covariate_columns], may_be_samples=False
        )
    ]
    context.add_summary(f"Spins: column {table.get_column_name(spin_column)} of the lattice's table.")
    graph = LabelledGraph(
        terms=terms, labels=SiteLabels(points), coordinates=points if len(axis_columns) == 2 else None
    )
    return graph, parse_spin_column(table, spin_column, covariate_columns, None, context)


def _read_raster(table: TypedTable, context: ParseContext) -> tuple[LabelledGraph, SpinSample]:
    excluded_columns = [table.get_column_index(name) for name in context.get_names("ignore")] + (
        [0] if table.has_row_names else []
    )
    table = table.select_columns([index for index in range(table.width) if index not in excluded_columns])
    if table.empty_line_numbers:
        raise InputError(
            f"line {table.empty_line_numbers[0]} is blank; delete it, or write NA if it is a row of the raster"
        )
    first_column = table.get_labels(0) if table.width else []
    if not table.width or (
        len(first_column) > 2
        and not excluded_columns
        and get_index_base(first_column) is not None
        and is_ascending(first_column)
    ):
        raise InputError("the first column contains row numbers; pass --ignore 1 to exclude it")
    table = mask_no_data(table)
    row_count, column_count = table.values.shape
    grid_indices = np.column_stack(np.divmod(np.arange(row_count * column_count), column_count))
    # The first coordinate is the row index, which varies along a column.
    terms = _build_lattice_terms(grid_indices, ["column", "row"], table, context)
    context.add_summary(f"Spins: a raster of {row_count:,} rows and {column_count:,} columns.")
    encoded = to_spins(table, context)
    graph = LabelledGraph(
        terms=terms, labels=RasterLabels(row_count, column_count), coordinates=grid_indices.astype(float)
    )
    return graph, SpinSample(spins=encoded.spins.reshape(1, -1), is_dropped=encoded.is_dropped.ravel())


def mask_no_data(table: TypedTable) -> TypedTable:
    no_data_match = _NO_DATA_PATTERN.search(table.preamble)
    return table if no_data_match is None else table.mask_cells(table.match_level(no_data_match[1]))


def _compute_grid_indices(points: Array, axis_names: list[str], table: TypedTable, context: ParseContext) -> Array:
    """Return the integer grid coordinates of each of ``points``."""
    spacing_values = [to_level(text) for text in context.get_names("spacing")]
    spacings = [float(value) for value in spacing_values if isinstance(value, int | float) and 0 < value < math.inf]
    if len(spacings) < len(spacing_values) or len(spacing_values) not in (0, 1, len(axis_names)):
        raise InputError(
            f"--spacing must be a positive number, or one for each axis, not {format_truncated_list(spacing_values)}"
        )
    axis_indices = []
    for axis, name in enumerate(axis_names):
        values = points[:, axis]
        spacing = spacings[axis % len(spacings)] if spacings else _infer_spacing(values, name)
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = (values - values.min()) / spacing
            is_off_grid = ~(np.abs(offsets - offsets.round()) <= _GRID_TOLERANCE_STEPS) | (offsets > 2**40)
        if is_off_grid.any():
            location = table.locate_row(is_off_grid.argmax())
            raise InputError(
                f"{location}the coordinates along {name!r} do not differ by integer multiples of the spacing "
                f"{spacing:g}"
            )
        axis_indices.append(offsets.round().astype(np.int64))
        if not math.isclose(spacing, 1, rel_tol=1e-6):
            context.add_summary(f"Spacing: {spacing:g} along {name}.")
    return np.column_stack(axis_indices)


def _infer_spacing(values: Array, name: str) -> float:
    unique_values = np.unique(values)
    extent = float(unique_values[-1]) - float(unique_values[0])
    tolerance = 8 * np.spacing(np.abs(unique_values).max()) + 1e-9 * extent
    if not math.isfinite(extent):
        raise InputError(f"the range of the coordinates along {name!r} overflows float64")
    gaps = np.diff(unique_values)
    gaps = gaps[gaps > tolerance]
    if not len(gaps):
        return 1.0
    is_single_step = gaps < 1.5 * gaps.min()
    if 2 * is_single_step.sum() < len(gaps):
        raise InputError(
            f"along {name!r} the closest sites are {gaps.min():g} apart, but most are further. Correct the "
            "coordinates, or pass --spacing with the distance between neighbours along each axis"
        )
    # Averaging over the full extent makes the rounding error of the coordinates negligible.
    return extent / float(np.round(gaps / gaps[is_single_step].mean()).sum())


def _build_lattice_terms(
    grid_indices: Array, axis_names: list[str], table: TypedTable, context: ParseContext
) -> dict[str, sparse.csr_array]:
    context.mark_used("neighbours", "directions", "diagonals")
    options = context.options
    has_diagonals = options.neighbours == 8 or options.diagonals
    if has_diagonals and len(axis_names) != 2:
        raise InputError(f"diagonal neighbours require a lattice with 2 axes, not {len(axis_names)}")
    if options.neighbours == 8 and (options.diagonals or options.directions):
        raise InputError(
            "--neighbours 8 gives all eight neighbours one coupling; omit it and pass --diagonals for separate "
            "couplings"
        )
    site_index = _SiteIndex(grid_indices, table)
    axis_offsets = {f"along_{name}": [offset] for name, offset in zip(axis_names, np.eye(len(axis_names), dtype=int))}
    diagonal_offsets = [np.array([1, 1]), np.array([1, -1])]
    offsets_by_term = axis_offsets if options.directions else {COUPLING: [offset for [offset] in axis_offsets.values()]}
    if has_diagonals:
        offsets_by_term.setdefault(DIAGONAL if options.diagonals else COUPLING, []).extend(diagonal_offsets)
    terms = {name: site_index.build_couplings(offsets) for name, offsets in offsets_by_term.items()}
    _require_neighbours(terms, len(grid_indices), context)
    term_description = ", ".join(f"{J.nnz // 2:,} edges for {name}" for name, J in terms.items())
    edge_description = term_description if len(terms) > 1 else f"{sum(J.nnz for J in terms.values()) // 2:,} edges"
    context.log.add_couplings_summary(
        f"Couplings: a lattice, {len(grid_indices):,} nodes, {edge_description}, every coupling 1."
    )
    return terms


def _require_neighbours(terms: dict[str, sparse.csr_array], n: int, context: ParseContext) -> None:
    connected_count = np.count_nonzero(sum(np.diff(J.indptr) for J in terms.values()))
    if 2 * connected_count < n and n > 1 and not context.options.spacing:
        raise InputError(
            f"only {connected_count:,} of the {n:,} sites have a neighbour, which is too few for a lattice. Pass the "
            "graph as --couplings, or pass --spacing if this is intended"
        )


class _SiteIndex:
    """An index of sites by grid coordinates, for finding the neighbour at an offset."""

    def __init__(self, grid_indices: Array, table: TypedTable) -> None:
        # Padding prevents an offset beyond the boundary from wrapping to the next row.
        padded_shape = (grid_indices.max(axis=0) + 2).tolist()
        if math.prod(padded_shape) >= 2**62:
            raise InputError(
                f"the lattice's padded shape {padded_shape} is too large: it must have fewer than 2**62 cells"
            )
        self.strides = np.array([math.prod(padded_shape[axis + 1 :]) for axis in range(len(padded_shape))])
        self.keys = grid_indices @ self.strides
        last_indices = find_indices(self.keys, self.keys)
        is_duplicate = last_indices != np.arange(len(grid_indices))
        if is_duplicate.any():
            raise InputError(
                f"{table.locate_row(last_indices[is_duplicate].min())}duplicate coordinates. If the table contains "
                "several lattices, select one with --where COLUMN=VALUE"
            )

    def build_couplings(self, offsets: list[Array]) -> sparse.csr_array:
        neighbour_indices = np.concatenate(
            [find_indices(self.keys + offset @ self.strides, self.keys) for offset in offsets]
        )
        match_indices = np.flatnonzero(neighbour_indices >= 0)
        return build_symmetric_matrix(
            len(self.keys),
            match_indices % len(self.keys),
            neighbour_indices[match_indices],
            np.ones(len(match_indices)),
        )

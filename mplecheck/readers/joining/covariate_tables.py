"""Covariates from outside the spin table: a separate table, rasters, or the graph's node attributes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model.labels import Labels, RasterLabels
from mplecheck.readers.context import ParseContext, is_name_list
from mplecheck.readers.files import is_path, prefix_errors_with_path
from mplecheck.readers.graphs import LabelledGraph
from mplecheck.readers.joining.alignment import get_node_indices
from mplecheck.readers.joining.lattices import SiteLabels, mask_no_data
from mplecheck.readers.joining.samples import build_attribute_table, read_spin_table
from mplecheck.readers.tables import node_tables
from mplecheck.readers.tables.headers import is_header
from mplecheck.readers.tables.node_tables import BY_POSITION
from mplecheck.readers.tables.table import TypedTable


def read_external_covariates(graph: LabelledGraph, context: ParseContext) -> Mapping[str, Any]:
    """Return the values of each covariate in the node order of ``graph``."""
    covariate_option = context.options.covariates
    source: Any = context.options.covariate_file
    names = covariate_option if is_name_list(covariate_option) else None
    if covariate_option is not None and names is None:
        if source is not None:
            raise InputError(
                f"with --covariate-file, --covariates must be column names, not {type(covariate_option).__name__}"
            )
        source = covariate_option
    if source is None and (names is None or "covariates" in context.used_options or not graph.attributes):
        return {}
    context.mark_used("covariates", "covariate_file")
    if source is None:
        table = build_attribute_table(graph.labels, graph.attributes)
        return node_tables.parse_covariates(table, node_tables.resolve_column_names(table, names), context)
    with prefix_errors_with_path(source):
        if isinstance(graph.labels, RasterLabels):
            return _read_raster_covariates(source, names, graph.labels, context)
        return _join_covariate_table(_read_covariate_table(source, context), names, graph, context)


def _read_covariate_table(source: Any, context: ParseContext) -> TypedTable:
    table = read_spin_table(source, context)
    return table.with_header(table.first_row is not None and is_header(table, (), context) is not False)


def _read_raster_covariates(
    source: Any, names: Any, raster_labels: RasterLabels, context: ParseContext
) -> Mapping[str, Any]:
    """Read covariate rasters for a raster of spins. A covariate from a file is named after the file."""
    if names is not None:
        raise InputError(
            f"with raster spins, --covariate-file is a single raster, so columns {names!r} cannot be selected"
        )
    rasters = source if isinstance(source, Mapping) else {Path(source).stem if is_path(source) else "x1": source}
    covariates: dict[str, Any] = {}
    for name, raster in rasters.items():
        table = mask_no_data(_read_covariate_table(raster, context))
        table = table.select_columns(range(1 if table.has_row_names else 0, table.width))
        if table.values.shape != raster_labels.shape:
            raise InputError(
                f"the covariate {name!r} has shape {table.values.shape}, but the spins have shape {raster_labels.shape}"
            )
        codes = None if table.codes is None else table.codes.reshape(-1, 1)
        line_numbers = None if table.line_numbers is None else np.repeat(table.line_numbers, table.width)
        column = replace(
            table, values=table.values.reshape(-1, 1), codes=codes, line_numbers=line_numbers, names=[str(name)]
        )
        covariates |= node_tables.parse_covariates(column, [0], context)
    return covariates


def _join_covariate_table(
    table: TypedTable, names: Any, graph: LabelledGraph, context: ParseContext
) -> Mapping[str, Any]:
    columns = [] if names is None else node_tables.resolve_column_names(table, names)
    key_columns, ids = _find_join_keys(table, columns, graph, context)
    if names is None:
        columns = [index for index in table.get_other_columns(key_columns) if index > 0 or not table.has_row_names]
    indices = get_node_indices(graph, ids, len(table), "covariate row")
    join_description = (
        f"joined to the nodes by {', '.join(map(table.get_column_name, key_columns))}"
        if key_columns
        else "in the order of the nodes"
    )
    context.add_summary(f"Covariates' table: {len(table):,} rows, {join_description}.")
    values = node_tables.parse_covariates(table, columns, context)
    return values if indices is None else {name: column[indices] for name, column in values.items()}


def _find_join_keys(
    table: TypedTable, covariate_columns: list[int], graph: LabelledGraph, context: ParseContext
) -> tuple[list[int], Labels | None]:
    """Return the indices of the columns that identify each row's node, and the resulting node labels."""
    if isinstance(graph.labels, SiteLabels):
        axis_names = context.get_names("lattice")
        if not {name.casefold() for name in axis_names} <= {name.casefold() for name in table.names or []}:
            raise InputError(
                f"the covariate table needs the columns {', '.join(axis_names)} to be joined to the lattice"
            )
        key_columns = [table.get_column_index(name) for name in axis_names]
        return key_columns, SiteLabels(
            np.column_stack([table.select_columns([index]).to_numbers() for index in key_columns])
        )
    id_column = context.options.id_column
    if id_column is not None and (id_column == BY_POSITION or id_column in (table.names or [])):
        context.mark_used("id_column")
    else:
        id_column = None
    # By default every column except the id is a covariate, so the id is recognized only by name.
    excluded_columns = covariate_columns or [
        index for index in range(table.width) if not node_tables.is_named_as_id(table, index, graph)
    ]
    if not covariate_columns and id_column is None:
        _reject_unnamed_id_column(table, excluded_columns, graph)
    key_column, ids = node_tables.find_node_ids(table, graph, excluded_columns, id_column, context)
    return [] if key_column is None else [key_column], ids


def _reject_unnamed_id_column(table: TypedTable, columns: list[int], graph: LabelledGraph) -> None:
    for column_index in columns:
        if len(table) > 2 and node_tables.contains_all_nodes(table.get_labels(column_index), graph):
            raise InputError(
                f"the column {table.get_column_name(column_index)!r} may contain node labels; list the --covariates"
            )

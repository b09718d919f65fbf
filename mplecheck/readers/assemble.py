"""Read a graph, a formula, spins and covariates, join them, and log how they were interpreted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import LOCAL_FIELD, UNOBSERVED, Array, Formula, Model, Observations
from mplecheck.model.edge_list import ParseLog
from mplecheck.model.formula import to_formula
from mplecheck.model.graphs import is_graph
from mplecheck.model.labels import is_ascending, require_distinct
from mplecheck.model.observations import build_counted_observations
from mplecheck.options import accept_options
from mplecheck.readers import diagonal
from mplecheck.readers.context import Options, ParseContext
from mplecheck.readers.diagonal import LocalFields
from mplecheck.readers.files import is_path, prefix_errors_with_path, read_file
from mplecheck.readers.formats.dimacs import read_cnf
from mplecheck.readers.graphs import LabelledGraph, read_graph
from mplecheck.readers.joining import alignment
from mplecheck.readers.joining.covariate_tables import read_external_covariates
from mplecheck.readers.joining.lattices import read_lattice
from mplecheck.readers.joining.samples import (
    SpinSample,
    build_attribute_table,
    parse_node_table,
    parse_sample,
    read_spin_table,
)
from mplecheck.readers.tables.headers import apply_table_filters


@dataclass(frozen=True)
class ParsedInputs:
    model: Model
    spins: Array | Observations | None
    """A (samples, n) array of ±1, with NaN for unobserved spins; or Observations if the rows have counts."""
    log: ParseLog
    fields: LocalFields
    plus_label: str
    """The source's label for the value that is encoded as +1, such as "yes" or "above 3.2"."""

    @property
    def notes(self) -> list[str]:
        return self.log.summary_lines + [f"Notice: {notice}." for notice in self.log.notices]

    def resolve_fields(self, beta: float, h: float) -> tuple[Model, float | Array]:
        """Return the model without its local-field covariate, and ``h`` plus the file's local fields at ``beta``."""
        if self.fields.is_implicitly_dropped:
            raise InputError(f"the matrix has a diagonal, whose entries may be local fields. {diagonal.DIAGONAL_HINT}")
        if self.fields.values is None:
            return self.model, h
        scale = beta if self.fields.is_scaled_by_beta else 1.0
        return self.model.without_covariate(LOCAL_FIELD), h + scale * self.fields.values


@accept_options(Options)
def read_model(couplings: Any = None, cnf: Any = None, **options: Any) -> Model:
    """Read a model from ``couplings``, a formula ``cnf``, or both.

    Ambiguous input raises an InputError that names the option that resolves it, and ignored input emits an InputNotice.
    Local fields, if ``diagonal`` selects them, become the covariate "local_field".

    Parameters
    ----------
    couplings : path, DataFrame, array, sparse matrix or networkx graph, optional
        An edge list, a matrix or a graph. Name a sheet or a variable after a #, as in "book.xlsx#edges".
    cnf : path or lists of literals, optional
        A DIMACS formula.

    Returns
    -------
    Model
        Its ``labels`` name the spins.

    Examples
    --------
    >>> import pandas as pd
    >>> read_model(pd.DataFrame({"from": ["ann", "bob"], "to": ["bob", "cy"]})).labels
    ['ann', 'bob', 'cy']
    """
    inputs = read_inputs(couplings, cnf, None, Options(**options))
    inputs.log.emit_warnings(stacklevel=3)
    return inputs.model


@accept_options(Options)
def read_sample(
    couplings: Any = None, spins: Any = None, cnf: Any = None, **options: Any
) -> tuple[Model, Array | Observations]:
    """Read a model and its observed spins, joined by label, as a pair for ``mc.fit(*pair)``.

    Parameters
    ----------
    couplings : path, DataFrame, array, sparse matrix or networkx graph, optional
        As for ``read_model``. Omit it with ``lattice``.
    spins : path, DataFrame, Series, dict or array, optional
        A vector, a table with a row for each node, samples in rows, or a raster. Omit it if ``column``
        names an attribute of the graph's nodes.
    cnf : path or lists of literals, optional
        A DIMACS formula.

    Returns
    -------
    model : Model
    spins : array of shape (samples, n), or Observations
        ±1, with NaN where a spin is unobserved. Rows that have counts are returned as Observations, with ``.spins``
        and ``.counts``, and are never expanded.

    Examples
    --------
    >>> model, spins = read_sample(spins=[[1, 1, 0], [1, 0, 0]], lattice="grid")
    >>> model, spins.tolist()
    (Model(n=6, edges=7, clauses=0), [[1, 1, -1, 1, -1, -1]])
    """
    inputs = read_inputs(couplings, cnf, spins, Options(**options))
    if inputs.spins is None:
        raise InputError(
            "spins and column are both None; pass spins, or the name of the spin node attribute as column="
        )
    inputs.log.emit_warnings(stacklevel=3)
    return inputs.model, inputs.spins


def read_inputs(couplings: Any, cnf: Any, spins: Any, options: Options, *, needs_graph: bool = True) -> ParsedInputs:
    """Read and join the inputs, each a path or an object. Unless ``needs_graph``, ``spins`` alone give no edges."""
    context = ParseContext(options)
    if options.lattice is not None and (couplings is not None or spins is None):
        raise InputError("--lattice builds the graph from the table given as --spins, and takes no --couplings")
    if couplings is None and cnf is None and options.lattice is None and (needs_graph or spins is None):
        raise InputError("give couplings (--couplings or --lattice), a formula (--cnf), or both")
    formula, variable_count = _read_formula(cnf, context)
    sample: SpinSample | None
    if options.lattice is not None:
        with prefix_errors_with_path(spins):
            graph, sample = read_lattice(read_spin_table(spins, context), context)
        graph = alignment.align_with_variables(graph, variable_count, context)
    elif couplings is None and not needs_graph and spins is not None:
        graph, sample = _read_samples_only(spins, context)
    else:
        graph, sample = _read_graph_and_sample(couplings, spins, variable_count, context)
    covariates = {**(sample.covariates if sample else {}), **read_external_covariates(graph, context)}
    context.reject_unused_options()
    if sample is not None and sample.is_dropped.any():
        graph, sample = _remove_dropped_nodes(graph, replace(sample, covariates=covariates), formula, context)
        covariates = dict(sample.covariates)
    model = _build_model(graph, formula, covariates, context)
    observed_spins = None if sample is None else _convert_spins(sample, model)
    return ParsedInputs(model, observed_spins, context.log, graph.fields, context.plus_label)


def _read_formula(cnf: Any, context: ParseContext) -> tuple[Formula, int | None]:
    if not is_path(cnf):
        formula = to_formula(cnf)
        return formula, None if cnf is None else formula.variable_count
    with prefix_errors_with_path(cnf):
        return read_cnf(read_file(cnf).text, context)


def _read_samples_only(spins: Any, context: ParseContext) -> tuple[LabelledGraph, SpinSample]:
    with prefix_errors_with_path(spins):
        sample = parse_sample(read_spin_table(spins, context), None, context)
        require_distinct(sample.ids or (), "the nodes")
    labels = range(1, sample.spins.shape[1] + 1) if sample.ids is None else sample.ids
    return LabelledGraph.without_edges(labels, is_labelled=sample.ids is not None), sample


def _read_graph_and_sample(
    couplings: Any, spins: Any, variable_count: int | None, context: ParseContext
) -> tuple[LabelledGraph, SpinSample | None]:
    if couplings is None:
        graph = LabelledGraph.without_edges(range(1, (variable_count or 0) + 1), is_labelled=False)
    else:
        with prefix_errors_with_path(couplings):
            graph = read_graph(couplings, context)
        graph = alignment.align_with_variables(graph, variable_count, context)
    if spins is None and context.options.column is None:
        if is_graph(couplings):  # As in Model: unlabelled spins are likely to be passed later.
            graph.require_unambiguous_order()
        elif graph.order_error_message and graph.has_all_nodes:
            context.add_notice(
                f"the nodes are in file order, {format_truncated_list(graph.labels)}; --order sorted sorts them"
            )
        return graph, None
    with prefix_errors_with_path(couplings if spins is None else spins):
        if spins is None:
            table, excluded_columns = apply_table_filters(
                build_attribute_table(graph.labels, graph.attributes), context
            )
            sample = parse_node_table(table, excluded_columns, graph, context, id_column="1")
        else:
            sample = parse_sample(read_spin_table(spins, context), graph, context)
        graph = alignment.add_observed_nodes(graph, sample, variable_count is not None, context)
        return graph, alignment.align_sample(sample, graph, context)


def _remove_dropped_nodes(
    graph: LabelledGraph, sample: SpinSample, formula: Formula, context: ParseContext
) -> tuple[LabelledGraph, SpinSample]:
    if len(formula):
        raise InputError("--drop cannot be used with a formula, whose variables it would renumber")
    kept_indices = np.flatnonzero(~sample.is_dropped)
    if not len(kept_indices):
        raise InputError(f"--drop {context.options.drop!r} removes every node")
    subgraph = graph.select_nodes([graph.labels[index] for index in kept_indices.tolist()], kept_indices)
    edge_count = sum(J.nnz for J in subgraph.terms.values()) // 2
    context.add_notice(
        f"dropped {sample.is_dropped.sum():,} nodes, leaving {len(kept_indices):,} and {edge_count:,} edges"
    )
    return subgraph, alignment.select_sample_nodes(sample, kept_indices)


def _build_model(graph: LabelledGraph, formula: Formula, covariates: Mapping[str, Any], context: ParseContext) -> Model:
    columns = dict(covariates)
    if graph.fields.values is not None:
        if LOCAL_FIELD in columns:
            raise InputError(
                f"the covariate name {LOCAL_FIELD!r} is reserved for the local fields; rename the covariate that has it"
            )
        columns[LOCAL_FIELD] = graph.fields.values
    model = Model.from_valid(
        graph.terms,
        formula,
        labels=graph.labels,
        is_labelled=graph.is_labelled,
        covariates=columns,
        coordinates=graph.coordinates,
    )
    if covariates:
        context.add_summary(f"Covariates: {', '.join(model.covariate_names)}.")
    if incomplete_count := np.count_nonzero(np.isnan(model.covariates).any(axis=1)):
        context.add_notice(f"{incomplete_count:,} nodes have a missing covariate, so their spins are not scored")
    if model.n:
        order_description = "ascending order" if is_ascending(graph.labels) else "the order of the file"
        context.add_summary(
            f"Numbering: node {graph.labels[0]} is variable 1, and the others follow in {order_description}."
        )
    return model


def _convert_spins(sample: SpinSample, model: Model) -> Array | Observations:
    rows = np.ascontiguousarray(sample.spins)
    if sample.counts is not None:
        return build_counted_observations(rows, sample.counts, model.labels if model.is_labelled else None)
    # User arithmetic, such as spins @ J, would overflow int8.
    return rows.astype(np.int32) if rows.all() else np.where(rows == UNOBSERVED, np.nan, rows)

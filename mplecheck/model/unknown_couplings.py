"""Samples without a model, for learning the couplings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.model.formula import Clauses, to_formula
from mplecheck.model.graphs import NO_WEIGHT, is_graph
from mplecheck.model.labels import Labels, find_indices, is_default_index, is_pandas, require_distinct, to_labels
from mplecheck.model.layout import to_array
from mplecheck.model.model import Model
from mplecheck.model.observations import Observations


def observe_without_model(
    spins: Any, graph: Any = None, clauses: Clauses | None = None, counts: Any = None
) -> tuple[Model, Observations]:
    """Return a model with the edges of ``graph``, if any, and the rows of ``spins`` joined to it.

    The model's weights are placeholders.
    """
    if isinstance(spins, Model) or (isinstance(spins, tuple) and spins and isinstance(spins[0], Model)):
        raise InputError(
            "the first argument must be the samples, one in each row, not a Model; pass the model as graph"
        )
    labels = _get_column_labels(spins)
    if isinstance(graph, Model):
        formula = graph.formula if clauses is None else to_formula(clauses)
        model = Model.from_valid(
            {"beta": graph.network.couplings}, formula, labels=graph.labels if graph.is_labelled else labels
        )
    elif graph is None:
        n = _get_spin_count(spins)
        model = Model(sparse.csr_array((n, n)), clauses, labels=labels)
    elif is_graph(graph):
        # Column labels that match the nodes also determine the node order.
        has_node_labels = (
            labels is not None and len(labels) == len(graph) and (find_indices(labels, list(graph)) >= 0).all()
        )
        model = Model(graph, clauses, labels=labels if has_node_labels else None, weight=NO_WEIGHT)
    else:
        model = Model(graph, clauses)
        if not model.is_labelled and labels is not None and len(labels) == model.n:
            model = Model.from_valid(model.terms, model.formula, labels=labels)
    return model, model.observe(spins, counts)


def _get_column_labels(spins: Any) -> Labels | None:
    if isinstance(spins, Observations):
        return spins.labels
    if isinstance(spins, list | tuple) and spins and isinstance(spins[0], Mapping):
        return list(spins[0])
    if not is_pandas(spins, "DataFrame"):
        return None
    labels = to_labels(spins.columns)
    require_distinct(labels, "the columns")
    return None if is_default_index(labels) else labels


def _get_spin_count(spins: Any) -> int:
    if isinstance(spins, list | tuple) and spins and isinstance(spins[0], Mapping):
        return len(spins[0])
    rows = getattr(spins, "spins", spins) if not is_pandas(spins, "DataFrame") else spins
    shape = np.shape(to_array(rows, "spin"))
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"the samples must be a table with one in each row, not of shape {shape}")
    return int(shape[1])

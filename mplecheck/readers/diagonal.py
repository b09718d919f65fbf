"""Interpretation of a coupling file's diagonal. It is used only as the ``diagonal`` option specifies."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.model import Array
from mplecheck.model.edge_list import DirectedEdgeList
from mplecheck.readers.context import ParseContext

DIAGONAL_HINT = (
    "Pass --diagonal fields if they are added to h unscaled, --diagonal beta-fields if beta multiplies them, "
    "--diagonal energy if the file is an energy E whose law is exp(-beta E), or --diagonal drop to ignore them"
)
_ENERGY_HINT = "Pass --diagonal energy to convert it to spins, with the law exp(-beta E)"


@dataclass(frozen=True)
class LocalFields:
    values: Array | None = None
    """One field for each node. A positive value favours +1."""
    is_scaled_by_beta: bool = False
    is_implicitly_dropped: bool = False
    """Whether a matrix diagonal that may contain fields was dropped without the ``diagonal`` option."""

    def select_nodes(self, selection: sparse.csr_array) -> Self:
        return self if self.values is None else replace(self, values=selection @ self.values)


def apply_diagonal_option(
    edges: DirectedEdgeList, J: sparse.csr_array, context: ParseContext
) -> tuple[sparse.csr_array, LocalFields]:
    """Return the couplings and the local fields, given the off-diagonal couplings ``J`` as written in the file."""
    mode = context.get_string("diagonal")
    diagonal_indices = np.flatnonzero(edges.sources == edges.targets)
    weights = np.ones(len(diagonal_indices)) if edges.weights is None else edges.weights[diagonal_indices].astype(float)
    diagonal_indices, weights = diagonal_indices[weights != 0], weights[weights != 0]
    if edges.energy_domain == "bits" and mode != "energy":
        _reject_qubo(edges, mode)
    if mode in ("refuse", "drop"):
        return J, _drop_diagonal(edges, diagonal_indices, weights, context)
    if edges.weights is None or context.options.symmetrize == "either":
        raise InputError(f"--diagonal {mode} needs the entries' weights, but every coupling is 1")
    node_indices = edges.sources[diagonal_indices]
    if (
        len(np.unique(node_indices)) < len(node_indices)
        and edges.energy_domain is None
        and context.options.repeats != "sum"
    ):
        duplicate_index = diagonal_indices[np.bincount(node_indices)[node_indices] > 1][-1]
        raise InputError(
            f"{edges.format_entry(duplicate_index)} duplicates a local field; pass --repeats sum to add them"
        )
    fields = np.bincount(node_indices, weights, minlength=len(edges.labels))
    if mode != "energy":
        scale_description = "times beta" if mode == "beta-fields" else "as they stand"
        context.add_summary(f"Local fields: {len(node_indices):,} diagonal entries, added to h {scale_description}.")
        return J, LocalFields(fields if fields.any() else None, mode == "beta-fields")
    if edges.energy_domain == "bits":
        # With x = (s + 1)/2, each term Q·x_i·x_j contributes Q/4 to the coupling and to both fields.
        J, fields = J / 4, fields / 2 + J.sum(axis=1) / 4
    domain_description = "0/1 variables, as spins" if edges.energy_domain == "bits" else "spins"
    context.add_summary(f"Energy: over {domain_description}. Every sign is reversed, so that the law is exp(-beta E).")
    return -J, LocalFields(-fields if fields.any() else None, is_scaled_by_beta=True)


def _reject_qubo(edges: DirectedEdgeList, mode: str | None) -> None:
    message = "the file is a QUBO over 0/1 variables, so its entries are not spin couplings"
    if not edges.allows_graph_only:
        raise InputError(f"{message}. {_ENERGY_HINT}")
    if mode != "drop":
        raise InputError(f"{message}. {_ENERGY_HINT}, or --diagonal drop to read only its weighted graph, unconverted")


def _drop_diagonal(
    edges: DirectedEdgeList, diagonal_indices: Array, weights: Array, context: ParseContext
) -> LocalFields:
    if edges.energy_domain == "spins":
        context.add_notice(
            "kept the signs of this energy, so its law has a negative beta; --diagonal energy reverses them"
        )
    if not len(diagonal_indices):
        return LocalFields()
    is_implicit = context.options.diagonal == "refuse" and edges.weights is not None
    if is_implicit and not edges.is_matrix:
        raise InputError(
            f"{edges.format_entry(diagonal_indices[0])} is a weighted diagonal entry. Such entries may be local "
            f"fields, or terms of a QUBO, which must first be converted to spins. {DIAGONAL_HINT}"
        )
    context.add_notice(f"dropped {len(diagonal_indices):,} self-loops or diagonal entries")
    # A unit diagonal indicates a correlation or kernel matrix, not fields.
    return LocalFields(is_implicitly_dropped=is_implicit and bool((weights != 1).any()))

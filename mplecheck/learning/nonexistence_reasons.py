"""Detect the common causes of nonexistence by counting, and format the reason for the other causes."""

from collections.abc import Hashable, Sequence

import numpy as np

from mplecheck.formatting import format_list
from mplecheck.jit import jit
from mplecheck.learning.existence import RecessionDirection
from mplecheck.learning.objective import PseudolikelihoodObjective
from mplecheck.model import Array

_MAX_LISTED_LABEL_COUNT = 6
_CELLS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
_ALL_CELLS_MASK = 0b1111


def find_count_based_reason(
    objective: PseudolikelihoodObjective, labels: Sequence[Hashable], *, has_formula: bool
) -> str:
    """Return a reason that names a spin or pair that never takes one of its values, or "" if there is none."""
    scored_mask = objective.weights > 0
    flippability_text = " and free to flip under the formula" if has_formula else ""
    has_plus, has_minus = ((scored_mask & (objective.spins == value)).any(axis=1) for value in (1, -1))
    if (unscored_indices := np.flatnonzero(~has_plus & ~has_minus)).size:
        return (
            f"in no sample is {_format_spins(unscored_indices, labels)} "
            f"observed with all of its neighbours{flippability_text}"
        )
    if (constant_indices := np.flatnonzero(has_plus != has_minus)).size:
        spin_index = constant_indices[0]
        value = "+1" if has_plus[spin_index] else "-1"
        suffix = (
            f"; nor does {_format_spins(constant_indices[1:], labels)} ever change" if len(constant_indices) > 1 else ""
        )
        return f"spin {labels[spin_index]} is {value} in every sample that scores it, so its field is infinite{suffix}"
    cell_masks = _find_observed_cells(objective.spins, scored_mask, objective.sources, objective.targets)
    if (incomplete_edges := np.flatnonzero(cell_masks != _ALL_CELLS_MASK)).size:
        edge_index = incomplete_edges[0]
        first_value, second_value = next(
            cell for bit_index, cell in enumerate(_CELLS) if not cell_masks[edge_index] >> bit_index & 1
        )
        pair_text = (
            f"spin {labels[objective.sources[edge_index]]} at {first_value:+} "
            f"with spin {labels[objective.targets[edge_index]]} at {second_value:+}"
        )
        formula_hint = " (if the formula forbids that, leave the pair out of the graph)" if has_formula else ""
        suffix = f"; {len(incomplete_edges) - 1:,} more pairs lack a combination" if len(incomplete_edges) > 1 else ""
        return f"no scored sample has {pair_text}, so their coupling has no finite estimate{formula_hint}{suffix}"
    return ""


def format_recession_reason(
    objective: PseudolikelihoodObjective, direction: RecessionDirection, labels: Sequence[Hashable]
) -> str:
    edge_indices = direction.parameter_indices[direction.parameter_indices < objective.edge_count]
    field_indices = (
        direction.parameter_indices[direction.parameter_indices >= objective.edge_count] - objective.edge_count
    )
    spin_indices = np.unique(
        np.concatenate([objective.sources[edge_indices], objective.targets[edge_indices], field_indices])
    )
    parameter_text = f"the couplings and fields among spins {_format_labels(spin_indices, labels)}"
    if direction.is_flat:
        return f"the samples cannot tell apart {parameter_text}"
    return f"some values are predicted without error, so {parameter_text} grow without limit"


def _format_spins(spin_indices: Array, labels: Sequence[Hashable]) -> str:
    return (
        f"spin {labels[spin_indices[0]]}"
        if len(spin_indices) == 1
        else f"any of spins {_format_labels(spin_indices, labels)}"
    )


def _format_labels(spin_indices: Array, labels: Sequence[Hashable]) -> str:
    return format_list((labels[spin_index] for spin_index in spin_indices), _MAX_LISTED_LABEL_COUNT)


@jit
def _find_observed_cells(spins: Array, scored_mask: Array, sources: Array, targets: Array) -> Array:
    """Return for each edge a bit mask of the ``_CELLS`` that occur in a sample that scores either endpoint."""
    cell_masks = np.zeros(len(sources), np.uint8)
    for edge_index in range(len(sources)):
        i, j = sources[edge_index], targets[edge_index]
        for sample_index in range(spins.shape[1]):
            if scored_mask[i, sample_index] or scored_mask[j, sample_index]:
                cell_index = (2 if spins[i, sample_index] > 0 else 0) + (1 if spins[j, sample_index] > 0 else 0)
                cell_masks[edge_index] |= 1 << cell_index
                if cell_masks[edge_index] == _ALL_CELLS_MASK:
                    break
    return cell_masks

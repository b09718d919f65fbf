"""Decide whether the maximum exists and is unique.

Write z for the derivative of an observation's θ in the parameters, and call s·zᵀd its margin along a direction d.
The maximum exists and is unique exactly when every d ≠ 0 has a negative margin somewhere. By Stiemke's lemma that
is when the z span the parameters, and some strictly positive weights λ give Σ λ·s·z = 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
lazy from scipy import optimize

from mplecheck.learning.objective import ObjectiveEvaluation, PseudolikelihoodObjective
from mplecheck.model import Array

# In exact arithmetic any relative change below 1 keeps a weight positive. The difference is a margin for rounding.
_MAX_RELATIVE_WEIGHT_CHANGE = 0.5
# A Gram matrix is treated as singular if it has an eigenvalue below this fraction of its trace.
_SINGULARITY_TOLERANCE = 1e-11
# Weights below this fraction of the maximum are smaller than the rounding error of the gradient.
_MIN_RELATIVE_WEIGHT = 1e-9
# A few samples for each parameter nearly always suffice for a spin's part of the certificate.
_SAMPLES_PER_PARAMETER, _EXTRA_SAMPLE_COUNT = 3, 32

# Linear programs run on candidate sets of increasing size, up to `_MAX_ENTRY_COUNT` matrix entries.
_CANDIDATE_COUNTS = (8, 64, 512)
_MAX_ENTRY_COUNT = 1_000_000
_ZERO_TOLERANCE = 1e-7


@dataclass(frozen=True)
class RecessionDirection:
    """A direction along which the pseudolikelihood is nondecreasing."""

    parameter_indices: Array
    """The parameters with a nonzero component."""
    is_flat: bool
    """Whether the pseudolikelihood is constant along it, rather than strictly increasing."""


@dataclass(frozen=True)
class RecessionSearchResult:
    direction: RecessionDirection | None
    is_exhaustive: bool
    """Whether every parameter was examined, so that a ``direction`` of None proves existence."""


def find_uncertified_parameters(objective: PseudolikelihoodObjective, evaluation: ObjectiveEvaluation) -> Array:
    """Return the indices of the parameters where the existence certificate fails. If empty, the maximum exists.

    The absolute residuals are positive weights whose sum Σ λ·s·z is the gradient, which is nearly zero. Each spin in
    turn adjusts its weights to cancel the remaining gradient on its field and on its edges to earlier spins. If every
    spin succeeds with positive weights, the sum is zero; and the z span the parameters, since the system is triangular.
    Spins go in order of decreasing degree, so that high-degree spins own few edges.
    """
    edge_numbers = objective.edge_numbers
    spin_order = np.argsort(-np.diff(edge_numbers.indptr), kind="stable")
    is_processed = np.zeros(objective.n, bool)
    gradient = evaluation.gradient.copy()
    eigenvalue_floor = (_MIN_RELATIVE_WEIGHT * np.abs(evaluation.residuals).max()) ** 2
    failed_indices = []
    for spin_index in spin_order:
        row_slice = slice(edge_numbers.indptr[spin_index], edge_numbers.indptr[spin_index + 1])
        neighbor_indices = edge_numbers.indices[row_slice]
        parameter_indices = np.append(edge_numbers.data[row_slice] - 1, objective.edge_count + spin_index)
        owned_mask = np.append(is_processed[neighbor_indices], True)
        gradient_change = _cancel_gradient(
            objective.spins,
            neighbor_indices,
            evaluation.residuals[spin_index],
            gradient[parameter_indices],
            owned_mask,
            eigenvalue_floor,
        )
        if gradient_change is None:
            failed_indices.append(parameter_indices[owned_mask])
        else:
            gradient[parameter_indices] += gradient_change
        is_processed[spin_index] = True
    return np.concatenate([np.zeros(0, int), *failed_indices])


def _cancel_gradient(
    spins: Array, neighbor_indices: Array, residuals: Array, gradient: Array, owned_mask: Array, eigenvalue_floor: float
) -> Array | None:
    """Return the change in a spin's ``gradient`` that cancels its ``owned_mask`` entries, or None on failure."""
    subsample_size = _SAMPLES_PER_PARAMETER * int(np.count_nonzero(owned_mask)) + _EXTRA_SAMPLE_COUNT
    for sample_count in sorted({min(subsample_size, len(residuals)), len(residuals)}):
        features = np.vstack([spins[neighbor_indices, :sample_count], np.ones(sample_count)]) * residuals[:sample_count]
        owned_features = features[owned_mask]
        gram_matrix = owned_features @ owned_features.T
        try:
            linalg.cholesky(
                gram_matrix
                - (_SINGULARITY_TOLERANCE * gram_matrix.trace() + eigenvalue_floor) * np.eye(len(gram_matrix)),
                check_finite=False,
            )
        except linalg.LinAlgError:
            continue
        relative_changes = -np.linalg.solve(gram_matrix, gradient[owned_mask]) @ owned_features
        if np.abs(relative_changes).max() < _MAX_RELATIVE_WEIGHT_CHANGE:
            return np.asarray(features @ relative_changes)
    return None


def find_recession_direction(
    objective: PseudolikelihoodObjective, evaluation: ObjectiveEvaluation, uncertified_indices: Array
) -> RecessionSearchResult:
    """Search for a recession direction among the largest parameters and the ``uncertified_indices``."""
    priorities = np.abs(evaluation.parameters)
    priorities[uncertified_indices] += 1
    ranked_indices = np.argsort(-priorities, kind="stable")
    for candidate_count in _CANDIDATE_COUNTS:
        candidate_indices = _add_endpoint_fields(objective, ranked_indices[:candidate_count])
        margins = _build_margin_matrix(objective, candidate_indices)
        if margins is None:
            break
        result = _solve_recession_program(margins, candidate_indices)
        if result.direction or len(candidate_indices) == objective.parameter_count:
            return result
    return RecessionSearchResult(None, is_exhaustive=False)


def _add_endpoint_fields(objective: PseudolikelihoodObjective, parameter_indices: Array) -> Array:
    edge_indices = parameter_indices[parameter_indices < objective.edge_count]
    endpoints = np.concatenate([objective.sources[edge_indices], objective.targets[edge_indices]])
    return np.union1d(parameter_indices, objective.edge_count + endpoints)


def _build_margin_matrix(objective: PseudolikelihoodObjective, candidate_indices: Array) -> sparse.csr_array | None:
    """Return the distinct rows s·z restricted to ``candidate_indices``, or None above ``_MAX_ENTRY_COUNT`` entries."""
    column_by_parameter = np.full(objective.parameter_count, -1)
    column_by_parameter[candidate_indices] = np.arange(len(candidate_indices))
    edge_numbers = objective.edge_numbers
    blocks, entry_count = [], 0
    for spin_index in candidate_indices[candidate_indices >= objective.edge_count] - objective.edge_count:
        row_slice = slice(edge_numbers.indptr[spin_index], edge_numbers.indptr[spin_index + 1])
        edge_columns = column_by_parameter[edge_numbers.data[row_slice] - 1]
        neighbor_indices = edge_numbers.indices[row_slice][edge_columns >= 0]
        column_indices = np.append(
            edge_columns[edge_columns >= 0], column_by_parameter[objective.edge_count + spin_index]
        )
        features = np.vstack([objective.spins[neighbor_indices], np.ones_like(objective.spins[spin_index])])
        signed_features = (features * objective.spins[spin_index])[:, objective.weights[spin_index] > 0]
        distinct_rows = np.unique(signed_features.T.astype(np.int8), axis=0)
        entry_count += distinct_rows.size
        if entry_count > _MAX_ENTRY_COUNT:
            return None
        selection_matrix = sparse.eye_array(len(candidate_indices), format="csr")[column_indices]
        blocks.append(sparse.csr_array(distinct_rows) @ selection_matrix)
    return sparse.vstack(blocks, format="csr")


def _solve_recession_program(margins: sparse.csr_array, candidate_indices: Array) -> RecessionSearchResult:
    eigenvalues, eigenvectors = np.linalg.eigh((margins.T @ margins).toarray())
    null_space = eigenvectors[:, eigenvalues <= _SINGULARITY_TOLERANCE * eigenvalues.sum()]
    if null_space.size:
        return RecessionSearchResult(
            RecessionDirection(candidate_indices[np.abs(null_space).max(axis=1) > _ZERO_TOLERANCE], is_flat=True),
            is_exhaustive=True,
        )
    total_margin = margins.sum(axis=0)
    result = optimize.linprog(-total_margin, A_ub=-margins, b_ub=np.zeros(margins.shape[0]), bounds=(-1, 1))
    if not result.success:
        return RecessionSearchResult(None, is_exhaustive=False)
    # A recession direction can be scaled to the boundary of the box. Without one, only zero is feasible.
    if np.abs(result.x).max() > 1 / 2:
        return RecessionSearchResult(
            RecessionDirection(candidate_indices[np.abs(result.x) > _ZERO_TOLERANCE], is_flat=False), is_exhaustive=True
        )
    return RecessionSearchResult(None, is_exhaustive=True)

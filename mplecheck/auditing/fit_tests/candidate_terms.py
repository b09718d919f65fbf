"""Candidate couplings and covariates, built from a model's graph and coordinates and never from the spins."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mplecheck.auditing.geometry import NodeCoordinates
from mplecheck.model import Array, Model

_MAX_PATH_COUNT = 20_000_000
"""The limit on paths of length 2. Enumerating more takes several seconds and a gigabyte."""
MAX_SPIN_FIELD_COUNT = 200
ADDED_COUPLING_DESCRIPTIONS = {
    "direction": "is added to β along x, and taken from it along y",
    "oblique direction": "is added to β along the rising diagonal, and taken from it along the falling one",
    "plain edges": "is a further coupling on every edge, whatever its weight",
    "hubs": "is added to β each time that the number of neighbours doubles",
}
"""The interpretation of each added parameter whose matrix has the model's edges."""
_ZERO_TOLERANCE = 1e-9
_MAX_PAIR_DENSITY = 0.9
"""With equal couplings on a larger fraction of pairs, a spin's local field is the total spin minus its own value."""


class TermNotApplicable(Exception):
    """A term is undefined or redundant for this model. The message is the reason, as a clause."""


@dataclass(frozen=True)
class CandidateTerms:
    """Additional coupling matrices and covariates, by parameter name."""

    couplings: dict[str, sparse.csr_array] = field(default_factory=dict)
    covariates: dict[str, Array] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.couplings, *self.covariates]

    def drop_collinear(self, model: Model) -> CandidateTerms:
        """Return the terms outside the span of the terms of `model`, since the others are unidentifiable."""
        couplings = _select_linearly_independent(model.terms.values(), self.couplings)
        covariates = {}
        if self.covariates:
            is_observed = np.isfinite(model.covariates).all(axis=1)
            # Centering projects out h, and keeps the inner products small for coordinates with a large offset.
            model_columns = [_center_column(column[is_observed]) for column in model.covariates.T]
            added_columns = {name: _center_column(column[is_observed]) for name, column in self.covariates.items()}
            covariates = {
                name: self.covariates[name] for name in _select_linearly_independent(model_columns, added_columns)
            }
        if not couplings and not covariates:
            raise TermNotApplicable("the model already allows for it")
        return CandidateTerms(couplings, covariates)


def _center_column(column: Array) -> Array:
    return column - column.mean() if np.ptp(column) else np.zeros_like(column)


def _select_linearly_independent(existing_terms: Iterable[Array], added_terms: dict[str, Array]) -> dict[str, Array]:
    """Return the vectors or sparse matrices of `added_terms` that lie outside the span of all preceding terms."""
    if not added_terms:
        return {}
    all_terms = [*existing_terms, *added_terms.values()]
    first_added_index = len(all_terms) - len(added_terms)
    gram_matrix = np.zeros((len(all_terms), len(all_terms)))
    for row, column in zip(*np.tril_indices(len(all_terms))):
        gram_matrix[row, column] = gram_matrix[column, row] = (all_terms[row] * all_terms[column]).sum()
    squared_norms = gram_matrix.diagonal().copy()
    pivot_indices = []
    for index in range(len(all_terms)):
        if gram_matrix[index, index] > _ZERO_TOLERANCE * squared_norms[index]:
            pivot_indices.append(index)
            gram_matrix = gram_matrix - np.outer(gram_matrix[index], gram_matrix[index] / gram_matrix[index, index])
    return {
        name: term
        for index, (name, term) in enumerate(added_terms.items(), first_added_index)
        if index in pivot_indices
    }


def _sum_couplings(model: Model) -> sparse.csr_array:
    first_matrix, *other_matrices = model.terms.values()
    total = sum(other_matrices, start=first_matrix)
    if not total.nnz:
        raise TermNotApplicable("the model's couplings add up to nothing")
    return total


def _get_entry_indices(J: sparse.csr_array) -> tuple[Array, Array]:
    """Return the row index and the column index of each stored entry of `J`."""
    return np.repeat(np.arange(J.shape[0]), np.diff(J.indptr)), J.indices


def _scale_entries(J: sparse.csr_array, factors: Array) -> sparse.csr_array:
    scaled_matrix = J.copy()
    scaled_matrix.data *= np.where(np.abs(factors) < _ZERO_TOLERANCE, 0.0, factors)
    scaled_matrix.eliminate_zeros()
    return scaled_matrix


def _require_coordinates(coordinates: NodeCoordinates) -> None:
    if not coordinates.is_spatial:
        raise TermNotApplicable("the spins have no coordinates")


def build_direction_terms(model: Model, coordinates: NodeCoordinates) -> CandidateTerms:
    """Return each coupling times cos 2φ and sin 2φ, for an edge at angle φ.

    On a lattice, cos 2φ is +1 along x and −1 along y.
    """
    _require_coordinates(coordinates)
    J = _sum_couplings(model)
    rows, columns = _get_entry_indices(J)
    delta_x, delta_y = (axis[rows] - axis[columns] for axis in coordinates.positions.T)
    squared_lengths = delta_x**2 + delta_y**2
    squared_lengths[squared_lengths == 0] = np.inf  # An edge between coincident spins has no direction.
    axial_matrix = _scale_entries(J, (delta_x**2 - delta_y**2) / squared_lengths)
    oblique_matrix = _scale_entries(J, 2 * delta_x * delta_y / squared_lengths)
    if np.ptp(coordinates.positions, axis=0).min() == 0:
        raise TermNotApplicable("the spins lie on one line")
    return CandidateTerms({"direction": axial_matrix, "oblique direction": oblique_matrix})


def build_diagonal_term(model: Model, coordinates: NodeCoordinates) -> CandidateTerms:
    """Return unit couplings between diagonally adjacent sites of a lattice."""
    _require_coordinates(coordinates)
    if coordinates.diagonal_couplings is None:
        raise TermNotApplicable("the spins do not lie on a lattice")
    return CandidateTerms({"diagonal": coordinates.diagonal_couplings})


def build_second_neighbor_term(model: Model, coordinates: NodeCoordinates) -> CandidateTerms:
    """Return unit couplings at graph distance 2, with the sign of the connecting paths, excluding lattice diagonals."""
    J = _sum_couplings(model)
    if np.square(np.diff(J.indptr), dtype=float).sum() > _MAX_PATH_COUNT:
        raise TermNotApplicable(f"the graph has more than {_MAX_PATH_COUNT:,} paths of two steps")
    signs = J.sign()
    pairs = (signs @ signs).sign()
    excluded_pairs = model.network.couplings.astype(bool) + sparse.eye_array(model.n, dtype=bool, format="csr")
    if coordinates.diagonal_couplings is not None:
        excluded_pairs = excluded_pairs + coordinates.diagonal_couplings.astype(bool)
    pairs = sparse.csr_array(pairs - pairs * excluded_pairs)
    if not pairs.nnz:
        raise TermNotApplicable("no two spins are two steps apart")
    if pairs.nnz + excluded_pairs.nnz > _MAX_PAIR_DENSITY * model.n**2:
        raise TermNotApplicable("nearly every spin is within two steps of every other")
    pairs.sort_indices()
    return CandidateTerms({"second neighbours": pairs})


def _compute_log_degrees(model: Model) -> Array:
    degrees = model.network.degrees
    if not np.ptp(degrees):
        raise TermNotApplicable("every spin has the same number of neighbours")
    return np.asarray(np.log2(degrees + 1.0))


def build_degree_term(model: Model, _: NodeCoordinates) -> CandidateTerms:
    """Return the covariate log₂(1 + degree), centered so that h remains the field of an average spin."""
    return CandidateTerms(covariates={"log degree": _center_column(_compute_log_degrees(model))})


def build_hub_term(model: Model, _: NodeCoordinates) -> CandidateTerms:
    """Return each coupling times the mean log₂(1 + degree) of its endpoints.

    The factor is centered, so that β remains the coefficient of an average edge.
    """
    log_degrees = _compute_log_degrees(model)
    J = _sum_couplings(model)
    rows, columns = _get_entry_indices(J)
    endpoint_means = (log_degrees[rows] + log_degrees[columns]) / 2
    if np.ptp(endpoint_means) < _ZERO_TOLERANCE:
        raise TermNotApplicable("the ends of every edge have the same numbers of neighbours")
    return CandidateTerms({"hubs": _scale_entries(J, _center_column(endpoint_means))})


def build_unweighted_term(model: Model, _: NodeCoordinates) -> CandidateTerms:
    """Return the signs of the couplings or, if all magnitudes are equal, the unsigned adjacency matrix."""
    J = _sum_couplings(model)
    if len(model.terms) > 1:
        raise TermNotApplicable("the model has several coupling matrices")
    if not np.ptp(J.data):
        raise TermNotApplicable("every coupling is the same")
    magnitudes = np.abs(J.data)
    unweighted_matrix = J.sign() if np.ptp(magnitudes) > _ZERO_TOLERANCE * magnitudes.max() else abs(J.sign())
    if not np.ptp(unweighted_matrix.data) and unweighted_matrix.nnz + model.n > _MAX_PAIR_DENSITY * model.n**2:
        raise TermNotApplicable("nearly every spin is a neighbour of every other")
    return CandidateTerms({"plain edges": unweighted_matrix})


def require_axes(coordinates: NodeCoordinates) -> None:
    if not np.ptp(coordinates.positions, axis=0).any():
        raise TermNotApplicable("the spins have no coordinates, and no part of the graph is far from another")


def build_trend_terms(_: Model, coordinates: NodeCoordinates) -> CandidateTerms:
    """Return a quadratic surface in the coordinates scaled to [−1, 1], or a linear term for each axis of a layout."""
    require_axes(coordinates)
    if not coordinates.is_spatial:
        return CandidateTerms(
            covariates={f"trend {axis_number}": axis for axis_number, axis in enumerate(coordinates.positions.T, 1)}
        )
    x, y = map(_normalize_axis, coordinates.positions.T)
    return CandidateTerms(
        covariates={"trend x": x, "trend y": y, "trend xx": x * x, "trend xy": x * y, "trend yy": y * y}
    )


def _normalize_axis(axis: Array) -> Array:
    midpoint = (axis.min() + axis.max()) / 2
    return np.asarray((axis - midpoint) / (np.ptp(axis) / 2 or 1.0))


def build_spin_field_terms(model: Model, _: NodeCoordinates) -> CandidateTerms:
    """Return an indicator covariate for each spin except the first, whose field remains h."""
    if model.n > MAX_SPIN_FIELD_COUNT:
        raise TermNotApplicable(f"a field for each of more than {MAX_SPIN_FIELD_COUNT} spins is a job for learn")
    indicators = np.eye(model.n)
    return CandidateTerms(covariates={f"field {model.labels[i]}": indicators[i] for i in range(1, model.n)})

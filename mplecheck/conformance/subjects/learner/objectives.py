"""The exact optimum of each objective that a learner may declare, by Newton's method on small dense problems.

This shares no code with ``mplecheck.learn``, so that it can check that function too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np

from mplecheck.conformance.inputs.probe import Probe
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Array, Model, can_flip, satisfies_formula

Objective = Literal["joint", "nodewise", "likelihood"]
OBJECTIVE_DESCRIPTIONS: dict[Objective, str] = {
    "joint": "the joint pseudolikelihood",
    "nodewise": "each spin's own regression, averaged over the two ends of a pair",
    "likelihood": "the full likelihood",
}
MAX_LIKELIHOOD_SPIN_COUNT = 12

_MAX_ITERATION_COUNT, _STEP_TOLERANCE, _MAX_STEP_SIZE = 30, 1e-9, 1.0
# An information matrix with a smaller eigenvalue per row counts as singular. Diverging iterates reach this bound.
_MIN_INFORMATION_EIGENVALUE = 1e-7

DerivativeFunction = Callable[[Array], tuple[Array, Array]]
"""Maps coefficients to the score and the information matrix."""


@dataclass(frozen=True)
class Parameters:
    couplings: Array
    fields: Array

    @classmethod
    def from_matrix(cls, matrix: Array) -> Self:
        """Read the fields from the diagonal of `matrix`, and the couplings from its symmetric part."""
        fields = np.diag(matrix).copy()
        return cls((matrix + matrix.T) / 2 - np.diag(fields), fields)

    @classmethod
    def from_law(cls, probe: Probe) -> Self:
        return cls(probe.law.dense, probe.fields)

    @property
    def matrix(self) -> Array:
        return np.asarray(self.couplings + np.diag(self.fields))

    def compute_absolute_errors(self, expected: Parameters) -> Array:
        return np.asarray(np.abs(self.matrix - expected.matrix))

    def to_data(self) -> dict[str, Any]:
        return {"couplings": self.couplings.tolist(), "fields": self.fields.tolist()}


@dataclass(frozen=True)
class RidgePenalty:
    """The penalty is half of each weight times the sum of the squares of those parameters."""

    coupling_weight: float = 0.0
    field_weight: float = 0.0

    def get_weights(self, is_field: Array) -> Array:
        return np.where(is_field, self.field_weight, self.coupling_weight)


NO_PENALTY = RidgePenalty()


@dataclass(frozen=True)
class WeightedSample:
    """Rows of ±1 with their weights, under the formula of `model`."""

    model: Model
    spins: Array
    weights: Array
    has_fields: bool = True

    @classmethod
    def from_probe(cls, probe: Probe, *, has_fields: bool = True) -> Self:
        """Return the distinct rows of `probe.spins`, weighted by their counts."""
        assert probe.spins is not None
        packed_rows = np.packbits(probe.spins > 0, axis=1)
        row_keys = np.ascontiguousarray(packed_rows).view(f"V{packed_rows.shape[1]}").ravel()
        _, row_indices, counts = np.unique(row_keys, return_index=True, return_counts=True)
        return cls(probe.model, probe.spins[row_indices], counts.astype(float), has_fields)

    @property
    def n(self) -> int:
        return self.model.n

    @property
    def means(self) -> Array:
        return np.asarray(self.weights @ self.spins / self.weights.sum())

    @cached_property
    def flippable_weights(self) -> Array:
        return np.asarray(can_flip(self.model, self.spins.astype(np.int8)) * self.weights[:, None])

    def compute_regression_derivatives(self, spin: int, coefficients: Array) -> tuple[Array, Array]:
        """Return the score and information of `spin` given the others. ``coefficients[spin]`` is its field."""
        features = self.spins.astype(float)
        features[:, spin] = 1.0
        means = np.tanh(features @ coefficients)
        weights = self.flippable_weights[:, spin]
        return (weights * (self.spins[:, spin] - means)) @ features, (features.T * weights * (1 - means**2)) @ features

    def compute_max_variance(self, parameters: Parameters) -> float:
        """Return N times the maximum variance of a coefficient of the node-wise regressions at `parameters`.

        It is 1 for independent uniform spins, and infinite if an information matrix is singular.
        """
        max_variance = 0.0
        for spin, coefficients in enumerate(parameters.matrix):
            _, information = self.compute_regression_derivatives(spin, coefficients)
            eigenvalues, eigenvectors = np.linalg.eigh(information / self.weights.sum())
            if eigenvalues[0] < _MIN_INFORMATION_EIGENVALUE:
                return np.inf
            max_variance = max(max_variance, (eigenvectors**2 / eigenvalues).sum(axis=1).max())
        return max_variance


def compute_optimum(
    sample: WeightedSample, objective: Objective, penalty: RidgePenalty = NO_PENALTY
) -> Parameters | None:
    """Return the maximizer of `objective`, or None if there is none or the information there is nearly singular."""
    if objective == "nodewise":
        return _compute_nodewise_optimum(sample, penalty)
    rows, columns = np.triu_indices(sample.n, 0 if sample.has_fields else 1)
    build_derivatives = _build_joint_derivatives if objective == "joint" else _build_likelihood_derivatives
    values = _maximize_newton(build_derivatives(sample, rows, columns), penalty.get_weights(rows == columns), sample)
    if values is None:
        return None
    matrix = np.zeros((sample.n, sample.n))
    matrix[rows, columns] = matrix[columns, rows] = values
    return Parameters.from_matrix(matrix)


def has_nodewise_optimum(probe: Probe) -> bool:
    """Return whether `probe` has a pair of spins, and data on which every consistent learner has an estimate."""
    return probe.n > 1 and compute_optimum(WeightedSample.from_probe(probe), "nodewise") is not None


def _compute_nodewise_optimum(sample: WeightedSample, penalty: RidgePenalty) -> Parameters | None:
    def compute_derivatives(spin: int, free_indices: Array, values: Array) -> tuple[Array, Array]:
        score, information = sample.compute_regression_derivatives(spin, np.bincount(free_indices, values, sample.n))
        return score[free_indices], information[np.ix_(free_indices, free_indices)]

    matrix = np.zeros((sample.n, sample.n))
    for spin in range(sample.n):
        free_indices = np.flatnonzero(sample.has_fields | (np.arange(sample.n) != spin))
        penalty_weights = penalty.get_weights(free_indices == spin)
        values = _maximize_newton(partial(compute_derivatives, spin, free_indices), penalty_weights, sample)
        if values is None:
            return None
        matrix[spin, free_indices] = values
    return Parameters.from_matrix(matrix)


def _build_joint_derivatives(sample: WeightedSample, rows: Array, columns: Array) -> DerivativeFunction:
    parameter_count = len(rows)
    # Fields that are fixed at zero share one extra index, which is dropped from the result.
    parameter_indices = np.full((sample.n, sample.n), parameter_count)
    parameter_indices[rows, columns] = parameter_indices[columns, rows] = np.arange(parameter_count)

    def compute_derivatives(values: Array) -> tuple[Array, Array]:
        score, information = np.zeros(parameter_count + 1), np.zeros((parameter_count + 1, parameter_count + 1))
        for spin, indices in enumerate(parameter_indices):
            spin_score, spin_information = sample.compute_regression_derivatives(spin, np.append(values, 0.0)[indices])
            score[indices] += spin_score
            information[np.ix_(indices, indices)] += spin_information
        return score[:-1], information[:-1, :-1]

    return compute_derivatives


def _build_likelihood_derivatives(sample: WeightedSample, rows: Array, columns: Array) -> DerivativeFunction:
    def compute_statistics(spins: Array) -> Array:
        return np.where(rows == columns, spins[:, rows], spins[:, rows] * spins[:, columns]).astype(float)

    states = decode_states(np.arange(2**sample.n), sample.n)
    state_statistics = compute_statistics(states[satisfies_formula(sample.model, states)])
    observed_statistics, total_weight = sample.weights @ compute_statistics(sample.spins), sample.weights.sum()

    def compute_derivatives(values: Array) -> tuple[Array, Array]:
        log_weights = state_statistics @ values
        probabilities = np.exp(log_weights - np.logaddexp.reduce(log_weights))
        means = probabilities @ state_statistics
        deviations = state_statistics - means
        return observed_statistics - total_weight * means, total_weight * (deviations.T * probabilities) @ deviations

    return compute_derivatives


def _maximize_newton(
    compute_derivatives: DerivativeFunction, penalty_weights: Array, sample: WeightedSample
) -> Array | None:
    """Return a stationary point with positive definite information, which maximizes a concave objective; or None."""
    values = np.zeros(len(penalty_weights))
    min_information = _MIN_INFORMATION_EIGENVALUE * sample.weights.sum() * np.eye(len(values))
    for _ in range(_MAX_ITERATION_COUNT):
        score, information = compute_derivatives(values)
        information = information + np.diag(penalty_weights)
        try:
            np.linalg.cholesky(information - min_information)
        except np.linalg.LinAlgError:
            return None
        step = np.linalg.solve(information, score - penalty_weights * values)
        step_size = np.abs(step).max()
        values = values + step * _MAX_STEP_SIZE / max(step_size, _MAX_STEP_SIZE)
        if step_size < _STEP_TOLERANCE:
            return values
    return None

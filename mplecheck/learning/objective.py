"""The log pseudolikelihood with a parameter for each edge and each spin, and its derivatives.

With θ_i = Σ_j J_ij·s_j + h_i, it is the sum of s_i·θ_i − log 2cosh θ_i over the scored spins of every sample.
The parameters form one vector: the couplings in the order of the edges, then the fields. Arrays have a row for
each spin and a column for each sample.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mplecheck.jit import exp_negative, jit_reassociate, log1p_unit
from mplecheck.model import Array, Network

# From this fraction of all pairs, a dense matrix product is faster than a loop over the edges.
_MIN_DENSE_FILL_FRACTION = 1 / 12


@dataclass(frozen=True)
class ObjectiveEvaluation:
    """The objective and its derivatives at one vector of parameters."""

    parameters: Array
    value: float
    gradient: Array
    residuals: Array
    """s − tanh θ for each observation, times its weight."""
    curvatures: Array
    """sech²θ for each observation, times its weight."""
    misclassified_count: int
    """The number of scored spins whose sign differs from that of their θ."""


class PseudolikelihoodObjective:
    """The objective for (n, N) ``spins``. ``weights`` holds their multiplicities, and 0 where a spin is unscored."""

    def __init__(self, graph: Network, spins: Array, weights: Array) -> None:
        self.n = graph.n
        self.sources, self.targets, _ = graph.edges
        self.edge_count = len(self.sources)
        self.parameter_count = self.edge_count + self.n
        self.spins = np.ascontiguousarray(spins, dtype=float)
        self.weights = np.ascontiguousarray(weights, dtype=float)
        self._is_dense = 2 * self.edge_count >= _MIN_DENSE_FILL_FRACTION * self.n**2

    @cached_property
    def edge_numbers(self) -> sparse.csr_array:
        """The symmetric matrix of 1-based edge indices."""
        edge_numbers = np.arange(1, self.edge_count + 1)
        upper_triangle = sparse.csr_array((edge_numbers, (self.sources, self.targets)), shape=(self.n, self.n))
        return (upper_triangle + upper_triangle.T).tocsr()

    @cached_property
    def means(self) -> Array:
        """The mean of each spin, over the samples that score it."""
        return np.asarray(np.vecdot(self.weights, self.spins) / self.weights.sum(axis=1))

    def to_coupling_matrix(self, parameters: Array) -> sparse.csr_array:
        """Return the couplings in ``parameters`` as a symmetric matrix."""
        edge_numbers = self.edge_numbers
        return sparse.csr_array(
            (parameters[edge_numbers.data - 1], edge_numbers.indices, edge_numbers.indptr), shape=edge_numbers.shape
        )

    def get_fields(self, parameters: Array) -> Array:
        return parameters[self.edge_count :]

    def compute_local_fields(self, parameters: Array, spins: Array) -> Array:
        """Return θ for each observation, in the dtype of ``spins``. It is linear in ``parameters``."""
        cast_parameters = parameters.astype(spins.dtype)
        couplings = self.to_coupling_matrix(cast_parameters)
        theta = (couplings.toarray() if self._is_dense else couplings) @ spins
        theta += self.get_fields(cast_parameters)[:, None]
        return np.asarray(theta)

    def apply_adjoint(self, values: Array, spins: Array) -> Array:
        """Apply the transpose of ``compute_local_fields``: for each parameter, Σ value·∂θ/∂parameter."""
        if self._is_dense:
            products = values @ spins.T
            edge_sums = products[self.sources, self.targets] + products[self.targets, self.sources]
        else:
            edge_sums = _compute_edge_products(values, spins, self.sources, self.targets)
        return np.concatenate([edge_sums, values.sum(axis=1)], dtype=float)

    def evaluate_parameters(self, parameters: Array) -> ObjectiveEvaluation:
        theta = self.compute_local_fields(parameters, self.spins)
        curvatures = np.empty_like(theta)
        residuals = theta  # Overwritten in place, because these are the largest arrays.
        value, misclassified_count = _compute_terms(
            self.spins.ravel(), self.weights.ravel(), residuals.ravel(), curvatures.ravel()
        )
        return ObjectiveEvaluation(
            parameters, value, self.apply_adjoint(residuals, self.spins), residuals, curvatures, misclassified_count
        )


@jit_reassociate
def _compute_terms(spins: Array, weights: Array, theta: Array, curvatures: Array) -> tuple[float, int]:
    """Overwrite ``theta`` with weighted residuals and fill ``curvatures``. Return the value and misclassified count."""
    value = 0.0
    misclassified_count = 0
    for index in range(len(spins)):
        margin = spins[index] * theta[index]
        odds = exp_negative(-2 * abs(margin))
        max_probability = 1 / (1 + odds)
        flip_probability = odds * max_probability if margin > 0 else max_probability
        value += weights[index] * (margin - abs(margin) - log1p_unit(odds))
        misclassified_count += 1 if (margin <= 0) & (weights[index] > 0) else 0
        theta[index] = 2 * weights[index] * spins[index] * flip_probability
        curvatures[index] = 4 * weights[index] * odds * max_probability * max_probability
    return value, misclassified_count


@jit_reassociate
def _compute_edge_products(values: Array, spins: Array, sources: Array, targets: Array) -> Array:
    products = np.empty(len(sources))
    for edge_index in range(len(sources)):
        i, j = sources[edge_index], targets[edge_index]
        total = values.dtype.type(0)
        for sample_index in range(spins.shape[1]):
            total += values[i, sample_index] * spins[j, sample_index] + values[j, sample_index] * spins[i, sample_index]
        products[edge_index] = total
    return products

"""Newton's method with conjugate gradients, so that the Hessian is only ever multiplied by a vector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from mplecheck.learning.objective import ObjectiveEvaluation, PseudolikelihoodObjective
from mplecheck.model import Array

_PARAMETER_TOLERANCE = 1e-7
"""The iteration stops when the estimated error of every parameter is below this."""

_MAX_ITERATION_COUNT = 60
_MAX_CG_ITERATION_COUNT = 300
_MAX_HALVING_COUNT = 30
# The initial step of a line search changes no parameter by more than this.
_MAX_STEP_NORM = 2.0
_ARMIJO_COEFFICIENT = 1e-4
# A sum of many terms cannot resolve a smaller relative change.
_RELATIVE_ROUNDING_ERROR = 1e-13
# Inexact Newton: the tolerance of conjugate gradients decreases with the step norm.
_MAX_CG_TOLERANCE, _MIN_CG_TOLERANCE = 0.3, 1e-3
# From this many samples, single precision halves the cost of a step. The gradient, which determines the final accuracy,
# stays in double precision.
_MIN_FLOAT32_SAMPLE_COUNT = 2000
# Keeps a step finite along a direction in which the objective is flat.
_RIDGE = 1e-12
# Smaller eigenvalues of a single-precision covariance are rounding error.
_MIN_RELATIVE_EIGENVALUE = 1e-6


@dataclass(frozen=True)
class NewtonResult:
    evaluation: ObjectiveEvaluation
    converged: bool


def maximize_objective(objective: PseudolikelihoodObjective) -> NewtonResult:
    """Maximize ``objective``, starting from independent spins. Every spin must be scored with both values."""
    system = _NewtonSystem(objective)
    evaluation = objective.evaluate_parameters(_fit_independent_spins(objective))
    step_norm = np.inf
    for _ in range(_MAX_ITERATION_COUNT):
        if not evaluation.misclassified_count:
            break  # Complete separation: scaling up the parameters always increases the objective.
        tolerance = float(np.clip(step_norm, _MIN_CG_TOLERANCE, _MAX_CG_TOLERANCE))
        step, is_solved = system.solve_step(evaluation, tolerance)
        next_evaluation = _run_line_search(objective, evaluation, step)
        if next_evaluation is None:
            break
        evaluation = next_evaluation
        step_norm = float(np.abs(step).max())
        # The remaining error is that of the linear solve plus the quadratic error of Newton's method.
        if is_solved and step_norm * (tolerance + step_norm) < _PARAMETER_TOLERANCE:
            return NewtonResult(evaluation, converged=True)
    return NewtonResult(evaluation, converged=False)


def _fit_independent_spins(objective: PseudolikelihoodObjective) -> Array:
    return np.concatenate([np.zeros(objective.edge_count), np.arctanh(objective.means)])


def _run_line_search(
    objective: PseudolikelihoodObjective, evaluation: ObjectiveEvaluation, step: Array
) -> ObjectiveEvaluation | None:
    step_size = _MAX_STEP_NORM / max(float(np.abs(step).max()), _MAX_STEP_NORM)
    slope = evaluation.gradient @ step
    rounding_error = _RELATIVE_ROUNDING_ERROR * abs(evaluation.value)
    for _ in range(_MAX_HALVING_COUNT):
        trial_evaluation = objective.evaluate_parameters(evaluation.parameters + step_size * step)
        if trial_evaluation.value >= evaluation.value + _ARMIJO_COEFFICIENT * step_size * slope - rounding_error:
            return trial_evaluation
        step_size /= 2
    return None


class _NewtonSystem:
    def __init__(self, objective: PseudolikelihoodObjective) -> None:
        self._objective = objective
        use_float32 = objective.spins.shape[1] >= _MIN_FLOAT32_SAMPLE_COUNT
        self._spins = objective.spins.astype(np.float32) if use_float32 else objective.spins
        self._means = objective.means
        self._covariance = None
        # On all pairs, preconditioning with the spin covariance saves two thirds of the Hessian-vector products.
        if 2 * objective.edge_count == objective.n * (objective.n - 1):
            sample_weights = objective.weights.max(axis=0)
            sample_weights /= sample_weights.sum()
            self._means = objective.spins @ sample_weights
            second_moments = (self._spins * sample_weights.astype(self._spins.dtype)) @ self._spins.T
            self._covariance = second_moments - np.outer(self._means, self._means)

    def solve_step(self, evaluation: ObjectiveEvaluation, tolerance: float) -> tuple[Array, bool]:
        """Return the Newton step, and whether conjugate gradients reached the relative ``tolerance``."""
        objective = self._objective
        curvatures = evaluation.curvatures.astype(self._spins.dtype, copy=False)
        curvature_sums = evaluation.curvatures.sum(axis=1)
        ridge = _RIDGE * curvature_sums.max()

        def multiply_hessian(direction: Array) -> Array:
            theta_change = objective.compute_local_fields(direction, self._spins)
            theta_change *= curvatures
            return np.asarray(objective.apply_adjoint(theta_change, self._spins) + ridge * direction)

        shape = (objective.parameter_count, objective.parameter_count)
        hessian = LinearOperator(shape, multiply_hessian, dtype=float)
        preconditioner = LinearOperator(shape, self._build_preconditioner(curvature_sums + ridge), dtype=float)
        step, exit_status = cg(
            hessian, evaluation.gradient, rtol=tolerance, maxiter=_MAX_CG_ITERATION_COUNT, M=preconditioner
        )
        return step, not exit_status

    def _build_preconditioner(self, curvature_sums: Array) -> Callable[[Array], Array]:
        """Return a solver that takes each spin's curvature as equal in all samples. Centering decouples the fields."""
        objective, means = self._objective, self._means
        sources, targets = objective.sources, objective.targets
        if self._covariance is None:
            solve_couplings = self._build_diagonal_solver(curvature_sums)
        else:
            solve_couplings = self._build_sylvester_solver(curvature_sums, self._covariance)

        def apply_preconditioner(gradient: Array) -> Array:
            field_gradient = objective.get_fields(gradient)
            centering_term = field_gradient[sources] * means[targets] + field_gradient[targets] * means[sources]
            couplings = solve_couplings(gradient[: objective.edge_count] - centering_term)
            return np.concatenate(
                [couplings, field_gradient / curvature_sums - objective.to_coupling_matrix(couplings) @ means]
            )

        return apply_preconditioner

    def _build_diagonal_solver(self, curvature_sums: Array) -> Callable[[Array], Array]:
        sources, targets = self._objective.sources, self._objective.targets
        variances = 1 - self._means**2
        diagonal = curvature_sums[sources] * variances[targets] + curvature_sums[targets] * variances[sources]
        return lambda gradient: gradient / diagonal

    def _build_sylvester_solver(self, curvature_sums: Array, covariance: Array) -> Callable[[Array], Array]:
        """Return a solver of W·J·C + C·J·W = G on all pairs, with W = diag(``curvature_sums``), C = ``covariance``."""
        objective = self._objective
        scale = 1 / np.sqrt(curvature_sums)
        eigenvalues, eigenvectors = np.linalg.eigh(scale[:, None] * covariance * scale)
        eigenvalues = np.maximum(eigenvalues, _MIN_RELATIVE_EIGENVALUE * eigenvalues.max())
        basis = scale[:, None] * eigenvectors

        def solve_couplings(gradient: Array) -> Array:
            rotated_gradient = basis.T @ objective.to_coupling_matrix(gradient).toarray() @ basis
            couplings = basis @ (rotated_gradient / np.add.outer(eigenvalues, eigenvalues)) @ basis.T
            return np.asarray(couplings[objective.sources, objective.targets])

        return solve_couplings

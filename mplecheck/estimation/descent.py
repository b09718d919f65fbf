"""Algorithm 1 of the truncated paper, with two corrections to its loop."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import Array, Model, can_flip, compute_local_fields


@dataclass(frozen=True)
class DescentResult:
    iterates: Array
    """β at the start and after each step."""
    operation_count: int
    """The number of literals and couplings read, plus gradient terms evaluated."""

    @property
    def beta(self) -> float:
        return float(self.iterates[-1])


def run_projected_descent(model: Model, spins: Any, bound: float, tolerance: float | None = None) -> DescentResult:
    """Run projected gradient descent on φ/n at h = 0, from β = 0 with step size 1, on one sample.

    Two corrections: the projection applies to the new iterate, and the loop stops when the *projected* step is at most
    ``tolerance`` (1/√n by default), so that it terminates when the optimum lies outside [−bound, bound].
    """
    if model.max_row_sum > 1 + 1e-12:
        raise InputError(
            f"step size 1 needs row sums of |J| of at most 1, but model.max_row_sum is {model.max_row_sum}"
        )
    rows = model.to_spin_array(spins)
    flippable_mask = can_flip(model, rows)
    s, m = rows[flippable_mask], compute_local_fields(model, rows)[flippable_mask]
    n = rows.size
    tolerance = 1 / math.sqrt(n) if tolerance is None else tolerance
    iterates = [0.0]
    operation_count = model.formula.literals.size + model.couplings.nnz
    while True:
        beta = iterates[-1]
        gradient = -float(m @ (s - np.tanh(beta * m))) / n
        projected_beta = min(max(beta - gradient, -bound), bound)
        iterates.append(projected_beta)
        operation_count += m.size
        if not abs(projected_beta - beta) > tolerance:
            return DescentResult(np.array(iterates), operation_count)

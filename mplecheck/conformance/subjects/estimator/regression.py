"""A probe's data as the logistic regression that defines its MPLE."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mplecheck import estimation
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.model import Array, Model, can_flip, compute_local_fields, families

_RELATIVE_TIE_TOLERANCE = 1e-13
"""Local fields are equal if they differ by this fraction of the largest."""


@dataclass(frozen=True)
class Regression:
    """The first three attributes have shape (row_count, n). A fault model modifies one of them."""

    spins: Array
    local_fields: Array
    scored_mask: Array
    covariates: Array
    """Of shape (n, covariate count)."""

    @classmethod
    def from_probe(cls, probe: Probe) -> Self:
        assert probe.spins is not None
        model, spins = probe.model, probe.spins
        return cls(spins, compute_local_fields(model, spins), can_flip(model, spins), model.covariates)

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def apply_mask(self, mask: Array) -> Self:
        """Return a copy that scores only the spins in `mask`, which is broadcast to (row_count, n)."""
        return self.replace(scored_mask=self.scored_mask & mask)

    @property
    def design_matrix(self) -> Array:
        """One row (local field, 1, covariates) per scored spin."""
        sites = np.nonzero(self.scored_mask)[1]
        return np.column_stack([self.local_fields[self.scored_mask], np.ones(len(sites)), self.covariates[sites]])

    @property
    def parameter_scales(self) -> Array:
        """For each parameter, the change that moves a typical spin's log-odds by about 1."""
        magnitudes = map(_compute_median_magnitude, self.covariates.T)
        return np.reciprocal([_compute_median_magnitude(self.local_fields), 1.0, *magnitudes])

    def compute_derivatives(self, parameters: Array) -> tuple[Array, Array]:
        """Return the score and the negative Hessian at `parameters`."""
        design = self.design_matrix
        means = np.tanh(design @ parameters)
        return (self.spins[self.scored_mask] - means) @ design, (design.T * (1 - means**2)) @ design

    def compute_mple(self, fixed_h: float | None, bound: float | None) -> Array:
        """Return β, h and the slopes, or NaN for each if there is no maximum."""
        parameter_count = 2 + self.covariates.shape[1]
        missing_values = np.full(parameter_count, np.nan)
        if parameter_count == 2:
            estimates = estimation.fit_fields(
                self.spins,
                self.local_fields,
                fixed_h,
                bound,
                scored_mask=self.scored_mask,
                is_pooled=True,
                tie_tolerance=_RELATIVE_TIE_TOLERANCE * np.abs(self.local_fields).max(),
            )
            return np.array(estimates.values[0]) if estimates.exists[0] else missing_values
        if not self.scored_mask.any():
            return missing_values
        # In a model without edges, the local fields are one more covariate.
        columns = {f"x{index}": column for index, column in enumerate(np.delete(self.design_matrix, 1, axis=1).T)}
        model = Model(families.empty(int(self.scored_mask.sum())), covariates=columns)
        fit = estimation.fit(model, self.spins[self.scored_mask], fixed_h, fixed={"beta": 0.0})
        return fit.values[[2, 1, *range(3, parameter_count + 1)]] if fit.exists else missing_values


def _compute_median_magnitude(values: Array) -> float:
    """Return the median of the nonzero absolute `values`, or 1 if there are none."""
    magnitudes = np.abs(values)
    is_nonzero = magnitudes > _RELATIVE_TIE_TOLERANCE * magnitudes.max()
    return float(np.median(magnitudes[is_nonzero])) if magnitudes.any() else 1.0

"""Compare an estimator's outputs with the reference MPLE, under its declaration."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mplecheck import estimation
from mplecheck.conformance.execution.calls import CallError
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.estimator.adapter import ADAPTER, Estimate
from mplecheck.conformance.subjects.estimator.inputs import get_diagnostic_probes
from mplecheck.conformance.subjects.estimator.regression import Regression
from mplecheck.model import Array

FORMAT_DETECTION_CALL_COUNT = 2
"""The calls that detect whether an estimator returns h and standard errors."""

# If the scaled negative Hessian has an eigenvalue below either limit, an optimizer may converge far from the optimum.
_MIN_EIGENVALUE = 0.05
_MIN_EIGENVALUE_PER_SPIN = 1e-3
# The tolerance is absolute for values below 1, but at most this many times the parameter's scale.
_MAX_SCALE_MULTIPLIER = 10
_INACTIVE_BOUND = 1e9


class Oracle:
    """The reference fits and the estimator's outputs of one batch. Each probe is fitted and called at most once."""

    def __init__(self, context: CallContext) -> None:
        self.context = context
        self.declaration = context.declaration
        self._outputs: dict[Probe, Estimate | CallError] = {}
        self._fits: dict[Probe, estimation.Fit] = {}

    def call_estimator(self, probes: Sequence[Probe]) -> list[Estimate | CallError]:
        """Return the output for each of `probes`. A program is invoked once for all that are not cached."""
        if uncached := [probe for probe in dict.fromkeys(probes) if probe not in self._outputs]:
            self._outputs |= zip(uncached, list(self.context.call_probes(ADAPTER, uncached)), strict=True)
        return [self._outputs[probe] for probe in probes]

    def get_actual(self, probe: Probe) -> Estimate:
        """Return the estimator's estimate, which does not exist if the call failed."""
        [output] = self.call_estimator([probe])
        return Estimate() if isinstance(output, CallError) else output

    def find_stale_source(self, probe: Probe) -> Probe | None:
        """Return the probe of the previous call, if its output was correct and the output for `probe` is identical."""
        called_probes = list(self._outputs)
        previous, actual = called_probes[called_probes.index(probe) - 1], self.get_actual(probe)
        return previous if actual.exists and actual == self.get_actual(previous) and self.is_correct(previous) else None

    @cached_property
    def _format_estimates(self) -> list[Estimate]:
        outputs = self.call_estimator(get_diagnostic_probes(self.context)[:FORMAT_DETECTION_CALL_COUNT])
        return [output for output in outputs if isinstance(output, Estimate) and output.exists]

    @cached_property
    def fixed_h(self) -> float | None:
        """0 if the estimator returns only β, and None if it also estimates h."""
        estimates = self._format_estimates
        return 0.0 if estimates and all(estimate.h is None for estimate in estimates) else None

    @property
    def has_standard_errors(self) -> bool:
        return any(estimate.se_beta is not None for estimate in self._format_estimates)

    def get_free_mask(self, probe: Probe) -> Array:
        """Return which of β, h and the slopes are estimated."""
        mask = np.ones(len(probe.model.parameters), bool)
        mask[1] = self.fixed_h is None
        return mask

    def get_fit(self, probe: Probe) -> estimation.Fit:
        if probe not in self._fits:
            self._fits[probe] = estimation.fit(probe.model, probe.spins, self.fixed_h, self.declaration.canonical_bound)
        if self._fits[probe].is_undecided:
            raise RuntimeError(f"the reference MPLE is unavailable: {self._fits[probe].reason}")
        return self._fits[probe]

    def get_expected(self, probe: Probe) -> Estimate:
        fit = self.get_fit(probe)
        if not fit.exists:
            return Estimate()
        beta, h, *slopes = fit.values.tolist()
        return Estimate(beta, h if self.fixed_h is None else None, tuple(slopes))

    def is_data_in_scope(self, probe: Probe) -> bool:
        """Return whether the declaration allows the data. `restrict_to_scope` tests only the generating law."""
        if self.fixed_h is not None and probe.model.covariate_names:
            return False
        if not self.declaration.nonnegative_beta:
            return True
        beta = estimation.fit(probe.model, probe.spins, self.fixed_h, bound=_INACTIVE_BOUND).beta
        return not self.declaration.from_canonical(beta, 0.0)[0] < 0

    def is_well_conditioned(self, probe: Probe) -> bool:
        fit = self.get_fit(probe)
        if not fit.exists or not self.is_data_in_scope(probe):
            return False
        regression, free_mask = Regression.from_probe(probe), self.get_free_mask(probe)
        scales = regression.parameter_scales
        negative_hessian = regression.compute_derivatives(fit.values)[1] * np.outer(scales, scales)
        min_eigenvalue = np.linalg.eigvalsh(negative_hessian[np.ix_(free_mask, free_mask)])[0]
        scored_count = np.count_nonzero(regression.scored_mask)
        return bool(min_eigenvalue >= max(_MIN_EIGENVALUE, _MIN_EIGENVALUE_PER_SPIN * scored_count))

    def compute_error_ratio(self, probe: Probe, expected: Array, actual: Array) -> float:
        """Return the maximum ratio of error to tolerance, over the values that `actual` has."""
        expected = expected[: len(actual)]
        scales = Regression.from_probe(probe).parameter_scales[: len(expected)]
        min_magnitudes = np.clip(1.0, scales, _MAX_SCALE_MULTIPLIER * scales)
        tolerances = self.declaration.relative_tolerance * np.maximum(min_magnitudes, np.abs(expected))
        return float(np.max(np.abs(actual - expected) / tolerances))

    def is_correct(self, probe: Probe) -> bool:
        expected, [actual] = self.get_expected(probe), self.call_estimator([probe])
        if isinstance(actual, CallError):
            return False
        if not (expected.exists and actual.exists):
            return expected.exists == actual.exists
        error_ratio = self.compute_error_ratio(probe, expected.values, actual.values)
        return error_ratio <= 1 or self._meets_stopping_rule(probe, actual)

    def _meets_stopping_rule(self, probe: Probe, actual: Estimate) -> bool:
        """Return whether the projected gradient step is at most `gradient_tolerance`/√n, as in Algorithm 1."""
        free_mask = self.get_free_mask(probe)
        if self.declaration.gradient_tolerance is None or len(actual.values) < len(free_mask):
            return False
        value_count = probe.row_count * probe.n
        step = Regression.from_probe(probe).compute_derivatives(actual.values)[0] / value_count
        bound = self.declaration.canonical_bound or math.inf
        step[0] = np.clip(actual.beta + step[0], -bound, bound) - actual.beta
        max_step = self.declaration.gradient_tolerance / math.sqrt(value_count) + 1e-12
        return abs(actual.beta) <= bound * (1 + 1e-9) and bool(np.abs(step[free_mask]).max() <= max_step)

"""Compare an estimator's standard errors with the sandwich errors, and diagnose a difference."""

import math
from collections.abc import Sequence

import numpy as np

from mplecheck.checks import Settings
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import LARGE_SIZES, SMALL_SIZES, InputSpace
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.estimator.inputs import build_generator, get_diagnostic_probes
from mplecheck.conformance.subjects.estimator.oracle import Oracle
from mplecheck.conformance.subjects.estimator.properties import EstimatorProperty, build_property_spec
from mplecheck.conformance.subjects.estimator.regression import Regression

NO_STANDARD_ERRORS_REASON = "the estimator returns no standard errors"

# This admits a bootstrap with few resamples. The coverage checks detect smaller ratios.
_MAX_ERROR_RATIO = 3
_MIN_SCORED_COUNT = 200
_MIN_POOLED_ROW_COUNT = 60
# The sandwich error is reliable while its ratio to the inverse Hessian's is below this.
_MAX_SANDWICH_INFLATION = 2
_PREDICTION_TOLERANCE = 2e-3


def build_standard_error_spec(system: SystemUnderTest, settings: Settings) -> CheckSpec:
    space = InputSpace(
        sizes=SMALL_SIZES[3:] + LARGE_SIZES,
        strengths=(0.4, -0.4),
        fields=(0.2, -0.2),
        row_counts=(_MIN_POOLED_ROW_COUNT, 400),
    )
    return build_property_spec(
        system,
        settings,
        "interval.size",
        "Its standard errors are of the right size",
        "At any scale of J and number of samples, its standard errors are within a factor "
        f"{_MAX_ERROR_RATIO} of the sandwich's.",
        _StandardErrorProperty,
        [(0.6, build_generator(space)), (0.4, build_generator(space.replace(sizes=LARGE_SIZES[-4:], row_counts=[1])))],
        (12, 30, 200),
    )


class _StandardErrorProperty(EstimatorProperty):
    """This is less precise than coverage, but needs one call per input and so covers every axis."""

    minimum_detectable_error = f"a factor of {_MAX_ERROR_RATIO}"

    def generate_probes(self) -> Sequence[Probe]:
        if self.oracle.has_standard_errors:
            return super().generate_probes()
        self.empty_reason = NO_STANDARD_ERRORS_REASON
        return []

    def meets_precondition(self, probe: Probe) -> bool:
        # A valid standard error that uses the variance between rows is unstable with few rows.
        if 1 < probe.row_count < _MIN_POOLED_ROW_COUNT or not self.oracle.is_well_conditioned(probe):
            return False
        fit = self.oracle.get_fit(probe)
        inflation = fit.se_beta / _compute_inverse_hessian_error(self.oracle, probe)
        return 1 < inflation < _MAX_SANDWICH_INFLATION and fit.flippable >= _MIN_SCORED_COUNT

    def is_satisfied(self, probe: Probe) -> bool:
        estimate, fit = self.oracle.get_actual(probe), self.oracle.get_fit(probe)
        # The coverage checks count a missing standard error as an interval that does not cover.
        return all(
            1 / _MAX_ERROR_RATIO <= actual / expected <= _MAX_ERROR_RATIO
            for actual, expected in [(estimate.se_beta, fit.se_beta), (estimate.se_h, fit.se_h)]
            if actual is not None and not math.isnan(actual + expected)
        )

    def describe_mismatch(self, probe: Probe) -> str:
        estimate, fit = self.oracle.get_actual(probe), self.oracle.get_fit(probe)
        expected = " and ".join(f"{error:.3g}" for error in (fit.se_beta, fit.se_h) if not math.isnan(error))
        actual = " and ".join(f"{error:.3g}" for error in (estimate.se_beta, estimate.se_h) if error is not None)
        return f"the sandwich errors are {expected}, but it returned {actual}"

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        return diagnose_standard_errors(self.oracle, search.failing)


def diagnose_standard_errors(oracle: Oracle, failing: Sequence[Probe]) -> Cause | None:
    """Return the cause that predicts `se_beta` on `failing` and on the diagnostic probes."""
    if not oracle.has_standard_errors:
        return None
    # The diagnostic probes vary n and the row count, which distinguishes a constant factor from a function of them.
    probes = [*get_diagnostic_probes(oracle.context), *failing]
    probes = [probe for probe in probes if oracle.is_well_conditioned(probe) and oracle.get_fit(probe).se_beta > 0]
    if not oracle.call_estimator(probes):
        return None
    actual = np.array([oracle.get_actual(probe).se_beta for probe in probes], float)
    expected = np.array([oracle.get_fit(probe).se_beta for probe in probes])
    sqrt_row_counts, factor = np.sqrt([probe.row_count for probe in probes]), np.median(actual / expected)
    predictions = [
        (
            "inverse-hessian",
            "the errors come from the inverse Hessian, which treats the spins as independent",
            np.array([_compute_inverse_hessian_error(oracle, probe) for probe in probes]),
        ),
        (None, "", expected),
        ("scaled", f"the errors are {factor:.3g} times the sandwich errors", factor * expected),
        (
            "not-pooled",
            "the errors do not shrink with the number of samples: a factor √N is missing",
            expected * sqrt_row_counts,
        ),
        (
            "pooled-twice",
            "the errors shrink as 1/N with the number of samples, not as 1/√N",
            expected / sqrt_row_counts,
        ),
        ("variance", "it returns variances, not standard errors", expected**2),
    ]
    for id, message, predicted in predictions:
        if np.allclose(actual, predicted, rtol=_PREDICTION_TOLERANCE, atol=0):
            # The prediction without an id is that of correct standard errors.
            return Cause(f"standard-error.{id}", message) if id else None
    return None


def _compute_inverse_hessian_error(oracle: Oracle, probe: Probe) -> float:
    negative_hessian = Regression.from_probe(probe).compute_derivatives(oracle.get_fit(probe).values)[1]
    free_mask = oracle.get_free_mask(probe)
    return math.sqrt(np.linalg.inv(negative_hessian[np.ix_(free_mask, free_mask)])[0, 0])

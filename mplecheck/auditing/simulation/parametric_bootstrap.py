"""A parametric bootstrap test of fit, which compares residual statistics without a normal approximation.

Each simulated data set is refitted and evaluated at its own estimate, as the observed one is. Each statistic is a
standardized score, whose distribution barely depends on the parameters. The test therefore accounts for estimation
error.
"""

import math
from collections.abc import Iterable

import numpy as np

from mplecheck import estimation
from mplecheck.auditing.fit_tests.fitted_regression import FittedRegression
from mplecheck.auditing.fit_tests.score_tests import MAX_DETECTABLE_ODDS_RATIO, WARNING_LEVEL
from mplecheck.auditing.formatting import build_skipped_finding, format_number, format_symbol
from mplecheck.auditing.instance import Instance
from mplecheck.checks import CheckOutcome
from mplecheck.checks.records import Verdict
from mplecheck.estimation import Fit
from mplecheck.model import Array, Observations

_STATISTIC_LABELS = (
    "the lopsidedness of the response",
    "the steepness of the response",
    "the pull of spins two steps away",
)
_MAX_ABS_FIELD = 2.0
_MAX_REPLICATE_COUNT = 120
_MIN_REPLICATE_COUNT = 30
_MIN_REJECTION_DISTANCE, _MIN_REJECTION_RATIO = 6.0, 1.5
"""The replicates are too few for a p-value of 0.001. Rejection instead requires this many standard deviations, and this
multiple of the largest distance of any replicate.
"""
_MIN_DETECTABLE_DISTANCE = 3.3
"""The distance at which the test of three statistics has 80% power at the 5% level."""


def _list_statistic_labels(instance: Instance) -> list[str]:
    estimate_labels = [
        f"the estimate of {format_symbol(name)}" for name in instance.free_parameters if instance.has_explicit_params
    ]
    return [*_STATISTIC_LABELS, *estimate_labels]


def _compute_statistics(instance: Instance, fits: Iterable[Fit]) -> Array:
    """Return a row of test statistics for each of `fits`."""
    first_matrix, *other_matrices = instance.model.terms.values()
    J = sum(other_matrices, start=first_matrix)
    squared_row_norms = (J * J).sum(axis=1)
    parameter_indices = [
        instance.model.parameters.index(name) for name in instance.free_parameters if instance.has_explicit_params
    ]
    rows = []
    for fit in fits:
        regression = FittedRegression.from_fit(fit)
        spins = regression.spins
        # Without clipping, one hub opposed to a very large local field would dominate the statistic.
        fields = np.clip(regression.fields, -_MAX_ABS_FIELD, _MAX_ABS_FIELD)
        # Subtract the diagonal of J², so that no spin enters its own predictor.
        two_step_fields = (J @ (J @ spins.T)).T - squared_row_norms * spins
        squared_fields = fields * fields
        z_scores = regression.compute_z_scores(np.stack([squared_fields, squared_fields * fields, two_step_fields]))
        rows.append(np.concatenate([z_scores, fit.values[parameter_indices]]))
    return np.array(rows)


def compute_replicate_statistics(instance: Instance, replicates: Array) -> Array:
    """Return a row of statistics for each replicate whose MPLE exists, the condition for testing the observed data."""
    fits = (
        estimation.fit(instance.model, Observations(rows), bound=instance.bound, fixed=instance.fixed)
        for rows in replicates[:_MAX_REPLICATE_COUNT]
    )
    return _compute_statistics(instance, (fit for fit in fits if fit.exists))


def build_finding(instance: Instance, null_statistics: Array) -> CheckOutcome:
    assert instance.fit is not None
    if len(null_statistics) < _MIN_REPLICATE_COUNT:
        return build_skipped_finding("too few simulated data sets have an estimate")
    standard_deviations = null_statistics.std(axis=0)
    # Ignore a constant statistic, such as the curvature where the local field takes two values.
    standard_deviations[standard_deviations <= 1e-9 * np.abs(null_statistics).max(axis=0)] = math.inf
    distances = (
        np.abs(_compute_statistics(instance, [instance.fit])[0] - null_statistics.mean(axis=0)) / standard_deviations
    )
    null_distances = (np.abs(null_statistics - null_statistics.mean(axis=0)) / standard_deviations).max(axis=1)
    max_distance = distances.max()
    exceedance_count = np.count_nonzero(null_distances >= max_distance - 1e-9)
    p_value = (1 + exceedance_count) / (1 + len(null_statistics))

    verdict: Verdict = "holds"
    prefix = "Nothing sets the data apart"
    if max_distance > max(_MIN_REJECTION_DISTANCE, _MIN_REJECTION_RATIO * null_distances.max()):
        verdict, prefix = "refuted", "The model does not fit"
    elif p_value < WARNING_LEVEL:
        verdict, prefix = "inconclusive", "The fit is doubtful"
    labels = _list_statistic_labels(instance)
    deviation = f"{max_distance:.1f} standard deviations from that of {len(null_statistics)} draws"
    detail = f"{labels[distances.argmax()]} is {deviation}"
    figures = {f"distance of {label}, in standard deviations": distance for label, distance in zip(labels, distances)}
    base_finding = CheckOutcome(
        verdict=verdict,
        summary=f"{prefix}: at worst, {detail}.",
        figures={"p-value": p_value, **figures, "sample size": len(null_statistics)},
    )
    return _annotate_power(base_finding, instance.fit) if verdict == "holds" else base_finding


def _annotate_power(base_finding: CheckOutcome, fit: Fit) -> CheckOutcome:
    information = FittedRegression.from_fit(fit).weights.sum()
    # Each pair of spins enters a score twice, which about doubles its variance.
    odds_ratio = math.exp(min(2 * _MIN_DETECTABLE_DISTANCE * math.sqrt(2 / information), 20))
    odds_text = format_number(odds_ratio)
    power_text = f"It takes an effect that multiplies the odds of a typical spin by about {odds_text} to show."
    update = {"summary": f"{base_finding.summary} {power_text}"}
    if odds_ratio > MAX_DETECTABLE_ODDS_RATIO:
        update |= {"strength": "empty", "strength_detail": power_text}
    return base_finding.model_copy(update=update)

"""Test fault models against observations, and fit their constants."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares
from scipy.special import chdtrc

from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.subjects.sampler.distribution_tests import (
    ComparisonCriteria,
    Distribution,
    compare_distribution,
    to_pmf,
)
from mplecheck.conformance.subjects.sampler.fault_models import (
    FaultFamily,
    list_common_fault_models,
    predict_distribution,
)
from mplecheck.conformance.subjects.sampler.fault_signatures import MIN_FIT_P_VALUE
from mplecheck.conformance.subjects.sampler.mixing import chains_coalesce
from mplecheck.conformance.subjects.sampler.observations import Observation
from mplecheck.errors import InputError
from mplecheck.model import Array, Law

_MAX_MOMENT_SPIN_COUNT = 16
_MAX_Z_SCORE = 5.5
"""A larger z-score of a sufficient statistic rejects a fault model without further tests."""


def fits_observation(fault: FaultModel, observation: Observation, criteria: ComparisonCriteria) -> bool | None:
    """Return whether `fault` predicts `observation`, or None if that cannot be decided."""
    rng = np.random.default_rng(0)
    try:
        with np.errstate(all="ignore"):
            expected = predict_distribution(fault, observation.probe)
            if expected is None or (criteria.is_conditional_only and not isinstance(expected, Law)):
                return None
            uses_moments = not (criteria.tolerance or criteria.is_conditional_only)
            if not (uses_moments and np.abs(_compute_z_scores(observation, expected)).max(initial=0) > _MAX_Z_SCORE):
                if (result := compare_distribution(observation, expected, criteria, rng)) is None:
                    return None
                if result.p_value > MIN_FIT_P_VALUE:
                    return True
            # A chain with this fault need not mix on a probe on which a correct chain does.
            return None if isinstance(expected, Law) and not chains_coalesce(expected, rng) else False
    except InputError, ValueError:
        # The faulty law has no solutions, or its log-weights are too large to compute it.
        return None


def select_explained(
    fault: FaultModel, observations: Sequence[Observation], criteria: ComparisonCriteria
) -> list[Observation] | None:
    """Return the `observations` that `fault` predicts, or None if any contradicts it."""
    explained = []
    for observation in observations:
        if (is_fit := fits_observation(fault, observation, criteria)) is False:
            return None
        explained += [observation] if is_fit else []
    return explained


def find_unique_common_fault(
    failing: Sequence[Observation],
    criteria: ComparisonCriteria,
    passing: Sequence[Observation] = (),
    min_explained_count: int = 1,
) -> FaultModel | None:
    """Return a common fault model if it alone explains half of the observations, and `min_explained_count`."""
    observations = [*failing, *passing]
    required_count = max(min_explained_count, len(observations) / 2)
    faults = [
        fault
        for fault in list_common_fault_models()
        if fault.can_explain(observation.probe for observation in failing)
        and len(select_explained(fault, observations, criteria) or []) >= required_count
    ]
    return faults[0] if len(faults) == 1 else None


def fits_jointly(fault: FaultModel, observations: Sequence[Observation]) -> bool:
    """Return whether a χ² test accepts `fault`. It detects errors that are too small for any one observation."""
    rng = np.random.default_rng(0)
    predictions = ((observation, predict_distribution(fault, observation.probe)) for observation in observations)
    mixed = [
        observation
        for observation, expected in predictions
        if not isinstance(expected, Law) or chains_coalesce(expected, rng)
    ]
    z_scores = _collect_z_scores(fault, mixed)
    return not len(z_scores) or bool(chdtrc(len(z_scores), z_scores @ z_scores) > MIN_FIT_P_VALUE)


def compute_chi_square(fault: FaultModel, observations: Sequence[Observation]) -> float:
    return float(np.square(_collect_z_scores(fault, observations)).sum())


def fit_constant(family: FaultFamily, observations: Sequence[Observation], initial: float) -> tuple[float, float]:
    """Return the best constant of `family` and its χ². The loss is robust to probes on which a chain has not mixed."""
    solution = least_squares(
        lambda x: _collect_z_scores(family.build_fault(x[0]), observations),
        [initial],
        bounds=(-1e3, 1e3),
        loss="soft_l1",
        f_scale=3.0,
        ftol=1e-3,
        max_nfev=15,
    )
    return float(solution.x[0]), float(solution.fun @ solution.fun)


def _collect_z_scores(fault: FaultModel, observations: Sequence[Observation]) -> Array:
    with np.errstate(all="ignore"):
        z_scores = [
            _compute_z_scores(observation, predict_distribution(fault, observation.probe))
            for observation in observations
        ]
    return np.concatenate([np.zeros(0), *z_scores])


def _compute_z_scores(observation: Observation, expected: Distribution | None) -> Array:
    """Return the z-scores of the mean energy and magnetization under `expected`, or none for a large probe."""
    if expected is None or observation.probe.n > _MAX_MOMENT_SPIN_COUNT:
        return np.zeros(0)
    pmf, values = to_pmf(expected), observation.state_statistics
    replicate_count, chain_length = observation.replicate_count, observation.chain_length
    expected_mean = pmf @ values
    mean, variance = observation.moments
    # This adds the variance of one extreme row, because the normal approximation fails for rare states.
    extra_variance = np.ptp(values, axis=0) ** 2 / (replicate_count * chain_length**2) + 1e-300
    variance = np.maximum(variance, pmf @ (values - expected_mean) ** 2 / chain_length) + extra_variance
    return np.asarray((mean - expected_mean) / np.sqrt(variance / replicate_count))

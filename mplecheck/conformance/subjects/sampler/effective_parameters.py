"""Estimate a sampler's effective β and h, from many draws on the models that are most sensitive to each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from mplecheck.checks import Settings
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.fixed_inputs import build_ring_model
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed, round_to_four_digits
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.subjects.sampler.adapter import SamplerOutput
from mplecheck.conformance.subjects.sampler.distributions import enumerate_states
from mplecheck.conformance.subjects.sampler.observations import (
    CHAIN_COUNT,
    FailedCall,
    Observation,
    SamplingPlan,
    collect_observations,
)
from mplecheck.model import Array, Model, families
from mplecheck.stats.hypothesis_tests import compute_student_p_values, mean_p_value

# The sample size makes the target error this many standard errors, which gives a power of 99%.
_TARGET_Z_SCORE = 8.9
# The factor on a chain's rows that compensates for their correlation and for the t-test.
_CHAIN_ROW_MULTIPLIER = 7
_MAX_ROWS_PER_CALL, _MAX_ROW_COUNT, _MIN_CHAIN_LENGTH = 10_000, 3_000_000, 50
_FIELD_PROBE_H, _FIELD_PROBE_BETA_FACTOR = 0.1, 0.6
_MAX_NEWTON_ITERATION_COUNT, _MAX_STEP_SIZE = 30, 0.5


@dataclass(frozen=True)
class EffectiveParameter:
    name: str
    symbol: str
    figure_label: str
    target_errors: tuple[float, float, float]
    """The error to detect in independent rows, by profile: relative for β, and absolute for h."""
    chain_target_errors: tuple[float, float, float]
    max_detectable_error: float
    """A run with a larger minimum detectable error is inconclusive."""

    @property
    def check_id(self) -> str:
        return f"sampler.law.{self.name}"

    @property
    def is_beta(self) -> bool:
        return self == EFFECTIVE_BETA

    def format_error(self, error: float) -> str:
        return f"{100 * error:.2g}% in β" if self.is_beta else f"{error:.2g} in h"

    def describe_estimate(self, estimate: float, low: float, high: float) -> str:
        if self.is_beta:
            return f"its effective β is {estimate:.4f} times the given one ({low:.4f} to {high:.4f})"
        return f"its effective h is the given one {estimate:+.4f} ({low:+.4f} to {high:+.4f})"


EFFECTIVE_BETA = EffectiveParameter(
    "temperature", "β", "effective β over the given β", (0.04, 0.005, 0.002), (0.05, 0.01, 0.005), 0.10
)
EFFECTIVE_FIELD = EffectiveParameter(
    "field", "h", "effective h less the given h", (0.02, 0.005, 0.002), (0.04, 0.01, 0.005), 0.05
)
EFFECTIVE_PARAMETERS = (EFFECTIVE_BETA, EFFECTIVE_FIELD)


def _generate_sensitive_models() -> Iterator[tuple[Model, float]]:
    """Yield models, each with a β near the peak of its specific heat at which a chain's energy still mixes quickly."""
    lattices = [(3, 4, True, 0.4), (4, 4, True, 0.4), (4, 4, False, 0.55), (3, 3, True, 0.38), (3, 3, False, 0.6)]
    for height, width, is_periodic, beta in lattices:
        yield Model(families.lattice(height, width, periodic=is_periodic)), beta
    yield from ((Model(families.complete(n)), 1.7 / n) for n in range(8, 3, -1))
    yield from ((build_ring_model(n), 0.8 if n > 3 else 0.6) for n in range(8, 1, -1))


@dataclass(frozen=True)
class ExponentialFamily:
    """The laws near that of `probe`, with the coordinates (effective β / given β, effective h − given h)."""

    probe: Probe
    parameter: EffectiveParameter

    @classmethod
    def from_declaration(cls, declaration: Declaration, parameter: EffectiveParameter) -> Self | str:
        """Return the family of the first sensitive model in scope, or the reason why there is none."""
        scoped_probe: Probe | str = ""
        for model, beta in _generate_sensitive_models():
            probe = Probe(model, beta)
            if not parameter.is_beta:
                probe = Probe(model, round_to_four_digits(_FIELD_PROBE_BETA_FACTOR * beta), _FIELD_PROBE_H)
            # If only a negative canonical β is in scope, negative couplings preserve the law.
            negated = probe.replace(beta=-probe.beta)
            for candidate in (probe, negated.replace_weights(-model.couplings.data), negated):
                if isinstance(scoped_probe := restrict_to_scope(declaration, candidate), Probe):
                    return cls(scoped_probe, parameter)
        return "it takes no field" if declaration.zero_field and not parameter.is_beta else str(scoped_probe)

    @property
    def null_point(self) -> Array:
        """The coordinates of the correct law. At h = 0 the magnetization's sign need not mix, so h is not fitted."""
        return np.ones(1) if self.parameter.is_beta else np.array([1.0, 0.0])

    @cached_property
    def _state_statistics(self) -> Array:
        return self._scale_statistics(SamplerOutput(enumerate_states(self.probe.n)).compute_statistics(self.probe))

    def _scale_statistics(self, statistics: Array) -> Array:
        """Return the statistics that are conjugate to the coordinates."""
        return (statistics * [-self.probe.beta, 1.0])[..., : len(self.null_point)]

    def _compute_pmf(self, point: Array) -> Array:
        natural_parameters = point if self.parameter.is_beta else point + np.array([0.0, self.probe.h])
        return np.asarray(softmax(self._state_statistics @ natural_parameters))

    def _compute_moments(self, point: Array) -> tuple[Array, Array]:
        pmf = self._compute_pmf(point)
        mean = pmf @ self._state_statistics
        deviations = self._state_statistics - mean
        return mean, (deviations.T * pmf) @ deviations

    def _compute_influence(self, point: Array) -> Array:
        """Return the row of the inverse Fisher information for `parameter`. Its last entry is the variance per row."""
        covariance = self._compute_moments(point)[1]
        return np.asarray(np.linalg.inv(covariance + 1e-12 * np.eye(len(covariance)))[-1])

    def fit_point(self, observation: Observation) -> Array:
        """Return the maximum likelihood estimate of the coordinates."""
        point, observed_mean = self.null_point, self._scale_statistics(observation.statistics).mean(axis=(0, 1))
        for _ in range(_MAX_NEWTON_ITERATION_COUNT):
            expected_mean, covariance = self._compute_moments(point)
            step = np.linalg.lstsq(covariance, observed_mean - expected_mean)[0]
            point = point + step * min(1.0, _MAX_STEP_SIZE / max(np.abs(step).max(), 1e-300))
            if np.abs(step).max() < 1e-8:
                break
        return point

    def compute_p_value(self, observation: Observation) -> float:
        """Return the p-value of the score test of `null_point`."""
        weights = self._compute_influence(self.null_point)
        scores = self._scale_statistics(observation.statistics).mean(axis=1) @ weights
        if observation.chain_length > 1:
            expected = self._compute_moments(self.null_point)[0] @ weights
            return float(compute_student_p_values(scores - expected, weights[-1] / observation.chain_length))
        pmf = self._compute_pmf(self.null_point)
        return mean_p_value(float(scores.mean()), len(scores), self._state_statistics @ weights, pmf)

    def compute_standard_error(self, observation: Observation, point: Array) -> float:
        weights = self._compute_influence(point)
        variance = weights[-1] / observation.chain_length
        if observation.chain_length > 1:
            scores = self._scale_statistics(observation.statistics).mean(axis=1) @ weights
            variance = max(scores.var(ddof=1), variance)
        return math.sqrt(variance / observation.replicate_count)

    def plan_sampling(self, declaration: Declaration, settings: Settings) -> tuple[Probe, SamplingPlan]:
        """Return `probe` with its rows per call, and the plan that detects the profile's target error."""
        errors = self.parameter.chain_target_errors if declaration.chain else self.parameter.target_errors
        # With a declared `tolerance`, the parameter is only measured, and not tested.
        error = errors[0] if declaration.tolerance else settings.select_by_profile(*errors)
        row_count = min(_MAX_ROW_COUNT, (_TARGET_Z_SCORE / error) ** 2 * self._compute_influence(self.null_point)[-1])
        if declaration.chain:
            chain_length = max(_MIN_CHAIN_LENGTH, math.ceil(_CHAIN_ROW_MULTIPLIER * row_count / CHAIN_COUNT))
            return self.probe.replace(row_count=chain_length), SamplingPlan(max_value_count=math.inf)
        call_count = math.ceil(row_count / _MAX_ROWS_PER_CALL)
        return self.probe.replace(row_count=math.ceil(row_count / call_count)), SamplingPlan(call_count, math.inf)

    def get_shared_observation(self, context: CallContext) -> Observation | FailedCall:
        """Return the draws that the check of `parameter` shares with every diagnosis."""
        probe, plan = self.plan_sampling(context.declaration, context.settings)
        plan = replace(plan, call_count=max(1, context.get_available_calls(plan.call_count)))

        def collect_observation(shared_context: CallContext) -> Observation | FailedCall:
            [observation] = collect_observations(
                shared_context, [probe.replace(seed=draw_seed(shared_context.rng))], plan
            )
            assert observation is not None  # `max_value_count` is infinite.
            return observation

        return context.get_shared_value(f"{self.parameter.check_id}/draws", collect_observation)


def collect_precise_observations(context: CallContext) -> list[Observation]:
    """Return the draws of both checks, from which a fault model's constant is fitted."""
    candidates = (
        ExponentialFamily.from_declaration(context.declaration, parameter) for parameter in EFFECTIVE_PARAMETERS
    )
    observations = (family.get_shared_observation(context) for family in candidates if not isinstance(family, str))
    return [observation for observation in observations if isinstance(observation, Observation)]

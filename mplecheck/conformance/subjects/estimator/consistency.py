"""The checks that the estimates converge to the true parameters, at the rate 1/√n."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mplecheck import estimation
from mplecheck.checks import CheckMetadata, Evidence, Settings, build_skip_verdict, build_statistical_verdict
from mplecheck.checks.rates import RateCriterion
from mplecheck.conformance.declaration import SQUARE_GRAPHS, Declaration
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import InputSpace
from mplecheck.conformance.replicates import build_skipped_spec
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.estimator import inputs
from mplecheck.conformance.subjects.estimator.diagnosis import find_fault_model
from mplecheck.conformance.subjects.estimator.experiments import (
    ReplicateSpec,
    build_ferromagnet_model,
    build_ferromagnet_probe,
    build_replicated_check,
    get_missing_model_reason,
)
from mplecheck.simulation import Replicates
from mplecheck.stats import Interval, quantile

_RATE_STRENGTH = 0.5
_MIN_RATE_VALUE_COUNT, _RATE_SIZE_RATIO = 100, 100
# Pooling rows keeps a dense J small. With one sample, n itself must span the whole ratio.
_POOLED_RATE_SIZES, _ONE_SAMPLE_RATE_SIZES = (100, 1000), (30, 3000)

# A consistent estimator's bias decreases faster than its standard error, so a small relative bias is tolerated.
_RELATIVE_BIAS_TOLERANCE = 0.04
# The check cannot pass unless it would have detected this relative bias.
_MAX_DETECTABLE_BIAS = 0.5
_BIAS_REPLICATE_COUNT = 100
# Node-wise estimators need many rows, and row-wise estimators need many spins.
_POOLED_BIAS_SIZE, _ONE_SAMPLE_BIAS_SIZE = 200, 2000
# A gradient of c/√n leaves an error of c·√n/H, and the sandwich variance is near 1/H.
_STOPPING_ERROR_FACTOR = 2


def build_rate_spec(declaration: Declaration, settings: Settings, *, is_truncated: bool) -> CheckSpec:
    # For an MPLE the value checks have far more power, so the cheapest criterion suffices.
    criterion = RateCriterion.from_profile("quick" if declaration.mple else settings.profile)
    name, qualifier = ("fixed-formula", " under a fixed formula") if is_truncated else ("untruncated", "")
    metadata = CheckMetadata(
        id=f"estimator.consistency.{name}",
        title=f"Its error falls as 1/√n{qualifier}",
        statement=f"Over a hundredfold range of the number of spins{qualifier}, the 0.75 quantile of its error falls "
        f"with an exponent of at most {criterion.max_exponent:.3g}, and missing estimates become rarer as fast.",
    )
    sizes = _ONE_SAMPLE_RATE_SIZES if declaration.one_sample else _POOLED_RATE_SIZES
    small_model, large_model = (build_ferromagnet_model(declaration, n, is_truncated=is_truncated) for n in sizes)
    if small_model is None or large_model is None:
        return build_skipped_spec(metadata, get_missing_model_reason(is_truncated=is_truncated))
    small_probe = build_ferromagnet_probe(declaration, small_model, _RATE_STRENGTH, _MIN_RATE_VALUE_COUNT)
    small_count = small_probe.n * small_probe.row_count
    large_probe = build_ferromagnet_probe(declaration, large_model, _RATE_STRENGTH, _RATE_SIZE_RATIO * small_count)
    large_count = large_probe.n * large_probe.row_count
    if large_count < _RATE_SIZE_RATIO * small_count / 2:
        reason = f"it needs one sample of {sizes[1]:,} spins, which the declaration rules out"
        return build_skipped_spec(metadata, reason)
    replicate_counts = criterion.plan_replicate_counts(small_count, large_count, settings.alpha)
    specs = [
        ReplicateSpec(small_probe, replicate_counts[small_count]),
        ReplicateSpec(large_probe, replicate_counts[large_count]),
    ]

    def evaluate_rate(replicates: list[Replicates]) -> Iterator[Evidence]:
        excess_errors = (replicates[1].distances - declaration.relative_tolerance).clip(0)
        errors = {small_count: replicates[0].distances, large_count: excess_errors}
        return criterion.generate_evidence(errors, settings.alpha)

    check = build_replicated_check(specs, evaluate_rate, find_fault_model, settings.alpha)
    return check.build_spec(metadata, declaration)


def build_bias_spec(declaration: Declaration, settings: Settings) -> CheckSpec:
    """Return the check of the median error. A rate cannot show a bias below the standard error at the smallest n."""
    metadata = CheckMetadata(
        id="estimator.consistency.truth",
        title="Its estimates centre on the truth",
        statement="With tens of thousands of spins, and either sign of β and h, its median estimate is the true value "
        "to within 4% or the MPLE's own standard error.",
    )
    specs = _generate_replicate_specs(declaration, settings)
    if not specs:
        return build_skipped_spec(metadata, "the declaration leaves no input on which β can be estimated well")
    evaluate_bias = partial(_evaluate_bias, declaration, specs, settings.alpha)
    check = build_replicated_check(specs, evaluate_bias, find_fault_model, settings.alpha)
    return check.build_spec(metadata, declaration, is_required=not declaration.mple)


def _generate_replicate_specs(declaration: Declaration, settings: Settings) -> list[ReplicateSpec]:
    n = _ONE_SAMPLE_BIAS_SIZE if declaration.one_sample else _POOLED_BIAS_SIZE
    value_counts = (15_000, 40_000, 160_000) if declaration.mple else (30_000, 60_000, 250_000)
    probe_counts = (2, 4, 8) if declaration.mple else (2, 8, 16)
    value_count, max_beta = settings.select_by_profile(*value_counts), (declaration.canonical_bound or math.inf) / 2
    space = InputSpace(
        sizes=[min(n, declaration.max_n or n)],
        graphs=("strip", "ring", "random", "isolated"),
        weights=("unit", "signs", "real"),
        scales=[1.0],
        strengths=(0.4, -0.4),
        fields=(0.25, -0.25),
        formulas=("none",) if declaration.graphs in SQUARE_GRAPHS else ("none", "banded"),
        numberings=["natural"],
    )
    specs: list[ReplicateSpec] = []

    def record_spec(probe: Probe, rng: np.random.Generator) -> Probe | None:
        model, slopes = probe.model, np.empty(0)
        if declaration.takes_covariates and len(specs) % 2:
            columns, slopes = inputs.draw_covariates(probe.n, rng)
            model = model.with_extra_terms(covariates=columns)
        if not model.edge_count or len(model.parameters) > probe.n + 1:
            return None
        row_count = 1 if declaration.one_sample else math.ceil(value_count / probe.n)
        true_probe = probe.replace(
            model=model, beta=float(np.clip(probe.beta, -max_beta, max_beta)), row_count=row_count
        )
        specs.append(ReplicateSpec(true_probe, _BIAS_REPLICATE_COUNT, tuple(slopes.tolist())))
        return probe

    generator = InputGenerator(space, settings.select_by_profile(*probe_counts), record_spec)
    generator.generate_probes(declaration, settings.create_generator("estimator.consistency.truth/probes"))
    return specs


@dataclass(frozen=True)
class _BiasEstimate:
    """The median error of one parameter on one probe."""

    probe: Probe
    parameter_name: str
    true_value: float
    median_error: Interval
    """A missing estimate widens the interval on both sides."""
    tolerance: float

    @property
    def is_significant(self) -> bool:
        return self.median_error.low > self.tolerance or self.median_error.high < -self.tolerance

    @property
    def minimum_detectable_effect(self) -> float:
        """The smallest detectable bias, as a fraction of `true_value`."""
        return (self.tolerance + self.median_error.high - self.median_error.low) / abs(self.true_value)

    def __str__(self) -> str:
        symbol = "β" if self.parameter_name == "beta" else self.parameter_name
        return (
            f"On {self.probe}, with {self.probe.row_count * self.probe.n:,} spins in all, the true {symbol} is "
            f"{self.true_value:.3g} and its median estimate is {self.true_value + self.median_error.estimate:.3g}."
        )


def _evaluate_bias(
    declaration: Declaration, specs: Sequence[ReplicateSpec], alpha: float, replicate_sets: Sequence[Replicates]
) -> Iterator[Evidence]:
    alpha_per_parameter = alpha / sum(len(replicates.outcomes) for replicates in replicate_sets)
    biases = [
        bias
        for spec, replicates in zip(specs, replicate_sets)
        for bias in _estimate_biases(declaration, spec, replicates, alpha_per_parameter)
    ]
    if significant := [bias for bias in biases if bias.is_significant]:
        largest = max(significant, key=lambda bias: abs(bias.median_error.estimate / bias.true_value))
        yield build_statistical_verdict("refuted", str(largest))
        return
    # One probe with power suffices for a fault that does not depend on the probe.
    detectable_bias = min(bias.minimum_detectable_effect for bias in biases if bias.parameter_name == "beta")
    has_power = detectable_bias <= _MAX_DETECTABLE_BIAS
    if has_power or not declaration.mple:
        yield {"share of β that would have shown": detectable_bias}
    if any(replicates.exists.mean() < 0.5 for replicates in replicate_sets):
        yield build_statistical_verdict("inconclusive", "It mostly gave no estimate, even on large inputs.")
    elif has_power:
        summary = f"No bias was detected. The minimum detectable bias in β is {detectable_bias:.0%}."
        yield build_statistical_verdict("holds", summary)
    elif declaration.mple:
        # The value checks decide an MPLE exactly, so this check is neither a pass nor inconclusive.
        yield build_skip_verdict("within the declared sizes, even a large bias might not be detected")
    else:
        advice = "raise max_n" if declaration.one_sample else "pass --profile deep"
        summary = f"No bias was detected, but even one of {_MAX_DETECTABLE_BIAS:.0%} in β might not be: {advice}."
        yield build_statistical_verdict("inconclusive", summary)


def _estimate_biases(
    declaration: Declaration, spec: ReplicateSpec, replicates: Replicates, alpha: float
) -> Iterator[_BiasEstimate]:
    probe, has_field = spec.probe, "h" in replicates.outcomes
    true_parameters = spec.get_true_parameters(has_field)
    fixed_values = {name: 0.0 for name in probe.model.parameters if name not in true_parameters}
    # This fit gives the MPLE's standard errors. Its seed is fixed, because they only scale the tolerance.
    spins = inputs.draw_spins(spec.build_law(has_field), probe.row_count, np.random.default_rng(0))
    fit = estimation.fit(probe.model, spins, fixed=fixed_values)
    for name, outcomes in replicates.outcomes.items():
        true_value, standard_error = true_parameters[name], fit.standard_errors[fit.names.index(name)]
        tolerance = max(_RELATIVE_BIAS_TOLERANCE * abs(true_value), np.nan_to_num(standard_error, nan=np.inf))
        tolerance += declaration.relative_tolerance * max(1, abs(true_value))
        if declaration.gradient_tolerance:
            stopping_error = declaration.gradient_tolerance * math.sqrt(spec.value_count) * standard_error**2
            tolerance += stopping_error * _STOPPING_ERROR_FACTOR
        lower_median = quantile(np.nan_to_num(outcomes.error, nan=-np.inf, neginf=-np.inf), 0.5, alpha)
        upper_median = quantile(np.nan_to_num(outcomes.error, nan=np.inf, posinf=np.inf), 0.5, alpha)
        yield _BiasEstimate(probe, name, true_value, replace(lower_median, high=upper_median.high), float(tolerance))

"""Sample the audited model at its parameters and at both interval endpoints, and compute statistics of each draw."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from mplecheck import estimation
from mplecheck.auditing.instance import Instance, get_estimates
from mplecheck.auditing.simulation import parametric_bootstrap
from mplecheck.checks import Batch, Settings
from mplecheck.estimation.curvature import compute_field_dispersion
from mplecheck.estimation.pseudolikelihood import sech2
from mplecheck.model import FIELD, UNOBSERVED, Array, Law, Observations, can_flip, compute_local_fields
from mplecheck.sampling import NotMixed, Sampler, default_sampler
from mplecheck.simulation import DetailLevel, Experiment, Replicates, SingleModelSource

EstimationMode = Literal["joint", "h known"]
SimulationPoint = Literal["centre", "low", "high"]
ESTIMATION_MODES: tuple[EstimationMode, ...] = ("joint", "h known")
ENDPOINTS: tuple[SimulationPoint, ...] = ("low", "high")

_MIN_DRAW_COUNT = 50
_TARGET_DRAW_COUNT = 200
"""With this many draws at each of three points, a true coverage of 95% is nearly always significantly above 90%."""
_MAX_BUDGET_FACTOR = 5
"""The multiple of the budget that may be spent on the minimum draw count, or on convergence diagnostics."""
_MAX_INITIAL_STATE_COUNT = 8
_FIT_BASE_COST, _FIT_COST_PER_SPIN, _FIT_COST_PER_ENTRY = 3e4, 300, 15
"""The cost of fitting one row and testing one parameter, in the samplers' units of about a nanosecond."""


@dataclass(frozen=True)
class SimulationBudget:
    """The budget for one simulation point. It counts operations and never time, so that a seed reproduces a run."""

    max_cost: float
    max_draw_count: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return settings.select_by_profile(cls(1.5e8, 1000), cls(3e8, 2000), cls(2e10, 10_000))

    def count_replicates(self, instance: Instance, row_count: int, sampling_cost: float = 0.0) -> int:
        """Return the number of replicates of `row_count` rows within the budget, or 0 below `_MIN_DRAW_COUNT`."""
        model = instance.model
        entry_count = model.network.couplings.nnz + model.formula.literals.size
        fitting_cost = (
            (_FIT_BASE_COST + _FIT_COST_PER_SPIN * model.n + _FIT_COST_PER_ENTRY * entry_count)
            * len(instance.free_parameters)
            / 2
        )
        replicate_count = min(
            self.max_draw_count, int(self.max_cost / (row_count * (fitting_cost + sampling_cost + 1)))
        )
        if replicate_count >= _MIN_DRAW_COUNT:
            return replicate_count
        return _MIN_DRAW_COUNT if replicate_count * _MAX_BUDGET_FACTOR >= _MIN_DRAW_COUNT else 0


def get_estimation_mode(instance: Instance) -> EstimationMode:
    """Return the estimation mode of the fit to the observed data."""
    return "h known" if FIELD in instance.fixed else "joint"


def list_fixed_parameters(instance: Instance, mode: EstimationMode) -> list[str]:
    fixed_names = [name for name in instance.fixed if name != FIELD]
    return fixed_names if mode == "joint" else [*fixed_names, FIELD]


def _create_empty_array() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class DrawStatistics:
    """Statistics that are computed at the center only. Those that do not apply to the model are empty."""

    flippable: Array = field(default_factory=_create_empty_array)
    """For each spin, the fraction of single samples in which it is flippable."""
    score_variances: Array = field(default_factory=_create_empty_array)
    """For each single sample, an unbiased estimate of the score's variance over n."""
    field_spreads: Array = field(default_factory=_create_empty_array)
    """For each single sample, T̃."""
    discrepancies: Array = field(default_factory=_create_empty_array)
    """A row of bootstrap statistics for each simulated data set whose MPLE exists."""

    def to_data(self) -> dict[str, Array]:
        return vars(self)


@dataclass(frozen=True)
class SimulationResult:
    """The result of the simulation at one point."""

    params: dict[str, float]
    method: str = ""
    exact: bool = False
    failure_reason: str = ""
    """The reason that there are no draws, if the chains failed the convergence diagnostics."""
    single_sample_count: int = 0
    """The number of single samples behind `statistics`."""
    replicates: dict[EstimationMode, Replicates] = field(default_factory=dict)
    """Each replicate has the sample count and the missingness pattern of the data."""
    statistics: DrawStatistics = field(default_factory=DrawStatistics)

    def to_data(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        records: dict[str, Any] = {
            "replicates": {mode: Replicates.from_data(columns) for mode, columns in data["replicates"].items()},
            "statistics": DrawStatistics(
                **{name: np.asarray(values, float) for name, values in data["statistics"].items()}
            ),
        }
        return cls(**data | records)


def get_mixing_failure_reason(mixing_error: NotMixed) -> str:
    return str(mixing_error) if mixing_error.mixing is None else mixing_error.mixing.doubt


def build_batch(instance: Instance, budget: SimulationBudget, point: SimulationPoint) -> Batch:
    """Return the batch that simulates `point`. Its output is None for an infinite endpoint."""
    return Batch(f"audit draws/{point}", partial(_simulate_point, instance, budget, point))


def select_sampler(
    instance: Instance, law: Law, budget: SimulationBudget, rng: np.random.Generator, row_count: int
) -> Sampler:
    """Return the default sampler, which may use MCMC if `row_count` exact draws exceed `budget`.

    Some chains are initialized at the observed spins, so that the mode of the data is always visited.
    """
    initial_states = None if instance.fit is None else instance.fit.observations.spins[:_MAX_INITIAL_STATE_COUNT]
    mixing_budget = _MAX_BUDGET_FACTOR * budget.max_cost
    return default_sampler(
        law,
        rng=rng,
        budget=mixing_budget,
        initial_states=initial_states,
        size=row_count,
        max_exact_cost=budget.max_cost,
    )


def _compute_point_params(instance: Instance, point: SimulationPoint) -> dict[str, float] | None:
    """Return the parameters at `point`. At an endpoint of the primary parameter, the others are refitted."""
    if point == "centre":
        return instance.params
    low, high = instance.intervals[instance.primary_parameter]
    endpoint = low if point == "low" else high
    if not math.isfinite(endpoint):
        return None
    fixed_values = instance.fixed | {instance.primary_parameter: endpoint}
    return (
        fixed_values
        if len(instance.free_parameters) == 1
        else get_estimates(instance.refit_model(instance.model, fixed_values))
    )


def _simulate_point(
    instance: Instance, budget: SimulationBudget, point: SimulationPoint, rng: np.random.Generator
) -> SimulationResult | None:
    params = _compute_point_params(instance, point)
    if params is None:
        return None
    try:
        sampler = select_sampler(
            instance, instance.build_law(params), budget, rng, _TARGET_DRAW_COUNT * instance.sample_count
        )
    except NotMixed as mixing_error:
        return SimulationResult(params, failure_reason=get_mixing_failure_reason(mixing_error))
    simulation = SimulationResult(params, sampler.method, sampler.exact)
    replicate_count = budget.count_replicates(instance, instance.sample_count, sampler.cost)
    if not replicate_count:
        # Full data sets exceed the budget, but the papers' quantities need only single samples.
        single_sample_count = budget.count_replicates(instance, 1, sampler.cost) if point == "centre" else 0
        if not single_sample_count:
            return simulation
        return replace(
            simulation,
            single_sample_count=single_sample_count,
            statistics=_compute_draw_statistics(instance, sampler.draw(single_sample_count, rng)),
        )

    spins = sampler.draw(replicate_count * instance.sample_count, rng)
    modes = ESTIMATION_MODES if point == "centre" else [get_estimation_mode(instance)]
    estimable_modes = [mode for mode in modes if len(list_fixed_parameters(instance, mode)) < len(params)]
    simulation = replace(
        simulation, replicates={mode: _summarize_replicates(instance, params, mode, spins) for mode in estimable_modes}
    )
    if point != "centre":
        return simulation
    statistics = _compute_draw_statistics(instance, spins[: budget.max_draw_count])
    if instance.fit is not None:
        statistics = replace(
            statistics,
            discrepancies=parametric_bootstrap.compute_replicate_statistics(
                instance, _mask_unobserved(instance, spins)
            ),
        )
    return replace(simulation, single_sample_count=min(len(spins), budget.max_draw_count), statistics=statistics)


def _build_observed_mask(instance: Instance) -> Array | None:
    """Return the (sample_count, n) mask of observed spins, or None if no spin is missing."""
    if instance.fit is None or instance.fit.observations.is_complete:
        return None
    observations = instance.fit.observations
    return np.repeat(
        observations.spins != UNOBSERVED, 1 if observations.counts is None else observations.counts, axis=0
    )


def _mask_unobserved(instance: Instance, spins: Array) -> Array:
    """Reshape `spins` to (replicate_count, sample_count, n), and apply the missingness pattern of the data."""
    replicates = spins.reshape(-1, instance.sample_count, instance.model.n)
    observed_mask = _build_observed_mask(instance)
    return replicates if observed_mask is None else np.where(observed_mask, replicates, np.int8(UNOBSERVED))


def _summarize_replicates(
    instance: Instance, params: dict[str, float], mode: EstimationMode, spins: Array
) -> Replicates:
    model = instance.model
    true_parameters = {name: params[name] for name in model.parameters}
    experiment = Experiment(
        SingleModelSource(model),
        true_parameters,
        fixed_names=list_fixed_parameters(instance, mode),
        bound=instance.bound,
        detail=DetailLevel.COVERAGE,
        sample_count=instance.sample_count,
        observed_mask=_build_observed_mask(instance),
    )
    return experiment.fit_replicates(model, spins)


def _compute_draw_statistics(instance: Instance, spins: Array) -> DrawStatistics:
    model = instance.model
    flippable = can_flip(model, spins).mean(axis=0) if len(model.formula) else _create_empty_array()
    if not instance.has_two_parameters:
        return DrawStatistics(flippable)
    beta, h = instance.beta, instance.h
    fields = compute_local_fields(model, spins)
    score_variances = estimation.compute_score_variance(model, Observations(spins), beta, h)[:, 0, 0] / model.n
    return DrawStatistics(flippable, score_variances, compute_field_dispersion(fields, sech2(beta * fields + h)))

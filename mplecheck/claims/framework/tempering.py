"""Spin glasses that are too large for exact sampling, drawn by parallel tempering with convergence diagnostics.

Each size has a few fixed disorder realizations, and many rows from each. Rows are thinned until they appear independent
and are then treated as independent, so this evidence is approximate and cannot refute a statement.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mplecheck.checks import Evidence, Settings
from mplecheck.checks.evidence import ApproximateEvidence
from mplecheck.checks.rates import PLOT_BAND_ALPHA, RateCriterion, build_band_series
from mplecheck.claims.framework.criteria import check_error_rate
from mplecheck.estimation.curvature import compute_field_dispersion
from mplecheck.estimation.pseudolikelihood import sech2
from mplecheck.model import Array, Model, compute_local_fields
from mplecheck.sampling import build_chain_sampler
from mplecheck.simulation import Columns, Experiment, FixedInstanceSource, Replicates, Simulation
from mplecheck.simulation.sources import ModelFamily, build_instance
from mplecheck.stats import quantile

TEMPERING_RATE_CRITERION = (
    "Does the 0.75 quantile of the error fall as a power of N whose exponent is at most −0.35 (at quick, whose sizes "
    "span only fourfold, at most −0.1), with missing estimates becoming rarer as fast?"
)

# Below this size the low-temperature MPLE is missing so often that the 0.75 quantile of its error is infinite.
_MIN_SPIN_COUNT = 64
_INTERMEDIATE_ROW_COUNT = 200


class DisorderRealization(NamedTuple):
    """One realization of the couplings. The same seed gives the same couplings at every temperature."""

    n: int
    seed: int


ReplicatesByDisorder = Mapping[DisorderRealization, Replicates]


def _build_rate_criterion(settings: Settings) -> RateCriterion:
    # The size ratio is far below 100, so the default tolerances would need an infeasible row count.
    return RateCriterion(settings.select_by_profile(0.4, 0.15, 0.15))


def _measure_energy_and_field_variance(experiment: Experiment, model: Model, spins: Array) -> Columns:
    """Return σᵀJσ/2N, which is the derivative of the free energy in β, and T̃."""
    fields = compute_local_fields(model, spins)
    weights = sech2(experiment.true_parameters["beta"] * fields + experiment.true_parameters["h"])
    return {"energy": (spins * fields).mean(axis=1) / 2, "spread": compute_field_dispersion(fields, weights)}


def _draw_replicates(
    family: ModelFamily, disorder: DisorderRealization, beta: float, h: float, rng: np.random.Generator, row_count: int
) -> Replicates:
    model = build_instance(family, disorder.n, disorder.seed)
    sampler = build_chain_sampler(model.law(beta, h), "tempering", rng=rng)
    experiment = Experiment(
        FixedInstanceSource(family, disorder.n, disorder.seed),
        {"beta": beta, "h": h},
        measures=[_measure_energy_and_field_variance],
    )
    replicates = experiment.fit_replicates(model, sampler.draw(row_count, rng))
    mixing = sampler.mixing
    assert mixing is not None
    diagnostics = {"mixed": mixing.mixed, "R-hat": mixing.r_hat, "relaxation": mixing.relaxation}
    diagnostic_columns = {name: np.full(row_count, value) for name, value in diagnostics.items()}
    return replace(
        replicates, measured={**replicates.measured, **diagnostic_columns}, exact=False, methods=(sampler.method,)
    )


def build_tempering_simulation(
    name: str, family: ModelFamily, disorder: DisorderRealization, beta: float, h: float, row_count: int
) -> Simulation:
    """Return a single-batch simulation, so that the chains are equilibrated once for all `row_count` rows."""
    shared_key = f"tempered {name} at ({beta}, {h}), N = {disorder.n}, seed {disorder.seed}, {row_count} rows"
    return Simulation(
        partial(_draw_replicates, family, disorder, beta, h), row_count, row_count, shared_key, join=Replicates.join
    )


def plan_tempering_simulations(
    name: str, family: ModelFamily, beta: float, h: float, settings: Settings, *, max_n_by_profile: tuple[int, int, int]
) -> dict[DisorderRealization, Simulation]:
    """Return simulations at sizes that double from `_MIN_SPIN_COUNT` to the profile's `max_n_by_profile`."""
    max_n = settings.select_by_profile(*max_n_by_profile)
    sizes = [
        _MIN_SPIN_COUNT * 2**doubling_count for doubling_count in range(round(math.log2(max_n / _MIN_SPIN_COUNT)) + 1)
    ]
    row_counts = _build_rate_criterion(settings).plan_replicate_counts(_MIN_SPIN_COUNT, max_n, settings.alpha)
    disorder_count = settings.select_by_profile(1, 4, 8)
    plan = {}
    for n in sizes:
        rows_per_disorder = math.ceil(
            (row_counts[n] if n in (_MIN_SPIN_COUNT, max_n) else _INTERMEDIATE_ROW_COUNT) / disorder_count
        )
        for disorder in (DisorderRealization(n, seed) for seed in range(disorder_count)):
            plan[disorder] = build_tempering_simulation(name, family, disorder, beta, h, rows_per_disorder)
    return plan


def pool_by_size(draws: ReplicatesByDisorder) -> dict[int, Replicates]:
    sizes = sorted({disorder.n for disorder in draws})
    return {
        n: Replicates.join([replicates for disorder, replicates in draws.items() if disorder.n == n]) for n in sizes
    }


def summarize_convergence(runs: Iterable[Replicates]) -> Iterator[Evidence]:
    """Yield the worst diagnostics over `runs`. They can detect a failure to mix, but cannot exclude one."""
    diagnostics = [run.measured for run in runs]
    unmixed_count = sum(1 for run in diagnostics if not run["mixed"].all())
    yield {
        "runs of tempering": len(diagnostics),
        "runs not shown to mix": unmixed_count,
        "largest R-hat": max(run["R-hat"].max() for run in diagnostics),
        "longest relaxation time, in sweeps": max(run["relaxation"].max() for run in diagnostics),
    }
    if unmixed_count:
        yield ApproximateEvidence(
            failure_reason=f"{unmixed_count} of {len(diagnostics)} runs of tempering were not shown to mix."
        )
    else:
        yield ApproximateEvidence()
        yield "In every run of tempering, chains that started far apart came to agree."


def check_tempering_rate(draws: ReplicatesByDisorder, settings: Settings) -> Iterator[Evidence]:
    pooled_replicates = pool_by_size(draws)
    yield from check_error_rate(_build_rate_criterion(settings), pooled_replicates, settings.alpha)
    yield from summarize_convergence(draws.values())
    medians = {
        n: quantile(math.sqrt(n) * replicates.distances, 0.5, PLOT_BAND_ALPHA)
        for n, replicates in pooled_replicates.items()
    }
    yield build_band_series("measured", "N", "median of √N·‖error‖", medians, "x")
    yield {f"median of √N·‖error‖ at N = {n:,}": median.estimate for n, median in medians.items()}

"""Draw samples at known parameters, fit each, and record the estimation errors."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np

from mplecheck import estimation
from mplecheck.model import COUPLING, FIELD, UNOBSERVED, Array, Model, Observations
from mplecheck.sampling import plant_sk_fields
from mplecheck.simulation.batches import Columns, Simulation, compute_batch_size, split_into_chunks
from mplecheck.simulation.replicates import NOMINAL_LEVEL, ParameterOutcomes, Replicates
from mplecheck.simulation.sources import SampleSource, TrueParameters

Measure = Callable[["Experiment", Model, Array], Columns]
"""A function that returns named arrays with one entry for each row of spins."""


class DetailLevel(IntEnum):
    """The outputs recorded for each fit. Each level costs more, and includes the previous ones."""

    NOTHING = 0
    ESTIMATES = 1
    COVERAGE = 2
    """The sandwich and inverse-Hessian standard errors, and the score test of the true value."""
    WIDTHS = 3


@dataclass(frozen=True)
class Experiment:
    source: SampleSource
    true_parameters: TrueParameters
    """The value of every parameter of the source's models."""
    fixed_names: Collection[str] = ()
    """The parameters that each fit fixes at their true values."""
    bound: float | None = None
    detail: DetailLevel = DetailLevel.ESTIMATES
    measures: Sequence[Measure] = ()
    sample_count: int = 1
    """The number of rows that each replicate pools."""
    observed_mask: Array | None = None
    """The spins that are observed, as an (n,) or (sample_count, n) mask; all by default."""

    @property
    def fixed(self) -> dict[str, float]:
        return {name: self.true_parameters[name] for name in self.fixed_names}

    @property
    def estimated_names(self) -> list[str]:
        return [name for name in self.true_parameters if name not in self.fixed_names]

    def run(self, replicate_count: int, rng: np.random.Generator) -> Replicates:
        chunk_results = [
            replace(self.fit_replicates(chunk.model, chunk.spins), exact=chunk.exact, methods=(chunk.method,))
            for chunk in self.source.generate_chunks(self.true_parameters, replicate_count, self.sample_count, rng)
        ]
        return Replicates.join(chunk_results)

    def to_simulation(self, replicate_count: int, *, shared: str | None = None, cost: float = 1.0) -> Simulation:
        """Return a batched simulation for a claim. ``cost`` is that of a replicate, relative to a sparse graph."""
        batch_size = compute_batch_size(math.ceil(self.source.n * self.sample_count * cost))
        return Simulation(partial(_run_experiment, self), replicate_count, batch_size, shared, join=Replicates.join)

    def fit_replicates(self, model: Model, spins: Array) -> Replicates:
        """Fit and measure ``spins`` drawn at ``true_parameters``. A replicate is ``sample_count`` consecutive rows."""
        measurements: Columns = {}
        for measure in self.measures:
            measurements |= measure(self, model, spins)
        replicate_count = len(spins) // self.sample_count
        if self.detail is DetailLevel.NOTHING:
            return Replicates(replicate_count, measured=measurements)

        observed_spins = spins.reshape(replicate_count, self.sample_count, model.n).astype(np.int8, copy=False)
        if self.observed_mask is not None:
            observed_spins = np.where(self.observed_mask, observed_spins, np.int8(UNOBSERVED))
        observations = Observations(observed_spins.reshape(-1, model.n))
        fits = estimation.fit_each(model, observations, bound=self.bound, fixed=self.fixed, samples=self.sample_count)
        outcomes = {name: self._compute_outcomes(fits, name) for name in self.estimated_names}
        return Replicates(replicate_count, outcomes, 1 - fits.flippable / observed_spins[0].size, measurements)

    def _compute_outcomes(self, fits: estimation.Fits, name: str) -> ParameterOutcomes:
        column_index = fits.names.index(name)
        outcomes = ParameterOutcomes(error=fits.values[:, column_index] - self.true_parameters[name])
        if self.detail >= DetailLevel.COVERAGE:
            outcomes = replace(
                outcomes,
                standard_error=fits.standard_errors[:, column_index],
                naive_error=fits.inverse_hessian_errors[:, column_index],
                p_value=fits.p_value(name, self.true_parameters[name]),
            )
        if self.detail >= DetailLevel.WIDTHS:
            low, high = fits.interval(name, NOMINAL_LEVEL).T
            outcomes = replace(outcomes, width=high - low)
        return outcomes


def _run_experiment(experiment: Experiment, rng: np.random.Generator, replicate_count: int) -> Replicates:
    return experiment.run(replicate_count, rng)


def build_planted_sk_simulation(beta: float, h: float, n: int, replicate_count: int) -> Simulation:
    """Simulate the joint MPLE's errors on planted Gaussian SK, whose fields are drawn without forming J."""
    return Simulation(
        partial(_draw_planted_sk, beta, h, n), replicate_count, compute_batch_size(n), join=Replicates.join
    )


def _draw_planted_sk(beta: float, h: float, n: int, rng: np.random.Generator, replicate_count: int) -> Replicates:
    chunk_results = []
    for chunk_size in split_into_chunks(replicate_count, n):
        estimates = estimation.fit_fields(*plant_sk_fields(n, beta, h, chunk_size, rng))
        outcomes = {COUPLING: ParameterOutcomes(estimates.beta - beta), FIELD: ParameterOutcomes(estimates.h - h)}
        chunk_results.append(Replicates(chunk_size, outcomes, frozen=np.zeros(chunk_size), methods=("planting",)))
    return Replicates.join(chunk_results)

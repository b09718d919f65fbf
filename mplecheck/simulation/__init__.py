"""The simulation harness: draw from a model, fit each draw, and summarize the errors."""

from mplecheck.simulation.batches import Columns, Simulation, compute_batch_size, concatenate_outputs, split_into_chunks
from mplecheck.simulation.experiment import DetailLevel, Experiment, Measure, build_planted_sk_simulation
from mplecheck.simulation.replicates import MonteCarloEstimate, ParameterOutcomes, Replicates
from mplecheck.simulation.sources import (
    FixedInstanceSource,
    PlantedSource,
    RandomInstanceSource,
    SampleSource,
    SingleModelSource,
)
from mplecheck.simulation.study import study

__all__ = [
    "Columns",
    "DetailLevel",
    "Experiment",
    "FixedInstanceSource",
    "Measure",
    "MonteCarloEstimate",
    "ParameterOutcomes",
    "PlantedSource",
    "RandomInstanceSource",
    "Replicates",
    "SampleSource",
    "Simulation",
    "SingleModelSource",
    "build_planted_sk_simulation",
    "compute_batch_size",
    "concatenate_outputs",
    "split_into_chunks",
    "study",
]

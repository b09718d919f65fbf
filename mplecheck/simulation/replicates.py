"""The results of a simulation, as named and typed columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from mplecheck.model import Array
from mplecheck.simulation.batches import Columns, concatenate_outputs
from mplecheck.stats import mean_and_error

NOMINAL_LEVEL = 0.95
"""The nominal level of the intervals whose coverage and width are measured."""


class MonteCarloEstimate(NamedTuple):
    """An estimate and its Monte Carlo standard error. They are descriptive, and decide no verdict."""

    value: float
    mcse: float

    @classmethod
    def from_mean(cls, values: Array) -> Self:
        return cls(*mean_and_error(values))

    @classmethod
    def from_median(cls, values: Array) -> Self:
        """Estimate the median of ``values``, which may be infinite. Its rank has standard deviation about √size / 2."""
        if not len(values):
            return cls(math.nan, math.nan)
        sorted_values = np.sort(values).tolist()
        median_index = (len(sorted_values) - 1) // 2
        rank_deviation = math.sqrt(len(sorted_values)) / 2
        half_window = min(math.ceil(rank_deviation), median_index)
        if not half_window:
            return cls(sorted_values[median_index], math.nan)
        slope = (sorted_values[median_index + half_window] - sorted_values[median_index - half_window]) / (
            2 * half_window
        )
        return cls(sorted_values[median_index], slope * rank_deviation)


def _create_empty_column() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class ParameterOutcomes:
    """The results for one parameter, with an entry for each replicate. Columns above the ``DetailLevel`` are empty."""

    error: Array
    """The estimate minus the true value; NaN where there is no estimate."""
    standard_error: Array = field(default_factory=_create_empty_column)
    naive_error: Array = field(default_factory=_create_empty_column)
    """The standard error from the inverse Hessian, which logistic regression would report."""
    p_value: Array = field(default_factory=_create_empty_column)
    """The p-value of the score test of the true value."""
    width: Array = field(default_factory=_create_empty_column)
    """The width of the 95% score interval; infinite where it is unbounded."""

    def is_covered(self, level: float = NOMINAL_LEVEL) -> Array:
        """Return whether each score interval at ``level`` covers the true value. A missing interval does not."""
        if len(self.p_value) != len(self.error):
            raise ValueError("coverage was not measured: Experiment.detail must be at least DetailLevel.COVERAGE")
        return np.asarray(self.p_value >= 1 - level)

    def is_covered_by_wald(self, standard_errors: Array, level: float = NOMINAL_LEVEL) -> Array:
        """Return whether each Wald interval from ``standard_errors`` covers the true value. A missing one does not."""
        return np.asarray(np.abs(self.error) <= NormalDist().inv_cdf((1 + level) / 2) * standard_errors)

    @property
    def bias(self) -> MonteCarloEstimate:
        """The mean error of the replicates that have an estimate."""
        return MonteCarloEstimate.from_mean(self.error[np.isfinite(self.error)])

    @property
    def rmse(self) -> MonteCarloEstimate:
        """The root mean squared error of the replicates that have an estimate."""
        mean_square = MonteCarloEstimate.from_mean(self.error[np.isfinite(self.error)] ** 2)
        root_mean_square = math.sqrt(mean_square.value)
        return MonteCarloEstimate(
            root_mean_square, mean_square.mcse / (2 * root_mean_square) if root_mean_square else 0.0
        )

    def to_data(self) -> Columns:
        return {column.name: getattr(self, column.name) for column in fields(self)}


@dataclass(frozen=True)
class Replicates:
    """``replicates["beta"]`` gives the outcomes of one estimated parameter."""

    size: int
    outcomes: Mapping[str, ParameterOutcomes] = field(default_factory=dict)
    frozen: Array = field(default_factory=_create_empty_column)
    """The fraction of unscored spins in each replicate."""
    measured: Mapping[str, Array] = field(default_factory=dict)
    """The outputs of ``Experiment.measures``."""
    exact: bool = True
    """Whether every draw had exactly the model's law."""
    methods: tuple[str, ...] = ()
    """The names of the sampling methods."""

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, parameter: str) -> ParameterOutcomes:
        return self.outcomes[parameter]

    @property
    def distances(self) -> Array:
        """The Euclidean distance of each estimate from the true parameters; infinite where there is no estimate."""
        norms = np.linalg.norm([outcomes.error for outcomes in self.outcomes.values()], axis=0)
        return np.where(np.isnan(norms), np.inf, norms)

    @property
    def exists(self) -> Array:
        return np.asarray(np.isfinite(self.distances))

    @classmethod
    def join(cls, outputs: Sequence[Self | Mapping[str, Any]]) -> Self:
        """Concatenate ``outputs``, each an instance or its ``to_data`` form as returned by a batch."""
        records = [cls.from_data(output) if isinstance(output, Mapping) else output for output in outputs]
        outcomes = {
            parameter: ParameterOutcomes(**concatenate_outputs([record[parameter].to_data() for record in records]))
            for parameter in records[0].outcomes
        }
        return cls(
            size=sum(record.size for record in records),
            outcomes=outcomes,
            frozen=concatenate_outputs([record.frozen for record in records]),
            measured=concatenate_outputs([record.measured for record in records]),
            exact=all(record.exact for record in records),
            methods=tuple(sorted({method for record in records for method in record.methods})),
        )

    def to_data(self) -> dict[str, Any]:
        data = {column.name: getattr(self, column.name) for column in fields(self)}
        return data | {"outcomes": {parameter: outcomes.to_data() for parameter, outcomes in self.outcomes.items()}}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        def to_arrays(columns: Mapping[str, Any]) -> Columns:
            return {name: np.asarray(column) for name, column in columns.items()}

        return cls(
            size=data["size"],
            outcomes={
                parameter: ParameterOutcomes(**to_arrays(columns)) for parameter, columns in data["outcomes"].items()
            },
            frozen=np.asarray(data["frozen"]),
            measured=to_arrays(data["measured"]),
            exact=data["exact"],
            methods=tuple(data["methods"]),
        )

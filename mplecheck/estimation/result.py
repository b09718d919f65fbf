"""One estimate, with its intervals, tests and fitted values."""

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
lazy import pandas as pd

from mplecheck.errors import InputError
from mplecheck.estimation import messages
from mplecheck.estimation.arguments import compute_critical_value, get_parameter_index, get_single_coupling_name
from mplecheck.estimation.batch import Fits
from mplecheck.estimation.existence import SolverStatus
from mplecheck.estimation.pseudolikelihood import sum_log_conditionals
from mplecheck.estimation.score_tests import ProjectedMoments, ScoreTest
from mplecheck.model import FIELD, UNOBSERVED, Array, Model, Observations

_PROFILE_POINT_COUNT = 41


@dataclass(frozen=True, eq=False, repr=False)
class Intervals:
    """(low, high) for each parameter, by name, and as ``.beta`` and ``.h``. Each is computed on first access.

    An endpoint may be infinite. A fixed parameter has (NaN, NaN).
    """

    fits: Fits
    level: float
    _cache: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __getitem__(self, name: str | int) -> tuple[float, float]:
        if isinstance(name, int):
            name = self.fits.names[name]
        if name not in self._cache:
            low, high = self.fits.interval(name, self.level)[0].tolist()
            self._cache[name] = low, high
        return self._cache[name]

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return (self[name] for name in self.fits.names)

    def __len__(self) -> int:
        return len(self.fits.names)

    def __repr__(self) -> str:
        entries = (f"{name}=({low:.5g}, {high:.5g})" for name, (low, high) in zip(self.fits.names, self))
        return f"Intervals({', '.join(entries)})"

    @property
    def beta(self) -> tuple[float, float]:
        return self[get_single_coupling_name(self.fits.names)]

    @property
    def h(self) -> tuple[float, float]:
        return self[FIELD]


@dataclass(frozen=True)
class Profile:
    """The score statistic and objective along one parameter, with the other free parameters refitted at each value."""

    name: str
    values: Array
    statistic: Array
    """The signed score statistic. The 95% interval is where its absolute value is at most 1.96."""
    log_pseudolikelihood: Array
    """NaN where the other parameters have no estimate."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of ``fit``. A nonexistent value is NaN, and ``reason`` gives the cause.

    Attributes
    ----------
    exists : bool
        Whether the pseudolikelihood has a unique finite maximum.
    params, errors : pandas.Series
        The estimates and their sandwich standard errors, by name. A fixed parameter has its value, and no error.
        ``values`` and ``standard_errors`` are the same as arrays, in the order of ``names``.
    beta, h, se_beta, se_h : float
        The same, for the coupling and the field.
    at_bound : bool
        Whether the constraint ``bound`` on β is active.
    flippable : int
        The number of scored spins: those that are flippable and fully observed.
    reason : str
        Why there is no estimate, or no standard error; otherwise empty.
    at_fault : tuple of str
        The parameters that prevent an estimate from existing.
    scored, probabilities, residuals : ndarray
        For each spin of each sample, (N, n): whether it is scored; its fitted probability of being +1
        given the other spins; and the spin minus its fitted mean. The last two are NaN unless the spin is scored.
    """

    batch: Fits
    """The same estimate, as a batch of one."""
    observations: Observations
    _intervals_by_level: dict[float, Intervals] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.batch.design.model

    @property
    def names(self) -> tuple[str, ...]:
        return self.batch.names

    @property
    def free(self) -> tuple[str, ...]:
        """The names of the parameters that were estimated."""
        return tuple(name for name in self.names if self.batch.is_free(name))

    @property
    def fixed(self) -> dict[str, float]:
        return {name: value for name, value in zip(self.names, self.values.tolist()) if name not in self.free}

    @property
    def exists(self) -> bool:
        return bool(self.batch.exists[0])

    @property
    def at_bound(self) -> bool:
        return bool(self.batch.at_bound[0])

    @property
    def flippable(self) -> int:
        return int(self.batch.flippable[0])

    @property
    def values(self) -> Array:
        return np.asarray(self.batch.values[0])

    @property
    def standard_errors(self) -> Array:
        return np.asarray(self.batch.standard_errors[0])

    @property
    def beta(self) -> float:
        return float(self.batch.beta[0])

    @property
    def h(self) -> float:
        return float(self.batch.h[0])

    @property
    def se_beta(self) -> float:
        return float(self.batch.se_beta[0])

    @property
    def se_h(self) -> float:
        return float(self.batch.se_h[0])

    @property
    def params(self) -> pd.Series:
        return pd.Series(self.values, index=list(self.names), name="estimate", copy=True)

    @property
    def errors(self) -> pd.Series:
        return pd.Series(self.standard_errors, index=list(self.names), name="se", copy=True)

    @property
    def at_fault(self) -> tuple[str, ...]:
        return tuple(name for name, sign in zip(self.names, self.batch.solution.directions[0]) if sign)

    @property
    def is_undecided(self) -> bool:
        """Whether `exists` is false only because the linear program that decides existence failed."""
        return bool(self.batch.solution.statuses[0] == SolverStatus.UNDECIDED)

    @property
    def reason(self) -> str:
        outcome = SolverStatus(self.batch.solution.statuses[0])
        if outcome == SolverStatus.INTERIOR and np.isnan(self.standard_errors).all():
            return messages.INDEFINITE_COVARIANCE_REASON
        return messages.format_reason(outcome, self.names, self.batch.solution.directions[0], len(self.free))

    @property
    def scored(self) -> Array:
        return np.asarray(self.batch.design.regression.masked_spins != 0)

    @cached_property
    def _conditional_means(self) -> Array:
        theta = self.batch.design.regression.compute_theta(self.batch.values)
        return np.asarray(np.where(self.scored, np.tanh(theta), np.nan))

    @property
    def probabilities(self) -> Array:
        return np.asarray((1 + self._conditional_means) / 2)

    @property
    def residuals(self) -> Array:
        return np.asarray(self.observations.spins - self._conditional_means)

    def interval(self, level: float = 0.95) -> Intervals:
        """Return score intervals: for each parameter, the values that ``p_value`` does not reject.

        They assume that the spins follow the model. They exist even where the estimate does not, and on a dense graph,
        where the estimate is biased, they need not contain it.

        Parameters
        ----------
        level : float, default 0.95
            The nominal coverage probability.

        Returns
        -------
        Intervals
            ``.beta``, ``.h`` and ``["name"]`` each give (low, high).

        Examples
        --------
        >>> import mplecheck as mc
        >>> result = mc.fit(mc.Model(mc.families.ring(40)), [1] * 25 + [-1] * 15)
        >>> result.exists, np.round(result.interval().beta, 2).tolist()
        (False, [0.49, inf])
        """
        compute_critical_value(level)
        return self._intervals_by_level.setdefault(level, Intervals(self.batch, level))

    def p_value(self, name: str, value: float = 0.0) -> float:
        """Return the two-sided p-value of the score test of ``name = value``, refitting the other free parameters.

        Parameters
        ----------
        name : str
            One of ``names``.
        value : float, default 0

        Returns
        -------
        float
            1 if the sample cannot test the parameter.

        Examples
        --------
        >>> import mplecheck as mc
        >>> mc.fit(mc.Model(mc.families.ring(40)), [1] * 25 + [-1] * 15).p_value("beta") < 0.001
        True
        """
        return float(self.batch.p_value(name, value)[0])

    def profile(self, name: str, values: Sequence[float] | Array | None = None) -> Profile:
        """Return the score statistic and the log-pseudolikelihood along the parameter ``name``.

        Parameters
        ----------
        name : str
            One of ``names``.
        values : array_like, optional
            By default, a range somewhat wider than the 95% interval and the estimate.

        Returns
        -------
        Profile
        """
        grid = self._build_default_grid(name) if values is None else np.array(values, dtype=float, ndmin=1)
        inversion, regression = self.batch.build_inversion(name), self.batch.design.regression
        statistics, objective_values = np.empty(len(grid)), np.full(len(grid), np.nan)
        for index, value in enumerate(grid):
            test_result = inversion.test_values(value)
            statistics[index] = test_result.statistic[0]
            if not np.isnan(test_result.error[0]):
                objective_values[index] = regression.sum_by_group(
                    sum_log_conditionals(regression, test_result.null_values)
                )[0]
        return Profile(name, grid, statistics, objective_values)

    def _build_default_grid(self, name: str) -> Array:
        k = get_parameter_index(self.names, name)
        anchor_values = [value for value in (*self.interval()[name], self.values[k]) if math.isfinite(value)] or [0.0]
        # For an unbounded interval, extend the grid until the largest regressor has changed θ by one.
        is_bounded = all(map(math.isfinite, self.interval()[name])) and max(anchor_values) > min(anchor_values)
        margin = (
            (max(anchor_values) - min(anchor_values)) / 2 if is_bounded else 1 / self.batch.design.regression.scale[k]
        )
        return np.linspace(min(anchor_values) - margin, max(anchor_values) + margin, _PROFILE_POINT_COUNT)

    def test_terms(
        self, couplings: Sequence[sparse.csr_array] = (), covariates: Any = None, *, held: Sequence[str] = ()
    ) -> ScoreTest:
        """Run the score test that the added ``couplings`` and ``covariates`` are all zero. It needs no second fit.

        Parameters
        ----------
        couplings : sequence of csr_array
            Symmetric matrices with zero diagonals, in the model's order of spins. They are not validated.
        covariates : array_like, optional
            One column (n,) or several (n, q), in the same order. NaN counts as the column's mean.
        held : sequence of str
            Free parameters to treat as known at their estimates, so that they are not projected out.

        Returns
        -------
        ScoreTest
        """
        if not self.exists:
            raise InputError(f"terms can be tested only at an estimate, and none exists: {self.reason}")
        n, coupling_count = self.model.n, len(self.model.terms)
        columns = np.empty((n, 0)) if covariates is None else np.asarray(covariates, dtype=float).reshape(n, -1)
        design = self.batch.design.add_terms(couplings, columns)
        is_added = np.zeros(design.regression.parameter_count, dtype=bool)
        is_added[coupling_count : coupling_count + len(couplings)] = True
        is_added[len(self.names) + len(couplings) :] = True
        projected_mask = self.batch.constraints.free_mask.copy()
        projected_mask[[get_parameter_index(self.names, name) for name in held]] = False
        null_values, nuisance_mask = np.zeros((1, len(is_added))), np.zeros_like(is_added)
        null_values[0, ~is_added], nuisance_mask[~is_added] = self.values, projected_mask
        return ScoreTest.from_projection(
            ProjectedMoments.from_null_values(design, null_values, nuisance_mask, np.flatnonzero(is_added))
        )

    def to_rows(self, level: float = 0.95) -> Mapping[str, messages.ParameterRow]:
        """Return the rows of ``to_frame`` by parameter name, without importing pandas."""
        intervals, rows = self.interval(level), {}
        for name, value, error in zip(self.names, self.values.tolist(), self.standard_errors.tolist()):
            rows[name] = messages.ParameterRow(value, error, *intervals[name], self._p_values.get(name, math.nan))
        return rows

    @cached_property
    def _p_values(self) -> dict[str, float]:
        return {name: self.p_value(name) for name in self.free}

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return a DataFrame with one row for each parameter.

        Parameters
        ----------
        level : float, default 0.95
            The level of the intervals.

        Returns
        -------
        pandas.DataFrame
            The ``estimate``, its standard error ``se``, the ``low`` and ``high`` endpoints of its score interval, and
            the p-value ``p`` of the score test that it is zero.
        """
        return pd.DataFrame(list(self.to_rows(level).values()), index=list(self.names))

    def describe(self, level: float = 0.95) -> list[str]:
        """Return a description of the estimate, as a list of sentences."""
        sentences = [] if self.exists else [f"No estimate exists: {self.reason}."]
        for name, row in self.to_rows(level).items():
            is_free = name in self.free
            sentences.append(
                messages.format_parameter(name, row, level) if is_free else f"{name} = {row.estimate:.5g} (fixed)."
            )
        return [*filter(None, sentences), *self.list_notes(level)]

    def list_notes(self, level: float = 0.95) -> list[str]:
        """Return the caveats and assumptions of the estimate and of its intervals at ``level``."""
        notes = [self.reason] if self.exists and self.reason else []
        for name, row in self.to_rows(level).items():
            if row.estimate < row.low or row.estimate > row.high:
                notes.append(f"the estimate of {name} lies outside its interval, which allows for its bias here")
        if unobserved_count := np.count_nonzero(self.observations.spins == UNOBSERVED):
            notes.append(messages.format_missing_note(int(unobserved_count)))
        if np.isfinite(list(self.interval(level))).any():
            notes.append(messages.MODEL_ASSUMPTION_NOTE)
        return [f"Note: {note}." for note in notes]

    def __repr__(self) -> str:
        return "\n".join([f"Fit to {self.flippable:,} scored spins", *self.describe()])

    def _repr_html_(self) -> str:
        title = f"Fit to {self.flippable:,} scored spins, with 95% score intervals"
        sentences = [title if self.exists else f"No estimate exists: {self.reason}.", *self.list_notes(0.95)]
        heading, *notes = (f"<p>{html.escape(sentence)}</p>" for sentence in sentences)
        table = self.to_frame().to_html(float_format="{:.4g}".format, na_rep="")
        return "\n".join([heading, table, *notes])

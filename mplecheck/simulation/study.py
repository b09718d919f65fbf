"""Tabulate the performance of the MPLE on a family of instances."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Any, Literal, get_args

import numpy as np
lazy import pandas as pd

from mplecheck.errors import InputError
from mplecheck.model import COUPLING, FIELD, Seed, require_finite, require_positive_integer
from mplecheck.model.families import Disorder
from mplecheck.sampling import NotMixed
from mplecheck.simulation.experiment import DetailLevel, Experiment
from mplecheck.simulation.replicates import MonteCarloEstimate, Replicates
from mplecheck.simulation.sources import (
    FixedInstanceSource,
    ModelFamily,
    PlantedSource,
    RandomInstanceSource,
    SampleSource,
    is_random,
)

Instances = Literal["fixed", "random"]
_COLUMN_SUFFIXES = {COUPLING: "", FIELD: "_h"}
_METRIC_NAMES = ("bias", "rmse", "coverage", "width")
_MISSING_ESTIMATE = MonteCarloEstimate(math.nan, math.nan)


def study(
    family: ModelFamily,
    n: int | Iterable[int],
    beta: float | Iterable[float],
    h: float | Iterable[float] = 0.0,
    *,
    replicates: int = 1000,
    joint: bool = True,
    instances: Instances = "fixed",
    planted: Disorder | None = None,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Simulate how well one sample recovers β and h, at each combination of n, β and h.

    Parameters
    ----------
    family : callable
        ``family(n)``, or ``family(n, rng=...)`` if it is random, gives a Model or its couplings.
    n : int or iterable of int
        The numbers of spins.
    beta, h : float or iterable of float
        The true parameter values.
    replicates : int, default 1000
        The number of samples drawn and fitted for each row.
    joint : bool, default True
        Whether h is estimated. If not, it is fixed at its true value.
    instances : {"fixed", "random"}, default "fixed"
        Whether all replicates of a size share one instance, so that the results are conditional on it, or each
        replicate has its own, so that they average over the family.
    planted : {"signs", "gaussian"}, optional
        Plant new couplings for each replicate, on one graph. That is exact on any graph at any temperature.
    rng : int or numpy.random.Generator, default 0
        The seed.

    Returns
    -------
    pandas.DataFrame
        One row for each (n, β, h). ``exists`` is the fraction of replicates with an MPLE, and ``bias`` and ``rmse``
        describe β's among those. ``coverage`` and ``width`` are the coverage and the median width of β's 95% score
        interval, among all replicates. ``*_h`` are the same for h, and ``frozen`` is the fraction of spins that
        cannot flip. Each has its Monte Carlo error in ``*_mcse``.

        ``exact`` and ``method`` say how the row's spins were drawn: exactly where possible, and otherwise by chains
        that passed the convergence diagnostics. Where they failed, the results are NaN and ``note`` gives the reason.

    Examples
    --------
    >>> from mplecheck import families
    >>> table = study(families.ring, n=[100, 1000], beta=[0.3], replicates=200)
    >>> bool(table.rmse[1] < table.rmse[0] / 2), table.exact.tolist()
    (True, [True, True])
    """
    _validate_family(family, instances, planted)
    replicates = require_positive_integer("replicates", replicates)
    sizes = [require_positive_integer("n", size) for size in _to_list(n)]
    betas = [require_finite("beta", value) for value in _to_list(beta)]
    fields = [require_finite("h", value) for value in _to_list(h)]
    generator = np.random.default_rng(rng)
    instance_seed = int(generator.integers(2**63))

    rows = []
    for size, true_beta, true_h in product(sizes, betas, fields):
        source: SampleSource = FixedInstanceSource(family, size, instance_seed, allow_mcmc=True)
        if planted:
            source = PlantedSource(family, size, planted, instance_seed)
        elif instances == "random":
            source = RandomInstanceSource(family, size, allow_mcmc=True)
        true_parameters = {COUPLING: true_beta, FIELD: true_h}
        experiment = Experiment(
            source, true_parameters, fixed_names=() if joint else (FIELD,), detail=DetailLevel.WIDTHS
        )
        rows.append({"n": size, **true_parameters, **_compute_row(experiment, replicates, generator)})
    return pd.DataFrame(rows)


def _validate_family(family: ModelFamily, instances: Instances, planted: Disorder | None) -> None:
    if not callable(family):
        raise InputError(f"family must be a function of n, such as mc.families.ring, not a {type(family).__name__}")
    if instances not in get_args(Instances):
        raise InputError(f"instances must be 'fixed' or 'random', not {instances!r}")
    if instances == "random" and planted:
        raise InputError(f"planted={planted!r} already draws new couplings for each replicate; omit instances='random'")
    if instances == "random" and not is_random(family):
        raise InputError(
            f"instances='random' needs a family with a parameter called rng, but family={family!r} has none"
        )


def _to_list(value_or_values: Any) -> list[Any]:
    return list(value_or_values) if isinstance(value_or_values, Iterable) else [value_or_values]


def _compute_row(experiment: Experiment, replicate_count: int, rng: np.random.Generator) -> dict[str, Any]:
    metric_names = [
        name + _COLUMN_SUFFIXES[parameter] for parameter in experiment.estimated_names for name in _METRIC_NAMES
    ]
    metrics = dict.fromkeys(["exists", "frozen", *metric_names], _MISSING_ESTIMATE)
    try:
        results = experiment.run(replicate_count, rng)
        metrics |= _compute_metrics(results)
        note = ""
    except NotMixed as error:
        # Keeping only the instances that mixed would bias the row, so all of its metrics are NaN.
        results = Replicates(size=0, exact=False)
        note = f"the chains were not shown to mix: {error.mixing.doubt}" if error.mixing else str(error)

    row: dict[str, Any] = {"replicates": len(results)}
    for name, metric in metrics.items():
        row |= {name: metric.value, f"{name}_mcse": metric.mcse}
    return row | {"exact": results.exact, "method": ", ".join(results.methods), "note": note}


def _compute_metrics(results: Replicates) -> dict[str, MonteCarloEstimate]:
    metrics = {
        "exists": MonteCarloEstimate.from_mean(results.exists),
        "frozen": MonteCarloEstimate.from_mean(results.frozen),
    }
    for parameter, outcomes in results.outcomes.items():
        suffix = _COLUMN_SUFFIXES[parameter]
        # Treat a missing interval as unbounded.
        widths = np.where(np.isnan(outcomes.width), np.inf, outcomes.width)
        metrics[f"bias{suffix}"] = outcomes.bias
        metrics[f"rmse{suffix}"] = outcomes.rmse
        metrics[f"coverage{suffix}"] = MonteCarloEstimate.from_mean(outcomes.is_covered())
        metrics[f"width{suffix}"] = MonteCarloEstimate.from_median(widths)
    return metrics

"""The entry points of the estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.estimation.arguments import ParameterConstraints
from mplecheck.estimation.batch import Estimates, Fits
from mplecheck.estimation.design import RegressionDesign
from mplecheck.estimation.regression import RoundingBounds, SpinRegression
from mplecheck.estimation.result import Fit
from mplecheck.estimation.solver import estimate_parameters
from mplecheck.model import COUPLING, FIELD, Array, Model, require_model, require_positive_integer


def fit(
    model: Model,
    spins: Any,
    h: float | None = None,
    bound: float | None = None,
    *,
    fixed: Mapping[str, float] | None = None,
    counts: Any = None,
) -> Fit:
    """Compute the maximum pseudolikelihood estimate (MPLE) of a model's parameters, with score intervals.

    Given the other spins, the log-odds that spin i is +1 are 2·(Σ_k β_k·(J_k s)_i + h + x_iᵀγ). The MPLE is that
    logistic regression over the *scored* spins: those that the formula lets flip, and whose own value, neighbors,
    clause neighbors and covariates are all observed. The values are NaN unless the estimate exists.

    Parameters
    ----------
    model : Model
        The couplings, and any formula and covariates.
    spins : array_like
        One sample of shape (n,), or independent samples (N, n), which are pooled. Values are ±1, 0/1 or booleans.
        NaN is unobserved, and being unobserved is assumed to be independent of the spins, given the covariates.
    h : float, optional
        Fix the field at this value, as the truncated paper does at 0. The same as ``fixed={"h": h}``.
    bound : float, optional
        Constrain β to [−bound, bound].
    fixed : mapping, optional
        Values at which to fix any of ``model.parameters``, by name.
    counts : array_like, optional
        The multiplicity of each sample.

    Returns
    -------
    Fit
        If no estimate exists, its values are NaN and its ``reason`` names the cause.

    Examples
    --------
    >>> from mplecheck import families
    >>> result = fit(Model(families.ring(12)), [1, 1, 1, 1, -1, 1, 1, 1, -1, -1, -1, 1])
    >>> round(result.beta, 6), round(result.h, 6)
    (0.352358, 0.165603)
    >>> low, high = result.interval(0.95).beta
    >>> low < 0 < high
    True
    """
    observations = require_model(model, "fit").observe(spins, counts)
    constraints = ParameterConstraints.from_arguments(model.parameters, h, bound, fixed)
    rows = observations.spins
    return Fit(_fit_groups(model, rows, observations.counts, constraints, len(rows)), observations)


def fit_each(
    model: Model,
    spins: Any,
    h: float | None = None,
    bound: float | None = None,
    *,
    fixed: Mapping[str, float] | None = None,
    samples: int = 1,
) -> Fits:
    """Compute the MPLE of each sample separately, far faster than a loop over ``fit``.

    Parameters
    ----------
    model, spins, h, bound, fixed
        As for ``fit``. Counts are ignored: each row is one sample.
    samples : int, default 1
        Pool this many consecutive rows in each estimate.

    Returns
    -------
    Fits
        Arrays with one entry for each estimate.

    Examples
    --------
    >>> from mplecheck import families
    >>> rows = [[1, 1, 1, 1, -1, 1, 1, 1, -1, -1, -1, 1], [1, -1] * 6]
    >>> fits = fit_each(Model(families.ring(12)), rows)
    >>> fits.exists.tolist(), fits.beta.round(3).tolist()
    ([True, False], [0.352, nan])
    >>> fits.covers("beta", 0.0).tolist()
    [True, False]
    """
    rows = require_model(model, "fit_each").observe(spins).spins
    constraints = ParameterConstraints.from_arguments(model.parameters, h, bound, fixed)
    if len(rows) % require_positive_integer("samples", samples):
        raise InputError(f"spins has {len(rows):,} rows, which cannot be split into groups of samples={samples}")
    return _fit_groups(model, rows, None, constraints, int(samples))


def _fit_groups(
    model: Model, rows: Array, counts: Array | None, constraints: ParameterConstraints, group_size: int
) -> Fits:
    design = RegressionDesign.from_samples(model, rows, counts, group_size=group_size)
    solution = estimate_parameters(
        design.regression, constraints.fixed_values, constraints.free_mask, constraints.bound
    )
    return Fits(model.parameters, solution, design, constraints)


def fit_fields(
    spins: Array,
    fields: Array,
    h: float | None = None,
    bound: float | None = None,
    *,
    scored_mask: Array | None = None,
    is_pooled: bool = False,
    tie_tolerance: float = 0.0,
) -> Estimates:
    """Compute the MPLE of (β, h) from (N, n) ``spins`` and ``fields`` m = Js, with no model and no standard errors.

    Only the spins in ``scored_mask`` contribute, and fields within ``tie_tolerance`` of each other are treated as
    equal. The arrays are not validated.
    """
    names = (COUPLING, FIELD)
    constraints = ParameterConstraints.from_arguments(names, h, bound, None)
    masked_spins = np.ascontiguousarray(spins if scored_mask is None else spins * scored_mask, dtype=np.int8)
    columns = np.ones((len(names), *masked_spins.shape))
    columns[0] = fields
    regression = SpinRegression.from_raw_columns(
        columns,
        masked_spins,
        counts=np.ones(len(masked_spins)),
        group_size=len(masked_spins) if is_pooled else 1,
        intercept_index=names.index(FIELD),
        rounding=RoundingBounds((), np.array([tie_tolerance])),
    )
    return Estimates(
        names, estimate_parameters(regression, constraints.fixed_values, constraints.free_mask, constraints.bound)
    )

"""Masks of the spins that contribute to the pseudolikelihood."""

from typing import Any

import numpy as np

from mplecheck.model import UNOBSERVED, Array, Model, can_flip, require_model


def flippable(model: Model, spins: Any) -> Array:
    """Return whether the sample still satisfies the formula with each spin flipped: the truncated paper's e_i.

    Parameters
    ----------
    model : Model
    spins : array_like
        One sample (n,) or several (N, n), with no spin unobserved.

    Returns
    -------
    ndarray of bool
        (n,) for one sample, and (N, n) for several.

    Examples
    --------
    >>> flippable(Model(np.zeros((3, 3)), [[1, 2]]), [1, -1, 1]).tolist()
    [False, True, True]
    """
    rows = require_model(model, "flippable").to_spin_array(spins)
    return match_sample_axis(spins, rows, can_flip(model, rows))


def match_sample_axis(spins: Any, rows: Array, sample_values: Array) -> Array:
    """Drop the sample axis of ``sample_values``, unless the user's ``spins`` has one."""
    has_sample_axis = len(rows) > 1 or np.shape(spins) == rows.shape
    return sample_values if has_sample_axis else np.asarray(sample_values[0])


def compute_scored_mask(model: Model, rows: Array) -> Array:
    """Return the mask of flippable, fully observed spins in int8 ``rows``. Raise if a row violates a clause."""
    return np.asarray(can_flip(model, rows) & compute_observed_mask(model, rows))


def compute_observed_mask(model: Model, rows: Array) -> Array:
    """Return an (N, n) mask: whether a spin's value, covariates, neighbors and clause neighbors are all observed."""
    observed_mask: Array = rows != UNOBSERVED
    if not observed_mask.all():
        missing_indicators = (~observed_mask).T.astype(np.float32)
        observed_mask &= (model.network.couplings.astype(bool) @ missing_indicators).T == 0
        if len(model.formula):
            incidence = model.incidence.astype(bool)
            observed_mask &= (incidence.T @ (incidence @ missing_indicators)).T == 0
    if model.covariate_names:
        missing_covariates = np.isnan(model.covariates)
        if missing_covariates.any():
            observed_mask &= ~missing_covariates.any(axis=1)
    return observed_mask

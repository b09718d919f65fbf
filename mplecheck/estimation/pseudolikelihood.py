"""The log-pseudolikelihood L and its derivatives at given parameters, summed over the scored spins.

With θ_i = z_iᵀ·params and z_i = (J_1 s, …, J_K s, 1, x)_i, spin i is +1 given the rest with probability e^θ / 2cosh θ.
The truncated paper's φ is −L at h = 0.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mplecheck.estimation.arguments import to_parameter_vector
from mplecheck.estimation.design import RegressionDesign
from mplecheck.estimation.regression import SpinRegression
from mplecheck.estimation.sandwich import ScoreMoments, compute_standardized_moments
from mplecheck.estimation.sites import match_sample_axis
from mplecheck.model import Array, Model, require_model

Parameters = float | Mapping[str, float]


def sech2(theta: Any) -> Array:
    decay = np.exp(-2 * np.abs(theta))
    return np.asarray(4 * decay / (1 + decay) ** 2)


def sum_log_conditionals(regression: SpinRegression, values: Array) -> Array:
    """Return L for each sample, at its group's row of ``values``."""
    terms = -np.logaddexp(0, -2 * regression.masked_spins * regression.compute_theta(values))
    return np.asarray(terms.sum(axis=1, where=regression.masked_spins != 0))


def _build_design(
    function_name: str, model: Model, spins: Any, beta: Parameters, h: float | None
) -> tuple[RegressionDesign, Array]:
    """Return a design with one group for each sample, and the parameter vector repeated for each group."""
    observations = require_model(model, function_name).observe(spins)
    values = to_parameter_vector(model, beta, h)
    design = RegressionDesign.from_samples(model, observations.spins, None, group_size=1)
    return design, values[None].repeat(len(design.spins), axis=0)


def _compute_unscaled_moments(design: RegressionDesign, values: Array, *, with_variance: bool) -> ScoreMoments:
    regression = design.regression.uncentered
    standardized, _ = compute_standardized_moments(
        design, regression, regression.to_points(values), with_variance=with_variance
    )
    scale_products = np.outer(regression.scale, regression.scale)
    return ScoreMoments(
        standardized.score * regression.scale,
        standardized.hessian * scale_products,
        standardized.variance * scale_products,
    )


def log_pseudolikelihood(model: Model, spins: Any, beta: Parameters, h: float | None = None) -> Array:
    """Return L = Σ (s_i θ_i − log 2cosh θ_i): (4) of the spin-glass paper, and −φ in (2.1) of the truncated paper.

    Parameters
    ----------
    model : Model
    spins : array_like
        One sample (n,), or several (N, n).
    beta : float or mapping
        β, or all of the model's parameters by name.
    h : float, default 0
        The field, unless ``beta`` is a mapping.

    Returns
    -------
    ndarray
        One value, or one for each sample.

    Examples
    --------
    >>> round(float(log_pseudolikelihood(Model([[0, 1], [1, 0]]), [1, 1], 0.0)), 4)
    -1.3863
    """
    design, values = _build_design("log_pseudolikelihood", model, spins, beta, h)
    return match_sample_axis(spins, design.spins, sum_log_conditionals(design.regression, values))


def score(model: Model, spins: Any, beta: Parameters, h: float | None = None) -> Array:
    """Return U = ∇L = Σ z_i (s_i − tanh θ_i): the spin-glass paper's (S, Q). The truncated paper's φ₁ is −S.

    Parameters
    ----------
    model, spins, beta, h
        As for ``log_pseudolikelihood``.

    Returns
    -------
    ndarray
        (p,) in the order of ``model.parameters``, or (N, p) for several samples.

    Examples
    --------
    >>> score(Model([[0, 1], [1, 0]]), [1, 1], 0.0).tolist()
    [2.0, 2.0]
    """
    design, values = _build_design("score", model, spins, beta, h)
    return match_sample_axis(spins, design.spins, _compute_unscaled_moments(design, values, with_variance=False).score)


def hessian(model: Model, spins: Any, beta: Parameters, h: float | None = None) -> Array:
    """Return H = −∇²L = Σ sech²θ_i z_i z_iᵀ. As in both papers it is positive semidefinite; H[0, 0] is φ₂.

    Parameters
    ----------
    model, spins, beta, h
        As for ``log_pseudolikelihood``.

    Returns
    -------
    ndarray
        (p, p) in the order of ``model.parameters``, or (N, p, p) for several samples.

    Examples
    --------
    >>> hessian(Model([[0, 1], [1, 0]]), [1, -1], 0.0).tolist()
    [[2.0, 0.0], [0.0, 2.0]]
    """
    design, values = _build_design("hessian", model, spins, beta, h)
    return match_sample_axis(
        spins, design.spins, _compute_unscaled_moments(design, values, with_variance=False).hessian
    )


def compute_moments(model: Model, spins: Any, beta: Parameters, h: float | None = None) -> ScoreMoments:
    """Return the score, H and V of each sample, always with a sample axis. The arguments are those of ``score``."""
    return _compute_unscaled_moments(*_build_design("compute_moments", model, spins, beta, h), with_variance=True)


def compute_score_variance(model: Model, spins: Any, beta: Parameters, h: float | None = None) -> Array:
    """Return V for each sample, (N, p, p): unbiased for the covariance of the score, but possibly indefinite."""
    return compute_moments(model, spins, beta, h).variance

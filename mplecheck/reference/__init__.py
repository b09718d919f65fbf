"""The minimal reference implementation: the papers' definitions in plain NumPy and SciPy, to be read beside them.

It is slow, validates nothing and shares no code with the rest of the package. Small exact claims evaluate it, and the
``reference.implementation`` claims compare the optimized estimator, ``mplecheck.fit``, with it.

Spins are arrays of shape (n,) or (N, n) that hold +1, −1, or 0 where a spin is unobserved. Parameters are one vector:
a β for each coupling matrix, then h, then a slope for each covariate.
"""

from mplecheck.reference.estimator import mple, mple_exists, score_statistic
from mplecheck.reference.laws import Family, flippable, flipped, law, satisfies
from mplecheck.reference.pseudolikelihood import (
    hessian,
    log_pseudolikelihood,
    regressors,
    score,
    score_variance,
    scored,
)

__all__ = [
    "Family",
    "flippable",
    "flipped",
    "hessian",
    "law",
    "log_pseudolikelihood",
    "mple",
    "mple_exists",
    "regressors",
    "satisfies",
    "score",
    "score_statistic",
    "score_variance",
    "scored",
]

"""The optimized estimator, for any number of parameters. It must agree with ``mplecheck.reference``."""

from mplecheck.estimation.batch import Estimates, Fits
from mplecheck.estimation.descent import DescentResult, run_projected_descent
from mplecheck.estimation.fitting import fit, fit_each, fit_fields
from mplecheck.estimation.pseudolikelihood import (
    compute_moments,
    compute_score_variance,
    hessian,
    log_pseudolikelihood,
    score,
)
from mplecheck.estimation.result import Fit, Intervals, Profile
from mplecheck.estimation.sandwich import ScoreMoments
from mplecheck.estimation.score_tests import ScoreTest
from mplecheck.estimation.sites import compute_scored_mask, flippable

__all__ = [
    "DescentResult",
    "Estimates",
    "Fit",
    "Fits",
    "Intervals",
    "Profile",
    "ScoreMoments",
    "ScoreTest",
    "compute_moments",
    "compute_score_variance",
    "compute_scored_mask",
    "fit",
    "fit_each",
    "fit_fields",
    "flippable",
    "hessian",
    "log_pseudolikelihood",
    "run_projected_descent",
    "score",
]

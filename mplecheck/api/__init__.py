"""The Python API: each function runs a set of checks and returns a Report."""

from mplecheck.api.auditing import audit
from mplecheck.api.checking import check_estimator, check_learner, check_sampler, check_samples, check_solver, run

__all__ = ["audit", "check_estimator", "check_learner", "check_sampler", "check_samples", "check_solver", "run"]

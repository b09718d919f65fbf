"""Validation and property tests for maximum pseudolikelihood estimation in Ising models.

The public names load on first use, so that the pytest plugin and ``mplecheck --help`` import no NumPy.
"""

lazy from mplecheck import stats, strategies
lazy from mplecheck.api import audit, check_estimator, check_learner, check_sampler, check_samples, check_solver, run
lazy from mplecheck.auditing.fit_tests.terms import widen
lazy from mplecheck.checks import Report, Result, at_least, at_most, between, equal, load_report, premise
lazy from mplecheck.claims import Case, Claim, cases, claim
lazy from mplecheck.conformance import declare
lazy from mplecheck.errors import InputError, InputNotice
lazy from mplecheck.estimation import (
    Fit,
    Fits,
    Intervals,
    Profile,
    ScoreTest,
    fit,
    fit_each,
    flippable,
    hessian,
    log_pseudolikelihood,
    score,
)
lazy from mplecheck.exact import Gibbs, gibbs
lazy from mplecheck.learning import Learned, learn
lazy from mplecheck.model import Formula, Law, Model, Observations, families
lazy from mplecheck.pytest_plugin.parametrization import parametrize_with_checks
lazy from mplecheck.readers import read_model, read_sample
lazy from mplecheck.sampling import Draws, Mixing, NotMixed, plant, sample
lazy from mplecheck.simulation import Simulation, study

__version__ = "0.2.0"
__all__ = [
    "Case",
    "Claim",
    "Draws",
    "Fit",
    "Fits",
    "Formula",
    "Gibbs",
    "InputError",
    "InputNotice",
    "Intervals",
    "Law",
    "Learned",
    "Mixing",
    "Model",
    "NotMixed",
    "Observations",
    "Profile",
    "Report",
    "Result",
    "ScoreTest",
    "Simulation",
    "at_least",
    "at_most",
    "audit",
    "between",
    "cases",
    "check_estimator",
    "check_learner",
    "check_sampler",
    "check_samples",
    "check_solver",
    "claim",
    "declare",
    "equal",
    "families",
    "fit",
    "fit_each",
    "flippable",
    "gibbs",
    "hessian",
    "learn",
    "load_report",
    "log_pseudolikelihood",
    "parametrize_with_checks",
    "plant",
    "premise",
    "read_model",
    "read_sample",
    "run",
    "sample",
    "score",
    "stats",
    "strategies",
    "study",
    "widen",
]

"""Exact Gibbs measures: enumeration, variable elimination, solution enumeration and closed forms."""

from mplecheck.exact.engines import METHODS
from mplecheck.exact.gibbs import Gibbs, gibbs, solve_law
from mplecheck.exact.limits import UNSATISFIABLE_MESSAGE, IntractableError, check_law, check_resolution, check_size

__all__ = [
    "METHODS",
    "UNSATISFIABLE_MESSAGE",
    "Gibbs",
    "IntractableError",
    "check_law",
    "check_resolution",
    "check_size",
    "gibbs",
    "solve_law",
]

"""Checks of a solver, ``solver(J, beta, h[, clauses])``, which returns log Z or the mean of each spin."""

from mplecheck.conformance.subject import Subject
from mplecheck.conformance.subjects.solver.adapter import ADAPTER
from mplecheck.conformance.subjects.solver.specs import build_answers, build_specs, run_calibration_calls

SUBJECT = Subject("solver", ADAPTER, build_specs, run_calibration_calls, build_answers)

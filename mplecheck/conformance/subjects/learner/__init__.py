"""Checks of a learner, ``learner(spins[, clauses])``, which estimates every coupling and every field."""

from mplecheck.conformance.subject import Subject
from mplecheck.conformance.subjects.learner.adapter import ADAPTER
from mplecheck.conformance.subjects.learner.specs import build_answers, build_specs, run_calibration_calls

SUBJECT = Subject("learner", ADAPTER, build_specs, run_calibration_calls, build_answers)

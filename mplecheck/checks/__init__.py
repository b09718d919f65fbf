"""The types that all jobs share: running a Check produces a Result, and a Report collects the Results."""

from mplecheck.checks.baseline import Baseline, Difference
from mplecheck.checks.check import PROFILES, Batch, Check, Checkpoint, Settings
from mplecheck.checks.evidence import (
    ApproximateEvidence,
    Comparison,
    EventCount,
    Evidence,
    VerdictEvidence,
    Witness,
    at_least,
    at_most,
    between,
    build_skip_verdict,
    build_statistical_verdict,
    compute_verdict,
    equal,
    premise,
)
from mplecheck.checks.overview import Answer, Axis, Fault, Overview
from mplecheck.checks.records import CheckMetadata, CheckOutcome, Map, Result, Series, to_json_value
from mplecheck.checks.report import Report, WitnessFile, load_report, load_witness

__all__ = [
    "PROFILES",
    "Answer",
    "ApproximateEvidence",
    "Axis",
    "Baseline",
    "Batch",
    "Check",
    "CheckMetadata",
    "CheckOutcome",
    "Checkpoint",
    "Comparison",
    "Difference",
    "EventCount",
    "Evidence",
    "Fault",
    "Map",
    "Overview",
    "Report",
    "Result",
    "Series",
    "Settings",
    "VerdictEvidence",
    "Witness",
    "WitnessFile",
    "at_least",
    "at_most",
    "between",
    "build_skip_verdict",
    "build_statistical_verdict",
    "compute_verdict",
    "equal",
    "load_report",
    "load_witness",
    "premise",
    "to_json_value",
]

"""The strength of a statement that holds."""

import numpy as np
import pytest

import mplecheck as mc
from mplecheck.checks import Map, VerdictEvidence, compute_verdict, premise
from mplecheck.checks.evidence import ApproximateEvidence, EventCount
from mplecheck.checks.strength import TIGHTNESS_FACTOR_LABEL, compute_verdict_and_strength
from mplecheck.stats import Interval, proportion

ALPHA = 0.01


def estimate_proportion(success_count, trial_count=10_000):
    return proportion(success_count, ALPHA, trial_count)


@pytest.mark.parametrize(
    ("evidence", "strength"),
    [
        (mc.equal("x", [0, 2], [0, 2]), "identity"),
        (mc.at_most("x", 0.51, 1), "sharp"),
        (mc.at_most("x", 0.5, 1), "loose"),
        (mc.at_most("x", [0.1, 0, 6], [1, 0, 10]), "sharp"),
        (mc.at_least("x", 1.9, 1), "sharp"),
        (mc.at_least("x", 2.1, 1), "loose"),
        (mc.at_most("x", -0.5, -0.4), "sharp"),
        (mc.at_most("x", -0.9, -0.4), "loose"),
        (mc.at_least("x", -0.9, -1), "sharp"),
        (mc.at_most("x", -1, 1), "loose"),
        (mc.between("x", 1.1, 1, 100), "sharp"),
        (mc.between("x", 10, 1, 100), "loose"),
        (mc.at_most("x", 0, 1), "empty"),
        (mc.at_most("x", [0, 0], [0, 0]), "empty"),
        (mc.at_most("x", 5, np.inf), "empty"),
        (mc.at_least("x", [0, 1], 0), "sharp"),
        (mc.at_least("x", [1, 2], 0), "loose"),
        # Half the bound is refuted only if the whole interval lies beyond it.
        (mc.at_most("x", Interval(0.7, 0.6, 0.8, ALPHA, 9), 1), "sharp"),
        (mc.at_most("x", Interval(0.7, 0.4, 0.8, ALPHA, 9), 1), "loose"),
        (mc.at_most("p", estimate_proportion(0), 0.1), "empty"),
        (mc.at_least("p", estimate_proportion(10_000), 0.9), "empty"),
        (mc.at_least("p", estimate_proportion(9900), 0.9), "loose"),
        (mc.at_least("p", estimate_proportion(9300), 0.9), "sharp"),
        (mc.at_least("p", estimate_proportion(4000), 0.1), "loose"),
        (mc.between("p", estimate_proportion(9500), 0.93, 0.97), "sharp"),
        ([mc.equal("y", 1, 1), mc.at_most("x", 0, 1)], "empty"),
        ([premise(mc.at_most("y", 1, 1)), mc.at_most("x", 0.1, 1)], "loose"),
        ([mc.at_most("x", 1, 1), EventCount("a frozen spin", 0)], "empty"),
        ([mc.at_most("x", 1, 1), EventCount("a frozen spin", 0), EventCount("a frozen spin", 2)], "sharp"),
        (VerdictEvidence("holds", "Trust me."), "empty"),
        (mc.at_most("x", 2, 1), None),
    ],
)
def test_evidence_has_expected_strength(evidence, strength):
    outcome = compute_verdict_and_strength(evidence, ALPHA)
    assert outcome.strength == strength
    assert bool(outcome.strength_detail) == bool(strength)


def test_loose_bound_reports_factor():
    assert compute_verdict_and_strength(mc.at_most("x", [1, 2], 50)).figures[TIGHTNESS_FACTOR_LABEL] == pytest.approx(
        25
    )
    assert (
        "factor of 10."
        in compute_verdict_and_strength(mc.at_least("p", estimate_proportion(9900), 0.9), ALPHA).strength_detail
    )


def test_strength_detail_reports_sharp_and_empty_bounds():
    outcome = compute_verdict_and_strength([mc.at_most("tail", 0, 0.1), mc.at_most("mean", 1, 1)])
    assert outcome.strength == "sharp"
    assert outcome.strength_detail == "The bound on “mean” is attained. What “tail” bounds never occurred."


@pytest.mark.parametrize(
    ("value", "failure_reason", "verdict"),
    [(0, "", "holds"), (2, "", "inconclusive"), (0, "Not mixed.", "inconclusive")],
)
def test_approximate_evidence_holds_only_without_failure_reason(value, failure_reason, verdict):
    outcome = compute_verdict([mc.at_most("x", value, 1), ApproximateEvidence(failure_reason)])
    assert (outcome.verdict, outcome.evidence) == (verdict, "approximate")
    assert failure_reason in outcome.summary


def test_outcome_includes_maps():
    spin_map = Map(title="Spins", scale="spins", x=[0], y=[0], values=[1])
    assert compute_verdict([spin_map, mc.equal("x", 1, 1)]).maps == [spin_map]

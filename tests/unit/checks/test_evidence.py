import numpy as np
import pytest

import mplecheck as mc
from mplecheck.checks import Report, Result, compute_verdict, premise
from mplecheck.stats import Interval


def build_interval(low, high, alpha=0.01):
    return Interval((low + high) / 2, low, high, alpha, 100)


@pytest.mark.parametrize(
    ("comparison", "verdict"),
    [
        (mc.at_most("x", 1 + 1e-12, 1), "holds"),
        (mc.at_most("x", 1 + 1e-6, 1), "refuted"),
        (mc.at_most("x", [1e9, 2e-6], [1e9, 1e-6]), "refuted"),
        (mc.at_most("x", [1e12 + 1, 3], [1e12, 2]), "refuted"),
        (mc.at_most("x", np.inf, 1), "refuted"),
        (mc.at_most("x", [1, np.inf], np.inf), "holds"),
        (mc.at_least("x", [0, -np.inf], 0), "refuted"),
        (mc.equal("x", [1, 2], [1, 2.001]), "refuted"),
        (mc.at_most("x", build_interval(0, 1), 1), "holds"),
        (mc.at_most("x", build_interval(0, 2), 1.5), "inconclusive"),
        (mc.at_most("x", build_interval(2, 3), 1), "refuted"),
        (mc.between("x", build_interval(0.94, 0.98), 0.93, 0.97), "inconclusive"),
    ],
)
def test_comparison_has_expected_verdict(comparison, verdict):
    assert compute_verdict(comparison, 0.01).verdict == verdict


@pytest.mark.parametrize("operands", [([1, np.nan], 2), (1, [2, np.nan]), ([], 1)])
def test_nan_or_empty_operand_raises(operands):
    with pytest.raises(ValueError, match=r"NaN|nothing"):
        mc.at_most("x", *operands)


def test_missing_comparison_or_failed_premise_is_inconclusive():
    assert compute_verdict([{"figure": 1}]).verdict == "inconclusive"
    assert compute_verdict([premise(mc.at_most("p", 2, 1)), mc.at_most("x", 2, 1)]).verdict == "inconclusive"


def test_boolean_evidence_raises_type_error():
    with pytest.raises(TypeError, match="comparisons"):
        compute_verdict(True)


def test_intervals_exceeding_alpha_raise():
    with pytest.raises(ValueError, match="error budget"):
        compute_verdict([mc.at_most("x", build_interval(0, 1), 2), mc.at_most("x", build_interval(0, 1), 2)], 0.01)


def test_margin_is_relative_and_skips_zero_against_zero():
    assert compute_verdict(mc.at_most("x", [0, 3, 1], [0, 4, 4])).margin == 0.25
    assert compute_verdict(mc.at_least("x", 1, 4)).margin == -0.75


@pytest.mark.parametrize(
    ("verdict_pairs", "expected_status"),
    [
        (
            [
                ("holds", "holds"),
                ("refuted", "refuted"),
                ("not-applicable", "holds"),
                ("inconclusive", None),
                ("refuted", None),
            ],
            0,
        ),
        ([("holds", "refuted")], 1),
        ([("vacuous", "holds"), ("error", "holds")], 1),
        ([("holds", "holds"), ("inconclusive", "holds")], 3),
        ([("holds", "holds"), ("error", None)], 3),
        ([("not-applicable", "holds")], 3),
        ([], 3),
    ],
)
def test_report_exit_code_follows_verdicts(verdict_pairs, expected_status):
    report = Report(
        seed=0, results=[Result(id="x", verdict=verdict, expected=expected) for verdict, expected in verdict_pairs]
    )
    assert (report.exit_code, report.passed) == (expected_status, expected_status == 0)

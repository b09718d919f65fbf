"""Verdicts, exit statuses and baseline comparison, tested on constructed records."""

import json
import math
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from mplecheck import InputError
from mplecheck.checks import (
    ApproximateEvidence,
    Baseline,
    Check,
    CheckMetadata,
    CheckOutcome,
    Difference,
    EventCount,
    Report,
    Result,
    Series,
    Settings,
    VerdictEvidence,
    Witness,
    WitnessFile,
    at_least,
    at_most,
    between,
    build_skip_verdict,
    build_statistical_verdict,
    compute_verdict,
    equal,
    load_report,
    load_witness,
    premise,
    to_json_value,
)
from mplecheck.checks.deadline import BatchTimeout, enforce_timeout
from mplecheck.checks.strength import TIGHTNESS_FACTOR_LABEL, compute_verdict_and_strength
from mplecheck.runner.baseline import compare_with_baseline, require_comparable
from mplecheck.runner.known_failures import mark_known_failure, match_known_failures
from mplecheck.stats import Interval

INF = math.inf


def build_interval(low, high, alpha=0.01, size=10, **fields):
    return Interval((low + high) / 2, low, high, alpha, size, **fields)


@pytest.mark.parametrize(
    ("build_comparison", "verdict", "bound", "margin"),
    [
        (lambda: at_most("x", 1, 4), "holds", 4, 0.75),
        (lambda: at_most("x", 4, 1), "refuted", 1, -0.75),
        (lambda: at_least("x", -4, -1), "refuted", -1, -0.75),
        (lambda: at_least("x", INF, 1), "holds", 1, 1),
        (lambda: at_most("x", -INF, 1), "holds", 1, 1),
        (lambda: at_most("x", INF, 1), "refuted", 1, -1),
        (lambda: at_most("x", INF, INF), "holds", INF, 0),
        (lambda: between("x", 5, 4, 10), "holds", 4, 0.2),
        (lambda: between("x", 8, 4, 10), "holds", 10, 0.2),
        (lambda: at_most("x", 0, 0), "holds", 0, INF),
        (lambda: at_most("x", 0, 0, tolerance=0), "holds", 0, INF),
        (lambda: equal("x", 0, 0), "holds", 0, 0),
        (lambda: at_most("x", 1000 + 0.9e-6, 1000), "holds", 1000, 0),
        (lambda: at_least("x", 1000 - 0.9e-6, 1000), "holds", 1000, 0),
        (lambda: at_most("x", 1000 + 2e-6, 1000), "refuted", 1000, -2e-9),
        (lambda: at_most("x", 1e-11, 0), "refuted", 0, -1),
        (lambda: at_least("x", -1e-11, 0), "refuted", 0, -1),
        (lambda: between("x", 1e-11, -1, 0), "refuted", 0, -1),
        (lambda: equal("x", 1e-11, 0), "holds", 0, 0),
        (lambda: equal("x", 1e-9, 0), "refuted", 0, -1),
        (lambda: equal("x", 2.1, 2, tolerance=0.2), "holds", 2, 0),
        (lambda: at_most("x", 2.1, 2, tolerance=0.2), "holds", 2, 0),
        (lambda: at_least("x", 1.9, 2, tolerance=0.2), "holds", 2, 0),
        (lambda: between("x", build_interval(1, 3), 1, 3), "holds", 3, 1 / 3),
        (lambda: at_most("x", build_interval(1, 3), 1), "inconclusive", 1, -0.5),
        (lambda: at_least("x", build_interval(1, 3), 3), "inconclusive", 3, -1 / 3),
        (lambda: at_least("x", build_interval(1, 3), 4), "refuted", 4, -0.5),
        # Of an array, the worst element is kept.
        (lambda: at_most("x", [0, 90, 1], [0, 100, 2]), "holds", 100, 0.1),
        (lambda: at_least("x", [0, 2, 100], [0, 1, 90]), "holds", 90, 0.1),
        (lambda: at_least("x", [5, -1, 9], [1, 0, 1]), "refuted", 0, -1),
        (lambda: at_least("x", [9, -5], [1, -4]), "refuted", -4, -0.2),
        (lambda: at_most("x", [1, 200, 4], [1, 100, 1]), "refuted", 1, -0.75),
        (lambda: at_most("x", [0.01, 100], [0, 99], tolerance=0.1), "refuted", 99, -0.01),
        (lambda: at_most("x", [0.09, 100], [0, 99], tolerance=0.1), "refuted", 99, -0.01),
        (lambda: at_most("x", [0, 0], [0, 1]), "holds", 1, 1),
        (lambda: at_most("x", [INF, 3, 1], [INF, 2, INF]), "refuted", 2, -1 / 3),
        (lambda: at_most("x", [1, INF], 2), "refuted", 2, -1),
    ],
)
def test_comparison_has_expected_verdict_bound_and_margin(build_comparison, verdict, bound, margin):
    comparison = build_comparison()
    assert (comparison.verdict, comparison.bound, comparison.label) == (verdict, bound, "x")
    assert comparison.margin == approx(margin, rel=1e-6, abs=0)


@pytest.mark.parametrize("value", [[], math.nan, [1, math.nan], Interval(1, math.nan, 2, 0.1, 1)])
def test_empty_or_nan_value_raises(value):
    with pytest.raises(ValueError, match=r"nothing to compare|NaN cannot"):
        compute_verdict(at_most("x", value, 5), 0.1)


def test_most_severe_verdict_is_selected():
    severity_order = ["refuted", "error", "inconclusive", "vacuous", "holds", "not-applicable"]
    for index, verdict in enumerate(severity_order):
        outcome = compute_verdict(
            [VerdictEvidence(other, other, f"cause of {other}") for other in reversed(severity_order[index:])]
        )
        assert (outcome.verdict, outcome.summary, outcome.diagnosis) == (verdict, verdict, f"cause of {verdict}")
    assert compute_verdict([VerdictEvidence("holds", ""), at_most("x", 2, 1), at_most("y", 0, 1)]).verdict == "refuted"
    assert compute_verdict([VerdictEvidence("refuted", ""), at_most("x", 0, 1)]).verdict == "refuted"
    assert compute_verdict([at_most("x", 1, 4), at_most("y", 1, 2)]).margin == 0.5
    assert compute_verdict([equal("x", 1, 1), at_most("y", 1, 2)]).margin == 0.5
    assert compute_verdict([equal("x", 9, 1), at_most("y", 2, 1)]).margin == approx(-8 / 9)
    assert math.isnan(compute_verdict(at_most("x", 0, 0)).margin)
    assert [compute_verdict(evidence).verdict for evidence in (None, [], "words", {"x": 1})] == ["inconclusive"] * 4
    assert compute_verdict(build_skip_verdict("why")).verdict == "not-applicable"
    with pytest.raises(TypeError, match="comparisons"):
        compute_verdict(True)


def test_premise_never_decides_verdict():
    assert compute_verdict([premise(at_most("p", 2, 1)), at_most("x", 2, 1)]).verdict == "inconclusive"
    assert compute_verdict([premise(at_most("p", 0, 1)), at_most("x", 2, 1)]).verdict == "refuted"
    assert compute_verdict(premise(at_most("p", 0, 1))).verdict == "inconclusive"


def test_evidence_type_is_propagated():
    assert compute_verdict(at_most("x", 1, 2)).evidence == "exact"
    assert compute_verdict(at_most("x", build_interval(0, 1), 2), 0.01).evidence == "statistical"
    statistical_outcome = compute_verdict([build_statistical_verdict("holds", "Yes."), at_most("x", 2, 1)])
    assert (statistical_outcome.verdict, statistical_outcome.evidence) == ("refuted", "statistical")
    statistical_outcome = compute_verdict(build_statistical_verdict("refuted", "No.", "why"))
    assert (statistical_outcome.verdict, statistical_outcome.summary, statistical_outcome.diagnosis) == (
        "refuted",
        "No.",
        "why",
    )
    for verdict, failure_reason, expected_verdict in [
        ("holds", "", "holds"),
        ("holds", "?", "inconclusive"),
        ("error", "?", "error"),
    ]:
        outcome = compute_verdict([VerdictEvidence(verdict, ""), ApproximateEvidence(failure_reason)])
        assert (outcome.verdict, outcome.evidence) == (expected_verdict, "approximate")
    assert compute_verdict([at_most("x", 2, 1), ApproximateEvidence()]).verdict == "inconclusive"


def test_interval_alphas_must_sum_to_at_most_alpha():
    shared_interval = build_interval(0, 1)
    assert (
        compute_verdict([at_most("x", shared_interval, 2), at_least("y", shared_interval, -1)], 0.01).verdict == "holds"
    )
    for items in (
        [at_most("x", shared_interval, 2), {"y": build_interval(0, 1)}],
        [at_most("x", build_interval(0, 1), 2) for _ in "xx"],
    ):
        assert compute_verdict(items, 0.02).verdict == "holds"
        with pytest.raises(ValueError, match="spend more"):
            compute_verdict(items, 0.0199)
    for compute_outcome in (compute_verdict, compute_verdict_and_strength):
        with pytest.raises(ValueError, match="spend more"):
            compute_outcome(at_most("x", shared_interval, 2))


def statistical_outcome_collects_figures_series_and_witness():
    series = Series(name="a", x_label="x", y_label="y", x=[1], y=[2])
    items = [at_most("x", build_interval(1, 3), 5), {"y": 7, "z": build_interval(0, 1, size=99)}, EventCount("it", 4)]
    outcome = compute_verdict([*items, series, Witness({"n": 1}), "More."], 0.02)
    assert outcome.figures == {"x": 2, "x, bound": 5, "y": 7, "z": 0.5, "occurrences of it": 4, "sample size": 99}
    assert (outcome.intervals, outcome.series, outcome.witness) == ({"x": (1, 3), "z": (0, 1)}, [series], {"n": 1})
    assert outcome.summary == "x: 2 (interval 1 to 3), should be at most 5. More."


def build_probability_interval(low, high):
    return build_interval(low, high, is_probability=True)


@pytest.mark.parametrize(
    ("build_evidence", "strength", "factor"),
    [
        (lambda: [equal("x", 1, 1)], "identity", None),
        (lambda: [equal("x", 1, 1), at_most("x", 1, 9), premise(at_most("p", 1, 1))], "sharp", 1),
        (lambda: [equal("x", 1, 1), equal("x", 2, 2)], "identity", None),
        (lambda: [at_least("x", [0.04, 5], 0)], "sharp", None),
        (lambda: [at_most("x", 1, 1.9)], "sharp", 1.9),
        (lambda: [at_most("x", 0.1, 0.21)], "loose", 2.1),
        (lambda: [at_most("x", build_interval(1, 1), 2)], "loose", 2),
        (lambda: [at_least("x", 0.19, 0.1)], "sharp", 1.9),
        (lambda: [at_least("x", -1, -3)], "loose", 3),
        (lambda: [at_most("x", -1, 3)], "loose", None),
        (lambda: [at_most("x", 1, 1.9, tolerance=0.1)], "loose", 1.9 / 0.9),
        (lambda: [at_least("x", 1.95, 1, tolerance=0.1)], "loose", 2.05),
        (lambda: [at_most("x", build_interval(0.5, 1.5), 1.5)], "loose", 1.5),
        (lambda: [at_least("x", build_interval(1, 2.5), 1)], "loose", 1.75),
        (lambda: [at_most("x", 1, 9), at_most("x", 1, 1.5), at_most("x", 0, 1)], "sharp", 1.5),
        (lambda: [at_most("a", 0, 1), at_most("b", 1, 9), at_most("c", 1, 3)], "loose", 3),
        (lambda: [at_most("x", 0, 1)], "empty", None),
        (lambda: [at_most("x", 0, 1, tolerance=0)], "empty", None),
        (lambda: [at_most("x", 1, INF)], "empty", None),
        (lambda: [at_least("x", [0.009, 1], 0)], "sharp", None),
        (lambda: [at_least("x", [0, 0.5], 0, tolerance=0)], "sharp", None),
        (lambda: [at_least("x", [0.1, 5], 0)], "loose", None),
        (lambda: [at_least("x", 0.009, 0), at_least("x", 1, 0)], "sharp", None),
        (lambda: [at_least("x", 1000, 0), at_least("x", 3, 1)], "loose", 3),
        (lambda: [at_least("x", build_probability_interval(0.93, 0.94), 0.9)], "sharp", 0.1 / 0.065),
        (lambda: [at_least("x", build_probability_interval(0.98, 0.98), 0.9)], "loose", 5),
        (lambda: [at_most("x", build_probability_interval(0.7, 0.7), 0.9)], "loose", 3),
        (lambda: [at_most("x", build_probability_interval(0.1, 0.1), 0.3)], "loose", 3),
        (lambda: [at_most("x", build_probability_interval(0, 0), 0.3)], "empty", None),
        (lambda: [at_least("x", build_probability_interval(1, 1), 0.9)], "empty", None),
        (lambda: [between("x", build_probability_interval(1, 1), 0.9, 1)], "empty", None),
        (lambda: [at_most("x", 1, 1), EventCount("it", 0)], "empty", None),
        (lambda: [at_most("x", 1, 1), EventCount("it", 1), EventCount("it", 0)], "sharp", 1),
        (lambda: [VerdictEvidence("holds", "")], "empty", None),
        (lambda: [at_most("x", 2, 1)], None, None),
    ],
)
def test_passing_outcome_has_expected_strength_and_factor(build_evidence, strength, factor):
    outcome = compute_verdict_and_strength(build_evidence(), 0.01)
    assert (outcome.strength, outcome.figures.get(TIGHTNESS_FACTOR_LABEL)) == (strength, approx(factor))


def test_settings_select_by_profile_seed_generators_and_validate():
    assert [Settings(profile).select_by_profile(1, 2, 3) for profile in ("quick", "standard", "deep")] == [1, 2, 3]
    first_draws = [
        Settings(seed=seed).create_generator(key).random() for seed, key in [(0, "a"), (0, "a"), (1, "a"), (0, "b")]
    ]
    assert (first_draws[0], len(set(first_draws))) == (first_draws[1], 3)
    for invalid_settings in [{"profile": "fast"}, {"seed": -1}, {"seed": 0.5}, {"false_alarm": 1}]:
        with pytest.raises(InputError, match=r"profile|seed|false_alarm"):
            Settings(**invalid_settings)


def test_check_is_statistical_iff_alpha_is_positive():
    def run_check(check, alpha=0.0):
        return check.compute_outcome(
            [to_json_value(batch.run(np.random.default_rng(0))) for batch in check.batches], alpha
        )

    metadata = CheckMetadata(id="it")
    exact_check = Check.from_single_batch(
        metadata, lambda rng: at_most("x", rng.random(), 1), timeout=7, is_seeded=False
    )
    assert (exact_check.is_statistical, exact_check.is_seeded, run_check(exact_check).verdict) == (
        False,
        False,
        "holds",
    )
    assert (exact_check.id, exact_check.batches[0].key, exact_check.batches[0].timeout) == ("it", "it", 7)
    statistical_check = Check.from_single_batch(metadata, lambda _: at_most("x", build_interval(2, 3), 1), alpha=0.01)
    assert (statistical_check.is_statistical, run_check(statistical_check).verdict) == (True, "refuted")
    assert run_check(Check(metadata, [], lambda _: [at_most("x", build_interval(0, 1), 1)]), 0.01).verdict == "holds"
    skipped_check = Check.from_skip_reason(metadata, "why")
    assert (skipped_check.id, skipped_check.is_seeded, run_check(skipped_check).summary) == (
        "it",
        False,
        "Not checked: why.",
    )


def test_timeouts_fire_nest_and_restore_signal_state():
    handler = signal.getsignal(signal.SIGALRM)
    for outer_seconds, inner_seconds, expected_seconds in [(5, 0.01, 0.01), (0.01, 5, 0.01)]:
        with (
            pytest.raises(BatchTimeout, match=r"after 0\.01 s") as exception_info,
            enforce_timeout(outer_seconds),
            enforce_timeout(inner_seconds),
        ):
            time.sleep(0.5)
        assert exception_info.value.seconds == expected_seconds
    with enforce_timeout(100):
        with enforce_timeout(50):
            time.sleep(0.01)
        assert 90 < signal.getitimer(signal.ITIMER_REAL)[0] < 99.995
    assert (signal.getitimer(signal.ITIMER_REAL)[0], signal.getsignal(signal.SIGALRM)) == (0, handler)
    calls = []
    thread = threading.Thread(target=enforce_timeout(1)(lambda: calls.append(True)))
    thread.start()
    thread.join()
    assert calls


def build_result(id="it", verdict="holds", **fields):
    return Result(**{"id": id, "verdict": verdict, "instances": "quick"} | fields)


def build_report(*results, profile="quick", versions=None, **fields):
    provenance = {"profile": profile, "versions": versions or {"mplecheck": "1"}}
    planned_ids = [entry.id for entry in results]
    return Report(**{"seed": 0, "results": list(results), "planned": planned_ids, "provenance": provenance} | fields)


EXIT_CODE_BY_VERDICT_AND_EXPECTATION = {
    "holds": {"holds": 0, "refuted": 1, None: 0},
    "refuted": {"holds": 1, "refuted": 0, None: 0},
    "vacuous": {"holds": 1, "vacuous": 0, None: 0},
    "inconclusive": {"holds": 3, "refuted": 3, None: 0},
    "error": {"holds": 3, None: 3},
    "not-applicable": {"holds": 0, "refuted": 0, None: 0},
}


def test_exit_code_depends_on_verdict_and_expectation():
    for verdict, exit_codes in EXIT_CODE_BY_VERDICT_AND_EXPECTATION.items():
        for expected, exit_code in exit_codes.items():
            report = build_report(build_result("sound"), build_result("it", verdict, expected=expected))
            assert (report.exit_code, report.passed, bool(report.surprises)) == (
                exit_code,
                exit_code == 0,
                exit_code != 0,
            )
            assert report.status == {0: "As expected", 1: "FAILED", 3: "UNDECIDED"}[exit_code]


def test_empty_or_partial_run_does_not_pass():
    skipped_result = build_result("skipped", "not-applicable")
    measured_result = build_result("measured", "not-applicable", figures={"k": 3}, expected=None)
    assert (build_report().exit_code, build_report(skipped_result).status) == (3, "UNDECIDED: nothing was checked")
    assert (build_report(measured_result).exit_code, build_report(measured_result).status) == (0, "Complete")
    partial_report = build_report(
        build_result(), skipped_result, measured_result, planned=["it", "skipped", "measured", "late"], partial=True
    )
    assert (partial_report.exit_code, partial_report.counts) == (3, {"planned": 4, "run": 2, "skipped": 2})
    assert repr(partial_report) == "Report(PARTIAL: the run did not finish. 4 planned, 2 run, 2 skipped)"
    assert build_report(build_result(), planned=[]).counts["planned"] == 1
    assert build_report(build_result(), baseline=Baseline(name="b", new=["it"]), differences=[]).exit_code == 3
    assert build_report(build_result(), differences=[Difference(id="it", change="verdict", detail="")]).exit_code == 1


def test_report_orders_contradictions_first():
    report = build_report(
        build_result("a", "error"), build_result("b", "refuted"), build_result("c"), build_result("d")
    )
    assert ([entry.id for entry in report.surprises], report.exit_code, report["b"].verdict) == (
        ["b", "a"],
        1,
        "refuted",
    )
    assert report.verdicts == {"holds": 2, "refuted": 1, "error": 1}
    assert report.to_frame().set_index("id").verdict.to_dict() == {entry.id: entry.verdict for entry in report.results}
    with pytest.raises(KeyError, match="no result"):
        report["e"]


def test_non_finite_numbers_round_trip_through_strict_json(tmp_path):
    figures = {"nan": math.nan, "up": INF, "down": -INF, "NumPy": np.float32(0.5), "count": np.int64(3)}
    witness = {1: np.array([[INF, 2]]), "text": "\udc80", "set": {1}, "range": range(2), "pair": (math.nan, True)}
    (tmp_path / "report.json").write_text(build_report(build_result(figures=figures, witness=witness)).to_json())
    loaded_report = load_report(tmp_path)
    assert load_report(tmp_path / "report.json").to_json() == loaded_report.to_json()
    assert isinstance(loaded_report["it"].figures["count"], int)
    assert loaded_report["it"].figures == approx(figures, nan_ok=True)
    expected = {"1": [["inf", 2]], "text": "\\udc80", "set": "{1}", "range": [0, 1], "pair": [None, True]}
    assert (loaded_report["it"].witness, loaded_report.migrated_from) == (expected, None)
    assert to_json_value({"a": [INF, np.array([INF])]}) == {"a": [INF, [INF]]}
    assert to_json_value({"a": [np.ones(2)]}, convert_array=len) == {"a": [2]}
    assert to_json_value(SimpleNamespace(to_data=lambda: {"n": np.int8(1)})) == {"n": 1}
    assert to_json_value(CheckOutcome(verdict="holds"))["margin"] is None


def test_loader_accepts_only_supported_schemas(tmp_path):
    witness_file = WitnessFile(id="it", job={}, seed=0, profile="quick", false_alarm=0.1, summary="", witness={})

    def write_and_load(data):
        (tmp_path / "it.json").write_text(json.dumps(data))
        return load_witness(tmp_path / "it.json")

    data = json.loads(witness_file.to_json())
    assert (write_and_load(data), write_and_load(data | {"schema": 1}).migrated_from) == (witness_file, 1)
    for invalid_value, message in [(0, "upgrade"), (999, "upgrade")]:
        with pytest.raises(InputError, match=message):
            write_and_load(data | {"schema": invalid_value})
    for invalid_value, message in [
        (["schema"], "no schema"),
        ({}, "no schema"),
        (data | {"seed": "x"}, "witness: seed"),
    ]:
        with pytest.raises(InputError, match=message):
            write_and_load(invalid_value)
    for invalid_value, message in [
        (tmp_path / "none", "cannot read the report"),
        (witness_file, "must be a str or PathLike"),
    ]:
        with pytest.raises(InputError, match=message):
            load_report(invalid_value)


def test_known_failure_patterns_match_ids_and_set_exit_code():
    checks = [Check.from_skip_reason(CheckMetadata(id=id), "") for id in ("a.1", "a.10", "b.a")]
    checks.append(Check.from_skip_reason(CheckMetadata(id="a.measured", expected=None), ""))
    assert match_known_failures(["a.1", "b"], checks, str.startswith) == {"a.1": "a.1", "b.a": "b"}
    assert match_known_failures(["a."], checks, str.startswith) == {"a.1": "a.", "a.10": "a."}
    for pattern in ("", "a.m"):
        with pytest.raises(InputError, match="names no check"):
            match_known_failures([pattern], checks, str.startswith)
    cases = [("refuted", False, 0), ("refuted", True, 1), ("holds", False, 1), ("error", False, 3)]
    for verdict, crashed, status in cases:
        report = build_report(mark_known_failure(build_result("it", verdict, crashed=crashed, summary="So.")))
        assert (report.exit_code, report["it"].known_failure, "So." in report["it"].summary) == (status, True, True)
        assert ("1 failing as known" in report.headline) == (status == 0)
        assert ("now passes" in report["it"].summary) == (verdict == "holds")
    assert not build_result("erratum", "refuted", expected="refuted").excused


def build_exact_result(value, **fields):
    return build_result(**{"figures": {"x": value}} | fields)


def build_statistical_result(low, high, **fields):
    statistical_fields = {"evidence": "statistical", "false_alarm": 1e-9, "instances": "quick, seed 0"}
    return build_exact_result((low + high) / 2, **statistical_fields | {"intervals": {"x": (low, high)}} | fields)


SEEDED, RESEEDED = {"instances": "quick, seed 0"}, {"instances": "quick, seed 1"}
INCONCLUSIVE_MEASUREMENT = {"verdict": "inconclusive", "expected": None}
UNBUDGETED_MEASUREMENT = {"evidence": "statistical", "expected": None}
OTHER_RELEASE, OTHER_PROFILE, MIGRATED = {"versions": {"mplecheck": "0"}}, {"profile": "deep"}, {"migrated_from": 1}


@pytest.mark.parametrize(
    ("old", "new", "baseline_fields", "expected_category"),
    [
        (build_exact_result(1), build_exact_result(1 + 0.9e-7), {}, "unchanged"),
        (build_exact_result(0), build_exact_result(0.9e-9), {}, "unchanged"),
        (build_exact_result(math.nan), build_exact_result(math.nan), {}, "unchanged"),
        (build_exact_result(INF), build_exact_result(INF), {}, "unchanged"),
        (build_exact_result(1), build_exact_result(1 + 1.1e-7), {}, "exact figure"),
        (build_exact_result(1), build_exact_result(1 - 1.1e-7), {}, "exact figure"),
        (build_exact_result(0), build_exact_result(1.1e-9), {}, "exact figure"),
        (build_exact_result(math.nan), build_exact_result(1), {}, "exact figure"),
        (build_exact_result(1), build_exact_result(math.nan), {}, "exact figure"),
        (build_exact_result(1), build_result(), {}, "vanished"),
        (build_result(), build_exact_result(1), {}, "unchanged"),
        (build_statistical_result(1, 2), build_statistical_result(2, 3, **RESEEDED), {}, "unchanged"),
        (build_statistical_result(2, 3), build_statistical_result(1, 2), {}, "unchanged"),
        (build_statistical_result(1, 2), build_statistical_result(2.1, 3, **RESEEDED), {}, "statistical figure"),
        (build_statistical_result(2.1, 3), build_statistical_result(1, 2), {}, "statistical figure"),
        (build_statistical_result(1, 2), build_statistical_result(1, 2, intervals={}), {}, "vanished"),
        (build_statistical_result(1, 2), build_statistical_result(1, 2, intervals={}, **RESEEDED), {}, "unchanged"),
        (
            build_statistical_result(1, 2, intervals={}),
            build_statistical_result(5, 6, intervals={}),
            {},
            "same_verdict",
        ),
        (build_exact_result(1, **SEEDED), build_exact_result(2, **SEEDED), {}, "exact figure"),
        (build_exact_result(1, **SEEDED), build_exact_result(2, **RESEEDED), {}, "same_verdict"),
        (build_exact_result(1, **SEEDED), build_result(**RESEEDED), {}, "same_verdict"),
        (build_result(), build_result(verdict="refuted"), {}, "verdict"),
        (build_result(), build_result(verdict="inconclusive"), {}, "verdict"),
        (build_result(), build_result(verdict="refuted", expected="refuted"), {}, "verdict"),
        (build_result(expected=None), build_result(verdict="refuted", expected=None), {}, "verdict"),
        (build_result(expected=None), build_result(**INCONCLUSIVE_MEASUREMENT), {}, "unchanged"),
        (build_result(**INCONCLUSIVE_MEASUREMENT), build_result(expected=None), {}, "unchanged"),
        (build_result(**INCONCLUSIVE_MEASUREMENT), build_result(verdict="error", expected=None), {}, "verdict"),
        (
            build_result(**INCONCLUSIVE_MEASUREMENT),
            build_result(verdict="not-applicable", expected=None),
            {},
            "verdict",
        ),
        (build_result(evidence="approximate"), build_result(verdict="refuted"), {}, "not_comparable"),
        (build_result(), build_result(verdict="inconclusive", evidence="approximate"), {}, "not_comparable"),
        (build_result(evidence="approximate"), build_result(verdict="not-applicable"), {}, "verdict"),
        (
            build_result(**UNBUDGETED_MEASUREMENT),
            build_result(verdict="refuted", **UNBUDGETED_MEASUREMENT),
            {},
            "not_comparable",
        ),
        (build_result("audit.fit.a"), build_result("audit.fit.a", "not-applicable"), {}, "not_comparable"),
        (build_statistical_result(1, 2), build_statistical_result(5, 6), OTHER_PROFILE, "same_verdict"),
        (build_result(), build_result(), OTHER_PROFILE, "unchanged"),
        (build_result(), build_result(verdict="refuted"), OTHER_PROFILE, "verdict"),
        (build_exact_result(1), build_exact_result(1), OTHER_RELEASE, "unchanged"),
        (build_exact_result(1), build_exact_result(2), OTHER_RELEASE, "exact figure"),
        (build_exact_result(1, hypotheses="n = 9"), build_exact_result(2), OTHER_RELEASE, "same_verdict"),
        (build_exact_result(1, hypotheses="n = 9"), build_exact_result(2), {}, "exact figure"),
        (build_exact_result(1), build_result(), OTHER_RELEASE, "same_verdict"),
        (build_exact_result(1), build_result(), MIGRATED, "same_verdict"),
        (build_exact_result(1, **SEEDED), build_exact_result(2, **SEEDED), OTHER_RELEASE, "same_verdict"),
        (build_statistical_result(1, 2), build_statistical_result(5, 6), MIGRATED, "same_verdict"),
        (
            build_exact_result(1, **SEEDED),
            build_exact_result(2, **SEEDED),
            {"versions": {"mplecheck": "1", "numpy": "0"}},
            "exact figure",
        ),
        (build_result(), build_result(verdict="refuted"), OTHER_RELEASE, "verdict"),
        (build_result(), build_result(verdict="vacuous", expected="vacuous"), OTHER_RELEASE, "not_comparable"),
        (
            build_result(),
            build_result(verdict="refuted", expected="refuted", known_failure=True),
            OTHER_RELEASE,
            "verdict",
        ),
    ],
)
def test_baseline_comparison_classifies_check(old, new, baseline_fields, expected_category):
    current_report = build_report(
        build_result("first"), new, build_result("last"), versions={"mplecheck": "1", "numpy": "2"}
    )
    report = compare_with_baseline(
        current_report, build_report(old, build_result("last"), **baseline_fields), "b.json", lambda _: True
    )
    is_changed = expected_category not in Baseline.model_fields
    assert [(entry.id, entry.change) for entry in report.differences] == (
        [(new.id, expected_category)] if is_changed else []
    )
    categories = ["unchanged", "changed", "new", "same_verdict", "not_comparable"]
    assert [name for name in categories if new.id in getattr(report.baseline, name)] == [
        "changed" if is_changed else expected_category
    ]
    assert (report.baseline.name, report.baseline.new, report.baseline.unchanged[-1]) == ("b.json", ["first"], "last")
    assert report.baseline.compared == (1 if expected_category == "not_comparable" else 2)


def test_only_selected_unplanned_check_is_vanished():
    baseline = build_report(
        *map(build_result, ["kept", "gone", "left out", "not reached", "audit.fit.term"]), versions={"numpy": "1"}
    )
    current_report = build_report(
        build_result("kept"), planned=["kept", "not reached"], partial=True, versions={"numpy": "2", "scipy": "3"}
    )
    report = compare_with_baseline(current_report, baseline, "b.json", lambda id: id != "left out")
    assert [(entry.id, entry.change) for entry in report.differences] == [("gone", "vanished")]
    assert report.baseline.sentence == (
        "Against the baseline b.json: 2 compared. 1 changed, 0 new, 1 unchanged, 0 not comparable. "
        "The baseline was made with numpy 1 (now 2)."
    )


def test_differences_are_kept_when_baseline_has_no_provenance():
    report = compare_with_baseline(
        build_report(build_result("a", "refuted"), build_result("b", "refuted")),
        build_report(build_result("a"), build_result("b"), provenance={}),
        "b.json",
        lambda _: True,
    )
    assert [entry.id for entry in report.differences] == report.baseline.changed == ["a", "b"]


def test_baseline_sentence_counts_incomparable_checks_by_reason():
    comparison = Baseline(name="b", same_verdict={"a": "why", "b": "why"}, not_comparable={"c": "because"})
    assert comparison.sentence == (
        "Against the baseline b: 2 compared. 0 changed, 0 new, 0 unchanged, 2 compared in part, 1 not comparable. "
        "2 kept the verdict, with figures that are not comparable: why. 1 not comparable: because."
    )


def test_incomparable_baseline_is_rejected():
    baseline = build_report(build_result("sure"), build_result("rough", evidence="approximate"))
    require_comparable(baseline, "b.json", ["sure", "rough", "new"])
    for planned_ids, message in [(["new"], "none of the checks"), (["rough", "new"], "approximate")]:
        with pytest.raises(InputError, match=message):
            require_comparable(baseline, "b.json", planned_ids)
    with pytest.raises(InputError, match="partial"):
        require_comparable(build_report(build_result("sure"), partial=True), "b.json", ["sure"])

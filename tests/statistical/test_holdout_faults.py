"""The checks against held-out faults, whose authors had no access to the checks."""

import pytest

import mplecheck as mc

from support import holdout_1, holdout_2, holdout_3, holdout_4
from support.recorded_verdicts import assert_matches_record

HOLDOUT_SETS = (holdout_1, holdout_2, holdout_3, holdout_4)
FAULTS = {name: fault for holdout_set in HOLDOUT_SETS for name, fault in holdout_set.FAULTS.items()}
BASES = {name: base for holdout_set in HOLDOUT_SETS for name, base in holdout_set.BASES.items()}

MAX_LEARNER_SPIN_COUNT = 65
UNDETECTED_FAULT_REASONS = {
    "repeated_literal": "The contract excludes clauses that repeat a variable.",
    "last_literal_wins": "The contract excludes clauses that repeat a variable.",
    "solution_islands": "A declared chain that is reducible on the solutions gets a note, not a refutation.",
}
# These bases have an unintended fault. They return None if a pair of spins lacks a joint value, but a number if three
# spins are never all equal. The sum of those pairwise products is then minimal in every row, so no optimum exists.
BASE_FAILURE_IDS = dict.fromkeys(["gradient_learner", "frequency_learner"], frozenset({"learner.optimum.existence"}))


def run_checks(base, fault_name=None, profile="standard", **options):
    subject_name, function = base.__name__.rpartition("_")[2], mc.declare(base(fault_name))
    if subject_name == "learner" and function.declaration.max_n is None:
        # Without max_n, a slow machine drops the largest laws, and learner.truth.large is inconclusive.
        function = mc.declare(function, max_n=MAX_LEARNER_SPIN_COUNT, time_budget=600)
    return getattr(mc, f"check_{subject_name}")(function, profile=profile, **options)


def get_refuted_ids(report):
    return {result.id for result in report.results if result.contradicts}


def mark_if_undetected(name):
    if name not in UNDETECTED_FAULT_REASONS:
        return name
    return pytest.param(
        name, marks=pytest.mark.xfail(reason=UNDETECTED_FAULT_REASONS[name], raises=pytest.fail.Exception, strict=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", BASES)
def test_correct_base_passes(name):
    report = run_checks(BASES[name])
    assert_matches_record(f"holdout base/{name}", report)
    assert all(result.contradicts for result in report.surprises)
    assert get_refuted_ids(report) == BASE_FAILURE_IDS.get(name, set())


@pytest.mark.slow
@pytest.mark.parametrize("name", [mark_if_undetected(name) for name in FAULTS])
def test_fault_is_refuted_by_a_check_that_its_base_passes(name):
    base = FAULTS[name].base
    report = run_checks(base, name)
    assert_matches_record(f"holdout fault/{name}", report)
    if not get_refuted_ids(report) - BASE_FAILURE_IDS.get(base.__name__, set()):
        pytest.fail(f"no check refutes {name}")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "check_id", "expected_cause_id"),
    [
        ("unscaled_moments", "solver.value.dense", None),
        ("padded_clauses", "truncation.existence", "existence.finite-estimate"),
    ],
)
def test_cause_that_fits_only_some_failures_is_not_reported(name, check_id, expected_cause_id):
    [result] = run_checks(FAULTS[name].base, name, select=check_id).results
    assert (result.verdict, result.cause_id) == ("refuted", expected_cause_id)


def test_clipping_after_the_fit_is_diagnosed():
    report = run_checks(BASES["bounded_estimator"], "clipped_afterwards", profile="quick", select="value.drawn")
    assert report.results[0].cause_id == "optimizer.clipped-without-refit"


@pytest.mark.slow
def test_small_fault_in_replica_swaps_is_not_diagnosed_as_a_wrong_temperature():
    report = run_checks(BASES["ladder_sampler"], "overwritten_swap", select=["law.field", "law.temperature"])
    assert {fault.explained for fault in report.overview.faults} == {False}

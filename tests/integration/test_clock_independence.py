"""An implementation that only sleeps gets the result of its fast version, or an inconclusive one."""

import os
import time
import traceback

import numpy as np
import pytest
from pysat.solvers import Solver

import mplecheck as mc
from mplecheck.conformance import planning
from mplecheck.conformance.runner import PropertyRunner

pytestmark = pytest.mark.integration

TIME_BUDGET_SECONDS = 6


def sample_exactly(J, beta, h, size, seed, clauses=()):
    return mc.sample(mc.Model(J, clauses), beta, h, size, rng=seed).spins


def estimate_doubled_beta(J, spins):
    fit = mc.fit(mc.Model(J), spins)
    return (2 * fit.beta, fit.h) if fit.exists else None


def learn_parameters(spins, factor=1):
    learned = mc.learn(spins)
    return (factor * learned.couplings, factor * learned.fields) if learned.exists else None


FAULTY_IMPLEMENTATIONS = {
    "estimator": (estimate_doubled_beta, "value.drawn"),
    "sampler": (lambda J, beta, *rest: sample_exactly(J, 1.3 * beta, *rest), "law.ring-4"),
    "solver": (lambda J, beta, h: mc.gibbs(mc.Model(J), 2 * beta, h).log_z, "value.small"),
    "learner": (lambda spins: learn_parameters(spins, 2), "truth.strong"),
}


def run_check(subject_name, function, select, workers=0, **options):
    check = getattr(mc, f"check_{subject_name}")
    [result] = check(mc.declare(function, **options), profile="quick", select=select, workers=workers).results
    return result


@pytest.mark.parametrize("subject_name", FAULTY_IMPLEMENTATIONS)
def test_diagnosis_longer_than_time_budget_gives_same_result(subject_name, monkeypatch):
    function, select = FAULTY_IMPLEMENTATIONS[subject_name]
    expected = run_check(subject_name, function, select, max_n=8)
    delays, explain_failures = [], PropertyRunner.explain_failures

    def start_delays(*arguments):
        delays.extend([0.6 * TIME_BUDGET_SECONDS] * 2)
        return explain_failures(*arguments)

    def call_slowly(*arguments):
        time.sleep(delays.pop() if delays else 0)
        return function(*arguments)

    monkeypatch.setattr(PropertyRunner, "explain_failures", start_delays)
    actual = run_check(subject_name, call_slowly, select, max_n=8, time_budget=TIME_BUDGET_SECONDS)
    assert (expected.verdict, bool(expected.cause_id), delays) == ("refuted", True, [])
    assert actual == expected.model_copy(update={"rerun": actual.rerun})


@pytest.fixture
def short_explanation_timeout(monkeypatch):
    monkeypatch.setattr(planning, "EXPLANATION_TIMEOUT_MULTIPLIER", 0.5)


@pytest.mark.usefixtures("short_explanation_timeout")
@pytest.mark.parametrize(("failure_mode", "workers"), [("hang", 0), ("exit", 1)])
def test_failure_during_diagnosis_keeps_verdict(failure_mode, workers):
    def solve_until_diagnosis(J, beta, h):
        if any(frame.f_code.co_name == "explain_failures" for frame, _ in traceback.walk_stack(None)):
            time.sleep(3600) if failure_mode == "hang" else os._exit(1)
        return mc.gibbs(mc.Model(J), beta, h).log_z + (len(J) > 3)

    result = run_check("solver", solve_until_diagnosis, "value.small", workers, max_n=6, time_budget=20)
    assert (result.verdict, "diagnosis is incomplete" in result.summary) == ("refuted", True)


def is_satisfiable(clauses):
    with Solver(bootstrap_with=[list(map(int, clause)) for clause in clauses]) as solver:
        return solver.solve()


@pytest.mark.parametrize(
    ("delay_seconds", "options", "verdict"),
    [(0, {}, "refuted"), (60, {}, "inconclusive"), (60, {"nonterminating_on_unsatisfiable": True}, "holds")],
)
def test_timeout_on_unsatisfiable_formula_passes_only_by_declaration(delay_seconds, options, verdict):
    def sample(J, beta, h, size, seed, clauses):
        time.sleep(0 if is_satisfiable(clauses) else delay_seconds)
        return np.ones((size, len(J)))

    assert run_check("sampler", sample, "contract.unsatisfiable", **options).verdict == verdict


def test_learner_whose_large_inputs_are_dropped_is_inconclusive():
    def learn_slowly(spins):
        time.sleep(2 if spins.shape[1] > 12 and len(spins) > 500 else 0)
        return learn_parameters(spins, 1 if spins.shape[1] <= 20 else 2)

    report = mc.check_learner(mc.declare(learn_slowly, time_budget=10), select="truth.large")
    assert (report.results[0].verdict, report.exit_code) == ("inconclusive", 3)
    assert "dropped" in report.surprises[0].summary


@pytest.mark.usefixtures("short_explanation_timeout")
@pytest.mark.filterwarnings("ignore:The pilot calls did not end")
@pytest.mark.parametrize("retest_delay_seconds", [0, 3600])
def test_chain_that_needs_longer_burn_in_is_never_refuted(retest_delay_seconds):
    def run_chain(J, beta, h, size, seed):
        time.sleep(retest_delay_seconds if size > 500 else 0)
        rows = sample_exactly(J, beta, h, size, seed)
        rows[:300] = np.random.default_rng(seed).choice([-1, 1], rows[:300].shape)
        return rows

    result = run_check("sampler", run_chain, "law.ring-4", chain=True, time_budget=TIME_BUDGET_SECONDS)
    assert (result.verdict, "burn_in" in result.summary) == ("inconclusive", True)

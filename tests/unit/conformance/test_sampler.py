"""The checks of a sampler refute and diagnose each faulty sampler, and pass each correct one."""

import os
import time
from itertools import count

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families
from mplecheck.checks import Settings
from mplecheck.conformance import SystemUnderTest, load_subject
from mplecheck.conformance.inputs.fixed_inputs import GLASS_MODEL, TRUNCATED_GLASS_MODEL, build_ring_model
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.sampler.critical import compute_energy_moments
from mplecheck.conformance.subjects.sampler.mixing import chains_coalesce

from support import correct_samplers, faulty_samplers
from support.correct_samplers import enumerate_states, run_chain, sample_exactly
from support.helpers import get_verdicts_by_id, mark_names
from support.recorded_verdicts import assert_matches_record
from support.sampler_faults import run_short_chains

DEFAULT_TIER_FAULTS = {
    *("couplings doubled", "fixed-order Metropolis", "seed reused", "seed constant", "seed unused", "correlated rows"),
    *("formula ignored", "short rows", "missing values", "0/1 output", "unsatisfiable", "sorted", "best first"),
    *("seed + r", "seed 0", "16-bit seed", "J scaled in place", "(1)(-1)", "periodic chain", "overflowing field"),
    *("systematic", "one row", "blocks of 4,096", "fields reversed", "totals too hot", "beyond its tolerance"),
    *("last row kept", "recycled", "diagonal cleared in place"),
}
SLOW_CORRECT_SAMPLERS = {"heat_bath", "our_sampler", "random_sites", "one_chain", "wolff"}
FAULTS = faulty_samplers.SAMPLERS


def run_quick_checks(sampler, select=None, **options):
    return mc.check_sampler(mc.declare(sampler, **options), profile="quick", select=select)


@pytest.mark.parametrize("name", mark_names(pytest.mark.slow, FAULTS, set(FAULTS) - DEFAULT_TIER_FAULTS))
def test_each_fault_is_refuted_with_its_cause(name):
    fault = FAULTS[name]
    report = mc.check_sampler(fault.function, profile=fault.profile, select=fault.check_id)
    assert_matches_record(f"faulty sampler/{name}", report)
    [result] = report.results
    assert result.verdict == "refuted"
    assert fault.cause_id in (result.cause_id, faulty_samplers.ANY_CAUSE), result.diagnosis
    assert fault.constant in result.diagnosis
    if fault.predicate_prefix is not None:
        assert any(id.startswith(fault.predicate_prefix) for id in result.witness["predicate_ids"]), result.diagnosis


def test_every_check_has_a_faulty_sampler():
    checks = load_subject("sampler").build_checks(SystemUnderTest.from_function(print), Settings("deep"))
    assert {check.id for check in checks} == {fault.check_id for fault in FAULTS.values()}
    assert set(FAULTS) >= DEFAULT_TIER_FAULTS


@pytest.mark.integration
@pytest.mark.parametrize("name", mark_names(pytest.mark.slow, correct_samplers.SAMPLERS, SLOW_CORRECT_SAMPLERS))
def test_correct_sampler_passes(name):
    report = run_quick_checks(correct_samplers.SAMPLERS[name])
    assert_matches_record(f"correct sampler/{name}", report)
    assert report.passed, report.surprises
    assert report.overview.faults == []


@pytest.mark.slow
def test_correct_wolff_chain_passes_on_critical_torus():
    report = mc.check_sampler(correct_samplers.sample_wolff, profile="deep", select="critical")
    assert get_verdicts_by_id(report) == {"sampler.law.critical": "holds"}


def test_critical_torus_has_published_energy_and_specific_heat():
    energy, variance = compute_energy_moments()
    assert energy / 256 == pytest.approx(-1.453065, abs=1e-6)
    assert 0.4406868**2 * variance / 256 == pytest.approx(1.498711, abs=2e-5)


@pytest.mark.integration
def test_worker_process_gives_same_results():
    sampler = mc.declare(
        lambda J, beta, h, size, seed: np.random.default_rng(seed).choice([-1, 1], (size, len(J))), max_n=3
    )
    reports = [mc.check_sampler(sampler, profile="quick", workers=worker_count) for worker_count in (0, 1)]
    expected, actual = ([(r.verdict, r.summary, r.diagnosis) for r in report.results] for report in reports)
    assert actual == expected
    assert "error" not in get_verdicts_by_id(reports[1]).values()


def test_one_fault_is_reported_once_with_small_witness():
    report = run_quick_checks(FAULTS["negative field"].function, max_n=12)
    [fault] = report.overview.faults
    assert (fault.cause_id, fault.explained) == ("field.negative-dropped", True)
    assert set(fault.ids) == {result.id for result in report.surprises}
    assert len(fault.ids) > 2
    assert report[fault.ids[0]].witness["n"] <= 3


def test_unknown_fault_is_localized():
    def perturb_field(J, beta, h, size, seed):
        return sample_exactly(J, beta, h if beta > 0 else h + 0.4 * np.cos(np.arange(len(J))), size, seed)

    report = run_quick_checks(perturb_field, "law.small", max_n=12)
    [fault] = report.overview.faults
    assert not fault.explained
    assert report.results[0].witness["predicate_ids"][0] == "beta.nonpositive"


@pytest.mark.parametrize("is_chain", [False, True])
def test_interval_covers_effective_field(is_chain):
    def shift_parameters(J, beta, h, size, seed):
        return (run_chain if is_chain else sample_exactly)(J, 0.9 * beta, h + 0.08, size, seed)

    # This `max_calls` leaves too few calls for a diagnosis, which would take most of the time.
    report = run_quick_checks(shift_parameters, "law.field", chain=is_chain, max_calls=480)
    low, high = report["sampler.law.field"].intervals["effective h less the given h"]
    assert 0.03 < low < 0.08 < high < 0.13
    assert report.overview.answers[0].id == "effective-field"


def test_insufficient_max_calls_is_inconclusive():
    sampler = mc.declare(correct_samplers.sample_each_sweep, max_calls=100)
    report = mc.check_sampler(sampler, select=["temperature", "law.field"])
    assert set(get_verdicts_by_id(report).values()) == {"inconclusive"}
    assert all("max_calls" in result.summary for result in report.results)


def test_chain_with_constant_energy_is_inconclusive_on_temperature():
    def redraw_only_sign(J, beta, h, size, seed):
        signs = np.random.default_rng([seed, 1]).choice([-1, 1], (size, 1))
        return np.vstack([sample_exactly(J, beta, h, 300, seed), sample_exactly(J, beta, h, 1, seed) * signs])[:size]

    sampler = mc.declare(redraw_only_sign, chain=True, max_n=4, burn_in=300)
    [result] = mc.check_sampler(sampler, select="temperature").results
    assert result.verdict == "inconclusive"
    assert "--profile deep" in result.summary


@pytest.mark.integration
@pytest.mark.parametrize("max_calls", [3, 40, 700])
def test_diagnosis_does_not_exceed_max_calls(max_calls):
    call_counter = count()

    def double_beta(J, beta, h, size, seed):
        next(call_counter)
        return sample_exactly(J, 2 * beta, h, size, seed)

    assert run_quick_checks(double_beta, max_n=5, max_calls=max_calls).exit_code == 1
    assert next(call_counter) <= max_calls


@pytest.mark.filterwarnings("error::mplecheck.InputNotice")  # This ends the run before its checks.
def test_pilot_warns_of_slow_sampler_and_names_options():
    def sample_slowly(J, beta, h, size, seed):
        time.sleep(0.002 * size)
        return sample_exactly(J, beta, h, size, seed)

    with pytest.raises(mc.InputNotice, match=r"--time-budget \d+.*--profile quick"):
        mc.check_sampler(mc.declare(sample_slowly, max_n=12, time_budget=3))


@pytest.mark.slow
def test_cause_does_not_depend_on_call_duration():
    def scale_beta_slowly(J, beta, h, size, seed):
        time.sleep(0.15)
        return sample_exactly(J, 1.3 * beta, h, size, seed)

    [result] = run_quick_checks(scale_beta_slowly, "law.glass", max_n=12, time_budget=20).results
    assert (result.verdict, result.cause_id) == ("refuted", "beta.scaled")
    assert "1.3" in result.diagnosis


def test_out_of_scope_checks_are_skipped_and_counted():
    report = run_quick_checks(sample_exactly, ["law.glass", "law.ring-3", "one-clause"], max_n=4, takes_clauses=False)
    assert list(get_verdicts_by_id(report).values()) == ["not-applicable", "holds", "not-applicable"]
    assert report.counts["skipped"] == 2
    spin_axis = report.overview.axes[0]
    assert (spin_axis.covered, spin_axis.left_out) == (["3"], ["more than 4 (max_n)"])


@pytest.mark.integration
def test_slow_mixing_fails_unless_mcmc_is_declared():
    [result] = run_quick_checks(run_short_chains, "two-wells").results
    assert result.contradicts
    assert "mcmc=True" in result.summary
    assert run_quick_checks(run_short_chains, "two-wells", mcmc=True).passed


def test_low_temperature_fault_is_not_attributed_to_slow_mixing():
    def clip_log_weights(J, beta, h, size, seed):
        states = enumerate_states(len(J))
        log_weights = correct_samplers.compute_log_weights(states, J, beta, h)
        is_clipped = len(J) == 8 and J.sum() >= 56
        return correct_samplers.draw_states(states, log_weights.clip(-5, 5) if is_clipped else log_weights, size, seed)

    [result] = run_quick_checks(clip_log_weights, "two-wells", max_n=12).results
    assert result.verdict == "refuted"
    assert "mcmc" not in result.summary
    assert "law.slow-mixing" not in result.witness["predicate_ids"]


def test_chains_coalesce_only_on_fast_mixing_probes():
    clauses = [[1, -spin] for spin in range(2, 13)] + [[-1, spin] for spin in (2, 3)]
    fast_mixing = [Probe(GLASS_MODEL, 0.5, 0.2), Probe(build_ring_model(300), 0.4)]
    fast_mixing += [Probe(TRUNCATED_GLASS_MODEL, 0.3, 0.2)]
    slow_mixing = [Probe(mc.Model(families.complete(8)), 0.5), Probe(build_ring_model(300), 1.5)]
    slow_mixing += [Probe(mc.Model(families.empty(12), clauses))]
    actual = [chains_coalesce(probe.law, np.random.default_rng(0)) for probe in fast_mixing + slow_mixing]
    assert actual == [True] * 3 + [False] * 3


def sample_after_transient(J, beta, h, size, seed):
    return np.vstack([run_chain(J, 0.0, 0.0, 300, seed), run_chain(J, beta, h, size, [seed, 1])])[:size]


def test_chain_with_long_transient_is_inconclusive_until_burn_in_is_declared():
    [result] = run_quick_checks(sample_after_transient, "law.glass", chain=True).results
    assert result.verdict == "inconclusive"
    assert "burn_in=500" in result.summary
    assert run_quick_checks(sample_after_transient, "law.glass", chain=True, burn_in=400).passed


def test_burn_in_retest_beyond_max_calls_is_inconclusive():
    [result] = run_quick_checks(sample_after_transient, "law.glass", chain=True, max_calls=4000).results
    assert result.verdict == "inconclusive"
    assert "burn_in" in result.summary
    assert "max_calls" in result.summary


def test_crash_is_error_with_shrunk_and_localized_witness():
    def crash_on_negative_field(J, beta, h, size, seed):
        return sample_exactly(J, beta, h, size, seed) if h >= 0 else 1 / 0

    [result] = run_quick_checks(crash_on_negative_field, "law.small", max_n=12).results
    assert (result.verdict, result.crashed, result.witness["n"]) == ("error", True, 1)
    assert result.witness["predicate_ids"] == ["field.negative"]


@pytest.mark.parametrize(
    ("check_name", "is_chain"),
    [
        *(("law.temperature", False), ("law.planted", False), ("contract.rows", False), ("contract.order", False)),
        *(("contract.independence", False), ("contract.randomness", False)),
        *(("contract.period", True), ("law.critical", True), ("law.glass", True)),
    ],
)
def test_crash_witness_is_shrunk_in_each_check_type(check_name, is_chain):
    def crash_above_one_spin(J, beta, h, size, seed):
        return sample_exactly(J, beta, h, size, seed) if len(J) == 1 else 1 / 0

    profile = "deep" if check_name == "law.critical" else "quick"
    sampler = mc.declare(crash_above_one_spin, chain=is_chain)
    [result] = mc.check_sampler(sampler, profile=profile, select=check_name).results
    assert (result.verdict, result.crashed, result.witness["n"]) == ("error", True, 2)


def loop_forever():
    while True:
        pass


def exit_process():
    os._exit(255)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("handle_unsatisfiable", "is_declared", "expected_verdict"),
    [(loop_forever, True, "holds"), (loop_forever, False, "inconclusive"), (exit_process, False, "holds")],
)
def test_sampler_may_exit_or_declare_nontermination(monkeypatch, handle_unsatisfiable, is_declared, expected_verdict):
    def sample_if_satisfiable(J, beta, h, size, seed, clauses):
        if not correct_samplers.satisfies_clauses(enumerate_states(len(J)), clauses).any():
            handle_unsatisfiable()
        return sample_exactly(J, beta, h, size, seed, clauses)

    timeout_seconds = 0.2 if handle_unsatisfiable is loop_forever else 5
    monkeypatch.setattr("mplecheck.conformance.execution.isolation._INITIAL_TIMEOUT_SECONDS", timeout_seconds)
    report = run_quick_checks(sample_if_satisfiable, "unsatisfiable", nonterminating_on_unsatisfiable=is_declared)
    assert report.results[0].verdict == expected_verdict


def test_unsatisfiable_check_is_inconclusive_if_every_formula_is_refused():
    [result] = run_quick_checks(lambda J, beta, h, size, seed, clauses: None, "unsatisfiable").results
    assert result.verdict == "inconclusive"

import json
import sys
import time

import numpy as np
import pytest

import mplecheck as mc
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution import growth
from mplecheck.conformance.execution.system import load_target
from mplecheck.conformance.inputs.probe import Probe

from support import solvers
from support.helpers import EXAMPLES, get_verdicts_by_id, invoke_cli, load_report_json
from support.recorded_verdicts import assert_matches_record
from support.solvers import compute_log_z, declare_small, solve_by_enumeration
from support.witness_replay import replay_result


def run_solver_check(solver, *select, profile="quick", **options):
    return mc.check_solver(solver, profile=profile, workers=0, select=list(select), **options)


@pytest.mark.integration
@pytest.mark.parametrize("name", solvers.CORRECT)
def test_correct_solvers_pass(name):
    report = run_solver_check(solvers.CORRECT[name])
    assert_matches_record(f"correct solver/{name}", report)
    assert report.exit_code == 0
    assert report["solver.value.small"].verdict == report["solver.power"].verdict == "holds"
    assert [answer.id for answer in report.overview.answers] == ["accuracy", "power"]
    assert not {"Rows", "Seeds"} & {axis.name for axis in report.overview.axes}


@pytest.mark.slow
@pytest.mark.parametrize("name", solvers.CORRECT)
def test_correct_solvers_pass_on_fifty_seeds(name):
    assert [seed for seed in range(50) if run_solver_check(solvers.CORRECT[name], seed=seed).exit_code] == []


MESSAGE_CONSTANTS = {
    "edges twice": "factor=2",
    "0.3% in beta": "1.003",
    "offset field": "0.002",
    "rounded couplings": "2 decimals",
    "wide clauses": "8 literals",
    "cache": " h",
    "in place": " J",
}
PREDICATE_IDS = {
    "exact on trees": ["graph.cycle"],
    "clipped field": ["field.magnitude>10"],
    "bounded degree": ["graph.degree>32"],
}


@pytest.mark.parametrize("name", solvers.FAULTY)
def test_each_fault_is_refuted_and_diagnosed(name):
    solver, check_name, expected_cause_id = solvers.FAULTY[name]
    report = run_solver_check(solver, f".{check_name}")
    assert_matches_record(f"faulty solver/{name}", report)
    [result] = report.results
    assert (result.verdict, result.cause_id) == ("refuted", expected_cause_id)
    assert MESSAGE_CONSTANTS.get(name, "") in result.diagnosis
    if name in PREDICATE_IDS:
        assert result.witness["predicate_ids"] == PREDICATE_IDS[name]


@pytest.mark.integration
def test_failures_with_one_cause_are_grouped_and_shrunk():
    report = run_solver_check(solvers.FAULTY["edges twice"][0], "solver.value")
    [fault] = report.overview.faults
    assert (fault.cause_id, len(fault.ids)) == ("convention.couplings-doubled", 3)
    assert report["solver.value.small"].witness["n"] == 2


def test_convention_advice_accounts_for_declared_convention():
    [result] = run_solver_check(declare_small(compute_log_z, factor=2), ".small").results
    assert (result.cause_id, result.diagnosis.rpartition("; ")[2]) == (
        "convention.couplings-halved",
        "declare factor=1",
    )


def test_error_above_declared_tolerance_is_refuted():
    assert run_solver_check(declare_small(solvers.solve_with_noise, tolerance=0.001), ".small").exit_code == 1


def test_power_is_inconclusive_when_tolerance_exceeds_mutant_error():
    solver = declare_small(solvers.solve_with_noise, tolerance=0.5)
    report = run_solver_check(solver, ".power", profile="standard")
    assert get_verdicts_by_id(report) == {"solver.power": "inconclusive"}
    assert report["solver.power"].figures["error from 10% in β"] < 0.5


def solve_with_crash_on_negative_field(J, beta, h):
    return compute_log_z(J, beta, h) + 0 / int(h >= 0)


def solve_without_means_above_eight_spins(J, beta, h):
    return solve_by_enumeration(J, beta, h) if len(J) <= 8 else compute_log_z(J, beta, h)


def test_crash_is_an_error_with_shrunk_witness_and_predicate():
    [result] = run_solver_check(declare_small(solve_with_crash_on_negative_field), ".small").results
    assert (result.verdict, result.witness["n"]) == ("error", 1)
    assert result.witness["predicate_ids"] == ["field.negative"]


def test_refutation_also_records_crashes():
    solver = declare_small(lambda J, beta, h: solve_with_crash_on_negative_field(J, 2 * beta, h))
    [result] = run_solver_check(solver, ".small").results
    assert (result.verdict, result.crashed) == ("refuted", True)


def test_output_returned_by_one_call_is_required_of_all():
    [result] = run_solver_check(declare_small(solve_without_means_above_eight_spins), ".small").results
    assert (result.verdict, result.cause_id, result.witness["n"]) == ("refuted", "output.malformed", 9)
    assert "magnetization" in result.summary


def test_repeated_call_with_different_output_is_refuted():
    call_keys = set()

    def solve(J, beta, h):
        is_repeated = (key := (J.tobytes(), beta, h)) in call_keys
        call_keys.add(key)
        return compute_log_z(J, beta, h) + is_repeated

    [result] = run_solver_check(declare_small(solve), ".independent-calls").results
    assert (result.verdict, result.cause_id) == ("refuted", "state.unrepeatable-result")


@pytest.mark.parametrize(
    ("function", "check_name", "expected_call_count"),
    [
        (lambda J, beta, h: compute_log_z(J, 2 * beta, h), "small", 1),
        (solve_with_crash_on_negative_field, "small", 1),
        (solve_without_means_above_eight_spins, "small", 1),
        (solvers.solve_with_in_place_scaling, "inputs", 1),
        (solvers.solve_with_cache_ignoring_field, "independent-calls", 2),
    ],
)
def test_replay_evaluates_only_the_stored_input(function, check_name, expected_call_count):
    [result] = run_solver_check(declare_small(function), f".{check_name}").results
    replayed = replay_result("solver", result, declare_small(function))
    assert result.verdict != "holds"
    assert (replayed.verdict, replayed.cause_id) == (result.verdict, result.cause_id)
    call_sizes = []

    def solve_and_record(J, beta, h):
        call_sizes.append(len(J))
        return solve_by_enumeration(J, beta, h)

    assert replay_result("solver", result, declare_small(solve_and_record)).verdict == "holds"
    assert call_sizes == [result.witness["n"]] * expected_call_count


def test_replay_of_unsatisfiable_formula():
    faulty_solver = solvers.FAULTY["floor"][0]
    [result] = run_solver_check(faulty_solver, ".unsatisfiable").results
    assert replay_result("solver", result, faulty_solver).verdict == "refuted"
    assert replay_result("solver", result, solvers.CORRECT["brute force"]).verdict == "holds"


@pytest.mark.parametrize(
    ("compute_seconds", "graphs", "expected_max_n"),
    [
        (lambda n: 1e-7 * 2**n, "any", 24),
        (lambda n: 0.3 + 1e-7 * 2**n, "any", 24),
        (lambda n: 1e-6 * 2**n, "torus", 16),
        (lambda n: 1e-4 * n**3, "any", None),
    ],
)
def test_exponential_growth_is_detected_before_large_probes(compute_seconds, graphs, expected_max_n, monkeypatch):
    call_sizes = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(map(compute_seconds, call_sizes)))
    drop_reason = growth.detect_exponential_growth(Declaration(graphs=graphs), call_sizes.append)
    assert (drop_reason and max(call_sizes)) == expected_max_n


def test_probes_predicted_to_exceed_time_budget_are_dropped(monkeypatch):
    evaluated_probes = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum((probe.n / 17) ** 4 for probe in evaluated_probes))
    probes = [Probe(mc.Model(mc.families.empty(n))) for n in (65, 17, 33)]
    drop_reason = growth.evaluate_in_size_order(Declaration(), evaluated_probes.extend, probes)
    assert [probe.n for probe in evaluated_probes] == [17, 33]
    assert "33" in drop_reason


PROGRAM_SOURCE = """
import csv, sys
from pathlib import Path
import numpy as np

directory = Path(sys.argv[1])
lines = ["case,log_z"]
for case in csv.DictReader(open(directory / "cases.csv")):
    n = int(case["n"])
    states = 1.0 - 2 * (np.arange(2**n)[:, None] >> np.arange(n) & 1)
    energies = states @ np.loadtxt(directory / case["h"], ndmin=1) * FIELD_FACTOR
    for edge in csv.DictReader(open(directory / case["couplings"])):
        products = states[:, int(edge["i"]) - 1] * states[:, int(edge["j"]) - 1]
        energies += float(case["beta"]) * float(edge["weight"]) * products
    log_z = np.logaddexp.reduce(energies)
    lines.append(f"{case['case']},{log_z}")
    np.savetxt(directory / case["magnetization"], np.exp(energies - log_z) @ states)
(directory / "answers.csv").write_text("\\n".join(lines))
"""


@pytest.mark.integration
def test_program_is_checked_and_its_witness_replayed(write, tmp_path):
    correct_command, faulty_command = (
        f"{sys.executable} {write(f'{factor}.py', PROGRAM_SOURCE.replace('FIELD_FACTOR', factor))}" for factor in "12"
    )
    options = ["--site-fields", "--max-n", 6, "--profile", "quick", "-n", 1, "-k", ".small", "--out", tmp_path / "out"]
    assert invoke_cli("check", "solver", "--command", faulty_command, *options).exit_code == 1
    assert load_report_json(tmp_path / "out")["results"][0]["cause_id"] == "convention.field-doubled"
    [witness_path] = (tmp_path / "out/witnesses").iterdir()
    assert np.shape(json.loads(witness_path.read_text())["witness"]["exact"]["magnetization"]) == (1,)
    assert invoke_cli("replay", witness_path, "--command", faulty_command).exit_code == 1
    assert invoke_cli("replay", witness_path, "--command", correct_command).exit_code == 0


def run_example_solver(target, output_directory):
    """Return the results of the checks that the solver `target` fails, by check id."""
    invoke_cli("check", "solver", EXAMPLES / target, "--profile", "quick", "-n", 1, "--out", output_directory)
    results = load_report_json(output_directory)["results"]
    return {result["id"]: result for result in results if result["verdict"] not in ("holds", "not-applicable")}


@pytest.mark.integration
def test_pyagrum_crashes_on_large_local_fields(tmp_path):
    failures = run_example_solver("pyagrum_solver.py:junction_tree", tmp_path)
    assert list(failures) == ["solver.value.extremes"]
    assert failures["solver.value.extremes"]["witness"]["predicate_ids"][0].startswith("law.local-field>")


@pytest.mark.integration
def test_dwave_omits_isolated_spins_unless_patched(tmp_path):
    failures = run_example_solver("dwave_solver.py:tree_decomposition", tmp_path / "original")
    assert {check_id: result["cause_id"] for check_id, result in failures.items()} == {
        f"solver.value.{name}": "graph.zero-field-isolated-spins-dropped" for name in ("small", "extremes", "large")
    }
    assert run_example_solver("dwave_solver.py:mended", tmp_path / "patched") == {}


@pytest.mark.integration
def test_third_party_faults_are_confirmed_by_enumeration():
    solve_with_dwave = load_target(f"{EXAMPLES}/dwave_solver.py:tree_decomposition")
    solve_with_pyagrum = load_target(f"{EXAMPLES}/pyagrum_solver.py:junction_tree")
    J = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 0]])
    assert compute_log_z(J, 0.5, 0) - solve_with_dwave(J, 0.5, np.zeros(3))["log_z"] == pytest.approx(np.log(2))
    assert solve_by_enumeration(J, -700, -900)["magnetization"] == pytest.approx([-1, -1, -1])
    with pytest.raises(Exception, match="incompatible"):
        solve_with_pyagrum(J, -700, np.full(3, -900.0))

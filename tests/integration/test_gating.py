"""Known failures, approximate evidence, redaction of secrets, and replay of untrusted witnesses."""

import json
import re
import shlex

import numpy as np
import pytest

import mplecheck as mc
from mplecheck.checks import VerdictEvidence

from support.helpers import EXAMPLES, invoke_cli, load_report_json


def build_estimator(fallback):
    def estimate(J, spins):
        fit = mc.fit(mc.Model(J), spins)
        return (fit.beta, fit.h) if fit.exists else fallback()

    return estimate


def check_with_known_failure(function, known_failure="existence.flat", select=("existence.flat", "value.fixed")):
    return mc.check_estimator(function, profile="quick", select=select, known_failure=known_failure)


def test_known_failure_passes_while_other_failures_gate():
    always_finite_estimator = build_estimator(lambda: (0.0, 0.0))
    report = check_with_known_failure(always_finite_estimator)
    assert (report.exit_code, [result.id for result in report.known_failures]) == (0, ["estimator.existence.flat"])
    assert report["estimator.existence.flat"].verdict == "refuted"
    assert "1 failing as known" in report.headline
    assert check_with_known_failure(always_finite_estimator, select="existence.").exit_code == 1


def test_passing_known_failure_fails_run():
    report = check_with_known_failure(build_estimator(lambda: None))
    assert (report.exit_code, report.known_failures) == (1, [])
    assert "take it off the list" in report.surprises[0].summary


def test_crashing_known_failure_fails_run():
    report = check_with_known_failure(build_estimator(lambda: 1 / 0))
    assert (report.passed, report.known_failures) == (False, [])


def build_constant_claim(claim_id, verdict, evidence="exact", **metadata):
    return mc.claim(claim_id, **metadata)(lambda: VerdictEvidence(verdict, "So it is.", evidence=evidence))


def run_claims(claims, **options):
    return mc.run("quick", claims, select="mine.", workers=0, **options)


@pytest.mark.parametrize(("verdict", "status"), [("refuted", 0), ("holds", 1), ("inconclusive", 3), ("error", 3)])
def test_known_failure_accepts_only_refuted_verdict(verdict, status):
    assert run_claims(build_constant_claim("mine.it", verdict), known_failure="mine.").exit_code == status


def test_known_failure_with_exact_id_does_not_match_longer_id():
    claims = [build_constant_claim("mine.ring-4", "refuted"), build_constant_claim("mine.ring-40", "refuted")]
    assert [result.id for result in run_claims(claims, known_failure="mine.ring-4").surprises] == ["mine.ring-40"]
    assert run_claims(claims, known_failure="ring-4").passed


@pytest.mark.parametrize("pattern", ["", "mine.typo"])
def test_unmatched_known_failure_raises(pattern):
    with pytest.raises(mc.InputError, match="names no check"):
        run_claims(build_constant_claim("mine.it", "refuted"), known_failure=[pattern])


@pytest.mark.parametrize(("evidence", "status"), [("exact", 1), ("statistical", 1), ("approximate", 3)])
def test_approximate_evidence_cannot_refute(evidence, status):
    report = run_claims(build_constant_claim("mine.it", "refuted", evidence))
    assert (report.exit_code, report["mine.it"].verdict) == (status, "refuted" if status == 1 else "inconclusive")


def test_approximate_evidence_is_not_compared_with_baseline(write):
    def build_claims(verdict):
        return [
            build_constant_claim("mine.it", verdict, "approximate", kind="measurement"),
            build_constant_claim("mine.sure", "holds"),
        ]

    baseline = write("baseline.json", run_claims(build_claims("holds")).to_json())
    report = run_claims(build_claims("refuted"), baseline=baseline)
    assert (report.passed, list(report.baseline.not_comparable)) == (True, ["mine.it"])


def simulate_slow_chains(chain_count, sweep_count=2000, beta=0.6):
    """Return stationary heat-bath chains on the 4 × 4 torus, which stay in one mode for hundreds of sweeps."""
    rng = np.random.default_rng(0)
    model = mc.Model(mc.families.lattice(4, 4, periodic=True))
    J = model.couplings.toarray()
    spins = mc.gibbs(model, beta).sample(chain_count, rng=rng).astype(float)
    rows = np.empty((chain_count, sweep_count, model.n), np.int8)
    for sweep_index in range(sweep_count):
        for site_index in range(model.n):
            plus_probability = 1 / (1 + np.exp(-2 * beta * spins @ J[site_index]))
            spins[:, site_index] = np.where(rng.random(chain_count) < plus_probability, 1, -1)
        rows[:, sweep_index] = spins
    return model, rows


@pytest.mark.parametrize("chain_count", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_slowly_mixing_correct_chain_is_not_refuted(chain_count):
    model, chains = simulate_slow_chains(chain_count)
    reports = [mc.check_samples(model, rows, 0.6, chain=True, seed=seed) for seed, rows in enumerate(chains)]
    assert [result.id for report in reports for result in report.results if result.verdict == "refuted"] == []


ZERO_ESTIMATE_SCRIPT = """
for case in $(tail -n +2 "$2/cases.csv" | cut -d, -f1); do echo "$case,0"; done | sed '1i case,beta' > "$2/answers.csv"
"""
FAILING_SCRIPT = 'echo "cannot log in with $TOKEN: bad option $1" >&2; exit 1'


@pytest.mark.integration
@pytest.mark.parametrize(
    ("script", "status"), [(ZERO_ESTIMATE_SCRIPT, 1), (FAILING_SCRIPT, 3)], ids=["refuted", "error"]
)
def test_command_secrets_are_redacted_in_all_files(write, tmp_path, script, status):
    command = f"env TOKEN=hunter2 sh {write('program.sh', script)} --password=swordfish"
    arguments = ["check", "estimator", "--command", command, "-k", "value.fixed", "--profile=quick", "-n1"]
    assert invoke_cli(*arguments, "--out", tmp_path / "out").exit_code == status
    file_contents = {path.name: path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert [name for name, text in file_contents.items() if re.search("hunter2|swordfish|TOKEN|--password", text)] == []
    report = load_report_json(tmp_path / "out")
    assert report["provenance"]["job"]["command"] == f"env <hidden> <hidden> {tmp_path / 'program.sh'} <hidden>"
    assert status == 1 or "cannot log in with <hidden>: bad option <hidden>" in report["results"][0]["summary"]
    assert "restore the original arguments" in invoke_cli(*shlex.split(report["results"][0]["rerun"])[1:]).output


def get_witness_path(output_directory):
    [path] = (output_directory / "witnesses").iterdir()
    return path


@pytest.mark.parametrize("job_field", ["command", "target", "claims"])
def test_replay_does_not_run_code_named_in_witness(write, tmp_path, job_field):
    marker_path = tmp_path / "it ran"
    code_path = write("foreign.py", f"open({str(marker_path)!r}, 'w')")
    job = {
        "command": {"kind": "estimator", "command": f"touch '{marker_path}'"},
        "target": {"kind": "estimator", "target": f"{code_path}:estimator"},
        "claims": {"kind": "run", "claims": [str(code_path)]},
    }[job_field]
    context = {"schema": 1, "seed": 0, "profile": "quick", "false_alarm": 1e-6, "summary": "", "witness": {}}
    witness = write("witness.json", json.dumps(context | {"id": "estimator.value.fixed", "job": job}))
    cli_result = invoke_cli("replay", witness)
    assert (cli_result.exit_code, "--target" in cli_result.output, marker_path.exists()) == (2, True, False)


@pytest.mark.integration
def test_replay_runs_user_command_and_writes_report(write, tmp_path):
    mc.check_estimator(lambda J, spins: 0.0, profile="quick", select="value.fixed", out=tmp_path / "first")
    arguments = [
        "replay",
        get_witness_path(tmp_path / "first"),
        "--command",
        f"sh {write('program.sh', ZERO_ESTIMATE_SCRIPT)} unused",
    ]
    assert invoke_cli(*arguments, "--out", tmp_path / "first").exit_code == 2
    assert invoke_cli(*arguments, "--out", tmp_path / "again").exit_code == 1
    assert [result["verdict"] for result in load_report_json(tmp_path / "again")["results"]] == ["refuted"]


@pytest.mark.integration
def test_rerun_command_includes_overridden_inferred_option(write, tmp_path):
    target = f"{write('mine.py', 'def estimator(J, spins, clauses=()): return 0.0')}:estimator"
    invoke_cli("check", "estimator", target, "--no-takes-clauses", "-k", "all-frozen", "-n1", "--out", tmp_path / "out")
    assert "--no-takes-clauses" in load_report_json(tmp_path / "out")["results"][0]["rerun"]


@pytest.mark.integration
def test_example_workflow_detects_regression(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workflow = (EXAMPLES / "github-actions.yml").read_text()
    [step] = re.findall(r"run: >-\n(.*?)\n      - ", workflow, re.DOTALL)
    _, *arguments = [*shlex.split(step), "--profile=quick", "-n1", "-k", "existence.", "-k", "value.fixed"]
    source_prefix = "import mplecheck as mc\ndef estimate(J, spins):\n    fit = mc.fit(mc.Model(J), spins)\n"
    write("estimator.py", source_prefix + "    return (fit.beta, fit.h) if fit.exists else (0.0, 0.0)\n")
    baseline_index = arguments.index("--baseline")
    assert invoke_cli(*arguments[:baseline_index], *arguments[baseline_index + 2 :]).exit_code == 0
    (tmp_path / "reports/latest/report.json").rename(arguments[baseline_index + 1])
    assert invoke_cli(*arguments).exit_code == 0
    write("estimator.py", source_prefix + "    return (1.1 * fit.beta, fit.h) if fit.exists else (0.0, 0.0)\n")
    assert invoke_cli(*arguments).exit_code == 1

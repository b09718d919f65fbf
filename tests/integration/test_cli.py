import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families
from mplecheck.claims import list_built_in_claims
from mplecheck.options.subjects import SUBJECTS
from mplecheck.render import FORMATS

from support.helpers import EXAMPLES, invoke_cli, load_report_json

RING_EDGE_LIST = "".join(f"{i} {(i + 1) % 12}\n" for i in range(12))


@pytest.fixture
def fit(write):
    def run_fit(spin_signs, *options):
        spins = write("spins.txt", "\n".join(spin_signs))
        return invoke_cli("fit", "--couplings", write("ring.txt", RING_EDGE_LIST), "--spins", spins, *options)

    return run_fit


def test_fit_prints_input_summary_first(fit):
    lines = fit("++++-+++---+").output.splitlines()
    assert lines[0] == "Couplings: edge list, 12 nodes, 12 edges, every coupling 1."
    for fragment in ("+1 is +", "node 0 is variable 1", "Flippable spins: 12", "beta = 0.35236", "h = 0.1656"):
        assert fragment in "\n".join(lines)


def test_fit_json_contains_estimate(fit):
    data = json.loads(fit("++++-+++---+", "--json", "--field", 0).stdout)
    assert (data["n"], data["exists"], data["se_h"]) == (12, True, None)
    assert data["beta"] == pytest.approx(np.log(5) / 4)


def test_fit_prints_reason_when_estimate_does_not_exist(fit):
    assert "No estimate exists: separation" in fit("+-" * 6).output
    assert "beta =" not in fit("+-" * 6).output
    assert json.loads(fit("+-" * 6, "--json").stdout)["beta"] is None


@pytest.mark.parametrize("signs", ["++++-+++---+", "+-" * 6])
def test_fit_plot_does_not_overwrite_file(fit, tmp_path, signs):
    assert fit(signs, "--plot", tmp_path / "plot.png").exit_code == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert fit(signs, "--plot", tmp_path / "plot.png").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -k nothing", "no check matches"),
        ("run -k reference.ring -k nothing", "no check matches 'nothing'"),
        ("run -n 0", "1 or more"),
        ("run --known-failure nothing", "names no check"),
        ("run --profile fast", "profile must be"),
        ("run --false-alarm 2", "between 0 and 1"),
        ("run --baseline missing.json", "cannot read"),
        ("run --claims missing.py", "cannot load"),
        ("list -k nothing", "no claim matches"),
        ("explain truncated.score-tale", "try truncated.score-tail"),
        ("replay missing.json", "cannot read"),
        ("fit --spins missing.csv", "give couplings"),
        ("fit --couplings missing.csv --spins missing.csv", "No such file"),
        ("check estimator", "either as FILE.py:NAME or with --command"),
        ("check estimator missing.py:f", "cannot load"),
        ("check sampler --command no-such-program", "cannot find"),
    ],
)
def test_invalid_usage_exits_2_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli_result = invoke_cli(*arguments.split())
    assert (cli_result.exit_code, message in cli_result.output, list(tmp_path.iterdir())) == (2, True, [])


def test_list_and_explain_print_claims():
    listed_ids = [line.split()[0] for line in invoke_cli("list", "-k", "as-printed").output.splitlines()]
    assert listed_ids == sorted(
        claim.metadata.id for claim in list_built_in_claims() if "as-printed" in claim.metadata.id
    )
    assert "Repair: Replace (12 + 4B)·n" in invoke_cli("explain", "truncated.score-tail.as-printed").output
    assert "exact law" in invoke_cli("explain", "sampler.law.glass").output


@pytest.mark.parametrize("subject_name", SUBJECTS)
def test_subject_has_command_explanations_and_pytest_cases(subject_name):
    usage = invoke_cli("check", subject_name, "--help").output
    assert ("--known-failure" in usage, "--objective" in usage) == (True, subject_name == "learner")
    _, cases = mc.parametrize_with_checks(**{subject_name: lambda *_: None}, profile="quick").args
    assert cases[-1].id.startswith(f"{subject_name}.")
    assert "Statement:" in invoke_cli("explain", cases[-1].id).output


def test_failed_run_can_be_rerun_replayed_and_rendered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    selection = ["--claims", EXAMPLES / "conjectures.py", "-k", "information", "--seed", 5, "--profile", "quick"]
    assert invoke_cli("run", *selection).exit_code == 1
    [result] = load_report_json("reports/latest")["results"]
    assert invoke_cli(*shlex.split(result["rerun"])[1:]).exit_code == 1
    assert load_report_json("reports/rerun")["results"][0]["figures"] == result["figures"]
    assert (
        invoke_cli(
            "replay", "reports/latest/witnesses/mine.information-identity.json", "--target", selection[1]
        ).exit_code
        == 1
    )
    assert invoke_cli("report", "reports/latest/report.json", "--out", "again").exit_code == 0
    for format, (name, _) in FORMATS.items():
        original = (tmp_path / "reports/latest" / name).read_text()
        assert (tmp_path / "again" / name).read_text() == original
        assert invoke_cli("report", "reports/latest", "--format", format).stdout == original
    assert load_report_json("again")["provenance"].keys() >= {"profile", "versions", "platform"}


@pytest.mark.integration
def test_check_samples_detects_wrong_beta(write, tmp_path):
    np.savetxt(tmp_path / "draws.csv", (mc.sample(mc.Model(families.ring(12)), 0.4, 0.1, 3000, rng=0).spins + 1) // 2)
    arguments = [
        "check",
        "samples",
        tmp_path / "draws.csv",
        "--couplings",
        write("ring.txt", RING_EDGE_LIST),
        "--field",
        0.1,
        "-n",
        1,
    ]
    assert invoke_cli(*arguments, "--beta", 0.4, "--out", tmp_path / "out").exit_code == 0
    wrong_beta_result = invoke_cli(*arguments, "--beta", 0.2, "--out", tmp_path / "out")
    assert (wrong_beta_result.exit_code, "couplings are doubled" in wrong_beta_result.output) == (1, True)


def test_help_does_not_import_numpy():
    process = subprocess.run([sys.executable, "-X", "importtime", "-m", "mplecheck", "--help"], capture_output=True)
    assert (b"audit" in process.stdout, b"numpy" in process.stderr) == (True, False)

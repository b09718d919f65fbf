"""A run preserves the user's files, leaves no temporary files, and exits with status 1 only for a verdict."""

import os
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from scipy import optimize

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.render import FORMATS

from support.helpers import (
    CLI_COMMAND,
    EXAMPLES,
    FAILING_CLAIMS_PATH,
    invoke_cli,
    load_report_json,
    mark_journal_unfinished,
)

FIELD_DATA_ARGUMENTS = ["--spins", EXAMPLES / "field.csv", "--lattice", "x,y"]
RING_CLAIM_ARGUMENTS = ["run", "--profile=quick", "-n1", "-k", "reference.ring"]


def check_wrong_solver(output_directory, factor=2, **options):
    def solve(J, beta, h):
        return mc.gibbs(mc.Model(J), factor * beta, h).log_z

    options = {"profile": "quick", "select": "value.small", "out": output_directory} | options
    return mc.check_solver(mc.declare(solve, max_n=3), **options)


def read_files(directory):
    files = [*directory.glob("report.*"), *directory.glob("witnesses/*")]
    return {file.relative_to(directory): file.read_bytes() for file in files}


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")
@pytest.mark.parametrize(
    "run_second_job",
    [
        lambda output_directory: invoke_cli(
            "audit", *FIELD_DATA_ARGUMENTS, "-k", "connected", "--out", output_directory
        ),
        lambda output_directory: check_wrong_solver(output_directory, factor=1),
        lambda output_directory: check_wrong_solver(output_directory, select="contract.inputs"),
        lambda output_directory: check_wrong_solver(output_directory, seed=1),
    ],
    ids=["audit", "function of the same name", "selection", "seed"],
)
def test_different_run_archives_previous_report(tmp_path, run_second_job):
    check_wrong_solver(tmp_path)
    previous_files = read_files(tmp_path)
    assert any(path.parts[0] == "witnesses" for path in previous_files)
    run_second_job(tmp_path)
    assert read_files(tmp_path / "previous/1") == previous_files != read_files(tmp_path)


def test_same_command_replaces_report_and_different_command_prints_archive_path(tmp_path):
    for _ in range(2):
        invoke_cli("audit", *FIELD_DATA_ARGUMENTS, "-k", "connected", "--out", tmp_path)
    assert not (tmp_path / "previous").exists()
    assert (
        str(tmp_path / "previous/1")
        in invoke_cli("audit", *FIELD_DATA_ARGUMENTS, "-k", "zero-field", "--out", tmp_path).output
    )


@pytest.mark.parametrize("settings", [{"profile": "standard"}, {"profile": "deep", "seed": 1}])
def test_audit_baseline_detects_changed_data_under_any_settings(tmp_path, settings):
    model = mc.Model(families.lattice(8, 20))
    original, changed = (mc.sample(model, beta, rng=0).spins for beta in (0.1, 0.3))
    mc.audit(model, spins=original, profile="quick", select="estimate", out=tmp_path)
    options = {"select": "estimate", "baseline": tmp_path / "report.json", **settings}
    assert mc.audit(model, spins=original, **options).baseline.unchanged == ["audit.estimate"]
    assert mc.audit(model, spins=changed, **options).exit_code == 1


@pytest.mark.integration
def test_resume_ignores_module_aliases_shared_by_libraries(tmp_path):
    options = (
        f"claims={str(FAILING_CLAIMS_PATH)!r}, select='reference.ring', workers=1, out={str(tmp_path)!r}, resume=True"
    )
    program = [sys.executable, "-c", f"import pandas, mplecheck as mc; mc.run('quick', {options})"]
    subprocess.run(program, check=True)
    mark_journal_unfinished(tmp_path)
    subprocess.run(program, check=True)


DATA_SOLVER_SOURCE = """
from pathlib import Path
import mplecheck as mc

def solve(J, beta, h):
    Path(__file__).with_name("log.txt").write_text(str(beta))
    return mc.gibbs(mc.Model(J), float(Path(__file__).with_name("factor.txt").read_text()) * beta, h).log_z
"""


@pytest.mark.integration
@pytest.mark.parametrize("options", [[], ["--python", sys.executable]])
def test_resume_is_refused_after_data_file_changes(write, tmp_path, options):
    target = f"{write('data_solver.py', DATA_SOLVER_SOURCE)}:solve"
    command = ["check", "solver", target, "--profile=quick", "-n1", "-k", "contract.inputs", "--resume", *options]
    command += ["--out", tmp_path / "out"]
    write("factor.txt", "1")
    for _ in range(2):
        result = invoke_cli(*command)
        assert result.exit_code == 0, result.output
        mark_journal_unfinished(tmp_path / "out")
    write("factor.txt", "2")
    result = invoke_cli(*command)
    assert (result.exit_code, "factor.txt has changed" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("error", "status", "text"),
    [
        (KeyboardInterrupt(), 130, "--resume"),
        (MemoryError(), 3, "out of memory"),
        (SystemExit(1), 3, "unexpected SystemExit"),
        (ZeroDivisionError("division by zero"), 3, "unexpected ZeroDivisionError"),
    ],
)
def test_crash_while_writing_report_is_not_status_1(monkeypatch, tmp_path, error, status, text):
    def raise_error(report):
        raise error

    command = ["audit", *FIELD_DATA_ARGUMENTS, "-k", "connected", "--out", tmp_path]
    invoke_cli(*command)
    monkeypatch.setitem(FORMATS, "html", ("report.html", raise_error))
    result = invoke_cli(*command)
    assert (result.exit_code, text in result.output) == (status, True)
    assert load_report_json(tmp_path)["results"]
    assert not (tmp_path / "report.html").exists(), "the earlier page would contradict report.json"


@pytest.mark.parametrize("arguments", [["--help"], ["fit", *FIELD_DATA_ARGUMENTS]], ids=["help", "fit"])
@pytest.mark.parametrize("destination", ["full device", "closed pipe"])
def test_unwritable_standard_output_is_status_2(arguments, destination):
    if destination == "full device":
        descriptor = os.open("/dev/full", os.O_WRONLY)
    else:
        read_descriptor, descriptor = os.pipe()
        os.close(read_descriptor)
    process = subprocess.run([*CLI_COMMAND, *arguments], stdout=descriptor, stderr=subprocess.PIPE, text=True)
    os.close(descriptor)
    assert (process.returncode, process.stderr[:6], "Traceback" in process.stderr) == (2, "Error:", False)


def test_tls_scheduler_without_certificate_is_status_2(tmp_path):
    result = invoke_cli(*RING_CLAIM_ARGUMENTS, "--scheduler", "tls://127.0.0.1:1", "--out", tmp_path)
    assert (result.exit_code, "Dask" in result.output) == (2, True)


def test_matplotlib_settings_do_not_change_report(tmp_path):
    report = check_wrong_solver(None)
    render_html = FORMATS["html"][1]
    expected = render_html(report)
    with mpl.rc_context({"text.usetex": True, "figure.facecolor": "red", "savefig.bbox": "tight"}):
        assert render_html(report) == expected
    assert "data:image/svg" in expected


@pytest.mark.integration
def test_command_timeout_leaves_no_temporary_files(write, tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    script = write("hang.sh", "mktemp -d\nsleep 60\n")
    arguments = ["check", "solver", "--command", f"sh {script}", "--time-budget=2", "-k", "contract.inputs", "-n1"]
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    assert subprocess.run([*CLI_COMMAND, *arguments, "--out", tmp_path / "out"], env=environment).returncode == 3
    assert list(temporary_directory.iterdir()) == []


def test_each_check_has_duration_in_json_and_junit(tmp_path):
    check_wrong_solver(tmp_path, select=["value.small", "contract.inputs"])
    durations = {result["id"]: result["duration_seconds"] for result in load_report_json(tmp_path)["results"]}
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert {case.get("name"): float(case.get("time")) for case in cases} == durations
    assert min(durations.values()) > 0


def fail_linear_program(*_, **__):
    return SimpleNamespace(success=False, status=4, message="numerical difficulties", x=None, fun=None)


def test_failed_linear_program_leaves_existence_undecided(monkeypatch):
    rng = np.random.default_rng(0)
    first_covariate, second_covariate = rng.normal(size=(2, 40))
    model = mc.Model(families.ring(40), covariates={"first": first_covariate, "second": second_covariate})
    spins = np.where(first_covariate + second_covariate > 0, 1, -1)
    assert "undecided" not in mc.fit(model, spins).reason
    monkeypatch.setattr(optimize, "linprog", fail_linear_program)
    fit = mc.fit(model, spins)
    assert (fit.exists, "undecided" in fit.reason) == (False, True)
    assert mc.audit(model, spins=spins, select="estimate")["audit.estimate"].verdict == "inconclusive"
    with pytest.raises(RuntimeError, match="undecided"):
        reference.mple_exists(reference.Family.of(model), spins)


def test_failed_linear_program_leaves_learned_couplings_undecided(monkeypatch):
    rows = np.random.default_rng(0).choice([-1, 1], (400, 5))
    # No row has its first three spins equal, so the couplings among them diverge.
    spins = rows[np.abs(rows[:, :3].sum(axis=1)) < 3]
    assert "undecided" not in mc.learn(spins).reason
    monkeypatch.setattr(optimize, "linprog", fail_linear_program)
    learned = mc.learn(spins)
    assert (learned.exists, "undecided" in learned.reason) == (False, True)


DRAW_PROGRAM = (
    "import mplecheck as mc; print(mc.sample(mc.Model(mc.families.lattice(10, 40)), 0.3, rng=0).spins.tolist())"
)


def test_exact_draws_do_not_depend_on_vector_instructions():
    features = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(features)}
    output = subprocess.check_output([sys.executable, "-c", DRAW_PROGRAM], env=environment, text=True)
    assert output.strip() == str(mc.sample(mc.Model(families.lattice(10, 40)), 0.3, rng=0).spins.tolist())

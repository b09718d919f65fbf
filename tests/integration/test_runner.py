"""Workers, interruptions and the output directory."""

import errno
import json
import os
import pickle
import platform
import resource
import signal
import subprocess
import sys
import time
from contextlib import closing, nullcontext
from functools import partial
from unittest.mock import MagicMock

import joblib
import numpy as np
import pytest

import mplecheck as mc
from mplecheck.api.execution import run_job
from mplecheck.api.jobs import Job
from mplecheck.checks import Batch, Check, CheckMetadata
from mplecheck.runner import backends
from mplecheck.runner.pool import Pool

from support.helpers import (
    FAILING_CLAIMS_PATH,
    MIXED_SELECTION,
    build_select_flags,
    count_executed_batches,
    get_verdicts_by_id,
    invoke_cli,
    is_running,
    list_traced_pids,
    load_comparable_results,
    load_report_json,
    start_cli_process,
    wait_until,
)

SLOW_RUN_ARGUMENTS = ["run", "--claims", FAILING_CLAIMS_PATH, "-k", "troubled.slow", "-k", "troubled.before", "-n", 1]


def run_claims(output_directory, **options):
    return mc.run(
        **{"claims": FAILING_CLAIMS_PATH, "select": "troubled.before", "workers": 0, "out": output_directory} | options
    )


def test_results_do_not_depend_on_worker_count_or_selection(tmp_path):
    arguments = ["run", "--profile=quick", "--claims", FAILING_CLAIMS_PATH, *build_select_flags(MIXED_SELECTION)]
    cli_result = invoke_cli(*arguments, "-n", 2, "--out", tmp_path / "two")
    assert cli_result.exit_code == 0, cli_result.output
    full_report = run_claims(tmp_path / "here", profile="quick", select=MIXED_SELECTION)
    assert load_comparable_results(tmp_path / "here") == load_comparable_results(tmp_path / "two")
    check_id = "sound.first-tails"
    assert run_claims(None, profile="quick", select=check_id)[check_id].figures == full_report[check_id].figures
    assert run_claims(None, profile="quick", select=check_id, seed=1)[check_id].figures != full_report[check_id].figures


def test_worker_crash_fails_one_check():
    report = run_claims(None, select=["troubled.before", "troubled.crash", "troubled.after"], workers=1)
    assert list(get_verdicts_by_id(report).values()) == ["holds", "error", "holds"]
    assert "Killed" in report["troubled.crash"].summary
    assert report.exit_code == 3


SPAWN_CHILD_SOURCE = """
import ctypes, os, subprocess, sys
child = subprocess.Popen(["sleep", "600"])
for pid in (os.getpid(), child.pid):
    open(os.environ["TRACE_DIRECTORY"] + f"/{pid}.pid", "w")
"""


@pytest.mark.integration
@pytest.mark.parametrize(
    ("statement", "timeout_seconds", "message"),
    [
        ("ctypes.PyDLL(None).sleep(600)", 1, "timed out after 1 s"),
        ("ctypes.string_at(0)", 120, "Segmentation fault"),
        ("sys.exit(7)", 120, "SystemExit: 7"),
        ("print('final output'); os._exit(255)", 120, "status 255. Its last output: final output"),
        ("while True: print('x' * 10**5)", 120, "output limit exceeded"),
    ],
)
def test_failing_user_code_fails_one_batch_and_leaves_no_process(traces, statement, timeout_seconds, message):
    valid_payload = pickle.dumps(partial(str, "ok"))
    with closing(Pool()) as pool:
        assert pool.call(valid_payload, 120).output == "ok"
        assert message in pool.call(pickle.dumps(partial(exec, SPAWN_CHILD_SOURCE + statement)), timeout_seconds).error
        assert pool.call(valid_payload, 120).output == "ok"
    assert len(list_traced_pids(traces)) == 2
    wait_until(lambda: not any(map(is_running, list_traced_pids(traces))), 10)


@pytest.mark.integration
def test_aborting_implementation_gives_error_verdict(write, tmp_path):
    target = f"{write('mine.py', 'import os; estimator = lambda J, spins: os.abort()')}:estimator"
    cli_result = invoke_cli("check", "estimator", target, "-k", "value.fixed", "-n", 1, "--out", tmp_path / "out")
    [result] = load_report_json(tmp_path / "out")["results"]
    assert (cli_result.exit_code, result["verdict"], "Aborted" in result["summary"]) == (3, "error", True)


def build_job_with_pilot(run_pilot, timeout=60):
    check = Check.from_single_batch(CheckMetadata(id="it"), lambda _: mc.at_most("one", 1, 2))
    return Job(
        "Tool",
        lambda _: [check],
        {"kind": "tool"},
        "f(",
        build_pilot_batch=lambda *_: Batch("pilot", run_pilot, timeout),
    )


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (build_job_with_pilot(lambda _: "It is slow."), "It is slow."),
        (build_job_with_pilot(lambda _: time.sleep(60), timeout=0.05), "did not end within 0.05 s"),
    ],
)
def test_slow_pilot_warns_before_checks_and_in_report(job, message):
    events = []
    report = run_job(job, workers=0, notify=events.append, report_progress=lambda *_: events.append("a check"))
    assert (message in events[0], events[1:], report.notes) == (True, ["a check"], events[:1])


def test_pilot_crash_does_not_stop_run():
    assert run_job(build_job_with_pilot(lambda _: 1 / 0), workers=0).notes == []


def test_default_worker_count_respects_cpu_quota(monkeypatch):
    worker_counts = []
    monkeypatch.setattr(joblib, "cpu_count", lambda: 7)
    monkeypatch.setattr(backends, "ThreadPoolExecutor", lambda count: worker_counts.append(count) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_claims(None, workers=None)
    assert worker_counts == [7]


@pytest.mark.parametrize("failure", [OSError("Stream is closed"), TimeoutError()])
def test_lost_scheduler_gives_partial_report(monkeypatch, failure):
    client = MagicMock(status="running", **{"nthreads.side_effect": failure, "run.side_effect": failure})
    monkeypatch.setattr(backends, "_connect_to_scheduler", lambda _: nullcontext(client))
    report = run_claims(None, scheduler="anywhere")
    assert (report.partial, report.notes[-1]) == (True, "Stopped because the Dask scheduler is gone.")


def test_windows_raises_input_error(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    for workers in (0, 1):
        with pytest.raises(mc.InputError, match="WSL"):
            run_claims(None, workers=workers)


@pytest.mark.integration
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_terminates_all_worker_processes(tmp_path, traces, signal_number):
    process = start_cli_process(
        "run",
        "--claims",
        FAILING_CLAIMS_PATH,
        *build_select_flags(["before", "hang"]),
        "-n",
        1,
        "--out",
        tmp_path / "out",
    )
    wait_until(lambda: len(list_traced_pids(traces)) == 2)
    with pytest.raises(mc.InputError, match="another run"):
        run_claims(tmp_path / "out")
    process.send_signal(signal_number)
    output = process.communicate(timeout=30)[0]
    wait_until(lambda: not any(map(is_running, list_traced_pids(traces))), 10)
    if signal_number != signal.SIGKILL:
        report = mc.load_report(tmp_path / "out/report.json")
        assert (process.returncode, report.partial, report.passed) == (130, True, False)
        assert get_verdicts_by_id(report) == {"troubled.before": "holds"}
        assert "--resume" in output
        assert all("PARTIAL" in (tmp_path / "out" / name).read_text() for name in ("report.html", "summary.md"))
    assert run_claims(tmp_path / "out").passed


@pytest.mark.slow
def test_resume_after_random_kills_matches_uninterrupted_run(tmp_path, traces):
    rng = np.random.default_rng(0)
    for batch_count in np.sort(rng.integers(1, 30, 3)):
        process = start_cli_process(*SLOW_RUN_ARGUMENTS, "--out", tmp_path / "killed", "--resume")
        wait_until(lambda batch_count=batch_count: count_executed_batches(traces) >= batch_count)
        time.sleep(rng.random() / 20)
        process.kill()
        process.communicate()
    assert invoke_cli(*SLOW_RUN_ARGUMENTS, "--out", tmp_path / "killed", "--resume").exit_code == 0
    assert count_executed_batches(traces) <= 40 + 3
    run_claims(tmp_path / "uninterrupted", select=["troubled.slow", "troubled.before"])
    assert load_comparable_results(tmp_path / "killed") == load_comparable_results(tmp_path / "uninterrupted")


@pytest.mark.integration
def test_full_disk_during_run_is_resumable(tmp_path, traces):
    # Use a subprocess, because a journal lists the loaded modules, and this process has many.
    start_cli_process(*SLOW_RUN_ARGUMENTS, "--out", tmp_path / "uninterrupted").communicate()
    journal_size = (tmp_path / "uninterrupted/journal.jsonl").stat().st_size

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (journal_size // 2, journal_size // 2))

    process = start_cli_process(*SLOW_RUN_ARGUMENTS, "--out", tmp_path / "out", preexec_fn=limit_file_size)
    assert "free disk space and pass --resume" in process.communicate()[0]
    assert process.returncode == 2
    assert invoke_cli(*SLOW_RUN_ARGUMENTS, "--out", tmp_path / "out", "--resume").exit_code == 0
    assert count_executed_batches(traces) <= 2 * 40 + 2
    assert load_comparable_results(tmp_path / "out") == load_comparable_results(tmp_path / "uninterrupted")


def test_full_disk_while_writing_keeps_previous_report(tmp_path, monkeypatch):
    def raise_no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run_claims(tmp_path)
    original_names = {path.name for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", raise_no_space)
    with pytest.raises(mc.InputError, match="No space left"):
        run_claims(tmp_path, seed=1)
    assert (load_report_json(tmp_path)["seed"], {path.name for path in tmp_path.iterdir()}) == (0, original_names)


def test_unwritable_output_directory_exits_2(write):
    cli_result = invoke_cli("run", "--out", write("a file", "") / "out")
    assert (cli_result.exit_code, "cannot write to" in cli_result.output) == (2, True)


@pytest.mark.parametrize("name", ["report.json", "report.html", "summary.md", "journal.jsonl"])
@pytest.mark.parametrize("has_previous_run", [False, True])
def test_user_files_are_not_overwritten(tmp_path, write, name, has_previous_run):
    if has_previous_run:
        run_claims(tmp_path)
    write(name, "mine")
    with pytest.raises(mc.InputError, match="not written by mplecheck"):
        run_claims(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")
def test_only_generated_witnesses_are_archived(tmp_path, write):
    run_claims(tmp_path, select="pgd-clamp.as-printed")
    [generated_witness] = (tmp_path / "witnesses").iterdir()
    user_file = write("witnesses/kept.json", json.dumps({"mine": True}))
    run_claims(tmp_path)
    assert (generated_witness.exists(), user_file.exists()) == (False, True)


@pytest.mark.integration
def test_run_without_out_writes_nothing(write, tmp_path):
    write("script.py", "import mplecheck as mc\nassert mc.run('quick', select='pair-identity', workers=0).passed")
    assert subprocess.run([sys.executable, "script.py"], cwd=tmp_path).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]

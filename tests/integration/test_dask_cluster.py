"""A real Dask scheduler and workers, on loopback."""

import json
import platform
import subprocess
import sys

import pytest

import mplecheck as mc

from support.helpers import (
    FAILING_CLAIMS_PATH,
    MIXED_SELECTION,
    build_select_flags,
    count_executed_batches,
    invoke_cli,
    is_running,
    list_traced_pids,
    load_comparable_results,
    load_report_json,
    start_cli_process,
    wait_until,
)


@pytest.fixture
def cluster(tmp_path, traces):
    """The scheduler's address, and its process followed by those of two workers."""

    def start_process(role, *options):
        argv = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host=127.0.0.1", "--no-dashboard", *options]
        common_options = ["--dashboard-address=127.0.0.1:0", f"--scheduler-file={tmp_path / 'scheduler.json'}"]
        return subprocess.Popen([*argv, *common_options], cwd=tmp_path, stderr=subprocess.DEVNULL)

    processes = [
        start_process("scheduler", "--port=0"),
        *(start_process("worker", "--nthreads=1", "--no-nanny") for _ in range(2)),
    ]
    try:
        from distributed import Client

        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((tmp_path / "scheduler.json").read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.integration
def test_dask_results_match_local_results(cluster, tmp_path):
    arguments = ["run", "--profile=quick", "--claims", FAILING_CLAIMS_PATH, *build_select_flags(MIXED_SELECTION)]
    assert invoke_cli(*arguments, "--scheduler", cluster[0], "--out", tmp_path / "dask").exit_code == 0
    mc.run("quick", FAILING_CLAIMS_PATH, select=MIXED_SELECTION, workers=0, out=tmp_path / "local")
    assert load_comparable_results(tmp_path / "dask") == load_comparable_results(tmp_path / "local")


@pytest.mark.slow
def test_dask_run_reloads_edited_code(cluster, write, tmp_path):
    for factor, status in ((1, 0), (2, 1)):
        source = f"import mplecheck as mc\ndef f(J, spins): return {factor} * mc.fit(mc.Model(J), spins, h=0).beta"
        arguments = [f"{write('mine.py', source)}:f", "-k", "value.fixed", "--profile=quick", "--scheduler", cluster[0]]
        assert invoke_cli("check", "estimator", *arguments, "--out", tmp_path / "out").exit_code == status
    assert "holds" not in {result["verdict"] for result in load_report_json(tmp_path / "out")["results"]}


@pytest.mark.integration
def test_dask_worker_with_other_python_version_is_rejected(cluster, monkeypatch):
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", "99", "0"))
    with pytest.raises(mc.InputError, match=r"a Dask worker runs .* and this is .* 3\.99"):
        mc.run(claims=FAILING_CLAIMS_PATH, select="troubled.before", scheduler=cluster[0])


@pytest.mark.integration
def test_batch_crash_fails_one_check_and_keeps_dask_workers(cluster):
    address, processes = cluster
    report = mc.run(claims=FAILING_CLAIMS_PATH, select=["troubled.crash", "troubled.after"], scheduler=address)
    assert [result.verdict for result in report.results] == ["error", "holds"]
    assert [process.poll() for process in processes] == [None] * 3


@pytest.mark.parametrize(
    "killed_role",
    [pytest.param("scheduler", marks=pytest.mark.integration), pytest.param("worker", marks=pytest.mark.slow)],
)
def test_killed_cluster_process_loses_no_results(cluster, tmp_path, traces, killed_role):
    address, processes = cluster
    arguments = ["run", "--claims", FAILING_CLAIMS_PATH, "-k", "troubled.slow", "--out", tmp_path / "out"]
    cli_process = start_cli_process(*arguments, "--scheduler", address)
    wait_until(lambda: count_executed_batches(traces) > 10)
    processes[killed_role == "worker"].kill()
    output = cli_process.communicate(timeout=120)[0]
    if killed_role == "worker":
        assert cli_process.returncode == 0, output
    else:
        assert (cli_process.returncode, "--resume to finish" in output) == (3, True), output
        assert load_report_json(tmp_path / "out")["partial"]
        assert invoke_cli(*arguments, "--resume").exit_code == 0
    mc.run(claims=FAILING_CLAIMS_PATH, select="troubled.slow", workers=0, out=tmp_path / "uninterrupted")
    assert load_comparable_results(tmp_path / "out") == load_comparable_results(tmp_path / "uninterrupted")


@pytest.mark.slow
def test_sigterm_stops_cluster_batches(cluster, tmp_path, traces):
    cli_process = start_cli_process(
        "run", "--claims", FAILING_CLAIMS_PATH, "-k", "hang", "--out", tmp_path / "out", "--scheduler", cluster[0]
    )
    wait_until(lambda: len(list_traced_pids(traces)) == 2)
    cli_process.terminate()
    cli_process.communicate(timeout=30)
    assert (cli_process.returncode, load_report_json(tmp_path / "out")["partial"]) == (130, True)
    wait_until(lambda: not any(map(is_running, list_traced_pids(traces))), 15)

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from mplecheck.cli import app

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
FAILING_CLAIMS_PATH = ROOT / "tests/support/failing_claims.py"
MIXED_SELECTION = ["reference.ring", "truncated.pair-identity", "sound."]
"""With FAILING_CLAIMS_PATH, selects cheap checks of each type: fixed, searched, and simulated in shared batches."""
PEER_PYTHON = os.environ.get("MPLECHECK_PEER_PYTHON", "MPLECHECK_PEER_PYTHON is not set")
"""An interpreter with the dependency group isolated-peers, and without mplecheck."""
CLI_COMMAND = [sys.executable, "-m", "mplecheck"]


def invoke_cli(*arguments):
    """Run the command line in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def start_cli_process(*arguments, **options):
    return subprocess.Popen(
        [*CLI_COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def load_report_json(output_directory):
    return json.loads((Path(output_directory) / "report.json").read_text())


def mark_journal_unfinished(output_directory):
    """Remove the journal's last line, as if the run had been killed after its last batch."""
    journal = Path(output_directory) / "journal.jsonl"
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-1]))


def build_select_flags(patterns):
    return [argument for pattern in patterns for argument in ("-k", pattern)]


def load_comparable_results(output_directory):
    return [
        result | {"rerun": None, "duration_seconds": None} for result in load_report_json(output_directory)["results"]
    ]


def get_verdicts_by_id(report):
    return {result.id: result.verdict for result in report.results}


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(0.02)


def list_traced_pids(trace_directory):
    return [int(path.stem) for path in trace_directory.glob("*.pid")]


def count_executed_batches(trace_directory):
    return len((trace_directory / "batches").read_text().split()) if (trace_directory / "batches").exists() else 0


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def mark_names(mark, names, marked_names):
    """Return a pytest parameter for each of `names`, with `mark` if it is in `marked_names`."""
    return [pytest.param(name, marks=mark if name in marked_names else ()) for name in names]

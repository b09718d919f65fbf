"""The recorded verdicts, causes and witness sizes of the correct and faulty implementations, at seed 0.

After an intended change, run the tests with MPLECHECK_UPDATE_RECORDS=1, and review the diff of the records.
"""

import json
import os
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

RECORDS_PATH = Path(__file__).with_suffix(".jsonl")


def build_record(report):
    """Return the number of checks that hold or are skipped, and the details of all others."""
    record = {"holds": 0, "not-applicable": 0, "others": {}}
    for result in report.results:
        if result.verdict in ("holds", "not-applicable"):
            record[result.verdict] += 1
        else:
            witness = result.witness or {}
            size = [witness["n"], len(witness["edges"])] if "edges" in witness else None
            record["others"][result.id] = {"verdict": result.verdict, "cause": result.cause_id, "size": size}
    return record


@cache
def load_records():
    return dict(map(json.loads, RECORDS_PATH.read_text().splitlines()))


def save_record(name, record):
    with FileLock(Path(tempfile.gettempdir(), "mplecheck-records.lock")):
        records = load_records.__wrapped__() | {name: record}
        RECORDS_PATH.write_text(
            "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in sorted(records.items()))
        )


def summarize_verdicts(record):
    others = {check_id: entry["verdict"] for check_id, entry in record["others"].items()}
    return record["holds"], record["not-applicable"], others


def assert_matches_record(name, report):
    """Assert that every verdict is as recorded, and that no named cause is lost.

    Witness sizes are recorded for review only, because shrinking follows floating-point comparisons.
    """
    actual = build_record(report)
    if os.environ.get("MPLECHECK_UPDATE_RECORDS"):
        save_record(name, actual)
        return
    expected = load_records()[name]
    assert summarize_verdicts(actual) == summarize_verdicts(expected)
    expected_causes = {check_id: entry["cause"] for check_id, entry in expected["others"].items() if entry["cause"]}
    assert {check_id: actual["others"][check_id]["cause"] for check_id in expected_causes} == expected_causes

"""--resume continues an interrupted run, and never reuses work from other code."""

import importlib
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import mplecheck as mc

from support.helpers import FAILING_CLAIMS_PATH, count_executed_batches, invoke_cli, mark_journal_unfinished

DEPENDENCY_SOURCE = "FACTOR = 1\n"
ESTIMATOR_SOURCE = """
import numpy as np
import mplecheck as mc

@np.errstate(all="ignore")
def estimator(J, spins):
    import helper  # Imported at call time, so that loading the module does not record it.

    fit = mc.fit(mc.Model(J), spins)
    return (helper.FACTOR * fit.beta, fit.h) if fit.exists else None
"""


def run_claims(output_directory, **options):
    return mc.run(
        **{"claims": FAILING_CLAIMS_PATH, "select": "troubled.before", "workers": 0, "out": output_directory} | options
    )


def check_with_cli(output_directory, *target_arguments):
    return invoke_cli(
        "check",
        "estimator",
        *target_arguments,
        "-k",
        "value.fixed",
        "--profile=quick",
        "-n1",
        "--out",
        output_directory,
        "--resume",
    )


@pytest.fixture
def import_estimator(write, tmp_path, monkeypatch):
    """A function that writes the estimator and its dependency, and reimports them."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name in ("tool", "helper"):
            sys.modules.pop(name, None)

    def import_estimator(tool=ESTIMATOR_SOURCE, helper=DEPENDENCY_SOURCE):
        write("tool.py", tool)
        write("helper.py", helper)
        unload_modules()
        importlib.invalidate_caches()
        return importlib.import_module("tool").estimator

    yield import_estimator
    unload_modules()


def check_in_process(estimator, output_directory):
    return mc.check_estimator(estimator, profile="quick", select="value.fixed", out=output_directory, resume=True)


@pytest.mark.integration
def test_finished_run_is_not_resumed(tmp_path, traces):
    for run_count in (1, 2):
        assert run_claims(tmp_path, select="troubled.slow", resume=True).passed
        assert count_executed_batches(traces) == 40 * run_count


@pytest.mark.integration
def test_resume_detects_change_in_lazily_imported_module(write, tmp_path):
    target = f"{write('tool.py', ESTIMATOR_SOURCE)}:estimator"
    write("helper.py", DEPENDENCY_SOURCE)
    assert check_with_cli(tmp_path / "out", target).exit_code == 0
    mark_journal_unfinished(tmp_path / "out")
    write("helper.py", "FACTOR = -1\n")
    cli_result = check_with_cli(tmp_path / "out", target)
    assert (cli_result.exit_code, "helper.py has changed" in cli_result.output) == (2, True)


@pytest.mark.integration
@pytest.mark.parametrize(
    "edit", [{"helper": "FACTOR = -1\n"}, {"tool": ESTIMATOR_SOURCE.replace("* fit.beta", "* -fit.beta")}]
)
def test_resume_detects_change_in_decorated_function_or_dependency(import_estimator, tmp_path, edit):
    assert check_in_process(import_estimator(), tmp_path / "out").passed
    mark_journal_unfinished(tmp_path / "out")
    assert check_in_process(import_estimator(), tmp_path / "out").passed
    mark_journal_unfinished(tmp_path / "out")
    with pytest.raises(mc.InputError, match=f"{next(iter(edit))}.py has changed"):
        check_in_process(import_estimator(**edit), tmp_path / "out")


def test_resume_detects_change_in_captured_values(tmp_path):
    def estimate_scaled(factor, J, spins):
        fit = mc.fit(mc.Model(J), spins)
        return (factor * fit.beta, fit.h) if fit.exists else None

    assert check_in_process(partial(estimate_scaled, 1), tmp_path).passed
    mark_journal_unfinished(tmp_path)
    with pytest.raises(mc.InputError, match="code and data"):
        check_in_process(partial(estimate_scaled, -1), tmp_path)


def test_resume_detects_change_in_claims_file(write, tmp_path):
    run_claims(tmp_path / "out", claims=write("mine.py", FAILING_CLAIMS_PATH.read_text()))
    mark_journal_unfinished(tmp_path / "out")
    with pytest.raises(mc.InputError, match="code and data"):
        run_claims(
            tmp_path / "out",
            claims=write("mine.py", FAILING_CLAIMS_PATH.read_text().replace("1, 2", "3, 2")),
            resume=True,
        )


def test_resume_detects_change_in_data(tmp_path):
    model = mc.Model(mc.families.ring(8))
    spins = mc.sample(model, 0.4, size=2000, rng=0).spins
    mc.check_samples(model, spins, 0.4, out=tmp_path)
    mark_journal_unfinished(tmp_path)
    spins[1000, 4] *= -1
    with pytest.raises(mc.InputError, match="code and data"):
        mc.check_samples(model, spins, 0.4, out=tmp_path, resume=True)


def test_program_hash_covers_arguments_and_sibling_scripts(write):
    from mplecheck.api.programs import Program

    def compute_hash(arguments="--fast"):
        return Program.from_command(f"sh {write('main.sh', '. ./library.sh')} {arguments}").content_hash

    write("library.sh", "one")
    original_hash = compute_hash()
    write("notes.txt", "no script")
    assert compute_hash() == original_hash != compute_hash("--slow")
    write("library.sh", "two")
    assert compute_hash() != original_hash


def test_file_modified_after_import_is_invalid_in_other_process(import_estimator, monkeypatch):
    from mplecheck.runner import sources

    import_estimator()
    digests = [
        source
        for source in sources.ModuleTracker().collect_new_sources()
        if source.module in ("tool", "mplecheck.errors")
    ]
    assert sources.find_changed_files(digests) == []
    monkeypatch.setattr(sources, "_PROCESS_TOKEN", "another")
    assert [Path(path).name for path in sources.find_changed_files(digests)] == ["tool.py"]


def test_module_digest_matches_at_another_install_path():
    from mplecheck.runner import sources

    [local_digest] = [
        source for source in sources.ModuleTracker().collect_new_sources() if source.module == "mplecheck.runner.pool"
    ]
    remote_digest = local_digest._replace(path="/cluster/site-packages/mplecheck/runner/pool.py")
    assert sources.find_changed_files([remote_digest]) == []
    assert sources.find_changed_files([remote_digest._replace(digest="other")]) == [remote_digest.path]


@pytest.mark.parametrize("change", [{"seed": 1}, {"profile": "quick"}, {"false_alarm": 1e-3}])
def test_resume_rejects_changed_settings(tmp_path, change):
    run_claims(tmp_path)
    mark_journal_unfinished(tmp_path)
    original_bytes = (tmp_path / "journal.jsonl").read_bytes()
    with pytest.raises(mc.InputError, match=f"another run: {next(iter(change))} was"):
        run_claims(tmp_path, resume=True, **change)
    assert (tmp_path / "journal.jsonl").read_bytes() == original_bytes


@pytest.mark.parametrize("library", ["mplecheck", "python", "numpy", "scipy", "numba", "hypothesis"])
def test_resume_rejects_changed_library_version(tmp_path, library):
    run_claims(tmp_path)
    header_line, *entry_lines, _finished_line = (tmp_path / "journal.jsonl").read_text().splitlines(keepends=True)
    header = json.loads(header_line)
    header["mplecheck journal"][f"the version of {library}"] = "0.0"
    (tmp_path / "journal.jsonl").write_text("".join([json.dumps(header), "\n", *entry_lines]))
    with pytest.raises(mc.InputError, match=f"the version of {library} was '0.0'"):
        run_claims(tmp_path, resume=True)


def format_untimed(report):
    return report.model_dump_json(exclude={"results": {"__all__": {"duration_seconds"}}})


@pytest.mark.integration
@pytest.mark.parametrize("corrupt_line", [lambda _: b"\0\xff\n", lambda line: line.replace(b"<f8", b"<i8")])
def test_corrupt_line_reruns_only_later_batches(tmp_path, traces, corrupt_line):
    expected_json = format_untimed(run_claims(tmp_path, select="troubled.slow"))
    lines = (tmp_path / "journal.jsonl").read_bytes().splitlines(keepends=True)
    corrupt_index = [index for index, line in enumerate(lines) if b'"key": ' in line][-3]
    corrupt_lines = [
        *lines[:corrupt_index],
        corrupt_line(lines[corrupt_index]),
        lines[corrupt_index + 1],
        lines[corrupt_index + 2][:50],
    ]
    (tmp_path / "journal.jsonl").write_bytes(b"".join(corrupt_lines))
    for _ in range(2):
        assert format_untimed(run_claims(tmp_path, select="troubled.slow", resume=True)) == expected_json
        assert count_executed_batches(traces) == 40 + 3
        mark_journal_unfinished(tmp_path)


def test_journal_compaction_replaces_batches_with_results(tmp_path, traces):
    def draw_replicates(rng, replicate_count):
        if (traces / "stop").exists() and replicate_count == 999:
            raise KeyboardInterrupt
        with (traces / "batches").open("a") as log:
            print("one", file=log)
        return rng.random(replicate_count)

    def build_claim(name, total_count):
        simulation = mc.Simulation(draw_replicates, total_count, per_batch=100_000, shared=name[:-1])
        return mc.claim(name, simulate=simulation)(lambda values, alpha: mc.at_most("mean", values.mean(), 0.6))

    claims = [build_claim("mine.a1", 300_000), build_claim("mine.a2", 300_000), build_claim("mine.b1", 100_999)]
    (traces / "stop").touch()
    with pytest.raises(KeyboardInterrupt):
        run_claims(tmp_path / "out", claims=claims, select="mine.")
    # Of four batches of 800 kB, only the one whose check is unfinished is still there.
    assert 800_000 < (tmp_path / "out/journal.jsonl").stat().st_size < 1_500_000
    (traces / "stop").unlink()
    resumed_report = run_claims(tmp_path / "out", claims=claims, select="mine.", resume=True)
    assert count_executed_batches(traces) == 5
    assert format_untimed(resumed_report) == format_untimed(run_claims(None, claims=claims, select="mine."))


def test_serialized_arrays_round_trip_as_lists():
    from mplecheck.runner.serialization import deserialize_output, serialize_output

    rng = np.random.default_rng(0)
    arrays = [rng.random((5, 20)).T, np.float32(rng.random(50)), rng.random(50) < 0.5, np.arange(50, dtype=">i2")]
    arrays += [np.ma.masked_less(rng.random(50), 0.5), np.array(["a"] * 50), np.full(50, np.inf), np.float64(2)]
    assert repr(deserialize_output(serialize_output({"all": arrays}))) == repr(
        {"all": [array.tolist() for array in arrays]}
    )


@pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")
def test_run_without_resume_backs_up_interrupted_journal(tmp_path):
    run_claims(tmp_path)
    mark_journal_unfinished(tmp_path)
    interrupted_journal = (tmp_path / "journal.jsonl").read_bytes()
    run_claims(tmp_path, seed=1)
    assert (tmp_path / "journal.interrupted.jsonl").read_bytes() == interrupted_journal

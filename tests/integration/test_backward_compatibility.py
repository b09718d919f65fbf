"""Files written by earlier releases still load, and the programs that followed their manual still run.

``stored/N`` holds files of schema N. ``stored/released`` holds the examples of release 0.1.0 and its page on the API,
which pytest runs as a doctest. None of these files may ever be edited.
"""

import json
import runpy
import shlex
import sys

import jsonschema
import pytest

import mplecheck as mc
from mplecheck.checks import load_witness
from mplecheck.checks.report import SCHEMA_VERSION
from mplecheck.render import FORMATS

from support.helpers import PEER_PYTHON, ROOT, invoke_cli

STORED_DIRECTORY = ROOT / "tests/stored"
STORED_FILES = sorted(STORED_DIRECTORY.glob("[0-9]*/*.json"))
SCHEMA_VERSIONS = range(1, SCHEMA_VERSION + 1)


def is_valid_against_schema(data, record_name):
    schema = json.loads((ROOT / f"docs/schemas/{record_name}-{data['schema']}.json").read_text())
    return jsonschema.Draft202012Validator(schema).is_valid(data)


def is_superset_of(new, old):
    if isinstance(old, dict):
        return all(key in new and is_superset_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(is_superset_of, new, old, strict=False))
    return new == old


@pytest.mark.parametrize(
    "file", [*STORED_FILES, ROOT / "reports/baseline.json"], ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_stored_file_loads_without_data_loss(file):
    record_name = "witness" if "witness" in file.name else "report"
    stored_data = json.loads(file.read_text())
    assert is_valid_against_schema(stored_data, record_name)
    assert not is_valid_against_schema(stored_data | {"seed": "zero"}, record_name)
    loaded_data = json.loads((load_witness if record_name == "witness" else mc.load_report)(file).to_json())
    assert is_valid_against_schema(loaded_data, record_name)
    migrated_from = stored_data["schema"] if stored_data["schema"] < SCHEMA_VERSION else None
    assert is_superset_of(loaded_data, stored_data | {"schema": SCHEMA_VERSION, "migrated_from": migrated_from})


def test_schema_2_baseline_is_fully_compared():
    options = {"select": ["reference.ring", "truncated.pair-identity"], "workers": 0}
    baseline = mc.run("quick", baseline=STORED_DIRECTORY / "2/baseline.json", **options).baseline
    assert (len(baseline.unchanged), baseline.same_verdict) == (baseline.compared, {})


def test_published_schemas_have_every_field():
    """pydantic's wording of a schema varies with its version, so only the names are compared."""

    def list_field_names(text):
        schema = json.loads(text)
        return {
            name: list(definition["properties"])
            for name, definition in {"": schema, **schema.get("$defs", {})}.items()
            if "properties" in definition
        }

    for path, content in runpy.run_path(ROOT / "docs/schemas/generate.py")["generate_schemas"]().items():
        assert list_field_names(path.read_text()) == list_field_names(content), "run python docs/schemas/generate.py"


@pytest.mark.parametrize("schema", SCHEMA_VERSIONS)
def test_stored_report_renders_and_witness_replays(schema):
    report = mc.load_report(STORED_DIRECTORY / f"{schema}/report.json")
    result = report["mine.information-identity"]
    texts = [render(report) for _, render in FORMATS.values()]
    assert all(result.id in text or (result.title and result.title in text) for text in texts)
    claims = STORED_DIRECTORY / "released/examples/conjectures.py"
    assert invoke_cli("replay", STORED_DIRECTORY / f"{schema}/witness.json", "--target", claims).exit_code == 1


def test_schema_1_baseline_detects_changed_verdict(write):
    options = {"select": ["reference.ring", "truncated.score-tail.as-printed"], "workers": 0}
    report = mc.run("quick", baseline=STORED_DIRECTORY / "1/baseline.json", **options)
    assert (report.passed, report.baseline.compared) == (True, 2)
    inverted_json = (
        (STORED_DIRECTORY / "1/baseline.json").read_text().replace('"verdict": "holds"', '"verdict": "refuted"')
    )
    assert mc.run("quick", baseline=write("baseline.json", inverted_json), **options).baseline.changed == [
        "reference.ring"
    ]


ALGORITHM_1_FLAGS = "--bound 2 --gradient-tolerance 1 --max-row-sum 1 -k value.fixed"
PYTHON = shlex.quote(sys.executable)
PEER_PYTHON_FLAGS = shlex.join(["--python", PEER_PYTHON])
INTEGRATION_MARK = pytest.mark.integration


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("fit --spins examples/field.csv --lattice x,y", 0),
        ("audit --spins examples/field.csv --lattice x,y -k estimate -k zero-field", 0),
        *(
            pytest.param(command, status, marks=INTEGRATION_MARK)
            for command, status in [
                ("run --claims examples/conjectures.py -k mine.information", 1),
                ("run --claims examples/conjectures.py -k mine.griffiths -k mine.accuracy", 0),
                (f"check estimator examples/algorithm_1.py:estimator {ALGORITHM_1_FLAGS}", 0),
                (
                    f'check estimator --command "{PYTHON} examples/algorithm_1.py" --takes-clauses {ALGORITHM_1_FLAGS}',
                    0,
                ),
                ("check estimator examples/sklearn_estimator.py:default -k value.fixed", 1),
                ("check estimator examples/statsmodels_estimator.py:logit -k value.fixed", 0),
                ('check estimator --command "Rscript examples/glm_estimator.R" -k value.fixed', 0),
                ("check sampler examples/dwave_sampler.py:metropolis -k law.ring-4", 1),
                ("check sampler examples/dwave_sampler.py:gibbs -k law.ring-4", 0),
                (
                    f"check sampler examples/openjij_sampler.py:metropolis {PEER_PYTHON_FLAGS} -k law.ring-4",
                    1,
                ),
                ('check sampler --command "Rscript examples/heat_bath_sampler.R" --mcmc -k law.ring-4', 0),
            ]
        ),
    ],
)
def test_released_example_exits_with_expected_status(command, status, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(STORED_DIRECTORY / "released/examples")
    quick_flags = ["--profile=quick", "-n1"] if command.startswith(("run", "check")) else []
    cli_result = invoke_cli(*shlex.split(command), *quick_flags)
    assert cli_result.exit_code == status, cli_result.output

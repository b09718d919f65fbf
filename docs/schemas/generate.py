"""Rewrite the JSON Schemas of this release: python docs/schemas/generate.py. Those of earlier ones never change."""

import json
from pathlib import Path

from mplecheck.checks import Report, WitnessFile
from mplecheck.checks.report import SCHEMA_VERSION


def generate_schemas() -> dict[Path, str]:
    record_types = {"report": Report, "witness": WitnessFile}
    return {
        Path(__file__).with_name(f"{name}-{SCHEMA_VERSION}.json"): json.dumps(record_type.model_json_schema(), indent=1)
        + "\n"
        for name, record_type in record_types.items()
    }


if __name__ == "__main__":
    for path, content in generate_schemas().items():
        path.write_text(content)

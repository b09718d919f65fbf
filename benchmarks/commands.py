"""The wall time of CLI commands on two workers, starting from an empty JIT cache."""

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from timing import format_duration

EXAMPLES_DIRECTORY = Path(__file__).resolve().parent.parent / "examples"
ALGORITHM_1_OPTIONS = "--bound 2 --gradient-tolerance 1 --max-row-sum 1"
LETTUCE_OPTIONS = "--spins examples/lettuce.csv --lattice plant,row"
CHECK_ESTIMATOR = "mplecheck check estimator"
COMMAND_OPTION = "--command 'python examples/algorithm_1.py'"
QUICK_PROFILE = "--profile quick"
COMMANDS = {
    "`fit`, 400 spins, the first after installing": "mplecheck fit --spins examples/field.csv --lattice x,y",
    "`run --profile quick`, compiling its kernels": "mplecheck run --profile quick",
    "`run --profile quick`": "mplecheck run --profile quick",
    "`pytest --mplecheck`, quick": "pytest --mplecheck --mplecheck-profile quick -n 2",
    "`--help`": "mplecheck --help",
    "`list`": "mplecheck list",
    "`report`, as Markdown": "mplecheck report reports/latest --format markdown",
    "`fit`, 400 spins": "mplecheck fit --spins examples/field.csv --lattice x,y",
    "`audit`, 400 spins": "mplecheck audit --spins examples/field.csv --lattice x,y",
    "`audit`, 1,500 spins and a covariate": f"mplecheck audit {LETTUCE_OPTIONS} --covariates moisture",
    "`check estimator`, Algorithm 1, quick": (
        f"{CHECK_ESTIMATOR} examples/algorithm_1.py:estimator {ALGORITHM_1_OPTIONS} {QUICK_PROFILE}"
    ),
    "The same through `--command`": (
        f"{CHECK_ESTIMATOR} {COMMAND_OPTION} --takes-clauses {ALGORITHM_1_OPTIONS} {QUICK_PROFILE}"
    ),
    "`check estimator`, statsmodels, quick": (
        f"{CHECK_ESTIMATOR} examples/statsmodels_estimator.py:logit {QUICK_PROFILE}"
    ),
    "The same at standard": f"{CHECK_ESTIMATOR} examples/statsmodels_estimator.py:logit",
    "`check sampler`, dwave-samplers, quick": (
        f"mplecheck check sampler examples/dwave_sampler.py:gibbs {QUICK_PROFILE}"
    ),
    "`check sampler`, dwave-samplers, standard": "mplecheck check sampler examples/dwave_sampler.py:gibbs",
    "`check solver`, dwave-samplers, quick": (
        f"mplecheck check solver examples/dwave_solver.py:mended {QUICK_PROFILE}"
    ),
}


def generate_rows() -> Iterator[list[str]]:
    yield ["Command", "Time"]
    with tempfile.TemporaryDirectory() as working_directory:
        Path(working_directory, "examples").symlink_to(EXAMPLES_DIRECTORY)
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{working_directory}/kernels"}
        for name, command in COMMANDS.items():
            start_time = time.perf_counter()
            subprocess.run(
                shlex.split(command), cwd=working_directory, env=environment, check=True, capture_output=True
            )
            yield [name, format_duration(time.perf_counter() - start_time)]

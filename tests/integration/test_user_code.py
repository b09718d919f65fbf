"""Users' files are imported as Python would import them, and checking them does not modify their caches."""

import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mplecheck as mc
from mplecheck.usercode.transport import decode_message, encode_message

from support.helpers import invoke_cli, load_report_json

SOLVER = """
import itertools
import numpy as np

def compute_weight(arguments):
    J, beta, h, state = arguments
    spins = np.array(state)
    return beta * spins @ J @ spins / 2 + h * spins.sum()

def solve(J, beta, h, map=map):
    states = itertools.product((-1, 1), repeat=len(J))
    return np.logaddexp.reduce(list(map(compute_weight, [(J, beta, h, state) for state in states])))
"""
CACHED_SOLVER = f"""{SOLVER}
import numba

@numba.njit(cache=True)
def copy_value(value):
    return np.array([value])[0]

def solve_cached(J, beta, h):
    return copy_value(solve(J, beta, h))
"""
POOL_SOLVER = f"""{SOLVER}
import multiprocessing

def solve_in_pool(J, beta, h):
    with multiprocessing.Pool(1) as pool:
        return solve(J, beta, h, pool.map)
"""
TYPE_CHECKING_HEADER = """
from typing import TYPE_CHECKING
lazy import math
import mplecheck as mc
if TYPE_CHECKING:
    from numpy.typing import NDArray
"""


def check_solver(target, output_directory, *options):
    arguments = ["--max-n=3", "--profile=quick", "-n1", "--out", output_directory, *options]
    return invoke_cli("check", "solver", target, *arguments, *([] if "-k" in options else ["-k", "value.small"]))


@pytest.mark.integration
@pytest.mark.parametrize(
    "module",
    ["cached", "src.cached", "package.cached"],
)
def test_numba_cache_of_checked_file_stays_usable(module, tmp_path):
    file = tmp_path.joinpath(*module.split(".")).with_suffix(".py")
    file.parent.mkdir(exist_ok=True)
    file.write_text(CACHED_SOLVER)
    if module.startswith("package"):
        file.with_name("__init__.py").write_text("from .cached import solve")
    for _ in range(2):
        result = check_solver(f"{file}:solve_cached", tmp_path / "out")
        assert result.exit_code == 0, result.output
    subprocess.run([sys.executable, "-c", f"import {module}; {module}.copy_value(1.0)"], cwd=tmp_path, check=True)


@pytest.mark.integration
def test_checked_file_can_use_multiprocessing(write, tmp_path):
    target = f"{write('pool-solver.py', POOL_SOLVER)}:solve_in_pool"
    result = check_solver(target, tmp_path / "out", "-k", "contract.inputs")
    assert result.exit_code == 0, result.output


def test_file_named_like_loaded_module_does_not_replace_it(write):
    source = "import mplecheck as mc\n@mc.claim('mine.one')\ndef one():\n 'One is one.'\n return mc.equal('one', 1, 1)"
    assert mc.run("quick", claims=write("subprocess.py", source), select="mine.", workers=0).passed
    assert sys.modules["subprocess"] is subprocess


@pytest.mark.integration
def test_checked_file_can_use_relative_imports(tmp_path):
    (package := tmp_path / "solvers_package").mkdir()
    for name, source in {"__init__": "", "core": SOLVER, "adapter": "from .core import solve"}.items():
        (package / f"{name}.py").write_text(source)
    assert check_solver(f"{package}/adapter.py:solve", tmp_path / "out").exit_code == 0


@pytest.mark.integration
def test_annotations_for_type_checkers_are_not_evaluated(write, tmp_path):
    source = TYPE_CHECKING_HEADER + SOLVER.replace("def solve(J,", "def solve(J: NDArray,")
    result = check_solver(f"{write('annotated.py', source)}:solve", tmp_path / "out")
    assert result.exit_code == 0, result.output


def test_claims_with_lazy_imports_and_annotations_reach_workers(write):
    source = f"""{TYPE_CHECKING_HEADER}
@mc.claim("mine.root", over=mc.cases(max_n=3))
def root(case: NDArray):
    "Squaring undoes a square root."
    return mc.equal("n", math.sqrt(case.model.n) ** 2, case.model.n)
"""
    report = mc.run("quick", claims=write("annotated_claims.py", source), select="mine.", workers=1)
    assert report.passed, report.surprises


@pytest.fixture(autouse=True)
def _hide_installation_from_other_interpreters(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def numpy_only_python(tmp_path_factory):
    directory = tmp_path_factory.mktemp("numpy-only")
    venv.create(directory, symlinks=True)
    [site_packages] = directory.glob("lib/*/site-packages")
    for package_path in Path(np.__file__).parent.parent.glob("numpy*"):
        (site_packages / package_path.name).symlink_to(package_path)
    python = directory / "bin/python"
    assert subprocess.run([python, "-I", "-c", "import mplecheck"], cwd=directory, capture_output=True).returncode == 1
    return python


OTHER_PYTHON_SOLVERS = f"""{SOLVER}
import os
import mplecheck as mc

@mc.declare(factor=2)
def doubled(J, beta, h):
    return solve(J, 2 * beta, h)

def undeclared(J, beta, h):
    return doubled(J, beta, h)

def overwrites(J, beta, h):
    J *= beta
    return solve(J, 1, h)

def raises(J, beta, h):
    raise OverflowError("too cold")

def exits(J, beta, h):
    os._exit(1)
"""


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "check", "status", "text"),
    [
        ("doubled", "value.small", 0, "factor=2"),
        ("undeclared", "value.small", 1, "--python"),
        ("overwrites", "contract.inputs", 1, "it overwrites the caller's J"),
        ("raises", "value.small", 3, "OverflowError: too cold"),
        ("exits", "contract.inputs", 3, "exited with status 1"),
        ("missing", "value.small", 2, "has no function called 'missing'"),
    ],
)
def test_python_option_checks_function_under_another_interpreter(
    numpy_only_python, write, tmp_path, name, check, status, text
):
    target = f"{write('other.py', OTHER_PYTHON_SOLVERS)}:{name}"
    result = check_solver(target, tmp_path / "out", "--python", numpy_only_python, "-k", check)
    assert (result.exit_code, text in result.output) == (status, True), result.output


@pytest.mark.integration
def test_python_keyword_gives_same_results_and_replays(numpy_only_python, write, tmp_path):
    target = f"{write('other.py', OTHER_PYTHON_SOLVERS)}:overwrites"
    options = {"profile": "quick", "select": "contract.inputs", "workers": 1}
    mc.check_solver(target, python=numpy_only_python, out=tmp_path / "out", **options)
    assert (
        load_report_json(tmp_path / "out")["results"][0]["witness"]
        == mc.check_solver(target, **options).results[0].witness
    )
    witness = tmp_path / "out/witnesses/solver.contract.inputs.json"
    assert invoke_cli("replay", witness, "--target", target, "--python", numpy_only_python).exit_code == 1


def test_python_option_rejects_missing_interpreter(write, tmp_path):
    result = check_solver(f"{write('s.py', SOLVER)}:solve", tmp_path / "out", "--python", tmp_path / "python")
    assert (result.exit_code, "is not an executable file" in result.output) == (2, True)


def test_transport_preserves_labels_dtypes_and_memory_order():
    columns = np.asfortranarray(np.arange(6).reshape(2, 3))
    series = pd.Series({"h": 0.1, "beta": 0.5})
    frame = pd.DataFrame({"energy": [1.0], "magnetization": [2.0]})
    values = [columns, series, frame, sparse.coo_array(columns), np.float32(0.5)]
    array, labelled, table, matrix, scalar = decode_message(encode_message(values))
    assert (array.tolist(), array.dtype, np.isfortran(array)) == (columns.tolist(), columns.dtype, True)
    assert (labelled.equals(series), table.equals(frame), repr(scalar)) == (True, True, "np.float32(0.5)")
    assert matrix.toarray().tolist() == columns.tolist()

"""Install from a wheel, an sdist and git, in a new environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import numpy as np
import pytest

import mplecheck

from support.helpers import ROOT, load_report_json

pytestmark = pytest.mark.slow


def run_uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", "--no-python-downloads", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    run_uv("build", ROOT, "--out-dir", dist := tmp_path_factory.mktemp("dist"))
    return {"wheel": next(dist.glob("*.whl")), "sdist": next(dist.glob("*.tar.gz")), "git": f"git+{ROOT.as_uri()}"}


def install_into_venv(directory, *requirements):
    run_uv("venv", "--python", sys.executable, directory / "venv")
    run_uv("pip", "install", "--compile-bytecode", "--python", directory / "venv", *requirements)
    return directory / "venv/bin"


def test_wheel_contains_type_marker_license_and_data_files(sources):
    names = {name.rpartition("/")[2] for name in zipfile.ZipFile(sources["wheel"]).namelist()}
    assert names >= {"py.typed", "host.py", "LICENSE", "report.html.jinja"}


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_installed_package_passes_quick_profile(sources, tmp_path, source):
    program = install_into_venv(tmp_path, sources[source]) / "mplecheck"
    subprocess.run(
        [program, "run", "--profile=quick", f"--baseline={ROOT}/reports/baseline.json"], cwd=tmp_path, check=True
    )
    assert load_report_json(tmp_path / "reports/latest")["provenance"]["versions"]["mplecheck"] == mplecheck.__version__


def test_run_succeeds_without_writable_cache_directory(sources, tmp_path):
    bin_directory = install_into_venv(tmp_path, sources["wheel"])
    # Permissions do not restrict root, so set HOME to a path that is not a directory.
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME"], os.devnull)
    subprocess.run(
        [bin_directory / "mplecheck", "run", "--profile=quick", "-k", "score"],
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    assert not list(tmp_path.rglob("numba/mplecheck"))


LOG_Z_PROGRAM = """
import mplecheck as mc
model = mc.Model(mc.families.ring(6))
print(mc.gibbs(model, 0.3, 0.1).log_z)
"""


def test_upgrade_invalidates_cached_kernels(tmp_path, monkeypatch):
    """The older wheel differs only in a function that kernels of other files call."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    old_project = tmp_path / "older"
    shutil.copytree(ROOT / "mplecheck", old_project / "mplecheck", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, old_project)
    [kernel_file] = [path for path in old_project.rglob("*.py") if "def exp_negative" in path.read_text()]
    kernel_file.write_text(kernel_file.read_text().replace("1 / math.factorial(k)", "2 / math.factorial(k)"))
    init_file = old_project / "mplecheck/__init__.py"
    init_file.write_text(re.sub('__version__ = ".*"', '__version__ = "0.0.1"', init_file.read_text()))

    # Reuse the dependencies of this environment, and install only mplecheck.
    run_uv("venv", "--python", sys.executable, tmp_path / "venv")
    [site_packages] = tmp_path.glob("venv/lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "venv/bin/python"
    log_z_values = []
    for index, project in enumerate([old_project, ROOT]):
        run_uv("build", project, "--wheel", "--out-dir", tmp_path / f"dist-{index}")
        run_uv("pip", "install", "--no-deps", "--python", python, *tmp_path.glob(f"dist-{index}/*.whl"))
        log_z_values.append(float(subprocess.check_output([python, "-c", LOG_Z_PROGRAM], cwd=tmp_path)))
        assert list((tmp_path / "cache").rglob("*"))
    transfer_matrix = np.exp(0.3 * np.array([[1, -1], [-1, 1]]) + 0.1 * np.array([[1, 0], [0, -1]]))
    expected = np.log(np.trace(np.linalg.matrix_power(transfer_matrix, 6)))
    assert log_z_values[0] != pytest.approx(expected)
    assert log_z_values[1] == pytest.approx(expected, rel=1e-12)

"""The JIT cache may cause a recompilation, but never an incorrect result."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import mplecheck
from mplecheck.jit import exp_negative, log1p_unit
from mplecheck.jit.keys import compute_cache_key

CALLEE_SOURCE = """
from typing import NamedTuple
import numpy as np
from mplecheck.jit import jit

SCALE = 2
TABLE = np.array([10, 20])
OFFSET = 0

class Pair(NamedTuple):
    left: int
    right: int

@jit
def inner(x, extra=0):
    return SCALE * x + TABLE[0] + extra
"""
CALLER_SOURCE = """
import callee
from callee import inner
from mplecheck.jit import jit

@jit
def outer(pair):
    return inner(pair.left) + callee.OFFSET
"""


@pytest.fixture
def load_caller(tmp_path, monkeypatch):
    """Reimport both modules from a new directory, as a new process would, with a shared cache."""
    monkeypatch.setattr("mplecheck.jit.cache.CACHE_DIRECTORY", tmp_path / "cache/mplecheck")

    def load_caller(callee_source=CALLEE_SOURCE):
        directory = tmp_path / f"installation-{len(list(tmp_path.iterdir()))}"
        directory.mkdir()
        (directory / "callee.py").write_text(callee_source)
        (directory / "caller.py").write_text(CALLER_SOURCE)
        monkeypatch.syspath_prepend(directory)
        for name in ("callee", "caller"):
            sys.modules.pop(name, None)
        return importlib.import_module("caller")

    return load_caller


def call_outer(caller):
    return caller.outer(caller.callee.Pair(left=3, right=5))


def compute_outer_key(caller):
    return compute_cache_key(caller.outer, (numba.typeof(caller.callee.Pair(left=3, right=5)),))


def list_cache_entries(tmp_path):
    return sorted((tmp_path / "cache/mplecheck").iterdir())


def test_identical_code_at_another_path_hits_cache(load_caller):
    assert call_outer(load_caller()) == 16
    reloaded_caller = load_caller("# A comment moves every line.\n" + CALLEE_SOURCE)
    assert call_outer(reloaded_caller) == 16
    assert not reloaded_caller.outer.stats.cache_misses


def test_lazy_and_eager_imports_share_cache_key(load_caller):
    lazy_callee = CALLEE_SOURCE.replace("import numpy as np", "import numpy as np\nlazy import math").replace(
        "SCALE * x +", "SCALE * math.floor(x) +"
    )
    assert call_outer(load_caller(lazy_callee)) == 16
    eager_caller = load_caller(lazy_callee.replace("lazy ", ""))
    assert call_outer(eager_caller) == 16
    assert not eager_caller.outer.stats.cache_misses


def test_callee_change_invalidates_caller(load_caller):
    assert call_outer(load_caller()) == 16
    assert call_outer(load_caller(CALLEE_SOURCE.replace("SCALE * x +", "SCALE * x -"))) == -4


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("SCALE = 2", "SCALE = 2.0"),
        ("[10, 20]", "[11, 20]"),
        ("TABLE[0]", "TABLE[1]"),
        ("OFFSET = 0", "OFFSET = 1"),
        ("extra=0", "extra=1"),
        ("left: int\n    right: int", "right: int\n    left: int"),
        ("import jit", "import jit_reassociate as jit"),
    ],
)
def test_cache_key_depends_on_transitive_dependencies(load_caller, old_text, new_text):
    assert (
        compute_outer_key(load_caller())
        == compute_outer_key(load_caller())
        != compute_outer_key(load_caller(CALLEE_SOURCE.replace(old_text, new_text)))
    )


@pytest.mark.parametrize(("owner", "name"), [(np, "__version__"), (numba, "__version__"), (numba.config, "OPT")])
def test_cache_key_depends_on_toolchain(load_caller, monkeypatch, owner, name):
    caller = load_caller()
    original_key = compute_outer_key(caller)
    monkeypatch.setattr(owner, name, "other")
    assert compute_outer_key(caller) != original_key


def test_constant_patched_at_runtime_does_not_corrupt_cache(load_caller):
    patched_caller = load_caller()
    patched_caller.inner(3)
    patched_caller.callee.SCALE = 7
    call_outer(patched_caller)
    assert call_outer(load_caller(CALLEE_SOURCE.replace("SCALE = 2", "SCALE = 7"))) == 31


def test_corrupt_or_renamed_entries_are_recompiled(load_caller, tmp_path):
    call_outer(load_caller())
    inner_entry, outer_entry = list_cache_entries(tmp_path)
    valid_bytes = outer_entry.read_bytes()
    for corrupt_bytes in (
        b"",
        valid_bytes[:-200],
        valid_bytes[:900] + bytes(50) + valid_bytes[950:],
        inner_entry.read_bytes(),
    ):
        outer_entry.write_bytes(corrupt_bytes)
        assert call_outer(caller := load_caller()) == 16
        assert caller.outer.stats.cache_misses


def test_failed_write_leaves_no_files(load_caller, tmp_path, monkeypatch):
    def raise_disk_full(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", raise_disk_full)
        inner = load_caller().inner
        assert (inner(1), inner(0.25)) == (12, 10.5)
    assert not list_cache_entries(tmp_path)


def test_concurrent_processes_store_each_signature_separately(load_caller, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    callee = load_caller().callee
    programs = [f"from callee import inner; inner({a}); inner({b})" for a, b in [(1, 0.25), (0.25, 1)]]
    processes = [
        subprocess.Popen([sys.executable, "-c", program], cwd=Path(callee.__file__).parent) for program in programs
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert (callee.inner(1), callee.inner(0.25)) == (12, 10.5)
    assert not callee.inner.stats.cache_misses


def test_all_jit_functions_are_cacheable():
    names = [module_info.name for module_info in pkgutil.walk_packages(mplecheck.__path__, "mplecheck.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    dispatchers = {value for module in modules for value in vars(module).values() if numba.extending.is_jitted(value)}
    assert len({compute_cache_key(dispatcher, ()) for dispatcher in dispatchers}) == len(dispatchers) > 10


def test_elementary_functions_match_libm():
    for x in -np.geomspace(1e-12, 700, 200):
        assert exp_negative(x) == pytest.approx(np.exp(x), rel=1e-15, abs=0)
        assert log1p_unit(np.exp(x)) == pytest.approx(np.log1p(np.exp(x)), rel=1e-15, abs=0)
    assert exp_negative(-709.0) == exp_negative(np.nan) == 0

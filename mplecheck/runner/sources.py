"""Track the code and data files that batch outputs depend on, so that a run is not resumed after they change.

A function can import any module at any time, in a worker that the main process cannot inspect. So after every batch,
each process reports the modules that it has loaded and the files that it has read.
"""

import hashlib
import inspect
import sys
import sysconfig
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mplecheck.usercode.open_files import OPEN_FILES

VERSIONED_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "pandas", "networkx", "hypothesis")
"""These large packages are identified by version. Every other module is identified by its content hash."""

_STANDARD_LIBRARY_PATH = sysconfig.get_path("stdlib")
_PROCESS_TOKEN = uuid.uuid4().hex
_PROCESS_START_TIME = time.time()


class ModuleDigest(NamedTuple):
    module: str
    """Empty for a data file."""
    path: str
    digest: str
    process_token: str | None
    """The process token if the file changed after startup, since the imported code may then differ from `digest`."""


def hash_file(path: str | Path) -> str:
    try:
        with Path(path).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"


def _get_module_file(module: str) -> str | None:
    # Use getattr_static, because normal attribute access would load a lazy module.
    path = inspect.getattr_static(sys.modules.get(module), "__file__", None)
    return path if isinstance(path, str) else None


def _get_qualified_name(key: str) -> str:
    """Return the name under which ``sys.modules[key]`` was imported.

    A key can be an alias that several packages claim: pandas and SciPy both register a ``_cyutility``.
    """
    spec = inspect.getattr_static(sys.modules.get(key), "__spec__", None)
    return spec.name if isinstance(spec, ModuleSpec) and spec.name in sys.modules else key


def _is_versioned(module: str, path: str) -> bool:
    package = module.partition(".")[0]
    # Check the path too, because a user's random.py or statistics.py can shadow the standard module.
    return package in VERSIONED_LIBRARIES or (
        package in sys.stdlib_module_names and path.startswith(_STANDARD_LIBRARY_PATH)
    )


class ModuleTracker:
    """Reports each module and data file of this process once."""

    def __init__(self) -> None:
        self._reported_modules: set[str] = set()
        self._reported_paths: set[str] = set()

    def collect_new_sources(self) -> list[ModuleDigest]:
        keys = sorted(set(sys.modules) - self._reported_modules)
        self._reported_modules.update(keys)
        modules = {module: _get_module_file(module) for module in map(_get_qualified_name, keys)}
        self._reported_paths.update(path for path in modules.values() if path)
        files = [(module, path) for module, path in modules.items() if path and not _is_versioned(module, path)]
        data_paths = [path for path in OPEN_FILES.pop_paths() if path not in self._reported_paths]
        self._reported_paths.update(data_paths)
        files += [("", path) for path in data_paths]
        return [
            ModuleDigest(module, path, hash_file(path), _PROCESS_TOKEN if _is_modified_since_start(path) else None)
            for module, path in files
        ]


def _is_modified_since_start(path: str) -> bool:
    with suppress(OSError):
        return Path(path).stat().st_mtime > _PROCESS_START_TIME
    return False


def find_changed_files(sources: Iterable[ModuleDigest]) -> list[str]:
    """Return the paths in `sources` whose content may differ from what the run used."""
    return sorted({source.path for source in sources if not _is_unchanged(source)})


def _is_unchanged(source: ModuleDigest) -> bool:
    if source.process_token not in (None, _PROCESS_TOKEN):
        return False
    if not source.module:
        return hash_file(source.path) == source.digest
    paths = {source.path if Path(source.path).exists() else _find_local_path(source)}
    # The module name may now resolve to another file. __main__ is exempt, because it differs between processes.
    if not source.module.startswith("__") and (loaded_path := _get_module_file(source.module)):
        paths.add(loaded_path)
    return all(hash_file(path) == source.digest for path in paths)


def _find_local_path(source: ModuleDigest) -> str:
    """Return the local path of a module that a cluster worker has installed at another path."""
    package = source.module.partition(".")[0]
    with suppress(ImportError, ValueError):
        if (spec := find_spec(package)) and spec.origin:
            _, separator, relative_path = source.path.rpartition(f"/{package}/")
            return str(Path(spec.origin).parent / relative_path) if separator else spec.origin
    return source.path

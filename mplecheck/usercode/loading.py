"""Import a user's file as a module, without writing to the caches that the user's own programs read."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakSet

_NUMBA_CACHE_VARIABLE = "NUMBA_CACHE_DIR"
_EXECUTED_MODULES: WeakSet[ModuleType] = WeakSet()


def load_function(target: str, cache_directory: Path) -> Callable[..., Any]:
    """Return the callable that `target` names, as ``FILE.py:NAME`` or ``MODULE:NAME``."""
    location, _, name = target.rpartition(":")
    if not location:
        raise ValueError(f"target must be FILE.py:NAME or MODULE:NAME, not {target!r}")
    if location.endswith(".py"):
        sys.path.insert(0, str(Path(location).resolve().parent))
        module = import_file(Path(location), cache_directory)
    else:
        sys.path.insert(0, str(Path.cwd()))
        module = import_module(location)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise ValueError(f"{location} has no function called {name!r}")
    return function


def import_file(path: Path, cache_directory: Path) -> ModuleType:
    """Execute the file at `path`, and register it in `sys.modules`.

    The module gets the name that ``import`` would give it, so that pickle, multiprocessing and dataclasses can find
    it. Its numba functions are cached under `cache_directory`.
    """
    path = path.resolve()
    source = path.read_bytes()
    root, parts = path.parent, [] if path.name == "__init__.py" else [path.stem]
    while (root / "__init__.py").is_file():
        parts.insert(0, root.name)
        root = root.parent
    sys.path += [str(directory) for directory in dict.fromkeys([root, path.parent]) if str(directory) not in sys.path]

    name = ".".join(parts)
    if not _is_importable_as(parts, root) or (name in sys.modules and sys.modules[name] not in _EXECUTED_MODULES):
        name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"
    with _redirect_numba_cache(cache_directory / "user-code" / name):
        package = name.rpartition(".")[0]
        if package and package not in sys.modules:
            import_module(package)
            if name in sys.modules:  # The package's __init__.py imported it.
                _EXECUTED_MODULES.add(sys.modules[name])
                return sys.modules[name]
        return _execute_module(name, path, source)


def _is_importable_as(parts: list[str], root: Path) -> bool:
    """Return whether importing the dotted name `parts` finds a file under `root`, and not another module."""
    if any("." in part for part in parts):
        return False
    try:
        spec = find_spec(parts[0])
    except ValueError:  # The name belongs to a loaded module that has no spec, such as __main__.
        return False
    expected = (root / f"{parts[0]}.py", root / parts[0] / "__init__.py")
    return spec is not None and spec.origin is not None and Path(spec.origin).resolve() in expected


def _execute_module(name: str, path: Path, source: bytes) -> ModuleType:
    spec = spec_from_file_location(name, path)
    if spec is None:
        raise ValueError(f"{path} is not a Python file: its name must end in .py")
    module = sys.modules[name] = module_from_spec(spec)
    _EXECUTED_MODULES.add(module)
    try:
        # Cached bytecode is validated by size and whole seconds, so it can hide a recent edit.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


@contextmanager
def _redirect_numba_cache(directory: Path) -> Iterator[None]:
    """Make functions that are decorated in the block use `directory` for ``cache=True``.

    numba finds an entry by the source file, and then imports the module name stored in it. An entry that we wrote
    would break a program that imports the same file under another name.
    """
    previous_directory = os.environ.get(_NUMBA_CACHE_VARIABLE)
    _set_numba_cache_directory(str(directory))
    try:
        yield
    finally:
        _set_numba_cache_directory(previous_directory)


def _set_numba_cache_directory(directory: str | None) -> None:
    if directory is None:
        os.environ.pop(_NUMBA_CACHE_VARIABLE, None)
    else:
        os.environ[_NUMBA_CACHE_VARIABLE] = directory
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function`, even if an annotation uses a name that exists only for type checkers."""
    try:
        return inspect.signature(function)
    except NameError:  # Only Python 3.14 and later evaluate annotations here.
        return inspect.signature(function, annotation_format=import_module("annotationlib").Format.FORWARDREF)

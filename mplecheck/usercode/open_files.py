"""Record the data files that Python code reads, so that a run is not resumed after one of them has changed."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_PSEUDO_FILESYSTEMS = ("/proc/", "/sys/", "/dev/")
_CODE_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc", ".kernel")


class OpenFileRecorder:
    """An audit hook that collects the paths opened for reading inside `record`."""

    def __init__(self) -> None:
        self._depth = 0
        self._is_installed = False
        self._pending_paths: dict[str, bool] = {}
        """Whether each path existed when it was opened. A missing file matters too, because it may appear later."""
        self._written_paths: set[str] = set()

    @contextmanager
    def record(self) -> Iterator[None]:
        if not self._is_installed:
            sys.addaudithook(self._handle_event)  # Python cannot remove a hook.
            self._is_installed = True
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def add_path(self, path: str) -> None:
        """Record that `path`, which is absolute, was read."""
        if not path.startswith(_PSEUDO_FILESYSTEMS) and not path.endswith(_CODE_CACHE_SUFFIXES):
            self._pending_paths.setdefault(path, Path(path).exists())

    def pop_paths(self) -> list[str]:
        """Return the paths recorded since the last call, except this process's own output and temporary files."""
        pending, self._pending_paths = self._pending_paths, {}
        return [
            path
            for path, existed in pending.items()
            if path not in self._written_paths and (Path(path).is_file() or not existed)
        ]

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "sqlite3.connect") or not self._depth or isinstance(arguments[0], int):
            return
        flags = arguments[2] if event == "open" else os.O_RDONLY
        # An exception here would abort the user's call.
        with suppress(OSError, TypeError, ValueError):
            path = str(Path(os.fsdecode(arguments[0])).absolute())
            if flags & (os.O_TRUNC | os.O_EXCL):
                self._written_paths.add(path)
            elif flags & os.O_ACCMODE != os.O_WRONLY:
                self.add_path(path)


OPEN_FILES = OpenFileRecorder()

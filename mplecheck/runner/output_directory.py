"""The output directory: locked by one run, with atomic writes that never replace a user's file."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from mplecheck.errors import InputError


class OutputDirectory:
    """A directory with a manifest of the digests of generated files. A file edited since then belongs to the user."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest_path = path / ".mplecheck-written"

    def _is_generated(self, file: Path) -> bool:
        known_digests = self._manifest_path.read_text().split() if self._manifest_path.exists() else []
        return file.is_file() and not file.is_symlink() and _hash_content(file.read_bytes()) in known_digests

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raise InputError if writing the files in `names` would replace a user's file."""
        for name in names:
            file = self.path / name
            if os.path.lexists(file) and not self._is_generated(file):
                cause = f"{file} was not written by mplecheck, or was edited since"
                raise InputError(f"{cause}, so it will not be replaced; move it or choose another --out")

    def write_files(self, files: Mapping[str, bytes]) -> None:
        """Create or replace `files`, whose keys are paths relative to the directory."""
        for name, content in files.items():
            self.require_replaceable([name])
            # Record the digest first, on a new line in case a crash truncated the previous one.
            with self._manifest_path.open("a") as manifest:
                print(f"\n{_hash_content(content)}", end="", file=manifest)
            write_atomically(self.path / name, content)

    def list_generated_files(self, patterns: Iterable[str]) -> list[str]:
        """Return the relative paths of the unmodified generated files that match a glob in `patterns`."""
        files = [file for pattern in patterns for file in sorted(self.path.glob(pattern)) if self._is_generated(file)]
        return [file.relative_to(self.path).as_posix() for file in files]

    @contextmanager
    def archive_files(self, names: Sequence[str]) -> Iterator[Path]:
        """Move the files in `names` to a new numbered subdirectory of ``previous``. Undo that if the block raises."""
        candidates = (self.path / "previous" / str(number) for number in count(1))
        destination = next(candidate for candidate in candidates if not os.path.lexists(candidate))
        moved_names = []
        try:
            for name in names:
                os.renames(self.path / name, destination / name)
                moved_names.append(name)
            yield destination
        except BaseException:
            for name in moved_names:
                os.renames(destination / name, self.path / name)
            raise


@contextmanager
def lock_output_directory(path: Path) -> Iterator[OutputDirectory]:
    lock = FileLock(path / ".mplecheck-lock", timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to {path}; wait for it or choose another --out") from None
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        yield OutputDirectory(path)
    finally:
        lock.release()


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_atomically(file: Path, content: bytes) -> None:
    """Replace `file` with `content`, so that a reader sees either the old or the new content, even after a crash."""
    file.parent.mkdir(exist_ok=True)
    temporary_path = file.with_name(f".{file.name}.mplecheck-draft")
    try:
        with temporary_path.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(file)
    finally:
        temporary_path.unlink(missing_ok=True)

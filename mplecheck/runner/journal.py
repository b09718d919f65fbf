"""A journal of completed work, from which an interrupted run resumes.

Each line is JSON. The first identifies the run. The others record a batch's output, a check's result, or the modules
that later entries may depend on. The last marks the run as finished.
"""

import json
import os
import zlib
from collections import UserDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mplecheck.checks import Result
from mplecheck.errors import InputError
from mplecheck.runner.output_directory import write_atomically
from mplecheck.runner.sources import ModuleDigest, ModuleTracker, find_changed_files

_HEADER_KEY = "mplecheck journal"
_HEADER_PREFIX = f'{{"{_HEADER_KEY}": '.encode()
_FINISHED_LINE = b'{"finished": true}\n'
_MAX_LISTED_FILE_COUNT = 3
_MAX_OBSOLETE_BYTES = 500_000
"""The file is not compacted until the outputs that no check needs exceed this size."""


class Journal(UserDict[str, str]):
    """Maps the key of a batch to its serialized output. Each new entry is written to the file before it is used.

    A check's result replaces its batches, so the file contains only the replicates of unfinished checks.
    """

    def __init__(self, path: Path, identity: Mapping[str, Any], *, resume: bool) -> None:
        super().__init__()
        self.results: dict[str, Result] = {}
        self.durations: dict[str, float] = {}
        """The seconds that each batch took, by key. Set an entry before the batch's output."""
        self._path = path
        self._header = json.dumps({_HEADER_KEY: identity}).encode() + b"\n"
        self._sources: set[ModuleDigest] = set()
        self._module_tracker = ModuleTracker()
        self._obsolete_bytes = 0
        lines = _read_complete_lines(path)
        # A finished run is not resumed, because reusing all its results would check nothing.
        is_interrupted = len(lines) > 1 and _FINISHED_LINE not in lines
        if is_interrupted and resume:
            valid_line_count = self._load_lines(lines[1:])
            _require_same_run(path, _list_identity_changes(path, lines[0], identity), find_changed_files(self._sources))
            os.truncate(path, sum(map(len, lines[: 1 + valid_line_count])))
        else:
            if is_interrupted:
                _back_up_journal(path)
            path.write_bytes(self._header)

    def _load_lines(self, lines: list[bytes]) -> int:
        """Load `lines` up to the first corrupt one, and return the number loaded.

        Later lines are discarded, because the corrupt line may have listed modules that they depend on.
        """
        for line_index, line in enumerate(lines):
            try:
                entry = json.loads(line)
                if line != _format_line(entry["entry"]):
                    return line_index
            except ValueError, KeyError, TypeError:
                return line_index
            self._apply_entry(entry["entry"])
        return len(lines)

    def _apply_entry(self, entry: dict[str, Any]) -> None:
        if "sources" in entry:
            self._sources.update(ModuleDigest(*source) for source in entry["sources"])
        elif "result" in entry:
            result = Result.model_validate(entry["result"])
            self.results[result.id] = result
        else:
            self.data[entry["key"]] = entry["output"]
            self.durations[entry["key"]] = entry.get("seconds", 0.0)

    def _append_line(self, line: bytes) -> None:
        with self._path.open("ab") as stream:
            stream.write(line)

    def record_sources(self, sources: Iterable[ModuleDigest] = ()) -> None:
        """Record the modules and data files that a worker has loaded, and those of this process."""
        new_sources = [
            source for source in [*sources, *self._module_tracker.collect_new_sources()] if source not in self._sources
        ]
        if new_sources:
            self._append_line(_format_line({"sources": new_sources}))
            self._sources.update(new_sources)

    def __setitem__(self, key: str, output: str) -> None:
        self._append_line(self._format_batch_line(key, output))
        self.data[key] = output

    def _format_batch_line(self, key: str, output: str) -> bytes:
        return _format_line({"key": key, "output": output, "seconds": self.durations.get(key, 0.0)})

    def record_result(self, result: Result, released_keys: Iterable[str]) -> None:
        """Record `result`, and discard the outputs of `released_keys`, which no other check depends on."""
        self.record_sources()
        self._append_line(_format_result_line(result))
        self.results[result.id] = result
        for key in released_keys:
            self._obsolete_bytes += len(self.data.pop(key, ""))
        if self._obsolete_bytes > max(_MAX_OBSOLETE_BYTES, sum(map(len, self.data.values()))):
            self._compact_file()

    def _compact_file(self) -> None:
        lines = [self._header, _format_line({"sources": list(self._sources)})]
        lines += map(_format_result_line, self.results.values())
        lines += (self._format_batch_line(key, output) for key, output in self.data.items())
        write_atomically(self._path, b"".join(lines))
        self._obsolete_bytes = 0

    def mark_finished(self) -> None:
        self._append_line(_FINISHED_LINE)


def _format_line(entry: Mapping[str, Any]) -> bytes:
    """Return `entry` as a JSON line with a checksum, because a corrupted digit would still be valid JSON."""
    text = json.dumps(entry).encode()
    return b'{"entry": %s, "crc": %d}\n' % (text, zlib.crc32(text))


def _format_result_line(result: Result) -> bytes:
    return _format_line({"result": result.model_dump(mode="json")})


def _read_complete_lines(path: Path) -> list[bytes]:
    """Return the lines of the journal at `path`, if it exists, without a last line that a crash truncated."""
    content = path.read_bytes() if path.exists() else b""
    if not _HEADER_PREFIX.startswith(content[: len(_HEADER_PREFIX)]):
        raise InputError(f"{path} was not written by mplecheck, so it will not be replaced; choose another --out")
    *complete_lines, _truncated_line = content.split(b"\n")
    return [line + b"\n" for line in complete_lines]


def _back_up_journal(path: Path) -> None:
    """Rename the journal at `path`, so that a user who omitted --resume can restore it."""
    backup_path = path.with_suffix(".interrupted.jsonl")
    _read_complete_lines(backup_path)  # Raises InputError if this is a user's file.
    path.replace(backup_path)


def _list_identity_changes(path: Path, first_line: bytes, identity: Mapping[str, Any]) -> list[str]:
    try:
        stored_identity = dict(json.loads(first_line)[_HEADER_KEY])
    except ValueError, TypeError:
        raise InputError(f"cannot resume: the first line of {path} is corrupt") from None
    changed_keys = [name for name in identity if stored_identity.get(name) != identity[name]]
    return [f"{name} was {stored_identity.get(name)!r} and is now {identity[name]!r}" for name in changed_keys]


def _require_same_run(path: Path, changes: list[str], changed_files: list[str]) -> None:
    if reasons := changes + [f"{file} has changed" for file in changed_files[:_MAX_LISTED_FILE_COUNT]]:
        raise InputError(
            f"cannot resume from {path}, which belongs to another run: {'; '.join(reasons)}. "
            "Omit --resume to start again"
        )

"""Disk cache of compiled functions, with one file per entry, named by a hash of all its dependencies.

numba's own cache tracks only the function's source file, and writes an index and numbered entries separately. An
upgrade therefore leaves stale callees inlined in their callers, and a failed write or a race condition stores code
under another signature. This cache has no index, writes each entry atomically, and verifies a checksum on load. The
worst outcome is a recompilation.
"""

import hashlib
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_path
lazy import cloudpickle

from mplecheck.jit.keys import CacheKeyError, compute_cache_key

_CHECKSUM_BYTE_COUNT = hashlib.sha256().digest_size

CACHE_DIRECTORY = Path(numba.config.CACHE_DIR or user_cache_path("numba")).absolute() / "mplecheck"
"""Shared by every installation of this user, and safe to delete."""


class ContentCache(NullCache):  # type: ignore[misc]
    """Content-addressed implementation of the two cache methods that a numba dispatcher calls."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def _get_entry_path(self, signature: Any) -> Path:
        return CACHE_DIRECTORY / f"{self._dispatcher.__name__}-{compute_cache_key(self._dispatcher, signature)}.kernel"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached compile result for `signature`, or None on a cache miss."""
        try:
            path = self._get_entry_path(signature)
            entry_bytes = path.read_bytes()
        except CacheKeyError, OSError:
            return None
        checksum, payload = entry_bytes[:_CHECKSUM_BYTE_COUNT], entry_bytes[_CHECKSUM_BYTE_COUNT:]
        if checksum != _compute_checksum(path, payload):
            return None
        target_context.refresh()
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        if compile_result.library.has_dynamic_globals:
            return  # The code contains addresses that are valid only in this process.
        with suppress(CacheKeyError, OSError):
            path = self._get_entry_path(signature)
            payload = cloudpickle.dumps(compile_result._reduce())
            _write_atomically(path, _compute_checksum(path, payload) + payload)


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Hash the file name together with `payload`, so that a valid entry under another name is rejected."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)

"""Call a function in a subprocess of another Python interpreter."""

import subprocess
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from mplecheck.jit.cache import CACHE_DIRECTORY
from mplecheck.usercode.open_files import OPEN_FILES
from mplecheck.usercode.transport import decode_message, encode_message

# This package is imported under an alias, because the interpreter may have no mplecheck, or another release of it.
_BOOTSTRAP = """
import sys, types
if sys.version_info < (3, 10):
    sys.exit("--python needs Python 3.10 or later")
sys.path[:] = filter(None, sys.path)
package = sys.modules["_mplecheck_usercode"] = types.ModuleType("_mplecheck_usercode")
package.__path__ = [sys.argv[1]]
from _mplecheck_usercode.host import serve_calls
arguments, sys.argv[1:] = sys.argv[2:], []
serve_calls(*arguments)
"""


class InterpreterExitError(RuntimeError):
    """The other interpreter exited before it responded."""


@dataclass(frozen=True)
class RemoteFunction:
    """The function `target`, as ``FILE.py:NAME`` or ``MODULE:NAME``, under the interpreter `python`."""

    python: str
    target: str
    job_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Distinguishes jobs, so that a later job never reuses a process that loaded earlier code."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.call({str(index): argument for index, argument in enumerate(arguments)}, keywords)[0]

    def start(self) -> dict[str, Any]:
        """Start the subprocess unless it is running, and return the function's ``options`` and ``parameters``."""
        return _get_host(self).description

    def call(
        self, positional: dict[str, Any], keywords: dict[str, Any], *, returns_arguments: bool = False
    ) -> tuple[Any, dict[str, Any]]:
        """Return the function's result and, if `returns_arguments`, the arguments as they were after the call."""
        response = _get_host(self).request([positional, keywords, returns_arguments])
        return response["value"], response["arguments"]


class _Host:
    """A running subprocess. It persists between calls, as the state of an imported module would."""

    def __init__(self, function: RemoteFunction) -> None:
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            arguments = [Path(__file__).parent, descriptor, function.target, CACHE_DIRECTORY]
            self._process = subprocess.Popen(
                [function.python, "-u", "-c", _BOOTSTRAP, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
            )
        try:
            self.description: dict[str, Any] = self.request(None)["value"]
        except BaseException:
            self.close()
            raise

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def request(self, message: Any) -> dict[str, Any]:
        """Send `message` unless it is None, and return the response. Raise what the function raised."""
        try:
            if message is not None:
                self._connection.send_bytes(encode_message(message))
            response: dict[str, Any] = decode_message(self._connection.recv_bytes())
        except EOFError, ConnectionError:
            status = self._process.wait()
            raise InterpreterExitError(f"{self._process.args[0]} exited with status {status}") from None  # type: ignore[index,str-bytes-safe]
        except BaseException:
            self.close()  # After a timeout, the next response would belong to this call.
            raise
        for path in response["paths"]:
            OPEN_FILES.add_path(path)
        if "error" in response:
            raise _build_exception(response["classes"], response["error"])
        return response

    def close(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        self._process.wait()
        self._connection.close()


_HOSTS: dict[RemoteFunction, _Host] = {}
"""At most one entry: the function that was called last."""


def _get_host(function: RemoteFunction) -> _Host:
    if function not in _HOSTS or not _HOSTS[function].is_running:
        while _HOSTS:
            _HOSTS.popitem()[1].close()
        _HOSTS[function] = _Host(function)
    return _HOSTS[function]


def _build_exception(class_names: list[str], message: str) -> Exception:
    """Return an exception whose method resolution order has `class_names`, which ``refuses_with`` matches."""
    cls: type[Exception] = Exception
    for name in reversed(class_names):
        if name not in ("object", "BaseException", "Exception"):
            cls = type(name, (cls,), {})
    return cls(message)

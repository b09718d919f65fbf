"""The process that calls a user's function under the interpreter that ``--python`` names."""

import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .loading import get_signature, load_function
from .open_files import OPEN_FILES
from .transport import decode_message, encode_message


def serve_calls(descriptor: str, target: str, cache_directory: str) -> None:
    """Load `target`, describe it, and answer calls on the socket `descriptor` until that is closed."""
    connection = Connection(int(descriptor))
    os.set_inheritable(connection.fileno(), False)
    # Append the fallback, so that an installed mplecheck takes precedence.
    sys.path.append(str(Path(__file__).with_name("fallback")))
    reported_modules: set[str] = set()

    def send_response(response: dict[str, Any]) -> None:
        modules = [module for name, module in list(sys.modules.items()) if name not in reported_modules]
        reported_modules.update(sys.modules)
        files = [getattr(module, "__dict__", {}).get("__file__") for module in modules]
        paths = [*OPEN_FILES.pop_paths(), *(file for file in files if isinstance(file, str))]
        connection.send_bytes(encode_message(response | {"paths": paths}))

    try:
        with OPEN_FILES.record():
            function = load_function(target, Path(cache_directory))
        description = _describe_function(function)
    except Exception as error:
        send_response(_describe_error(error))
        return
    send_response({"value": description})
    while True:
        try:
            payload = connection.recv_bytes()
        except EOFError:
            return
        send_response(_call_function(function, payload))


def _describe_function(function: Any) -> dict[str, Any]:
    options = dict(vars(function.declaration)) if hasattr(function, "declaration") else {}
    exceptions = options.get("refuses_with", ())
    exceptions = [exceptions] if isinstance(exceptions, str | type) else exceptions
    options["refuses_with"] = [getattr(exception, "__name__", exception) for exception in exceptions]
    return {"options": options, "parameters": list(get_signature(getattr(function, "function", function)).parameters)}


def _call_function(function: Callable[..., Any], payload: bytes) -> dict[str, Any]:
    try:
        positional, keywords, returns_arguments = decode_message(payload)
        with OPEN_FILES.record():
            value = function(*positional.values(), **keywords)
    except Exception as error:
        return _describe_error(error)
    return {"value": value, "arguments": positional | keywords if returns_arguments else {}}


def _describe_error(error: Exception) -> dict[str, Any]:
    return {"error": str(error), "classes": [cls.__name__ for cls in type(error).__mro__]}

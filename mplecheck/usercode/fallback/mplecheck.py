"""`mplecheck.declare` for a ``--python`` interpreter in which mplecheck is not installed.

It only records the options. The checking process validates them.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any


class Declared:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.function = function
        self.declaration = SimpleNamespace(**options)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def declare(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Attach `options` to `function`, or return a decorator that does."""
    if function is None:
        return partial(declare, **options)
    if isinstance(function, Declared):
        return Declared(function.function, vars(function.declaration) | options)
    return Declared(function, options)


def __getattr__(name: str) -> Any:
    raise AttributeError(f"mplecheck.{name} is unavailable: mplecheck is not installed for this --python interpreter")

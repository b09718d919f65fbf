"""Convert every exception into a message and an exit status, because Python's default status 1 means "refuted"."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import typer
from typer.core import TyperGroup

from mplecheck.errors import ExitStatus, InputError, escape_control_characters


class ErrorHandlingGroup(TyperGroup):
    """A command group that guards argument parsing, which prints help, and the command itself."""

    def make_context(self, *arguments: Any, **keywords: Any) -> Any:
        with _convert_exceptions():
            return super().make_context(*arguments, **keywords)

    def invoke(self, ctx: Any) -> Any:
        with _convert_exceptions():
            return super().invoke(ctx)


@contextmanager
def _convert_exceptions() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except typer.Exit, typer.TyperException:
        raise
    except BaseException as error:
        status, message = _classify_exception(error)
        with suppress(OSError):
            typer.echo(escape_control_characters(message), err=True)
        _discard_unwritable_output()
        raise typer.Exit(status) from None


def _classify_exception(error: BaseException) -> tuple[ExitStatus, str]:
    match error:
        case KeyboardInterrupt():
            return ExitStatus.INTERRUPTED, " ".join(["Interrupted.", *getattr(error, "__notes__", ())])
        case InputError():
            return ExitStatus.BAD_INPUT, f"Error: {error}"
        case OSError():
            return ExitStatus.BAD_INPUT, f"Error: cannot read or write {error.filename or 'the output'}: {error}"
        case MemoryError():
            return ExitStatus.UNDECIDED, f"Error: out of memory. {error}".rstrip()
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = f"{frame.filename}, line {frame.lineno}"
    return ExitStatus.UNDECIDED, f"Error: unexpected {type(error).__name__}: {error} ({location})"


def _discard_unwritable_output() -> None:
    """Prevent a failed flush at exit, which would replace the exit status with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

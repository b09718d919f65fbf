"""Exceptions, warnings and exit statuses."""

import re
from enum import IntEnum

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class ExitStatus(IntEnum):
    """The exit status of a command."""

    AS_EXPECTED = 0
    FAILED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERRUPTED = 130


class InputError(ValueError):
    """Invalid input. The message names the cause."""


class InputNotice(UserWarning):
    """Part of the input was ignored or reinterpreted. The message says which part."""


def escape_control_characters(text: object) -> str:
    """Return `text` with control characters escaped, because XML forbids them and terminals interpret them."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], str(text))

"""Parse the value of ``--command``, and redact it for reports."""

import hashlib
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mplecheck.api.hashing import hash_values
from mplecheck.errors import InputError
from mplecheck.runner.sources import hash_file

REDACTED_PLACEHOLDER = "<hidden>"

_SEPARATOR_PATTERN = re.compile(r"""[\s=:;,&?@'"]+""")
_MIN_SECRET_LENGTH = 4
"""A shorter token occurs in too many unrelated words to be redacted from a message."""
_SCRIPT_SUFFIXES = {".py", ".r", ".jl", ".m", ".sh", ".js", ".rb", ".pl", ".lua"}


@dataclass(frozen=True)
class Program:
    """An external command. Any argument that is not an existing file is treated as a possible secret."""

    argv: list[str]

    @classmethod
    def from_command(cls, command: str) -> Self:
        try:
            argv = shlex.split(command)
        except ValueError as error:
            raise InputError(f"cannot split --command into arguments: {error}") from None
        if REDACTED_PLACEHOLDER in argv:
            raise InputError(
                f"--command contains {REDACTED_PLACEHOLDER}; restore the original arguments, which reports omit"
            )
        if not argv or not shutil.which(argv[0]):
            raise InputError("cannot find the executable that the first argument of --command names")
        return cls(argv)

    @property
    def sensitive_arguments(self) -> list[str]:
        return [argument for argument in self.argv[1:] if not _is_file(argument)]

    @property
    def redacted_command(self) -> str:
        program, *arguments = self.argv
        redacted_arguments = [
            shlex.quote(argument) if _is_file(argument) else REDACTED_PLACEHOLDER for argument in arguments
        ]
        return " ".join([shlex.quote(program), *redacted_arguments])

    def _list_sensitive_tokens(self) -> set[str]:
        return {
            token for argument in self.sensitive_arguments for token in [argument, *_SEPARATOR_PATTERN.split(argument)]
        }

    def redact_secrets(self, text: str) -> str:
        """Replace sensitive tokens in `text`, because a program's messages often repeat its arguments."""
        secrets = [token for token in self._list_sensitive_tokens() if len(token) >= _MIN_SECRET_LENGTH]
        sorted_secrets = sorted(secrets, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, sorted_secrets)), REDACTED_PLACEHOLDER, text) if secrets else text

    @property
    def content_hash(self) -> str:
        # A slow hash, so that a short password cannot be brute-forced from a journal.
        argv_hash = hashlib.scrypt(hash_values(self.argv).encode(), salt=b"mplecheck", n=2**14, r=8, p=1)
        return hash_values(argv_hash, [hash_file(file) for file in sorted(set(self._find_source_files()))])

    def _find_source_files(self) -> Iterator[Path]:
        """Yield the files in the command, and for a script all files with its suffix in its directory or one below.

        The imports of another language cannot be tracked, so any of those files may be a dependency.
        """
        for token in {*self.argv, *self._list_sensitive_tokens()}:
            resolved_path = token if _is_file(token) else shutil.which(token)
            if resolved_path:
                file = Path(resolved_path)
                yield file
                if file.suffix.lower() in _SCRIPT_SUFFIXES:
                    yield from file.parent.glob(f"*{file.suffix}")
                    yield from file.parent.glob(f"*/*{file.suffix}")


def _is_file(argument: str) -> bool:
    with suppress(OSError):  # The argument can exceed the maximum length of a file name.
        return Path(argument).is_file()
    return False

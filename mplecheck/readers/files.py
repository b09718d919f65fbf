"""Read a path into bytes or text, within a size limit."""

import bz2
import gzip
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

lazy from bs4 import UnicodeDammit

from mplecheck.errors import InputError
from mplecheck.model import MAX_SPIN_COUNT

MAX_BYTES = 2**28
MAX_UNREFERENCED_NODE_COUNT = 1_000_000
"""The maximum number of declared nodes beyond those referenced. More is probably a typo, and costs gigabytes."""
FORMAT_DETECTION_LENGTH = 2**16
"""The length of the file prefix that is searched for format signatures."""

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_ENCODINGS = ("utf-8", "windows-1252")
_BOM_ENCODINGS = ("utf-16le", "utf-16be")
_SAVE_TABLE_HINT = "save it as CSV"
_SAVE_GRAPH_HINT = "save it as an edge list, GraphML or GML"
_UNSUPPORTED_FORMATS = [
    (rb"DIMOD(BQM|QM|CQM)", "one of dimod's binary models", "save it with dimod.serialization.coo.dump"),
    (rb"MATLAB 7\.3", "a MATLAB 7.3 file", "save it with -v7"),
    (rb"\x89HDF", "an HDF5 file", "save the array as .npy or CSV"),
    (rb"PAR1", "a Parquet file", f"{_SAVE_TABLE_HINT}, or pass the DataFrame to mc.read_sample"),
    (rb"ARROW1|FEA1", "a Feather file", f"{_SAVE_TABLE_HINT}, or pass the DataFrame to mc.read_sample"),
    (rb"RD[AX][23]\n|X\n\x00\x00\x00[\x02\x03]", "an R data file", "save it with write.csv"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which could run code", "load it yourself and pass the object"),
    (rb"\x00\x00\x27\x0a", "a shapefile", "save its neighbours as GAL, and its table as CSV"),
    (rb"\$FL[23]", "an SPSS file", _SAVE_TABLE_HINT),
    (rb"<stata_dta>", "a Stata file", _SAVE_TABLE_HINT),
    (rb"SQLite format 3", "an SQLite database or a GeoPackage", _SAVE_TABLE_HINT),
    (rb"%PDF", "a PDF document", _SAVE_TABLE_HINT),
    (rb"\s*(MARKOV|BAYES)\s+\d", "a UAI model", "write its couplings as an edge list"),
    (rb"(?s)\s*<.{0,2000}<gexf", "a GEXF graph", _SAVE_GRAPH_HINT),
    (rb"\s*(strict\s+)?(di)?graph\s*[\w\" ]{0,80}\s*\{", "a Graphviz DOT graph", _SAVE_GRAPH_HINT),
    (rb"(?i)\s*dl\s+n\s*=", "a UCINET DL graph", _SAVE_GRAPH_HINT),
    (rb"\s*(\{\s*\"|\[\s*[\[{\"]|\[[-\d.,\s]+\]\s*$)", "JSON", f"{_SAVE_TABLE_HINT}, or load it and pass the object"),
]


@dataclass(frozen=True)
class InputFile:
    path: Path
    content: bytes
    member_name: str | None = None
    """The name of the sheet or variable that follows a # in the path."""

    @property
    def suffix(self) -> str:
        """The file extension, ignoring any compression extension."""
        is_compressed = self.path.suffix.lower() in _OPENERS
        return Path(self.path.stem if is_compressed else self.path.name).suffix.lower()

    @cached_property
    def text(self) -> str:
        if self.member_name is not None:
            raise InputError(f"the file has no sheets or variables, so #{self.member_name} does not apply")
        return _decode_text(self.content)


def is_path(value: object) -> bool:
    return isinstance(value, str | PathLike)


@contextmanager
def prefix_errors_with_path(source: object) -> Iterator[None]:
    """Prefix the message of any InputError with ``source``, if it is a path."""
    try:
        yield
    except InputError as error:
        if not is_path(source):
            raise
        raise InputError(f"{source}: {error}") from None


def read_file(source: str | PathLike[str]) -> InputFile:
    path, member_name = Path(source), None
    try:
        if "#" in path.name and not path.exists():
            file_name, _, member_name = path.name.rpartition("#")
            path = path.with_name(file_name)
        opener = _OPENERS.get(path.suffix.lower(), open)
        # The size of a pipe or a compressed file is unknown, so it is read up to MAX_BYTES.
        byte_count = path.stat().st_size if opener is open else 0
        check_byte_count(byte_count)
        with opener(path, "rb") as stream:
            content: bytes = stream.read(byte_count or MAX_BYTES + 1)
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    check_byte_count(len(content))
    _reject_unsupported_formats(content, path)
    return InputFile(path, content, member_name)


def _reject_unsupported_formats(content: bytes, path: Path) -> None:
    if path.suffix.lower() in (".rds", ".rda", ".rdata"):
        raise InputError("the file is an R data file, which is not supported; save it with write.csv")
    if content.startswith((b"\x1f\x8b", b"\xfd7zXZ")):
        raise InputError(
            f"the file is compressed, but its name {path.name!r} does not match; add the extension .gz or .xz"
        )
    prefix = content[:FORMAT_DETECTION_LENGTH].removeprefix(b"\xef\xbb\xbf")
    for signature, format_name, hint in _UNSUPPORTED_FORMATS:
        if re.match(signature, prefix):
            raise InputError(f"the file is {format_name}, which is not supported; {hint}")


def _decode_text(content: bytes) -> str:
    if not content:
        return ""
    decoder = UnicodeDammit(content, user_encodings=list(_ENCODINGS))
    text = decoder.unicode_markup or ""
    is_lossless = not decoder.contains_replacement_characters and "\0" not in text
    if decoder.original_encoding not in _ENCODINGS + _BOM_ENCODINGS or not is_lossless:
        raise InputError(
            "the file is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark; save it as UTF-8"
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"the file's uncompressed size exceeds the limit of {MAX_BYTES >> 20} MiB")


def check_node_count(declared_count: int, referenced_count: int) -> int:
    """Return ``declared_count`` if it is within limits, given at most ``referenced_count`` nodes in the entries."""
    if declared_count > MAX_SPIN_COUNT:
        raise InputError(f"the input declares {declared_count:,} spins; the limit is {MAX_SPIN_COUNT:,}")
    if declared_count > referenced_count + MAX_UNREFERENCED_NODE_COUNT:
        raise InputError(
            f"the input declares {declared_count:,} spins, but references at most {referenced_count:,}; the limit is "
            f"{MAX_UNREFERENCED_NODE_COUNT:,} unreferenced spins"
        )
    return declared_count


def get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1

"""Binary formats: NumPy, MATLAB, spreadsheets and images. Nothing is unpickled."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
lazy from PIL import Image
lazy from python_calamine import CalamineWorkbook
lazy from scipy.io import loadmat, whosmat

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model import MAX_SPIN_COUNT, Array
from mplecheck.readers.files import InputFile, check_byte_count, check_node_count

_ZIP_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_IMAGE_SIGNATURE_PATTERN = re.compile(
    rb"\x89PNG|GIF8[79]a|II\*\x00|MM\x00\*|\xff\xd8\xff|BM....\x00\x00\x00\x00|P[1-6]\s+[#\d]", re.S
)
_IMAGE_FORMATS = ("PNG", "GIF", "TIFF", "JPEG", "BMP", "PPM")
_LUMINANCE_WEIGHTS = np.array([0.299, 0.587, 0.114])


@contextmanager
def wrap_parser_errors(format_name: str) -> Iterator[None]:
    """Convert any exception to InputError, because third-party parsers raise many exception types."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot be read as {format_name}: {error}") from None


def _list_archive_members(file: InputFile) -> list[str]:
    if not file.content.startswith(_ZIP_SIGNATURE):
        return []
    with wrap_parser_errors("a ZIP archive"), zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        check_byte_count(sum(member.file_size for member in archive.infolist()))
        return archive.namelist()


def is_spreadsheet(file: InputFile) -> bool:
    has_workbook_member = any(name.startswith("xl/") or name == "content.xml" for name in _list_archive_members(file))
    return has_workbook_member or file.content.startswith(_XLS_SIGNATURE)


def is_array(file: InputFile) -> bool:
    if file.content.startswith(_ZIP_SIGNATURE):
        return not is_spreadsheet(file)
    return file.content.startswith(b"\x93NUMPY") or _is_matlab(file)


def _is_matlab(file: InputFile) -> bool:
    return file.content.startswith(b"MATLAB 5") or (file.suffix == ".mat" and b"\0" in file.content[:20])


def is_image(file: InputFile) -> bool:
    return _IMAGE_SIGNATURE_PATTERN.match(file.content) is not None


def _select_member(file: InputFile, member_names: Sequence[str], member_type: str) -> str:
    if file.member_name in member_names or (file.member_name is None and len(member_names) == 1):
        return file.member_name or member_names[0]
    if not member_names:
        raise InputError(f"the file contains no {member_type} with data")
    example_path = f"{file.path.name}#{member_names[0]}"
    raise InputError(
        f"append the {member_type} name to the path, as in {example_path!r}; the file contains "
        f"{format_truncated_list(member_names, 12)}"
    )


def load_array(file: InputFile) -> Any:
    """Return the dense or sparse array in a NumPy or MATLAB ``file``."""
    if _is_matlab(file):
        return _load_matlab_array(file)
    if not all(name.endswith(".npy") for name in _list_archive_members(file)):
        raise InputError("the file is a ZIP archive, which is not supported; extract it")
    with wrap_parser_errors("a NumPy file"):
        contents = np.load(io.BytesIO(file.content))
        if isinstance(contents, np.ndarray):
            return contents
        if "format" not in contents:
            return contents[_select_member(file, contents.files, "array")]
        check_node_count(int(max(contents["shape"])), 2 * len(contents["data"]))
        return _validate_sparse_indices(sparse.load_npz(io.BytesIO(file.content)))


def _validate_sparse_indices(matrix: Any) -> Any:
    """Return ``matrix`` after checking its compressed indices, which SciPy does not validate on load."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix


def _load_matlab_array(file: InputFile) -> Any:
    with wrap_parser_errors("a MATLAB file"):
        variables = {name: (shape, matlab_class) for name, shape, matlab_class in whosmat(io.BytesIO(file.content))}
        # Files often contain scalars and strings in addition to one matrix.
        array_names = [
            name for name, (shape, matlab_class) in variables.items() if matlab_class == "struct" or max(shape) > 1
        ]
        name = _select_member(file, [name for name in array_names if variables[name][1] != "char"], "variable")
        shape, matlab_class = variables[name]
        check_byte_count(max(shape) if matlab_class == "sparse" else int(np.prod(shape, dtype=float)))
        array = loadmat(io.BytesIO(file.content), variable_names=[name], spmatrix=False)[name]
        if matlab_class == "struct" and name == "Problem":  # The SuiteSparse collection.
            array = array["A"].item()
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"the variable {name!r} must contain real numbers, but it is a {matlab_class} array of {array.dtype}"
        )
    with wrap_parser_errors("a MATLAB file"):
        return _validate_sparse_indices(array)


def convert_sheet_to_csv(file: InputFile) -> str:
    """Return a sheet of ``file`` as CSV text, so that it is parsed like every other table."""
    with wrap_parser_errors("a spreadsheet"), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.content))
        sheets = {name: workbook.get_sheet_by_name(name) for name in workbook.sheet_names}
        name = _select_member(file, [name for name, sheet in sheets.items() if sheet.height], "sheet")
        rows = sheets[name].to_python(skip_empty_area=False)
    first_column_index = (
        min(index for row in rows for index, cell in enumerate(row) if cell != "") if any(map(any, rows)) else 0
    )
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(
        [_format_cell(cell) for cell in row[first_column_index:]] for row in rows
    )
    return stream.getvalue()


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).splitlines())


def read_image_brightness(file: InputFile) -> Array:
    """Return the brightness of each pixel of the image ``file``, with NaN for transparent pixels."""
    with wrap_parser_errors("an image"), warnings.catch_warnings(action="ignore"):
        image = Image.open(io.BytesIO(file.content), formats=_IMAGE_FORMATS)
        if image.width * image.height > MAX_SPIN_COUNT:
            raise InputError(f"the image has {image.width * image.height:,} pixels; the limit is {MAX_SPIN_COUNT:,}")
        if getattr(image, "n_frames", 1) > 1:
            raise InputError("the image has multiple frames; save a single frame")
        if image.mode[0] in "IF" or (image.mode == "L" and not image.has_transparency_data):
            return np.asarray(image)
        pixels = np.asarray(image.convert("RGBA"))
    # The weights have three decimals, so rounding is exact and a grey pixel keeps its level.
    luminance = np.round(pixels[..., :3] @ _LUMINANCE_WEIGHTS, 3)
    return np.where(pixels[..., 3] > 0, luminance, np.nan)

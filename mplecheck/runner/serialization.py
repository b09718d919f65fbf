"""Serialize a batch's output for transfer from a worker and for the journal.

The format is JSON, so that reading a journal executes no code. Long arrays are stored as bytes, which is exact, and
smaller and much faster than decimal text.
"""

import json
import zlib
from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from mplecheck.checks import to_json_value
from mplecheck.model import Array

_ARRAY_KEY = "mplecheck array"
_MIN_BINARY_ARRAY_SIZE = 32
_COMPRESSION_LEVEL = 1


def serialize_output(output: Any) -> str:
    return json.dumps(to_json_value(output, convert_array=_encode_array))


def deserialize_output(serialized: str) -> Any:
    """Return lists, dicts and built-in scalars, which are identical for local, remote and resumed batches."""
    return json.loads(serialized, object_hook=_decode_array)


def _encode_array(array: Array) -> Any:
    # A subclass, such as a masked array, has state that its bytes omit.
    if type(array) is not np.ndarray or array.dtype.kind not in "biuf" or array.size < _MIN_BINARY_ARRAY_SIZE:
        return array.tolist()
    content = b64encode(zlib.compress(array.tobytes(), _COMPRESSION_LEVEL)).decode()
    return {_ARRAY_KEY: content, "dtype": array.dtype.str, "shape": array.shape}


def _decode_array(entry: dict[str, Any]) -> Any:
    if _ARRAY_KEY not in entry:
        return entry
    content = zlib.decompress(b64decode(entry[_ARRAY_KEY]))
    return np.frombuffer(content, entry["dtype"]).reshape(entry["shape"]).tolist()

"""Serialize arguments and results between interpreters whose Python and NumPy versions differ.

Built-in values are pickled. Arrays and tables are sent as built-in values, since their pickles depend on the version.
"""

import io
import pickle
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

_PROTOCOL = 5
_BUILT_IN_TYPES = (type(None), bool, int, float, complex, str, bytes, list, tuple, dict)
_MAX_REPR_LENGTH = 200


def encode_message(message: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, _PROTOCOL).dump(message)
    return buffer.getvalue()


def decode_message(payload: bytes) -> Any:
    return _Unpickler(io.BytesIO(payload)).load()


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if type(value) in _BUILT_IN_TYPES:
            return None
        if isinstance(value, Mapping):
            return "built-in", dict(value)
        for built_in_type in (list, tuple, str):
            if isinstance(value, built_in_type):
                return "built-in", built_in_type(value)
        if hasattr(value, "tocsr"):
            matrix = value.tocsr()
            return "sparse", (matrix.data, matrix.indices, matrix.indptr), matrix.shape
        if hasattr(value, "iloc"):
            columns = list(value.columns) if value.ndim == 2 else None
            return "pandas", value.to_numpy(), list(value.index), columns
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            if array.dtype.hasobject:
                return "built-in", array.tolist()
            order = "F" if np.isfortran(array) else "C"
            return "array", array.tobytes(order), array.dtype.str, array.shape, order  # type: ignore[arg-type]
        if hasattr(value, "__float__"):
            return "built-in", float(value)
        return "built-in", repr(value)[:_MAX_REPR_LENGTH]


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, identifier: Any) -> Any:
        match identifier:
            case "array", content, dtype, shape, order:
                array = np.frombuffer(bytearray(content), dtype).reshape(shape, order=order)
                return array if shape else array[()]
            case "sparse", arrays, shape:
                return import_module("scipy.sparse").csr_array(arrays, shape=shape)
            case "pandas", values, index, None:
                return import_module("pandas").Series(values, index)
            case "pandas", values, index, columns:
                return import_module("pandas").DataFrame(values, index, columns)
        return identifier[1]

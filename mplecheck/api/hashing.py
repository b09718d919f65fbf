"""Content hashes of the user's data and functions, which identify the run that a journal belongs to."""

import dataclasses
import hashlib
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mplecheck.model import Model
from mplecheck.runner.pickling import pickle_callable


def hash_values(*values: Any) -> str:
    """Return a hash of the full content of `values`. Hashing ``repr`` would omit the middle of a long array."""
    hasher = hashlib.sha256()
    for chunk in _encode_chunks(values):
        hasher.update(len(chunk).to_bytes(8))
        hasher.update(chunk)
    return hasher.hexdigest()[:16]


def _encode_chunks(value: Any) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif hasattr(value, "items"):  # A mapping, or a Series, whose labels matter.
        yield from _encode_chunks(list(value.items()))
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield repr((value.dtype, value.shape)).encode()
        yield value.tobytes()
    elif isinstance(value, list | tuple | np.ndarray):
        yield repr(len(value)).encode()
        for item in value:
            yield from _encode_chunks(item)
    elif dataclasses.is_dataclass(value):
        yield from _encode_chunks([getattr(value, field.name) for field in dataclasses.fields(value)])
    else:
        yield repr(value).encode()


def hash_model_data(model: Model, *other_values: Any) -> str:
    terms: Mapping[str, Any] = {name: (J.indptr, J.indices, J.data) for name, J in model.terms.items()}
    formula = (model.formula.literals, model.formula.starts)
    return hash_values(terms, formula, model.covariates, model.covariate_names, model.coordinates, *other_values)


def hash_function(function: Any) -> str:
    """Return a hash of the code and captured values of a closure, a partial or a function defined in a notebook.

    A module-level function is pickled by name only. The journal tracks module files separately.
    """
    try:
        return hash_values(pickle_callable(function))
    except Exception:
        return f"unknown {uuid.uuid4().hex}"  # A unique value, so that the run is never resumed.

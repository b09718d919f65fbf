"""Vector primitives for the estimator's compiled functions, each as a compiled loop and as a NumPy expression.

The callers have no loops over spins or edges. So the same source also runs uncompiled, at NumPy speed, and a program
that makes one small fit avoids seconds of compilation.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any, cast

import numpy as np
from scipy import sparse

from mplecheck.jit import compute_site_terms, jit_no_allocation, jit_reassociate
from mplecheck.model import Array

_is_compilation_enabled = ContextVar("compiling", default=True)
_NUMPY_EQUIVALENTS: dict[Callable[..., Any], Callable[..., Any]] = {}


@contextmanager
def disable_compilation() -> Iterator[None]:
    """Run the estimator without compiling it. Results differ only by rounding."""
    token = _is_compilation_enabled.set(False)
    try:
        yield
    finally:
        _is_compilation_enabled.reset(token)


def select_implementation[F: Callable[..., Any]](compiled_function: F) -> F:
    """Return ``compiled_function`` or, inside ``disable_compilation``, its interpreted equivalent."""
    return (
        compiled_function if _is_compilation_enabled.get() else cast(F, _build_interpreted_function(compiled_function))
    )


@cache
def _build_interpreted_function(compiled_function: Any) -> Callable[..., Any]:
    if compiled_function in _NUMPY_EQUIVALENTS:
        return _NUMPY_EQUIVALENTS[compiled_function]
    python_function = compiled_function.py_func
    namespace = dict(python_function.__globals__)
    for name in python_function.__code__.co_names:
        if hasattr(namespace.get(name), "py_func"):
            namespace[name] = _build_interpreted_function(namespace[name])
    return FunctionType(python_function.__code__, namespace)


def _register_numpy_equivalent[F: Callable[..., Any]](numpy_function: Callable[..., Any]) -> Callable[[F], F]:
    def register_function(compiled_function: F) -> F:
        _NUMPY_EQUIVALENTS[compiled_function] = numpy_function
        return compiled_function

    return register_function


@_register_numpy_equivalent(np.ndarray.fill)
@jit_no_allocation
def fill_vector(out: Array, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@_register_numpy_equivalent(lambda out, factor, values: np.add(out, factor * values, out=out))
@jit_no_allocation
def add_scaled_vector(out: Array, factor: float, values: Array) -> None:
    for i in range(len(out)):
        out[i] += factor * values[i]


@_register_numpy_equivalent(lambda out, left, right: np.multiply(left, right, out=out))
@jit_no_allocation
def multiply_elementwise(out: Array, left: Array, right: Array) -> None:
    for i in range(len(out)):
        out[i] = left[i] * right[i]


@_register_numpy_equivalent(np.dot)
@jit_reassociate
def compute_dot_product(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@_register_numpy_equivalent(lambda out, values, indices: np.copyto(out, values[indices]))
@jit_no_allocation
def gather_values(out: Array, values: Array, indices: Array) -> None:
    for i in range(len(out)):
        out[i] = values[np.uint32(indices[i])]  # An unsigned index skips numba's check for negative indices.


@_register_numpy_equivalent(lambda out, values, offsets: np.copyto(out, values.repeat(np.diff(offsets))))
@jit_no_allocation
def repeat_over_segments(out: Array, values: Array, offsets: Array) -> None:
    """Repeat each of ``values`` over its segment of ``out``. Segments begin at ``offsets - offsets[0]``."""
    for i in range(len(values)):
        for entry_index in range(np.uint64(offsets[i] - offsets[0]), np.uint64(offsets[i + 1] - offsets[0])):
            out[entry_index] = values[i]


def _add_segment_dots_numpy(out: Array, factor: float, left: Array, right: Array, offsets: Array) -> None:
    out += factor * np.bincount(np.arange(len(out)).repeat(np.diff(offsets)), left * right, len(out))


@_register_numpy_equivalent(_add_segment_dots_numpy)
@jit_no_allocation
def add_segment_dots(out: Array, factor: float, left: Array, right: Array, offsets: Array) -> None:
    """Add ``factor`` times each segment's dot product of ``left`` and ``right`` to its entry of ``out``."""
    for i in range(len(out)):
        total = 0.0
        for entry_index in range(np.uint64(offsets[i] - offsets[0]), np.uint64(offsets[i + 1] - offsets[0])):
            total += left[entry_index] * right[entry_index]
        out[i] += factor * total


def _multiply_sparse_numpy(out: Array, offsets: Array, column_indices: Array, weights: Array, vectors: Array) -> None:
    out[:] = vectors @ sparse.csr_array((weights, column_indices, offsets), shape=(out.shape[1],) * 2)


@_register_numpy_equivalent(_multiply_sparse_numpy)
@jit_no_allocation
def multiply_sparse(out: Array, offsets: Array, column_indices: Array, weights: Array, vectors: Array) -> None:
    """Multiply a symmetric CSR matrix by each row of ``vectors``. SciPy would transpose and copy the rows twice."""
    for row_index in range(len(vectors)):
        for i in range(out.shape[1]):
            total = 0.0
            for entry_index in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
                total += weights[entry_index] * vectors[row_index, np.uint32(column_indices[entry_index])]
            out[row_index, i] = total


@_register_numpy_equivalent(lambda theta, masked_spins, _: np.abs(theta).min(initial=math.inf, where=masked_spins != 0))
@jit_no_allocation
def find_min_abs_theta(theta: Array, masked_spins: Array, threshold: float) -> float:
    """Return the minimum |θ| of a scored spin, or any value that is at most ``threshold``."""
    minimum = math.inf
    for i in range(len(theta)):
        if masked_spins[i] != 0 and abs(theta[i]) < minimum:
            minimum = abs(theta[i])
            if minimum <= threshold:
                break
    return minimum


def _compute_spin_terms_numpy(
    integer_residual: Array,
    fractional_residual: Array,
    weight: Array,
    masked_spins: Array,
    theta: Array,
    theta_shift: float,
) -> None:
    theta_signs = np.where(theta > 0, 1.0, -1.0) * np.abs(masked_spins)
    decay = np.exp(-2 * np.abs(np.abs(theta) - theta_shift))
    integer_residual[:] = masked_spins - theta_signs
    fractional_residual[:] = 2 * theta_signs * decay / (1 + decay)
    weight[:] = np.abs(masked_spins) * 4 * decay / (1 + decay) ** 2


@_register_numpy_equivalent(_compute_spin_terms_numpy)
@jit_no_allocation
def compute_spin_terms(
    integer_residual: Array,
    fractional_residual: Array,
    weight: Array,
    masked_spins: Array,
    theta: Array,
    theta_shift: float,
) -> None:
    """Write s − sign θ, sign θ − tanh θ and sech²θ, with |θ| reduced by ``theta_shift``; zeros at unscored spins."""
    for i in range(len(masked_spins)):
        sign = float(masked_spins[i])
        terms = compute_site_terms(sign, theta[i] - theta_shift if theta[i] > 0 else theta[i] + theta_shift)
        integer_residual[i], fractional_residual[i], weight[i] = (
            abs(sign) * terms[0],
            abs(sign) * terms[1],
            abs(sign) * terms[2],
        )

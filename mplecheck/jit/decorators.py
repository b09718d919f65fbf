"""The numba decorators."""

from collections.abc import Callable
from typing import Any, cast

import numba

from mplecheck.jit.cache import ContentCache


def _compile_function[F: Callable[..., Any]](function: F, **options: Any) -> F:
    # If unset, `_nrt` is inherited from the first caller to be compiled, which the cache key cannot capture.
    options = {"nogil": True, "error_model": "numpy", "_nrt": True, **options}
    dispatcher = numba.njit(**options)(function)
    # numba has no public API to replace a cache. If this attribute is removed, every process recompiles.
    dispatcher._cache = ContentCache(dispatcher)
    return cast(F, dispatcher)


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, preserving infinities, NaN and the order of summation."""
    return _compile_function(function, fastmath={"contract"})


def jit_reassociate[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, allowing sums to be reassociated so that they vectorize."""
    return _compile_function(function, fastmath={"contract", "reassoc", "nsz"})


def jit_no_allocation[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, which must not allocate, without reference counting.

    Counting references to arrays that are sliced and passed on can dominate the run time of a short loop.
    """
    return _compile_function(function, fastmath={"contract"}, _nrt=False, no_cfunc_wrapper=True)


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` with forced inlining, so that the loops that call it can still vectorize."""
    return _compile_function(function, fastmath={"contract"}, forceinline=True)

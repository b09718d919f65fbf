"""cloudpickle, extended to lazy imports and to annotations that cannot be evaluated."""

import io
from types import FunctionType, LazyImportType
from typing import Any

import cloudpickle


def pickle_callable(value: Any) -> bytes:
    """Pickle `value`, including the closures and lambdas that it refers to."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle copies a function's globals from the module's dict, where an unused lazy import is a proxy.
        if isinstance(value, LazyImportType):
            return _return_argument, (value.resolve(),)
        try:
            return super().reducer_override(value)
        except NameError:
            if not isinstance(value, FunctionType):
                raise
            return super().reducer_override(_copy_without_annotations(value))


def _return_argument[T](value: T) -> T:
    return value


def _copy_without_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )
    copy.__module__, copy.__qualname__ = function.__module__, function.__qualname__
    vars(copy).update(vars(function))
    return copy

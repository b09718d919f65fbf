"""Cache keys: a digest of everything that determines a compiled function's machine code.

The digest is computed from the objects in memory, which are what numba compiles. Source files may have changed since
they were imported, and neither their paths nor their comments affect the machine code.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import llvmlite  # type: ignore[import-untyped]
import numba
import numpy as np

_VERSIONED_LIBRARIES = {"numpy", "numba", "llvmlite", *sys.stdlib_module_names}
_COMPILER_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "USING_SVML", "DEBUGINFO_DEFAULT")
_PRIMITIVE_TYPES = (
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    type(None),
    type(...),
    slice,
    range,
    np.dtype,
    numba.types.Type,
)

_INITIAL_DESCRIPTIONS: WeakKeyDictionary[FunctionType, str | None] = WeakKeyDictionary()
"""The first description computed for each function, or None once a later one has differed."""


class CacheKeyError(Exception):
    """A compiled function has a dependency whose content cannot be hashed, so it is not cached."""


def compute_cache_key(dispatcher: Any, signature: Any) -> str:
    argument_types, return_type = numba.core.sigutils.normalize_signature(signature)
    toolchain = [sys.version, np.__version__, numba.__version__, llvmlite.__version__]
    settings = [repr(getattr(numba.config, name, None)) for name in _COMPILER_SETTINGS]
    processor = dispatcher.targetctx.codegen().magic_tuple()
    walker = _DependencyWalker()
    components = [
        toolchain,
        settings,
        processor,
        _describe_types([*argument_types, return_type]),
        walker.describe_value(dispatcher),
        walker.describe_dependencies(),
    ]
    return hashlib.sha256(repr(components).encode()).hexdigest()[:32]


def _describe_types(numba_types: Any) -> list[Any]:
    """Describe `numba_types`, adding the field order of named tuples, which numba's type names omit."""
    descriptions: list[Any] = []
    for numba_type in numba_types:
        if isinstance(numba_type, numba.types.Callable | numba.types.EnumMember | numba.types.ClassInstanceType):
            raise CacheKeyError(f"cannot compute a cache key for an argument of type {numba_type}")
        if isinstance(numba_type, numba.types.BaseNamedTuple):
            descriptions.append([numba_type.instance_class.__module__, numba_type.fields])
        member_types = numba_type.types if isinstance(numba_type, numba.types.BaseTuple) else []
        element_types = [getattr(numba_type, name) for name in ("dtype", "type") if hasattr(numba_type, name)]
        descriptions.append([str(numba_type), _describe_types([*member_types, *element_types])])
    return descriptions


@cache
def _list_global_names(code: CodeType) -> list[str]:
    direct_names = [
        instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "LOAD_GLOBAL"
    ]
    nested_names = [name for nested_code in _list_nested_code(code) for name in _list_global_names(nested_code)]
    return sorted({*direct_names, *nested_names})


def _list_nested_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _iter_attribute_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for nested_code in _list_nested_code(code):
        yield from _iter_attribute_names(nested_code)


def _resolve_names(namespace: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the values of those `names` that are in `namespace`, and bind its lazy imports among them.

    numba reads the same dict after the key is computed, and cannot compile a lazy import's proxy.
    """
    values = {name: namespace[name] for name in names if name in namespace}
    for name, value in values.items():
        if isinstance(value, LazyImportType):
            namespace[name] = values[name] = value.resolve()
    return values


def _is_from_versioned_library(value: Any) -> bool:
    module_name = (
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", type(value).__module__)
    )
    return str(module_name).partition(".")[0] in _VERSIONED_LIBRARIES


class _DependencyWalker:
    """Describes values, and collects the compiled functions that they reference."""

    def __init__(self) -> None:
        self._dependencies: list[FunctionType] = []

    def describe_dependencies(self) -> list[str]:
        # Describing a function may append its own dependencies to the list during iteration.
        return [self._describe_function(function) for function in self._dependencies]

    def _describe_function(self, function: FunctionType) -> str:
        if function.__closure__:
            raise CacheKeyError(f"{function.__qualname__} is a closure, whose instances share one symbol name")
        code = function.__code__
        referenced_globals = _resolve_names(function.__globals__, _list_global_names(code))
        constants = {name: self._describe_global(value, code) for name, value in referenced_globals.items()}
        description = repr([self.describe_value(code), self.describe_value(function.__defaults__), constants])
        # Code compiled before a constant changed in this process keeps the old value.
        if _INITIAL_DESCRIPTIONS.setdefault(function, description) != description:
            _INITIAL_DESCRIPTIONS[function] = None
            raise CacheKeyError(f"the global constants of {function.__qualname__} changed in this process")
        return description

    def _describe_global(self, value: Any, code: CodeType) -> Any:
        if not isinstance(value, ModuleType) or _is_from_versioned_library(value):
            return self.describe_value(value)
        return {
            name: self.describe_value(item)
            for name, item in _resolve_names(vars(value), _iter_attribute_names(code)).items()
        }

    def _add_dependency(self, function: FunctionType) -> str:
        if function not in self._dependencies:
            self._dependencies.append(function)
        return f"{function.__module__}.{function.__qualname__}"

    def describe_value(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return [repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, (Enum, *_PRIMITIVE_TYPES)):
            return repr(value)
        if isinstance(value, tuple):
            return [getattr(value, "_fields", None), [self.describe_value(item) for item in value]]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, CodeType):
            arguments = [value.co_argcount, value.co_kwonlyargcount, value.co_varnames]
            return [
                value.co_code,
                value.co_exceptiontable,
                value.co_names,
                arguments,
                self.describe_value(value.co_consts),
            ]
        if numba.extending.is_jitted(value):
            options = sorted({**value.targetoptions, **value.locals}.items())
            return [self._add_dependency(value.py_func), self.describe_value(tuple(options))]
        return self._describe_named_object(value)

    def _describe_named_object(self, value: Any) -> Any:
        """Describe a class, a module or a function that is not JIT-compiled."""
        if inspect.isclass(value) and hasattr(value, "_field_defaults"):
            defaults = self.describe_value(tuple(value._field_defaults.items()))
            return [value.__module__, value.__qualname__, value._fields, defaults]  # type: ignore[attr-defined]
        if inspect.isclass(value) and issubclass(value, Enum):
            return [repr(member) for member in value]
        if hasattr(value, "__name__") and _is_from_versioned_library(value):
            return [getattr(value, "__module__", None), value.__name__]
        raise CacheKeyError(f"cannot compute a cache key for the value {value!r}")

"""The implementation under test: a function, the name of one, or a program."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import sparse

from mplecheck.conformance.declaration import INFERRED_OPTIONS, Declaration, declare
from mplecheck.conformance.execution.calls import Adapter, Call, CallResult
from mplecheck.conformance.execution.command import run_program
from mplecheck.conformance.inputs.probe import ArgumentRepresentation
from mplecheck.jit.cache import CACHE_DIRECTORY
from mplecheck.usercode.loading import get_signature, load_function
from mplecheck.usercode.remote import RemoteFunction


@cache
def load_target(target: str) -> Callable[..., Any]:
    """Return the function ``FILE.py:NAME`` or ``MODULE:NAME``. Each process imports it once."""
    return load_function(target, CACHE_DIRECTORY)


def read_declaration(function: Callable[..., Any], overrides: Mapping[str, Any]) -> Declaration:
    """Return the declaration of `function` with `overrides`, inferring `INFERRED_OPTIONS` that remain unset."""
    declaration: Declaration
    if isinstance(function, RemoteFunction):
        declaration = Declaration().replace(**function.start()["options"] | overrides)
    else:
        declared_function = declare(function, **overrides)
        declaration, function = declared_function.declaration, declared_function.function
    for name in INFERRED_OPTIONS:
        if getattr(declaration, name) is None:
            declaration = declaration.replace(**{name: name.removeprefix("takes_") in _list_parameters(function)})
    return declaration


def _list_parameters(function: Callable[..., Any]) -> list[str]:
    if isinstance(function, RemoteFunction):
        return list(function.start()["parameters"])
    return list(get_signature(function).parameters)


@dataclass(frozen=True)
class SystemUnderTest:
    target: Callable[..., Any] | str | Sequence[str]
    """A function, the name of one, or the argv of a program."""
    declaration: Declaration

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> Self:
        return cls(function, read_declaration(function, {}))

    @property
    def is_program(self) -> bool:
        return not (callable(self.target) or isinstance(self.target, str))

    @property
    def runs_in_subprocess(self) -> bool:
        return self.is_program or isinstance(self.target, RemoteFunction)

    def start_interpreter(self) -> None:
        """Start the process of a `RemoteFunction`, so that its imports are not timed as part of a call."""
        if isinstance(self.target, RemoteFunction):
            self.target.start()

    def list_representations(self, alternative: ArgumentRepresentation, profile: str) -> list[ArgumentRepresentation]:
        """Return the levels of that factor. `alternative` may cost a retry or a compilation, and files have none."""
        if self.is_program or self.declaration.max_calls or profile == "quick":
            return ["default"]
        return ["default", "default", "default", alternative]

    def execute_calls(
        self, calls: Sequence[Call], adapter: Adapter[Any], detect_mutation: bool
    ) -> Iterator[CallResult]:
        """Yield the result of each call lazily, in order."""
        if callable(self.target) or isinstance(self.target, str):
            function = load_target(self.target) if isinstance(self.target, str) else self.target
            return (self._call_function(function, call, detect_mutation) for call in calls)
        return run_program(self.target, calls, adapter, detect_mutation) if calls else iter(())

    def _call_function(self, function: Callable[..., Any], call: Call, detect_mutation: bool) -> CallResult:
        positional, keywords = self._copy_arguments(call)
        try:
            if isinstance(function, RemoteFunction):
                value, passed = function.call(positional, keywords, returns_arguments=detect_mutation)
            else:
                value, passed = function(*positional.values(), **keywords), positional | keywords
        except Exception as exception:
            if call.representation != "default":
                # Rejecting another representation misleads no one, so only a wrong result counts.
                return self._call_function(function, replace(call, representation="default"), detect_mutation)
            return CallResult(exception=exception)
        if not detect_mutation:
            return CallResult(value)
        positional, keywords = self._copy_arguments(call)
        originals = positional | keywords
        mutated = tuple(name for name in passed if not _are_equal(passed[name], originals[name]))
        return CallResult(value, mutated_arguments=mutated)

    def _copy_arguments(self, call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the positional and keyword arguments as copies, so that a call cannot modify the next one's."""
        positional, keywords = {}, {}
        if call.passes_couplings:
            positional["J"] = call.couplings.copy() if self.declaration.sparse else call.couplings.toarray()
        if self.declaration.takes_clauses:
            keywords["clauses"] = call.model.clauses
        positional |= {name: _copy_value(value, call.representation) for name, value in call.arguments.items()}
        keywords |= {name: _copy_value(value, call.representation) for name, value in call.keywords.items()}
        return positional, keywords


def _copy_value(value: Any, representation: ArgumentRepresentation) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy(order="F" if representation == "columns" else "C")
    is_integral = isinstance(value, float) and value.is_integer()
    return int(value) if is_integral and representation == "integers" else value


def _are_equal(actual: Any, original: Any) -> bool:
    if sparse.issparse(original):
        # Sorting the stored entries changes no value.
        return bool(actual.shape == original.shape and not (actual != original).nnz)
    if isinstance(original, np.ndarray):
        return np.array_equal(actual, original, equal_nan=True)
    return bool(actual == original)

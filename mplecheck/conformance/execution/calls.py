"""One call of an implementation and its result, for any subject."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scipy import sparse

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.inputs.probe import ArgumentRepresentation, Probe
from mplecheck.model import Model

CaseRow = dict[str, Any]
"""One row of cases.csv, by column."""

_MAX_MESSAGE_LENGTH = 300


@dataclass(frozen=True)
class CostEstimate:
    """The approximate work that a check requests from an implementation that passes it."""

    call_count: int
    value_count: float = 0.0
    """The spins passed or returned over all calls, or another quantity proportional to the running time."""

    def __add__(self, other: CostEstimate) -> CostEstimate:
        return CostEstimate(self.call_count + other.call_count, self.value_count + other.value_count)


@dataclass(frozen=True)
class Call:
    """The arguments of one call, in the declared conventions.

    A function is called as ``function(J, *arguments.values(), clauses=..., **keywords)``. A program finds each scalar
    in the cases.csv column of its name, and each array in the file that the column names.
    """

    model: Model
    """The source of J, and of the clauses if `takes_clauses` is declared."""
    arguments: Mapping[str, Any]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    diagonal: float = 0.0
    passes_couplings: bool = True
    """False for a learner, which gets only the size and the clauses of `model`."""
    representation: ArgumentRepresentation = "default"

    @classmethod
    def from_law(cls, declaration: Declaration, probe: Probe, **arguments: Any) -> Call:
        """Return the call ``(J, beta, h, *arguments)`` for the law of `probe`."""
        beta, h = declaration.from_canonical(probe.beta, probe.fields if declaration.site_fields else probe.h)
        # Adding zero turns the −0.0 of a reversed sign into 0.0.
        parameters = {"beta": float(beta) + 0.0, "h": h if declaration.site_fields else float(h)}
        return cls(probe.model, parameters | arguments, diagonal=probe.diagonal, representation=probe.representation)

    @property
    def couplings(self) -> sparse.csr_array:
        J = self.model.couplings
        return J + sparse.eye_array(self.model.n) * self.diagonal if self.diagonal else J


@dataclass(frozen=True)
class CallResult:
    value: Any = None
    """What a function returned, or what was read from a program's output files."""
    exception: Exception | None = None
    """What a function raised. A program that fails raises ProtocolError instead, for all its cases."""
    mutated_arguments: tuple[str, ...] = ()
    """The names of the arguments that the call modified, if that was monitored."""

    def has_raised(self, class_names: Collection[str]) -> bool:
        """Return whether `exception` is an instance of a class with one of `class_names`."""
        return self.exception is not None and any(cls.__name__ in class_names for cls in type(self.exception).__mro__)


@dataclass(frozen=True)
class CallError:
    """A call that raised, or whose output violates the contract."""

    message: str
    """A clause such as "it raised ValueError: ..."."""
    violation: Cause | None = None
    """The contract violation, or None if the call raised."""

    @classmethod
    def from_exception(cls, exception: Exception) -> CallError:
        return cls(f"it raised {type(exception).__name__}: {str(exception)[:_MAX_MESSAGE_LENGTH]}")


@dataclass(frozen=True)
class Adapter[Output]:
    """How the probes of one subject become calls, and how results become outputs in canonical conventions."""

    build_call: Callable[[Declaration, Probe], Call]
    parse_output: Callable[[Declaration, Probe, Any], Output | CallError]
    """Takes the returned value. An exception that `refuses_with` names counts as returning None."""
    read_program_outputs: Callable[[Path, list[CaseRow]], Iterable[Any]]
    """Takes the case directory and the cases, and gives the value that a function would have returned for each."""
    output_columns: tuple[str, ...] = ()
    """The columns of cases.csv that name a file for the program to write."""

"""A learner's output, and how it is parsed from a function's return value or a program's files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import Adapter, Call, CallError, CaseRow
from mplecheck.conformance.execution.command import parse_number, read_optional_vector, read_rows
from mplecheck.conformance.failures.fault_models import MALFORMED_OUTPUT, Cause
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.learner.objectives import Parameters
from mplecheck.model import Array

TRIANGULAR_COUPLINGS = Cause("output.triangular", "it fills only one triangle of the couplings")


@dataclass(frozen=True)
class LearnerOutput:
    parameters: Parameters | None = None
    """In canonical conventions, or None if the learner gave no finite estimate."""
    raw_couplings: Array | None = None
    """The matrix as returned, which may be asymmetric or have a nonzero diagonal."""
    is_refusal: bool = False
    """Whether the learner returned None or raised one of `refuses_with`, and so tests whether an estimate exists."""


def _build_call(declaration: Declaration, probe: Probe) -> Call:
    assert probe.spins is not None
    arguments = {"spins": declaration.encode_spins(probe.spins)}
    return Call(probe.model, arguments, passes_couplings=False, representation=probe.representation)


def _parse_output(declaration: Declaration, probe: Probe, value: Any) -> LearnerOutput | CallError:
    n, is_pair = probe.n, isinstance(value, tuple | list) and len(value) == 2
    if value is None or (is_pair and value[0] is None):
        return LearnerOutput(is_refusal=True)
    if not is_pair:
        return CallError(f"it returned {value!r:.80}, which is not a pair (couplings, fields)", MALFORMED_OUTPUT)
    try:
        couplings = _copy_to_float_array(value[0])
        fields = np.zeros(n) if declaration.zero_field else _copy_to_float_array(value[1])
    except TypeError, ValueError:
        return CallError("its couplings and fields are not rectangular arrays of numbers", MALFORMED_OUTPUT)
    if (couplings.shape, fields.shape) != ((n, n), (n,)):
        message = f"it returned shapes {couplings.shape} and {fields.shape}, not ({n}, {n}) and ({n},)"
        return CallError(message, MALFORMED_OUTPUT)
    off_diagonal = np.where(np.eye(n, dtype=bool), 0.0, couplings)
    if not (np.isfinite(off_diagonal).all() and np.isfinite(fields).all()):
        return LearnerOutput()
    coupling_factor, canonical_fields = declaration.to_canonical(1.0, fields)
    return LearnerOutput(Parameters.from_matrix(coupling_factor * off_diagonal + np.diag(canonical_fields)), couplings)


def _copy_to_float_array(values: Any) -> Array:
    """Return a dense copy of `values`, because a learner may reuse its output buffer."""
    return np.array(values.toarray() if hasattr(values, "toarray") else values, dtype=float)


def _read_program_outputs(directory: Path, cases: list[CaseRow]) -> Iterator[Any]:
    for case in cases:
        couplings = [list(map(parse_number, row)) for row in read_rows(directory / case["couplings"])]
        yield None if couplings == [[None]] else (couplings, read_optional_vector(directory / case["fields"]))


ADAPTER: Adapter[LearnerOutput] = Adapter(_build_call, _parse_output, _read_program_outputs, ("couplings", "fields"))

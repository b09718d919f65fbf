"""A solver's output, and how it is parsed from a function's return value or a program's files."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import Adapter, Call, CallError, CaseRow
from mplecheck.conformance.execution.command import read_answers, read_optional_vector
from mplecheck.conformance.failures.fault_models import MALFORMED_OUTPUT
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.exact import Gibbs
from mplecheck.model import Array

LOG_Z_KEY, MEANS_KEY = "log_z", "magnetization"


@dataclass(frozen=True)
class SolverOutput:
    """An attribute is None if the solver did not return it."""

    log_z: float | None
    means: Array | None

    @property
    def returned_keys(self) -> set[str]:
        return {key for key, value in ((LOG_Z_KEY, self.log_z), (MEANS_KEY, self.means)) if value is not None}

    def compute_error(self, expected: SolverOutput) -> float:
        """Return the maximum of the errors in log Z and in the means, which `tolerance` bounds."""
        return max(self.compute_log_z_error(expected), self.compute_mean_errors(expected).max(initial=0.0))

    def compute_log_z_error(self, expected: SolverOutput) -> float:
        """Return the error relative to max(1, |expected.log_z|)."""
        if self.log_z is None or expected.log_z is None or self.log_z == expected.log_z:
            return 0.0
        error = abs(self.log_z - expected.log_z) / max(1.0, abs(expected.log_z))
        return math.inf if math.isnan(error) else error

    def compute_mean_errors(self, expected: SolverOutput) -> Array:
        if self.means is None or expected.means is None:
            return np.zeros(0)
        return np.asarray(np.nan_to_num(np.abs(self.means - expected.means), nan=np.inf, posinf=np.inf))

    def compute_expected_output(self, law: Gibbs) -> SolverOutput:
        """Return the exact values under `law` of the attributes that this output has."""
        log_z = None if self.log_z is None else law.log_z
        return SolverOutput(log_z, None if self.means is None else law.magnetization)

    def to_data(self) -> dict[str, Any]:
        return {LOG_Z_KEY: self.log_z, MEANS_KEY: None if self.means is None else self.means.tolist()}


def _parse_output(_: Declaration, probe: Probe, value: Any) -> SolverOutput | CallError:
    mapping = value if isinstance(value, Mapping) else {LOG_Z_KEY: value}
    arrays: dict[str, Array] = {}
    for key in (LOG_Z_KEY, MEANS_KEY):
        if mapping.get(key) is None:
            continue
        if (array := _copy_real_array(mapping[key])) is None:
            return CallError(f"its {key} is {mapping[key]!r:.80}, which is not made of real numbers", MALFORMED_OUTPUT)
        arrays[key] = array
    log_z, means = arrays.get(LOG_Z_KEY), arrays.get(MEANS_KEY)
    if not arrays:
        message = f"it returned {value!r:.80}, which has neither {LOG_Z_KEY} nor {MEANS_KEY}"
    elif log_z is not None and log_z.size != 1:
        message = f"its log Z has shape {log_z.shape}; return a scalar, or a mapping with {LOG_Z_KEY} and {MEANS_KEY}"
    elif means is not None and means.shape != (probe.n,):
        message = f"its {MEANS_KEY} has shape {means.shape}, not ({probe.n},), a mean for each spin"
    else:
        return SolverOutput(None if log_z is None else float(log_z.item()), means)
    return CallError(message, MALFORMED_OUTPUT)


def _copy_real_array(value: Any) -> Array | None:
    """Return a copy of `value`, because a solver may reuse its output buffer; or None if `value` is not real."""
    try:
        return None if isinstance(value, str) or np.iscomplexobj(value) else np.array(value, dtype=float)
    except TypeError, ValueError, OverflowError:
        return None


def _read_program_outputs(directory: Path, cases: list[CaseRow]) -> Iterator[dict[str, Any]]:
    for case, row in zip(cases, read_answers(directory, cases, [])):
        yield {LOG_Z_KEY: row.get(LOG_Z_KEY), MEANS_KEY: read_optional_vector(directory / case[MEANS_KEY])}


ADAPTER: Adapter[SolverOutput] = Adapter(Call.from_law, _parse_output, _read_program_outputs, (MEANS_KEY,))

"""The call of a sampler, and the parsing of its output as spins or as sufficient statistics."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import Adapter, Call, CallError, CaseRow
from mplecheck.conformance.execution.command import read_lines
from mplecheck.conformance.failures.fault_models import MALFORMED_OUTPUT, Cause
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.model import Array, compute_local_fields

STATISTIC_NAMES = ("energy", "magnetization")
"""The sufficient statistics −sᵀJs/2 and Σs, which a sampler may return for each row instead of its spins."""
STATISTIC_TOLERANCE = 1e-5
"""Relative to the range of a statistic. It allows for single precision."""

_CAUSES_BY_VALUE_SET = {
    (0, 1): Cause("coding.zero-one", "0/1 coding: declare coding='01'"),
    (-1, 1): Cause("coding.plus-minus", "±1 coding: do not declare coding='01'"),
    (-1, 0, 1): Cause("coding.mixed", "zeros among ±1, as when spins start as 0/1 or a tie takes the sign of 0"),
}
_MEAN_MAGNETIZATION = Cause("output.mean-magnetization", "its magnetization is the mean spin, not the sum")


@dataclass(frozen=True)
class SamplerOutput:
    """Rows drawn for one probe."""

    values: Array
    """Spins of shape (..., n) as int8, or sufficient statistics of shape (..., 2)."""
    has_spins: bool = True

    def replace_values(self, values: Array) -> SamplerOutput:
        return SamplerOutput(values, self.has_spins)

    def compute_statistics(self, probe: Probe) -> Array:
        """Return the energy and the magnetization of each row, with shape (..., 2)."""
        if not self.has_spins:
            return self.values
        spins = self.values.reshape(-1, probe.n)
        energies = -np.einsum("ij,ij->i", compute_local_fields(probe.model, spins), spins) / 2
        return np.stack([energies, spins.sum(axis=1)], axis=-1).reshape(*self.values.shape[:-1], 2)


def compute_energy_bound(probe: Probe) -> float:
    """Return an upper bound on |sᵀJs/2|."""
    return float(np.abs(probe.model.couplings.data).sum() / 2)


def _build_call(declaration: Declaration, probe: Probe) -> Call:
    return Call.from_law(declaration, probe, size=probe.row_count, seed=probe.seed)


def _parse_output(declaration: Declaration, probe: Probe, output: Any) -> SamplerOutput | CallError:
    has_statistics = isinstance(output, Mapping) or set(getattr(output, "columns", ())) == set(STATISTIC_NAMES)
    if has_statistics and not set(STATISTIC_NAMES) <= set(output):
        return CallError(f"it returned the keys {list(output)!r:.80}, not energy and magnetization", MALFORMED_OUTPUT)
    try:
        if has_statistics:
            values = np.stack([np.asarray(output[name], float) for name in STATISTIC_NAMES], -1)
        else:
            values = np.asarray(output)
        values = values if values.dtype.kind in "iuf" else values.astype(float)
    except TypeError, ValueError:
        return CallError(f"it returned {output!r:.80}, which is not a rectangular array of numbers", MALFORMED_OUTPUT)
    return _parse_statistics(probe, values) if has_statistics else _parse_spins(declaration, probe, values)


def _parse_spins(declaration: Declaration, probe: Probe, values: Array) -> SamplerOutput | CallError:
    if values.shape != (probe.row_count, probe.n):
        return CallError(f"it returned shape {values.shape}, not ({probe.row_count}, {probe.n})", MALFORMED_OUTPUT)
    is_positive = values == 1
    is_valid = is_positive | (values == (0 if declaration.coding == "01" else -1))
    if is_valid.all():
        return SamplerOutput(2 * is_positive.view(np.int8) - 1)
    causes = (cause for value_set, cause in _CAUSES_BY_VALUE_SET.items() if np.isin(values, value_set).all())
    message = f"it returned the value {values[~is_valid][0]:g}, which is not a spin"
    return CallError(message, next(causes, MALFORMED_OUTPUT))


def _parse_statistics(probe: Probe, statistics: Array) -> SamplerOutput | CallError:
    if statistics.shape != (probe.row_count, len(STATISTIC_NAMES)):
        message = f"its energy and magnetization have shape {statistics.shape[:-1]}, not ({probe.row_count},)"
        return CallError(message, MALFORMED_OUTPUT)
    energies, magnetizations = statistics.T
    if not (is_valid := np.abs(energies) <= compute_energy_bound(probe) * (1 + STATISTIC_TOLERANCE)).all():
        message = f"it returned the energy {energies[~is_valid][0]:g}, which no configuration has"
        return CallError(message, MALFORMED_OUTPUT)
    positive_counts = (magnetizations + probe.n) / 2
    rounded_counts = np.clip(np.rint(positive_counts), 0, probe.n)
    if not (is_valid := np.abs(positive_counts - rounded_counts) <= STATISTIC_TOLERANCE * probe.n).all():
        message = f"it returned the magnetization {magnetizations[~is_valid][0]:g}, which no configuration has"
        return CallError(message, _MEAN_MAGNETIZATION if (np.abs(magnetizations) <= 1).all() else MALFORMED_OUTPUT)
    return SamplerOutput(np.stack([energies, 2 * rounded_counts - probe.n], axis=-1), has_spins=False)


def _read_draws(path: Path) -> Any:
    lines = read_lines(path)
    header = [name.strip('" ') for name in lines[0].split(",")] if lines else []
    has_statistics = set(header) == set(STATISTIC_NAMES)
    body = lines[1:] if has_statistics else lines
    try:
        values = np.loadtxt(body, delimiter=",", quotechar='"', comments=None, ndmin=2) if body else np.empty((0, 2))
    except ValueError:
        return f"the contents of {path.name}"
    return dict(zip(header, values.T)) if has_statistics else values


def _read_program_outputs(directory: Path, cases: list[CaseRow]) -> Iterator[Any]:
    return (_read_draws(directory / case["draws"]) for case in cases)


ADAPTER = Adapter(_build_call, _parse_output, _read_program_outputs, output_columns=("draws",))

"""The call of an estimator, and its output in canonical conventions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import Adapter, Call, CallError
from mplecheck.conformance.execution.command import read_answers
from mplecheck.conformance.failures.fault_models import MALFORMED_OUTPUT
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.model import Array

_OUTPUT_CONTRACT = "an estimator returns beta, (beta, h), (beta, h, gamma) with covariates, or a mapping"


@dataclass(frozen=True)
class Estimate:
    """An estimate in canonical conventions. `beta` is NaN if the estimator reports that no MPLE exists."""

    beta: float = math.nan
    h: float | None = None
    """None if the estimator returns only β."""
    slopes: tuple[float, ...] = ()
    """The coefficients of the covariates, if the estimator returns them."""
    se_beta: float | None = None
    se_h: float | None = None

    @property
    def values(self) -> Array:
        """β, h and the slopes. An h that is not estimated is 0."""
        return np.array([self.beta, self.h or 0.0, *self.slopes])

    @property
    def exists(self) -> bool:
        return bool(np.isfinite(self.values).all())

    def __str__(self) -> str:
        if not self.exists:
            return "no estimate"
        assignments = [f"β = {self.beta:.6g}"]
        if self.h is not None:
            assignments.append(f"h = {self.h:.6g}")
        if self.slopes:
            assignments.append(f"γ = ({', '.join(f'{slope:.6g}' for slope in self.slopes)})")
        return ", ".join(assignments)

    def to_data(self) -> dict[str, Any]:
        return {"beta": self.beta, "h": self.h} | ({"gamma": list(self.slopes)} if self.slopes else {})


def _build_call(declaration: Declaration, probe: Probe) -> Call:
    assert probe.spins is not None
    arguments = {"spins": declaration.encode_spins(probe.spins)}
    keywords = {"covariates": probe.model.covariates} if declaration.takes_covariates else {}
    return Call(probe.model, arguments, keywords, probe.diagonal, representation=probe.representation)


def _parse_output(declaration: Declaration, probe: Probe, value: Any) -> Estimate | CallError:
    try:
        return _convert_to_canonical(declaration, _convert_to_mapping(value), len(probe.model.covariate_names))
    except (TypeError, ValueError) as error:
        return CallError(f"its output is malformed: {error}", MALFORMED_OUTPUT)


def _convert_to_mapping(value: Any) -> Mapping[str, Any]:
    """Return `value`, which may have any type that the contract allows, by parameter name."""
    if isinstance(value, Mapping):
        slope_keys = takewhile(value.__contains__, (f"gamma_{number}" for number in count(1)))
        return {"gamma": [value[key] for key in slope_keys], **value}
    if hasattr(value, "items") and "beta" in value:
        # The other entries of a pandas Series are the slopes, in order.
        entries = dict(value.items())
        return {"gamma": [slope for key, slope in entries.items() if key not in ("beta", "h")], **entries}
    numbers = np.hstack(value) if isinstance(value, tuple | list) and value else np.ravel(value)
    if isinstance(value, str) or not len(numbers):
        raise TypeError(f"{_OUTPUT_CONTRACT}, not {value!r:.100}")
    return {"gamma": numbers[2:], **dict(zip(("beta", "h"), numbers))}


def _convert_to_canonical(declaration: Declaration, output: Mapping[str, Any], covariate_count: int) -> Estimate:
    def read_number(key: str) -> float:
        return math.nan if output[key] is None else float(output[key])

    if "beta" not in output:
        raise TypeError(f"{_OUTPUT_CONTRACT} with the key 'beta', but its keys are {list(output)}")
    declared_beta, has_h = read_number("beta"), "h" in output
    beta, h = declaration.to_canonical(declared_beta, read_number("h") if has_h else 0.0)

    declared_slopes = np.ravel(np.array([] if output["gamma"] is None else output["gamma"], float))
    # answers.csv has as many slope columns as its widest case needs, so extra missing values are valid.
    has_extra_slopes = np.isfinite(declared_slopes[covariate_count:]).any()
    if math.isfinite(beta) and (0 < len(declared_slopes) < covariate_count or has_extra_slopes):
        raise TypeError(f"it has {len(declared_slopes)} slopes for {covariate_count} covariates")
    slopes = declaration.to_canonical(declared_beta, declared_slopes[:covariate_count])[1]

    # With field_inside_beta, the standard error of β·h would need the covariance of β and h.
    has_se_h = has_h and "se_h" in output and not declaration.field_inside_beta
    return Estimate(
        beta=beta,
        h=h if has_h else None,
        slopes=tuple(slopes.tolist()),
        se_beta=read_number("se_beta") * abs(declaration.factor) if "se_beta" in output else None,
        se_h=read_number("se_h") * abs(declaration.field_factor) if has_se_h else None,
    )


ADAPTER = Adapter[Estimate](_build_call, _parse_output, partial(read_answers, required_columns=["beta"]))

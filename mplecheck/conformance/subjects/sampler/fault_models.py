"""The fault models of a sampler. `predict_output` takes a small probe, and returns a pmf or None."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from mplecheck.conformance.failures import input_faults
from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.sampler.chain_faults import list_chain_faults
from mplecheck.conformance.subjects.sampler.distribution_tests import Distribution
from mplecheck.conformance.subjects.sampler.distributions import MAX_ENUMERATED_SPIN_COUNT, enumerate_states
from mplecheck.model import Array, satisfies_formula

_MIN_QUENCH_FACTOR = 10


def list_fault_models() -> Iterator[FaultModel]:
    """Yield the fault models without a fitted constant, in order of preference."""
    yield from input_faults.list_formula_faults()
    yield from input_faults.list_convention_faults()
    yield from input_faults.list_parameter_faults()
    yield from input_faults.list_coupling_faults()
    message = "a field is lost through a QUBO: s = 2x − 1 gives each spin a term β·Σ_j J_ij, which is left out"
    for sign in (1, -1):
        for keeps_field in (True, False):
            yield FaultModel("field.qubo-term-dropped", message, partial(_add_row_sums_to_field, sign, keeps_field))
    yield from input_faults.list_permutation_faults("columns")
    for value in (1, -1):
        for id, description, select_spins in _SPIN_SELECTORS:
            message = f"{description} is stuck at {value:+d}"
            yield FaultModel(f"constant-spin.{id}", message, partial(_fix_spins, select_spins, value))
    message = "0/1 model: the energy is computed on 0/1 values, which relabelling cannot repair"
    yield FaultModel("coding.zero-one-model", message, predict_output=_predict_zero_one_model)
    yield from list_chain_faults()


def list_common_fault_models() -> Iterator[FaultModel]:
    """Yield the fault models to try on few observations, which some model of the full list would fit by accident."""
    yield from (fault for fault in input_faults.list_formula_faults() if fault.id == "formula.ignored")
    yield from input_faults.list_convention_faults()


def predict_distribution(fault: FaultModel, probe: Probe) -> Distribution | None:
    """Return the distribution of a sampler with `fault` on `probe`, or None if it cannot be computed."""
    if fault.transform_input:
        return fault.transform_input(probe).law
    return fault.predict_output(probe) if fault.predict_output and probe.n <= MAX_ENUMERATED_SPIN_COUNT else None


@dataclass(frozen=True)
class FaultFamily:
    """Fault models that differ in one constant."""

    id: str
    message_template: str
    transform_input: Callable[[float, Probe], Probe]
    identity_constant: float
    """The constant at which the sampler is correct."""
    scales_beta: bool = False

    def build_fault(self, constant: float) -> FaultModel:
        suffix = ", which is far too cold" if self.scales_beta and constant >= _MIN_QUENCH_FACTOR else ""
        message = self.message_template.format(constant) + suffix
        return FaultModel(self.id, message, partial(self.transform_input, constant))


FAULT_FAMILIES = (
    FaultFamily(
        "beta.scaled",
        "wrong temperature: beta is multiplied by {:g}",
        lambda factor, probe: input_faults.scale_parameters(factor, 1, probe),
        1.0,
        scales_beta=True,
    ),
    FaultFamily(
        "energy.scaled",
        "wrong temperature: the energy is multiplied by {:g}",
        lambda factor, probe: input_faults.scale_parameters(factor, factor, probe),
        1.0,
        scales_beta=True,
    ),
    FaultFamily(
        "field.shifted", "wrong field: {:g} is added to h", lambda offset, probe: probe.replace(h=probe.h + offset), 0.0
    ),
    FaultFamily("field.scaled", "wrong field: h is multiplied by {:g}", partial(input_faults.scale_parameters, 1), 1.0),
)


def _add_row_sums_to_field(sign: int, keeps_field: bool, probe: Probe) -> Probe:
    row_sums = sign * probe.law.couplings.sum(axis=1)
    return probe.replace(h=row_sums + probe.fields if keeps_field else row_sums)


_SPIN_SELECTORS: list[tuple[str, str, Callable[[Probe], Array | bool]]] = [
    (
        "zero-local-field",
        "a spin with no field and no coupling",
        lambda probe: (probe.law.degrees == 0) & (probe.fields == 0),
    ),
    (
        "isolated-zero-field",
        "a spin with no field and no neighbour",
        lambda probe: (probe.model.degrees == 0) & (probe.fields == 0),
    ),
    ("isolated", "a spin with no neighbour", lambda probe: probe.model.degrees == 0),
    ("free-variable", "a free variable, which is in no clause,", lambda _: True),
    ("free-variable-under-formula", "under a formula, a free variable", lambda probe: len(probe.model.formula) > 0),
]
"""The id, a description, and a mask of the spins that are constant if they are in no clause."""


def _fix_spins(select_spins: Callable[[Probe], Array | bool], value: int, probe: Probe) -> Probe:
    is_free = ~np.isin(np.arange(probe.n), probe.model.formula.spins)
    unit_clauses = [[value * (spin + 1)] for spin in np.flatnonzero(is_free & select_spins(probe)).tolist()]
    return probe.replace_clauses([*probe.model.clauses, *unit_clauses])


def _predict_zero_one_model(probe: Probe) -> Array:
    states = enumerate_states(probe.n)
    bits = (states + 1) / 2
    log_weights = np.vecdot(bits @ probe.law.dense, bits) / 2 + bits @ probe.fields
    return np.asarray(softmax(np.where(satisfies_formula(probe.model, states), log_weights, -np.inf)))

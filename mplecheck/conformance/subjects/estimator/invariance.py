"""Metamorphic properties, which compare an estimator's outputs on two equivalent inputs."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from mplecheck.conformance.declaration import SQUARE_GRAPHS
from mplecheck.conformance.inputs.mutations import scale_weights, select_spins
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.subjects.estimator.properties import WellConditionedProperty
from mplecheck.model import Model

# Each of the two estimates may be off by one tolerance.
_MAX_ERROR_RATIO = 2


class InvarianceProperty(WellConditionedProperty):
    """`transform_probe` multiplies the estimate of β by `beta_factor`, and the other estimates by `field_factor`."""

    calls_per_probe = 2
    transform_description: ClassVar[str]
    beta_factor: ClassVar[int] = 1
    field_factor: ClassVar[int] = 1

    @abstractmethod
    def transform_probe(self, probe: Probe) -> Probe: ...

    @cached_property
    def _follow_up_inputs(self) -> dict[Probe, Probe]:
        """The oracle identifies probes by identity, so each is transformed only once."""
        return {}

    def list_call_inputs(self, probe: Probe) -> list[Probe]:
        if probe not in self._follow_up_inputs:
            self._follow_up_inputs[probe] = self.transform_probe(probe)
        return [probe, self._follow_up_inputs[probe]]

    def meets_precondition(self, probe: Probe) -> bool:
        if not super().meets_precondition(probe):
            return False
        _, follow_up = self.list_call_inputs(probe)
        return restrict_to_scope(self.declaration, follow_up) is follow_up

    def is_satisfied(self, probe: Probe) -> bool:
        call_inputs = self.list_call_inputs(probe)
        if all(map(self.oracle.is_correct, call_inputs)):
            return True
        original, transformed = map(self.oracle.get_actual, call_inputs)
        if not (original.exists and transformed.exists):
            return original.exists == transformed.exists
        restored_values = transformed.values / self.field_factor
        restored_values[0] = transformed.beta / self.beta_factor
        return (
            len(restored_values) == len(original.values)
            and self.oracle.compute_error_ratio(probe, original.values, restored_values) <= _MAX_ERROR_RATIO
        )

    def describe_mismatch(self, probe: Probe) -> str:
        original, transformed = map(self.oracle.get_actual, self.list_call_inputs(probe))
        return f"it returned {original}, and with {self.transform_description} it returned {transformed}"


class RelabellingInvariance(InvarianceProperty):
    transform_description = "the spins renumbered"

    def transform_probe(self, probe: Probe) -> Probe:
        # Reversal is an automorphism of a lattice, and a shift is not.
        shift = 0 if self.declaration.graphs in SQUARE_GRAPHS else probe.n // 3
        return select_spins(probe, np.roll(np.arange(probe.n)[::-1], shift))


class RowOrderInvariance(InvarianceProperty):
    transform_description = "the samples in another order"

    def transform_probe(self, probe: Probe) -> Probe:
        assert probe.spins is not None
        return probe.replace(spins=np.roll(probe.spins[::-1], probe.row_count // 3, axis=0))


class GaugeInvariance(InvarianceProperty):
    transform_description = "spins flipped together with their couplings"
    field_factor = -1

    def transform_probe(self, probe: Probe) -> Probe:
        """Flip all spins if h is estimated. With h fixed at 0, flipping any subset is a symmetry."""
        assert probe.spins is not None
        signs = np.full(probe.n, -1, np.int8)
        if self.oracle.fixed_h is not None and self.declaration.graphs == "any":
            signs[::3] = 1
        return probe.replace(model=Model(probe.model.dense * np.outer(signs, signs)), spins=probe.spins * signs)


class ScalingInvariance(InvarianceProperty):
    beta_factor = 8
    transform_description = f"J divided by {beta_factor}"

    def transform_probe(self, probe: Probe) -> Probe:
        return scale_weights(1 / self.beta_factor, probe)


class PoolingInvariance(InvarianceProperty):
    transform_description = "the data repeated"

    def transform_probe(self, probe: Probe) -> Probe:
        assert probe.spins is not None
        if self.declaration.one_sample:
            return probe.replace(model=Model(np.kron(np.eye(2), probe.model.dense)), spins=np.tile(probe.spins, 2))
        return probe.replace(spins=np.tile(probe.spins, (3, 1)))

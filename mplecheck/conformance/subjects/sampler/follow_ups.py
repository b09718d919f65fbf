"""Follow-up probes, which differ from an earlier probe in one argument and so expose a cache with an incomplete key."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause, FaultModel, describe_stale_result
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.mutations import negate_literals, scale_weights
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.subjects.sampler.distributions import MAX_ENUMERATED_SPIN_COUNT, compute_pmf
from mplecheck.conformance.subjects.sampler.fault_fitting import fits_observation
from mplecheck.conformance.subjects.sampler.law_property import LawProperty
from mplecheck.conformance.subjects.sampler.mixing import Regime, chains_coalesce
from mplecheck.conformance.subjects.sampler.observations import SamplingPlan
from mplecheck.conformance.subjects.sampler.statistical_property import SamplerEvaluation
from mplecheck.formatting import format_list
from mplecheck.model import Model

_MIN_TOTAL_VARIATION = 0.25


class ArgumentMutation(NamedTuple):
    argument_name: str
    mutate_probe: Callable[[Probe], Probe]


PARAMETER_MUTATIONS = (
    ArgumentMutation("beta", lambda probe: probe.replace(beta=probe.beta / 8)),
    ArgumentMutation("h", lambda probe: probe.replace(h=-probe.h)),
    ArgumentMutation("J", partial(scale_weights, -1)),
    ArgumentMutation("J", partial(scale_weights, 1 / 8)),
    ArgumentMutation("J", lambda probe: probe.replace(model=Model(probe.model.couplings[::-1][:, ::-1]))),
)
FORMULA_MUTATIONS = (
    ArgumentMutation("clauses", negate_literals),
    ArgumentMutation("clauses", lambda probe: probe.replace_clauses([])),
)


class _FollowUp(NamedTuple):
    earlier_probe: Probe
    argument_name: str


class FollowUpLawProperty(LawProperty):
    """Adds one follow-up probe for each of `mutations` to the probes of `source`."""

    def __init__(
        self,
        context: CallContext,
        source: Callable[[CallContext], Sequence[Probe]],
        plan: SamplingPlan,
        regime: Regime,
        mutations: Sequence[ArgumentMutation],
    ) -> None:
        super().__init__(context, lambda _: self._insert_follow_ups(list(source(context)), mutations), plan, regime)
        self._follow_ups: dict[Probe, _FollowUp] = {}
        self._initial_failures: list[Probe] = []

    def _insert_follow_ups(self, probes: list[Probe], mutations: Sequence[ArgumentMutation]) -> list[Probe]:
        """Insert each mutation after the first probe whose law it changes detectably."""
        rng = self.context.rng
        for argument_name, mutate_probe in mutations:
            for index, probe in enumerate(probes):
                mutant = restrict_to_scope(self.declaration, mutate_probe(probe).replace(seed=draw_seed(rng)))
                if (
                    isinstance(mutant, Probe)
                    and probe.n <= MAX_ENUMERATED_SPIN_COUNT
                    and chains_coalesce(mutant.law, rng)
                    and np.abs(compute_pmf(mutant.law) - compute_pmf(probe.law)).sum() / 2 > _MIN_TOTAL_VARIATION
                ):
                    probes.insert(index + 1, mutant)
                    self._follow_ups[mutant] = _FollowUp(probe, argument_name)
                    break
        return probes

    def load_probes(self, witness: dict[str, Any]) -> list[Probe]:
        probes = super().load_probes(witness)
        if len(probes) > 1:
            self._follow_ups[probes[-1]] = _FollowUp(probes[0], "")
        return probes

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        self._initial_failures = sorted(search.failing, key=get_shrink_key)
        return super().diagnose_failure(search)

    def explain_unknown_fault(self, search: FailureSearch) -> Diagnosis:
        # A shrunk probe of a stale cache fails only after the calls of the search, so the witness is a follow-up.
        stale_probes = list(filter(self._has_earlier_law, self._initial_failures))
        if stale_probes or all(probe in self._follow_ups for probe in self._initial_failures):
            self.witness = (stale_probes or self._initial_failures)[0]
        if stale_probes == self._initial_failures:
            argument_names = sorted({self._follow_ups[probe].argument_name for probe in stale_probes})
            return Diagnosis(describe_stale_result(format_list(argument_names)))
        return super().explain_unknown_fault(search)

    def _has_earlier_law(self, probe: Probe) -> bool:
        if probe not in self._follow_ups:
            return False
        earlier_probe, argument_name = self._follow_ups[probe]
        cause = describe_stale_result(argument_name)
        fault = FaultModel(cause.id, cause.message, lambda _: earlier_probe)
        return bool(fits_observation(fault, self.observations[probe], self.criteria))

    def get_witness_data(self, evaluation: SamplerEvaluation) -> Mapping[str, Any]:
        follow_up = self._follow_ups.get(evaluation.probe)
        earlier_data = {"earlier": follow_up.earlier_probe.to_data()} if follow_up else {}
        return {**super().get_witness_data(evaluation), **earlier_data}

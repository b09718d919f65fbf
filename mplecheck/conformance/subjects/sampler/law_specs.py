"""The checks of a sampler's distribution, on fixed probes and on generated ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mplecheck.checks import CheckMetadata, Settings
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.fixed_inputs import (
    GLASS_MODEL,
    TRUNCATED_GLASS_MODEL,
    build_ring_model,
    build_strip_model,
)
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.property import PropertyFactory
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.sampler.follow_ups import FollowUpLawProperty
from mplecheck.conformance.subjects.sampler.input_spaces import GeneratedCheck, GeneratedCheckFactory
from mplecheck.conformance.subjects.sampler.law_property import LawProperty, MixingMeasurement
from mplecheck.conformance.subjects.sampler.mixing import Regime
from mplecheck.conformance.subjects.sampler.observations import SamplingPlan, count_time_budgets
from mplecheck.model import Model, families

_MIN_STRIP_SPIN_COUNT, _MAX_STRIP_SPIN_COUNT = 15, 240


@dataclass(frozen=True)
class _FixedCheck:
    name: str
    description: str
    probe: Probe
    adapt_parameters: bool = False
    """Whether a β or h that is out of scope is set to zero. Otherwise the check is skipped."""
    regime: Regime = Regime.FAST_MIXING


_GLASS_PROBE = Probe(GLASS_MODEL, 0.5, 0.2)
_ISOLATED_SPIN_MODEL = Model(np.pad(build_ring_model(2).dense, (0, 1)))
_MIXED_WIDTH_MODEL = build_ring_model(6).replace(clauses=[[-6], [-1, -2, 3], [2, -3, 4, -5], [-4, -5]])
_EQUALITY_MODEL = Model(families.empty(3), [[1, -2], [-1, 2]])
_build_adaptable_check = partial(_FixedCheck, adapt_parameters=True)
_FIXED_CHECKS = (
    _build_adaptable_check("law.glass", "a frustrated model of five spins in a field", _GLASS_PROBE),
    _FixedCheck("law.ring-3", "a ring of three with no field", Probe(build_ring_model(3), 0.5)),
    _FixedCheck("law.ring-4", "a ring of four with no field, where flips can tie", Probe(build_ring_model(4), 0.5)),
    _FixedCheck("law.ring-8", "a ring of eight with no field", Probe(build_ring_model(8), 0.4)),
    _FixedCheck("law.zero", "four spins at β = 0 with no field", Probe(build_ring_model(4))),
    _FixedCheck("law.isolated-spin", "one edge and an isolated spin", Probe(_ISOLATED_SPIN_MODEL, 0.5)),
    _build_adaptable_check(
        "law.negative-beta", "an antiferromagnetic ring of five", Probe(build_ring_model(5), -1.2, 0.6)
    ),
    _build_adaptable_check("law.twelve-spins", "twelve spins with no symmetry", Probe(build_strip_model(12), 0.7, 0.3)),
    _FixedCheck("law.strong-field", "a field of 800, where exp overflows", Probe(build_ring_model(3), 0.5, 800.0)),
    _build_adaptable_check("law.diagonal", "couplings with a diagonal", _GLASS_PROBE.replace(diagonal=0.5)),
    _FixedCheck(
        "mixing.two-wells",
        "a cold complete graph of eight in a field",
        Probe(Model(families.complete(8)), 0.5, 0.2),
        regime=Regime.SLOW_MIXING,
    ),
    _build_adaptable_check(
        "mixing.cold-glass", "the frustrated model at β = 3", _GLASS_PROBE.replace(beta=3.0), regime=Regime.SLOW_MIXING
    ),
    _build_adaptable_check(
        "mixing.disconnected",
        "two spins that a formula makes equal",
        Probe(_EQUALITY_MODEL, 0.5, 0.5),
        regime=Regime.SLOW_MIXING,
    ),
    _build_adaptable_check(
        "truncation.glass", "the frustrated model under three clauses", Probe(TRUNCATED_GLASS_MODEL, 0.5, 0.2)
    ),
    _FixedCheck("truncation.one-clause", "one clause, and a spin in none", Probe(Model(families.empty(3), [[1, 2]]))),
    _build_adaptable_check(
        "truncation.mixed-widths", "clauses of one to four literals", Probe(_MIXED_WIDTH_MODEL, 0.3, -0.1)
    ),
)


def build_law_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    declaration, factory = system.declaration, GeneratedCheckFactory(system, settings)
    plan = SamplingPlan(max_value_count=settings.select_by_profile(8e6, 3e7, 2e8))
    row_count = settings.select_by_profile(*((50, 100, 400) if declaration.chain else (5000, 10_000, 50_000)))
    for check in _FIXED_CHECKS:
        yield _build_fixed_spec(declaration, plan, check, row_count)
    n = max(_MIN_STRIP_SPIN_COUNT, min(_MAX_STRIP_SPIN_COUNT, declaration.max_n or _MAX_STRIP_SPIN_COUNT))
    for group, clause_count, suffix in (("law", 0, ""), ("truncation", 8, " under eight clauses")):
        description = f"a shuffled strip of up to {_MAX_STRIP_SPIN_COUNT} spins{suffix}"
        probe = Probe(build_strip_model(n, clause_count=clause_count), 0.6, 0.2)
        check = _build_adaptable_check(f"{group}.large", description, probe)
        yield _build_fixed_spec(declaration, plan, check, factory.large_row_count)
    for generated_check in factory.build_checks():
        yield _build_generated_spec(declaration, plan, generated_check)


def _is_measurement(declaration: Declaration, regime: Regime) -> bool:
    return regime is Regime.SLOW_MIXING and (declaration.mcmc or declaration.chain)


def _build_metadata(declaration: Declaration, check: _FixedCheck | GeneratedCheck, title: str) -> CheckMetadata:
    statement = f"Its draws have the exact law on {check.description}."
    metadata = CheckMetadata(id=f"sampler.{check.name}", title=title, statement=statement)
    if _is_measurement(declaration, check.regime):
        return metadata.model_copy(update={"kind": "measurement", "expected": None})
    return metadata


def _get_property_class(declaration: Declaration, regime: Regime) -> type[LawProperty]:
    return MixingMeasurement if _is_measurement(declaration, regime) else LawProperty


def _build_fixed_spec(declaration: Declaration, plan: SamplingPlan, check: _FixedCheck, row_count: int) -> CheckSpec:
    probe = check.probe.replace(row_count=row_count)
    scoped_probe = restrict_to_scope(declaration, probe, adapt_parameters=check.adapt_parameters)

    def generate_probes(context: CallContext) -> list[Probe]:
        return [scoped_probe.replace(seed=draw_seed(context.rng))] if isinstance(scoped_probe, Probe) else []

    cost = plan.estimate_cost(declaration, probe.n, row_count)
    return CheckSpec(
        _build_metadata(declaration, check, check.description[0].upper() + check.description[1:]),
        partial(_get_property_class(declaration, check.regime), source=generate_probes, plan=plan, regime=check.regime),
        cost,
        is_statistical=True,
        skip_reason=scoped_probe if isinstance(scoped_probe, str) else None,
        timeout_multiplier=count_time_budgets(declaration, cost),
    )


def _build_generated_spec(declaration: Declaration, plan: SamplingPlan, check: GeneratedCheck) -> CheckSpec:
    generators = [
        generator.replace(transform_input=check.regime.transform_input)
        for generator in check.generators
        if generator.probe_count and not generator.space.get_skip_reason(declaration)
    ]

    def generate_probes(context: CallContext) -> list[Probe]:
        return [probe for generator in generators for probe in generator.generate_probes(declaration, context.rng)]

    calls_per_probe = plan.count_calls_per_probe(declaration)
    cost = CostEstimate(len(check.follow_up_mutations) * calls_per_probe)
    for generator in generators:
        mean_size = float(np.mean(generator.space.restrict_to_scope(declaration).sizes))
        cost += plan.estimate_cost(declaration, mean_size, generator.space.row_counts[0], generator.probe_count)
    body: PropertyFactory = partial(
        _get_property_class(declaration, check.regime), source=generate_probes, plan=plan, regime=check.regime
    )
    if mutations := check.follow_up_mutations:
        body = partial(FollowUpLawProperty, source=generate_probes, plan=plan, regime=check.regime, mutations=mutations)
    return CheckSpec(
        _build_metadata(declaration, check, check.title),
        body,
        cost,
        is_statistical=True,
        skip_reason=check.skip_reason if generators else check.generators[0].space.get_skip_reason(declaration),
        min_call_count=calls_per_probe,
        timeout_multiplier=count_time_budgets(declaration, cost),
    )

"""The checks of a sampler."""

import math

from mplecheck.checks import Settings
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.fixed_inputs import build_minimal_probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subject import Subject
from mplecheck.conformance.subjects.sampler.adapter import ADAPTER
from mplecheck.conformance.subjects.sampler.contract_specs import build_contract_specs
from mplecheck.conformance.subjects.sampler.critical import build_critical_specs
from mplecheck.conformance.subjects.sampler.generated_randomness import build_generated_randomness_spec
from mplecheck.conformance.subjects.sampler.independence import build_independence_spec
from mplecheck.conformance.subjects.sampler.law_specs import build_law_specs
from mplecheck.conformance.subjects.sampler.period import build_period_spec
from mplecheck.conformance.subjects.sampler.planted import build_planted_spec
from mplecheck.conformance.subjects.sampler.precision import build_precision_answers, build_precision_specs
from mplecheck.conformance.subjects.sampler.randomness import build_randomness_specs

_CALIBRATION_SPIN_COUNT = 10


def _build_specs(system: SystemUnderTest, settings: Settings) -> list[CheckSpec]:
    declaration = system.declaration
    specs = [
        *build_contract_specs(declaration, settings),
        *build_randomness_specs(declaration),
        build_independence_spec(declaration),
        build_generated_randomness_spec(declaration, settings),
        build_period_spec(declaration, settings),
        *build_law_specs(system, settings),
        *build_precision_specs(declaration, settings),
        build_planted_spec(declaration, settings),
        *build_critical_specs(declaration, settings),
    ]
    return sorted(specs, key=lambda spec: spec.id)


def _run_calibration_calls(context: CallContext, call_count: int, value_count: int) -> float:
    probe = build_minimal_probe(context.declaration, _CALIBRATION_SPIN_COUNT, 0.4, 0.1)
    row_count = math.ceil(value_count / probe.n)
    probes = [probe.replace(row_count=row_count, seed=draw_seed(context.rng)) for _ in range(call_count)]
    list(context.call_probes(ADAPTER, probes))
    return call_count * row_count * probe.n


SUBJECT = Subject("sampler", ADAPTER, _build_specs, _run_calibration_calls, build_precision_answers)

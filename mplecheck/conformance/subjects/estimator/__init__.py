"""The conformance checks of an estimator."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mplecheck.checks import Settings
from mplecheck.conformance.contracts import build_unmodified_inputs_spec
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.formulas import SIMPLIFIABLE_FORMULAS
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subject import Subject
from mplecheck.conformance.subjects.estimator import consistency, inputs
from mplecheck.conformance.subjects.estimator.adapter import ADAPTER
from mplecheck.conformance.subjects.estimator.exact_specs import build_exact_specs
from mplecheck.conformance.subjects.estimator.experiments import build_ferromagnet_model, build_ferromagnet_probe
from mplecheck.conformance.subjects.estimator.intervals import build_coverage_specs
from mplecheck.conformance.subjects.estimator.standard_errors import build_standard_error_spec

_CONTRACT_PROBE_COUNT = 24
_CALIBRATION_SIZE_RANGE = (12, 1000)
# With fewer observations there is often no MPLE, and the call would return early.
_MIN_CALIBRATION_VALUE_COUNT = 36


def _build_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    declaration = system.declaration
    yield build_unmodified_inputs_spec("estimator", ADAPTER, _generate_contract_probes, _CONTRACT_PROBE_COUNT)
    yield from build_exact_specs(system, settings)
    yield consistency.build_bias_spec(declaration, settings)
    yield consistency.build_rate_spec(declaration, settings, is_truncated=False)
    yield consistency.build_rate_spec(declaration, settings, is_truncated=True)
    yield build_standard_error_spec(system, settings)
    yield from build_coverage_specs(declaration, settings)


def _generate_contract_probes(context: CallContext) -> list[Probe]:
    space = inputs.MIXED_SIZE_SPACE.replace(formulas=SIMPLIFIABLE_FORMULAS, row_counts=(1, 5, 20))
    attach_data = inputs.attach_covariates if context.declaration.takes_covariates else inputs.attach_spins
    return InputGenerator(space, _CONTRACT_PROBE_COUNT, attach_data).generate_probes(context.declaration, context.rng)


def _run_calibration_calls(context: CallContext, call_count: int, value_count: int) -> float:
    # The probe is cached, because calibration would attribute its construction time to the estimator.
    build_probe = partial(_build_calibration_probe, value_count)
    probe = context.get_shared_value(f"estimator.calibration/{value_count}", build_probe, makes_calls=False)
    if probe is None:
        return 0.0
    list(context.call_probes(ADAPTER, [probe] * call_count))
    return float(call_count * probe.n * probe.row_count)


def _build_calibration_probe(value_count: int, context: CallContext) -> Probe | None:
    """Return a probe with about `value_count` independent uniform spins, or None if no model is in scope."""
    n = int(np.clip(value_count, *_CALIBRATION_SIZE_RANGE))
    model = build_ferromagnet_model(context.declaration, n, is_truncated=False)
    if model is None:
        return None
    probe = build_ferromagnet_probe(context.declaration, model, 0.0, max(value_count, _MIN_CALIBRATION_VALUE_COUNT))
    return probe.replace(spins=context.rng.choice(inputs.SPIN_VALUES, (probe.row_count, probe.n)))


SUBJECT = Subject("estimator", ADAPTER, _build_specs, _run_calibration_calls)

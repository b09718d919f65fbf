"""The check that one long call of a chain does not cycle, as it does if the chain reuses its random numbers."""

from collections.abc import Iterator
from functools import partial

from mplecheck.checks import Settings, build_statistical_verdict
from mplecheck.conformance.contracts import report_call_errors
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence, InputCoverage
from mplecheck.conformance.execution.calls import CallError, CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.reporting import Diagnosis, build_failure_report
from mplecheck.conformance.inputs.coverage import compute_coverage
from mplecheck.conformance.inputs.fixed_inputs import build_minimal_probe
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.specs import Aggregate, CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import ADAPTER
from mplecheck.conformance.subjects.sampler.contract_specs import build_contract_metadata
from mplecheck.conformance.subjects.sampler.observations import DEFAULT_BURN_IN
from mplecheck.conformance.subjects.sampler.serial_tests import factorize_rows

# A chain decorrelates within one burn-in, and no state of the probe has a probability above 0.6. So a segment of this
# many burn-ins equals a given one with probability below 10⁻²².
_BURN_INS_PER_SEGMENT = 100
_REUSED_RANDOM_NUMBERS = Cause("chain.random-numbers-reused", "it uses the same random numbers again")


def _run_batch(probe: Probe, segment_length: int, context: CallContext) -> Iterator[CheckEvidence]:
    probe = probe.replace(seed=draw_seed(context.rng))
    [output] = context.call_probes(ADAPTER, [probe])
    yield InputCoverage(compute_coverage([probe]))
    if isinstance(output, CallError):
        yield from report_call_errors(context, ADAPTER, {probe: output})
        return
    # A substring search takes linear time.
    text = "".join(map(chr, factorize_rows(output.values).tolist()))
    start = text.rfind(text[-segment_length:], 0, len(text) - 1)
    segment = f"last {segment_length:,} of {probe.row_count:,} rows"
    if start < 0:
        power = f"A period of up to {probe.row_count - 2 * segment_length:,} rows was detectable."
        yield build_statistical_verdict("holds", f"The {segment} occur nowhere earlier. {power}")
        return
    period = probe.row_count - segment_length - start
    summary = f"With {probe}, the {segment} repeat with a period of {period:,}."
    summary += " A chain that decorrelates within its burn-in does not do that."
    # A deterministic chain has a short period too.
    diagnosis = Diagnosis(_REUSED_RANDOM_NUMBERS if period > DEFAULT_BURN_IN else None)
    yield from build_failure_report(probe, summary, diagnosis, evidence="statistical")


def build_period_spec(declaration: Declaration, settings: Settings) -> CheckSpec:
    row_count = settings.select_by_profile(40_000, 150_000, 1_100_000)
    probe = build_minimal_probe(declaration, 4, 0.2, 0.1).replace(row_count=row_count)
    segment_length = _BURN_INS_PER_SEGMENT * max(DEFAULT_BURN_IN, declaration.burn_in or 0)
    skip_reason = None
    if not declaration.chain:
        skip_reason = "it is not declared to be one chain"
    elif row_count <= 2 * segment_length:
        skip_reason = f"with burn_in={declaration.burn_in}, a cycle is not detectable in {row_count:,} rows"
    statement = "In one long call on a warm model, its rows fall into no cycle."
    return CheckSpec(
        build_contract_metadata("period", "A long chain does not repeat itself", statement),
        Aggregate([partial(_run_batch, probe, segment_length)]),
        CostEstimate(1, row_count * probe.n),
        is_statistical=True,
        skip_reason=skip_reason,
    )

"""The check that the rows of one long call are independent, at a high and at a low temperature."""

from collections.abc import Iterator, Sequence

import numpy as np

from mplecheck.checks import build_statistical_verdict
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.fixed_inputs import build_minimal_probe
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import SamplerOutput
from mplecheck.conformance.subjects.sampler.contract_specs import build_contract_metadata
from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    FAILURE_P_VALUE,
    HypothesisTestResult,
    combine_bonferroni,
)
from mplecheck.conformance.subjects.sampler.observations import CHAIN_REASON, FailedCall, call_sampler
from mplecheck.conformance.subjects.sampler.randomness import HIGH_TEMPERATURE_STRENGTH
from mplecheck.conformance.subjects.sampler.serial_tests import (
    CORRELATED_ROWS,
    REPEATED_ROWS,
    diagnose_sorting,
    factorize_rows,
    run_repeated_segment_test,
    run_serial_dependence_test,
)
from mplecheck.conformance.subjects.sampler.statistical_property import (
    SamplerEvaluation,
    StatisticalProperty,
    build_evaluation,
)
from mplecheck.stats import detectable_shift

_ROW_COUNT = 2000
_STRENGTHS = (HIGH_TEMPERATURE_STRENGTH, 1.0)
_MAX_HIGH_TEMPERATURE_FIELD = 2.5 * HIGH_TEMPERATURE_STRENGTH
# With this many spins at a high temperature, a call has a duplicate row with probability below 10⁻¹².
_SPIN_COUNT, _DUPLICATE_P_VALUE = 64, 2e-12
_TEST_COUNT = 3
"""Serial dependence at both temperatures, and repeats at the high one."""


class _IndependenceProperty(StatisticalProperty):
    max_shrink_attempt_count = 24
    mutation_count = 0

    def __init__(self, context: CallContext) -> None:
        super().__init__(context)
        self._cause: Cause | None = None

    def generate_probes(self) -> Sequence[Probe]:
        probes = [build_minimal_probe(self.declaration, _SPIN_COUNT, strength) for strength in _STRENGTHS]
        return [probe.replace(row_count=_ROW_COUNT, seed=draw_seed(self.context.rng)) for probe in probes]

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[SamplerEvaluation]:
        for probe, output in zip(probes, call_sampler(self.context, probes), strict=True):
            if isinstance(output, FailedCall):
                yield self.build_error_evaluation(probe, output)
                continue
            result, cause = self._run_repeat_tests(probe, output), REPEATED_ROWS
            if result.p_value >= min(FAILURE_P_VALUE, self.compute_significance_level(1)):
                result, cause = run_serial_dependence_test(output), CORRELATED_ROWS
            yield build_evaluation(probe, result, diagnose_sorting(output, probe) or cause)

    def _run_repeat_tests(self, probe: Probe, output: SamplerOutput) -> HypothesisTestResult:
        if abs(probe.beta) * probe.model.max_row_sum > _MAX_HIGH_TEMPERATURE_FIELD:
            return HypothesisTestResult(1.0)
        results = [run_repeated_segment_test(output)]
        if not self.declaration.tolerance and output.has_spins and probe.n >= _SPIN_COUNT:
            results.append(_run_duplicate_row_test(output, probe))
        return combine_bonferroni(results)

    def compute_significance_level(self, evaluation_count: int) -> float:
        return self.context.settings.alpha / _TEST_COUNT

    def describe_inputs(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        p_value = min(1.0, _TEST_COUNT * min(evaluation.p_value for evaluation in evaluations))
        yield {"sample size": _ROW_COUNT, "p-value": p_value}

    def describe_power(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        fraction = 0.5 + detectable_shift(_ROW_COUNT // 3, self.compute_significance_level(len(evaluations)))
        summary = f"No repeats. A row that is nearer to the next one {fraction:.0%} of the time was detectable."
        yield build_statistical_verdict("holds", summary)

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        self._cause = self.evaluations[search.smallest_probe].cause
        return self._cause

    def is_same_failure(self, evaluation: SamplerEvaluation) -> bool:
        return evaluation.actual is None or evaluation.cause == self._cause


def _run_duplicate_row_test(output: SamplerOutput, probe: Probe) -> HypothesisTestResult:
    duplicate_count = len(output.values) - factorize_rows(output.values).max() - 1
    # A sampler at far too large a β also has duplicates, but that is a fault of its distribution.
    is_disordered = np.abs(output.compute_statistics(probe).mean(axis=0)).max() < probe.n / 2
    message = f"{duplicate_count:,} of {len(output.values):,} rows at a high temperature repeat an earlier row"
    return HypothesisTestResult.from_message(_DUPLICATE_P_VALUE if duplicate_count and is_disordered else 1.0, message)


def build_independence_spec(declaration: Declaration) -> CheckSpec:
    n = build_minimal_probe(declaration, _SPIN_COUNT, HIGH_TEMPERATURE_STRENGTH).n
    return CheckSpec(
        build_contract_metadata("independence", "Independent rows", "Its rows are independent."),
        _IndependenceProperty,
        CostEstimate(len(_STRENGTHS), len(_STRENGTHS) * _ROW_COUNT * n),
        is_statistical=True,
        skip_reason=CHAIN_REASON if declaration.chain else None,
    )

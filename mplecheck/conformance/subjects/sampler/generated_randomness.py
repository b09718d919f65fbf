"""The check of determinism and independence on generated probes, which reach branches that a ring does not.

No test here needs the correct law. Each uses differences between independent rows, whose signs are uniform.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from scipy import fft

from mplecheck.checks import Settings, build_statistical_verdict
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import LARGE_SIZES, SMALL_SIZES, InputSpace, draw_seed
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import SamplerOutput, compute_energy_bound
from mplecheck.conformance.subjects.sampler.contract_specs import build_contract_metadata
from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    FAILURE_P_VALUE,
    HypothesisTestResult,
    combine_bonferroni,
    combine_p_values,
)
from mplecheck.conformance.subjects.sampler.input_spaces import NARROW_FORMULAS
from mplecheck.conformance.subjects.sampler.mixing import reduce_beta_until_coalescence
from mplecheck.conformance.subjects.sampler.observations import FailedCall, call_sampler, count_time_budgets
from mplecheck.conformance.subjects.sampler.randomness import CONSTANT_SEED, NONDETERMINISTIC
from mplecheck.conformance.subjects.sampler.serial_tests import (
    REPEATED_ROWS,
    describe_lag,
    diagnose_sorting,
    run_repeated_segment_test,
)
from mplecheck.conformance.subjects.sampler.statistical_property import (
    SamplerEvaluation,
    StatisticalProperty,
    build_evaluation,
)
from mplecheck.model import Array
from mplecheck.stats import detectable_shift
from mplecheck.stats.hypothesis_tests import compute_symmetry_p_values

_CALLS_PER_PROBE = 3
"""Two with the probe's seed, and one with another."""
_SMALL_SPACE = InputSpace(
    sizes=SMALL_SIZES[1:], formulas=("none",) * 6 + NARROW_FORMULAS, row_counts=(1000, 1501, 2048, 2500), seeds=["any"]
)
_LARGE_SPACE = _SMALL_SPACE.replace(
    sizes=LARGE_SIZES[:9], formulas=("none", "none", "mixed"), row_counts=[300], strengths=(0.5, -0.5)
)
_FFT_ROUNDING_ERROR = 1e-6


class _RandomnessProperty(StatisticalProperty):
    max_shrink_attempt_count = mutation_count = 24
    empty_reason = "its declaration leaves no such model"

    def __init__(self, context: CallContext, generators: Sequence[InputGenerator]) -> None:
        super().__init__(context)
        self._generators = generators
        self._cause: Cause | None = None

    def generate_probes(self) -> Sequence[Probe]:
        rng = self.context.rng
        probes = [probe for generator in self._generators for probe in generator.generate_probes(self.declaration, rng)]
        return probes[: self.context.get_available_calls(_CALLS_PER_PROBE * len(probes)) // _CALLS_PER_PROBE]

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[SamplerEvaluation]:
        rng = self.context.rng
        call_inputs = [call for probe in probes for call in (probe, probe, probe.replace(seed=draw_seed(rng)))]
        all_results = call_sampler(self.context, call_inputs)
        for probe in probes:
            results = list(islice(all_results, _CALLS_PER_PROBE))
            if failed_call := next((result for result in results if isinstance(result, FailedCall)), None):
                yield self.build_error_evaluation(probe, failed_call)
            else:
                yield self._evaluate_outputs(probe, [result for result in results if isinstance(result, SamplerOutput)])

    def _evaluate_outputs(self, probe: Probe, outputs: Sequence[SamplerOutput]) -> SamplerEvaluation:
        output, repeated_output, reseeded_output = outputs
        if self.declaration.seeded and not np.array_equal(output.values, repeated_output.values):
            message = f"the seed {probe.seed} gave two different outputs"
            result = HypothesisTestResult.from_message(0.0, message, is_exact=True)
            return build_evaluation(probe, result, NONDETERMINISTIC)
        if self.declaration.chain:
            return build_evaluation(probe, HypothesisTestResult(1.0))
        features = _compute_features(output, probe), _compute_features(reseeded_output, probe)
        result = combine_bonferroni([_run_autocorrelation_test(*features), _run_cross_correlation_test(*features)])
        cause = _diagnose_dependence(probe, output, reseeded_output) if result.p_value < FAILURE_P_VALUE else None
        return build_evaluation(probe, result, cause)

    def describe_power(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        sentences = []
        if self.declaration.seeded:
            sentences.append(f"On each of {len(evaluations)} probes, the same seed gave the same rows.")
        if not self.declaration.chain:
            row_count = max(evaluation.probe.row_count for evaluation in evaluations)
            level = self.compute_significance_level(len(evaluations)) / (row_count * max(SMALL_SIZES))
            effect = min(1.0, detectable_shift(row_count, level, deviation=1.0))
            sentences.append("No row depends on another, at any lag or under another seed.")
            sentences.append(f"A spin's lag-1 correlation of {effect:.2g} was detectable in the longest calls.")
        yield build_statistical_verdict("holds", " ".join(sentences))

    def diagnose_failure(self, search: FailureSearch) -> None:
        """Keep the cause for `refine_diagnosis`, so that the failure is localized to a branch even if it has one."""
        causes = {evaluation.cause for evaluation in self.get_evaluations(search.failing)}
        self._cause = causes.pop() if len(causes) == 1 else None
        if not search.passing:
            self.mutation_count = 0

    def refine_diagnosis(self, search: FailureSearch, diagnosis: Diagnosis) -> Diagnosis:
        return Diagnosis(self._cause, diagnosis.predicates)


def _compute_features(output: SamplerOutput, probe: Probe) -> Array:
    """Return features in [−1, 1] for each row. The energy and |magnetization| are invariant under a global flip."""
    statistics = output.compute_statistics(probe) / [compute_energy_bound(probe) or 1.0, probe.n]
    columns = [statistics, np.abs(statistics[:, 1:])]
    return np.hstack([*columns, output.values] if output.has_spins else columns)


def _compute_lagged_products(values: Array) -> Array:
    """Return the sum of the products of each column with its shift, for each lag from 1."""
    length = fft.next_fast_len(2 * len(values))
    spectrum = fft.rfft(values, length, axis=0)
    return np.asarray(fft.irfft(spectrum * spectrum.conj(), length, axis=0)[1 : len(values)])


def _run_autocorrelation_test(first: Array, second: Array) -> HypothesisTestResult:
    # At one lag the pairs of rows form no cycle, so their products have independent signs and Hoeffding's bound holds.
    differences = first - second
    variances = _compute_lagged_products(differences**2) + _FFT_ROUNDING_ERROR
    p_values = 2 * np.exp(-(_compute_lagged_products(differences) ** 2 / (2 * variances)).ravel())
    return combine_p_values(p_values, lambda index: describe_lag(index // first.shape[1] + 1))


def _run_cross_correlation_test(first: Array, second: Array) -> HypothesisTestResult:
    midpoint = len(first) // 2
    differences = [values[:midpoint] - values[midpoint : 2 * midpoint] for values in (first, second)]
    p_values = compute_symmetry_p_values(differences[0] * differences[1])
    return combine_p_values(p_values, lambda _: "the rows of two seeds are correlated at equal indices")


def _diagnose_dependence(probe: Probe, output: SamplerOutput, reseeded_output: SamplerOutput) -> Cause | None:
    if cause := diagnose_sorting(output, probe):
        return cause
    if np.array_equal(output.values, reseeded_output.values):
        return CONSTANT_SEED
    is_constant = not np.ptp(output.values, axis=0).any()
    return REPEATED_ROWS if is_constant or run_repeated_segment_test(output).p_value < FAILURE_P_VALUE else None


def build_generated_randomness_spec(declaration: Declaration, settings: Settings) -> CheckSpec:
    generators = [
        InputGenerator(
            space.restrict_to_scope(declaration), settings.select_by_profile(*counts), reduce_beta_until_coalescence
        )
        for space, counts in ((_SMALL_SPACE, (4, 32, 120)), (_LARGE_SPACE, (0, 4, 16)))
        if not space.get_skip_reason(declaration)
    ]
    cost = sum((generator.estimate_cost(declaration, _CALLS_PER_PROBE) for generator in generators), CostEstimate(0))
    skip_reason = "it is one chain, and takes no seed" if declaration.chain and not declaration.seeded else None
    statement = "On models of every kind the seed decides the output, and the rows are independent unless a chain's."
    return CheckSpec(
        build_contract_metadata("randomness", "Its seed and its rows, on generated models", statement),
        partial(_RandomnessProperty, generators=generators),
        cost,
        is_statistical=True,
        skip_reason=skip_reason if generators else _SMALL_SPACE.get_skip_reason(declaration),
        min_call_count=_CALLS_PER_PROBE,
        timeout_multiplier=count_time_budgets(declaration, cost),
    )

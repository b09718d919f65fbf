"""The checks ``learner.truth.*``: on many rows of a generated law, the estimate is near the true parameters.

A call fails if its error exceeds the sampling noise, and is more than half of its error on 1/25 of the rows; an error
of order 1/√N would be a fifth. The rows are random, and the learner may be, so one failure proves nothing. A probe
refutes only after so many consecutive failures on fresh samples that its failure probability must exceed 1/2.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mplecheck.checks import VerdictEvidence
from mplecheck.checks.records import EvidenceType
from mplecheck.conformance.evidence import CheckEvidence, ProvisionalVerdict
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.growth import detect_exponential_growth, evaluate_in_size_order
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import draw_seed
from mplecheck.conformance.property import EvaluationStatus
from mplecheck.conformance.subjects.learner import samples
from mplecheck.conformance.subjects.learner.adapter import ADAPTER
from mplecheck.conformance.subjects.learner.comparison import (
    ExpectedOutput,
    LearnerEvaluation,
    compute_error_ratio,
    compute_max_error,
    evaluate_output,
)
from mplecheck.conformance.subjects.learner.objectives import Parameters, WeightedSample
from mplecheck.conformance.subjects.learner.property import EstimateProperty
from mplecheck.exact import Gibbs

_ROW_COUNT_DIVISOR, _MAX_ERROR_DECAY = 25, 0.5
CRITERION_TEXT = (
    "Criterion: in at least half of the calls on any one law, the error is within the noise of sampling and the "
    f"tolerance, or at most half of the error with 1/{_ROW_COUNT_DIVISOR} of the rows."
)
MEDIAN_TOLERANCE_LABEL = "error allowed, median"

# The tolerance in standard errors, for systematic samples and for independent rows over many parameters.
_SYSTEMATIC_Z_SCORE, _INDEPENDENT_Z_SCORE = 1.25, 6.0
# A sparse learner may set a parameter to zero if it is within this many standard errors of zero.
_MAX_THRESHOLDED_Z_SCORE = 10.0
# Above this variance, the reduced sample would often have no estimate.
_MAX_VARIANCE = 100.0
_VARIANCE_ROW_COUNT, _GROWTH_ROW_COUNT = 3000, 500
# Larger laws get the minimum row count of their space, to bound memory.
_MAX_LONG_SAMPLE_SPIN_COUNT = 5
_MAX_CANDIDATE_COUNT, _CONFIRMATION_BATCH_SIZE = 3, 6
# Candidates above this error ratio rank equally, so that the smallest of their laws is confirmed first.
_MAX_RANKED_ERROR_RATIO = 5
# A correct learner fails far less often than half of the time, so this many consecutive failures prevent a pass.
_MIN_INCONCLUSIVE_FAILURE_COUNT = 12

type _FailureSelection = Generator[CheckEvidence, None, Sequence[LearnerEvaluation] | None]


def compute_confirmation_count(alpha: float) -> int:
    """Return the number of consecutive failures that rejects a failure probability of 1/2 at level `alpha`.

    The level is divided among the candidates and the shrunk witness.
    """
    return math.ceil(math.log2((_MAX_CANDIDATE_COUNT + 1) / alpha))


@dataclass(frozen=True)
class _SolvedLaw:
    law: Gibbs
    expected: ExpectedOutput


class ConsistencyProperty(EstimateProperty):
    """A probe holds no rows. They are drawn from its seed for each call."""

    max_shrink_attempt_count = 40
    mutation_count = 16
    empty_reason = "the declaration rules out every such law"

    def __init__(self, context: CallContext, generator: InputGenerator, *, has_growth_guard: bool = False) -> None:
        super().__init__(context)
        self._generator, self._has_growth_guard = generator, has_growth_guard
        self._confirmation_count = compute_confirmation_count(context.settings.alpha)
        self._confirmed_probe: Probe | None = None
        self._solved_laws: dict[tuple[Any, ...], _SolvedLaw | None] = {}

    def evaluate_generated_probes(self) -> str | None:
        if not self._has_growth_guard:
            return super().evaluate_generated_probes()
        return detect_exponential_growth(self.declaration, self._call_on_uniform_spins) or evaluate_in_size_order(
            self.declaration, self.record_evaluations, self.generate_probes()
        )

    def _call_on_uniform_spins(self, n: int) -> None:
        list(self.context.execute_probes(ADAPTER, [samples.draw_uniform_probe(n, _GROWTH_ROW_COUNT, self.context.rng)]))

    def generate_probes(self) -> Sequence[Probe]:
        # Half of the calls are reserved for the reduced samples.
        probe_count = self.context.get_available_calls(2 * self._generator.probe_count) // 2
        return samples.generate_laws(self.context, self._generator.space, probe_count, self._complete_probe)

    def _complete_probe(self, probe: Probe, _: np.random.Generator) -> Probe | None:
        if probe.n > _MAX_LONG_SAMPLE_SPIN_COUNT:
            probe = probe.replace(row_count=min(self._generator.space.row_counts))
        return probe if self._get_solved_law(probe) else None

    def _get_solved_law(self, probe: Probe) -> _SolvedLaw | None:
        """Return None if the property does not apply. Probes that differ only in their seed share the result."""
        key = probe.model, probe.beta, probe.fields.tobytes(), probe.row_count
        if key not in self._solved_laws:
            law = samples.solve_probe(probe)
            expected = law and _compute_expected_output(probe, law, self.declaration.relative_tolerance)
            self._solved_laws[key] = _SolvedLaw(law, expected) if law and expected else None
        return self._solved_laws[key]

    def attach_data(self, probe: Probe) -> Probe:
        solved_law = self._get_solved_law(probe)
        assert solved_law is not None
        return samples.attach_sample(probe, solved_law.law, probe.row_count)

    def evaluate_probes(self, probes: Sequence[Probe]) -> list[LearnerEvaluation]:
        evaluations = self._evaluate_samples(probes, 1)
        mismatches = [probe for probe in evaluations if evaluations[probe].status is EvaluationStatus.WRONG]
        for probe, reduced_evaluation in self._evaluate_samples(mismatches, _ROW_COUNT_DIVISOR).items():
            if _is_error_decaying(evaluations[probe], reduced_evaluation):
                evaluations[probe] = replace(evaluations[probe], status=EvaluationStatus.PASSED)
        return list(evaluations.values())

    def _evaluate_samples(self, probes: Sequence[Probe], row_count_divisor: int) -> dict[Probe, LearnerEvaluation]:
        """Compare the true parameters with the estimate from ``row_count // row_count_divisor`` rows of each probe."""
        solved_laws = {probe: solved_law for probe in probes if (solved_law := self._get_solved_law(probe))}
        evaluations = {}
        # A function gets one sample at a time, so that only one is in memory.
        for batch in [list(solved_laws)] if self.context.system.is_program else [[probe] for probe in solved_laws]:
            data_probes = [
                samples.attach_sample(probe, solved_laws[probe].law, probe.row_count // row_count_divisor)
                for probe in batch
            ]
            for probe, output in zip(batch, self.context.call_probes(ADAPTER, data_probes), strict=True):
                evaluations[probe] = evaluate_output(probe, solved_laws[probe].expected, output)
        return evaluations

    def select_failures(self, evaluations: Sequence[LearnerEvaluation]) -> _FailureSelection:
        failures = [evaluation for evaluation in evaluations if evaluation.is_failure]
        if not failures or any(failure.status is EvaluationStatus.MALFORMED for failure in failures):
            return failures
        candidates = [failure for failure in failures if failure.status is EvaluationStatus.WRONG]
        max_failure_count = 0
        for candidate in sorted(candidates, key=_get_candidate_rank)[:_MAX_CANDIDATE_COUNT]:
            failure_count = yield from self._confirm_failure(candidate, self.context.rng)
            if failure_count == self._confirmation_count:
                return failures
            max_failure_count = max(max_failure_count, failure_count)
        crashes = [failure for failure in failures if failure.status is EvaluationStatus.CRASHED]
        if crashes or max_failure_count < _MIN_INCONCLUSIVE_FAILURE_COUNT:
            return crashes
        yield VerdictEvidence(
            "inconclusive",
            f"On one law it failed {max_failure_count} consecutive times; {self._confirmation_count} would refute it.",
        )
        return None

    def select_replay_failures(self, evaluations: Sequence[LearnerEvaluation]) -> _FailureSelection:
        [evaluation] = evaluations
        if evaluation.status is not EvaluationStatus.WRONG:
            return evaluations if evaluation.is_failure else []
        failure_count = yield from self._confirm_failure(evaluation, np.random.default_rng(evaluation.probe.seed))
        return evaluations if failure_count == self._confirmation_count else []

    def _confirm_failure(
        self, failure: LearnerEvaluation, rng: np.random.Generator
    ) -> Generator[CheckEvidence, None, int]:
        """Return the number of consecutive failures on fresh samples of ``failure.probe``."""
        advice = f"Confirming that takes {self._confirmation_count} fresh samples; raise time_budget or max_calls."
        yield ProvisionalVerdict([VerdictEvidence("inconclusive", f"{self.describe_failure(failure)} {advice}")])
        failure_count = self._count_consecutive_failures(failure.probe, rng)
        if failure_count == self._confirmation_count:
            self._confirmed_probe = failure.probe
            yield f"The refutation rests on {failure_count} consecutive failures on fresh samples of one law."
        return failure_count

    def _count_consecutive_failures(self, probe: Probe, rng: np.random.Generator) -> int:
        failure_count = 0
        while (batch_size := min(_CONFIRMATION_BATCH_SIZE, self._confirmation_count - failure_count)) > 0:
            for evaluation in self.evaluate_probes([probe.replace(seed=draw_seed(rng)) for _ in range(batch_size)]):
                if evaluation.status not in (EvaluationStatus.WRONG, EvaluationStatus.MALFORMED):
                    return failure_count
                failure_count += 1
        return failure_count

    def select_witness(self, search: FailureSearch) -> Probe:
        """Return the smallest failing probe only if its failure is confirmed too, because it may be random."""
        assert self._confirmed_probe is not None
        probe = search.smallest_probe
        with self.context.run_optional_step():
            if probe is self._confirmed_probe:
                return probe
            if self._count_consecutive_failures(probe, self.context.rng) == self._confirmation_count:
                return probe
        return self._confirmed_probe

    def get_evidence_basis(self, evaluation: LearnerEvaluation) -> EvidenceType | None:
        return "statistical" if evaluation.status is EvaluationStatus.WRONG else None

    def describe_power(self, evaluations: Sequence[LearnerEvaluation]) -> Iterator[CheckEvidence]:
        max_error = max(filter(math.isfinite, map(compute_max_error, evaluations)), default=math.nan)
        expected_outputs = (evaluation.expected for evaluation in evaluations if evaluation.expected)
        median_tolerance = float(np.median([np.min(expected.tolerances) for expected in expected_outputs]))
        max_row_count = max(evaluation.probe.row_count for evaluation in evaluations)
        yield {"laws": len(evaluations), "largest error": max_error, MEDIAN_TOLERANCE_LABEL: median_tolerance}
        yield VerdictEvidence(
            "holds",
            f"On {len(evaluations)} laws with up to {max_row_count:,} rows, its largest error was {max_error:.2g}. "
            f"Errors below about {median_tolerance:.2g} are not detectable.",
            evidence="statistical",
        )


def diagnose_bias(probe: Probe, generator: InputGenerator, context: CallContext) -> Cause | None:
    """Return the cause of a bias on `probe` that also explains the outputs on the laws of `generator`."""
    consistency = ConsistencyProperty(context, generator)
    if not any(evaluation.status is EvaluationStatus.WRONG for evaluation in consistency.record_evaluations([probe])):
        return None
    consistency.evaluate_generated_probes()
    evaluations = consistency.evaluations.values()
    failing = [evaluation.probe for evaluation in evaluations if evaluation.status is EvaluationStatus.WRONG]
    passing = [evaluation.probe for evaluation in evaluations if not evaluation.is_failure]
    return consistency.identify_cause(failing, passing)


def _compute_expected_output(probe: Probe, law: Gibbs, relative_tolerance: float) -> ExpectedOutput | None:
    """Return the true parameters and their tolerances, or None if a variance exceeds `_MAX_VARIANCE`."""
    true_parameters = Parameters.from_law(probe)
    if probe.n <= samples.MAX_SYSTEMATIC_SPIN_COUNT:
        z_score, population = _SYSTEMATIC_Z_SCORE, samples.build_population(probe, law)
    else:
        spins = law.draw(_VARIANCE_ROW_COUNT, np.random.default_rng(probe.seed))
        z_score, population = _INDEPENDENT_Z_SCORE, WeightedSample(probe.model, spins, np.ones(len(spins)))
    variance = population.compute_max_variance(true_parameters)
    if not 0 < variance <= _MAX_VARIANCE:
        return None
    standard_error, magnitudes = math.sqrt(variance / probe.row_count), np.abs(true_parameters.matrix)
    tolerances = z_score * standard_error + relative_tolerance * np.maximum(magnitudes, 1.0)
    tolerances += np.where(magnitudes < _MAX_THRESHOLDED_Z_SCORE * standard_error, magnitudes, 0.0)
    return ExpectedOutput(true_parameters, tolerances)


def _is_error_decaying(evaluation: LearnerEvaluation, reduced_evaluation: LearnerEvaluation) -> bool:
    reduced_error = compute_max_error(reduced_evaluation)
    if math.isinf(reduced_error):
        # Without an estimate from the reduced sample, the bound is the error of a very inefficient learner.
        return compute_error_ratio(evaluation) <= _MAX_ERROR_DECAY * _ROW_COUNT_DIVISOR
    return compute_max_error(evaluation) <= _MAX_ERROR_DECAY * reduced_error


def _get_candidate_rank(failure: LearnerEvaluation) -> tuple[float, tuple[int, ...]]:
    return -min(compute_error_ratio(failure), _MAX_RANKED_ERROR_RATIO), failure.probe.shrink_key

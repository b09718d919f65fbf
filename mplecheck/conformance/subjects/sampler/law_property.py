"""The property that a sampler's draws have the law of each probe."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from mplecheck.checks import VerdictEvidence, build_statistical_verdict
from mplecheck.conformance.evidence import CheckEvidence, CrashMarker, InputCoverage, ProvisionalVerdict
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.coverage import ROWS
from mplecheck.conformance.inputs.predicates import InputPredicate
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.property import EvaluationStatus
from mplecheck.conformance.subjects.sampler.diagnosis import (
    DiagnosticSample,
    find_cause,
    get_diagnostic_sample,
    sort_observations,
)
from mplecheck.conformance.subjects.sampler.distribution_tests import (
    ComparisonCriteria,
    compare_distribution,
    run_law_tests,
)
from mplecheck.conformance.subjects.sampler.fault_fitting import find_unique_common_fault
from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    FAILURE_P_VALUE,
    PASS_P_VALUE,
    HypothesisTestResult,
    combine_bonferroni,
)
from mplecheck.conformance.subjects.sampler.mixing import Regime
from mplecheck.conformance.subjects.sampler.observations import (
    SLOW_CHAIN_REASON,
    FailedCall,
    Observation,
    SamplingPlan,
    collect_observations,
)
from mplecheck.conformance.subjects.sampler.statistical_property import (
    FailureSelection,
    SamplerEvaluation,
    StatisticalProperty,
    build_evaluation,
)
from mplecheck.stats import detectable_shift

SLOW_MIXING = InputPredicate("law.slow-mixing", "where a Markov chain mixes slowly")

_DEFAULT_PLAN = SamplingPlan()
_MAX_UNSHRUNK_SPIN_COUNT = 5
_MUTATION_COUNT = 24
_BURN_IN_MULTIPLIER = 5
_MAX_RETEST_P_VALUE = FAILURE_P_VALUE**3
"""Only a failure with a smaller p-value is certain to recur, so only then does a passing retest exclude a fault."""
_MIN_LOCALIZED_OBSERVATION_COUNT = 3
_MCMC_ADVICE = "A correct Markov chain may need more sweeps here: declare mcmc=True to record this without failing."


class LawProperty(StatisticalProperty):
    unused_axes: ClassVar[Sequence[str]] = (ROWS,)  # `describe_inputs` reports the rows, including the burn-in.
    max_shrink_attempt_count = 60
    mutation_count = _MUTATION_COUNT
    searches_wrong_outputs = True
    """False if a probe needs so many draws that a wrong distribution is neither shrunk nor localized."""

    def __init__(
        self,
        context: CallContext,
        source: Callable[[CallContext], Sequence[Probe]] = lambda _: (),
        plan: SamplingPlan = _DEFAULT_PLAN,
        regime: Regime = Regime.FAST_MIXING,
    ) -> None:
        super().__init__(context)
        self._source, self.plan = source, plan
        self.criteria = ComparisonCriteria(self.declaration.tolerance or 0.0, regime)
        self.observations: dict[Probe, Observation] = {}
        self.witness: Probe | None = None
        self._is_replay = self._advises_mcmc = False

    # The verdict.

    def generate_probes(self) -> Sequence[Probe]:
        probes = self._source(self.context)
        if not probes:
            self.empty_reason = "its declaration leaves no such model on which a correct chain would mix"
        elif self.declaration.chain and not self.criteria.is_conditional_only:
            self.empty_reason = SLOW_CHAIN_REASON
        else:
            self.empty_reason = "this needs the spins of an exact sampler"
        calls_per_probe = self.plan.count_calls_per_probe(self.declaration)
        return probes[: max(1, self.context.get_available_calls(calls_per_probe * len(probes)) // calls_per_probe)]

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[SamplerEvaluation]:
        return self.evaluate_observations(probes, collect_observations(self.context, probes, self.plan))

    def evaluate_observations(
        self, probes: Sequence[Probe], observations: Iterable[Observation | FailedCall | None]
    ) -> Iterator[SamplerEvaluation]:
        for probe, observation in zip(probes, observations):
            if isinstance(observation, FailedCall):
                yield self.build_error_evaluation(probe, observation)
            elif observation and (result := self.run_tests(observation)):
                self.observations[probe] = observation
                yield build_evaluation(probe, result)

    def run_tests(self, observation: Observation) -> HypothesisTestResult | None:
        return run_law_tests(observation, self.criteria, self.context.rng)

    def describe_inputs(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        burn_ins = {probe: observation.burn_in for probe, observation in self.observations.items()}
        yield InputCoverage(
            {ROWS: [str(evaluation.probe.row_count + burn_ins.get(evaluation.probe, 0)) for evaluation in evaluations]}
        )
        yield from self.compute_figures(evaluations)

    def compute_figures(self, evaluations: Sequence[SamplerEvaluation]) -> Iterable[CheckEvidence]:
        sample_size = sum(
            observation.replicate_count * observation.chain_length for observation in self.observations.values()
        )
        combined = combine_bonferroni(HypothesisTestResult(evaluation.p_value) for evaluation in evaluations)
        return [{"sample size": sample_size, "p-value": combined.p_value}]

    def describe_power(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        observations = self.get_observations(evaluation.probe for evaluation in evaluations)
        smallest = min(observations, key=lambda observation: observation.replicate_count)
        level = self.compute_significance_level(len(evaluations)) / smallest.probe.n**2
        effect = min(detectable_shift(smallest.replicate_count, level) + self.criteria.tolerance, 1)
        min_n, max_n = observations[0].probe.n, observations[-1].probe.n
        sizes = f"{min_n:,} spins" if min_n == max_n else f"{min_n:,} to {max_n:,} spins"
        summary = f"{smallest} fit the law of {sizes}."
        if len(observations) > 1:
            summary = f"Its draws fit the law on all {len(observations)} probes of {sizes}, with at least {smallest}"
            summary += " of each."
        yield build_statistical_verdict("holds", f"{summary} A probability error of {effect:.2g} was detectable.")

    def confirm_failures(self, failures: Sequence[SamplerEvaluation]) -> FailureSelection:
        """Retest a chain that declares no `burn_in` with a longer one, so that the default does not refute it."""
        wrong = [failure for failure in failures if failure.actual is not None]
        smallest = min(wrong, key=lambda failure: failure.probe.shrink_key, default=None)
        is_malformed = any(failure.status is EvaluationStatus.MALFORMED for failure in failures)
        if smallest is None or is_malformed or not self._needs_burn_in_retest(smallest):
            return failures
        summary = self.describe_failure(smallest)
        crash_evidence: list[CheckEvidence] = []
        if crash := next((failure for failure in failures if failure.actual is None), None):
            crash_evidence = [CrashMarker(), f"It also crashed. {self.describe_failure(crash)}"]
        advice = "The retest with a longer burn-in did not finish: declare burn_in, or raise max_calls or time_budget."
        yield ProvisionalVerdict([VerdictEvidence("inconclusive", f"{summary} {advice}"), *crash_evidence])
        plan = replace(self.plan, burn_in_multiplier=_BURN_IN_MULTIPLIER, max_value_count=math.inf)
        [retest] = collect_observations(self.context, [smallest.probe], plan)
        if isinstance(retest, Observation):
            result = run_law_tests(retest, self.criteria, self.context.rng)
            if result and result.p_value > PASS_P_VALUE:
                advice = f"It passes after a longer burn-in: declare burn_in={retest.burn_in}."
                yield from (VerdictEvidence("inconclusive", f"{summary} {advice}"), *crash_evidence)
                return None
        return failures

    def _needs_burn_in_retest(self, failure: SamplerEvaluation) -> bool:
        uses_default_burn_in = self.declaration.chain and self.declaration.burn_in is None
        is_retestable = self.get_evidence_basis(failure) == "statistical" and failure.p_value < _MAX_RETEST_P_VALUE
        return uses_default_burn_in and is_retestable and self.criteria.regime is not Regime.SLOW_MIXING

    def load_probes(self, witness: dict[str, Any]) -> list[Probe]:
        self._is_replay = True
        return super().load_probes(witness)

    def meets_precondition(self, probe: Probe) -> bool:
        # The coalescence test is random, so it could reject a witness that it accepted before.
        return self._is_replay or self.criteria.regime.includes_probe(probe, self.context.rng)

    # The explanation of a failure.

    @cached_property
    def _diagnostic_sample(self) -> DiagnosticSample:
        return get_diagnostic_sample(self.context)

    def get_observations(self, probes: Iterable[Probe]) -> list[Observation]:
        """Return the observations of `probes` in increasing size."""
        return sort_observations([self.observations[probe] for probe in probes if probe in self.observations])

    def diagnose_failure(self, search: FailureSearch) -> Cause | None:
        """Defer diagnosis and localization to `refine_diagnosis`, because many fault models need a shrunk probe."""
        self.mutation_count = 0
        if not self.searches_wrong_outputs or search.smallest_probe.n <= _MAX_UNSHRUNK_SPIN_COUNT:
            self.max_shrink_attempt_count = 0
        return None

    def refine_diagnosis(self, search: FailureSearch, diagnosis: Diagnosis) -> Diagnosis:
        # Localization adds probes of the diagnostic sample, which this check has not evaluated.
        self.witness = search.smallest_probe
        failing, passing = self.get_observations(search.failing), self.get_observations(search.passing)
        self._advises_mcmc = self._is_slow_mixing(failing)
        if cause := find_cause(self.context, failing, passing, self.criteria, self._diagnostic_sample):
            return Diagnosis(cause)
        if self._advises_mcmc and self._diagnostic_sample.observations:
            return Diagnosis(None, [SLOW_MIXING])
        return self.explain_unknown_fault(search)

    def explain_unknown_fault(self, search: FailureSearch) -> Diagnosis:
        """Localize a failure that no fault model explains on all probes."""
        sample = self._diagnostic_sample
        self.observations |= {observation.probe: observation for observation in sample.observations}
        search.failing += [observation.probe for observation in sample.failing]
        search.passing += [observation.probe for observation in sample.passing]
        predicates = search.find_predicates()
        # If the diagnostic sample fails without a pattern, mutations would not find one either.
        if self.searches_wrong_outputs and (predicates or not sample.failing):
            predicates = search.localize_failure(_MUTATION_COUNT // 2 if self.declaration.chain else _MUTATION_COUNT)
        if not predicates:
            return Diagnosis()
        # A known fault may affect only the probes that satisfy the predicates.
        passing = self.get_observations(
            probe for probe in search.passing if search.satisfies_predicates(probe, predicates)
        )
        failing = self.get_observations(search.failing)
        cause = find_unique_common_fault(failing, self.criteria, passing, _MIN_LOCALIZED_OBSERVATION_COUNT)
        return Diagnosis(cause, predicates)

    def _is_slow_mixing(self, failing: Sequence[Observation]) -> bool:
        """Return whether the sampler passes the diagnostic sample, and is correct within each mode of `failing`."""
        if self.criteria.regime is not Regime.SLOW_MIXING or self._diagnostic_sample.failing:
            return False
        criteria = ComparisonCriteria(regime=Regime.ZERO_TEMPERATURE)
        results = (
            compare_distribution(observation, observation.probe.law, criteria, self.context.rng)
            for observation in failing
        )
        return all(result is None or result.p_value > FAILURE_P_VALUE for result in results)

    def select_witness(self, search: FailureSearch) -> Probe:
        return self.witness or search.smallest_probe

    def describe_sample(self, probe: Probe) -> str:
        return str(self.observations[probe])

    def describe_failure(self, evaluation: SamplerEvaluation) -> str:
        description = super().describe_failure(evaluation)
        return f"{description} {_MCMC_ADVICE}" if self._advises_mcmc else description


class MixingMeasurement(LawProperty):
    """Records a wrong distribution where a declared Markov chain may mix slowly, without explaining it."""

    searches_wrong_outputs = False

    def refine_diagnosis(self, search: FailureSearch, diagnosis: Diagnosis) -> Diagnosis:
        return Diagnosis(None, [SLOW_MIXING])

"""The checks that a sampler's effective β and h are the given ones."""

from collections.abc import Iterator, Sequence
from functools import partial

from mplecheck.checks import Answer, CheckMetadata, Result, Settings, build_statistical_verdict
from mplecheck.conformance.contracts import report_call_errors
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CallError
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.replicates import build_skipped_spec
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import ADAPTER
from mplecheck.conformance.subjects.sampler.effective_parameters import EFFECTIVE_PARAMETERS, ExponentialFamily
from mplecheck.conformance.subjects.sampler.hypothesis_results import HypothesisTestResult
from mplecheck.conformance.subjects.sampler.law_property import LawProperty
from mplecheck.conformance.subjects.sampler.observations import Observation, count_time_budgets
from mplecheck.conformance.subjects.sampler.statistical_property import FailureSelection, SamplerEvaluation
from mplecheck.stats import Interval
from mplecheck.stats.hypothesis_tests import (
    compute_chernoff_multiplier,
    compute_detectable_effect,
    compute_student_multiplier,
)

_DETECTABLE_ERROR_LABEL = "detectable error"


class _EffectiveParameterProperty(LawProperty):
    max_shrink_attempt_count = mutation_count = 0
    searches_wrong_outputs = False

    def __init__(self, context: CallContext, family: ExponentialFamily) -> None:
        self._probe, plan = family.plan_sampling(context.declaration, context.settings)
        super().__init__(context, plan=plan)
        self._family, self._parameter = family, family.parameter

    def evaluate_generated_probes(self) -> None:
        observation = self._family.get_shared_observation(self.context)
        probe = observation.probe if isinstance(observation, Observation) else self._probe
        self.evaluations = {
            evaluation.probe: evaluation for evaluation in self.evaluate_observations([probe], [observation])
        }

    def _estimate_parameter(self, observation: Observation) -> tuple[Interval, float]:
        """Return the confidence interval of the parameter, and its minimum detectable error."""
        family, alpha = ExponentialFamily(observation.probe, self._parameter), self.context.settings.alpha
        multiplier = compute_chernoff_multiplier(alpha)
        if observation.chain_length > 1:
            multiplier = compute_student_multiplier(observation.replicate_count, alpha)
        point = family.fit_point(observation)
        estimate, half_width = float(point[-1]), multiplier * family.compute_standard_error(observation, point)
        sample_size = observation.replicate_count * observation.chain_length
        null_standard_error = family.compute_standard_error(observation, family.null_point)
        interval = Interval(estimate, estimate - half_width, estimate + half_width, alpha, sample_size)
        return interval, compute_detectable_effect(multiplier, null_standard_error)

    def _describe_estimate(self, observation: Observation) -> str:
        interval, _ = self._estimate_parameter(observation)
        return self._parameter.describe_estimate(interval.estimate, interval.low, interval.high)

    def run_tests(self, observation: Observation) -> HypothesisTestResult:
        if self.declaration.tolerance:
            return super().run_tests(observation) or HypothesisTestResult(1.0)
        # A replayed probe may differ from that of the present declaration.
        p_value = ExponentialFamily(observation.probe, self._parameter).compute_p_value(observation)
        return HypothesisTestResult(p_value, partial(self._describe_estimate, observation))

    def compute_figures(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        for observation in self.observations.values():
            interval, detectable_error = self._estimate_parameter(observation)
            yield {self._parameter.figure_label: interval, _DETECTABLE_ERROR_LABEL: detectable_error}
            yield {"p-value": evaluations[0].p_value}

    def confirm_failures(self, failures: Sequence[SamplerEvaluation]) -> FailureSelection:
        if not self.failed_inputs:
            return (yield from super().confirm_failures(failures))
        # Shrinking then needs one call per candidate, and not the whole sampling plan.
        error = CallError(failures[0].failure_message, failures[0].cause)
        outputs: dict[Probe, object] = {self.failed_inputs[failures[0].probe]: error}
        yield from report_call_errors(self.context, ADAPTER, outputs)
        return None

    def describe_power(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        [observation] = self.observations.values()
        parameter, profile = self._parameter, self.context.settings.profile
        summary = f"In {observation}, {self._describe_estimate(observation)}."
        _, detectable_error = self._estimate_parameter(observation)
        if self.declaration.tolerance:
            power = "No event's probability has a significant error beyond its tolerance."
            yield build_statistical_verdict("holds", f"{summary} {power}")
        elif detectable_error <= parameter.max_detectable_error or profile == "quick":
            power = f"An error of {parameter.format_error(detectable_error)} was detectable."
            yield build_statistical_verdict("holds", f"{summary} {power}")
        else:
            advice = "have it return a row only every few sweeps" if profile == "deep" else "pass --profile deep"
            advice = "raise max_calls" if self.declaration.max_calls else advice
            power = f"It could have missed {parameter.format_error(parameter.max_detectable_error)}"
            yield build_statistical_verdict("inconclusive", f"{summary} {power}; to decide that, {advice}.")


def build_precision_specs(declaration: Declaration, settings: Settings) -> Iterator[CheckSpec]:
    for parameter in EFFECTIVE_PARAMETERS:
        statement = f"Its effective {parameter.symbol} is the given one, on a small model that is sensitive to it."
        metadata = CheckMetadata(id=parameter.check_id, title=f"Its effective {parameter.symbol}", statement=statement)
        family = ExponentialFamily.from_declaration(declaration, parameter)
        if isinstance(family, str):
            yield build_skipped_spec(metadata, family)
            continue
        probe, plan = family.plan_sampling(declaration, settings)
        cost = plan.estimate_cost(declaration, probe.n, probe.row_count)
        yield CheckSpec(
            metadata,
            partial(_EffectiveParameterProperty, family=family),
            cost,
            is_statistical=True,
            min_call_count=cost.call_count if declaration.chain else 1,
            is_required=True,
            timeout_multiplier=count_time_budgets(declaration, cost),
        )


def build_precision_answers(results: Sequence[Result]) -> Iterator[Answer]:
    results_by_id = {result.id: result for result in results}
    for parameter in EFFECTIVE_PARAMETERS:
        result, label = results_by_id.get(parameter.check_id), parameter.figure_label
        if result is None or label not in result.intervals:
            continue
        description = parameter.describe_estimate(result.figures[label], *result.intervals[label])
        detectable_error = parameter.format_error(result.figures[_DETECTABLE_ERROR_LABEL])
        yield Answer(
            id=f"effective-{parameter.name}",
            question=f"Effective {parameter.symbol}",
            text=f"I{description[1:]}. This run would find an error of {detectable_error}.",
            tone="good" if result.verdict == "holds" else "bad" if result.verdict == "refuted" else "doubtful",
            see=[parameter.check_id],
        )

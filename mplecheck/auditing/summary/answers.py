"""The overview of an audit: the estimate, its reliability, and the recommended next step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from mplecheck.auditing.fit_tests import findings
from mplecheck.auditing.fit_tests.terms import LOCAL_PATCH, TERMS, TREND
from mplecheck.auditing.formatting import format_number, format_symbol
from mplecheck.auditing.instance import Instance
from mplecheck.auditing.simulation import coverage, simulation_checks
from mplecheck.auditing.simulation.draws import EstimationMode, get_estimation_mode
from mplecheck.auditing.summary import estimate
from mplecheck.auditing.summary.commands import CommandBuilder
from mplecheck.checks import Answer, Overview, Result
from mplecheck.formatting import format_count, format_list

Tone = Literal["neutral", "good", "doubtful", "bad"]

_TONES_BY_SEVERITY: tuple[Tone, ...] = ("bad", "doubtful", "neutral", "good")
_MAX_LISTED_PARAMETER_COUNT = 3
_ESTIMATE_ID, _OVERALL_FIT_ID, _SIMULATED_FIT_ID = "audit.estimate", "audit.fit.overall", "audit.fit.simulated"


@dataclass(frozen=True)
class DataSource:
    """The input files and value labels, as the user specified them."""

    command_builder: CommandBuilder
    file_names: Sequence[str] = ()
    positive_label: str = "+1"
    """The label of spin +1 in the data."""


@dataclass(frozen=True)
class _ReliabilityAssessment:
    """The reliability of the estimate, and the recommended next step."""

    tone: Tone
    explanation: str
    next_step: str
    command: str = ""
    evidence_ids: list[str] = field(default_factory=list)


def build_overview(instance: Instance, source: DataSource, results: Sequence[Result]) -> Overview:
    """Return the answers. The estimate and its reliability come first, and are short enough for one mobile screen."""
    results_by_id = {result.id: result for result in results}
    if instance.fit is None:
        assessment = _assess_coverage(instance, results_by_id, source.command_builder)
        answers = [
            Answer(
                id="parameters",
                question="Parameters",
                text=f"{_format_parameters(instance)}, as given. No spins were observed.",
            ),
            Answer(
                id="reliability",
                question="Would an estimate be reliable?",
                text=assessment.explanation,
                tone=assessment.tone,
            ),
            _build_input_answer(instance, source),
        ]
        return Overview(answers=answers)
    assessment = _assess_reliability(instance, results_by_id, source.command_builder)
    answers = [
        _build_estimate_answer(instance, results_by_id),
        Answer(
            id="trust",
            question="Can I trust it?",
            text=assessment.explanation,
            tone=assessment.tone,
            see=assessment.evidence_ids,
        ),
        _build_fit_answer(instance, results_by_id),
    ]
    if instance.fit.exists:
        answers.append(_build_interpretation_answer(instance, source, results_by_id))
    answers.append(
        Answer(id="next-step", question="What to do next", text=assessment.next_step, command=assessment.command)
    )
    return Overview(answers=[*answers, _build_input_answer(instance, source)])


def _format_parameters(instance: Instance) -> str:
    assert instance.params is not None
    return format_list(
        [f"{format_symbol(name)} = {format_number(value, 5)}" for name, value in instance.params.items()]
    )


def _build_estimate_answer(instance: Instance, results_by_id: dict[str, Result]) -> Answer:
    assert instance.fit is not None
    evidence_ids = [_ESTIMATE_ID] if _ESTIMATE_ID in results_by_id else []
    if not instance.fit.exists:
        return Answer(
            id="estimate",
            question="Estimate",
            text=estimate.describe_nonexistence(instance),
            tone="bad",
            see=evidence_ids,
        )
    text = estimate.format_estimates(instance, instance.free_parameters[:_MAX_LISTED_PARAMETER_COUNT])
    if unlisted_names := instance.free_parameters[_MAX_LISTED_PARAMETER_COUNT:]:
        text += f"; and {len(unlisted_names)} more below"
    return Answer(id="estimate", question="Estimate", text=f"{text}.", see=evidence_ids)


def _build_interpretation_answer(instance: Instance, source: DataSource, results_by_id: dict[str, Result]) -> Answer:
    figures = results_by_id[_ESTIMATE_ID].figures if _ESTIMATE_ID in results_by_id else {}
    sentences = list(estimate.generate_interpretation(instance, source.positive_label, figures))
    if _get_verdict(results_by_id, _OVERALL_FIT_ID) == "refuted":
        sentences.append("All this would hold only if the model were right.")
    return Answer(id="interpretation", question="What it means", text=" ".join(sentences))


def _build_input_answer(instance: Instance, source: DataSource) -> Answer:
    model = instance.model
    size_texts = [format_count(model.n, "spin"), format_count(model.network.edge_count, "edge")]
    if len(model.formula):
        size_texts.append(format_count(len(model.formula), "clause"))
    if model.covariate_names:
        size_texts.append(format_count(len(model.covariate_names), "covariate"))
    source_text = f", from {format_list(source.file_names)}" if source.file_names else ""
    sentences = [f"{format_list(size_texts)}{source_text}."]
    if instance.fit is not None:
        observations = instance.fit.observations
        row_positive_counts = (observations.spins > 0).sum(axis=1)
        positive_count = int(
            row_positive_counts.sum() if observations.counts is None else row_positive_counts @ observations.counts
        )
        value_summary = f"{positive_count:,} of {observations.size * model.n:,} values are {source.positive_label}."
        sentences.append(
            value_summary if observations.size == 1 else f"In {observations.size:,} samples, {value_summary}"
        )
        if instance.fit.flippable < observations.size * model.n:
            reason = "are missing, or depend on something that is"
            if len(model.formula):
                reason = "are frozen by a clause" + ("" if observations.is_complete else f", or {reason}")
            sentences.append(f"The estimate rests on {instance.fit.flippable:,} of them; the others {reason}.")
        if instance.has_explicit_params:
            sentences.append(f"The simulation is at the given {_format_parameters(instance)}.")
    return Answer(id="input", question="What was read", text=" ".join(sentences))


def _build_fit_answer(instance: Instance, results_by_id: dict[str, Result]) -> Answer:
    build_answer = partial(Answer, id="fit", question="Does the model fit?")
    overall_result = results_by_id.get(_OVERALL_FIT_ID)
    if overall_result is None:
        return build_answer(text="This was not tested in this run.")
    if overall_result.verdict not in ("holds", "inconclusive", "refuted"):
        return build_answer(text=overall_result.summary, see=[_OVERALL_FIT_ID])
    if overall_result.verdict == "refuted":
        return build_answer(text=f"No. {overall_result.summary}", tone="bad", see=[_OVERALL_FIT_ID])
    if _is_fit_refuted_by_simulation(instance, results_by_id):
        return build_answer(text=results_by_id[_SIMULATED_FIT_ID].summary, tone="bad", see=[_SIMULATED_FIT_ID])
    if overall_result.verdict == "inconclusive":
        return build_answer(text=f"Doubtful. {overall_result.summary}", tone="doubtful", see=[_OVERALL_FIT_ID])
    tone: Tone = "doubtful" if overall_result.strength == "empty" else "good"
    return build_answer(text=overall_result.summary, tone=tone, see=[_OVERALL_FIT_ID])


def _is_fit_refuted_by_simulation(instance: Instance, results_by_id: dict[str, Result]) -> bool:
    """Return whether the bootstrap test rejects the model.

    With explicit parameters it may reject only those values, which is no evidence against the estimate.
    """
    return not instance.has_explicit_params and _get_verdict(results_by_id, _SIMULATED_FIT_ID) == "refuted"


def _get_verdict(results_by_id: dict[str, Result], id: str) -> str | None:
    return results_by_id[id].verdict if id in results_by_id else None


_NOT_ASSESSED = _ReliabilityAssessment(
    "neutral", "This was not judged, because not every check was run.", "Run the whole audit."
)


def _assess_reliability(
    instance: Instance, results_by_id: dict[str, Result], command_builder: CommandBuilder
) -> _ReliabilityAssessment:
    """Return the most severe assessment of the estimate, the fit and the coverage."""
    assessments = [
        _assess_estimate(instance, command_builder),
        _assess_fit(instance, results_by_id, command_builder),
        _assess_coverage(instance, results_by_id, command_builder),
    ]
    return min(filter(None, assessments), key=lambda assessment: _TONES_BY_SEVERITY.index(assessment.tone))


def _assess_estimate(instance: Instance, command_builder: CommandBuilder) -> _ReliabilityAssessment | None:
    assert instance.fit is not None
    name = format_symbol(instance.primary_parameter)
    if not instance.fit.exists:
        next_step = (
            "Look at the picture of the spins. If one value is rare, gather more data; if they form a regular "
            "pattern, this model does not describe them."
        )
        if len(instance.free_parameters) > 1:
            next_step += f" A parameter that is known can be fixed with {command_builder.syntax.fix_option}."
        return _ReliabilityAssessment(
            "bad", "No. There is no estimate to trust, and the model cannot be tested.", next_step
        )
    if instance.fit.at_bound:
        explanation = f"No. The estimate of {name} only repeats the bound that was set on it."
        return _ReliabilityAssessment(
            "bad", explanation, "Audit without the bound:", command_builder.format_unbounded_command()
        )
    low, high = instance.intervals[instance.primary_parameter]
    if not math.isfinite(high - low):
        explanation = f"Hardly. The data say so little about {name} that its interval has no end."
        return _ReliabilityAssessment(
            "doubtful", explanation, "Report the interval and not the estimate, or gather more data."
        )
    return None


def _assess_fit(
    instance: Instance, results_by_id: dict[str, Result], command_builder: CommandBuilder
) -> _ReliabilityAssessment | None:
    overall_result = results_by_id.get(_OVERALL_FIT_ID)
    if overall_result is None or overall_result.verdict == "error":
        return _NOT_ASSESSED
    if overall_result.verdict == "refuted":
        return _assess_lack_of_fit(instance, overall_result, command_builder, "bad", "No. The model does not fit")
    if _is_fit_refuted_by_simulation(instance, results_by_id):
        next_step = (
            "No term that was tried explains it. Check the graph, and look at the residuals for what is missing."
        )
        return _ReliabilityAssessment(
            "bad", "No. The data do not look like draws from the model.", next_step, evidence_ids=[_SIMULATED_FIT_ID]
        )
    if overall_result.verdict == "inconclusive":
        return _assess_lack_of_fit(
            instance, overall_result, command_builder, "doubtful", "With caution. The fit is doubtful"
        )
    if overall_result.verdict != "holds" or overall_result.strength == "empty":
        explanation = "Only if you trust the model on other grounds. These data cannot test it."
        next_step = "Report the interval as resting on an untested model, or gather more data."
        return _ReliabilityAssessment("doubtful", explanation, next_step, evidence_ids=[_OVERALL_FIT_ID])
    if _get_verdict(results_by_id, _SIMULATED_FIT_ID) == "refuted":
        explanation = "Probably, but the data contradict the parameters that were given, at which it was simulated."
        return _ReliabilityAssessment(
            "neutral", explanation, "Audit the spins without giving parameters.", evidence_ids=[_SIMULATED_FIT_ID]
        )
    if 2 * overall_result.figures[findings.POWERED_COUNT_FIGURE] < overall_result.figures[findings.TERM_COUNT_FIGURE]:
        explanation = "Probably. No misfit was found, but with so little data most of the tests had no power."
        return _ReliabilityAssessment(
            "neutral", explanation, "Report the estimate with its interval.", evidence_ids=[_OVERALL_FIT_ID]
        )
    return None


def _assess_lack_of_fit(
    instance: Instance, overall_result: Result, command_builder: CommandBuilder, tone: Tone, prefix: str
) -> _ReliabilityAssessment:
    term = next(term for term in TERMS if term.name == overall_result.diagnosis)
    explanation = f"{prefix}: {'perhaps ' if tone == 'doubtful' else ''}{term.alternative}."
    extended_estimate = overall_result.figures[findings.format_extended_label(instance.primary_parameter)]
    if math.isnan(extended_estimate):
        next_step = "A wider model allows for this, though the audit got no estimate from it:"
    else:
        name = format_symbol(instance.primary_parameter)
        explanation += f" Allowing for that gives {name} = {format_number(extended_estimate)}."
        next_step = (
            "Try the wider model:" if tone == "bad" else "See whether your conclusions survive in the wider model:"
        )
    if term in (TREND, LOCAL_PATCH):
        covariates_option = command_builder.syntax.covariates_option
        hint = f"If you have measured what differs from place to place, give it as {covariates_option}"
        next_step = f"{hint}. Otherwise, {next_step[0].lower()}{next_step[1:]}"
    return _ReliabilityAssessment(
        tone, explanation, next_step, overall_result.command, [_OVERALL_FIT_ID, f"audit.fit.{term.name}"]
    )


def _assess_coverage(
    instance: Instance, results_by_id: dict[str, Result], command_builder: CommandBuilder
) -> _ReliabilityAssessment:
    """Assess the simulated coverage. The text assumes that the model fits, since lack of fit takes precedence."""
    mode = get_estimation_mode(instance)
    coverage_id = f"audit.coverage[{mode}]"
    if coverage_id not in results_by_id:
        return _NOT_ASSESSED
    coverage_result = results_by_id[coverage_id]
    fit_text = "" if instance.fit is None else "No misfit was found. "
    deep_option = command_builder.syntax.deep_profile_option
    next_step = f"Report the estimate with its interval. A run with {deep_option} can simulate more."
    if coverage.MIN_COVERAGE_FIGURE not in coverage_result.figures:
        explanation = f"Probably. {fit_text}The interval rests on theory alone, as it could not be tried in simulation."
        if instance.fit is None:
            explanation = f"Unknown. {coverage_result.summary}"
        return _ReliabilityAssessment("neutral", explanation, next_step, evidence_ids=[coverage_id])
    min_coverage = f"{math.floor(100 * coverage_result.figures[coverage.MIN_COVERAGE_FIGURE])}%"
    if coverage_result.verdict == "refuted":
        explanation = f"No. In simulation its 95% intervals held the truth as rarely as {min_coverage} of the time."
        return _ReliabilityAssessment(
            "bad", explanation, "Treat the interval as too narrow, and gather more data.", evidence_ids=[coverage_id]
        )
    if assessment := _assess_point_estimate(results_by_id, mode):
        return assessment
    prefix = f"{fit_text}In simulation, 95% intervals held the truth at least {min_coverage} of the time"
    if coverage_result.verdict == "inconclusive":
        return _ReliabilityAssessment(
            "neutral", f"Probably. {prefix}, but that is not yet sure.", next_step, evidence_ids=[coverage_id]
        )
    return _ReliabilityAssessment(
        "good", f"Yes. {prefix}.", "Report the estimate with its interval.", evidence_ids=[coverage_id]
    )


def _assess_point_estimate(results_by_id: dict[str, Result], mode: EstimationMode) -> _ReliabilityAssessment | None:
    existence_id, error_id = f"audit.existence[{mode}]", f"audit.error[{mode}]"
    next_step = "Report the interval, or gather more data."
    if _get_verdict(results_by_id, existence_id) == "refuted":
        nonexistence_rate = 1 - results_by_id[existence_id].figures[simulation_checks.EXISTENCE_FIGURE]
        explanation = (
            f"Not as a single number: {nonexistence_rate:.0%} of simulated data sets had no estimate. Use the interval."
        )
        return _ReliabilityAssessment("doubtful", explanation, next_step, evidence_ids=[existence_id])
    if _get_verdict(results_by_id, error_id) == "refuted":
        explanation = "Not as a single number: in simulation the estimate is biased. The interval allows for that."
        return _ReliabilityAssessment("doubtful", explanation, next_step, evidence_ids=[error_id])
    return None

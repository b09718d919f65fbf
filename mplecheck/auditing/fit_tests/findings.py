"""The goodness-of-fit findings: one for each term, one for the graph terms, and one for all terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mplecheck.auditing import plot_data
from mplecheck.auditing.fit_tests import candidate_terms
from mplecheck.auditing.fit_tests.candidate_terms import TermNotApplicable
from mplecheck.auditing.fit_tests.score_tests import (
    MAX_DETECTABLE_ODDS_RATIO,
    REJECTION_LEVEL,
    WARNING_LEVEL,
    TermTest,
    TermTester,
)
from mplecheck.auditing.fit_tests.terms import COUPLINGS, DIRECTION, FIELDS, FIXED, TERMS, extend_model
from mplecheck.auditing.formatting import build_skipped_finding, capitalize_first, format_number, format_symbol
from mplecheck.auditing.instance import Instance, get_estimates
from mplecheck.auditing.summary.commands import CommandBuilder, Subcommand
from mplecheck.checks import CheckOutcome
from mplecheck.checks.records import Verdict
from mplecheck.errors import InputError
from mplecheck.formatting import format_count, format_list, format_p_value
lazy from mplecheck.learning import learn

OVERALL_TEST = "overall"
CONDITIONAL_TEST = "conditional"
_P_VALUE_FIGURE = "p-value"
TERM_COUNT_FIGURE = "terms tried"
POWERED_COUNT_FIGURE = "terms with power"
_MAX_REFIT_SIZE = 30_000_000
"""The limit on scored spins × parameters for an extended model with a parameter for each spin."""


def format_extended_label(name: str) -> str:
    """Return the label of the figure that holds the estimate of `name` in the extended model."""
    return f"{name} with the term added"


@dataclass(frozen=True)
class _TermEvaluation:
    """The test of one term, and the fit of the model extended by that term."""

    term_test: TermTest
    estimates: dict[str, float]
    """The estimates of the extended model. Empty if its MPLE does not exist or it exceeds `_MAX_REFIT_SIZE`."""
    effect_summary: str
    """A sentence on how adding the term changes the estimate."""


def build_findings(instance: Instance, command_builder: CommandBuilder) -> dict[str, CheckOutcome]:
    """Return the findings by id suffix. They are computed together, because each is adjusted for the test count."""
    assert instance.fit is not None
    # At a bound the model's score is nonzero, which the tests would report as lack of fit.
    fit = instance.refit_model(instance.model) if instance.fit.at_bound else instance.fit
    if not fit.exists:
        names = [OVERALL_TEST, CONDITIONAL_TEST, *(term.name for term in TERMS)]
        return dict.fromkeys(names, build_skipped_finding("without the bound there is no estimate"))
    tester = TermTester(fit, instance.coordinates)
    findings_by_name, evaluations = {}, []
    for term in TERMS:
        try:
            evaluations.append(_evaluate_term(instance, tester, tester.test_term(term)))
        except TermNotApplicable as reason:
            findings_by_name[term.name] = build_skipped_finding(str(reason))
    evaluations.sort(key=lambda evaluation: evaluation.term_test.sort_key)
    for evaluation in evaluations:
        findings_by_name[evaluation.term_test.term.name] = _build_term_finding(
            instance, evaluation, len(evaluations), command_builder
        )
    graph_evaluations = [evaluation for evaluation in evaluations if evaluation.term_test.term.is_graph_term]
    findings_by_name[CONDITIONAL_TEST] = _build_combined_finding(
        instance, graph_evaluations, len(evaluations), command_builder
    )
    plot_fields = {
        "maps": [plot_data.build_residual_map(instance, tester.regression)],
        "series": list(plot_data.generate_calibration_series(tester.regression)),
    }
    findings_by_name[OVERALL_TEST] = _build_combined_finding(
        instance, evaluations, len(evaluations), command_builder
    ).model_copy(update=plot_fields)
    return findings_by_name


def _evaluate_term(instance: Instance, tester: TermTester, test: TermTest) -> _TermEvaluation:
    try:
        extended_estimates = _fit_extended_model(instance, tester, test)
    except (TermNotApplicable, InputError) as reason:
        return _TermEvaluation(test, {}, f"The wider model was not fitted: {reason}.")
    name = instance.primary_parameter
    base_estimate = format_number(tester.fit.values[tester.fit.names.index(name)])
    extended_estimate = format_number(extended_estimates[name])
    summary = f"Allowing for it takes {format_symbol(name)} from {base_estimate} to {extended_estimate}"
    if test.term is COUPLINGS:
        summary += " on average"
    if test.term is DIRECTION and "direction" in extended_estimates and len(instance.model.terms) == 1:
        beta = extended_estimates[instance.model.parameters[0]]
        anisotropy = extended_estimates["direction"]
        summary += f": {format_number(beta + anisotropy)} along x and {format_number(beta - anisotropy)} along y"
    return _TermEvaluation(test, extended_estimates, f"{summary}.")


def _fit_extended_model(instance: Instance, tester: TermTester, test: TermTest) -> dict[str, float]:
    model, added_terms = instance.model, test.added_terms
    if test.term in (FIELDS, COUPLINGS) and tester.fit.scored.size * model.n > _MAX_REFIT_SIZE:
        raise TermNotApplicable("it would take too long")
    if test.term is COUPLINGS:
        return {instance.primary_parameter: _estimate_mean_coupling(instance)}
    if test.term is FIXED:
        fit = instance.refit_model(model, fixed={})
    else:
        added_terms = added_terms or candidate_terms.build_spin_field_terms(model, instance.coordinates).drop_collinear(
            model
        )
        fit = instance.refit_model(extend_model(model, added_terms, instance.coordinates))
    estimates = get_estimates(fit)
    if estimates is None:
        raise TermNotApplicable("it has no estimate")
    return estimates


def _estimate_mean_coupling(instance: Instance) -> float:
    """Return the least-squares β for the couplings that `learn` estimates on each edge."""
    model = instance.model
    assert instance.fit is not None
    if not instance.has_two_parameters or instance.fixed:
        raise TermNotApplicable("learn takes no covariates, further matrices or fixed values")
    learned_fit = learn(instance.fit.observations, graph=model)
    if not learned_fit.exists:
        raise TermNotApplicable("it has no estimate")
    J = model.couplings
    return float((learned_fit.model.couplings * J).sum() / (J * J).sum())


def _format_command(instance: Instance, test: TermTest, subcommand: Subcommand, command_builder: CommandBuilder) -> str:
    if test.term is FIXED:
        return command_builder.format_unfixed_command(subcommand)
    if test.term is COUPLINGS or (test.term is FIELDS and instance.model.n > candidate_terms.MAX_SPIN_FIELD_COUNT):
        return command_builder.format_learn_command()
    return command_builder.format_extended_command(subcommand, test.name)


def _compute_verdict(p_value: float) -> Verdict:
    if p_value < REJECTION_LEVEL:
        return "refuted"
    return "inconclusive" if p_value < WARNING_LEVEL else "holds"


def _describe_alternative(instance: Instance, test: TermTest) -> str:
    if test.patch is None:
        return test.term.alternative
    return f"{test.patch.describe_region(instance.coordinates)} lean differently from the rest"


def _describe_detectable_effect(test: TermTest, test_count: int) -> str:
    effect = test.term.effect_template.format(format_number(test.compute_min_detectable_effect(test_count), 2))
    if test.patch is None or test.added_terms is None:
        return effect
    [patch_indicator] = test.added_terms.covariates.values()
    return f"{effect} of {format_count(int(patch_indicator.sum()), 'spin')}"


def _build_term_finding(
    instance: Instance, evaluation: _TermEvaluation, test_count: int, command_builder: CommandBuilder
) -> CheckOutcome:
    test = evaluation.term_test
    p_value = test.compute_adjusted_p_value(test_count)
    verdict = _compute_verdict(p_value)
    strength_fields: dict[str, Any] = {}
    if verdict != "holds":
        qualifier = "there are signs that " if verdict == "inconclusive" else ""
        summary = capitalize_first(f"{qualifier}{_describe_alternative(instance, test)} ({format_p_value(p_value)}).")
    elif test.has_power(test_count):
        effect = _describe_detectable_effect(test, test_count)
        summary = f"Nothing was found ({format_p_value(p_value)}). The test could have seen {effect}."
    else:
        effect = _describe_detectable_effect(test, test_count)
        summary = f"This test had no power ({format_p_value(p_value)}): the least it could see is {effect}."
        strength_fields = {"strength": "empty", "strength_detail": _NO_POWER_DETAIL}
    figures = {
        _P_VALUE_FIGURE: p_value,
        "p-value of this term alone": test.p_value,
        "score statistic": test.statistic,
        "degrees of freedom": test.degrees_of_freedom,
        "effect that would have shown": test.compute_min_detectable_effect(test_count),
        format_extended_label(instance.primary_parameter): evaluation.estimates.get(
            instance.primary_parameter, math.nan
        ),
    }
    if test.patch is not None:
        figures["patches scanned"] = test.candidate_count
    if test.added_terms is not None:
        figures |= {name: evaluation.estimates[name] for name in test.added_terms.names if name in evaluation.estimates}
    return CheckOutcome(
        verdict=verdict,
        evidence="statistical",
        summary=f"{summary} {evaluation.effect_summary}",
        figures=figures,
        command=_format_command(instance, test, "fit", command_builder),
        **strength_fields,
    )


_NO_POWER_DETAIL = (
    f"An effect that multiplies the odds of a typical spin by {MAX_DETECTABLE_ODDS_RATIO:g} could have been missed."
)


def _build_combined_finding(
    instance: Instance, evaluations: Sequence[_TermEvaluation], test_count: int, command_builder: CommandBuilder
) -> CheckOutcome:
    """Combine `evaluations`, which must be sorted by ascending p-value."""
    if not evaluations:
        return build_skipped_finding("there is no term to try")
    min_p_evaluation = evaluations[0]
    p_value = min_p_evaluation.term_test.compute_adjusted_p_value(test_count)
    verdict = _compute_verdict(p_value)
    powered_tests = [evaluation.term_test for evaluation in evaluations if evaluation.term_test.has_power(test_count)]
    figures = {_P_VALUE_FIGURE: p_value, TERM_COUNT_FIGURE: len(evaluations), POWERED_COUNT_FIGURE: len(powered_tests)}
    if verdict == "holds":
        strength_fields: dict[str, Any] = (
            {} if powered_tests else {"strength": "empty", "strength_detail": _NO_POWER_DETAIL}
        )
        summary = _summarize_nonsignificant_tests(evaluations, powered_tests, test_count)
        return CheckOutcome(
            verdict=verdict, evidence="statistical", summary=summary, figures=figures, **strength_fields
        )
    qualifier = "there are signs that " if verdict == "inconclusive" else ""
    alternative = _describe_alternative(instance, min_p_evaluation.term_test)
    sentences = [
        capitalize_first(f"{qualifier}{alternative} ({format_p_value(p_value)})."),
        min_p_evaluation.effect_summary,
    ]
    other_significant_tests = [
        evaluation.term_test
        for evaluation in evaluations[1:]
        if evaluation.term_test.compute_adjusted_p_value(test_count) < WARNING_LEVEL
    ]
    if other_significant_tests:
        test_texts = [
            f"{test.term.name} ({format_p_value(test.compute_adjusted_p_value(test_count))})"
            for test in other_significant_tests
        ]
        sentences.append(f"The same cause, or another, shows in the tests of {format_list(test_texts)}.")
    figures[format_extended_label(instance.primary_parameter)] = min_p_evaluation.estimates.get(
        instance.primary_parameter, math.nan
    )
    return CheckOutcome(
        verdict=verdict,
        evidence="statistical",
        summary=" ".join(sentences),
        figures=figures,
        diagnosis=min_p_evaluation.term_test.term.name,
        command=_format_command(instance, min_p_evaluation.term_test, "audit", command_builder),
    )


def _summarize_nonsignificant_tests(
    evaluations: Sequence[_TermEvaluation], powered_tests: Sequence[TermTest], test_count: int
) -> str:
    p_value_text = format_p_value(evaluations[0].term_test.compute_adjusted_p_value(test_count))
    count_text = format_count(len(evaluations), "test")
    if not powered_tests:
        return f"The data say too little to test it: {count_text} had no power ({p_value_text})."
    example_test = min(powered_tests, key=lambda test: TERMS.index(test.term))
    sentences = [
        f"No misfit was found in {count_text} ({p_value_text}).",
        f"They could have seen, for example, {_describe_detectable_effect(example_test, test_count)}.",
    ]
    if underpowered_names := [
        evaluation.term_test.term.name for evaluation in evaluations if not evaluation.term_test.has_power(test_count)
    ]:
        sentences.append(f"There was no power for {format_list(sorted(underpowered_names))}.")
    return " ".join(sentences)

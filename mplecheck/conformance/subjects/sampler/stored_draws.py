"""The sampler checks that apply to one model and a file of draws."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from arviz_stats.base import array_stats

from mplecheck import estimation
from mplecheck.checks import (
    Answer,
    ApproximateEvidence,
    Batch,
    Check,
    CheckMetadata,
    CheckOutcome,
    Overview,
    Result,
    Settings,
    VerdictEvidence,
    build_statistical_verdict,
)
from mplecheck.conformance.evidence import CheckEvidence, build_outcome
from mplecheck.conformance.failures.grouping import group_faults
from mplecheck.conformance.failures.reporting import Diagnosis, build_failure_report
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.sampler.adapter import SamplerOutput
from mplecheck.conformance.subjects.sampler.conditional_tests import compare_conditionals
from mplecheck.conformance.subjects.sampler.distribution_tests import (
    ComparisonCriteria,
    compare_with_exact_draws,
    compare_with_pmf,
)
from mplecheck.conformance.subjects.sampler.distributions import MAX_ENUMERATED_SPIN_COUNT, compute_pmf
from mplecheck.conformance.subjects.sampler.fault_fitting import find_unique_common_fault
from mplecheck.conformance.subjects.sampler.hypothesis_results import HypothesisTestResult
from mplecheck.conformance.subjects.sampler.observations import Observation
from mplecheck.conformance.subjects.sampler.serial_tests import (
    CORRELATED_ROWS,
    diagnose_sorting,
    run_serial_dependence_test,
)
from mplecheck.exact import check_law
from mplecheck.model import Array, Model, satisfies_formula
from mplecheck.sampling import build_exact_sampler
from mplecheck.stats.hypothesis_tests import compute_chernoff_multiplier, compute_detectable_effect, detectable_shift

_MIN_SAMPLE_SIZE = 200
_MAX_TRACED_SPIN_COUNT = 50
_MIN_CHAIN_LENGTH = 8
_AUTOCORRELATION_TIMES_PER_ROW = 5
_CONFIDENCE_LEVEL = 0.95
_BETA_LABEL, _FIELD_LABEL, _SITE_FIELDS_LABEL = "effective β", "effective h", "the fields are given"
_SITE_FIELDS_TERM = "given fields"
_CORRELATED_ROWS = replace(
    CORRELATED_ROWS, message="consecutive rows are correlated; if they are one chain, pass --chain"
)


@dataclass(frozen=True)
class _StoredDraws:
    probe: Probe
    spins: Array
    is_chain: bool
    alpha: float

    @cached_property
    def observation(self) -> Observation:
        """The rows that are treated as independent."""
        rows = _thin_chain(self.probe, self.spins) if self.is_chain else self.spins
        return Observation(self.probe.replace(row_count=len(rows)), SamplerOutput(rows[:, None]))

    @cached_property
    def violating_indices(self) -> Array:
        return np.flatnonzero(~satisfies_formula(self.probe.model, self.spins))

    @cached_property
    def dependence_result(self) -> HypothesisTestResult:
        return run_serial_dependence_test(SamplerOutput(self.spins))

    @property
    def is_dependent(self) -> bool:
        return not self.is_chain and self.dependence_result.p_value < self.alpha

    def check_formula(self, _: np.random.Generator) -> Iterator[CheckEvidence]:
        if len(indices := self.violating_indices):
            summary = f"{len(indices):,} of {len(self.spins):,} draws violate the formula"
            yield VerdictEvidence("refuted", f"{summary}; the first is row {indices[0] + 1}.")
        else:
            yield VerdictEvidence("holds", f"All {len(self.spins):,} draws satisfy the formula.")

    def check_independence(self, _: np.random.Generator) -> Iterator[CheckEvidence]:
        yield {"sample size": len(self.spins), "p-value": self.dependence_result.p_value}
        if self.is_dependent:
            diagnosis = Diagnosis(diagnose_sorting(SamplerOutput(self.spins), self.probe) or _CORRELATED_ROWS)
            summary = _format_sentence(self.dependence_result)
            yield from build_failure_report(None, summary, diagnosis, evidence="statistical")
        else:
            summary = "A row is no closer to those that follow it than to a distant one."
            yield _build_pass_verdict(len(self.spins), summary)

    def check_joint_law(self, rng: np.random.Generator) -> Iterator[CheckEvidence]:
        observation, law = self.observation, self.probe.law
        if len(self.violating_indices):
            yield from self._report_failure("Some draws violate the formula.")
            return
        if self.is_dependent:
            yield build_statistical_verdict("inconclusive", "The rows are not independent, which this test needs.")
            return
        effective_size = observation.replicate_count
        if law.n <= MAX_ENUMERATED_SPIN_COUNT:
            result, method = compare_with_pmf(observation, compute_pmf(law)), "enumeration"
        elif sampler := build_exact_sampler(law, rng=rng):
            result, method = compare_with_exact_draws(observation, sampler.draw, 0.0, rng), sampler.method
            effective_size = effective_size // 2 + 1
        else:
            summary = "No exact sampler reaches this model, so only the conditional laws are tested."
            yield VerdictEvidence("inconclusive", summary)
            return
        power = f"A probability error of {detectable_shift(effective_size, self.alpha / law.n):.2g} was detectable."
        yield from self._report_result(result, f"{observation} fit the exact law, from {method}. {power}")
        yield from self._describe_thinning()

    def check_conditionals(self, rng: np.random.Generator) -> Iterator[CheckEvidence]:
        if len(self.violating_indices) or self.is_dependent:
            yield VerdictEvidence("inconclusive", "This test needs independent rows that satisfy the formula.")
            return
        result = compare_conditionals(self.observation, self.probe.law, rng)
        yield from self._report_result(result, f"Each spin of {self.observation} has the right law given the others.")
        fit = _fit_effective_parameters(self.probe, self.observation.independent_rows.values)
        if fit.exists:
            yield from _describe_fit(fit, self.alpha)
        yield from self._describe_thinning()

    def _report_result(self, result: HypothesisTestResult, pass_summary: str) -> Iterator[CheckEvidence]:
        yield {"sample size": self.observation.replicate_count, "p-value": result.p_value}
        if result.p_value < self.alpha:
            yield from self._report_failure(_format_sentence(result))
        else:
            yield _build_pass_verdict(self.observation.replicate_count, pass_summary)

    def _report_failure(self, summary: str) -> Sequence[CheckEvidence]:
        cause = find_unique_common_fault([self.observation], ComparisonCriteria())
        return build_failure_report(None, summary, Diagnosis(cause), evidence="statistical")

    def _describe_thinning(self) -> Iterator[CheckEvidence]:
        if self.is_chain:
            yield ApproximateEvidence()
            row_counts = f"{len(self.spins):,} rows was thinned to {self.observation.replicate_count:,}"
            yield f"The chain of {row_counts}, which are taken to be independent."


def _thin_chain(probe: Probe, spins: Array) -> Array:
    """Discard the first tenth of `spins`, and thin the rest by a multiple of the longest autocorrelation time."""
    rows = spins[len(spins) // 10 :]
    statistics = SamplerOutput(rows).compute_statistics(probe)
    traces = np.vstack([statistics.T, rows.T[:_MAX_TRACED_SPIN_COUNT]]).astype(float)
    traces = traces[np.ptp(traces, axis=1) > 1e-9 * np.abs(traces).max(axis=1)]
    if len(rows) < _MIN_CHAIN_LENGTH or not len(traces):
        return rows[:1]
    effective_size = array_stats.ess(traces[:, None, :], method="mean").min()
    return rows[:: math.ceil(_AUTOCORRELATION_TIMES_PER_ROW * len(rows) / effective_size)]


def _build_pass_verdict(sample_size: int, summary: str) -> VerdictEvidence:
    """Return "holds" with `summary`, or "inconclusive" if `sample_size` is too small."""
    if sample_size < _MIN_SAMPLE_SIZE:
        summary = f"{sample_size} independent draws are too few to pass; give at least {_MIN_SAMPLE_SIZE}."
        return build_statistical_verdict("inconclusive", summary)
    return build_statistical_verdict("holds", summary)


def _format_sentence(result: HypothesisTestResult) -> str:
    text = str(result)
    return f"{text[0].upper()}{text[1:]}."


def _fit_effective_parameters(probe: Probe, spins: Array) -> estimation.Fit:
    """Return the MPLE of β and h. Fields that differ between spins are fixed, and h is then their common offset."""
    if not np.ptp(probe.fields):
        return estimation.fit(probe.model, spins)
    model = probe.model.with_extra_terms(covariates={_SITE_FIELDS_TERM: probe.fields})
    return estimation.fit(model, spins, fixed={_SITE_FIELDS_TERM: 1.0})


def _describe_fit(fit: estimation.Fit, alpha: float) -> Iterator[CheckEvidence]:
    intervals = fit.interval(_CONFIDENCE_LEVEL)
    for label, estimate, (low, high) in ((_BETA_LABEL, fit.beta, intervals.beta), (_FIELD_LABEL, fit.h, intervals.h)):
        yield {label: estimate, f"{label}, low": low, f"{label}, high": high}
    yield {_SITE_FIELDS_LABEL: float(_SITE_FIELDS_TERM in fit.fixed)}
    multiplier = compute_chernoff_multiplier(alpha)
    beta_error, field_error = (compute_detectable_effect(multiplier, error) for error in (fit.se_beta, fit.se_h))
    yield f"The minimum detectable error is about {beta_error:.2g} in β or {field_error:.2g} in h."


def _build_probe(model: Model, beta: Any, h: Any) -> Probe:
    """Return the probe of the law. If `model` has several terms, its β is a common factor on all couplings."""
    law = check_law(model.law(beta, h))
    fields = law.fields if np.ptp(law.fields) else float(law.fields[0])
    if len(model.terms) == 1:
        scalar_beta = beta[model.parameters[0]] if hasattr(beta, "items") else beta
        return Probe(Model(model.couplings, model.formula), float(scalar_beta), fields)
    return Probe(Model(law.couplings, model.formula), 1.0, fields)


def _build_check(
    texts: tuple[str, str, str],
    compute_evidence: Callable[[np.random.Generator], Iterator[CheckEvidence]],
    alpha: float,
    skip_reason: str | None = None,
) -> Check:
    name, title, statement = texts
    metadata = CheckMetadata(id=f"sampler.{name}", title=title, statement=statement)
    if skip_reason:
        return Check.from_skip_reason(metadata, skip_reason)
    batch = Batch(metadata.id, lambda rng: build_outcome(compute_evidence(rng), alpha))
    return Check(metadata, [batch], lambda outputs: CheckOutcome.model_validate(outputs[0]), is_statistical=alpha > 0)


def build_stored_draw_checks(
    model: Model, spins: Array, beta: Any, h: Any, is_chain: bool, settings: Settings
) -> Iterator[Check]:
    alpha = settings.alpha
    draws = _StoredDraws(_build_probe(model, beta, h), model.to_spin_array(spins), is_chain, alpha)
    texts = "truncation.satisfied", "The formula", "Every draw satisfies the formula."
    yield _build_check(texts, draws.check_formula, 0.0, None if len(model.formula) else "there is no formula")
    texts = "contract.independence", "Independent rows", "The rows are independent."
    yield _build_check(texts, draws.check_independence, alpha, "the rows are one chain" if is_chain else None)
    texts = "law.exact", "The exact law", "The draws have the model's law."
    yield _build_check(texts, draws.check_joint_law, alpha)
    texts = "law.conditionals", "Each spin given the others", "Given the other spins, each spin has the model's law."
    yield _build_check(texts, draws.check_conditionals, alpha)


def build_stored_draws_overview(results: Sequence[Result]) -> Overview:
    answers = []
    for result in results:
        if _BETA_LABEL in result.figures:
            beta, h = (_format_interval(result, label) for label in (_BETA_LABEL, _FIELD_LABEL))
            field = f"{h} added to the given fields" if result.figures[_SITE_FIELDS_LABEL] else f"h = {h}"
            text = f"The draws look like β = {beta} and {field}, with {_CONFIDENCE_LEVEL:.0%} intervals."
            answers.append(Answer(id="effective-parameters", question="Effective β and h", text=text, see=[result.id]))
    return Overview(answers=answers, faults=group_faults(results))


def _format_interval(result: Result, label: str) -> str:
    estimate, low, high = (result.figures[key] for key in (label, f"{label}, low", f"{label}, high"))
    return f"{estimate:.4g} ({low:.4g} to {high:.4g})"

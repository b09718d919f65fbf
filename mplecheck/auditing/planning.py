"""Plan the checks of an audit, in report order. Checks that do not apply are listed as skipped."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mplecheck.auditing import metadata
from mplecheck.auditing.fit_tests import findings
from mplecheck.auditing.formatting import build_skipped_finding
from mplecheck.auditing.hypotheses import HYPOTHESES, Hypothesis
from mplecheck.auditing.instance import Instance
from mplecheck.auditing.simulation import coverage, draws, parametric_bootstrap, simulation_checks
from mplecheck.auditing.simulation.draws import (
    ENDPOINTS,
    ESTIMATION_MODES,
    EstimationMode,
    SimulationBudget,
    SimulationPoint,
    SimulationResult,
)
from mplecheck.auditing.summary import estimate
from mplecheck.auditing.summary.commands import CommandBuilder
from mplecheck.checks import Batch, Check, CheckMetadata, CheckOutcome, Evidence, Settings, compute_verdict

EvidenceFunction = Callable[[Instance, SimulationResult, float], Iterable[Evidence]]

_NO_SPINS_REASON = "no spins were given"
_NO_ESTIMATE_REASON = "there is no estimate"
_EXTENDED_MODEL_REASON = "the papers state it for one coupling matrix and one uniform field"
_OVER_BUDGET_REASON = "simulating this would take too long for this profile"
_NO_FREE_PARAMETER_REASON = "no parameter would be left to estimate"


def generate_audit_checks(instance: Instance, command_builder: CommandBuilder, settings: Settings) -> Iterator[Check]:
    planner = _AuditPlanner(instance, SimulationBudget.from_settings(settings), settings.alpha)
    yield planner.plan_estimate()
    yield from planner.plan_fit_tests(command_builder)
    yield planner.plan_bootstrap_test()
    yield planner.plan_simulation_check(metadata.ENGINE, simulation_checks.assess_sampler)
    for mode in ESTIMATION_MODES:
        yield planner.plan_simulation_check(
            metadata.build_existence_metadata(mode), partial(simulation_checks.assess_existence, mode), mode=mode
        )
        yield planner.plan_simulation_check(
            metadata.build_error_metadata(mode), partial(simulation_checks.assess_error, mode), mode=mode
        )
        yield planner.plan_coverage(mode)
    yield planner.plan_fatness()
    yield planner.plan_simulation_check(
        metadata.SCORE_VARIANCE, simulation_checks.assess_score_variance, needs_two_parameters=True
    )
    yield from map(planner.plan_hypothesis, HYPOTHESES)
    yield planner.plan_free_energy_gap()
    yield planner.plan_simulation_check(
        metadata.FIELD_SPREAD, simulation_checks.assess_field_spread, needs_two_parameters=True
    )


@dataclass(frozen=True)
class _AuditPlanner:
    instance: Instance
    budget: SimulationBudget
    alpha: float

    def plan_estimate(self) -> Check:
        if self.instance.fit is None:
            return Check.from_skip_reason(metadata.ESTIMATE, _NO_SPINS_REASON)
        batch = Batch(metadata.ESTIMATE.id, lambda _: estimate.build_finding(self.instance))
        return Check(
            metadata.ESTIMATE,
            [batch],
            lambda batch_outputs: CheckOutcome.model_validate(batch_outputs[0]),
            is_seeded=False,
        )

    def plan_fit_tests(self, command_builder: CommandBuilder) -> Iterator[Check]:
        """Yield the goodness-of-fit checks. They use conventional significance levels, and none of the error budget."""
        batch = Batch("audit terms", lambda _: findings.build_findings(self.instance, command_builder))
        for name, check_metadata in metadata.FIT_TESTS.items():
            if reason := self._get_fit_skip_reason():
                yield Check.from_skip_reason(check_metadata, reason)
            else:
                yield Check(check_metadata, [batch], partial(_select_finding, name), is_seeded=False)

    def plan_bootstrap_test(self) -> Check:
        if reason := self._get_fit_skip_reason() or self._get_draws_skip_reason(self.instance.sample_count):
            return Check.from_skip_reason(metadata.SIMULATED_FIT, reason)
        return Check(metadata.SIMULATED_FIT, [self._build_batch("centre")], self._reduce_bootstrap_test)

    def _reduce_bootstrap_test(self, batch_outputs: list[Any]) -> CheckOutcome:
        simulation = SimulationResult.from_data(batch_outputs[0])
        if not simulation.replicates:
            return _build_no_draws_finding(simulation)
        finding = parametric_bootstrap.build_finding(self.instance, simulation.statistics.discrepancies)
        return finding.model_copy(update={"evidence": "statistical" if simulation.exact else "approximate"})

    def plan_coverage(self, mode: EstimationMode) -> Check:
        check_metadata = metadata.build_coverage_metadata(mode)
        if reason := self._get_replicates_skip_reason(mode):
            return Check.from_skip_reason(check_metadata, reason)
        has_endpoints = not self.instance.has_explicit_params and mode == draws.get_estimation_mode(self.instance)
        batches = [
            self._build_batch("centre"),
            *(self._build_batch(endpoint) for endpoint in ENDPOINTS if has_endpoints),
        ]
        return Check(check_metadata, batches, partial(self._reduce_coverage, mode))

    def _reduce_coverage(self, mode: EstimationMode, batch_outputs: list[Any]) -> CheckOutcome:
        simulations = [
            SimulationResult.from_data(batch_output) for batch_output in batch_outputs if batch_output is not None
        ]
        if mode not in simulations[0].replicates:
            return _build_no_draws_finding(simulations[0])
        return coverage.build_finding(mode, self.instance.primary_parameter, simulations)

    def plan_simulation_check(
        self,
        check_metadata: CheckMetadata,
        compute_evidence: EvidenceFunction,
        *,
        mode: EstimationMode | None = None,
        needs_two_parameters: bool = False,
    ) -> Check:
        """Return a check of single samples or, if `mode` is set, of simulated data sets."""
        reason = self._get_replicates_skip_reason(mode) if mode else self._get_draws_skip_reason(1)
        if needs_two_parameters and not self.instance.has_two_parameters:
            reason = _EXTENDED_MODEL_REASON
        if reason:
            return Check.from_skip_reason(check_metadata, reason)
        return Check(
            check_metadata,
            [self._build_batch("centre")],
            partial(self._reduce_draws, compute_evidence, mode),
            is_statistical=True,
        )

    def _reduce_draws(
        self, compute_evidence: EvidenceFunction, mode: EstimationMode | None, batch_outputs: list[Any]
    ) -> CheckOutcome:
        simulation = SimulationResult.from_data(batch_outputs[0])
        if not simulation.single_sample_count or (mode and mode not in simulation.replicates):
            return _build_no_draws_finding(simulation)
        finding = compute_verdict(compute_evidence(self.instance, simulation, self.alpha), self.alpha)
        return finding.model_copy(update={"evidence": "statistical" if simulation.exact else "approximate"})

    def plan_fatness(self) -> Check:
        instance, check_metadata = self.instance, metadata.FATNESS
        if not len(instance.model.formula):
            evidence = [
                *simulation_checks.assess_fatness(instance, np.ones(1), 1.0),
                "This is exact, as there is no formula.",
            ]
            return Check(check_metadata, [], lambda _: evidence, is_seeded=False)
        if reason := self._get_draws_skip_reason(1):
            return Check.from_skip_reason(check_metadata, reason)
        exact_batch = Batch(
            "audit flippability", partial(simulation_checks.compute_exact_flippability, instance, self.budget)
        )
        return Check(
            check_metadata, [exact_batch, self._build_batch("centre")], self._reduce_fatness, is_statistical=True
        )

    def _reduce_fatness(self, batch_outputs: list[Any]) -> CheckOutcome:
        exact_output, simulation_output = batch_outputs
        if exact_output is None:
            return self._reduce_draws(simulation_checks.assess_simulated_fatness, None, [simulation_output])
        probabilities = np.array(exact_output["flippable"])
        evidence = simulation_checks.assess_fatness(self.instance, probabilities, probabilities.min())
        return compute_verdict([*evidence, f"This is exact, by {exact_output['method']}."])

    def plan_hypothesis(self, hypothesis: Hypothesis) -> Check:
        check_metadata = metadata.build_metadata(
            hypothesis.id, hypothesis.question, hypothesis.statement, hypothesis.relevance
        )
        if hypothesis.needs_parameters and self.instance.params is None:
            return Check.from_skip_reason(check_metadata, _NO_ESTIMATE_REASON)
        if hypothesis.needs_one_matrix and len(self.instance.model.terms) > 1:
            return Check.from_skip_reason(check_metadata, _EXTENDED_MODEL_REASON)
        return Check.from_single_batch(check_metadata, lambda _: hypothesis.evaluate(self.instance), is_seeded=False)

    def plan_free_energy_gap(self) -> Check:
        check_metadata = metadata.FREE_ENERGY_GAP
        if reason := self._get_draws_skip_reason(1) if self.instance.has_two_parameters else _EXTENDED_MODEL_REASON:
            return Check.from_skip_reason(check_metadata, reason)
        return Check.from_single_batch(
            check_metadata, partial(simulation_checks.assess_free_energy_gap, self.instance, self.budget)
        )

    def _build_batch(self, point: SimulationPoint) -> Batch:
        return draws.build_batch(self.instance, self.budget, point)

    def _get_fit_skip_reason(self) -> str:
        if self.instance.fit is None:
            return _NO_SPINS_REASON
        return "" if self.instance.fit.exists else _NO_ESTIMATE_REASON

    def _get_draws_skip_reason(self, row_count: int) -> str:
        if self.instance.params is None:
            return _NO_ESTIMATE_REASON
        return "" if self.budget.count_replicates(self.instance, row_count) else _OVER_BUDGET_REASON

    def _get_replicates_skip_reason(self, mode: EstimationMode) -> str:
        if len(draws.list_fixed_parameters(self.instance, mode)) == len(self.instance.model.parameters):
            return _NO_FREE_PARAMETER_REASON
        return self._get_draws_skip_reason(self.instance.sample_count)


def _select_finding(name: str, batch_outputs: list[Any]) -> CheckOutcome:
    return CheckOutcome.model_validate(batch_outputs[0][name])


def _build_no_draws_finding(simulation: SimulationResult) -> CheckOutcome:
    if not simulation.failure_reason:
        return build_skipped_finding(_OVER_BUDGET_REASON)
    summary = f"No answer. The chains were not shown to mix: {simulation.failure_reason}."
    return CheckOutcome(verdict="inconclusive", evidence="approximate", summary=summary)

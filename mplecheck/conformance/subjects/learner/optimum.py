"""The check ``learner.optimum.value``: the estimate is the exact optimum of the declared objective."""

import math
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from mplecheck.checks import VerdictEvidence
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.property import EvaluationStatus
from mplecheck.conformance.subjects.learner.adapter import ADAPTER
from mplecheck.conformance.subjects.learner.comparison import (
    ExpectedOutput,
    LearnerEvaluation,
    compute_error_ratio,
    evaluate_output,
)
from mplecheck.conformance.subjects.learner.objectives import (
    MAX_LIKELIHOOD_SPIN_COUNT,
    OBJECTIVE_DESCRIPTIONS,
    WeightedSample,
    compute_optimum,
)
from mplecheck.conformance.subjects.learner.property import EstimateProperty
from mplecheck.conformance.subjects.learner.samples import generate_laws, solve_probe

# Above this variance the objective is so flat that a gradient-based stopping rule may end far from the optimum.
_MAX_VARIANCE = 40.0
# Errors below this many tolerances suggest early stopping.
_MAX_EARLY_STOPPING_RATIO = 10
_SORTING_PROBABILITY, _SYMMETRIZING_PROBABILITY = 0.2, 0.1


class OptimumProperty(EstimateProperty):
    max_shrink_attempt_count = 80
    mutation_count = 24
    empty_reason = "the declaration rules out every such sample"

    def __init__(self, context: CallContext, generators: Sequence[InputGenerator]) -> None:
        super().__init__(context)
        assert self.declaration.objective is not None
        self._objective, self._generators = self.declaration.objective, generators
        self._expected_outputs: dict[Probe, ExpectedOutput | None] = {}

    def generate_probes(self) -> Sequence[Probe]:
        probes = [
            probe
            for generator in self._generators
            for probe in generate_laws(self.context, generator.space, generator.probe_count, self._draw_data)
        ]
        return probes[: self.context.get_available_calls(len(probes))]

    def _draw_data(self, probe: Probe, rng: np.random.Generator) -> Probe | None:
        """Attach independent rows. Some samples are symmetrized to zero means, and some are sorted."""
        if (law := solve_probe(probe)) is None:
            return None
        spins = law.draw(probe.row_count, rng)
        if rng.random() < _SYMMETRIZING_PROBABILITY and not len(probe.model.formula):
            spins = np.vstack([spins, -spins])
        probe = probe.replace(spins=spins[np.lexsort(spins.T)] if rng.random() < _SORTING_PROBABILITY else spins)
        return probe if self._get_expected_output(probe) else None

    def _get_expected_output(self, probe: Probe) -> ExpectedOutput | None:
        if probe not in self._expected_outputs:
            self._expected_outputs[probe] = self._compute_expected_output(probe)
        return self._expected_outputs[probe]

    def _compute_expected_output(self, probe: Probe) -> ExpectedOutput | None:
        if probe.n < 2 or (self._objective == "likelihood" and probe.n > MAX_LIKELIHOOD_SPIN_COUNT):
            return None
        sample = WeightedSample.from_probe(probe, has_fields=not self.declaration.zero_field)
        optimum = compute_optimum(sample, self._objective)
        if optimum is None or (variance := sample.compute_max_variance(optimum)) > _MAX_VARIANCE:
            return None
        # An error in the mean score moves the estimate by that error times the variance.
        tolerance = self.declaration.relative_tolerance * variance * max(1.0, np.abs(optimum.matrix).max())
        return ExpectedOutput(optimum, tolerance)

    def evaluate_probes(self, probes: Sequence[Probe]) -> list[LearnerEvaluation]:
        expected_outputs = {probe: expected for probe in probes if (expected := self._get_expected_output(probe))}
        actual_outputs = self.context.call_probes(ADAPTER, list(expected_outputs))
        return list(map(evaluate_output, expected_outputs, expected_outputs.values(), actual_outputs, strict=True))

    def select_failures(
        self, evaluations: Sequence[LearnerEvaluation]
    ) -> Generator[CheckEvidence, None, Sequence[LearnerEvaluation]]:
        failures = [evaluation for evaluation in evaluations if evaluation.is_failure]
        mismatches = (failure for failure in failures if failure.status is not EvaluationStatus.CRASHED)
        if (max_ratio := max(map(compute_error_ratio, mismatches), default=math.inf)) < _MAX_EARLY_STOPPING_RATIO:
            suggested_tolerance = _MAX_EARLY_STOPPING_RATIO * self.declaration.relative_tolerance
            yield (
                f"Its error was at most {max_ratio:.2g} times the tolerance. If it only stops early, as SciPy's "
                f"optimisers can by default, tighten its stopping rule or declare tolerance={suggested_tolerance:g}."
            )
        return failures

    def describe_power(self, evaluations: Sequence[LearnerEvaluation]) -> Iterator[CheckEvidence]:
        tolerance, sample_count = self.declaration.relative_tolerance, len(evaluations)
        max_error = max(map(compute_error_ratio, evaluations)) * tolerance
        yield {"samples": sample_count, "largest scaled error": max_error, "tolerance": tolerance}
        yield VerdictEvidence(
            "holds",
            f"On {sample_count} samples it reached the optimum of {OBJECTIVE_DESCRIPTIONS[self._objective]}, "
            f"to {max_error:.2g}. The tolerance is {tolerance:g}.",
        )

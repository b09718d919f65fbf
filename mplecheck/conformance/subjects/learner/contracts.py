"""A learner's contract: the form of its output, and no estimate for a sample without an optimum."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mplecheck.checks import VerdictEvidence, build_skip_verdict
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CallError
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import NO_OPTIMUM, Cause
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.property import Evaluation, EvaluationStatus, Property
from mplecheck.conformance.subjects.learner import samples
from mplecheck.conformance.subjects.learner.adapter import ADAPTER, TRIANGULAR_COUPLINGS, LearnerOutput
from mplecheck.conformance.subjects.learner.objectives import (
    Parameters,
    WeightedSample,
    compute_optimum,
    has_nodewise_optimum,
)
from mplecheck.conformance.subjects.learner.property import HIDDEN_ASPECTS
from mplecheck.formatting import format_count
from mplecheck.model import Array

type _Evaluation = Evaluation[None, LearnerOutput]
type _FailureSelection = Generator[CheckEvidence, None, Sequence[_Evaluation] | None]

WELL_CONDITIONED_PROBE_COUNT = 10
_WELL_CONDITIONED_SPACE = samples.DEFAULT_SPACE.replace(
    sizes=range(2, 7),
    graphs=("ring", "path", "complete"),
    strengths=(0.3, -0.4),
    fields=(0.2, -0.2),
    row_counts=(400, 1001),
    formulas=("none", "none", "triples"),
)
_MAX_WELL_CONDITIONED_VARIANCE = 8.0
# Relative to the largest coupling.
_SYMMETRY_TOLERANCE = 1e-6
_NONZERO_DIAGONAL = Cause("output.nonzero-diagonal", "its couplings have a diagonal; set it to zero")
_ASYMMETRIC_COUPLINGS = Cause("output.asymmetric", "its couplings are not symmetric; average the two estimates of each")


def generate_well_conditioned_probes(context: CallContext) -> list[Probe]:
    """Return probes with samples on which any learner has an estimate."""
    probe_count = context.get_available_calls(WELL_CONDITIONED_PROBE_COUNT)
    return samples.generate_laws(context, _WELL_CONDITIONED_SPACE, probe_count, _attach_well_conditioned_sample)


def _attach_well_conditioned_sample(probe: Probe, _: np.random.Generator) -> Probe | None:
    if (law := samples.solve_probe(probe)) is None:
        return None
    variance = samples.build_population(probe, law).compute_max_variance(Parameters.from_law(probe))
    return None if variance > _MAX_WELL_CONDITIONED_VARIANCE else samples.attach_sample(probe, law, probe.row_count)


class _ContractProperty(Property[None, LearnerOutput]):
    reports_coverage = False
    hidden_aspects = HIDDEN_ASPECTS
    max_shrink_attempt_count = 40
    mutation_count = 0


class OutputFormProperty(_ContractProperty):
    def generate_probes(self) -> Sequence[Probe]:
        return sorted(generate_well_conditioned_probes(self.context), key=get_shrink_key)

    def meets_precondition(self, probe: Probe) -> bool:
        return has_nodewise_optimum(probe)

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[_Evaluation]:
        for probe, output in zip(probes, self.context.call_probes(ADAPTER, probes), strict=True):
            if isinstance(output, CallError) and output.violation:
                yield Evaluation.from_call_error(probe, output)
            elif isinstance(output, CallError) or output.raw_couplings is None:  # Other checks report these.
                yield Evaluation(probe, EvaluationStatus.UNDECIDED)
            elif violation := _find_symmetry_violation(output.raw_couplings):
                yield Evaluation(probe, EvaluationStatus.MALFORMED, violation.message, actual=output, cause=violation)
            else:
                yield Evaluation(probe, EvaluationStatus.PASSED)

    def is_same_failure(self, evaluation: _Evaluation) -> bool:
        return evaluation.cause == next(other.cause for other in self.evaluations.values() if other.is_failure)

    def describe_power(self, evaluations: Sequence[_Evaluation]) -> Iterator[CheckEvidence]:
        if passed_count := sum(evaluation.status is EvaluationStatus.PASSED for evaluation in evaluations):
            summary = f"Each of {passed_count} outputs was a symmetric matrix with a zero diagonal, and a vector."
            yield VerdictEvidence("holds", summary)
        else:
            yield build_skip_verdict("it gave no estimate")

    def get_witness_data(self, evaluation: _Evaluation) -> Mapping[str, Any]:
        return {"returned": evaluation.actual.raw_couplings} if evaluation.actual else {}


def _find_symmetry_violation(couplings: Array) -> Cause | None:
    upper, lower = np.triu(couplings, 1), np.tril(couplings, -1)
    tolerance = _SYMMETRY_TOLERANCE * np.abs(upper + lower).max()
    if not (np.abs(np.diag(couplings)) <= tolerance).all():
        return _NONZERO_DIAGONAL
    if np.abs(upper - lower.T).max() <= tolerance:
        return None
    return _ASYMMETRIC_COUPLINGS if upper.any() and lower.any() else TRIANGULAR_COUPLINGS


def _fill_column(index: int, value: int, spins: Array) -> Array:
    spins[:, index] = value
    return spins


def _copy_first_column(sign: int, spins: Array) -> Array:
    spins[:, -1] = sign * spins[:, 0]
    return spins


# The minimum n and the transform of uniform rows, by description. After each transform, every row maximizes some
# quadratic form, so every objective increases without bound along that form.
_COUPLING_SEPARATIONS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "two equal columns": (2, partial(_copy_first_column, 1)),
    "two opposite columns": (2, partial(_copy_first_column, -1)),
    "three spins that are never all equal": (3, lambda spins: spins[np.abs(spins[:, :3].sum(axis=1)) < 3]),
    "fewer rows than spins": (3, lambda spins: spins[: spins.shape[1] - 1]),
}
_FIELD_SEPARATIONS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "a last column that is always +1": (2, partial(_fill_column, -1, 1)),
    "a first column that is always −1": (2, partial(_fill_column, 0, -1)),
    "a spin that is never +1 while another is −1": (2, lambda spins: spins[spins[:, -1] <= spins[:, 0]]),
    "two spins that are never both +1": (2, lambda spins: spins[spins[:, :2].sum(axis=1) < 2]),
}
_SEPARATED_SIZES, _SEPARATED_ROW_COUNT = (2, 3, 5), 300
MAX_SEPARATED_PROBE_COUNT = len(_SEPARATED_SIZES) * (len(_COUPLING_SEPARATIONS) + len(_FIELD_SEPARATIONS))


class NonexistenceProperty(_ContractProperty):
    """A learner that ever refuses a sample without an optimum refuses every such sample."""

    def __init__(self, context: CallContext) -> None:
        super().__init__(context)
        self._descriptions: dict[Probe, str] = {}

    def generate_probes(self) -> Sequence[Probe]:
        separations = _COUPLING_SEPARATIONS | ({} if self.declaration.zero_field else _FIELD_SEPARATIONS)
        for n in _SEPARATED_SIZES:
            for description, (min_n, transform) in separations.items():
                if min_n <= n <= (self.declaration.max_n or n):
                    probe = samples.draw_uniform_probe(n, _SEPARATED_ROW_COUNT, self.context.rng)
                    assert probe.spins is not None
                    self._descriptions[probe.replace(spins=transform(probe.spins))] = description
        return list(self._descriptions)

    def meets_precondition(self, probe: Probe) -> bool:
        assert self.declaration.objective is not None
        sample = WeightedSample.from_probe(probe, has_fields=not self.declaration.zero_field)
        return probe.n > 1 and compute_optimum(sample, self.declaration.objective) is None

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[_Evaluation]:
        for probe, output in zip(probes, self.context.call_probes(ADAPTER, probes), strict=True):
            if isinstance(output, CallError):
                # Malformed output is no estimate either, so it is an error and does not refute the statement.
                suffix = "" if output.violation else ", which refuses_with does not name"
                yield Evaluation(probe, EvaluationStatus.CRASHED, output.message + suffix)
            elif output.parameters:
                message = f"it returned numbers up to {np.abs(output.parameters.matrix).max():.3g}"
                yield Evaluation(probe, EvaluationStatus.WRONG, message, actual=output)
            else:
                yield Evaluation(probe, EvaluationStatus.PASSED, actual=output)

    def select_failures(self, evaluations: Sequence[_Evaluation]) -> _FailureSelection:
        failing = [evaluation.probe for evaluation in evaluations if evaluation.status is EvaluationStatus.WRONG]
        has_refused = any(evaluation.actual and evaluation.actual.is_refusal for evaluation in evaluations)
        if not (has_refused or self.declaration.refuses_with):
            yield build_skip_verdict(
                f"it gave finite numbers on {len(failing)} of {len(evaluations)} samples that have no optimum. "
                "This check applies if it ever returns None there, or declares refuses_with"
            )
            return None
        if failing:
            yield f"It gave an estimate for: {'; '.join(dict.fromkeys(map(self._descriptions.__getitem__, failing)))}."
        return (yield from super().select_failures(evaluations))

    def select_replay_failures(self, evaluations: Sequence[_Evaluation]) -> _FailureSelection:
        return super().select_failures(evaluations)

    def describe_power(self, evaluations: Sequence[_Evaluation]) -> Iterator[CheckEvidence]:
        summary = f"It gave no estimate on each of {len(evaluations)} samples that have no optimum."
        yield VerdictEvidence("holds", summary)

    def diagnose_failure(self, search: FailureSearch) -> Cause:
        return Cause(NO_OPTIMUM.id, "it gives a finite answer where there is no optimum")

    def describe_failure(self, evaluation: _Evaluation) -> str:
        shape = f"{format_count(evaluation.probe.row_count, 'row')} of {evaluation.probe.n} spins"
        return f"With {shape} and no optimum, {evaluation.failure_message}."

"""The checks ``solver.value.*``: log Z and the means are exact on each input space."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mplecheck.checks import CheckMetadata, Settings, VerdictEvidence
from mplecheck.conformance.declaration import SQUARE_GRAPHS, Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.growth import MAX_GROWTH_CALL_COUNT, detect_exponential_growth
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs import coverage
from mplecheck.conformance.inputs.formulas import LOOSE_FORMULAS, TIGHT_FORMULAS
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.graphs import DENSE_GRAPHS
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.inputs.space import HUGE_SIZES, LARGE_SIZES, InputSpace
from mplecheck.conformance.property import EvaluationStatus, Property
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.solver.adapter import ADAPTER, LOG_Z_KEY, MEANS_KEY, SolverOutput
from mplecheck.conformance.subjects.solver.diagnosis import identify_cause
from mplecheck.conformance.subjects.solver.oracle import SolverEvaluation, SolverOracle, serialize_outputs
from mplecheck.exact.ordering import plan_elimination

MAX_ERROR_LABEL, PROBE_COUNT_LABEL = "largest error", "probes"

_DEFAULT_SPACE = InputSpace()
_OCCASIONAL_FORMULAS = ("none",) * 9 + ("triples", "unit", "pairs", "two pins", *TIGHT_FORMULAS)
# Above _MAX_DENSE_SPIN_COUNT, the elimination width is bounded, so that any variable elimination can solve the probe.
_MAX_DENSE_SPIN_COUNT, _MAX_ELIMINATION_WIDTH = 17, 8
# Its transfer matrix has 2⁹ rows.
_MAX_SQUARE_SPIN_COUNT = 81
_RELATIVE_DIAGONAL = 0.5
_REQUIRED_OUTPUTS_KEY = "required_outputs"


class ExactValueProperty(Property[SolverOutput, SolverOutput]):
    unused_axes = (coverage.ROWS, coverage.SEEDS)
    shrinks_before_localizing = True
    empty_reason = "the declaration rules out every such model"

    def __init__(self, context: CallContext, generator: InputGenerator, *, has_growth_guard: bool) -> None:
        super().__init__(context)
        self._generator, self._has_growth_guard = generator, has_growth_guard
        self._oracle = SolverOracle(context)

    def evaluate_generated_probes(self) -> str | None:
        if self._has_growth_guard and (reason := detect_exponential_growth(self.declaration, self._call_on_ring)):
            return reason
        return super().evaluate_generated_probes()

    def _call_on_ring(self, n: int) -> None:
        space = InputSpace(sizes=[n], graphs=["ring", "path"], scales=[1.0], strengths=[0.5], numberings=["natural"])
        probes = InputGenerator(space, 1).generate_probes(self.declaration, self.context.rng)
        list(self.context.execute_probes(ADAPTER, probes))

    def generate_probes(self) -> Sequence[Probe]:
        generator = self._generator.replace(probe_count=self.context.get_available_calls(self._generator.probe_count))
        probes = generator.generate_probes(self.declaration, self.context.rng, self._has_bounded_width)
        return sorted(probes, key=get_shrink_key)

    def _has_bounded_width(self, probe: Probe) -> bool:
        is_exempt = probe.n <= _MAX_DENSE_SPIN_COUNT or self.declaration.graphs in SQUARE_GRAPHS
        return is_exempt or plan_elimination(probe.model).width <= _MAX_ELIMINATION_WIDTH

    def evaluate_probes(self, probes: Sequence[Probe]) -> list[SolverEvaluation]:
        return self._oracle.evaluate_probes(probes)

    def describe_power(self, evaluations: Sequence[SolverEvaluation]) -> Iterator[CheckEvidence]:
        tolerance, probe_count = self.declaration.relative_tolerance, len(evaluations)
        output_pairs = ((evaluation.actual, evaluation.expected) for evaluation in evaluations)
        max_error = max(actual.compute_error(expected) for actual, expected in output_pairs if actual and expected)
        labels = {LOG_Z_KEY: "log Z", MEANS_KEY: "means"}
        output_names = " and ".join(label for key, label in labels.items() if key in self._oracle.required_keys)
        yield {PROBE_COUNT_LABEL: probe_count, MAX_ERROR_LABEL: max_error, "tolerance": tolerance}
        summary = f"On {probe_count} probes, the largest error in its {output_names} was {max_error:.2g}."
        yield VerdictEvidence("holds", f"{summary} The tolerance is {tolerance:g}.")

    def refine_diagnosis(self, search: FailureSearch, diagnosis: Diagnosis) -> Diagnosis:
        cause = identify_cause(self.evaluations, search)
        # A cause also reproduces the correct outputs, so predicates would add nothing to it.
        return Diagnosis(cause) if cause else diagnosis

    def get_witness_data(self, evaluation: SolverEvaluation) -> Mapping[str, Any]:
        if evaluation.status is EvaluationStatus.MALFORMED:
            return {_REQUIRED_OUTPUTS_KEY: sorted(self._oracle.required_keys)}
        return serialize_outputs(evaluation)

    def load_probes(self, witness: dict[str, Any]) -> list[Probe]:
        self._oracle.required_keys.update(witness.get(_REQUIRED_OUTPUTS_KEY, ()))
        return super().load_probes(witness)


def build_value_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    declaration = system.declaration
    generators = _build_generators(system, settings)
    for name, title, input_description in (
        ("small", "It is right on small models", "on models of up to 12 spins"),
        ("extremes", "It is right when very cold or very warm", "at extreme β and h"),
        ("formulas", "It is right under a formula", "under formulas of many kinds"),
        ("dense", "It is right on dense models", "on dense graphs of 13 to 17 spins"),
        ("large", "It is right on large models", "on large models of small width"),
        ("diagonal", "It ignores a diagonal in J", "when J has a diagonal"),
    ):
        statement = f"Its log Z and its means are the exact ones, within its tolerance, {input_description}."
        generator = generators[name]
        has_growth_guard = name == "large" and declaration.max_n is None
        growth_call_count = MAX_GROWTH_CALL_COUNT if has_growth_guard else 0
        yield CheckSpec(
            CheckMetadata(id=f"solver.value.{name}", title=title, statement=statement),
            partial(ExactValueProperty, generator=generator, has_growth_guard=has_growth_guard),
            CostEstimate(generator.probe_count + growth_call_count),
            skip_reason=_get_skip_reason(name, declaration) or generator.space.get_skip_reason(declaration),
            min_call_count=growth_call_count + 1,
            is_required=name == "small",
        )


def _build_generators(system: SystemUnderTest, settings: Settings) -> dict[str, InputGenerator]:
    small_space = InputSpace(representations=system.list_representations("integers", settings.profile))
    extreme_space = InputSpace(
        weights=(*_DEFAULT_SPACE.weights, "decades", "decades"),
        field_patterns=(*_DEFAULT_SPACE.field_patterns, "one pinned", "one pinned"),
        strengths=(0.7, -0.7, 3, -3, 12, -12, 50, -50, 200, -200, 800, -800, 1e4, 1e-3, 1e-9),
        fields=(0, 0, 0.3, -0.3, 0.01, 4, -4, 25, -25, 120, -120, 800, -800),
        formulas=_OCCASIONAL_FORMULAS,
    )
    dense_space = InputSpace(
        sizes=range(13, _MAX_DENSE_SPIN_COUNT + 1), graphs=DENSE_GRAPHS, formulas=("none", "none", "mixed")
    )
    large_sizes = [13, *LARGE_SIZES, 20, 24, 48, 100, *settings.select_by_profile((), HUGE_SIZES, HUGE_SIZES)]
    if system.declaration.graphs in SQUARE_GRAPHS:
        large_sizes = list(range(16, _MAX_SQUARE_SPIN_COUNT + 1))
    large_space = InputSpace(
        sizes=large_sizes, strengths=(*_DEFAULT_SPACE.strengths, 3, -6, 60), formulas=(*_OCCASIONAL_FORMULAS, "wide")
    )
    # Enumeration takes exponential time, so the probe count is proportional to the number of sizes in scope.
    large_size_count = len(large_space.restrict_to_scope(system.declaration).sizes)
    probe_count = settings.select_by_profile(120, 600, 4000)
    return {
        "small": InputGenerator(small_space, probe_count),
        "extremes": InputGenerator(extreme_space, probe_count),
        "formulas": InputGenerator(InputSpace(formulas=[*LOOSE_FORMULAS, *TIGHT_FORMULAS]), probe_count),
        "dense": InputGenerator(dense_space, probe_count // 40),
        "large": InputGenerator(large_space, large_size_count * settings.select_by_profile(2, 5, 20)),
        "diagonal": InputGenerator(_DEFAULT_SPACE, probe_count // 4, _add_diagonal),
    }


def _add_diagonal(probe: Probe, _: np.random.Generator) -> Probe:
    return probe.replace(diagonal=_RELATIVE_DIAGONAL * float(np.abs(probe.model.couplings.data).max(initial=1.0)))


def _get_skip_reason(check_name: str, declaration: Declaration) -> str | None:
    if check_name == "diagonal" and not declaration.ignores_diagonal:
        return "the contract promises a zero diagonal"
    if check_name in ("extremes", "dense") and declaration.uniform_only:
        return "it takes the uniform law only"
    if check_name == "dense" and declaration.graphs in SQUARE_GRAPHS:
        return f"it takes a {declaration.graphs} only"
    return None

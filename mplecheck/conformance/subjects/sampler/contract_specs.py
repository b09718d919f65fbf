"""The checks of output shape, unmodified inputs, extreme row counts and unsatisfiable formulas."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from mplecheck.checks import CheckMetadata, Settings, build_statistical_verdict
from mplecheck.conformance.contracts import (
    UNSATISFIABLE_COST,
    UnsatisfiableFormulaProperty,
    ValidOutputProperty,
    build_unmodified_inputs_spec,
)
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.reporting import Diagnosis
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.fixed_inputs import build_minimal_probe
from mplecheck.conformance.inputs.formulas import SIMPLIFIABLE_FORMULAS
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import NO_CLAUSES_REASON, SMALL_SIZES, InputSpace, draw_seed
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import ADAPTER
from mplecheck.conformance.subjects.sampler.hypothesis_results import FAILURE_P_VALUE, HypothesisTestResult
from mplecheck.conformance.subjects.sampler.law_property import LawProperty
from mplecheck.conformance.subjects.sampler.mixing import reduce_beta_until_coalescence
from mplecheck.conformance.subjects.sampler.observations import (
    CHAIN_REASON,
    Observation,
    SamplingPlan,
    collect_observations,
    count_time_budgets,
)
from mplecheck.conformance.subjects.sampler.serial_tests import (
    REPEATED_ROWS,
    diagnose_sorting,
    run_repeated_segment_test,
)
from mplecheck.conformance.subjects.sampler.statistical_property import SamplerEvaluation

_SMALL_SPACE = InputSpace(
    sizes=SMALL_SIZES[:8],
    formulas=("none", *SIMPLIFIABLE_FORMULAS),
    row_counts=(1, 2, 3, 37),
    strengths=(0.3, -0.3, 0.6, 0.0),
)
_SMALL_GENERATOR = InputGenerator(_SMALL_SPACE, 24, reduce_beta_until_coalescence)
_SQUARE_PROBE_COUNT = 2
_SINGLE_ROW_CALL_COUNT = 200
_ROW_COUNT_TEST_COUNT = 3
_UNSATISFIABLE_SPIN_COUNT = 6


def build_contract_metadata(name: str, title: str, statement: str) -> CheckMetadata:
    return CheckMetadata(id=f"sampler.contract.{name}", title=title, statement=statement)


def _generate_small_probes(context: CallContext) -> list[Probe]:
    declaration = context.declaration
    return _SMALL_GENERATOR.generate_probes(declaration, context.rng) or [build_minimal_probe(declaration, 3, 0.3)]


def _generate_shape_probes(context: CallContext) -> list[Probe]:
    probes = _generate_small_probes(context)
    # A transposed or squeezed array is hardest to detect if the row count equals n.
    return probes + [probe.replace(row_count=probe.n) for probe in probes[:_SQUARE_PROBE_COUNT]]


def _build_satisfiable_probe(context: CallContext) -> Probe:
    probe = build_minimal_probe(context.declaration, _UNSATISFIABLE_SPIN_COUNT, 0.3)
    return probe.replace(row_count=3, seed=draw_seed(context.rng)).replace_clauses([[1]])


class _RowCountProperty(LawProperty):
    """One call of `max_row_count` rows and many calls of one row have the law, and the former repeats no segment."""

    searches_wrong_outputs = False

    def __init__(self, context: CallContext, max_row_count: int) -> None:
        super().__init__(context)
        self._max_row_count = max_row_count

    def evaluate_generated_probes(self) -> None:
        probe = build_minimal_probe(self.declaration, 3, 0.3, 0.2)
        for row_count in (self._max_row_count, 1):
            self.record_evaluations([probe.replace(row_count=row_count, seed=draw_seed(self.context.rng))])

    def evaluate_probes(self, probes: Sequence[Probe]) -> Iterator[SamplerEvaluation]:
        for probe in probes:
            plan = SamplingPlan(_SINGLE_ROW_CALL_COUNT if probe.row_count == 1 else 1)
            yield from self.evaluate_observations([probe], collect_observations(self.context, [probe], plan))

    def run_tests(self, observation: Observation) -> HypothesisTestResult | None:
        law_result = super().run_tests(observation)
        if law_result and (repeat_result := _find_repeated_segment(observation)):
            return replace(repeat_result, p_value=min(repeat_result.p_value, law_result.p_value))
        return law_result

    def compute_significance_level(self, evaluation_count: int) -> float:
        return self.context.settings.alpha / _ROW_COUNT_TEST_COUNT

    def compute_figures(self, evaluations: Sequence[SamplerEvaluation]) -> Iterable[CheckEvidence]:
        return ()

    def describe_power(self, evaluations: Sequence[SamplerEvaluation]) -> Iterator[CheckEvidence]:
        summary = f"One call of {self._max_row_count:,} rows fits the law and repeats no segment"
        yield build_statistical_verdict("holds", f"{summary}; {_SINGLE_ROW_CALL_COUNT} calls of one row fit too.")

    def refine_diagnosis(self, search: FailureSearch, diagnosis: Diagnosis) -> Diagnosis:
        observation = self.observations[search.smallest_probe]
        if _find_repeated_segment(observation):
            return Diagnosis(diagnose_sorting(observation.independent_rows, observation.probe) or REPEATED_ROWS)
        return super().refine_diagnosis(search, diagnosis)


def _find_repeated_segment(observation: Observation) -> HypothesisTestResult | None:
    if observation.probe.row_count == 1:
        return None
    result = run_repeated_segment_test(observation.independent_rows)
    return result if result.p_value < FAILURE_P_VALUE else None


def build_contract_specs(declaration: Declaration, settings: Settings) -> Iterator[CheckSpec]:
    probe_count = _SMALL_GENERATOR.probe_count
    statement = "It returns size rows of n values, each ±1, or the energy and the magnetisation of each."
    yield CheckSpec(
        build_contract_metadata("shape", "The shape of its output", statement),
        partial(ValidOutputProperty, adapter=ADAPTER, source=_generate_shape_probes),
        CostEstimate(probe_count + _SQUARE_PROBE_COUNT),
        min_call_count=2,
    )
    yield build_unmodified_inputs_spec("sampler", ADAPTER, _generate_small_probes, probe_count)
    max_row_count = settings.select_by_profile(10_001, 100_000, 100_000)
    cost = CostEstimate(_SINGLE_ROW_CALL_COUNT + 1, max_row_count * build_minimal_probe(declaration, 3, 0.5).n)
    statement = "Its law does not depend on how many rows are asked for."
    yield CheckSpec(
        build_contract_metadata("rows", "Calls of one row and of very many", statement),
        partial(_RowCountProperty, max_row_count=max_row_count),
        cost,
        is_statistical=True,
        skip_reason=CHAIN_REASON if declaration.chain else None,
        timeout_multiplier=count_time_budgets(declaration, cost),
    )
    statement = "It returns no draws from a formula with no solution."
    yield CheckSpec(
        build_contract_metadata("unsatisfiable", "Formulas with no solution", statement),
        partial(UnsatisfiableFormulaProperty, adapter=ADAPTER, build_control=_build_satisfiable_probe),
        UNSATISFIABLE_COST,
        skip_reason=None if declaration.takes_clauses else NO_CLAUSES_REASON,
    )

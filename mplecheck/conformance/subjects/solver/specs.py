"""The list of a solver's checks, and the answers that open its report."""

from collections.abc import Iterator, Sequence
from functools import partial

from mplecheck.checks import Answer, CheckMetadata, Result, Settings
from mplecheck.conformance.contracts import UNSATISFIABLE_COST, build_unmodified_inputs_spec
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.formulas import SIMPLIFIABLE_FORMULAS
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import NO_CLAUSES_REASON, InputSpace
from mplecheck.conformance.specs import Aggregate, CheckSpec
from mplecheck.conformance.subjects.solver.adapter import ADAPTER
from mplecheck.conformance.subjects.solver.contracts import (
    CACHE_KEY_MUTATIONS,
    WEAK_COUPLING_SPACE,
    IndependentCallsProperty,
    build_unsatisfiable_property,
)
from mplecheck.conformance.subjects.solver.power import measure_power
from mplecheck.conformance.subjects.solver.values import MAX_ERROR_LABEL, PROBE_COUNT_LABEL, build_value_specs

_POWER_CHECK_ID = "solver.power"
_MUTATION_INPUT_GENERATOR = InputGenerator(InputSpace(formulas=SIMPLIFIABLE_FORMULAS), 24)


def build_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    yield from build_value_specs(system, settings)
    yield CheckSpec(
        CheckMetadata(
            id="solver.contract.unsatisfiable",
            title="It gives no number for an unsatisfiable formula",
            statement="If no configuration satisfies the formula, it gives log Z = −∞, NaN or None, or refuses.",
        ),
        build_unsatisfiable_property,
        UNSATISFIABLE_COST,
        skip_reason=None if system.declaration.takes_clauses else NO_CLAUSES_REASON,
    )
    pair_count = len(CACHE_KEY_MUTATIONS) * settings.select_by_profile(4, 10, 40)
    skip_reason = WEAK_COUPLING_SPACE.get_skip_reason(system.declaration)
    yield CheckSpec(
        CheckMetadata(
            id="solver.contract.independent-calls",
            title="Its answers do not depend on earlier calls",
            statement="After a call that differs in one argument, or in none, it does not give a stale answer.",
        ),
        partial(IndependentCallsProperty, pair_count=pair_count),
        CostEstimate(2 * pair_count),
        skip_reason=skip_reason,
        min_call_count=2 * len(CACHE_KEY_MUTATIONS),
    )
    yield build_unmodified_inputs_spec(
        "solver", ADAPTER, _generate_mutation_inputs, _MUTATION_INPUT_GENERATOR.probe_count
    )
    yield CheckSpec(
        CheckMetadata(
            id=_POWER_CHECK_ID,
            title="Its tolerance leaves the checks some power",
            statement="An error of 10% in β or of 0.05 in h, or an ignored formula, would have exceeded its tolerance.",
        ),
        Aggregate([measure_power]),
        CostEstimate(1),
        skip_reason=skip_reason,
        is_required=True,
    )


def _generate_mutation_inputs(context: CallContext) -> list[Probe]:
    return _MUTATION_INPUT_GENERATOR.generate_probes(context.declaration, context.rng)


def run_calibration_calls(context: CallContext, call_count: int, _value_count: int) -> float:
    """Make `call_count` calls on small models only, because enumeration takes time exponential in n."""
    probes = InputGenerator(WEAK_COUPLING_SPACE, call_count).generate_probes(context.declaration, context.rng)
    list(context.execute_probes(ADAPTER, probes))
    return 0.0


def build_answers(results: Sequence[Result]) -> Iterator[Answer]:
    passed_results = [result for result in results if MAX_ERROR_LABEL in result.figures]
    if passed_results and not any(result.contradicts for result in results):
        max_error = max(result.figures[MAX_ERROR_LABEL] for result in passed_results)
        probe_count = sum(result.figures[PROBE_COUNT_LABEL] for result in passed_results)
        yield Answer(
            id="accuracy",
            question="How accurate is it?",
            text=f"Its largest error on {probe_count:,.0f} probes was {max_error:.2g}, "
            "relative for log Z and absolute for a mean.",
            see=[result.id for result in passed_results],
        )
    for result in results:
        if result.id == _POWER_CHECK_ID and result.figures:
            yield Answer(
                id="power",
                question="What could have been missed?",
                text=result.summary,
                tone="good" if result.verdict == "holds" else "doubtful",
                see=[_POWER_CHECK_ID],
            )

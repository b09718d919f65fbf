"""The list of a learner's checks, their input spaces, and the answers that open its report."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from mplecheck.checks import Answer, CheckMetadata, Result, Settings
from mplecheck.conformance.contracts import build_unmodified_inputs_spec
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.growth import MAX_GROWTH_CALL_COUNT
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.learner import consistency, contracts
from mplecheck.conformance.subjects.learner.adapter import ADAPTER
from mplecheck.conformance.subjects.learner.objectives import has_nodewise_optimum
from mplecheck.conformance.subjects.learner.optimum import OptimumProperty
from mplecheck.conformance.subjects.learner.rate import RATE_CHECK_ID, build_rate_spec
from mplecheck.conformance.subjects.learner.samples import DEFAULT_SPACE, IDENTIFIABLE_FORMULAS, draw_uniform_probe
from mplecheck.errors import InputError

# Small laws are the most frequent, because their systematic samples have the least noise and reveal the least bias.
_SMALL_SIZES = (2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 11, 12)
_CONSISTENCY_TIMEOUT_MULTIPLIER = 3
_CALIBRATION_SPIN_COUNT, _MIN_CALIBRATION_ROW_COUNT = 4, 200


def build_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    if system.declaration.max_n == 1:
        raise InputError("a learner must take at least two spins, but max_n is 1")
    yield from _build_consistency_specs(system, settings)
    yield build_rate_spec(system.declaration, settings)
    yield from _build_optimum_specs(system, settings)
    probe_count = contracts.WELL_CONDITIONED_PROBE_COUNT
    yield CheckSpec(
        CheckMetadata(
            id="learner.contract.form",
            title="Its answer has the right form",
            statement="It returns a symmetric n × n matrix with a zero diagonal, and n fields.",
        ),
        contracts.OutputFormProperty,
        CostEstimate(probe_count),
        min_call_count=1,
    )
    yield build_unmodified_inputs_spec(
        "learner", ADAPTER, contracts.generate_well_conditioned_probes, probe_count, has_nodewise_optimum
    )


def _build_consistency_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    declaration, generators = system.declaration, _build_consistency_generators(system, settings)
    for name, title, law_description in (
        ("small", "It recovers small laws", "laws of up to 12 spins"),
        ("weak", "It recovers weak couplings", "laws with small couplings and fields"),
        ("strong", "It recovers strong couplings", "laws with large couplings and fields"),
        ("formulas", "It recovers laws under a formula", "laws under a formula"),
        ("large", "It recovers large laws", "laws of many spins"),
    ):
        statement = f"From many rows it comes near the true couplings and fields of {law_description}."
        generator, has_growth_guard = generators[name], name == "large" and declaration.max_n is None
        # Each evaluation may take two calls. Without the calls for a confirmation, a pass would have no power.
        call_count = 2 * (generator.probe_count + consistency.compute_confirmation_count(settings.alpha) + 2)
        call_count += MAX_GROWTH_CALL_COUNT if has_growth_guard else 0
        yield CheckSpec(
            CheckMetadata(
                id=f"learner.truth.{name}", title=title, statement=f"{statement} {consistency.CRITERION_TEXT}"
            ),
            partial(consistency.ConsistencyProperty, generator=generator, has_growth_guard=has_growth_guard),
            CostEstimate(call_count, generator.estimate_cost(declaration).value_count),
            is_statistical=True,
            skip_reason=generator.space.get_skip_reason(declaration),
            is_required=name == "small",
            timeout_multiplier=_CONSISTENCY_TIMEOUT_MULTIPLIER,
        )


def _build_consistency_generators(system: SystemUnderTest, settings: Settings) -> dict[str, InputGenerator]:

    row_counts = settings.select_by_profile(
        [50_000], [100_003, 100_003, 100_003, 400_000], [400_000, 400_000, 2_000_000]
    )
    representations = system.list_representations("columns", settings.profile)
    small_space = DEFAULT_SPACE.replace(sizes=_SMALL_SIZES, row_counts=row_counts, representations=representations)
    # The weak parameters start at the smallest z-score that is distinguishable from zero.
    standard_error = 1 / math.sqrt(max(row_counts))
    weak_space = small_space.replace(
        sizes=(2, 3, 4),
        graphs=("ring", "path"),
        strengths=[z_score * standard_error for z_score in (7, -9, 12, -16, 24)],
        fields=[z_score * standard_error for z_score in (0, 12, -18)],
        row_counts=[max(row_counts)],
    )
    strong_space = small_space.replace(
        sizes=(2, 2, 3), strengths=(0, 0.3, 0.8, -0.9, 1.1, -1.25), fields=(0, 0, 0.2, -1.2, 1.7, -2.1, 2.5)
    )
    formula_space = small_space.replace(sizes=(3, 4, 5, 6, 7, 9), formulas=IDENTIFIABLE_FORMULAS)
    large_space = DEFAULT_SPACE.replace(
        sizes=settings.select_by_profile(
            (17, 33), (15, 17, 31, 33, 64, 65, 129), (15, 17, 31, 33, 64, 65, 127, 129, 257)
        ),
        graphs=("ring", "strip", "tree", "random", "hub", "two hubs", "components"),
        weights=("unit", "signs", "positive", "real"),
        strengths=(0.5, -0.5, 0.7),
        fields=(0.2, -0.2, 0.0),
        row_counts=settings.select_by_profile([15_000], [25_000], [50_000]),
    )
    probe_count = settings.select_by_profile(13, 39, 130)
    return {
        "small": InputGenerator(small_space, probe_count),
        "weak": InputGenerator(weak_space, settings.select_by_profile(8, 15, 40)),
        "strong": InputGenerator(strong_space, probe_count),
        "formulas": InputGenerator(formula_space, probe_count * 2 // 3),
        "large": InputGenerator(large_space, len(large_space.sizes) * settings.select_by_profile(1, 1, 2)),
    }


def _build_optimum_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    declaration, generators = system.declaration, _build_optimum_generators(system, settings)
    skip_reason = None if declaration.objective else "it declares no objective"
    yield CheckSpec(
        CheckMetadata(
            id="learner.optimum.value",
            title="It reaches the optimum of its objective",
            statement="Where the declared objective has a clear optimum, it returns that, within its tolerance.",
        ),
        partial(OptimumProperty, generators=generators),
        sum((generator.estimate_cost(declaration) for generator in generators), CostEstimate(0)),
        skip_reason=skip_reason,
        min_call_count=1,
        is_required=True,
    )
    yield CheckSpec(
        CheckMetadata(
            id="learner.optimum.existence",
            title="It says when there is no estimate",
            statement="Where the objective has no optimum, it returns None or values that are not finite, or refuses.",
        ),
        contracts.NonexistenceProperty,
        CostEstimate(contracts.MAX_SEPARATED_PROBE_COUNT),
        skip_reason=skip_reason,
    )


def _build_optimum_generators(system: SystemUnderTest, settings: Settings) -> list[InputGenerator]:
    small_space = DEFAULT_SPACE.replace(
        sizes=_SMALL_SIZES,
        row_counts=(12, 25, 50, 63, 64, 65, 100, 127, 129, 255, 257, 500, 1001, 1025, 3000, 10_001, 33_000, 70_000),
        formulas=("none",) * 6 + IDENTIFIABLE_FORMULAS,
        representations=system.list_representations("columns", settings.profile),
    )
    strong_space = small_space.replace(
        sizes=(2, 3, 3, 4, 5, 6),
        strengths=(0.3, 1.0, -1.0, 1.4, -1.4),
        fields=(0.0, 0.3, 1.2, -1.2, 2.0, -2.0),
        row_counts=(100, 400, 2000, 5000),
        representations=["default"],
    )
    large_space = DEFAULT_SPACE.replace(
        sizes=(13, 16, 17, 20), strengths=(0.4, -0.5), fields=(0.0, 0.2, -0.2), row_counts=(400, 1500)
    )
    generators = [
        InputGenerator(small_space, settings.select_by_profile(36, 150, 900)),
        InputGenerator(strong_space, settings.select_by_profile(6, 40, 200)),
    ]
    if system.declaration.objective != "likelihood":
        generators += [
            InputGenerator(large_space, settings.select_by_profile(2, 8, 40)),
            InputGenerator(large_space.replace(sizes=[33], row_counts=[3000]), settings.select_by_profile(0, 1, 4)),
        ]
    return generators


def run_calibration_calls(context: CallContext, call_count: int, value_count: int) -> float:
    """Make `call_count` calls on uniform spins. Only the rows grow, because the likelihood is exponential in n."""
    n = min(_CALIBRATION_SPIN_COUNT, context.declaration.max_n or _CALIBRATION_SPIN_COUNT)
    row_count = _MIN_CALIBRATION_ROW_COUNT + value_count
    list(context.execute_probes(ADAPTER, [draw_uniform_probe(n, row_count, context.rng) for _ in range(call_count)]))
    return float(call_count * row_count * n)


def build_answers(results: Sequence[Result]) -> Iterator[Answer]:
    results_by_id = {result.id: result for result in results}
    if (rate_result := results_by_id.get(RATE_CHECK_ID)) and "exponent" in rate_result.intervals:
        exponent, (lower_bound, upper_bound) = rate_result.figures["exponent"], rate_result.intervals["exponent"]
        yield Answer(
            id="rate",
            question="How fast does its error fall?",
            text=f"As N to the power {exponent:.2f} (between {lower_bound:.2f} and {upper_bound:.2f}); −0.5 is right.",
            tone="good" if rate_result.verdict == "holds" else "bad" if rate_result.contradicts else "doubtful",
            see=[RATE_CHECK_ID],
        )
    small_result = results_by_id.get("learner.truth.small")
    # A replay can hold without any figures.
    if small_result and small_result.verdict == "holds" and small_result.figures:
        median_tolerance = small_result.figures[consistency.MEDIAN_TOLERANCE_LABEL]
        text = f"A bias below about {median_tolerance:.2g} in a coupling or a field."
        optimum_result = results_by_id.get("learner.optimum.value")
        if optimum_result is None or optimum_result.verdict == "not-applicable":
            text += " With a declared objective, learner.optimum.value detects far smaller faults."
        yield Answer(id="power", question="What could have been missed?", text=text, see=[small_result.id])

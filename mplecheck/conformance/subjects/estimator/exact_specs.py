"""The checks that have no false positives: values, existence, invariance and truncation."""

from collections.abc import Iterator
from functools import partial

from mplecheck.checks import Settings
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.formulas import LOOSE_FORMULAS, TIGHT_FORMULAS
from mplecheck.conformance.inputs.space import HUGE_SIZES, LARGE_SIZES, SMALL_SIZES
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.estimator import degenerate, inputs, invariance
from mplecheck.conformance.subjects.estimator.degenerate import DYADIC_SPACE, Degeneracy
from mplecheck.conformance.subjects.estimator.inputs import DEFAULT_SPACE, MIXED_SIZE_SPACE, build_generator
from mplecheck.conformance.subjects.estimator.properties import (
    ExistenceProperty,
    Requirement,
    ValueProperty,
    build_property_spec,
)

# Probe counts at quick, standard and deep.
_LOW_COUNTS = (12, 30, 200)
_MEDIUM_COUNTS = (30, 80, 600)
_HIGH_COUNTS = (80, 300, 3000)
_EXTREME_SCALES = (1e-6, 1e-3, 0.03, 40.0, 1e3, 1e6)
# Each is one more than a common block size.
_BOUNDARY_ROW_COUNTS = (65, 129, 257, 1001, 4097, 10_001)
_POOLED_SPACE = DEFAULT_SPACE.replace(row_counts=(5, 12, 40))

_MULTIPLE_SAMPLES = Requirement(lambda declaration: not declaration.one_sample, "it takes one sample")
_WEIGHTS = Requirement(lambda declaration: declaration.graphs == "any", "it takes only unit couplings")
_UNBOUNDED_BETA = Requirement(lambda declaration: not declaration.bound, "it needs a β that is not confined")
_COVARIATES = Requirement(lambda declaration: declaration.takes_covariates, "it takes no covariates")
_DIAGONAL = Requirement(
    lambda declaration: declaration.ignores_diagonal,
    "the contract promises a zero diagonal; declare ignores_diagonal to check one",
)


def build_exact_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    for build_specs in (_build_value_specs, _build_existence_specs, _build_invariance_specs, _build_truncation_specs):
        yield from build_specs(system, settings)


def _build_value_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    build_spec = partial(build_property_spec, system, settings)
    yield build_spec(
        "value.fixed",
        "The MPLE on fixed inputs",
        "On small inputs that are the same in every run, it returns the MPLE.",
        ValueProperty,
        [(0.6, build_generator(DEFAULT_SPACE)), (0.4, build_generator(MIXED_SIZE_SPACE))],
        (20, 20, 20),
        seed=0,
    )
    extreme_space = DEFAULT_SPACE.replace(strengths=(2.0, -2.0, 0.02), fields=(0, 1.5, -1.5), row_counts=(30, 200))
    yield build_spec(
        "value.drawn",
        "The MPLE on small inputs",
        "On small graphs of every kind, with either sign of β, h and J, it returns the MPLE.",
        ValueProperty,
        [
            (0.62, build_generator(DEFAULT_SPACE)),
            (0.05, build_generator(DEFAULT_SPACE, inputs.attach_antithetic_rows)),
            (0.03, build_generator(DEFAULT_SPACE.replace(sizes=SMALL_SIZES[1:6]), inputs.attach_all_states)),
            (0.3, build_generator(extreme_space)),
        ],
        _HIGH_COUNTS,
    )
    large_space = DEFAULT_SPACE.replace(sizes=LARGE_SIZES, row_counts=(1, 1, 3, 40))
    hub_space = large_space.replace(sizes=LARGE_SIZES[-6:], graphs=("hub", "two hubs", "complete"), row_counts=(3, 40))
    # A strong field aligns a hub's neighbours, and a weak β still lets the hub flip. This maximizes its local field.
    aligned_space = large_space.replace(
        sizes=LARGE_SIZES[-1:],
        graphs=("hub", "two hubs"),
        weights=("unit", "negative"),
        strengths=(0.01, -0.01),
        fields=(0.8, -0.8),
        row_counts=[60],
    )
    yield build_spec(
        "value.large",
        "The MPLE on large graphs",
        "With 15 to 2,049 spins and degrees into the hundreds, it returns the MPLE.",
        ValueProperty,
        [
            (0.7, build_generator(large_space)),
            (0.1, build_generator(hub_space)),
            (0.1, build_generator(aligned_space)),
            (0.1, build_generator(large_space.replace(sizes=HUGE_SIZES, row_counts=(1, 2)))),
        ],
        _MEDIUM_COUNTS,
    )
    space = DEFAULT_SPACE.replace(sizes=SMALL_SIZES[2:], fields=(0.15, -0.15, 0.5, -0.5), strengths=(0.5, 0.8, -0.5))
    yield build_spec(
        "value.samples",
        "The MPLE from many samples",
        "With up to 100,000 samples, some of them repeated, it returns the MPLE of them all.",
        ValueProperty,
        [
            (0.3, build_generator(space, inputs.attach_square_spins)),
            (0.6, build_generator(space.replace(row_counts=_BOUNDARY_ROW_COUNTS), inputs.attach_sorted_rows)),
            (0.05, build_generator(space.replace(sizes=(3, 4), row_counts=[100_000]), inputs.attach_sorted_rows)),
            (0.05, build_generator(space.replace(sizes=LARGE_SIZES[-4:], row_counts=[500]), inputs.attach_sorted_rows)),
        ],
        (14, 30, 100),
        _MULTIPLE_SAMPLES,
    )
    yield build_spec(
        "value.scale",
        "The MPLE at extreme scales",
        "With couplings from 10⁻⁶ to 10⁶, and log-odds beyond 1,000, it returns the MPLE.",
        ValueProperty,
        [
            (0.8, build_generator(MIXED_SIZE_SPACE.replace(scales=_EXTREME_SCALES))),
            (0.2, build_generator(MIXED_SIZE_SPACE, inputs.attach_overflowing_pair)),
        ],
        _MEDIUM_COUNTS,
        _WEIGHTS,
    )
    yield build_spec(
        "value.misfit",
        "The MPLE with a spin that is far from expected",
        "Where one spin among thousands has a fitted chance as small as 10⁻⁴⁰, it returns the MPLE.",
        ValueProperty,
        [(1.0, build_generator(space.replace(sizes=SMALL_SIZES[5:], row_counts=(2000, 5000)), inputs.attach_outlier))],
        (0, 12, 40),
        _WEIGHTS,
        _MULTIPLE_SAMPLES,
    )
    yield build_spec(
        "value.diagonal",
        "A diagonal in J is ignored",
        "As declared, a diagonal in J changes nothing.",
        ValueProperty,
        [(1.0, build_generator(MIXED_SIZE_SPACE, inputs.attach_diagonal))],
        _LOW_COUNTS,
        _DIAGONAL,
    )
    space = MIXED_SIZE_SPACE.replace(formulas=("none", "none", "pairs", "banded"))
    many_rows_space = space.replace(sizes=SMALL_SIZES[3:], row_counts=_BOUNDARY_ROW_COUNTS)
    yield build_spec(
        "value.covariates",
        "The MPLE with covariates",
        "With one to three covariates, off centre and of unequal scales, it returns the MPLE.",
        ValueProperty,
        [
            (0.6, build_generator(space.replace(scales=(1.0, 1.0, 1.0, 1e-3, 1e3)), inputs.attach_covariates)),
            (0.1, build_generator(many_rows_space, inputs.attach_covariates)),
            (0.05, build_generator(space.replace(sizes=LARGE_SIZES[-4:], row_counts=(1, 3)), inputs.attach_covariates)),
            (0.1, build_generator(space, inputs.attach_square_covariates)),
            (0.15, build_generator(space, inputs.attach_covariates, inputs.permute_covariates)),
        ],
        _MEDIUM_COUNTS,
        _COVARIATES,
        _UNBOUNDED_BETA,
    )
    formula_space = _POOLED_SPACE.replace(formulas=("mixed", "triples"))
    yield build_spec(
        "value.successive",
        "The MPLE after a similar call",
        "After a call that differs in one spin, in one coupling or in the formula, it returns the MPLE.",
        ValueProperty,
        [
            (0.25, build_generator(MIXED_SIZE_SPACE, follow_up_input=inputs.flip_middle_spin)),
            (0.25, build_generator(MIXED_SIZE_SPACE, follow_up_input=inputs.negate_coupling)),
            (0.25, build_generator(formula_space, follow_up_input=inputs.drop_clauses)),
            (0.25, build_generator(formula_space, follow_up_input=inputs.negate_formula)),
        ],
        _MEDIUM_COUNTS,
    )


def _build_existence_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    build_spec = partial(build_property_spec, system, settings)
    # Under separation, a bounded β has its optimum at the bound.
    for name, degeneracy, condition, requirements in [
        ("separation", Degeneracy.SEPARATION, "the fields separate the spins", [_UNBOUNDED_BETA]),
        (
            "quasi-separation",
            Degeneracy.QUASI_SEPARATION,
            "the fields separate the spins but for ties",
            [_UNBOUNDED_BETA],
        ),
        ("one-sign", Degeneracy.CONSTANT_SPINS, "all spins agree", []),
        ("flat", Degeneracy.CONSTANT_FIELDS, "the fields are all equal", []),
    ]:
        yield build_spec(
            f"existence.{name}",
            f"No estimate when {condition}",
            f"It gives no estimate when {condition}, and no MPLE exists.",
            ExistenceProperty,
            degenerate.build_degenerate_mixture(degeneracy),
            _LOW_COUNTS,
            *requirements,
        )
    yield build_spec(
        "existence.drawn",
        "No estimate where a draw has none",
        "It gives no estimate on small or cold draws that have no MPLE.",
        ExistenceProperty,
        [(1.0, build_generator(DEFAULT_SPACE.replace(row_counts=(1, 1, 2, 3), strengths=(0.5, 1.2, 3.0, -1.2))))],
        _HIGH_COUNTS,
    )
    pooled_space = MIXED_SIZE_SPACE.replace(row_counts=(10, 30))
    few_rows_space = DEFAULT_SPACE.replace(sizes=SMALL_SIZES[4:], row_counts=(1, 1, 2))
    yield build_spec(
        "existence.covariates",
        "No estimate with a useless covariate",
        "It gives no estimate when a covariate is constant, is made of others, or helps to separate the spins.",
        ExistenceProperty,
        [
            (0.6, build_generator(pooled_space, degenerate.attach_degenerate_covariates)),
            (0.4, build_generator(few_rows_space, inputs.attach_covariates)),
        ],
        _MEDIUM_COUNTS,
        _COVARIATES,
        _UNBOUNDED_BETA,
    )


def _build_invariance_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    build_spec = partial(build_property_spec, system, settings)
    mixture = [(1.0, build_generator(MIXED_SIZE_SPACE))]
    yield build_spec(
        "invariance.relabelling",
        "The order of the spins",
        "Renumbering the spins changes nothing.",
        invariance.RelabellingInvariance,
        mixture,
        _LOW_COUNTS,
    )
    yield build_spec(
        "invariance.rows",
        "The order of the samples",
        "Reordering the samples changes nothing.",
        invariance.RowOrderInvariance,
        [(1.0, build_generator(_POOLED_SPACE))],
        _LOW_COUNTS,
        _MULTIPLE_SAMPLES,
    )
    yield build_spec(
        "invariance.gauge",
        "Flipped spins",
        "Flipping spins with their couplings keeps β and reverses h.",
        invariance.GaugeInvariance,
        mixture,
        _LOW_COUNTS,
    )
    yield build_spec(
        "invariance.scaling",
        "Rescaled couplings",
        "Dividing J by 8 multiplies β by 8.",
        invariance.ScalingInvariance,
        mixture,
        _LOW_COUNTS,
        _WEIGHTS,
        _UNBOUNDED_BETA,
    )
    yield build_spec(
        "invariance.pooling",
        "Repeated data",
        "Repeating the data changes nothing.",
        invariance.PoolingInvariance,
        mixture,
        _LOW_COUNTS,
    )


def _build_truncation_specs(system: SystemUnderTest, settings: Settings) -> Iterator[CheckSpec]:
    build_spec = partial(build_property_spec, system, settings)
    formulas = (*LOOSE_FORMULAS, *TIGHT_FORMULAS)
    space = DEFAULT_SPACE.replace(sizes=SMALL_SIZES[2:], formulas=formulas, row_counts=(1, 3, 10, 30))
    many_rows_space = space.replace(formulas=("mixed", "unit", "banded"), row_counts=_BOUNDARY_ROW_COUNTS)
    yield build_spec(
        "truncation.value",
        "The MPLE under a formula",
        "Under formulas of every kind, from one literal to thousands of clauses, it fits the flippable spins.",
        ValueProperty,
        [
            (0.7, build_generator(space)),
            (0.25, build_generator(space.replace(sizes=LARGE_SIZES, row_counts=(1, 3, 10)))),
            (0.05, build_generator(many_rows_space, inputs.attach_sorted_rows)),
        ],
        (40, 200, 1000),
    )
    space = DYADIC_SPACE.replace(
        sizes=SMALL_SIZES[3:], formulas=("unit", "pairs", "mixed", "banded", "hard core"), row_counts=[1]
    )
    yield build_spec(
        "truncation.existence",
        "No estimate where the flippable spins have none",
        "It gives no estimate when the spins that can flip have no MPLE, though all the spins together have one.",
        ExistenceProperty,
        [(1.0, build_generator(space, degenerate.attach_degenerate_flippable_spins))],
        _LOW_COUNTS,
    )
    space = MIXED_SIZE_SPACE.replace(formulas=("pairs",), row_counts=(1, 2))
    yield build_spec(
        "truncation.all-frozen",
        "No estimate when no spin can flip",
        "It gives no estimate when the formula lets no spin flip.",
        ExistenceProperty,
        [(1.0, build_generator(space, degenerate.attach_frozen_spins))],
        _LOW_COUNTS,
    )

"""Input spaces and transforms that attach data to probes. The MPLE is defined for inexact draws too."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import sparse

from mplecheck import estimation
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.generator import InputGenerator, InputTransform
from mplecheck.conformance.inputs.mutations import negate_last_edge, negate_literals
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import LARGE_SIZES, SMALL_SIZES, InputSpace
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Array, Law, Model
from mplecheck.sampling import draw_random_solutions, run_heat_bath

SPIN_VALUES = np.array([-1, 1], np.int8)
DEFAULT_SPACE = InputSpace(sizes=SMALL_SIZES[1:], scales=[1.0], row_counts=(1, 1, 1, 2, 3, 5, 10, 30))
MIXED_SIZE_SPACE = DEFAULT_SPACE.replace(sizes=SMALL_SIZES[3:] + LARGE_SIZES[:9])

_SWEEP_COUNT = 8
_MAX_INITIAL_SOLUTION_COUNT = 4
_MAX_VALUE_COUNT = 1_300_000
_DIAGNOSTIC_PROBE_COUNT, _SMALL_DIAGNOSTIC_PROBE_COUNT = 10, 3
_DIAGNOSTIC_SEED = 0
# exp overflows beyond 710.
_OVERFLOWING_LOG_ODDS = 1500
_OUTLIER_LOG_ODDS = (6.0, 12.0, 25.0, 50.0)
_COVARIATE_SCALES = (1.0, 1.0, 1.0, 0.02, 50.0)
_DISCRETE_COVARIATE_PROBABILITY = 0.4
_DISCRETE_COVARIATE_LEVELS = ((0, 1), (0, 1), (-1, 1), (0, 1, 2), (0, 0, 0, 1))

type GeneratorMixture = Sequence[tuple[float, InputGenerator]]
"""Each generator, after the fraction of a check's probes that it generates."""


def draw_spins(law: Law, row_count: int, rng: Generator) -> Array:
    """Return approximate draws from `law`, which satisfy its formula."""
    solution_count = min(row_count, _MAX_INITIAL_SOLUTION_COUNT) if len(law.formula) else row_count
    initial_states = np.resize(draw_random_solutions(law, solution_count, rng), (row_count, law.n))
    return run_heat_bath(law, initial_states, _SWEEP_COUNT, rng)


def attach_spins(probe: Probe, rng: Generator) -> Probe | None:
    if probe.row_count * probe.n > _MAX_VALUE_COUNT:
        return None
    return probe.replace(spins=draw_spins(probe.law, probe.row_count, rng))


def build_generator(
    space: InputSpace, attach_data: InputTransform = attach_spins, follow_up_input: InputTransform | None = None
) -> InputGenerator:
    """Return a generator for a `GeneratorMixture`. Its `probe_count` is set by `allocate_probes`."""
    return InputGenerator(space, 0, attach_data, follow_up_input)


def allocate_probes(mixture: GeneratorMixture, probe_count: int) -> list[InputGenerator]:
    return [generator.replace(probe_count=max(1, round(probe_count * fraction))) for fraction, generator in mixture]


def get_diagnostic_probes(context: CallContext, formulas: Sequence[str] = ("none",)) -> list[Probe]:
    """Return probes with an MPLE that are the same in every check and for every seed."""
    key = f"estimator.diagnostic-probes/{','.join(formulas)}"
    return context.get_shared_value(key, partial(_generate_diagnostic_probes, formulas), makes_calls=False)


def _generate_diagnostic_probes(formulas: Sequence[str], context: CallContext) -> list[Probe]:
    declaration, rng = context.declaration, np.random.default_rng(_DIAGNOSTIC_SEED)

    def is_beta_in_scope(beta: float) -> bool:
        return declaration.from_canonical(beta, 0.0)[0] > 0 if declaration.nonnegative_beta else beta != 0

    def has_mple(probe: Probe) -> bool:
        fits = (estimation.fit(probe.model, probe.spins, fixed_h) for fixed_h in (None, 0.0))
        return all(fit.exists and is_beta_in_scope(fit.beta) for fit in fits)

    space = MIXED_SIZE_SPACE.replace(
        strengths=(0.4, 0.7, -0.5), fields=(0.2, -0.3), row_counts=(1, 12, 40), formulas=formulas
    )
    if space.get_skip_reason(declaration):
        space = space.replace(sizes=DEFAULT_SPACE.sizes)
    # A penalty has a measurable effect only on small data sets.
    small_space = space.replace(sizes=SMALL_SIZES[3:], row_counts=(1, 2))
    generators = (
        InputGenerator(space, _DIAGNOSTIC_PROBE_COUNT, attach_spins),
        InputGenerator(small_space, _SMALL_DIAGNOSTIC_PROBE_COUNT, attach_spins),
    )
    return [probe for generator in generators for probe in generator.generate_probes(declaration, rng, has_mple)]


def attach_square_spins(probe: Probe, rng: Generator) -> Probe | None:
    """Attach n rows, so that the transposed array has a valid shape."""
    return attach_spins(probe.replace(row_count=probe.n), rng)


def attach_sorted_rows(probe: Probe, rng: Generator) -> Probe:
    """Attach rows sorted by magnetization, so that dropping a block of rows biases the estimate."""
    spins = draw_spins(probe.law, probe.row_count, rng)
    return probe.replace(spins=spins[np.argsort(spins.sum(axis=1), kind="stable")])


def attach_antithetic_rows(probe: Probe, rng: Generator) -> Probe:
    """Attach each row together with its negation, so that the MPLE of h is exactly zero."""
    spins = draw_spins(probe.law, probe.row_count, rng)
    return probe.replace(spins=np.vstack([spins, -spins]))


def attach_all_states(probe: Probe, _: Generator) -> Probe:
    """Attach every configuration once, so that the MPLE of both β and h is zero."""
    return probe.replace(spins=decode_states(np.arange(2**probe.n), probe.n))


def attach_diagonal(probe: Probe, rng: Generator) -> Probe | None:
    return attach_spins(probe.replace(diagonal=float(rng.choice([0.5, 1.0, -0.7]))), rng)


def attach_overflowing_pair(probe: Probe, rng: Generator) -> Probe | None:
    """Add two spins whose coupling overflows exp at the MPLE, and does not change it."""
    return _attach_coupled_pair(_OVERFLOWING_LOG_ODDS, probe, rng)


def attach_outlier(probe: Probe, rng: Generator) -> Probe | None:
    """Add two spins that are equal in all rows but one. Clipping probabilities underweights that row."""
    extended = _attach_coupled_pair(rng.choice(_OUTLIER_LOG_ODDS), probe, rng)
    if extended is not None and extended.spins is not None:
        extended.spins[rng.integers(probe.row_count), -1] *= -1
    return extended


def _attach_coupled_pair(log_odds: float, probe: Probe, rng: Generator) -> Probe | None:
    spins = draw_spins(probe.law, probe.row_count, rng)
    beta = estimation.fit(probe.model, spins).beta
    if not abs(beta) * probe.model.max_row_sum > 0.1:
        return None
    weight = round(log_odds / beta)
    J = sparse.block_diag([probe.model.couplings, [[0, weight], [weight, 0]]])
    pair_spins = np.repeat(rng.choice(SPIN_VALUES, (probe.row_count, 1)), 2, axis=1)
    return probe.replace(model=Model(J), spins=np.hstack([spins, pair_spins]))


def draw_covariates(n: int, rng: Generator) -> tuple[dict[str, Array], Array]:
    """Return one to three uncentred or discrete columns of unequal scales, and a nonzero slope for each."""
    columns, slopes = {}, []
    for index in range(rng.integers(1, 4)):
        scale = rng.choice(_COVARIATE_SCALES)
        values = rng.normal(rng.uniform(-1, 1), 1, n).round(3) * scale
        if rng.random() < _DISCRETE_COVARIATE_PROBABILITY:
            levels = _DISCRETE_COVARIATE_LEVELS[rng.integers(len(_DISCRETE_COVARIATE_LEVELS))]
            values, scale = rng.choice(levels, n), 1.0
        columns[f"x{index + 1}"] = values.astype(float)
        slopes.append(rng.choice([-0.3, 0.3]) / scale)
    return columns, np.array(slopes)


def attach_covariates(probe: Probe, rng: Generator) -> Probe:
    columns, slopes = draw_covariates(probe.n, rng)
    model = probe.model.with_extra_terms(covariates=columns)
    law = Law(probe.law.couplings, probe.fields + model.covariates @ slopes, model.formula)
    return probe.replace(model=model, spins=draw_spins(law, probe.row_count, rng))


def attach_square_covariates(probe: Probe, rng: Generator) -> Probe:
    """Attach n rows, so that covariates that are broadcast along the wrong axis raise no error."""
    return attach_covariates(probe.replace(row_count=probe.n), rng)


def flip_middle_spin(probe: Probe, _: Generator) -> Probe:
    """Flip one spin that a cache key made from the ends of the array would miss."""
    assert probe.spins is not None
    spins = probe.spins.copy()
    spins[probe.row_count // 2, probe.n // 2] *= -1
    return probe.replace(spins=spins)


def negate_coupling(probe: Probe, _: Generator) -> Probe:
    return negate_last_edge(probe)


def negate_formula(probe: Probe, rng: Generator) -> Probe | None:
    return attach_spins(negate_literals(probe), rng)


def drop_clauses(probe: Probe, _: Generator) -> Probe:
    return probe.replace_clauses(probe.model.clauses[::2][:-1])


def permute_covariates(probe: Probe, rng: Generator) -> Probe:
    model = probe.model
    columns = dict(zip(model.covariate_names, rng.permutation(model.covariates).T))
    return probe.replace(model=Model(model.couplings, model.formula, covariates=columns))

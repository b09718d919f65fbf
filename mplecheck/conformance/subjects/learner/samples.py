"""The laws that a learner must recover, and their samples."""

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.generator import InputGenerator, InputTransform
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import InputSpace
from mplecheck.conformance.subjects.learner.objectives import WeightedSample
from mplecheck.errors import InputError
from mplecheck.exact import Gibbs, solve_law
from mplecheck.model import Array, Model, families

MAX_SYSTEMATIC_SPIN_COUNT = 12
"""Up to this size, rows are drawn by systematic sampling. Above it they are independent."""
DEFAULT_SPACE = InputSpace(
    sizes=range(2, MAX_SYSTEMATIC_SPIN_COUNT + 1),
    scales=[1.0],
    strengths=(0.25, 0.4, 0.6, 0.8, -0.3, -0.5, -0.7, 0.0),
    fields=(0.0, 0.15, -0.15, 0.4, -0.4, 0.7, -0.7),
    seeds=["any"],
)
# A clause of two literals leaves their coupling unidentifiable.
IDENTIFIABLE_FORMULAS = ("triples", "triples", "banded", "wide", "same spins")

_MAX_SOLVE_COST = 2**26


def build_law_scope(declaration: Declaration) -> Declaration:
    """Return the scope of the generated laws. Fields are not an argument, so they may always vary between spins."""
    return declaration.replace(site_fields=not declaration.zero_field)


def generate_laws(context: CallContext, space: InputSpace, probe_count: int, transform: InputTransform) -> list[Probe]:
    """Return up to `probe_count` probes of `space`, with β absorbed in the couplings before `transform` is applied."""

    def absorb_beta(probe: Probe, rng: np.random.Generator) -> Probe | None:
        return transform(probe.replace(model=Model(probe.law.couplings, probe.model.formula), beta=1.0), rng)

    generator = InputGenerator(space, probe_count, absorb_beta)
    return generator.generate_probes(build_law_scope(context.declaration), context.rng)


def solve_probe(probe: Probe) -> Gibbs | None:
    """Return the exact law of `probe`, or None if it is unsatisfiable, too costly, or has no pair of spins."""
    try:
        return solve_law(probe.law, max_cost=_MAX_SOLVE_COST) if probe.n > 1 else None
    except InputError:
        return None


def enumerate_states(law: Gibbs) -> tuple[Array, Array]:
    """Return every state of `law`, and its probability."""
    state_chunks, probability_chunks = zip(*law.states())
    return np.concatenate(state_chunks).astype(np.int8), np.concatenate(probability_chunks)


def build_population(probe: Probe, law: Gibbs) -> WeightedSample:
    return WeightedSample(probe.model, *enumerate_states(law))


def draw_systematic_sample(law: Gibbs, row_count: int, rng: np.random.Generator) -> Array:
    """Return `row_count` shuffled rows, among which each state's count is within 1 of its expectation.

    Sampling noise is then negligible, so a learner's error is its bias.
    """
    states, probabilities = enumerate_states(law)
    order = rng.permutation(len(states))
    boundaries = np.floor(row_count * np.cumsum(probabilities[order]) / probabilities.sum() + rng.random()).astype(int)
    return np.asarray(states[rng.permutation(np.repeat(order, np.diff(boundaries, prepend=0)))])


def attach_sample(probe: Probe, law: Gibbs, row_count: int) -> Probe:
    """Return `probe` with `row_count` rows of `law`, which `probe.seed` determines."""
    rng = np.random.default_rng([probe.seed, row_count])
    is_systematic = probe.n <= MAX_SYSTEMATIC_SPIN_COUNT
    spins = draw_systematic_sample(law, row_count, rng) if is_systematic else law.draw(row_count, rng)
    return probe.replace(spins=spins)


def draw_uniform_probe(n: int, row_count: int, rng: np.random.Generator) -> Probe:
    """Return a probe with `row_count` rows of `n` independent uniform spins."""
    return Probe(Model(families.empty(n))).replace(spins=rng.choice(np.array([-1, 1], np.int8), (row_count, n)))

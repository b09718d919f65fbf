"""Mutations of a probe: shrink candidates, random neighbours for localization, and single edits."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.random import Generator

from mplecheck.conformance.declaration import MIN_SQUARE_SIDE, SQUARE_GRAPHS, Declaration
from mplecheck.conformance.inputs.graphs import draw_weighted_graph
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key
from mplecheck.conformance.inputs.space import draw_seed, round_to_four_digits
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.model import Array, Model, build_symmetric_matrix, families, satisfies_formula

# Up to this many items, every chunk is removed in turn. Beyond it, only the first and last chunk of each length.
_MAX_EXHAUSTIVE_ITEM_COUNT = 12
_MAX_REMOVABLE_EDGE_COUNT = 60


def generate_shrink_candidates(probe: Probe, declaration: Declaration) -> list[Probe]:
    """Return simpler probes in the declared scope, in increasing order of `shrink_key`."""
    shrink_key = probe.shrink_key
    candidates = _filter_valid_probes(declaration, _generate_simplifications(probe, declaration))
    return sorted((candidate for candidate in candidates if candidate.shrink_key < shrink_key), key=get_shrink_key)


def generate_mutations(
    probe: Probe, declaration: Declaration, count: int, mutation_probability: float, rng: Generator
) -> list[Probe]:
    """Return up to `count` probes in scope, in which each mutation is applied with `mutation_probability`."""
    mutants = []
    for _ in range(count):
        mutant = probe
        for mutate in _PARAMETER_MUTATIONS if probe.spins is None else _DATA_MUTATIONS:
            if rng.random() < mutation_probability:
                mutant = next(_filter_valid_probes(declaration, [mutate(mutant, rng)]), mutant)
        if mutant is not probe:
            mutants.append(mutant)
    return mutants


def select_spins(probe: Probe, indices: Array, graph: Model | None = None) -> Probe:
    """Return `probe` restricted to the spins `indices`, in that order, with the couplings of `graph` if given."""
    model = probe.model
    renumbering = {int(spin) + 1: index + 1 for index, spin in enumerate(indices)}
    renumbering |= {-old: -new for old, new in renumbering.items()}
    clauses = [[renumbering[literal] for literal in clause if literal in renumbering] for clause in model.formula]
    # Shortening several clauses could leave no solution, so only intact ones are kept then.
    if len(clauses) > 1:
        clauses = [clause for clause, width in zip(clauses, model.formula.widths) if len(clause) == width]
    J = model.couplings[indices][:, indices] if graph is None else graph.couplings
    covariates = dict(zip(model.covariate_names, model.covariates[indices].T)) or None
    return probe.replace(
        model=Model(J, [clause for clause in clauses if clause], covariates=covariates),
        h=probe.fields[indices] if np.ndim(probe.h) else probe.h,
        spins=None if probe.spins is None else probe.spins[:, indices],
    )


def replace_couplings(probe: Probe, J: object) -> Probe:
    return select_spins(probe, np.arange(probe.n), Model(J))


def scale_weights(factor: float, probe: Probe) -> Probe:
    return probe.replace_weights(probe.model.couplings.data * factor)


def negate_literals(probe: Probe) -> Probe:
    return probe.replace_clauses([[-literal for literal in clause] for clause in probe.model.formula])


def negate_last_edge(probe: Probe) -> Probe:
    """Return `probe` with its last coupling negated, which a cache key made from a prefix of J misses."""
    weights = probe.model.couplings.data.copy()
    rows, columns = probe.model.couplings.nonzero()
    if len(weights):
        endpoints = (rows[-1], columns[-1])
        weights[np.isin(rows, endpoints) & np.isin(columns, endpoints)] *= -1
    return probe.replace_weights(weights)


def _filter_valid_probes(declaration: Declaration, probes: Iterable[Probe]) -> Iterator[Probe]:
    for probe in probes:
        scoped_probe = restrict_to_scope(declaration, probe)
        if isinstance(scoped_probe, Probe) and (
            scoped_probe.spins is None or satisfies_formula(scoped_probe.model, scoped_probe.spins).all()
        ):
            yield scoped_probe


def _generate_subsets(item_count: int) -> Iterator[Array]:
    """Yield the indices that remain after removing a half, a quarter, and so on down to one item."""
    chunk_length = item_count
    while chunk_length > 1:
        chunk_length = (chunk_length + 1) // 2
        starts = range(0, item_count, chunk_length)
        for start in starts if item_count <= _MAX_EXHAUSTIVE_ITEM_COUNT else {starts[0], starts[-1]}:
            yield np.delete(np.arange(item_count), slice(start, start + chunk_length))


def _generate_simplifications(probe: Probe, declaration: Declaration) -> Iterator[Probe]:
    model, clauses = probe.model, probe.model.clauses
    yield from _generate_smaller_graphs(probe, declaration)
    if probe.spins is not None:
        yield from (probe.replace(spins=probe.spins[subset]) for subset in _generate_subsets(probe.row_count))
    yield probe.replace_clauses([])
    for subset in _generate_subsets(len(clauses)):
        yield probe.replace_clauses([clauses[index] for index in subset])
    if model.edge_count <= _MAX_REMOVABLE_EDGE_COUNT:
        for subset in [np.arange(0), *_generate_subsets(model.edge_count)]:
            yield replace_couplings(probe, build_symmetric_matrix(model.n, *(column[subset] for column in model.edges)))
    yield _normalize_weights(probe)
    yield probe.replace(representation="default")
    yield probe.replace(h=0.0)
    yield probe.replace(h=float(probe.fields[np.abs(probe.fields).argmax()]))


def _generate_smaller_graphs(probe: Probe, declaration: Declaration) -> Iterator[Probe]:
    if declaration.graphs in SQUARE_GRAPHS:
        graphs = [declaration.build_square_model(side) for side in range(MIN_SQUARE_SIDE, math.isqrt(probe.n))]
    elif declaration.graphs == "regular":
        sizes = {len(subset) for subset in _generate_subsets(probe.n)}
        graphs = [Model(family(n)) for n in sorted(sizes) for family in (families.ring, families.complete)]
    else:
        yield from (select_spins(probe, subset) for subset in _generate_subsets(probe.n))
        return
    yield from (select_spins(probe, np.arange(graph.n), graph) for graph in graphs)


def _compute_mean_absolute_weight(probe: Probe) -> float:
    return float(np.abs(probe.model.couplings.data).mean()) if probe.model.edge_count else 1.0


def _normalize_weights(probe: Probe) -> Probe:
    beta = round_to_four_digits(probe.beta * _compute_mean_absolute_weight(probe))
    return probe.replace_weights(np.sign(probe.model.couplings.data)).replace(beta=beta)


def _redraw_weights(probe: Probe, rng: Generator) -> Probe:
    distribution = str(rng.choice(["unit", "signs", "positive", "real"]))
    scale = _compute_mean_absolute_weight(probe)
    return replace_couplings(probe, draw_weighted_graph(probe.model.couplings, distribution, scale, rng))


def _redraw_scale(probe: Probe, rng: Generator) -> Probe:
    factor = rng.choice([1e-6, 1e-3, 1.0, 1.0, 1.0, 1e3, 1e6]) / _compute_mean_absolute_weight(probe)
    return scale_weights(factor, probe).replace(beta=probe.beta / factor)


def _replace_graph_with_ring(probe: Probe, _: Generator) -> Probe:
    """Return `probe` on a ring, with β·‖J‖ unchanged."""
    weight = _compute_mean_absolute_weight(probe)
    beta = round_to_four_digits(probe.beta * probe.model.operator_norm / (2 * weight))
    return replace_couplings(probe, families.ring(probe.n) * weight).replace(beta=beta)


def _add_ring_edges(probe: Probe, _: Generator) -> Probe:
    J = probe.model.couplings
    ring = families.ring(probe.n)
    return replace_couplings(probe, J + (ring - ring.multiply(J != 0)) * _compute_mean_absolute_weight(probe))


def _truncate_spins(probe: Probe, rng: Generator) -> Probe:
    return select_spins(probe, np.arange(rng.integers(1, probe.n + 1)))


def _truncate_rows(probe: Probe, rng: Generator) -> Probe:
    assert probe.spins is not None
    return probe.replace(spins=probe.spins[: round(probe.row_count ** rng.random())])


def _flip_all_spins(probe: Probe, _: Generator) -> Probe:
    assert probe.spins is not None
    return negate_literals(probe).replace(spins=-probe.spins, h=-probe.h)


def _redraw_beta(probe: Probe, rng: Generator) -> Probe:
    return probe.replace(beta=round_to_four_digits(rng.uniform(0.2, 1.5) / (probe.model.operator_norm or 1)))


RandomMutation = Callable[[Probe, Generator], Probe]

_COMMON_MUTATIONS: tuple[RandomMutation, ...] = (
    _truncate_spins,
    lambda probe, _: select_spins(probe, np.arange(max(1, probe.n - 1))),
    lambda probe, rng: select_spins(probe, rng.permutation(probe.n)),
    lambda probe, _: probe.replace_clauses([]),
    lambda probe, rng: probe.replace_clauses([clause for clause in probe.model.clauses if rng.random() < 0.5]),
    _redraw_scale,
    lambda probe, _: probe.replace(representation="default"),
)
_PARAMETER_MUTATIONS: tuple[RandomMutation, ...] = (
    _replace_graph_with_ring,
    *_COMMON_MUTATIONS,
    _redraw_weights,
    lambda probe, _: probe.replace(beta=-probe.beta),
    _redraw_beta,
    lambda probe, _: probe.replace(h=-probe.h),
    lambda probe, rng: probe.replace(h=float(rng.choice([0.0, 0.0, 0.4, -0.4]))),
    lambda probe, rng: probe.replace(seed=draw_seed(rng)),
)
# The parameters of a probe with data describe the law of that data, so they change only together with it.
_DATA_MUTATIONS: tuple[RandomMutation, ...] = (
    *_COMMON_MUTATIONS,
    _add_ring_edges,
    _truncate_rows,
    _flip_all_spins,
    lambda probe, _: scale_weights(-1, probe).replace(beta=-probe.beta),
)

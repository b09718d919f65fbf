"""The fault models of Markov chains. Each predicts the pmf on a few spins, from a uniform initial state."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, softmax

from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.sampler.distributions import compute_flipped_codes, compute_pmf, enumerate_states
from mplecheck.exact.enumeration import encode_states
from mplecheck.model import Array, satisfies_formula

_DEFAULT_SWEEP_COUNT = 100
_CONVERGENCE_TOLERANCE = 1e-9
_MAX_VACANCY_SPIN_COUNT = 8


def list_chain_faults() -> Iterator[FaultModel]:
    def build_fault(id: str, message: str, predict: Callable[..., Array | None], **options: object) -> FaultModel:
        return FaultModel(f"chain.{id}", message, predict_output=partial(predict, **options))

    message = "only legal flips are proposed, with no correction for their number"
    yield build_fault("legal-proposals", message, _predict_legal_proposals)
    for sweep_count in (1, 2, 3, 5, 10, _DEFAULT_SWEEP_COUNT):
        message = f"not mixed: it has the law of {sweep_count} heat-bath sweeps from a random start"
        yield build_fault("not-mixed", message, _predict_sweeps, sweep_count=sweep_count)
    message = "fixed-order Metropolis that always accepts ties; use random order or heat-bath updates"
    for order in (_list_sites, _list_even_sites_first, _sort_sites_by_colour):
        yield build_fault(
            "metropolis-ties", message, _predict_sweeps, compute_acceptance=_accept_metropolis, list_sites=order
        )
    for id, message, get_couplings in _COUPLING_FAULTS:
        yield build_fault(id, message, _predict_sweeps, get_couplings=get_couplings)
    for name, sites in (("last", slice(-1)), ("first", slice(1, None))):
        message = f"the {name} spin is never updated"
        yield build_fault(f"{name}-spin-skipped", message, _predict_sweeps, list_sites=partial(_slice_sites, sites))
    yield build_fault("simultaneous-updates", "neighbours are updated simultaneously", _predict_simultaneous_updates)
    yield build_fault("rejections-dropped", "only accepted moves are recorded", _predict_accepted_moves)
    for value in (1, -1):
        message = "0/1 start: spins that start at 0 stay there when flipped"
        yield build_fault("zero-one-start", message, _predict_vacancies, reported_value=value)


def _drop_neighbours(selection: slice, probe: Probe) -> Array:
    J = probe.model.dense.copy()
    for row in J:
        row[np.flatnonzero(row)[selection]] = 0
    return J


_COUPLING_FAULTS: list[tuple[str, str, Callable[[Probe], Array]]] = [
    (
        "diagonal-field",
        "the diagonal of J acts as a field",
        lambda probe: probe.model.dense + probe.diagonal * np.eye(probe.n),
    ),
    ("upper-triangle", "only the upper triangle of J enters the field", lambda probe: np.triu(probe.model.dense)),
    ("lower-triangle", "only the lower triangle of J enters the field", lambda probe: np.tril(probe.model.dense)),
    (
        "last-neighbour-dropped",
        "each spin's last neighbour is dropped from its field",
        partial(_drop_neighbours, slice(-1, None)),
    ),
    (
        "first-neighbour-dropped",
        "each spin's first neighbour is dropped from its field",
        partial(_drop_neighbours, slice(1)),
    ),
]
"""The id, the message, and the matrix from which the chain computes its local fields."""


def _list_sites(probe: Probe) -> Iterable[int]:
    return range(probe.n)


def _slice_sites(selection: slice, probe: Probe) -> Iterable[int]:
    return range(probe.n)[selection]


def _list_even_sites_first(probe: Probe) -> Iterable[int]:
    return [*range(0, probe.n, 2), *range(1, probe.n, 2)]


def _sort_sites_by_colour(probe: Probe) -> Iterable[int]:
    colours: list[int] = []
    for spin, row in enumerate(probe.model.dense):
        neighbour_colours = {colours[neighbour] for neighbour in np.flatnonzero(row[:spin])}
        colours.append(min(set(range(spin + 1)) - neighbour_colours))
    return sorted(range(probe.n), key=colours.__getitem__)


def _accept_metropolis(log_ratios: Array) -> Array:
    return np.asarray(np.exp(np.minimum(log_ratios, 0)))


def _compute_log_ratios(probe: Probe, J: Array) -> Array:
    """Return the change in log-weight from flipping each spin of each state, with shape (2ⁿ, n)."""
    states = enumerate_states(probe.n)
    return np.asarray(-2 * states * (probe.beta * states @ J.T + probe.fields))


def _find_legal_flips(probe: Probe) -> Array:
    """Return whether each flip leads from a solution to a solution, with shape (2ⁿ, n)."""
    is_solution = satisfies_formula(probe.model, enumerate_states(probe.n))
    return np.asarray(is_solution[:, None] & is_solution[compute_flipped_codes(probe.n)])


def _predict_sweeps(
    probe: Probe,
    compute_acceptance: Callable[[Array], Array] = expit,
    get_couplings: Callable[[Probe], Array] = lambda probe: probe.model.dense,
    list_sites: Callable[[Probe], Iterable[int]] = _list_sites,
    sweep_count: int = _DEFAULT_SWEEP_COUNT,
) -> Array:
    acceptance_rates = compute_acceptance(_compute_log_ratios(probe, get_couplings(probe)))
    flip_probabilities = np.ascontiguousarray((acceptance_rates * _find_legal_flips(probe)).T)
    flipped_codes = np.ascontiguousarray(compute_flipped_codes(probe.n).T)
    is_solution = satisfies_formula(probe.model, enumerate_states(probe.n))
    pmf, sites = is_solution / is_solution.sum(), list(list_sites(probe))
    for _ in range(sweep_count):
        previous_pmf = pmf
        for site in sites:
            outflow = pmf * flip_probabilities[site]
            pmf = pmf - outflow + outflow[flipped_codes[site]]
        if np.abs(pmf - previous_pmf).sum() < _CONVERGENCE_TOLERANCE:
            break
    return np.asarray(pmf)


def _predict_simultaneous_updates(probe: Probe) -> Array | None:
    if len(probe.model.formula):
        return None
    states = enumerate_states(probe.n)
    theta = probe.beta * states @ probe.model.dense + probe.fields
    return np.asarray(softmax(states @ probe.fields + np.logaddexp(theta, -theta).sum(axis=1)))


def _predict_accepted_moves(probe: Probe) -> Array:
    acceptance_rates = _accept_metropolis(_compute_log_ratios(probe, probe.model.dense)) * _find_legal_flips(probe)
    weights = compute_pmf(probe.law) * acceptance_rates.sum(axis=1)
    return np.asarray(weights / weights.sum())


def _predict_legal_proposals(probe: Probe) -> Array:
    weights = compute_pmf(probe.law) * _find_legal_flips(probe).sum(axis=1)
    return np.asarray(weights / weights.sum())


def _predict_vacancies(probe: Probe, reported_value: int) -> Array | None:
    """Return the pmf if each spin stays 0 with probability ½, and is then output as `reported_value`."""
    if probe.n > _MAX_VACANCY_SPIN_COUNT or len(probe.model.formula):
        return None
    states = np.array(list(product((-1, 0, 1), repeat=probe.n)))
    log_weights = np.vecdot(states @ probe.law.dense, states) / 2 + states @ probe.fields
    weights = np.exp(log_weights - log_weights.max())
    occupancy_codes = encode_states(np.abs(states))
    weights /= np.bincount(occupancy_codes, weights)[occupancy_codes] * 2**probe.n
    return np.bincount(encode_states(np.where(states == 0, reported_value, states)), weights)


def label_solution_components(probe: Probe) -> Array:
    """Return the label of each state's connected component under single flips between solutions."""
    codes, sites = np.nonzero(_find_legal_flips(probe))
    edges = codes, compute_flipped_codes(probe.n)[codes, sites]
    graph = sparse.coo_array((np.ones(len(codes)), edges), shape=(2**probe.n,) * 2)
    return np.asarray(connected_components(graph)[1])

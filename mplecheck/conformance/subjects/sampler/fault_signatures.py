"""Faults that predict no single distribution. Each is recognized by a signature in the draws of one probe."""

from collections.abc import Callable, Sequence
from itertools import permutations, takewhile
from typing import NamedTuple

import numpy as np

from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.subjects.sampler.chain_faults import label_solution_components
from mplecheck.conformance.subjects.sampler.distribution_tests import compare_with_pmf
from mplecheck.conformance.subjects.sampler.distributions import (
    MAX_ENUMERATED_SPIN_COUNT,
    compute_pmf,
    enumerate_states,
)
from mplecheck.conformance.subjects.sampler.observations import Observation
from mplecheck.exact.enumeration import encode_states
from mplecheck.model import Array

MIN_FIT_P_VALUE = 1e-4
"""The p-values are conservative, so the true fault almost never has a smaller one."""
REDUCIBLE_CHAIN = Cause("chain.reducible", "single flips cannot cross between the components of the solution set")

_MAX_PERMUTATION_SPIN_COUNT, _MAX_GAUGE_SPIN_COUNT = 6, 10
_CONCENTRATION_THRESHOLD = 0.9
_MIN_GROUND_STATE_RATIO = 0.8
_MIN_PROBABILITY = 1e-300


class _FaultSignature(NamedTuple):
    cause: Cause
    match_observation: Callable[[Observation], bool | None]
    """Returns whether a failing observation has the signature, or None if that cannot be decided."""
    min_match_count: int


def diagnose_by_signature(failing: Sequence[Observation]) -> Cause | None:
    """Return the first cause whose signature enough of `failing` have, and none lacks."""
    for signature in _SIGNATURES:
        matches = list(takewhile(lambda match: match is not False, map(signature.match_observation, failing)))
        if len(matches) == len(failing) and matches.count(True) >= signature.min_match_count:
            return signature.cause
    return None


def _count_states(observation: Observation, max_spin_count: int = MAX_ENUMERATED_SPIN_COUNT) -> Array | None:
    if not observation.output.has_spins or observation.probe.n > max_spin_count:
        return None
    return np.bincount(encode_states(observation.independent_rows.values), minlength=2**observation.probe.n)


def _fits_pmf(observation: Observation, pmf: Array) -> bool:
    return compare_with_pmf(observation, pmf).p_value > MIN_FIT_P_VALUE


def _fits_within_classes(observation: Observation, label_states: Callable[[], Array]) -> bool | None:
    """Return whether the distribution is correct conditional on the class that `label_states` gives each state."""
    if (counts := _count_states(observation)) is None:
        return None
    labels, pmf = label_states(), compute_pmf(observation.probe.law)
    class_frequencies = np.bincount(labels, counts) / counts.sum()
    class_probabilities = np.maximum(np.bincount(labels, pmf), _MIN_PROBABILITY)
    return _fits_pmf(observation, pmf * (class_frequencies / class_probabilities)[labels])


def fits_within_components(observation: Observation) -> bool | None:
    """Return whether the distribution is correct within each connected component of the solution set."""
    has_formula = len(observation.probe.model.formula) > 0
    return has_formula and _fits_within_classes(observation, lambda: label_solution_components(observation.probe))


def _conserves_parity(observation: Observation) -> bool | None:
    n = observation.probe.n
    if not observation.output.has_spins or n == 1 or _is_periodic(observation):
        return None
    parities = observation.output.values.prod(axis=-1)
    if np.ptp(parities, axis=1 if observation.chain_length > 1 else None).any():
        return False
    return _fits_within_classes(observation, lambda: (enumerate_states(n).prod(axis=1) > 0).astype(int))


def _is_periodic(observation: Observation) -> bool | None:
    probe, spins = observation.probe, observation.output.values
    if observation.chain_length == 1:
        return False
    if not observation.output.has_spins or probe.law.edge_count or probe.fields.any():
        return None
    overlaps = (spins * spins[:, :1]).sum(axis=-1)
    return bool((np.abs(overlaps) == probe.n).all() and (overlaps < 0).any())


def _concentrates_on_ground_states(observation: Observation) -> bool | None:
    if (counts := _count_states(observation)) is None:
        return None
    pmf = compute_pmf(observation.probe.law)
    is_ground_state = pmf >= pmf.max() * _MIN_GROUND_STATE_RATIO
    # If the law itself concentrates on those states, as a uniform law does, the signature does not discriminate.
    if pmf[is_ground_state].sum() > _CONCENTRATION_THRESHOLD**2:
        return None
    return bool(counts[is_ground_state].sum() >= _CONCENTRATION_THRESHOLD * counts.sum())


def _fits_best_relabelling(observation: Observation, counts: Array, relabellings: Array) -> bool | None:
    """Test the most likely of `relabellings`, each row of which maps a state's code to the code of its preimage."""
    # Some relabelling maps any state to any other, so nearly constant draws are uninformative.
    if counts.max() >= _CONCENTRATION_THRESHOLD * counts.sum() / 2:
        return None
    pmf = compute_pmf(observation.probe.law)
    log_likelihoods = np.log(pmf + _MIN_PROBABILITY)[relabellings] @ counts
    return _fits_pmf(observation, pmf[relabellings[log_likelihoods.argmax()]])


def _fits_permutation(observation: Observation) -> bool | None:
    if (counts := _count_states(observation, _MAX_PERMUTATION_SPIN_COUNT)) is None:
        return None
    n = observation.probe.n
    orders = np.array(list(permutations(range(n))))
    return _fits_best_relabelling(observation, counts, encode_states(enumerate_states(n)[:, orders]).T)


def _fits_gauge_transform(observation: Observation) -> bool | None:
    if (counts := _count_states(observation, _MAX_GAUGE_SPIN_COUNT)) is None:
        return None
    codes = np.arange(len(counts))
    return _fits_best_relabelling(observation, counts, codes[:, None] ^ codes)


_PARITY_MESSAGE = "a conserved parity: it reaches only states with an even, or only an odd, number of +1"
_PERIODIC_MESSAGE = "a periodic chain: at β = 0 every spin flips in every sweep, so it never forgets its start"
_GAUGE_MESSAGE = "a gauge is not undone: some spins come back with the opposite sign"
_SIGNATURES = (
    _FaultSignature(Cause("chain.conserved-parity", _PARITY_MESSAGE), _conserves_parity, 1),
    _FaultSignature(Cause("chain.periodic", _PERIODIC_MESSAGE), _is_periodic, 1),
    _FaultSignature(Cause("beta.infinite", "it is an optimiser: far too cold"), _concentrates_on_ground_states, 5),
    _FaultSignature(Cause("order.permuted", "the columns are in another order than the spins"), _fits_permutation, 5),
    _FaultSignature(Cause("output.gauge-transformed", _GAUGE_MESSAGE), _fits_gauge_transform, 5),
)

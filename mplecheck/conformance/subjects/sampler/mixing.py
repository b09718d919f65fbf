"""The probes on which a correct Markov chain must pass, and the number of a chain's rows per sweep."""

import math
from enum import Enum, auto

import numpy as np

from mplecheck.conformance.inputs.coverage import count_components
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import round_to_four_digits
from mplecheck.conformance.subjects.sampler.adapter import SamplerOutput
from mplecheck.conformance.subjects.sampler.distributions import (
    MAX_ENUMERATED_SPIN_COUNT,
    compute_pmf,
    enumerate_states,
)
from mplecheck.model import Array, Law, compute_local_fields, satisfies_formula
from mplecheck.sampling import run_heat_bath

# A chain of 100 sweeps must pass even with random site selection, which takes about twice as many sweeps.
_COALESCENCE_SWEEP_COUNT = 30
_SMALL_MODEL_PAIR_COUNT, _LARGE_MODEL_PAIR_COUNT = 512, 64
_CANDIDATES_PER_INITIAL_STATE = 12
_BETA_REDUCTION_FACTOR, _MAX_REDUCTION_COUNT = 0.75, 8
_MAX_REJECTION_PROPOSAL_COUNT = 3e6
_MIN_DETERMINISTIC_FIELD = 20
"""A spin opposes a local field of this magnitude less than once in 10¹⁷ updates."""

_REFERENCE_CHAIN_COUNT, _REFERENCE_SWEEP_COUNT = 64, 4
# Estimates up to this value count as 1, because correct sweeps differ that much in speed and the estimate is noisy.
_SINGLE_SWEEP_THRESHOLD = 2.5
_MAX_DRAWS_PER_SWEEP_PER_SPIN = 4
# A statistic that changes in a smaller fraction of sweeps cannot be timed in a short call.
_MIN_JUMP_FREQUENCY = 0.3


class Regime(Enum):
    """A class of probes, defined by what a correct Markov chain guarantees on them."""

    FAST_MIXING = auto()
    """Coupled heat-bath chains coalesce quickly, so a chain must have the joint distribution."""
    ZERO_TEMPERATURE = auto()
    """Every update is deterministic, so a chain reaches some mode and has the conditional distributions."""
    SLOW_MIXING = auto()
    """A chain guarantees nothing."""

    def includes_probe(self, probe: Probe, rng: np.random.Generator) -> bool:
        if self is Regime.ZERO_TEMPERATURE:
            return _has_deterministic_updates(probe)
        return self is Regime.SLOW_MIXING or chains_coalesce(probe.law, rng)

    def transform_input(self, probe: Probe, rng: np.random.Generator) -> Probe | None:
        """Return `probe` adapted to this regime, or None to reject it."""
        if self is Regime.FAST_MIXING:
            return reduce_beta_until_coalescence(probe, rng)
        return probe if self.includes_probe(probe, rng) and _is_rejection_sampling_feasible(probe) else None


def _is_rejection_sampling_feasible(probe: Probe) -> bool:
    """Return whether proposals from the law without the formula give `probe.row_count` solutions in time."""
    if probe.n > MAX_ENUMERATED_SPIN_COUNT or not len(probe.model.formula):
        return True
    is_solution = satisfies_formula(probe.model, enumerate_states(probe.n))
    acceptance_rate = compute_pmf(probe.replace_clauses([]).law) @ is_solution
    return bool(acceptance_rate * _MAX_REJECTION_PROPOSAL_COUNT >= probe.row_count)


def _has_deterministic_updates(probe: Probe) -> bool:
    # With one random update, a chain could leave its mode late and be observed between two modes.
    is_forest = probe.model.edge_count == probe.n - count_components(probe)
    if probe.n > MAX_ENUMERATED_SPIN_COUNT or len(probe.model.formula) or not is_forest:
        return False
    local_fields = compute_local_fields(probe.law, enumerate_states(probe.n)) + probe.fields
    return bool((np.abs(local_fields[:, probe.law.degrees > 0]) > _MIN_DETERMINISTIC_FIELD).all())


def chains_coalesce(law: Law, rng: np.random.Generator) -> bool:
    """Return whether all pairs of heat-bath chains with overdispersed starts and common random numbers coalesce."""
    initial_states = _draw_initial_states(law, rng)
    if not len(initial_states):
        return False
    seed = rng.integers(2**63)
    first, second = [
        run_heat_bath(law, states, _COALESCENCE_SWEEP_COUNT, np.random.default_rng(seed))
        for states in (initial_states, initial_states[rng.permutation(len(initial_states))])
    ]
    return bool(np.array_equal(first, second))


def reduce_beta_until_coalescence(probe: Probe, rng: np.random.Generator) -> Probe | None:
    """Scale `probe.beta` down until coupled heat-bath chains coalesce.

    Return None after `_MAX_REDUCTION_COUNT` reductions, or if rejection sampling of the formula is infeasible.
    """
    for _ in range(_MAX_REDUCTION_COUNT):
        if chains_coalesce(probe.law, rng):
            return probe if _is_rejection_sampling_feasible(probe) else None
        probe = probe.replace(beta=round_to_four_digits(probe.beta * _BETA_REDUCTION_FACTOR))
    return None


def _draw_initial_states(law: Law, rng: np.random.Generator) -> Array:
    """Return solutions of the formula. A small model gets all of them, so that no mode is missed."""
    if law.n <= MAX_ENUMERATED_SPIN_COUNT:
        solutions: Array = enumerate_states(law.n)[satisfies_formula(law, enumerate_states(law.n))]
        return np.tile(solutions, (math.ceil(_SMALL_MODEL_PAIR_COUNT / max(len(solutions), 1)), 1))
    candidate_count = _LARGE_MODEL_PAIR_COUNT * (_CANDIDATES_PER_INITIAL_STATE if len(law.formula) else 1)
    candidates = (2 * rng.integers(0, 2, (candidate_count, law.n), np.int8) - 1).astype(np.int8)
    candidates[0], candidates[1] = 1, -1
    solutions = candidates[satisfies_formula(law, candidates)]
    return np.asarray(solutions[: _LARGE_MODEL_PAIR_COUNT if len(solutions) >= _LARGE_MODEL_PAIR_COUNT else 0])


def estimate_draws_per_sweep(probe: Probe, output: SamplerOutput, rng: np.random.Generator) -> int:
    """Return the rows of `output` in which its sufficient statistics diffuse as far as in one heat-bath sweep."""
    initial_states = _draw_initial_states(probe.law, rng)
    if not len(initial_states):
        return 1
    initial_states = initial_states[rng.integers(len(initial_states), size=_REFERENCE_CHAIN_COUNT)]
    states = [run_heat_bath(probe.law, initial_states, _COALESCENCE_SWEEP_COUNT, rng)]
    for _ in range(_REFERENCE_SWEEP_COUNT):
        states.append(run_heat_bath(probe.law, states[-1], 1, rng))
    reference_jumps = np.diff(SamplerOutput(np.array(states)).compute_statistics(probe), axis=0).reshape(-1, 2)
    actual_jumps = np.diff(output.compute_statistics(probe), axis=0)
    estimate = 1.0
    for reference, actual in zip(reference_jumps.T, actual_jumps.T):
        if np.mean(~np.isclose(reference, 0, atol=1e-9 * np.abs(reference).max())) >= _MIN_JUMP_FREQUENCY:
            mean_square = np.mean(reference**2)
            min_mean_square = mean_square / (_MAX_DRAWS_PER_SWEEP_PER_SPIN * probe.n)
            estimate = max(estimate, mean_square / max(np.mean(actual**2), min_mean_square))
    return 1 if estimate <= _SINGLE_SWEEP_THRESHOLD else math.ceil(estimate)

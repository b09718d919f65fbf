"""Search for the modes of a law: the metastable regions that heat-bath chains are slow to leave."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from mplecheck.model import Array, Law
from mplecheck.sampling.exact.perfect import draw_independent_spins
from mplecheck.sampling.mcmc.single_spin import HeatBath
from mplecheck.sampling.protocols import InitialStates

PILOT_SWEEP_COUNT = 12
"""Pilot chains run in segments of this many sweeps."""

_MAX_SEGMENT_COUNT, _MAX_ITERATION_COUNT = 4, 12
_PILOT_CHAINS_PER_MODE = 16
"""Pilot chains per known mode in one iteration. If they find no new mode, the search has converged."""
_VARIANCE_REGULARIZER = 1e-3


class Modes(NamedTuple):
    """The distinct final states of the pilot chains."""

    states: Array
    chain_counts: Array
    energies: Array

    def concatenate_with(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(self, other)))

    def select_farthest_states(self, state_count: int) -> Array:
        """Return up to `state_count` states by farthest-point sampling, starting from the one of highest weight."""
        means = (self.chain_counts / self.chain_counts.sum()).astype(np.float32) @ self.states
        # Standardizing upweights rare values, so that a small, rare mode is distinguishable from noise in other spins.
        z_scores = (self.states - means) / np.sqrt(1 + _VARIANCE_REGULARIZER - means**2)
        squared_norms = np.vecdot(z_scores, z_scores)
        selected_indices, min_distances = [int(self.energies.argmax())], np.full(len(z_scores), np.inf)
        while len(selected_indices) < min(state_count, len(z_scores)):
            last_index = selected_indices[-1]
            min_distances = np.minimum(
                min_distances, squared_norms + squared_norms[last_index] - 2 * (z_scores @ z_scores[last_index])
            )
            min_distances[last_index] = -np.inf
            selected_indices.append(int(min_distances.argmax()))
        return np.asarray(self.states[selected_indices])


class ModeSearchResult(NamedTuple):
    modes: Modes
    last_pilot_states: Array | None = None
    """The initial states of the last iteration's pilot chains, if that iteration found no new mode."""


def search_modes(
    law: Law,
    pilot_states: Array,
    project_to_solutions: Callable[[Array], Array],
    max_mode_count: int,
    max_chain_count: float,
    rng: np.random.Generator,
) -> ModeSearchResult:
    """Search for modes with pilot chains initialized by crossover of the known modes.

    Stop when an iteration finds no new mode, the mode count exceeds `max_mode_count`, or an iteration needs more than
    `max_chain_count` chains. `project_to_solutions` maps each initial state to a satisfying assignment.
    """
    _, modes = _run_coupled_chains(law, pilot_states[:0], pilot_states, rng)
    if 2 * len(modes.states) > len(pilot_states):  # The chains do not coalesce, so their states are not modes.
        return ModeSearchResult(modes)
    for _iteration in range(_MAX_ITERATION_COUNT):
        chain_count = max(len(pilot_states), _PILOT_CHAINS_PER_MODE * len(modes.states))
        if len(modes.states) > max_mode_count or chain_count > max(len(pilot_states), max_chain_count):
            break
        offspring = project_to_solutions(_apply_crossover(modes.states, pilot_states, chain_count, rng))
        rerun_modes, new_modes = _run_coupled_chains(law, modes.states, offspring, rng)
        if not len(new_modes.states):
            is_complete = len(offspring) >= chain_count  # On a hard formula the solver may stop early.
            # One random sequence can move all coupled chains out of a mode, so the states of both runs are kept.
            return ModeSearchResult(modes.concatenate_with(rerun_modes), offspring if is_complete else None)
        modes = modes.concatenate_with(new_modes)
    return ModeSearchResult(modes)


def _apply_crossover(modes: Array, pilot_states: Array, chain_count: int, rng: np.random.Generator) -> Array:
    """Return random `modes`, each flipped on the spins where two random states differ, or on the complement.

    The spins on which two states differ tend to flip collectively.
    """
    pools = [modes, modes, pilot_states]
    count_per_pool = math.ceil(chain_count / len(pools))
    masks = np.vstack([rng.choice(pool, count_per_pool) * rng.choice(pool, count_per_pool) for pool in pools])
    return np.asarray(rng.choice(modes, len(masks)) * masks * draw_independent_spins(0.5, (len(masks), 1), rng))


def _run_coupled_chains(
    law: Law, known_modes: Array, pilot_states: Array, rng: np.random.Generator
) -> tuple[Modes, Modes]:
    """Run coupled chains from `known_modes` and `pilot_states`.

    Return the final states of the former, and the final states that only the latter reached.
    """
    markov_kernel = HeatBath.from_initial_states(law, InitialStates(np.vstack([known_modes, pilot_states])), rng)
    # With common random numbers, chains in one mode coalesce, and only chains in different modes stay distinct.
    markov_kernel.chains.share_random_numbers()
    previous_count = len(pilot_states)
    for _segment in range(_MAX_SEGMENT_COUNT):
        markov_kernel.advance_chains(PILOT_SWEEP_COUNT)
        final_states = np.ascontiguousarray(markov_kernel.chains.spins.T)
        row_keys = final_states.view(f"V{law.n}").ravel()
        _, first_indices, counts = np.unique(row_keys, return_index=True, return_counts=True)
        is_new = first_indices >= len(known_modes)
        if is_new.sum() in (0, previous_count) or len(first_indices) == 1:
            break
        previous_count = int(is_new.sum())
    modes = Modes(final_states[first_indices], counts, markov_kernel.chains.energies[first_indices])
    return Modes(*(array[~is_new] for array in modes)), Modes(*(array[is_new] for array in modes))

"""Initial states of Markov chains.

The convergence diagnostics need overdispersed initial states. Uniform random states are insufficient, because they can
all converge to one mode of negligible probability. So many pilot chains start from ordered states of several types, and
the main chains start from the most distant states that those reach.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from mplecheck.model import Array, Formula, Law, Network, can_flip, compute_local_fields
from mplecheck.sampling.mcmc.mode_search import PILOT_SWEEP_COUNT, search_modes
from mplecheck.sampling.mcmc.sat_solver import MAX_CONFLICT_COUNT, SolutionFinder
from mplecheck.sampling.mcmc.single_spin import HeatBath
from mplecheck.sampling.protocols import InitialStates, ModeList

MIN_CHAIN_COUNT = 16

_MAX_PILOT_CHAIN_COUNT = 256
_PILOT_BUDGET_FRACTION, _PILOT_WORK_RANGE = 0.1, (2e8, 3e9)
"""One iteration of the mode search may use this fraction of the budget, clipped to this range."""
_SOLVER_WORK = 300
"""The work per spin and per literal of one solution, in approximate nanoseconds."""
_EIGENVECTOR_COUNT, _POWER_ITERATION_COUNT, _ITERATIONS_PER_QR = 8, 16, 4
_FIXED_PATTERN_COUNT, _RANDOM_PATTERN_TYPE_COUNT = 4, 4
_TEMPERED_SCALE_RANGE = 0.2, 0.95
_QUENCH_SCALE = 4.0
"""The inverse temperature of a quench, relative to the law."""
_SOLVER_BATCH_SIZE = 8
_MAX_FLIPPED_SOLUTION_COUNT = 8
_MAX_USER_STATE_COUNT = 4


def draw_random_solutions(network: Network, state_count: int, rng: np.random.Generator) -> Array:
    """Return `state_count` uniform random int8 rows, each projected to a nearby solution if there is a formula."""
    with SolutionFinder(network) as solution_finder:
        return solution_finder.find_nearby_solutions(_draw_rademacher(state_count, network.n, rng))


def require_satisfiable(network: Network) -> None:
    draw_random_solutions(network, 1, np.random.default_rng(0))


def find_overdispersed_states(
    law: Law, state_count: int, rng: np.random.Generator, user_states: Array | None, budget: float, max_mode_count: int
) -> InitialStates:
    """Return `state_count` initial states in as many distinct modes as possible, including a few of `user_states`."""
    pilot_chain_work = 3 * PILOT_SWEEP_COUNT * HeatBath.estimate_sweep_work(law)
    if len(law.formula):
        pilot_chain_work += _SOLVER_WORK * (law.n + law.formula.literals.size)
    max_chain_count = np.clip(_PILOT_BUDGET_FRACTION * budget, *_PILOT_WORK_RANGE) / pilot_chain_work
    preferred_phases = _build_ordered_states(
        law, int(np.clip(max_chain_count, state_count, _MAX_PILOT_CHAIN_COUNT)), rng
    )
    with SolutionFinder(law) as solution_finder:
        project_to_solutions = partial(_project_to_solutions, law, solution_finder, rng=rng)
        pilot_states = project_to_solutions(preferred_phases)
        flip_search = _find_flipped_solutions(law, solution_finder, pilot_states)
        priority_states = flip_search.rows
        if user_states is not None:
            selected_user_states = user_states[rng.permutation(len(user_states))[:_MAX_USER_STATE_COUNT]]
            priority_states = np.vstack(
                [solution_finder.find_nearby_solutions(_to_spins(selected_user_states)), priority_states]
            )
        pilot_states = np.vstack([priority_states, pilot_states])
        if len(pilot_states) < 2 * state_count:
            return replace(flip_search, rows=np.resize(pilot_states, (state_count, law.n)))
        modes, last_pilot_states = search_modes(
            law, pilot_states, project_to_solutions, max_mode_count, max_chain_count, rng
        )
    # Modes alternate with pilot initial states, so that a kernel that uses only the first rows gets both.
    pairs = zip_longest(modes.select_farthest_states(state_count // 2), pilot_states[:state_count])
    rows = [row for pair in pairs for row in pair if row is not None]
    mode_list = (
        None if last_pilot_states is None else ModeList(modes.states, np.vstack([pilot_states, last_pilot_states]))
    )
    return replace(flip_search, rows=np.array(rows[:state_count]), mode_list=mode_list)


def _to_spins(values: Array) -> Array:
    return np.where(values < 0, np.int8(-1), np.int8(1))


def _draw_rademacher(state_count: int, n: int, rng: np.random.Generator) -> Array:
    return np.asarray(2 * rng.integers(2, size=(state_count, n), dtype=np.int8) - 1)


def _build_ordered_states(law: Law, state_count: int, rng: np.random.Generator) -> Array:
    """Return `state_count` configurations of several types, in pairs of opposite sign. They may violate the formula."""
    eigenvectors = _estimate_leading_eigenvectors(law, rng)
    count_per_type = math.ceil((state_count / 2 - _FIXED_PATTERN_COUNT) / _RANDOM_PATTERN_TYPE_COUNT)
    random_states = _draw_rademacher(count_per_type, law.n, rng)
    # The modes of the couplings alone, which chains from random states can miss when there is a field.
    zero_field_law = Law(law.couplings, np.zeros(law.n), Formula())
    # Chains at higher temperature respond to the fields and clauses, but still cross their energy barriers.
    tempered_states = _run_pilot_chains(law, random_states, rng.uniform(*_TEMPERED_SCALE_RANGE, count_per_type), rng)
    # The signs of a random combination of eigenvectors orient each block of a model independently.
    eigenvector_combinations = rng.standard_normal((count_per_type, eigenvectors.shape[1])) @ eigenvectors.T
    random_patterns = [
        _run_pilot_chains(zero_field_law, random_states, _QUENCH_SCALE, rng),
        random_states,
        eigenvector_combinations,
        tempered_states,
    ]
    fixed_patterns = [np.ones(law.n), eigenvectors[:, -1], eigenvectors[:, 0]]
    fixed_patterns.append(law.fields if np.ptp(law.fields) else law.couplings @ random_states[0])
    patterns = [*fixed_patterns, *(row for rows in zip(*random_patterns) for row in rows)]
    signs = np.array([_to_spins(pattern) for pattern in patterns])
    return np.stack([signs, -signs], axis=1).reshape(-1, law.n)[:state_count]


def _estimate_leading_eigenvectors(law: Law, rng: np.random.Generator) -> Array:
    """Return approximate eigenvectors of J with the largest |eigenvalues|, as columns sorted by eigenvalue."""
    couplings = (law.dense if law.is_dense else law.couplings) / (law.max_row_sum or 1.0)
    basis = rng.standard_normal((law.n, min(law.n, _EIGENVECTOR_COUNT)))
    for iteration in range(1, _POWER_ITERATION_COUNT + 1):
        basis = couplings @ basis
        if iteration % _ITERATIONS_PER_QR == 0:
            basis = np.linalg.qr(basis)[0]
    _, rotation = np.linalg.eigh(basis.T @ (couplings @ basis))
    return np.asarray(basis @ rotation)


def _run_pilot_chains(
    law: Law, rows: Array, inverse_temperature_scale: Array | float, rng: np.random.Generator
) -> Array:
    markov_kernel = HeatBath(law).copy_with_states(rows.T[:, None], rng, inverse_temperature_scale)
    markov_kernel.advance_chains(PILOT_SWEEP_COUNT)
    return markov_kernel.chains.spins.T


def _project_to_solutions(
    law: Law, solution_finder: SolutionFinder, preferred_phases: Array, rng: np.random.Generator
) -> Array:
    """Return a solution near each row of `preferred_phases`, stopping early after `MAX_CONFLICT_COUNT` conflicts."""
    if not len(law.formula):
        return preferred_phases
    batches = []
    for batch_start in range(0, len(preferred_phases), _SOLVER_BATCH_SIZE):
        rows = preferred_phases[batch_start : batch_start + _SOLVER_BATCH_SIZE]
        # A small subset of the solutions has weight only if its energy gain is large, so strong fields get priority.
        aligned_fields = np.maximum(rows * (compute_local_fields(law, rows) + law.fields), 0)
        batches.append(solution_finder.find_nearby_solutions(rows, (1 + aligned_fields) * rng.random(rows.shape)))
        if solution_finder.conflict_count > MAX_CONFLICT_COUNT:
            break
    return np.vstack(batches)


def _find_flipped_solutions(law: Law, solution_finder: SolutionFinder, rows: Array) -> InitialStates:
    """Add solutions until every unforced spin is flippable or has both values, up to `_MAX_FLIPPED_SOLUTION_COUNT`."""
    flipped_solutions = rows[:0]
    is_frozen = (rows == rows[0]).all(axis=0) & ~can_flip(law, rows).any(axis=0)
    while is_frozen.any():
        flip_result = solution_finder.find_flipped_solution(rows[0], np.flatnonzero(is_frozen))
        if flip_result.is_unsatisfiable:
            break
        if flip_result.solution is None or len(flipped_solutions) == _MAX_FLIPPED_SOLUTION_COUNT:
            return InitialStates(
                flipped_solutions, frozen_spin_count=int(is_frozen.sum()), solver_hit_limit=flip_result.solution is None
            )
        flipped_solutions = np.vstack([flipped_solutions, flip_result.solution])
        is_frozen &= (flip_result.solution == rows[0]) & ~can_flip(law, flipped_solutions[-1:])[0]
    return InitialStates(flipped_solutions)

"""The functions of the faulty samplers. `faulty_samplers` registers them with their expected results."""

import random

import numpy as np
from scipy.special import expit, softmax

from support.correct_samplers import (
    compute_log_weights,
    draw_states,
    draw_uniform_solutions,
    enumerate_states,
    run_chain,
    run_sweeps,
    sample_exactly,
    sample_with_mplecheck,
    sample_wolff,
    satisfies_clauses,
)


def transform_parameters(transform):
    """Return an exact sampler of the law with the parameters ``transform(J, beta, h)``."""
    return lambda J, beta, h, size, seed: sample_exactly(*transform(J, beta, h), size, seed)


def transform_clauses(transform):
    return lambda J, beta, h, size, seed, clauses: sample_exactly(J, beta, h, size, seed, transform(clauses))


def transform_seed(transform):
    return lambda J, beta, h, size, seed: sample_exactly(J, beta, h, size, transform(seed))


def transform_rows(transform):
    return lambda J, beta, h, size, seed: transform(sample_exactly(J, beta, h, size, seed))


def build_sweep_sampler(transform_couplings=lambda J: J, list_sites=range, **sweep_options):
    """Return a sampler that runs one chain per row. `list_sites` maps n to the update order."""

    def sample_rows(J, beta, h, size, seed):
        rng = np.random.default_rng(seed)
        spins = draw_uniform_solutions(len(J), size, [], rng)
        return run_sweeps(spins, transform_couplings(J), beta, h, rng, sites=list_sites(len(J)), **sweep_options)

    return sample_rows


def build_scaled_chain(beta_factor):
    return lambda J, beta, h, size, seed: run_chain(J, beta_factor * beta, h, size, seed)


def run_short_chains(J, beta, h, size, seed):
    """Run one chain of 40 sweeps per row, which is correct where a chain mixes quickly."""
    return run_chain(J, beta, h, size, seed, update_count=40 * len(J), restart=True)


def compute_metropolis_acceptance(log_ratios):
    return np.exp(np.minimum(log_ratios, 0))


def compute_overflowing_acceptance(log_ratios):
    with np.errstate(all="ignore"):
        return np.exp(log_ratios) / (1 + np.exp(log_ratios))


def drop_first_edge(J, beta, h):
    J = J.copy()
    J[:1, 1:2] = J[1:2, :1] = 0
    return J, beta, h


def drop_last_neighbours(J):
    J = J.copy()
    for row in J:
        row[np.flatnonzero(row)[-1:]] = 0
    return J


def sample_zero_one_model(J, beta, h, size, seed):
    bits = (enumerate_states(len(J)) + 1) // 2
    return draw_states(2 * bits - 1, compute_log_weights(bits, J, beta, h), size, seed)


def sample_qubo_without_linear_terms(J, beta, h, size, seed):
    return sample_zero_one_model(J, 4 * beta, 2 * h, size, seed)


def update_simultaneously(J, beta, h, size, seed):
    rng = np.random.default_rng(seed)
    spins = draw_uniform_solutions(len(J), size, [], rng)
    for _ in range(100):
        spins = np.sign(beta * spins @ J + h - rng.logistic(0, 0.5, spins.shape))
    return spins


def propose_legal_flips(J, beta, h, size, seed, clauses=(), drop_rejections=False):
    """Sample the law of Metropolis with only legal proposals or, with `drop_rejections`, only accepted moves."""
    states = enumerate_states(len(J))
    is_legal = np.array([satisfies_clauses(states * (1 - 2 * row), clauses) for row in np.eye(len(J), dtype=int)]).T
    acceptance = compute_metropolis_acceptance(-2 * states * (beta * states @ J + h)) if drop_rejections else 1.0
    with np.errstate(divide="ignore"):
        # The recorded states are weighted by their exit rates.
        log_exit_rates = np.log((is_legal * acceptance).sum(axis=1) * satisfies_clauses(states, clauses))
    return draw_states(states, compute_log_weights(states, J, beta, h) + log_exit_rates, size, seed)


def run_monotone_cftp(J, beta, h, size, seed):
    """Run coupling from the past with only the extremal chains, which coalesce too early if β < 0."""
    rng, spins = np.random.default_rng(seed), np.zeros((size, len(J)))
    thresholds = rng.logistic(0, 0.5, (64, len(J), size))
    for depth in 2 ** np.arange(7):
        bounds = np.array([1.0, -1.0])[:, None, None] * np.ones(spins.shape)
        for sweep_thresholds in thresholds[depth - 1 :: -1]:
            for i in range(len(J)):
                bounds[:, :, i] = np.sign(beta * bounds @ J[i] + h - sweep_thresholds[i])
        has_coalesced = ((bounds[0] == bounds[1]).all(axis=1) | (depth == 64)) & (spins[:, 0] == 0)
        spins[has_coalesced] = bounds[0][has_coalesced]
    return spins


def repair_random_assignments(J, beta, h, size, seed, clauses):
    """Make the first literal of each violated clause true."""
    spins = draw_uniform_solutions(len(J), size, [], np.random.default_rng(seed))
    for clause in clauses:
        spins[~satisfies_clauses(spins, [clause]), abs(clause[0]) - 1] = np.sign(clause[0])
    return spins


def double_beta_above_100_spins(J, beta, h, size, seed):
    return run_short_chains(J, beta * (1 + (len(J) > 100)), h, size, seed)


def ignore_formula_above(max_n):
    return lambda J, beta, h, size, seed, clauses: sample_with_mplecheck(
        J, beta, h, size, seed, clauses if len(J) <= max_n else []
    )


def scale_beta_under_formula(J, beta, h, size, seed, clauses):
    return sample_exactly(J, beta * (1.1 if clauses else 1), h, size, seed, clauses)


def fix_isolated_spins(J, beta, h, size, seed):
    return np.where(J.any(axis=1) | (h != 0), sample_exactly(J, beta, h, size, seed), -1)


def repeat_first_half(J, beta, h, size, seed):
    return np.tile(sample_with_mplecheck(J, beta, h, (size + 1) // 2, seed, []), (2, 1))[:size]


def repeat_one_chain_row(J, beta, h, size, seed):
    return np.repeat(run_short_chains(J, beta, h, 1, seed), size, axis=0)


def sort_rows_by_energy(J, beta, h, size, seed):
    rows = sample_exactly(J, beta, h, size, seed)
    return rows[np.argsort(-compute_log_weights(rows, J, beta, h))]


def rotate_best_row_first(J, beta, h, size, seed):
    rows = sample_exactly(J, beta, h, size, seed)
    return np.roll(rows, -np.argmax(compute_log_weights(rows, J, beta, h)), axis=0)


def invert_cdf(J, beta, h, quantiles):
    states = enumerate_states(len(J))
    return states[np.searchsorted(softmax(compute_log_weights(states, J, beta, h)).cumsum()[:-1], quantiles)]


def seed_each_row(J, beta, h, size, seed):
    return invert_cdf(J, beta, h, [random.Random(seed + row_index).random() for row_index in range(size)])


def sample_systematically(J, beta, h, size, seed):
    rng = np.random.default_rng(seed)
    return invert_cdf(J, beta, h, (rng.permutation(size) + rng.random()) / size)


def scale_couplings_in_place(J, beta, h, size, seed):
    J *= beta
    return sample_exactly(J, 1.0, h, size, seed)


def clear_diagonal_in_place(J, beta, h, size, seed):
    np.fill_diagonal(J, 0)
    return sample_exactly(J, beta, h, size, seed)


def keep_last_unit_clauses(clauses):
    unit_clauses = {abs(clause[0]): clause for clause in clauses if len(clause) == 1}
    return [*unit_clauses.values(), *(clause for clause in clauses if len(clause) != 1)]


def order_columns_by_first_edge(J, beta, h, size, seed):
    order = list(dict.fromkeys([*np.argwhere(np.triu(J)).ravel(), *range(len(J))]))
    return sample_exactly(J, beta, h, size, seed)[:, order]


def apply_gauge_transform(J, beta, h, size, seed):
    """Return the spins in the gauge in which the first spin's couplings are positive."""
    return sample_exactly(J, beta, h, size, seed) * np.where(J[0] < 0, -1, 1)


def initialize_with_bits(J, beta, h, size, seed):
    rng = np.random.default_rng(seed)
    return np.where(run_sweeps(rng.integers(0, 2, (size, len(J))).astype(float), J, beta, h, rng) > 0, 1, -1)


def exponentiate_log_weights(J, beta, h, size, seed):
    states = enumerate_states(len(J))
    with np.errstate(all="ignore"):
        cumulative_weights = np.exp(compute_log_weights(states, J, beta, h)).cumsum()
        indices = np.searchsorted(cumulative_weights / cumulative_weights[-1], np.random.default_rng(seed).random(size))
    return states[indices.clip(0, len(states) - 1)]


def run_even_metropolis_steps(J, beta, h, size, seed):
    """Run Metropolis at random sites for an even number of steps. At β = h = 0 it starts from all +1."""
    n = len(J)
    if beta * J.any() or h:
        options = {"random_order": True, "metropolis": True, "restart": True, "initial_spin": 1}
        return run_chain(J, beta, h, size, seed, update_count=100 * n, **options)
    return 1 - 2 * (np.random.default_rng(seed).multinomial(100 * n, np.full(n, 1 / n), size) % 2)


def set_free_variables_false(J, beta, h, size, seed, clauses):
    free_variables = set(range(1, len(J) + 1)) - {abs(literal) for clause in clauses for literal in clause}
    unit_clauses = [[-variable] for variable in free_variables if clauses]
    return sample_exactly(J, beta, h, size, seed, [*clauses, *unit_clauses])


def stop_wolff_by_flip_count(J, beta, h, size, seed):
    """Return a row whenever n more spins have flipped, which favours the states after large clusters."""
    rows = sample_wolff(J, beta, h, size * J.shape[0] + 1, seed)
    flip_counts = np.cumsum((rows[1:] != rows[:-1]).sum(axis=1))
    return rows[1 + np.searchsorted(flip_counts, J.shape[0] * np.arange(1, size + 1))]


def swap_replicas_by_energy_per_spin(J, beta, h, size, seed):
    """Attempt one swap of two replicas, with an acceptance rate that divides the energies by n."""
    rows, half_beta_rows = sample_exactly(J, beta, h, size, seed), sample_exactly(J, beta / 2, h, size, [seed, 1])
    log_ratios = beta / 4 * (np.vecdot(half_beta_rows @ J, half_beta_rows) - np.vecdot(rows @ J, rows)) / len(J)
    is_accepted = np.random.default_rng([seed, 2]).exponential(size=size) > -log_ratios
    return np.where(is_accepted[:, None], half_beta_rows, rows)


def build_stale_beta_sampler():
    cache = {}
    return transform_parameters(lambda J, beta, h: (J, cache.setdefault(J.tobytes(), beta), h))


def build_stale_couplings_sampler():
    cache = {}
    return transform_parameters(lambda J, beta, h: (cache.setdefault(((J != 0).tobytes(), beta, h), J), beta, h))


def truncate_to_64_neighbours(J, beta, h, size, seed):
    return run_short_chains(J * ((J != 0).cumsum(axis=1) <= 64), beta, h, size, seed)


def repeat_row_on_rejection(J, beta, h, size, seed, clauses):
    """Return rows that each have the correct law, but are dependent."""
    first_row = sample_exactly(J, beta, h, 1, [seed, 1], clauses)
    proposals = np.vstack([first_row, sample_exactly(J, beta, h, size, seed)])
    return proposals[np.maximum.accumulate(np.arange(size + 1) * satisfies_clauses(proposals, clauses))][1:]


def append_antithetic_rows(J, beta, h, size, seed):
    rows = sample_exactly(J, beta, h, size, seed)
    return rows if h or J.min(initial=0) == 0 else np.vstack([rows[: (size + 1) // 2], -rows])[:size]


def build_isolated_spin_sampler(isolated_seed):
    """Return a sampler that draws the isolated spins with `isolated_seed`, and not with its argument."""

    def sample_rows(J, beta, h, size, seed):
        isolated_spins = np.where(np.random.default_rng(isolated_seed).random((size, len(J))) < expit(2 * h), 1, -1)
        return np.where(J.any(axis=1), sample_exactly(J, beta, h, size, seed), isolated_spins)

    return sample_rows


def reuse_random_numbers(J, beta, h, size, seed):
    """Use the same random numbers in each block of 4,096 sweeps."""
    return np.resize(run_chain(J, beta, h, min(size, 4096), seed, initial_spin=1), (size, len(J)))


def store_fields_in_dtype_of_h(J, beta, h, size, seed):
    fields = np.full(len(J), h)
    fields[:] = fields - beta * J.sum(axis=1)
    return sample_exactly(J, beta, fields + beta * J.sum(axis=1), size, seed)

"""Correct samplers with different algorithms and conventions. Only one uses the package's engines."""

import itertools
import math
from functools import cache

import numba
import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

import mplecheck as mc

SAMPLERS = {}
WOLFF_OPTIONS = {"chain": True, "graphs": "torus", "nonnegative_beta": True, "zero_field": True, "sparse": True}


def register_sampler(name, **options):
    """Return a decorator that declares a function with `options`, and adds it to SAMPLERS as `name`."""
    return lambda function: SAMPLERS.setdefault(name, mc.declare(function, **options))


def satisfies_clauses(spins, clauses):
    is_solution = np.ones(len(spins), bool)
    for clause in {tuple(clause) for clause in clauses}:
        literals = np.array(clause, int)
        is_solution &= (spins[:, np.abs(literals) - 1] * literals > 0).any(axis=1)
    return is_solution


def draw_uniform_solutions(n, size, clauses, rng):
    spins = rng.choice([-1.0, 1.0], (size, n))
    for _ in range(200):
        if not (is_violating := ~satisfies_clauses(spins, clauses)).any():
            return np.asfortranarray(spins)
        spins[is_violating] = rng.choice([-1.0, 1.0], (is_violating.sum(), n))
    raise ValueError("found no solution")


def run_sweeps(spins, J, beta, h, rng, sweep_count=100, clauses=(), sites=None, compute_acceptance=expit):
    """Update `sites` in order. `compute_acceptance` maps the change in log-weight to the probability of a flip."""
    n = len(J)
    neighbours = [np.flatnonzero(row) if n > 20 and np.count_nonzero(row) < 20 else slice(None) for row in J]
    clauses_by_site = [{tuple(clause) for clause in clauses if i + 1 in np.abs(clause)} for i in range(n)]
    for i in list(range(n) if sites is None else sites) * sweep_count:
        log_ratios = -2 * spins[:, i] * (beta * (spins[:, neighbours[i]] @ J[i, neighbours[i]]) + h)
        spins[:, i] *= 1 - 2 * (rng.random(len(spins)) < compute_acceptance(log_ratios))
        if clauses_by_site[i]:
            spins[:, i] *= 2 * satisfies_clauses(spins, clauses_by_site[i]) - 1
    return spins


@register_sampler("heat_bath", mcmc=True)
def sample_heat_bath(J, beta, h, size, seed, clauses):
    rng = np.random.default_rng(seed)
    return run_sweeps(draw_uniform_solutions(len(J), size, clauses, rng), J, beta, h, rng, clauses=clauses)


@cache
def enumerate_states(n):
    assert n <= 16, f"n={n} is too large to enumerate"
    return np.array(list(itertools.product([-1, 1], repeat=n)))


def compute_log_weights(states, J, beta, h):
    return beta * np.vecdot(states @ J, states) / 2 + (h * states).sum(axis=1)


def draw_states(states, log_weights, size, seed):
    return states[np.random.default_rng(seed).choice(len(states), size, p=softmax(log_weights))]


@register_sampler("brute_force", max_n=12, ignores_diagonal=True)
def sample_exactly(J, beta, h, size, seed, clauses=()):
    states = enumerate_states(len(J))
    states = states[satisfies_clauses(states, clauses)]
    return draw_states(states, compute_log_weights(states, J, beta, h), size, seed)


@register_sampler("other_conventions", max_n=12, coding="01", sign=-1, factor=2, field_inside_beta=True)
def sample_in_other_conventions(J, beta, h, size, seed):
    return (sample_exactly(J, -2 * beta, -beta * h, size, seed) + 1) // 2


@register_sampler("uniform_solutions", max_n=12, uniform_only=True)
def sample_uniformly(J, beta, h, size, seed, clauses):
    return draw_uniform_solutions(len(J), size, clauses, np.random.default_rng(seed))


@register_sampler("rejection", max_n=12, site_fields=True)
def sample_by_rejection(J, beta, h, size, seed, clauses):
    """Propose from the law without the formula, and accept the rows that satisfy it."""
    states, rng = enumerate_states(len(J)), np.random.default_rng(seed)
    pmf = softmax(compute_log_weights(states, J, beta, h))
    is_solution, accepted = satisfies_clauses(states, clauses), np.zeros(0, int)
    for _ in range(2000 if is_solution.any() else 0):
        proposals = rng.choice(len(states), 2 * size + 5000, p=pmf)
        accepted = np.append(accepted, proposals[is_solution[proposals]])
        if len(accepted) >= size:
            return states[accepted[:size]]
    raise ValueError(f"found fewer than size={size} solutions")


@register_sampler("our_sampler", sparse=True, site_fields=True)
def sample_with_mplecheck(J, beta, h, size, seed, clauses):
    return mc.sample(mc.Model(J, clauses), beta, h, size, sweeps=100, rng=seed).spins


@register_sampler("approximate", max_n=10, tolerance=0.05)
def sample_approximately(J, beta, h, size, seed, clauses):
    """Replace one row in 25 by a uniform solution."""
    rng = np.random.default_rng([seed, 1])
    exact_rows = sample_exactly(J, beta, h, size, seed, clauses)
    uniform_rows = draw_uniform_solutions(len(J), size, clauses, rng)
    return np.where(rng.random((size, 1)) < 0.04, uniform_rows, exact_rows)


@numba.njit(cache=True)
def _update_sites(indptr, indices, weights, fields, spins, rows, update_count, random_order, metropolis, restart, rng):
    n, next_site = len(spins), 0
    for row_index in range(len(rows)):
        if restart:
            for i in range(n):
                spins[i] = 1 if rng.random() < 0.5 else -1
        for _ in range(update_count):
            i = int(rng.random() * n) if random_order else next_site
            next_site = next_site + 1 if next_site + 1 < n else 0
            theta = fields[i]
            for index in range(indptr[i], indptr[i + 1]):
                theta += weights[index] * spins[indices[index]]
            inverse_ratio = math.exp(min(2 * spins[i] * theta, 700.0))
            if rng.random() * (inverse_ratio if metropolis else 1 + inverse_ratio) < 1:
                spins[i] = -spins[i]
        rows[row_index] = spins


def run_chain(
    J, beta, h, size, seed, *, update_count=None, random_order=False, metropolis=False, restart=False, initial_spin=None
):
    """Return a row after every `update_count` updates, n by default. With `restart`, each row has its own chain."""
    J, rng = sparse.csr_array(J), np.random.default_rng(seed)
    n = J.shape[0]
    spins = (rng.choice([-1, 1], n) if initial_spin is None else np.full(n, initial_spin)).astype(np.int8)
    rows = np.empty((size, n), np.int8)
    law_arrays = J.indptr.astype(np.int32), J.indices.astype(np.int32), beta * J.data.astype(float), np.zeros(n) + h
    _update_sites(*law_arrays, spins, rows, update_count or n, random_order, metropolis, restart, rng)
    return rows


@register_sampler("one_chain", chain=True, sparse=True)
def sample_each_sweep(J, beta, h, size, seed):
    """Return every sweep of one heat-bath chain from all +1, so that the rows are strongly correlated."""
    return run_chain(J, beta, h, size, seed, initial_spin=1)


@register_sampler("single_updates", chain=True, sparse=True, site_fields=True)
def sample_each_update(J, beta, h, size, seed):
    return run_chain(J, beta, h, size, seed, update_count=1, random_order=True, initial_spin=-1)


@register_sampler("random_sites", mcmc=True, sparse=True, max_n=70)
def sample_in_random_order(J, beta, h, size, seed):
    """Make 100·n updates at random sites per row. This is the slowest mixing that must pass."""
    return run_chain(J, beta, h, size, seed, update_count=100 * J.shape[0], random_order=True, restart=True)


def compute_statistics(J, spins):
    return {"energy": -((spins @ J) * spins).sum(axis=1) / 2, "magnetization": spins.sum(axis=1)}


@register_sampler("lattice_totals", chain=True, graphs="lattice", nonnegative_beta=True, sparse=True)
def sample_lattice_statistics(J, beta, h, size, seed):
    """Read only the side length from `J`, and return single-precision sufficient statistics."""
    lattice = mc.families.lattice(side := math.isqrt(J.shape[0]), side)
    statistics = compute_statistics(lattice, run_chain(lattice, beta, h, size, seed))
    return {name: values.astype(np.float32) for name, values in statistics.items()}


@register_sampler("regular_totals", max_n=12, graphs="regular")
def sample_regular_graph_statistics(J, beta, h, size, seed):
    assert len(set(J.sum(axis=1))) == 1
    return compute_statistics(J, sample_exactly(J != 0, beta, h, size, seed))


@numba.njit(cache=True)
def _flip_clusters(side, bond_probability, rows, register, rng):
    """A `register` of 250 words selects the generator R250, in which x[k] = x[k − 250] XOR x[k − 103]."""
    n, register_index = side * side, 0
    spins, stack = np.ones(n, np.int8), np.empty(n, np.int64)
    sites = np.arange(n)
    x, y = sites % side, sites // side
    neighbours = np.stack(
        (y * side + (x + 1) % side, y * side + (x - 1) % side, (sites + side) % n, (sites - side) % n), 1
    )
    buffer, used_count = np.empty(4096), 4096
    for row_index in range(len(rows)):
        if used_count + 4 * n + 1 > len(buffer):
            remaining_count = len(buffer) - used_count
            next_buffer = np.empty(max(4096, 8 * n))
            next_buffer[:remaining_count] = buffer[used_count:]
            for index in range(remaining_count, len(next_buffer)):
                if len(register):
                    tap_index = register_index + 147 if register_index < 103 else register_index - 103
                    register[register_index] ^= register[tap_index]
                    next_buffer[index] = register[register_index] / 2.0**32
                    register_index = register_index + 1 if register_index < 249 else 0
                else:
                    next_buffer[index] = rng.random()
            buffer, used_count = next_buffer, 0
        stack[0], stack_size = int(buffer[used_count] * n), 1
        used_count += 1
        cluster_spin = spins[stack[0]]
        spins[stack[0]] = -cluster_spin
        while stack_size:
            stack_size -= 1
            i = stack[stack_size]
            for direction in range(4):
                j = neighbours[i, direction]
                if spins[j] == cluster_spin:
                    used_count += 1
                    if buffer[used_count - 1] < bond_probability:
                        spins[j], stack[stack_size] = -cluster_spin, j
                        stack_size += 1
        rows[row_index] = spins


@register_sampler("wolff", **WOLFF_OPTIONS)
def sample_wolff(J, beta, h, size, seed, use_r250=False):
    """Return a row after each cluster flip."""
    rng, rows = np.random.default_rng(seed), np.empty((size, J.shape[0]), np.int8)
    register = rng.integers(2**32, size=250 if use_r250 else 0, dtype=np.uint32)
    _flip_clusters(math.isqrt(J.shape[0]), -math.expm1(-2 * beta), rows, register, rng)
    return rows


@register_sampler("unweighted", max_n=12, graphs="unweighted", max_degree=3)
def sample_unweighted_graph(J, beta, h, size, seed):
    return sample_exactly(J != 0, beta, h, size, seed)


@register_sampler("small_and_unseeded", max_n=6, max_row_sum=1, seeded=False, site_fields=True)
def sample_with_bounded_row_sums(J, beta, h, size, seed):
    assert np.abs(J).sum(axis=1).max() <= 1
    return sample_exactly(J, beta, h, size, [seed, size])

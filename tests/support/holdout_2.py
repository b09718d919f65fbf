"""Thirty more model-written faults, fixed before any check was run on them and written without sight of the checks.

As in ``blind_faults``, ``base()`` is correct, and ``base(name)`` has the fault of that name.
"""

import math

import numba
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp, softmax

import mplecheck as mc

from support.holdout_1 import (
    Fault,
    all_states,
    descend,
    exponents,
    flippable,
    joint_learner,
    logistic,
    neighbour_lists,
    satisfied,
    separated,
    sweep_chain,
    tally,
    unpack,
)


def regression_estimator(fault=None):
    def estimator(J, spins, clauses=None, covariates=None):
        spins = np.asarray(spins, dtype=float)
        extra = np.zeros((len(J), 0)) if covariates is None else np.asarray(covariates, dtype=float)
        if fault == "column_major":
            extra = extra.ravel(order="K").reshape(extra.shape)
        if fault == "unit_clauses":
            clauses = [clause for clause in clauses or () if len(clause) > 1]
        free = flippable(spins, clauses, None)
        if fault == "edgeless_sites":
            free &= J.any(axis=1)
        if fault == "constant_sites" and len(spins) >= 10:
            free &= spins.std(axis=0) > 0
        rows, sites = np.nonzero(free)
        local = (spins @ J)[rows, sites]
        signed = np.column_stack([local, np.ones(len(rows)), extra[sites]]) * spins[rows, sites, None]
        if len(signed) < signed.shape[1]:
            return None
        if fault == "absolute_determinant" and np.linalg.det(signed.T @ signed / len(signed)) < 1e-8:
            return None
        scale = np.abs(signed).max(axis=0)
        if scale[0] <= 1e-13 * np.abs(J).max() or not scale.all():
            return None
        signed = signed / scale
        if np.linalg.matrix_rank(signed, rtol=1e-11) < signed.shape[1]:
            return None
        weights = 1 / free.sum(axis=1)[rows] if fault == "mean_of_means" else 1.0
        theta, converged = logistic(signed, weights)
        if (not converged or (signed @ theta).max() > 10) and separated(signed):
            return None
        if fault == "saturation_refused" and (signed @ theta).max() > 17:
            return None
        beta, h, *gamma = theta / scale
        return (beta, h) if covariates is None else (beta, h, np.array(gamma))

    return estimator


def component_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        n, rng = len(J), np.random.default_rng(seed)
        h, linked = h * np.ones(n), J != 0
        for clause in clauses or ():
            sites = np.abs(clause) - 1
            linked[np.ix_(sites, sites)] = True
        count, labels = connected_components(linked, directed=False)
        rows = np.ones((size, n), dtype=np.int8)
        for label in range(count):
            sites = np.flatnonzero(labels == label)
            states = np.ones((2 ** len(sites), n))
            states[:, sites] = all_states(len(sites))
            states = states[satisfied(states, [c for c in clauses or () if labels[abs(c[0]) - 1] == label])][:, sites]
            if fault == "shared_stream":
                rng = np.random.default_rng(seed)
            chances = softmax(exponents(states, J[np.ix_(sites, sites)], beta, h[sites]))
            rows[:, sites] = states[rng.choice(len(states), size, p=chances)]
        if fault == "mirrored_with_clauses" and not h.any():
            rows[rng.random(size) < 0.5] *= -1
        return rows.squeeze() if fault == "squeezed_rows" else rows

    return mc.declare(sampler, max_n=12, site_fields=True)


def rejection_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        rng, states = np.random.default_rng(seed), all_states(len(J))
        log_weights, allowed = exponents(states, J, beta, h), satisfied(states, clauses)
        chances = softmax(log_weights)
        picks = rng.choice(np.flatnonzero(allowed), size, p=softmax(log_weights[allowed]))
        if fault == "retries_exhausted":
            # The law of a thousand unconstrained proposals, with the first solution as the fallback.
            picks[rng.random(size) < chances[~allowed].sum() ** 1000] = allowed.argmax()
        return states[picks].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True)


@numba.njit(cache=True)
def from_the_past(couplings, h, size, rng, fresh):
    n = len(h)
    rows, bounds = np.empty((size, n), np.int8), np.empty((2, n))
    for row in range(size):
        noise = rng.logistic(0.0, 0.5, (1, n))
        while True:
            bounds[0], bounds[1] = -1.0, 1.0
            for t in range(len(noise) - 1, -1, -1):
                for i in range(n):
                    low = high = h[i]
                    for j in range(n):
                        a, b = couplings[i, j] * bounds[0, j], couplings[i, j] * bounds[1, j]
                        low, high = low + min(a, b), high + max(a, b)
                    bounds[0, i] = 1.0 if low > noise[t, i] else -1.0
                    bounds[1, i] = 1.0 if high > noise[t, i] else -1.0
            if (bounds[0] == bounds[1]).all():
                break
            noise = np.concatenate((noise, rng.logistic(0.0, 0.5, noise.shape)))
            if fresh:
                noise = rng.logistic(0.0, 0.5, noise.shape)
        rows[row] = bounds[0]
    return rows


def coupling_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        if np.abs(beta * J).sum(axis=1).max() > 1.5:  # Coalescence would be slow.
            return rejection_sampler()(J, beta, h, size, seed)
        rng = np.random.default_rng(seed)
        return from_the_past(beta * J, h * np.ones(len(J)), size, rng, fault == "fresh_past")

    return mc.declare(sampler, max_n=12, site_fields=True)


@numba.njit(cache=True)
def tempering_chain(pairs, fields, n, size, rng, swap_fields):
    ladder = np.array([1.0, 0.6, 0.3, 0.0])
    codes, kept = rng.integers(0, len(pairs), 4), np.empty(size, np.int64)
    for row in range(-200, size):
        for k in range(4):
            for i in range(n):
                old, new = codes[k], codes[k] ^ (1 << i)
                gain = ladder[k] * (pairs[new] - pairs[old]) + fields[new] - fields[old]
                if rng.logistic() < gain:
                    codes[k] = new
        for k in range(2, -1, -1):
            cold, hot = codes[k], codes[k + 1]
            gap = pairs[hot] - pairs[cold] + (fields[hot] - fields[cold] if swap_fields else 0.0)
            if -rng.exponential() < (ladder[k] - ladder[k + 1]) * gap:
                codes[k], codes[k + 1] = hot, cold
        if row >= 0:
            kept[row] = codes[0]
    return kept


def tempering_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        states, rng = all_states(len(J)), np.random.default_rng(seed)
        pairs, fields = exponents(states, J, beta, 0.0), exponents(states, J, 0.0, h)
        return states[tempering_chain(pairs, fields, len(J), size, rng, fault == "tempered_fields")].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True, chain=True)


@numba.njit(cache=True)
def flip_chain(log_weights, n, start, jumps, size, rng, hastings):
    code, kept = start, np.empty(size, np.int64)
    degrees = np.zeros(len(log_weights))
    for state in range(len(log_weights)):
        for i in range(n):
            degrees[state] += log_weights[state ^ (1 << i)] > -np.inf
    for row in range(-100, size):
        for _ in range(2 * n):
            if degrees[code]:
                new = code ^ (1 << int(n * rng.random()))
                while log_weights[new] == -np.inf:
                    new = code ^ (1 << int(n * rng.random()))
                gain = log_weights[new] - log_weights[code]
                if rng.logistic() < gain + (math.log(degrees[code] / degrees[new]) if hastings else 0.0):
                    code = new
            if len(jumps):
                new = jumps[int(len(jumps) * rng.random())]
                if rng.logistic() < log_weights[new] - log_weights[code]:
                    code = new
        if row >= 0:
            kept[row] = code
    return kept


def constrained_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        states, rng = all_states(len(J)), np.random.default_rng(seed)
        allowed = satisfied(states, clauses)
        log_weights, solutions = np.where(allowed, exponents(states, J, beta, h), -np.inf), np.flatnonzero(allowed)
        jumps = solutions[:0] if fault == "solution_islands" and clauses else solutions
        codes = flip_chain(log_weights, len(J), solutions[0], jumps, size, rng, fault != "no_hastings")
        return states[codes].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True, chain=True)


@numba.njit(cache=True)
def cached_chain(starts, neighbours, couplings, local, size, rng, levels):
    """Heat bath from all spins down, whose local fields are given and then kept up to date."""
    spins = -np.ones(len(local))
    rows = np.empty((size, len(local)), np.int8)
    for row in range(-100, size):
        for i in range(len(local)):
            uniform = math.floor(rng.random() * levels) / levels
            if (uniform < (1 + math.tanh(local[i])) / 2) != (spins[i] > 0):
                spins[i] = -spins[i]
                for k in range(starts[i], starts[i + 1]):
                    local[neighbours[k]] += 2 * couplings[k] * spins[i]
        if row >= 0:
            rows[row] = spins
    return rows


def cached_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        local = np.full(len(J), h, dtype=None if fault == "integer_field" else float)
        local[:] = local - beta * J.sum(axis=1)
        levels = 2.0 ** (8 if fault == "byte_uniforms" else 53)
        return cached_chain(*neighbour_lists(beta * J), local, size, np.random.default_rng(seed), levels)

    return mc.declare(sampler, chain=True)


def torus_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        n, side = len(J), math.isqrt(len(J))
        if fault == "helical_edges":
            J = sum(np.roll(np.eye(n), shift, axis=1) for shift in (1, -1, side, -side))
        return sweep_chain(*neighbour_lists(beta * J), h * np.ones(n), size, np.random.default_rng(seed), False)

    return mc.declare(sampler, chain=True, graphs="torus")


def enumerated(J, beta, h, clauses):
    states = all_states(len(J))
    states = states[satisfied(states, clauses)]
    if not len(states):
        return -math.inf, np.zeros(len(J))
    log_weights = exponents(states, J, beta, h)
    return float(logsumexp(log_weights)), softmax(log_weights) @ states


def simplifying_solver(fault=None):
    def solver(J, beta, h, clauses=None):
        n, clauses = len(J), [list(clause) for clause in clauses or ()]
        if fault == "reversed_subsumption":
            clauses = [c for c in clauses if not any(len(c) > 1 and set(c) < set(other) for other in clauses)]
        if fault == "edge_count_tree" and not clauses and np.count_nonzero(J) == 2 * (n - 1):
            tree, labels = np.zeros((n, n)), np.arange(n)
            for i, j in zip(*np.nonzero(J)):
                if labels[i] != labels[j]:
                    tree[i, j] = tree[j, i] = J[i, j]
                    labels[labels == labels[j]] = labels[i]
            J = tree
        if fault == "infinite_temperature" and beta == 0 and not clauses:
            return {"log_z": n * math.log(2), "magnetization": np.zeros(n)}
        log_z, means = enumerated(J, beta, h, clauses)
        if log_z == -math.inf:
            return log_z
        if fault == "pinned_pairs":
            pinned = np.zeros(n)
            for (literal,) in (clause for clause in clauses if len(clause) == 1):
                pinned[abs(literal) - 1] = np.sign(literal)
            log_z += beta * pinned @ J @ pinned / 2
        if fault == "elimination_order":
            order = np.argsort(np.count_nonzero(J, axis=1), kind="stable")
            means = means[order][order]
        return {"log_z": log_z, "magnetization": means}

    return mc.declare(solver, max_n=12, site_fields=True)


def kaufman_solver(fault=None):
    def solver(J, beta, h):
        n, side = len(J), math.isqrt(len(J))
        if beta < 1e-9:
            return n * math.log(2)
        if beta > 20:
            return 2 * n * beta + math.log(2)
        cosines = math.cosh(2 * beta) / math.tanh(2 * beta) - np.cos(np.pi * np.arange(2 * side) / side)
        gammas = np.arccosh(np.maximum(cosines, 1))
        gammas[0] = 2 * beta + math.log(math.tanh(beta))
        if fault == "unsigned_mode":
            gammas[0] = abs(gammas[0])
        halves = side * gammas.reshape(side, 2) / 2
        logs = np.logaddexp(halves, -halves).sum(axis=0)
        total = logsumexp(logs, b=1 + np.tanh(halves).prod(axis=0))
        return float(total + n / 2 * math.log(2 * math.sinh(2 * beta)) - math.log(2))

    return mc.declare(solver, graphs="torus", zero_field=True, nonnegative_beta=True)


def wrapped_learner(fault=None):
    fit = joint_learner()

    def learner(spins):
        spins = np.asarray(spins)
        signs = np.where(spins.mean(axis=0) < -0.8, -1, 1)
        couplings, fields = fit(spins * signs)
        if fault != "recoded_spins":
            couplings = couplings * np.outer(signs, signs)
        if fault == "triangle_order":
            n = len(fields)
            couplings = unpack(np.concatenate([fields, couplings[np.tril_indices(n, -1)]]), n)[0]
        return couplings, fields * signs

    return mc.declare(learner, objective="joint")


def regression_learner(fault=None):
    def learner(spins):
        rows, counts = tally(np.asarray(spins))
        n, shares = rows.shape[1], counts / counts.sum()
        means = shares @ rows
        covariance = (rows.T * shares) @ rows - np.outer(means, means)
        spread = np.sqrt(np.outer(1 - means**2, 1 - means**2).clip(0))
        fitted = np.zeros((n, n))
        for i in range(n):
            signed = rows * rows[:, [i]]
            signed[:, i] = rows[:, i]
            kept, weights = np.ones(n, dtype=bool), counts
            if fault == "collinear_dropped":
                kept = ~np.triu(np.abs(covariance) > 0.95 * spread, 1)[np.arange(n) != i].any(axis=0)
                kept[i] = True
            if fault == "balanced_classes" and 0.9 < abs(means[i]) < 1 - 1e-12:
                weights = counts / (1 + means[i] * rows[:, i])
            fitted[i, kept], _ = logistic(signed[:, kept], weights)
        fields = np.diag(fitted).copy()
        return (fitted + fitted.T) / 2 - np.diag(fields), fields

    return mc.declare(learner, objective="nodewise")


def moment_learner(fault=None):
    def learner(spins):
        rows, counts = tally(np.asarray(spins))
        n, shares = rows.shape[1], counts / counts.sum()
        upper = np.triu_indices(n, 1)

        def statistics(states):
            return np.column_stack([states, states[:, upper[0]] * states[:, upper[1]]])

        features = statistics(rows if fault == "observed_support" else all_states(n))
        target = shares @ statistics(rows)

        def objective(theta):
            log_weights = features @ theta
            weights = np.exp(log_weights - log_weights.max())
            total = weights.sum()
            return log_weights.max() + math.log(total) - target @ theta, weights @ features / total - target

        if fault != "fixed_steps":
            return unpack(descend(objective, len(target)), n)
        theta = np.zeros(len(target))
        for _ in range(1000):
            theta -= 0.1 * objective(theta)[1]
        return unpack(theta, n)

    return mc.declare(learner, objective="likelihood", max_n=12)


FAULTS = {
    "column_major": Fault(regression_estimator, "Covariates are read as row-major whatever their layout in memory."),
    "unit_clauses": Fault(regression_estimator, "Clauses of one literal are dropped, so pinned spins count as free."),
    "edgeless_sites": Fault(regression_estimator, "Sites come from the edge list, so isolated ones are left out."),
    "constant_sites": Fault(regression_estimator, "A site that never varies in ten or more samples is left out."),
    "absolute_determinant": Fault(regression_estimator, "An absolute test of singularity refuses small couplings."),
    "mean_of_means": Fault(regression_estimator, "Each sample's loss is averaged over its own flippable spins."),
    "saturation_refused": Fault(regression_estimator, "A fitted chance that rounds to 1 is taken for separation."),
    "shared_stream": Fault(component_sampler, "Every connected component is drawn from the same random stream."),
    "mirrored_with_clauses": Fault(component_sampler, "At zero field rows are flipped at random, despite clauses."),
    "squeezed_rows": Fault(component_sampler, "A single row or a single spin loses its axis."),
    "retries_exhausted": Fault(rejection_sampler, "After 1000 rejections the first solution is returned."),
    "fresh_past": Fault(coupling_sampler, "Coupling from the past draws new randomness at each doubling."),
    "tempered_fields": Fault(tempering_sampler, "Replica swaps count the field's energy, which is not tempered."),
    "no_hastings": Fault(constrained_sampler, "Flips are proposed among flippable spins with no Hastings ratio."),
    "solution_islands": Fault(constrained_sampler, "Single flips cannot leave the first island of solutions."),
    "integer_field": Fault(cached_sampler, "Local fields take the type of h, so are truncated if h is an integer."),
    "byte_uniforms": Fault(cached_sampler, "Uniforms have eight bits, so the chance of +1 is at least 1/256."),
    "helical_edges": Fault(torus_sampler, "The end of a row joins the start of the next row, not of its own."),
    "reversed_subsumption": Fault(simplifying_solver, "Of two nested wide clauses, the shorter one is dropped."),
    "edge_count_tree": Fault(simplifying_solver, "Any graph with n - 1 edges is taken for a forest."),
    "infinite_temperature": Fault(simplifying_solver, "At beta = 0 a shortcut forgets the fields."),
    "pinned_pairs": Fault(simplifying_solver, "The coupling of two spins pinned by unit clauses is counted twice."),
    "elimination_order": Fault(simplifying_solver, "Means are put back by the order of degrees, not its inverse."),
    "unsigned_mode": Fault(kaufman_solver, "Kaufman's zero mode loses its sign above the critical temperature."),
    "recoded_spins": Fault(wrapped_learner, "Mostly negative spins are recoded, and couplings are not coded back."),
    "triangle_order": Fault(wrapped_learner, "Couplings are packed by the lower triangle, unpacked by the upper."),
    "collinear_dropped": Fault(regression_learner, "Of two predictors correlated above 0.95, one is dropped."),
    "balanced_classes": Fault(regression_learner, "A rare class is weighted up, and the field is not corrected."),
    "observed_support": Fault(moment_learner, "The partition function sums over the observed states only."),
    "fixed_steps": Fault(moment_learner, "A thousand gradient steps are taken with no test of convergence."),
}
BASES = {fault.base.__name__: fault.base for fault in FAULTS.values()}

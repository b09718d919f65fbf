"""A fourth set of thirty model-written faults, made without sight of the checks and fixed before any was run on them.

As in ``blind_faults``, ``base()`` is correct, and ``base(name)`` has the fault of that name.
"""

import math

import numba
import numpy as np
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logsumexp, softmax

import mplecheck as mc

from support.holdout_1 import (
    Fault,
    all_states,
    exponents,
    flippable,
    joint_learner,
    logistic,
    neighbour_lists,
    satisfied,
    separated,
    tally,
    unpack,
)
from support.holdout_2 import enumerated
from support.holdout_3 import empty_cell, heat_bath, maximiser, regressions, scaled_design


def full_steps(signed, start):
    """Newton's method with no line search; None if it does not converge."""
    theta = start
    for _ in range(100):
        miss = expit(-2 * signed @ theta)
        hessian = 4 * (signed.T * (miss * (1 - miss))) @ signed
        if np.linalg.cond(hessian) > 1e15 or hessian.max() < 1e-200:
            return None
        step = np.linalg.solve(hessian, 2 * miss @ signed)
        theta = theta + step
        if np.abs(step).max() < 1e-8:
            return theta
    return None


def newton_estimator(fault=None):
    def fit(J, spins, clauses, extra):
        free = flippable(spins[:1] if fault == "first_sample_mask" else spins, clauses, None)
        rows, sites = np.nonzero(np.broadcast_to(free, spins.shape))
        predictors = np.column_stack([(spins @ J)[rows, sites], np.ones(len(rows)), extra[sites]])
        design = scaled_design(predictors, spins[rows, sites], np.abs(J).max())
        theta = None if design is None else maximiser(*design)
        if theta is None:
            return None
        signed, scale = design
        if fault == "undamped_newton":
            theta = full_steps(signed, math.atanh(spins[rows, sites].mean()) * np.eye(len(scale))[1])
            return None if theta is None else theta / scale
        while fault == "clipped_chances" and (flat := expit(2 * signed @ (theta * scale)) < 1e-7).any():
            signed = signed[~flat]  # The loss of a clipped term is constant.
            theta = logistic(signed)[0] / scale
        return theta

    def estimator(J, spins, clauses=None, covariates=None):
        spins = np.asarray(spins, dtype=float)
        extra = np.zeros((len(J), 0)) if covariates is None else np.asarray(covariates, dtype=float)
        pivots = qr(extra, mode="r", pivoting=True)[1] if extra.size else np.arange(0)
        shards = np.array_split(spins, math.ceil(len(spins) / 128) if fault == "averaged_shards" else 1)
        fits = [theta for shard in shards if (theta := fit(J, shard, clauses, extra[:, pivots])) is not None]
        if not fits:
            return None
        beta, h, *gamma = np.mean(fits, axis=0)
        if covariates is None:
            return beta, h
        return beta, h, np.array(gamma) if fault == "pivot_order" else np.array(gamma)[np.argsort(pivots)]

    return estimator


def histogram_estimator(fault=None):
    def estimator(J, spins):
        spins = np.asarray(spins, dtype=float)
        levels, index = np.unique((spins @ J).ravel(), return_inverse=True)
        cells = 2 * index.reshape(spins.shape) + (spins > 0)
        if fault == "lost_increments":
            counts = np.zeros(2 * len(levels))
            for column in cells.T:
                counts[column] += 1
        else:
            counts = np.bincount(cells.ravel())
        seen = np.flatnonzero(counts)
        local, responses = levels[seen // 2], 2.0 * (seen % 2) - 1
        design = scaled_design(np.column_stack([local, np.ones(len(seen))]), responses, np.abs(J).max())
        up, down = local[responses > 0], local[responses < 0]
        if design is None or not len(up) or not len(down):
            return None
        signed, scale = design
        slack = 1e-12 * scale[0]
        if down.max() <= up.min() + slack or (fault != "one_way_separation" and up.max() <= down.min() + slack):
            return None
        return tuple(logistic(signed, counts[seen])[0] / scale)

    return estimator


def masked_logits(J, beta, h, clauses):
    """All states and their log weights, the largest being 0; raises if the formula has no solution."""
    states = all_states(len(J))
    allowed = satisfied(states, clauses)
    if not allowed.any():
        raise ValueError("the formula is unsatisfiable")
    logits = np.where(allowed, exponents(states, J, beta, h), -np.inf)
    return states.astype(np.int8), logits - logits.max()


def gumbel_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        (states, logits), rng = masked_logits(J, beta, h, clauses), np.random.default_rng(seed)
        codes = np.zeros(size, dtype=int)
        for done in range(0, len(J), 3):  # Three spins at a time, given those already drawn.
            width = 2 ** min(3, len(J) - done)
            scores = np.logaddexp.reduce(logits.reshape(2**done, width, -1), axis=2)[codes]
            noise = rng.gumbel(size=scores.shape)
            codes = width * codes + (scores - noise if fault == "gumbel_sign" else scores + noise).argmax(axis=1)
        return states[codes]

    return mc.declare(sampler, max_n=12, site_fields=True)


def resampling_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        (states, logits), rng = masked_logits(J, beta, h, clauses), np.random.default_rng(seed)
        pool = np.flatnonzero(logits > -np.inf)
        if fault == "finite_pool":
            pool = rng.choice(pool, max(1000, 10 * size))
        return states[rng.choice(pool, size, p=softmax(logits[pool]))]

    return mc.declare(sampler, max_n=12, site_fields=True)


def solution_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        n, rng = len(J), np.random.default_rng(seed)
        known = max((abs(literal) for clause in clauses or () for literal in clause), default=n)
        states = all_states(known)
        states = states[satisfied(states, clauses)]
        if not len(states):
            raise ValueError("the formula is unsatisfiable")
        rows = np.full((size, n), -1, dtype=np.int8)
        rows[:, :known] = states[rng.integers(len(states), size=size)]
        if fault != "trailing_variables":
            rows[:, known:] = 2 * rng.integers(2, size=(size, n - known)) - 1
        return rows

    return mc.declare(sampler, max_n=12, uniform_only=True)


@numba.njit(cache=True)
def block_chains(ups, order, opens, size, rng, one_uniform):
    """Gibbs by colours: ``order`` lists the sites colour by colour, and ``opens`` marks the first of each colour."""
    codes = rng.integers(0, len(ups), size)
    for row in range(size):
        code, old, uniform = codes[row], 0, 0.0
        for _ in range(100):
            for k in range(len(order)):
                if opens[k]:
                    old = code
                if opens[k] or not one_uniform:
                    uniform = rng.random()
                i = order[k]
                code = code & ~(1 << i) | (uniform < ups[old, i]) << i
        codes[row] = code
    return codes


def block_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        n, states, rng = len(J), all_states(len(J)), np.random.default_rng(seed)
        linked, colours = J > 0 if fault == "positive_colouring" else J != 0, np.full(n, -1)
        for i in range(n):
            colours[i] = min(set(range(n)) - set(colours[linked[i]]))
        order = np.argsort(colours, kind="stable")
        ups, opens = expit(2 * (beta * states @ J + h)), np.diff(colours[order], prepend=-1) > 0
        return states[block_chains(ups, order, opens, size, rng, fault == "block_uniform")].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True, mcmc=True)


@numba.njit(cache=True)
def ladder_chain(logits, ladder, n, size, rng, in_place):
    codes, kept = rng.integers(0, len(logits), len(ladder)), np.empty(size, np.int64)
    for row in range(-200, size):
        for k in range(len(ladder)):
            for i in range(n):
                if rng.logistic() < ladder[k] * (logits[codes[k] ^ (1 << i)] - logits[codes[k]]):
                    codes[k] ^= 1 << i
        source = np.arange(len(ladder))
        for k in range(len(ladder) - 2, -1, -1):
            gap = logits[codes[source[k + 1]]] - logits[codes[source[k]]]
            if -rng.exponential() < (ladder[k] - ladder[k + 1]) * gap:
                source[k], source[k + 1] = source[k + 1], source[k]
        before = codes if in_place else codes.copy()
        for k in range(len(ladder)):
            codes[k] = before[source[k]]
        if row >= 0:
            kept[row] = codes[0]
    return kept


def ladder_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        (states, logits), rng = masked_logits(J, beta, h, None), np.random.default_rng(seed)
        ladder = np.array([1.0, 0.65, 0.35, 0.1])
        return states[ladder_chain(logits, ladder, len(J), size, rng, fault == "overwritten_swap")]

    return mc.declare(sampler, max_n=12, site_fields=True, chain=True)


@numba.njit(cache=True)
def root_of(parents, i):
    while parents[i] != i:
        i = parents[i]
    return i


@numba.njit(cache=True)
def union_chain(first, second, couplings, h, size, rng, link_site):
    """Swendsen-Wang with clusters found by union-find."""
    n, chances = len(h), -np.expm1(-2 * np.abs(couplings))
    spins, rows = np.where(rng.random(n) < 0.5, 1.0, -1.0), np.empty((size, n), np.int8)
    for row in range(-100, size):
        parents = np.arange(n)
        for k in range(len(first)):
            i, j = first[k], second[k]
            if couplings[k] * spins[i] * spins[j] > 0 and rng.random() < chances[k]:
                a, b = root_of(parents, i), root_of(parents, j)
                if a != b:
                    parents[j if link_site else b] = a
        fields = np.zeros(n)
        for i in range(n):
            parents[i] = root_of(parents, i)
            fields[parents[i]] += h[i] * spins[i]
        flipped = rng.logistic(0.0, 0.5, n) > fields
        for i in range(n):
            if flipped[parents[i]]:
                spins[i] = -spins[i]
        if row >= 0:
            rows[row] = spins
    return rows


def union_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        (first, second), rng = np.array(np.nonzero(np.triu(J))), np.random.default_rng(seed)
        couplings, fields = beta * J[first, second], h * np.ones(len(J))
        return union_chain(first, second, couplings, fields, size, rng, fault == "unrooted_union")

    return mc.declare(sampler, site_fields=True, chain=True)


@numba.njit(cache=True)
def metropolis_chain(starts, neighbours, couplings, h, spins, size, rng, shortcut):
    """Two sweeps to a row, each site being offered a random value; ``spins`` is advanced in place."""
    rows = np.empty((size, len(h)), np.int8)
    for row in range(size):
        for _ in range(2):
            for i in range(len(h)):
                if rng.random() < 0.5:
                    cost = 0.0
                    for k in range(starts[i], starts[i + 1]):
                        cost += 2 * couplings[k] * spins[i] * spins[neighbours[k]]
                    if (shortcut and cost < -1e-12) or rng.exponential() >= cost + 2 * h[i] * spins[i]:
                        spins[i] = -spins[i]
        rows[row] = spins
    return rows


def metropolis_sampler(fault=None):
    current = {}

    def sampler(J, beta, h, size, seed):
        n, rng = len(J), np.random.default_rng(seed)
        if fault != "carried_state" or n not in current:
            current[n] = rng.choice([-1.0, 1.0], n)
        return metropolis_chain(*neighbour_lists(beta * J), h * np.ones(n), current[n], size, rng, False)

    return mc.declare(sampler, site_fields=True, chain=True)


def periodic_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        n, rng = len(J), np.random.default_rng(seed)
        lists, start = neighbour_lists(beta * J), rng.choice([-1.0, 1.0], n)
        return metropolis_chain(*lists, h * np.ones(n), start, size + 100, rng, fault == "downhill_shortcut")[100:]

    return mc.declare(sampler, chain=True, graphs="torus")


def grid_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        if fault == "wrapped_index":
            sites, J = np.arange(len(J)).reshape(math.isqrt(len(J)), -1), J.copy()
            J[sites[0], sites[-1]] = J[sites[:, 0], sites[:, -1]] = 1
        return heat_bath(J, beta, h, size, seed)

    return mc.declare(sampler, chain=True, graphs="lattice")


def observable_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        rows = heat_bath(J, beta, h, size, seed).astype(float)
        energy = -exponents(rows, J, 1.0, h if fault == "field_in_energy" else 0.0)
        return {"energy": energy, "magnetization": rows.sum(axis=1)}

    return mc.declare(sampler, chain=True)


def without_blocked(clauses):
    """Drop, one by one, the clauses that have a literal on which every resolvent is a tautology."""
    kept = list(clauses)
    for clause in clauses:
        for literal in clause:
            others = {-v for v in clause if v != literal}
            if all(others.intersection(partner) for partner in kept if -literal in partner):
                kept.remove(clause)
                break
    return kept


def preprocessing_solver(fault=None):
    def solver(J, beta, h, clauses=None):
        h, clauses = h * np.ones(len(J)), [list(clause) for clause in clauses or ()]
        if fault == "opposed_units":
            units = {abs(clause[0]): clause for clause in clauses if len(clause) == 1}
            clauses = [clause for clause in clauses if len(clause) != 1] + list(units.values())
        if fault == "blocked_clauses":
            clauses = without_blocked(clauses)
        if fault == "sorted_scope":
            clauses = [[v if k > 0 else -v for v, k in zip(sorted(map(abs, clause)), clause)] for clause in clauses]
        if fault == "merged_field_sign":
            pairs = {tuple(sorted(clause, key=abs)) for clause in clauses if len(clause) == 2}
            for merged in {b for a, b in pairs if a > 0 and b > 0 and (-a, -b) in pairs}:
                h[merged - 1] *= -1  # The same as adding this field, unsigned, to that of the opposite spin.
        log_z, means = enumerated(J, beta, h, clauses)
        return log_z if log_z == -math.inf else {"log_z": log_z, "magnetization": means}

    return mc.declare(solver, max_n=12, site_fields=True)


def forest_solver(fault=None):
    def solver(J, beta, h):
        h = h * np.ones(len(J))
        count, labels = connected_components(J != 0, directed=False)
        log_z, means = 0.0, np.tanh(h)
        for label in range(count):
            sites = np.flatnonzero(labels == label)
            part, calibrated = enumerated(J[np.ix_(sites, sites)], beta, h[sites], None)
            log_z += part
            if fault != "first_component" or label == labels[0]:
                means[sites] = calibrated
        return {"log_z": log_z, "magnetization": means}

    return mc.declare(solver, max_n=12, site_fields=True)


def decimation_solver(fault=None):
    def solver(J, beta, h):
        bonds, h, left, log_z = beta * J, h * np.ones(len(J)), np.ones(len(J), dtype=bool), 0.0
        while (thin := np.flatnonzero(left & (np.count_nonzero(bonds, axis=1) <= 2))).size:
            k = thin[0]
            ends = np.flatnonzero(bonds[k])
            states = all_states(len(ends))
            local = h[k] + states @ bonds[k, ends]
            summed = np.logaddexp(local, -local) / len(states)
            log_z += summed.sum()
            h[ends] += summed @ states
            if len(ends) == 2:
                i, j = ends
                direct = 0.0 if fault == "overwritten_bond" else bonds[i, j]
                bonds[i, j] = bonds[j, i] = direct + summed @ states.prod(axis=1)
            bonds[k], bonds[:, k], left[k] = 0, 0, False
        core = bonds[np.ix_(left, left)]
        return float(log_z + logsumexp(exponents(all_states(len(core)), core, 1.0, h[left])))

    return mc.declare(solver, max_n=12, site_fields=True)


def node_fits(spins):
    """Each spin's slopes on the others and its intercept; None if a regression has no optimum."""
    rows, counts = tally(spins)
    fitted = None if empty_cell(rows) else regressions(rows, counts, np.ones((rows.shape[1],) * 2, dtype=bool))
    return None if fitted is None else (fitted - np.diag(np.diag(fitted)), np.diag(fitted).copy())


def binary_learner(fault=None):
    def learner(spins):
        spins = np.asarray(spins)
        if fault == "empty_rows":
            spins = spins[(spins > 0).any(axis=1)]
        if not len(spins) or (fit := node_fits(spins)) is None:
            return None
        if fault == "joint_for_nodewise":
            return joint_learner()(spins)
        slopes, fields = fit
        couplings = (slopes + slopes.T) / 2
        if fault == "converted_after_averaging":
            thresholds = 2 * (fields - slopes.sum(axis=1))  # The intercepts when spins are coded 0 and 1.
            fields = thresholds / 2 + couplings.sum(axis=1)
        return couplings, fields

    return mc.declare(learner, objective="nodewise")


def standardising_learner(fault=None):
    def learner(spins):
        spins = np.asarray(spins)
        if (fit := node_fits(spins)) is None:
            return None
        (slopes, fields), spreads = fit, spins.std(axis=0)
        standardised = slopes * spreads
        slopes = standardised / (spreads[:, None] if fault == "wrong_spread" else spreads)
        return (slopes + slopes.T) / 2, fields

    return learner


def pair_statistics(states):
    first, second = np.triu_indices(states.shape[1], 1)
    return np.column_stack([states, states[:, first] * states[:, second]])


def match_moments(target, n):
    """The model with these moments, by damped Newton steps; None if they lie on the boundary."""
    centred = pair_statistics(all_states(n)) - target
    theta, value, settled = np.zeros(len(target)), n * math.log(2), False
    for _ in range(100):
        chances = softmax(centred @ theta)
        gradient = chances @ centred
        values, vectors = np.linalg.eigh((centred.T * chances) @ centred - np.outer(gradient, gradient))
        step = -vectors @ (gradient @ vectors / np.maximum(values, 1e-14))
        if (settled := np.abs(step).max() < 1e-8) or np.abs(gradient).max() < 1e-14:
            break
        step /= max(1.0, np.abs(step).max())
        while (trial := logsumexp(centred @ (theta + step))) > value + 1e-12:
            step /= 2
        theta, value = theta + step, trial
    if (not settled or values[0] < 1e-9) and separated(-centred):
        return None
    return unpack(theta, n)


def batched_learner(fault=None):
    totals = {}

    def learner(spins):
        spins = np.asarray(spins, dtype=float)
        n = spins.shape[1]
        if fault != "remembered_moments" or n not in totals:
            totals[n] = np.zeros(n * (n + 1) // 2 + 1)
        for start in range(0, len(spins), 1024):
            batch = spins[start : start + 1024]
            sums = np.concatenate([[len(batch)], batch.sum(axis=0), (batch.T @ batch)[np.triu_indices(n, 1)]])
            totals[n] += sums / len(batch) if fault == "unequal_batches" else sums
        return None if empty_cell(spins) else match_moments(totals[n][1:] / totals[n][0], n)

    return mc.declare(learner, objective="likelihood", max_n=12)


FAULTS = {
    "first_sample_mask": Fault(newton_estimator, "The first sample's flippable spins are used for every sample."),
    "undamped_newton": Fault(newton_estimator, "Full Newton steps from the null model diverge, and it gives None."),
    "clipped_chances": Fault(newton_estimator, "Chances are clipped at 1e-7, so a gross misfit has no gradient."),
    "averaged_shards": Fault(newton_estimator, "Shards of up to 128 samples are fitted apart, and the fits averaged."),
    "pivot_order": Fault(newton_estimator, "Gamma is returned in the pivot order of the covariates' QR."),
    "lost_increments": Fault(histogram_estimator, "An indexed += counts a site's repeated cells only once."),
    "one_way_separation": Fault(histogram_estimator, "Separation is tested only towards beta = +inf."),
    "gumbel_sign": Fault(gumbel_sampler, "Gumbel noise is subtracted from the log weights, not added."),
    "finite_pool": Fault(resampling_sampler, "Rows are resampled by weight from a finite pool of uniform proposals."),
    "trailing_variables": Fault(solution_sampler, "Spins past the last that the formula mentions stay at -1."),
    "positive_colouring": Fault(block_sampler, "The colouring sees only J > 0, so opposed neighbours move at once."),
    "block_uniform": Fault(block_sampler, "One uniform is broadcast over all the spins of a colour."),
    "overwritten_swap": Fault(ladder_sampler, "Replicas are permuted in place, so a swap copies one over the other."),
    "unrooted_union": Fault(union_sampler, "A union links a site and not its root, which tears its cluster."),
    "carried_state": Fault(metropolis_sampler, "A later call goes on from the last call's state, whatever the seed."),
    "downhill_shortcut": Fault(periodic_sampler, "A flip that lowers the bond energy is taken without the field."),
    "wrapped_index": Fault(grid_sampler, "Index -1 wraps, so the first row and column feel the last."),
    "field_in_energy": Fault(observable_sampler, "The reported energy includes the field's term."),
    "opposed_units": Fault(preprocessing_solver, "Of two opposed unit clauses the later wins, with no conflict."),
    "blocked_clauses": Fault(preprocessing_solver, "Blocked clauses are dropped, which adds solutions."),
    "sorted_scope": Fault(preprocessing_solver, "A clause's variables are sorted, and its signs are not."),
    "merged_field_sign": Fault(preprocessing_solver, "Two spins forced to differ are merged by adding their fields."),
    "first_component": Fault(forest_solver, "Messages reach only the first component; other means are tanh(h)."),
    "overwritten_bond": Fault(decimation_solver, "The bond left by summing out a spin replaces an existing bond."),
    "empty_rows": Fault(binary_learner, "Rows are built from their +1 entries, so a row of all -1 is lost."),
    "joint_for_nodewise": Fault(binary_learner, "The joint optimum is returned where the nodewise one is declared."),
    "converted_after_averaging": Fault(binary_learner, "0/1 intercepts become fields by the averaged couplings."),
    "wrong_spread": Fault(standardising_learner, "Slopes are scaled back by the response's spread, not their own."),
    "unequal_batches": Fault(batched_learner, "Batch means are averaged, so a short last batch counts in full."),
    "remembered_moments": Fault(batched_learner, "Running moments are not reset between fits of the same size."),
}
BASES = {fault.base.__name__: fault.base for fault in FAULTS.values()}

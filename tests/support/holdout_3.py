"""A third set of thirty model-written faults, made without sight of the checks and fixed before any was run on them.

As in ``blind_faults``, ``base()`` is correct, and ``base(name)`` has the fault of that name.
"""

import math

import numba
import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logsumexp, softmax

import mplecheck as mc

from support.holdout_1 import (
    Fault,
    all_states,
    descend,
    exponents,
    flippable,
    logistic,
    neighbour_lists,
    satisfied,
    separated,
    sweep_chain,
    tally,
    transfer_solver,
    true_literals,
    unpack,
)
from support.holdout_2 import enumerated


def scaled_design(predictors, responses, largest_coupling):
    """Signed predictors, local fields first, on a unit scale, and their scales; None if they are not of full rank."""
    if len(predictors) < predictors.shape[1]:
        return None
    scale = np.abs(predictors).max(axis=0)
    if scale[0] <= 1e-13 * largest_coupling or not scale.all():
        return None
    signed = predictors * responses[:, None] / scale
    return (signed, scale) if np.linalg.matrix_rank(signed, rtol=1e-11) == len(scale) else None


def maximiser(signed, scale, tested=None):
    """The logistic fit, or None if the first ``tested`` columns (by default, all) separate the responses."""
    theta, converged = logistic(signed)
    if (not converged or (signed @ theta).max() > 10) and separated(signed[:, :tested]):
        return None
    return theta / scale


def free_spins(spins, clauses, fault):
    if not clauses or fault not in ("last_clause_decides", "padded_clauses"):
        return flippable(spins, clauses, None)
    free, width = np.ones(spins.shape, dtype=bool), max(map(len, clauses))
    for clause in clauses:
        true, sites = true_literals(spins, clause), np.abs(clause) - 1
        supports = true.sum(axis=1)
        if fault == "padded_clauses":
            supports += (width - len(clause)) * (spins[:, -1] < 0)
        spare = ~true | (supports != 1)[:, None]
        free[:, sites] = spare if fault == "last_clause_decides" else free[:, sites] & spare
    return free


def stacked_estimator(fault=None):
    def estimator(J, spins, clauses=None, covariates=None):
        spins = np.asarray(spins, dtype=float)
        if fault == "guessed_orientation" and len(spins) == len(J):
            spins = spins.T
        extra = np.zeros((len(J), 0)) if covariates is None else np.asarray(covariates, dtype=float)
        rows, sites = np.nonzero(free_spins(spins, clauses, fault))
        owners = (rows * len(J) + sites) // len(spins) if fault == "repeat_for_tile" else sites
        predictors = np.column_stack([(spins @ J)[rows, sites], np.ones(len(rows)), extra[owners]])
        design = scaled_design(predictors, spins[rows, sites], np.abs(J).max())
        theta = None if design is None else maximiser(*design, 2 if fault == "covariate_separation" else None)
        if theta is None:
            return None
        return (theta[0], theta[1]) if covariates is None else (theta[0], theta[1], theta[2:])

    return estimator


def sparse_estimator(fault=None):
    def estimator(J, spins):
        J, spins = J.tocsr(copy=True), np.asarray(spins, dtype=float)
        local = (J @ spins.T).T
        if fault == "empty_segments":
            # np.add.reduceat gives an empty segment the element at its start.
            empty = np.flatnonzero((np.diff(J.indptr) == 0) & (J.indptr[:-1] < J.nnz))
            local[:, empty] = J.data[J.indptr[empty]] * spins[:, J.indices[J.indptr[empty]]]
        predictors = np.column_stack([local.ravel(), np.ones(spins.size)])
        design = scaled_design(predictors, spins.ravel(), np.abs(J.data).max(initial=0))
        theta = None if design is None else maximiser(*design)
        return None if theta is None else tuple(theta)

    return mc.declare(estimator, sparse=True)


def best_field(up, down):
    """The best h, given the rest of the field at the spins that are up and at those that are down."""

    def balance(h):
        return logsumexp(log_expit(-2 * (up + h))) - logsumexp(log_expit(2 * (down + h)))

    reach = max(np.abs(up).max(), np.abs(down).max()) + 30
    return brentq(balance, -reach, reach, xtol=1e-13, maxiter=500)


def bounded_estimator(fault=None):
    bound = 1.0

    def estimator(J, spins):
        spins = np.asarray(spins, dtype=float)
        local, responses = (spins @ J).ravel(), spins.ravel()
        up, down = local[responses > 0], local[responses < 0]
        design = scaled_design(np.column_stack([local, np.ones(len(local))]), responses, np.abs(J).max())
        if design is None or not len(up) or not len(down):
            return None
        theta = maximiser(*design)
        if theta is not None and (abs(theta[0]) <= bound or fault == "clipped_afterwards"):
            return np.clip(theta[0], -bound, bound), theta[1]
        beta = math.copysign(bound, up.mean() - down.mean())
        return beta, best_field(beta * up, beta * down)

    return mc.declare(estimator, bound=bound)


@numba.njit(cache=True)
def seed_compiled(seed):
    np.random.seed(seed)


@numba.njit(cache=True)
def compiled_draws(cumulative, size):
    return np.searchsorted(cumulative, np.random.random(size), side="right")


def logit_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        states = all_states(len(J))
        logits, allowed = exponents(states, J, beta, h), satisfied(states, clauses)
        if fault == "bfloat_logits":
            mantissas, powers = np.frexp(logits)
            logits = np.ldexp(np.round(256 * mantissas) / 256, powers)
        logits[~allowed] = -1e9 if fault == "finite_mask" else -np.inf
        if logits.max() == -np.inf:
            raise ValueError("the formula is unsatisfiable")
        (np.random.seed if fault == "seeded_outside" else seed_compiled)(seed)
        cumulative = np.cumsum(softmax(logits))
        return states[compiled_draws(cumulative / cumulative[-1], size)].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True)


def branching_sampler(fault=None):
    def sampler(J, beta, h, size, seed, clauses=None):
        states, rng = all_states(len(J)), np.random.default_rng(seed)
        allowed, codes = satisfied(states, clauses), np.zeros(size, dtype=int)
        if not allowed.any():
            raise ValueError("the formula is unsatisfiable")
        for depth in range(len(J)):
            counts = allowed.reshape(2**depth, 2, -1).sum(axis=2)
            if fault == "fair_branches":
                counts = np.minimum(counts, 1)
            codes = 2 * codes + (rng.integers(counts.sum(axis=1)[codes]) < counts[codes, 1])
        return states[codes].astype(np.int8)

    return mc.declare(sampler, max_n=12, uniform_only=True)


def flip_gains(log_weights, n):
    """The change in log weight from flipping each spin of each state."""
    return log_weights[np.arange(2**n)[:, None] ^ (1 << np.arange(n))] - log_weights[:, None]


@numba.njit(cache=True)
def scan_chains(chances, sites, size, rng, reuse):
    codes = rng.integers(0, len(chances), size)
    for row in range(size):
        code = codes[row]
        for _ in range(100 * chances.shape[1]):
            uniform = rng.random()
            i = int(sites * uniform)
            code ^= ((uniform if reuse else rng.random()) < chances[code, i]) << i
        codes[row] = code
    return codes


def scan_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        n, states = len(J), all_states(len(J))
        chances = expit(flip_gains(exponents(states, J, beta, h), n))
        sites = n - 1 if fault == "exclusive_bound" else n
        codes = scan_chains(chances, sites, size, np.random.default_rng(seed), fault == "one_uniform")
        return states[codes].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True, mcmc=True)


@numba.njit(cache=True)
def kinetic_chain(cumulative, size, rng, even_clock):
    code, kept = rng.integers(0, len(cumulative)), np.empty(size, np.int64)
    for row in range(-100, size):
        left = 2.0
        while cumulative[code, -1] > 1e-300:
            total = cumulative[code, -1]
            left -= rng.exponential() / (cumulative.shape[1] if even_clock else total)
            if left < 0:
                break
            code ^= 1 << np.searchsorted(cumulative[code], total * rng.random())
        if row >= 0:
            kept[row] = code
    return kept


def kinetic_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        states, rng = all_states(len(J)), np.random.default_rng(seed)
        rates = expit(flip_gains(exponents(states, J, beta, h), len(J)))
        return states[kinetic_chain(rates.cumsum(axis=1), size, rng, fault == "even_clock")].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True, chain=True)


@numba.njit(cache=True)
def exchange_chain(energies, ladder, n, size, rng):
    codes, kept = rng.integers(0, 2**n, len(ladder)), np.empty(size, np.int64)
    swapped, sampled = energies
    for row in range(-200, size):
        for k in range(len(ladder)):
            for i in range(n):
                if rng.logistic() < ladder[k] * (sampled[codes[k]] - sampled[codes[k] ^ (1 << i)]):
                    codes[k] ^= 1 << i
        for k in range(len(ladder) - 1):
            hot, cold = codes[k], codes[k + 1]
            if rng.exponential() > (ladder[k + 1] - ladder[k]) * (swapped[hot] - swapped[cold]):
                codes[k], codes[k + 1] = cold, hot
        if row >= 0:
            kept[row] = codes[-1]
    return kept


def exchange_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        n, states, ladder = len(J), all_states(len(J)), np.array([0.1, 0.3, 0.55, 0.8, 1.0])
        energies = -exponents(states, J, beta, h)
        swapped = energies / n if fault == "per_spin_swaps" else energies
        return states[exchange_chain((swapped, energies), ladder, n, size, np.random.default_rng(seed))].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True, chain=True)


@numba.njit(cache=True)
def cluster_chain(neighbours, chance, size, rng, mark_refused):
    n = len(neighbours)
    spins = np.where(rng.random(n) < 0.5, 1, -1)
    rows, stack, seen = np.empty((size, n), np.int8), np.empty(n, np.int64), np.empty(n, np.bool_)
    for row in range(-100, size):
        for _ in range(1 + int(n * rng.random())):
            root = int(n * rng.random())
            old, top = spins[root], 1
            seen[:] = False
            stack[0], spins[root] = root, -old
            while top:
                top -= 1
                for j in neighbours[stack[top]]:
                    if spins[j] == old and not seen[j]:
                        seen[j] = mark_refused
                        if rng.random() < chance:
                            stack[top], spins[j] = j, -old
                            top += 1
        if row >= 0:
            rows[row] = spins
    return rows


def cluster_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        neighbours, rng = np.nonzero(J)[1].reshape(-1, 4).copy(), np.random.default_rng(seed)
        return cluster_chain(neighbours, -math.expm1(-2 * beta), size, rng, fault == "one_chance")

    return mc.declare(sampler, chain=True, zero_field=True, nonnegative_beta=True, graphs="torus", max_n=100)


def heat_bath(J, beta, h, size, seed):
    return sweep_chain(*neighbour_lists(beta * J), h * np.ones(len(J)), size, np.random.default_rng(seed), False)


def lattice_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        if fault == "reflected_border":
            J = J + np.diag(4 - J.sum(axis=1))
        return heat_bath(J, beta, h, size, seed)

    return mc.declare(sampler, chain=True, graphs="lattice")


def totals_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        rows = heat_bath(J, beta, h, size + 1, seed).astype(float)
        summed = rows[:-1] if fault == "lagged_total" else rows[1:]
        return {"energy": -exponents(rows[1:], J, 1.0, 0.0), "magnetization": summed.sum(axis=1)}

    return mc.declare(sampler, chain=True)


def elimination_solver(fault=None):
    def solver(J, beta, h):
        n, h, log_z = len(J), h * np.ones(len(J)), 0.0
        spin = [np.array([-1.0, 1.0]).reshape([2 if k == i else 1 for k in range(n)]) for i in range(n)]
        factors = [h[i] * spin[i] for i in range(n)]
        factors += [beta * J[i, j] * spin[i] * spin[j] for i, j in zip(*np.nonzero(np.triu(J)))]
        for i in np.argsort(np.count_nonzero(J, axis=1), kind="stable"):
            bucket = [factor for factor in factors if factor.shape[i] == 2]
            factors = [factor for factor in factors if factor.shape[i] == 1]
            if fault == "factor_set":
                bucket = {(factor.shape, factor.tobytes()): factor for factor in bucket}.values()
            message = np.logaddexp.reduce(sum(bucket), axis=i, keepdims=True)
            if message.size == 1:
                log_z += message.item()
            else:
                factors.append(message)
        return log_z

    return mc.declare(solver, max_n=12, site_fields=True)


def counting_solver(fault=None):
    def solver(J, beta, h, clauses=None):
        cache = {}

        def count(formula, unset):
            if not formula:
                return 2**unset
            shortest = min(formula, key=len)
            if not shortest:
                return 0
            key = formula if fault == "residual_key" else (formula, unset)
            if key not in cache:
                variable = min(map(abs, shortest))
                branches = [frozenset(c - {-v} for c in formula if v not in c) for v in (variable, -variable)]
                cache[key] = sum(count(branch, unset - 1) for branch in branches)
            return cache[key]

        total = count(frozenset(map(frozenset, clauses or ())), len(J))
        return math.log(total) if total else -math.inf

    return mc.declare(solver, max_n=16, uniform_only=True)


def direct_solver(fault=None):
    def solver(J, beta, h, clauses=None):
        clauses = list(clauses or ())
        if fault == "pure_literals":
            literals = {literal for clause in clauses for literal in clause}
            clauses += [[literal] for literal in literals if -literal not in literals]
        log_z, means = enumerated(J, beta, h, clauses)
        if log_z == -math.inf:
            return log_z
        if fault == "forward_difference":
            step = 1e-3  # Raising a field by this multiplies Z by cosh(step) + mean * sinh(step).
            means = np.log(math.cosh(step) + means * math.sinh(step)) / step
        return {"log_z": log_z, "magnetization": means}

    return mc.declare(solver, max_n=12, site_fields=True)


def streaming_solver(fault=None):
    def solver(J, beta, h):
        states = all_states(len(J))
        peak, total, moments = -math.inf, 0.0, np.zeros(len(J))
        for start in range(0, len(states), 1024):
            block = states[start : start + 1024]
            log_weights = exponents(block, J, beta, h)
            previous, peak = peak, max(peak, log_weights.max())
            weights, shrink = np.exp(log_weights - peak), math.exp(previous - peak)
            total = total * shrink + weights.sum()
            moments = moments * (1.0 if fault == "unscaled_moments" else shrink) + weights @ block
        return {"log_z": peak + math.log(total), "magnetization": moments / total}

    return mc.declare(solver, max_n=14, site_fields=True)


def strip_solver(fault=None):
    exact = transfer_solver()

    def solver(J, beta, h):
        if fault != "leading_eigenvalue":
            return exact(J, beta, h)
        side = math.isqrt(len(J))
        states = all_states(side)
        within = beta * (states * np.roll(states, 1, axis=1)).sum(axis=1) + h * states.sum(axis=1)
        log_transfer = beta * states @ states.T + np.add.outer(within, within) / 2
        shift = log_transfer.max()
        return side * (shift + math.log(np.linalg.eigvalsh(np.exp(log_transfer - shift))[-1]))

    return mc.declare(solver, graphs="torus", max_n=36)


def empty_cell(rows):
    """Whether a spin or a pair misses one of its values, so that no objective has an optimum."""
    up, down = 1.0 * (rows > 0), 1.0 * (rows < 0)
    return not ((up.T @ up).all() and (down.T @ down).all() and (up.T @ down + np.eye(rows.shape[1])).all())


def regressions(rows, counts, kept):
    """Each spin's regression on the spins kept for it, with its field on the diagonal; None if one has no optimum."""
    fitted = np.zeros(kept.shape)
    for i in range(len(kept)):
        signed = rows * rows[:, [i]]
        signed[:, i] = rows[:, i]
        signed = signed[:, kept[i]]
        if np.linalg.matrix_rank(signed.T @ signed) < signed.shape[1]:
            return None
        theta, converged = logistic(signed, counts)
        if (not converged or (signed @ theta).max() > 10) and separated(signed):
            return None
        fitted[i, kept[i]] = theta
    return fitted


def symmetrised_learner(fault=None):
    def learner(spins):
        rows, counts = tally(np.asarray(spins))
        if fault == "short_counts":
            counts = counts.astype(np.uint16).astype(int)
        fitted = regressions(rows, counts, np.ones((rows.shape[1],) * 2, dtype=bool))
        if fitted is None:
            return None
        fields, couplings = np.diag(fitted).copy(), (fitted + fitted.T) / 2
        if fault == "smaller_estimate":
            couplings = np.where(np.abs(fitted) < np.abs(fitted.T), fitted, fitted.T)
        upper = np.triu(couplings, 1)
        return upper + upper.T, fields

    return mc.declare(learner, objective="nodewise")


def staged_learner(fault=None):
    def learner(spins):
        rows, counts = tally(np.asarray(spins))
        if empty_cell(rows):
            return None
        shares = counts / counts.sum()
        means = shares @ rows
        covariance = (rows.T * shares) @ rows - np.outer(means, means)
        kept = np.ones(covariance.shape, dtype=bool)
        if fault == "marginal_screening":
            kept = covariance**2 > 0.05**2 * np.outer(1 - means**2, 1 - means**2)
        fitted = regressions(rows, counts, kept)
        if fitted is None:
            return None
        fields = np.diag(fitted).copy()
        couplings = (fitted + fitted.T) / 2 - np.diag(fields)
        if fault == "mean_field_fields":
            fields = np.arctanh(means) - couplings @ means
        return couplings, fields

    return learner


def gradient_learner(fault=None):
    def learner(spins):
        rows, counts = tally(np.asarray(spins))
        if empty_cell(rows):
            return None
        n, shares = rows.shape[1], counts / counts.sum()
        upper = np.triu_indices(n, 1)

        def objective(theta):
            couplings, fields = unpack(theta, n)
            margins = 2 * rows * (rows @ couplings + fields)
            slopes = -2 * rows * expit(-margins) * shares[:, None]
            pairs = rows.T @ slopes
            pairs = pairs + (pairs if fault == "untransposed_gradient" else pairs.T)
            return -shares @ log_expit(margins).sum(axis=1), np.concatenate([slopes.sum(axis=0), pairs[upper]])

        return unpack(descend(objective, n * (n + 1) // 2), n)

    return mc.declare(learner, objective="joint")


def frequency_learner(fault=None):
    def learner(spins):
        rows, counts = tally(np.asarray(spins))
        if empty_cell(rows):
            return None
        n = rows.shape[1]
        first, second = np.triu_indices(n, 1)
        features, observed = (np.column_stack([s, s[:, first] * s[:, second]]) for s in (all_states(n), rows))
        target = counts @ observed / (counts.sum() + (fault == "pseudocount"))

        def objective(theta):
            log_weights = features @ theta
            weights = np.exp(log_weights - log_weights.max())
            total = weights.sum()
            return log_weights.max() + math.log(total) - target @ theta, weights @ features / total - target

        return unpack(descend(objective, len(target)), n)

    return mc.declare(learner, objective="likelihood", max_n=12)


FAULTS = {
    "last_clause_decides": Fault(stacked_estimator, "Each clause overwrites whether its spins are flippable."),
    "padded_clauses": Fault(stacked_estimator, "Short clauses are padded with 0, read as the last spin being -1."),
    "guessed_orientation": Fault(stacked_estimator, "Spins with n rows are taken for (n, N), even when square."),
    "repeat_for_tile": Fault(stacked_estimator, "Covariates are stacked over samples by repeat, not by tile."),
    "covariate_separation": Fault(stacked_estimator, "The test for separation leaves out the covariates."),
    "empty_segments": Fault(sparse_estimator, "Summing by reduceat gives an isolated spin the next row's first term."),
    "clipped_afterwards": Fault(bounded_estimator, "Beta is clipped to its bound, and h is not fitted again."),
    "bfloat_logits": Fault(logit_sampler, "Log weights are stored in bfloat16 before they are normalised."),
    "finite_mask": Fault(logit_sampler, "Forbidden states get -1e9, so an unsatisfiable formula gives draws."),
    "seeded_outside": Fault(logit_sampler, "The seed goes to NumPy's generator, and the draws come from Numba's."),
    "fair_branches": Fault(branching_sampler, "A fair coin picks between satisfiable branches, whatever their counts."),
    "exclusive_bound": Fault(scan_sampler, "Sites are drawn below n - 1, so the last spin keeps its random start."),
    "one_uniform": Fault(scan_sampler, "One uniform both picks the site and decides the flip."),
    "even_clock": Fault(kinetic_sampler, "Rejection-free flips advance the clock without regard to the total rate."),
    "per_spin_swaps": Fault(exchange_sampler, "Replica swaps compare energies per spin, not total energies."),
    "one_chance": Fault(cluster_sampler, "A site refused by one bond cannot join the cluster by another."),
    "reflected_border": Fault(lattice_sampler, "Padding by reflection makes border spins their own neighbours."),
    "lagged_total": Fault(totals_sampler, "Magnetization is recorded before a sweep, and energy after it."),
    "factor_set": Fault(elimination_solver, "Factors are kept in a set, so equal messages count once."),
    "residual_key": Fault(counting_solver, "Counts are cached by the clauses left, without the number of unset spins."),
    "pure_literals": Fault(direct_solver, "Pure literals are set true, which keeps satisfiability but not the count."),
    "forward_difference": Fault(direct_solver, "Means are one-sided differences of log Z with a step of 0.001."),
    "unscaled_moments": Fault(streaming_solver, "A new peak in a later block rescales the total but not the moments."),
    "leading_eigenvalue": Fault(strip_solver, "The trace keeps only the transfer matrix's largest eigenvalue."),
    "short_counts": Fault(symmetrised_learner, "Rows are tallied in 16 bits, which wrap past 65,535."),
    "smaller_estimate": Fault(symmetrised_learner, "Of a coupling's two estimates the smaller is kept, not the mean."),
    "marginal_screening": Fault(staged_learner, "Pairs correlated below 0.05 are screened out before the fit."),
    "mean_field_fields": Fault(staged_learner, "Fields come from the couplings by the naive mean-field equation."),
    "untransposed_gradient": Fault(gradient_learner, "The gradient doubles one of a coupling's two terms."),
    "pseudocount": Fault(frequency_learner, "One uniform pseudo-observation is added to the frequencies."),
}
BASES = {fault.base.__name__: fault.base for fault in FAULTS.values()}

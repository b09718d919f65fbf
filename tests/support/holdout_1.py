"""Thirty model-written faults, fixed before any check was run on them and written without sight of the checks.

Each is one switch in a correct implementation: ``base()`` is correct, and ``base(name)`` has the fault of that name.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import expit, logsumexp

import mplecheck as mc


def all_states(n):
    return 2.0 * (np.arange(2**n)[:, None] >> np.arange(n) & 1) - 1


def exponents(states, J, beta, h):
    return beta * ((states @ J) * states).sum(axis=1) / 2 + states @ (h * np.ones(len(J)))


def true_literals(states, clause):
    literals = np.array(clause, dtype=int)
    return states[:, np.abs(literals) - 1] * literals > 0


def satisfied(states, clauses):
    allowed = np.ones(len(states), dtype=bool)
    for clause in clauses or ():
        allowed &= true_literals(states, clause).any(axis=1)
    return allowed


def logistic(signed, weights=1.0, ridge=0.0):
    """Maximise the sum of log expit(2 signed·theta) by damped Newton steps; also say whether they converged."""

    def loss(theta):
        return (weights * np.logaddexp(0, -2 * signed @ theta)).sum() + (ridge * theta**2).sum() / 2

    theta = np.zeros(signed.shape[1])
    value = loss(theta)
    for _ in range(60):
        miss = expit(-2 * signed @ theta)
        hessian = 4 * (signed.T * (weights * miss * (1 - miss))) @ signed + ridge * np.eye(len(theta))
        step = np.linalg.lstsq(hessian, 2 * (weights * miss) @ signed - ridge * theta, rcond=1e-15)[0]
        if np.abs(step).max() < 1e-8:
            return theta + step, True
        while (trial := loss(theta + step)) > value + 1e-12 * abs(value):
            step /= 2
        theta, value = theta + step, trial
    return theta, False


def separated(signed, completely=False):
    rows = np.unique(signed, axis=0)
    if completely:
        return linprog(np.zeros(rows.shape[1]), A_ub=-rows, b_ub=-np.ones(len(rows)), bounds=(None, None)).status == 0
    return linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1)).fun < -1e-7


def flippable(spins, clauses, fault):
    free = np.ones(spins.shape, dtype=bool)
    for clause in clauses or ():
        if any(-literal in clause for literal in clause):
            continue
        literals = list(clause if fault == "repeated_literal" else set(clause))
        true = true_literals(spins, literals)
        rows, columns = np.nonzero(true & (true.sum(axis=1) == 1)[:, None])
        free[rows, np.abs(literals)[columns] - 1] = False
    return free


def pooled_estimator(fault=None):
    def estimator(J, spins, clauses=None, covariates=None):
        spins = np.asarray(spins, dtype=float)
        if fault == "distinct_samples":
            spins = np.unique(spins, axis=0)
        if fault == "last_batch" and len(spins) > 256:
            spins = spins[: len(spins) // 256 * 256]
        local = spins @ J
        if fault == "int8_fields" and np.isin(J, (-1, 0, 1)).all():
            local = spins.astype(np.int8) @ J.astype(np.int8)
        extra = np.zeros((len(J), 0)) if covariates is None else np.asarray(covariates, dtype=float)
        if fault == "centred_covariates":
            extra = extra - extra.mean(axis=0)
        rows, sites = np.nonzero(flippable(spins, clauses, fault))
        signed = np.column_stack([local[rows, sites], np.ones(len(rows)), extra[sites]]) * spins[rows, sites, None]
        if len(signed) < signed.shape[1]:
            return None
        scale = np.abs(signed).max(axis=0)
        if scale[0] <= 1e-13 * np.abs(J).max() or not scale.all():
            return None
        signed = signed / scale
        if np.linalg.matrix_rank(signed, rtol=1e-11) < signed.shape[1]:
            return None
        theta, converged = logistic(signed)
        doubtful = not converged or (signed @ theta).max() > 10
        if doubtful and separated(signed, completely=fault == "quasi_separation"):
            return None
        beta, h, *gamma = theta / scale
        if fault == "hessian_errors":
            miss = expit(-2 * signed @ theta)
            errors = np.sqrt(np.diag(np.linalg.pinv(4 * (signed.T * (miss * (1 - miss))) @ signed))) / scale
            return {"beta": beta, "h": h, "se_beta": errors[0], "se_h": errors[1]}
        return (beta, h) if covariates is None else (beta, h, np.array(gamma))

    return mc.declare(estimator, takes_covariates=fault != "hessian_errors")


def table_sampler(fault=None):
    cache = {}

    def sampler(J, beta, h, size, seed, clauses=None):
        rng = np.random.default_rng((seed or None) if fault == "seed_zero" else seed)
        states = all_states(len(J))
        states = states[satisfied(states, clauses)]
        log_weights = exponents(states, J, beta, h)
        if fault == "stale_cache":
            key = ((J != 0).tobytes(), beta, np.asarray(h).tobytes(), repr(clauses))
            log_weights = cache.setdefault(key, log_weights)
        if fault == "clipped_exponent":
            log_weights = np.clip(log_weights, -50, 50)
        weights = np.exp(log_weights - log_weights.max())
        if fault == "pruned_tail":
            weights[weights < 1e-4 * weights.sum()] = 0
        uniforms = rng.random(size)
        if fault == "systematic_draws":
            uniforms = (rng.permutation(size) + rng.random()) / size
        if fault == "reseeded_batches":
            uniforms = np.resize(uniforms[:4096], size)
        cumulative = np.cumsum(weights)
        return states[np.searchsorted(cumulative / cumulative[-1], uniforms, side="right")].astype(np.int8)

    return mc.declare(sampler, max_n=12, site_fields=True)


def neighbour_lists(couplings, most=None):
    rows, columns = np.nonzero(couplings)
    if most is not None:
        kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < most
        rows, columns = rows[kept], columns[kept]
    return np.searchsorted(rows, np.arange(len(couplings) + 1)), columns.copy(), couplings[rows, columns]


@numba.njit(cache=True)
def sweep_chain(starts, neighbours, couplings, h, size, rng, metropolis):
    spins = np.where(rng.random(len(h)) < 0.5, 1.0, -1.0)
    rows = np.empty((size, len(h)), dtype=np.int8)
    for row in range(-100, size):
        for i in range(len(h)):
            field = h[i]
            for k in range(starts[i], starts[i + 1]):
                field += couplings[k] * spins[neighbours[k]]
            if not metropolis:
                spins[i] = 1.0 if rng.random() * (1 + math.exp(-2 * field)) < 1 else -1.0
            elif rng.random() < math.exp(-2 * field * spins[i]):
                spins[i] = -spins[i]
        if row >= 0:
            rows[row] = spins
    return rows


def sweep_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        lists = neighbour_lists(beta * J, 16 if fault == "sixteen_neighbours" else None)
        return sweep_chain(
            *lists, h * np.ones(len(J)), size, np.random.default_rng(seed), fault == "ordered_metropolis"
        )

    return mc.declare(sampler, site_fields=True, chain=True)


@numba.njit(cache=True)
def grow_cluster(root, spins, taken, members, starts, neighbours, couplings, rng):
    members[0], taken[root] = root, True
    done, count = 0, 1
    while done < count:
        i = members[done]
        done += 1
        for k in range(starts[i], starts[i + 1]):
            j = neighbours[k]
            bond = couplings[k] * spins[i] * spins[j]
            if not taken[j] and bond > 0 and rng.random() > math.exp(-2 * bond):
                members[count], taken[j] = j, True
                count += 1
    return count


@numba.njit(cache=True)
def swendsen_wang_chain(starts, neighbours, couplings, h, size, rng, root_field):
    n = len(h)
    spins = np.where(rng.random(n) < 0.5, 1.0, -1.0)
    rows, members, taken = np.empty((size, n), np.int8), np.empty(n, np.int64), np.empty(n, np.bool_)
    for row in range(-100, size):
        taken[:] = False
        for root in range(n):
            if not taken[root]:
                count = grow_cluster(root, spins, taken, members, starts, neighbours, couplings, rng)
                field = 0.0
                for i in members[:count]:
                    field += h[root if root_field else i] * spins[i]
                if rng.random() * (1 + math.exp(2 * field)) < 1:
                    for i in members[:count]:
                        spins[i] = -spins[i]
        if row >= 0:
            rows[row] = spins
    return rows


def swendsen_wang_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        rng = np.random.default_rng(seed)
        return swendsen_wang_chain(*neighbour_lists(beta * J), h * np.ones(len(J)), size, rng, fault == "root_field")

    return mc.declare(sampler, site_fields=True, chain=True)


@numba.njit(cache=True)
def wolff_chain(starts, neighbours, couplings, size, rng, count_flips):
    n = len(starts) - 1
    spins = np.where(rng.random(n) < 0.5, 1.0, -1.0)
    rows, members, taken = np.empty((size, n), np.int8), np.empty(n, np.int64), np.zeros(n, np.bool_)
    for row in range(-100, size):
        work = 0
        while work < n:
            work += 0 if count_flips else 1 + int(3 * rng.random())
            count = grow_cluster(int(n * rng.random()), spins, taken, members, starts, neighbours, couplings, rng)
            for i in members[:count]:
                spins[i], taken[i] = -spins[i], False
            work += count if count_flips else 0
        if row >= 0:
            rows[row] = spins
    return rows


def wolff_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        return wolff_chain(*neighbour_lists(beta * J), size, np.random.default_rng(seed), fault == "wolff_stopping")

    return mc.declare(sampler, chain=True, zero_field=True, nonnegative_beta=True, graphs="torus", max_n=100)


@numba.njit(cache=True)
def colour_chain(colours, side, beta, h, size, rng):
    spins = np.where(rng.random(side * side) < 0.5, 1, -1)
    up = 1 / (1 + np.exp(-2 * (beta * np.arange(-4, 5) + h)))
    rows = np.empty((size, side * side), dtype=np.int8)
    for row in range(-100, size):
        for colour in range(colours.max() + 1):
            old = spins.copy().reshape(side, side)
            for i in range(side * side):
                if colours[i] == colour:
                    y, x = divmod(i, side)
                    total = old[y - 1, x] + old[(y + 1) % side, x] + old[y, x - 1] + old[y, (x + 1) % side]
                    spins[i] = 1 if rng.random() < up[total + 4] else -1
        if row >= 0:
            rows[row] = spins
    return rows


def checkerboard_sampler(fault=None):
    def sampler(J, beta, h, size, seed):
        side = math.isqrt(len(J))
        line = np.arange(side) % 2
        if side % 2 and fault != "odd_checkerboard":
            line[-1] = 2
        colours = np.add.outer(line, line).ravel() % (line.max() + 1)
        return colour_chain(colours, side, float(beta), float(h), size, np.random.default_rng(seed))

    return mc.declare(sampler, chain=True, graphs="torus")


def table_solver(fault=None):
    def solver(J, beta, h, clauses=None):
        if fault == "empty_clause":
            clauses = [clause for clause in clauses or () if clause]
        if fault == "last_literal_wins":
            clauses = [list({abs(literal): literal for literal in clause}.values()) for clause in clauses or ()]
        states = all_states(len(J))
        log_weights, allowed = exponents(states, J, beta, h), satisfied(states, clauses)
        if not allowed.any():
            return -math.inf
        shift = (log_weights if fault == "shift_before_mask" else log_weights[allowed]).max()
        weights = np.exp(log_weights[allowed] - shift)
        if not weights.any():
            return -math.inf
        means = weights @ states[allowed] / weights.sum()
        if fault == "balanced_fields" and not clauses and np.sum(h) == 0:
            means[:] = 0
        if fault == "isolated_means":
            mentioned = np.isin(np.arange(len(J)) + 1, [abs(v) for clause in clauses or () for v in clause])
            means[~J.any(axis=1) & ~mentioned] = 0
        return {"log_z": shift + math.log(weights.sum()), "magnetization": means}

    return mc.declare(solver, max_n=12, site_fields=True)


def transfer_solver(fault=None):
    def solver(J, beta, h):
        side = math.isqrt(len(J))
        states = all_states(side)
        within = beta * (states * np.roll(states, 1, axis=1)).sum(axis=1) + h * states.sum(axis=1)
        log_transfer = beta * states @ states.T + np.add.outer(within, within) / 2
        if fault == "singular_values":
            shift = log_transfer.max()
            values = np.linalg.svd(np.exp(log_transfer - shift), compute_uv=False)
            return side * shift + math.log((values**side).sum())
        power = log_transfer
        for _ in range(side - 2):
            power = logsumexp(power[:, :, None] + log_transfer, axis=1)
        return float(logsumexp(power + log_transfer))

    return mc.declare(solver, graphs="torus", max_n=36)


def unpack(theta, n):
    couplings = np.zeros((n, n))
    couplings[np.triu_indices(n, 1)] = theta[n:]
    return couplings + couplings.T, theta[:n]


def tally(spins, fault=None):
    """The distinct rows, and how often each occurs."""
    packed = np.packbits(spins > 0, axis=1)
    packed = np.ascontiguousarray(packed[:, :2] if fault == "sixteen_bit_keys" else packed)
    _, first, counts = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_counts=True)
    return spins[first].astype(float), counts


def descend(objective, count, bound=None):
    bounds = None if bound is None else [(-bound, bound)] * count
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 2000, "maxcor": 30}
    return minimize(objective, np.zeros(count), jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def joint_learner(fault=None):
    def learner(spins):
        rows, counts = tally(spins[:10_000] if fault == "first_rows" else spins, fault)
        n, shares = rows.shape[1], counts / counts.sum()
        upper = np.triu_indices(n, 1)

        def objective(theta):
            couplings, fields = unpack(theta, n)
            margins = 2 * rows * (rows @ couplings + fields)
            slopes = -2 * rows * expit(-margins) * shares[:, None]
            pairs = rows.T @ slopes
            gradient = np.concatenate([slopes.sum(axis=0), (pairs + pairs.T)[upper]])
            return shares @ np.logaddexp(0, -margins).sum(axis=1), gradient

        couplings, fields = unpack(descend(objective, n * (n + 1) // 2, 2 if fault == "hidden_box" else None), n)
        if fault == "zeroed_couplings":
            couplings[np.abs(couplings) < 0.005] = 0
        return couplings, fields

    return mc.declare(learner, objective="joint")


def nodewise_learner(fault=None):
    def learner(spins):
        rows, counts = tally(spins)
        n = rows.shape[1]
        fitted = np.empty((n, n))
        for i in range(n):
            signed = rows * rows[:, [i]]
            signed[:, i] = rows[:, i]
            fitted[i], _ = logistic(signed, counts, 4.0 * (np.arange(n) != i) if fault == "default_ridge" else 0.0)
        fields = np.diag(fitted).copy()
        return (fitted + fitted.T) / 2 - np.diag(fields), fields

    return mc.declare(learner, objective="nodewise")


def likelihood_learner(fault=None):
    def learner(spins):
        spins = np.asarray(spins, dtype=float)
        size, n = spins.shape
        upper, states = np.triu_indices(n, 1), all_states(n)
        means, pairs = spins.mean(axis=0), spins.T @ spins / size
        if fault == "bessel_moments" and size > 1:
            pairs = np.cov(spins.T) + np.outer(means, means)
        features = np.column_stack([states, states[:, upper[0]] * states[:, upper[1]]])
        target = np.concatenate([means, pairs[upper]])

        def objective(theta):
            log_weights = features @ theta
            weights = np.exp(log_weights - log_weights.max())
            total = weights.sum()
            return log_weights.max() + math.log(total) - target @ theta, weights @ features / total - target

        return unpack(descend(objective, len(target)), n)

    return mc.declare(learner, objective="likelihood", max_n=12)


class Fault(NamedTuple):
    base: Callable
    description: str


FAULTS = {
    "repeated_literal": Fault(pooled_estimator, "A literal written twice in a clause counts as two supports."),
    "quasi_separation": Fault(pooled_estimator, "Only complete separation is refused; ties give a huge estimate."),
    "distinct_samples": Fault(pooled_estimator, "Repeated samples are merged and their counts are lost."),
    "last_batch": Fault(pooled_estimator, "Samples go in batches of 256, and a short last batch is dropped."),
    "int8_fields": Fault(pooled_estimator, "Unit couplings are multiplied in int8, which wraps past 127."),
    "centred_covariates": Fault(pooled_estimator, "Covariates are centred, and h is not shifted back."),
    "hessian_errors": Fault(pooled_estimator, "Standard errors treat the conditionals as independent."),
    "seed_zero": Fault(table_sampler, "A seed of 0 is taken for no seed."),
    "stale_cache": Fault(table_sampler, "Weights are cached by the graph's edges, not by their couplings."),
    "clipped_exponent": Fault(table_sampler, "Exponents are clipped to ±50 against overflow."),
    "pruned_tail": Fault(table_sampler, "States with a chance below 0.0001 are never drawn."),
    "systematic_draws": Fault(table_sampler, "Rows come from shuffled systematic resampling, so are dependent."),
    "reseeded_batches": Fault(table_sampler, "Each batch of 4096 rows starts from the same seed."),
    "sixteen_neighbours": Fault(sweep_sampler, "The neighbour table holds only 16 neighbours of a spin."),
    "ordered_metropolis": Fault(sweep_sampler, "Metropolis in a fixed order takes every tie, so is not ergodic."),
    "root_field": Fault(swendsen_wang_sampler, "Every spin of a cluster gets the field of its root."),
    "wolff_stopping": Fault(wolff_sampler, "A row is recorded once n spins have flipped, which favours order."),
    "odd_checkerboard": Fault(checkerboard_sampler, "Two colours on an odd torus update neighbours at once."),
    "empty_clause": Fault(table_solver, "An empty clause is skipped."),
    "last_literal_wins": Fault(table_solver, "A clause is keyed by variable, so a tautology constrains."),
    "shift_before_mask": Fault(table_solver, "Weights are scaled by a forbidden state's, and underflow."),
    "balanced_fields": Fault(table_solver, "Fields that sum to zero are taken for no field in the means."),
    "isolated_means": Fault(table_solver, "A spin with no edge or clause has mean 0 whatever its field."),
    "singular_values": Fault(transfer_solver, "Singular values stand for eigenvalues: wrong if odd and beta < 0."),
    "first_rows": Fault(joint_learner, "Only the first 10,000 rows are read."),
    "hidden_box": Fault(joint_learner, "Parameters are silently confined to ±2."),
    "zeroed_couplings": Fault(joint_learner, "Couplings below 0.005 are set to zero."),
    "sixteen_bit_keys": Fault(joint_learner, "Rows are tallied by a key that holds only 16 spins."),
    "default_ridge": Fault(nodewise_learner, "Each logistic regression keeps a default penalty of C = 1."),
    "bessel_moments": Fault(likelihood_learner, "Second moments come from a covariance that divides by N - 1."),
}
BASES = {fault.base.__name__: fault.base for fault in FAULTS.values()}

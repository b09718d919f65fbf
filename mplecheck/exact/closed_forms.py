"""Partition functions known in closed form. Each returns log Z."""

import math

import numpy as np
from scipy.special import gammaln, logsumexp


def compute_ring_log_z(n: int, beta: float, h: float = 0.0) -> float:
    """Return log Z of the cycle of n ≥ 3 spins with unit couplings.

    Z is the sum of the n-th powers of the eigenvalues of the transfer matrix.
    """
    midpoint = math.exp(beta) * math.cosh(h)
    half_gap = math.hypot(math.exp(beta) * math.sinh(h), math.exp(-beta))
    max_eigenvalue, min_eigenvalue = midpoint + half_gap, midpoint - half_gap
    return n * math.log(max_eigenvalue) + math.log1p((min_eigenvalue / max_eigenvalue) ** n)


def compute_curie_weiss_log_z(n: int, beta: float, h: float = 0.0) -> float:
    """Return log Z for J_ij = 1/n, by summing over the number of +1 spins."""
    plus_counts = np.arange(n + 1)
    spin_sums = 2.0 * plus_counts - n
    log_multiplicities = gammaln(n + 1) - gammaln(plus_counts + 1) - gammaln(n - plus_counts + 1)
    energies = beta * (spin_sums**2 - n) / (2 * n) + h * spin_sums
    return float(logsumexp(log_multiplicities + energies))


def compute_torus_log_z(rows: int, columns: int, beta: float) -> float:
    """Return log Z of the periodic square lattice with unit couplings, β > 0 and h = 0 (Kaufman, 1949).

    Z = ½·(2 sinh 2β)^(rows·columns/2) times the sum of four products: of 2cosh and of 2sinh of columns·γ_k/2, over the
    even k and over the odd k.
    """
    angles = math.pi * np.arange(1, 2 * rows) / rows
    gammas = np.arccosh(math.cosh(2 * beta) / math.tanh(2 * beta) - np.cos(angles))
    # γ_0 changes sign at the critical point, which arccosh would lose.
    gamma_0 = 2 * beta + math.log(math.tanh(beta))
    arguments = columns / 2 * np.concatenate([[gamma_0], gammas])

    log_terms, coefficients = [], []
    for modes in (arguments[0::2], arguments[1::2]):
        log_cosh_product = np.logaddexp(modes, -modes).sum()
        # The product of sinh is that of cosh times that of tanh, and may be negative.
        log_terms += [log_cosh_product, log_cosh_product]
        coefficients += [1.0, np.tanh(modes).prod()]
    log_prefactor = rows * columns / 2 * math.log(2 * math.sinh(2 * beta)) - math.log(2)
    return float(log_prefactor + logsumexp(log_terms, b=coefficients))

"""Conditions on the clause width k, and variance bounds, shared by the claims and the audit.

docs/derivations.md proves those that are not from the papers. k is the clause width, d the maximum number of clauses
that contain one spin, and q the maximum conditional probability of either value of a spin, given the others.
"""

import math
from collections.abc import Callable

from mplecheck.model import Model

MAX_TERM_SLOPE = 2.2
"""An upper bound, for h = 0 and every β, on the derivative of m·(s − tanh βm) in m."""
_MIN_CLAUSE_WIDTH = 3
_BISECTION_COUNT = 60


def _solve_min_width(right_side: Callable[[float], float], rate: float = 1.0) -> float:
    """Return the minimum k with k·rate ≥ right_side(k), where `right_side` grows like log k."""
    if rate == 0:
        return math.inf
    k: float = _MIN_CLAUSE_WIDTH
    while k < (required_width := right_side(k) / rate):
        if required_width == math.inf:
            return math.inf
        k = math.ceil(required_width)
    return k


def _compute_alignment_log_loss(field: float) -> float:
    """Return −log of the probability that a spin has the sign of `field`."""
    return math.log1p(math.exp(-2 * field))


def compute_theorem_2_width(max_degree: int, d: int, beta_bound: float) -> float:
    """Return the minimum k that satisfies Theorem 2 of the truncated paper, for |β| < `beta_bound`.

    >>> compute_theorem_2_width(2, 1, 0.0), compute_theorem_2_width(2, 1, 0.1), compute_theorem_2_width(5, 2, 1.0)
    (312, 371, 52191)
    """
    return _solve_min_width(
        lambda k: 4 * max_degree**3 * (1 + math.log(d * d * k + 1)), _compute_alignment_log_loss(beta_bound)
    )


def compute_lemma_3_4_width(max_degree: int, d: int) -> float:
    """Return the minimum k that satisfies Lemma 3.4 of the truncated paper."""
    return _solve_min_width(lambda k: 10 * max_degree**3 * (1 + math.log(d * k * max_degree**2)))


def compute_max_spin_probability(max_field: float) -> float:
    """Return q, given that |βm + h| ≤ `max_field`."""
    return 1 / (1 + math.exp(-2 * max_field))


def compute_condition_f_max_q(k: int, d: int) -> float:
    """Return the maximum q with d·q^k ≤ (k−1)^(k−1)/k^k. This is condition F, which for k ≥ 3 implies ½-fatness."""
    return math.exp(((k - 1) * math.log1p(-1 / k) - math.log(k * d)) / k)


def compute_condition_f_width(max_field: float, d: int) -> float:
    """Return the minimum k that satisfies condition F.

    >>> compute_condition_f_width(1.0, 2)
    43
    """
    return _solve_min_width(
        lambda k: math.log(k * d) - (k - 1) * math.log1p(-1 / k), _compute_alignment_log_loss(max_field)
    )


def compute_q_gamma(q: float, k: int, d: int) -> float:
    """Return q·γ. Under condition F, any r spins take given values with probability at most (q·γ)^r.

    γ is the smallest root of γ = 1 + d·(qγ)^k, which under condition F lies between 1 and k/(k − 1).
    """
    low, high = 1.0, k / (k - 1)
    for _ in range(_BISECTION_COUNT):
        midpoint = (low + high) / 2
        if 1 + d * (q * midpoint) ** k > midpoint:
            low = midpoint
        else:
            high = midpoint
    return q * high


def _compute_critical_clause_bound(q: float, k: int, d: int) -> float:
    """Return b, an upper bound on the probability that some clause of a spin has all its other literals false."""
    return d * compute_q_gamma(q, k, d) ** (k - 1)


def compute_frozen_bound(q: float, k: int, d: int) -> float:
    """Return an upper bound, under condition F, on the probability that a spin is frozen. It is at most 1/(k − 1)."""
    b = _compute_critical_clause_bound(q, k, d)
    return q * b / (1 - (1 - q) * b)


def compute_uninformative_bound(q: float, k: int, d: int) -> float:
    """Return ρ, an upper bound under condition F on the probability that a spin is frozen or has zero local field."""
    return compute_q_gamma(q, k, d) + _compute_critical_clause_bound(q, k, d)


def compute_clause_score_bound(k: int, d: int, max_term_slope: float = MAX_TERM_SLOPE) -> float:
    """Return the repaired Lemma 3.2's upper bound on E φ₁²/n, for row sums of |J| of at most 1."""
    unconstrained_bound = 1 + max_term_slope
    return min(unconstrained_bound + d, max(unconstrained_bound, k - 1))


def compute_truncated_score_bound(model: Model, beta: float, h: float = 0.0) -> float:
    """Return `compute_clause_score_bound` for `model`, rescaled from row sums of 1 to `model.max_row_sum`."""
    scale = model.max_row_sum
    max_term_slope = MAX_TERM_SLOPE if h == 0 else 2 + abs(beta) * scale
    return scale**2 * compute_clause_score_bound(model.formula.max_width, model.formula.degree, max_term_slope)


def compute_glass_score_bounds(operator_norm: float, beta: float) -> tuple[float, float]:
    """Return Corollary 2.2's bounds on ⟨S²⟩/N and ⟨Q²⟩/N, with explicit constants, for models with no formula."""
    scaled_norm = abs(beta) * operator_norm
    s_bound = operator_norm**2 * (2 + 2 * scaled_norm + 1.16 * scaled_norm**2)
    q_bound = 1 + scaled_norm + 0.385 * scaled_norm**2
    return s_bound, q_bound

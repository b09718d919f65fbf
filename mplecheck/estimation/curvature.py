"""The spin-glass paper's dispersion of the local fields, which determines whether (β, h) is identifiable."""

import numpy as np

from mplecheck.model import Array


def compute_field_dispersion(fields: Array, weights: Array | float = 1.0) -> Array:
    """Return N⁻² Σ_ij w_i w_j (m_i − m_j)² for each row: T_N of (9) for unit ``weights``, T̃_N of (8) for sech²θ."""
    weights = np.broadcast_to(weights, fields.shape)
    total_weight = weights.sum(axis=-1, keepdims=True)
    weighted_mean = (weights * fields).sum(axis=-1, keepdims=True) / np.where(total_weight > 0, total_weight, 1)
    return np.asarray(2 * (total_weight * weights * (fields - weighted_mean) ** 2).sum(axis=-1) / fields.shape[-1] ** 2)

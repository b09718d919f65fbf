"""The score U, its curvature H and its variance V, from one sample.

Write D_i g for half the change in g when spin i goes from −1 to +1, and w_i for sech²θ_i. Summing by parts over each
scored spin shows that V = Σ w_i z_i (D_i U)ᵀ is unbiased for the covariance of U, whatever the graph and the formula.
Flipping spin i changes its own term of U, which gives H; its neighbors' fields; and the flippability of its clause
neighbors. The covariance of the MPLE is about H⁻¹VH⁻¹, where logistic regression would report H⁻¹.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mplecheck.estimation.clause_neighbors import FlippabilityChanges
from mplecheck.estimation.design import RegressionDesign, UnionAdjacency
from mplecheck.estimation.regression import SpinRegression
from mplecheck.estimation.vector_operations import (
    add_scaled_vector,
    add_segment_dots,
    compute_dot_product,
    compute_spin_terms,
    fill_vector,
    gather_values,
    multiply_elementwise,
    repeat_over_segments,
    select_implementation,
)
from mplecheck.jit import jit_no_allocation
from mplecheck.model import Array

_BLOCK_SIZE = 1024
"""The maximum number of spins, and of edges, whose terms are buffered at a time."""
_MIN_EMPIRICAL_SAMPLE_COUNT = 100
_MIN_SAMPLES_PER_PARAMETER = 10


@dataclass(frozen=True)
class ScoreMoments:
    """Arrays with one entry for each sample, or for each group of pooled samples."""

    score: Array
    """U, the gradient of the log-pseudolikelihood."""
    hessian: Array
    """H, its negative Hessian."""
    variance: Array
    """V, an estimate of the covariance of U. It need not be positive definite."""


class _BlockBuffers(NamedTuple):
    """Buffers for the terms of a block of consecutive spins of one sample, and of their edges."""

    scratch: Array
    """(6, capacity), used for the edges and then for the spins."""
    neighbor_spins: Array
    neighbor_columns: Array
    """(p, capacity): the regressors at the other endpoint of each edge."""
    score_changes: Array
    """(p, spins): for each spin i, D_i of its neighbors' terms of U."""


class _BlockRange(NamedTuple):
    """A range of consecutive spins, or of flippability changes, in one sample."""

    group_index: int
    sample_index: int
    start: int
    stop: int


class _RegressionArrays(NamedTuple):
    """The arrays of a ``SpinRegression``."""

    columns: Array
    masked_spins: Array
    counts: Array
    scale: Array


class _Accumulators(NamedTuple):
    scores: Array
    """(N, p), not multiplied by the counts."""
    weights: Array
    hessian: Array
    cross_terms: Array
    """V − H, before symmetrization."""


def compute_standardized_moments(
    design: RegressionDesign, regression: SpinRegression, points: Array, *, with_variance: bool = True
) -> tuple[ScoreMoments, Array]:
    """Return each group's moments in the units of ``regression``, and the (N, n) weights w, 0 at unscored spins."""
    sample_count, n = regression.masked_spins.shape
    parameter_count, group_count = regression.parameter_count, regression.group_count
    # The empirical variance of many independent samples' scores is valid even under a misspecified model.
    use_empirical_variance = regression.counts.sum() >= group_count * max(
        _MIN_EMPIRICAL_SAMPLE_COUNT, _MIN_SAMPLES_PER_PARAMETER * parameter_count
    )
    use_empirical_variance = use_empirical_variance or not with_variance
    graph = design.couplings.graph
    capacity = min(_BLOCK_SIZE, len(graph.neighbor_indices)) + n
    buffers = _BlockBuffers(
        np.empty((6, capacity)),
        np.empty(capacity, np.int8),
        np.empty((parameter_count, capacity)),
        np.zeros((parameter_count, _BLOCK_SIZE)),
    )
    H, cross_terms = np.zeros((2, group_count, parameter_count, parameter_count))
    sums = _Accumulators(np.zeros((sample_count, parameter_count)), np.empty((sample_count, n)), H, cross_terms)
    arrays = _RegressionArrays(regression.columns, regression.masked_spins, regression.counts, regression.scale)
    select_implementation(_accumulate_samples)(arrays, points, graph, not use_empirical_variance, buffers, sums)

    scores = sums.scores.reshape(group_count, -1, parameter_count)
    weighted_scores = scores * regression.counts.reshape(group_count, -1, 1)
    if use_empirical_variance:
        V = weighted_scores.mT @ scores
    else:
        if len(design.model.formula):
            select_implementation(_add_clause_terms)(
                arrays, design.spins, points, design.flippability_changes, buffers, sums
            )
        V = H + (cross_terms + cross_terms.mT) / 2
    return ScoreMoments(weighted_scores.sum(axis=1), H, V), sums.weights


@jit_no_allocation
def _accumulate_samples(
    arrays: _RegressionArrays,
    points: Array,
    graph: UnionAdjacency,
    with_edges: bool,
    buffers: _BlockBuffers,
    sums: _Accumulators,
) -> None:
    sample_count, n = arrays.masked_spins.shape
    for sample_index in range(sample_count):
        group_index = sample_index // (sample_count // len(points))
        start = 0
        while start < n:
            # Take as many spins as fit in the buffers with their edges. A high-degree spin gets its own block.
            stop = min(start + _BLOCK_SIZE, n)
            while stop > start + 1 and graph.row_offsets[stop] - graph.row_offsets[start] > _BLOCK_SIZE:
                stop = (start + stop + 1) // 2
            block = _BlockRange(group_index, sample_index, start, stop)
            if with_edges:
                _compute_neighbor_changes(arrays, block, points[group_index], graph, buffers)
            _accumulate_block(arrays, block, points[group_index], with_edges, buffers, sums)
            start = stop


@jit_no_allocation
def _compute_neighbor_changes(
    arrays: _RegressionArrays, block: _BlockRange, point: Array, graph: UnionAdjacency, buffers: _BlockBuffers
) -> None:
    """Fill ``buffers.score_changes`` for the spins in ``block``.

    Flipping spin i maps the term z_j·r_j of each neighbor to (z_j − 2·s_i·J_ij)·r_j', where r is the residual.
    """
    row_offsets = graph.row_offsets[block.start : block.stop + 1]
    edge_start, edge_stop = row_offsets[0], row_offsets[-1]
    neighbor_indices, edge_count, coupling_count = (
        graph.neighbor_indices[edge_start:edge_stop],
        edge_stop - edge_start,
        len(graph.weights),
    )
    theta, flipped_spins, old_residual = (
        buffers.scratch[0][:edge_count],
        buffers.scratch[1][:edge_count],
        buffers.scratch[2][:edge_count],
    )
    new_residual, fractional_residual, scratch = (
        buffers.scratch[3][:edge_count],
        buffers.scratch[4][:edge_count],
        buffers.scratch[5][:edge_count],
    )
    neighbor_spins = buffers.neighbor_spins[:edge_count]
    gather_values(neighbor_spins, arrays.masked_spins[block.sample_index], neighbor_indices)
    repeat_over_segments(flipped_spins, arrays.masked_spins[block.sample_index][block.start : block.stop], row_offsets)
    fill_vector(theta, 0.0)
    for k in range(len(point)):
        if k == coupling_count:  # The column of h is constant, so a fill avoids the cache misses of a gather.
            fill_vector(buffers.neighbor_columns[k][:edge_count], 1.0)
        else:
            gather_values(
                buffers.neighbor_columns[k][:edge_count], arrays.columns[k, block.sample_index], neighbor_indices
            )
        add_scaled_vector(theta, point[k], buffers.neighbor_columns[k][:edge_count])
    compute_spin_terms(old_residual, fractional_residual, scratch, neighbor_spins, theta, 0.0)
    add_scaled_vector(old_residual, 1.0, fractional_residual)
    for k in range(coupling_count):
        multiply_elementwise(scratch, flipped_spins, graph.weights[k][edge_start:edge_stop])
        add_scaled_vector(theta, -2 * point[k] / arrays.scale[k], scratch)
    compute_spin_terms(new_residual, fractional_residual, scratch, neighbor_spins, theta, 0.0)
    add_scaled_vector(new_residual, 1.0, fractional_residual)

    add_scaled_vector(old_residual, -1.0, new_residual)
    multiply_elementwise(scratch, flipped_spins, old_residual)  # This is 2·D_i r_j.
    for k in range(len(point)):
        score_change = buffers.score_changes[k][: block.stop - block.start]
        fill_vector(score_change, 0.0)
        add_segment_dots(score_change, 0.5, scratch, buffers.neighbor_columns[k][:edge_count], row_offsets)
        if k < coupling_count:
            add_segment_dots(
                score_change, 1 / arrays.scale[k], new_residual, graph.weights[k][edge_start:edge_stop], row_offsets
            )


@jit_no_allocation
def _accumulate_block(
    arrays: _RegressionArrays,
    block: _BlockRange,
    point: Array,
    with_edges: bool,
    buffers: _BlockBuffers,
    sums: _Accumulators,
) -> None:
    """Add the terms of the spins in ``block`` to ``sums``."""
    group_index, sample_index, start, stop = block
    spin_count, multiplicity = stop - start, arrays.counts[sample_index]
    theta, residual, weighted_column = (
        buffers.scratch[0][:spin_count],
        buffers.scratch[1][:spin_count],
        buffers.scratch[2][:spin_count],
    )
    weight = sums.weights[sample_index][start:stop]
    fill_vector(theta, 0.0)
    for k in range(len(point)):
        add_scaled_vector(theta, point[k], arrays.columns[k, sample_index][start:stop])
    compute_spin_terms(residual, weighted_column, weight, arrays.masked_spins[sample_index][start:stop], theta, 0.0)
    add_scaled_vector(residual, 1.0, weighted_column)
    for k in range(len(point)):
        column = arrays.columns[k, sample_index][start:stop]
        sums.scores[sample_index, k] += compute_dot_product(residual, column)
        multiply_elementwise(weighted_column, weight, column)
        for j in range(k + 1):
            sums.hessian[group_index, k, j] += multiplicity * compute_dot_product(
                weighted_column, arrays.columns[j, sample_index][start:stop]
            )
            sums.hessian[group_index, j, k] = sums.hessian[group_index, k, j]
        if with_edges:
            for j in range(len(point)):
                sums.cross_terms[group_index, k, j] += multiplicity * compute_dot_product(
                    weighted_column, buffers.score_changes[j][:spin_count]
                )


@jit_no_allocation
def _add_clause_terms(
    arrays: _RegressionArrays,
    spins: Array,
    points: Array,
    flippability_changes: FlippabilityChanges,
    buffers: _BlockBuffers,
    sums: _Accumulators,
) -> None:
    capacity = len(buffers.neighbor_spins)
    for sample_index in range(len(spins)):
        group_index = sample_index // (len(spins) // len(points))
        sample_stop = flippability_changes.sample_offsets[sample_index + 1]
        for start in range(flippability_changes.sample_offsets[sample_index], sample_stop, capacity):
            block = _BlockRange(group_index, sample_index, start, min(start + capacity, sample_stop))
            _accumulate_clause_block(
                arrays, spins[sample_index], block, points[group_index], flippability_changes, buffers, sums
            )


@jit_no_allocation
def _accumulate_clause_block(
    arrays: _RegressionArrays,
    spins: Array,
    block: _BlockRange,
    point: Array,
    flippability_changes: FlippabilityChanges,
    buffers: _BlockBuffers,
    sums: _Accumulators,
) -> None:
    """Add or remove the term z_j'·r_j', taken after the flip, of each clause neighbor whose flippability changes."""
    group_index, sample_index, start, stop = block
    flipped_indices, neighbor_indices, change_count = (
        flippability_changes.flipped_indices[start:stop],
        flippability_changes.neighbor_indices[start:stop],
        stop - start,
    )
    theta, flipped_spins, residual = (
        buffers.scratch[0][:change_count],
        buffers.scratch[1][:change_count],
        buffers.scratch[2][:change_count],
    )
    fractional_residual, scratch, factor = (
        buffers.scratch[3][:change_count],
        buffers.scratch[4][:change_count],
        buffers.scratch[5][:change_count],
    )
    neighbor_spins = buffers.neighbor_spins[:change_count]
    gather_values(neighbor_spins, spins, neighbor_indices)
    gather_values(flipped_spins, spins, flipped_indices)
    fill_vector(theta, 0.0)
    for k in range(len(point)):
        column = buffers.neighbor_columns[k][:change_count]
        gather_values(column, arrays.columns[k, sample_index], neighbor_indices)
        if k < len(flippability_changes.couplings):
            multiply_elementwise(scratch, flipped_spins, flippability_changes.couplings[k][start:stop])
            add_scaled_vector(column, -2 / arrays.scale[k], scratch)
        add_scaled_vector(theta, point[k], column)
    compute_spin_terms(residual, fractional_residual, scratch, neighbor_spins, theta, 0.0)
    add_scaled_vector(residual, 1.0, fractional_residual)

    gather_values(scratch, sums.weights[sample_index], flipped_indices)
    multiply_elementwise(fractional_residual, scratch, flipped_spins)
    multiply_elementwise(scratch, residual, flippability_changes.change_signs[start:stop])
    multiply_elementwise(factor, fractional_residual, scratch)  # This is w_i·s_i·r_j', with the sign of the change.
    weighted_column = fractional_residual
    for k in range(len(point)):
        gather_values(scratch, arrays.columns[k, sample_index], flipped_indices)
        multiply_elementwise(weighted_column, factor, scratch)
        for j in range(len(point)):
            sums.cross_terms[group_index, k, j] -= (
                arrays.counts[sample_index]
                / 2
                * compute_dot_product(weighted_column, buffers.neighbor_columns[j][:change_count])
            )

"""Join two tables and sum out some of their spins, one tile at a time, so that the working set stays in cache.

Bit b of a table's index represents `spins[b]`, and is set for +1. No table is transposed: a tile is gathered through a
list of offsets. In terms of a matrix product, a spin is a row if only the larger table keeps it, a column if only the
smaller does, and a batch dimension if both do.
"""

from typing import NamedTuple

import numpy as np

from mplecheck.exact.trees import MIN_MATMUL_BIT_COUNT
from mplecheck.jit import jit
from mplecheck.model import Array

SIDE_BIT_COUNT = 7
"""The number of column spins, or of summed spins, that a tile is guaranteed to hold."""
_TILE_BIT_COUNT = 12
# A tile holds the spins of the lowest bits, so that memory is read in runs of four cache lines.
_CONTIGUOUS_BIT_COUNT = 5


class FactorTable(NamedTuple):
    values: Array
    spins: list[int]


class _Strides(NamedTuple):
    """For each spin of each group, its stride in the larger table, the smaller table and the result."""

    rows: Array
    columns: Array
    batch: Array
    summed: Array
    outer_kept: Array
    outer_summed: Array


def is_in_place(larger_rank: int, result_rank: int, summed_count: int) -> bool:
    """Return whether a join writes its result over the larger table."""
    return result_rank == larger_rank and summed_count <= SIDE_BIT_COUNT


def join_tables(first: FactorTable, second: FactorTable, summed: list[int]) -> FactorTable:
    """Return the product of `first` and `second`, summed over `summed`. The larger table may be overwritten."""
    larger, smaller = (first, second) if len(first.spins) >= len(second.spins) else (second, first)
    larger_strides, smaller_strides = _compute_strides(larger.spins), _compute_strides(smaller.spins)
    kept = [spin for spin in larger.spins if spin not in summed]
    rows = [spin for spin in kept if spin not in smaller_strides]
    batch = [spin for spin in kept if spin in smaller_strides]
    columns = [spin for spin in smaller.spins if spin not in larger_strides and spin not in summed]
    summed = sorted(summed, key=lambda spin: larger_strides.get(spin, 0))

    use_matmul = len(rows) + len(columns) + len(summed) >= MIN_MATMUL_BIT_COUNT
    tile = _select_tile(rows, columns, batch, summed, larger.spins[:_CONTIGUOUS_BIT_COUNT])
    tile_kept = [*tile.rows, *tile.columns, *tile.batch]
    outer_kept = [spin for spin in kept + columns if spin not in tile_kept]

    if is_in_place(len(larger.spins), len(kept) + len(columns), len(summed)):
        # Each new spin reuses the bit of a summed spin, so a tile is written where it was read.
        new_spins = iter(columns)
        result = FactorTable(larger.values, [next(new_spins) if spin in summed else spin for spin in larger.spins])
    else:
        result = FactorTable(np.empty(1 << len(kept) + len(columns)), tile_kept + outer_kept)
    result_strides = _compute_strides(result.spins)

    groups = (*tile, outer_kept, summed[len(tile.summed) :])
    strides = [
        (larger_strides.get(spin, 0), smaller_strides.get(spin, 0), result_strides.get(spin, 0))
        for group in groups
        for spin in group
    ]
    group_sizes = np.array([len(group) for group in groups])
    _join_tiles(
        larger.values,
        smaller.values,
        result.values,
        np.array(strides, np.int64).reshape(-1, 3),
        group_sizes,
        use_matmul,
    )
    return result


def _compute_strides(spins: list[int]) -> dict[int, int]:
    return {spin: 1 << bit for bit, spin in enumerate(spins)}


class _Tile(NamedTuple):
    rows: list[int]
    columns: list[int]
    batch: list[int]
    summed: list[int]


def _select_tile(
    rows: list[int], columns: list[int], batch: list[int], summed: list[int], low_bit_spins: list[int]
) -> _Tile:
    """Return a prefix of each spin list: a square tile as far as possible, then batch spins up to the tile size."""
    columns = columns[:SIDE_BIT_COUNT]
    side_bit_count = max(len(columns), min(len(summed), SIDE_BIT_COUNT))
    rows = rows[: max(_TILE_BIT_COUNT - side_bit_count, SIDE_BIT_COUNT)]
    summed = summed[: max(_TILE_BIT_COUNT - max(len(rows), len(columns)), SIDE_BIT_COUNT)]
    used_bit_count = max(len(rows) + len(summed), len(rows) + len(columns), len(summed) + len(columns))
    contiguous_batch_count = sum(1 for spin in low_bit_spins if spin in batch)
    return _Tile(rows, columns, batch[: max(_TILE_BIT_COUNT - used_bit_count, contiguous_batch_count)], summed)


@jit
def _compute_offsets(groups: list[Array], table_index: int) -> Array:
    """Return the offset in table `table_index` of each state of `groups`. The first spin varies fastest."""
    bit_count = 0
    for group in groups:
        bit_count += len(group)
    offsets = np.zeros(1 << bit_count, np.uint32)
    filled_count = 1
    for group in groups:
        for spin in range(len(group)):
            stride, upper_half = np.uint32(group[spin, table_index]), offsets[filled_count:]
            for index in range(filled_count):
                upper_half[index] = offsets[index] + stride
            filled_count *= 2
    return offsets


@jit
def _join_tiles(
    larger: Array, smaller: Array, result: Array, stride_table: Array, group_sizes: Array, use_matmul: bool
) -> None:
    groups, start = [], 0
    for size in group_sizes:
        groups.append(stride_table[start : start + size])
        start += size
    strides = _Strides(groups[0], groups[1], groups[2], groups[3], groups[4], groups[5])
    if use_matmul:
        _join_by_matmul(larger, smaller, result, strides)
    else:
        _join_elementwise(larger, smaller, result, strides)


@jit
def _join_elementwise(larger: Array, smaller: Array, result: Array, strides: _Strides) -> None:
    kept, summed = [strides.rows, strides.columns, strides.batch], [strides.summed, strides.outer_summed]
    larger_offsets, smaller_offsets, result_offsets = (
        _compute_offsets(kept, 0),
        _compute_offsets(kept, 1),
        _compute_offsets(kept, 2),
    )
    larger_terms, smaller_terms = _compute_offsets(summed, 0), _compute_offsets(summed, 1)
    outer_groups = [strides.outer_kept]
    larger_starts, smaller_starts, result_starts = (
        _compute_offsets(outer_groups, 0),
        _compute_offsets(outer_groups, 1),
        _compute_offsets(outer_groups, 2),
    )
    total = np.empty(len(result_offsets))
    for tile_index in range(len(result_starts)):
        total[:] = 0.0
        for term_index in range(len(larger_terms)):
            left = larger[larger_starts[tile_index] + larger_terms[term_index] :]
            right = smaller[smaller_starts[tile_index] + smaller_terms[term_index] :]
            for index in range(len(total)):
                total[index] += left[larger_offsets[index]] * right[smaller_offsets[index]]
        _scatter_tile(total, result_offsets, result[result_starts[tile_index] :])


@jit
def _join_by_matmul(larger: Array, smaller: Array, result: Array, strides: _Strides) -> None:
    larger_offsets = _compute_offsets([strides.rows, strides.summed, strides.batch], 0)
    smaller_offsets = _compute_offsets([strides.summed, strides.columns, strides.batch], 1)
    result_offsets = _compute_offsets([strides.rows, strides.columns, strides.batch], 2)
    larger_terms, smaller_terms = (
        _compute_offsets([strides.outer_summed], 0),
        _compute_offsets([strides.outer_summed], 1),
    )
    outer_groups = [strides.outer_kept]
    larger_starts, smaller_starts, result_starts = (
        _compute_offsets(outer_groups, 0),
        _compute_offsets(outer_groups, 1),
        _compute_offsets(outer_groups, 2),
    )

    row_count, column_count = 1 << len(strides.rows), 1 << len(strides.columns)
    batch_size, inner_size = 1 << len(strides.batch), 1 << len(strides.summed)
    left, right = np.empty((batch_size, column_count, inner_size)), np.empty((batch_size, inner_size, row_count))
    total, partial_product = (
        np.empty((batch_size, column_count, row_count)),
        np.empty((batch_size, column_count, row_count)),
    )
    gathered_start = np.int64(-1)
    for tile_index in range(len(result_starts)):
        for term_index in range(len(larger_terms)):
            _gather_tile(larger[larger_starts[tile_index] + larger_terms[term_index] :], larger_offsets, right.ravel())
            start = np.int64(smaller_starts[tile_index] + smaller_terms[term_index])
            if start != gathered_start:
                _gather_tile(smaller[start:], smaller_offsets, left.ravel())
                gathered_start = start
            for batch_index in range(batch_size):
                np.dot(
                    left[batch_index],
                    right[batch_index],
                    partial_product[batch_index] if term_index else total[batch_index],
                )
            if term_index:
                _add_in_place(partial_product.ravel(), total.ravel())
        _scatter_tile(total.ravel(), result_offsets, result[result_starts[tile_index] :])


@jit
def _gather_tile(table: Array, offsets: Array, tile: Array) -> None:
    for index in range(len(tile)):
        tile[index] = table[offsets[index]]


@jit
def _scatter_tile(tile: Array, offsets: Array, table: Array) -> None:
    for index in range(len(tile)):
        table[offsets[index]] = tile[index]


@jit
def _add_in_place(partial_product: Array, total: Array) -> None:
    for index in range(len(total)):
        total[index] += partial_product[index]

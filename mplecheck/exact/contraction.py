"""log Z by tensor contraction along a tree. Each table is freed by the join that consumes it.

Weights are multiplied in linear space, so that a join is a matrix product. Each table carries bounds on its positive
entries. The contraction is aborted unless those bounds exclude underflow and overflow.
"""

import math
from dataclasses import dataclass

import numpy as np

from mplecheck.exact import tiles
from mplecheck.exact.trees import Join, Scopes
from mplecheck.jit import jit
from mplecheck.model import Array, Law, Network

# A float64 covers e^−708 to e^709.
_MAX_ABS_LOG = 700.0


class FloatRangeError(ArithmeticError):
    """The ratio of the weights in one table exceeds the range of a float64."""


@dataclass
class _BoundedTable:
    """A table whose positive entries have logarithms between `min_log` and `max_log`."""

    table: tiles.FactorTable
    min_log: float
    max_log: float

    def rescale_values(self) -> float:
        """Rescale the table so that its bounds are tight and symmetric, and return the log of the divisor."""
        min_value, max_value = _find_positive_range(self.table.values)
        if max_value == 0:
            self.min_log = self.max_log = 0.0
            return 0.0
        log_scale = (math.log(min_value) + math.log(max_value)) / 2
        self.table.values[:] *= math.exp(-log_scale)
        self.min_log, self.max_log = math.log(min_value) - log_scale, math.log(max_value) - log_scale
        return log_scale


def list_factor_scopes(network: Network) -> Scopes:
    """Return the scope of each factor: the edges, then the isolated spins, then the clauses."""
    first, second, _ = network.edges
    edges = np.stack([first, second], axis=1).tolist()
    isolated_spins = np.flatnonzero(network.degrees == 0)[:, None].tolist()
    clauses = [[abs(literal) - 1 for literal in clause] for clause in network.formula]
    return [*edges, *isolated_spins, *clauses]


def compute_peak_entry_count(joins: list[Join], factors: Scopes) -> float:
    """Return the maximum number of table entries in memory at one time."""
    ranks = {leaf: len(scope) for leaf, scope in enumerate(factors)}
    live_entry_count = peak_entry_count = sum(2.0**rank for rank in ranks.values())
    for join in joins:
        left_rank, right_rank = ranks.pop(join.left), ranks.pop(join.right)
        ranks[join.node] = join.rank
        if not tiles.is_in_place(max(left_rank, right_rank), join.rank, len(join.summed)):
            peak_entry_count = max(peak_entry_count, live_entry_count + 2.0**join.rank)
        live_entry_count += 2.0**join.rank - 2.0**left_rank - 2.0**right_rank
    return peak_entry_count


def compute_log_z(law: Law, factors: Scopes, joins: list[Join]) -> float:
    """Return log Z. Raise `FloatRangeError` if the weights of `law` could underflow or overflow."""
    pending_tables = dict(enumerate(_build_leaf_tables(law, factors)))
    log_scale = 0.0
    for join in joins:
        left, right = pending_tables.pop(join.left), pending_tables.pop(join.right)
        log_growth = len(join.summed) * math.log(2)
        if not _is_in_float_range(left, right, log_growth):
            log_scale += left.rescale_values() + right.rescale_values()
            if not _is_in_float_range(left, right, log_growth):
                raise FloatRangeError
        table = tiles.join_tables(left.table, right.table, join.summed)
        pending_tables[join.node] = _BoundedTable(
            table, left.min_log + right.min_log, left.max_log + right.max_log + log_growth
        )
    [root] = pending_tables.values()
    total = root.table.values.sum()
    return math.log(total) + log_scale if total > 0 else -math.inf


def _is_in_float_range(left: _BoundedTable, right: _BoundedTable, log_growth: float) -> bool:
    return left.min_log + right.min_log > -_MAX_ABS_LOG and left.max_log + right.max_log + log_growth < _MAX_ABS_LOG


def _build_leaf_tables(law: Law, factors: Scopes) -> list[_BoundedTable]:
    """Return a table for each scope in `factors`. A spin's external field is divided equally among its edges."""
    first, second, weights = law.edges
    field_per_edge = law.fields / np.maximum(law.degrees, 1)
    first_spin, second_spin = np.array([-1, 1, -1, 1]), np.array([-1, -1, 1, 1])
    edge_energies = np.outer(weights, first_spin * second_spin) + np.outer(field_per_edge[first], first_spin)
    edge_energies += np.outer(field_per_edge[second], second_spin)
    isolated_energies = np.outer(law.fields[law.degrees == 0], [-1, 1])

    leaves: list[tuple[Array, float, float]] = []
    for energies in (edge_energies, isolated_energies):
        if np.abs(energies).max(initial=0.0) > _MAX_ABS_LOG:
            raise FloatRangeError
        leaves += zip(np.exp(energies), energies.min(axis=1).tolist(), energies.max(axis=1).tolist())
    for clause in law.formula:
        values = np.ones(1 << len(clause))
        values[sum(1 << bit for bit, literal in enumerate(clause) if literal < 0)] = 0.0
        leaves.append((values, 0.0, 0.0))
    return [
        _BoundedTable(tiles.FactorTable(values, scope), min_log, max_log)
        for (values, min_log, max_log), scope in zip(leaves, factors)
    ]


@jit
def _find_positive_range(values: Array) -> tuple[float, float]:
    # Positive floats have the same order as their bit patterns, and an integer reduction vectorizes.
    bits = values.view(np.int64)
    max_int64 = np.iinfo(np.int64).max
    min_bits, max_bits = max_int64, 0
    for index in range(len(bits)):
        min_bits = min(min_bits, bits[index] if bits[index] > 0 else max_int64)
        max_bits = max(max_bits, bits[index])
    return float(np.int64(min_bits).view(np.float64)), float(np.int64(max_bits).view(np.float64))

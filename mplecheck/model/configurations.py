"""Local fields, formula satisfaction and flippable spins of spin configurations."""

import numpy as np

from mplecheck.errors import InputError
from mplecheck.jit import jit
from mplecheck.model.network import Network
from mplecheck.model.values import Array


def compute_local_fields(network: Network, spins: Array) -> Array:
    """Return the local fields m = Js for each row s of ``spins``."""
    if len(spins) > 1 and network.is_dense:
        return np.asarray(spins.astype(float) @ network.dense)
    return _compute_sparse_local_fields(np.ascontiguousarray(spins, np.int8), *network.adjacency)


def satisfies_formula(network: Network, spins: Array) -> Array:
    """Return whether each row of ``spins`` satisfies every clause."""
    return np.asarray(_evaluate_formula(network, np.ascontiguousarray(spins, np.int8))[1] < 0)


def can_flip(network: Network, spins: Array) -> Array:
    """Return a mask of the entries of the int8 ``spins`` that can flip without violating a clause.

    Raise InputError if a row violates a clause. A clause that contains an unobserved spin may be satisfied by that
    spin, so it is not violated and freezes no observed spin.
    """
    is_flippable, violated_clauses = _evaluate_formula(network, spins)
    if violated_clauses.max() >= 0:
        row_index = int(np.argmax(violated_clauses >= 0))
        formula, clause_index = network.formula, violated_clauses[row_index]
        literals = formula.literals[formula.starts[clause_index] : formula.starts[clause_index + 1]]
        clause_text = np.array2string(literals, separator=", ", threshold=12)
        raise InputError(f"sample {row_index + 1} violates the formula: clause {clause_index + 1}, {clause_text}")
    return is_flippable


def _evaluate_formula(network: Network, spins: Array) -> tuple[Array, Array]:
    """Return the mask of flippable spins, and for each row the index of its first violated clause, or −1."""
    is_flippable = np.ones(spins.shape, bool)
    violated_clauses = np.full(len(spins), -1)
    formula = network.formula
    if len(formula):
        _scan_clauses(spins, formula.starts, formula.spins, formula.signs, is_flippable, violated_clauses)
    return is_flippable, violated_clauses


@jit
def _scan_clauses(
    spins: Array, offsets: Array, variables: Array, signs: Array, is_flippable: Array, violated_clauses: Array
) -> None:
    """Fill the two output arrays. A spin is frozen iff it is a clause's only non-false literal."""
    for row_index in range(len(spins)):
        for clause_index in range(len(offsets) - 1):
            # Branchless, because random signs would cause branch mispredictions.
            non_false_count, variable_sum = 0, 0
            for literal_index in range(offsets[clause_index], offsets[clause_index + 1]):
                is_non_false = spins[row_index, variables[literal_index]] != -signs[literal_index]
                non_false_count += is_non_false
                variable_sum += is_non_false * variables[literal_index]
            if non_false_count == 1:
                is_flippable[row_index, variable_sum] = False
            elif non_false_count == 0:
                violated_clauses[row_index] = clause_index
                break


@jit
def _compute_sparse_local_fields(spins: Array, offsets: Array, neighbours: Array, weights: Array) -> Array:
    fields = np.empty(spins.shape)
    for row_index in range(len(spins)):
        for i in range(spins.shape[1]):
            local_field = 0.0
            for entry_index in range(offsets[i], offsets[i + 1]):
                local_field += (
                    weights[np.uint32(entry_index)] * spins[row_index, np.uint32(neighbours[np.uint32(entry_index)])]
                )
            fields[row_index, i] = local_field
    return fields

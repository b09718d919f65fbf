"""CNF formulas, stored as one flat array of literals."""

import reprlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model.values import Array

Clauses = Iterable[Iterable[int]]

_MAX_PAIRWISE_WIDTH = 8
"""Up to this clause width, pairwise comparison of the literals is faster than sorting."""


class Formula:
    """A conjunction of DIMACS clauses: literal +v is true if spin v−1 is +1, and −v if it is −1.

    Duplicate literals and tautologies are removed, because they would distort the width k and the degree d.

    Parameters
    ----------
    clauses : lists of integers, or an array with a clause in each row
        Variables are 1-based, and a clause has no terminating 0.

    Examples
    --------
    >>> formula = Formula([[1, -2, 1], [2, -2], [2, 3, 4]])
    >>> list(formula), formula.min_width, formula.degree
    ([[1, -2], [2, 3, 4]], 2, 2)
    """

    literals: Array
    """The literals of all clauses, concatenated."""
    starts: Array
    """Clause c is ``literals[starts[c]:starts[c + 1]]``."""

    def __init__(self, clauses: Clauses = ()) -> None:
        if isinstance(clauses, np.ndarray) and clauses.ndim == 2:
            self._set_literals(clauses.ravel(), np.full(len(clauses), clauses.shape[1]))
            return
        if isinstance(clauses, str) or hasattr(clauses, "__fspath__"):
            raise InputError(
                f"clauses must be lists of literals; read the file with mc.read_model(cnf={str(clauses)!r})"
            )
        try:
            clause_lists = [list(clause) for clause in clauses]
            literals = np.array(list(chain.from_iterable(clause_lists)))
        except TypeError, ValueError:
            raise InputError(
                f"clauses must be lists of DIMACS literals, such as [[1, -2], [2, 3]], not {reprlib.repr(clauses)}"
            ) from None
        self._set_literals(literals, np.array([len(clause) for clause in clause_lists], dtype=np.int64))

    @classmethod
    def from_flat(cls, literals: Array, widths: Array) -> Self:
        """Build a formula from the concatenated ``literals`` and the clause ``widths``."""
        formula = cls.__new__(cls)
        formula._set_literals(literals, widths)
        return formula

    def _set_literals(self, literals: Array, widths: Array) -> None:
        if literals.size and (literals.dtype.kind not in "iu" or literals.ndim != 1):
            raise InputError(f"literals must be integers, but clauses contains {literals.dtype} values")
        if not literals.all():
            raise InputError("clauses contains the literal 0: variables are 1-based, and a clause has no terminating 0")
        if literals.size and max(int(literals.max()), -int(literals.min())) >= 2**31:
            raise InputError(
                f"a literal is too large: variables must be below 2**31, but the literals range from {literals.min()} "
                f"to {literals.max()}"
            )
        self.literals, widths = _simplify_clauses(literals.astype(np.int32), widths)
        self.starts = np.concatenate([[0], np.cumsum(widths, dtype=np.int64)])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[list[int]]:
        literals = self.literals.tolist()
        return (literals[start:end] for start, end in pairwise(self.starts.tolist()))

    def __repr__(self) -> str:
        return f"Formula({len(self)} clauses, k={self.min_width}..{self.max_width}, d={self.degree})"

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def spins(self) -> Array:
        """The 0-based spin index of each literal."""
        return np.abs(self.literals) - 1

    @cached_property
    def signs(self) -> Array:
        """The spin value that satisfies each literal."""
        return np.sign(self.literals).astype(np.int8)

    @cached_property
    def clause_indices(self) -> Array:
        """The clause index of each literal."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.widths)

    @property
    def variable_count(self) -> int:
        """The largest variable number that occurs."""
        return int(self.spins.max(initial=-1)) + 1

    @property
    def min_width(self) -> int:
        """The papers' k: the minimum number of literals in a clause."""
        return int(self.widths.min()) if len(self) else 0

    @property
    def max_width(self) -> int:
        return int(self.widths.max(initial=0))

    @cached_property
    def degree(self) -> int:
        """The papers' d: the maximum number of clauses that contain one variable."""
        return int(np.bincount(self.spins).max(initial=0))


def to_formula(clauses: Any) -> Formula:
    return clauses if isinstance(clauses, Formula) else Formula(() if clauses is None else clauses)


def _simplify_clauses(literals: Array, widths: Array) -> tuple[Array, Array]:
    """Remove duplicate literals, and clauses that contain a variable with both signs."""
    if not literals.size:
        return literals, widths
    clause_indices = np.repeat(np.arange(len(widths), dtype=np.int32), widths)
    candidate_indices = _find_duplicate_candidates(np.abs(literals), clause_indices, int(widths.max()))
    if not len(candidate_indices):
        return literals, widths
    # After sorting by clause, variable and sign, the literals of one variable in one clause are adjacent.
    candidate_literals = literals[candidate_indices].astype(np.int64)
    sort_keys = (
        (clause_indices[candidate_indices].astype(np.int64) << 32)
        | (np.abs(candidate_literals) << 1)
        | (candidate_literals < 0)
    )
    order = np.argsort(sort_keys, kind="stable")
    successor_indices, key_xor = candidate_indices[order[1:]], sort_keys[order[1:]] ^ sort_keys[order[:-1]]
    duplicate_indices, complement_indices = successor_indices[key_xor == 0], successor_indices[key_xor == 1]
    is_clause_kept = np.ones(len(widths), dtype=bool)
    is_clause_kept[clause_indices[complement_indices]] = False
    is_literal_kept = np.repeat(is_clause_kept, widths)
    is_literal_kept[duplicate_indices] = False
    reduced_widths = widths - np.bincount(clause_indices[duplicate_indices], minlength=len(widths))
    return literals[is_literal_kept], reduced_widths[is_clause_kept]


def _find_duplicate_candidates(variables: Array, clause_indices: Array, max_width: int) -> Array:
    """Return the indices of the literals whose variable may occur more than once in their clause."""
    if max_width > _MAX_PAIRWISE_WIDTH:
        return np.arange(len(variables))
    is_candidate = np.zeros(len(variables), dtype=bool)
    for offset in range(1, max_width):
        match_indices = np.flatnonzero(variables[offset:] == variables[:-offset])
        match_indices = match_indices[clause_indices[match_indices] == clause_indices[match_indices + offset]]
        is_candidate[match_indices] = is_candidate[match_indices + offset] = True
    return np.flatnonzero(is_candidate)

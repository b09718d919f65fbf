"""Formula families at any size: loose, tight and unsatisfiable.

A loose formula is satisfied by at least a fifth of all configurations, so that a sampler can find an initial state by
rejection. Its literals mostly oppose the field, because a clause that the likely states satisfy anyway tests nothing.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, pairwise, product

import numpy as np
from numpy.random import Generator

from mplecheck.model import Array

Clauses = list[list[int]]
FormulaFamily = Callable[[Array, Generator], Clauses]
"""Takes the value of each spin that the field disfavours, and returns satisfiable clauses."""

# By the union bound, the fraction of solutions is at least 1 minus the sum of the clauses' violation probabilities.
_MAX_EXCLUDED_FRACTION = 0.8
_DISFAVOURED_LITERAL_PROBABILITY = 0.75
_MAX_CLAUSE_COUNT = 40
_MAX_PLANTED_SPIN_COUNT = 12
_PLANTED_CLAUSES_PER_SPIN = 5


def _draw_clause(
    disfavoured: Array, width: int, rng: Generator, disfavoured_probability: float = _DISFAVOURED_LITERAL_PROBABILITY
) -> list[int]:
    spins = rng.choice(len(disfavoured), min(width, len(disfavoured)), replace=False)
    signs = np.where(rng.random(len(spins)) < disfavoured_probability, disfavoured[spins], -disfavoured[spins])
    return [int(literal) for literal in (spins + 1) * signs]


def _draw_loose_formula(widths: tuple[int, ...], disfavoured: Array, rng: Generator) -> Clauses:
    """Return clauses that cycle through `widths`, as many as keep the formula loose."""
    clauses, excluded_fraction = [], 0.0
    for index in range(_MAX_CLAUSE_COUNT):
        clause = _draw_clause(disfavoured, widths[index % len(widths)], rng)
        excluded_fraction += 2.0 ** -len(clause)
        if excluded_fraction > _MAX_EXCLUDED_FRACTION:
            break
        clauses.append(clause)
    return _shuffle_clauses(clauses, rng)


def _draw_full_width_clause(disfavoured: Array, rng: Generator) -> Clauses:
    """Return one clause on every spin. It binds only in a field as strong as `compute_binding_field` gives."""
    return [_draw_clause(disfavoured, len(disfavoured), rng, disfavoured_probability=1.0)]


def compute_binding_field(width: int) -> float:
    """Return the field strength at which about one of `width` disfavoured literals is true."""
    return math.log(max(width, 2)) / 2


def _draw_padded_formula(redundant_count: int, disfavoured: Array, rng: Generator) -> Clauses:
    """Return a loose formula whose last clause follows `redundant_count` clauses that the earlier ones imply."""
    *leading, last = _draw_loose_formula((2, 3), disfavoured, rng)
    redundant = []
    for index in range(redundant_count if leading else 0):
        clause = leading[index % len(leading)]
        extra = _draw_clause(disfavoured, 1, rng)
        redundant.append(clause if extra[0] in clause or -extra[0] in clause else clause + extra)
    return [*leading, *redundant, last]


def _draw_equality(disfavoured: Array, rng: Generator) -> Clauses:
    """Return clauses that tie two spins together, so that single flips do not connect the solutions."""
    clauses = [_draw_clause(disfavoured, 2, rng)]
    return clauses + [[-literal for literal in clause] for clause in clauses if len(clause) == 2]


def _draw_adjacent_literals(disfavoured: Array, literal_count: int, rng: Generator) -> list[int]:
    """Return literals on consecutive spins, which most graphs couple; none if there are too few spins."""
    if len(disfavoured) < literal_count:
        return []
    start = int(rng.integers(len(disfavoured) - literal_count + 1))
    literals = _draw_clause(disfavoured[start : start + literal_count], literal_count, rng)
    return [literal + start if literal > 0 else literal - start for literal in literals]


def _shuffle_clauses(clauses: Clauses, rng: Generator) -> Clauses:
    return [clauses[index] for index in rng.permutation(len(clauses))]


def _draw_unit_clauses(clause_count: int, disfavoured: Array, rng: Generator) -> Clauses:
    return [[literal] for literal in _draw_adjacent_literals(disfavoured, clause_count, rng)]


def _draw_implication_chain(length: int, disfavoured: Array, rng: Generator) -> Clauses:
    """Return a unit clause and a chain of implications, shuffled so that one pass of propagation may not finish."""
    literals = _draw_adjacent_literals(disfavoured, length, rng)
    implications = [[-first, second] for first, second in pairwise(literals)]
    return _shuffle_clauses([literals[:1], *implications], rng) if literals else []


def _draw_clauses_on_same_spins(disfavoured: Array, rng: Generator) -> Clauses:
    """Return clauses that differ only in their signs, and the first again with its literals in reverse order."""
    literals = _draw_adjacent_literals(disfavoured, 3, rng)
    clauses = _list_sign_patterns(literals)[:2] + _list_sign_patterns(literals)[4:5]
    return _shuffle_clauses([*clauses, literals[::-1]], rng) if literals else []


def _draw_monotone_formula(disfavoured: Array, rng: Generator) -> Clauses:
    sign = int(disfavoured[0])
    return [[sign * abs(literal) for literal in clause] for clause in _draw_loose_formula((3, 2), disfavoured, rng)]


def _draw_at_most_one(disfavoured: Array, rng: Generator) -> Clauses:
    literals = _draw_adjacent_literals(disfavoured, int(rng.integers(3, 5)), rng)
    return [list(pair) for pair in combinations(literals, 2)]


def _draw_exactly_one(disfavoured: Array, rng: Generator) -> Clauses:
    literals = _draw_adjacent_literals(disfavoured, 3, rng)
    return [literals, *([-first, -second] for first, second in combinations(literals, 2))] if literals else []


def _draw_parity_constraint(disfavoured: Array, rng: Generator) -> Clauses:
    literals = _draw_adjacent_literals(disfavoured, int(rng.integers(3, 5)), rng)
    return [clause for clause in _list_sign_patterns(literals) if np.prod(np.sign(clause)) > 0] if literals else []


def _draw_planted_formula(disfavoured: Array, rng: Generator) -> Clauses:
    """Return a random 3-CNF with few solutions besides a planted one. Its treewidth limits it to few spins."""
    n = len(disfavoured)
    if not 3 <= n <= _MAX_PLANTED_SPIN_COUNT:
        return []
    planted = set(_draw_clause(disfavoured, n, rng))
    clauses = (_draw_clause(disfavoured, 3, rng, 0.5) for _ in range(_PLANTED_CLAUSES_PER_SPIN * n))
    return [clause for clause in clauses if planted.intersection(clause)]


def _draw_banded_formula(disfavoured: Array, rng: Generator) -> Clauses:
    """Return a clause on every three consecutive spins, each satisfied by one planted solution."""
    planted = rng.choice([-1, 1], len(disfavoured))
    clauses = []
    for start in range(len(disfavoured) - 2):
        spins = np.arange(start, start + 3)
        signs = rng.choice([-1, 1], 3)
        true_index = rng.integers(3)
        signs[true_index] = planted[spins[true_index]]
        clauses.append(((spins + 1) * signs).tolist())
    return clauses


def _build_hard_core_path(disfavoured: Array, _: Generator) -> Clauses:
    return [[-first, -second] for first, second in pairwise(range(1, len(disfavoured) + 1))]


LOOSE_FORMULAS: dict[str, FormulaFamily] = {
    "unit": partial(_draw_loose_formula, (1, 3, 3)),
    "pairs": partial(_draw_loose_formula, (2,)),
    "triples": partial(_draw_loose_formula, (3,)),
    "mixed": partial(_draw_loose_formula, (4, 2, 5, 3, 6)),
    "first spins": lambda values, rng: _draw_loose_formula((2, 3), values[: max(2, len(values) // 2)], rng),
    "wide": _draw_full_width_clause,
    "hundreds": partial(_draw_padded_formula, 130),
    "thousands": partial(_draw_padded_formula, 2050),
    "two pins": partial(_draw_unit_clauses, 2),
    "implication": partial(_draw_implication_chain, 2),
    "same spins": _draw_clauses_on_same_spins,
    "one sign": _draw_monotone_formula,
    "at most one": _draw_at_most_one,
    "equalities": _draw_equality,
    "exactly one": _draw_exactly_one,
    "parity": _draw_parity_constraint,
}
DISCONNECTED_FORMULAS = ("equalities", "exactly one", "parity")
"""The loose families whose solutions single flips do not connect."""
TIGHT_FORMULAS: dict[str, FormulaFamily] = {
    "banded": _draw_banded_formula,
    "hard core": _build_hard_core_path,
    "many pins": lambda values, rng: _draw_unit_clauses(int(rng.integers(len(values))) + 1, values, rng),
    "implications": lambda values, rng: _draw_implication_chain(int(rng.integers(len(values))) + 1, values, rng),
    "crowded": _draw_planted_formula,
}
"""Their fraction of solutions decays exponentially in n."""
SIMPLIFIABLE_FORMULAS = ("none", "mixed", "unit", "implication", "same spins")
"""Families whose clauses an implementation might sort, propagate or drop in the caller's list."""
FORMULA_FAMILIES: dict[str, FormulaFamily] = {"none": lambda *_: [], **LOOSE_FORMULAS, **TIGHT_FORMULAS}

MAX_UNSATISFIABLE_FORMULA_COUNT = 7


def generate_unsatisfiable_formulas(n: int, rng: Generator) -> Iterator[tuple[str, Clauses]]:
    """Yield a description and the clauses of each type of contradiction that fits in `n` spins."""
    literals = [int(literal) for literal in (rng.permutation(n) + 1) * rng.choice([-1, 1], n)]
    yield "two opposite unit clauses", [[literals[0]], [-literals[0]]]
    if n >= 2:
        yield "all four clauses on two spins", _list_sign_patterns(literals[:2])
    if n >= 3:
        implications = [[-first, second] for first, second in pairwise(literals)]
        yield "a chain of implications", [[literals[0]], *implications, [-literals[-1]]]
        pairs = combinations(literals[:3], 2)
        yield "three spins that must all differ", [[sign * a, sign * b] for a, b in pairs for sign in (1, -1)]
        yield "all eight clauses on three spins", _list_sign_patterns(literals[:3])
    if n >= 5:
        clauses = [literals[:2], *_list_sign_patterns(literals[-2:]), [literals[1], -literals[2]]]
        yield "a contradiction among harmless clauses", clauses
    yield "an empty clause", [[literals[0]], []]


def _list_sign_patterns(literals: list[int]) -> Clauses:
    patterns = product((1, -1), repeat=len(literals))
    return [[sign * literal for sign, literal in zip(signs, literals)] for signs in patterns]

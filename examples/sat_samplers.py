"""Samplers of a formula's solutions: mplecheck check sampler examples/sat_samplers.py:cmsgen --python PATH"""

import numpy as np

import mplecheck as mc


def add_clauses(solver, n, clauses):
    # Add a tautology, because a solver creates only the variables up to the largest one in a clause.
    solver.add_clause([n, -n])
    for clause in clauses:
        solver.add_clause(clause)
    return solver


@mc.declare(uniform_only=True)
def cmsgen(J, beta, h, size, seed, clauses):
    """Fails: every row is a solution, but they are not equally likely. It claims only to be like uniform."""
    import pycmsgen

    solver = add_clauses(pycmsgen.Solver(seed=seed), len(J), clauses)
    rows = []
    for _ in range(size):
        if not solver.solve()[0]:
            raise ValueError("the formula has no solution")
        rows.append(solver.get_model())
    return np.sign(rows)


@mc.declare(uniform_only=True, max_n=6)
def unigen(J, beta, h, size, seed, clauses):
    """Passes. It ends the process on a formula with no solution, which counts as a refusal."""
    import pyunigen

    sampler = add_clauses(pyunigen.Sampler(seed=seed), len(J), clauses)
    return np.sign(sampler.sample(num=size, sampling_set=list(range(1, len(J) + 1)))[2])

"""Algorithm 1 of the truncated paper with its loop repaired, in plain NumPy.

It confines β to [−2, 2], stops at a step of 1/√n, and needs row sums of |J| of at most 1:

    FLAGS="--bound 2 --gradient-tolerance 1 --max-row-sum 1"
    mplecheck check estimator examples/algorithm_1.py:estimator $FLAGS
    mplecheck check estimator --command "python examples/algorithm_1.py" --takes-clauses $FLAGS
"""

import csv
import sys
from functools import lru_cache
from pathlib import Path

import numpy as np

BOUND = 2.0


def flippable(spins, clauses):
    """Return the mask of flippable spins. A spin is frozen if it is the only true literal of some clause."""
    is_flippable = np.ones(spins.shape, bool)
    for row_index, sample in enumerate(spins.tolist()):
        for clause in clauses:
            true_variables = [abs(literal) - 1 for literal in clause if literal * sample[abs(literal) - 1] > 0]
            if len(true_variables) == 1:
                is_flippable[row_index, true_variables[0]] = False
    return is_flippable


def run_projected_gradient(spins, fields, is_flippable):
    s, m = spins[is_flippable], fields[is_flippable]
    if np.abs(m).max(initial=0) < 1e-12:
        return None  # With no field on any flippable spin, every β fits equally well.
    beta, step = 0.0, np.inf
    while abs(step) > 1 / np.sqrt(spins.size):
        gradient = m @ (s - np.tanh(beta * m)) / spins.size
        step = np.clip(beta + gradient, -BOUND, BOUND) - beta
        beta += step
    return beta


def estimator(J, spins, clauses):
    return run_projected_gradient(spins, spins @ J, flippable(spins, clauses))


@lru_cache(maxsize=1)
def read_model(couplings_path, cnf_path, n):
    J = np.zeros((n, n))
    _header, *edges = csv.reader(couplings_path.read_text().splitlines())
    for i, j, weight in edges:
        J[int(i) - 1, int(j) - 1] = J[int(j) - 1, int(i) - 1] = float(weight)
    _header, *lines = cnf_path.read_text().splitlines()
    # Each clause ends with a 0.
    clauses = [[int(token) for token in line.split()[:-1]] for line in lines]
    return J, clauses


def write_answers(case_directory):
    lines = ["case,beta"]
    for case in csv.DictReader((case_directory / "cases.csv").read_text().splitlines()):
        J, clauses = read_model(case_directory / case["couplings"], case_directory / case["clauses"], int(case["n"]))
        spins = np.loadtxt(case_directory / case["spins"], delimiter=",", ndmin=2)
        beta = estimator(J, spins, clauses)
        lines.append(f"{case['case']},{'NA' if beta is None else beta}")
    (case_directory / "answers.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_answers(Path(sys.argv[1]))

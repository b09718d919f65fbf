"""The estimator compared with logistic regression. mplecheck's time includes sandwich errors; the peers' does not."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import Logit
from timing import Benchmark, compare_with_peers

import mplecheck as mc
from mplecheck import families

BETA, H = 0.4, 0.1
SIDE_LENGTH = 1000


def compute_standard_errors(model: mc.Model, spins: np.ndarray) -> object:
    return mc.fit(model, spins).standard_errors


def fit_statsmodels(model: mc.Model, rows: np.ndarray) -> object:
    designs = (2 * np.column_stack([model.couplings @ spins, np.ones(model.n)]) for spins in rows)
    return [Logit((spins + 1) / 2, design).fit(disp=0) for spins, design in zip(rows, designs)]


def fit_scikit_learn(model: mc.Model, spins: np.ndarray, solver: str) -> object:
    design = 2 * np.column_stack([*(J @ spins for J in model.terms.values()), model.covariates])
    return LogisticRegression(alpha=0, solver=solver, tol=1e-8, max_iter=1000).fit(design, spins > 0)


def build_large_benchmark(name: str, model: mc.Model, spins: np.ndarray) -> Benchmark:
    peers = {
        f"scikit-learn ({solver})": partial(fit_scikit_learn, model, spins, solver)
        for solver in ("newton-cholesky", "lbfgs")
    }
    return f"`fit` with standard errors, {name}, n = 10⁶", 2, partial(compute_standard_errors, model, spins), peers


def build_ten_parameter_sample(is_anisotropic: bool) -> tuple[mc.Model, np.ndarray]:
    rng = np.random.default_rng(0)
    path_graph, identity = families.lattice(1, SIDE_LENGTH), sparse.eye_array(SIDE_LENGTH)
    terms = {"along": sparse.kron(identity, path_graph), "across": sparse.kron(path_graph, identity)}
    if not is_anisotropic:
        terms = {"beta": families.lattice(SIDE_LENGTH, SIDE_LENGTH)}
    model = mc.Model(terms, covariates={f"x{k}": rng.normal(size=SIDE_LENGTH**2) for k in range(9 - len(terms))})
    true_parameters = dict.fromkeys(model.parameters, 0.15)
    return model, mc.sample(model, true_parameters, method="heat-bath", sweeps=20, rng=rng).spins[0]


def generate_benchmarks() -> Iterator[Benchmark]:
    small_model = mc.Model(families.disordered(families.bounded_degree(100, 4, rng=0), rng=0))
    rows = mc.sample(small_model, BETA, H, 1000, rng=0).spins
    peers = {"statsmodels": partial(fit_statsmodels, small_model, rows)}
    yield "`fit_each`, 1,000 samples of n = 100", 50, partial(mc.fit_each, small_model, rows), peers
    peers = {"statsmodels": partial(fit_statsmodels, small_model, rows[:1])}
    yield "`fit` with standard errors, n = 100", 2, partial(compute_standard_errors, small_model, rows[0]), peers
    graphs = {
        "lattice": families.lattice(SIDE_LENGTH, SIDE_LENGTH),
        "random 4-regular": families.bounded_degree(SIDE_LENGTH**2, 4, rng=0),
    }
    for name, graph in graphs.items():
        yield build_large_benchmark(name, *mc.plant(graph / 2, BETA, H, disorder="gaussian", rng=0))
    yield build_large_benchmark(
        "one coupling, h and eight covariates", *build_ten_parameter_sample(is_anisotropic=False)
    )
    yield build_large_benchmark(
        "two couplings, h and seven covariates", *build_ten_parameter_sample(is_anisotropic=True)
    )


def generate_rows() -> Iterator[list[str]]:
    return compare_with_peers(generate_benchmarks())

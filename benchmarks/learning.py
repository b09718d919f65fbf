"""``learn`` compared with scikit-learn's unpenalized node-wise logistic regression."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from timing import format_duration, measure_seconds

import mplecheck as mc
from mplecheck import families
from mplecheck.learning import learn

SAMPLE_COUNT, TARGET_SPEEDUP = 10_000, 3
SOLVERS = ("lbfgs", "newton-cholesky")


def fit_nodewise(spins: np.ndarray, solver: str) -> list[LogisticRegression]:
    """Fit each spin at scikit-learn's default tolerance, with errors near 10⁻³; those of ``learn`` are below 10⁻⁷."""
    create_regression = partial(LogisticRegression, alpha=0, solver=solver)
    return [create_regression().fit(np.delete(spins, i, axis=1), spins[:, i]) for i in range(spins.shape[1])]


def generate_rows() -> Iterator[list[str]]:
    yield ["Job", "mplecheck", "scikit-learn, with its faster solver", "Ratio", "Target"]
    laws = {
        "spin glass, n = 60": (families.disordered(families.bounded_degree(60, 4, rng=0), rng=0), 0.6),
        "spin glass, n = 100": (families.disordered(families.bounded_degree(100, 3, rng=0), rng=0), 0.5),
        "critical 10 × 10 lattice": (families.lattice(10, 10), 0.44),
    }
    for name, (J, beta) in laws.items():
        spins = mc.gibbs(mc.Model(J), beta, 0.02).sample(SAMPLE_COUNT, rng=0).astype(float)
        mplecheck_seconds = measure_seconds(partial(learn, spins))
        peer_seconds, solver = min(
            (measure_seconds(partial(fit_nodewise, spins, solver), 0), solver) for solver in SOLVERS
        )
        speedup_text = f"{peer_seconds / mplecheck_seconds:.3g}×" + (
            "" if peer_seconds >= TARGET_SPEEDUP * mplecheck_seconds else " (short)"
        )
        yield [
            f"`learn`, 10⁴ samples, {name}",
            format_duration(mplecheck_seconds),
            f"{solver}, {format_duration(peer_seconds)}",
            speedup_text,
            f"{TARGET_SPEEDUP}×",
        ]

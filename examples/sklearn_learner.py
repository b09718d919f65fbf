"""scikit-learn's logistic regression as a learner: each spin on all the others.

mplecheck check learner examples/sklearn_learner.py:unpenalised
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

import mplecheck as mc


def _fit_nodewise(spins, **settings):
    rows, counts = _count_distinct_rows(spins)
    n = spins.shape[1]
    couplings, fields = np.zeros((n, n)), np.zeros(n)
    for spin in range(n):
        is_predictor = np.arange(n) != spin
        fit = LogisticRegression(**settings).fit(rows[:, is_predictor], rows[:, spin], sample_weight=counts)
        # The log-odds of +1 are twice the local field.
        couplings[spin, is_predictor], fields[spin] = fit.coef_[0] / 2, fit.intercept_[0] / 2
    return (couplings + couplings.T) / 2, fields


def _count_distinct_rows(spins):
    """Return the distinct rows and their counts. With few spins rows repeat, and weighted fits are much faster."""
    keys = np.ascontiguousarray(np.packbits(spins > 0, axis=1))
    _, first_indices, counts = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_counts=True)
    return spins[first_indices].astype(float), counts


@mc.declare(objective="nodewise")
def unpenalised(spins):
    return _fit_nodewise(spins, alpha=0, solver="newton-cholesky", tol=1e-8)


@mc.declare(objective="nodewise")
def default(spins):
    """Consistent, but not the optimum that it declares: scikit-learn adds a penalty unless it is told not to."""
    return _fit_nodewise(spins, solver="newton-cholesky", tol=1e-8)

"""scikit-learn as an estimator: mplecheck check estimator examples/sklearn_estimator.py:default"""

from sklearn.linear_model import LogisticRegression


def _fit_logistic_regression(J, spins, **settings):
    # The log-odds of +1 are 2(βm + h).
    regression = LogisticRegression(**settings).fit(2 * (spins @ J).reshape(-1, 1), spins.ravel())
    return regression.coef_[0, 0], regression.intercept_[0] / 2


def default(J, spins):
    """Fails: the default is penalised."""
    return _fit_logistic_regression(J, spins)


def unpenalised(J, spins):
    """Right where the MPLE exists, but returns a number where it does not."""
    return _fit_logistic_regression(J, spins, alpha=0, solver="newton-cholesky", tol=1e-10)

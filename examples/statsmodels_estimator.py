"""statsmodels as an estimator: mplecheck check estimator examples/statsmodels_estimator.py:logit"""

import warnings

import numpy as np
from scipy.optimize import minimize
from statsmodels.discrete.discrete_model import Logit
from statsmodels.tools.sm_exceptions import ConvergenceWarning, PerfectSeparationWarning


def _fit_with_restart(regression):
    """Fit `regression`, restarting near the optimum if Logit's undamped Newton steps overshoot an existing MPLE."""
    try:
        return regression.fit(disp=0)
    except np.linalg.LinAlgError:
        initial_params = minimize(lambda params: -regression.loglike(params), np.zeros(2), method="Nelder-Mead").x
        return regression.fit(initial_params, disp=0)


def with_errors(J, spins):
    """Fails the interval checks: logistic regression takes the spins to be independent."""
    fields = (spins @ J).ravel()
    # Logit adds 10⁻¹⁰ to its Hessian, so with tiny couplings it would never converge.
    scales = np.array([np.abs(fields).max() or 1.0, 1.0])
    design = 2 * np.column_stack([fields, np.ones(spins.size)]) / scales
    if np.linalg.matrix_rank(design) < 2:
        return None
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", ConvergenceWarning)
        warnings.simplefilter("error", PerfectSeparationWarning)
        try:
            result = _fit_with_restart(Logit((spins.ravel() + 1) / 2, design))
        except ConvergenceWarning, PerfectSeparationWarning, np.linalg.LinAlgError:
            return None
        return dict(zip(("beta", "h", "se_beta", "se_h"), [*result.params / scales, *result.bse / scales]))


def logit(J, spins):
    """Passes, because statsmodels' warnings are turned into "no MPLE"."""
    estimates = with_errors(J, spins)
    return estimates and (estimates["beta"], estimates["h"])

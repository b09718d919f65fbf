"""Convert an estimate to the autologistic coding, with outcomes y = (s + 1)/2 of 0 or 1.

The log-odds that spin i is +1 are 2·(Σ_k β_k·Σ_j J_k,ij·s_j + h + x_iᵀγ). Putting s = 2y − 1 makes that
2h − Σ_k 2β_k·Σ_j J_k,ij + Σ_k 4β_k·Σ_j J_k,ij·y_j + x_iᵀ(2γ).
"""

from typing import NamedTuple

from mplecheck.estimation.result import Fit
from mplecheck.model import FIELD


class LogOdds(NamedTuple):
    """The coefficients of the log-odds that y_i = 1, given the other outcomes."""

    # The field names are keys in the output of `mplecheck fit --json`.
    intercept: float
    neighbour_at_one: dict[str, float]
    """For each coupling, the coefficient of the weighted count of neighbors with y = 1."""
    any_neighbour: dict[str, float]
    """For each coupling, the coefficient of the weighted count of all neighbors."""
    slopes: dict[str, float]


def compute_log_odds(fit: Fit) -> LogOdds:
    values = dict(zip(fit.names, fit.values.tolist()))
    return LogOdds(
        intercept=2 * values[FIELD],
        neighbour_at_one={name: 4 * values[name] for name in fit.model.terms},
        any_neighbour={name: -2 * values[name] for name in fit.model.terms},
        slopes={name: 2 * values[name] for name in fit.model.covariate_names},
    )


def format_log_odds(fit: Fit) -> list[str]:
    """Return a blank line and the lines of the fitted log-odds formula, or [] if there is no estimate."""
    if not fit.exists:
        return []
    coefficients = compute_log_odds(fit)
    terms = [(slope, name) for name, slope in coefficients.slopes.items()]
    for name, J in fit.model.terms.items():
        neighbor_label = "neighbours" if len(fit.model.terms) == 1 else f"{name} neighbours"
        aggregate_label = "number" if (J.data == 1).all() else "weight"
        terms.append((coefficients.neighbour_at_one[name], f"({aggregate_label} of {neighbor_label} with y = 1)"))
        terms.append((coefficients.any_neighbour[name], f"({aggregate_label} of {neighbor_label})"))
    return [
        "",
        "With outcomes y of 0 and 1, as autologistic models write them, the log-odds of y = 1 given the rest are",
        f"  {coefficients.intercept: .5g}",
        *(f"  {value:+.5g} * {term}" for value, term in terms if value),
    ]

"""Two limit laws of the SK model, at sizes where the finite-size error is small."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

from scipy.special import ndtr

from mplecheck.checks import Evidence, Settings, between
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import measure_over_disorder, plan_norm_simulations
from mplecheck.exact import gibbs
from mplecheck.model import Array, Model, families
from mplecheck.simulation import Simulation
from mplecheck.stats import proportion, subgaussian_mean

_BETA, _N = 0.5, 14
_TOLERANCE = 0.1


def _compute_normalized_log_z(model: Model) -> float:
    return gibbs(model, _BETA).log_z - _N * (math.log(2) + _BETA**2 / 4)


def _plan_log_z_simulation(settings: Settings) -> Simulation:
    # At this N the centre has a finite-size bias of about 0.035, which reduces the effective tolerance.
    replicate_count = compute_replicate_count(0.5 - _TOLERANCE, true_probability=0.46, alpha=settings.alpha / 3)
    return Simulation(
        partial(measure_over_disorder, partial(families.complete, _N), _compute_normalized_log_z), replicate_count
    )


@claim(
    "reference.alr-fluctuations",
    title="The fluctuations of log Z in SK",
    source="Aizenman, Lebowitz and Ruelle (1987)",
    hypotheses="Gaussian SK with N = 14, β = 0.5 and h = 0, with each Z enumerated.",
    maths=r"\log\frac{Z}{EZ} \to \mathcal N\left(-\frac{s^2}{2}, s^2\right),\quad "
    r"s^2 = -\frac{\log(1 - \beta^2) + \beta^2}{2}",
    simulate=_plan_log_z_simulation,
)
def check_alr_fluctuations(log_ratios: Array, alpha: float) -> Iterator[Evidence]:
    """log Z fluctuates as the limit law says: at its centre and one deviation either side, the distribution
    function is within 0.1 of the normal one.
    """
    standard_deviation = math.sqrt(-(math.log(1 - _BETA**2) + _BETA**2) / 2)
    for z in (-1, 0, 1):
        empirical_cdf = proportion(log_ratios <= z * standard_deviation - standard_deviation**2 / 2, alpha / 3)
        yield between(f"distribution function at {z}", empirical_cdf, ndtr(z) - _TOLERANCE, ndtr(z) + _TOLERANCE)
    yield {"variance": log_ratios.var(), "variance in the limit": standard_deviation**2}


@claim(
    "reference.wigner-edge",
    title="The edge of SK's spectrum",
    source="Wigner's semicircle law, and Füredi and Komlós (1981)",
    hypotheses="Gaussian SK with N = 200.",
    maths=r"\|J\| \to 2",
    simulate=lambda settings: {"SK": plan_norm_simulations(settings)["SK, N = 200"]},
)
def check_wigner_edge(draws: Mapping[str, Array], alpha: float) -> Iterator[Evidence]:
    """The mean of ‖J‖ is within 0.1 of the edge of the semicircle."""
    lipschitz_constant = math.sqrt(2 / 199)
    yield between("E‖J‖", subgaussian_mean(draws["SK"], lipschitz_constant, alpha), 1.9, 2.1)

"""Claims of your own: mplecheck run --profile quick --claims examples/conjectures.py -k mine.

The first is false, so the run exits with status 1 and the report draws the smallest counterexample found.
"""

import numpy as np

import mplecheck as mc


@mc.claim(
    "mine.information-identity",
    title="The information identity",
    maths=r"E\,S^2 = E\,H_{\beta\beta}",
    over=mc.cases(max_clauses=0),
)
def check_information_identity(case):
    """As for a true likelihood, the variance of the score equals the mean curvature."""
    return mc.equal("variance of the score", case.mean(case.score[:, 0] ** 2), case.mean(case.hessian[:, 0, 0]))


@mc.claim(
    "mine.griffiths", title="Griffiths' inequality", over=mc.cases(weights="unit", max_clauses=0, beta=(0, 2), h=(0, 1))
)
def check_griffiths_inequality(case):
    """In a ferromagnet with a field that is not negative, no spin has a negative mean."""
    return mc.at_least("mean spin", case.law.magnetization, 0)


def simulate_ring_errors(rng, replicate_count):
    model = mc.Model(mc.families.ring(400))
    return mc.fit_each(model, mc.sample(model, 0.3, size=replicate_count, rng=rng).spins).beta - 0.3


@mc.claim("mine.accuracy", title="Accuracy on a ring", simulate=mc.Simulation(simulate_ring_errors, replicates=2000))
def check_ring_accuracy(errors, alpha):
    """On a ring of 400 spins at β = 0.3, the MPLE is within 0.15 of β nine times in ten."""
    return mc.at_least("share within 0.15", mc.stats.proportion(np.abs(errors) <= 0.15, alpha), 0.9)

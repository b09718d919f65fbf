"""dwave-samplers as samplers: mplecheck check sampler examples/dwave_sampler.py:gibbs

Both classes run on this machine. Neither calls a network service.
"""

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler, TreeDecompositionSampler

import mplecheck as mc


def quadratic_model(J, beta, h):
    """Return the dimod model. Its law is exp(−energy), with each edge counted once. h is a scalar or an array."""
    return dimod.BQM(np.zeros(len(J)) - h, -beta * np.triu(J, 1), 0, "SPIN")


def extract_samples(sampleset):
    """Return the samples with columns in spin order, and each row repeated by its number of occurrences."""
    columns = [sampleset.variables.index(spin) for spin in range(len(sampleset.variables))]
    return np.repeat(sampleset.record.sample[:, columns], sampleset.record.num_occurrences, axis=0)


def _sample_at_fixed_beta(J, beta, h, size, seed, **settings):
    constant_schedule = {"beta_schedule_type": "custom", "beta_schedule": [1.0] * 100}
    return extract_samples(
        SimulatedAnnealingSampler().sample(
            quadratic_model(J, beta, h), num_reads=size, seed=seed, **constant_schedule, **settings
        )
    )


@mc.declare(mcmc=True)
def metropolis(J, beta, h, size, seed):
    """Fails: in a fixed order, flips that tie are always accepted, which splits the state space."""
    return _sample_at_fixed_beta(J, beta, h, size, seed)


@mc.declare(mcmc=True)
def gibbs(J, beta, h, size, seed):
    """Passes."""
    return _sample_at_fixed_beta(J, beta, h, size, seed, proposal_acceptance_criteria="Gibbs")


@mc.declare(mcmc=True)
def random_order(J, beta, h, size, seed):
    """Passes."""
    return _sample_at_fixed_beta(J, beta, h, size, seed, randomize_order=True)


@mc.declare(mcmc=True, site_fields=True)
def with_site_fields(J, beta, h, size, seed):
    """Passes, with a field for each spin."""
    return gibbs(J, beta, h, size, seed)


@mc.declare(max_degree=7)
def tree(J, beta, h, size, seed):
    """Fails: a spin with no field and no coupling is always −1."""
    return extract_samples(
        TreeDecompositionSampler().sample(
            quadratic_model(J, beta, h), num_reads=size, seed=seed, beta=1, marginals=False
        )
    )

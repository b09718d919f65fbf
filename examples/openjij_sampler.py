"""OpenJij as a sampler: mplecheck check sampler examples/openjij_sampler.py:metropolis --python PATH"""

import openjij
from dwave_sampler import extract_samples, quadratic_model

import mplecheck as mc


@mc.declare(mcmc=True)
def metropolis(J, beta, h, size, seed):
    """Fails: its random starts reach few states, and flips that tie are always accepted."""
    return extract_samples(
        openjij.SASampler().sample(quadratic_model(J, beta, h), num_reads=size, schedule=[[1.0, 100]], seed=seed)
    )

"""peapods as a chain on the torus: mplecheck check sampler examples/peapods_sampler.py:clusters --python PATH

It reports only averages, so each call runs one sweep to get that sweep's energy and magnetization.
"""

import math
from functools import cache

import numpy as np
from peapods import Ising

import mplecheck as mc

declare_torus_chain = mc.declare(graphs="torus", nonnegative_beta=True, zero_field=True, chain=True, seeded=False)


def create_simulation(n, beta):
    side_length = math.isqrt(n)
    return Ising((side_length, side_length), temperatures=np.array([1 / beta if beta else math.inf]))


# peapods takes no seed, and every new simulation starts the same random stream, so later calls reuse the simulation.
get_cached_simulation = cache(create_simulation)


def sample_statistics(chain, size, **update_options):
    # Its Binder cumulant divides by a magnetisation that may be zero.
    with np.errstate(invalid="ignore"):
        sweeps = [chain.sample(1, warmup_ratio=0.0, sequential=True, **update_options) for _ in range(size)]
    # Its energy is +sᵀJs/2 per spin.
    return {
        "energy": [-chain.n_spins * sweep["energies"][0] for sweep in sweeps],
        "magnetization": [chain.n_spins * sweep["mags"][0] for sweep in sweeps],
    }


@declare_torus_chain
def clusters(J, beta, h, size, seed):
    """Passes: a Gibbs sweep and a Swendsen–Wang update in each row."""
    return sample_statistics(get_cached_simulation(len(J), beta), size, sweep_mode="gibbs", cluster_update_interval=1)


@declare_torus_chain
def afresh(J, beta, h, size, seed):
    """Fails: separate simulations are copies of one another."""
    return sample_statistics(create_simulation(len(J), beta), size, sweep_mode="gibbs")

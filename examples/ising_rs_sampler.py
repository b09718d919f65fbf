"""ising-rs, a code for the torus alone: mplecheck check sampler examples/ising_rs_sampler.py:metropolis"""

import math

import numpy as np
from isingmodel import Lattice

import mplecheck as mc

TORUS_CHAIN_OPTIONS = {"graphs": "torus", "nonnegative_beta": True, "chain": True, "seeded": False}


def create_lattice(J, beta, h):
    """Return a Lattice. Its law is exp(−energy/T), with the field inside the energy."""
    side_length = math.isqrt(len(J))
    return Lattice(side_length, side_length, 1 / beta if beta else math.inf, h)


@mc.declare(**TORUS_CHAIN_OPTIONS, field_inside_beta=True)
def metropolis(J, beta, h, size, seed):
    """Passes. Each row has the energy and the magnetization after one update of a random spin."""
    lattice = create_lattice(J, beta, h)
    statistics = np.empty((size, 2))
    for row in statistics:
        lattice.simulation_step()
        row[:] = lattice.get_energy(), lattice.get_total_magnetization()
    energies, magnetizations = statistics.T
    # The library's energy includes the field term, and mplecheck's does not.
    return {"energy": energies + h * magnetizations, "magnetization": magnetizations}


@mc.declare(**TORUS_CHAIN_OPTIONS, zero_field=True)
def wolff(J, beta, h, size, seed):
    """Passes. Each row has the spins after one cluster update."""
    lattice = create_lattice(J, beta, h)
    rows = np.empty((size, len(J)), np.int8)
    for row in rows:
        lattice.wolff_step()
        row[:] = np.ravel(lattice.as_array())
    return rows

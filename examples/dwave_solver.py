"""dwave-samplers' junction tree as a solver, with a field for each spin.

mplecheck check solver examples/dwave_solver.py:tree_decomposition
"""

import dimod
import numpy as np
from dwave.samplers import TreeDecompositionSampler

import mplecheck as mc


@mc.declare(site_fields=True)
def tree_decomposition(J, beta, h):
    # dimod's law is exp(−energy), with each edge once.
    model = dimod.BQM(-h, -beta * np.triu(J, 1), 0, "SPIN")
    sample_info = TreeDecompositionSampler().sample(model, num_reads=1, beta=1.0, marginals=True).info
    plus_probabilities = np.array([sample_info["variable_marginals"][spin] for spin in range(len(J))])
    return {"log_z": sample_info["log_partition_function"], "magnetization": 2 * plus_probabilities - 1}


@mc.declare(site_fields=True)
def mended(J, beta, h):
    """Replace zero fields by 1e-12, because the library omits a spin that has neither a field nor a coupling."""
    return tree_decomposition(J, beta, np.where(h == 0, 1e-12, h))

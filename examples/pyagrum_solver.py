"""pyAgrum's junction tree for Markov random fields as a solver. It gives each spin's mean, and no log Z.

mplecheck check solver examples/pyagrum_solver.py:junction_tree
"""

import numpy as np
import pyagrum

import mplecheck as mc

SPIN_VALUES = np.array([-1.0, 1.0])


@mc.declare(site_fields=True)
def junction_tree(J, beta, h):
    markov_field = pyagrum.MarkovRandomField()
    names = [f"s{spin}" for spin in range(len(J))]
    for name in names:
        markov_field.add(name, 2)
    for name, site_field in zip(names, h):
        markov_field.addFactor([name]).fillWith(_compute_weights(site_field * SPIN_VALUES))
    for i, j in zip(*np.nonzero(np.triu(J))):
        markov_field.addFactor([names[i], names[j]]).fillWith(
            _compute_weights(beta * J[i, j] * np.outer(SPIN_VALUES, SPIN_VALUES))
        )
    inference = pyagrum.ShaferShenoyMRFInference(markov_field)
    inference.makeInference()
    return {"magnetization": [inference.posterior(name).toarray() @ SPIN_VALUES for name in names]}


def _compute_weights(energies):
    """Return exp(energies), scaled to a maximum of 1. A constant factor does not change the means."""
    return np.exp(energies - energies.max()).ravel().tolist()

"""Generated probes for the tests of the conformance pipeline."""

import numpy as np

from mplecheck.conformance import Declaration
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.space import LARGE_SIZES, SMALL_SIZES, InputSpace

WIDE_SPACE = InputSpace(sizes=SMALL_SIZES + LARGE_SIZES[:9], formulas=["none", "none", "none", "unit", "mixed", "wide"])
UNRESTRICTED = Declaration(takes_clauses=True, site_fields=True)


def generate_probes(declaration=UNRESTRICTED, space=WIDE_SPACE, count=60, seed=0):
    return InputGenerator(space, count).generate_probes(declaration, np.random.default_rng(seed))

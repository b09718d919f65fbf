"""Draws from a law: exact where tractable, and otherwise from Markov chains that pass convergence diagnostics."""

from mplecheck.sampling.draws import Draws, sample
from mplecheck.sampling.exact.coding import find_coding_set
from mplecheck.sampling.exact.planting import Planted, Planter, plant, plant_sk_fields
from mplecheck.sampling.mcmc.diagnostics import Mixing
from mplecheck.sampling.mcmc.driver import DEFAULT_BUDGET, NotMixed, run_heat_bath, run_independent_chains
from mplecheck.sampling.mcmc.initialization import draw_random_solutions, require_satisfiable
from mplecheck.sampling.protocols import Sampler
from mplecheck.sampling.selection import build_chain_sampler, build_exact_sampler, default_sampler

__all__ = [
    "DEFAULT_BUDGET",
    "Draws",
    "Mixing",
    "NotMixed",
    "Planted",
    "Planter",
    "Sampler",
    "build_chain_sampler",
    "build_exact_sampler",
    "default_sampler",
    "draw_random_solutions",
    "find_coding_set",
    "plant",
    "plant_sk_fields",
    "require_satisfiable",
    "run_heat_bath",
    "run_independent_chains",
    "sample",
]

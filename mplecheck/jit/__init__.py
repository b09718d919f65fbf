"""JIT compilation: the numba decorators, their disk cache, and elementary functions for compiled code."""

from mplecheck.jit.decorators import jit, jit_inline, jit_no_allocation, jit_reassociate
from mplecheck.jit.elementary import compute_site_residual, compute_site_terms, exp_negative, log1p_unit

__all__ = [
    "compute_site_residual",
    "compute_site_terms",
    "exp_negative",
    "jit",
    "jit_inline",
    "jit_no_allocation",
    "jit_reassociate",
    "log1p_unit",
]

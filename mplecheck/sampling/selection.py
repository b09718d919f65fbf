"""Select a sampler for a law: an exact one if tractable, and otherwise chains that pass convergence diagnostics."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from mplecheck import exact
from mplecheck.errors import InputError
from mplecheck.exact import IntractableError, check_law, check_resolution, solve_law
from mplecheck.model import Array, Formula, Law, Seed
from mplecheck.sampling.exact.perfect import CouplingFromThePast, EngineSampler, ProductSampler, RejectionSampler
from mplecheck.sampling.mcmc.driver import (
    DEFAULT_SWEEP_COUNT,
    MARKOV_KERNELS,
    ChainSampler,
    NotMixed,
    select_mixing_kernel,
)
from mplecheck.sampling.protocols import Sampler

# About a tenth of a second of enumeration, and tables of width 8 for any number of spins.
_LOW_COST_BASE, _LOW_COST_PER_SPIN = 2**26, 2**12
_DEFAULT_MAX_EXACT_COST, _MIN_MCMC_SPEEDUP = 1e11, 10


def build_exact_sampler(law: Law, *, rng: Seed = None, budget: float | None = None) -> Sampler | None:
    """Return the cheapest tractable exact sampler, or None. `rng` is used only for the pilot runs.

    `budget` limits the setup work, in units of about a nanosecond. By default only the engines' limits apply.
    """
    candidates = _iter_exact_candidates(check_law(law), np.random.default_rng(rng), budget or math.inf)
    return next((sampler for sampler in candidates if sampler is not None), None)


def build_chain_sampler(
    law: Law, method: str, *, rng: Seed = None, budget: float | None = None, initial_states: Array | None = None
) -> ChainSampler:
    """Run chains of kernel `method` until they pass the diagnostics or exhaust `budget`. `.mixing` records which."""
    if method not in MARKOV_KERNELS:
        raise InputError(f"method must be one of {', '.join(MARKOV_KERNELS)}, not {method!r}")
    return select_mixing_kernel(check_law(law), [method], np.random.default_rng(rng), budget, initial_states)


def default_sampler(
    law: Law,
    *,
    rng: Seed = None,
    budget: float | None = None,
    initial_states: Array | None = None,
    size: int = 1,
    max_exact_cost: float = _DEFAULT_MAX_EXACT_COST,
) -> Sampler:
    """Return an exact sampler, or chains that pass the convergence diagnostics. Raise `NotMixed` if there is neither.

    `budget` limits the setup work of either, in units of about a nanosecond. `initial_states` are solutions from which
    some chains should start, such as observed data. `size` is the expected number of draws: if exact draws would cost
    more than `max_exact_cost`, chains that pass the diagnostics and are `_MIN_MCMC_SPEEDUP` times as fast are used.
    """
    generator = np.random.default_rng(rng)
    sampler = build_exact_sampler(law, rng=generator, budget=budget)
    if sampler is not None and size * sampler.cost < max_exact_cost:
        return sampler
    mcmc_sampler = select_mixing_kernel(law, list(MARKOV_KERNELS), generator, budget, initial_states)
    if sampler is not None:
        has_min_speedup = mcmc_sampler.cost * _MIN_MCMC_SPEEDUP < sampler.cost
        return mcmc_sampler if mcmc_sampler.mixing.mixed and has_min_speedup else sampler
    if not mcmc_sampler.mixing.mixed:
        raise NotMixed(
            "no exact method is tractable for this model, and no Markov chains passed the convergence diagnostics: "
            f"with {mcmc_sampler.method}, {mcmc_sampler.mixing.doubt}. Draws could have the wrong distribution. "
            f'For unverified draws, pass method="heat-bath", or method="tempering" with sweeps={DEFAULT_SWEEP_COUNT}; '
            "for longer chains, increase budget",
            mcmc_sampler.mixing,
        )
    return mcmc_sampler


def _iter_exact_candidates(law: Law, rng: np.random.Generator, budget: float) -> Iterator[Sampler | None]:
    """Yield candidates in order of increasing cost. Each is built only if all earlier ones are None."""
    is_truncated = len(law.formula) > 0
    if not law.edge_count and not is_truncated:
        yield ProductSampler(law.fields)
    check_resolution(law)
    low_cost_limit = min(budget, _LOW_COST_BASE + _LOW_COST_PER_SPIN * law.n)
    cost = math.inf
    try:
        yield EngineSampler(solve_law(law, max_cost=low_cost_limit))
    except IntractableError as error:
        cost = error.cost
    base_sampler: Sampler | None = None if law.edge_count else ProductSampler(law.fields)
    if base_sampler is None and is_truncated:
        with suppress(IntractableError):
            base_sampler = EngineSampler(solve_law(Law(law.couplings, law.fields, Formula()), max_cost=low_cost_limit))
    yield _add_rejection(law, base_sampler or CouplingFromThePast.build_if_tractable(law, rng, budget), rng, budget)
    if cost < budget:
        yield EngineSampler(solve_law(law))


def _add_rejection(
    law: Law, base_sampler: Sampler | None, rng: np.random.Generator, budget: float = math.inf
) -> Sampler | None:
    if base_sampler is None or not len(law.formula):
        return base_sampler
    return RejectionSampler.build_if_tractable(law, base_sampler, rng, budget)


def _build_engine_sampler(method: str, law: Law, _: np.random.Generator) -> Sampler:
    return EngineSampler(solve_law(law, method=method))


def _build_cftp_sampler(law: Law, rng: np.random.Generator) -> Sampler:
    sampler = _add_rejection(law, CouplingFromThePast.build_if_tractable(check_resolution(law), rng), rng)
    if sampler is None:
        raise IntractableError(
            'method="coupling-from-the-past" would be too slow: |beta| is too large for the chains to coalesce, '
            'or too few draws satisfy the clauses; use method="auto"'
        )
    return sampler


EXACT_METHODS: dict[str, Callable[[Law, np.random.Generator], Sampler]] = {
    **{method: partial(_build_engine_sampler, method) for method in exact.METHODS},
    CouplingFromThePast.method: _build_cftp_sampler,
}
"""The exact samplers that `method` can name."""

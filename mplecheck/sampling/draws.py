"""`sample`: draws from a model, with the method that generated them and its convergence diagnostics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mplecheck.errors import InputError
from mplecheck.exact import check_law, check_size
from mplecheck.model import Array, Law, Model, Seed, require_finite, require_model, require_positive_integer
from mplecheck.sampling.mcmc.diagnostics import Mixing
from mplecheck.sampling.mcmc.driver import (
    DEFAULT_SWEEP_COUNT,
    MARKOV_KERNELS,
    ChainSampler,
    diagnose_chain_length,
    run_independent_chains,
)
from mplecheck.sampling.mcmc.single_spin import HeatBath
from mplecheck.sampling.protocols import Sampler
from mplecheck.sampling.selection import EXACT_METHODS, build_chain_sampler, default_sampler

AUTO = "auto"
METHODS = (AUTO, *EXACT_METHODS, *MARKOV_KERNELS)


@dataclass(frozen=True, repr=False, eq=False)
class Draws:
    """The result of ``sample``.

    Attributes
    ----------
    spins : ndarray
        (size, n) values of ±1, with independent rows.
    exact : bool
        Whether each row has exactly the model's law.
    method : str
        The method that generated the draws.
    mixing : Mixing or None
        For chains: ``r_hat``, ``ess``, ``relaxation``, ``sweeps``, and in ``doubt`` the diagnostic that failed, if any.
    mixed : bool
        Whether the draws are exact, or come from chains that pass every diagnostic.
    """

    spins: Array
    exact: bool
    method: str
    _diagnostics: Mixing | Callable[[], Mixing] | None = field(default=None)
    """A callable defers the diagnostics of fixed-length chains until first access, because they run more chains."""

    @cached_property
    def mixing(self) -> Mixing | None:
        return self._diagnostics() if callable(self._diagnostics) else self._diagnostics

    @property
    def mixed(self) -> bool:
        return self.mixing is None or self.mixing.mixed

    def __repr__(self) -> str:
        size, n = self.spins.shape
        status = "exact"
        if self.mixing is not None:
            status = "shown to mix" if self.mixed else f"not shown to mix: {self.mixing.doubt}"
        return f"Draws({size:,} × {n:,} spins by {self.method}, {status})"


def sample(
    model: Model,
    beta: float | Mapping[str, Any],
    h: ArrayLike | None = None,
    size: int = 1,
    *,
    method: str = AUTO,
    sweeps: int | None = None,
    budget: float | None = None,
    rng: Seed = None,
) -> Draws:
    """Draw independent configurations from p(s) ∝ exp(β·sᵀJs/2 + Σ h_i·s_i) · 1{s satisfies the clauses}.

    By default the draws are exact if an exact method is tractable. Otherwise they come from Markov chains that
    passed the convergence diagnostics. If none passed, NotMixed is raised.

    Parameters
    ----------
    model : Model
    beta : float or mapping
        The inverse temperature, or all the parameters by name, such as ``fit.params``.
    h : float or array of n floats, default 0
        The field, which is not multiplied by β.
    size : int, default 1
        The number of draws.
    method : str, default "auto"
        An exact method: "enumeration", "elimination", "solutions" or "coupling-from-the-past". Or a Markov chain:
        "heat-bath", "swendsen-wang", "well-hopping" or "tempering". An explicitly named chain returns draws even if it
        did not mix: check ``.mixed``.
    sweeps : int, optional
        With an explicitly named chain, each row is the last state of its own chain of this length, from a random
        state. "heat-bath" takes 1,000 by default, and the others run until they pass the diagnostics. With "auto",
        the minimum number of sweeps between two rows of one chain.
    budget : float, optional
        The work limit for passing the convergence diagnostics, in units of about a nanosecond. It is counted and not
        timed, so a seed gives the same result under any machine load. The default is 3e10, and more for large models.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    Draws
        ``.spins``, ``.exact``, ``.method``, ``.mixed`` and ``.mixing``.

    Raises
    ------
    NotMixed
        An InputError: the method is "auto", no exact method is tractable, and no chains passed the diagnostics.

    Examples
    --------
    >>> draws = sample(Model(np.zeros((2, 2)), [[1], [-2]]), beta=0.0, size=2, rng=0)
    >>> draws.spins.tolist(), draws.exact
    ([[1, -1], [1, -1]], True)
    """
    law = check_law(require_model(model, "sample").law(beta, h))
    size = check_size(size, law.n)
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if budget is not None and require_finite("budget", budget) <= 0:
        raise InputError(f"budget must be positive, not {budget!r}")
    if sweeps is not None:
        sweeps = require_positive_integer("sweeps", sweeps)
    elif method == HeatBath.method:
        sweeps = DEFAULT_SWEEP_COUNT
    generator = np.random.default_rng(rng)
    if method in MARKOV_KERNELS and sweeps is not None:
        return _sample_fixed_length_chains(law, method, size, sweeps, generator)
    sampler = _build_sampler(law, method, size, budget, generator)
    if isinstance(sampler, ChainSampler) and sweeps is not None:
        sampler = replace(sampler, thinning_interval=max(sampler.thinning_interval, sweeps))
    # Products of int8 rows would overflow in user code.
    return Draws(sampler.draw(size, generator).astype(np.int32), sampler.exact, sampler.method, sampler.mixing)


def _build_sampler(law: Law, method: str, size: int, budget: float | None, rng: np.random.Generator) -> Sampler:
    if method in EXACT_METHODS:
        return EXACT_METHODS[method](law, rng)
    if method in MARKOV_KERNELS:
        return build_chain_sampler(law, method, rng=rng, budget=budget)
    return default_sampler(law, rng=rng, budget=budget, size=size)


def _sample_fixed_length_chains(law: Law, method: str, size: int, sweep_count: int, rng: np.random.Generator) -> Draws:
    seed = int(rng.integers(2**63))
    spins = run_independent_chains(law, method, size, sweep_count, rng, seed)
    diagnose = partial(diagnose_chain_length, law, method, sweep_count, seed)
    return Draws(spins.astype(np.int32), MARKOV_KERNELS[method].exact, method, diagnose)

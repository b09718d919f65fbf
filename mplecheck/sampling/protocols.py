"""The protocols of samplers and of Markov kernels."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from mplecheck.model import Array, Law
lazy from mplecheck.sampling.mcmc.diagnostics import Mixing


class Sampler(Protocol):
    """A prepared source of draws from one law. Drawing never changes it."""

    @property
    def method(self) -> str: ...

    @property
    def exact(self) -> bool:
        """Whether each row has exactly the law."""

    @property
    def mixing(self) -> Mixing | None:
        """The convergence diagnostics of its chains, or None if it is exact."""

    @property
    def cost(self) -> float:
        """The approximate work per additional row, in units of about a nanosecond."""

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws as int8, with shape (size, n)."""


class ModeList(NamedTuple):
    """Rows of solutions: representatives of each mode, and the initial states of the pilot chains that found them."""

    modes: Array
    pilot_states: Array


@dataclass(frozen=True)
class InitialStates:
    """The initial states of chains, and the outcome of the search for them."""

    rows: Array
    """(chains, n) solutions, in order of decreasing priority."""
    frozen_spin_count: int = 0
    """The number of spins that were constant and unflippable in all solutions found, but are not proved forced."""
    mode_list: ModeList | None = None
    """The modes, if the last iteration of the mode search found no new one."""
    solver_hit_limit: bool = False
    """Whether the SAT solver hit its conflict limit while searching for the other values of the frozen spins."""


class MarkovKernel(Protocol):
    """Independent chains, and a transition that leaves their law invariant.

    A chain may hold one replica per temperature of a ladder. Temperature index 0 has the target law. Work is counted in
    units of about a nanosecond, from the size of the law and never from a clock.
    """

    method: ClassVar[str]
    exact: ClassVar[bool]
    is_adaptive: ClassVar[bool]
    """Whether `from_initial_states` adapts the transition to the initial states."""
    max_chain_count: ClassVar[int]
    """The maximum useful number of parallel chains."""
    max_mode_count: ClassVar[int]
    """The maximum useful number of modes for the mode search to find."""
    total_work: float
    """The work done so far."""

    @classmethod
    def estimate_sweep_work(cls, law: Law) -> float:
        """Return the a priori estimate of the work of one sweep of one chain."""

    @classmethod
    def get_nonergodicity_reason(cls, initial_states: InitialStates) -> str:
        """Return why chains from `initial_states` could agree without mixing, or an empty string."""

    @classmethod
    def from_initial_states(cls, law: Law, initial_states: InitialStates, rng: np.random.Generator) -> Self:
        """Return a kernel with one chain per row of `initial_states`."""

    def copy_with_states(self, states: Array, rng: np.random.Generator) -> Self:
        """Return the same kernel on new chains. `states` is (n, temperatures, chains), or broadcasts to that shape."""

    @property
    def sweep_work(self) -> float:
        """The work of one sweep of all its chains."""

    def advance_chains(self, sweep_count: int) -> None: ...

    def tune_parameters(self) -> None:
        """Adapt the transition to the chains' history. The driver never calls this while it diagnoses or draws."""

    def get_states(self) -> Array:
        """Return the spins, (n, temperatures, chains). The next sweep may overwrite them."""

    def get_energies(self) -> Array:
        """Return sᵀJs/2 + Σ fields_i·s_i after the last sweep, with shape (temperatures, chains)."""

"""Metropolis–Hastings jumps between known modes.

If a field or frustration creates modes that are not related by a symmetry, cluster moves cannot move a chain between
them, and tempering must cross a first-order transition. But within a mode of a dense model the spins are nearly
independent, so a mixture of product distributions, one per mode, is a good independence proposal.
"""

from typing import ClassVar, Self

import numpy as np
from scipy.special import softmax

from mplecheck.model import Array, Law, can_flip, compute_local_fields, satisfies_formula
from mplecheck.sampling.exact.perfect import draw_independent_spins
from mplecheck.sampling.mcmc.single_spin import HeatBath
from mplecheck.sampling.protocols import InitialStates

_BURN_IN_SWEEP_COUNT, _MEAN_SWEEP_COUNT = 8, 8
_REFINEMENT_COUNT, _COMPONENTS_PER_REFINEMENT = 4, 8
_IMPORTANCE_DRAW_COUNT = 8
_UNIFORM_WEIGHT_FRACTION = 0.1
"""The fraction of the proposal weight that is uniform over the modes, so that a chain can leave any mode."""
_MIN_SCALED_PROBABILITY = 0.01
"""Each value of each spin has proposal probability at least this, divided by n."""
_RELATIVE_SWEEP_WORK = 4
"""The approximate work of one sweep and one jump, in heat-bath sweeps."""
_WORK_PER_MEAN, _WORK_PER_JUMP = 0.1, 60_000


class ProductMixture:
    """A mixture of product distributions, one per row of `means`. `weights` is uniform by default."""

    def __init__(self, means: Array, weights: Array | None = None) -> None:
        self.means = means
        self._weights = np.full(len(means), 1 / len(means)) if weights is None else weights
        # Each component has log-probability Σ natural_parameter_i·s_i + offset.
        self._natural_parameters = np.arctanh(means)
        self._offsets = np.log(self._weights) + np.log((1 - means**2) / 4).sum(axis=1) / 2

    def draw(self, draw_count: int, rng: np.random.Generator) -> Array:
        means = self.means[rng.choice(len(self.means), draw_count, p=self._weights)]
        return draw_independent_spins((1 + means) / 2, means.shape, rng)

    def compute_log_probabilities(self, rows: Array) -> Array:
        return np.asarray(np.logaddexp.reduce(rows.astype(float) @ self._natural_parameters.T + self._offsets, axis=1))


class MixtureIndependenceSampler(HeatBath):
    """A sweep proposes an independent configuration from a mixture over the modes, and then updates single spins."""

    method: ClassVar[str] = "well-hopping"
    is_adaptive: ClassVar[bool] = True
    max_mode_count: ClassVar[int] = 256

    _mixture: ProductMixture

    @classmethod
    def estimate_sweep_work(cls, law: Law) -> float:
        return _RELATIVE_SWEEP_WORK * HeatBath.estimate_sweep_work(law)

    @classmethod
    def get_nonergodicity_reason(cls, initial_states: InitialStates) -> str:
        # Jumps would make the chains agree on the known modes, however many others exist.
        return super().get_nonergodicity_reason(initial_states) or (
            "the mode search did not converge" if initial_states.mode_list is None else ""
        )

    @classmethod
    def from_initial_states(cls, law: Law, initial_states: InitialStates, rng: np.random.Generator) -> Self:
        modes, pilot_states = initial_states.mode_list or (initial_states.rows, initial_states.rows)
        markov_kernel = cls(law)
        mixture = ProductMixture(_estimate_mode_means(markov_kernel, modes, rng))
        # A mode may be missing, or a component mean may have drifted out of its mode. Pilot chains with independent
        # random numbers detect both: the target-to-proposal ratio is large at their final states. Components are added
        # there.
        pilot_chains = markov_kernel.copy_with_states(pilot_states.T[:, None], rng)
        pilot_chains.run_sweeps(_BURN_IN_SWEEP_COUNT)
        test_states = pilot_chains.chains.spins.T
        log_weights = _compute_log_weights(law, test_states)
        for _ in range(_REFINEMENT_COUNT):
            underweighted_indices = np.argsort(
                mixture.compute_log_probabilities(test_states) - log_weights, kind="stable"
            )[:_COMPONENTS_PER_REFINEMENT]
            mixture = ProductMixture(
                np.vstack([mixture.means, _estimate_mode_means(markov_kernel, test_states[underweighted_indices], rng)])
            )
        markov_kernel._mixture = _estimate_mixture_weights(law, mixture, rng)
        # The test states with the largest remaining ratio become initial states, so that the diagnostics cover them.
        underweighted_indices = np.argsort(
            markov_kernel._mixture.compute_log_probabilities(test_states) - log_weights, kind="stable"
        )[: len(initial_states.rows) // 4]
        rows = np.vstack([test_states[underweighted_indices], initial_states.rows])[: len(initial_states.rows)]
        return markov_kernel.copy_with_states(rows.T[:, None], rng)

    @property
    def sweep_work(self) -> float:
        mixture_work = _WORK_PER_MEAN * self._mixture.means.size * len(self.chains.inverse_temperature_scales)
        return float(super().sweep_work + mixture_work + _WORK_PER_JUMP)

    def advance_chains(self, sweep_count: int) -> None:
        self.total_work += sweep_count * self.sweep_work
        for _ in range(sweep_count):
            self.propose_jump()
            self.run_sweeps(1)

    def propose_jump(self) -> None:
        current_states = self.chains.spins.T
        proposals = self._mixture.draw(len(current_states), self.rng)
        stacked_states = np.vstack([current_states, proposals])
        current_log_ratios, proposal_log_ratios = np.split(
            _compute_log_weights(self.law, stacked_states) - self._mixture.compute_log_probabilities(stacked_states), 2
        )
        is_accepted = self.rng.exponential(size=len(current_states)) > current_log_ratios - proposal_log_ratios
        current_states[is_accepted] = proposals[is_accepted]
        self.chains.update_literal_counts(self.law)


def _compute_log_weights(law: Law, rows: Array) -> Array:
    energies = np.vecdot(rows, compute_local_fields(law, rows) / 2 + law.fields)
    return np.where(satisfies_formula(law, rows), energies, -np.inf)


def _estimate_mode_means(markov_kernel: HeatBath, rows: Array, rng: np.random.Generator) -> Array:
    """Return the mean of each spin in each row's mode. Conditional means have far lower variance than spins."""
    law = markov_kernel.law
    markov_kernel = markov_kernel.copy_with_states(rows.T[:, None], rng)
    totals = np.zeros(rows.shape)
    for _ in range(_MEAN_SWEEP_COUNT):
        markov_kernel.run_sweeps(1)
        rows = np.ascontiguousarray(markov_kernel.chains.spins.T)
        totals += np.where(can_flip(law, rows), np.tanh(compute_local_fields(law, rows) + law.fields), rows)
    max_abs_mean = 1 - 2 * _MIN_SCALED_PROBABILITY / law.n
    return np.asarray(np.clip(totals / _MEAN_SWEEP_COUNT, -max_abs_mean, max_abs_mean))


def _estimate_mixture_weights(law: Law, uniform_mixture: ProductMixture, rng: np.random.Generator) -> ProductMixture:
    """Reweight `uniform_mixture` by importance sampling. Components in the same mode divide that mode's weight."""
    component_count = len(uniform_mixture.means)
    rows = draw_independent_spins(
        (1 + uniform_mixture.means) / 2, (_IMPORTANCE_DRAW_COUNT, component_count, law.n), rng
    ).reshape(-1, law.n)
    log_ratios = _compute_log_weights(law, rows) - uniform_mixture.compute_log_probabilities(rows)
    if not np.isfinite(log_ratios).any():  # Every draw violated a clause.
        return uniform_mixture
    weights = softmax(log_ratios).reshape(_IMPORTANCE_DRAW_COUNT, component_count).sum(axis=0)
    return ProductMixture(
        uniform_mixture.means, (1 - _UNIFORM_WEIGHT_FRACTION) * weights + _UNIFORM_WEIGHT_FRACTION / component_count
    )

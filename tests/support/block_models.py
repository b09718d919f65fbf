"""Generated multimodal models, whose law is known because the spins of a block are exchangeable."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats as distributions
from scipy.ndimage import maximum_filter
from scipy.special import softmax

import mplecheck as mc
from mplecheck import stats

MAX_SIZE_BY_BLOCK_COUNT = {2: 150, 3: 70, 4: 30, 5: 16}


@dataclass(frozen=True)
class BlockModel:
    sizes: np.ndarray
    couplings: np.ndarray
    """Entry (a, b) is the coupling between a spin of block a and a spin of block b."""
    fields: np.ndarray

    @cached_property
    def totals(self):
        """For each block, the possible values of its spin sum, along a separate axis."""
        return np.ix_(*(np.arange(-size, size + 1, 2) for size in self.sizes))

    @cached_property
    def log_weights(self):
        block_indices = range(len(self.sizes))
        pair_energies = sum(
            self.couplings[a, b] * self.totals[a] * self.totals[b]
            for a, b in itertools.product(block_indices, block_indices)
        )
        log_multiplicities = sum(
            distributions.binom.logpmf((total + size) // 2, size, 0.5) for total, size in zip(self.totals, self.sizes)
        )
        return (
            log_multiplicities
            + pair_energies / 2
            + sum(field * total for field, total in zip(self.fields, self.totals))
        )

    @cached_property
    def local_maxima(self):
        """The block totals and the log-weight at each local maximum of the law, in order of decreasing weight."""
        indices = np.argwhere(maximum_filter(self.log_weights, size=5, mode="nearest") == self.log_weights)
        peak_log_weights = self.log_weights[tuple(indices.T)]
        order = np.argsort(-peak_log_weights)
        return 2 * indices[order] - self.sizes, peak_log_weights[order]

    def balance_modes(self, rng):
        """Return a copy with fields shifted to give a random secondary mode about the weight of the dominant one."""
        totals, peak_log_weights = self.local_maxima
        mode_index = rng.integers(1, len(peak_log_weights))
        displacement = totals[mode_index] - totals[0]
        return replace(
            self,
            fields=self.fields
            + displacement
            * (peak_log_weights[0] - peak_log_weights[mode_index] + rng.normal())
            / (displacement @ displacement),
        )

    def draw_samples(self, size, rng, **options):
        """Draw under a random permutation and gauge transformation. Return the draws, and each row's block totals."""
        block_indices = rng.permutation(np.repeat(np.arange(len(self.sizes)), self.sizes))
        gauge = rng.choice([-1, 1], len(block_indices))
        J = self.couplings[np.ix_(block_indices, block_indices)] * np.outer(gauge, gauge)
        np.fill_diagonal(J, 0)
        draws = mc.sample(mc.Model(J), 1.0, self.fields[block_indices] * gauge, size, rng=rng, **options)
        return draws, (draws.spins * gauge) @ np.eye(len(self.sizes), dtype=int)[block_indices]

    def compute_p_value(self, observed_totals):
        """Return a Bonferroni p-value for the blocks' joint signs, each block's total, and the rows' independence."""
        pmf = softmax(self.log_weights)
        axes = set(range(pmf.ndim))
        cells = sum(2**block_index * (total > 0) for block_index, total in enumerate(self.totals))
        observed_cells = (observed_totals > 0) @ 2 ** np.arange(pmf.ndim)
        expected = np.bincount(cells.ravel(), pmf.ravel())
        p_values = [stats.goodness_of_fit(np.bincount(observed_cells, minlength=len(expected)), expected)]
        for block_index, size in enumerate(self.sizes):
            counts = np.bincount((observed_totals[:, block_index] + size) // 2, minlength=size + 1)
            p_values.append(stats.goodness_of_fit(counts, pmf.sum(axis=tuple(axes - {block_index}))))
        p_values.append(compute_independence_p_value(observed_cells == expected.argmax()))
        return min(p_values) * len(p_values)


def compute_independence_p_value(indicators):
    """Return an exact p-value against positive association of `indicators` at a set of lags."""
    p_values = []
    for lag in (1, *range(16, 513, 16)):  # Rows of one chain are a multiple of 16 apart.
        pairs = indicators[: len(indicators) // (2 * lag) * 2 * lag].reshape(-1, 2, lag)
        first, second = pairs[:, 0].ravel(), pairs[:, 1].ravel()
        if len(first):
            p_values.append(
                distributions.hypergeom.sf((first & second).sum() - 1, len(first), first.sum(), second.sum())
            )
    return min(p_values) * len(p_values)


def _draw_unequal_blocks(block_count, rng):
    """Return the couplings and fields of weakly coupled ferromagnets."""
    interblock_couplings = np.triu(rng.normal(0, 0.15, (block_count, block_count)), 1)
    return np.diag(rng.uniform(1.2, 3, block_count)) + interblock_couplings + interblock_couplings.T, rng.normal(
        0, 0.03, block_count
    )


def _draw_multipartite(block_count, rng):
    """Return the couplings and fields of an antiferromagnet, whose modes differ in which block opposes the field."""
    return -rng.uniform(1.5, 4) * (1 - np.eye(block_count)), np.full(block_count, rng.uniform(0, 2.5))


def _draw_opposed_fields(block_count, rng):
    """Return the couplings and fields of one ferromagnet whose blocks have fields of alternating sign."""
    strength = rng.uniform(1.5, 4) / block_count
    return strength * (1 + rng.uniform(0, 1) * np.eye(block_count)), rng.uniform(0.2, 1.2, block_count) * (
        -1
    ) ** np.arange(block_count)


def _draw_gaussian_parameters(block_count, rng):
    upper_triangle = np.triu(rng.normal(0, 1.8, (block_count, block_count)))
    return upper_triangle + np.triu(upper_triangle, 1).T, rng.normal(0, 1, block_count)


PARAMETER_GENERATORS = [_draw_unequal_blocks, _draw_multipartite, _draw_opposed_fields, _draw_gaussian_parameters]


def generate_block_model(model_index):
    """Return model `model_index` of an infinite sequence. Half of each type have two modes of about equal weight."""
    rng = np.random.default_rng([model_index, 14])
    while True:
        block_count = rng.choice(list(MAX_SIZE_BY_BLOCK_COUNT), p=[0.35, 0.35, 0.2, 0.1])
        sizes = rng.integers(
            MAX_SIZE_BY_BLOCK_COUNT[block_count] // 2, MAX_SIZE_BY_BLOCK_COUNT[block_count], block_count
        )
        strengths, fields = PARAMETER_GENERATORS[model_index % len(PARAMETER_GENERATORS)](block_count, rng)
        block_model = BlockModel(sizes, strengths / np.sqrt(np.outer(sizes, sizes)), fields)
        if len(block_model.local_maxima[1]) > 1 and model_index // len(PARAMETER_GENERATORS) % 2:
            block_model = block_model.balance_modes(rng)
        if len(block_model.local_maxima[1]) > 1:
            return block_model

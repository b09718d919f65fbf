"""Test draws against each spin's conditional distribution. This needs no exact sampler, and works at any size.

Given the others, a flippable spin has the mean tanh θ, where θ is its local field. So its residual s − tanh θ, times
any function of the other spins, has mean zero. The residuals of one spin in independent rows are conditionally
independent, and so are those of spins that share no edge or clause, so their sums have exact tail bounds. Sums over all
spins, or over the rows of a chain, are compared across independent replicates by a t-test.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    HypothesisTestResult,
    combine_bonferroni,
    combine_p_values,
)
from mplecheck.conformance.subjects.sampler.observations import Observation
from mplecheck.model import Array, Law, can_flip, compute_local_fields
from mplecheck.sampling import find_coding_set
from mplecheck.stats.hypothesis_tests import MIN_T_TEST_SAMPLE_SIZE, compute_bennett_p_values, compute_student_p_values

_MAX_RESIDUAL = 2.0
_STRONG_FIELD_THRESHOLD = 1.5
# A t-test is inaccurate for sums of rare events, so it needs this total conditional variance.
_MIN_TOTAL_VARIANCE = 1000
_MAX_PAIRWISE_SPIN_COUNT = 512


class Contrast(NamedTuple):
    """Weights of the residuals, with the deviations that a positive and a negative weighted sum indicate."""

    weights: Array
    positive_message: str
    negative_message: str

    def build_result(self, p_value: Array, weighted_sum: float) -> HypothesisTestResult:
        message = self.positive_message if weighted_sum > 0 else self.negative_message
        return HypothesisTestResult.from_message(p_value, message)


@dataclass(frozen=True)
class Residuals:
    """Each array has shape (..., n). `values` and `variances` are zero where a spin cannot flip."""

    spins: Array
    values: Array
    variances: Array
    neighbor_fields: Array
    local_fields: Array

    @classmethod
    def from_spins(cls, law: Law, spins: Array) -> Self:
        rows = np.ascontiguousarray(spins.reshape(-1, law.n))
        neighbor_fields = compute_local_fields(law, rows)
        means = np.tanh(neighbor_fields + law.fields)
        values, variances = rows - means, 1 - means**2
        if len(law.formula):
            is_flippable = can_flip(law, rows)
            values, variances = values * is_flippable, variances * is_flippable
        arrays = (values, variances, neighbor_fields, neighbor_fields + law.fields)
        return cls(spins, *(array.reshape(spins.shape) for array in arrays))

    def generate_contrasts(self) -> Iterator[Contrast]:
        template = "the spins are {} more often than they should be, given the others"
        yield Contrast(np.ones(1), template.format("+1"), template.format("−1"))
        strong_signs = np.sign(self.local_fields) * (np.abs(self.local_fields) > _STRONG_FIELD_THRESHOLD)
        for weights, name in (
            (self.neighbor_fields, "neighbours"),
            (self.local_fields, "local fields"),
            (strong_signs, "strongest fields"),
        ):
            template = f"the spins align with their {name} {{}} than they should, given the others"
            yield Contrast(weights, template.format("more"), template.format("less"))


def compare_conditionals(observation: Observation, law: Law, rng: np.random.Generator) -> HypothesisTestResult:
    """Test `observation`, which must consist of spins that satisfy the formula, against the conditionals of `law`."""
    residuals = independent_residuals = Residuals.from_spins(law, observation.output.values)
    if observation.chain_length > 1:
        independent_residuals = Residuals.from_spins(law, observation.independent_rows.values[:, None])
    results = [
        _run_coding_set_tests(independent_residuals, find_coding_set(law, rng)),
        _run_per_spin_tests(independent_residuals),
    ]
    if observation.replicate_count >= MIN_T_TEST_SAMPLE_SIZE:
        results.append(_run_contrast_t_tests(residuals))
        if observation.chain_length > 1:
            results.append(_run_per_spin_t_tests(residuals, law))
    return combine_bonferroni(results)


def _run_coding_set_tests(residuals: Residuals, coding_set: Array) -> HypothesisTestResult:
    values, variances = residuals.values[..., coding_set], residuals.variances[..., coding_set]
    results = []
    for contrast in residuals.generate_contrasts():
        weights = np.broadcast_to(contrast.weights, residuals.values.shape)[..., coding_set]
        weighted_sum, term_bound = np.vdot(values, weights), _MAX_RESIDUAL * np.abs(weights).max()
        p_value = compute_bennett_p_values(weighted_sum, np.vdot(variances * weights, weights), term_bound)
        results.append(contrast.build_result(p_value, weighted_sum))
    return combine_bonferroni(results)


def _run_contrast_t_tests(residuals: Residuals) -> HypothesisTestResult:
    results = []
    for contrast in residuals.generate_contrasts():
        if (residuals.variances * (contrast.weights != 0)).sum() >= _MIN_TOTAL_VARIANCE:
            sums = (residuals.values * contrast.weights).sum(axis=(1, 2))
            min_variance = (residuals.variances * contrast.weights**2).sum() / len(sums)
            results.append(contrast.build_result(compute_student_p_values(sums, min_variance), sums.sum()))
    return combine_bonferroni(results)


def _run_per_spin_tests(residuals: Residuals) -> HypothesisTestResult:
    values, variances, fields = residuals.values[:, 0], residuals.variances[:, 0], residuals.neighbor_fields[:, 0]
    sums, sum_variances, weighted_sums = values.sum(axis=0), variances.sum(axis=0), (values * fields).sum(axis=0)
    bias_p_values = compute_bennett_p_values(sums, sum_variances, _MAX_RESIDUAL)
    alignment_p_values = compute_bennett_p_values(
        weighted_sums, (variances * fields**2).sum(axis=0), _MAX_RESIDUAL * np.abs(fields).max(axis=0)
    )
    results = [
        combine_p_values(bias_p_values, lambda spin: _describe_bias(spin, sums[spin])),
        combine_p_values(alignment_p_values, lambda spin: _describe_alignment(spin, None, weighted_sums[spin])),
    ]
    n = len(sums)
    if 1 < n <= _MAX_PAIRWISE_SPIN_COUNT:
        pair_sums = values.T @ residuals.spins[:, 0]
        np.fill_diagonal(pair_sums, 0)
        partners = np.abs(pair_sums).argmax(axis=1)
        extreme_sums = pair_sums[np.arange(n), partners]
        p_values = (n - 1) * compute_bennett_p_values(extreme_sums, sum_variances, _MAX_RESIDUAL)
        results.append(
            combine_p_values(p_values, lambda spin: _describe_alignment(spin, partners[spin], extreme_sums[spin]))
        )
    return combine_bonferroni(results)


def _run_per_spin_t_tests(residuals: Residuals, law: Law) -> HypothesisTestResult:
    total_variances = residuals.variances.sum(axis=(0, 1))
    spins = np.flatnonzero(total_variances >= _MIN_TOTAL_VARIANCE)
    min_variances = total_variances / len(residuals.values)
    sums = residuals.values.sum(axis=1)[:, spins]
    weighted_sums = (residuals.values * residuals.neighbor_fields).sum(axis=1)[:, spins]
    weighted_variances = (residuals.variances * residuals.neighbor_fields**2).sum(axis=1).mean(axis=0)[spins]
    first, second = law.couplings[spins].nonzero()
    first = spins[first]
    edge_sums = np.zeros((len(residuals.values), len(first)))
    for values, states in zip(residuals.values.swapaxes(0, 1), residuals.spins.swapaxes(0, 1)):
        edge_sums += values[:, first] * states[:, second]
    return combine_bonferroni(
        [
            combine_p_values(
                compute_student_p_values(sums, min_variances[spins]),
                lambda index: _describe_bias(spins[index], sums[:, index].sum()),
            ),
            combine_p_values(
                compute_student_p_values(weighted_sums, weighted_variances),
                lambda index: _describe_alignment(spins[index], None, weighted_sums[:, index].sum()),
            ),
            combine_p_values(
                compute_student_p_values(edge_sums, min_variances[first]),
                lambda index: _describe_alignment(first[index], second[index], edge_sums[:, index].sum()),
            ),
        ]
    )


def _describe_bias(spin: int, residual_sum: float) -> str:
    return f"spin {spin} is {'+1' if residual_sum > 0 else '−1'} more often than it should be, given the others"


def _describe_alignment(spin: int, partner: int | None, residual_sum: float) -> str:
    target = "its neighbours" if partner is None else f"spin {partner}"
    return f"spin {spin} aligns with {target} {'more' if residual_sum > 0 else 'less'} than it should"

"""Goodness-of-fit tests of draws against a distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.sampler.adapter import STATISTIC_TOLERANCE, SamplerOutput, compute_energy_bound
from mplecheck.conformance.subjects.sampler.conditional_tests import compare_conditionals
from mplecheck.conformance.subjects.sampler.distributions import (
    MAX_ENUMERATED_SPIN_COUNT,
    compute_pmf,
    enumerate_states,
    format_state,
)
from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    HypothesisTestResult,
    combine_bonferroni,
    combine_p_values,
)
from mplecheck.conformance.subjects.sampler.mixing import Regime
from mplecheck.conformance.subjects.sampler.observations import Observation
from mplecheck.exact.enumeration import encode_states
from mplecheck.model import Array, Law, satisfies_formula
from mplecheck.sampling import build_exact_sampler
from mplecheck.stats.hypothesis_tests import (
    MIN_T_TEST_SAMPLE_SIZE,
    binomial_p_values,
    compute_kl_p_values,
    compute_student_p_values,
    compute_symmetry_p_values,
    goodness_of_fit,
    mean_p_value,
)

type Distribution = Law | Array
"""An Ising law, or the pmf of any other distribution on a few spins."""
type ExactSampler = Callable[[int, np.random.Generator], Array]

_MAX_LEVEL_COUNT = 12
# A t-test of a feature needs this many rows per replicate in which it differs from its median.
_MIN_NONMEDIAN_ROW_COUNT = 5
_MIN_DECORRELATION_LENGTH = 40


@dataclass(frozen=True)
class ComparisonCriteria:
    tolerance: float = 0.0
    """The permitted total variation distance."""
    regime: Regime = Regime.FAST_MIXING

    @property
    def is_conditional_only(self) -> bool:
        """Whether only the conditional distributions are tested, which a chain has within any one mode."""
        return self.regime is Regime.ZERO_TEMPERATURE


def run_law_tests(
    observation: Observation, criteria: ComparisonCriteria, rng: np.random.Generator
) -> HypothesisTestResult | None:
    """Test `observation` against the law of its probe, and a chain for decorrelation. None means no test applies."""
    result = compare_distribution(observation, observation.probe.law, criteria, rng)
    must_decorrelate = criteria.regime is Regime.FAST_MIXING and not criteria.tolerance
    if result and must_decorrelate and observation.chain_length >= _MIN_DECORRELATION_LENGTH:
        return combine_bonferroni([result, _run_decorrelation_test(observation)])
    return result


def compare_distribution(
    observation: Observation, expected: Distribution, criteria: ComparisonCriteria, rng: np.random.Generator
) -> HypothesisTestResult | None:
    """Combine all tests of `observation` against `expected` that `criteria` allows. None means no test applies."""
    has_spins, tolerance = observation.output.has_spins, criteria.tolerance
    results: list[HypothesisTestResult] = []
    if has_spins and isinstance(expected, Law) and len(expected.formula):
        formula_result = _run_formula_test(observation, expected, tolerance)
        if formula_result.is_exact:
            return formula_result
        results += [formula_result] if tolerance else []
    has_conditionals = has_spins and isinstance(expected, Law) and not tolerance
    # The conditional distributions do not determine the weights of separate modes.
    needs_exact_draws = criteria.regime is Regime.SLOW_MIXING or not has_conditionals
    if not criteria.is_conditional_only:
        if has_spins and observation.probe.n <= MAX_ENUMERATED_SPIN_COUNT:
            results.append(compare_with_pmf(observation, to_pmf(expected), tolerance))
        elif needs_exact_draws and (sampler := _build_reference_sampler(expected, observation.probe.n, rng)):
            results.append(compare_with_exact_draws(observation, sampler, tolerance, rng))
    if has_conditionals and isinstance(expected, Law):
        results.append(compare_conditionals(observation, expected, rng))
    return combine_bonferroni(results) if results else None


def to_pmf(distribution: Distribution) -> Array:
    return compute_pmf(distribution) if isinstance(distribution, Law) else distribution


def _run_formula_test(observation: Observation, law: Law, tolerance: float) -> HypothesisTestResult:
    is_violating = ~satisfies_formula(law, observation.output.values.reshape(-1, law.n))
    violation_count = np.count_nonzero(is_violating)
    message = f"{violation_count:,} of the {is_violating.size:,} rows violate the formula"
    if not tolerance:
        return HypothesisTestResult.from_message(float(not violation_count), message, is_exact=bool(violation_count))
    p_value = compute_kl_p_values(is_violating.mean(), observation.replicate_count, 0.0, tolerance)
    return HypothesisTestResult.from_message(p_value, message)


def _build_reference_sampler(expected: Distribution, n: int, rng: np.random.Generator) -> ExactSampler | None:
    if isinstance(expected, Law):
        sampler = build_exact_sampler(expected, rng=rng)
        return None if sampler is None else sampler.draw
    probabilities = expected / expected.sum()
    return lambda size, generator: enumerate_states(n)[generator.choice(len(probabilities), size, p=probabilities)]


@cache
def _build_event_indicators(n: int) -> Array:
    """Return whether each spin is +1 and each pair of spins is equal, with shape (2ⁿ, event_count)."""
    states = enumerate_states(n)
    first, second = np.triu_indices(n, 1)
    return np.hstack([states > 0, states[:, first] == states[:, second]]).astype(float)


def compare_with_pmf(observation: Observation, pmf: Array, tolerance: float = 0.0) -> HypothesisTestResult:
    codes = encode_states(observation.independent_rows.values)
    sample_size, n = len(codes), observation.probe.n
    counts, indicators = np.bincount(codes, minlength=len(pmf)), _build_event_indicators(n)
    event_p_values = binomial_p_values(counts @ indicators, sample_size, pmf @ indicators, tolerance)
    p_values = [event_p_values.min() * len(event_p_values)]
    if tolerance:
        # The states that are too frequent in one half of the rows estimate the event of maximum discrepancy.
        training_codes, test_codes = np.array_split(codes, 2)
        is_in_event = np.bincount(training_codes, minlength=len(pmf)) > len(training_codes) * pmf
        event_count = is_in_event[test_codes].sum()
        p_values.append(binomial_p_values(event_count, len(test_codes), pmf[is_in_event].sum(), tolerance))
    else:
        p_values.append(goodness_of_fit(counts, pmf))
        for values in observation.state_statistics.T:
            scaled_values = values / (np.abs(values).max() or 1.0)
            p_values.append(mean_p_value(counts @ scaled_values / sample_size, sample_size, scaled_values, pmf))

    def describe_deviation() -> str:
        frequencies, states = counts / sample_size, enumerate_states(n)
        outlier_codes = np.argsort(-np.abs(frequencies - pmf) / np.sqrt(pmf + 1 / sample_size), kind="stable")[:2]
        return "; ".join(
            f"{format_state(states[code])} expected {pmf[code]:.2%}, observed {frequencies[code]:.2%}"
            for code in outlier_codes
        )

    return HypothesisTestResult(min(1.0, len(p_values) * float(min(p_values))), describe_deviation)


def compare_with_exact_draws(
    observation: Observation, draw_exact: ExactSampler, tolerance: float, rng: np.random.Generator
) -> HypothesisTestResult:
    """Pair each row with an exact draw, and test that each feature's paired differences are symmetric about zero."""
    probe, replicate_count, chain_length = observation.probe, observation.replicate_count, observation.chain_length
    spins = draw_exact(replicate_count * chain_length, rng).reshape(replicate_count, chain_length, probe.n)
    reference = Observation(probe, SamplerOutput(spins))
    # The features are fitted to separate draws, so that the pairs stay exchangeable.
    features = _FeatureMap(probe, draw_exact(MIN_T_TEST_SAMPLE_SIZE, rng), observation.output.has_spins)
    actual, expected = (features.transform_rows(sample.independent_rows) for sample in (observation, reference))
    differences = np.where(np.abs(actual - expected) > features.tolerances, actual - expected, 0.0)
    if tolerance:
        p_values = compute_kl_p_values((np.sign(differences).mean(axis=0) + 1) / 2, replicate_count, 0.5, tolerance)
    else:
        p_values = compute_symmetry_p_values(differences)
    results = [combine_p_values(p_values, lambda index: features.describe_means(index, actual, expected))]
    if chain_length > 1 and not tolerance:
        results.append(_compare_chain_means(features, observation, reference))
    return combine_bonferroni(results)


class _FeatureMap:
    """The features of a row: functions of its sufficient statistics and then, with `has_spins`, its spins and edges."""

    def __init__(self, probe: Probe, training_spins: Array, has_spins: bool) -> None:
        self._probe, self._has_spins = probe, has_spins
        self._energy_tolerance = STATISTIC_TOLERANCE * (compute_energy_bound(probe) or 1.0)
        statistics = SamplerOutput(training_spins).compute_statistics(probe)
        self._mean_energy = statistics.mean(axis=0)[0]
        self._energy_levels, self._magnetization_levels = map(_find_frequent_values, statistics.T)
        self._names = ["the energy", "the magnetisation", "the energy's squared deviation", "the squared magnetisation"]
        self._names += ["the energy's deviation times the absolute magnetisation"]
        self._names += [f"the indicator of energy {level:.4g}" for level in self._energy_levels]
        self._names += [f"the indicator of magnetisation {level:g}" for level in self._magnetization_levels]
        if has_spins:
            first, second, _ = probe.model.edges
            self._names += [f"spin {spin}" for spin in range(probe.n)]
            self._names += [f"the product of spins {i} and {j}" for i, j in zip(first.tolist(), second.tolist())]
        # The derivatives of the smooth features by the energy bound the effect of its rounding error.
        derivatives = np.array([1, 0, 4 * np.ptp(statistics[:, 0]), 0, probe.n])
        self.tolerances = np.pad(self._energy_tolerance * derivatives, (0, len(self._names) - len(derivatives)))

    def transform_statistics(self, statistics: Array) -> Array:
        energies, magnetizations = statistics[..., :1], statistics[..., 1:]
        deviations = energies - self._mean_energy
        columns = [energies, magnetizations, deviations**2, magnetizations**2, deviations * np.abs(magnetizations)]
        # The bin width is irrational, so that no energy level of a rational model lies on a bin's boundary.
        columns.append(np.abs(energies - self._energy_levels) < np.pi * self._energy_tolerance)
        return np.concatenate([*columns, magnetizations == self._magnetization_levels], axis=-1)

    def transform_rows(self, rows: SamplerOutput) -> Array:
        columns = [self.transform_statistics(rows.compute_statistics(self._probe))]
        if self._has_spins:
            first, second, _ = self._probe.model.edges
            columns += [rows.values, rows.values[:, first] * rows.values[:, second]]
        return np.hstack(columns)

    def describe_means(self, index: int, actual: Array, expected: Array) -> str:
        actual_mean, expected_mean = actual[..., index].mean(), expected[..., index].mean()
        return f"{self._names[index]} has mean {actual_mean:.4g}, against {expected_mean:.4g} in exact draws"


def _find_frequent_values(values: Array) -> Array:
    levels, counts = np.unique(values, return_counts=True)
    return np.asarray(levels[np.argsort(-counts, kind="stable")[:_MAX_LEVEL_COUNT]])


def _compare_chain_means(
    features: _FeatureMap, observation: Observation, reference: Observation
) -> HypothesisTestResult:
    actual, expected = (features.transform_statistics(sample.statistics) for sample in (observation, reference))
    chain_length, tolerances = reference.chain_length, features.tolerances[: expected.shape[-1]]
    nonmedian_fractions = (np.abs(expected - np.median(expected, axis=(0, 1))) > tolerances).mean(axis=(0, 1))
    indices = np.flatnonzero(nonmedian_fractions * chain_length >= _MIN_NONMEDIAN_ROW_COUNT)
    differences = (actual - expected).mean(axis=1)[:, indices]
    min_variances = 2 * expected.var(axis=(0, 1))[indices] / chain_length + len(expected) * tolerances[indices] ** 2
    p_values = compute_student_p_values(differences, min_variances)
    return combine_p_values(p_values, lambda index: features.describe_means(indices[index], actual, expected))


def _run_decorrelation_test(observation: Observation) -> HypothesisTestResult:
    """Test that a chain's first row is no more similar to its last row than to that of another chain."""
    pair_count = observation.replicate_count // 2
    last_rows = observation.independent_rows.values.astype(float)
    # `independent_rows` alternates between two phases, so the offset to the other chain is even.
    other_rows = last_rows[pair_count + pair_count % 2 :][:pair_count]
    first_rows = observation.output.values[: len(other_rows), 0].astype(float)
    within_chain, between_chains = (
        _compute_overlaps(first_rows, rows[: len(other_rows)], observation.output.has_spins)
        for rows in (last_rows, other_rows)
    )
    message = f"a chain's row still depends on its row {observation.chain_length} sweeps before, unlike a heat-bath's"
    return combine_p_values(compute_symmetry_p_values(np.sign(within_chain - between_chains)), lambda _: message)


def _compute_overlaps(first: Array, second: Array, has_spins: bool) -> Array:
    if not has_spins:
        return np.asarray(-np.abs(np.abs(first) - np.abs(second)))
    overlaps = np.vecdot(first, second)
    return np.column_stack([overlaps, np.abs(overlaps), np.prod(first * second, axis=1)])

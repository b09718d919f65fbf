"""Tests that rows are exchangeable and independent. They are valid for any distribution of a row."""

import math
from collections.abc import Sequence

import numpy as np

from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.sampler.adapter import SamplerOutput
from mplecheck.conformance.subjects.sampler.distributions import MAX_ENUMERATED_SPIN_COUNT, compute_pmf
from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    FAILURE_P_VALUE,
    HypothesisTestResult,
    combine_p_values,
)
from mplecheck.conformance.subjects.sampler.observations import Observation
from mplecheck.exact.enumeration import encode_states
from mplecheck.model import Array
from mplecheck.stats.hypothesis_tests import compute_symmetry_p_values

CORRELATED_ROWS = Cause("rows.correlated", "consecutive rows are correlated; if they are one chain, declare chain=True")
REPEATED_ROWS = Cause("rows.repeated", "repeated rows, as when a seed is reused")

_LAGS = (1, 2, 3, 4, 8, 16)
_REPEAT_P_VALUE = 1e-15
_MAX_SEGMENT_FRACTION = 0.1
_MIN_ROW_COUNT, _MAX_ROW_COUNT, _DIAGNOSIS_PROBE_COUNT = 100, 3000, 5
_MAX_COVERAGE_SPIN_COUNT, _MIN_COVERED_PROBABILITY = 5, 0.75
_MAX_NONMODAL_RATIO = 0.99


def standardize_rows(rows: SamplerOutput) -> Array:
    """Return spins unchanged, and sufficient statistics as z-scores. This preserves exchangeability."""
    values = rows.values.astype(float)
    if rows.has_spins:
        return values
    table = values.reshape(-1, values.shape[-1])
    return np.asarray((values - table.mean(axis=0)) / np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1))


def compute_similarity(first: Array, second: Array) -> Array:
    """Return the negated L1 distance between rows, and the same up to a global sign, with shape (..., 2)."""
    distances = np.abs(first - second).sum(axis=-1)
    return -np.stack([distances, np.minimum(distances, np.abs(first + second).sum(axis=-1))], axis=-1)


def describe_lag(lag: int) -> str:
    return f"a row depends on {'the next one' if lag == 1 else f'the one {lag:,} rows later'}"


def run_serial_dependence_test(rows: SamplerOutput) -> HypothesisTestResult:
    """Test that a row is as similar to the one at each of `_LAGS` as to a distant one."""
    values = standardize_rows(rows)
    pair_count = len(values) // 3
    p_values = []
    for lag in _LAGS:
        # Alternate blocks of `lag` rows lead and follow, so that no row is used twice.
        indices = np.arange(max(2 * pair_count - lag, 0))
        indices = indices[indices // lag % 2 == 0][:pair_count]
        leading, lagged, distant = values[indices], values[indices + lag], values[2 * pair_count :][: len(indices)]
        differences = compute_similarity(leading, lagged) - compute_similarity(leading, distant)
        p_values.append(compute_symmetry_p_values(differences))
    return combine_p_values(np.concatenate(p_values), lambda index: describe_lag(_LAGS[index // 2]))


def run_drift_test(rows: SamplerOutput, probe: Probe) -> HypothesisTestResult:
    """Test that both halves of `rows` have the same distribution."""
    midpoint = len(rows.values) // 2
    values = np.hstack([rows.compute_statistics(probe), rows.values]) if rows.has_spins else rows.values.astype(float)
    values = np.column_stack([values, _compute_log_weights(rows, probe)])
    p_values = compute_symmetry_p_values(values[:midpoint] - values[midpoint : 2 * midpoint])
    return combine_p_values(p_values, lambda _: "the first half of its rows differs from the second")


def _compute_log_weights(rows: SamplerOutput, probe: Probe) -> Array:
    statistics = rows.compute_statistics(probe)
    field_terms = rows.values @ probe.fields if rows.has_spins else statistics[..., 1] * probe.fields.mean()
    return np.asarray(field_terms - probe.beta * statistics[..., 0])


def factorize_rows(values: Array) -> Array:
    """Return an integer label for each row of `values`, which is the same for equal rows."""
    values = np.ascontiguousarray(values)
    return np.unique(values.view(f"V{values.itemsize * values.shape[1]}").ravel(), return_inverse=True)[1]


def run_repeated_segment_test(rows: SamplerOutput) -> HypothesisTestResult:
    """Test for a repeated segment of `rows` that is too long to occur in a random permutation of them."""
    labels = factorize_rows(rows.values)
    row_count = len(labels)
    # An upper bound on the probability that a row equals a given one, conditional on the rows before it.
    match_probability = np.bincount(labels).max() / (row_count * (1 - 2 * _MAX_SEGMENT_FRACTION))
    if match_probability >= 1:
        return HypothesisTestResult(1.0)
    length = math.ceil(math.log(_REPEAT_P_VALUE / row_count**2) / math.log(match_probability))
    if length > _MAX_SEGMENT_FRACTION * row_count:
        return HypothesisTestResult(1.0)
    segments = np.lib.stride_tricks.sliding_window_view(labels.astype(np.int32), length)
    _, first_indices, counts = np.unique(factorize_rows(segments), return_index=True, return_counts=True)
    if counts.max() == 1:
        return HypothesisTestResult(1.0)
    start = first_indices[counts > 1].min() + 1
    message = f"rows {start:,} to {start + length - 1:,} occur again later, in the same order"
    return HypothesisTestResult.from_message(_REPEAT_P_VALUE, message)


def diagnose_sorting(rows: SamplerOutput, probe: Probe) -> Cause | None:
    """Return a cause if the `rows` of one call are sorted or grouped."""
    energies, magnetizations = rows.compute_statistics(probe).T
    sort_keys = (("energy", _compute_log_weights(rows, probe)), ("energy", energies), ("magnetisation", magnetizations))
    for name, key in sort_keys:
        increments = np.diff(key)
        signs = np.sign(increments[np.abs(increments) > 1e-9 * np.abs(key).max()])
        if len(signs) and abs(signs.sum()) == len(signs) and np.ptp(key[1:-1]):
            return Cause("rows.sorted", f"the rows are sorted by {name}; shuffle them")
    labels = factorize_rows(rows.values)
    run_count = np.count_nonzero(np.diff(labels)) + 1
    is_grouped = 1 < run_count == labels.max() + 1 < len(labels) / 10
    return Cause("rows.grouped", "equal rows are grouped together; shuffle them") if is_grouped else None


def diagnose_serial_dependence(failing: Sequence[Observation]) -> Cause | None:
    """Return a cause if most of `failing` have dependent rows, which also fail the tests of their distribution.

    A correct sampler's rows must vary on each of the probes.
    """
    observations = [
        observation
        for observation in failing
        if observation.chain_length == 1 and observation.probe.row_count >= _MIN_ROW_COUNT
    ]
    is_constant = not any(np.ptp(observation.output.values, axis=0).any() for observation in observations)
    if is_constant and sum(map(_starts_with_nonmodal_state, observations)) >= _DIAGNOSIS_PROBE_COUNT:
        return REPEATED_ROWS
    # Dependence inflates the variance of the frequencies, but a long call still visits the probable states.
    if not all(map(_covers_probable_states, observations)):
        return None
    outputs = [observation.independent_rows for observation in observations[:_DIAGNOSIS_PROBE_COUNT]]
    outputs = [rows.replace_values(rows.values[:_MAX_ROW_COUNT]) for rows in outputs]
    for cause, run_test in ((REPEATED_ROWS, run_repeated_segment_test), (CORRELATED_ROWS, _run_test_unless_grouped)):
        if 2 * sum(run_test(rows).p_value < FAILURE_P_VALUE for rows in outputs) > len(outputs):
            return cause
    return None


def _starts_with_nonmodal_state(observation: Observation) -> bool:
    """Return whether the first row is not the most probable state, which an optimizer would return."""
    if not observation.output.has_spins or observation.probe.n > MAX_ENUMERATED_SPIN_COUNT:
        return False
    pmf = compute_pmf(observation.probe.law)
    return bool(pmf[encode_states(observation.output.values[0, 0])] < _MAX_NONMODAL_RATIO * pmf.max())


def _covers_probable_states(observation: Observation) -> bool:
    if not observation.output.has_spins or observation.probe.n > _MAX_COVERAGE_SPIN_COUNT:
        return True
    visited_codes = np.unique(encode_states(observation.output.values))
    return bool(compute_pmf(observation.probe.law)[visited_codes].sum() > _MIN_COVERED_PROBABILITY)


def _run_test_unless_grouped(rows: SamplerOutput) -> HypothesisTestResult:
    labels = factorize_rows(rows.values)
    is_grouped = np.count_nonzero(np.diff(labels)) < 2 * labels.max()
    return HypothesisTestResult(1.0) if is_grouped else run_serial_dependence_test(rows)

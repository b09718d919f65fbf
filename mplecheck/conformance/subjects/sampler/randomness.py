"""The aggregate checks of seeds, of the order of rows and of the dispersion of counts. None needs the correct law."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import fft

from mplecheck.checks import VerdictEvidence, build_statistical_verdict
from mplecheck.conformance.contracts import report_call_errors
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence, InputCoverage
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause
from mplecheck.conformance.failures.reporting import Diagnosis, build_failure_report
from mplecheck.conformance.inputs.coverage import SEEDS, compute_coverage
from mplecheck.conformance.inputs.fixed_inputs import build_minimal_probe
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import MAX_SEED, draw_seed
from mplecheck.conformance.specs import Aggregate, CheckSpec
from mplecheck.conformance.subjects.sampler.adapter import ADAPTER, SamplerOutput
from mplecheck.conformance.subjects.sampler.contract_specs import build_contract_metadata
from mplecheck.conformance.subjects.sampler.hypothesis_results import (
    HypothesisTestResult,
    combine_bonferroni,
    combine_p_values,
)
from mplecheck.conformance.subjects.sampler.observations import CHAIN_REASON
from mplecheck.conformance.subjects.sampler.serial_tests import (
    CORRELATED_ROWS,
    compute_similarity,
    diagnose_sorting,
    factorize_rows,
    run_drift_test,
    run_serial_dependence_test,
    standardize_rows,
)
from mplecheck.model import Array
from mplecheck.stats.hypothesis_tests import compute_symmetry_p_values, sign_test

type _ProbeGenerator = Callable[[Declaration, np.random.Generator], list[Probe]]
type _OutputEvaluator = Callable[[Sequence[Probe], Sequence[SamplerOutput], float], Iterable[CheckEvidence]]

NONDETERMINISTIC = Cause("seed.not-honoured", "the seed is not honoured; if it cannot be, declare seeded=False")
CONSTANT_SEED = Cause("seed.constant", "the seed is ignored, and a constant one is used")
HIGH_TEMPERATURE_STRENGTH = 0.1

_ZERO_AS_UNSEEDED = Cause("seed.zero-as-none", "seed 0 is taken for no seed")
_ZERO_AS_ONE = Cause("seed.zero-as-one", "seed 0 is replaced by 1")
_TRUNCATED_SEED = Cause("seed.truncated", "bits of the seed are lost")
_RELATED_STREAMS = Cause("seed.related-streams", "neighbouring seeds give related streams")
_SEED_PER_ROW = Cause("seed.per-row", f"{_RELATED_STREAMS.message}: row r is seeded with seed + r")
_UNDERDISPERSED = Cause("rows.underdispersed", "its counts are too even, as with stratified or systematic draws")

_SPIN_COUNT = 5
_SEED_ROW_COUNT = 200
_FLIPPED_SEED_BITS = (0, 7, 8, 15, 16, 24, 30)
_LEADING_DIGIT_VALUE = 10**9
_SEED_TRIPLE_COUNT, _STREAM_ROW_COUNT = 48, 40
_LONG_CALL_ROW_COUNT, _SHORT_CALL_COUNT, _SHORT_CALL_ROW_COUNT = 2000, 200, 4
_CALL_PAIR_COUNT, _DISPERSION_ROW_COUNT = 56, 400
_CORRELATION_P_VALUE = 1e-4


def _has_varying_rows(output: SamplerOutput) -> bool:
    """Return whether `output` has more than two distinct rows. Otherwise equal outputs say nothing about the seed."""
    return bool(factorize_rows(output.values).max() > 1)


def _generate_seed_probes(declaration: Declaration, rng: np.random.Generator) -> list[Probe]:
    """Return three seeds twice each, then the first with one bit or its leading decimal digit changed, and then 1."""
    probe, seed = build_minimal_probe(declaration, _SPIN_COUNT, HIGH_TEMPERATURE_STRENGTH), draw_seed(rng)
    decimal_variant = seed + _LEADING_DIGIT_VALUE if seed < _LEADING_DIGIT_VALUE else seed - _LEADING_DIGIT_VALUE
    seeds = [*[seed, 0, MAX_SEED] * 2, *(seed ^ (1 << bit) for bit in _FLIPPED_SEED_BITS), decimal_variant, 1]
    return [probe.replace(row_count=_SEED_ROW_COUNT, seed=seed) for seed in seeds]


def _evaluate_seeds(probes: Sequence[Probe], outputs: Sequence[SamplerOutput], _: float) -> Iterator[CheckEvidence]:
    outputs_by_seed: dict[int, list[bytes]] = {}
    for probe, output in zip(probes, outputs):
        outputs_by_seed.setdefault(probe.seed, []).append(output.values.tobytes())
    nondeterministic_seeds = [seed for seed, repeats in outputs_by_seed.items() if len(set(repeats)) > 1]
    first_outputs = [repeats[0] for repeats in outputs_by_seed.values()]
    colliding_seeds = [seed for seed, output in zip(outputs_by_seed, first_outputs) if first_outputs.count(output) > 1]
    yield InputCoverage({SEEDS: ["0", "the largest", "one bit apart"]})
    if nondeterministic_seeds:
        seed = nondeterministic_seeds[0]
        diagnosis = Diagnosis(_ZERO_AS_UNSEEDED if nondeterministic_seeds == [0] else NONDETERMINISTIC)
        summary = f"The seed {seed} gave two different outputs."
        yield from build_failure_report(probes[0].replace(seed=seed), summary, diagnosis)
    elif colliding_seeds:
        cause = CONSTANT_SEED if len(colliding_seeds) == len(outputs_by_seed) else _TRUNCATED_SEED
        cause = _ZERO_AS_ONE if colliding_seeds == [0, 1] else cause
        summary = f"The seeds {colliding_seeds[0]} and {colliding_seeds[1]} gave the same {_SEED_ROW_COUNT} rows."
        yield from build_failure_report(probes[0], summary, Diagnosis(cause if _has_varying_rows(outputs[0]) else None))
    else:
        summary = f"The same seed gave the same rows, and {len(outputs_by_seed)} seeds all gave different ones."
        yield VerdictEvidence("holds", summary)


def _generate_stream_probes(declaration: Declaration, rng: np.random.Generator) -> list[Probe]:
    """Return triples of an even seed, its successor, and a random seed."""
    probe = build_minimal_probe(declaration, _SPIN_COUNT, HIGH_TEMPERATURE_STRENGTH)
    even_seeds = [draw_seed(rng) & ~1 for _ in range(_SEED_TRIPLE_COUNT)]
    seeds = [seed for even_seed in even_seeds for seed in (even_seed, even_seed + 1, draw_seed(rng))]
    return [probe.replace(row_count=_STREAM_ROW_COUNT, seed=seed) for seed in seeds]


def _compute_max_cross_correlation(first: Array, second: Array) -> float:
    spectra = [fft.rfft(values.ravel(), 2 * values.size) for values in (first, second)]
    return float(np.abs(fft.irfft(spectra[0] * spectra[1].conj())).max())


def _evaluate_streams(
    probes: Sequence[Probe], outputs: Sequence[SamplerOutput], alpha: float
) -> Iterator[CheckEvidence]:
    values = list(map(standardize_rows, outputs))
    differences = np.array(
        [
            _compute_max_cross_correlation(stream, successor) - _compute_max_cross_correlation(stream, control)
            for stream, successor, control in zip(values[0::3], values[1::3], values[2::3])
        ]
    )
    p_value = sign_test(differences.round(6))
    yield InputCoverage({SEEDS: ["neighbouring"]})
    yield {"sample size": _SEED_TRIPLE_COUNT, "p-value": p_value}
    if len({output.values.tobytes() for output in outputs}) == 1 and _has_varying_rows(outputs[0]):
        summary = f"All {len(outputs)} calls gave the same rows."
        yield from build_failure_report(probes[0], summary, Diagnosis(CONSTANT_SEED))
    elif p_value < alpha:
        summary = f"For {np.count_nonzero(differences > 0)} of {_SEED_TRIPLE_COUNT} seeds, the rows correlate more "
        summary += f"with those of the next seed than with those of a random one (p < {p_value:.1g})."
        cause = _SEED_PER_ROW if np.array_equal(outputs[0].values[1:], outputs[1].values[:-1]) else _RELATED_STREAMS
        yield from build_failure_report(probes[0], summary, Diagnosis(cause), evidence="statistical")
    else:
        summary = f"The rows of {_SEED_TRIPLE_COUNT} seeds correlate no more with those of the next seed than of a "
        summary += "random one. Streams that mostly overlap, at any shift, were detectable."
        yield build_statistical_verdict("holds", summary)


def _report_dependence(
    probe: Probe, output: SamplerOutput, result: HypothesisTestResult, cause: Cause | None
) -> Sequence[CheckEvidence]:
    diagnosis = Diagnosis(diagnose_sorting(output, probe) or cause)
    return build_failure_report(probe, f"With {probe}, {result}.", diagnosis, evidence="statistical")


def _generate_order_probes(declaration: Declaration, rng: np.random.Generator) -> list[Probe]:
    probe = build_minimal_probe(declaration, _SPIN_COUNT, 0.3, 0.1)
    row_counts = [_LONG_CALL_ROW_COUNT, *[_SHORT_CALL_ROW_COUNT] * _SHORT_CALL_COUNT]
    return [probe.replace(row_count=row_count, seed=draw_seed(rng)) for row_count in row_counts]


def _evaluate_order(probes: Sequence[Probe], outputs: Sequence[SamplerOutput], alpha: float) -> Iterator[CheckEvidence]:
    probe, long_output = probes[0], outputs[0]
    short_outputs = long_output.replace_values(np.array([output.values for output in outputs[1:]]))
    statistics = short_outputs.compute_statistics(probe)
    end_differences = np.hstack([statistics[:, 0] - statistics[:, 1], statistics[:, -1] - statistics[:, -2]])
    calls, control_calls = np.split(standardize_rows(short_outputs), 2)
    within_call, between_calls = (compute_similarity(calls[:, :2], rows[:, 2:]) for rows in (calls, control_calls))
    end_p_values = compute_symmetry_p_values(end_differences)
    similarity_p_values = compute_symmetry_p_values((within_call - between_calls).sum(axis=1))
    result = combine_bonferroni(
        [
            run_drift_test(long_output, probe),
            combine_p_values(end_p_values, lambda _: "the first or the last row of a call differs from the others"),
            combine_p_values(similarity_p_values, lambda _: "the rows of a call depend on each other"),
        ]
    )
    yield {"sample size": sum(probe.row_count for probe in probes), "p-value": result.p_value}
    if result.p_value < alpha:
        is_correlated = run_serial_dependence_test(long_output).p_value < alpha
        yield from _report_dependence(probe, long_output, result, CORRELATED_ROWS if is_correlated else None)
    else:
        summary = f"The halves of a call of {_LONG_CALL_ROW_COUNT:,} rows agree, as do the row indices in "
        summary += f"{_SHORT_CALL_COUNT} short calls. Sorting by energy or by any spin was detectable."
        yield build_statistical_verdict("holds", summary)


def _generate_dispersion_probes(declaration: Declaration, rng: np.random.Generator) -> list[Probe]:
    probe = build_minimal_probe(declaration, _SPIN_COUNT - 1, HIGH_TEMPERATURE_STRENGTH)
    return [probe.replace(row_count=_DISPERSION_ROW_COUNT, seed=draw_seed(rng)) for _ in range(2 * _CALL_PAIR_COUNT)]


def _evaluate_dispersion(
    probes: Sequence[Probe], outputs: Sequence[SamplerOutput], alpha: float
) -> Iterator[CheckEvidence]:
    """Test that the counts of two calls differ as much as they do after the calls exchange half of their rows."""
    differences = []
    for first, second in zip(outputs[0::2], outputs[1::2]):
        labels = factorize_rows(np.concatenate([first.values, second.values]))
        counts = np.array([np.bincount(half, minlength=labels.max() + 1) for half in np.split(labels, 4)])
        differences.append(np.square(counts.T @ [1, 1, -1, -1]).sum() - np.square(counts.T @ [1, -1, 1, -1]).sum())
    p_value = sign_test(np.array(differences))
    yield {"sample size": _CALL_PAIR_COUNT, "p-value": p_value}
    if p_value >= alpha:
        summary = f"In {_CALL_PAIR_COUNT} pairs of calls, the counts of each row vary as for independent draws."
        yield build_statistical_verdict("holds", f"{summary} Stratified draws were detectable.")
        return
    is_underdispersed = np.median(differences) < 0
    message = f"the counts of each row vary too {'little' if is_underdispersed else 'much'} between calls"
    cause = _UNDERDISPERSED if is_underdispersed else None
    if run_serial_dependence_test(outputs[0]).p_value < _CORRELATION_P_VALUE:
        cause = CORRELATED_ROWS
    yield from _report_dependence(probes[0], outputs[0], HypothesisTestResult.from_message(p_value, message), cause)


def _run_batch(
    generate_probes: _ProbeGenerator, evaluate_outputs: _OutputEvaluator, context: CallContext
) -> Iterator[CheckEvidence]:
    probes = generate_probes(context.declaration, context.rng)
    results = list(context.call_probes(ADAPTER, probes))
    outputs = [result for result in results if isinstance(result, SamplerOutput)]
    yield InputCoverage(compute_coverage(probes[:2]))
    if len(outputs) < len(probes):
        yield from report_call_errors(context, ADAPTER, dict(zip(probes, results)))
    else:
        yield from evaluate_outputs(probes, outputs, context.settings.alpha)


def build_randomness_specs(declaration: Declaration) -> Iterator[CheckSpec]:
    def build_spec(
        texts: tuple[str, str, str], generate: _ProbeGenerator, evaluate: _OutputEvaluator, skip_reason: str | None
    ) -> CheckSpec:
        probes = generate(declaration, np.random.default_rng(0))
        cost = CostEstimate(len(probes), sum(probe.row_count * probe.n for probe in probes))
        body = Aggregate([partial(_run_batch, generate, evaluate)])
        return CheckSpec(build_contract_metadata(*texts), body, cost, evaluate is not _evaluate_seeds, skip_reason)

    unseeded_reason = None if declaration.seeded else "it is declared to take no seed"
    chain_reason = CHAIN_REASON if declaration.chain else None
    texts = "seed", "Its seed", "The seed, and nothing else, decides the output."
    yield build_spec(texts, _generate_seed_probes, _evaluate_seeds, unseeded_reason)
    texts = "streams", "Neighbouring seeds", "Neighbouring seeds give unrelated rows."
    yield build_spec(texts, _generate_stream_probes, _evaluate_streams, None)
    texts = "order", "The order of its rows", "A row's place says nothing about it."
    yield build_spec(texts, _generate_order_probes, _evaluate_order, chain_reason)
    statement = "How often each row comes up varies between calls as it does for independent rows."
    texts = "counts", "The scatter of its counts", statement
    yield build_spec(texts, _generate_dispersion_probes, _evaluate_dispersion, chain_reason)

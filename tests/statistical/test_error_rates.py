"""False alarms over many seeds, and the coverage of intervals. Each test prints the figures of docs/method.md."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

import mplecheck as mc
from mplecheck import families
from mplecheck.api.implementations import build_function_job
from mplecheck.checks import Settings
from mplecheck.conformance.inputs.fixed_inputs import GLASS_MODEL
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.sampler.adapter import SamplerOutput
from mplecheck.conformance.subjects.sampler.conditional_tests import Residuals
from mplecheck.runner.backends import run_in_process
from mplecheck.runner.execute import execute_checks
from mplecheck.stats.hypothesis_tests import compute_student_multiplier, compute_student_p_values

from support import correct_samplers, estimators
from support.helpers import ROOT

pytestmark = pytest.mark.slow
SEEDS = range(1000, 1200)


class FivePercentSettings(Settings):
    alpha = 0.05


@pytest.mark.parametrize("name", correct_samplers.SAMPLERS)
def test_correct_sampler_passes_and_p_values_are_conservative(name):
    p_values = []
    for seed in SEEDS[:50]:
        report = mc.check_sampler(correct_samplers.SAMPLERS[name], profile="quick", seed=seed)
        assert report.passed, (seed, report.surprises)
        p_values += [r.figures["p-value"] for r in report.results if r.expected and "p-value" in r.figures]
    rejection_count = np.count_nonzero(np.array(p_values) < 0.05)
    print(f"{name}: {rejection_count} of {len(p_values)} p-values are below 0.05")
    assert binomtest(rejection_count, len(p_values), 0.05, alternative="greater").pvalue > 1e-6


def simulate_chain_means(probe, chain_length, rng):
    """Return the centred mean energy and sums of residuals of 20,000 chains."""
    chains = [
        correct_samplers.run_chain(probe.model.couplings, probe.beta, probe.h, 100 + chain_length, rng)
        for _ in range(20_000)
    ]
    spins = np.array(chains)[:, 100:]
    residuals = Residuals.from_spins(probe.law, spins)
    columns = [
        SamplerOutput(spins).compute_statistics(probe)[..., 0].mean(axis=1),
        residuals.values[..., 0].sum(axis=1),
    ]
    columns += [(residuals.values * contrast.weights).sum(axis=(1, 2)) for contrast in residuals.generate_contrasts()]
    values = np.column_stack(columns)
    return (values - values.mean(axis=0))[:, values.std(axis=0) > 0]


def estimate_t_test_level(values, alpha, rng, resample_count=4000):
    """Return the probability that 200 of `values` give p < `alpha`, by importance sampling of each tail."""
    scaled, probability = values / values.std(), 0.0
    for tilt in np.array([1, -1]) * compute_student_multiplier(200, alpha) / np.sqrt(200):
        weights = np.exp(tilt * scaled)
        resampled = rng.choice(scaled, (200, resample_count), p=weights / weights.sum())
        ratios = np.exp(200 * np.log(weights.mean()) - tilt * resampled.sum(axis=0))
        probability += np.mean(
            ratios * ((compute_student_p_values(resampled) < alpha) & (resampled.sum(axis=0) * tilt > 0))
        )
    return probability


@pytest.mark.parametrize(
    ("probe", "chain_length"),
    [
        (Probe(mc.Model(families.lattice(3, 4, periodic=True)), 0.4), 200),
        (Probe(GLASS_MODEL, 0.5, 0.2), 40),
        (Probe(mc.Model(families.ring(5)), 0.4, 0.9), 40),
    ],
    ids=["critical", "glass", "polarised"],
)
def test_t_test_across_chains_keeps_level_1e_minus_9(probe, chain_length):
    rng = np.random.default_rng(0)
    levels = [estimate_t_test_level(column, 1e-9, rng) for column in simulate_chain_means(probe, chain_length, rng).T]
    print(f"True levels of a test at 1e-9, with no floor on the variance: {np.array(levels)}")
    assert 0 < max(levels) < 1e-9


def test_correct_estimator_passes_and_tests_keep_5_percent_level():
    job, failures, rejections = build_function_job("estimator", estimators.CORRECT["ours"]), [], Counter()
    for seed in SEEDS:
        default_settings, lenient_settings, outputs = Settings(seed=seed), FivePercentSettings(seed=seed), {}
        failures += [
            (seed, r.id)
            for r in execute_checks(job.build_checks(default_settings), default_settings, run_in_process, outputs)
            if r.surprising
        ]
        statistical_checks = [check for check in job.build_checks(lenient_settings) if check.is_statistical]
        # Batch outputs are reused, but a single-batch check computes its verdict in the batch, so it runs again.
        for check in statistical_checks:
            outputs.pop(check.id, None)
        for result in execute_checks(statistical_checks, lenient_settings, run_in_process, outputs):
            assert (result.false_alarm, result.verdict == "error") == (0.05, False)
            rejections[result.id] += result.verdict == "refuted"
    print(f"Failures in {len(SEEDS)} seeds: {failures}. Rejections at level 0.05: {dict(rejections)}")
    assert failures == []
    assert binomtest(max(rejections.values()), len(SEEDS), 0.05, alternative="greater").pvalue > 1e-6


@pytest.mark.parametrize("seed", range(3000, 3020))
def test_quick_profile_passes_on_unused_seeds(seed):
    report = mc.run("quick", seed=seed, workers=1, baseline=ROOT / "reports/baseline.json")
    assert (report.surprises, report.differences) == ([], [])
    assert "inconclusive" not in report.verdicts


def build_truncated_strip(n):
    return mc.Model(families.lattice(3, n // 3) / 4, families.banded_cnf(n, 3, monotone=True))


@pytest.mark.parametrize(
    ("family", "n", "beta", "h", "planted"),
    [
        (lambda n: families.lattice(25, 25), 625, 0.3, 0.1, None),
        (lambda n: families.complete(n) / np.sqrt(n - 1), 500, 0.8, 0.3, "gaussian"),
        (build_truncated_strip, 600, 0.5, 0.1, None),
    ],
    ids=["lattice", "SK", "truncated strip"],
)
def test_nominal_95_percent_intervals_cover_93_to_97(family, n, beta, h, planted):
    [row] = mc.study(family, n, beta, h, replicates=20_000, planted=planted).itertuples()
    print(f"Coverage of β {row.coverage:.4f}, of h {row.coverage_h:.4f}")
    for coverage in (row.coverage, row.coverage_h):
        interval = mc.stats.proportion(round(coverage * 20_000), 1e-6, 20_000)
        assert 0.93 < interval.low < interval.high < 0.97

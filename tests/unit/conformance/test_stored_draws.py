"""The checks of a file of draws."""

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.conformance.inputs.fixed_inputs import GLASS_MODEL, TRUNCATED_GLASS_MODEL

from support.correct_samplers import run_chain
from support.helpers import get_verdicts_by_id

LARGE_MODEL = mc.Model(families.disordered(families.lattice(3, 40), rng=0), families.banded_cnf(120, 3, stride=9))


@pytest.mark.parametrize("model", [TRUNCATED_GLASS_MODEL, LARGE_MODEL])
def test_each_check_detects_its_fault(model):
    def get_verdicts(spins):
        return get_verdicts_by_id(mc.check_samples(model, spins, 0.5, 0.2))

    correct_spins, doubled_beta_spins = (mc.sample(model, beta, 0.2, 3000, rng=0).spins for beta in (0.5, 1.0))
    untruncated_spins = mc.sample(model.replace(clauses=[]), 0.5, 0.2, 3000, rng=0).spins
    assert set(get_verdicts(correct_spins).values()) == {"holds"}
    report = mc.check_samples(model, doubled_beta_spins, 0.5, 0.2)
    [fault] = report.overview.faults
    assert fault.cause_id == "convention.couplings-doubled"
    assert {report[id].cause_id for id in ("sampler.law.exact", "sampler.law.conditionals")} == {fault.cause_id}
    assert report["sampler.law.conditionals"].figures["effective β"] == pytest.approx(1.0, abs=0.1)
    assert get_verdicts(untruncated_spins)["sampler.truncation.satisfied"] == "refuted"
    assert get_verdicts(correct_spins.repeat(3, axis=0))["sampler.contract.independence"] == "refuted"
    assert get_verdicts(correct_spins[:20])["sampler.law.exact"] == "inconclusive"


def test_site_fields_are_checked():
    fields = np.array([0.5, -0.3, 0.0, 0.2, -0.6])
    states, probabilities, _ = reference.law(GLASS_MODEL.dense, [], 0.5, fields)
    spins = np.random.default_rng(0).choice(states, 3000, p=probabilities)
    assert mc.check_samples(GLASS_MODEL, spins, 0.5, fields).passed
    assert mc.check_samples(GLASS_MODEL, spins, 0.5, fields[::-1]).exit_code == 1


@pytest.mark.integration
def test_one_large_draw_refutes_without_exact_sampler():
    model, spins = mc.plant(families.bounded_degree(20_000, 4, rng=0), 0.6, 0.0, rng=0)
    for beta, verdict in ((0.6, "inconclusive"), (0.45, "refuted")):
        assert mc.check_samples(model, spins, beta, select="conditionals").results[0].verdict == verdict


@pytest.mark.integration
def test_thinned_chain_gives_only_approximate_evidence():
    for beta, verdict in ((0.5, "holds"), (1.0, "inconclusive")):
        chain = run_chain(GLASS_MODEL.dense, beta, 0.2, 100_000, 0)
        results = mc.check_samples(GLASS_MODEL, chain, 0.5, 0.2, chain=True, select="law.").results
        assert {(result.verdict, result.evidence) for result in results} == {(verdict, "approximate")}


@pytest.mark.parametrize("seed_count", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_correct_slowly_mixing_chain_is_never_refuted(seed_count):
    torus = mc.Model(families.lattice(4, 4, periodic=True))
    for seed in range(seed_count):
        chain = run_chain(torus.dense, 0.6, 0.0, 2000, seed, initial_spin=1)
        assert "refuted" not in get_verdicts_by_id(mc.check_samples(torus, chain, 0.6, chain=True, seed=seed)).values()

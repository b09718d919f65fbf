"""Full runs at ``standard`` on well-known faults: each is refuted, and only its own cause is reported."""

import pytest

import mplecheck as mc

from support import correct_samplers, estimators, faulty_estimators, faulty_samplers
from support.recorded_verdicts import assert_matches_record

pytestmark = pytest.mark.slow

ENUMERATOR_NAMES = [
    *("negative field", "rounded J", "0.01 added to h", "sorted", "seed + r", "seed 0", "J scaled in place"),
    *("clauses cut", "(1)(-1)", "swaps per spin", "first appearance", "gauge", "QUBO", "overflowing weights"),
    *("free variables", "0.005 added to h", "0.5% too cold"),
]
RESTARTED_CHAIN_NAMES = ["dropped neighbour", "0/1 start", "a conserved parity", "ties in colour order"]
CHAIN_NAMES = ["chain 5% too cold", "chain 1% too cold", "periodic chain"]
SAMPLER_SCOPES = {
    **{name: {"max_n": 12} for name in ENUMERATOR_NAMES},
    **{name: {"max_n": 6, "mcmc": True} for name in RESTARTED_CHAIN_NAMES},
    **{name: {"max_n": 33} for name in CHAIN_NAMES},
    "Wolff stops by count": {"max_n": 25},
}
ESTIMATOR_NAMES = [
    *("not the MPLE, sign", "not the MPLE, doubled", "not the MPLE, shifted", "errors forget √N"),
    *("10,000 observations", "overwrites", "two Newton steps", "node-wise", "counts ignored", "penalty on h"),
]


def assert_refuted_with_cause(report, cause_id, constant):
    assert report.exit_code == 1
    explained_faults = [fault for fault in report.overview.faults if fault.explained]
    expected_ids = set() if cause_id in (None, faulty_samplers.ANY_CAUSE) else {cause_id}
    assert {fault.cause_id for fault in explained_faults} == expected_ids
    assert all(constant in fault.cause for fault in explained_faults)


@pytest.mark.parametrize("name", SAMPLER_SCOPES)
def test_faulty_sampler(name):
    fault = faulty_samplers.SAMPLERS[name]
    report = mc.check_sampler(mc.declare(fault.function, **SAMPLER_SCOPES[name]))
    assert_matches_record(f"full run sampler/{name}", report)
    assert_refuted_with_cause(report, fault.cause_id, fault.constant)


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_faulty_estimator(name):
    fault = faulty_estimators.FAULTS[name]
    report = mc.check_estimator(fault.function)
    assert_matches_record(f"full run estimator/{name}", report)
    assert_refuted_with_cause(report, fault.cause_id, fault.constant)


@pytest.mark.parametrize("seed", range(3))
def test_rejection_sampler_gets_no_formula_with_negligible_probability(seed):
    assert mc.check_sampler(correct_samplers.sample_by_rejection, seed=seed).passed


def test_chain_with_one_row_per_update_passes():
    assert mc.check_sampler(correct_samplers.sample_each_update).passed


def test_estimator_for_unit_couplings_passes():
    estimator = estimators.build_restricted_estimator("unweighted", lambda J: set(J.ravel()) <= {0, 1})
    assert mc.check_estimator(estimator).passed

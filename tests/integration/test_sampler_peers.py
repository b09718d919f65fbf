"""Third-party libraries, as oracles for the exact engines and as samplers under test."""

import importlib
import shlex

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chisquare

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.usercode.remote import RemoteFunction

from support.helpers import EXAMPLES, PEER_PYTHON, invoke_cli

pytestmark = pytest.mark.integration


def test_karate_club_fit_matches_statsmodels():
    from statsmodels.discrete.discrete_model import Logit

    club = nx.karate_club_graph()
    spins = np.array([1 if side == "Mr. Hi" else -1 for _, side in club.nodes(data="club")])
    design = 2 * np.column_stack([nx.to_numpy_array(club) @ spins, np.ones(34)])
    fit = mc.fit(mc.Model(club), spins)
    assert (fit.beta, fit.h) == pytest.approx(Logit((spins + 1) / 2, design).fit(disp=0, tol=1e-12).params, abs=1e-7)


@pytest.mark.parametrize("shape", [(10, 100), (4, 500)])
@pytest.mark.parametrize("beta", [0.4, -6.0])
def test_strip_log_z_and_marginals_match_dwave(shape, beta, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from dwave_sampler import TreeDecompositionSampler, quadratic_model

    model = mc.Model(families.shuffled(families.disordered(families.lattice(*shape), rng=0), rng=0))
    expected = TreeDecompositionSampler().sample(quadratic_model(model.dense, beta, 0.2), beta=1, marginals=True).info
    law = mc.gibbs(model, beta, 0.2)
    assert law.log_z == pytest.approx(expected["log_partition_function"], rel=1e-10)
    assert (1 + law.magnetization) / 2 == pytest.approx(
        [expected["variable_marginals"][i] for i in range(model.n)], abs=1e-8
    )


TORUS = families.lattice(3, 3, periodic=True).toarray()
RING = families.ring(4).toarray()
FIELDS = np.array([0.5, -0.3, 0.0, 0.2])


ISOLATED_EXAMPLES = ("openjij_sampler", "peapods_sampler", "sat_samplers")


@pytest.fixture
def load_example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)

    def load_sampler(target):
        module, name = target.split(":")
        if module not in ISOLATED_EXAMPLES:
            return getattr(importlib.import_module(module), name)
        function = RemoteFunction(PEER_PYTHON, f"{EXAMPLES}/{module}.py:{name}")
        return mc.declare(function, **function.start()["options"])

    return load_sampler


def check_example(sampler, **options):
    if isinstance(remote := sampler.function, RemoteFunction):
        return mc.check_sampler(remote.target, python=remote.python, workers=1, **options)
    return mc.check_sampler(sampler, **options)


def compute_pearson_p_value(sampler, J, beta, h, clauses=None, thinning_interval=1):
    """Return the p-value of Pearson's test against enumeration, independently of the conformance package."""
    keywords = {} if clauses is None else {"clauses": clauses}
    output = sampler(J, beta, h, 3000 * thinning_interval, 1, **keywords)
    field = beta * h if sampler.declaration.field_inside_beta else h
    states, probabilities, _ = reference.law(J, clauses or [], beta, field)
    if isinstance(output, dict):
        output = np.column_stack([output["energy"], output["magnetization"]]).round()
        states = np.column_stack([-np.vecdot(states @ J, states) / 2, states.sum(axis=1)])
    rows = np.asarray(output)[thinning_interval - 1 :: thinning_interval]
    unique_states, labels = np.unique(states, axis=0, return_inverse=True)
    expected = len(rows) * np.bincount(labels, probabilities)
    observed = (rows[:, None] == unique_states).all(axis=2).sum(axis=0)
    cells = np.where(expected < 5, expected.argmin(), np.arange(len(unique_states)))
    expected, observed = np.bincount(cells, expected), np.bincount(cells, observed)
    return chisquare(observed[expected > 0], expected[expected > 0]).pvalue


FAULTY_EXAMPLES = {
    "dwave_sampler:metropolis": ("law.ring-4", {"cause_id": "chain.metropolis-ties"}, (RING, 0.5, 0.0)),
    "dwave_sampler:tree": (
        "law.isolated-spin",
        {"cause_id": "constant-spin.zero-local-field"},
        (np.pad(RING, (0, 1)), 0.5, 0.0),
    ),
    "openjij_sampler:metropolis": ("law.ring-3", {}, (RING, 0.5, 0.0)),
    "sat_samplers:cmsgen": (
        "truncation.one-clause",
        {"predicate_id": "formula.present"},
        (np.zeros((2, 2)), 0.0, 0.0, [[1, 2]]),
    ),
}
# Some samplers take no seed, so Pearson's test also needs a negligible significance level.
CORRECT_EXAMPLES = {
    "dwave_sampler:gibbs": (RING, 0.5, 0.0),
    "dwave_sampler:random_order": (RING, 0.5, 0.0),
    "dwave_sampler:with_site_fields": (RING, 0.5, FIELDS),
    "ising_rs_sampler:metropolis": (TORUS, 0.2, 0.5, None, 200),
    "ising_rs_sampler:wolff": (TORUS, 0.1, 0.0, None, 60),
    "peapods_sampler:clusters": (TORUS, 0.2, 0.0, None, 8),
    "sat_samplers:unigen": (np.zeros((4, 4)), 0.0, 0.0, [[1, 2], [-2, 3]]),
}


@pytest.mark.parametrize("target", FAULTY_EXAMPLES)
def test_faulty_example_is_refuted(load_example, target):
    check_name, expected, arguments = FAULTY_EXAMPLES[target]
    [result] = check_example(load_example(target), profile="quick", select=check_name).results
    assert result.verdict == "refuted"
    if "cause_id" in expected:
        assert result.cause_id == expected["cause_id"]
    if "predicate_id" in expected:
        assert expected["predicate_id"] in result.witness["predicate_ids"]
    assert compute_pearson_p_value(load_example(target), *arguments) < 1e-12


def test_separate_peapods_simulations_are_identical(load_example):
    sampler = load_example("peapods_sampler:afresh")
    assert check_example(sampler, select="streams").results[0].cause_id == "seed.constant"
    assert sampler(TORUS, 0.1, 0.0, 50, 1) == sampler(TORUS, 0.1, 0.0, 50, 2)


@pytest.mark.parametrize("target", CORRECT_EXAMPLES)
def test_correct_example_passes(load_example, target):
    report = check_example(load_example(target), profile="quick")
    assert report.passed, report.surprises
    assert report.counts["run"] >= 7
    assert compute_pearson_p_value(load_example(target), *CORRECT_EXAMPLES[target]) > 1e-6


def test_r_program_passes(tmp_path):
    command = shlex.join(["Rscript", str(EXAMPLES / "heat_bath_sampler.R")])
    invocation = invoke_cli("check", "sampler", "--command", command, "--mcmc", "--profile", "quick", "--out", tmp_path)
    assert invocation.exit_code == 0, invocation.output

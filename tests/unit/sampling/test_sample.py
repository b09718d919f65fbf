"""`mc.sample`: the exact samplers, method selection and input validation."""

import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families, reference, stats
from mplecheck.model import build_symmetric_matrix
from mplecheck.sampling import build_exact_sampler, default_sampler
from mplecheck.sampling.exact import perfect

from support.small_laws import SIGNIFICANCE_LEVEL, build_equality_clauses, compute_fit_p_value, generate_law


def build_ring_model(n):
    return mc.Model(families.ring(n))


SPIN_GLASS = mc.Model(
    build_symmetric_matrix(5, *np.triu_indices(5, 1), np.array([1, -0.5, 0, 0.8, 0.7, -1, 0, 0.6, -0.3, 0.9]))
)
PROBES = {
    "spin_glass": (SPIN_GLASS, 0.5, 0.2),
    "per_spin_fields": (SPIN_GLASS, 0.5, [0.9, -0.4, 0, 0.2, -1]),
    "ring_3": (build_ring_model(3), 0.5, 0.0),
    "ring_8": (build_ring_model(8), 0.4, 0.0),
    "zero_beta": (build_ring_model(4), 0.0, [0.0, 0.5, -0.5, 1]),
    "single_spin": (mc.Model([[0]]), 0.5, 0.3),
    "isolated_spin": (mc.Model(np.pad(build_ring_model(2).dense, (0, 1))), 0.5, 0.0),
    "truncated": (SPIN_GLASS.replace(clauses=[[1, 2], [-2, 3], [4, 5]]), 0.5, 0.2),
    "antiferromagnet": (build_ring_model(5), -0.6, 0.3),
    "strong_field": (build_ring_model(3), 0.5, -800.0),
    "two_enumeration_blocks": (mc.Model(families.sk(12, rng=0), [[1, -12], [2, 3, 12]]), 0.4, 0.3),
}
EXACT_METHODS = ["auto", "enumeration", "elimination", "coupling-from-the-past"]
MCMC_METHODS = ["heat-bath", "swendsen-wang", "well-hopping", "tempering"]


@pytest.mark.parametrize("method", EXACT_METHODS + MCMC_METHODS)
@pytest.mark.parametrize("probe_id", PROBES)
def test_sample_matches_reference_distribution(probe_id, method):
    model, beta, h = PROBES[probe_id]
    size = 50_000 if method in EXACT_METHODS else 5000
    draws = mc.sample(model, beta, h, size, method=method, sweeps=100 if method == "heat-bath" else None, rng=0)
    assert draws.exact == (method in EXACT_METHODS)
    assert compute_fit_p_value(draws.spins, model.law(beta, h)) > SIGNIFICANCE_LEVEL


def test_sample_accepts_named_parameters_for_terms_and_covariates():
    water = np.array([0.5, -1, 0, 2, 1])
    model = mc.Model({"near": families.ring(5), "far": SPIN_GLASS.couplings}, covariates={"water": water})
    draws = mc.sample(model, {"near": 0.3, "far": -0.4, "h": 0.1, "water": 0.5}, size=20_000, rng=0)
    expected_law = mc.Model(0.3 * families.ring(5) - 0.4 * SPIN_GLASS.couplings).law(1.0, 0.1 + 0.5 * water)
    assert compute_fit_p_value(draws.spins, expected_law) > SIGNIFICANCE_LEVEL


class ReseedingMutant(perfect.CouplingFromThePast):
    def prepend_epoch(self, epochs, rng):
        return [epoch._replace(seed=int(rng.integers(2**63))) for epoch in super().prepend_epoch(epochs, rng)]


class ForwardExtensionMutant(perfect.CouplingFromThePast):
    def prepend_epoch(self, epochs, rng):
        new_epoch, *existing_epochs = super().prepend_epoch(epochs, rng)
        return [*existing_epochs, new_epoch]


def compute_single_draw_p_value(sampler_class):
    """Draw one chain per call from one initial sweep, so that `prepend_epoch` determines most draws."""
    law = mc.Model([[0, 1], [1, 0]]).law(1.0, [-0.8, 0.8])
    sampler, rng = sampler_class(law, initial_sweep_count=1), np.random.default_rng(0)
    return compute_fit_p_value(np.concatenate([sampler.draw(1, rng) for _ in range(6000)]), law)


def test_cftp_is_exact_with_one_initial_sweep():
    assert compute_single_draw_p_value(perfect.CouplingFromThePast) > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("mutant", [ReseedingMutant, ForwardExtensionMutant])
def test_cftp_mutants_fail_goodness_of_fit(mutant):
    assert compute_single_draw_p_value(mutant) < SIGNIFICANCE_LEVEL**2


def test_discarding_uncoalesced_runs_biases_draws():
    law = SPIN_GLASS.law(0.5, 0.2)
    bounds = perfect.build_initial_bounds(law.n, 200_000)
    perfect.advance_bounds(law, bounds, 2, np.random.default_rng(0))
    assert compute_fit_p_value(bounds[0].T[(bounds[0] == bounds[1]).all(axis=0)], law) < SIGNIFICANCE_LEVEL


def test_cftp_rejects_low_temperature_model():
    with pytest.raises(mc.InputError, match="too slow"):
        mc.sample(mc.Model(families.complete(8)), 0.5, 0.2, method="coupling-from-the-past", rng=0)


def test_equality_chain_solutions_have_correct_weights():
    draws = mc.sample(mc.Model(families.empty(40), build_equality_clauses(1, 40)), 0.5, 0.02, size=20_000, rng=0)
    assert draws.exact
    assert (draws.spins == draws.spins[:, :1]).all()
    interval = stats.proportion(draws.spins[:, 0] > 0, SIGNIFICANCE_LEVEL)
    assert interval.low < 1 / (1 + np.exp(-2 * 40 * 0.02)) < interval.high


@pytest.mark.parametrize(
    ("model", "beta", "method"),
    [
        (mc.Model(families.sk(16, rng=0)), 1.0, "enumeration"),
        (mc.Model(families.lattice(3, 300)), 3.0, "elimination"),
        (mc.Model(families.lattice(40, 40)), 0.3, "coupling-from-the-past"),
        (mc.Model(families.ring(400), families.k_cnf(400, 40, 2, rng=0)), 0.3, "elimination with rejection"),
        (
            mc.Model(families.lattice(40, 40), families.k_cnf(1600, 12, 1, rng=0)),
            0.2,
            "coupling-from-the-past with rejection",
        ),
        (mc.Model(families.sk(60, rng=0), families.banded_cnf(60, 2, monotone=True)), 0.0, "elimination"),
        (mc.Model(families.sk(60, rng=0)), 0.5, "heat-bath"),
    ],
)
def test_auto_selects_and_reports_exact_method_when_tractable(model, beta, method):
    draws = mc.sample(model, beta, 0.1, size=5, rng=0)
    assert (draws.method, draws.exact, draws.mixed) == (method, method != "heat-bath", True)
    assert draws.spins.shape == (5, model.n)
    assert reference.satisfies(model.clauses, draws.spins).all()
    assert np.array_equal(draws.spins, mc.sample(model, beta, 0.1, size=5, rng=0).spins)
    assert f"5 × {model.n:,} spins by {method}" in repr(draws)


def test_default_sampler_uses_mcmc_only_above_max_exact_cost():
    law = mc.Model(families.lattice(40, 40)).law(0.4)
    small_sampler, large_sampler = (default_sampler(law, rng=0, size=size) for size in (1000, 10**6))
    assert (small_sampler.exact, large_sampler.exact, large_sampler.mixing.mixed) == (True, False, True)
    assert large_sampler.cost < small_sampler.cost / 10


def test_budget_limits_exact_engines():
    law = mc.Model(families.sk(27, rng=0)).law(1.5)
    assert build_exact_sampler(law, rng=0).method == "enumeration"
    assert build_exact_sampler(law, rng=0, budget=1e6) is None


@pytest.mark.parametrize("law", [generate_law(1), mc.Model(families.sk(50, rng=0)).law(1.5, 0.2)])
def test_sampler_is_unchanged_by_drawing_and_pickling(law):
    sampler = default_sampler(law, rng=0)
    first_draws = sampler.draw(40, np.random.default_rng(1))
    assert not np.array_equal(first_draws, sampler.draw(40, np.random.default_rng(2)))
    assert np.array_equal(first_draws, sampler.draw(40, np.random.default_rng(1)))
    assert np.array_equal(first_draws, pickle.loads(pickle.dumps(sampler)).draw(40, np.random.default_rng(1)))


def test_products_of_draws_do_not_overflow():
    spins = mc.sample(build_ring_model(300), 0.1, size=300, rng=0).spins
    assert (spins @ spins.T).max() == 300


@pytest.mark.parametrize("method", ["auto", *MCMC_METHODS])
def test_sample_rejects_unsatisfiable_formula_above_enumeration_limit(method):
    with pytest.raises(mc.InputError, match="unsatisfiable"):
        mc.sample(mc.Model(families.sk(50, rng=0), [[1, 2], [-1], [-2]]), 0.5, method=method, rng=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 10**12}, "too large"),
        ({"size": 10**12, "method": "heat-bath"}, "too large"),
        ({"size": 0}, "size must be a positive integer"),
        ({"sweeps": 0}, "sweeps must be a positive integer"),
        ({"budget": -1}, "budget must be positive"),
        ({"method": "wolff"}, "one of auto, .*tempering"),
        ({"h": [0.1, 0.2]}, "h "),
        ({"beta": 1e15}, "rounding"),
        ({"beta": 1e35, "method": "heat-bath"}, "too large for Markov chains"),
    ],
)
def test_sample_error_names_invalid_argument(options, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(build_ring_model(12), **{"beta": 0.5, **options})


def test_sample_rejects_matrix_as_model():
    with pytest.raises(mc.InputError, match="Model"):
        mc.sample(families.ring(5), 0.5)


PIGEONHOLE_SCRIPT = """
import itertools, os, signal, sys
import mplecheck as mc
from pysat.solvers import Solver

hole_count = 13
to_variable = lambda pigeon, hole: 1 + pigeon * hole_count + hole
clauses = [[to_variable(pigeon, hole) for hole in range(hole_count)] for pigeon in range(hole_count + 1)]
for first, second in itertools.combinations(range(hole_count + 1), 2):
    clauses += [[-to_variable(first, hole), -to_variable(second, hole)] for hole in range(hole_count)]
solve = Solver.solve_limited

def log_and_solve(*arguments, **options):
    print("solving", flush=True)
    return solve(*arguments, **options)

signal.signal(signal.SIGINT, signal.default_int_handler)
Solver.solve_limited = log_and_solve
try:
    mc.sample(mc.Model(mc.families.ring(hole_count * (hole_count + 1)), clauses), 0.1, method="heat-bath")
except KeyboardInterrupt:
    sys.exit(1 if signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, []) else 130)
"""


def test_sigint_during_sat_search_raises_keyboard_interrupt():
    with subprocess.Popen([sys.executable, "-c", PIGEONHOLE_SCRIPT], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "solving\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.1)  # So that the signal arrives inside the solver.
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130

"""Default draws beyond the exact engines are independent and have the correct law, or `NotMixed` is raised."""

import itertools
import math

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from scipy.stats import t as student

import mplecheck as mc
from mplecheck import families, stats
from mplecheck.exact.closed_forms import compute_torus_log_z
from mplecheck.sampling import NotMixed, build_chain_sampler, default_sampler, draw_random_solutions
from mplecheck.sampling.mcmc import driver, initialization, sat_solver
from mplecheck.sampling.mcmc.mode_search import Modes, search_modes
from mplecheck.sampling.protocols import InitialStates

from support import block_models
from support.small_laws import SIGNIFICANCE_LEVEL, build_equality_clauses, compute_fit_p_value, compute_state_codes

TORUS = mc.Model(families.lattice(64, 64, periodic=True))
BIPARTITE = block_models.BlockModel(np.array([100, 110]), np.array([[0, -0.025], [-0.025, 0]]), np.array([1.2, 1.2]))


def compute_t_test_p_value(values, mean):
    statistic = (np.mean(values) - mean) / np.std(values, ddof=1) * math.sqrt(len(values))
    return 2 * student.sf(abs(statistic), len(values) - 1)


def build_bipartite_model():
    is_left = np.arange(210) < 100
    return mc.Model(np.not_equal.outer(is_left, is_left).astype(float))


@pytest.mark.integration
def test_critical_torus_draws_match_kaufman_energy_and_are_independent():
    beta, step = math.log(1 + math.sqrt(2)) / 2, 1e-5
    expected_energy = (compute_torus_log_z(64, 64, beta + step) - compute_torus_log_z(64, 64, beta - step)) / (2 * step)
    spins = mc.sample(TORUS, beta, size=3000, rng=0).spins
    energies = np.vecdot(spins, spins @ TORUS.couplings) / 2
    assert (
        compute_t_test_p_value(energies, expected_energy)
        > SIGNIFICANCE_LEVEL
        > compute_t_test_p_value(energies, 1.005 * expected_energy)
    )
    assert block_models.compute_independence_p_value(energies > expected_energy) > SIGNIFICANCE_LEVEL
    assert stats.sign_test(spins.sum(axis=1)) > SIGNIFICANCE_LEVEL


def test_low_temperature_torus_matches_onsager_magnetization():
    means = mc.sample(TORUS, 0.6, size=500, rng=0).spins.mean(axis=1)
    assert compute_t_test_p_value(np.abs(means), (1 - math.sinh(1.2) ** -4) ** (1 / 8)) > SIGNIFICANCE_LEVEL
    assert stats.sign_test(means) > SIGNIFICANCE_LEVEL


def test_mode_search_finds_dominant_mode_of_complete_bipartite_graph():
    spins = mc.sample(build_bipartite_model(), -0.025, 1.2, size=2000, rng=0).spins
    totals = np.column_stack([spins[:, :100].sum(axis=1), spins[:, 100:].sum(axis=1)])
    assert totals.mean(axis=0) / BIPARTITE.sizes == pytest.approx([-0.913, 0.998], abs=0.005)
    assert BIPARTITE.compute_p_value(totals) > SIGNIFICANCE_LEVEL


def test_fixed_length_chains_in_metastable_mode_fail_diagnostics():
    draws = mc.sample(build_bipartite_model(), -0.025, 1.2, size=8, method="heat-bath", rng=0)
    assert draws.spins[:, :100].mean() > 0.9
    assert "disagree" in draws.mixing.doubt
    assert "not shown to mix" in repr(draws)


def test_uniform_initial_states_miss_dominant_mode(monkeypatch):
    monkeypatch.setattr(
        driver,
        "find_overdispersed_states",
        lambda law, state_count, rng, *_: InitialStates(draw_random_solutions(law, state_count, rng)),
    )
    assert mc.sample(build_bipartite_model(), -0.025, 1.2, method="heat-bath", rng=0).mixed


def test_mode_search_finds_mode_outside_leading_eigenspace():
    """The leading eigenvectors are all supported on the cliques, which are unimodal."""
    cliques = [0.3 * families.complete(12)] * 10
    J = sparse.block_diag([-0.025 * build_bipartite_model().couplings, *cliques])
    spins = mc.sample(mc.Model(J), 1.0, np.r_[np.full(210, 1.2), np.full(120, 4.0)], size=300, rng=0).spins
    assert (
        BIPARTITE.compute_p_value(np.column_stack([spins[:, :100].sum(axis=1), spins[:, 100:210].sum(axis=1)]))
        > SIGNIFICANCE_LEVEL
    )


def evaluate_block_models(model_indices, size):
    p_values = []
    for model_index in model_indices:
        block_model = block_models.generate_block_model(model_index)
        try:
            _, totals = block_model.draw_samples(size, np.random.default_rng(model_index))
        except NotMixed:
            continue
        p_values.append(block_model.compute_p_value(totals))
    return len(p_values) / len(model_indices), min(p_values) * len(p_values)


@pytest.mark.integration
def test_multimodal_models_have_correct_mode_weights():
    success_rate, adjusted_p_value = evaluate_block_models(range(16), size=1000)
    assert success_rate == 1
    assert adjusted_p_value > SIGNIFICANCE_LEVEL


@pytest.mark.slow
def test_240_multimodal_models_have_correct_mode_weights():
    success_rate, adjusted_p_value = evaluate_block_models(range(1000, 1240), size=2000)
    print(f"success rate {success_rate:.1%}, Bonferroni-adjusted p-value {adjusted_p_value:.2g}")
    assert success_rate >= 0.9
    assert adjusted_p_value > SIGNIFICANCE_LEVEL


def build_multipartite_model(part_count):
    """Return `part_count` parts of 30 spins. Each choice of half of the parts to be +1 is a mode."""
    part_indices = np.repeat(np.arange(part_count), 30)
    return mc.Model(np.not_equal.outer(part_indices, part_indices).astype(float))


def test_symmetric_modes_have_equal_frequencies():
    draws = mc.sample(build_multipartite_model(8), -0.1, size=2000, rng=0)
    mode_counts = np.unique(compute_state_codes(draws.spins.reshape(2000, 8, 30).sum(axis=2)), return_counts=True)[1]
    assert len(mode_counts) == math.comb(8, 4)
    assert stats.goodness_of_fit(mode_counts, np.full(70, 1 / 70)) > SIGNIFICANCE_LEVEL


def test_mode_jumping_recovers_mode_missing_from_search(monkeypatch):
    def search_with_missing_mode(*arguments):
        search_result = search_modes(*arguments)
        return search_result._replace(
            modes=Modes(*(array[search_result.modes.states.sum(axis=1) > 0] for array in search_result.modes))
        )

    monkeypatch.setattr(initialization, "search_modes", search_with_missing_mode)
    draws = mc.sample(mc.Model(families.curie_weiss(100)), 2.0, size=1000, method="well-hopping", rng=0)
    assert draws.mixed
    assert stats.sign_test(draws.spins.sum(axis=1)) > SIGNIFICANCE_LEVEL


def test_mode_jumping_fails_diagnostics_when_mode_search_is_incomplete():
    mixing = build_chain_sampler(build_multipartite_model(12).law(-0.1), "well-hopping", rng=0).mixing
    assert mixing.doubt == "the mode search did not converge"


def test_block_model_test_rejects_unmixed_and_autocorrelated_draws(monkeypatch):
    block_model, rng = block_models.generate_block_model(5), np.random.default_rng(0)
    assert (
        block_model.compute_p_value(block_model.draw_samples(1000, rng, method="heat-bath", sweeps=50)[1])
        < SIGNIFICANCE_LEVEL
    )
    monkeypatch.setattr(driver, "MAX_CORRELATION", 0.9)
    draws = mc.sample(mc.Model(families.curie_weiss(100)), 1.0, size=3000, method="swendsen-wang", rng=0)
    assert block_models.compute_independence_p_value(np.abs(draws.spins.sum(axis=1)) > 30) < SIGNIFICANCE_LEVEL


def build_parity_clauses(*groups):
    """Return clauses that require an even number of true variables in each of `groups`."""

    def list_odd_signs(group):
        return [signs for signs in itertools.product([1, -1], repeat=len(group)) if np.prod(signs) < 0]

    return [np.multiply(group, signs).tolist() for group in groups for signs in list_odd_signs(group)]


DISCONNECTED_FORMULAS = {
    "two_equality_chains": build_equality_clauses(1, 6) + build_equality_clauses(7, 10),
    "parities": build_parity_clauses([1, 2, 3], [3, 4, 5], [5, 6, 7, 8], [1, 8, 9]),
    "exactly_one": [list(range(1, 11)), *([-a, -b] for a, b in itertools.combinations(range(1, 11), 2))],
    "isolated_solution": [
        *([-10, variable * (-1) ** variable] for variable in range(1, 10)),
        [10, 1],
        [10, -2],
        [10, 3],
    ],
}


@pytest.mark.parametrize("formula_id", DISCONNECTED_FORMULAS)
def test_disconnected_solution_sets_have_correct_weights(formula_id):
    """The formula constrains ten spins. An independent spin glass makes exact methods intractable and adds noise."""
    submodel = mc.Model(families.sk(10, rng=1), DISCONNECTED_FORMULAS[formula_id])
    fields = 0.3 * (-1.0) ** np.arange(1, 11)
    model = mc.Model(sparse.block_diag([submodel.couplings, families.sk(50, rng=0)]), submodel.clauses)
    draws = mc.sample(model, 0.7, np.r_[fields, np.zeros(50)], size=3000, rng=0)
    assert not draws.exact
    assert compute_fit_p_value(draws.spins[:, :10], submodel.law(0.7, fields)) > SIGNIFICANCE_LEVEL
    assert not mc.sample(model, 0.7, method="heat-bath", sweeps=200, rng=0).mixed


def build_isolated_solution_law(selectors, variable_count):
    """Return a law in which the other variables are forced if all `selectors` are true.

    Fields on `selectors` offset the entropy that this solution lacks.
    """
    other_variables = np.setdiff1d(np.arange(1, variable_count + 1), selectors)
    required_literals = np.random.default_rng(0).choice([-1, 1], len(other_variables)) * other_variables
    clauses = [[*(-variable for variable in selectors), literal] for literal in required_literals.tolist()]
    fields, selector_indices = np.zeros(variable_count + 48), np.array(selectors) - 1
    fields[selector_indices] = math.log(len(selectors) * 2.0 ** len(other_variables)) / 2
    return mc.Model(sparse.block_diag([families.empty(variable_count), families.sk(48, rng=0)]), clauses).law(
        0.7, fields
    )


@pytest.mark.parametrize("selectors", [[1], [100], [1, 2], [30, 50, 70, 100]])
def test_heat_bath_fails_diagnostics_with_unreachable_solution(selectors):
    assert not build_chain_sampler(
        build_isolated_solution_law(selectors, 100), "heat-bath", rng=0, budget=1e8
    ).mixing.mixed


def test_isolated_solution_has_probability_one_half():
    spins = default_sampler(build_isolated_solution_law([16, 17], 32), rng=0).draw(500, np.random.default_rng(0))
    assert stats.sign_test(spins[:, 15:17].min(axis=1)) > SIGNIFICANCE_LEVEL


def test_all_kernels_fail_diagnostics_when_sat_solver_hits_limit(monkeypatch):
    law = mc.Model(families.sk(40, rng=0), [[1], [-1, 2]]).law(0.3)
    assert build_chain_sampler(law, "tempering", rng=0).mixing.mixed
    monkeypatch.setattr(
        sat_solver.SolutionFinder,
        "find_flipped_solution",
        lambda *_: sat_solver.FlipResult(None, is_unsatisfiable=False),
    )
    for method in driver.MARKOV_KERNELS:
        assert "2 spins could never flip" in build_chain_sampler(law, method, rng=0).mixing.doubt


def test_user_initial_states_reveal_missed_mode(monkeypatch):
    monkeypatch.setattr(
        initialization, "_build_ordered_states", lambda law, state_count, rng: np.ones((16, law.n), np.int8)
    )
    law, observed_states = build_bipartite_model().law(-0.025, 1.2), np.where(np.arange(210) < 100, 1, -1)[None]
    assert build_chain_sampler(law, "heat-bath", rng=0, budget=1e8).mixing.mixed
    assert not build_chain_sampler(law, "heat-bath", rng=0, budget=1e8, initial_states=observed_states).mixing.mixed


def test_sampler_calls_are_independent():
    n, h = 60, 0.004
    sampler = default_sampler(mc.Model(families.curie_weiss(n)).law(3.0, h), rng=0)
    rng = np.random.default_rng(0)
    is_positive = np.array([sampler.draw(1, rng).sum() > 0 for _ in range(600)])
    interval = stats.proportion(is_positive, SIGNIFICANCE_LEVEL)
    assert interval.low < expit(2 * h * n * 0.995) < interval.high
    assert block_models.compute_independence_p_value(is_positive) > SIGNIFICANCE_LEVEL


def test_point_mass_model_passes_diagnostics():
    draws = mc.sample(mc.Model(families.complete(50)), 2.0, 0.5, size=10, rng=0)
    assert draws.mixed
    assert (draws.spins == 1).all()


def test_sample_raises_not_mixed_when_diagnostics_fail():
    model = mc.Model(families.sk(200, rng=0))
    with pytest.raises(NotMixed, match='method="heat-bath"') as error_info:
        mc.sample(model, 4.0, 0.1, budget=1e8, rng=0)
    assert isinstance(error_info.value, mc.InputError)
    assert error_info.value.mixing.doubt in str(error_info.value)
    assert not mc.sample(model, 4.0, 0.1, method="tempering", budget=1e8, rng=0).mixed


def test_fields_beyond_single_precision_raise_not_mixed():
    with pytest.raises(NotMixed, match="single precision"):
        mc.sample(mc.Model(families.sk(50, rng=0)), 1e6, rng=0)


def test_r_hat_agrees_with_arviz():
    from arviz_stats.base import array_stats

    mixing = mc.sample(mc.Model(families.curie_weiss(60)), 1.3, method="heat-bath", sweeps=64, rng=0).mixing
    assert 1.1 < mixing.r_hat == pytest.approx(array_stats.rhat(mixing._summaries, method="split").max())
    assert 16 < mixing.ess < 500


def test_frozen_chains_fail_diagnostics():
    model = mc.Model(families.empty(40), build_equality_clauses(1, 40))
    draws = mc.sample(model, 0.5, 0.02, size=16, method="heat-bath", sweeps=50, rng=0)
    assert (draws.mixed, draws.mixing.r_hat, draws.mixing.ess) == (False, np.inf, 0)
    assert set(draws.spins[:, 0]) == {-1, 1}


def test_frozen_spins_fail_diagnostics_unless_forced():
    J = families.sk(200, rng=0)
    constrained_draws = mc.sample(
        mc.Model(J, build_equality_clauses(1, 2)), 0.3, 0.2, method="heat-bath", sweeps=200, rng=0
    )
    assert "2 spins" in constrained_draws.mixing.doubt
    assert mc.sample(mc.Model(J, [[1], [-1, 2]]), 0.3, 0.2, method="heat-bath", sweeps=200, rng=0).mixed


@pytest.mark.parametrize("sweeps", [1, 2, 14])
def test_short_chains_fail_diagnostics(sweeps):
    assert "too short" in mc.sample(TORUS, 0.1, method="heat-bath", sweeps=sweeps, rng=0).mixing.doubt


def iter_sk_residuals(n, instance_count, **options):
    """Yield residuals of E sᵀJs/2N = β(1 − E q²)/2, where q is the overlap of two independent draws.

    The identity follows from integration by parts over the Gaussian disorder.
    """
    for seed in range(instance_count):
        rng = np.random.default_rng([seed, n])
        upper_triangle = np.triu(rng.standard_normal((n, n)), 1)
        J = (upper_triangle + upper_triangle.T) / math.sqrt(n)
        spins = mc.sample(mc.Model(J), 1.5, 0.3, size=32, rng=rng, **options).spins
        overlaps = np.mean(spins[::2] * spins[1::2], axis=1)
        yield np.vecdot(spins, spins @ J).mean() / (2 * n) - 1.5 * (1 - np.mean(overlaps**2)) / 2


@pytest.mark.slow
def test_low_temperature_sk_satisfies_gaussian_identity():
    residuals = list(iter_sk_residuals(256, 100))
    unmixed_residuals = list(iter_sk_residuals(256, 100, method="heat-bath", sweeps=50))
    print(
        *(f"{np.mean(values):.4f} ± {np.std(values) / 10:.4f}" for values in (residuals, unmixed_residuals)),
        sep=" and ",
    )
    assert compute_t_test_p_value(residuals, 0) > 1e-3
    assert compute_t_test_p_value(unmixed_residuals, 0) < SIGNIFICANCE_LEVEL

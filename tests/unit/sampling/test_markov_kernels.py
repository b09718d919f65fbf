"""Each Markov kernel, and mutants of each, against brute-force enumeration."""

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families
from mplecheck.model import Formula, Law
from mplecheck.sampling import draw_random_solutions, run_heat_bath, run_independent_chains
from mplecheck.sampling.mcmc import chains, clusters, mode_jumping, single_spin, tempering
from mplecheck.sampling.mcmc.driver import MARKOV_KERNELS
from mplecheck.sampling.protocols import InitialStates

from support import block_models
from support.small_laws import (
    SIGNIFICANCE_LEVEL,
    build_equality_clauses,
    compute_fit_p_value,
    draw_by_enumeration,
    generate_law,
)

LAW_INDICES = range(9)
CHAIN_COUNT = 10_000


def apply_kernel(method, law, rng):
    """Return the states of chains that start in `law`, and must stay in it.

    Cluster moves and jumps run without the heat-bath sweep, which would mask their faults.
    """
    if method == "tempering":  # Higher temperatures have other laws, so it starts at random states.
        return run_independent_chains(law, method, CHAIN_COUNT, 40, rng)
    initial_kernel = MARKOV_KERNELS[method].from_initial_states(
        law, InitialStates(draw_random_solutions(law, 4, rng)), rng
    )
    markov_kernel = initial_kernel.copy_with_states(draw_by_enumeration(law, CHAIN_COUNT, rng).T[:, None], rng)
    for _ in range(4):
        if method == "swendsen-wang":
            markov_kernel.flip_clusters()
        elif method == "well-hopping":
            markov_kernel.propose_jump()
        else:
            markov_kernel.advance_chains(1)
    return markov_kernel.get_states()[:, 0].T


def iter_p_values(method):
    for law_index in LAW_INDICES:
        law = generate_law(law_index)
        yield compute_fit_p_value(apply_kernel(method, law, np.random.default_rng(law_index)), law)


@pytest.mark.parametrize("method", MARKOV_KERNELS)
def test_kernel_leaves_law_invariant(method):
    assert min(iter_p_values(method)) > SIGNIFICANCE_LEVEL


def build_argument_patch(module, name, transform):
    """Return `monkeypatch.setattr` arguments that apply `transform` to the arguments of function `name` in `module`."""
    original = getattr(module, name)
    return module, name, lambda *arguments: original(*transform(*arguments))


def zero_clause_penalties(state, *other_arguments):
    return state._replace(penalties=np.zeros_like(state.penalties)), *other_arguments


def increase_inverse_temperature(state, *other_arguments):
    return state._replace(
        inverse_temperature_scales=np.float32(1.15) * state.inverse_temperature_scales
    ), *other_arguments


def divide_energies_by_n(state, *other_arguments):
    return state._replace(energies=state.energies / len(state.spins)), *other_arguments


FAULTS = {
    "sweep_beta_scaled": (
        "heat-bath",
        build_argument_patch(single_spin, "_sweep_block", increase_inverse_temperature),
    ),
    "sweep_ignores_clauses": ("heat-bath", build_argument_patch(single_spin, "_sweep_block", zero_clause_penalties)),
    "bond_beta_scaled": (
        "swendsen-wang",
        build_argument_patch(clusters, "_draw_bonds", increase_inverse_temperature),
    ),
    "bond_ignores_sign": (
        "swendsen-wang",
        build_argument_patch(clusters, "_draw_bonds", lambda *arguments: (*arguments[:-1], abs(arguments[-1]))),
    ),
    "cluster_ignores_fields": (
        "swendsen-wang",
        build_argument_patch(clusters, "_draw_cluster_flips", lambda *arguments: (*arguments[:-1], 0 * arguments[-1])),
    ),
    "cluster_ignores_clauses": (
        "swendsen-wang",
        build_argument_patch(clusters, "_apply_cluster_proposals", zero_clause_penalties),
    ),
    "jump_omits_hastings_ratio": (
        "well-hopping",
        (mode_jumping.ProductMixture, "compute_log_probabilities", lambda _, rows: np.zeros(len(rows))),
    ),
    "swap_uses_energy_per_spin": ("tempering", build_argument_patch(tempering, "_swap_replicas", divide_energies_by_n)),
    "swap_ignores_clauses": (
        "tempering",
        build_argument_patch(
            tempering,
            "_swap_replicas",
            lambda state, *other_arguments: (
                state._replace(true_literal_counts=state.true_literal_counts[:0]),
                *other_arguments,
            ),
        ),
    ),
}


@pytest.mark.parametrize("fault_id", FAULTS)
def test_mutant_kernel_fails_invariance_test(fault_id, monkeypatch):
    method, patch = FAULTS[fault_id]
    monkeypatch.setattr(*patch)
    assert any(fit_p_value < SIGNIFICANCE_LEVEL for fit_p_value in iter_p_values(method))


@pytest.mark.parametrize("method", MARKOV_KERNELS)
def test_kernel_converges_from_single_state(method):
    law, rng = generate_law(0), np.random.default_rng(0)
    initial_kernel = MARKOV_KERNELS[method].from_initial_states(
        law, InitialStates(draw_random_solutions(law, 16, rng)), rng
    )
    markov_kernel = initial_kernel.copy_with_states(np.ones((law.n, 1, 3000), np.int8), rng)
    markov_kernel.advance_chains(200)
    assert compute_fit_p_value(markov_kernel.get_states()[:, 0].T, law) > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("method", ["swendsen-wang", "well-hopping", "tempering"])
def test_nonlocal_kernels_connect_solutions_that_heat_bath_cannot(method):
    law = mc.Model(families.ring(5), build_equality_clauses(1, 4)).law(0.4, 0.15)
    assert (
        compute_fit_p_value(run_independent_chains(law, method, CHAIN_COUNT, 60, np.random.default_rng(0)), law)
        > SIGNIFICANCE_LEVEL
    )
    assert (
        compute_fit_p_value(run_independent_chains(law, "heat-bath", CHAIN_COUNT, 60, np.random.default_rng(0)), law)
        < SIGNIFICANCE_LEVEL
    )


@pytest.mark.parametrize("lane_count", [1, 3, 70])
@pytest.mark.parametrize("J", [families.sk(75, rng=0), families.disordered(families.lattice(9, 9), rng=0)])
def test_sweeps_maintain_energies_and_true_literal_counts(J, lane_count):
    rng = np.random.default_rng(0)
    law = mc.Model(J, families.k_cnf(75, 3, 3, rng=0)).law(0.8, rng.normal(size=J.shape[0]))
    markov_kernel = clusters.SwendsenWang.from_initial_states(
        law, InitialStates(draw_random_solutions(law, lane_count, rng)), rng
    )
    markov_kernel.advance_chains(5)
    rows = markov_kernel.get_states()[:, 0].T
    assert markov_kernel.get_energies()[0] == pytest.approx(
        np.vecdot(rows, rows @ law.dense / 2 + law.fields), abs=1e-4
    )
    expected_counts = [
        [sum(row[abs(literal) - 1] * literal > 0 for literal in clause) for row in rows.tolist()]
        for clause in law.clauses
    ]
    assert markov_kernel.chains.true_literal_counts.tolist() == expected_counts
    assert np.min(expected_counts) > 0


@pytest.mark.parametrize("method", ["heat-bath", "swendsen-wang"])
def test_dense_sweeps_match_block_model_distribution(method):
    block_model = block_models.BlockModel(
        np.array([45, 36]), np.array([[0.012, -0.008], [-0.008, 0.01]]), np.array([0.1, 0.2])
    )
    _, totals = block_model.draw_samples(4000, np.random.default_rng(0), method=method, sweeps=25)
    assert block_model.compute_p_value(totals) > SIGNIFICANCE_LEVEL
    assert (
        block_models.BlockModel(block_model.sizes, 1.1 * block_model.couplings, block_model.fields).compute_p_value(
            totals
        )
        < SIGNIFICANCE_LEVEL
    )


def test_single_lane_chain_matches_reference_distribution():
    law, rng = generate_law(0), np.random.default_rng(0)
    rows = np.vstack([run_independent_chains(law, "heat-bath", 3, 200, rng) for _ in range(700)])
    assert (
        compute_fit_p_value(rows, law)
        > SIGNIFICANCE_LEVEL
        > compute_fit_p_value(rows, Law(1.4 * law.couplings, law.fields, Formula()))
    )


def test_heat_bath_stays_in_mode_of_initial_state():
    law = mc.Model(families.curie_weiss(80)).law(2.5)
    initial_states = np.repeat([1, -1, -1, 1, -1], 80).reshape(5, 80).astype(np.int8)
    final_states = run_heat_bath(law, initial_states, 30, np.random.default_rng(0))
    assert np.sign(final_states.sum(axis=1)).tolist() == [1, -1, -1, 1, -1]
    assert not np.array_equal(final_states, initial_states)


def test_thresholds_are_half_logits_of_generator_output():
    rng_states = np.random.default_rng(0).integers(2**32, size=(4, 4096), dtype=np.uint32)
    bits = rng_states[0] + rng_states[1] + rng_states[3]
    uniforms = ((bits >> 9) + 0.5) / 2**23
    table = np.empty((1, 4096), np.float32)
    chains.draw_thresholds(rng_states, table)
    assert table[0] == pytest.approx(np.arctanh(2 * uniforms - 1), abs=5e-7)


def test_ladder_equalizes_swap_rates_and_grows_with_n():
    rng, ladder_lengths = np.random.default_rng(0), []
    for n in (40, 200):
        law = mc.Model(families.sk(n, rng=0)).law(1.5, 0.3)
        markov_kernel = tempering.Tempering.from_initial_states(
            law, InitialStates(draw_random_solutions(law, 16, rng)), rng
        )
        markov_kernel.advance_chains(100)
        markov_kernel.tune_parameters()
        markov_kernel.advance_chains(100)
        assert (
            0.3 < markov_kernel.compute_rejection_rates().min() < markov_kernel.compute_rejection_rates().max() < 0.75
        )
        assert markov_kernel.temperature_ladder[0] == 1
        ladder_lengths.append(len(markov_kernel.temperature_ladder))
    assert ladder_lengths[0] < ladder_lengths[1]

"""The exact samplers, on laws small enough that the tests also run quickly with numba's JIT disabled."""

import itertools
import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import mplecheck as mc
from mplecheck import reference
from mplecheck.exact import conditionals, elimination, enumeration, solutions, solve_law
from mplecheck.sampling.exact import perfect, planting

SIGNIFICANCE_LEVEL = 1e-7
J = np.array([[0, 0.6, -0.4, 0], [0.6, 0, 0.5, 0], [-0.4, 0.5, 0, -0.7], [0, 0, -0.7, 0]])
FIELDS = np.array([0.4, -0.3, 0.0, 0.2])
CLAUSES = [[1, -2, 4], [-3, -4], [2, 3, -4]]


def build_law(J=J, clauses=(), fields=FIELDS):
    return mc.Model(J, list(clauses)).law(1.0, fields)


def assert_counts_fit(counts, probabilities):
    assert stats.chisquare(counts, sum(counts) * np.asarray(probabilities)).pvalue > SIGNIFICANCE_LEVEL


def assert_drawn_from(spins, size, J=J, clauses=(), fields=FIELDS):
    assert (spins.shape, spins.dtype) == ((size, len(J)), np.int8)
    states, probabilities, _ = reference.law(J, list(clauses), 1.0, fields)
    is_state = (spins[:, None] == states).all(axis=2)
    assert is_state.any(axis=1).all()
    # Test each half separately, because sorted rows would not be independent.
    for sample_half in np.array_split(is_state, 2):
        assert_counts_fit(sample_half.sum(axis=0), probabilities)


@pytest.fixture(autouse=True)
def _ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_batches(monkeypatch):
    """Reduce the batch sizes, so that small laws exercise the multi-batch code paths."""
    monkeypatch.setattr(enumeration, "_LOW_BIT_COUNT", 2)
    monkeypatch.setattr(conditionals, "_UNIFORM_BATCH_SIZE", 3 * 4000)
    monkeypatch.setattr(solutions, "_SPIN_BATCH_SIZE", 12)
    monkeypatch.setattr(perfect, "_SPIN_BATCH_SIZE", 1200)
    monkeypatch.setattr(perfect, "_UPDATE_BATCH_SIZE", 40)


@pytest.mark.parametrize("method", ["enumeration", "elimination", "solutions"])
def test_engine_draws_match_reference_distribution(method, rng, small_batches):
    gibbs = solve_law(build_law(clauses=CLAUSES), method=method)
    sampler = perfect.EngineSampler(gibbs)
    assert_drawn_from(sampler.draw(4000, rng), 4000, clauses=CLAUSES)
    assert (sampler.method, sampler.exact) == (method, True)
    assert gibbs.log_z == approx(reference.law(J, CLAUSES, 1.0, FIELDS)[2])


@pytest.mark.parametrize("method", ["enumeration", "elimination", "solutions"])
def test_engines_draw_at_energies_that_overflow_exp(method, rng, small_batches):
    fields = np.array([900.0, 0.3, -900.0, 0.0])
    spins = solve_law(build_law(clauses=[[2, 4]], fields=fields), method=method).draw(600, rng)
    assert (spins[:, [0, 2]] == [1, -1]).all()
    effective_fields = fields[[1, 3]] + J[[1, 3]] @ [1, 0, -1, 0]
    assert_drawn_from(spins[:, [1, 3]], 600, np.zeros((2, 2)), [[1, 2]], effective_fields)


def test_elimination_matches_reference_moments(rng):
    """Use a star of triangles and an isolated spin, for steps with several children, wide separators and two roots."""
    weights = np.zeros((8, 8))
    for i, j in [(0, 1), (0, 2), (1, 2), (0, 3), (0, 4), (3, 4), (0, 5), (1, 5), (2, 5), (5, 6)]:
        weights[i, j] = weights[j, i] = rng.normal(0, 0.6)
    fields, clauses = rng.normal(0, 0.5, 8), [[1, -4], [-2, 3, 6], [4, 5], [-1, -5], [-8]]
    states, probabilities, log_z = reference.law(weights, clauses, 1.0, fields)
    gibbs = solve_law(build_law(weights, clauses, fields), method="elimination")
    assert gibbs.magnetization == approx(probabilities @ states)
    assert gibbs.log_z == approx(log_z)
    spins = gibbs.draw(1500, rng).astype(float)
    assert np.abs(spins.T @ spins / 1500 - states.T @ (probabilities[:, None] * states)).max() < 5.5 / math.sqrt(1500)


@pytest.mark.parametrize("sign", [1, -1])
def test_elimination_handles_fill_in_and_zero_weight_separator_states(rng, sign, monkeypatch):
    """On a ring, a spin's separator has spins that are not its neighbours."""
    weights = np.triu(mc.families.ring(7).toarray() * rng.normal(0, 0.7, (7, 7)))
    weights += weights.T
    fields = rng.normal(0, 0.5, 7)
    # Each pair of clauses excludes one state of a spin's two neighbours, for both values of the spin.
    clauses = [
        [spin_sign * (i + 1), sign * ((i + 1) % 7 + 1), sign * ((i - 1) % 7 + 1)]
        for i in range(7)
        for spin_sign in (1, -1)
    ]
    states, probabilities, log_z = reference.law(weights, clauses, 1.0, fields)
    gibbs = solve_law(build_law(weights, clauses, fields), method="elimination")
    assert (gibbs.log_z, *gibbs.magnetization) == approx((log_z, *(probabilities @ states)))
    monkeypatch.setattr(elimination, "_MAX_EAGER_ENTRY_COUNT", 0)  # So that log Z stores no tables.
    assert solve_law(build_law(weights, clauses, fields), method="elimination").log_z == approx(log_z)


def test_elimination_detects_unsatisfiable_formula():
    with pytest.raises(mc.InputError, match="unsatisfiable"):
        solve_law(build_law(clauses=[[1, 2], [1, -2], [-1, 3], [-1, -3]]), method="elimination")


def test_product_sampler_matches_reference_distribution(rng, small_batches):
    assert_drawn_from(perfect.ProductSampler(FIELDS).draw(20_000, rng), 20_000, 0 * J)


def test_rejection_sampler_matches_truncated_distribution(rng, small_batches):
    sampler = perfect.RejectionSampler.build_if_tractable(
        build_law(0 * J, CLAUSES), perfect.ProductSampler(FIELDS), rng
    )
    assert_drawn_from(sampler.draw(5000, rng), 5000, 0 * J, CLAUSES)
    assert [len(sampler.draw(size, rng)) for size in (1, 2, 3)] == [1, 2, 3]
    assert (
        perfect.RejectionSampler.build_if_tractable(build_law(0 * J, [[1], [-1]]), perfect.ProductSampler(FIELDS), rng)
        is None
    )


def run_reference_heat_bath(state, uniforms):
    state = np.array(state)
    for sweep in uniforms:
        for i, uniform in enumerate(sweep):
            state[i] = 1 if uniform < (1 + np.tanh(FIELDS[i] + J[i] @ state)) / 2 else -1
    return state


def test_bounds_enclose_all_chains_and_equal_coalesced_chain(small_batches):
    uniforms = np.random.default_rng(1).random((5, 4, 3))
    initial_states = np.array(list(itertools.product([-1, 1], repeat=4)), np.int8)
    for sweep_count in (1, 5):
        bounds = perfect.build_initial_bounds(4, 3)
        assert bounds.tolist() == [[[-1] * 3] * 4, [[1] * 3] * 4]
        perfect.advance_bounds(build_law(), bounds, sweep_count, np.random.default_rng(1))
        for chain in range(3):
            final_states = np.array(
                [
                    run_reference_heat_bath(initial_state, uniforms[:sweep_count, :, chain])
                    for initial_state in initial_states
                ]
            )
            assert ((bounds[0, :, chain] <= final_states) & (final_states <= bounds[1, :, chain])).all()
    coalesced_bounds = np.array([initial_states[[2, 7, 9]].T] * 2)
    perfect.advance_bounds(build_law(), coalesced_bounds, 5, np.random.default_rng(1))
    final_states = [
        run_reference_heat_bath(initial_state, uniforms[:, :, chain]).tolist()
        for chain, initial_state in enumerate(initial_states[[2, 7, 9]])
    ]
    assert coalesced_bounds[0].T.tolist() == coalesced_bounds[1].T.tolist() == final_states


def test_cftp_draw_is_independent_of_start_time():
    """The draw is the state at time 0 of one chain that started much earlier, with the same random numbers."""
    sampler = perfect.CouplingFromThePast(build_law(), initial_sweep_count=1)
    for seed in range(6):
        epochs, seed_rng = [], np.random.default_rng(seed)
        for _ in range(7):
            extended_epochs = sampler.prepend_epoch(epochs, seed_rng)
            assert extended_epochs[1:] == epochs
            epochs = extended_epochs
        assert len({epoch.seed for epoch in epochs}) == 7
        uniforms = np.concatenate(
            [np.random.default_rng(epoch.seed).random((epoch.sweep_count, 4, 2)) for epoch in epochs]
        )
        final_states = [run_reference_heat_bath([1] * 4, uniforms[:, :, chain]).tolist() for chain in range(2)]
        assert sampler.draw(2, np.random.default_rng(seed)).tolist() == final_states


def test_cftp_batches_match_reference_distribution(rng):
    pair_couplings, fields = J[:2, :2], FIELDS[:2]
    sampler = perfect.CouplingFromThePast.build_if_tractable(build_law(pair_couplings, fields=fields), rng)
    assert_drawn_from(sampler.draw(300, rng), 300, pair_couplings, fields=fields)
    assert (
        perfect.CouplingFromThePast.build_if_tractable(build_law(50 * pair_couplings, fields=fields), rng, budget=1)
        is None
    )


PATH_COUPLINGS = np.array([[0, 0.5, 0], [0.5, 0, -1.5], [0, -1.5, 0]])


def draw_planted_instances(instance_count, rng, **options):
    planter = planting.Planter(mc.Model(PATH_COUPLINGS, options.pop("clauses", None)), 0.6, 0.3, **options)
    return [planter.draw(rng) for _ in range(instance_count)]


@pytest.mark.parametrize(("clauses", "plant_clauses"), [([], False), ([[-1, -3]], False), ([[1, 2], [2, 3]], True)])
def test_planted_spins_follow_instance_distribution(rng, clauses, plant_clauses):
    """By Bayes' rule this holds if the joint density is proportional to the Gibbs weight on satisfying states."""
    draws = draw_planted_instances(500, rng, clauses=clauses, plant_clauses=plant_clauses)
    spins = np.array([draw.spins for draw in draws], np.int8)
    assert_drawn_from(spins, 500, 0 * PATH_COUPLINGS, [] if plant_clauses else clauses, np.full(3, 0.3))
    couplings = np.array([draw.model.couplings.toarray() for draw in draws])
    assert (np.abs(couplings) == np.abs(PATH_COUPLINGS)).all()
    assert (couplings == couplings.transpose(0, 2, 1)).all()
    is_aligned = couplings[:, [0, 1], [1, 2]] * spins[:, :2] * spins[:, 1:] > 0
    weak_edge_weights, strong_edge_weights = (np.exp(0.6 * size * np.array([-1, 1])) for size in (0.5, 1.5))
    assert_counts_fit(
        np.bincount(is_aligned @ [2, 1], minlength=4),
        np.kron(weak_edge_weights / weak_edge_weights.sum(), strong_edge_weights / strong_edge_weights.sum()),
    )
    if not plant_clauses:
        assert draws[0].model.clauses == clauses
        return
    literals = np.array([draw.model.clauses for draw in draws])
    assert (np.abs(literals) == clauses).all()
    is_true = np.sign(literals) == spins[:, np.array(clauses) - 1]
    pattern_counts = np.bincount((is_true @ [1, 2]).ravel(), minlength=4)
    assert pattern_counts[0] == 0
    assert_counts_fit(pattern_counts[1:], [1 / 3] * 3)


def test_planted_gaussian_couplings_have_tilted_distribution(rng):
    ring = 1.5 * mc.families.ring(3000)
    model, spins = mc.plant(ring, 0.6, 0.3, disorder="gaussian", rng=rng)
    first, second, weights = model.edges
    assert (
        stats.kstest(weights * spins[first] * spins[second], stats.norm(0.6 * 1.5**2, 1.5).cdf).pvalue
        > SIGNIFICANCE_LEVEL
    )
    assert stats.binomtest((spins > 0).sum(), 3000, (1 + math.tanh(0.3)) / 2).pvalue > SIGNIFICANCE_LEVEL


def test_plant_forwards_arguments():
    ring = mc.families.ring(200)
    unit_clauses = [[i] for i in range(1, 101)]
    for graph, clauses in [(ring, unit_clauses), (mc.Model(ring), unit_clauses), (mc.Model(ring, unit_clauses), None)]:
        model, spins = mc.plant(graph, 20.0, clauses=clauses, rng=0)
        first, second, weights = model.edges
        assert (model.clauses, spins[:100].min(), abs(spins[100:].mean()) < 0.5) == (unit_clauses, 1, True)
        assert (weights == spins[first] * spins[second]).all()
        assert (mc.plant(graph, 20.0, clauses=clauses, rng=0).spins == spins).all()
    labels = [f"site {i}" for i in range(200)]
    assert list(mc.plant(mc.Model(ring, labels=labels), 1.0, clauses=unit_clauses, rng=0).model.labels) == labels
    assert mc.plant(ring, 1.0, clauses=unit_clauses, plant_clauses=True, rng=0).model.clauses != unit_clauses
    default_instance = planting.Planter(mc.Model(ring, unit_clauses), 20.0).draw(np.random.default_rng(0))
    assert (default_instance.spins == spins).all()
    for invalid_options, message in [
        ({"disorder": "none"}, "disorder"),
        ({"clauses": [[]], "plant_clauses": True}, "empty clause"),
    ]:
        with pytest.raises(mc.InputError, match=message):
            mc.plant(ring, 1.0, **invalid_options)


def test_planted_sk_fields_match_complete_graph_moments(rng):
    size = 40_000
    spins, fields = planting.plant_sk_fields(4, 0.8, 0.3, size, rng)
    # Each of three couplings at a site is normal with variance 1/3 and mean beta/3 times the product of its spins.
    aligned_fields = spins * fields
    assert spins.mean() == approx(math.tanh(0.3), abs=5.5 / math.sqrt(4 * size))
    assert aligned_fields.mean(axis=0) == approx(0.8, abs=5.5 / math.sqrt(size))
    assert np.cov(aligned_fields.T) == approx(np.where(np.eye(4), 1, 1 / 3), abs=5.5 * math.sqrt(2 / size))
    assert planting.plant_sk_fields(4, 0.8, 0.3, 2, rng, spins[:2])[0].tolist() == spins[:2].tolist()

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.stats import chisquare

import mplecheck as mc
from mplecheck import families, jit, reference, strategies
from mplecheck.exact import METHODS, IntractableError, closed_forms, contraction, ordering, planning, solve_law, tiles
from mplecheck.exact.conditionals import compute_log_z_in_log_space
from mplecheck.exact.enumeration import encode_states

ENGINES = ["enumeration", "elimination"]


def test_vectorized_elementary_functions_match_numpy():
    exp, log1p = jit.exp_negative, jit.log1p_unit
    evaluate = njit(lambda xs, ys: ([exp(x) for x in xs], [log1p(y) for y in ys]))
    xs, ys = -np.geomspace(1e-12, 707, 2000), np.geomspace(1e-300, 1, 2000)
    actual = evaluate(xs, np.append(ys, np.linspace(0, 1, 500)))
    assert actual[0] == pytest.approx(np.exp(xs), rel=1e-15, abs=0)
    assert actual[1] == pytest.approx(np.log1p(np.append(ys, np.linspace(0, 1, 500))), rel=1e-15, abs=0)
    assert evaluate(np.array([0, -800, -np.inf]), ys)[0] == [1, 0, 0]


def build_regular_model(n, seed):
    return mc.Model(families.disordered(nx.to_scipy_sparse_array(nx.random_regular_graph(3, n, seed=seed)), rng=0))


def build_fields(model, amplitude):
    return amplitude * np.cos(np.arange(model.n) ** 2.0)


def compute_contracted_log_z(law):
    schedule = planning.EliminationPlanner(law).contraction_schedule
    return contraction.compute_log_z(law, schedule.factors, schedule.joins)


@given(strategies.models(max_n=7), st.floats(-50, 50) | st.floats(-1, 1), st.floats(-3, 3))
def test_engines_match_brute_force(model, beta, h):
    fields = build_fields(model, h)
    states, probabilities, log_z = reference.law(model.dense, model.clauses, beta, fields)
    flippable = probabilities @ reference.flippable(model.clauses, states)
    for method in METHODS if model.clauses else ENGINES:
        law = mc.gibbs(model, beta, fields, method=method)
        assert law.method == method
        assert law.log_z == pytest.approx(log_z, abs=1e-10)
        assert law.magnetization == pytest.approx(probabilities @ states, abs=1e-10)
        assert law.flippable == pytest.approx(flippable, abs=1e-10)
        assert law.fatness == pytest.approx(flippable.min(), abs=1e-10)
        second_moments = law.expect(lambda s: s[:, :, None] * s[:, None])
        assert second_moments == pytest.approx((states.T * probabilities) @ states, abs=1e-10)
        assert reference.satisfies(model.clauses, law.sample(20, rng=0)).all()


@pytest.mark.parametrize("method", METHODS)
def test_engine_draws_match_reference_distribution(method):
    model = mc.Model(families.sk(6, rng=0), [[1, -2, 3], [-4, 5]])
    states, probabilities, _ = reference.law(model.dense, model.clauses, 0.6, build_fields(model, 0.4))
    draws = mc.gibbs(model, 0.6, build_fields(model, 0.4), method=method).sample(100_000, rng=0)
    counts = np.bincount(encode_states(draws), minlength=64)[encode_states(states)]
    assert chisquare(counts, probabilities * len(draws)).pvalue > 1e-6


@given(
    strategies.models(min_n=12, max_n=19, max_degree=4, max_clauses=12),
    st.floats(-50, 50) | st.floats(-1, 1),
    st.floats(-3, 3),
)
def test_engines_agree_with_multiple_enumeration_blocks(model, beta, h):
    expected, *results = (mc.gibbs(model, beta, build_fields(model, h), method=method) for method in ENGINES)
    if model.clauses and model.n < 16:
        results.append(solve_law(expected.law, method="solutions"))
    for actual in results:
        assert expected.log_z == pytest.approx(actual.log_z, abs=1e-9)
        assert expected.magnetization == pytest.approx(actual.magnetization, abs=1e-9)
        assert expected.flippable == pytest.approx(actual.flippable, abs=1e-9)
    assert compute_log_z_in_log_space(expected.law, ordering.plan_elimination(expected.law)) == pytest.approx(
        expected.log_z, abs=1e-9
    )


@given(strategies.models(min_n=3, max_n=19, max_clauses=12), st.floats(-30, 30) | st.floats(-1, 1), st.floats(-3, 3))
def test_contraction_matches_enumeration_or_raises_range_error(model, beta, h):
    law = model.law(beta, build_fields(model, h))
    try:
        actual = compute_contracted_log_z(law)
    except contraction.FloatRangeError:
        assert np.abs(law.dense).sum() / 2 + np.abs(law.fields).sum() > 600
    else:
        assert actual == pytest.approx(solve_law(law, method="enumeration").log_z, abs=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_join_tables_matches_einsum(seed):
    """Cover any mix of row, column, batch and summed spins, below and above the tile size, in any bit order."""
    rng = np.random.default_rng(seed)
    rows, columns, batch, shared, private = np.split(
        np.arange(20), np.cumsum(rng.multinomial(18, rng.dirichlet([1] * 4)))
    )
    if seed % 3 == 0:  # As many new spins as are summed out, so that the result is written in place.
        columns, shared, private = columns[: len(shared)], shared[: len(columns)], private[:0]
    scopes = [
        rng.permutation([*exclusive_spins, *batch, *shared]).astype(int).tolist()
        for exclusive_spins in ([*rows, *private], columns)
    ]
    first, second = (tiles.FactorTable(rng.random(2 ** len(scope)), scope) for scope in scopes)
    operands = [operand for table in (first, second) for operand in (to_tensor(table).copy(), table.spins[::-1])]
    joined = tiles.join_tables(first, second, [*shared.tolist(), *private.tolist()])
    assert sorted(joined.spins) == [*rows, *columns, *batch]
    np.testing.assert_allclose(to_tensor(joined), np.einsum(*operands, joined.spins[::-1], optimize=True), rtol=1e-12)


def to_tensor(table):
    return table.values.reshape([2] * len(table.spins))


@pytest.mark.parametrize("beta", [0.44, 5.0, 40.0, 2000.0])
def test_wide_torus_log_z_matches_closed_form_at_all_temperatures(beta):
    """Small `beta` uses contraction. At large `beta` the weights exceed the float range, and log space is used."""
    torus = mc.Model(families.lattice(9, 10, periodic=True))
    assert not planning.EliminationPlanner(torus).is_narrow
    expected = closed_forms.compute_torus_log_z(9, 10, beta) if beta < 10 else 180 * beta + math.log(2)
    assert mc.gibbs(torus, beta).log_z == pytest.approx(expected, rel=1e-12)


def test_log_z_has_higher_width_limit_than_marginals():
    torus = mc.Model(families.lattice(13, 13, periodic=True))
    law = mc.gibbs(torus, 0.4)
    assert law.log_z == pytest.approx(closed_forms.compute_torus_log_z(13, 13, 0.4), rel=1e-12)
    with pytest.raises(IntractableError, match="only log Z is tractable"):
        law.sample(1)
    with pytest.raises(IntractableError, match="width"):
        solve_law(law.law, max_cost=2**26)


def test_annealing_makes_random_regular_graph_tractable():
    model = build_regular_model(144, 0)
    assert not ordering.plan_elimination(model).is_feasible
    law = solve_law(model.law(0.4, 0.1))
    upper_log_z, lower_log_z = (mc.gibbs(model, 0.4, 0.1 + step).log_z for step in (1e-5, -1e-5))
    assert law.magnetization.sum() == pytest.approx((upper_log_z - lower_log_z) / 2e-5, rel=1e-7)


def test_solution_engine_enumerates_on_complete_graph():
    """Use the eight queens formula. A square's magnetization gives the number of solutions that occupy it."""
    squares = [(row, column) for row in range(8) for column in range(8)]
    clauses = [[8 * row + column + 1 for column in range(8)] for row in range(8)]
    for (i, (row_i, column_i)), (j, (row_j, column_j)) in itertools.combinations(enumerate(squares, start=1), 2):
        if row_i == row_j or column_i == column_j or abs(row_i - row_j) == abs(column_i - column_j):
            clauses.append([-i, -j])
    law = mc.gibbs(mc.Model(families.complete(64), clauses), 0.01, 0.5)
    assert law.method == "solutions"
    assert law.log_z == pytest.approx(math.log(92) + 0.01 * (48**2 - 64) / 2 - 0.5 * 48)
    assert 92 * (1 + law.magnetization[:8]) / 2 == pytest.approx([4, 8, 16, 18, 18, 16, 8, 4])
    assert law.fatness == 0


def test_solution_engine_matches_elimination_above_enumeration_limit():
    clauses = [*families.banded_cnf(60, 3, rng=0), *families.banded_cnf(60, 2, rng=1)]
    law = mc.Model(families.signed(families.ring(60), rng=0), clauses).law(0.7, 0.1)
    actual, expected = (solve_law(law, method=method) for method in ("solutions", "elimination"))
    assert actual.log_z == pytest.approx(expected.log_z, abs=1e-10)
    assert actual.flippable == pytest.approx(expected.flippable, abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("beta", [1e6, 3e8, 1e15, 1e20])
def test_large_energies_give_accurate_probabilities_or_raise(method, beta):
    law = mc.gibbs(mc.Model(families.ring(12), [[1, -2]]), beta, 0.1, method=method)
    assert law.log_z == pytest.approx(12 * beta + math.log(2 * math.cosh(1.2)), rel=1e-15)
    if beta < 1e9:
        assert law.magnetization == pytest.approx(math.tanh(1.2), abs=2e-6)
        assert law.expect(lambda s: s[:, 0] ** 2) == pytest.approx(1, abs=2e-6)
        return
    for accessor in (lambda: law.magnetization, lambda: law.fatness, lambda: law.sample(1), lambda: law.expect(np.abs)):
        with pytest.raises(mc.InputError, match="rounding would decide"):
            accessor()


def test_gibbs_accepts_named_parameters():
    ring, complete, x = families.ring(5), families.complete(5), np.arange(5.0)
    model = mc.Model({"along": ring, "across": complete}, covariates={"x": x})
    law = mc.gibbs(model, {"along": 0.3, "across": -0.2, "h": 0.1, "x": 0.05})
    assert law.log_z == pytest.approx(reference.law((0.3 * ring - 0.2 * complete).toarray(), [], 1, 0.1 + 0.05 * x)[2])


def test_gibbs_rejects_invalid_model_size_and_method():
    with pytest.raises(mc.InputError, match="Model"):
        mc.gibbs(families.ring(4), 0.5)
    with pytest.raises(mc.InputError, match="too large"):
        mc.gibbs(mc.Model(families.ring(4)), 0.5).sample(10**12)
    with pytest.raises(mc.InputError, match="no formula"):
        mc.gibbs(mc.Model(families.ring(4)), 0.5, method="solutions")


@pytest.mark.parametrize("beta", [-1e6, -70, -60, 0.5, 60, 70, 1e6])
@pytest.mark.parametrize("h", [0.0, 0.3, 500.0])
def test_dense_log_z_matches_closed_form_with_and_without_fast_path(beta, h):
    law = mc.gibbs(mc.Model(families.curie_weiss(20)), beta, h)
    assert law.log_z == pytest.approx(closed_forms.compute_curie_weiss_log_z(20, beta, h), rel=1e-12)


@pytest.mark.parametrize(("row_count", "column_count", "beta"), [(4, 4, 0.3), (8, 8, 0.4407), (5, 40, 0.9)])
def test_torus_log_z_matches_kaufman_formula(row_count, column_count, beta):
    torus = mc.Model(families.shuffled(families.lattice(row_count, column_count, periodic=True), rng=0))
    assert mc.gibbs(torus, beta).log_z == pytest.approx(
        closed_forms.compute_torus_log_z(row_count, column_count, beta), rel=1e-12
    )


def test_flippability_matches_closed_form_on_hard_core_path():
    """In the bulk of the uniform law with no two adjacent +1, a spin is flippable when both neighbours are −1."""
    n, golden_ratio = 100_000, (1 + math.sqrt(5)) / 2
    law = mc.gibbs(mc.Model(families.empty(n), families.hard_core(families.lattice(1, n))), 0.0)
    assert law.log_z == pytest.approx((n + 2) * math.log(golden_ratio) - math.log(5) / 2, rel=1e-11)
    assert law.flippable[100:-100] == pytest.approx(2 / (1 + golden_ratio**2), abs=1e-9)


@pytest.mark.parametrize(
    ("graph", "width"),
    [
        (families.lattice(10, 100), 11),
        (families.ring(5000), 2),
        (nx.to_scipy_sparse_array(nx.balanced_tree(3, 7)), 1),
        (nx.to_scipy_sparse_array(nx.star_graph(20_000)), 1),
        (nx.to_scipy_sparse_array(nx.wheel_graph(5000)), 3),
    ],
)
def test_plan_width_is_bounded_under_vertex_permutation(graph, width):
    assert ordering.plan_elimination(mc.Model(families.shuffled(graph, rng=0))).width <= width


def test_greedy_order_is_feasible_where_cuthill_mckee_is_not(monkeypatch):
    monkeypatch.setattr(ordering, "_failed_search_keys", [])
    model = mc.Model(families.bounded_degree(110, 3, rng=0))
    assert ordering.plan_elimination(model).is_feasible
    monkeypatch.setattr(ordering, "find_greedy_order", lambda *_: [])
    assert not ordering.plan_elimination(model).is_feasible


def test_plan_prefers_entry_count_to_width():
    model = mc.Model(families.shuffled(nx.to_scipy_sparse_array(nx.dorogovtsev_goltsev_mendes_graph(8)), rng=0))
    assert ordering.plan_elimination(model).entry_count < 16 * model.n


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            mc.Model(families.sk(40, rng=0)),
            r"40 spins are too many to enumerate \(limit 32\).*width is about 39 \(limit 28\)",
        ),
        (mc.Model(families.lattice(26, 2000)), "table entries"),
        (mc.Model(families.ring(500), families.k_cnf(500, 371, 1)), "width is about 370"),
        (mc.Model(families.ring(3), [[1], [-1]]), "unsatisfiable"),
        (mc.Model(families.ring(50), [[1, 2], [-1], [-2]]), "unsatisfiable"),
        (mc.Model(families.complete(50), [[1, 2], [-1], [-2]]), "unsatisfiable"),
        (mc.Model(families.lattice(20, 20), [[1, 2], [-1], [-2]]), "unsatisfiable"),
        (mc.Model(families.complete(60), families.k_cnf(60, 3, 3, rng=0)), "solutions could not be enumerated"),
        (mc.Model(families.ring(3), [[]]), "unsatisfiable"),
    ],
)
def test_gibbs_rejects_intractable_and_unsatisfiable_models(model, message):
    with pytest.raises(mc.InputError, match=message):
        mc.gibbs(model, 0.5)


def test_expect_requires_enumeration_and_one_value_per_row():
    with pytest.raises(mc.InputError, match="too many to enumerate"):
        mc.gibbs(mc.Model(families.ring(40)), 0.5).expect(lambda s: s)
    with pytest.raises(mc.InputError, match="one value per row"):
        mc.gibbs(mc.Model(families.ring(4)), 0.5).expect(np.sum)


@pytest.mark.slow
def test_log_z_matches_closed_form_at_width_28():
    assert mc.gibbs(mc.Model(families.lattice(14, 30, periodic=True)), 0.44).log_z == pytest.approx(
        closed_forms.compute_torus_log_z(14, 30, 0.44), rel=1e-12
    )

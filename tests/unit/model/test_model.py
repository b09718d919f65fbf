import math

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import mplecheck as mc
from mplecheck import families, thresholds
from mplecheck.model import can_flip


@pytest.mark.parametrize(
    ("J", "clauses", "message_pattern"),
    [
        ([[0, 1], [2, 0]], None, r"symmetric, but J\[\d, \d\]"),
        ([[0, 1e-9], [0, 0]], None, "symmetric"),
        (nx.DiGraph([(0, 1)]), None, "symmetric"),
        ([[0, np.nan], [np.nan, 0]], None, "finite"),
        (sparse.csr_array([[0, np.inf], [np.inf, 0]]), None, "finite"),
        (np.zeros((2, 3)), None, "square"),
        ([[0, 1], [1]], None, "square"),
        (np.zeros((2, 2), complex), None, "real"),
        (sparse.coo_array((10**12, 10**12)), None, "limit"),
        (np.zeros((2, 2)), [[1, 3]], "variable 3"),
        (np.zeros((2, 2)), [[1, 0]], "literal 0"),
        (np.zeros((2, 2)), [[1.5]], "integers"),
        (np.zeros((2, 2)), [1, 2], "lists of DIMACS literals"),
    ],
)
def test_model_rejects_invalid_input_with_cause(J, clauses, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.Model(J, clauses)


def test_model_is_equal_for_dense_sparse_and_graph_input():
    graph = nx.Graph([("a", "b", {"weight": -2.5}), ("b", "c", {"weight": 1})])
    J = np.array([[0, -2.5, 0], [-2.5, 0, 1], [0, 1, 0]])
    for couplings in (graph, J, J.tolist(), sparse.coo_matrix(J)):
        assert np.array_equal(mc.Model(couplings).dense, J)
    assert mc.Model(graph).labels == ["a", "b", "c"]


def test_model_shares_no_memory_with_input():
    J = families.ring(4)
    model = mc.Model(J)
    J.data[:], J.indices[:] = 7, 0
    assert np.array_equal(model.dense, families.ring(4).toarray())


def test_model_drops_diagonal_with_notice():
    with pytest.warns(mc.InputNotice, match="2 diagonal"):
        assert mc.Model(np.ones((2, 2))).dense.tolist() == [[0, 1], [1, 0]]


def test_model_symmetrizes_rounding_errors():
    J = mc.Model([[0, 0.1 + 0.2], [0.3, 0]]).dense
    assert J[0, 1] == J[1, 0]


def test_formula_preserves_order_and_removes_duplicates_and_tautologies():
    model = mc.Model(families.ring(4), [[3, -1, 3], [2, 4, -2], [], (-4, 2)])
    abs(model.incidence)  # SciPy sorts in place here.
    assert model.clauses == [[3, -1], [], [-4, 2]]
    assert model.formula.signs.tolist() == [1, -1, -1, 1]


@pytest.mark.parametrize("max_width", [4, 20])
def test_formula_simplification_matches_set_oracle(max_width):
    rng = np.random.default_rng(0)
    widths = rng.integers(0, max_width + 1, 300)
    clauses = [(rng.integers(1, 3 * max_width, width) * rng.choice([-1, 1], width)).tolist() for width in widths]
    expected = [list(dict.fromkeys(clause)) for clause in clauses if not any(-literal in clause for literal in clause)]
    assert list(mc.Formula(clauses)) == expected


def test_can_flip_treats_unobserved_literal_as_non_false():
    model = mc.Model(families.empty(3), [[1, 2], [2, 3]])
    assert can_flip(model, np.array([[0, -1, 1], [1, 0, 1]], np.int8))[:, 2].tolist() == [False, True]
    with pytest.raises(mc.InputError, match="clause 2"):
        can_flip(model, np.array([[0, -1, -1]], np.int8))


def test_operator_norm_of_large_torus_equals_degree():
    assert mc.Model(families.lattice(40, 50, periodic=True)).operator_norm == pytest.approx(4)


def test_operator_norm_of_large_lattice_matches_closed_form():
    assert mc.Model(families.lattice(40, 50)).operator_norm == pytest.approx(
        2 * math.cos(math.pi / 41) + 2 * math.cos(math.pi / 51), rel=2e-3
    )


@pytest.mark.parametrize("periodic", [False, True])
def test_lattices_match_networkx(periodic):
    assert nx.is_isomorphic(
        nx.from_scipy_sparse_array(families.lattice(3, 5, periodic=periodic)), nx.grid_2d_graph(3, 5, periodic)
    )


@pytest.mark.parametrize("degree", [2, 3, 6])
def test_bounded_degree_is_connected_with_scaled_couplings(degree):
    model = mc.Model(families.signed(families.bounded_degree(101, degree, rng=0), rng=0))
    assert model.max_degree == degree
    assert set(model.couplings.data) == {-1 / degree, 1 / degree}
    assert connected_components(model.couplings)[0] == 1


def test_erdos_renyi_has_uniform_edge_probability():
    edge_frequencies = sum(families.erdos_renyi(6, 0.3, rng=seed).toarray() for seed in range(1500)) / 1500
    assert np.abs(edge_frequencies - 0.3 * families.complete(6).toarray()).max() < 0.07


@pytest.mark.parametrize("disorder", ["gaussian", "signs"])
@pytest.mark.parametrize("family", [families.sk, families.diluted_sk])
def test_spin_glass_families_are_seeded_with_unit_field_variance(family, disorder):
    J = family(300, disorder=disorder, rng=1)
    assert (J.data**2).sum() / 300 == pytest.approx(1, abs=0.1)
    assert (family(300, disorder=disorder, rng=1) != J).nnz == 0
    assert (family(300, disorder=disorder, rng=2) != J).nnz > 0


def test_formula_families_have_expected_structure():
    formula = families.k_cnf(50, 7, 3, rng=0)
    assert (formula.min_width, formula.max_width, formula.degree, len(formula)) == (7, 7, 3, 21)
    assert (families.k_cnf(50, 7, 3, monotone=True).literals > 0).all()
    assert list(families.banded_cnf(7, 3, stride=2, monotone=True)) == [[1, 2, 3], [3, 4, 5], [5, 6, 7]]
    # A cycle's independent sets are counted by the Lucas numbers.
    hard_core_model = mc.Model(families.empty(10), families.hard_core(families.ring(10)))
    assert math.exp(mc.gibbs(hard_core_model, 0).log_z) == pytest.approx(123)


@pytest.mark.parametrize(("degree", "d", "bound"), [(2, 1, 0.1), (2, 2, 1.0), (3, 4, 1.0), (5, 10, 2.0)])
def test_thresholds_are_minimal_widths_satisfying_conditions(degree, d, bound):
    conditions = {
        thresholds.compute_theorem_2_width(degree, d, bound): lambda k: (
            k >= 4 * degree**3 * (1 + math.log(d * d * k + 1)) / math.log(1 + math.exp(-2 * bound))
        ),
        thresholds.compute_lemma_3_4_width(degree, d): lambda k: k > 10 * degree**3 * (1 + math.log(d * k * degree**2)),
        thresholds.compute_condition_f_width(bound, d): lambda k: (
            d / (1 + math.exp(-2 * bound)) ** k <= (k - 1) ** (k - 1) / k**k
        ),
    }
    for min_width, is_satisfied in conditions.items():
        assert is_satisfied(min_width)
        assert not is_satisfied(min_width - 1)

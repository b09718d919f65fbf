import networkx as nx
import numpy as np
import pytest
from hypothesis import find, given, settings

import mplecheck as mc
from mplecheck import reference, strategies


def find_minimal_example(strategy, predicate):
    return find(strategy, predicate, settings=settings(max_examples=3000))


@given(strategies.graphs(min_n=2, max_n=10, max_degree=3, connected=True))
def test_graphs_satisfy_size_degree_and_connectivity_constraints(graph):
    assert nx.is_connected(graph)
    assert 2 <= len(graph) <= 10
    assert max(degree for _, degree in graph.degree) <= 3


@given(strategies.couplings(min_n=2, connected=True, weights="paper"))
def test_paper_couplings_are_symmetric_and_scaled_by_max_degree(J):
    assert np.array_equal(J, J.T)
    assert not J.diagonal().any()
    assert set(np.abs(J[J != 0])) == {1 / (J != 0).sum(axis=1).max()}


@given(strategies.formulas(7, k=3, d=2))
def test_formulas_satisfy_width_and_degree_and_are_satisfiable(clauses):
    assert all(len({abs(literal) for literal in clause}) == 3 for clause in clauses)
    assert all(sum(variable in np.abs(clause) for clause in clauses) <= 2 for variable in range(1, 8))
    assert len(reference.law(np.zeros((7, 7)), clauses, 0, 0)[0])


@given(strategies.samples())
def test_samples_are_feasible(sample):
    assert reference.satisfies(sample[0].clauses, sample[1])


def count_solution_components(model):
    states = [tuple(state) for state in reference.law(model.dense, model.clauses, 0, 0)[0]]
    graph = nx.Graph((state, tuple(reference.flipped(state, i))) for state in states for i in range(model.n))
    return nx.number_connected_components(graph.subgraph(states))


def has_tied_fields(sample):
    model, spins = sample
    fields = model.dense @ spins
    return bool(set(fields[(spins > 0) & (fields != 0)]) & set(fields[spins < 0]))


@pytest.mark.integration
def test_edge_cases_are_generated_and_shrink_to_small_instances():
    assert find_minimal_example(strategies.samples(), lambda sample: not mc.flippable(*sample).all())[0].n == 1
    assert find_minimal_example(strategies.models(max_n=6), lambda model: count_solution_components(model) > 1).n <= 3
    assert find_minimal_example(strategies.samples(), has_tied_fields)[0].n <= 4
    assert find_minimal_example(strategies.models(), lambda model: model.edge_count and not model.degrees.all()).n == 3


def test_graph_with_a_cycle_shrinks_to_a_triangle():
    assert len(find_minimal_example(strategies.graphs(), lambda graph: bool(nx.cycle_basis(graph)))) == 3


@pytest.mark.parametrize(
    "constraints",
    [{"min_n": 5, "max_n": 4}, {"k": 9}, {"connected": True, "max_degree": 1}, {"weights": "odd"}, {"d": 0}],
)
def test_unsatisfiable_constraints_raise_input_error(constraints):
    with pytest.raises(mc.InputError):
        strategies.models(**constraints)

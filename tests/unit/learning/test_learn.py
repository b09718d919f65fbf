import itertools
import json
import os
from pathlib import Path
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.learning import existence, learn, newton, nonexistence_reasons

from support.helpers import invoke_cli

STUDIES_DIRECTORY = Path(os.environ.get("MPLECHECK_CORPUS", "no corpus")) / "studies"


def compute_reference_estimate(graph, clauses, spins):
    """Fit a reference family with a matrix for each edge and an indicator for each spin. NaN if there is no MPLE."""
    n, edges = len(graph), np.argwhere(np.triu(graph))
    edge_matrices = np.zeros((len(edges), n, n))
    for edge_matrix, (i, j) in zip(edge_matrices, edges):
        edge_matrix[i, j] = edge_matrix[j, i] = 1
    params = reference.mple(reference.Family(edge_matrices, clauses, np.eye(n)), spins, fixed={len(edges): 0.0})
    return np.tensordot(params[: len(edges)], edge_matrices, axes=1), params[-n:]


def generate_problem(rng):
    """Return a graph, clauses and so few samples that about half of the problems have no estimate."""
    n = int(rng.integers(3, 7))
    graph = np.triu(rng.random((n, n)) < rng.choice([0.5, 1.0]), 1)
    graph[0, 1] = True
    J = graph * rng.normal(0, 0.4, (n, n))
    clauses = list(families.k_cnf(n, 3, 1, rng=rng)) if rng.random() < 0.4 else []
    law = mc.gibbs(mc.Model(J + J.T, clauses), 1.0, rng.normal(0, 0.3, n))
    spins = law.sample(int(rng.integers(n + 1, 10 * n)), rng=rng)
    if rng.random() < 0.3:
        spins[rng.random(spins.shape) < 0.05] = 0
    return graph | graph.T, clauses, spins


def replace_zeros_with_nan(spins):
    return np.where(spins == 0, np.nan, spins)


@pytest.mark.parametrize("use_certificate", [True, False])
def test_existence_and_values_match_reference(use_certificate, monkeypatch):
    if not use_certificate:
        monkeypatch.setattr(existence, "find_uncertified_parameters", lambda *_: np.array([0]))
    recession_spy = Mock(wraps=nonexistence_reasons.format_recession_reason)
    monkeypatch.setattr(nonexistence_reasons, "format_recession_reason", recession_spy)
    rng, problem_count, estimate_count = np.random.default_rng(0), 120, 0
    for _ in range(problem_count):
        graph, clauses, spins = generate_problem(rng)
        is_complete_graph = graph.sum() == len(graph) * (len(graph) - 1)
        result = learn(replace_zeros_with_nan(spins), None if is_complete_graph else graph, clauses)
        expected_couplings, expected_fields = compute_reference_estimate(graph, clauses, spins)
        assert result.exists == np.isfinite(expected_fields).all() == (not result.reason)
        assert "could be found or ruled out" not in result.reason
        assert result.fields == pytest.approx(expected_fields, abs=1e-6, nan_ok=True)
        if result.exists:
            assert result.couplings == pytest.approx(expected_couplings, abs=1e-6)
            estimate_count += 1
    other_failure_count = problem_count - estimate_count - recession_spy.call_count
    assert min(estimate_count, recession_spy.call_count, other_failure_count) >= 10


def test_certificate_rejects_problems_without_estimate(monkeypatch):
    """The solver is patched to report convergence after any number of iterations."""
    original_maximize, rng, checked_count = newton.maximize_objective, np.random.default_rng(1), 0
    monkeypatch.setattr(
        newton,
        "maximize_objective",
        lambda objective: newton.NewtonResult(original_maximize(objective).evaluation, True),
    )
    for iteration_count in itertools.islice(itertools.cycle([1, 3, 8, 20, 60]), 150):
        monkeypatch.setattr(newton, "_MAX_ITERATION_COUNT", iteration_count)
        graph, clauses, spins = generate_problem(rng)
        if np.isnan(compute_reference_estimate(graph, clauses, spins)[1]).all():
            checked_count += 1
            assert not learn(replace_zeros_with_nan(spins), graph, clauses).exists
    assert checked_count > 50


@pytest.mark.parametrize("graph", [None, families.ring(6)], ids=["all pairs", "ring"])
def test_exact_frequencies_recover_true_parameters_under_formula(graph):
    rng = np.random.default_rng(2)
    J, fields = families.disordered(families.ring(6), rng=rng).toarray(), rng.normal(0, 0.3, 6)
    clauses = [[1, -2, 4], [-3, 5, 6]]
    states, probabilities, _ = reference.law(J, clauses, 0.5, fields)
    counts = np.round(probabilities * 1e12).astype(np.int64)
    result = learn(states, graph, clauses, counts=counts)
    assert result.couplings == pytest.approx(0.5 * J, abs=1e-6)
    assert result.fields == pytest.approx(fields, abs=1e-6)
    assert mc.gibbs(result.model, 1.0, result.fields).magnetization == pytest.approx(probabilities @ states, abs=1e-5)
    assert np.abs(learn(states, graph, counts=counts).fields - fields).max() > 0.1


@pytest.mark.parametrize("has_graph", [True, False], ids=["sparse graph", "all pairs"])
def test_estimate_has_zero_score_with_many_samples(has_graph):
    graph = families.lattice(4, 15)
    spins = mc.gibbs(mc.Model(graph), 0.4, 0.05).sample(3000, rng=3)
    result = learn(spins, graph if has_graph else None)
    theta = spins @ result.couplings + result.fields
    products = spins.T @ (spins - np.tanh(theta))
    edge_mask = graph.toarray() if has_graph else 1 - np.eye(60)
    assert np.abs((products + products.T) * edge_mask).max() < 1e-6 * len(spins)
    assert result.log_pseudolikelihood == pytest.approx((spins * theta - np.logaddexp(theta, -theta)).sum())
    assert not result.couplings[edge_mask == 0].any()


def test_degree_may_exceed_sample_count():
    star = nx.to_scipy_sparse_array(nx.star_graph(700))
    spins = mc.gibbs(mc.Model(star), 0.01).sample(100, rng=4)
    assert learn(spins, star).exists


def test_estimate_is_invariant_to_counts_coding_and_row_order():
    spins = mc.gibbs(mc.Model(families.ring(40)), 0.3, 0.1).sample(300, rng=5)
    counts = np.random.default_rng(5).integers(0, 4, len(spins))
    expected = learn(np.repeat(spins, counts, axis=0)).couplings
    for coded_spins in (spins, spins > 0, (spins + 1) // 2):
        assert learn(coded_spins[::-1], counts=counts[::-1]).couplings == pytest.approx(expected, abs=1e-6)


def test_labels_are_preserved_and_joined():
    graph = nx.path_graph("abcd")
    spins = mc.gibbs(mc.Model(graph), 0.4, [0.5, 0, 0, -0.5]).sample(400, rng=6)
    frame = pd.DataFrame(spins, columns=list("abcd"))
    unlabeled_result = learn(spins, nx.to_numpy_array(graph))
    labeled_result = learn(frame[list("cadb")], graph)
    assert isinstance(unlabeled_result.couplings, np.ndarray)
    assert labeled_result.couplings.loc[list("abcd"), list("abcd")].to_numpy() == pytest.approx(
        unlabeled_result.couplings
    )
    assert labeled_result.fields["d"] == pytest.approx(unlabeled_result.fields[3])
    assert ["c", "b", pytest.approx(unlabeled_result.couplings[1, 2])] in labeled_result.to_frame().to_numpy().tolist()
    assert list(learn(frame).fields.index) == list(learn(frame, nx.to_numpy_array(graph)).fields.index) == list("abcd")
    with pytest.raises(mc.InputError, match="x"):
        learn(frame.rename(columns={"a": "x"}), graph)


def draw_rademacher(sample_count, n):
    return np.random.default_rng(7).choice([-1.0, 1.0], (sample_count, n))


def set_column(spins, column_index, values):
    spins[:, column_index] = values
    return spins


def drop_rows_with_equal_triple(spins):
    return spins[np.abs(spins[:, [3, 17, 30]].sum(axis=1)) < 3]


@pytest.mark.parametrize(
    ("spins", "clauses", "reason_pattern"),
    [
        (draw_rademacher(1, 10**5), None, "too few samples: all pairs of 100,000 spins"),
        (draw_rademacher(44, 40), None, r"too few samples \(44 for 820 parameters\)"),
        (set_column(draw_rademacher(200, 9), 2, -1), None, "spin 2 is -1 in every sample"),
        (
            set_column(draw_rademacher(200, 9), 2, draw_rademacher(200, 9)[:, 4]),
            None,
            "no scored sample has spin 2 at -1 with spin 4 at",
        ),
        (set_column(draw_rademacher(200, 9), 2, 1), [[3]], "in no sample is spin 2 observed .* free to flip"),
        (set_column(draw_rademacher(200, 9), 2, np.nan), None, "complete samples, and there are 0"),
        (drop_rows_with_equal_triple(draw_rademacher(1500, 40)), None, "among spins 3, 17 and 30 grow without limit"),
    ],
)
def test_reason_describes_nonexistence(spins, clauses, reason_pattern):
    result = learn(spins, None, clauses)
    assert not result.exists
    assert np.isnan(result.fields).all()
    assert np.isnan(result.couplings[0, 1])
    with pytest.raises(mc.InputError, match=reason_pattern):
        result.to_frame()


@pytest.mark.parametrize(
    ("arguments", "message_pattern"),
    [
        ((mc.Model(families.ring(3)), draw_rademacher(9, 3)), "must be the samples"),
        ((np.zeros((0, 3)),), "one in each row"),
        (([[1, 1], [1]],), "equal length"),
        ((draw_rademacher(9, 3), families.ring(4)), "4"),
        (([[1, 1, 1], [1, 1, 1], [-1, -1, 1]], None, [[1, 2]]), "sample 3 violates"),
    ],
)
def test_learn_rejects_invalid_arguments(arguments, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        learn(*arguments)


@pytest.mark.integration
def test_adhd_study_matches_stored_estimate():
    result = learn(pd.read_csv(STUDIES_DIRECTORY / "ADHD.csv").drop(columns="group"))
    expected = pd.read_csv(STUDIES_DIRECTORY / "ADHD_learned.csv", index_col=0)
    assert result.log_pseudolikelihood == pytest.approx(-2028.72596, abs=1e-5)
    assert (result.couplings + np.diag(result.fields) - expected).abs().to_numpy().max() < 1e-6


@pytest.mark.integration
@pytest.mark.parametrize(
    ("samples_file", "matrix_file", "tolerance"),
    [("a_samples.csv", "a_RPLE_learned.csv", 1e-3), ("output_samples.csv", "input_adjacency.csv", 0.05)],
)
def test_published_histograms_match_published_matrices(samples_file, matrix_file, tolerance):
    """The first matrix is a node-wise fit with a small penalty, and the second holds the true parameters."""
    table, expected = (np.loadtxt(STUDIES_DIRECTORY / name, delimiter=",") for name in (samples_file, matrix_file))
    result = learn(table[:, 1:], counts=table[:, 0].astype(int))
    assert result.couplings + np.diag(result.fields) == pytest.approx(expected, abs=tolerance)


def test_cli_output_round_trips(write, tmp_path):
    spins = mc.gibbs(mc.Model(families.ring(3)), 0.4, [0.3, 0, -0.3]).sample(500, rng=8)
    frame = pd.DataFrame(spins > 0, columns=["b", "a", "c"])
    expected, data_path, output_path = (
        learn(frame),
        write("data.csv", frame.astype(int).to_csv(index=False)),
        tmp_path / "out.csv",
    )
    assert (
        f"{expected.log_pseudolikelihood:.5f}" in invoke_cli("learn", "--spins", data_path, "--out", output_path).output
    )
    saved_weights = pd.read_csv(output_path).set_index(["source", "target"]).weight
    assert [saved_weights["b", "c"], saved_weights["c", "c"]] == pytest.approx(
        [expected.couplings.b.c, expected.fields.c]
    )
    assert mc.read_model(output_path, diagonal="fields").n == 3
    assert invoke_cli("learn", "--spins", data_path, "--out", output_path).exit_code == 2

    graph_path = write("graph.csv", "source,target\na,c\nb,c\n")
    graph_output = json.loads(invoke_cli("learn", "--spins", data_path, "--graph", graph_path, "--json").stdout)
    expected_fields = learn(frame, nx.path_graph("acb")).fields
    assert dict(zip(graph_output["labels"], graph_output["fields"])) == pytest.approx(expected_fields.to_dict())
    assert len(graph_output["couplings"]) == 2


def test_cli_reports_too_few_samples_and_escapes_formula_labels(write, tmp_path):
    small_sample_path = write("few.csv", "a,b,c\n1,0,1\n0,1,1\n")
    assert "too few samples" in invoke_cli("learn", "--spins", small_sample_path).output
    assert json.loads(invoke_cli("learn", "--spins", small_sample_path, "--json").stdout)["couplings"] is None
    formula_label_path = write("odd.csv", "=A1,b\n1,0\n0,1\n1,1\n0,0\n")
    invoke_cli("learn", "--spins", formula_label_path, "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").source[0] == "'=A1"


@pytest.mark.integration
def test_cli_reproduces_published_studies():
    adhd_result = invoke_cli("learn", "--spins", STUDIES_DIRECTORY / "ADHD.csv", "--ignore", "group")
    assert "-2028.72596" in adhd_result.output
    histogram_output = json.loads(
        invoke_cli("learn", "--spins", STUDIES_DIRECTORY / "a_samples.csv", "--counts", 1, "--json").stdout
    )
    assert [edge["weight"] for edge in histogram_output["couplings"]] == pytest.approx(
        [0.09935, 0.20068, 0.29951], abs=1e-3
    )

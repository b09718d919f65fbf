"""Compare real public files with their manifest. MPLECHECK_CORPUS is the corpus directory."""

import json
import math
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mplecheck as mc
from mplecheck.options import format_flags

from support.helpers import invoke_cli

pytestmark = pytest.mark.integration
CORPUS_DIRECTORY = Path(os.environ.get("MPLECHECK_CORPUS", "no corpus"))
MANIFEST_ENTRIES = (
    json.loads((CORPUS_DIRECTORY / "manifest.json").read_text())["files"] if CORPUS_DIRECTORY.exists() else []
)
EXPECTED = {entry["file"]: entry["expected"] for entry in MANIFEST_ENTRIES}

# For each file that must be rejected: a fragment of the error message, and the option that resolves it.
EXPECTED_ERRORS = {
    "cnf/dubois100.cnf": ("598 clauses", {"clause_end": "line"}),
    "cnf/complex2.cnf": ("6 clauses", {"clause_end": "zero"}),
    "cnf/kissat_varidxexceeded": ("13 variables", {"clause_end": "zero"}),
    "graphs/gka1b.sparse": ("QUBO", {"diagonal": "drop"}),
    "graphs/001b.qubo": ("QUBO", {"diagonal": "drop"}),
    "graphs/chimera128_001.txt": ("local field", {"diagonal": "drop"}),
    "graphs/Ragusa16.mtx": ("not symmetric", {"symmetrize": "either"}),
    "graphs/tiny_05.matrixmarket": ("not symmetric", {"symmetrize": "either"}),
    "graphs/13_AdjacencyDirectedWeighted.csv": ("not symmetric", {"symmetrize": "either"}),
    "graphs/CAIeq.csv": ("not symmetric", {"symmetrize": "either"}),
}


def load_corpus_model(name, input_name):
    options = {}
    if name in EXPECTED_ERRORS:
        message_pattern, options = EXPECTED_ERRORS[name]
        [(option, value)] = options.items()
        with pytest.raises(mc.InputError, match=f"{message_pattern}.*--{option.replace('_', '-')} {value}"):
            mc.read_model(**{input_name: CORPUS_DIRECTORY / name})
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        return mc.read_model(**{input_name: CORPUS_DIRECTORY / name}, **options), " ".join(
            str(notice.message) for notice in notices
        )


def test_corpus_is_present():
    assert len(MANIFEST_ENTRIES) >= 49, "set MPLECHECK_CORPUS"


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("cnf/")])
def test_formula_matches_manifest(name):
    expected, (model, notices) = EXPECTED[name], load_corpus_model(name, "cnf")
    assert model.n == expected["counted_over_variables"]
    assert len(model.clauses) == expected["clauses"] - expected["tautologies"]
    if not expected["tautologies"]:
        assert model.formula.min_width == expected["min_clause_width"]
        assert model.formula.max_width == expected["max_clause_width"]
    for keyword in ("projection", "weights"):
        assert (keyword in notices) == (keyword in expected["outcome"])
    if not expected["satisfiable"]:
        with pytest.raises(mc.InputError, match="unsatisfiable"):
            mc.gibbs(model, 0.0)
    else:
        assert mc.gibbs(model, 0.0).log_z == pytest.approx(math.log(expected["model_count"]), abs=1e-10)


@pytest.mark.parametrize("name", [name for name, expected in EXPECTED.items() if "sum_weights" in expected])
def test_graph_matches_manifest(name):
    expected, (model, notices) = EXPECTED[name], load_corpus_model(name, "couplings")
    weights = model.edges[2]
    actual = {
        "n": model.n,
        "edges": model.edge_count,
        "max_degree": model.max_degree,
        "sum_weights": weights.sum(),
        "max_abs_row_sum": model.max_row_sum,
        "negative_edges": (weights < 0).sum(),
        "isolated_nodes": (model.degrees == 0).sum(),
    }
    assert actual == pytest.approx({key: expected[key] for key in actual}, abs=1e-6)
    assert (f"dropped {expected['nonzero_diagonal_entries']:,} " in notices) == bool(
        expected["nonzero_diagonal_entries"]
    )


PEPPER_OPTIONS = {"spins": "gumpertz.pepper.txt", "lattice": "row,quadrat", "column": "disease"}
FIT_CASES = [
    ("karate.edgelist", 0, {"couplings": "karate.edgelist", "spins": "karate.labels", "plus": 1}),
    ("karate.edgelist", 1, {"couplings": "../graphs/out.ucidata-zachary", "spins": "karate.labels", "plus": 1}),
    ("karate.graphml", 0, {"couplings": "karate.graphml", "column": "Faction", "plus": 1, "weight": "none"}),
    ("karate.graphml", 1, {"couplings": "karate.graphml", "spins": "karate.graphml", "column": "Faction", "plus": 1}),
    ("polbooks.gml", 0, {"couplings": "polbooks.gml", "column": "value", "plus": "c"}),
    ("polbooks.gml", 1, {"couplings": "polbooks.gml", "column": "value", "plus": "c", "drop": "n"}),
    ("polblogs_edges.csv", 0, {"couplings": "polblogs_edges.csv", "spins": "polblogs_labels.csv"}),
    ("hydrocotyle.csv", 0, {"spins": "hydrocotyle.csv", "lattice": "X,Y", "column": "obs"}),
    ("gumpertz.pepper.txt", 0, PEPPER_OPTIONS | {"where": "field=F1"}),
    ("gumpertz.pepper.txt", 1, PEPPER_OPTIONS | {"where": "field=F2"}),
    (
        "wiebe.wheat.uniformity.txt",
        0,
        {"spins": "wiebe.wheat.uniformity.txt", "lattice": "row,col", "threshold": "median"},
    ),
]


def read_labelled_sample(**options):
    paths = {
        input_name: CORPUS_DIRECTORY / "labelled" / options[input_name]
        for input_name in ("couplings", "spins")
        if input_name in options
    }
    return mc.read_sample(**options | paths)


@pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")
@pytest.mark.parametrize(("name", "fit_index", "options"), FIT_CASES)
def test_fit_matches_manifest(name, fit_index, options):
    expected = EXPECTED[f"labelled/{name}"]["mple"][fit_index]
    model, spins = read_labelled_sample(**options)
    assert (model.n, model.edge_count, (spins > 0).sum()) == (expected["n"], expected["edges"], expected["n_plus"])
    assert spins[0] @ model.couplings @ spins[0] == expected["sum_s_i_m_i"]
    fit = mc.fit(model, spins)
    assert fit.exists == expected["exists"]
    if fit.exists:
        assert (fit.beta, fit.h) == pytest.approx((expected["beta"], expected["h"]), abs=2e-7)
    else:
        assert "separation" in fit.reason
        assert np.isnan(fit.beta)


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"couplings": "polbooks.gml", "column": "value"}, "third value.*--plus"),
        (PEPPER_OPTIONS, "line 402.*--where"),
        ({"spins": "wiebe.wheat.uniformity.txt", "lattice": "row,col"}, "--threshold"),
    ],
)
def test_read_sample_rejects_ambiguous_spins(options, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        read_labelled_sample(**options)


@pytest.fixture
def resolve_study_path(monkeypatch, tmp_path):
    """Enter the studies directory, write two derived input files, and return a function that resolves paths."""
    monkeypatch.chdir(CORPUS_DIRECTORY / "studies")
    pepper = pd.read_csv("../labelled/gumpertz.pepper.txt", sep="\t")
    pepper.loc[(pepper.field == "F2") & (pepper.row == 5) & (pepper.quadrat == 4), "water"] = np.nan
    pepper.to_csv(tmp_path / "pepper.csv", index=False)
    np.savetxt(tmp_path / "complete.txt", 1 - np.eye(18))
    return lambda value: str(tmp_path / value) if value in ("pepper.csv", "complete.txt") else value


HYDROCOTYLE_OPTIONS = {"spins": "../labelled/hydrocotyle.csv", "lattice": "X,Y", "column": "obs"}
FRIENDSHIP_OPTIONS = {"couplings": "s50-friendships-directed.net", "spins": "s50-outcome.txt", "symmetrize": "either"}
STUDIES = {
    "hydrocotyle": (
        HYDROCOTYLE_OPTIONS | {"covariates": ["altitude", "temperature"]},
        {"beta": 0.361428, "h": -0.191562, "altitude": -0.057303, "temperature": 0.049811},
    ),
    "hydrocotyle's diagonals": (HYDROCOTYLE_OPTIONS | {"diagonals": True}, {"beta": 0.277111, "diagonal": 0.149090}),
    "pepper": (
        PEPPER_OPTIONS | {"spins": "pepper.csv", "where": "field=F2", "covariates": "water,leaf"},
        {"beta": 0.183602, "h": -2.978203, "water": 0.236604, "leaf": 0.151340, "scored": 395},
    ),
    "smoking": (FRIENDSHIP_OPTIONS, {"beta": 0.274253, "h": -0.254612}),
    "smoking with covariates": (
        FRIENDSHIP_OPTIONS | {"covariates": "sport,alcohol", "covariate_file": "s50-contattr.txt"},
        {"beta": 0.217762, "h": -0.471278, "sport": -0.370731, "alcohol": 0.287182},
    ),
    "Columbus": (
        {"couplings": "columbus.gal", "spins": "columbus.csv", "column": "CRIME", "threshold": "median"},
        {"beta": 0.419393, "h": -0.215072},
    ),
    "Menteith": ({"spins": "menteith_bin.txt", "lattice": "grid"}, {"beta": 0.669864, "h": -0.044993}),
    "ADHD": (
        {"couplings": "complete.txt", "spins": "ADHD.csv", "where": "group=1"},
        {"beta": 0.042922, "h": 0.157392, "scored": 146 * 18},
    ),
    "three spins, counted": (
        {"couplings": "a_RPLE_learned.csv", "spins": "a_samples.csv", "counts": 1},
        {"beta": 1.002005, "h": -0.000529},
    ),
    "nine spins, counted": (
        {"couplings": "input_adjacency.csv", "spins": "output_samples.csv", "counts": 1},
        {"beta": 0.982790, "h": -0.042114},
    ),
}


@pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")
@pytest.mark.parametrize("name", STUDIES)
def test_study_estimates_match_in_api_and_cli(resolve_study_path, name):
    study_options, expected = STUDIES[name]
    options = {option: resolve_study_path(value) for option, value in study_options.items()}
    fit = mc.fit(*mc.read_sample(**options))
    cli_output = json.loads(invoke_cli("fit", "--json", *format_flags(options)).stdout)
    api_estimates = fit.params.to_dict() | {"scored": fit.flippable}
    cli_estimates = {key: row["estimate"] for key, row in cli_output["parameters"].items()}
    for actual in (api_estimates, cli_estimates | {"scored": cli_output["flippable"]}):
        assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_hydrocotyle_fit_from_frame_matches_published_estimates(resolve_study_path):
    frame = pd.read_csv(HYDROCOTYLE_OPTIONS["spins"]).sample(frac=1, random_state=0)
    fit = mc.fit(*mc.read_sample(spins=frame, lattice="X,Y", covariates=["altitude", "temperature"]))
    assert [float(f"{value:.3g}") for value in fit.params] == [0.361, -0.192, -0.0573, 0.0498]


@pytest.mark.parametrize(
    ("name", "options", "expected_sizes"),
    [
        ("s50-friendships-directed.net", {"symmetrize": "either"}, (50, 74, 74)),
        ("columbus.gal", {}, (49, 115, 115)),
        ("baltk4.GWT", {"weight": "none", "symmetrize": "either"}, (211, 512, 512)),
        ("virginia_queen.gal", {}, (136, 293, 293)),
        ("desmith.gal", {}, (10, 13, 13)),
        ("Stranke94.net", {}, (10, 45, -1844)),
    ],
)
def test_study_graphs_have_expected_sizes(resolve_study_path, name, options, expected_sizes):
    model = mc.read_model(name, **options)
    assert (model.n, model.edge_count, model.edges[2].sum()) == expected_sizes


@pytest.mark.parametrize(
    ("input_name", "name", "message_pattern"),
    [
        ("couplings", "baltk4.GWT", "distances"),
        ("couplings", "5x5_v1.bqm", "dimod"),
        ("couplings", "simple6.uai", "UAI"),
        ("cnf", "xor.cnf", "XOR"),
    ],
)
def test_unsupported_file_error_names_cause(resolve_study_path, input_name, name, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.read_model(**{input_name: name})


def test_fit_recovers_diagonal_fields(resolve_study_path):
    """The samples are a million draws at beta = 1 from the matrix, including its diagonal fields."""
    fit = mc.fit(*mc.read_sample("input_adjacency.csv", "output_samples.csv", counts=1, diagonal="fields"))
    assert fit.params.tolist() == pytest.approx([1, 0, 1], abs=0.01)

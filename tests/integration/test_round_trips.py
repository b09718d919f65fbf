"""A random study written by other libraries in any order is read back exactly, or the error suggests a valid option."""

import re
import subprocess
from collections import Counter

import numpy as np
import pytest

import mplecheck as mc

from support import writers

pytestmark = pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")


def compute_spin_field_pairs(J, spins):
    """Return the sorted (spin, local field) pairs, which determine the fit regardless of node order."""
    return np.array(sorted(zip(np.ravel(spins), np.ravel(spins @ J).round(9))))


def read_with_suggested_options(couplings, spins, allowed_options):
    """Read with no options, then add those that each error suggests. Return the result and the option names."""
    options = {}
    while True:
        try:
            return mc.read_sample(couplings, spins, **options), list(options)
        except mc.InputError as error:
            message = str(error)
        suggested_options = [flag.replace("-", "_") for flag in re.findall(r"--(?:no-)?([a-z-]+)", message)]
        untried_options = [name for name in suggested_options if name in allowed_options and name not in options]
        assert untried_options, f"the error suggests no untried option from {allowed_options}: {message}"
        options[untried_options[0]] = allowed_options[untried_options[0]]


def assert_study_is_recovered(study, couplings, spins, allowed_options):
    (model, actual_spins), required_options = read_with_suggested_options(couplings, spins, allowed_options)
    assert compute_spin_field_pairs(model.dense, actual_spins) == pytest.approx(
        compute_spin_field_pairs(study.J.to_numpy(), study.spins.to_numpy())
    )
    return required_options


def run_round_trip(seed, directory, graph_writers):
    rng = np.random.default_rng(seed)
    write_graph = graph_writers[rng.integers(len(graph_writers))]
    is_unlabelled = write_graph is writers.write_unlabelled_matrix
    study = writers.generate_study(rng, ["zero_based", "one_based"][rng.integers(2)] if is_unlabelled else None)
    spin_writers = [writers.write_labelled_samples] + [writers.write_node_table] * 2 * (len(study.spins) == 1)
    # Unlabelled spins are in ascending node order, unlike a shuffled matrix or text labels.
    if isinstance(study.nodes[0], int) and write_graph is not writers.write_labelled_matrix and study.nodes[0] < 2:
        spin_writers.append(writers.write_unlabelled_samples)
    couplings, graph_options = write_graph(study, directory / f"graph{seed}")
    spins, spin_options = study.choose_one(*spin_writers)(study, directory / f"spins{seed}")
    return assert_study_is_recovered(study, couplings, spins, graph_options | spin_options)


GRAPH_WRITERS = [
    *[writers.write_edge_table] * 2,
    writers.write_labelled_matrix,
    writers.write_networkx_file,
    writers.write_unlabelled_matrix,
]


@pytest.mark.integration
def test_round_trip_with_python_writers(tmp_path):
    case_count = 250
    required_options = [run_round_trip(seed, tmp_path, GRAPH_WRITERS) for seed in range(case_count)]
    print(
        f"{sum(map(bool, required_options))} of {case_count} rejected without options:",
        Counter(name for names in required_options for name in names),
    )
    assert 0 < sum(map(bool, required_options)) < case_count


@pytest.mark.integration
def test_round_trip_with_igraph_writer(tmp_path):
    for seed in range(150):
        assert not {"weight", "format"} & set(run_round_trip(seed, tmp_path, [writers.write_igraph_file]))


R_PROGRAM = """
for (case in list.dirs(".", recursive = FALSE)) {
  read <- function(name, ...) read.csv(file.path(case, name), check.names = FALSE, ...)
  J <- as.matrix(read("J.csv", row.names = 1))
  nodes <- read("nodes.csv")
  tables <- list(edges = read("edges.csv"), matrix = J, frame = data.frame(J), bare = unname(J),
                 nodes = nodes[sample(nrow(nodes)), ], samples = read("samples.csv"))
  for (name in names(tables)) {
    to <- function(suffix) file.path(case, paste0(name, suffix))
    write.csv(tables[[name]], to(".a"))
    write.csv2(tables[[name]], to(".b"), row.names = FALSE)
    write.table(tables[[name]], to(".c"))
    write.table(tables[[name]], to(".d"), quote = FALSE, sep = "\\t")
  }
}
"""


@pytest.mark.integration
def test_round_trip_with_r_writers(tmp_path):
    import pandas as pd

    studies = {}
    for seed, label_scheme in enumerate(["one_based", "zero_based", "sparse_integers", "numbered_names"] * 3):
        study = writers.generate_study(np.random.default_rng(seed), label_scheme)
        study.spins = study.spins[:1]
        (directory := tmp_path / str(seed)).mkdir()
        study.J.to_csv(directory / "J.csv")
        pd.DataFrame(study.draw_edge_list(), columns=["from", "to", "weight"]).to_csv(
            directory / "edges.csv", index=False
        )
        study.spins.iloc[0].rename("y").rename_axis("id").to_csv(directory / "nodes.csv")
        study.spins[study.permute_items(study.nodes)].to_csv(directory / "samples.csv", index=False)
        studies[directory] = study, label_scheme
    subprocess.run(["Rscript", "-e", "set.seed(1)", "-e", R_PROGRAM], cwd=tmp_path, check=True)
    for directory, (study, label_scheme) in studies.items():
        for graph_name in ["edges", "matrix"] + ["frame", "bare"] * (label_scheme in ("zero_based", "one_based")):
            for spins_name in ("nodes", "samples"):
                for suffix in (".a", ".b", ".c", ".d"):
                    if (graph_name, suffix) != ("frame", ".b"):  # X1, X2, … alone are not the nodes 1, 2, ….
                        assert not assert_study_is_recovered(
                            study, directory / (graph_name + suffix), directory / (spins_name + suffix), {}
                        )

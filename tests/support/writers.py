"""A random study, and writers that save it with different libraries and layouts.

Each writer also returns the options that resolve its file's ambiguities. The reader may require no other option.
"""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

LABEL_SCHEMES = {
    "zero_based": lambda n: list(range(n)),
    "one_based": lambda n: list(range(1, n + 1)),
    "sparse_integers": lambda n: [51001 + 2 * index * index for index in range(n)],
    "names": lambda n: ["Åsa", "Bo", "cy", "Di Ng", "Ed", "Flo", "Gus", "Hal", "Ivy", "Jo", "Kim", "Lu"][:n],
    "numbered_names": lambda n: [f"s{index + 1:02}" for index in range(n)],
}


@dataclass
class RandomStudy:
    J: pd.DataFrame
    spins: pd.DataFrame
    """A row for each sample."""
    is_weighted: bool
    rng: np.random.Generator

    @property
    def nodes(self):
        return self.J.index.tolist()

    def draw_bernoulli(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choose_one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def permute_items(self, items):
        return [items[index] for index in self.rng.permutation(len(items))]

    def draw_edge_list(self):
        pairs = [(u, v) for index, u in enumerate(self.nodes) for v in self.nodes[:index] if self.J.loc[u, v]]
        return [(*self.permute_items(pair), float(self.J.loc[pair])) for pair in self.permute_items(pairs)]

    def build_graph(self, weight_name="weight"):
        graph = nx.Graph()
        graph.add_edges_from(
            (u, v, {weight_name: weight} if self.is_weighted else {}) for u, v, weight in self.draw_edge_list()
        )
        return graph

    def encode_spins(self, spins):
        minus_value, plus_value = self.choose_one((-1, 1), (0, 1), (False, True), ("no", "yes"), (1, 2), (-1.0, 1.0))
        return spins.map(lambda spin: plus_value if spin > 0 else minus_value)


def generate_study(rng, label_scheme=None):
    n = int(rng.integers(5, 13))
    nodes = LABEL_SCHEMES[label_scheme or list(LABEL_SCHEMES)[rng.integers(len(LABEL_SCHEMES))]](n)
    upper_mask = np.triu(rng.random((n, n)) < 0.3, 1) | np.eye(n, k=1, dtype=bool)
    weight_choices = [1, rng.normal(size=(n, n)).round(6), rng.choice([-1, 1], (n, n)), rng.integers(1, 9, (n, n))]
    weight_index = rng.integers(len(weight_choices))
    J = (upper_mask * weight_choices[weight_index]).astype(float)
    spins = rng.choice([-1, 1], (rng.choice([1, 1, 1, 3, n, 20]), n))
    spins[:, :2] = [1, -1]
    return RandomStudy(pd.DataFrame(J + J.T, nodes, nodes), pd.DataFrame(spins, columns=nodes), weight_index > 0, rng)


def save_frame(study, frame, path, *, index, header):
    """Save ``frame`` as text or as a spreadsheet and return the path, or return the DataFrame itself."""
    format_name = study.choose_one(",", ",", "\t", ";", "xlsx", "object")
    if format_name == "object" and header:
        return frame if index else frame.reset_index(drop=True)
    if format_name == "xlsx":
        frame.to_excel(path.with_suffix(".xlsx"), index=index, header=header)
        return path.with_suffix(".xlsx")
    encoding = study.choose_one("utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252")
    sep, decimal = (";", ",") if format_name == ";" else ("\t" if format_name == "\t" else ",", ".")
    frame.to_csv(path, sep=sep, decimal=decimal, index=index, header=header, encoding=encoding)
    return path


def write_edge_table(study, path):
    endpoint_names = study.choose_one(["source", "target"], ["From", "To"], ["i", "j"], ["pupil", "friend"])
    weight = study.choose_one("weight", "J", "corr")
    frame = pd.DataFrame(study.draw_edge_list(), columns=[*endpoint_names, weight])
    frame = frame if study.is_weighted else frame[endpoint_names]
    index, header = study.draw_bernoulli(0.3), study.draw_bernoulli(0.7)
    if header and study.draw_bernoulli(0.3):
        frame = frame.assign(**study.choose_one({"kind": "friend of"}, {"year": 2019}, {"id": range(len(frame))}))
    if header and study.draw_bernoulli():
        frame = frame[study.permute_items(list(frame))]
    names = {name: name if header else str(column_index + 1 + index) for column_index, name in enumerate(frame)}
    allowed_options = {}
    if (index and not header) or (
        header and "pupil" in endpoint_names and list(frame) not in (endpoint_names, [*endpoint_names, weight])
    ):
        allowed_options["ends"] = [names[endpoint_name] for endpoint_name in endpoint_names]
    if (index and not header) or (header and {"corr", "year"} & set(frame)):
        allowed_options["weight"] = names.get(weight, "none")
    if (not header or "pupil" in endpoint_names) and not study.is_weighted and isinstance(study.nodes[0], str):
        allowed_options["header"] = header
    if not header and frame.iloc[0].tolist()[: 3 - index] in ([0, 1, 2], [1, 2]):
        allowed_options["header"] = False
    if len(frame) <= frame.shape[1] + 2 or not header:
        allowed_options["format"] = "edges"
    return save_frame(study, frame, path, index=index, header=header), allowed_options


def write_labelled_matrix(study, path):
    frame = study.J.loc[study.permute_items(study.nodes)]
    index, header = study.choose_one((True, True), (True, True), (True, False), (False, True))
    frame = frame[study.permute_items(study.nodes) if index and header else frame.index]
    source = save_frame(study, frame, path, index=index, header=header)
    return source, {} if index and header else {"header": header}


def write_networkx_file(study, path):
    name = study.choose_one("weight", "weight", "J", "bias")
    graph = study.build_graph(name)
    writers = [nx.write_gml, nx.write_graphml, None]
    if name == "weight":
        writers += [nx.write_pajek] + [nx.write_edgelist] * ("Di Ng" not in graph)
    if write := study.choose_one(*writers):
        write(graph, path)
    return path if write else graph, {"weight": name} if name == "bias" else {"header": False, "format": "edges"}


def write_unlabelled_matrix(study, path):
    J = study.J.to_numpy()
    suffix, write = study.choose_one(
        (".npy", lambda output_path: np.save(output_path, J)),
        (".npz", lambda output_path: sparse.save_npz(output_path, sparse.csr_array(J))),
        (".txt", lambda output_path: np.savetxt(output_path, J)),
        (".mtx", lambda output_path: scipy.io.mmwrite(output_path, sparse.coo_array(J))),
        (".mtx", lambda output_path: scipy.io.mmwrite(output_path, J)),
        (".mat", lambda output_path: scipy.io.savemat(output_path, {"W": sparse.csc_array(J), "n": len(J)})),
    )
    write(path.with_suffix(suffix))
    return path.with_suffix(suffix), {}


def write_igraph_file(study, path):
    import igraph

    edges = [(str(u), str(v), weight) for u, v, weight in study.draw_edge_list()]
    graph = igraph.Graph.TupleList([edge[: 2 + study.is_weighted] for edge in edges], weights=study.is_weighted)
    formats = ["graphml"] + ["gml"] * ("Åsa" not in study.nodes) + ["ncol"] * ("Di Ng" not in study.nodes)
    format_name = study.choose_one(*formats)
    graph.write(
        str(path), format=format_name, **({"weights": None} if format_name == "ncol" and not study.is_weighted else {})
    )
    return path, {"header": False}


def write_node_table(study, path):
    id_name, spin_name = study.choose_one("id", "node", "pupil", "plot_id"), study.choose_one("spin", "smokes")
    frame = pd.DataFrame({id_name: study.nodes, spin_name: study.encode_spins(study.spins.iloc[0]).to_numpy()})
    n = len(frame)
    extra_columns = {
        "sex": study.rng.choice([*"fm"], n),
        "age": study.rng.normal(40, 9, n),
        "rank": study.rng.permutation(n) + 1,
    }
    index, header = study.draw_bernoulli(0.4), study.draw_bernoulli(0.8)
    if header:
        frame = frame.assign(**{name: values for name, values in extra_columns.items() if study.draw_bernoulli(0.25)})
        frame = frame[study.permute_items(list(frame))] if study.draw_bernoulli() else frame
    frame = frame.iloc[study.rng.permutation(n)]
    frame = frame.reset_index(drop=True) if study.draw_bernoulli() else frame
    names = {name: name if header else str(column_index + 1 + index) for column_index, name in enumerate(frame)}
    allowed_options = {}
    if frame.shape[1] > 2 or (index and not header):
        allowed_options["column"] = names[spin_name]
    if (id_name == "pupil" and list(frame) != [id_name, spin_name]) or (index and (id_name == "pupil" or not header)):
        allowed_options["id_column"] = names[id_name]
    return save_frame(study, frame, path, index=index, header=header), allowed_options


def write_labelled_samples(study, path):
    frame = study.encode_spins(study.spins)[study.permute_items(study.nodes)]
    if study.draw_bernoulli(0.25):
        return save_frame(study, frame.T, path, index=True, header=True), {"transpose": True}
    allowed_options = {}
    if study.draw_bernoulli(0.3):
        name, values = study.choose_one(("group", 1), ("time", study.rng.random(len(frame))), ("note", "seen"))
        frame.insert(study.rng.integers(frame.shape[1]), name, values)
        allowed_options = {"ignore": name} if name != "time" or len(frame) < 3 else {}
    return save_frame(study, frame, path, index=study.draw_bernoulli(), header=True), allowed_options


def write_unlabelled_samples(study, path):
    frame = study.encode_spins(study.spins).set_axis(range(len(study.nodes)), axis=1)
    allowed_options = {"order": "sorted"}
    if study.draw_bernoulli(0.3):
        np.save(path.with_suffix(".npy"), study.spins.to_numpy().squeeze())
        return path.with_suffix(".npy"), allowed_options
    index, header = study.draw_bernoulli(0.3), study.draw_bernoulli(0.3)
    if len(frame) == 1 and study.draw_bernoulli():
        frame = frame.T
        allowed_options |= {"spins_header": header, "id_column": "none"} | (
            {"column": "2"} if index else {"decimal": "comma"}
        )
    elif index and not header:
        allowed_options["ignore"] = "1"
    return save_frame(study, frame, path, index=index, header=header), allowed_options

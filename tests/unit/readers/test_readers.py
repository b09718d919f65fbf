import gzip
import io
import lzma
import warnings
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mplecheck as mc
from mplecheck import strategies

pytestmark = pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")

EDGES = [(1, 2, 0.5), (2, 3, -1.5), (3, 4, 2.0), (4, 5, 0.25), (1, 5, -1.0), (2, 5, 3.0)]
J = np.zeros((5, 5))
for i, j, weight in EDGES:
    J[i - 1, j - 1] = J[j - 1, i - 1] = weight
GRAPH = nx.relabel_nodes(nx.from_numpy_array(J), lambda node: node + 1)
SPINS = [1, -1, -1, 1, 1]


def format_edge_lines(template, edges=EDGES):
    return "".join(template.format(*edge) + "\n" for edge in edges)


def save_to_bytes(save, *arguments, **options):
    save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


CSV = "source,target,weight\n" + format_edge_lines("{},{},{}")
COUPLING_FILES = {
    "spaces": format_edge_lines("{} {} {}"),
    "tabs and comments": "# a graph\n% of five\n" + format_edge_lines("{}\t{}\t{}"),
    "from zero, with gaps": format_edge_lines("{} {} {}", [(10 * (i - 1), 10 * (j - 1), w) for i, j, w in EDGES]),
    "both directions": format_edge_lines("{0} {1} {2}\n{1} {0} {2}"),
    "header": CSV,
    "other letter case": CSV.upper(),
    "columns in another order": "Weight,From,To\n" + format_edge_lines("{2},{0},{1}"),
    "padded": format_edge_lines("{}   , {} ,{}"),
    "names": format_edge_lines('"node {}","node {}",{}'),
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "title and blank rows": "My couplings,,\n,,\n" + CSV.replace("\n3", "\n\n,,\n3"),
    "row numbers": pd.DataFrame(EDGES, columns=["i", "j", "w"]).to_csv(),
    "networkx edge list": "\n".join(nx.generate_edgelist(GRAPH)),
    "rudy": "5 6 \r\n" + format_edge_lines("{} {} {}"),
    "DIMACS graph": "c five\np edge 5 6\n" + format_edge_lines("e {} {} {}"),
    "bare matrix": save_to_bytes(np.savetxt, J),
    "matrix with a diagonal": save_to_bytes(np.savetxt, J + np.eye(5), delimiter=","),
    "matrix with names": pd.DataFrame(J, [*"abcde"], [*"abcde"]).to_csv(),
    "matrix with its columns renamed and moved": pd.DataFrame(J, [*"abcde"], [*"ABCDE"]).iloc[:, ::-1].to_csv(),
    "matrix with NA on its diagonal": save_to_bytes(np.savetxt, J + np.diag([np.nan] * 5)),
    "matrix with numbers as names": pd.DataFrame(J).to_csv(),
    "R's write.table": pd.DataFrame(J, [*"abcde"], [*"abcde"]).to_csv(sep=" ", index_label=False, quoting=2),
    "Matrix Market": save_to_bytes(scipy.io.mmwrite, sparse.coo_array(J)),
    "Matrix Market array": save_to_bytes(scipy.io.mmwrite, J, symmetry="general"),
    "npy": save_to_bytes(np.save, J),
    "npz": save_to_bytes(np.savez, J=J),
    "sparse npz": save_to_bytes(sparse.save_npz, sparse.csr_array(J)),
    "GML": "\n".join(nx.generate_gml(GRAPH)),
    "GraphML": "\n".join(nx.generate_graphml(GRAPH)),
}


@pytest.mark.parametrize("format_name", COUPLING_FILES)
def test_read_model_gives_same_couplings_for_every_format(write, format_name):
    assert mc.read_model(write("file", COUPLING_FILES[format_name])).dense.tolist() == J.tolist()


@pytest.mark.parametrize(
    ("content", "message_pattern", "options", "expected_weight_sum"),
    [
        ("1 2 1\n2 1 3\n2 3 1\n3 2 1\n", "line 1.*--symmetrize", {"symmetrize": "mean"}, 3),
        ("# Directed graph\n1 2\n2 3\n", "line 2.*--symmetrize", {"symmetrize": "either"}, 2),
        ("1 1 0.5\n1 2 3\n", "line 1.*local field.*--diagonal drop", {"diagonal": "drop"}, 3),
        ("p qubo 0 2 1 1\n0 0 1\n0 1 2\n", "QUBO.*--diagonal drop", {"diagonal": "drop"}, 2),
        ("1 2 1\n1 2 3\n", "line 2.*--repeats sum", {"repeats": "sum"}, 4),
        ("1 2 3\n1 2 3\n", "line 2.*--repeats once", {"repeats": "once"}, 3),
        ("0 1 2\n1 0 3\n2 3 0\n", "--format matrix", {"format": "matrix"}, 6),
        ("4 3\n1 2\n2 3\n3 4\n", "line 1.*--format rudy", {"format": "rudy"}, 3),
        ("a,b\nc,d\nd,e\n", "line 1.*--no-header", {"header": False}, 3),
        ("1;2;1.234\n2;3;2\n", "line 1.*--decimal", {"decimal": "comma"}, 1236),
        ("1\t2\t0.5\n2\t3\t1,234\n", "line 2.*--decimal", {"decimal": "point"}, 1234.5),
        ("ann bob\nann. cy\nann cy\n", "line 2.*trailing period", {"format": "edges"}, 3),
        (",1,2,3\n1,,5,5\n2,5,,5\n3,5,5,\n", "line 1.*--no-header", {"header": False}, 21),
        ("1 2 5 7\n2 3 5 8\n", "--weight", {"weight": 4}, 15),
        ("ann bob\nAnn cy\nann cy\n", "line 2.*--format edges", {"format": "edges"}, 3),
    ],
)
def test_ambiguous_input_error_names_resolving_option(write, content, message_pattern, options, expected_weight_sum):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.read_model(write("file", content))
    assert mc.read_model(write("file", content), **options).edges[2].sum() == expected_weight_sum


MATRIX_MARKET_BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"


@pytest.mark.parametrize(
    ("input_name", "content", "message_pattern"),
    [
        ("couplings", "", "no data"),
        ("couplings", "\x0b", "no data"),
        ("couplings", "1 2 1\n2 3 nan\n", "line 2"),
        ("couplings", "1,2,1\n2,3,\n", "line 2: a number is missing"),
        ("couplings", "from,to,weight\n1,2,\n2,3,\n3,4,\n4,5,\n", "line 2: a number is missing"),
        ("couplings", "from,to\n", "a header and no data"),
        ("couplings", "1,2\n#REF!,3\n3,4\n", "line 2: the node '#REF!'"),
        ("couplings", "0,NA,1,1\n1,0,1,1\n1,1,0,1\n1,1,1,0\n", "line 1: 'NA'"),
        ("couplings", pd.DataFrame(J, [*"abcde"], [*"abcdf"]).to_csv(), "the row 'e'"),
        ("couplings", "5 7\n" + format_edge_lines("{} {} {}"), "declares 7 edges"),
        ("couplings", "1 2\n".encode("utf-16-le"), "UTF-8"),
        ("couplings", save_to_bytes(np.save, np.array([{}])), "NumPy"),
        ("couplings", MATRIX_MARKET_BANNER + "2 2 1\n2 1 1,5\n", "line 3"),
        ("couplings", "1000000000000 1\n1 2 1\n", "limit"),
        ("couplings", "p edge 1000000000000 1\ne 1 2\n", "limit"),
        ("couplings", MATRIX_MARKET_BANNER + "1000000000000 1000000000000 1\n2 1 1\n", "limit"),
        ("cnf", "p cnf 1000000000000 1\n1 0\n", "limit"),
        ("cnf", "p cnf 3 3\n1 2\n2 3 0\n-1 0\n", "2 clauses.*declares 3.*--clause-end line"),
        ("cnf", "p cnf 2 1\n1 3 0\n", "2 variables, but 3 occurs"),
        ("cnf", "p wcnf 2 1\n1 2 0\n", "line 1"),
        ("cnf", "p cnf 2 1\n1 x 0\n", "line 2: 'x'"),
    ],
)
def test_input_error_names_file_and_cause(write, input_name, content, message_pattern):
    with pytest.raises(mc.InputError, match=f"input_file: .*{message_pattern}"):
        mc.read_model(**{input_name: write("input_file", content)})


def test_read_model_rejects_archive_above_size_limit(write, tmp_path, monkeypatch):
    monkeypatch.setattr("mplecheck.readers.files.MAX_BYTES", 10**4)
    with zipfile.ZipFile(tmp_path / "J.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("J.npy", save_to_bytes(np.save, np.zeros((100, 100))))
    for path in (write("J.gz", gzip.compress(b"1 2\n" * 10**4, mtime=0)), tmp_path / "J.npz"):
        with pytest.raises(mc.InputError, match="limit"):
            mc.read_model(path)


def test_read_model_drops_self_loops_with_notice(write):
    with pytest.warns(mc.InputNotice, match="dropped 1 self-loops"):
        assert mc.read_model(write("file", "1 1\n1 2\n")).edge_count == 1


def test_read_model_normalizes_unicode_and_skips_comment_rows(write):
    with pytest.warns(mc.InputNotice, match="skipped 1 rows"):
        assert mc.read_model(write("file", "from,to\nZo\u00eb,Al\n#tag,Al\nZoe\u0308,Bo\n")).n == 3


CNF = "p cnf 4 2\n1 -2 0\n2 3 0\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain", CNF),
        ("f.gz", gzip.compress(CNF.encode(), mtime=0)),
        ("f.xz", lzma.compress(CNF.encode())),
        ("satlib", CNF + "%\n0\n"),
        ("split", "c 100% so\np  cnf\t4 2\r\n1\n  c inside\n-2 0 2 3 0 c after"),
        ("unclosed", CNF[:-3]),
        ("redundant", "p cnf 4 3\n1 -2 1 0\n4 -4 0\n2 3 0\n"),
        ("weighted", "c ind 1 2 0\n" + CNF + "w 1 0.5\n"),
    ],
)
def test_read_model_gives_same_formula_for_every_cnf_variant(write, name, content):
    model = mc.read_model(cnf=write(name, content))
    assert (model.n, model.clauses) == (4, [[1, -2], [2, 3]])


def test_isolated_node_keeps_variable_index(write):
    model = mc.read_model(write("g", "1 2\n2 4\n"), write("f", CNF))
    assert (list(model.labels), model.degrees.tolist()) == ([1, 2, 3, 4], [1, 2, 0, 1])
    with pytest.raises(mc.InputError, match="--index-base"):
        mc.read_model(write("g", "2 3\n"), write("f", CNF))


SPIN_FILES = {
    "vector": ("1\n-1\n-1\n1\n1\n", {}),
    "0/1 with a header": ("spin\n1\n0\n0\n1\n1\n", {}),
    "one row": ("+,-,-,+,+", {}),
    "npy": (save_to_bytes(np.save, np.array(SPINS) > 0), {}),
    "joined by id": ("id,vote\n5,Yes\n4,yes\n3,NO\n2,no\n1,yes\n", {}),
    "columns joined by name": ("5,4,3,2,1\n1,1,-1,-1,1\n", {}),
    "two labels": ("1;left\n2;right\n3;right\n4;left\n5;left\n", {"plus": "left"}),
    "one of three labels": ("1 a\n2 b\n3 c\n4 a\n5 a\n", {"plus": "a"}),
    "a named column": ("node,x,y\n1,0,1\n2,0,0\n3,1,0\n4,1,1\n5,0,1\n", {"column": "Y"}),
    "measurements": ("3.5\n1\n2\n7\n2.5\n", {"threshold": 2}),
}


@pytest.mark.parametrize("format_name", SPIN_FILES)
def test_read_sample_gives_same_spins_for_every_format(write, format_name):
    content, options = SPIN_FILES[format_name]
    assert mc.read_sample(write("g", CSV), write("s", content), **options)[1].tolist() == [SPINS]


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        ("1 a\n2 b\n3 c\n4 a\n5 a\n", "line 3.*third value.*--plus"),
        ("1,1\n2,0\n3,0\n4,1\n", "have no spin, such as 5"),
        ("1,1\n2,0\n3,0\n4,1\n5,1\n5,0\n", "line 6.*more than once"),
        ("1\n0\n0\n1\n", "4 spins, but the graph has 5"),
        ("node,x,y\n1,0,1\n2,0,0\n3,1,0\n4,1,1\n5,0,1\n", "--column"),
    ],
)
def test_read_sample_rejects_invalid_spins(write, content, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.read_sample(write("g", CSV), write("s", content))


def test_read_sample_includes_observed_isolated_node(write):
    model, spins = mc.read_sample(write("g", "1 2\n2 4\n"), write("s", "4,1\n3,0\n2,1\n1,1\n"))
    assert (model.degrees.tolist(), spins.tolist()) == ([1, 2, 0, 1], [[1, 1, -1, 1]])


def test_read_sample_reads_spins_from_node_attribute(write):
    nx.set_node_attributes(graph := GRAPH.copy(), dict(zip(GRAPH, "yxxyy")), "side")
    for text in (nx.generate_gml(graph), nx.generate_graphml(graph)):
        assert mc.read_sample(write("g", "\n".join(text)), column="side")[1].tolist() == [SPINS]


def test_where_option_selects_lattice_with_missing_sites(write):
    rows = "field,x,y,ill\nA,1,1,Y\nA,2,1,N\nA,1,2,N\nA,3,2,Y\nB,1,1,N\n"
    with pytest.raises(mc.InputError, match=r"line 6.*--where"):
        mc.read_sample(spins=write("s", rows), lattice="x,y", column="ill")
    model, spins = mc.read_sample(spins=write("s", rows), lattice="x,y", column="ill", where="field=A")
    assert (model.to_data()["edges"], spins.tolist()) == ([[0, 1, 1], [0, 2, 1]], [[1, -1, -1, 1]])


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


@given(strategies.models(min_n=4, connected=True), st.sampled_from(" \t,;|"), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_read_model_round_trips_written_models(input_directory, model, delimiter, newline):
    rows = [("from", "to", "weight"), *model.to_data()["edges"]]
    (input_directory / "g").write_text(newline.join(delimiter.join(map(str, row)) for row in rows))
    clauses = [" ".join(map(str, [*clause, 0])) for clause in model.clauses]
    (input_directory / "f").write_text(newline.join([f"p cnf {model.n} {len(clauses)}", *clauses]))
    assert mc.read_model(input_directory / "g", input_directory / "f").to_data() == model.to_data()


NUMERIC_TOKENS = ["0", "1", "2", "3", "-1", "1.5", "1,5", "1e999", "9" * 20, "²", "٣"]
TOKENS = [*NUMERIC_TOKENS, "a", "NA", "p", "cnf", "edge", "e", "c", "%", "#", '"', "{", "from", "to", ""]
TABLES = st.builds(
    lambda rows, delimiter: "\n".join(map(delimiter.join, rows)).encode(),
    st.lists(st.lists(st.sampled_from(TOKENS), max_size=6), max_size=7),
    st.sampled_from(" ,;\t"),
)


@st.composite
def corrupted_files(draw):
    content = draw(st.sampled_from([*COUPLING_FILES.values(), *(content for content, _ in SPIN_FILES.values()), CNF]))
    content = content if isinstance(content, bytes) else content.encode()
    for _ in range(draw(st.integers(1, 3))):
        offset = draw(st.integers(0, len(content)))
        inserted_bytes = draw(st.sampled_from([*TOKENS, "\n", " ", ",", "\t"])).encode()
        content = content[:offset] + inserted_bytes + content[offset + draw(st.integers(0, 6)) :]
    return content


@pytest.mark.parametrize("input_name", ["couplings", "cnf", "spins", "lattice"])
@settings(max_examples=250)
@given(content=st.one_of(TABLES, corrupted_files(), st.binary(max_size=20)))
def test_any_input_parses_or_raises_input_error(input_directory, input_name, content):
    (input_directory / "any").write_bytes(content)
    (input_directory / "g").write_text(CSV)
    try:
        with warnings.catch_warnings(action="ignore", category=mc.InputNotice):
            if input_name in ("couplings", "cnf"):
                model = mc.read_model(**{input_name: input_directory / "any"})
            else:
                graph_options = {"lattice": "1,2"} if input_name == "lattice" else {"couplings": input_directory / "g"}
                model, spins = mc.read_sample(spins=input_directory / "any", **graph_options)
                model.observe(spins)
    except mc.InputError:
        return
    assert len(model.labels) == model.n

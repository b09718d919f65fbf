"""Non-tabular formats, lattices, counts, covariates and local fields, compared with hand-computed values."""

import io
import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image
from scipy import sparse

import mplecheck as mc
from mplecheck.readers import Options, read_inputs

pytestmark = pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")

PATH_EDGES = [[0, 1, 1], [1, 2, 1], [2, 3, 1]]
PATH_MATRIX = np.eye(4, k=1) + np.eye(4, k=-1)
NAMED_EDGE_LIST = "from,to\nZoë,Åsa\nÅsa,Łuk\nŁuk,Di\n"
GAL_BODY = "1 1\n2\n2 2\n1 3\n3 2\n2 4\n4 1\n3\n"
GWT_TEMPLATE = "0 4 plots.shp PID\n1 2 {0}\n2 1 {0}\n2 3 {0}\n3 2 {0}\n3 4 {0}\n4 3 {0}\n"
MATRIX_MARKET_BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
GRAPHML_TEMPLATE = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'
SINGLE_EDGE_TEMPLATE = (
    '<graph edgedefault="undirected"><node id="a"/><node id="b"/><edge source="a" target="b"/>{}</graph>'
)


def save_to_bytes(save, *arguments, **options):
    save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def write_workbook(stream, **sheets):
    with pd.ExcelWriter(stream) as workbook:
        for name, frame in sheets.items():
            frame.to_excel(workbook, sheet_name=name, index=False, startrow=2, startcol=1)


EDGE_FRAME = pd.read_csv(io.StringIO(NAMED_EDGE_LIST))
SIGNED_MATRIX_MARKET = MATRIX_MARKET_BANNER + "4 4 3\n2 1 +1\n3 2 1.\n4 3 1e0\n"
PATH_GRAPH_FILES = {
    "GAL": "4\n" + GAL_BODY,
    "GAL with a layer": "0 4 plots PID\n" + GAL_BODY,
    "GWT": GWT_TEMPLATE.format(1),
    "Pajek": '% four\n*Vertices 4\n1 "a a" 0.1 0.2\n2 b\n3 c\n4 d\n*Arcs\n*Edges\n1 2\n2 3 1\n3 4 c Red\n',
    "Pajek lists": "*Network x\n*vertices 4\n*Edgeslist\n2 1 3\n3 4\n",
    "Pajek arcs and edges": "*Vertices 4\n*Arcs\n1 2\n2 1\n*Edges\n2 3\n3 4\n",
    "Pajek matrix": "*Vertices 4\n*Matrix\n0 1 0 0\n1 0 1 0\n0 1 0 1\n0 0 1 0\n",
    "MATLAB": save_to_bytes(scipy.io.savemat, {"W": PATH_MATRIX, "n": 4, "note": "a path"}),
    "MATLAB sparse": save_to_bytes(scipy.io.savemat, {"Problem": {"A": sparse.csc_array(PATH_MATRIX), "name": "path"}}),
    "Excel": save_to_bytes(write_workbook, edges=EDGE_FRAME),
    "UTF-16": NAMED_EDGE_LIST.encode("utf-16"),
    "Windows-1252": NAMED_EDGE_LIST.replace("Ł", "L").encode("cp1252"),
    "write.csv": '"","V1","V2","V3","V4"\n"1",0,1,0,0\n"2",1,0,1,0\n"3",0,1,0,1\n"4",0,0,1,0\n',
    "one triangle": ",a,b,c,d\na,,,,\nb,1,,,\nc,0,1,,\nd,0,0,1,\n",
    "write.table": "from to\n1 1 2\n2 2 3\n3 3 4\n",
    "Matrix Market with a plus": SIGNED_MATRIX_MARKET,
    "ids of twenty digits": "".join(f"{10**19 + index},{10**19 + index + 1}\n\n" for index in range(3)),
    "007 beside 7": "6 7\n7 07\n07 8\n",
}


@pytest.mark.parametrize("format_name", PATH_GRAPH_FILES)
def test_read_model_parses_path_graph_in_every_format(write, format_name):
    assert mc.read_model(write("file", PATH_GRAPH_FILES[format_name])).to_data()["edges"] == PATH_EDGES


def test_read_model_prefers_utf_8_to_windows_1252(write):
    assert mc.read_model(write("file", "é,Ã,−2\n")).to_data()["edges"] == [[0, 1, -2]]
    assert mc.read_model(write("file", NAMED_EDGE_LIST.encode("cp1252", errors="ignore"))).labels[:2] == ["Zoë", "Åsa"]


@pytest.mark.parametrize(
    ("content", "expected_weights"),
    [
        ('graph [ node [ id 0 label "5e3" ] node [ id 1 ] edge [ source 0 target 1 weight 5e-05 ] ]', [5e-05]),
        (
            GRAPHML_TEMPLATE.format(
                '<key id="w" for="all" attr.name="weight" attr.type="double"><default>-0.5</default></key>'
                '<key id="p" for="node" attr.name="pos" attr.type="vector_float"/>' + SINGLE_EDGE_TEMPLATE.format("")
            ),
            [-0.5],
        ),
        ("# vartype=SPIN\n0 1 2.0\n1 0 2.0\n", [4]),
        ("0.1,0.5,-0.25\n0.5,0.2,0.75\n-0.25,0.75,0.3\n", [0.5, -0.25, 0.75]),
        ("J,i,j\n7,1,2\n", [7]),
        ("1 2 0.1234567890123456789\n2 3 0.000000000000000000012345\n", [0.1234567890123456789, 1.2345e-20]),
    ],
)
def test_read_model_parses_weight_edge_cases_exactly(write, content, expected_weights):
    assert mc.read_model(write("file", content)).edges[2].tolist() == expected_weights


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        ("%%MatrixMarket matrix array real symmetric\n3 3\n0\n1\n2\n", "declares 6 entries, but there are 3"),
        (MATRIX_MARKET_BANNER + "3 3 2\n2 1 1 9\n3 2 1 9\n", "3 fields, not 4"),
        (MATRIX_MARKET_BANNER + "3 3 2\n3 1 1\n2 1.0 7\n", "line 4: an index"),
        (MATRIX_MARKET_BANNER + "3 3 2\n2 1 1\n3 2\n", "line 4.*fewer fields"),
        (GRAPHML_TEMPLATE.format(SINGLE_EDGE_TEMPLATE.format("") * 2), "2 graphs"),
        (
            GRAPHML_TEMPLATE.format(SINGLE_EDGE_TEMPLATE.format('<node id="c"><graph><node id="d"/></graph></node>')),
            "nested",
        ),
        (
            GRAPHML_TEMPLATE.format(SINGLE_EDGE_TEMPLATE.format('<edge source="a" target="z"/>')),
            "'z', which is not a declared node",
        ),
        ("0 4 plots PID\n" + GAL_BODY.replace("2 2\n1 3", "2 2\n1"), "line 5: the node 2 has 2 neighbours"),
        ("0 5 plots PID\n" + GAL_BODY, "declares 5 nodes"),
        ("*Vertices 2\n*Edges\n1 3\n", "line 3: '3' is not one of the 2"),
        ("50000000 1\n1 2 1\n", "references at most 2"),
        ("*Vertices 50000000\n*Edges\n1 2\n", "references at most 2"),
        ("source,target,corr\n1,2,NA\n2,3,0.5\n", "weight column is ambiguous"),
        ("1,2,1\n" * 262_144 + "1,2,1,9\n", "line 262145 has 4 fields"),
        ("a b\nb c .5\nc d .25\nd e 1\n", "line 2 has 3 fields, but line 1 has 2"),
        ("1 2\n2 3 .5\n3 4 .25\n4 5 1\n", "its weight is missing"),
        ("MARKOV\n2\n2 2\n", "UAI"),
        (b"DIMODBQM\x01\x00", "dimod"),
        (b"MATLAB 7.3 MAT-file", "-v7"),
        (b"PAR1\x15\x04", "Parquet"),
        ('{"nodes": []}', "JSON"),
        ("graph G {\n a -- b\n}", "DOT"),
        ("1,2\n".encode("cp932") + b"\x81\x8d", "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_read_model_rejects_malformed_and_unsupported_files(write, content, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.read_model(write("file", content))


def test_path_suffix_selects_sheet_or_variable(write):
    nodes = pd.DataFrame({"name": ["Di", "Zoë", "Łuk", "Åsa"], "ill": [True, True, False, False]})
    workbook = write("book.xlsx", save_to_bytes(write_workbook, edges=EDGE_FRAME, nodes=nodes))
    with pytest.raises(mc.InputError, match=r"book\.xlsx#edges"):
        mc.read_model(workbook)
    assert mc.read_sample(f"{workbook}#edges", f"{workbook}#nodes")[1].tolist() == [[1, -1, -1, 1]]
    matlab_path = write("data.mat", save_to_bytes(scipy.io.savemat, {"J": PATH_MATRIX, "s": [1, 1, 0, 1]}))
    assert mc.read_sample(f"{matlab_path}#J", f"{matlab_path}#s")[1].tolist() == [[1, 1, -1, 1]]


def test_gwt_requires_weight_option_and_declares_id_column(write):
    table = write("table", "rank,PID,y\n1,4,1\n2,3,0\n3,2,0\n4,1,0\n")
    with pytest.raises(mc.InputError, match=r"distances.*--weight none"):
        mc.read_model(write("file", GWT_TEMPLATE.format(2.5)))
    model, spins = mc.read_sample(write("file", GWT_TEMPLATE.format(2.5)), table, weight="none", column="y")
    assert (model.to_data()["edges"], spins.tolist()) == (PATH_EDGES, [[-1, -1, -1, 1]])
    assert mc.read_model(write("file", GWT_TEMPLATE.format(2.5)), weight=3).edges[2].tolist() == [2.5] * 3


def test_unsorted_integer_nodes_require_order_for_unlabelled_spins(write):
    for graph in (nx.Graph([(3, 1), (1, 2)]), write("file.gal", "3\n3 1\n1\n1 2\n3 2\n2 1\n1\n")):
        model, spins = mc.read_sample(graph, {1: 1, 2: 0, 3: 0})
        assert model.degrees[spins[0] > 0].tolist() == [2]
        with pytest.raises(mc.InputError, match="--order sorted"):
            mc.read_sample(graph, [1, 0, 0])
        assert mc.read_sample(graph, [1, 0, 0], order="sorted")[0].degrees.tolist() == [2, 1, 1]
        assert mc.read_sample(graph, [1, 0, 0], order="graph")[0].degrees.tolist() == [1, 2, 1]


SAMPLE_ROWS = [[1, 1, 1, -1], [-1, -1, 1, 1], [1, -1, 1, -1]]
INTEGER_EDGE_LIST, LETTER_EDGE_LIST = "1 2\n2 3\n3 4\n", "from to\na b\nb c\nc d\n"


@pytest.mark.parametrize(
    ("graph", "content", "hint_pattern", "options"),
    [
        (INTEGER_EDGE_LIST, "rownames,A,B,C,D\n1,1,1,1,0\n2,0,0,1,1\n3,1,0,1,0\n", None, {}),
        (INTEGER_EDGE_LIST, "1110\n0011\n1010\n", None, {}),
        (INTEGER_EDGE_LIST, "1 0 1\n1 0 0\n1 1 1\n0 1 0\n", "--transpose", {"transpose": True}),
        (INTEGER_EDGE_LIST, "7,1,1,1,0\n8,0,0,1,1\n9,1,0,1,0\n", "--ignore", {"ignore": "1"}),
        (
            INTEGER_EDGE_LIST,
            "q2,q1,q3,q4\n1,1,1,0\n0,0,1,1\n1,0,1,0\n",
            "'q2' precedes.*--id-column none",
            {"id_column": "none"},
        ),
        (LETTER_EDGE_LIST, "d,a,b,c,g\n0,1,1,1,1\n1,0,0,1,1\n0,0,0,0,0\n0,1,0,1,1\n", "'g'", {"where": "g=1"}),
        (LETTER_EDGE_LIST, "d,a,b,c,g\n0,1,1,1,1\n1,0,0,1,0\n0,1,0,1,1\n", "--ignore g", {"ignore": ["g"]}),
        (LETTER_EDGE_LIST, "1,1,1,0\n0,0,1,1\n1,0,1,0\n", "--order sorted", {"order": "sorted"}),
        (LETTER_EDGE_LIST, "who,s,t,u\nd,0,1,0\na,1,0,1\nb,1,0,0\nc,1,1,1\n", "--transpose", {"transpose": True}),
        ("1 2\n2 3\n", "1,1,1,0\n0,0,1,1\n1,0,1,0\n", "--index-base", {"index_base": 1}),
        ("a,b,1\nb,c,1\n", "d,a,b,c\n0,1,1,1\n1,0,0,1\n0,1,0,1\n", "--isolated d", {"isolated": "d"}),
    ],
)
def test_read_sample_parses_sample_tables_with_suggested_options(write, graph, content, hint_pattern, options):
    paths = write("graph", graph), write("spins", content)
    if hint_pattern:
        with pytest.raises(mc.InputError, match=hint_pattern):
            mc.read_sample(*paths)
    assert mc.read_sample(*paths, **options)[1].tolist() == SAMPLE_ROWS


@pytest.mark.parametrize(
    ("content", "hint_pattern", "options"),
    [
        ("id,spin\n1,+0.5\n2,-0.5\n3,-0.5\n4,+0.5\n", None, {}),
        (",id,spin\n0,3,0\n1,1,1\n2,4,1\n3,2,0\n", None, {}),
        ("id,spin,sex\n1,1,f\n2,0,f\n3,0,m\n4,1,m\n", "--column", {"column": "spin"}),
        ("y,pupil\n0,2\n1,1\n0,3\n1,4\n", "--id-column", {"column": "y", "id_column": "pupil"}),
        ("y,rank,age\n1,2,9.5\n0,1,8.5\n0,4,8.5\n1,3,9.5\n", "--id-column", {"column": "y", "id_column": "none"}),
        ("t,id,y\n1,1,1\n1,2,0\n1,3,0\n1,4,1\n2,1,0\n2,2,0\n2,3,0\n2,4,1\n", "--where", {"where": "t=1"}),
        ("0\n1\n0\n0\n1\n", "--spins-header", {"spins_header": True}),
        ("1,0\n-1,0\n-1,0\n1,0\n", "--decimal comma", {"decimal": "comma"}),
        ("A\na\na\nA\n", None, {"plus": "A"}),
    ],
)
def test_read_sample_parses_node_tables_with_suggested_options(write, content, hint_pattern, options):
    paths = write("graph", INTEGER_EDGE_LIST), write("spins", content)
    if hint_pattern:
        with pytest.raises(mc.InputError, match=hint_pattern):
            mc.read_sample(*paths)
    assert mc.read_sample(*paths, **options)[1].tolist() == [[1, -1, -1, 1]]


def test_read_sample_rejects_ambiguous_header_and_summary_row(write):
    with pytest.raises(mc.InputError, match="may be a header or data"):
        mc.read_sample(spins=write("raster", "l,0,1,1\n0,1,1,0\n1,1,0,0\n"), lattice="grid")
    with pytest.raises(mc.InputError, match="'Total' is not in the graph"):
        mc.read_sample(
            write("g", LETTER_EDGE_LIST), write("s", "id,y\na,1\nb,2\nc,3\nd,4\nTotal,10\n"), threshold="mean"
        )


def test_one_based_matrix_joins_series_by_index(write):
    model = mc.read_model(write("file", SIGNED_MATRIX_MARKET))
    assert model.to_spin_array(pd.Series([1, 0, 0, 0], [3, 1, 2, 4])).tolist() == [[-1, -1, 1, -1]]


def test_decimal_comma_option_does_not_affect_unambiguous_file(write):
    graph, spins = write("g", "from,to,weight\n1,2,1.250\n2,3,2.500\n"), write("s", "1,0\n-1,0\n1,0\n")
    assert mc.read_sample(graph, spins, decimal="comma")[0].edges[2].tolist() == [1.25, 2.5]


def test_row_numbers_are_not_joined_to_generated_gml_ids(write):
    graph = write("g", "\n".join(nx.generate_gml(nx.Graph([(3, 1), (1, 2)]))))
    with pytest.raises(mc.InputError, match="--id-column none"):
        mc.read_sample(graph, write("s", "0 0\n1 1\n2 0\n"))


def test_rank_column_is_not_selected_as_id_column(write):
    with pytest.raises(mc.InputError, match=r"'rank' may contain node labels.*--id-column none"):
        mc.read_sample(
            write("g", INTEGER_EDGE_LIST), write("s", "rank,y,x\n2,1,.5\n1,0,.5\n4,0,.5\n3,1,.5\n"), column="y"
        )


def test_first_row_with_isolated_node_is_parsed_as_data(write):
    table = write("spins", "9\tA\tM\n1\tA\tF\n2\tA\tF\n3\tB\tM\n4\tA\tF\n")
    model, spins = mc.read_sample(write("graph", INTEGER_EDGE_LIST), table, column=3, plus="F")
    assert (model.labels, spins.tolist()) == ([1, 2, 3, 4, 9], [[1, 1, -1, 1, -1]])


def test_fit_with_counts_equals_fit_with_repeated_rows(write):
    graph, counts = write("graph", INTEGER_EDGE_LIST), [3, 1, 2]
    expected = mc.fit(mc.read_model(graph), np.repeat(SAMPLE_ROWS, counts, axis=0)).params
    frame = pd.DataFrame(SAMPLE_ROWS, columns=[1, 2, 3, 4])
    headerless_path = write("bare", frame.assign(n=counts).iloc[:, [4, 0, 1, 2, 3]].to_csv(header=False, index=False))
    with pytest.raises(mc.InputError, match="--counts"):
        mc.read_sample(graph, headerless_path)
    sampleset = write("sampleset", frame.assign(energy=[-1.0, 1, 3], num_occurrences=counts).to_csv())
    for spins, column in ((headerless_path, 1), (sampleset, None), (frame.assign(n=counts), "n")):
        pair = mc.read_sample(graph, spins, counts=column)
        assert (pair[1].spins.tolist(), pair[1].counts.tolist()) == (SAMPLE_ROWS, counts)
        assert mc.fit(*pair).params.tolist() == pytest.approx(expected.tolist())


def test_read_inputs_accepts_samples_without_graph(write):
    inputs = read_inputs(None, None, write("s", ",b,a,count\n0,1,0,5\n1,0,0,2\n"), Options(), needs_graph=False)
    assert (inputs.model.labels, inputs.model.edge_count, inputs.spins.size) == (["b", "a"], 0, 7)


def test_missing_spin_is_unobserved_unless_node_is_dropped(write):
    paths = write("graph", INTEGER_EDGE_LIST), write("spins", "id,y\n1,1\n2,NA\n3,0\n4,-9\n")
    model, spins = mc.read_sample(*paths, missing=-9)
    assert (model.edge_count, np.nan_to_num(spins).tolist()) == (3, [[1, 0, -1, 0]])
    model, spins = mc.read_sample(*paths, missing=-9, drop="NA")
    assert (model.labels, model.edge_count, np.nan_to_num(spins).tolist()) == ([1, 3, 4], 1, [[1, -1, 0]])
    with pytest.raises(mc.InputError, match=r"line 3.*fewer fields"):
        mc.read_sample(paths[0], write("cut", "1,0,1,1\n1,1,0,\n1,1,0\n"))


def test_read_sample_reads_covariates_from_every_source(write):
    frame = pd.DataFrame({"y": [1, 0, 0, 1], "age": [1.5, np.nan, 3, 4], "soil": [2, 1, 1, 3]}, [*"abcd"])
    graph, permuted_frame = write("graph", LETTER_EDGE_LIST), frame.loc[[*"dbac"]]
    table = write("table", permuted_frame.rename_axis("id").to_csv(sep=";", decimal=",", na_rep="NA"))
    network = nx.path_graph("abcd")
    nx.set_node_attributes(network, frame.to_dict("index"))
    covariate_options = {"covariates": ["age,soil"], "categories": "soil"}
    for model, spins in (
        mc.read_sample(graph, table, **covariate_options),
        mc.read_sample(graph, permuted_frame, **covariate_options),
        mc.read_sample(graph, frame.y, covariate_file=table, **covariate_options),
        mc.read_sample(network, column="y", **covariate_options),
        mc.read_sample(graph, permuted_frame.y, covariates=frame[["age", "soil"]].astype({"soil": "category"})),
    ):
        assert model.covariate_names == ("age", "soil[2]", "soil[3]")
        assert np.nan_to_num(model.covariates, nan=-1).tolist() == [[1.5, 1, 0], [-1, 0, 0], [3, 0, 0], [4, 0, 1]]
        assert spins.tolist() == [[1, -1, -1, 1]]


@pytest.mark.parametrize(
    ("values", "message_pattern"),
    [
        ("1 2 2o 4", "line 4: '2o'"),
        ("w x y z", "a level for each row"),
        ("clay Clay sand sand", "only in its spelling"),
    ],
)
def test_read_sample_rejects_invalid_covariates(write, values, message_pattern):
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "y": [1, 0, 0, 1], "x": values.split()})
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.read_sample(write("graph", INTEGER_EDGE_LIST), write("table", frame.to_csv(index=False)), covariates="x")


IMAGE = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 0, 0]])
IMAGE_SPINS = 2 * IMAGE - 1
PAIR_SUMS = {
    "vertical": (IMAGE_SPINS[1:] * IMAGE_SPINS[:-1]).sum(),
    "horizontal": (IMAGE_SPINS[:, 1:] * IMAGE_SPINS[:, :-1]).sum(),
    "diagonal": (IMAGE_SPINS[1:, 1:] * IMAGE_SPINS[:-1, :-1]).sum()
    + (IMAGE_SPINS[1:, :-1] * IMAGE_SPINS[:-1, 1:]).sum(),
}
AXIS_PAIR_SUM = PAIR_SUMS["vertical"] + PAIR_SUMS["horizontal"]


def compute_pair_sums(model, spins):
    return {name: spins[0] @ J @ spins[0] / 2 for name, J in model.terms.items()}


def build_site_frame(x, y):
    rows = [
        (x[column_index], y[row_index], IMAGE[row_index, column_index])
        for row_index, column_index in np.ndindex(IMAGE.shape)
    ]
    return pd.DataFrame(rows, columns=["x", "y", "ill"]).sample(frac=1, random_state=0)


RASTER_FILES = {
    "text": save_to_bytes(np.savetxt, IMAGE, fmt="%d"),
    "packed": "1100\n1110\n0100\n",
    "pandas": pd.DataFrame(IMAGE).to_csv(),
    "pandas without an index": pd.DataFrame(IMAGE).to_csv(index=False),
    "Esri": "ncols 4\nnrows 3\ncellsize 5\nNODATA_value -9999\n1 1 0 0\n1 1 1 0\n0 1 0 0\n",
    "npy": save_to_bytes(np.save, IMAGE > 0),
    "PNG": save_to_bytes(Image.fromarray(IMAGE > 0).save, format="PNG"),
    "colours": save_to_bytes(Image.fromarray(np.uint8([[0, 0, 90], [250, 200, 0]])[IMAGE]).save, format="GIF"),
    "TIFF": save_to_bytes(Image.fromarray(np.uint16(IMAGE * 999)).save, format="TIFF"),
}


@pytest.mark.parametrize("format_name", RASTER_FILES)
def test_read_sample_parses_raster_in_every_format(write, format_name):
    model, spins = mc.read_sample(spins=write("raster", RASTER_FILES[format_name]), lattice="grid")
    assert spins.tolist() == model.to_spin_array(IMAGE).tolist() == [IMAGE_SPINS.ravel().tolist()]
    assert (compute_pair_sums(model, spins), model.coordinates[6].tolist()) == ({"beta": AXIS_PAIR_SUM}, [1, 2])


def test_lattice_options_determine_coupling_terms():
    for source, lattice, names in (
        (IMAGE, "grid", ("row", "column")),
        (build_site_frame(range(4), range(3)), "x,y", "xy"),
    ):
        assert compute_pair_sums(*mc.read_sample(spins=source, lattice=lattice, neighbours=8)) == {
            "beta": sum(PAIR_SUMS.values())
        }
        assert compute_pair_sums(*mc.read_sample(spins=source, lattice=lattice, directions=True, diagonals=True)) == {
            f"along_{names[0]}": PAIR_SUMS["horizontal"],
            f"along_{names[1]}": PAIR_SUMS["vertical"],
            "diagonal": PAIR_SUMS["diagonal"],
        }


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (16777214.1 + np.arange(4), range(3)),
        ([0, 0.33, 0.67, 1], [-10, 20, 50]),
        (1e-6 * np.arange(4), 0.1 * np.arange(3) + 52),
    ],
)
def test_lattice_infers_regular_spacing(write, x, y):
    table = build_site_frame(x, y)
    model, spins = mc.read_sample(spins=write("table", table.to_csv(index=False)), lattice="x,y")
    assert (compute_pair_sums(model, spins), model.edge_count) == ({"beta": AXIS_PAIR_SUM}, 17)
    assert model.coordinates.tolist() == table[["x", "y"]].to_numpy().tolist()


def test_lattice_rejects_irregular_spacing():
    with pytest.raises(mc.InputError, match="integer multiples of the spacing"):
        mc.read_sample(spins=build_site_frame([0, 1, 2.4, 3.4], range(3)), lattice="x,y")
    with pytest.raises(mc.InputError, match="--spacing"):
        mc.read_sample(spins=build_site_frame([0, 1, 3, 5], range(3)), lattice="x,y")
    assert (
        mc.read_sample(spins=build_site_frame([0, 1, 3, 5], range(3)), lattice="x,y", spacing="1")[0].edge_count == 11
    )


def test_lattice_joins_covariates_by_coordinates(write):
    table = build_site_frame(range(4), range(3))
    covariate_path = write("other", table.rename(columns={"ill": "copy"}).iloc[::-1].to_csv(index=False))
    for model, spins in (
        mc.read_sample(spins=table, lattice="x,y", covariate_file=covariate_path),
        mc.read_sample(spins=IMAGE, lattice="grid", covariate_file=write("copy.txt", RASTER_FILES["text"])),
        mc.read_sample(spins=IMAGE, lattice="grid", covariates={"copy": IMAGE}),
    ):
        assert (model.covariate_names, (2 * model.covariates.T - 1).tolist()) == (("copy",), spins.tolist())


WEIGHTED_ENTRIES = [(0, 1, 4.0), (1, 2, -8.0), (0, 0, 1.5), (2, 2, -0.5)]
ENTRY_LINES = "".join(f"{i} {j} {value}\n" for i, j, value in WEIGHTED_ENTRIES)


@pytest.mark.parametrize(
    ("content", "diagonal", "coupling_scale", "field_scale", "to_variables"),
    [
        (ENTRY_LINES, "fields", 0.3, 1, lambda s: s),
        (ENTRY_LINES, "beta-fields", 0.3, 0.3, lambda s: s),
        (ENTRY_LINES, "energy", -0.3, -0.3, lambda s: s),
        ("# vartype=BINARY\n" + ENTRY_LINES, "energy", -0.3, -0.3, lambda s: (s + 1) / 2),
        ("p qubo 0 3 2 2\n" + ENTRY_LINES, "energy", -0.3, -0.3, lambda s: (s + 1) / 2),
    ],
)
def test_diagonal_option_gives_documented_law(write, content, diagonal, coupling_scale, field_scale, to_variables):
    with pytest.raises(mc.InputError, match=f"--diagonal {diagonal}"):
        mc.read_model(write("file", content))
    model, h = read_inputs(write("file", content), None, None, Options(diagonal=diagonal)).resolve_fields(0.3, 0.1)
    law, states = model.law(0.3, h), np.array(list(itertools.product([-1, 1], repeat=3)))
    x = to_variables(states)
    expected = sum(
        field_scale * weight * x[:, i] if i == j else coupling_scale * weight * x[:, i] * x[:, j]
        for i, j, weight in WEIGHTED_ENTRIES
    )
    actual = np.einsum("ri,ij,rj->r", states, law.dense, states) / 2 + states @ law.fields
    assert np.ptp(actual - expected - 0.1 * states.sum(axis=1)) < 1e-12


def test_resolve_fields_rejects_implicitly_dropped_diagonal():
    matrix = PATH_MATRIX + np.diag([0.5, 0, 0, 0])
    with pytest.raises(mc.InputError, match="--diagonal fields"):
        read_inputs(matrix, None, None, Options()).resolve_fields(2, 0)
    assert read_inputs(matrix, None, None, Options(diagonal="drop")).resolve_fields(2, 0)[1] == 0
    assert read_inputs(matrix, None, None, Options(diagonal="beta-fields")).resolve_fields(2, 0)[1].tolist() == [
        1,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"where": "nosuch=1"},
        {"weight": "w"},
        {"header": True},
        {"ends": "1,2"},
        {"index_base": 0},
        {"clause_end": "line"},
        {"order": "graph"},
        {"directions": True},
        {"neighbours": 8},
        {"spacing": "1"},
        {"categories": "x"},
        {"covariates": "x"},
        {"isolated": "x"},
        {"decimal": "comma"},
        {"spins_header": True},
        {"plus": 1, "threshold": 0},
    ],
    ids=str,
)
def test_read_sample_rejects_inapplicable_option(options):
    with pytest.raises(mc.InputError):
        mc.read_sample(PATH_MATRIX, np.array(SAMPLE_ROWS), **options)

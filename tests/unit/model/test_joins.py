"""Python objects are joined to a model by label, as a raster or by position, and ambiguous input is rejected."""

import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mplecheck as mc
from mplecheck import families
from mplecheck.model import observe_without_model, require_model

NAMES = ["ann", "bob", "cy", "di"]
J = np.array([[0, 1, 2, 0], [1, 0, 3, 0], [2, 3, 0, 4], [0, 0, 4, 0]], dtype=float)
LABELLED_MODEL = mc.Model(J, labels=NAMES)
SPINS = np.array([1, -1, -1, 1])
SERIES = pd.Series(SPINS, NAMES)
PERMUTED_NAMES = ["cy", "ann", "di", "bob"]


@pytest.mark.parametrize(
    "spins",
    [
        SERIES[PERMUTED_NAMES],
        SERIES[PERMUTED_NAMES] > 0,
        (SERIES[PERMUTED_NAMES] > 0).astype("Int64"),
        SERIES[PERMUTED_NAMES].to_dict(),
        SERIES[PERMUTED_NAMES].to_frame(),
        SERIES[PERMUTED_NAMES].to_frame().T,
        [SERIES[PERMUTED_NAMES]],
        pd.Series(SPINS),
        pd.DataFrame([SPINS]),
        (SPINS > 0).astype(np.uint8),
        SPINS[:, None],
        mc.Model(J, labels=PERMUTED_NAMES).observe(SERIES),
    ],
    ids=lambda spins: type(spins).__name__,
)
def test_to_spin_array_accepts_every_sample_type(spins):
    assert LABELLED_MODEL.to_spin_array(spins).tolist() == [SPINS.tolist()]


@pytest.mark.parametrize(
    "spins",
    [
        [1, np.nan, -1, 1],
        [True, None, False, True],
        np.ma.array([1, 7, 0, 1], mask=[0, 1, 0, 0]),
        [np.ma.array([1, -1, -1, 1], mask=[0, 1, 0, 0])],
        pd.Series([True, pd.NA, False, True], NAMES, dtype="boolean")[PERMUTED_NAMES],
    ],
)
def test_observe_encodes_missing_values_as_unobserved(spins):
    assert LABELLED_MODEL.observe(spins).spins.tolist() == [[1, 0, -1, 1]]
    with pytest.raises(mc.InputError, match="'bob' is unobserved"):
        LABELLED_MODEL.to_spin_array(spins)


@pytest.mark.parametrize(
    ("spins", "message_pattern"),
    [
        (SERIES.rename({"cy": "Cy"}), "no spin, such as 'cy'; and 'Cy' matches no node"),
        (SERIES[[*NAMES, "bob"]], "'bob' occurs more than once"),
        (pd.DataFrame([SPINS], columns=NAMES).assign(group=1), "'group' has a spin but is not in the graph"),
        (pd.DataFrame(dict.fromkeys("wxyz", SERIES)), "a row for each node"),
        ([1, 0, -1, 1], "both 0 and -1"),
        ([1, 2, 2, 1], "one is 2"),
        (np.array([1, 255, 1, 1], np.uint8), "one is 255"),
        (["y", "n", "n", "y"], "must be a number"),
        (np.ones((4, 3)), r"spins\.T"),
        ("spins.csv", "read_sample"),
    ],
)
def test_observe_rejects_invalid_samples(spins, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        LABELLED_MODEL.observe(spins)


def test_integer_nodes_match_named_columns_by_position_unless_suffixes_are_unsorted():
    model = mc.Model(J, labels=range(1, 5))
    with pytest.warns(mc.InputNotice, match="in order"):
        assert model.to_spin_array(pd.DataFrame([SPINS], columns=[*"DCBA"])).tolist() == [SPINS.tolist()]
    with pytest.raises(mc.InputError, match="'s3' precedes 's2'"):
        model.observe(pd.DataFrame([SPINS], columns=["s1", "s3", "s2", "s4"]))
    assert model.to_spin_array(pd.DataFrame([SPINS], columns=[*"2134"])).tolist() == [[-1, 1, -1, 1]]


def test_unlabelled_model_joins_by_position_or_covariate_index():
    with pytest.warns(mc.InputNotice, match="by its position"):
        assert mc.Model(J).to_spin_array(pd.Series(SPINS, [1, 0, 2, 3])).tolist() == [SPINS.tolist()]
    model = mc.Model(J, covariates=pd.DataFrame({"age": [1, 2, 3, 4]}, NAMES))
    assert model.to_spin_array(SERIES[PERMUTED_NAMES]).tolist() == [SPINS.tolist()]


def test_model_requires_order_for_unsorted_integer_nodes():
    graph = nx.Graph([(2, 0), (0, 1)])
    with pytest.raises(mc.InputError, match=r"order='sorted'.*order='graph'"):
        mc.Model(graph)
    assert mc.Model(graph, order="sorted").degrees.tolist() == [2, 1, 1]
    assert mc.Model(graph, labels=[1, 2, 0]).degrees.tolist() == [1, 1, 2]
    model = mc.Model(graph, order="graph")
    assert (model.labels, model.degrees.tolist()) == ([2, 0, 1], [1, 2, 1])
    assert model.to_spin_array(pd.Series({0: 1, 2: -1, 1: 1})).tolist() == [[-1, 1, 1]]
    with pytest.raises(mc.InputError, match="may be a node label or a row number"):
        model.observe(pd.Series([1, 1, -1]))


@pytest.mark.parametrize("name", ["weight", "Weight", "J"])
def test_model_detects_weight_attribute_by_name(name):
    assert mc.Model(nx.Graph([("a", "b", {name: -2, "colour": "red"})])).dense[0, 1] == -2


def test_model_rejects_ambiguous_weights_and_duplicate_edges():
    bias_graph = nx.Graph([("a", "b", {"bias": -2})])
    with pytest.raises(mc.InputError, match="'bias'"):
        mc.Model(bias_graph)
    assert [mc.Model(bias_graph, weight=name).dense[0, 1] for name in ("bias", "none")] == [-2, 1]
    with pytest.raises(mc.InputError, match=r"\('b', 'c'\) has no numeric attribute"):
        mc.Model(nx.Graph([("a", "b", {"weight": 2}), ("b", "c")]))
    with pytest.raises(mc.InputError, match="--repeats"):
        mc.Model(nx.MultiGraph([("a", "b", {"weight": 2})] * 2))
    with pytest.warns(mc.InputNotice, match="once"):
        assert mc.Model(nx.MultiGraph([("a", "b")] * 2)).dense[0, 1] == 1


def test_model_aligns_labelled_matrices():
    frame = pd.DataFrame(J, NAMES, NAMES)
    graph = nx.from_pandas_adjacency(frame.loc[PERMUTED_NAMES, PERMUTED_NAMES])
    model = mc.Model({"frame": frame[PERMUTED_NAMES], "graph": graph, "moved": frame.loc[PERMUTED_NAMES], "bare": J})
    assert model.labels == NAMES
    assert all(np.array_equal(term.toarray(), J) for term in model.terms.values())
    with pytest.raises(mc.InputError, match="'di'"):
        mc.Model(frame.rename(columns={"di": "dee"}))
    with pytest.raises(mc.InputError, match="'dee'"):
        mc.Model(frame, labels=["cy", "ann", "dee", "bob"])


@pytest.mark.parametrize(
    ("keywords", "message_pattern"),
    [
        ({"labels": NAMES[:3]}, "3 labels"),
        ({"labels": ["a", "b", "a", "c"]}, "'a' occurs more than once"),
        ({"order": "sorted"}, "only to a networkx graph"),
        ({"covariates": {"h": SPINS}}, "duplicate parameter name 'h'"),
        ({"covariates": {"beta": SPINS}}, "duplicate parameter name 'beta'"),
        ({"covariates": {"name": NAMES}}, "'name' is text with a level for each row"),
        ({"covariates": {"soil": ["clay"] * 4}}, "'soil' is constant"),
        ({"covariates": {"age": ["1", "2", "2", "3 yrs"]}}, "numbers as text, such as '3 yrs'"),
        ({"covariates": {"age": [1, 2, 3]}}, "each of the 4 spins"),
        ({"covariates": {"age": [1, 2, np.inf, 3]}}, "infinite at the node 2"),
        ({"covariates": ["age"]}, "not names"),
        ({"coordinates": np.zeros((4, 3))}, "two finite numbers"),
    ],
)
def test_model_rejects_invalid_keywords(keywords, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.Model(J, **keywords)


def test_model_tolerates_float32_asymmetry():
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(30, 50)), dtype=np.float32)
    np.fill_diagonal(matrix, 0)
    assert (matrix != matrix.T).any()
    assert mc.Model(matrix).dense == pytest.approx(matrix, abs=1e-7)


def test_model_joins_covariates_and_fields_and_encodes_categories():
    size_categories = pd.Categorical(["small", "large", "small", "large"], ["unused", "small", "large"])
    frame = pd.DataFrame(
        {"age": [1, 2, 3, 4], "soil": ["sand", "clay", "loam", "clay"], "size": size_categories}, NAMES
    )
    model = mc.Model(J, labels=NAMES, covariates=frame.loc[PERMUTED_NAMES])
    assert model.parameters == ("beta", "h", "age", "soil[loam]", "soil[sand]", "size[large]")
    params = dict(zip(model.parameters, [2, pd.Series([0.1, 0.2, 0.3, 0.4], NAMES)[PERMUTED_NAMES], 1, 10, 100, 1000]))
    law = pickle.loads(pickle.dumps(model)).at(params)
    assert law.fields == pytest.approx([101.1, 1002.2, 13.3, 1004.4])
    assert np.array_equal(law.dense, 2 * J)


def test_law_rejects_missing_covariates_and_invalid_parameters():
    model = mc.Model(J, labels=NAMES, covariates={"soil": ["a", None, "b", "b"]})
    with pytest.raises(mc.InputError, match=r"'soil\[b\]' is missing at 1 nodes, such as 'bob'"):
        model.at(dict.fromkeys(model.parameters, 1))
    with pytest.raises(mc.InputError, match="by name"):
        model.law(0.5)
    with pytest.raises(mc.InputError, match="overflow"):
        LABELLED_MODEL.law(1e308)


def test_law_at_zero_beta_does_not_mutate_model():
    assert LABELLED_MODEL.law(0.0).edge_count == 0
    assert np.array_equal(LABELLED_MODEL.couplings.toarray(), J)


def test_observe_joins_and_validates_counts():
    frame = pd.DataFrame([SPINS, -SPINS, SPINS**2], ["r", "s", "t"], NAMES)
    observations = LABELLED_MODEL.observe(frame, pd.Series({"t": 5, "s": 0, "r": 2}))
    assert (observations.spins.tolist(), observations.counts.tolist(), observations.size) == (
        [SPINS.tolist(), [1] * 4],
        [2, 5],
        7,
    )
    for counts, message_pattern in (
        ([1, 2], "each of the 3"),
        ([1, 0.5, 1], "integers"),
        ([1, -1, 1], "integers"),
        ([0] * 3, "sum"),
    ):
        with pytest.raises(mc.InputError, match=message_pattern):
            LABELLED_MODEL.observe(frame, counts)


def sum_neighbour_products(image):
    return (image[1:] * image[:-1]).sum() + (image[:, 1:] * image[:, :-1]).sum()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 4)])
def test_raster_aligns_with_every_lattice_numbering(shape):
    image = np.random.default_rng(0).choice([-1, 1], shape)
    grid = nx.grid_2d_graph(*shape)
    for couplings in (families.lattice(*shape), grid, nx.to_numpy_array(grid)):
        model = mc.Model(couplings, covariates={"copy": image})
        [spins] = model.to_spin_array(image)
        assert spins @ model.dense @ spins / 2 == sum_neighbour_products(image)
        assert spins.tolist() == model.covariates[:, 0].tolist()
    assert mc.Model(families.lattice(*shape)).to_spin_array(np.stack([image, -image])).shape == (2, image.size)


def test_observe_rejects_ambiguous_or_mismatched_raster():
    image = np.ones((4, 4))
    with pytest.raises(mc.InputError, match="order='F'"):
        mc.Model(families.signed(families.lattice(4, 4), rng=0)).observe(image)
    with pytest.raises(mc.InputError, match="not the 4 × 4 lattice"):
        mc.Model(families.ring(16)).observe(image)


def test_observe_without_model_infers_labels():
    frame = pd.DataFrame([SPINS, SPINS**2], columns=NAMES)
    model, observations = observe_without_model(frame[PERMUTED_NAMES])
    assert (model.labels, model.edge_count, observations.spins[0].tolist()) == (
        PERMUTED_NAMES,
        0,
        SERIES[PERMUTED_NAMES].tolist(),
    )
    model, observations = observe_without_model(
        frame.set_axis([3, 1, 2, 0], axis=1), nx.Graph([(1, 3), (3, 0), (3, 2)])
    )
    assert (model.degrees.tolist(), observations.spins[0].tolist()) == ([3, 1, 1, 1], SPINS.tolist())


@pytest.mark.parametrize(
    ("argument", "hint_pattern"), [(J, r"mc\.Model\(J\)"), ((LABELLED_MODEL, SPINS), r"\*pair"), ("J.csv", "read_")]
)
def test_require_model_suggests_fix_for_wrong_argument(argument, hint_pattern):
    with pytest.raises(mc.InputError, match=hint_pattern):
        require_model(argument, "fit")


def test_array_inputs_import_neither_pandas_nor_networkx():
    program = (
        "import sys, mplecheck as mc; model = mc.Model([[0, 1], [1, 0]], covariates={'x': [1, 2]});"
        "model.observe([1, 0]); assert not {'pandas', 'networkx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

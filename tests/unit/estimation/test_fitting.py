import gc
import re
import weakref
from contextlib import nullcontext
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mplecheck as mc
from mplecheck import estimation, families, reference, strategies
from mplecheck.estimation.vector_operations import disable_compilation

RING = mc.Model(families.ring(12))
parameter_values = st.floats(-3, 3)


def parse_spins(sign_string):
    return np.array([1 if sign == "+" else -1 for sign in sign_string])


RING_SPINS = parse_spins("++++-+++---+")


def to_reference_family(model):
    return reference.Family.of(model)


@pytest.fixture(params=[nullcontext, disable_compilation], ids=["compiled", "uncompiled"])
def compilation_mode(request):
    with request.param():
        yield


@given(strategies.samples(), parameter_values, parameter_values)
def test_objective_and_derivatives_match_reference(sample, beta, h):
    model, s = sample
    reference_arguments = to_reference_family(model), s, [beta, h]
    assert np.array_equal(mc.flippable(model, s), reference.flippable(model.clauses, s))
    for name in ("log_pseudolikelihood", "score", "hessian"):
        assert getattr(mc, name)(model, s, beta, h) == pytest.approx(
            getattr(reference, name)(*reference_arguments), abs=1e-9
        )
    assert estimation.compute_score_variance(model, s, beta, h)[0] == pytest.approx(
        reference.score_variance(*reference_arguments), abs=1e-9
    )


@pytest.mark.usefixtures("compilation_mode")
def test_score_has_zero_mean_and_variance_estimator_is_unbiased():
    """Enumerate a model with two coupling matrices, covariates (one unobserved), a formula and unobserved spins."""
    n, rng = 10, np.random.default_rng(0)
    chords = np.zeros((n, n))
    chords[[0, 2, 3], [1, 5, 6]] = 0.7, -1.0, 0.4
    covariates = {"x": rng.normal(5, 1, n), "z": rng.normal(size=n)}
    terms, clauses = {"ring": families.ring(n), "chords": chords + chords.T}, [[1, -3, 5], [2, 4], [-4, -6], [8, -10]]
    params = {"ring": 0.4, "chords": -0.8, "h": -1.2, "x": 0.3, "z": -0.5}
    states, probabilities, _ = to_reference_family(mc.Model(terms, clauses, covariates=covariates)).law(
        list(params.values())
    )
    covariates["z"][2] = np.nan
    observed_spins = states.astype(float)
    observed_spins[:, 9] = np.nan

    actual = estimation.compute_moments(mc.Model(terms, clauses, covariates=covariates), observed_spins, params)
    covariance = actual.score.T * probabilities @ actual.score
    assert probabilities @ actual.score == pytest.approx(0, abs=1e-12)
    assert np.tensordot(probabilities, actual.variance, axes=1) == pytest.approx(covariance, abs=1e-10)
    assert np.linalg.eigvalsh(covariance)[0] > 1e-3
    assert np.tensordot(probabilities, actual.hessian, axes=1) != pytest.approx(covariance, abs=0.1)


@pytest.mark.usefixtures("compilation_mode")
@pytest.mark.parametrize(
    "graph", [families.ring(2500), families.sk(90, rng=0), nx.star_graph(2500)], ids=["ring", "dense", "hub"]
)
def test_moments_match_definition_across_block_boundaries(graph):
    """Compute V one flip at a time, with more spins, edges and neighbors than fit in one block."""
    model, beta, h = mc.Model(graph), 0.3, -0.2
    J, s = model.couplings, np.random.default_rng(1).choice([-1, 1], model.n)
    m = J @ s

    def compute_score(fields, spins):
        return np.array([fields, np.ones(len(fields))]) @ (spins - np.tanh(beta * fields + h))

    V = np.zeros((2, 2))
    for i in range(model.n):
        neighbor_indices, weights = (array[J.indptr[i] : J.indptr[i + 1]] for array in (J.indices, J.data))
        z = np.array([m[i], 1])
        score_change = z + s[i] / 2 * (
            compute_score(m[neighbor_indices], s[neighbor_indices])
            - compute_score(m[neighbor_indices] - 2 * s[i] * weights, s[neighbor_indices])
        )
        V += np.outer(z, score_change) * (1 - np.tanh(beta * m[i] + h) ** 2)
    actual = estimation.compute_moments(model, s, beta, h)
    assert actual.variance[0] == pytest.approx((V + V.T) / 2, rel=1e-10)
    assert actual.score[0] == pytest.approx(compute_score(m, s), rel=1e-10)


@pytest.mark.usefixtures("compilation_mode")
def test_score_variance_handles_more_flippability_changes_than_spins():
    """Every pair shares a clause, so the changes exceed both the initial capacity and the block buffers."""
    model = mc.Model(families.ring(14), families.hard_core(families.complete(14)))
    rows = np.array([[-1] * 14, [1] + [-1] * 13])
    assert estimation.compute_score_variance(model, rows, 0.3, -0.2) == pytest.approx(
        reference.score_variance(to_reference_family(model), rows, [0.3, -0.2])
    )


@given(strategies.samples(max_n=10, max_clauses=3), st.sampled_from([None, 0.0, 0.7]))
def test_existence_matches_reference_linear_program(sample, h):
    model, s = sample
    fit = mc.fit(model, s, h=h)
    free_indices = [0, 1] if h is None else [0]
    assert fit.exists == reference.mple_exists(to_reference_family(model), s, free_indices)
    if fit.exists:
        assert reference.score(to_reference_family(model), s, fit.values)[free_indices] == pytest.approx(0, abs=1e-9)
    else:
        assert np.isnan(fit.beta)
        assert fit.reason


def test_existence_matches_reference_with_several_parameters():
    rng = np.random.default_rng(0)
    covariates = {"x": rng.integers(0, 3, 12), "z": rng.integers(5, 8, 12)}
    model = mc.Model({"ring": families.ring(12), "grid": families.lattice(3, 4)}, covariates=covariates)
    rows = rng.choice([-1, 1], (150, 12))
    fits = mc.fit_each(model, rows)
    assert 30 < fits.exists.sum() < 120
    assert fits.exists.tolist() == [reference.mple_exists(to_reference_family(model), row) for row in rows]
    for row, values in zip(rows[fits.exists], fits.values[fits.exists]):
        assert reference.score(to_reference_family(model), row, values) == pytest.approx(0, abs=1e-8)


@given(strategies.samples(min_n=3, max_clauses=2), st.sampled_from([None, 0.3]), st.floats(0.05, 3))
def test_bounded_estimate_satisfies_kkt_conditions(sample, h, bound):
    model, s = sample
    fit = mc.fit(model, s, h=h, bound=bound)
    flippable_mask = reference.flippable(model.clauses, s)
    fields = (model.dense @ s)[flippable_mask].round(9)
    assert fit.exists == (len(set(s[flippable_mask])) == 2 and len(set(fields)) > 1 if h is None else fields.any())
    if fit.exists:
        beta_score, h_score = reference.score(to_reference_family(model), s, fit.values)
        assert h is not None or abs(h_score) < 1e-8
        assert (abs(fit.beta) == bound and beta_score * fit.beta > -1e-8) if fit.at_bound else abs(beta_score) < 1e-8


LATTICE = mc.Model(families.lattice(10, 10))
LATTICE_SPINS = mc.gibbs(LATTICE, 0.2, 0.1).sample(1, rng=0)[0]
X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 100))
LEADING_PLUS_MASK = (np.arange(100) < 20) & (LATTICE_SPINS > 0)


@pytest.mark.parametrize(
    ("covariates", "expected_terms", "reason_pattern"),
    [
        ({"x": X, "noise": NOISE, "z": Z, "sum": X + 2 * Z}, ("x", "z", "sum"), "x, z and sum are collinear"),
        ({"celsius": X, "fahrenheit": 32 + 1.8 * X}, ("h", "celsius", "fahrenheit"), "collinear"),
        ({"left": X > 0, "right": X <= 0}, ("h", "left", "right"), "collinear"),
        ({"field": LATTICE.couplings @ LATTICE_SPINS}, ("beta", "field"), "collinear"),
        ({"x": X, "total": (X + 7) - X}, ("total",), "the covariate total is constant"),
        ({"x": X, "damage": LATTICE_SPINS + NOISE / 10}, ("damage",), "damage predicts .* runs to [+]infinity"),
        ({"x": X, "sprayed": ~LEADING_PLUS_MASK}, ("sprayed",), "sprayed runs to -infinity"),
        (
            {"x": 9 * X + LATTICE_SPINS, "noise": NOISE, "z": 9 * X},
            ("x", "z"),
            "x runs to [+]infinity and z runs to -inf",
        ),
    ],
)
def test_nonexistence_reason_names_responsible_terms(covariates, expected_terms, reason_pattern):
    fit = mc.fit(mc.Model(LATTICE.couplings, covariates=covariates), LATTICE_SPINS)
    assert not fit.exists
    assert np.isnan(fit.values).all()
    assert fit.at_fault == expected_terms
    assert re.search(reason_pattern, fit.reason)


def test_covariate_constant_on_scored_spins_is_unidentified():
    s = LATTICE_SPINS.astype(float)
    s[0] = np.nan
    assert (
        "corner is constant" in mc.fit(mc.Model(LATTICE.couplings, covariates={"corner": np.arange(100) < 2}), s).reason
    )


def test_fit_reports_more_parameters_than_scored_spins():
    covariates = dict(zip("ABCDEFGHIJK", np.random.default_rng(0).normal(size=(11, 12))))
    assert "too few spins" in mc.fit(mc.Model(RING.couplings, covariates=covariates), RING_SPINS).reason


def test_single_misclassified_spin_prevents_separation():
    """Two terms jointly almost separate more spins than the linear program initially has constraints."""
    x, z = np.random.default_rng(0).normal(size=(2, 5000))
    s = np.sign(x - z)
    model = mc.Model(families.empty(5000), covariates={"x": x, "z": z})
    assert mc.fit(model, s, fixed={"beta": 0}).at_fault == ("x", "z")
    s[np.argsort(np.abs(x - z))[20]] *= -1
    fit = mc.fit(model, s, fixed={"beta": 0})
    assert fit.exists
    assert mc.score(model, s, fit.params) == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e9), (-1e-100, 0)])
def test_affine_transform_of_covariate_only_rescales_its_slope(scale, offset):
    fit, transformed_fit = (
        mc.fit(mc.Model(LATTICE.couplings, covariates={"x": x}), LATTICE_SPINS) for x in (X, offset + scale * X)
    )
    columns = ["estimate", "se", "p"]
    assert transformed_fit.to_frame().loc["beta"].to_numpy() == pytest.approx(
        fit.to_frame().loc["beta"].to_numpy(), rel=1e-5
    )
    slope = transformed_fit.to_frame().loc["x", columns].to_numpy() * [scale, abs(scale), 1]
    assert slope == pytest.approx(fit.to_frame().loc["x", columns].to_numpy(), rel=1e-5)


def test_hard_core_estimate_matches_closed_form():
    """With β fixed at 0, the estimated fugacity is the odds of occupation among the unblocked sites."""
    model = mc.Model(LATTICE.couplings, families.hard_core(LATTICE.couplings))
    s = mc.gibbs(model, 0.0, 0.2).sample(1, rng=0)[0]
    is_unblocked = LATTICE.couplings @ (s > 0) == 0
    fit = mc.fit(model, s, fixed={"beta": 0.0})
    assert (fit.beta, fit.h, fit.flippable) == (
        0.0,
        pytest.approx(np.arctanh(s[is_unblocked].mean())),
        is_unblocked.sum(),
    )
    assert np.isnan(fit.se_beta)


def test_counts_are_equivalent_to_repeated_rows():
    rows, counts = mc.gibbs(RING, 0.3, 0.1).sample(6, rng=0), np.array([3, 0, 1, 2, 1, 4])
    for multiplier in (1, 20):  # A multiplier of 20 selects the empirical score variance.
        weighted_fit, repeated_fit = (
            mc.fit(RING, rows, counts=multiplier * counts),
            mc.fit(RING, rows.repeat(multiplier * counts, axis=0)),
        )
        assert weighted_fit.to_frame().to_numpy() == pytest.approx(repeated_fit.to_frame().to_numpy(), rel=1e-6)
        assert weighted_fit.flippable == repeated_fit.flippable


def test_pooled_standard_errors_are_robust_to_misspecification():
    """The samples mix two opposite fields. The standard errors must still match the estimates' standard deviation."""
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((400 * 100, 12)) < rng.choice([0.1, 0.9], (400 * 100, 1)), 1, -1)
    fits = mc.fit_each(RING, rows, fixed={"beta": 0.0}, samples=100)
    assert fits.se_h.mean() == pytest.approx(fits.h.std(), rel=0.1)
    assert fits.inverse_hessian_errors[:, 1].mean() < fits.h.std() / 2


def test_unobserved_spin_excludes_graph_and_clause_neighbors():
    s = RING_SPINS.astype(float)
    s[0] = np.nan
    fit = mc.fit(mc.Model(RING.couplings, [[1, 5]]), s)
    assert np.flatnonzero(~fit.scored[0]).tolist() == [0, 1, 4, 11]
    assert "missing independently" in " ".join(fit.describe())


def test_warm_started_fit_has_zero_score():
    model, s = mc.plant(families.lattice(500, 500) / 2, 0.4, 0.1, disorder="gaussian", rng=0)
    fit = mc.fit(model, s)
    z = np.array([model.couplings @ s, np.ones(model.n)])
    assert z @ (s - np.tanh(fit.values @ z)) / model.n == pytest.approx(0, abs=1e-11)


@pytest.mark.parametrize(
    ("sign_string", "reason_pattern"),
    [
        ("+-" * 6, "separation.*-infinity"),
        ("++++++++----", "separation.*[+]infinity"),
        ("+" * 12, "same sign"),
        ("++--" * 3, "not identified"),
    ],
)
@pytest.mark.usefixtures("compilation_mode")
def test_reason_describes_nonexistence(sign_string, reason_pattern):
    fit = mc.fit(RING, parse_spins(sign_string))
    assert not fit.exists
    assert re.search(reason_pattern, fit.reason)


def test_fields_equal_up_to_rounding_are_ties():
    J = np.zeros((5, 5))
    J[0, 2], J[0, 3], J[1, 4] = 0.1, 0.2, 0.3
    s = np.array([-1, 1, 1, 1, 1])
    assert 0.1 + 0.2 != 0.3
    # The − spin's field is the largest, tied with a + spin's, for either direction of the rounding error.
    for spins in (s, -s, s[[1, 0, 2, 3, 4]]):
        model = mc.Model(J + J.T, [[(i + 1) * int(spins[i])] for i in (2, 3, 4)])
        assert "not identified" in mc.fit(model, spins).reason


@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1e6, 1e100])
@pytest.mark.parametrize("h", [None, 0.0])
def test_rescaling_couplings_rescales_estimate(scale, h):
    model, s = mc.plant(families.bounded_degree(300, 3, rng=0) / 3, 0.7, 0.2, disorder="gaussian", rng=0)
    fit = mc.fit(model, s, h=h)
    scaled_fit = mc.fit(mc.Model(model.couplings * scale), s, h=h)
    assert (scaled_fit.beta * scale, scaled_fit.h, scaled_fit.se_beta * scale) == pytest.approx(
        (fit.beta, fit.h, fit.se_beta), rel=1e-9
    )


@pytest.mark.usefixtures("compilation_mode")
def test_large_fields_do_not_overflow():
    assert mc.log_pseudolikelihood(RING, RING_SPINS, 5e5) == pytest.approx(-2e6 - 6 * np.log(2))
    assert np.isfinite([*mc.score(RING, RING_SPINS, 5e5), *mc.hessian(RING, RING_SPINS, -5e5).ravel()]).all()
    assert np.isfinite(estimation.compute_score_variance(RING, RING_SPINS, 5e5)).all()


@pytest.mark.parametrize("strength", [1e3, 1e6, 1e13])
@pytest.mark.usefixtures("compilation_mode")
def test_huge_satisfied_coupling_leaves_estimate_unchanged(strength):
    J = np.pad(RING.dense, (0, 2))
    J[12, 13] = J[13, 12] = strength
    fit = mc.fit(mc.Model(J), [*RING_SPINS, 1, 1])
    assert (fit.beta, fit.h) == pytest.approx((0.35235843, 0.16560305), abs=1e-8)


@pytest.mark.usefixtures("compilation_mode")
def test_separated_sample_is_fitted_at_large_bound():
    """In the exponential tail, the score of h depends only on the counts of minimum-margin spins in each class."""
    s = parse_spins("+++++--")
    J = np.zeros((7, 7))
    J[0, 1] = J[2, 3] = J[5, 6] = J[3, 4] = 1
    fit = mc.fit(mc.Model(J + J.T), s, bound=1e4)
    assert (fit.beta, fit.at_bound) == (1e4, True)
    assert fit.h == pytest.approx(np.log(4 / 2) / 4)


@pytest.mark.usefixtures("compilation_mode")
def test_fit_with_large_fixed_field_matches_closed_form():
    # The − spins' fields cancel, which leaves 5·exp(−4β) = exp(4β) between the tails of fields of +2 and −2.
    assert mc.fit(RING, RING_SPINS, h=40).beta == pytest.approx(np.log(5) / 8)


def test_pooled_fit_equals_fit_of_disjoint_copies():
    model = mc.Model(families.sk(6, rng=0), [[1, 2], [-2, 3, 4]])
    rows = mc.gibbs(model, 0.8, 0.1).sample(30, rng=0)
    shifted_clauses = [
        [literal + 6 * copy_index * np.sign(literal) for literal in clause]
        for copy_index in range(30)
        for clause in model.clauses
    ]
    pooled_fit = mc.fit(model, rows)
    disjoint_fit = mc.fit(mc.Model(np.kron(np.eye(30), model.dense), shifted_clauses), rows.ravel())
    assert (pooled_fit.beta, pooled_fit.h, pooled_fit.se_beta, pooled_fit.se_h) == pytest.approx(
        (disjoint_fit.beta, disjoint_fit.h, disjoint_fit.se_beta, disjoint_fit.se_h)
    )


@given(strategies.samples(min_n=5, max_n=12, connected=True, max_clauses=2))
def test_standard_errors_equal_sandwich_or_are_nan(sample):
    model, s = sample
    if (fit := mc.fit(model, s)).exists:
        inverse_hessian = np.linalg.inv(mc.hessian(model, s, fit.beta, fit.h))
        V = reference.score_variance(to_reference_family(model), s, fit.values)
        min_eigenvalue = np.linalg.eigvalsh(V)[0]
        if min_eigenvalue > 1e-8:
            assert (fit.se_beta, fit.se_h) == pytest.approx(
                np.sqrt(np.diag(inverse_hessian @ V @ inverse_hessian)), rel=1e-5
            )
        elif min_eigenvalue < -1e-8:
            assert np.isnan([fit.se_beta, fit.se_h]).all()
            assert "positive definite" in fit.reason


@pytest.mark.parametrize("options", [{}, {"h": 0.1}, {"bound": 0.4}])
def test_fit_each_matches_fit_on_each_row(options):
    model = mc.Model(families.sk(14, rng=1), [[1, 2, 3]])
    rows = mc.gibbs(model, 0.8, 0.2).sample(60, rng=0)
    batch_fits = mc.fit_each(model, rows, **options)
    row_fits = [mc.fit(model, row, **options) for row in rows]
    for name in ("exists", "beta", "h", "se_beta", "se_h", "at_bound", "flippable"):
        assert getattr(batch_fits, name).astype(float) == pytest.approx(
            [float(getattr(fit, name)) for fit in row_fits], nan_ok=True, rel=1e-6
        )


def test_fit_fields_matches_fit_each():
    rows = mc.gibbs(RING, 0.3).sample(40, rng=0)
    assert estimation.fit_fields(rows, rows @ RING.dense).values == pytest.approx(
        mc.fit_each(RING, rows).values, nan_ok=True
    )


def double_solution(function):
    return lambda *arguments: replace(solution := function(*arguments), values=2 * solution.values)


FAULTS = {
    "formula_ignored": ("design.can_flip", lambda _: lambda model, rows: np.ones(rows.shape, bool)),
    "unobserved_neighbors_scored": ("design.compute_observed_mask", lambda _: lambda model, rows: rows != 0),
    "doubled_fields": (
        "design._multiply_rows",
        lambda f: lambda J, *arguments, **options: f(2 * J, *arguments, **options),
    ),
    "doubled_estimate": ("fitting.estimate_parameters", double_solution),
    "clause_terms_omitted": ("sandwich._add_clause_terms", lambda _: lambda *arguments: None),
    "bias_correction_omitted": (
        "score_tests.compute_pair_terms",
        lambda f: lambda *a: f(*a)._replace(bias_correction=0 * f(*a).bias_correction),
    ),
}


@pytest.mark.parametrize("fault_id", FAULTS)
def test_quick_profile_detects_injected_estimator_fault(fault_id, monkeypatch):
    target_path, inject_fault = FAULTS[fault_id]
    module_name, name = target_path.split(".")
    monkeypatch.setattr(
        getattr(estimation, module_name), name, inject_fault(getattr(getattr(estimation, module_name), name))
    )
    report = mc.run("quick", select="reference.implementation", workers=0)
    assert report["reference.implementation"].verdict == "refuted"


def test_deleted_fit_frees_arrays_without_garbage_collection():
    gc.disable()
    try:
        fit = mc.fit(LATTICE, LATTICE_SPINS, h=0.0)
        repr(fit)
        columns_reference = weakref.ref(fit.batch.design.regression.columns)
        del fit
        assert columns_reference() is None
    finally:
        gc.enable()


def test_projected_descent_converges_to_bounded_estimate():
    model, s = mc.plant(families.ring(400) / 2, 0.6, clauses=families.banded_cnf(400, 3, monotone=True), rng=0)
    for bound in (0.1, 2.0):
        assert estimation.run_projected_descent(model, s, bound, 1e-10).beta == pytest.approx(
            mc.fit(model, s, 0.0, bound).beta, abs=1e-8
        )


@pytest.mark.parametrize(
    ("s", "options", "message_pattern"),
    [
        ([1, 1, 0.5], {}, "one is 0.5"),
        ([1, 1], {}, "shape"),
        (["+", "+", "-"], {}, "number"),
        ([[1, 1, 1], [-1, -1, 1]], {}, r"sample 2 violates the formula: clause 1, \[1, 2\]"),
        ([1, 1, 1], {"bound": 0}, "positive"),
        ([1, 1, 1], {"h": np.inf}, "finite"),
        ([1, 1, 1], {"fixed": {"gamma": 0}}, "no parameter 'gamma'; its parameters are beta, h"),
        ([1, 1, 1], {"fixed": ["h"]}, "by name"),
        ([1, 1, 1], {"fixed": {"h": 0}, "h": 0}, "twice"),
        ([1, 1, 1], {"fixed": {"h": 0, "beta": 0}}, "nothing to estimate"),
        ([1, 1, 1], {"fixed": {"beta": 0}, "bound": 1}, "one coupling"),
    ],
)
def test_fit_rejects_invalid_arguments(s, options, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.fit(mc.Model(families.ring(3), [[1, 2]]), s, **options)

"""Score tests and intervals, and the output of a Fit and of the fit command."""

import json
import os
import pickle
import subprocess

import numpy as np
import pytest
from scipy import sparse, stats

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.estimation.vector_operations import disable_compilation

from support.helpers import CLI_COMMAND, EXAMPLES, invoke_cli

X = np.random.default_rng(0).normal(10, 1, 100)
LATTICE = mc.Model(families.lattice(10, 10), covariates={"x": X})
LATTICE_SPINS = mc.gibbs(LATTICE, {"beta": 0.2, "h": -3.0, "x": 0.3}).sample(1, rng=0)[0]
INPUT_ARGUMENTS = ("--spins", EXAMPLES / "field.csv", "--lattice", "x,y")


@pytest.mark.parametrize(("level", "z"), [(0.95, 1.959964), (0.9, 1.644854), (0.999, 3.290527)])
def test_interval_endpoints_match_reference_statistic(level, z):
    fit, family = mc.fit(LATTICE, LATTICE_SPINS), reference.Family.of(LATTICE)
    for k, name in enumerate(fit.names):
        nuisance_indices = [j for j in range(3) if j != k]
        null_estimates = [
            reference.mple(family, LATTICE_SPINS, {k: endpoint}) for endpoint in fit.interval(level)[name]
        ]
        statistics = [
            reference.score_statistic(family, LATTICE_SPINS, null_values, k, nuisance_indices)
            for null_values in null_estimates
        ]
        assert statistics == pytest.approx([z, -z], abs=1e-4)
        assert fit.p_value(name, fit.interval(level)[name][0]) == pytest.approx(1 - level, rel=1e-3)


def test_interval_equals_wilson_interval_for_independent_spins():
    s = np.where(np.arange(50) < 9, 1, -1)
    fit = mc.fit(mc.Model(families.empty(50)), s, fixed={"beta": 0})
    wilson_interval = stats.binomtest(9, 50).proportion_ci(0.95, method="wilson")
    assert (1 + np.tanh(fit.interval().h)) / 2 == pytest.approx(wilson_interval, abs=1e-6)
    assert tuple(fit.to_frame().loc["h", ["low", "high"]]) == fit.interval().h


def build_degree_normalized_model(J):
    return mc.Model(J / abs(J).sum(axis=1).mean())


WALD_FAILURE_CASES = {
    "dense_independent": (build_degree_normalized_model(families.erdos_renyi(80, 0.95, rng=0)), 0.0, 0.0),
    "dense_ferromagnet": (build_degree_normalized_model(families.erdos_renyi(80, 0.8, rng=0)), 0.5, 0.2),
    "two_cliques": (build_degree_normalized_model(sparse.block_diag([families.complete(30)] * 2)), 0.0, 0.3),
    "critical": (mc.Model(families.lattice(8, 8, periodic=True)), 0.44, 0.0),
    "strong_field": (mc.Model(families.ring(200)), 0.3, 1.5),
    "strong_field_antiferromagnet": (mc.Model(families.ring(30)), -1.5, 5.0),
}


@pytest.mark.parametrize("case_id", WALD_FAILURE_CASES)
def test_score_intervals_cover_where_wald_intervals_fail(case_id):
    model, *true_values = WALD_FAILURE_CASES[case_id]
    fits = mc.fit_each(model, mc.sample(model, *true_values, size=500, rng=0).spins)
    for parameter, value in zip(fits.names, true_values):
        low, high = fits.interval(parameter).T
        is_covered = (low <= value) & (value <= high)
        assert is_covered.mean() >= 0.9
        assert (is_covered == fits.covers(parameter, value)).mean() >= 0.98


def test_field_interval_covers_on_dense_antiferromagnet():
    """The variance of h's score depends on a weakly identified β. The chains mix within a few sweeps."""
    model = build_degree_normalized_model(families.erdos_renyi(60, 0.5, rng=0))
    rows = mc.sample(model, -2.0, 0.0, size=3000, method="heat-bath", sweeps=40, rng=0).spins
    assert mc.fit_each(model, rows).covers("h", 0.0).mean() > 0.92


def test_score_intervals_match_wald_coverage_and_width_in_regular_case():
    model = mc.Model(families.lattice(8, 50))
    fits = mc.fit_each(model, mc.sample(model, 0.2, 0.1, size=2000, rng=0).spins)
    low, high = fits.interval("beta").T
    assert np.mean((low <= 0.2) & (high >= 0.2)) == pytest.approx(0.95, abs=0.02)
    assert np.median((high - low) / (2 * 1.96 * fits.se_beta)) == pytest.approx(1, abs=0.05)


def test_interval_exists_without_estimate():
    fit = mc.fit(mc.Model(families.ring(40)), [1] * 25 + [-1] * 15)
    low, high = fit.interval().beta
    assert (fit.exists, low > 0, high) == (False, True, np.inf)
    assert "beta still has the 95% interval" in repr(fit)
    assert mc.fit(fit.model, [1] * 25 + [-1] * 15, bound=1e6).interval().beta == (pytest.approx(low), 1e6)


@pytest.mark.parametrize("s", [[1] * 12, [1, 1, -1, -1] * 3])
def test_uninformative_sample_gives_unbounded_interval(s):
    fit = mc.fit(mc.Model(families.ring(12)), s)
    assert (fit.interval().beta, fit.p_value("beta", 5.0)) == ((-np.inf, np.inf), 1.0)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_rescaling_couplings_rescales_interval(scale):
    fit, scaled_fit = (mc.fit(mc.Model(J), LATTICE_SPINS) for J in (LATTICE.couplings, scale * LATTICE.couplings))
    assert np.array(scaled_fit.interval().beta) * scale == pytest.approx(fit.interval().beta, rel=1e-6)


def test_uncompiled_fit_matches_compiled_fit():
    model = mc.Model(
        LATTICE.couplings, [[i + 1, -(i + 2)] for i in range(99) if LATTICE_SPINS[i] >= LATTICE_SPINS[i + 1]][::3]
    )
    with disable_compilation():
        uncompiled_frame = mc.fit(model, LATTICE_SPINS).to_frame()
    assert uncompiled_frame.to_numpy() == pytest.approx(mc.fit(model, LATTICE_SPINS).to_frame().to_numpy(), rel=1e-8)


def test_added_term_p_value_matches_extended_model():
    base_model, ring = mc.Model(LATTICE.couplings), families.ring(100)
    fit = mc.fit(base_model, LATTICE_SPINS)
    ring_fit, covariate_fit = (
        mc.fit(mc.Model({"beta": LATTICE.couplings, "ring": ring}), LATTICE_SPINS),
        mc.fit(LATTICE, LATTICE_SPINS),
    )
    assert fit.test_terms([ring]).p_value == pytest.approx(ring_fit.p_value("ring"))
    assert fit.test_terms(covariates=X).p_value == pytest.approx(covariate_fit.p_value("x"))
    joint_test = fit.test_terms([ring], X)
    assert joint_test.df == 2
    assert joint_test.statistic == pytest.approx(
        joint_test.score @ np.linalg.solve(joint_test.variance, joint_test.score)
    )
    assert joint_test.errors == pytest.approx([ring_fit.errors["ring"], covariate_fit.errors["x"]], rel=0.2)


def test_collinear_added_terms_have_no_degrees_of_freedom():
    fit = mc.fit(LATTICE, LATTICE_SPINS)
    score_test = fit.test_terms([2 * LATTICE.couplings], np.column_stack([3 * X - 1, np.zeros(100)]))
    assert (score_test.df, score_test.p_value, score_test.errors.tolist()) == (0, 1.0, [np.inf] * 3)
    assert fit.test_terms(covariates=np.column_stack([X**2, X**2 + X])).df == 1


def test_joint_term_test_has_nominal_level_and_power():
    model, ring = mc.Model(families.lattice(10, 20)), families.ring(200)
    trend = np.column_stack([np.arange(200), np.arange(200) % 10])

    def compute_rejection_rate(true_model, params, sample_count):
        rows = mc.sample(true_model, params, size=sample_count, rng=0).spins
        return np.mean([mc.fit(model, s).test_terms([ring], trend).p_value < 0.05 for s in rows])

    assert 0.02 < compute_rejection_rate(model, {"beta": 0.25, "h": 0.1}, 500) < 0.075
    assert (
        compute_rejection_rate(mc.Model({"grid": model.couplings, "ring": ring}), {"grid": 0, "ring": 0.6, "h": 0}, 30)
        > 0.9
    )


def test_profile_agrees_with_estimate_and_interval():
    fit = mc.fit(LATTICE, LATTICE_SPINS)
    profile = fit.profile("beta")
    assert np.interp([-1.96, 1.96], -profile.statistic, profile.values) == pytest.approx(fit.interval().beta, abs=1e-3)
    maximum = fit.profile("beta", [fit.beta]).log_pseudolikelihood[0]
    assert maximum == pytest.approx(mc.log_pseudolikelihood(LATTICE, LATTICE_SPINS, fit.params))
    assert (profile.log_pseudolikelihood <= maximum).all()


def test_probabilities_and_residuals_match_definition():
    fit = mc.fit(LATTICE, LATTICE_SPINS)
    means = np.tanh(fit.beta * (LATTICE.couplings @ LATTICE_SPINS) + fit.h + fit.params["x"] * X)
    assert fit.probabilities[0] == pytest.approx((1 + means) / 2)
    assert fit.residuals[0] == pytest.approx(LATTICE_SPINS - means)
    incomplete_fit = mc.fit(LATTICE, np.where(np.arange(100) == 0, np.nan, LATTICE_SPINS))
    assert np.flatnonzero(np.isnan(incomplete_fit.residuals[0])).tolist() == [0, 1, 10]


def test_fit_supports_repr_html_and_pickle():
    fit = mc.fit(mc.Model(LATTICE.couplings, covariates={"<b>x": X}), LATTICE_SPINS, fixed={"h": -3})
    assert "h = -3 (fixed)" in repr(fit)
    assert "&lt;b&gt;x" in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()
    assert pickle.loads(pickle.dumps(fit)).to_frame().equals(fit.to_frame())
    assert list(fit.to_frame()) == ["estimate", "se", "low", "high", "p"]


def test_beta_raises_with_several_couplings():
    fit = mc.fit(mc.Model({"grid": LATTICE.couplings, "ring": families.ring(100)}), LATTICE_SPINS)
    with pytest.raises(mc.InputError, match="grid or ring"):
        _ = fit.beta


def test_cli_log_odds_reproduce_fitted_probabilities():
    arguments = ("fit", *INPUT_ARGUMENTS, "--covariates", "x")
    coefficients = json.loads(invoke_cli(*arguments, "--json").stdout)["log_odds"]
    model, s = mc.read_sample(None, EXAMPLES / "field.csv", lattice="x,y", covariates=["x"])
    log_odds = (
        coefficients["intercept"]
        + coefficients["slopes"]["x"] * model.covariates[:, 0]
        + coefficients["neighbour_at_one"]["beta"] * (model.couplings @ (np.ravel(s) > 0))
        + coefficients["any_neighbour"]["beta"] * model.degrees
    )
    assert 1 / (1 + np.exp(-log_odds)) == pytest.approx(mc.fit(model, s).probabilities[0])
    assert (
        f"{coefficients['neighbour_at_one']['beta']:+.5g} * (number of neighbours with y = 1)"
        in invoke_cli(*arguments).output
    )


def test_cli_fix_option_fixes_parameter():
    output = json.loads(invoke_cli("fit", *INPUT_ARGUMENTS, "--fix", "beta=0", "--json").stdout)
    _, s = mc.read_sample(None, EXAMPLES / "field.csv", lattice="x,y")
    assert (output["beta"], output["interval_beta"], output["h"]) == (0, None, pytest.approx(np.arctanh(s.mean())))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--fix beta", "a name and a finite number"),
        ("--fix beta=nan", "a name and a finite number"),
        ("--fix h=0 --fix h=1", "twice"),
        ("--fix gamma=1", "its parameters are beta, h"),
        ("--level 95", "between 0 and 1"),
    ],
)
def test_cli_rejects_invalid_options(options, expected_message):
    result = invoke_cli("fit", *INPUT_ARGUMENTS, *options.split())
    assert result.exit_code == 2
    assert expected_message in result.output


def test_cli_reports_assumptions_and_lack_of_fit(write):
    rng = np.random.default_rng(0)
    striped_outcomes = np.where(rng.random((20, 20)) < 0.1, 1, 0) ^ (np.arange(20) // 2 % 2)[:, None]
    csv_rows = [f"{x},{y},{'NA' if (x, y) == (3, 3) else striped_outcomes[x, y]}" for x, y in np.ndindex(20, 20)]
    output = invoke_cli("fit", "--spins", write("s.csv", "\n".join(["x,y,ill", *csv_rows])), "--lattice", "x,y").output
    assert "1 spin is unobserved, and assumed to be missing independently" in output
    assert output.count("The model does not fit") == 1
    assert "does not fit" not in invoke_cli("fit", *INPUT_ARGUMENTS).output


def test_cli_small_fit_does_not_compile(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([*CLI_COMMAND, "fit", *map(str, INPUT_ARGUMENTS)], env=environment, check=True, capture_output=True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]

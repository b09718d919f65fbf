import json
import math

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families, reference
from mplecheck.checks import to_json_value
from mplecheck.exact import IntractableError
from mplecheck.simulation import (
    DetailLevel,
    Experiment,
    FixedInstanceSource,
    MonteCarloEstimate,
    Replicates,
    SingleModelSource,
    build_planted_sk_simulation,
)

TRUE_PARAMETERS = {"beta": 0.4, "h": 0.1}


def build_ring_with_covariate(n):
    return mc.Model(families.ring(n), covariates={"x": np.linspace(-1, 1, n)})


@pytest.mark.parametrize("sample_count", [1, 3])
@pytest.mark.parametrize("fixed_names", [(), ("h",)])
def test_replicates_match_individual_fits(sample_count, fixed_names):
    model, true_parameters = build_ring_with_covariate(60), TRUE_PARAMETERS | {"x": -0.3}
    observed_mask = np.arange(60) % 17 != 0
    experiment = Experiment(
        SingleModelSource(model),
        true_parameters,
        fixed_names,
        detail=DetailLevel.WIDTHS,
        sample_count=sample_count,
        observed_mask=observed_mask,
    )
    spins = mc.sample(model, true_parameters, size=8 * sample_count, rng=0).spins
    results = experiment.fit_replicates(model, spins)

    assert set(results.outcomes) == set(true_parameters) - set(fixed_names)
    for index, rows in enumerate(spins.reshape(8, sample_count, 60)):
        fit = mc.fit(model, np.where(observed_mask, rows, np.nan), fixed=experiment.fixed)
        assert results.exists[index] == fit.exists
        for name, outcomes in results.outcomes.items():
            low, high = fit.interval()[name]
            assert outcomes.error[index] == pytest.approx(fit.params[name] - true_parameters[name], nan_ok=True)
            assert outcomes.standard_error[index] == pytest.approx(fit.errors[name], nan_ok=True)
            assert outcomes.width[index] == pytest.approx(high - low, rel=1e-3)
            for level in (0.5, 0.95):
                low, high = fit.interval(level)[name]
                assert outcomes.is_covered(level)[index] == (low <= true_parameters[name] <= high)


def test_replicates_round_trip_through_batch_serialization():
    def sum_spins(experiment, model, spins):
        return {"total": spins.sum(axis=1)}

    experiment = Experiment(
        FixedInstanceSource(families.ring, 12), TRUE_PARAMETERS, detail=DetailLevel.COVERAGE, measures=[sum_spins]
    )
    simulation = experiment.to_simulation(50, cost=10**6)
    batch_outputs = [batch.run(np.random.default_rng(seed)) for seed, batch in enumerate(simulation.build_batches("x"))]
    joined_replicates = simulation.join(json.loads(json.dumps(to_json_value(batch_outputs))))
    assert [len(output) for output in batch_outputs] == [20, 20, 10]
    assert 0 < joined_replicates.exists.sum() < len(joined_replicates) == 50
    np.testing.assert_equal(joined_replicates.to_data(), Replicates.join(batch_outputs).to_data())
    np.testing.assert_equal(joined_replicates.measured["total"][20:40], batch_outputs[1].measured["total"])


def test_unmeasured_coverage_raises():
    results = Experiment(FixedInstanceSource(families.ring, 12), TRUE_PARAMETERS).run(5, np.random.default_rng(0))
    with pytest.raises(ValueError, match="not measured"):
        results["beta"].is_covered()


def test_experiment_does_not_use_mcmc_by_default():
    with pytest.raises(IntractableError, match="planting"):
        Experiment(FixedInstanceSource(families.sk, 80), {"beta": 1.0, "h": 0.0}).run(5, np.random.default_rng(0))


@pytest.mark.integration
def test_planted_sk_fields_match_planted_matrix():
    [batch] = build_planted_sk_simulation(0.8, 0.2, 60, 1500).build_batches("x")
    field_based_rmse = batch.run(np.random.default_rng(0))["h"].rmse
    [row] = mc.study(families.sk, 60, 0.8, 0.2, planted="gaussian", replicates=500).itertuples()
    assert abs(field_based_rmse.value - row.rmse_h) < 4 * math.hypot(field_based_rmse.mcse, row.rmse_h_mcse)


def test_median_standard_error_matches_asymptotic_value():
    estimate = MonteCarloEstimate.from_median(np.random.default_rng(0).standard_normal(40_000))
    assert estimate.mcse == pytest.approx(math.sqrt(math.pi / 2 / 40_000), rel=0.25)
    assert MonteCarloEstimate.from_median(np.array([1, 2, 3, 4, 5, 6, np.inf])).value == 4


def test_study_matches_enumeration_within_monte_carlo_error():
    J = families.ring(8).toarray()
    states, probabilities, _ = reference.law(J, [], 0.3, 0.2)
    fits = [mc.fit(mc.Model(J), state) for state in states]
    exists = np.array([fit.exists for fit in fits])
    errors = np.array([fit.beta - 0.3 for fit in fits])[exists]
    low, high = np.array([fit.interval().beta for fit in fits]).T
    expected = {
        "exists": probabilities @ exists,
        "bias": np.average(errors, weights=probabilities[exists]),
        "rmse": math.sqrt(np.average(errors**2, weights=probabilities[exists])),
        "coverage": probabilities @ ((low <= 0.3) & (high >= 0.3)),
    }
    row = mc.study(families.ring, n=8, beta=0.3, h=0.2, replicates=4000).iloc[0]
    assert (row.exact, row.method, row.note) == (True, "enumeration", "")
    for name, value in expected.items():
        assert abs(row[name] - value) <= 4 * row[f"{name}_mcse"], name


def test_study_monte_carlo_errors_match_standard_deviation_across_seeds():
    rows = [mc.study(families.ring, 200, 0.3, replicates=100, rng=seed).iloc[0] for seed in range(40)]
    for name in ("bias", "rmse", "width"):
        standard_deviation = np.std([row[name] for row in rows], ddof=1)
        assert np.mean([row[f"{name}_mcse"] for row in rows]) == pytest.approx(standard_deviation, rel=0.4), name


def test_study_width_matches_wald_width_on_large_ring():
    [row] = mc.study(families.ring, 2000, 0.3, replicates=400, joint=False).itertuples()
    assert row.width == pytest.approx(2 * 1.96 * row.rmse, rel=0.15)


def test_random_instances_average_over_family():
    def draw_ring_or_empty_graph(n, rng):
        return families.ring(n) * float(rng.random() < 0.5)

    fixed_existence_rate, random_existence_rate = (
        mc.study(draw_ring_or_empty_graph, 100, 0.2, instances=instance_mode, replicates=100).exists[0]
        for instance_mode in ("fixed", "random")
    )
    assert fixed_existence_rate in (0, 1)
    assert 0.3 < random_existence_rate < 0.7


def test_study_marks_mcmc_rows_as_inexact():
    table = mc.study(families.sk, [12, 100], 0.8, 0.2, replicates=60)
    assert table.exact.tolist() == [True, False]
    assert table.exists[1] > 0.9
    assert table.method[1] in ("heat-bath", "swendsen-wang", "tempering")


@pytest.mark.parametrize(
    ("family", "options", "message_pattern"),
    [
        (families.ring(8), {}, "function of n"),
        (families.ring, {"instances": "random"}, "called rng"),
        (families.sk, {"instances": "random", "planted": "signs"}, "already"),
        (families.sk, {"instances": "new"}, "'fixed' or 'random'"),
    ],
)
def test_study_rejects_invalid_arguments(family, options, message_pattern):
    with pytest.raises(mc.InputError, match=message_pattern):
        mc.study(family, 8, 0.3, **options)

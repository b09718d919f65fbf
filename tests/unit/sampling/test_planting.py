import itertools

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families
from mplecheck.sampling import Planter, find_coding_set, plant_sk_fields

from support.small_laws import SIGNIFICANCE_LEVEL, compute_fit_p_value


@pytest.mark.integration
@pytest.mark.parametrize("plant_clauses", [False, True])
def test_planted_spins_follow_conditional_law_of_instance(plant_clauses):
    base_model = mc.Model([[0, 1, 0.5], [1, 0, 0.7], [0.5, 0.7, 0]], [[1, 2]])
    planter = Planter(base_model, 0.8, 0.3, plant_clauses=plant_clauses)
    rng = np.random.default_rng(0)
    groups = {}
    for model, spins in (planter.draw(rng) for _ in range(20_000)):
        groups.setdefault((model.couplings.data.tobytes(), model.formula.literals.tobytes()), (model, []))[1].append(
            spins
        )
    assert len(groups) == 8 * (4 if plant_clauses else 1)
    assert min(
        compute_fit_p_value(rows, model.law(0.8, 0.3)) for model, rows in groups.values()
    ) > SIGNIFICANCE_LEVEL / len(groups)
    assert min(compute_fit_p_value(rows, model.law(0.4, 0.3)) for model, rows in groups.values()) < SIGNIFICANCE_LEVEL


@pytest.mark.parametrize(("clauses", "expected_clauses"), [(None, [[1, 2]]), ([[-3]], [[-3]])])
def test_plant_preserves_model_labels(clauses, expected_clauses):
    model, _ = mc.plant(mc.Model(families.ring(3), [[1, 2]], labels="abc"), 0.5, clauses=clauses, rng=0)
    assert (list(model.labels), model.clauses) == (list("abc"), expected_clauses)


def test_gaussian_planting_is_calibrated():
    model, spins = mc.plant(families.bounded_degree(400_000, 3, rng=0) / 2, 1.2, -0.4, disorder="gaussian", rng=0)
    fit = mc.fit(model, spins)
    assert abs(fit.beta - 1.2) < 5 * fit.se_beta < 0.03
    assert abs(fit.h + 0.4) < 5 * fit.se_h


def test_plant_sk_fields_matches_moments_of_explicit_couplings():
    rng = np.random.default_rng(0)
    planter = Planter(mc.Model(families.complete(4) / np.sqrt(3)), 0.9, 0.3, "gaussian")
    expected = np.array([spins * (model.dense @ spins) for model, spins in (planter.draw(rng) for _ in range(10_000))])
    actual = np.multiply(*plant_sk_fields(4, 0.9, 0.3, 10_000, rng))
    assert actual.mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=0.07)
    assert np.cov(actual.T) == pytest.approx(np.cov(expected.T), abs=0.1)


def test_coding_set_shares_no_edge_or_clause():
    model = mc.Model(families.bounded_degree(60, 3, rng=0), families.k_cnf(60, 3, 1, rng=0))
    selected_spins = np.flatnonzero(find_coding_set(model, np.random.default_rng(0)))
    assert len(selected_spins) >= 10
    for i, j in itertools.combinations(selected_spins, 2):
        assert not model.dense[i, j]
        assert not any({i + 1, j + 1} <= set(np.abs(clause)) for clause in model.clauses)

"""Check the reference implementation, the oracle of the other tests, against the distribution's definition."""

import itertools

import numpy as np
import pytest

from mplecheck import families, reference

CLAUSES = [[1, -2], [2, 3, -5]]
FAMILY = reference.Family(
    [families.sk(6, rng=0).toarray(), families.ring(6).toarray()], CLAUSES, np.linspace(-1, 2, 6)[:, None]
)
PARAMS = np.array([0.8, -0.3, 0.2, 0.5])
STATES, PROBABILITIES, LOG_Z = FAMILY.law(PARAMS)


def test_law_matches_definition():
    J, fields = 0.8 * FAMILY.couplings[0] - 0.3 * FAMILY.couplings[1], 0.2 + 0.5 * FAMILY.covariates[:, 0]
    weights = {
        s: np.exp(sum(J[i, j] * s[i] * s[j] for i in range(6) for j in range(i)) + fields @ s)
        for s in itertools.product([-1, 1], repeat=6)
        if (s[0] > 0 or s[1] < 0) and (s[1] > 0 or s[2] > 0 or s[4] < 0)
    }
    assert dict(zip(map(tuple, STATES), PROBABILITIES * np.exp(LOG_Z))) == pytest.approx(weights)


def test_pseudolikelihood_equals_product_of_conditionals():
    probability_by_state = dict(zip(map(tuple, STATES), PROBABILITIES))
    for s, log_pseudolikelihood in zip(STATES, reference.log_pseudolikelihood(FAMILY, STATES, PARAMS)):
        probability = probability_by_state[tuple(s)]
        conditionals = [
            probability / (probability + probability_by_state.get(tuple(reference.flipped(s, i)), 0)) for i in range(6)
        ]
        assert log_pseudolikelihood == pytest.approx(np.log(conditionals).sum())


@pytest.mark.parametrize(
    ("function", "derivative", "sign"),
    [(reference.log_pseudolikelihood, reference.score, 1), (reference.score, reference.hessian, -1)],
)
def test_derivatives_match_finite_differences(function, derivative, sign):
    steps = 1e-6 * np.eye(len(PARAMS))
    difference_quotients = [
        (function(FAMILY, STATES, PARAMS + step) - function(FAMILY, STATES, PARAMS - step)) / 2e-6 for step in steps
    ]
    assert derivative(FAMILY, STATES, PARAMS) == pytest.approx(sign * np.stack(difference_quotients, axis=-1), abs=1e-6)


def test_score_variance_is_unbiased_with_unobserved_spin():
    ring_family = reference.Family(FAMILY.couplings[1], CLAUSES)
    states, probabilities, _ = ring_family.law([0.5, 0.2])
    states[:, 5] = 0
    scores = reference.score(ring_family, states, [0.5, 0.2])
    mean_variance = np.tensordot(probabilities, reference.score_variance(ring_family, states, [0.5, 0.2]), axes=1)
    assert mean_variance == pytest.approx(scores.T * probabilities @ scores)
    assert mean_variance[0, 0] > 1


def test_field_estimate_matches_closed_form():
    family, s = reference.Family(np.zeros((4, 4))), [1, 1, 1, -1]
    assert reference.mple(family, s, {0: 0.0}) == pytest.approx([0, np.arctanh(0.5)])
    assert np.isnan(reference.mple(family, s)).all()

"""User-defined claims: verdicts, strengths, controls and witnesses."""

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import reference
from mplecheck.checks.strength import TIGHTNESS_FACTOR_LABEL
from mplecheck.claims.framework.cases import build_parameter_generator

from support.helpers import EXAMPLES

FERROMAGNETS = mc.cases(weights="unit", max_clauses=0, beta=(0, 2), h=(0, 1))


def run_claims(claims, select="mine.", **options):
    return mc.run("quick", claims=claims, select=select, **{"workers": 0} | options)


def run_single_claim(claim, **options):
    [result] = run_claims(claim, **options).results
    return result


@pytest.mark.integration
def test_example_claims_have_expected_verdicts_and_witness(tmp_path):
    report = run_claims(EXAMPLES / "conjectures.py", workers=1, out=tmp_path)
    assert [(result.verdict, result.strength) for result in report.results] == [
        ("refuted", None),
        ("holds", "sharp"),
        ("holds", "loose"),
    ]
    witness = report.results[0].witness
    assert (witness["n"], witness["edges"], witness["beta"]) == (2, [[0, 1, 1]], 0)
    assert (tmp_path / "witnesses/mine.information-identity.json").exists()


@pytest.mark.parametrize(
    ("statement", "expected_strength"),
    [
        (lambda case: mc.equal("total", case.probabilities.sum(), 1), "identity"),
        (lambda case: mc.at_most("mean spin", case.law.magnetization, 1.5), "sharp"),
        (lambda case: mc.at_most("mean spin", case.law.magnetization, 10), "loose"),
        (lambda case: mc.at_least("mean spin", case.law.magnetization, 0), "sharp"),
        (lambda case: mc.at_most("P(frozen)", 1 - case.law.fatness, 0.5), "empty"),
    ],
)
def test_claim_strength_matches_bound_tightness(statement, expected_strength):
    result = run_single_claim(mc.claim("mine.x", over=FERROMAGNETS, why_weak="No clause is drawn.")(statement))
    assert (result.verdict, result.strength) == ("holds", expected_strength)
    assert result.strength_detail.endswith("No clause is drawn.") == (expected_strength in ("loose", "empty"))


@pytest.mark.parametrize("seed", range(3))
def test_hill_climbing_finds_a_maximum_that_random_sampling_misses(seed):
    unit_cube = build_parameter_generator(a=(0, 1), b=(0, 1), c=(0, 1))

    @mc.claim("mine.peak", over=unit_cube, effort=5)
    def check_peak_height(parameters):
        # The value is within 10% of its bound on about 0.1% of the unit cube.
        return mc.at_most("height", 1 / (1 + 2 * np.linalg.norm(np.subtract(list(parameters.values()), 0.37))), 1)

    assert run_single_claim(check_peak_height, seed=seed).figures[TIGHTNESS_FACTOR_LABEL] < 1.06


def test_search_finds_a_violation_at_a_range_endpoint():
    result = run_single_claim(mc.claim("mine.edge", over=mc.cases())(lambda case: mc.at_most("β", case.beta, 2 - 1e-7)))
    assert (result.verdict, result.witness["n"], result.witness["beta"]) == ("refuted", 1, 2)


@pytest.mark.parametrize("seed", range(4))
def test_witness_shrinks_to_two_spins_and_one_decimal(seed):
    @mc.claim("mine.weak", over=mc.cases(weights="real", beta=(0.123, 1.987), h=(-0.777, 0.777), connected=True))
    def check_weak_correlation(case):
        correlations = case.mean(case.states[:, :, None] * case.states[:, None, :]) - np.eye(case.n)
        return mc.at_most("correlation", correlations, 0.7)

    witness = run_single_claim(check_weak_correlation, seed=seed).witness
    assert witness["n"] == 2
    for value in (witness["beta"], witness["h"], witness["edges"][0][2]):
        assert value == round(value, 1)
    assert check_weak_correlation.function(mc.Case.from_data(witness)).verdict == "refuted"


def test_exception_during_shrinking_preserves_the_witness():
    raising_inputs = []

    @mc.claim("mine.fragile", over=build_parameter_generator(x=(0.11, 0.19)))
    def check_distance_or_raise(parameters):
        if parameters["x"] == 0.15:
            raising_inputs.append(parameters)
            raise ZeroDivisionError
        return mc.at_least("distance from 0.15", abs(parameters["x"] - 0.15), 0.004)

    assert run_single_claim(check_distance_or_raise).verdict == "refuted"
    assert raising_inputs


def test_each_instances_are_evaluated_in_addition_to_over():
    failing_case = mc.Case(mc.Model(mc.families.ring(12)), 0.0)
    result = run_single_claim(
        mc.claim("mine.small", over=mc.cases(), each=lambda: [failing_case])(lambda case: mc.at_most("n", case.n, 8))
    )
    assert (result.verdict, result.witness["n"]) == ("refuted", 12)


def build_claim_with_control(h) -> mc.Claim:
    claim = mc.claim("mine.up", over=FERROMAGNETS)(lambda case: mc.at_least("mean spin", case.law.magnetization, 0))
    claim.control("other-field", over=mc.cases(weights="unit", max_clauses=0, beta=(0, 2), h=h))
    return claim


def test_refuted_control_preserves_claim_strength():
    claim, control = run_claims(build_claim_with_control((-1, 0))).results
    assert (claim.strength, control.kind, control.verdict, control.surprising) == ("sharp", "control", "refuted", False)


def test_passing_control_makes_claim_empty_regardless_of_selection():
    from mplecheck.checks import Settings
    from mplecheck.runner.backends import run_in_process
    from mplecheck.runner.execute import execute_checks

    claim, settings = build_claim_with_control((1, 2)), Settings("quick")
    full_report = run_claims(claim)
    [isolated_result] = execute_checks([claim.build_check(settings)], settings, run_in_process, {})
    assert full_report.exit_code == 1
    assert full_report["mine.up"].strength == isolated_result.strength == "empty"
    assert isolated_result.strength_detail == "Its control mine.up.other-field passes too."


def test_simulated_claim_is_empty_when_its_event_never_occurs():
    @mc.claim("mine.tail", simulate=mc.Simulation(lambda rng, count: rng.normal(size=count), 1000))
    def check_tail_probability(values, alpha):
        return mc.at_most("P(beyond 10)", mc.stats.proportion(values > 10, alpha), 0.1)

    assert run_single_claim(check_tail_probability).strength == "empty"


def test_claim_is_inconclusive_when_no_instance_meets_its_hypotheses():
    result = run_single_claim(mc.claim("mine.empty", over=mc.cases())(lambda case: None))
    assert (result.verdict, result.strength, result.figures["meeting the hypotheses"]) == ("inconclusive", None, 0)


def test_interval_comparison_in_a_search_is_an_error():
    interval_claim = mc.claim("mine.x", over=mc.cases())(
        lambda case: mc.at_most("p", mc.stats.proportion(1, 0.05, 2), 0.6)
    )
    result = run_single_claim(interval_claim)
    assert result.verdict == "error"
    assert "simulate=" in result.summary


@pytest.mark.parametrize(
    ("function_name", "inject_fault", "claim_id"),
    [
        ("score", lambda score: lambda *arguments: -score(*arguments), "truncated.pl-derivatives"),
        ("hessian", lambda hessian: lambda *arguments: hessian(*arguments) ** 2, "glass.hessian-entries"),
        ("flippable", lambda _: lambda clauses, spins: np.ones(spins.shape, bool), "truncated.conditional-law"),
    ],
)
def test_quick_profile_detects_a_fault_in_the_reference(function_name, inject_fault, claim_id, monkeypatch):
    monkeypatch.setattr(reference, function_name, inject_fault(getattr(reference, function_name)))
    assert mc.run("quick", select=claim_id, workers=0)[claim_id].verdict == "refuted"


@pytest.mark.parametrize(
    ("declare_invalid_claim", "message"),
    [
        (lambda: mc.claim("mine.x", kind="lemma")(print), "kind"),
        (lambda: mc.claim(print), "id must be a non-empty string"),
        (lambda: mc.claim("mine.x", over=[1, 2])(print), "each=lambda"),
        (lambda: mc.claim("mine.x", over=mc.cases)(print), r"mc\.cases\(\)"),
        (lambda: mc.claim("mine.x", each=[1, 2])(print), "function that lists"),
        (lambda: mc.claim("mine.x", effort=0)(print), "effort"),
        (
            lambda: mc.claim("mine.x", over=mc.cases(), simulate=mc.Simulation(print, 1))(print),
            "simulate cannot be combined",
        ),
        (lambda: run_claims(mc.claim("mine.x", simulate=100)(print)), "mc.Simulation"),
        (lambda: run_claims(mc.claim("mine.x", simulate=lambda rng, count: 0)(print)), "mc.Simulation"),
        (lambda: mc.claim("mine.x")(print).control("none"), "has no instances"),
        (lambda: mc.cases(beta=(2, 1)), "range"),
        (lambda: mc.Case(np.zeros((2, 2)), 1.0), "Model"),
        (lambda: mc.run("quick", claims=mc.claim("reference.ring")(print)), "two claims"),
    ],
)
def test_invalid_declaration_raises_input_error(declare_invalid_claim, message):
    with pytest.raises(mc.InputError, match=message):
        declare_invalid_claim()


def test_empty_or_failing_claims_file_raises_input_error(write):
    with pytest.raises(mc.InputError, match="declares no claim"):
        mc.run("quick", claims=write("empty.py", ""))
    with pytest.raises(mc.InputError, match="ZeroDivisionError"):
        mc.run("quick", claims=write("broken.py", "1 / 0"))

"""Shrinking, localization and grouping of failures."""

import ast

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import reference
from mplecheck.checks import Result, Settings
from mplecheck.conformance import SystemUnderTest
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import build_outcome
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.conventions import append_convention_advice
from mplecheck.conformance.failures.fault_models import NO_OPTIMUM, Cause
from mplecheck.conformance.failures.grouping import group_faults
from mplecheck.conformance.failures.input_faults import list_convention_faults
from mplecheck.conformance.failures.localization import find_discriminating_predicates
from mplecheck.conformance.failures.reporting import Diagnosis, build_failure_report
from mplecheck.conformance.failures.search import FailureSearch
from mplecheck.conformance.inputs.predicates import InputPredicate, evaluate_predicates
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key

from support.probes import UNRESTRICTED, generate_probes

NEGATIVE_FIELD = InputPredicate("field.negative", "when h < 0")


def create_search(is_failing, probes):
    context = CallContext(SystemUnderTest(print, UNRESTRICTED), Settings(), np.random.default_rng(0))
    failing, passing = list(filter(is_failing, probes)), [probe for probe in probes if not is_failing(probe)]
    return FailureSearch(
        context, UNRESTRICTED, lambda batch: list(map(is_failing, batch)), lambda probe: probe, failing, passing
    )


def list_ids(predicates):
    return sorted(predicate.id for predicate in predicates)


def build_ring_probe(n, h=0.0, clauses=()):
    return Probe(mc.Model(mc.families.ring(n), clauses), 0.5, h)


@pytest.mark.parametrize(
    ("predicate_ids", "is_failing", "min_n"),
    [
        (["field.negative"], lambda probe: probe.fields.min() < 0, 1),
        (["formula.present"], lambda probe: bool(probe.model.clauses), 1),
        (["size.n>16"], lambda probe: probe.n > 16, 17),
        (["beta.negative", "formula.present"], lambda probe: probe.beta < 0 and bool(probe.model.clauses), 1),
    ],
)
def test_failure_is_localized_and_shrunk(predicate_ids, is_failing, min_n):
    search = create_search(is_failing, generate_probes())
    assert list_ids(search.find_predicates()) == predicate_ids
    search.failing = [max(search.failing, key=get_shrink_key)]
    search.shrink_failure(400)
    assert (bool(is_failing(search.smallest_probe)), search.smallest_probe.n) == (True, min_n)


def test_random_failures_seldom_get_a_predicate():
    """A hundred predicates at level 1/1000 would allow a rate of 10%. They overlap, so it should be far lower."""
    predicate_sets, rng, is_spurious = list(map(evaluate_predicates, generate_probes())), np.random.default_rng(0), []
    for failure_count in (1, 2, 3, 5, 10, 30) * 100:
        shuffled = [predicate_sets[index] for index in rng.permutation(len(predicate_sets))]
        is_spurious.append(bool(find_discriminating_predicates(shuffled[:failure_count], shuffled[failure_count:])))
    assert np.mean(is_spurious) < 0.02


def test_shrinking_keeps_data_consistent_with_model():
    def is_failing(probe):
        assert reference.satisfies(probe.model.clauses, probe.spins).all()
        return bool(probe.model.clauses) and probe.spins.min() < 0 and probe.row_count > 1

    spins = np.tril(np.ones((7, 9), np.int8)) * 2 - 1
    search = create_search(is_failing, [Probe(mc.Model(mc.families.ring(9), [[1, 5], [2, -9]])).replace(spins=spins)])
    search.shrink_failure(400)
    smallest = search.smallest_probe
    assert smallest.spins.shape == (2, 2) == (smallest.row_count, smallest.n)
    assert np.array_equal(Probe.from_data(smallest.to_data()).spins, smallest.spins)


def test_localization_refutes_coincidental_predicate():
    """All initial failures have a negative field, but the fault depends on n alone."""
    large = [build_ring_probe(21, -0.1 * step) for step in range(1, 9)]
    search = create_search(lambda probe: probe.n > 16, large + [build_ring_probe(n, 0.3) for n in range(3, 17)])
    assert list_ids(search.find_predicates()) == ["field.negative"]
    assert list_ids(search.localize_failure(40)) == ["size.n>16"]


def build_failed_result(check_id, probe, cause=None, predicates=()):
    evidence = build_failure_report(probe, f"On {probe and probe.n}.", Diagnosis(cause, predicates))
    return Result(id=check_id, **dict(build_outcome(evidence, 0.0)))


def test_failures_are_grouped_by_cause_or_by_predicates():
    sign = Cause("sign", "a sign")
    faults = group_faults(
        [
            build_failed_result("a", build_ring_probe(5, -1), predicates=[NEGATIVE_FIELD]),
            build_failed_result("b", build_ring_probe(3, -1)),
            build_failed_result("c", build_ring_probe(4, -1), predicates=[NEGATIVE_FIELD]),
            build_failed_result("d", None, sign),
            build_failed_result("e", build_ring_probe(4, 1), sign),
            build_failed_result("f", build_ring_probe(4, 1)),
        ]
    )
    assert [(fault.cause, fault.cause_id, fault.explained, fault.ids, fault.smallest) for fault in faults] == [
        ("unexplained; it fails only when h < 0", None, False, ["b", "c", "a"], "On 3."),
        ("a sign", "sign", True, ["e", "d"], "On 4."),
        ("unexplained", None, False, ["f"], "On 4."),
    ]


def test_missing_optimum_joins_fault_whose_predicates_it_satisfies():
    has_formula = InputPredicate("formula.present", "under a formula")
    results = [
        build_failed_result("a", build_ring_probe(3, clauses=[[1, 2]]), predicates=[has_formula]),
        build_failed_result("b", build_ring_probe(3, clauses=[[1]]), NO_OPTIMUM),
    ]
    assert [fault.ids for fault in group_faults(results)] == [["a", "b"]]
    assert len(group_faults([*results, build_failed_result("c", build_ring_probe(3), NO_OPTIMUM)])) == 2


@pytest.mark.parametrize("options", [{}, {"factor": 2, "sign": -1}, {"field_factor": 0.5, "field_inside_beta": True}])
def test_convention_advice_declares_the_faulty_law(options):
    declaration, declared_parameters = Declaration().replace(**options), (0.7, 0.3)
    probe = Probe(mc.Model(np.zeros((1, 1))), *declaration.to_canonical(*declared_parameters))
    causes = {fault: append_convention_advice(fault, declaration) for fault in list_convention_faults()}
    advice_by_fault = {fault: cause.message.split("; declare ")[1] for fault, cause in causes.items() if cause != fault}
    assert len(advice_by_fault) == 9 + (not declaration.field_inside_beta)
    for fault, advice in advice_by_fault.items():
        assignments = (assignment.split("=") for assignment in advice.split(", "))
        corrected = declaration.replace(**{name: ast.literal_eval(value) for name, value in assignments})
        faulty_probe = fault.transform_input(probe)
        assert corrected.to_canonical(*declared_parameters) == pytest.approx((faulty_probe.beta, faulty_probe.h))

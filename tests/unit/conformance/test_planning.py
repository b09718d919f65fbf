"""Declarations, the allocation of calls, the forecast, and the definition of a new subject."""

import sys
from types import SimpleNamespace

import pytest

import mplecheck as mc
from mplecheck.api.checking import check_subject
from mplecheck.checks import CheckMetadata, Settings, VerdictEvidence
from mplecheck.conformance import Declaration, Subject, SystemUnderTest, load_subject
from mplecheck.conformance.execution.calibration import CostModel
from mplecheck.conformance.execution.calls import Adapter, Call, CallError, CostEstimate
from mplecheck.conformance.forecast import build_advice
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.space import InputSpace
from mplecheck.conformance.planning import allocate_calls
from mplecheck.conformance.property import Evaluation, EvaluationStatus, Property
from mplecheck.conformance.specs import CheckSpec
from mplecheck.options.subjects import SUBJECTS, SubjectEntry

SPECS = [
    CheckSpec(CheckMetadata(id="single"), print, CostEstimate(1, 1e3)),
    CheckSpec(CheckMetadata(id="divisible"), print, CostEstimate(50, 1e6), min_call_count=1),
    CheckSpec(CheckMetadata(id="indivisible"), print, CostEstimate(30, 1e6)),
    CheckSpec(CheckMetadata(id="required"), print, CostEstimate(20, 1e3), is_required=True),
]


@pytest.mark.parametrize("max_calls", [1, 10, 25, 60, 1000])
def test_allocation_respects_max_calls_and_priorities(max_calls):
    allocations = allocate_calls(SPECS, max_calls)
    assert sum(allocations.values()) <= max_calls
    assert (allocations["required"] >= 20) == (max_calls >= 25)
    assert allocations["indivisible"] == 0 or allocations["indivisible"] >= 30


def test_forecast_names_sufficient_options():
    def get_advice(model, time_budget=120):
        specs_by_profile = {"standard": SPECS, "quick": SPECS[:1]}
        return build_advice(model, specs_by_profile, "standard", lambda _: True, Declaration(time_budget=time_budget))

    assert get_advice(CostModel(0, 1e-3, 1e-6)) is None
    advice = get_advice(CostModel(0, 0, 1e-3))
    assert "about 33 min" in advice
    assert "--time-budget 2000" in advice
    assert "--profile quick would take about 1 s" in advice
    assert "--time-budget" not in get_advice(CostModel(0, 0, 1e-3), time_budget=2000)


@pytest.mark.parametrize(
    ("subject_name", "options", "message"),
    [
        ("sampler", {"bound": 1}, "bound does not apply to subject 'sampler'"),
        ("estimator", {"chain": True}, "chain does not apply to subject 'estimator'"),
        ("sampler", {"burn_in": 5}, "needs chain=True"),
        ("sampler", {"tolerance": 1}, "would pass anything"),
        ("sampler", {"graphs": "torus", "max_n": 8}, "smallest torus"),
        ("sampler", {"site_fields": True, "zero_field": True}, "contradicts"),
        ("sampler", {"maxn": 3}, "did you mean max_n"),
        ("sampler", {"max_calls": 2.5}, "max_calls"),
        ("estimator", {"bound": -1}, "bound must be positive"),
    ],
)
def test_invalid_declaration_is_rejected(subject_name, options, message):
    with pytest.raises(mc.InputError, match=message):
        load_subject(subject_name).build_checks(SystemUnderTest.from_function(mc.declare(print, **options)), Settings())


EDGE_COUNTER_ADAPTER = Adapter(Call.from_law, lambda _declaration, _probe, value: value, read_program_outputs=print)


class EdgeCountProperty(Property):
    def generate_probes(self):
        return InputGenerator(InputSpace(), 30).generate_probes(self.declaration, self.context.rng)

    def evaluate_probes(self, probes):
        for probe, output in zip(probes, self.context.call_probes(EDGE_COUNTER_ADAPTER, probes)):
            if isinstance(output, CallError):
                yield Evaluation.from_call_error(probe, output)
            elif output == probe.model.edge_count:
                yield Evaluation(probe, EvaluationStatus.PASSED)
            else:
                yield Evaluation(probe, EvaluationStatus.WRONG, f"it counted {output}")

    def describe_power(self, evaluations):
        yield VerdictEvidence("holds", f"It was right on {len(evaluations)} probes.")


@pytest.mark.parametrize(
    ("count_edges", "verdict", "witness_n"),
    [
        (lambda J, beta, h: (J != 0).sum() // 2, "holds", None),
        (lambda J, beta, h: (J > 0).sum() // 2, "refuted", 2),
        (lambda J, beta, h: (J != 0).sum() // 2 + 0 // int(len(J) < 3), "error", 3),
    ],
)
def test_new_subject_needs_only_package_and_registry_entry(monkeypatch, count_edges, verdict, witness_n):
    spec = CheckSpec(CheckMetadata(id="counter.edges"), EdgeCountProperty, CostEstimate(30))
    package = SimpleNamespace(SUBJECT=Subject("counter", EDGE_COUNTER_ADAPTER, lambda *_: [spec]))
    monkeypatch.setitem(sys.modules, "mplecheck.conformance.subjects.counter", package)
    monkeypatch.setitem(SUBJECTS, "counter", SubjectEntry("Check an edge counter.", takes_couplings=True))
    [result] = check_subject("counter", count_edges, None, {}).results
    assert (result.verdict, result.witness and result.witness["n"]) == (verdict, witness_n)

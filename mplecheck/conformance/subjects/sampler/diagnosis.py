"""Find a cause of a wrong distribution that fits every observation with the same constants."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.fault_models import Cause, FaultModel
from mplecheck.conformance.inputs.fixed_inputs import GLASS_MODEL, build_ring_model
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import InputSpace
from mplecheck.conformance.scope import restrict_to_scope
from mplecheck.conformance.subjects.sampler.distribution_tests import ComparisonCriteria, run_law_tests
from mplecheck.conformance.subjects.sampler.effective_parameters import collect_precise_observations
from mplecheck.conformance.subjects.sampler.fault_fitting import (
    compute_chi_square,
    find_unique_common_fault,
    fit_constant,
    fits_jointly,
    select_explained,
)
from mplecheck.conformance.subjects.sampler.fault_models import FAULT_FAMILIES, FaultFamily, list_fault_models
from mplecheck.conformance.subjects.sampler.fault_signatures import (
    REDUCIBLE_CHAIN,
    diagnose_by_signature,
    fits_within_components,
)
from mplecheck.conformance.subjects.sampler.hypothesis_results import FAILURE_P_VALUE
from mplecheck.conformance.subjects.sampler.mixing import reduce_beta_until_coalescence
from mplecheck.conformance.subjects.sampler.observations import Observation, SamplingPlan, collect_observations
from mplecheck.conformance.subjects.sampler.serial_tests import diagnose_serial_dependence

_DIAGNOSTIC_SPACE = InputSpace(
    sizes=(2, 3, 4, 4, 5, 5, 6, 6, 7, 8, 11, 12), formulas=("none",) * 6 + ("unit", "mixed", "first spins", "wide")
)
_DIAGNOSTIC_PROBE_COUNTS = (32, 48, 48)
_DIAGNOSTIC_ROW_COUNT, _DIAGNOSTIC_CHAIN_LENGTH = 4000, 50
_MAX_SAFE_LOG_WEIGHT = 40
"""Nothing overflows on a probe with smaller log-weights."""
# The reductions in χ² at which a constant is reported, and at which a model is preferred to a simpler one.
_MIN_REPORTED_IMPROVEMENT, _MIN_PREFERRED_IMPROVEMENT = 6.0, 9.0
_MAX_DIGIT_COUNT = 5
_FAULT_MODELS = tuple(list_fault_models())
_NO_FAULT = FaultModel("none", "no fault", lambda probe: probe)


def sort_observations(observations: Sequence[Observation]) -> list[Observation]:
    return sorted(observations, key=lambda observation: observation.probe.shrink_key)


@dataclass
class DiagnosticSample:
    """Observations of small probes. All checks of a run share them, and therefore agree on the cause."""

    failing: list[Observation]
    passing: list[Observation]
    criteria: ComparisonCriteria
    _consistency_by_fault: dict[FaultModel, bool] = field(default_factory=dict)
    _fitted_faults: list[FaultModel] | None = None

    @property
    def observations(self) -> list[Observation]:
        """The failing ones come first, because they reject most fault models."""
        return [*self.failing, *self.passing]

    def is_consistent(self, fault: FaultModel) -> bool:
        """Return whether `fault` fits every observation that can test it, and half of the failing and of all can."""
        if fault not in self._consistency_by_fault:
            explained = select_explained(fault, self.observations, self.criteria) or []
            self._consistency_by_fault[fault] = (
                2 * len(explained) > len(self.observations)
                and 2 * len(set(explained) & set(self.failing)) >= len(self.failing)
                and (bool(self.criteria.tolerance) or fits_jointly(fault, explained))
            )
        return self._consistency_by_fault[fault]

    def get_fitted_faults(self, context: CallContext) -> list[FaultModel]:
        """Return the best fault model with a fitted constant, or an empty list if none fits."""
        if self._fitted_faults is not None:
            return self._fitted_faults
        faults = [] if self.criteria.tolerance else self._fit_families(context)
        # After a timeout the result depends on the clock, so other checks must not reuse it.
        self._fitted_faults = None if context.has_timed_out else faults
        return faults

    def _fit_families(self, context: CallContext) -> list[FaultModel]:
        best_family, best_constant = None, 0.0
        threshold = compute_chi_square(_NO_FAULT, self.observations) - _MIN_REPORTED_IMPROVEMENT
        for family in FAULT_FAMILIES:
            constant, chi_square = fit_constant(family, self.observations, family.identity_constant)
            if chi_square < threshold:
                best_family, best_constant, threshold = family, constant, chi_square - _MIN_PREFERRED_IMPROVEMENT
        if best_family is None or not self.is_consistent(best_family.build_fault(best_constant)):
            return []
        precise_observations = []
        with context.run_optional_step():
            precise_observations = collect_precise_observations(context)
        return self._round_constant(best_family, best_constant, precise_observations)

    def _round_constant(
        self, family: FaultFamily, constant: float, precise_observations: Sequence[Observation]
    ) -> list[FaultModel]:
        """Refit `constant`, and round it to the fewest digits that do not fit significantly worse."""
        observations = [*self.observations, *precise_observations]
        constant, min_chi_square = fit_constant(family, observations, constant)
        for digit_count in range(1, _MAX_DIGIT_COUNT + 1):
            rounded_constant = float(f"{constant:.{digit_count}g}")
            fault = family.build_fault(rounded_constant)
            if compute_chi_square(fault, observations) < min_chi_square + _MIN_PREFERRED_IMPROVEMENT:
                # A small fault of another type fits some constant on any one probe, but not on two.
                is_valid = rounded_constant != family.identity_constant and fits_jointly(fault, precise_observations)
                return [fault] if is_valid else []
        return []


def get_diagnostic_sample(context: CallContext) -> DiagnosticSample:
    """Return the run's diagnostic sample, or an empty one if its calls cannot be made."""
    with context.run_optional_step():
        return context.get_shared_value("sampler.survey", _collect_diagnostic_sample)
    return DiagnosticSample([], [], ComparisonCriteria())


def _collect_diagnostic_sample(context: CallContext) -> DiagnosticSample:
    declaration = context.declaration
    probe_count, row_count = context.settings.select_by_profile(*_DIAGNOSTIC_PROBE_COUNTS), _DIAGNOSTIC_ROW_COUNT
    if declaration.chain:
        probe_count, row_count = probe_count // 2, _DIAGNOSTIC_CHAIN_LENGTH
    fixed_probes = (Probe(GLASS_MODEL, 0.5, 0.2, row_count), Probe(build_ring_model(4), 0.5, 0.0, row_count))
    scoped_probes = (restrict_to_scope(declaration, probe, adapt_parameters=True) for probe in fixed_probes)
    probes = [probe for probe in scoped_probes if isinstance(probe, Probe)]
    space = _DIAGNOSTIC_SPACE.replace(row_counts=[row_count])
    probes += InputGenerator(space, probe_count, reduce_beta_until_coalescence).generate_probes(
        declaration, context.rng
    )
    criteria = ComparisonCriteria(declaration.tolerance or 0.0)
    failing: list[Observation] = []
    passing: list[Observation] = []
    for observation in collect_observations(context, probes, SamplingPlan()):
        if isinstance(observation, Observation) and (result := run_law_tests(observation, criteria, context.rng)):
            (failing if result.p_value < FAILURE_P_VALUE else passing).append(observation)
    return DiagnosticSample(sort_observations(failing), sort_observations(passing), criteria)


def find_cause(
    context: CallContext,
    failing: Sequence[Observation],
    passing: Sequence[Observation],
    criteria: ComparisonCriteria,
    sample: DiagnosticSample,
) -> Cause | None:
    """Return a cause that predicts `failing`, `passing` and `sample`. `failing` should be in increasing size."""

    def explains_observations(fault: FaultModel) -> bool:
        return (
            fault.can_explain(observation.probe for observation in failing)
            and bool(select_explained(fault, failing, criteria))
            and sample.is_consistent(fault)
            and select_explained(fault, passing, criteria) is not None
        )

    moderate_failures = sample.failing or [
        observation for observation in failing if observation.probe.max_log_weight < _MAX_SAFE_LOG_WEIGHT
    ]
    if cause := diagnose_serial_dependence(moderate_failures):
        return cause
    if not sample.observations:
        return find_unique_common_fault(failing, criteria)
    if not sample.failing and all(map(fits_within_components, failing)):
        return REDUCIBLE_CHAIN
    # If the correct law fits too, only the decorrelation test failed, and any fault without an effect would fit.
    is_identifiable = sample.failing or not select_explained(_NO_FAULT, failing, criteria)
    return (
        next(filter(explains_observations, _FAULT_MODELS if is_identifiable else ()), None)
        or next(filter(explains_observations, sample.get_fitted_faults(context)), None)
        or diagnose_by_signature([*failing, *sample.failing])
    )

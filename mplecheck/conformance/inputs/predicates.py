"""Predicates of a probe, by which localization describes the inputs that fail."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mplecheck.conformance.inputs.coverage import count_components
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import compute_local_fields


@dataclass(frozen=True)
class InputPredicate:
    id: str
    """Stable. The part before the first dot names the aspect of the input, such as "beta" or "graph"."""
    description: str = field(compare=False)
    """The words that follow "it fails only"."""

    @property
    def aspect(self) -> str:
        return self.id.partition(".")[0]


PARITY_PREDICATE_IDS = ("size.odd", "size.even")

_PredicateValues = Iterator[tuple[str, str, object]]
"""Each predicate's id, description and truth value."""

_COUNT_THRESHOLDS = (
    *(1, 2, 3, 4, 8, 10, 16, 20, 32, 50, 64, 100, 127, 128, 200, 255, 256),
    *(500, 1000, 1024, 2048, 10_000, 65_535),
)
# Near where exp overflows in single and in double precision, for an argument that may have been doubled.
_OVERFLOW_THRESHOLDS = (40, 350, 700)
_MAX_TIE_SEARCH_DEGREE = 10
_TIE_TOLERANCE = 1e-9
_MAX_INT8 = 127


def evaluate_predicates(probe: Probe) -> dict[InputPredicate, None]:
    """Return the predicates that are true of `probe`, as an ordered set with the simpler ones first."""
    evaluators = (
        _evaluate_representation,
        _evaluate_formula,
        _evaluate_data,
        _evaluate_parameters,
        _evaluate_graph,
        _evaluate_weights,
        _evaluate_call,
    )
    return {
        InputPredicate(id, description): None
        for evaluate in evaluators
        for id, description, is_true in evaluate(probe)
        if is_true
    }


def _compare_with_thresholds(id: str, template: str, value: int) -> _PredicateValues:
    return ((f"{id}>{limit}", template.format(f"{limit:,}"), True) for limit in _COUNT_THRESHOLDS if value > limit)


def _evaluate_representation(probe: Probe) -> _PredicateValues:
    yield "call.integers", "when a whole β or h is passed as an integer", probe.representation == "integers"
    yield "call.column-major", "when arrays are stored column by column", probe.representation == "columns"


def _evaluate_formula(probe: Probe) -> _PredicateValues:
    formula = probe.model.formula
    yield "formula.present", "under a formula", len(formula)
    yield "formula.absent", "without a formula", not len(formula)
    if not len(formula):
        return
    unit_clause_count = np.count_nonzero(formula.widths == 1)
    support_count = len({frozenset(map(abs, clause)) for clause in formula})
    yield "formula.unit-clause", "when a clause has one literal", formula.min_width == 1
    yield "formula.unit-clauses", "when several clauses have one literal", unit_clause_count > 1
    yield "formula.repeated-support", "when two clauses have the same spins", support_count < len(formula)
    yield "formula.negation", "when a literal is negated", formula.signs.min(initial=1) < 0
    yield "formula.free-spin", "when some spin is in no clause", len(np.unique(formula.spins)) < probe.n
    yield "formula.overlap", "when clauses share a spin", formula.degree > 1
    yield "formula.unequal-widths", "when clauses differ in width", formula.min_width < formula.max_width
    yield from _compare_with_thresholds("formula.width", "when a clause's width exceeds {}", formula.max_width)
    yield from _compare_with_thresholds("formula.clauses", "when the number of clauses exceeds {}", len(formula))


def _evaluate_data(probe: Probe) -> _PredicateValues:
    if probe.spins is None:
        return
    is_integral = not (probe.model.couplings.data % 1).any()
    exceeds_int8 = is_integral and np.abs(compute_local_fields(probe.model, probe.spins)).max() > _MAX_INT8
    has_constant_spin = probe.row_count > 1 and not np.ptp(probe.spins, axis=0).all()
    yield "weights.int8-overflow", "when J is whole and a sum over neighbours exceeds 127", exceeds_int8
    yield "data.constant-spin", "when some spin never changes", has_constant_spin
    yield "data.zero-sum", "when the spins sum to zero", not probe.spins.sum()


def _evaluate_parameters(probe: Probe) -> _PredicateValues:
    fields, couplings = probe.fields, probe.law.couplings
    yield "field.negative", "when h < 0", fields.min() < 0
    yield "field.positive", "when h > 0", fields.max() > 0
    yield "field.nonzero", "when h ≠ 0", fields.any()
    yield "field.zero", "when h = 0", not fields.any()
    yield "field.varying", "when the field differs between spins", np.ptp(fields)
    yield "field.zero-sum", "when the fields sum to zero", np.ptp(fields) and not fields.sum()
    yield "beta.negative", "when β < 0", probe.beta < 0
    yield "beta.positive", "when β > 0", probe.beta > 0
    yield "beta.zero", "when β = 0", probe.beta == 0
    yield "beta.nonpositive", "when β ≤ 0", probe.beta <= 0
    yield "beta.nonnegative", "when β ≥ 0", probe.beta >= 0
    yield "field.nonpositive", "when h ≤ 0", fields.max() <= 0
    yield "field.nonnegative", "when h ≥ 0", fields.min() >= 0
    yield "law.negative-coupling", "when some β·J is negative", couplings.data.min(initial=0) < 0
    yield "law.positive-coupling", "when some β·J is positive", couplings.data.max(initial=0) > 0
    max_local_field = (abs(couplings).sum(axis=1) + np.abs(fields)).max()
    for limit in _OVERFLOW_THRESHOLDS:
        suffix = f"can exceed {limit} (where exp may overflow)"
        yield f"law.local-field>{limit}", f"when a local field {suffix}", max_local_field > limit
        yield f"law.log-weight>{limit}", f"when log-weights {suffix}", probe.max_log_weight > limit
    yield "law.energy-tie", "when flipping a spin can leave the energy unchanged", _has_energy_tie(probe)
    for limit in (1, 10, 100):
        yield f"field.magnitude>{limit}", f"when |h| > {limit}", np.abs(fields).max() > limit
        yield f"beta.magnitude>{limit}", f"when |β| > {limit}", abs(probe.beta) > limit
    yield "beta.magnitude<0.01", "when 0 < |β| < 0.01", 0 < abs(probe.beta) < 0.01


def _has_energy_tie(probe: Probe) -> bool:
    starts, _, weights = probe.law.adjacency
    for spin in range(probe.n):
        row_weights = weights[starts[spin] : starts[spin + 1]]
        if (degree := len(row_weights)) <= _MAX_TIE_SEARCH_DEGREE:
            neighbour_states = decode_states(np.arange(2**degree), degree) if degree else np.zeros((1, 0))
            if np.abs(neighbour_states @ row_weights + probe.fields[spin]).min() < _TIE_TOLERANCE:
                return True
    return False


def _evaluate_graph(probe: Probe) -> _PredicateValues:
    model, component_count = probe.model, count_components(probe)
    yield from _compare_with_thresholds("size.n", "when n > {}", probe.n)
    yield from ((f"size.n<={limit}", f"when n ≤ {limit}", probe.n <= limit) for limit in _COUNT_THRESHOLDS[:5])
    yield "size.odd", "when n is odd", probe.n % 2
    yield "size.even", "when n is even", probe.n % 2 == 0
    # A few dropped neighbours are hardly detectable, so finer thresholds would be overestimated.
    for limit in (2**exponent for exponent in range(11)):
        yield f"graph.degree>{limit}", f"when a spin's degree exceeds {limit}", model.max_degree > limit
    yield "graph.isolated-spin", "when some spin has no neighbour", not model.degrees.all()
    yield "graph.leaf", "when some spin has just one neighbour", (model.degrees == 1).any()
    yield "graph.last-spin-isolated", "when the last spin has no neighbour", not model.degrees[-1]
    yield "graph.disconnected", "when the graph has several components", component_count > 1
    yield "graph.cycle", "when the graph has a cycle", model.edge_count > probe.n - component_count
    yield "graph.odd-cycle", "when the graph has an odd cycle", _is_frustrated(-abs(model.couplings))
    yield "law.frustrated", "when the couplings are frustrated", _is_frustrated(probe.law.couplings)
    yield "graph.irregular", "when degrees differ", np.ptp(model.degrees)


def _is_frustrated(J: sparse.csr_array) -> bool:
    """Return whether some spin's two values are connected in the signed double cover of `J`."""
    positive, negative = J > 0, J < 0
    labels = connected_components(sparse.block_array([[positive, negative], [negative, positive]]), directed=False)[1]
    plus_labels, minus_labels = np.split(labels, 2)
    return bool((plus_labels == minus_labels).any())


def _evaluate_weights(probe: Probe) -> _PredicateValues:
    weights = probe.model.couplings.data
    yield "weights.diagonal", "when J has a diagonal", probe.diagonal
    if not len(weights):
        return
    magnitudes = np.abs(weights)
    yield "weights.negative", "when J has a negative entry", weights.min() < 0
    yield "weights.not-one", "when some coupling is not 1", (weights != 1).any()
    yield "weights.not-unit", "when some coupling is not ±1", (magnitudes != 1).any()
    yield "law.unequal-couplings", "when couplings differ in size", np.ptp(magnitudes)
    yield "weights.fractional", "when some coupling is not a whole number", (weights % 1).any()
    for exponent in (1, 2, 4):
        low, high = 10.0**-exponent, 10.0**exponent
        yield f"weights.magnitude<{low:g}", f"when some |J| < {low:g}", magnitudes.min() < low
        yield f"weights.magnitude>{high:g}", f"when some |J| > {high:g}", magnitudes.max() > high


def _evaluate_call(probe: Probe) -> _PredicateValues:
    yield "call.one-row", "with one row", probe.row_count == 1
    yield "call.square", "when the number of rows equals n", probe.row_count == probe.n
    yield from _compare_with_thresholds("call.rows", "when the number of rows exceeds {}", probe.row_count)
    yield "call.seed-zero", "with seed 0", probe.seed == 0
    yield "call.covariates", "with covariates", probe.model.covariate_names

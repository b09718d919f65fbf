"""The fault models of the form "it is correct, but for another input". Every subject draws on this one catalogue."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from mplecheck.conformance.failures.conventions import CONVENTION_FACTORS, FIELD_INSIDE_BETA_ID
from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.inputs.formulas import Clauses
from mplecheck.conformance.inputs.mutations import replace_couplings, select_spins
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.model import Array, build_symmetric_matrix

_MAX_ROUNDING_DECIMALS = 8
_CLAUSE_WIDTH_LIMITS = (2, 3, 4, 8, 10, 16, 32, 64)


def _has_formula(probe: Probe) -> bool:
    return len(probe.model.formula) > 0


def _has_edges(probe: Probe) -> bool:
    return probe.model.edge_count > 0


def list_formula_faults() -> Iterator[FaultModel]:
    def build_fault(id: str, message: str, rewrite: Callable[[Clauses], Clauses]) -> FaultModel:
        return FaultModel(f"formula.{id}", message, partial(_rewrite_clauses, rewrite), precondition=_has_formula)

    yield build_fault("ignored", "formula ignored", lambda _: [])
    rewrites: list[tuple[str, str, Callable[[Clauses], Clauses]]] = [
        (
            "negated",
            "every literal has the opposite sign",
            lambda clauses: [[-literal for literal in clause] for clause in clauses],
        ),
        (
            "signs-dropped",
            "negations are dropped",
            lambda clauses: [[abs(literal) for literal in clause] for clause in clauses],
        ),
        ("last-clause-dropped", "the last clause is dropped", lambda clauses: clauses[:-1]),
        ("first-clause-dropped", "the first clause is dropped", lambda clauses: clauses[1:]),
        ("first-clause-only", "only the first clause is applied", lambda clauses: clauses[:1]),
        ("last-clause-only", "only the last clause is applied", lambda clauses: clauses[-1:]),
        (
            "unit-clauses-dropped",
            "unit clauses are dropped",
            lambda clauses: [clause for clause in clauses if len(clause) > 1],
        ),
        (
            "last-literal-dropped",
            "each clause loses its last literal",
            lambda clauses: [clause[:-1] or clause for clause in clauses],
        ),
    ]
    for width in _CLAUSE_WIDTH_LIMITS:
        rewrites.append(
            ("clauses-truncated", f"clauses are cut at {width} literals", partial(_truncate_clauses, width))
        )
    for id, message, rewrite in rewrites:
        yield build_fault(id, f"formula misread: {message}", rewrite)


def _rewrite_clauses(rewrite: Callable[[Clauses], Clauses], probe: Probe) -> Probe:
    return probe.replace_clauses(rewrite(probe.model.clauses)) if _has_formula(probe) else probe


def _truncate_clauses(width: int, clauses: Clauses) -> Clauses:
    return [clause[:width] for clause in clauses]


def scale_parameters(
    beta_factor: float, field_factor: float, probe: Probe, *, field_inside_beta: bool = False
) -> Probe:
    h = field_factor * probe.h * (probe.beta if field_inside_beta else 1.0)
    return probe.replace(beta=beta_factor * probe.beta, h=h)


_CONVENTION_MESSAGES = {
    "convention.couplings-doubled": "factor 2: the couplings are doubled, as when each edge counts twice",
    "convention.couplings-halved": "factor 2: the couplings are halved",
    "convention.energy-halved": "factor 2: the whole energy is halved",
    "convention.energy-doubled": "factor 2: the whole energy is doubled",
    "convention.field-doubled": "factor 2: the field is doubled",
    "convention.field-halved": "factor 2: the field is halved",
    "convention.energy-negated": "sign: both signs are reversed, as in an energy",
    "convention.couplings-negated": "sign: J has the opposite sign",
    "convention.field-negated": "sign: h has the opposite sign",
}


def list_convention_faults() -> Iterator[FaultModel]:
    """Yield the most common differences between an implementation's conventions and the declared ones."""
    for id, message in _CONVENTION_MESSAGES.items():
        yield FaultModel(id, message, partial(scale_parameters, *CONVENTION_FACTORS[id]))
    yield FaultModel(
        FIELD_INSIDE_BETA_ID,
        "field inside beta: the field is beta·h",
        partial(scale_parameters, 1, 1, field_inside_beta=True),
    )
    yield FaultModel("field.dropped", "the field is lost", partial(scale_parameters, 1, 0))
    yield FaultModel(
        "beta.inverted",
        "beta is used as a temperature",
        lambda probe: probe.replace(beta=probe.beta and 1 / probe.beta),
    )


def list_combined_convention_faults() -> Iterator[FaultModel]:
    """Yield every combination of the declarable conventions. Only exact outputs can tell so many apart."""
    factors = (1, 2, 0.5, -1)
    for is_inside, sign, factor, field_factor in product((False, True), (1, -1), factors, factors):
        options = {"sign": sign, "factor": factor, "field_factor": field_factor}
        assignments = [f"{name}={value}" for name, value in options.items() if value != 1]
        assignments += ["field_inside_beta=True"] if is_inside else []
        # Negating both factors is the same as sign=-1, and is reported so.
        if assignments and (factor, field_factor) != (-1, -1):
            message = f"it follows another convention than the one declared, by {' and '.join(assignments)}"
            transform = partial(scale_parameters, sign * factor, sign * field_factor, field_inside_beta=is_inside)
            yield FaultModel("convention.combined", message, transform)


def list_parameter_faults() -> Iterator[FaultModel]:
    def build_field_fault(id: str, message: str, change: Callable[[Array], Array]) -> FaultModel:
        return FaultModel(f"field.{id}", message, lambda probe: probe.replace(h=change(probe.fields)))

    def build_beta_fault(id: str, message: str, change: Callable[[float], float]) -> FaultModel:
        return FaultModel(f"beta.{id}", message, lambda probe: probe.replace(beta=change(probe.beta)))

    yield build_field_fault("negative-dropped", "a negative field is dropped", lambda h: np.maximum(h, 0))
    yield build_field_fault("sign-dropped", "a negative field is treated as positive", np.abs)
    yield build_beta_fault("ignored", "beta is ignored, and taken to be 1", lambda _: 1.0)
    yield build_beta_fault("sign-dropped", "a negative beta is treated as positive", abs)
    yield build_beta_fault("negative-dropped", "a negative beta is treated as 0", lambda beta: max(beta, 0.0))
    yield FaultModel("couplings.dropped", "the couplings are lost", partial(scale_parameters, 0, 1))
    yield FaultModel("parameters.dropped", "beta and the field are both lost", partial(scale_parameters, 0, 0))
    yield build_field_fault("first-only", "the first spin's field is used for all", lambda h: np.full_like(h, h[0]))
    yield build_field_fault(
        "averaged", "the mean of the fields is used for all spins", lambda h: np.full_like(h, h.mean())
    )
    yield build_field_fault("reversed", "the fields are in reverse order", np.flip)
    yield build_field_fault("last-dropped", "the last spin's field is left out", lambda h: np.append(h[:-1], 0.0))
    yield build_field_fault("first-dropped", "the first spin's field is left out", lambda h: np.append(0.0, h[1:]))
    yield FaultModel(
        "field.per-edge",
        "a field counts once for each edge of its spin",
        lambda probe: probe.replace(h=probe.fields * probe.model.degrees),
    )
    for decimals in range(5):
        yield build_beta_fault("rounded", f"beta is rounded to {decimals} decimals", partial(round, ndigits=decimals))


def list_coupling_faults() -> Iterator[FaultModel]:
    changes: list[tuple[str, str, Callable[[Array], Array]]] = [
        ("signs-dropped", "sign: the signs of J are dropped", np.abs),
        ("negative-dropped", "negative couplings are dropped", lambda weights: np.maximum(weights, 0)),
        ("magnitudes-dropped", "the sizes of the couplings are ignored", np.sign),
        ("weights-dropped", "the weights are ignored, and every coupling is 1", np.ones_like),
        ("truncated", "J is cut to whole numbers", np.trunc),
    ]
    for decimals in range(_MAX_ROUNDING_DECIMALS + 1):
        changes.append(("rounded", f"J is rounded to {decimals} decimals", partial(_round_weights, decimals)))
    # The probes' weights come in few scales, so they do not determine the threshold.
    for exponent in range(1, 6):
        changes.append(("small-dropped", "small couplings are ignored", partial(_drop_small_weights, 10.0**-exponent)))
    changes += [
        ("last-edge-dropped", "the last edge is missing", lambda weights: np.append(weights[:-1], 0 * weights[-1:])),
        ("first-edge-dropped", "the first edge is missing", lambda weights: np.append(0 * weights[:1], weights[1:])),
    ]
    for id, message, change in changes:
        yield FaultModel(f"couplings.{id}", message, partial(_change_weights, change), precondition=_has_edges)
    edge_masks: list[tuple[str, str, Callable[[Array, Array, int], Array]]] = [
        ("edge-dropped", "the edge between spins 0 and 1 is missing", lambda i, j, _: (i == 0) & (j == 1)),
        (
            "edge-dropped",
            "the edge between the first spin and the last is missing",
            lambda i, j, n: (i == 0) & (j == n - 1),
        ),
        ("consecutive-only", "only spins with consecutive numbers are coupled", lambda i, j, _: j != i + 1),
    ]
    for id, message, is_dropped in edge_masks:
        yield FaultModel(f"couplings.{id}", message, partial(_drop_edges, is_dropped), precondition=_has_edges)


def _round_weights(decimals: int, weights: Array) -> Array:
    return weights.round(decimals)


def _drop_small_weights(threshold: float, weights: Array) -> Array:
    return np.where(np.abs(weights) < threshold, 0.0, weights)


def _change_weights(change: Callable[[Array], Array], probe: Probe) -> Probe:
    first, second, weights = probe.model.edges
    return replace_couplings(probe, build_symmetric_matrix(probe.n, first, second, change(weights)))


def _drop_edges(is_dropped: Callable[[Array, Array, int], Array], probe: Probe) -> Probe:
    first, second, _ = probe.model.edges
    return _change_weights(lambda weights: np.where(is_dropped(first, second, probe.n), 0.0, weights), probe)


def list_permutation_faults(output_name: str) -> Iterator[FaultModel]:
    """Yield the faults that permute the spins. `output_name`, such as "columns", says what comes out permuted."""
    orders: list[tuple[str, str, Callable[[Probe], Sequence[int]]]] = [
        ("reversed", "in reverse order", lambda probe: range(probe.n)[::-1]),
        ("lexicographic", "sorted as text, 10 before 2", partial(_sort_as_text, 0)),
        ("first-appearance", "in the order in which the spins first appear among the edges", _sort_by_first_edge),
        ("shifted", "shifted by one", lambda probe: np.roll(np.arange(probe.n), 1).tolist()),
    ]
    variants = [(*order, is_inverse) for order in orders for is_inverse in (False, True)]
    variants.append((*orders[1][:2], partial(_sort_as_text, 1), False))
    for id, description, get_order, is_inverse in variants:
        transform = partial(_permute_spins, get_order, is_inverse)
        yield FaultModel(f"order.{id}", f"the {output_name} are {description}", transform)


def _sort_as_text(first_number: int, probe: Probe) -> list[int]:
    return sorted(range(probe.n), key=lambda spin: str(spin + first_number))


def _sort_by_first_edge(probe: Probe) -> list[int]:
    first, second, _ = probe.model.edges
    return list(dict.fromkeys([*np.column_stack([first, second]).ravel().tolist(), *range(probe.n)]))


def _permute_spins(get_order: Callable[[Probe], Sequence[int]], is_inverse: bool, probe: Probe) -> Probe:
    order = np.array(get_order(probe))
    return select_spins(probe, np.argsort(order) if is_inverse else order)

"""Which input values a check covered, and which a declaration excludes.

Values are read from the probes that were evaluated, never from the plan.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from mplecheck.checks import Axis
from mplecheck.conformance.declaration import SQUARE_GRAPHS, Declaration
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import MAX_SEED

Coverage = Mapping[str, Sequence[str]]
"""The covered values, by axis."""

SPINS, DEGREE, GRAPH, COUPLINGS = "Spins", "Largest degree", "Graph", "Couplings"
BETA, FIELD, LOG_WEIGHTS = "β", "h", "Log-weights"
WIDTH, CLAUSES, ROWS, SEEDS = "Literals in a clause", "Clauses", "Rows", "Seeds"
CONTRADICTIONS, REPRESENTATIONS = "Contradictions", "Other forms"

_MIN_HUB_DEGREE = 8
_MAX_LISTED_RANGE_COUNT = 30


def count_components(probe: Probe) -> int:
    return int(connected_components(probe.model.couplings, directed=False)[0])


def _select_labels(**conditions: object) -> list[str]:
    return [name.replace("_", " ") for name, is_true in conditions.items() if is_true]


def _classify_graph(probe: Probe) -> list[str]:
    model, component_count = probe.model, count_components(probe)
    isolated_count = np.count_nonzero(model.degrees == 0)
    cycle_rank = model.edge_count - model.n + component_count
    return _select_labels(
        no_edges=not model.edge_count,
        trees=model.edge_count and not cycle_rank,
        cycles=cycle_rank,
        regular=model.degrees.min() == model.max_degree > 0,
        complete=model.degrees.min() == model.n - 1 > 2,
        hubs=model.max_degree >= max(_MIN_HUB_DEGREE, 3 * model.degrees.mean()),
        isolated_spins=isolated_count and model.edge_count,
        several_components=component_count - isolated_count > 1,
    )


def _classify_couplings(probe: Probe) -> list[str]:
    weights = probe.model.couplings.data
    if not len(weights):
        return []
    labels = _select_labels(
        unit=(weights == 1).all(),
        unequal_sizes=np.ptp(np.abs(weights)),
        negative=weights.max() < 0,
        both_signs=weights.min() < 0 < weights.max(),
        a_diagonal=probe.diagonal,
    )
    exponent = round(np.log10(np.abs(weights).max()) / 3)
    return [*labels, f"about {1000.0**exponent:g}"]


def _classify_field(probe: Probe) -> list[str]:
    fields = probe.fields
    signs = _select_labels(zero=not fields.any(), positive=fields.max() > 0, negative=fields.min() < 0)
    return signs + _select_labels(above_1_in_size=np.abs(fields).max() > 1, one_for_each_spin=np.ptp(fields))


_CLASSIFIERS: dict[str, Callable[[Probe], Iterable[object]]] = {
    SPINS: lambda probe: [probe.n],
    DEGREE: lambda probe: [probe.model.max_degree],
    GRAPH: _classify_graph,
    COUPLINGS: _classify_couplings,
    BETA: lambda probe: _select_labels(zero=probe.beta == 0, positive=probe.beta > 0, negative=probe.beta < 0),
    FIELD: _classify_field,
    LOG_WEIGHTS: lambda probe: ["beyond 1,000" if probe.max_log_weight > 1000 else "ordinary"],
    CLAUSES: lambda probe: [len(probe.model.formula)],
    WIDTH: lambda probe: np.unique(probe.model.formula.widths).tolist(),
    ROWS: lambda probe: [probe.row_count],
    SEEDS: lambda probe: [{0: "0", MAX_SEED: "the largest"}.get(probe.seed, "random")],
    REPRESENTATIONS: lambda probe: _select_labels(
        integer_parameters=probe.representation == "integers", tables_by_column=probe.representation == "columns"
    ),
}


def compute_coverage(probes: Iterable[Probe], unused_axes: Sequence[str] = ()) -> Coverage:
    """Return the values that `probes` take on each axis that is not in `unused_axes`."""
    classifiers = {axis: classify for axis, classify in _CLASSIFIERS.items() if axis not in unused_axes}
    return merge_coverage(
        {axis: list(map(str, classify(probe))) for axis, classify in classifiers.items()} for probe in probes
    )


def merge_coverage(coverages: Iterable[Coverage]) -> dict[str, list[str]]:
    merged: dict[str, set[str]] = {}
    for coverage in coverages:
        for axis, values in coverage.items():
            merged.setdefault(axis, set()).update(values)
    # Sorting by length first puts integers in numerical order.
    return {axis: sorted(values, key=lambda value: (len(value), value)) for axis, values in merged.items() if values}


def build_axes(declaration: Declaration, subject_name: str, coverages: Iterable[Coverage]) -> list[Axis]:
    covered = merge_coverage(coverages)
    excluded: dict[str, list[str]] = {}
    for axis, description in _list_exclusions(declaration, subject_name):
        excluded.setdefault(axis, []).append(description)
    return [
        Axis(name=axis, covered=_abbreviate_values(covered.get(axis, [])), left_out=excluded.get(axis, []))
        for axis in dict.fromkeys([*_CLASSIFIERS, *covered])
        if axis in covered or axis in excluded
    ]


def _abbreviate_values(values: list[str]) -> list[str]:
    """Replace consecutive integers by ranges, and many ranges by their count and extremes."""
    if not all(value.isdigit() for value in values):
        return values
    integers = np.array(values, int)
    runs = np.split(integers, np.flatnonzero(np.diff(integers) > 1) + 1) if values else []
    if len(runs) > _MAX_LISTED_RANGE_COUNT:
        return [f"{len(integers)} values from {integers[0]:,} to {integers[-1]:,}"]
    return [f"{run[0]:,}" if len(run) == 1 else f"{run[0]:,} to {run[-1]:,}" for run in runs]


def _list_exclusions(declaration: Declaration, subject_name: str) -> Iterator[tuple[str, str]]:
    if declaration.max_n:
        yield SPINS, f"more than {declaration.max_n:,} (max_n)"
    if declaration.max_degree:
        yield DEGREE, f"more than {declaration.max_degree:,} (max_degree)"
    if declaration.graphs in SQUARE_GRAPHS:
        yield GRAPH, f"all but the square {declaration.graphs} (graphs)"
    if declaration.graphs == "regular":
        yield GRAPH, "unequal degrees (graphs)"
    if declaration.graphs != "any":
        yield COUPLINGS, "all but 1 (graphs)"
    if declaration.max_row_sum:
        yield COUPLINGS, f"row sums above {declaration.max_row_sum:g} (max_row_sum)"
    if declaration.nonnegative_beta:
        yield BETA, "negative (nonnegative_beta)"
    if declaration.uniform_only:
        yield from ((axis, "all but zero (uniform_only)") for axis in (BETA, FIELD))
    elif declaration.zero_field:
        yield FIELD, "all but zero (zero_field)"
    elif not declaration.site_fields and declaration.is_option_valid("site_fields", subject_name):
        yield FIELD, "one for each spin (declare site_fields)"
    if not declaration.takes_clauses:
        yield CLAUSES, "every formula (it takes no clauses)"
    if declaration.one_sample:
        yield ROWS, "more than 1 (one_sample)"
    if declaration.max_calls:
        yield REPRESENTATIONS, "all (max_calls)"
    if not declaration.seeded:
        yield SEEDS, "whether one reproduces a call (seeded)"

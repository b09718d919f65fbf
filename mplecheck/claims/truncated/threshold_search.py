"""A search for formulas that violate ½-fatness, to measure how far its sufficient conditions are from necessary."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from mplecheck.checks import Evidence, Series, Settings, at_most
from mplecheck.checks.evidence import ApproximateEvidence
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import build_citation
from mplecheck.errors import InputError
from mplecheck.exact import gibbs
from mplecheck.model import Array, Formula, Model, families
from mplecheck.simulation import Simulation
from mplecheck.thresholds import compute_condition_f_width, compute_theorem_2_width

_SPIN_COUNT, _DEGREE, _D = 12, 2, 2
_VIOLATION_THRESHOLD = 0.5 - 1e-9
_INITIAL_TEMPERATURE = 0.015


def _mutate_layers(layers: Array, k: int, rng: np.random.Generator) -> Array:
    """Return `layers` with one literal or clause negated, or two spins swapped. Index 0 is never swapped."""
    mutated_layers = layers.copy()
    layer = mutated_layers[rng.integers(_D)]
    first_index, second_index = rng.integers(1, _SPIN_COUNT, 2)
    move_selector = rng.random()
    if move_selector < 0.4:
        layer[first_index] *= -1
    elif move_selector < 0.5:
        clause_start = first_index - first_index % k
        layer[clause_start : clause_start + k] *= -1
    else:
        # Swap only the variables; each position keeps its sign.
        layer[[first_index, second_index]] = np.abs(layer[[second_index, first_index]]) * np.sign(
            layer[[first_index, second_index]]
        )
    return mutated_layers


def _can_violate_fatness(beta: float, k: int, step_count: int, rng: np.random.Generator) -> bool:
    """Return whether simulated annealing finds a formula under which spin 0 of a ferromagnetic cycle is not ½-fat.

    Each of the formula's d layers is a signed permutation that starts with that spin and is split into `k`-clauses.
    """
    cycle = Model(families.ring(_SPIN_COUNT) / _DEGREE)
    literal_count = _SPIN_COUNT - _SPIN_COUNT % k
    layers = np.array([[sign, *(2 + rng.permutation(_SPIN_COUNT - 1))] for sign in (1, -1)])
    current_probability = 1.0
    for step_index in range(step_count):
        proposal = _mutate_layers(layers, k, rng)
        try:
            law = gibbs(cycle.replace(clauses=Formula(proposal[:, :literal_count].reshape(-1, k))), beta)
            flippable_probability = law.flippable[0]
        except InputError:  # Unsatisfiable.
            continue
        if flippable_probability < _VIOLATION_THRESHOLD:
            return True
        temperature = _INITIAL_TEMPERATURE * (1 - step_index / step_count)
        if flippable_probability <= current_probability + temperature * rng.exponential():
            layers, current_probability = proposal, flippable_probability
    return False


def _search_min_fat_widths(beta: float, step_count: int, rng: np.random.Generator, restart_count: int) -> list[int]:
    widths = range(2, _SPIN_COUNT)
    return [
        next((k for k in widths if not _can_violate_fatness(beta, k, step_count, rng)), _SPIN_COUNT)
        for _ in range(restart_count)
    ]


def _plan_width_searches(settings: Settings) -> dict[float, Simulation]:
    step_count, restart_count = settings.select_by_profile((700, 1), (5000, 4), (20_000, 16))
    return {
        beta: Simulation(partial(_search_min_fat_widths, beta, step_count), restart_count, 2)
        for beta in (0.0, 0.5, 1.0)
    }


@claim(
    "truncated.smallest-fat-k",
    kind="measurement",
    title="How narrow can clauses be, and the law stay ½-fat?",
    **build_citation("Beyond Corollary F.1"),
    hypotheses="Δ = 2, d = 2 and B = β. The search anneals formulas on the 12-cycle and evaluates each exactly.",
    simulate=_plan_width_searches,
)
def check_smallest_fat_k(widths_by_beta: Mapping[float, Array], _: float) -> Iterator[Evidence]:
    """The first width at which a search finds no formula that breaks ½-fatness, which is a lower bound on the
    true threshold, against condition F and the paper's threshold. Is it at most condition F's width?
    """
    widths_by_method: dict[str, list[float]] = {
        "search": [int(restart_widths.max()) for restart_widths in widths_by_beta.values()],
        "condition F": [compute_condition_f_width(beta, _D) for beta in widths_by_beta],
        "Theorem 2": [compute_theorem_2_width(_DEGREE, _D, beta) for beta in widths_by_beta],
    }
    for name, method_widths in widths_by_method.items():
        yield Series(
            name=name, x_label="β", y_label="smallest ½-fat k", x=list(widths_by_beta), y=method_widths, log="y"
        )
        yield {f"{name} at β = {beta}": k for beta, k in zip(widths_by_beta, method_widths)}
    yield at_most("width found", widths_by_method["search"], widths_by_method["condition F"])
    yield ApproximateEvidence()
    search_width, condition_width, theorem_width = (method_widths[-1] for method_widths in widths_by_method.values())
    yield (
        f"At β = 1 the search gives k = {search_width}; condition F needs {condition_width}, "
        f"and Theorem 2 {theorem_width:,}."
    )

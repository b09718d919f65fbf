"""The results that the paper cites: two forms of the Lovász local lemma, and stochastic domination of sums."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mplecheck.checks import Evidence, Witness, at_least, at_most, premise
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import NO_EFFECT_NOTE, build_citation, build_membership_matrix
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Array, Model, families
from mplecheck.strategies.choice_sources import ChoiceSource, draw_element


def _draw_formula_case(source: ChoiceSource) -> Case:
    """Draw a case whose formula may be unsatisfiable, unlike those of `cases`, because satisfiability is the claim."""
    n = source.draw_integer(6, 10)
    k = source.draw_integer(2, 5)
    clauses = []
    for _ in range(source.draw_integer(1, 6)):
        unused_variables = list(range(1, n + 1))
        clauses.append(
            [
                unused_variables.pop(source.draw_integer(0, len(unused_variables) - 1)) * draw_element(source, (1, -1))
                for _ in range(k)
            ]
        )
    h = source.draw_real(-0.2, 0.2)
    return Case(Model(families.empty(n), clauses), 0.0, h, parameters={"x": source.draw_real(0.1, 0.4)})


@dataclass(frozen=True)
class _BadEvents:
    """The clause violations of a case, as events under the product distribution without the formula."""

    product_case: Case
    is_violated: Array
    """Whether each state of the product distribution violates each clause."""
    neighbour_counts: Array
    """For each clause, the number of other clauses that share a spin with it."""

    @classmethod
    def from_case(cls, case: Case) -> _BadEvents:
        product_case = Case(case.model.replace(clauses=()), 0.0, case.h)
        literal_sums = product_case.states @ case.model.incidence.toarray().astype(int).T
        shares_spin = build_membership_matrix(case.model) @ build_membership_matrix(case.model).T
        return cls(product_case, literal_sums == -case.model.formula.widths, shares_spin.sum(axis=1) - 1)

    @property
    def probabilities(self) -> Array:
        return np.asarray(self.product_case.mean(self.is_violated))

    @property
    def is_satisfied(self) -> Array:
        return np.asarray(~self.is_violated.any(axis=1))


@claim(
    "truncated.lll-symmetric",
    title="The symmetric local lemma",
    **build_citation("Lemma 2.1"),
    hypotheses="Bad events are the clauses of a random CNF, under a product law.",
    maths=r"e\,p\,(D + 1) \le 1 \Rightarrow P\left(\bigcap_{i \le m} \bar{A_i}\right) \ge (1 - x)^m > 0,\quad "
    r"x = \min\left(\frac12, \frac{1}{D + 1}\right)",
    over=_draw_formula_case,
)
def check_lll_symmetric(case: Case) -> Iterator[Evidence]:
    """If each bad event has probability at most p and depends on at most D others, all can be avoided, with at
    least the probability that the usual proof gives.
    """
    events = _BadEvents.from_case(case)
    max_neighbour_count = events.neighbour_counts.max()
    yield premise(at_most("e·p·(D + 1)", math.e * events.probabilities.max() * (max_neighbour_count + 1), 1))
    x = min(1 / 2, 1 / (max_neighbour_count + 1))
    yield at_most(
        "P(some bad event)", events.product_case.mean(~events.is_satisfied), 1 - (1 - x) ** len(events.neighbour_counts)
    )


@claim(
    "truncated.lll-conditional",
    title="The local lemma, with conditioning",
    **build_citation("Lemma E.3, for x < 1"),
    hypotheses="P(A_i) ≤ x·(1 − x)^(number of neighbours of A_i), under a product law.",
    maths=r"P(E \mid \text{no bad event}) \le P(E) \prod_{i \in \Gamma(E)} (1 - x_i)^{-1}",
    over=_draw_formula_case,
)
def check_lll_conditional(case: Case) -> Iterator[Evidence]:
    """No bad event occurs with probability at least Π(1 − x), and conditioning on that inflates little."""
    events, x = _BadEvents.from_case(case), case["x"]
    product_case = events.product_case
    yield premise(at_most("P(A)", events.probabilities, x * (1 - x) ** events.neighbour_counts))
    yield at_most(
        "P(some bad event)", product_case.mean(~events.is_satisfied), 1 - (1 - x) ** len(events.neighbour_counts)
    )
    clause_counts = build_membership_matrix(case.model).sum(axis=0)
    # A spin in no clause would attain the bound trivially.
    is_constrained = clause_counts > 0
    for value in (1, -1):
        has_value = product_case.states[:, is_constrained] == value
        conditional_probabilities = product_case.mean(has_value & events.is_satisfied[:, None]) / product_case.mean(
            events.is_satisfied
        )
        bound = product_case.mean(has_value) / (1 - x) ** clause_counts[is_constrained]
        yield at_most("P(a spin's value | no bad event)", conditional_probabilities, bound)


@claim(
    "truncated.lll-conditional.as-printed",
    kind="erratum",
    grade="misprint",
    title="The range of x includes 1",
    **build_citation("Lemma E.3, as printed"),
    maths=r"x \in (0, 1]^m,\ P(A_i) \le x_i \prod_{j \sim i} (1 - x_j) \Rightarrow P(\text{no bad event}) > 0",
    repair="The range is x < 1. The paper only uses x = 1/(D + 1).",
    effect=NO_EFFECT_NOTE,
)
def check_lll_conditional_as_printed() -> Iterator[Evidence]:
    """The bad events can all be avoided even if some x_i is 1."""
    single_spin_case = Case(Model(families.empty(1)), 0.0)
    yield Witness({"bad event": "one spin is +1 or −1, which is certain", "x": 1})
    is_bad_event = np.abs(single_spin_case.states[:, 0]) == 1
    yield premise(at_most("P(A)", single_spin_case.mean(is_bad_event), 1))
    yield at_least("states with no bad event", np.count_nonzero(~is_bad_event), 1)


def _draw_binary_process(source: ChoiceSource) -> dict[str, Any]:
    lower_bounds = [source.draw_real(0.05, 0.95) for _ in range(source.draw_integer(2, 4))]
    conditional_probabilities = [
        [source.draw_real(lower_bound, 1.0) for _ in range(2**step_index)]
        for step_index, lower_bound in enumerate(lower_bounds)
    ]
    return {"P(Y = 1)": lower_bounds, "P(X = 1 | past)": conditional_probabilities}


def _compute_tail_probabilities(path_bits: Array, step_probabilities: Array) -> Array:
    """Return P(at least t ones) for t ≥ 1, given `path_bits` and the probability of a one at each step of each path."""
    path_probabilities = np.where(path_bits, step_probabilities, 1 - step_probabilities).prod(axis=1)
    meets_threshold = path_bits.sum(axis=1)[:, None] >= np.arange(1, path_bits.shape[1] + 1)
    return np.asarray(path_probabilities @ meets_threshold)


@claim(
    "truncated.sum-domination",
    title="Domination passes to sums",
    **build_citation("Lemma E.2"),
    hypotheses="The Y_i are independent, and each X_i dominates Y_i given the past. Tried on binary processes.",
    maths=r"P\left(\sum_i X_i \ge t\right) \ge P\left(\sum_i Y_i \ge t\right)",
    over=_draw_binary_process,
)
def check_sum_domination(process: dict[str, Any]) -> Iterator[Evidence]:
    """The sum of the X_i dominates the sum of the Y_i."""
    independent_probabilities = np.array(process["P(Y = 1)"])
    path_indices = np.arange(2 ** len(independent_probabilities))
    path_bits = decode_states(path_indices, len(independent_probabilities)) > 0
    # The low bits of a path index encode the earlier steps.
    dependent_probabilities = np.column_stack(
        [np.take(row, path_indices % len(row)) for row in process["P(X = 1 | past)"]]
    )
    yield at_least(
        "tail of the sum",
        _compute_tail_probabilities(path_bits, dependent_probabilities),
        _compute_tail_probabilities(path_bits, independent_probabilities),
    )

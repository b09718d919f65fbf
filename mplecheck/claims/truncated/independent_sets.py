"""Algorithm 2's independent set: Lemmas E.1 and 3.4, and the conditional distribution of its spins."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
from scipy.sparse.csgraph import shortest_path

from mplecheck.checks import Evidence, Witness, at_least, at_most, equal
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.framework.small_graphs import list_connected_graphs
from mplecheck.claims.truncated import (
    ASSUMPTION_1,
    NO_EFFECT_NOTE,
    build_assumption_1_cases,
    build_citation,
    select_local_maxima,
)
from mplecheck.exact.enumeration import encode_states
from mplecheck.model import Array, Model, families
from mplecheck.strategies.choice_sources import ChoiceSource
from mplecheck.thresholds import compute_lemma_3_4_width

_ALL_PERMUTATIONS_NOTE = "Every order of the vertices of every connected graph on 2 to 6 vertices."


def _enumerate_selections(graph: Model) -> Array:
    """Return the mask of Algorithm 2's set for every permutation of the vertices."""
    return select_local_maxima(graph, np.array(list(permutations(range(graph.n)))))


@claim(
    "truncated.local-max-set",
    title="Local maxima form an independent set",
    **build_citation("Algorithm 2"),
    hypotheses=_ALL_PERMUTATIONS_NOTE,
    maths=r"I = \{u : \rho(u) > \max_{v \sim u} \rho(v)\}",
    each=list_connected_graphs,
)
def check_local_max_set(graph: Model) -> Iterator[Evidence]:
    """The vertices that outrank all their neighbours form an independent set, and it is not empty."""
    is_selected = _enumerate_selections(graph)
    first_nodes, second_nodes, _ = graph.edges
    yield equal(
        "edges with both ends chosen", np.count_nonzero(is_selected[:, first_nodes] & is_selected[:, second_nodes]), 0
    )
    yield at_least("chosen vertices", is_selected.sum(axis=1), 1)


@claim(
    "truncated.selection-independence",
    title="Distant vertices are selected independently",
    **build_citation("Lemma E.1, first part"),
    hypotheses=f"{_ALL_PERMUTATIONS_NOTE} The two vertices are at distance 3 or more.",
    maths=r"P(u, v \in I) = P(u \in I)\,P(v \in I)",
    each=list_connected_graphs,
)
def check_selection_independence(graph: Model) -> Iterator[Evidence]:
    """Distant vertices are selected independently."""
    if (is_distant := shortest_path(graph.couplings) >= 3).any():
        is_selected = _enumerate_selections(graph).astype(float)
        marginal_probabilities = is_selected.mean(axis=0)
        joint_probabilities = is_selected.T @ is_selected / len(is_selected)
        yield equal(
            "joint probability",
            joint_probabilities[is_distant],
            np.outer(marginal_probabilities, marginal_probabilities)[is_distant],
        )


@claim(
    "truncated.selection-probability",
    title="The chance that a vertex is selected",
    **build_citation("Lemma E.1, repaired"),
    hypotheses=_ALL_PERMUTATIONS_NOTE,
    maths=r"P(v \in I) = \frac{1}{\deg v + 1} \ge \frac{1}{\Delta + 1}",
    each=list_connected_graphs,
)
def check_selection_probability(graph: Model) -> Iterator[Evidence]:
    """A vertex is selected with probability 1/(deg v + 1), which is at least 1/(Δ + 1)."""
    probabilities = _enumerate_selections(graph).mean(axis=0)
    yield equal("probability", probabilities, 1 / (graph.degrees + 1))
    yield at_least("least probability", probabilities, 1 / (graph.max_degree + 1))


@claim(
    "truncated.selection-probability.as-printed",
    kind="erratum",
    grade="misprint",
    title="An inequality points the wrong way",
    **build_citation("Lemma E.1, as printed"),
    maths=r"P(v \in I) \le \frac{1}{\Delta + 1}",
    repair="Reverse the inequality. A vertex and its neighbours are equally likely to rank highest among them, so "
    "the probability is 1/(deg v + 1). The proof of Lemma 3.4 uses it in that direction.",
    effect=NO_EFFECT_NOTE,
)
def check_selection_probability_as_printed() -> Iterator[Evidence]:
    """A vertex is selected with probability at most 1/(Δ + 1)."""
    path_model = Model(families.lattice(1, 3))
    yield Witness(path_model)
    yield at_most(
        "probability at an end of the path",
        _enumerate_selections(path_model)[:, 0].mean(),
        1 / (path_model.max_degree + 1),
    )


def _draw_formula_parameters(source: ChoiceSource) -> dict[str, int]:
    return {"degree": source.draw_integer(2, 4), "d": source.draw_integer(1, 3), "seed": source.draw_integer(0, 2**32)}


@claim(
    "truncated.clause-cover",
    title="An independent set meets every clause",
    **build_citation("Lemma 3.4"),
    hypotheses="k > 10Δ³(1 + log(dkΔ²)). Tried at the smallest such k, which is 717 or more, for Δ from 2 to 4.",
    maths=r"\exists I \ \forall C:\ |C \cap I| \ge \frac{k}{4\Delta^3}",
    why_weak="No graph is harder by much: Algorithm 2 selects each vertex with probability 1/(Δ + 1) or more.",
    over=_draw_formula_parameters,
    effort=0.08,
)
def check_clause_cover(instance: dict[str, int]) -> Iterator[Evidence]:
    """Some independent set holds k/(4Δ³) variables of every clause. Algorithm 2 constructs one."""
    degree = instance["degree"]
    d = instance["d"]
    rng = np.random.default_rng(instance["seed"])
    k = int(compute_lemma_3_4_width(degree, d))
    model = Model(families.bounded_degree(3 * k, degree, rng=rng), families.k_cnf(3 * k, k, d, rng=rng))
    selection_masks = select_local_maxima(model, rng.random((3, model.n)))
    selected_counts = abs(model.incidence) @ selection_masks.T.astype(float)
    best_min_count = selected_counts.min(axis=0).max()
    yield at_least("variables of a clause in the set", best_min_count, k / (4 * degree**3))


@claim(
    "truncated.independent-set-product",
    title="The law of an independent set",
    **build_citation("Section 3.3.1 and Appendix E.2, repaired"),
    hypotheses=ASSUMPTION_1,
    maths=r"P(s_I \mid s_{V \setminus I}) \propto 1\{s \in S\} \prod_{i \in I} e^{\beta m_i s_i}",
    over=build_assumption_1_cases(),
)
def check_independent_set_product(case: Case) -> Iterator[Evidence]:
    """Given the other spins, an independent set has a product law conditioned on what is left of the formula."""
    # case.sample is used only to randomize the ranks.
    ranks = case.sample + np.arange(case.n) / case.n
    [is_selected] = select_local_maxima(case.model, ranks[None])
    complement_codes = encode_states(case.states[:, ~is_selected])
    product_weights = np.exp((case.states * case.theta)[:, is_selected].sum(axis=1))
    conditional_probabilities = case.probabilities / np.bincount(complement_codes, case.probabilities)[complement_codes]
    yield equal(
        "conditional law",
        conditional_probabilities,
        product_weights / np.bincount(complement_codes, product_weights)[complement_codes],
    )


@claim(
    "truncated.independent-set-product.as-printed",
    kind="erratum",
    grade="misprint",
    title="The product law leaves out the formula",
    **build_citation("Section 3.3.1 and Appendix E.2, as printed"),
    hypotheses=ASSUMPTION_1,
    maths=r"P(s_I \mid s_{V \setminus I}) = \prod_{i \in I} P(s_i \mid s_{V \setminus I})",
    repair="It is a product law conditioned on what is left of the formula, which is how the proof of Lemma 3.5 "
    "uses it. Its exponent has β, as in Appendix E.2, where Section 3.3.1 prints 2β.",
    effect=NO_EFFECT_NOTE,
)
def check_independent_set_product_as_printed() -> Iterator[Evidence]:
    """Given the other spins, those of an independent set are independent."""
    # At β = 0 the middle spin is independent of the end spins, so conditioning on it has no effect.
    path_case = Case(Model(families.lattice(1, 3) / 2, [[1, 3]]), 0.0)
    yield Witness(path_case)
    is_first_plus, _, is_last_plus = (path_case.states > 0).T
    yield equal(
        "P(both ends are +1)",
        path_case.mean(is_first_plus & is_last_plus),
        path_case.mean(is_first_plus) * path_case.mean(is_last_plus),
    )

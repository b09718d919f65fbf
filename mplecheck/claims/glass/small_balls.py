"""The lemmas of Section 5: the paper's "good set" of vertices, and small-ball probabilities."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtr

from mplecheck.checks import Evidence, Settings, at_least, at_most
from mplecheck.claims.framework.cases import build_parameter_generator
from mplecheck.claims.framework.criteria import compute_replicate_count
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.framework.small_graphs import list_all_graphs
from mplecheck.claims.glass import build_citation, measure_over_disorder
from mplecheck.claims.glass.positivity import check_clique_small_ball_decay
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Array, Model, families
from mplecheck.simulation import Simulation
from mplecheck.stats import proportion
from mplecheck.strategies.choice_sources import ChoiceSource

_ALL_GRAPHS_NOTE = "Every graph with an edge and at most 7 vertices."


def _enumerate_subsets(graph: Model) -> tuple[Array, Array]:
    """Return a mask for every vertex subset, and each vertex's number of neighbours outside that subset."""
    subset_masks = decode_states(np.arange(2**graph.n), graph.n) > 0
    return subset_masks, ~subset_masks @ graph.dense


@claim(
    "glass.good-set",
    title="A large set has many neighbours outside it",
    **build_citation("Lemma 5.2"),
    hypotheses=f"C = d_max/d. {_ALL_GRAPHS_NOTE}",
    maths=r"\exists T:\ |T| \ge \frac{\lfloor N/2\rfloor}{4C - 1} \ge \frac{N}{16C},\quad "
    r"\min_{i \in T} d_i^{\text{out}}(T) \ge \frac d4",
    why_weak="Every graph of these sizes was tried.",
    each=list_all_graphs,
)
def check_good_set(graph: Model) -> Iterator[Evidence]:
    """Some large set has d/4 outside neighbours at each vertex. The size is the proof's, which exceeds the lemma's."""
    subset_masks, out_degrees = _enumerate_subsets(graph)
    d = graph.degrees.mean()
    is_good_set = (out_degrees >= d / 4).all(axis=1, where=subset_masks)
    max_size = np.count_nonzero(subset_masks[is_good_set], axis=1).max()
    yield at_least("largest good set", max_size, graph.n // 2 / (4 * graph.max_degree / d - 1))


@claim(
    "glass.balanced-cut",
    title="Some half of the vertices cuts half of the edges",
    **build_citation("Lemma 5.3"),
    hypotheses=_ALL_GRAPHS_NOTE,
    maths=r"\exists S:\ |S| = \lfloor N/2\rfloor,\quad |E(S, S^c)| \ge |E|/2",
    each=list_all_graphs,
)
def check_balanced_cut(graph: Model) -> Iterator[Evidence]:
    """Some half of the vertices cuts at least half of the edges."""
    subset_masks, out_degrees = _enumerate_subsets(graph)
    is_balanced = np.count_nonzero(subset_masks, axis=1) == graph.n // 2
    cut_sizes = out_degrees.sum(axis=1, where=subset_masks)[is_balanced]
    yield at_least("largest balanced cut", cut_sizes.max(), graph.edge_count / 2)


_VERTEX_COUNT, _GOOD_SET_SIZE, _SUBSET_SIZE = 12, 6, 3
_RADII = (0.015, 0.03, 0.06)


def _compute_min_subset_norm(model: Model) -> float:
    """Return the minimum of ‖m_A‖² over subsets A of half the good set, with every spin +1 and γ = 0."""
    squared_fields = model.dense[:_GOOD_SET_SIZE].sum(axis=1) ** 2
    return float(np.sort(squared_fields)[:_SUBSET_SIZE].sum())


def _compute_union_bound(radius: float) -> float:
    return float(math.comb(_GOOD_SET_SIZE, _SUBSET_SIZE) * chdtr(_SUBSET_SIZE, 4 * radius))


def _plan_subset_norm_simulation(settings: Settings) -> Simulation:
    # The minimum radius needs the most replicates. Its true probability is below a fifth of the bound.
    bound = _compute_union_bound(min(_RADII))
    replicate_count = compute_replicate_count(
        1 - bound, true_probability=1 - bound / 5, alpha=settings.alpha / len(_RADII)
    )
    return Simulation(
        partial(measure_over_disorder, partial(families.complete, _VERTEX_COUNT), _compute_min_subset_norm),
        replicate_count,
    )


@claim(
    "glass.subset-small-ball",
    title="The fields on a good set are seldom close to one value",
    **build_citation("Proposition 5.4, with d_max ≤ Cd"),
    hypotheses="Gaussian SK with N = 12, |T| = 6 and a = 3. By symmetry one configuration stands for all when γ = 0.",
    maths=r"P\left(\min_{A \subseteq T,\ |A| \ge a} \|m_A - \gamma 1\|^2 "
    r"\le \delta^2 N\right) \le \binom{|T|}{a} P(\chi^2_a \le 4\delta^2 N)",
    why_weak="The proof uses only the edges that leave the set, and a union bound over its halves.",
    simulate=_plan_subset_norm_simulation,
)
def check_subset_small_ball(distances: Array, alpha: float) -> Iterator[Evidence]:
    """The fields on half of a good set are rarely all close to one value."""
    for radius in _RADII:
        probability = proportion(distances <= radius, alpha / len(_RADII))
        yield at_most(f"probability at δ²N = {radius}", probability, _compute_union_bound(radius))


@claim(
    "glass.subset-small-ball.as-printed",
    kind="erratum",
    grade="needs a hypothesis",
    title="The good set needs d_max ≤ Cd",
    **build_citation("Proposition 5.4, as printed"),
    hypotheses="The conditions of Theorem 1.6, with part (i) of Assumption 1.3 alone.",
    maths=r"P\left(\min_{A \subseteq T,\ |A| \ge |T|/2} \|m_A - \gamma 1\| \le \delta\sqrt N\right) \le K/10^N",
    related=["glass.hessian-positivity.as-printed"],
    repair="Add part (ii) of Assumption 1.3, under which the section chose T. The proposition takes its conditions "
    "from Theorem 1.6, and with them that theorem's misprint. Its last step also needs a union bound over A, which a "
    "smaller δ pays for.",
    effect="Theorem 1.8 assumes both parts, so it is not affected.",
)
def check_subset_small_ball_as_printed() -> Iterator[Evidence]:
    """On any graphs with d ≫ log N, the chance that the fields on half of T are near γ falls exponentially in N."""
    # With γ = 0, ‖m_A‖ is at most ‖m‖, whatever T is. A smaller δ would change the constant, and not the exponent.
    yield from check_clique_small_ball_decay(radius=0.1**2)


def _draw_small_ball_parameters(source: ChoiceSource) -> dict[str, Any]:
    weights = [source.draw_real(0.6, 1.0) for _ in range(source.draw_integer(1, 12))]
    return {"a": weights, "epsilon": source.draw_real(0.01, 1.0)}


@claim(
    "glass.small-ball",
    title="A sum of signs avoids short intervals",
    **build_citation("Lemma 5.6, in the sharper form that is used"),
    hypotheses="Up to 12 fair signs, so B = 1. The constant 1.12 is twice that of Berry and Esseen.",
    maths=r"\sup_v P(|a \cdot \xi - v| \le \varepsilon) "
    r"\le \sqrt{\frac2\pi}\frac{\varepsilon}{\|a\|_2} + 1.12\,B\left(\frac{\|a\|_3}{\|a\|_2}\right)^3",
    over=_draw_small_ball_parameters,
)
def check_small_ball(parameters: dict[str, Any]) -> Iterator[Evidence]:
    """A weighted sum of independent signs is unlikely to fall in any short interval."""
    a, radius = np.array(parameters["a"]), parameters["epsilon"]
    sums = np.sort(decode_states(np.arange(2 ** len(a)), len(a)) @ a)
    # An interval of maximum probability starts at one of the sums.
    interval_counts = sums.searchsorted(sums + 2 * radius + 1e-9) - np.arange(len(sums))
    norm = math.sqrt(a @ a)
    bound = math.sqrt(2 / math.pi) * radius / norm + 1.12 * (a**3).sum() / norm**3
    yield at_most("probability", interval_counts.max() / len(sums), bound)


@claim(
    "glass.tensorisation",
    title="Small-ball bounds multiply",
    **build_citation("Lemma 5.7"),
    hypotheses="Standard normal ζ_i, for which P(|ζ| < ε) ≤ Lε with L = √(2/π), and n up to 60.",
    maths=r"P\left(\sum_{i \le n} \zeta_i^2 < \varepsilon^2 n\right) \le (3.1\,L\varepsilon)^n",
    over=build_parameter_generator(epsilon=(0.01, 0.4)),
)
def check_tensorisation(parameters: dict[str, float]) -> Iterator[Evidence]:
    """Small-ball bounds multiply over independent coordinates."""
    n = np.arange(1, 61)
    nth_roots = chdtr(n, parameters["epsilon"] ** 2 * n) ** (1 / n)
    yield at_most("n-th root of the probability", nth_roots, 3.1 * math.sqrt(2 / math.pi) * parameters["epsilon"])

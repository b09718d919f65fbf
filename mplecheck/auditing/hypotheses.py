"""The hypotheses of both papers, each with its question, its relevance and its evaluator.

A hypothesis that is met has the verdict ``holds``, and one that is not has ``not-applicable``. An asymptotic hypothesis
cannot be decided on one instance, so it is ``inconclusive`` and reports its finite-size ratio.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from mplecheck import thresholds
from mplecheck.auditing.instance import Instance
from mplecheck.checks import Evidence, VerdictEvidence
from mplecheck.formatting import format_list

HypothesisEvaluator = Callable[[Instance], Iterator[Evidence]]

_MAX_CENTERED_Z_SCORE = 7
"""By Hoeffding's bound, the standardized sum of symmetric couplings exceeds this with probability below 1e-10."""


@dataclass(frozen=True)
class Hypothesis:
    id: str
    question: str
    relevance: str
    statement: str
    evaluate: HypothesisEvaluator
    needs_parameters: bool
    needs_one_matrix: bool


HYPOTHESES: list[Hypothesis] = []


def _register_hypothesis(
    id: str, question: str, relevance: str, *, needs_parameters: bool = False, needs_one_matrix: bool = False
) -> Callable[[HypothesisEvaluator], HypothesisEvaluator]:
    """Return a decorator that registers an evaluator, whose docstring is the statement of the hypothesis."""

    def register_evaluator(evaluate: HypothesisEvaluator) -> HypothesisEvaluator:
        statement = " ".join(str(evaluate.__doc__).split())
        HYPOTHESES.append(Hypothesis(id, question, relevance, statement, evaluate, needs_parameters, needs_one_matrix))
        return evaluate

    return register_evaluator


def _build_conclusion(is_met: bool, detail: str) -> VerdictEvidence:
    return VerdictEvidence("holds" if is_met else "not-applicable", f"{detail}.")


def build_asymptotic_conclusion(detail: str) -> VerdictEvidence:
    return VerdictEvidence("inconclusive", f"{detail}.")


def _compute_beta_scale(instance: Instance) -> float:
    """Return the factor on β when the largest coupling is rescaled to 1/Δ."""
    max_coupling = np.abs(instance.model.couplings.data).max(initial=0)
    return float(max_coupling * instance.model.max_degree)


def _evaluate_min_width(instance: Instance, compute_min_width: Callable[[int], float]) -> Iterator[Evidence]:
    """Compare the formula's width with `compute_min_width(d)`, where d is the maximum clause count of a variable."""
    formula = instance.model.formula
    if not len(formula):
        yield _build_conclusion(True, "There is no formula, so every spin is flippable")
        return
    k, d = formula.min_width, formula.degree
    min_width = compute_min_width(d)
    yield {"k": k, "d": d, "k needed": min_width}
    detail = (
        f"The narrowest clause has k = {k:,} literals. With a variable in d = {d:,} clauses it takes {min_width:,.6g}"
    )
    yield _build_conclusion(k >= min_width, detail)


def _evaluate_basic_model(instance: Instance) -> Iterator[Evidence]:
    """Both papers have one coupling matrix, no covariates, and every spin observed."""
    model = instance.model
    extension_counts = {
        "further coupling matrices": len(model.terms) - 1,
        "covariates": len(model.covariate_names),
        "unobserved spins": instance.unobserved_count,
    }
    yield extension_counts
    if extension_names := [name for name, count in extension_counts.items() if count]:
        yield _build_conclusion(False, f"The model has {format_list(extension_names)}")
    else:
        yield _build_conclusion(True, "The model has one coupling matrix and no covariates, and no spin is unobserved")


_BASIC_MODEL_QUESTION = "Is the model as plain as the paper's?"
_BASIC_MODEL_RELEVANCE = "The theorems say nothing of wider models. The estimate and its interval do not rest on them."

_register_hypothesis("truncated.plain-model", _BASIC_MODEL_QUESTION, _BASIC_MODEL_RELEVANCE)(_evaluate_basic_model)


@_register_hypothesis(
    "truncated.connected",
    "Is the graph in one piece?",
    "The paper assumes it so that every spin has a neighbour. Spins with none say nothing about β, but do no harm.",
)
def _evaluate_connectivity(instance: Instance) -> Iterator[Evidence]:
    """Assumption 1: the graph is connected."""
    component_count, _ = connected_components(instance.model.network.couplings, directed=False)
    yield {"components": component_count}
    yield _build_conclusion(
        component_count == 1,
        "The graph is connected" if component_count == 1 else f"The graph has {component_count:,} components",
    )


@_register_hypothesis(
    "truncated.degree",
    "Does every spin have few neighbours, for a graph of this size?",
    "The theorem's bound on the error is Δ³/√n, where Δ is the most neighbours that a spin has, so it says "
    "something only when this ratio is small. The real error is usually far below that bound.",
)
def _evaluate_max_degree(instance: Instance) -> Iterator[Evidence]:
    """Assumption 1: the largest degree Δ is o(n^(1/6))."""
    max_degree, n = instance.model.network.max_degree, instance.model.n
    ratio = max_degree / n ** (1 / 6)
    yield {"Δ": max_degree, "n": n, "Δ / n^(1/6)": ratio}
    yield build_asymptotic_conclusion(
        f"The largest degree, {max_degree:,}, is {ratio:.3g} times n^(1/6), and should be a small part of it",
    )


@_register_hypothesis(
    "truncated.coupling-sizes",
    "Are all couplings of one size?",
    "The paper lets couplings differ only in sign. Its bounds are not proved for unequal ones.",
    needs_one_matrix=True,
)
def _evaluate_coupling_magnitudes(instance: Instance) -> Iterator[Evidence]:
    """Assumption 1: every coupling is ±1/Δ, up to a rescaling of β."""
    magnitudes = np.abs(instance.model.couplings.data)
    if not len(magnitudes):
        yield {"edges": 0}
        yield _build_conclusion(False, "There are no couplings")
        return
    min_coupling, max_coupling, beta_scale = magnitudes.min(), magnitudes.max(), _compute_beta_scale(instance)
    yield {"smallest |J|": min_coupling, "largest |J|": max_coupling, "factor on β": beta_scale}
    if math.isclose(min_coupling, max_coupling, rel_tol=1e-6):
        yield _build_conclusion(
            True, f"All have size {max_coupling:.4g}, so the paper's β is {beta_scale:.4g} times yours"
        )
    else:
        yield _build_conclusion(False, f"Their sizes range from {min_coupling:.4g} to {max_coupling:.4g}")


@_register_hypothesis(
    "truncated.zero-field",
    "Are the two values of a spin equally favoured?",
    "The paper estimates β alone and takes the field h to be 0. Its theorem does not cover an h that is fitted.",
    needs_parameters=True,
)
def _evaluate_zero_field(instance: Instance) -> Iterator[Evidence]:
    """The truncated paper has no external field."""
    yield {"h": instance.h}
    if instance.model.covariate_names:
        max_field = np.abs(instance.law.fields).max()
        yield _build_conclusion(max_field == 0, f"The largest field on a spin has size {max_field:.4g}")
    else:
        yield _build_conclusion(instance.h == 0, f"h = {instance.h:.4g}")


@_register_hypothesis(
    "truncated.bounded-beta",
    "Does β lie within the bound that was given for it?",
    "The paper's estimator searches only between −B and B, so it cannot find a β outside.",
    needs_parameters=True,
    needs_one_matrix=True,
)
def _evaluate_beta_bound(instance: Instance) -> Iterator[Evidence]:
    """Assumption 1: |β| is below a known bound B."""
    abs_beta = abs(instance.beta)
    yield {"β": instance.beta, "B": instance.bound or abs_beta}
    if instance.bound is None:
        yield _build_conclusion(
            True, f"No bound was given, so the thresholds take the best case, B just above |β| = {abs_beta:.4g}"
        )
    else:
        yield _build_conclusion(abs_beta < instance.bound, f"|β| = {abs_beta:.4g} and B = {instance.bound:.4g}")


@_register_hypothesis(
    "truncated.clause-width",
    "Are the clauses wide enough for the main theorem?",
    "A narrow clause freezes spins, and a frozen spin says nothing about β. The theorem asks for hundreds of "
    "literals; far fewer usually do, which the simulation shows.",
    needs_parameters=True,
    needs_one_matrix=True,
)
def _evaluate_clause_width(instance: Instance) -> Iterator[Evidence]:
    """Theorem 2: k ≥ 4Δ³(1 + log(d²k + 1))/log(1 + e^(−2B)), with B on the paper's scale."""
    bound = (instance.bound or abs(instance.beta)) * _compute_beta_scale(instance)
    return _evaluate_min_width(
        instance, lambda d: thresholds.compute_theorem_2_width(instance.model.max_degree, d, bound)
    )


@_register_hypothesis(
    "truncated.cover-width",
    "Are the clauses wide enough for the proof's independent set?",
    "The proof picks spins far apart in the graph, and needs several of them in every clause.",
)
def _evaluate_cover_width(instance: Instance) -> Iterator[Evidence]:
    """Lemma 3.4: k > 10Δ³(1 + log(dkΔ²))."""
    max_degree = max(1, instance.model.network.max_degree)
    return _evaluate_min_width(instance, lambda d: thresholds.compute_lemma_3_4_width(max_degree, d))


@_register_hypothesis(
    "truncated.fatness-condition",
    "Are the clauses wide enough to leave every spin free half of the time?",
    "This is a far weaker demand than the theorem's, and it guarantees that the formula leaves enough to learn from.",
    needs_parameters=True,
)
def _evaluate_fatness_condition(instance: Instance) -> Iterator[Evidence]:
    """Condition F, which is enough for ½-fatness with any couplings and field: d·q^k ≤ (k−1)^(k−1)/k^k."""
    max_local_field = instance.law.max_row_sum + float(np.abs(instance.law.fields).max())
    return _evaluate_min_width(instance, lambda d: thresholds.compute_condition_f_width(max_local_field, d))


_register_hypothesis("glass.plain-model", _BASIC_MODEL_QUESTION, _BASIC_MODEL_RELEVANCE)(_evaluate_basic_model)


@_register_hypothesis(
    "glass.untruncated",
    "Is every configuration allowed?",
    "The paper's proofs flip spins freely, which a formula forbids.",
)
def _evaluate_no_formula(instance: Instance) -> Iterator[Evidence]:
    """The spin-glass paper has no formula."""
    clause_count = len(instance.model.formula)
    yield {"clauses": clause_count}
    yield _build_conclusion(
        not clause_count, f"The formula's clauses number {clause_count:,}" if clause_count else "There are no clauses"
    )


@_register_hypothesis(
    "glass.positive-beta",
    "Is β positive?",
    "At β = 0 the theorem's conditions fail. A negative β is harmless: reverse the sign of every coupling.",
    needs_parameters=True,
    needs_one_matrix=True,
)
def _evaluate_beta_sign(instance: Instance) -> Iterator[Evidence]:
    """Theorem 1.1: β > 0. Reversing the sign of J reverses that of β."""
    yield {"β": instance.beta}
    yield _build_conclusion(instance.beta > 0, f"β = {instance.beta:.4g}")


@_register_hypothesis(
    "glass.mean-degree",
    "Does a typical spin have many neighbours?",
    "The paper's results on random couplings are for well-connected graphs. A lattice is not one, and needs "
    "only the general Theorem 1.1.",
)
def _evaluate_mean_degree(instance: Instance) -> Iterator[Evidence]:
    """Assumption 1.3 (i): the mean degree d is much larger than log n."""
    mean_degree = instance.model.network.degrees.mean()
    ratio = mean_degree / math.log(max(instance.model.n, 2))
    yield {"d": mean_degree, "d / log n": ratio}
    yield build_asymptotic_conclusion(
        f"The mean degree, {mean_degree:.4g}, is {ratio:.3g} times log n, and should be many times it"
    )


@_register_hypothesis(
    "glass.degree-ratio",
    "Is the graph free of hubs?",
    "A few hubs can dominate the estimate, so that it rests on far fewer spins than there seem to be.",
)
def _evaluate_degree_ratio(instance: Instance) -> Iterator[Evidence]:
    """Assumption 1.3 (ii): the largest degree is at most a constant times the mean."""
    network = instance.model.network
    ratio = network.max_degree / (network.degrees.mean() or 1)
    yield {"d_max / d": ratio}
    yield build_asymptotic_conclusion(f"The largest degree is {ratio:.3g} times the mean, which should stay bounded")


@_register_hypothesis(
    "glass.centred-disorder",
    "Do positive and negative couplings balance?",
    "Couplings of mixed signs give each spin a different pull from its neighbours, which tells β from h even on "
    "a dense graph.",
    needs_one_matrix=True,
)
def _evaluate_centered_disorder(instance: Instance) -> Iterator[Evidence]:
    """Theorem 1.8: the couplings are independent with mean zero. Theorem 1.1 does not need this."""
    _, _, weights = instance.model.edges
    z_score = weights.sum() / (np.linalg.norm(weights) or 1)
    yield {"sum of the couplings, in standard deviations": z_score}
    detail = f"The couplings sum to {z_score:.3g} standard deviations from zero"
    if abs(z_score) > _MAX_CENTERED_Z_SCORE:
        yield _build_conclusion(False, detail)
    else:
        yield build_asymptotic_conclusion(f"{detail}, which centred ones could")


@_register_hypothesis(
    "glass.operator-norm",
    "Is no one pattern of spins favoured far above the rest?",
    "The theorem's bound on the error grows with ‖J‖, the strongest pull that the couplings give any pattern.",
    needs_one_matrix=True,
)
def _evaluate_operator_norm(instance: Instance) -> Iterator[Evidence]:
    """Theorem 1.1 (ii): the operator norm ‖J‖ is bounded."""
    model = instance.model
    rms_local_field = np.linalg.norm(model.couplings.data) / math.sqrt(model.n)
    ratio = model.operator_norm / (rms_local_field or 1)
    yield {"‖J‖": model.operator_norm, "‖J‖ over the typical field": ratio}
    yield build_asymptotic_conclusion(
        f"‖J‖ = {model.operator_norm:.4g} is {ratio:.3g} times the typical pull on a spin; "
        "in the Sherrington–Kirkpatrick model it is 2"
    )

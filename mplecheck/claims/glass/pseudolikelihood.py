"""The Gibbs distribution, the pseudolikelihood and its Hessian: Section 1.2, and (32) to (33)."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from mplecheck import reference
from mplecheck.checks import Evidence, Witness, at_least, at_most, equal
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import (
    ANY_J_HYPOTHESES,
    NO_EFFECT_NOTE,
    build_any_j_cases,
    build_citation,
    build_two_spin_case,
    find_sample_row_index,
)
from mplecheck.estimation.curvature import compute_field_dispersion
from mplecheck.estimation.pseudolikelihood import sech2
from mplecheck.model import Array

_FINITE_DIFFERENCE_STEP = 1e-5


def _compute_numerical_gradient(function: Callable[..., Array], case: Case) -> Array:
    """Return central differences of `function` in (β, h), along a new last axis."""
    derivatives = []
    for step in _FINITE_DIFFERENCE_STEP * np.eye(2):
        forward_values = function(case.family, case.states, case.params + step)
        backward_values = function(case.family, case.states, case.params - step)
        derivatives.append((forward_values - backward_values) / (2 * _FINITE_DIFFERENCE_STEP))
    return np.stack(derivatives, axis=-1)


def _sum_site_terms(case: Case) -> Array:
    """Return equation (4) without its constant."""
    return np.asarray((case.states * case.theta - np.log(np.cosh(case.theta))).sum(axis=1))


def _sum_pairwise_differences(case: Case, weights: Array) -> Array:
    """Return N⁻² Σ_ij w_i w_j (m_i − m_j)², computed as the printed double sum."""
    differences = case.fields[:, :, None] - case.fields[:, None, :]
    return np.asarray(np.einsum("si,sj,sij->s", weights, weights, differences**2) / case.n**2)


@claim(
    "glass.measure-normalisation",
    title="The Gibbs law and its conditional means",
    **build_citation("(2)"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"P(\sigma) = \frac{\exp(\beta\langle J\sigma, \sigma\rangle/2 + h\langle\sigma, 1\rangle)}{Z_N}",
    over=build_any_j_cases(),
)
def check_measure_normalisation(case: Case) -> Iterator[Evidence]:
    """The law (2), with its 1/2, sums to one and gives each spin the conditional mean tanh(βm + h)."""
    energies = case.beta * np.vecdot(case.states, case.fields) / 2 + case.h * case.states.sum(axis=1)
    yield equal("total probability", np.exp(energies - case.law.log_z).sum(), 1)
    yield equal("conditional mean", case.states * (2 * case.conditional - 1), np.tanh(case.theta))


@claim(
    "glass.measure-normalisation.as-printed",
    kind="erratum",
    grade="misprint",
    title="The first display lacks a factor 1/2",
    **build_citation("Section 1, as printed"),
    maths=r"\exp(\beta\langle\sigma, J\sigma\rangle) \propto \exp(\beta\langle J\sigma, \sigma\rangle/2)",
    repair="The first display of Section 1 lacks the 1/2 of (2), which is the law that the rest of the paper uses.",
    effect=NO_EFFECT_NOTE,
)
def check_measure_normalisation_as_printed() -> Iterator[Evidence]:
    """The law displayed in Section 1 is the law (2)."""
    corrected_case, printed_case = build_two_spin_case(beta=1.0), build_two_spin_case(beta=2.0)
    yield Witness(corrected_case)
    row_index = find_sample_row_index(corrected_case)
    yield equal("P(+, +)", printed_case.probabilities[row_index], corrected_case.probabilities[row_index])


@claim(
    "glass.pseudolikelihood-constant",
    title="The log-pseudolikelihood in closed form",
    **build_citation("(4), repaired"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"L = \sum_i \left(\sigma_i \theta_i - \log\cosh\theta_i\right) - N\log 2,\quad \theta_i = \beta m_i + h",
    over=build_any_j_cases(),
)
def check_pseudolikelihood_constant(case: Case) -> Iterator[Evidence]:
    """The log of the product of the conditional probabilities has this closed form."""
    closed_form = _sum_site_terms(case) - case.n * math.log(2)
    yield equal("L, from the conditionals", np.log(case.conditional).sum(axis=1), closed_form)
    yield equal("L, as implemented", reference.log_pseudolikelihood(case.family, case.states, case.params), closed_form)


@claim(
    "glass.pseudolikelihood-constant.as-printed",
    kind="erratum",
    grade="misprint",
    title="The constant lacks a factor N",
    **build_citation("(4), as printed"),
    maths=r"L = \sum_i \left(\sigma_i \theta_i - \log\cosh\theta_i\right) - \log 2",
    repair="The constant is −N·log 2, because each of the N conditional probabilities has 2·cosh θ below the line.",
    effect=NO_EFFECT_NOTE,
)
def check_pseudolikelihood_constant_as_printed() -> Iterator[Evidence]:
    """The constant in the log-pseudolikelihood is −log 2."""
    case = build_two_spin_case()
    yield Witness(case)
    row_index = find_sample_row_index(case)
    yield equal("L", np.log(case.conditional[row_index]).sum(), _sum_site_terms(case)[row_index] - math.log(2))


@claim(
    "glass.score-gradient",
    title="The scores are the gradient, and have mean zero",
    **build_citation("(5) and (6)"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"\nabla L = (S, Q) = \sum_i (m_i, 1)(\sigma_i - \tanh\theta_i),\quad "
    r"\langle S\rangle = \langle Q\rangle = 0",
    over=build_any_j_cases(),
)
def check_score_gradient(case: Case) -> Iterator[Evidence]:
    """The scores S and Q are the gradient of L, and have mean zero at the true parameters."""
    yield equal(
        "gradient", case.score, _compute_numerical_gradient(reference.log_pseudolikelihood, case), tolerance=1e-5
    )
    yield equal("mean", case.mean(case.score), 0)


@claim(
    "glass.hessian-entries",
    title="The entries of the Hessian",
    **build_citation("(7), repaired"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"H = -\nabla^2 L = \sum_i \operatorname{sech}^2\theta_i\,(m_i, 1)^T (m_i, 1)",
    over=build_any_j_cases(),
)
def check_hessian_entries(case: Case) -> Iterator[Evidence]:
    """Each site enters the negative Hessian with the weight sech²(βm + h)."""
    yield equal("H", case.hessian, -_compute_numerical_gradient(reference.score, case), tolerance=1e-4)


@claim(
    "glass.hessian-entries.as-printed",
    kind="erratum",
    grade="misprint",
    title="The weights are squared once too often",
    **build_citation("(7), as printed"),
    maths=r"H = \sum_i \operatorname{sech}^4\theta_i\,(m_i, 1)^T (m_i, 1)",
    repair="Drop the square on the weights: the derivative of tanh is sech². The determinant (8) and all that "
    "follows use the correct weights.",
    effect=NO_EFFECT_NOTE,
)
def check_hessian_entries_as_printed() -> Iterator[Evidence]:
    """Each site enters the negative Hessian with the square of sech²(βm + h)."""
    case = build_two_spin_case(spins=(1, -1))
    yield Witness(case)
    row_index = find_sample_row_index(case)
    hessian = -_compute_numerical_gradient(reference.score, case)[row_index]
    yield equal("−∂²L/∂h²", hessian[1, 1], (sech2(case.theta[row_index]) ** 2).sum(), tolerance=1e-4)


@claim(
    "glass.hessian-determinant",
    title="The determinant of the Hessian",
    **build_citation("(8), with (7) repaired"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"\det H = \frac{N^2}{2}\tilde T_N",
    related=["glass.hessian-entries.as-printed"],
    over=build_any_j_cases(),
)
def check_hessian_determinant(case: Case) -> Iterator[Evidence]:
    """The determinant of H is a weighted sum of the squared differences between fields."""
    determinant = np.linalg.det(case.hessian)
    yield equal("det H", determinant, case.n**2 * _sum_pairwise_differences(case, sech2(case.theta)) / 2)


@claim(
    "glass.field-variance-identity",
    title="T is twice the variance of the fields",
    **build_citation("(9) and (12)"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"\tilde T_N \le T_N = \frac{2}{N}\sum_i (m_i - \bar m)^2 = \frac{2}{N}\min_\gamma \|m - \gamma 1\|^2",
    over=build_any_j_cases(parameters={"gamma": (-2.0, 2.0)}),
)
def check_field_variance_identity(case: Case) -> Iterator[Evidence]:
    """T_N is twice the variance of the fields, which no other centre lowers, and it is at least T̃_N."""
    pairwise_variance = _sum_pairwise_differences(case, np.ones_like(case.fields))
    yield equal("T", pairwise_variance, 2 * case.fields.var(axis=1))
    yield at_most("T, against another centre", pairwise_variance, 2 * ((case.fields - case["gamma"]) ** 2).mean(axis=1))
    yield at_most("T̃", compute_field_dispersion(case.fields, sech2(case.theta)), pairwise_variance)


@claim(
    "glass.min-eigenvalue-det-trace",
    title="The least eigenvalue, from the determinant",
    **build_citation("(32)"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"\lambda_1(H) \ge \frac{\det H}{\operatorname{tr} H}",
    over=build_any_j_cases(),
)
def check_min_eigenvalue_det_trace(case: Case) -> Iterator[Evidence]:
    """The smaller eigenvalue of H is at least its determinant over its trace."""
    bound = np.linalg.det(case.hessian) / np.trace(case.hessian, axis1=1, axis2=2)
    yield at_least("smaller eigenvalue", np.linalg.eigvalsh(case.hessian)[:, 0], bound)


@claim(
    "glass.min-eigenvalue-truncated",
    title="The least eigenvalue, from the small fields",
    **build_citation("(33), with |β| for β"),
    hypotheses="Any symmetric J with ‖J‖ ≤ C, any β and h, and M > 0.",
    maths=r"\lambda_1 \ge \frac{\operatorname{sech}^4(|\beta|M + |h|)}{2N(1 + C^2)}\sum_{i, j \in I_M}(m_i - m_j)^2",
    over=build_any_j_cases(beta=(-2.0, 2.0), parameters={"M": (0.1, 3.0)}),
)
def check_min_eigenvalue_truncated(case: Case) -> Iterator[Evidence]:
    """The smaller eigenvalue of H is bounded below through the fields of size at most M."""
    yield _compare_with_small_field_bound(case, abs(case.beta))


def _compare_with_small_field_bound(case: Case, beta: float) -> Evidence:
    factor = sech2(beta * case["M"] + abs(case.h)) ** 2 / (2 * (1 + case.model.operator_norm**2))
    bound = factor * case.n * compute_field_dispersion(case.fields, np.abs(case.fields) <= case["M"])
    return at_least("smaller eigenvalue", np.linalg.eigvalsh(case.hessian)[:, 0], bound)


@claim(
    "glass.min-eigenvalue-truncated.as-printed",
    kind="erratum",
    grade="misprint",
    title="An absolute value is missing",
    **build_citation("(33), as printed"),
    maths=r"\lambda_1 \ge \frac{\operatorname{sech}^4(\beta M + |h|)}{2N(1 + C^2)}\sum_{i, j \in I_M}(m_i - m_j)^2",
    repair="Write |β| for β. The bound is stated for all real β, and is used only near β₀ > 0.",
    effect=NO_EFFECT_NOTE,
)
def check_min_eigenvalue_truncated_as_printed() -> Iterator[Evidence]:
    """The same bound holds with β in place of |β|, for every real β."""
    case = Case(build_two_spin_case().model, beta=-1.0, h=1.0, parameters={"M": 1.0})
    yield Witness(case)
    yield _compare_with_small_field_bound(case, case.beta)

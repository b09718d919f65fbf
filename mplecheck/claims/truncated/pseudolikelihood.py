"""The conditional distribution of a spin, the derivatives of φ, and Lemma 3.1."""

from collections.abc import Iterator

import numpy as np

from mplecheck import estimation, reference
from mplecheck.checks import Evidence, Witness, at_most, equal
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import (
    ASSUMPTION_1,
    NO_EFFECT_NOTE,
    build_assumption_1_cases,
    build_citation,
    compute_beta_bound,
)
from mplecheck.model import Array, Model, families


def _compute_phi(case: Case, beta: float) -> Array:
    return -reference.log_pseudolikelihood(case.family, case.states, [beta, 0.0])


def _compute_min_curvature(case: Case, spins: Array, beta_bound: float) -> Array:
    """Return the minimum of φ₂ over [−B, B], which is its value at B because φ₂ is even and decreasing in |β|."""
    return reference.hessian(case.family, spins, [beta_bound, 0.0])[..., 0, 0]


@claim(
    "truncated.conditional-law",
    title="The law of one spin, given the others",
    **build_citation("Section 2.2, with the 1/2 in the pmf"),
    hypotheses=ASSUMPTION_1,
    maths=r"P(s_i \mid s_{-i}) = \frac{e^{\beta m_i s_i}}{2\cosh \beta m_i}",
    over=build_assumption_1_cases(),
)
def check_conditional_law(case: Case) -> Iterator[Evidence]:
    """Under p(s) ∝ exp(β·sᵀJs/2), a flippable spin has this law given the rest, and a frozen one is certain."""
    closed_form = np.exp(case.states * case.theta) / (2 * np.cosh(case.theta))
    yield equal("conditional probability", case.conditional, np.where(case.flippable, closed_form, 1.0))
    yield equal("φ", _compute_phi(case, case.beta), -np.log(case.conditional).sum(axis=1))


@claim(
    "truncated.conditional-law.as-printed",
    kind="erratum",
    grade="misprint",
    title="The pmf lacks a factor 1/2",
    **build_citation("Sections 1.1 and 2.2, as printed"),
    maths=r"p(s) \propto e^{\beta s^T J s} \Rightarrow P(s_i \mid s_{-i}) = \frac{e^{\beta m_i s_i}}{2\cosh \beta m_i}",
    repair="Write the pmf as exp(β·sᵀJs/2). Each edge occurs twice in sᵀJs, so a flip changes that sum by "
    "4·s_i·m_i, and the conditional law of Section 2.2 needs a change of 2β·s_i·m_i in the exponent.",
    effect="With the 1/2, nothing changes, and every other check of this paper assumes it. Without it the paper's "
    "estimator tends to 2β.",
)
def check_conditional_law_as_printed() -> Iterator[Evidence]:
    """The pmf of Section 1.1, which has no 1/2, has the conditional law of Section 2.2."""
    edge_model, beta = Model(families.complete(2)), 0.5
    yield Witness(Case(edge_model, beta, sample=np.ones(2, int)))
    printed_case = Case(edge_model, 2 * beta)
    is_all_plus = (printed_case.states == 1).all(axis=1)
    yield equal("P(s₁ = +1 | s₂ = +1)", printed_case.conditional[is_all_plus, 0], np.exp(beta) / (2 * np.cosh(beta)))


@claim(
    "truncated.pl-derivatives",
    title="The derivatives of the pseudolikelihood",
    **build_citation("(2.1)"),
    hypotheses=ASSUMPTION_1,
    maths=r"\phi_1 = \sum_i e_i m_i(\tanh \beta m_i - s_i),\quad "
    r"\phi_2 = \sum_i e_i m_i^2 \operatorname{sech}^2 \beta m_i",
    over=build_assumption_1_cases(),
    effort=0.5,
)
def check_pl_derivatives(case: Case) -> Iterator[Evidence]:
    """φ₁ and φ₂ are the first two derivatives of φ, and φ is convex."""
    step = 1e-3
    backward_values, central_values, forward_values = (
        _compute_phi(case, case.beta + offset) for offset in (-step, 0, step)
    )
    curvature = case.hessian[:, 0, 0]
    yield equal("φ₁", -case.score[:, 0], (forward_values - backward_values) / (2 * step), tolerance=1e-5)
    yield equal("φ₂", curvature, (forward_values - 2 * central_values + backward_values) / step**2, tolerance=1e-5)
    yield equal("negative part of φ₂", np.minimum(curvature, 0), 0)


@claim(
    "truncated.score-mean-zero",
    title="The score has mean zero",
    **build_citation("Appendix D, with the 1/2 in the pmf"),
    hypotheses=ASSUMPTION_1,
    maths=r"E\,\phi_1(\beta) = 0",
    related=["truncated.conditional-law.as-printed"],
    over=build_assumption_1_cases(),
)
def check_score_mean_zero(case: Case) -> Iterator[Evidence]:
    """At the true β the score has mean zero, whatever the formula."""
    yield equal("E φ₁", case.mean(case.score[:, 0]), 0)


@claim(
    "truncated.error-ratio",
    title="The error is at most the score over the curvature",
    **build_citation("Lemma 3.1, for an estimate in [−B, B]"),
    hypotheses=f"{ASSUMPTION_1} The estimate is confined to [−B, B].",
    maths=r"|\hat\beta - \beta| \le \frac{|\phi_1(\beta)|}{\min_{|b| \le B} \phi_2(b)}",
    over=build_assumption_1_cases(),
)
def check_error_ratio(case: Case) -> Iterator[Evidence]:
    """On every sample, the error of the confined MPLE is at most the score over the least curvature."""
    beta_bound = compute_beta_bound(case)
    fits = estimation.fit_each(case.model, case.states, h=0.0, bound=beta_bound)
    if fits.exists.any():
        error_bounds = np.abs(case.score[fits.exists, 0]) / _compute_min_curvature(
            case, case.states[fits.exists], beta_bound
        )
        yield at_most("error", np.abs(fits.beta[fits.exists] - case.beta), error_bounds, tolerance=1e-9)


@claim(
    "truncated.error-ratio.as-printed",
    kind="erratum",
    grade="gap in the proof",
    title="The proof takes the estimate to lie in (−B, B)",
    **build_citation("Proof of Lemma 3.1, as printed"),
    hypotheses=ASSUMPTION_1,
    maths=r"|\hat\beta - \beta| \le \frac{|\phi_1(\beta)|}{\min_{|b| < B} \phi_2(b)}",
    repair="The curvature is bounded on (−B, B) only, and the path from β to the estimate may leave that interval. "
    "Confine the estimate to [−B, B], as Algorithm 1 means to; the inequality then holds on every sample.",
    effect=f"{NO_EFFECT_NOTE} Nor is the lemma's own form, with probability 1 − o(1), contradicted.",
)
def check_error_ratio_as_printed() -> Iterator[Evidence]:
    """The proof's last step: on any sample, the MPLE is within the score over the least curvature on (−B, B)."""
    beta_bound = 0.1
    case = Case(Model(families.lattice(1, 4) / 2), 0.0, sample=np.array([1, 1, 1, -1]), parameters={"B": beta_bound})
    yield Witness(case)
    estimate, _ = reference.mple(case.family, case.sample, fixed={1: 0.0})
    score, _ = reference.score(case.family, case.sample, case.params)
    yield at_most(
        "error", abs(estimate - case.beta), abs(score) / _compute_min_curvature(case, case.sample, beta_bound)
    )

"""Algorithm 1, projected gradient descent: Appendix B."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from mplecheck import estimation
from mplecheck.checks import Evidence, Witness, at_most, premise
from mplecheck.checks.evidence import EventCount
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.truncated import (
    ASSUMPTION_1,
    NO_EFFECT_NOTE,
    build_assumption_1_cases,
    build_citation,
    build_ladder,
    compute_beta_bound,
)
from mplecheck.exact import gibbs
from mplecheck.model import Array, Model, families

_REPAIRED_HYPOTHESES = (
    f"{ASSUMPTION_1} The loop clamps each new iterate and stops once its step is at most 1/√n. "
    "I > 0 is the least value of φ₂/n on [−B, B]."
)
_CLAMP_ERRATUM_ID = "truncated.pgd-clamp.as-printed"


@dataclass(frozen=True)
class _DescentRun:
    """A run of the repaired algorithm on a case's sample, with the constrained MPLE as its expected optimum."""

    n: int
    beta_bound: float
    convexity: float
    optimum: float
    descent: estimation.DescentResult

    @classmethod
    def from_case(cls, case: Case, tolerance: float | None = None) -> _DescentRun | None:
        beta_bound = compute_beta_bound(case)
        constrained_fit = estimation.fit(case.model, case.sample, h=0.0, bound=beta_bound)
        if not constrained_fit.exists:
            return None
        convexity = estimation.hessian(case.model, case.sample, beta_bound)[0, 0] / case.n
        descent = estimation.run_projected_descent(case.model, case.sample, beta_bound, tolerance)
        return cls(case.n, beta_bound, convexity, constrained_fit.beta, descent)

    @property
    def max_iteration_count(self) -> float:
        return 2 + math.log(self.n) / (2 * self.convexity)


def _generate_large_cases() -> Iterator[Case]:
    """Yield large cases with B slightly above β. On small cases the loop terminates within a few iterations."""
    for n, beta in product((1000, 10_000), (0.5, 1.5)):
        model = build_ladder(n)
        yield Case(model, beta, sample=gibbs(model, beta).sample(1, rng=0)[0], parameters={"room": 0.1})


def _run_printed_descent(model: Model, spins: Array) -> float:
    """Run the loop as printed. It increments t and then clamps an iterate that is not yet computed, a no-op."""
    beta, gradient = 0.0, math.inf
    while abs(gradient) > 1 / math.sqrt(model.n):
        gradient = -estimation.score(model, spins, beta)[0] / model.n
        beta -= gradient
    return beta


@claim(
    "truncated.pgd-rate",
    title="The descent converges geometrically",
    **build_citation("Lemma B.1, repaired"),
    hypotheses=_REPAIRED_HYPOTHESES,
    maths=r"|\beta_t - \hat\beta|^2 \le e^{-It}\,|\beta_0 - \hat\beta|^2",
    over=build_assumption_1_cases(),
)
def check_pgd_rate(case: Case) -> Iterator[Evidence]:
    """The iterates approach the confined MPLE geometrically."""
    if run := _DescentRun.from_case(case, tolerance=1e-3):
        initial_distance, *later_distances = (run.descent.iterates - run.optimum) ** 2
        step_indices = np.arange(1, len(later_distances) + 1)
        yield at_most("squared distance", later_distances, np.exp(-run.convexity * step_indices) * initial_distance)


@claim(
    "truncated.pgd-rate.as-printed",
    kind="erratum",
    grade="misprint",
    title="A sign and an index are off",
    **build_citation("Lemma B.1, as printed"),
    maths=r"t = \frac{2\lambda}{\alpha}\log\frac{R}{\epsilon} \Rightarrow |x_t - x^*| \le \epsilon",
    repair="The exponent in the bound should be −αt/λ; with the printed sign the bound is true and says nothing. "
    "The iterate that is then within ε is x_(t+1).",
    effect=NO_EFFECT_NOTE,
)
def check_pgd_rate_as_printed() -> Iterator[Evidence]:
    """From x₁ at distance R, the iterate x_t with t = 2(λ/α)·log(R/ε) is within ε of the optimum."""
    initial_point, epsilon = 1.0, math.exp(-0.5)
    yield Witness({"f": "x²/2, so that α = λ = 1", "x₁": initial_point, "epsilon": epsilon})
    t = round(2 * math.log(initial_point / epsilon))
    x = initial_point
    # The iterates are numbered from 1, and the gradient at x is x.
    for _ in range(t - 1):
        x -= x
    yield at_most("distance of x_t", abs(x), epsilon)


@claim(
    "truncated.pgd-clamp",
    title="The iterates stay in [−B, B]",
    **build_citation("Algorithm 1, repaired"),
    hypotheses=_REPAIRED_HYPOTHESES,
    maths=r"|\beta_t| \le B",
    over=build_assumption_1_cases(),
)
def check_pgd_clamp(case: Case) -> Iterator[Evidence]:
    """Every iterate lies in [−B, B], also where the likelihood goes on rising beyond it."""
    if run := _DescentRun.from_case(case):
        yield at_most("|iterate|", np.abs(run.descent.iterates), run.beta_bound)
        unclamped_beta = _run_printed_descent(case.model, case.sample)
        yield EventCount("a sample on which the printed loop leaves [−B, B]", int(abs(unclamped_beta) > run.beta_bound))


@claim(
    _CLAMP_ERRATUM_ID,
    kind="erratum",
    grade="misprint",
    title="The clamp acts on the wrong iterate",
    **build_citation("Algorithm 1, lines 13 to 19, as printed"),
    maths=r"|\beta_t| \le B",
    repair="Clamp before advancing t. The loop must then stop on the projected step, not on the gradient, which "
    "stays large when the optimum lies outside [−B, B].",
    effect=NO_EFFECT_NOTE,
)
def check_pgd_clamp_as_printed() -> Iterator[Evidence]:
    """The output of the printed loop lies in [−B, B]."""
    case = Case(Model(families.complete(2)), 0.0, sample=np.ones(2, int), parameters={"B": 0.1})
    yield Witness(case)
    yield at_most("output", _run_printed_descent(case.model, case.sample), case["B"])


@claim(
    "truncated.pgd-termination",
    title="The loop stops after order log n steps",
    **build_citation("Algorithm 1, repaired"),
    hypotheses=_REPAIRED_HYPOTHESES,
    maths=r"\text{iterations} \le 2 + \frac{\log n}{2I}",
    related=[_CLAMP_ERRATUM_ID],
    over=build_assumption_1_cases(),
    each=_generate_large_cases,
)
def check_pgd_termination(case: Case) -> Iterator[Evidence]:
    """The loop stops after a number of iterations that is logarithmic in n."""
    if run := _DescentRun.from_case(case):
        yield at_most("iterations", len(run.descent.iterates) - 1, run.max_iteration_count)


@claim(
    "truncated.pgd-accuracy",
    title="The output is near the MPLE",
    **build_citation("Appendix B, repaired"),
    hypotheses=_REPAIRED_HYPOTHESES,
    maths=r"|\beta_{\text{out}} - \hat\beta| \le \frac{1}{I\sqrt n}",
    over=build_assumption_1_cases(),
    each=_generate_large_cases,
)
def check_pgd_accuracy(case: Case) -> Iterator[Evidence]:
    """The output is within 1/(I·√n) of the confined MPLE."""
    if run := _DescentRun.from_case(case):
        yield at_most("distance", abs(run.descent.beta - run.optimum), 1 / (run.convexity * math.sqrt(case.n)))


@claim(
    "truncated.pgd-accuracy.as-printed",
    kind="erratum",
    grade="false as stated",
    title="Algorithm 1 stops short of the MPLE",
    **build_citation("Appendix B, as printed"),
    hypotheses=ASSUMPTION_1,
    maths=r"|\beta_{\text{out}} - \hat\beta| \le \frac{1}{\sqrt n}",
    related=["truncated.early-stopping-bias"],
    repair="The output is within 1/(I·√n) of the MPLE, where I is the least value of φ₂/n: a gradient of 1/√n means "
    "a distance of up to that over the curvature. The remark after Theorem 2, which runs a set number of steps in "
    "place of this stopping rule, is not at fault.",
    effect="The rate in Theorem 2 is not affected. The output is biased toward 0 by an amount that does not shrink "
    "beside the MPLE's standard deviation: by next to nothing at β = 0, and at β = 0.5 by about 0.45, 1.7 and 4 "
    "deviations for Δ = 2, 8 and 32.",
)
def check_pgd_accuracy_as_printed() -> Iterator[Evidence]:
    """The output of Algorithm 1 is within 1/√n of the MPLE."""
    beta, beta_bound, sizes = 1.0, 1.5, [10_000, 100_000]
    graph_description = "a cycle with couplings 1/2"
    yield Witness({"graph": graph_description, "n": sizes, "beta": beta, "B": beta_bound, "sample": "exact, seed 0"})
    distances = []
    for n in sizes:
        cycle = Model(families.ring(n) / 2)
        spins = gibbs(cycle, beta).sample(1, rng=0)[0]
        optimum = estimation.fit(cycle, spins, h=0.0).beta
        yield premise(at_most(f"|MPLE| at n = {n:,}", abs(optimum), beta_bound))
        distances.append(abs(_run_printed_descent(cycle, spins) - optimum) * math.sqrt(n))
    yield at_most("√n times the distance, at the closer size", min(distances), 1)


@claim(
    "truncated.pgd-runtime",
    title="The work is nearly linear in n",
    **build_citation("Theorem 2's running time, in a finite form"),
    hypotheses=_REPAIRED_HYPOTHESES,
    maths=r"\text{operations} \le nd + n\Delta + n\left(2 + \frac{\log n}{2I}\right)",
    related=[_CLAMP_ERRATUM_ID],
    over=build_assumption_1_cases(),
    each=_generate_large_cases,
)
def check_pgd_runtime(case: Case) -> Iterator[Evidence]:
    """The algorithm reads each literal and each coupling once, and then n terms in each iteration."""
    if run := _DescentRun.from_case(case):
        operations_per_spin = case.model.formula.degree + case.model.max_degree + run.max_iteration_count
        yield at_most("operations", run.descent.operation_count, case.n * operations_per_spin)

"""Lemma 2.1, Corollary 2.2, and the covariance of the score."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import circulant

from mplecheck import estimation, reference
from mplecheck.checks import Evidence, Series, Settings, at_most, equal
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series, build_bound_series
from mplecheck.claims.framework.cases import Case
from mplecheck.claims.framework.criteria import ReplicatesBySize
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import (
    ANY_J_HYPOTHESES,
    BETA,
    STRIP_HYPOTHESES,
    build_any_j_cases,
    build_citation,
    build_joint_experiment,
    build_strip,
)
from mplecheck.model import Array, Model, compute_local_fields
from mplecheck.simulation import Columns, DetailLevel, Experiment, FixedInstanceSource, Simulation
from mplecheck.stats import bounded_mean, quantile
from mplecheck.thresholds import compute_glass_score_bounds

_LEMMA_2_1_MATHS = (
    r"\left\langle\left(\sum_i f(\tau_i, \tau_i m_i) - L_i\right)^2\right\rangle "
    r"\le 4N + C_1 N\|J\| + \frac{C_2}{2}N\|J\|^2"
)
_COROLLARY_2_2_MATHS = (
    r"\langle S^2\rangle \le NK^2(2 + 2\beta K + 1.16\beta^2K^2),\quad "
    r"\langle Q^2\rangle \le N(1 + \beta K + 0.385\beta^2K^2)"
)
_MAX_TANH_SECOND_DERIVATIVE = 4 / math.sqrt(27)
# A strip's mean degree is below 10/3, and its ‖J‖ is at least that of a star with four leaves. Both bounds increase
# with ‖J‖, so substituting this lower bound does not weaken them.
_MIN_STRIP_NORM = 2 / math.sqrt(10 / 3)
_TYPICAL_INSTANCE_NOTE = "A strip is a typical instance; the extreme ones are small, and the exact check tries them."

_Statistic = Callable[[Array, Array], Array]


def _compute_centred_sum(f: _Statistic, spins: Array, fields: Array, theta: Array) -> Array:
    """Return Σ_i f(τ_i, τ_i·m_i) − L_i.

    A spin takes two values, so each term is half the difference of `f` at those values, times τ − tanh θ.
    """
    plus_spin = np.ones(1)
    half_difference = (f(plus_spin, fields) - f(-plus_spin, -fields)) / 2
    return np.asarray((half_difference * (spins - np.tanh(theta))).sum(axis=1))


def _compute_lemma_2_1_bound(beta: float, operator_norm: float, slope: float, curvature: float) -> float:
    """Return the right side of (14) divided by N. `slope` and `curvature` bound the first two derivatives of f."""
    c1 = 2 * beta + slope
    c2 = 2 * beta + 5 * beta**2 + 2 * beta * slope + curvature
    return 4 + c1 * operator_norm + c2 * operator_norm**2 / 2


def _generate_conference_cases() -> Iterator[Case]:
    """Yield Paley's ±1 matrices, which minimize ‖J‖, and on which sin(πy/2) makes all N terms perfectly correlated."""
    for prime in (5, 13):
        quadratic_residues = {x * x % prime for x in range(1, prime)}
        core_matrix = circulant([0, *(1 if x in quadratic_residues else -1 for x in range(1, prime))])
        J = np.pad(core_matrix, (1, 0), constant_values=1)
        J[0, 0] = 0
        yield Case(Model(J), 0.001, parameters={"a": math.pi / 2, "phase": 0.0})


@claim(
    "glass.linear-statistic-variance",
    title="Sums over sites concentrate",
    **build_citation("Lemma 2.1"),
    hypotheses=f"{ANY_J_HYPOTHESES} |f| ≤ 1, with two bounded derivatives in y. Tried on sines and on x·tanh(ay).",
    maths=_LEMMA_2_1_MATHS,
    over=build_any_j_cases(parameters={"a": (0.1, 4.0), "phase": (0.0, 1.6)}),
    each=_generate_conference_cases,
)
def check_linear_statistic_variance(case: Case) -> Iterator[Evidence]:
    """A sum over sites of f(spin, spin × field) stays within O(√N) of its sum of conditional means."""
    a, phase = case["a"], case["phase"]

    def compare_moment(name: str, f: _Statistic, curvature: float) -> Evidence:
        second_moment = case.mean(_compute_centred_sum(f, case.states, case.fields, case.theta) ** 2)
        return at_most(
            name, second_moment, case.n * _compute_lemma_2_1_bound(case.beta, case.model.operator_norm, a, curvature)
        )

    yield compare_moment("sine", lambda x, y: np.sin(a * y + phase * x), curvature=a**2)
    yield compare_moment("tanh", lambda x, y: x * np.tanh(a * y + phase), curvature=a**2 * _MAX_TANH_SECOND_DERIVATIVE)


def _measure_second_moments(experiment: Experiment, model: Model, spins: Array) -> Columns:
    """Return the squared sum for f = sin y, and unbiased estimates of S² and Q², at the true parameters and over N."""
    fields = compute_local_fields(model, spins)
    theta = experiment.true_parameters["beta"] * fields + experiment.true_parameters["h"]
    variance = estimation.compute_moments(model, spins, experiment.true_parameters).variance
    return {
        "sine": _compute_centred_sum(lambda _, y: np.sin(y), spins, fields, theta) ** 2 / model.n,
        "S": variance[:, 0, 0] / model.n,
        "Q": variance[:, 1, 1] / model.n,
        "row sum": np.full(len(spins), model.max_row_sum),
    }


def _plan_strip_moment_simulations(settings: Settings) -> dict[int, Simulation]:
    sizes = [99, 999, 9999, 99_999, 999_999][: settings.select_by_profile(3, 4, 5)]
    # With 300 low-variance values, a bounded mean has a half-width of 8% of their range, under half the margin.
    replicate_count = settings.select_by_profile(300, 500, 1000)
    return {
        n: build_joint_experiment(
            FixedInstanceSource(build_strip, n), detail=DetailLevel.NOTHING, measures=(_measure_second_moments,)
        ).to_simulation(replicate_count, shared=f"strip moments at {n}", cost=2)
        for n in sizes
    }


@claim(
    "glass.linear-statistic-variance[large-n]",
    title="The same on samples of large models",
    **build_citation("Lemma 2.1"),
    hypotheses=f"{STRIP_HYPOTHESES} f(x, y) = sin y.",
    maths=_LEMMA_2_1_MATHS,
    related=["glass.linear-statistic-variance"],
    why_weak=f"A sample can certify the lemma only through Chebyshev's inequality. {_TYPICAL_INSTANCE_NOTE}",
    simulate=_plan_strip_moment_simulations,
)
def check_linear_statistic_at_large_n(draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    """At large N, through a consequence that a sample can certify: the 0.75 quantile of the square is at most four
    times the bound.
    """
    bound = _compute_lemma_2_1_bound(BETA, _MIN_STRIP_NORM, slope=1, curvature=1)
    squares = {n: replicates.measured["sine"] for n, replicates in draws.items()}
    for n, values in squares.items():
        yield at_most(f"0.75 quantile at N = {n:,}", quantile(values, 0.75, alpha / len(draws)), 4 * bound)
    means = [values.mean() for values in squares.values()]
    series = Series(name="measured", x_label="N", y_label="mean square / N", x=list(draws), y=means, log="xy")
    yield series
    yield build_bound_series(series, "Lemma 2.1", bound, "below")


@claim(
    "glass.score-second-moment",
    title="Both scores have a variance of order N",
    **build_citation("Corollary 2.2, with model-derived constants"),
    headline="Variance bound",
    hypotheses=f"{ANY_J_HYPOTHESES} K = ‖J‖.",
    maths=_COROLLARY_2_2_MATHS,
    over=build_any_j_cases(),
)
def check_score_second_moment(case: Case) -> Iterator[Evidence]:
    """Both scores have second moments of order N."""
    s_moment, q_moment = case.mean(case.score**2)
    s_bound, q_bound = compute_glass_score_bounds(case.model.operator_norm, case.beta)
    yield at_most("⟨S²⟩", s_moment, case.n * s_bound)
    yield at_most("⟨Q²⟩", q_moment, case.n * q_bound)


@claim(
    "glass.score-second-moment[large-n]",
    title="The variance bounds on samples of large models",
    **build_citation("Corollary 2.2, with model-derived constants"),
    hypotheses=STRIP_HYPOTHESES,
    maths=_COROLLARY_2_2_MATHS,
    related=["glass.score-second-moment"],
    why_weak=_TYPICAL_INSTANCE_NOTE,
    simulate=_plan_strip_moment_simulations,
)
def check_score_second_moment_at_large_n(draws: ReplicatesBySize, alpha: float) -> Iterator[Evidence]:
    """The same bounds at large N. The intervals come from the unbiased estimator of each moment, which is bounded."""
    row_sum = max(replicates.measured["row sum"].max() for replicates in draws.values())
    max_magnitudes = {"S": row_sum**2 * (3 + BETA * row_sum), "Q": 1 + BETA * row_sum}
    bounds = dict(zip(max_magnitudes, compute_glass_score_bounds(_MIN_STRIP_NORM, BETA)))
    for name, max_magnitude in max_magnitudes.items():
        estimates = {n: replicates.measured[name] for n, replicates in draws.items()}
        for n, values in estimates.items():
            moment = bounded_mean(values, -max_magnitude, max_magnitude, alpha / (len(max_magnitudes) * len(draws)))
            yield at_most(f"⟨{name}²⟩/N at N = {n:,}", moment, bounds[name])
        means = {
            n: bounded_mean(values, -max_magnitude, max_magnitude, PLOT_BAND_ALPHA) for n, values in estimates.items()
        }
        measured_series = build_band_series("measured", "N", f"⟨{name}²⟩/N", means, "x")
        yield measured_series
        yield build_bound_series(measured_series, "Corollary 2.2", bounds[name], "below")


@claim(
    "glass.score-variance-estimator",
    title="One sample estimates the score's covariance without bias",
    **build_citation("Beyond Corollary 2.2 (model-derived)"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"\langle UU^T\rangle "
    r"= \left\langle\operatorname{sym}\sum_i \operatorname{sech}^2\theta_i\,(m_i, 1)^T D_i U\right\rangle",
    over=build_any_j_cases(),
    effort=0.5,
)
def check_score_variance_estimator(case: Case) -> Iterator[Evidence]:
    """The one-sample matrix behind the sandwich errors is unbiased for the covariance of the score."""
    estimates = reference.score_variance(case.family, case.states, case.params)
    products = case.score[:, :, None] * case.score[:, None, :]
    yield equal("mean of the estimator", case.mean(estimates), case.mean(products))

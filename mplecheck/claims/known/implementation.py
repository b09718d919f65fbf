"""Comparison of the optimized estimator with the reference implementation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mplecheck import estimation, reference
from mplecheck.checks import Evidence, equal
from mplecheck.claims.framework.cases import Case, cases
from mplecheck.claims.framework.declaration import claim
from mplecheck.model import UNOBSERVED, Array, Model, Observations, families

_MISSING_FRACTION = 0.08
_MIN_EIGENVALUE = 1e-3
_TOLERANCE = 1e-6
_NULL_OFFSET = 0.25
"""The offset of the tested null value from the estimate."""


@dataclass(frozen=True)
class FitProblem:
    """Observations to fit, `params` at which moments are evaluated, and the subset that is `fixed` in the fit."""

    model: Model
    observations: Observations
    params: dict[str, float]
    fixed: dict[str, float]

    @classmethod
    def from_case(cls, case: Case) -> Self:
        """Extend `case.model` with terms, samples, counts and missing spins, seeded by ``case["variant"]``."""
        rng = np.random.default_rng(round(1000 * case["variant"]))
        terms, covariates = {"beta": case.model.dense}, {}
        if rng.random() < 0.5:
            upper_triangle = np.triu(rng.choice([-1, 0, 0, 0, 1], (case.n, case.n)), 1)
            terms["second"] = upper_triangle + upper_triangle.T
        if rng.random() < 0.5:
            covariates["x"] = rng.permutation(case.n) / 4 + rng.integers(-2, 2)
        model = Model(terms, case.model.clauses, covariates=covariates or None)

        spins = case.states[rng.integers(len(case.states), size=rng.integers(1, 6))].astype(np.int8)
        if rng.random() < 0.3:
            spins[rng.random(spins.shape) < _MISSING_FRACTION] = UNOBSERVED
        counts = rng.integers(1, 4, len(spins)) if rng.random() < 0.3 else None
        case_params = {"beta": case.beta, "h": case.h}
        params = {name: case_params.get(name, 0.25) for name in model.parameters}
        fixed = {name: params[name] for name in model.parameters[: rng.integers(len(params))][-1:]}
        return cls(model, Observations(spins, counts), params, fixed)

    @property
    def expanded_spins(self) -> Array:
        """The samples, each repeated according to its count."""
        spins, counts = self.observations.spins, self.observations.counts
        return spins if counts is None else spins.repeat(counts, axis=0)


def _compare_moments(problem: FitProblem) -> Iterator[Evidence]:
    model, samples = problem.model, Observations(problem.observations.spins)
    reference_arguments = reference.Family.of(model), samples.spins, np.array(list(problem.params.values()))
    optimized_moments = estimation.compute_moments(model, samples, problem.params)
    log_pseudolikelihood = estimation.log_pseudolikelihood(model, samples, problem.params)
    yield equal(
        "L", np.atleast_1d(log_pseudolikelihood), reference.log_pseudolikelihood(*reference_arguments), tolerance=1e-9
    )
    yield equal("score", optimized_moments.score, reference.score(*reference_arguments), tolerance=1e-9)
    yield equal("H", optimized_moments.hessian, reference.hessian(*reference_arguments), tolerance=1e-9)
    yield equal("V", optimized_moments.variance, reference.score_variance(*reference_arguments), tolerance=1e-9)


def _compare_fits(problem: FitProblem) -> Iterator[Evidence]:
    family, spins, parameter_names = (
        reference.Family.of(problem.model),
        problem.expanded_spins,
        problem.model.parameters,
    )
    fixed_by_index = {parameter_names.index(name): value for name, value in problem.fixed.items()}
    free_indices = [k for k in range(len(parameter_names)) if k not in fixed_by_index]

    def sum_free_block(compute_moment: Callable[..., Array], params: Array) -> Array:
        return np.asarray(compute_moment(family, spins, params).sum(axis=0)[np.ix_(free_indices, free_indices)])

    fit = estimation.fit(problem.model, problem.observations, fixed=problem.fixed)
    expected = reference.mple(family, spins, fixed_by_index)
    exists = bool(np.isfinite(expected).all())
    yield equal("the estimate exists", fit.exists, exists)
    if not (exists and fit.exists and _is_well_conditioned(H := sum_free_block(reference.hessian, expected))):
        return
    estimate_comparison = equal("estimate", fit.values, expected, tolerance=_TOLERANCE)
    yield estimate_comparison
    if estimate_comparison.verdict != "holds":
        return

    if _is_well_conditioned(V := sum_free_block(reference.score_variance, expected)):
        expected_errors = np.sqrt(np.diag(np.linalg.inv(H) @ V @ np.linalg.inv(H)))
        ratios = np.nan_to_num(fit.standard_errors[free_indices] / expected_errors)
        yield equal("standard errors, as a ratio", ratios, 1, tolerance=_TOLERANCE)
    for tested_index in {free_indices[0], free_indices[-1]}:  # A coupling and a field, where both are free.
        value = float(expected[tested_index]) + _NULL_OFFSET
        null_estimate = reference.mple(family, spins, fixed_by_index | {tested_index: value})
        if _is_well_conditioned(sum_free_block(reference.hessian, null_estimate)):
            statistic = reference.score_statistic(
                family, spins, null_estimate, tested_index, [k for k in free_indices if k != tested_index]
            )
            yield equal(
                "score statistic",
                fit.batch.statistic(parameter_names[tested_index], value),
                statistic,
                tolerance=_TOLERANCE,
            )


def _is_well_conditioned(matrix: Array) -> bool:
    """Return whether the minimum eigenvalue exceeds `_MIN_EIGENVALUE`, below which the reference loses precision."""
    return bool(np.linalg.eigvalsh(matrix)[0] > _MIN_EIGENVALUE)


@claim(
    "reference.implementation",
    title="The tuned estimator matches the plain one",
    source="The papers' definitions, as mplecheck.reference writes them",
    hypotheses="Up to 8 spins, with one or two coupling matrices, a formula, a covariate, a fixed parameter, counts "
    "and unobserved spins, in any combination.",
    over=cases(min_n=3, max_n=8, max_clauses=3, h=(-1.0, 1.0), parameters={"variant": (0.0, 1.0)}),
    effort=0.3,
)
def check_implementation(case: Case) -> Iterator[Evidence]:
    """mplecheck.fit agrees with the reference on L, its derivatives, existence, the estimate, its errors and tests."""
    problem = FitProblem.from_case(case)
    yield from _compare_moments(problem)
    yield from _compare_fits(problem)


@claim(
    "reference.implementation-in-blocks",
    title="The tuned estimator matches the plain one on more spins than it sums at once",
    source="The papers' definitions, as mplecheck.reference writes them",
    hypotheses="Twelve samples of 48 spins, with two dense coupling matrices, a formula and a covariate.",
)
def check_implementation_in_blocks() -> Iterator[Evidence]:
    """The agreement survives the splitting of spins and edges into blocks, which small instances never meet."""
    n, rng = 48, np.random.default_rng(0)
    terms = {"beta": families.sk(n, rng=rng), "second": families.erdos_renyi(n, 0.3, rng=rng) / 8}
    model = Model(terms, families.banded_cnf(n, 3, stride=3, monotone=True), covariates={"x": rng.normal(3, 1, n)})
    spins = rng.choice(np.array([-1, 1], np.int8), (12, n))
    spins_by_clause = spins.reshape(-1, 3)
    # Satisfy the violated clauses. The rows need not be draws from the model.
    spins_by_clause[(spins_by_clause < 0).all(axis=1), 0] = 1
    problem = FitProblem(model, Observations(spins), {"beta": 0.7, "second": -0.4, "h": 0.5, "x": -0.2}, fixed={})
    yield from _compare_moments(problem)
    yield from _compare_fits(problem)

"""The paper's three open questions, as measurements. docs/open-questions.md discusses the results."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mplecheck import estimation
from mplecheck.checks import Evidence, Settings, at_most
from mplecheck.checks.rates import (
    ERROR_QUANTILE_LEVEL,
    PLOT_BAND_ALPHA,
    RATE_CRITERION_TEXT,
    build_band_series,
    build_bound_series,
    estimate_exponent,
)
from mplecheck.claims.framework.criteria import ReplicatesBySize, check_consistency, plan_rate_simulations
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.framework.tempering import (
    TEMPERING_RATE_CRITERION,
    check_tempering_rate,
    plan_tempering_simulations,
)
from mplecheck.claims.truncated import build_beta_experiment, build_citation, count_frozen_samples
from mplecheck.exact import solve_law
from mplecheck.exact.enumeration import decode_states
from mplecheck.model import Formula, Model, can_flip, families, satisfies_formula
from mplecheck.sampling import Planter, plant_sk_fields
from mplecheck.simulation import (
    ParameterOutcomes,
    PlantedSource,
    RandomInstanceSource,
    Replicates,
    Simulation,
    compute_batch_size,
    split_into_chunks,
)
from mplecheck.simulation.sources import SampleChunk, TrueParameters
from mplecheck.stats import quantile, ratio

_BETA, _H = 0.5, 0.3
_SCALED_ERROR_LABEL = f"{ERROR_QUANTILE_LEVEL} quantile of √n·|error|"

# The clause density above which random k-SAT is unsatisfiable, by the cavity method.
_SATISFIABILITY_THRESHOLDS = {3: 4.267, 4: 9.931}
_ENUMERATED_SPIN_COUNT = 14


def _draw_random_k_sat(n: int, k: int, density: float, rng: np.random.Generator) -> Formula:
    clause_count = round(density * n)
    spin_indices = rng.integers(n, size=(clause_count, k))
    while (has_duplicates := (np.diff(np.sort(spin_indices), axis=1) == 0).any(axis=1)).any():
        spin_indices[has_duplicates] = rng.integers(n, size=(np.count_nonzero(has_duplicates), k))
    return Formula((spin_indices + 1) * rng.choice([-1, 1], spin_indices.shape)) if clause_count else Formula()


def _draw_cubic_model(n: int, rng: np.random.Generator) -> Model:
    return Model(families.signed(families.bounded_degree(n, 3, rng=rng), rng=rng))


def _draw_satisfiable_model(k: int, density: float, n: int, rng: np.random.Generator) -> Model:
    """Draw a model with an unplanted random k-SAT formula, rejecting unsatisfiable formulas."""
    graph, all_states = _draw_cubic_model(n, rng), decode_states(np.arange(2**n), n)
    while True:
        model = graph.replace(clauses=_draw_random_k_sat(n, k, density, rng))
        if satisfies_formula(model, all_states).any():
            return model


@dataclass(frozen=True)
class _PlantedKSat:
    """A spin source that plants the signs of couplings and literals, which gives exact samples at any density."""

    k: int
    density: float
    n: int

    def generate_chunks(
        self, true_parameters: TrueParameters, replicate_count: int, sample_count: int, rng: np.random.Generator
    ) -> Iterator[SampleChunk]:
        template_rng = np.random.default_rng(0)
        template = _draw_cubic_model(self.n, template_rng).replace(
            clauses=_draw_random_k_sat(self.n, self.k, self.density, template_rng)
        )
        planter = Planter(template, true_parameters["beta"], plant_clauses=self.density > 0)
        for _ in range(replicate_count):
            planted_sample = planter.draw(rng)
            yield SampleChunk(planted_sample.model, planted_sample.spins[None], "planting", exact=True)


class _Formulas(NamedTuple):
    """A plan key. Its repr is part of the batch keys, so renaming the class or a field changes the seeds."""

    k: int
    share_of_threshold: float
    planted: bool = True

    @property
    def density(self) -> float:
        return self.share_of_threshold * _SATISFIABILITY_THRESHOLDS[self.k]

    @property
    def predicted_flippable_fraction(self) -> float:
        """The probability that a spin is the only true literal of no planted clause, whose count is Poisson."""
        return math.exp(-self.k * self.density / (2**self.k - 1))

    @property
    def predicted_error_ratio(self) -> float:
        """The predicted error divided by the error with no clauses.

        With a flippable fraction f, φ₂ is proportional to f. For small β the score's variance is proportional to f +
        f², because an edge counts twice only if both endpoints are flippable.
        """
        fraction = self.predicted_flippable_fraction
        return math.sqrt((1 + fraction) / (2 * fraction))


def _plan_density_simulations(settings: Settings) -> dict[_Formulas, Simulation]:
    n = settings.select_by_profile(600, 2000, 10_000)
    # The two endpoints decide the verdict. 800 replicates each estimate their ratio within 65%, and its bound is 2.5.
    endpoint_replicate_count, interior_replicate_count = settings.select_by_profile(
        (800, 100), (2500, 600), (5000, 2000)
    )
    plan = {}
    for fraction in (0.0, 0.25, 0.5, 0.75, 1.0):
        for k in (3, 4)[: settings.select_by_profile(1, 2, 2)]:
            ensemble = _Formulas(k, fraction)
            replicate_count = endpoint_replicate_count if k == 3 and fraction in (0, 1) else interior_replicate_count
            plan[ensemble] = build_beta_experiment(_PlantedKSat(k, ensemble.density, n), _BETA).to_simulation(
                replicate_count, cost=30
            )
        unplanted_ensemble = _Formulas(3, fraction, planted=False)
        source = RandomInstanceSource(
            partial(_draw_satisfiable_model, 3, unplanted_ensemble.density), _ENUMERATED_SPIN_COUNT
        )
        plan[unplanted_ensemble] = build_beta_experiment(source, _BETA).to_simulation(
            settings.select_by_profile(20, 300, 2000)
        )
    return plan


@claim(
    "truncated.random-k-sat",
    kind="measurement",
    title="Does estimation survive random k-SAT, up to its threshold?",
    **build_citation("Open question (i)"),
    hypotheses="β = 0.5 on nearly cubic graphs. The errors come from exact samples with planted couplings and planted "
    "clause signs. Formulas that are not planted are drawn at n = 14, where every state can be listed.",
    maths=r"P(i \text{ flippable}) \to e^{-k\alpha/(2^k - 1)}",
    related=["truncated.mple-consistency"],
    simulate=_plan_density_simulations,
)
def check_random_k_sat(draws: Mapping[_Formulas, Replicates], alpha: float) -> Iterator[Evidence]:
    """The error against α, the number of clauses for each variable. If frozen spins are all that is lost, it grows as
    √((1 + f)/2f), where f is the flippable share. At the threshold of 3-SAT, is it within 2.5 times that prediction?
    """
    empty_ensemble, threshold_ensemble = _Formulas(3, 0.0), _Formulas(3, 1.0)
    baseline_error = quantile(draws[empty_ensemble].distances, ERROR_QUANTILE_LEVEL, alpha / 2)
    threshold_error = quantile(draws[threshold_ensemble].distances, ERROR_QUANTILE_LEVEL, alpha / 2)
    predicted_ratio = threshold_ensemble.predicted_error_ratio
    yield at_most(
        "error at the threshold, over that with no clause",
        ratio(threshold_error, baseline_error),
        2.5 * predicted_ratio,
    )
    yield {"the predicted ratio": predicted_ratio}
    yield count_frozen_samples(draws[threshold_ensemble])
    for k, is_planted in dict.fromkeys((ensemble.k, ensemble.planted) for ensemble in draws):
        draws_by_density = {
            ensemble: draws[ensemble] for ensemble in draws if (ensemble.k, ensemble.planted) == (k, is_planted)
        }
        yield from _generate_density_series(
            draws_by_density, f"{k}-SAT, {'planted' if is_planted else 'not planted'}", baseline_error.estimate
        )


def _generate_density_series(
    draws: Mapping[_Formulas, Replicates], name: str, baseline_error: float
) -> Iterator[Evidence]:
    x_label = "clause density, as a share of the threshold"
    flippable_fractions = {
        ensemble.share_of_threshold: quantile(1 - replicates.frozen, 0.5, PLOT_BAND_ALPHA)
        for ensemble, replicates in draws.items()
    }
    flippable_series = build_band_series(name, x_label, "median share of flippable spins", flippable_fractions, "y")
    yield flippable_series
    yield {f"flippable share at the threshold, {name}": float(1 - draws[max(draws)].frozen.mean())}
    if max(draws).planted:
        relative_errors = {
            ensemble.share_of_threshold: quantile(
                replicates.distances / baseline_error, ERROR_QUANTILE_LEVEL, PLOT_BAND_ALPHA
            )
            for ensemble, replicates in draws.items()
        }
        measured_series = build_band_series(name, x_label, "error, over that with no clause", relative_errors)
        yield measured_series
        yield measured_series.guide(
            f"prediction, k = {max(draws).k}", [ensemble.predicted_error_ratio for ensemble in draws]
        )


_DEGREE_STUDY_SPIN_COUNT = 1000


def _draw_regular_model(degree: int, n: int, rng: np.random.Generator) -> Model:
    return Model(families.bounded_degree(n, degree, rng=rng) / degree, families.banded_cnf(n, 4, monotone=True))


def _build_hub_model(degree: int, n: int) -> Model:
    """Return a cycle with one hub of `degree` Δ, so that all couplings and most local fields are O(1/Δ)."""
    graph = families.ring(n).tolil()
    graph[0, 2:degree] = 1
    graph[2:degree, 0] = 1
    return Model(graph.tocsr() / degree, families.banded_cnf(n, 4, monotone=True))


def _plan_degree_simulations(build_model: Callable[..., Model], settings: Settings) -> dict[int, Simulation]:
    degrees = (2, 4, 8, 16, 32, 64)[: settings.select_by_profile(5, 6, 6)]
    # At quick, 400 replicates at each endpoint estimate the exponent within 0.21, and the margin to its bound is 0.5.
    endpoint_replicate_count, interior_replicate_count = settings.select_by_profile(
        (400, 100), (4000, 600), (20_000, 4000)
    )
    plan = {}
    for degree in degrees:
        source = PlantedSource(partial(build_model, degree), _DEGREE_STUDY_SPIN_COUNT)
        replicate_count = endpoint_replicate_count if degree in (degrees[0], degrees[-1]) else interior_replicate_count
        plan[degree] = build_beta_experiment(source, _BETA).to_simulation(replicate_count, cost=2 * degree)
    return plan


def _check_degree_exponent(
    expected_exponent: float, draws: Mapping[int, Replicates], alpha: float
) -> Iterator[Evidence]:
    max_exponent = expected_exponent + 0.5
    scaled_errors = {
        degree: math.sqrt(_DEGREE_STUDY_SPIN_COUNT) * replicates.distances for degree, replicates in draws.items()
    }
    yield at_most("exponent", estimate_exponent(scaled_errors, alpha), max_exponent)
    yield f"The exponent is that of the error from Δ = {min(draws)} to {max(draws)}."
    quantiles = {
        degree: quantile(errors, ERROR_QUANTILE_LEVEL, PLOT_BAND_ALPHA) for degree, errors in scaled_errors.items()
    }
    measured_series = build_band_series("measured", "Δ", _SCALED_ERROR_LABEL, quantiles, "xy")
    degree_ratios = np.array(measured_series.x) / min(draws)
    yield measured_series
    yield measured_series.guide(f"power {expected_exponent:g}", measured_series.y[0] * degree_ratios**expected_exponent)
    yield build_bound_series(
        measured_series, f"power {max_exponent:g}", measured_series.y[0] * degree_ratios**max_exponent, "below"
    )


_DEGREE_STUDY_HYPOTHESES = (
    "n = 1,000 and β = 0.5, with planted signs and fixed monotone 4-clauses. All but the least of the degrees are "
    "above the paper's n^(1/6)."
)

error_against_degree = claim(
    "truncated.error-against-degree",
    kind="measurement",
    title="What is the true power of Δ in the error?",
    statement="The theorem lets the error grow as Δ³, and the repaired proof as Δ². Is the measured power at most 1?",
    **build_citation("Open question (ii)"),
    hypotheses=f"Nearly regular graphs. {_DEGREE_STUDY_HYPOTHESES}",
    maths=r"|\hat\beta - \beta| \approx \Delta^a/\sqrt n",
    related=["truncated.mple-consistency"],
    simulate=partial(_plan_degree_simulations, _draw_regular_model),
)(partial(_check_degree_exponent, 0.5))
error_against_degree.add_variant(
    "[one hub]",
    title="And where only one spin has degree Δ?",
    statement="Here the fields are as small as Assumption 1 allows. Is the measured power at most 1.5?",
    hypotheses=f"A cycle with one hub of degree Δ. {_DEGREE_STUDY_HYPOTHESES}",
    function=partial(_check_degree_exponent, 1.0),
    simulate=partial(_plan_degree_simulations, _build_hub_model),
)


def _build_monotone_formula(n: int) -> Formula:
    return families.banded_cnf(n, 3, monotone=True)


def _draw_planted_glass_replicates(beta: float, n: int, rng: np.random.Generator, replicate_count: int) -> Replicates:
    """Draw and fit planted SK replicates under the monotone formula.

    Under planting, the spins have the distribution of the uncoupled model, and the local fields can be drawn without J.
    """
    uncoupled_model = Model(families.empty(n), _build_monotone_formula(n))
    law = solve_law(uncoupled_model.law(0.0, _H))
    chunks = []
    for sample_count in split_into_chunks(replicate_count, n):
        spins, fields = plant_sk_fields(n, beta, _H, sample_count, rng, spins=law.draw(sample_count, rng))
        flippable = can_flip(uncoupled_model, spins)
        fits = estimation.fit_fields(spins, fields, scored_mask=flippable)
        outcomes = {"beta": ParameterOutcomes(fits.beta - beta), "h": ParameterOutcomes(fits.h - _H)}
        chunks.append(Replicates(sample_count, outcomes, frozen=1 - flippable.mean(axis=1), methods=("planting",)))
    return Replicates.join(chunks)


def _plan_planted_glass_simulations(beta: float, settings: Settings) -> dict[int, Simulation]:
    def build_simulation(n: int, replicate_count: int) -> Simulation:
        return Simulation(
            partial(_draw_planted_glass_replicates, beta, n),
            replicate_count,
            compute_batch_size(n),
            join=Replicates.join,
        )

    return plan_rate_simulations(build_simulation, settings.select_by_profile(200, 400, 2000), settings)


@claim(
    "truncated.spin-glass",
    kind="measurement",
    title="Can (β, h) be estimated in a truncated spin glass?",
    statement="The joint MPLE of an SK model under a formula that binds. Is its error of order 1/√n? "
    + RATE_CRITERION_TEXT,
    **build_citation("Open question (iii)"),
    hypotheses="Exact samples of planted Gaussian SK at (β, h) = (1.5, 0.3), with a monotone clause on every three "
    "consecutive spins.",
    maths=r"\|(\hat\beta - \beta, \hat h - h)\|_2 = O_p(n^{-1/2})",
    related=["glass.mple-consistency"],
    simulate=partial(_plan_planted_glass_simulations, 1.5),
)
def check_spin_glass(draws: ReplicatesBySize, settings: Settings) -> Iterator[Evidence]:
    yield from check_consistency(draws, settings)
    yield count_frozen_samples(*draws.values())


def _draw_truncated_sk(n: int, rng: np.random.Generator) -> Model:
    return Model(families.sk(n, rng=rng), _build_monotone_formula(n))


check_spin_glass.add_variant(
    "[centred]",
    title="And with centred disorder, by tempering?",
    statement=f"The same with independent centred couplings. {TEMPERING_RATE_CRITERION}",
    hypotheses="Gaussian SK at (β, h) = (1.5, 0.3) under the same clauses, sampled by parallel tempering.",
    function=check_tempering_rate,
    simulate=lambda settings: plan_tempering_simulations(
        "truncated SK", _draw_truncated_sk, 1.5, _H, settings, max_n_by_profile=(256, 256, 512)
    ),
    profiles=["standard", "deep"],
)

"""Boundedness of ‖J‖: Theorem 1.5 and Section 4."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from mplecheck.checks import Evidence, Series, Settings, Witness, at_most
from mplecheck.claims.framework.criteria import compute_replicate_count, fit_exponent
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import (
    ASSUMPTION_1_3,
    CLIQUE_HYPOTHESES,
    GRAPH_FACTORIES,
    build_citation,
    build_clique_graph,
    build_normalized_model,
    build_two_spin_case,
    get_operator_norm,
    measure_over_disorder,
    plan_norm_simulations,
)
from mplecheck.model import Array, Model, families
from mplecheck.simulation import Simulation
from mplecheck.stats import quantile, subgaussian_mean

_INSTANCES_NOTE = "Tried on Gaussian SK and diluted SK with N = 100 and 200."
_SINGLE_EDGE_KEY = "one edge"


@claim(
    "glass.operator-norm-bounded",
    title="‖J‖ is bounded",
    **build_citation("Theorem 1.5"),
    hypotheses=f"{ASSUMPTION_1_3} {_INSTANCES_NOTE}",
    maths=r"P(\|J\| \ge C) \le K\exp(-d/\log N)",
    simulate=plan_norm_simulations,
)
def check_operator_norm_bounded(draws: Mapping[str, Array], alpha: float) -> Iterator[Evidence]:
    """‖J‖ is below a constant, here 2.5, at least nine times in ten."""
    for name, values in draws.items():
        yield at_most(f"0.9 quantile of ‖J‖, {name}", quantile(values, 0.9, alpha / len(draws)), 2.5)
        yield {f"median of ‖J‖, {name}": np.median(values)}


def _draw_ferromagnet_norms(rng: np.random.Generator, replicate_count: int) -> list[float]:
    return [
        build_normalized_model(families.erdos_renyi(64, 0.5, rng=rng)).operator_norm for _ in range(replicate_count)
    ]


# In these two controls every draw is far above the bound, so 40 replicates suffice.
check_operator_norm_bounded.add_variant(
    ".clique",
    kind="control",
    title="On a clique ‖J‖ grows",
    statement="The same criterion where d_max ≤ Cd fails.",
    hypotheses=f"{CLIQUE_HYPOTHESES} N = 256.",
    simulate={
        "clique": Simulation(partial(measure_over_disorder, partial(build_clique_graph, 256), get_operator_norm), 40)
    },
)
check_operator_norm_bounded.add_variant(
    ".uncentred",
    kind="control",
    title="Without centring ‖J‖ grows",
    statement="The same criterion where the disorder is not centred.",
    hypotheses="g = 1 on every edge of G(64, 1/2).",
    simulate={"ferromagnet": Simulation(_draw_ferromagnet_norms, 40)},
)


def _compute_degree_factor(degrees: Array) -> float:
    """Return the right side of Lemma 4.2, without its constant."""
    return (math.sqrt(degrees.max()) + math.sqrt(math.log(len(degrees)))) / math.sqrt(degrees.mean())


@claim(
    "glass.operator-norm-mean",
    title="The mean of ‖J‖",
    **build_citation("Lemma 4.2, for standard normal disorder"),
    hypotheses=f"Gaussian disorder. The paper leaves the constant open, and the 2 is empirical. {_INSTANCES_NOTE}",
    maths=r"E\|J\| \le 2\left(\sqrt{d_{\max}/d} + \sqrt{\log N/d}\right)",
    simulate=plan_norm_simulations,
)
def check_operator_norm_mean(draws: Mapping[str, Array], alpha: float) -> Iterator[Evidence]:
    """The mean of ‖J‖ is bounded through the largest and the mean degree."""
    for name, values in draws.items():
        degrees = Model(GRAPH_FACTORIES[name]()).degrees
        # ‖J‖ is √(2/d)-Lipschitz in the disorder.
        mean = subgaussian_mean(values, math.sqrt(2 / degrees.mean()), alpha / len(draws))
        yield at_most(f"E‖J‖, {name}", mean, 2 * _compute_degree_factor(degrees))


@claim(
    "glass.operator-norm-mean.as-printed",
    kind="erratum",
    grade="misprint",
    title="The constant depends on the scale of the disorder",
    **build_citation("Lemma 4.2, as printed"),
    hypotheses="Any centred subgaussian disorder, such as g = ±κ.",
    maths=r"E\|J\| \le C\left(\sqrt{d_{\max}/d} + \sqrt{\log N/d}\right)",
    repair="C is proportional to κ, where the lemma calls it universal.",
    effect="Theorem 1.5 lets its constants depend on κ, so it is not affected.",
)
def check_operator_norm_mean_as_printed() -> Iterator[Evidence]:
    """One constant C serves for every subgaussian disorder."""
    scales = [1.0, 10.0, 100.0]
    yield Witness(build_two_spin_case().model.to_data() | {"disorder": "g = ±κ", "κ": scales})
    # On one edge the sign of g does not change ‖J‖.
    models = [build_two_spin_case(coupling=scale).model for scale in scales]
    required_constants = [model.operator_norm / _compute_degree_factor(model.degrees) for model in models]
    yield Series(name="one edge", x_label="κ", y_label="C needed", x=scales, y=required_constants, log="xy")
    yield at_most("exponent of κ in the C needed", fit_exponent(scales, required_constants), 0)


_MAX_SCALED_DIFFERENCE = 4.0
_QUANTILE_LEVEL = 1 - 2 * math.exp(-(_MAX_SCALED_DIFFERENCE**2) / 8)


def _plan_concentration_simulations(settings: Settings) -> dict[str, Simulation]:
    """Add a single edge to the norm simulations. Its ‖J‖ is |g|, with far higher variance than a large matrix's."""
    pair_count = compute_replicate_count(
        _QUANTILE_LEVEL, true_probability=0.999, alpha=settings.alpha / (len(GRAPH_FACTORIES) + 1)
    )
    draw_single_edge_norms = partial(measure_over_disorder, partial(families.complete, 2), get_operator_norm)
    return plan_norm_simulations(settings) | {_SINGLE_EDGE_KEY: Simulation(draw_single_edge_norms, 10 * pair_count)}


@claim(
    "glass.operator-norm-concentration",
    title="‖J‖ concentrates",
    **build_citation("Lemma 4.3, with the constant for standard normal disorder"),
    hypotheses=f"Two independent draws J and J′ on one graph, and t = 4/√d. {_INSTANCES_NOTE} Also on one edge.",
    maths=r"P\left(\left|\|J\| - \|J'\|\right| \ge t\right) \le 2\exp(-dt^2/8)",
    why_weak="The bound holds for every Lipschitz function, and the largest eigenvalue varies less than most.",
    simulate=_plan_concentration_simulations,
)
def check_operator_norm_concentration(draws: Mapping[str, Array], alpha: float) -> Iterator[Evidence]:
    """‖J‖ varies between draws by no more than order 1/√d."""
    for name, values in draws.items():
        mean_degree = 1 if name == _SINGLE_EDGE_KEY else Model(GRAPH_FACTORIES[name]()).degrees.mean()
        first_norms, second_norms = values.reshape(-1, 2).T
        scaled_differences = np.abs(first_norms - second_norms) * math.sqrt(mean_degree)
        yield at_most(
            f"{_QUANTILE_LEVEL:.2f} quantile of √d·gap, {name}",
            quantile(scaled_differences, _QUANTILE_LEVEL, alpha / len(draws)),
            _MAX_SCALED_DIFFERENCE,
        )

"""Existence of the MPLE: Lemmas 2.3 to 2.7, and an exact criterion."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit, ndtr

from mplecheck import estimation, reference
from mplecheck.checks import Evidence, Witness, at_least, at_most, between, equal, premise
from mplecheck.claims.framework.cases import Case, build_parameter_generator
from mplecheck.claims.framework.criteria import check_bounded_away_from_zero
from mplecheck.claims.framework.declaration import claim
from mplecheck.claims.glass import (
    ANY_J_HYPOTHESES,
    BETA,
    NO_EFFECT_NOTE,
    H,
    build_any_j_cases,
    build_citation,
    build_two_spin_case,
)
from mplecheck.exact import gibbs
from mplecheck.model import Array, Model
from mplecheck.sampling import plant_sk_fields
from mplecheck.simulation import Columns, Simulation
from mplecheck.stats import bounded_mean, quantile

_ZERO_TOLERANCE = 1e-9


def _compute_cutoff(y: Array | float, delta: float) -> Array:
    """Return ρ(y), a twice differentiable function that increases from 0 at y = 0 to 1 at y = `delta`."""
    t = np.clip(np.divide(y, delta), 0, 1)
    return np.asarray(t**3 * (10 - 15 * t + 6 * t * t))


def _compute_delta(x: Array | int, z: Array, beta: float, h: float, delta: float, sign: int = 1) -> Array:
    """Return the paper's Δ(x, z), or Δ̄(x, z) for `sign` = −1."""
    plus_probability = expit(2 * (beta * z + h))
    conditional_mean = plus_probability * _compute_cutoff(sign * z, delta) - (1 - plus_probability) * _compute_cutoff(
        -sign * z, delta
    )
    return np.asarray(x * _compute_cutoff(sign * x * z, delta) - conditional_mean)


def _count_sign_patterns(spins: Array, fields: Array) -> Array:
    """Return the number of the four sign patterns of (spin, field) that occur in each row."""
    has_pattern = [
        ((spins == spin) & (sign * fields > _ZERO_TOLERANCE)).any(axis=-1) for spin in (1, -1) for sign in (1, -1)
    ]
    return np.asarray(np.count_nonzero(has_pattern, axis=0))


def _compute_fraction_in_range(values: Array, low: float, high: float) -> Array:
    return np.asarray(((low <= values) & (values <= high)).mean(axis=-1))


@claim(
    "glass.delta-signs",
    title="Δ has the sign of the spin",
    **build_citation("Lemma 2.3, repaired"),
    hypotheses="0 < δ < M, β > 0, and smooth cutoffs ρ and ρ̄.",
    maths=r"\Delta(1, z) \ge 0 \ge \Delta(-1, z),\quad \bar\Delta(1, z) \ge 0 \ge \bar\Delta(-1, z)",
    over=build_parameter_generator(beta=(0.02, 2.0), h=(-1.0, 1.0), delta=(0.05, 1.0), M=(1.05, 3.0)),
)
def check_delta_signs(parameters: dict[str, float]) -> Iterator[Evidence]:
    """Δ and Δ̄ have the sign of the spin, and on the two bands they are as far from zero as (15) to (18) say."""
    beta, h, delta, max_field = parameters["beta"], parameters["h"], parameters["delta"], parameters["M"]
    full_grid, band_grid = np.linspace(-4, 4, 81), np.linspace(delta, max_field, 9)
    for name, sign in (("Δ", 1), ("Δ̄", -1)):
        for x in (1, -1):
            yield at_least(f"x·{name}({x}, z)", x * _compute_delta(x, full_grid, beta, h, delta, sign), 0)
            # The printed bounds are the values at the endpoint of the band that maximizes the probability of x.
            endpoint = x * max(x * sign * band_grid)
            bound = expit(-2 * x * (beta * endpoint + h))
            yield at_least(
                f"x·{name}({x}, z) on its band", x * _compute_delta(x, sign * band_grid, beta, h, delta, sign), bound
            )


@claim(
    "glass.delta-signs.as-printed",
    kind="erratum",
    grade="misprint",
    title="An inequality points the wrong way",
    **build_citation("Lemma 2.3, (16), as printed"),
    maths=r"\Delta(-1, z) \ge 0",
    repair="The first half of (16) should read Δ(−1, z) ≤ 0, as the lemma's own proof and the second half say.",
    effect=NO_EFFECT_NOTE,
)
def check_delta_signs_as_printed() -> Iterator[Evidence]:
    """Δ(−1, z) is never negative."""
    yield Witness({"beta": 1, "h": 0, "delta": 0.5, "z": 1})
    yield at_least("Δ(−1, 1)", _compute_delta(-1, np.ones(1), 1.0, 0.0, 0.5), 0)


@claim(
    "glass.four-signs-from-balance",
    title="Balanced residuals give all four sign patterns",
    **build_citation("Lemma 2.4, repaired"),
    hypotheses="εN fields lie in [δ, M] and εN in [−M, −δ], and both means of ρ(±m_i)(σ_i − tanh θ_i) are smaller "
    "in size than ε(1 − tanh(βM + |h|)).",
    maths=r"\{(\sigma_i, \operatorname{sign} m_i)\} \supseteq \{-1, 1\}^2",
    over=build_any_j_cases(
        min_n=4, beta=(0.02, 0.5), h=(-0.3, 0.3), parameters={"delta": (0.05, 0.5), "M": (1.0, 3.0)}
    ),
)
def check_four_signs_from_balance(case: Case) -> Iterator[Evidence]:
    """If the residuals balance among the positive fields and among the negative ones, all four sign patterns occur."""
    delta, max_field = case["delta"], case["M"]
    signed_fields = [case.fields, -case.fields]
    residuals = case.states - np.tanh(case.theta)
    epsilon = np.min([_compute_fraction_in_range(fields, delta, max_field) for fields in signed_fields], axis=0)
    imbalance = np.max(
        [np.abs((_compute_cutoff(fields, delta) * residuals).mean(axis=1)) for fields in signed_fields], axis=0
    )
    meets_hypotheses = imbalance < epsilon * (1 - math.tanh(case.beta * max_field + abs(case.h))) - _ZERO_TOLERANCE
    if meets_hypotheses.any():
        yield equal("sign patterns", _count_sign_patterns(case.states, case.fields)[meets_hypotheses], 4)


@claim(
    "glass.four-signs-from-balance.as-printed",
    kind="erratum",
    grade="false as stated",
    title="Its conditions cannot see the sign of a field",
    **build_citation("Lemma 2.4, as printed"),
    hypotheses="(19): εN sites have σ_i·m_i in [δ, M] and εN in [−M, −δ]. (20), (21): the means of Δ and Δ̄ are small.",
    maths=r"\{(\sigma_i, \operatorname{sign} m_i)\} \supseteq \{-1, 1\}^2",
    repair="Δ weights a site by an even function of its field, so it cannot see the field's sign. Ask instead that εN "
    "fields lie in each of [δ, M] and [−M, −δ], and that both means of ρ(±m_i)(σ_i − tanh θ_i) be below "
    "ε(1 − tanh(βM + |h|)) in size. If all spins with positive fields agreed, the first mean would reach that value.",
    effect="The printed proof that the MPLE exists is invalid, but Theorem 1.1 stands: its curvature and score "
    "bounds already place a maximiser near the truth.",
)
def check_four_signs_from_balance_as_printed() -> Iterator[Evidence]:
    """Conditions (19) to (21) imply that all four sign patterns of (spin, field) occur."""
    model = Model.from_data({"n": 4, "edges": [[0, 1, 1.0], [2, 3, -1.0]], "clauses": []})
    spins = np.array([1, 1, -1, -1])
    beta, delta, max_field, epsilon = 1.0, 0.5, 2.0, 0.5
    fields = model.dense @ spins
    yield Witness(Case(model, beta, 0.0, spins, {"delta": delta, "M": max_field, "epsilon": epsilon}))
    band_fractions = [_compute_fraction_in_range(sign * spins * fields, delta, max_field) for sign in (1, -1)]
    yield premise(at_least("(19)", band_fractions, epsilon))
    # The second argument of Δ is printed as σ·m. If it is interpreted as m, the same spins refute the lemma at h = −1.
    for interpretation, z, h in (("σ·m", spins * fields, 0.0), ("m", fields, -1.0)):
        for name, sign, endpoint in (("(20)", 1, max_field), ("(21)", -1, -delta)):
            mean = abs(_compute_delta(spins, z, beta, h, delta, sign).mean())
            yield premise(
                at_most(f"{name} with {interpretation}", mean, epsilon / 2 * expit(-2 * (beta * endpoint + abs(h))))
            )
    yield at_least("sign patterns", _count_sign_patterns(spins, fields), 4)


@claim(
    "glass.energy-lower-tail",
    title="A low energy is exponentially unlikely",
    **build_citation("Lemma 2.5, in a finite form"),
    hypotheses=f"{ANY_J_HYPOTHESES} 0 < β′ < β, and gap = F_N(β′, h) − F_N(0, h).",
    maths=r"P\left(\frac1N\sum_i \tau_i m_i < \delta\right) "
    r"\le \exp\left(-N(\beta - \beta')\left(\frac{\text{gap}}{\beta'} - \frac\delta2\right)\right)",
    over=build_any_j_cases(parameters={"fraction": (0.1, 0.9)}),
)
def check_energy_lower_tail(case: Case) -> Iterator[Evidence]:
    """If the free energy is not flat, a low energy per spin is exponentially unlikely."""
    lower_beta = case["fraction"] * case.beta
    gap = gibbs(case.model, lower_beta, case.h).log_z / case.n - math.log(2 * math.cosh(case.h))
    energies = np.vecdot(case.states, case.fields) / case.n
    log_tails = np.log(case.mean(energies[:, None] <= energies))
    bounds = -case.n * (case.beta - lower_beta) * (gap / lower_beta - energies / 2)
    yield at_most("log tail", log_tails, bounds, tolerance=1e-9)


_FIELD_RANGE = 0.25, 3.0
_ALIGNMENT_SIGNS = {"aligned": 1, "frustrated": -1}


def _draw_band_fractions(rng: np.random.Generator, replicate_count: int) -> Columns:
    spins, fields = plant_sk_fields(1000, BETA, H, replicate_count, rng)
    return {
        name: _compute_fraction_in_range(sign * spins * fields, *_FIELD_RANGE)
        for name, sign in _ALIGNMENT_SIGNS.items()
    }


@claim(
    "glass.aligned-and-frustrated-sites",
    title="Many spins follow their field, and many oppose it",
    **build_citation("Lemma 2.6, with ‖J‖ bounded"),
    hypotheses="Planted SK with N = 1,000 at (β, h) = (0.5, 0.3), and the bands ±[0.25, 3].",
    maths=r"|I^\pm_{\delta, M}|/N \to P(\delta \le \pm(\beta + Z) \le M)",
    # The fractions have low variance, so 2,000 replicates estimate each mean within 0.01.
    simulate=Simulation(_draw_band_fractions, 2000),
)
def check_aligned_and_frustrated_sites(fractions: Columns, alpha: float) -> Iterator[Evidence]:
    """A fixed share of the sites agree with their field, and a fixed share oppose it: those of β + Z, within 0.02."""
    low, high = _FIELD_RANGE
    for name, sign in _ALIGNMENT_SIGNS.items():
        expected = ndtr(high - sign * BETA) - ndtr(low - sign * BETA)
        yield between(f"{name} share", bounded_mean(fractions[name], 0, 1, alpha / 3), expected - 0.02, expected + 0.02)
    min_fractions = np.minimum(fractions["aligned"], fractions["frustrated"])
    yield at_least("0.05 quantile of the smaller share", quantile(min_fractions, 0.05, alpha / 3), 0.15)


@claim(
    "glass.aligned-and-frustrated-sites.as-printed",
    kind="erratum",
    grade="needs a hypothesis",
    title="It needs ‖J‖ bounded",
    **build_citation("Lemma 2.6, as printed"),
    hypotheses="Condition (i) of Theorem 1.1 alone: the free energy is not flat.",
    maths=r"|I^+_{\delta, M}| \ge \varepsilon N,\quad |I^-_{\delta, M}| \ge \varepsilon N",
    repair="Add condition (ii), ‖J‖ = O(1), which the proof uses in (26) and (27). One edge of weight N keeps the "
    "free energy from being flat, and gives only two spins a field.",
    effect="The lemma is only used under all three conditions, so Theorem 1.1 is not affected.",
)
def check_aligned_and_frustrated_sites_as_printed() -> Iterator[Evidence]:
    """If the free energy is not flat, a fixed share of the sites agree with their field."""
    sizes, lower_beta = np.array([10, 100, 1000, 10_000]), 0.5
    yield Witness({"graph": "one edge of weight N, and N − 2 isolated vertices", "N": sizes, "beta": 1, "h": 0})
    edge_cases = [build_two_spin_case(lower_beta, coupling=n) for n in sizes]
    # The isolated vertices contribute a term to log Z that is independent of β.
    gaps = [(edge_case.law.log_z - 2 * math.log(2)) / n for edge_case, n in zip(edge_cases, sizes)]
    yield premise(at_least("gap at β′ = 0.5", gaps, 0.4))
    nonzero_field_counts = [np.count_nonzero(edge_case.fields, axis=1).max() for edge_case in edge_cases]
    yield from check_bounded_away_from_zero("the share of aligned sites", sizes, nonzero_field_counts / sizes)


@claim(
    "glass.large-field-count",
    title="Few fields are large",
    **build_citation("(26)"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"|\{i : |m_i| > M\}| \le N\|J\|^2/M^2",
    over=build_any_j_cases(parameters={"M": (0.1, 4.0)}),
)
def check_large_field_count(case: Case) -> Iterator[Evidence]:
    """In every configuration, few fields are large."""
    large_field_counts = np.count_nonzero(np.abs(case.fields) > case["M"], axis=1)
    yield at_most("large fields", large_field_counts, case.n * (case.model.operator_norm / case["M"]) ** 2)


@claim(
    "glass.large-field-mass",
    title="The large fields add up to little",
    **build_citation("(27)"),
    hypotheses=ANY_J_HYPOTHESES,
    maths=r"\sum_{i : |m_i| > M} |m_i| \le N\|J\|^2/M",
    over=build_any_j_cases(parameters={"M": (0.1, 4.0)}),
)
def check_large_field_mass(case: Case) -> Iterator[Evidence]:
    """In every configuration, the large fields add up to little."""
    magnitudes = np.abs(case.fields)
    large_field_sums = magnitudes.sum(axis=1, where=magnitudes > case["M"])
    yield at_most("their sum", large_field_sums, case.n * case.model.operator_norm**2 / case["M"])


@claim(
    "glass.existence-overlap",
    title="Four sign patterns give an estimate",
    **build_citation("Lemma 2.7"),
    hypotheses="(31): all four sign patterns of (spin, field) occur.",
    maths=r"(31) \Rightarrow \exists\,(\hat\beta, \hat h):\ S = Q = 0",
    over=build_any_j_cases(min_n=4),
)
def check_existence_overlap(case: Case) -> Iterator[Evidence]:
    """If all four sign patterns occur, the MPLE exists and solves both score equations."""
    overlapping_states = case.states[_count_sign_patterns(case.states, case.fields) == 4]
    if not len(overlapping_states):
        return
    fits = estimation.fit_each(case.model, overlapping_states)
    yield equal("exists", fits.exists, 1)
    if fits.exists[0]:
        yield equal("score", reference.score(case.family, overlapping_states[0], fits.values[0]), 0, tolerance=1e-7)


@claim(
    "glass.existence-criterion",
    title="Exactly when the estimate exists",
    **build_citation("Beyond Lemma 2.7 (model-derived)"),
    hypotheses="Any symmetric J. Tried on integer couplings, where fields often tie.",
    maths=r"\min_{\sigma_i = +} m_i < \max_{\sigma_i = -} m_i "
    r"\quad\text{and}\quad \min_{\sigma_i = -} m_i < \max_{\sigma_i = +} m_i",
    over=build_any_j_cases(weights="integer"),
    effort=0.6,
)
def check_existence_criterion(case: Case) -> Iterator[Evidence]:
    """A unique MPLE exists exactly when the fields of the two classes of spins overlap. A linear programme agrees."""
    fields = case.model.dense @ case.sample
    plus_fields, minus_fields = fields[case.sample > 0], fields[case.sample < 0]
    has_overlap = (
        len(plus_fields) > 0
        and len(minus_fields) > 0
        and plus_fields.min() < minus_fields.max()
        and minus_fields.min() < plus_fields.max()
    )
    yield equal("exists, by linear programming", reference.mple_exists(case.family, case.sample), has_overlap)
    yield equal("exists, as fitted", estimation.fit(case.model, case.sample).exists, has_overlap)

"""Estimators with one injected fault each, and the check and cause that must report it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

import mplecheck as mc

from support.estimators import (
    compute_flippable_mask,
    fit_beta,
    fit_mple,
    fit_regression,
    fit_truncated_mple,
    fit_with_covariates,
    fit_with_standard_errors,
    has_overlap,
)


def convert_mple(convert):
    """Return an estimator that gives ``convert(beta, h)`` of the MPLE."""
    return lambda J, spins: None if (estimate := fit_mple(J, spins)) is None else convert(*estimate)


def fit_with_overflow(J, spins):
    estimate = fit_mple(J, spins)
    with np.errstate(over="ignore"):
        return estimate if estimate is None or np.isfinite(np.cosh(estimate[0] * spins @ J)).all() else (np.nan, np.nan)


def fit_without_existence_check(J, spins):
    return fit_regression(spins, spins @ J, max_step_count=12, checks_existence=False)


def fit_ignoring_ties(J, spins):
    plus_fields, minus_fields = (spins @ J)[spins > 0], (spins @ J)[spins < 0]
    if (
        abs(spins.sum()) == spins.size
        or plus_fields.min() > minus_fields.max()
        or minus_fields.min() > plus_fields.max()
    ):
        return None
    return fit_without_existence_check(J, spins)


def fit_checking_existence_on_all_spins(J, spins, clauses):
    if not has_overlap(spins, spins @ J):
        return None
    mask = compute_flippable_mask(spins, clauses)
    return fit_regression(spins[mask], (spins @ J)[mask], max_step_count=12, checks_existence=False)


def fit_with_inverse_hessian_errors(J, spins):
    if (estimate := fit_mple(J, spins)) is None:
        return None
    design = np.column_stack([(spins @ J).ravel(), np.ones(spins.size)])
    errors = np.sqrt(np.diag(np.linalg.inv((design.T * (1 - np.tanh(design @ estimate) ** 2)) @ design)))
    return dict(zip(("beta", "h", "se_beta", "se_h"), [*estimate, *errors]))


def fit_with_scaled_errors(J, spins, factor):
    output = fit_with_standard_errors(J, spins, [])
    return output | {key: output[key] * factor for key in ("se_beta", "se_h")}


def fit_with_unpooled_errors(J, spins):
    return fit_with_scaled_errors(J, spins, len(spins) ** 0.5)


def fit_with_conditional_field_error(J, spins):
    """Return the standard error of h as if β were known."""
    output, local_fields = fit_with_standard_errors(J, spins, []), (spins @ J).ravel()
    weights = 1 - np.tanh(output["beta"] * local_fields + output["h"]) ** 2
    squared_correlation = (weights @ local_fields) ** 2 / (weights.sum() * (weights @ local_fields**2))
    return output | {"se_h": output["se_h"] * np.sqrt(1 - squared_correlation)}


def average_estimates(estimates):
    estimates = [estimate for estimate in estimates if estimate is not None]
    return np.mean(estimates, axis=0) if estimates else None


def fit_and_modify_spins(J, spins):
    estimate = fit_mple(J, spins)
    spins += 1
    return estimate


def fit_without_last_site(J, spins):
    return fit_regression(spins[:, :-1], (spins @ J)[:, :-1])


def fit_with_standardized_covariates(J, spins, covariates):
    return fit_with_covariates(J, spins, [], (covariates - covariates.mean(axis=0)) / covariates.std(axis=0))


def fit_with_clipped_probabilities(J, spins):
    """Drop the terms whose probability is below 10⁻⁷, because a clipped term has no gradient."""
    if (estimate := fit_mple(J, spins)) is None:
        return None
    local_fields = spins @ J
    mask = expit(2 * spins * (estimate[0] * local_fields + estimate[1])) > 1e-7
    return fit_regression(spins[mask], local_fields[mask])


def build_penalized_estimator(beta_ridge, h_ridge):
    return lambda J, spins: fit_regression(spins, spins @ J, ridge=(beta_ridge, h_ridge))


def build_stale_mask_estimator():
    """Return an estimator whose cache key for the flippable mask omits the clauses."""
    masks = {}

    def fit_with_cached_mask(J, spins, clauses):
        mask = masks.setdefault((spins.shape, spins.tobytes(), J.tobytes()), compute_flippable_mask(spins, clauses))
        return fit_regression(spins[mask], (spins @ J)[mask])

    return fit_with_cached_mask


class FaultyEstimator(NamedTuple):
    function: object
    check_name: str
    """The check that must refute it, without the prefix "estimator."."""
    cause_id: str | None
    constant: str
    """A fitted constant that the cause's message must contain."""
    predicate_id: str | None
    profile: str


FAULTS = {}


def add_fault(name, function, check_name, cause_id=None, constant="", predicate_id=None, profile="quick", **options):
    FAULTS[name] = FaultyEstimator(
        mc.declare(function, **options), check_name, cause_id, constant, predicate_id, profile
    )


for name, convert, cause_id in [
    ("log-odds", lambda beta, h: (2 * beta, 2 * h), "convention.energy-halved"),
    ("temperature", lambda beta, h: (1 / (beta or 1e-9), h), "beta.inverted"),
    ("h over beta", lambda beta, h: (beta, h / (beta or 1e-9)), "convention.field-inside-beta"),
    ("swapped", lambda beta, h: (h, beta), "output.swapped"),
]:
    add_fault(name, convert_mple(convert), "value.fixed", cause_id)
for name, function, cause_id in [
    ("edges twice", lambda J, spins: fit_mple(2 * J, spins), "convention.couplings-doubled"),
    ("sign of beta", lambda J, spins: fit_mple(-J, spins), "convention.couplings-negated"),
    ("sign of h", lambda J, spins: fit_mple(J, -spins), "convention.field-negated"),
    ("h left out", lambda J, spins: (fit_beta(J, spins), 0.0), "field.dropped"),
    (
        "h from the mean",
        lambda J, spins: (fit_beta(J, spins), np.arctanh(spins.mean() * (1 - 1e-12))),
        "field.from-mean-spin",
    ),
    ("0/1 neighbours", lambda J, spins: fit_regression(spins, (spins > 0) @ J), "local-field.binary-coding"),
    ("one triangle", lambda J, spins: fit_mple(np.triu(J), spins), "local-field.lower-triangle"),
    ("last site", fit_without_last_site, "data.last-site-dropped"),
    ("last sample", lambda J, spins: fit_mple(J, spins[: max(1, len(spins) - 1)]), "data.last-row-dropped"),
    ("one Newton step", lambda J, spins: fit_regression(spins, spins @ J, max_step_count=1), "optimizer.early-stop"),
    (
        "mean of fits",
        lambda J, spins: average_estimates(fit_mple(J, row[None]) for row in spins),
        "pooling.rows-averaged",
    ),
    (
        "node-wise",
        lambda J, spins: average_estimates(map(fit_regression, spins.T, (spins @ J).T, strict=True)),
        "pooling.sites-averaged",
    ),
]:
    add_fault(name, function, "value.fixed", cause_id)
for name, ridge, check_name, constant in [
    ("penalty", (1, 0), "value.scale", " 1·beta²/2"),
    ("penalty, pooled", (0.1, 0.1), "invariance.pooling", " 0.1·beta²/2 + 0.1·h²/2"),
    ("penalty, rescaled", (0.01, 0), "invariance.scaling", " 0.01·beta²/2"),
    ("penalty on h", (0, 1), "value.fixed", " 1·h²/2"),
]:
    add_fault(name, build_penalized_estimator(*ridge), check_name, "penalty.l2", constant)

add_fault("diagonal", fit_mple, "value.diagonal", "local-field.diagonal-included", ignores_diagonal=True)
add_fault("last site, reordered", fit_without_last_site, "invariance.relabelling", "data.last-site-dropped")
add_fault("offset in h", convert_mple(lambda beta, h: (beta, h + 0.05)), "invariance.gauge", "field.offset", "0.05")
add_fault("first rows", lambda J, spins: fit_mple(J, spins[:10]), "invariance.rows", "data.rows-truncated", " 10 ")
add_fault("overwrites", fit_and_modify_spins, "contract.inputs", "state.inputs-modified", "spins")
add_fault("stale mask", build_stale_mask_estimator(), "value.successive", "state.stale-result")
add_fault("clipped", lambda J, spins: np.clip(fit_beta(J, spins), -5, 5), "value.scale", "beta.clipped")
add_fault("overflow", fit_with_overflow, "value.scale", predicate_id="law.local-field>40")
add_fault("large J", lambda J, spins: round(fit_beta(J, spins), 7), "value.scale", "output.rounded", " 7 ")
add_fault("clipped chances", fit_with_clipped_probabilities, "value.misfit", profile="standard")
add_fault("negative h", convert_mple(lambda beta, h: (beta, max(h, 0))), "value.drawn", predicate_id="field.negative")
add_fault("zero is no estimate", convert_mple(lambda beta, h: (beta, h) if abs(beta) > 1e-12 else None), "value.drawn")
add_fault(
    "two Newton steps",
    lambda J, spins: fit_regression(spins, spins @ J, max_step_count=2),
    "value.drawn",
    "optimizer.early-stop",
    " 2 ",
)
add_fault(
    "memory order",
    lambda J, spins: fit_mple(J, spins.ravel(order="K").reshape(spins.shape)),
    "value.drawn",
    predicate_id="call.column-major",
    profile="standard",
)
add_fault(
    "above 100 spins",
    lambda J, spins: fit_regression(spins[:, :100], (spins @ J)[:, :100]),
    "value.large",
    "data.sites-truncated",
    " 100 ",
)
add_fault(
    "J in int8",
    lambda J, spins: fit_regression(spins, spins.astype(np.int8) @ J.astype(np.int8)),
    "value.large",
    graphs="unweighted",
)
add_fault(
    "10,000 observations",
    lambda J, spins: fit_regression(spins.ravel()[:10_000], (spins @ J).ravel()[:10_000]),
    "value.samples",
    "data.values-truncated",
    "10,000",
)
add_fault(
    "counts ignored", lambda J, spins: fit_mple(J, np.unique(spins, axis=0)), "value.samples", "data.duplicates-dropped"
)
add_fault(
    "transposes",
    lambda J, spins: fit_mple(J, spins.T if spins.shape[0] == len(J) else spins),
    "value.samples",
    predicate_id="call.square",
)
add_fault(
    "covariates ignored", lambda J, spins, covariates: fit_mple(J, spins), "value.covariates", "covariates.ignored"
)
add_fault("covariates standardised", fit_with_standardized_covariates, "value.covariates", "covariates.standardized")

for name, function, check_name in [
    ("separation", fit_without_existence_check, "existence.separation"),
    ("one sign", fit_without_existence_check, "existence.one-sign"),
    ("quasi-separation", fit_ignoring_ties, "existence.quasi-separation"),
    ("flat", fit_ignoring_ties, "existence.flat"),
    ("ties, drawn", fit_ignoring_ties, "existence.drawn"),
    ("existence from all spins", fit_checking_existence_on_all_spins, "truncation.existence"),
    (
        "useless covariates",
        lambda J, spins, covariates: fit_with_covariates(J, spins, [], covariates).fillna(0.0),
        "existence.covariates",
    ),
]:
    add_fault(name, function, check_name, "existence.finite-estimate")

add_fault("formula ignored", lambda J, spins, clauses: fit_mple(J, spins), "truncation.value", "formula.ignored")
add_fault(
    "formula ignored, all frozen",
    lambda J, spins, clauses: fit_mple(J, spins),
    "truncation.all-frozen",
    "formula.ignored",
)
add_fault(
    "last clause",
    lambda J, spins, clauses: fit_truncated_mple(J, spins, clauses[:-1]),
    "truncation.value",
    "formula.last-clause-dropped",
)

add_fault(
    "formula ignored, not the MPLE",
    lambda J, spins, clauses: fit_beta(J, spins),
    "consistency.fixed-formula",
    "formula.ignored",
    mple=False,
    sparse=True,
)
add_fault(
    "inconsistent",
    lambda J, spins: 1.6 * fit_beta(J, spins),
    "consistency.untruncated",
    "beta.scaled",
    "1.6",
    mple=False,
    sparse=True,
)
for name, convert, cause_id, constant in [
    ("sign", lambda beta, h: (-beta, h), "convention.couplings-negated", ""),
    ("doubled", lambda beta, h: (2 * beta, h), "convention.couplings-halved", ""),
    ("shifted", lambda beta, h: (beta + 0.3, h), "beta.offset", "0.3"),
]:
    add_fault(
        f"not the MPLE, {name}", convert_mple(convert), "consistency.truth", cause_id, constant, mple=False, max_n=6
    )

for name, function, check_name, cause_id, profile in [
    ("independent sites", fit_with_inverse_hessian_errors, "untruncated", "standard-error.inverse-hessian", "quick"),
    (
        "errors without the formula",
        lambda J, spins, clauses: fit_with_inverse_hessian_errors(J, spins),
        "fixed-formula",
        None,
        "quick",
    ),
    ("conditional error of h", fit_with_conditional_field_error, "weighted", None, "standard"),
    ("errors forget √N", fit_with_unpooled_errors, "size", "standard-error.not-pooled", "quick"),
    ("errors forget √N, coverage", fit_with_unpooled_errors, "pooled", "standard-error.not-pooled", "standard"),
]:
    add_fault(name, function, f"interval.{check_name}", cause_id, profile=profile, sparse=True)
add_fault(
    "errors too wide",
    lambda J, spins: fit_with_scaled_errors(J, spins, 3),
    "interval.untruncated",
    "standard-error.scaled",
    " 3 ",
    sparse=True,
)

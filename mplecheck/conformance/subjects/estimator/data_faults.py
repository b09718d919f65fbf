"""Fault models that return the exact MPLE of the wrong data. Only these can give an estimate where no MPLE exists."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mplecheck.conformance.failures.fault_models import FaultModel
from mplecheck.conformance.failures.input_faults import list_coupling_faults, list_formula_faults
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.estimator.oracle import Oracle
from mplecheck.conformance.subjects.estimator.regression import Regression
from mplecheck.model import Array

type _RegressionTransform = Callable[[Probe, Regression], Regression]
type _RegressionFault = tuple[str, str, _RegressionTransform]
"""The id, the message and the transform of a fault in the construction of the regression."""

_LIMITS = (10, 16, 32, 50, 64, 100, 128, 200, 256, 500, 1000, 1024, 2000, 2048, 5000, 10_000, 2**15, 50_000, 2**16)


def list_data_faults(oracle: Oracle) -> Iterator[FaultModel]:
    def predict_output(transform: _RegressionTransform, probe: Probe) -> Array:
        regression = transform(probe, Regression.from_probe(probe))
        return regression.compute_mple(oracle.fixed_h, oracle.declaration.canonical_bound)

    yield from list_coupling_faults()
    yield from list_formula_faults()
    for id, message, transform in (*_list_local_field_faults(), *_list_mask_faults(), *_list_covariate_faults()):
        yield FaultModel(id, message, predict_output=partial(predict_output, transform))


def get_site_indices(probe: Probe) -> Array:
    return np.arange(probe.n)


def get_row_indices(probe: Probe) -> Array:
    return np.arange(probe.row_count)[:, None]


def _get_flat_indices(probe: Probe) -> Array:
    return np.asarray(get_row_indices(probe) * probe.n + get_site_indices(probe))


def _list_local_field_faults() -> Iterator[_RegressionFault]:
    """Yield the faults that no symmetric J describes."""
    faults: list[tuple[str, str, Callable[[Probe, Regression], Array]]] = [
        (
            "upper-triangle",
            "only the upper triangle of J is used",
            lambda probe, data: data.spins @ np.triu(probe.model.dense).T,
        ),
        (
            "lower-triangle",
            "only the lower triangle of J is used",
            lambda probe, data: data.spins @ np.tril(probe.model.dense).T,
        ),
        (
            "degree-normalized",
            "each field is divided by its spin's degree",
            lambda probe, data: data.local_fields / probe.model.degrees.clip(1),
        ),
        (
            "binary-coding",
            "0/1 coding: the neighbours enter the field as 0 and 1",
            lambda probe, data: (data.spins > 0) @ probe.model.dense,
        ),
        (
            "diagonal-included",
            "the diagonal of J enters the field",
            lambda probe, data: data.local_fields + probe.diagonal * data.spins,
        ),
        ("truncated", "the fields are cut to whole numbers", lambda _, data: np.trunc(data.local_fields)),
    ]
    for id, message, compute_fields in faults:
        yield f"local-field.{id}", message, partial(_replace_attribute, "local_fields", compute_fields)


def _list_mask_faults() -> Iterator[_RegressionFault]:
    """Yield the faults that score the wrong spins."""
    yield (
        "flippability.first-row-only",
        "the first sample decides which spins can flip in all",
        partial(_replace_attribute, "scored_mask", lambda probe, data: data.scored_mask[[0] * probe.row_count]),
    )
    faults: list[tuple[str, str, Callable[[Probe, Regression], Array]]] = [
        (
            "flippability.clause-members-dropped",
            "every spin in a clause is treated as frozen",
            lambda probe, _: ~np.isin(get_site_indices(probe), probe.model.formula.spins),
        ),
        (
            "flippability.all-rows-required",
            "a spin that is frozen in one sample is left out of all",
            lambda _, data: np.asarray(data.scored_mask.all(axis=0)),
        ),
        ("data.last-site-dropped", "the last site is dropped", lambda probe, _: get_site_indices(probe) < probe.n - 1),
        ("data.first-site-dropped", "the first site is dropped", lambda probe, _: get_site_indices(probe) > 0),
        (
            "data.isolated-spins-dropped",
            "spins with no neighbour are dropped, though they affect h",
            lambda probe, _: probe.model.degrees > 0,
        ),
        (
            "data.zero-fields-dropped",
            "spins whose field is zero are dropped, though they affect h",
            lambda _, data: data.local_fields != 0,
        ),
        (
            "data.first-row-only",
            "only the first sample is used; declare one_sample=True",
            lambda probe, _: get_row_indices(probe) == 0,
        ),
        (
            "data.last-row-only",
            "only the last sample is used; declare one_sample=True",
            lambda probe, _: get_row_indices(probe) == probe.row_count - 1,
        ),
        (
            "data.last-row-dropped",
            "the last sample is dropped",
            lambda probe, _: get_row_indices(probe) < max(probe.row_count - 1, 1),
        ),
        (
            "data.first-row-dropped",
            "the first sample is dropped",
            lambda probe, _: get_row_indices(probe) >= min(probe.row_count - 1, 1),
        ),
        (
            "data.duplicates-dropped",
            "counts are ignored: a sample that is repeated counts once",
            lambda probe, data: np.isin(get_row_indices(probe), np.unique(data.spins, axis=0, return_index=True)[1]),
        ),
    ]
    truncations = [
        ("data.values-truncated", "spins of the data", _get_flat_indices),
        ("data.rows-truncated", "samples", get_row_indices),
        ("data.sites-truncated", "sites", get_site_indices),
    ]
    faults += [
        (id, f"only the first {limit:,} {noun} are used", partial(_compute_prefix_mask, limit, get_indices))
        for limit in _LIMITS
        for id, noun, get_indices in truncations
    ]
    for id, message, compute_mask in faults:
        yield id, message, partial(_apply_mask, compute_mask)


def _list_covariate_faults() -> Iterator[_RegressionFault]:
    faults: list[tuple[str, str, Callable[[Probe, Regression], Array]]] = [
        ("ignored", "the covariates are ignored", lambda _, data: data.covariates[:, :0]),
        (
            "centred",
            "the covariates are centred, and h is not moved back",
            lambda _, data: _centre_columns(data.covariates),
        ),
        (
            "standardized",
            "the covariates are standardised, and the estimates are not converted back",
            lambda _, data: _centre_columns(data.covariates) / data.covariates.std(axis=0),
        ),
    ]
    for id, message, compute_covariates in faults:
        yield f"covariates.{id}", message, partial(_replace_attribute, "covariates", compute_covariates)


def _replace_attribute(
    name: str, compute_value: Callable[[Probe, Regression], Array], probe: Probe, regression: Regression
) -> Regression:
    return regression.replace(**{name: compute_value(probe, regression)})


def _apply_mask(compute_mask: Callable[[Probe, Regression], Array], probe: Probe, regression: Regression) -> Regression:
    return regression.apply_mask(compute_mask(probe, regression))


def _compute_prefix_mask(limit: int, get_indices: Callable[[Probe], Array], probe: Probe, _: Regression) -> Array:
    return get_indices(probe) < limit


def _centre_columns(matrix: Array) -> Array:
    return np.asarray(matrix - matrix.mean(axis=0))

"""Covariates as named numeric columns. A categorical covariate has an indicator for each level except the first."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.labels import is_default_index, is_pandas, to_labels
from mplecheck.model.layout import SpinLayout, to_array, to_numeric_array
from mplecheck.model.values import Array

MAX_LEVEL_COUNT = 1000
"""Indicators are stored densely, so each level costs a column."""


def split_covariates(covariates: Any, layout: SpinLayout) -> list[tuple[str, Any]]:
    """Return a (name, values) pair for each covariate. Unnamed covariates are named x1, x2 and so on."""
    if is_pandas(covariates, "DataFrame"):
        if is_default_index(to_labels(covariates.columns)):
            return [(f"x{index + 1}", column) for index, column in covariates.items()]
        return [(str(name), column) for name, column in covariates.items()]
    if isinstance(covariates, Mapping):
        return [(str(name), column) for name, column in covariates.items()]
    if is_pandas(covariates, "Series"):
        return [("x1" if covariates.name is None else str(covariates.name), covariates)]
    values = to_array(covariates, "covariate")
    if values.dtype.names:
        return [(name, values[name]) for name in values.dtype.names]
    if values.ndim == 2 and not layout.is_raster(values.shape):
        return [(f"x{index + 1}", column) for index, column in enumerate(values.T)]
    if values.dtype.kind == "U" and values.size != len(layout.labels):
        raise InputError(
            f"covariates must be values, not names, but got {format_truncated_list(values.flat, 3)}; pass "
            "frame[names], or use mc.read_sample"
        )
    return [("x1", values)]


def update_layout(layout: SpinLayout, columns: list[tuple[str, Any]]) -> SpinLayout:
    """Return ``layout`` with the index or raster shape of ``columns``, so that spins are joined like the covariates."""
    for _, column in columns:
        if is_pandas(column, "Series") and not layout.is_labelled and layout.covariate_labels is None:
            labels = to_labels(column.index)
            layout = layout if is_default_index(labels) else replace(layout, covariate_labels=labels)
    shapes = [getattr(column, "shape", ()) for _, column in columns]
    if shapes and all(map(layout.is_raster, shapes)):
        layout = layout.with_raster(shapes[0])
    return replace(layout, has_only_couplings=layout.has_only_couplings and not columns)


def encode_covariate(name: str, covariate: Any, layout: SpinLayout) -> Iterator[tuple[str, Array]]:
    """Yield ``covariate`` in the model's node order: one column if it is numeric, otherwise its indicators."""
    value_name = f"value of the covariate {name!r}"
    if str(getattr(covariate, "dtype", "")) == "category" and not is_pandas(covariate, "Series"):
        covariate = pd.Series(covariate)
    values = layout.align_vector(covariate, value_name)
    if _is_categorical(values):
        yield from _generate_indicators(name, values)
        return
    numbers = to_numeric_array(values, value_name).astype(float)
    if np.isinf(numbers).any():
        node = layout.labels[int(np.isinf(numbers).argmax())]
        raise InputError(f"the covariate {name!r} is infinite at the node {node!r}; NaN marks an unobserved value")
    yield name, numbers


def _is_categorical(values: Any) -> bool:
    if str(values.dtype) == "category":
        return True
    return values.dtype.kind in "OUT" and any(isinstance(value, str) for value in values)


def _generate_indicators(name: str, values: Any) -> Iterator[tuple[str, Array]]:
    categorical = pd.Categorical(values).remove_unused_categories()
    levels = categorical.categories.tolist()
    is_observed = categorical.codes >= 0
    if str(values.dtype) != "category":
        _reject_numeric_strings(name, levels)
    if len(levels) < 2:
        raise InputError(
            f"the covariate {name!r} is constant ({format_truncated_list(levels)}), so its coefficient is collinear "
            "with h"
        )
    if len(levels) == is_observed.sum():
        raise InputError(
            f"the covariate {name!r} is text with a level for each row ({format_truncated_list(levels, 3)}), so it "
            "would predict every spin perfectly. If it contains node labels, make it the index or the id column"
        )
    if len(levels) > MAX_LEVEL_COUNT:
        raise InputError(
            f"the covariate {name!r} is text with {len(levels):,} levels; the limit is {MAX_LEVEL_COUNT:,}"
        )
    for code, level in enumerate(levels[1:], start=1):
        yield f"{name}[{level}]", np.where(is_observed, categorical.codes == code, np.nan)


def _reject_numeric_strings(name: str, levels: list[Hashable]) -> None:
    """Raise InputError if most ``levels`` parse as numbers: one typo would make a numeric column categorical."""
    is_number = pd.to_numeric(pd.Series(levels).astype(str).str.replace(",", "."), errors="coerce").notna()
    if 2 * is_number.sum() > len(levels):
        non_numeric_levels = [level for level, is_numeric in zip(levels, is_number) if not is_numeric]
        raise InputError(
            f"the covariate {name!r} contains numbers as text, such as "
            f"{format_truncated_list(non_numeric_levels or levels, 3)}. Convert it to a numeric type, or declare it "
            "categorical with .astype('category') or --categories"
        )

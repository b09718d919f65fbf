"""Conversion of DataFrames, Series, dicts and arrays to tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mplecheck.errors import InputError
from mplecheck.model.labels import is_default_index, to_labels
from mplecheck.model.layout import to_array
from mplecheck.readers.tables.table import EXACT_INTEGER_LIMIT, NUMERIC_CODE, TokenEncoder, TypedTable


def convert_frame_cells(frame: pd.DataFrame, encoder: TokenEncoder) -> TypedTable:
    """Return the cells of ``frame`` as a table, without its labels."""
    is_numeric = [_is_numpy_numeric(dtype) for dtype in frame.dtypes]
    if all(is_numeric):
        values = frame.to_numpy(dtype=float)
        if not values.size or max(values.max(), -values.min()) < EXACT_INTEGER_LIMIT:
            return TypedTable(values=values)
    values = np.empty(frame.shape, order="F")
    codes = np.full(frame.shape, NUMERIC_CODE, dtype=np.int32, order="F")
    for column_index, (_, column) in enumerate(frame.items()):
        has_long_ids = (
            is_numeric[column_index] and column.dtype.kind in "iu" and column.abs().max() >= EXACT_INTEGER_LIMIT
        )
        if is_numeric[column_index] and not has_long_ids:
            values[:, column_index] = column
        else:
            values[:, column_index], codes[:, column_index] = encoder.encode_cells(column.to_numpy(dtype=object))
    return TypedTable(values=values, codes=codes if encoder.codes else None, tokens=list(encoder.codes))


def _is_numpy_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def to_table(source: Any) -> TypedTable:
    """Convert a DataFrame, Series, dict or array to a table. A non-default index becomes the row names."""
    if isinstance(source, dict):
        if any(np.ndim(value) for value in source.values()):
            source = pd.DataFrame(source)
        else:
            source = pd.Series(list(source.values()), pd.Index(list(source), tupleize_cols=False))
    if isinstance(source, pd.Series):
        source = source.to_frame(name="value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return _convert_labelled_frame(source)
    return _convert_array(source)


def _convert_labelled_frame(frame: pd.DataFrame) -> TypedTable:
    if not frame.size:
        raise InputError(f"the DataFrame of shape {frame.shape} contains no data")
    names = [str(name) for name in frame.columns]
    categories = [
        (name, dtype.categories.tolist())
        for name, dtype in zip(names, frame.dtypes)
        if isinstance(dtype, pd.CategoricalDtype)
    ]
    has_index = not isinstance(frame.index, pd.RangeIndex) or not is_default_index(to_labels(frame.index))
    has_names = has_index or not is_default_index(to_labels(frame.columns))
    if has_index:
        index = frame.index.to_flat_index().to_series(index=frame.index)
        frame = pd.concat([index.reset_index(drop=True), frame.reset_index(drop=True)], axis=1)
        names = ["", *names]
    return replace(
        convert_frame_cells(frame, TokenEncoder()), names=names if has_names else None, categories=categories
    )


def _convert_array(source: Any) -> TypedTable:
    array = to_array(source, "value")
    if array.dtype.names:
        return _convert_labelled_frame(pd.DataFrame(array.ravel()))
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"expected a vector or a table, not an array of shape {array.shape}")
    cells = array.reshape(len(array), -1)
    if cells.dtype.kind in "biuf":
        # pandas cannot hash float16 or a non-native byte order.
        dtype = {"b": np.int8, "f": float}.get(cells.dtype.kind, cells.dtype.newbyteorder("="))
        return TypedTable(values=cells.astype(dtype, copy=False))
    encoder = TokenEncoder()
    values, codes = encoder.encode_cells(cells.astype(object))
    return TypedTable(values=values, codes=codes, tokens=list(encoder.codes))

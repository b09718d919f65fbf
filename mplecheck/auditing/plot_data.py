"""Plot data of bounded size: maps of the spins and residuals, a calibration curve, and a score profile."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from mplecheck.auditing.fit_tests.fitted_regression import FittedRegression
from mplecheck.auditing.formatting import format_symbol
from mplecheck.auditing.geometry import NodeCoordinates
from mplecheck.auditing.instance import Instance
from mplecheck.checks import Map, Series
from mplecheck.model import Array, Model

_MAX_AXIS_TILE_COUNT = 64
_MAX_NODE_COUNT = 1500
_MAX_EDGE_COUNT = 3000
_DECIMAL_COUNT = 3
_CALIBRATION_BIN_COUNT = 5
_Z_95 = 1.959964
_PROFILE_POINT_COUNT, _COARSE_PROFILE_POINT_COUNT = 25, 5
_MIN_COARSE_PROFILE_SPIN_COUNT = 100_000


def build_spin_map(instance: Instance) -> Map:
    assert instance.fit is not None
    observations = instance.fit.observations
    counts = np.ones(len(observations.spins)) if observations.counts is None else observations.counts
    totals = counts @ observations.spins.astype(float)
    observed_counts = counts @ (observations.spins != 0)
    if observations.size == 1:
        return _build_map(instance, "The spins", "", totals, observed_counts, "spins")
    return _build_map(
        instance,
        "The spins",
        f"Each is the mean of {observations.size:,} samples.",
        totals,
        observed_counts,
        "diverging",
    )


def build_residual_map(instance: Instance, regression: FittedRegression) -> Map:
    caption = (
        "Each spin less what the model expects of it, given its neighbours. "
        "If the model fits, they average to about zero over any large region."
    )
    totals = regression.counts @ regression.residuals
    return _build_map(instance, "The residuals", caption, totals, regression.multiplicities.sum(axis=0), "diverging")


def _build_map(
    instance: Instance,
    title: str,
    caption: str,
    totals: Array,
    observed_counts: Array,
    scale: Literal["spins", "diverging"],
) -> Map:
    """Return a map of the mean at each spin, or in each block of spins if n exceeds the plotting limit."""
    model, coordinates = instance.model, instance.coordinates
    x, y = _compute_plot_positions(coordinates).T
    is_tiled = coordinates.diagonal_couplings is not None
    edges = None
    if model.n > (_MAX_AXIS_TILE_COUNT**2 if is_tiled else _MAX_NODE_COUNT):
        x, y, block_indices = _assign_blocks(x, y)
        totals, observed_counts = np.bincount(block_indices, totals), np.bincount(block_indices, observed_counts)
        scale = "diverging"
        caption += f" Each tile is the mean of about {round(model.n / len(x)):,} spins."
    elif not is_tiled:
        edges = _list_plotted_edges(model)
        if model.network.edge_count > _MAX_EDGE_COUNT:
            caption += " There are too many edges to draw."
    if not coordinates.is_spatial:
        caption += " The places come from the graph, not from coordinates."
    means = np.round(totals / np.where(observed_counts > 0, observed_counts, np.nan), _DECIMAL_COUNT)
    return Map(title=title, caption=caption.strip(), scale=scale, x=x, y=y, values=means.tolist(), edges=edges)


def _compute_plot_positions(coordinates: NodeCoordinates) -> Array:
    n, axis_count = coordinates.positions.shape
    if axis_count >= 2:
        return coordinates.plane_positions
    if axis_count == 1:
        # Add a second axis, because spins with equal coordinates would overlap.
        return np.column_stack([coordinates.positions, np.round(np.linspace(-1, 1, n), _DECIMAL_COUNT)])
    angles = 2 * math.pi * np.arange(n) / n
    return np.round(np.column_stack([np.cos(angles), np.sin(angles)]), _DECIMAL_COUNT)


def _list_plotted_edges(model: Model) -> list[tuple[int, int]]:
    if model.network.edge_count > _MAX_EDGE_COUNT:
        return []
    sources, targets, _ = model.network.edges
    return list(zip(sources.tolist(), targets.tolist()))


def _assign_blocks(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Return the x and y centers of the nonempty blocks, and the block index of each spin."""
    (x_bin_indices, x_centers), (y_bin_indices, y_centers) = _bin_axis(x), _bin_axis(y)
    cell_indices = x_bin_indices * len(y_centers) + y_bin_indices
    columns, rows = np.divmod(np.flatnonzero(np.bincount(cell_indices)), len(y_centers))
    return x_centers[columns], y_centers[rows], _compact_indices(cell_indices)


def _compact_indices(group_indices: Array) -> Array:
    """Renumber `group_indices` consecutively from 0, omitting empty groups."""
    return np.asarray((np.cumsum(np.bincount(group_indices) > 0) - 1)[group_indices])


def _bin_axis(axis: Array) -> tuple[Array, Array]:
    """Return the bin index of each spin, and the bin centers. A bin contains an integer number of lattice lines."""
    line_count = len(np.unique(axis))
    spacing = np.ptp(axis) / (line_count - 1) if line_count > 1 else 1.0
    width = spacing * math.ceil(line_count / _MAX_AXIS_TILE_COUNT)
    start = axis.min() - spacing / 2
    bin_indices = ((axis - start) // width).astype(int)
    return bin_indices, start + width * (np.arange(bin_indices.max() + 1) + 0.5)


def generate_calibration_series(regression: FittedRegression) -> Iterator[Series]:
    """Yield the observed frequency of +1 in bins of the fitted probability."""
    scored = regression.scored
    probabilities = (1 + regression.means[scored]) / 2
    counts = regression.multiplicities[scored]
    # Quantile bins alone would merge the few high-probability spins when +1 is rare.
    levels = np.arange(_CALIBRATION_BIN_COUNT) / _CALIBRATION_BIN_COUNT
    bin_edges = np.union1d(np.quantile(probabilities, levels, method="higher"), levels)
    bin_indices = _compact_indices(np.searchsorted(bin_edges, probabilities, side="right"))
    bin_sizes = np.bincount(bin_indices, counts)
    expected = np.bincount(bin_indices, counts * probabilities) / bin_sizes
    observed = np.bincount(bin_indices, counts * (regression.spins[scored] > 0)) / bin_sizes
    # Wilson's interval. It treats the spins of a bin as independent, which is adequate for a plot.
    center = (observed * bin_sizes + _Z_95**2 / 2) / (bin_sizes + _Z_95**2)
    half_width = _Z_95 * np.sqrt(observed * (1 - observed) * bin_sizes + _Z_95**2 / 4) / (bin_sizes + _Z_95**2)
    series = Series(
        name="observed",
        x_label="fitted probability of +1",
        y_label="share of spins that are +1",
        x=expected.tolist(),
        y=observed.tolist(),
        low=np.minimum(center - half_width, observed).tolist(),
        high=np.maximum(center + half_width, observed).tolist(),
    )
    yield series
    yield series.guide("a perfect fit", expected)


def generate_profile_series(instance: Instance) -> Iterator[Series]:
    """Yield the score statistic against the primary parameter. The interval is where it is below `_Z_95`."""
    fit, name = instance.fit, instance.primary_parameter
    assert fit is not None
    if name not in instance.free_parameters:
        return
    low, high = instance.intervals[name]
    values = None
    if math.isfinite(high - low):
        point_count = (
            _PROFILE_POINT_COUNT if fit.scored.size < _MIN_COARSE_PROFILE_SPIN_COUNT else _COARSE_PROFILE_POINT_COUNT
        )
        margin = (high - low) / 4
        values = np.linspace(low - margin, high + margin, point_count)
    elif math.isnan(low) or not (math.isfinite(low) or math.isfinite(high)):
        return
    score_profile = fit.profile(name, values)
    is_finite = np.isfinite(score_profile.statistic)
    if is_finite.sum() > 1:
        series = Series(
            name="evidence against this value",
            x_label=format_symbol(name),
            y_label="size of the score statistic",
            x=score_profile.values[is_finite].tolist(),
            y=np.abs(score_profile.statistic[is_finite]).tolist(),
        )
        yield series
        yield series.guide("the 95% interval lies below this", _Z_95)

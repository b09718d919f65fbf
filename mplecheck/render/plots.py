"""Render series, bands and intervals. Series differ in marker and line style as well as in color."""

import math
from collections.abc import Sequence
from itertools import cycle
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mplecheck import estimation
from mplecheck.checks import Result, Series
from mplecheck.errors import escape_control_characters
from mplecheck.render.canvas import BLUE, GREEN, GREY, ORANGE, Canvas

_COLORS_AND_MARKERS = [(BLUE, "o"), (ORANGE, "s"), ("#000000", "^"), ("#56B4E9", "D"), ("#CC79A7", "v")]
_LINE_STYLES = ["--", ":", "-."]
_MAX_MARKER_COUNT = 25
_PLOT_HEIGHT_INCHES = 2.6
_LEGEND_ROW_INCHES = 0.17
# The width of a legend, and of each handle in it.
_LEGEND_CHARACTERS = 72
_LEGEND_HANDLE_CHARACTERS = 8
_Y_LABEL_CHARACTERS = 38
_X_LABEL_CHARACTERS = 56
# A logarithmic axis that spans less than this ratio gets ticks at 2 and 5 as well.
_MAX_NARROW_RANGE_RATIO = 50


def render_series(panel_series: Sequence[Series], format: str = "svg") -> bytes:
    """Render `panel_series` on shared axes, and shade the passing side of each bound."""
    styles = cycle(_COLORS_AND_MARKERS)
    line_styles = cycle(_LINE_STYLES)
    legend_labels = [series.name for series in panel_series] + (
        ["passes"] if any(series.passes for series in panel_series) else []
    )
    column_count = max(
        1, min(len(legend_labels), _LEGEND_CHARACTERS // (max(map(len, legend_labels)) + _LEGEND_HANDLE_CHARACTERS))
    )
    legend_height = _LEGEND_ROW_INCHES * math.ceil(len(legend_labels) / column_count) + 0.1
    canvas = Canvas(height=_PLOT_HEIGHT_INCHES + legend_height, format=format)
    with canvas.open_axes() as axes:
        for series in panel_series:
            if series.reference:
                axes.plot(
                    series.x,
                    series.y,
                    color=GREY,
                    linestyle=next(line_styles),
                    linewidth=1,
                    label=escape_control_characters(series.name),
                )
            else:
                _draw_measurement(axes, series, *next(styles))
        _set_axis_scale(axes, "x", panel_series)
        _set_axis_scale(axes, "y", panel_series)
        _shade_passing_side(axes, [series for series in panel_series if series.passes])
        _set_axis_labels(axes, panel_series[0], _PLOT_HEIGHT_INCHES / (_PLOT_HEIGHT_INCHES + legend_height))
        # Above the axes, where it cannot overlap a series.
        axes.figure.legend(loc="upper center", ncols=column_count, frameon=False, fontsize=8, columnspacing=1.2)
    return canvas.image


def _draw_measurement(axes: Axes, series: Series, color: str, marker: str) -> None:
    displayed_marker = marker if len(series.x) < _MAX_MARKER_COUNT else ""
    axes.plot(
        series.x,
        series.y,
        color=color,
        marker=displayed_marker,
        markersize=4,
        label=escape_control_characters(series.name),
    )
    if series.low and series.high:
        axes.fill_between(series.x, series.low, series.high, color=color, alpha=0.2, linewidth=0)


def _set_axis_labels(axes: Axes, series: Series, top_fraction: float) -> None:
    """Set the axis labels, and position the axes below `top_fraction` of the figure height."""
    x_label = fill(escape_control_characters(series.x_label), _X_LABEL_CHARACTERS)
    y_label = fill(escape_control_characters(series.y_label), _Y_LABEL_CHARACTERS)
    axes.set(xlabel=x_label, ylabel=y_label)
    left_margin = 0.21 if "\n" in y_label else 0.17
    bottom_margin = 0.22 if "\n" in x_label else 0.17
    axes.set_position(
        (left_margin, bottom_margin * top_fraction, 0.96 - left_margin, (0.98 - bottom_margin) * top_fraction)
    )
    # With automatic label placement, Matplotlib lays out every tick three times.
    axes.xaxis.set_label_coords(0.5, -0.11)
    axes.yaxis.set_label_coords(-0.14, 0.5)


def _shade_passing_side(axes: Axes, bounds: Sequence[Series]) -> None:
    """Shade the region that satisfies all `bounds`."""
    if not bounds:
        return
    y_min, y_max = axes.get_ylim()
    x = np.unique(np.concatenate([bound.x for bound in bounds]).astype(float))
    lower_limits = np.full(len(x), y_min)
    upper_limits = np.full(len(x), y_max)
    for bound in bounds:
        order = np.argsort(bound.x, kind="stable")
        bound_values = np.interp(x, np.take(bound.x, order), np.take(bound.y, order))
        if bound.passes == "above":
            lower_limits = np.fmax(lower_limits, bound_values)
        else:
            upper_limits = np.fmin(upper_limits, bound_values)
    axes.fill_between(
        x, lower_limits, np.fmax(lower_limits, upper_limits), color=GREEN, alpha=0.13, linewidth=0, label="passes"
    )
    axes.set_ylim(y_min, y_max)


def _set_axis_scale(axes: Axes, axis_name: str, panel_series: Sequence[Series]) -> None:
    axis = getattr(axes, f"{axis_name}axis")
    values = np.concatenate([getattr(series, axis_name) for series in panel_series]).astype(float)
    positive_values = values[np.isfinite(values) & (values > 0)]
    if axis_name in panel_series[0].log and len(positive_values):
        axes.set(**{f"{axis_name}scale": "log"})
        is_narrow = positive_values.max() < _MAX_NARROW_RANGE_RATIO * positive_values.min()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=7))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        # Minor ticks would take a third of the rendering time.
        axis.set_minor_locator(NullLocator())
    elif (values == values.round()).all():
        axis.set_major_locator(MaxNLocator(6, integer=True))
    else:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))


def get_bound(result: Result, name: str) -> float | None:
    """Return the nearest bound of the figure `name`, or None if it was compared with none."""
    return result.figures.get(f"{name}, bound")


def render_intervals(result: Result, names: Sequence[str]) -> bytes:
    """Render a row for each of `names`. If the statement holds, an arrow at the bound points to the passing side."""
    height = 0.75 + 0.45 * len(names)
    canvas = Canvas(height=height)
    with canvas.open_axes() as axes:
        for row_index, name in enumerate(names):
            estimate = result.figures.get(name, np.nan)
            bound = get_bound(result, name) or 0.0
            axes.plot(
                result.intervals[name],
                [row_index, row_index],
                color=BLUE,
                linewidth=3,
                alpha=0.5,
                solid_capstyle="butt",
            )
            axes.plot(estimate, row_index, "o", color=BLUE, markersize=4)
            axes.plot(bound, row_index, "|", color="black", markersize=10)
            if result.verdict == "holds":
                # These markers have their base at the point.
                axes.plot(bound, row_index, marker=9 if estimate > bound else 8, color=GREEN, markersize=7)
            axes.text(
                0, row_index - 0.25, escape_control_characters(name), fontsize=8, transform=axes.get_yaxis_transform()
            )
        axes.set(xlabel="estimate (dot), interval (bar) and bound (tick)", ylim=(len(names) - 0.6, -0.6), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.set_position((0.06, 0.55 / height, 0.88, 1 - 0.6 / height))
        axes.spines.left.set_visible(False)
    return canvas.image


def render_pseudolikelihood(fit: estimation.Fit, format: str) -> bytes:
    """Render the profile log-pseudolikelihood of the first free parameter. It can show why no MPLE exists."""
    profile = fit.profile(fit.free[0])
    canvas = Canvas(5.5, 3.6, format)
    with canvas.open_axes() as axes:
        axes.plot(profile.values, profile.log_pseudolikelihood, color=BLUE)
        if fit.exists:
            axes.axvline(
                fit.values[fit.names.index(profile.name)], color="black", linestyle="--", linewidth=1, label="MPLE"
            )
            endpoints = np.clip(fit.interval()[profile.name], profile.values[0], profile.values[-1])
            axes.axvspan(*endpoints, color=ORANGE, alpha=0.2, linewidth=0, label="95% interval")
            axes.legend(frameon=False, loc="lower center")
        axes.set(xlabel=escape_control_characters(profile.name), ylabel="profile log pseudolikelihood")
    return canvas.image

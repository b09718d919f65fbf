"""Render spins and residuals at their lattice or graph positions, and the graph of a small witness."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Patch

from mplecheck.checks import Map
from mplecheck.model import Array
from mplecheck.render.canvas import BLUE, FOREGROUND, ORANGE, WIDTH_INCHES, Canvas

_MAX_WITNESS_SPIN_COUNT = 16
_NEGATIVE_SPIN_COLOR = "#F0C060"
_UNOBSERVED_COLOR = "#8A8A8A"
_TICK_COUNT = 4
_LEGEND_HEIGHT_INCHES = 0.6
# A grid with more cells per value is sparse, and is drawn as a scatter plot.
_MAX_CELLS_PER_VALUE = 20


def render_map(map_record: Map) -> bytes:
    x, y, values = (np.asarray(column, float) for column in (map_record.x, map_record.y, map_record.values))
    color_scale = _build_color_scale(map_record, values)
    aspect_ratio = (np.ptp(y) or 1) / (np.ptp(x) or 1)
    height = WIDTH_INCHES * float(np.clip(aspect_ratio, 0.25, 0.8)) + _LEGEND_HEIGHT_INCHES
    canvas = Canvas(height=height)
    with canvas.open_axes() as axes:
        cell_count = len(np.unique(x)) * len(np.unique(y))
        if map_record.edges is None and cell_count <= _MAX_CELLS_PER_VALUE * len(values):
            _draw_tiles(axes, x, y, color_scale.to_rgba(values))
        else:
            _draw_points(axes, x, y, color_scale.to_rgba(values), map_record.edges or [])
        # The node positions of a graph are a layout, so the axes have no units.
        if map_record.edges is not None:
            axes.set_axis_off()
        axes.spines[:].set_visible(False)
        axes.set_position(
            (0.12, (_LEGEND_HEIGHT_INCHES + 0.2) / height, 0.85, 1 - (_LEGEND_HEIGHT_INCHES + 0.25) / height)
        )
        _draw_legend(axes, map_record, color_scale, height, has_missing=bool(np.isnan(values).any()))
    return canvas.image


def _build_color_scale(map_record: Map, values: Array) -> ScalarMappable:
    # The two colors also differ in lightness, so that they are distinguishable in grayscale.
    anchor_colors = [_NEGATIVE_SPIN_COLOR, BLUE] if map_record.scale == "spins" else ["#B35900", "white", BLUE]
    colormap = LinearSegmentedColormap.from_list("values", anchor_colors).with_extremes(bad=_UNOBSERVED_COLOR)
    max_magnitude = (
        1.0 if map_record.scale == "spins" else float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
    )
    return ScalarMappable(Normalize(-max_magnitude, max_magnitude), colormap)


def _draw_tiles(axes: Axes, x: Array, y: Array, colors: Array) -> None:
    x_values, columns = np.unique(x, return_inverse=True)
    y_values, rows = np.unique(y, return_inverse=True)
    image = np.zeros((len(y_values), len(x_values), 4))
    image[rows, columns] = colors
    is_elongated = max(image.shape[:2]) > 10 * min(image.shape[:2])
    axes.imshow(image, origin="lower", interpolation="none", aspect="auto" if is_elongated else "equal")
    for axis, axis_values in ((axes.xaxis, x_values), (axes.yaxis, y_values)):
        tick_indices = np.unique(np.linspace(0, len(axis_values) - 1, _TICK_COUNT).round().astype(int))
        axis.set_ticks(tick_indices, [f"{value:g}" for value in axis_values[tick_indices]])


def _draw_points(axes: Axes, x: Array, y: Array, colors: Array, edges: list[tuple[int, int]]) -> None:
    points = np.column_stack([x, y])
    segments = points[np.array(edges, int).reshape(-1, 2)]
    opacity = float(np.clip(200 / (len(segments) + 1), 0.04, 0.5))
    # Rasterize, because thousands of vector markers would dominate the size of the page.
    axes.add_collection(
        LineCollection(list(segments), colors=FOREGROUND, alpha=opacity, linewidths=0.5, rasterized=True)
    )
    marker_area = float(np.clip(8000 / len(x), 2, 60))
    axes.scatter(
        x, y, s=marker_area, c=colors, edgecolors=FOREGROUND, linewidths=marker_area / 150, zorder=2, rasterized=True
    )


def _draw_legend(axes: Axes, map_record: Map, color_scale: ScalarMappable, height: float, *, has_missing: bool) -> None:
    figure = axes.figure
    entries = {"+1": BLUE, "−1": _NEGATIVE_SPIN_COLOR} if map_record.scale == "spins" else {}
    if has_missing:
        entries["unobserved" if map_record.scale == "spins" else "not scored"] = _UNOBSERVED_COLOR
    if entries:
        patches = [Patch(facecolor=color, edgecolor=FOREGROUND, label=name) for name, color in entries.items()]
        figure.legend(handles=patches, loc="lower right", ncols=len(patches), frameon=False)
    if map_record.scale == "diverging":
        colorbar_axes = figure.add_axes((0.1 if has_missing else 0.25, 0.33 / height, 0.5, 0.12 / height))
        figure.colorbar(color_scale, cax=colorbar_axes, orientation="horizontal")


@dataclass(frozen=True)
class WitnessGraph:
    """The graph and the samples of a witness."""

    n: int
    edges: list[tuple[int, int, float]]
    samples: Array
    """(N, n) spins. A witness may have none."""

    @classmethod
    def from_witness(cls, witness: dict[str, Any]) -> Self | None:
        """Return None unless `witness` describes a small graph. A user's witness may hold arbitrary data."""
        try:
            n = witness["n"]
            if not isinstance(n, int) or not 0 < n <= _MAX_WITNESS_SPIN_COUNT:
                return None
            edges = [(range(n)[i], range(n)[j], float(weight)) for i, j, weight in witness["edges"]]
            return cls(n, edges, np.array(witness.get("spins") or [], int).reshape(-1, n))
        except KeyError, TypeError, ValueError, IndexError, OverflowError:
            return None


def render_witness_graph(graph: WitnessGraph, spins: Array | None) -> bytes:
    """Draw the spins on a circle, labeled by index from 0 and by sign. Negative couplings are dashed."""
    is_pair = graph.n == 2
    angle_offset = 0.5 if is_pair else 0.0
    angles = np.pi / 2 - 2 * np.pi * (np.arange(graph.n) + angle_offset) / graph.n
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    max_weight = max((abs(weight) for _, _, weight in graph.edges), default=0) or 1
    side_inches = 1.7 if graph.n <= 6 else 2.4
    canvas = Canvas(side_inches, 0.6 if is_pair else side_inches)
    with canvas.open_axes() as axes:
        for i, j, weight in graph.edges:
            color, line_style = (BLUE, "-") if weight > 0 else (ORANGE, "--")
            axes.plot(
                *points[[i, j]].T, color=color, linestyle=line_style, linewidth=0.6 + 1.8 * abs(weight) / max_weight
            )
        for i, (x, y) in enumerate(points):
            spin = 0 if spins is None else int(spins[i])
            fill_color, text_color = (FOREGROUND, "white") if spin > 0 else ("white", FOREGROUND)
            label = str(i) + {1: "+", -1: "−"}.get(spin, "")
            box_style = {"boxstyle": "circle", "facecolor": fill_color, "edgecolor": FOREGROUND}
            axes.text(x, y, label, ha="center", va="center", color=text_color, bbox=box_style)
        axes.set(xlim=(-1.35, 1.35), ylim=(-1.35, 1.35), position=(0, 0, 1, 1))
        axes.set_axis_off()
    return canvas.image

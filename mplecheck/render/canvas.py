"""Figure setup and colors. The colors are from the Okabe–Ito palette, and are never the only visual encoding."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from warnings import catch_warnings

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
GREY = "#666666"
FOREGROUND = "#222222"
WIDTH_INCHES = 4.2
"""At this width the labels are legible on a mobile screen."""

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "mplecheck",
    "text.parse_math": False,
    # No title is drawn, and a fixed position skips its automatic placement.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# Omit the date and the creator, so that two runs give identical bytes.
_REPRODUCIBLE_METADATA = {"Date": None, "Creator": None}


class Canvas:
    """One figure: draw inside ``with canvas.open_axes() as axes``, then read `image`."""

    def __init__(self, width: float = WIDTH_INCHES, height: float = 2.8, format: str = "svg") -> None:
        self._size = (width, height)
        self._format = format
        self.image = b""

    @contextmanager
    def open_axes(self) -> Iterator[Axes]:
        # "default" overrides the user's matplotlibrc.
        # Matplotlib warns about glyphs missing from its font, but the browser renders the text of an SVG.
        with style.context(["default", _STYLE]), catch_warnings(action="ignore"):
            figure = Figure(figsize=self._size)
            figure.subplots_adjust(left=0.17, right=0.96, bottom=0.17, top=0.95)
            yield figure.add_subplot()
            buffer = io.BytesIO()
            metadata = _REPRODUCIBLE_METADATA if self._format == "svg" else None
            figure.savefig(buffer, format=self._format, dpi=150, metadata=metadata)
            self.image = buffer.getvalue()

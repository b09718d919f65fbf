"""The captioned figures of a result. Matplotlib is imported only if there is a figure to render."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass

from mplecheck.checks import Result, Series
lazy from mplecheck.render import plots
lazy from mplecheck.render.maps import WitnessGraph, render_map, render_witness_graph

_MAX_DRAWN_SAMPLE_COUNT = 6


@dataclass(frozen=True)
class CaptionedFigure:
    images: list[bytes]
    """SVG documents, displayed side by side above one caption."""
    alt_text: str
    caption: str

    @property
    def data_urls(self) -> list[str]:
        return ["data:image/svg+xml;base64," + base64.b64encode(image).decode() for image in self.images]


def generate_map_figures(result: Result) -> Iterator[CaptionedFigure]:
    for map_record in result.maps:
        yield CaptionedFigure([render_map(map_record)], map_record.title, f"{map_record.title}. {map_record.caption}")


def generate_evidence_figures(result: Result) -> Iterator[CaptionedFigure]:
    """Yield a panel for each pair of axis labels or, if `result` has no series, its intervals and their bounds."""
    if not result.series and not result.intervals:
        return

    panels: dict[tuple[str, str], list[Series]] = {}
    for series in result.series:
        panels.setdefault((series.y_label, series.x_label), []).append(series)
    for (y_label, x_label), panel_series in panels.items():
        alt_text = f"Plot of {y_label} against {x_label}"
        yield CaptionedFigure(
            [plots.render_series(panel_series)],
            alt_text,
            " ".join([f"{alt_text}.", *_generate_caption_notes(panel_series)]),
        )

    bounded_names = [name for name in result.intervals if plots.get_bound(result, name) is not None]
    if bounded_names and not panels:
        alt_text = "Each interval against its nearest bound"
        arrow_note = " The arrow points to the side that passes." if result.verdict == "holds" else ""
        yield CaptionedFigure([plots.render_intervals(result, bounded_names)], alt_text, f"{alt_text}.{arrow_note}")


def _generate_caption_notes(panel_series: list[Series]) -> Iterator[str]:
    if any(series.low for series in panel_series):
        yield "Bands are pointwise 95% intervals."
    for series in panel_series:
        if series.passes:
            yield f"The shaded side, {series.passes} “{series.name}”, passes."


def generate_witness_figures(result: Result) -> Iterator[CaptionedFigure]:
    if not result.witness:
        return

    graph = WitnessGraph.from_witness(result.witness)
    if graph is None:
        return
    sample_count = len(graph.samples)
    images = [render_witness_graph(graph, spins) for spins in graph.samples[:_MAX_DRAWN_SAMPLE_COUNT]]
    caption = "The witness, with its spins numbered from 0. Dashed couplings are negative, and thick ones strong."
    if sample_count > _MAX_DRAWN_SAMPLE_COUNT:
        caption += f" These are the first {_MAX_DRAWN_SAMPLE_COUNT} of its {sample_count:,} samples."
    elif sample_count > 1:
        caption += f" Each of its {sample_count} samples is drawn."
    yield CaptionedFigure(images or [render_witness_graph(graph, None)], f"A graph of {graph.n} spins", caption)

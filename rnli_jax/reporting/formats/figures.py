"""Figures as SVG and PDF. Importing this module imports matplotlib.

Everything is placed by hand, in inches: a layout engine would draw each figure twice.
"""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter
from numpy.typing import NDArray

from rnli_jax.reporting.document import BarChart, Figure, HeatMap, HeatMaps, Point, XYChart
from rnli_jax.util.wording import printable

_INK, _GREY, _RULE = "#1c2430", "#5b6675", "#dfe3e8"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#4d5866", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^vP"
_STYLE = {
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "rnli",  # ids are otherwise random
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": _INK,
    "axes.edgecolor": _GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": _RULE,
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "legend.labelspacing": 0.4,
}
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

_MARGIN, _LINE, _SMALL_LINE = 0.12, 0.19, 0.125
_CHART_WIDTH, _PLOT_HEIGHT, _BAR, _BAR_LABELS = 5.4, 2.3, 0.1, 1.6
_CELL_WIDTH, _CELL_HEIGHT, _ROW_HEADS, _PANEL_GAP = 0.52, 0.28, 0.62, 0.3
_MOST_MARKED_POINTS = 24


def figure_files(figure: Figure, origin: str) -> dict[str, bytes]:
    """The contents of a file for each suffix. The same figure always gives the same bytes."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # An SVG leaves such a letter to the reader's fonts, and a PDF shows a box.
        warnings.filterwarnings("ignore", message="Glyph .* missing from|Matplotlib currently does not support")
        drawing = _draw_heat_maps(figure, origin) if isinstance(figure, HeatMaps) else _draw_chart(figure, origin)
        streams = {suffix: io.BytesIO() for suffix in _UNDATED}
        for suffix, stream in streams.items():
            drawing.savefig(stream, format=suffix, metadata=_UNDATED[suffix])
    return {suffix: stream.getvalue() for suffix, stream in streams.items()}


def _wrapped(text: str, inches: float, size: float) -> list[str]:
    return textwrap.wrap(printable(text), max(int(inches * 72 / (0.58 * size)), 8)) or [""]


class _Canvas:
    """A figure with a title above a body and small print below. Coordinates are inches from the body's top left."""

    def __init__(self, title: str, notes: Sequence[str], width: float, height: float) -> None:
        heading = _wrapped(title, width, 11)
        footer = [line for note in notes for line in _wrapped(note, width, 6.5)]
        self._top = _MARGIN + _LINE * len(heading) + 0.1
        self._width = width + 2 * _MARGIN
        self._height = self._top + height + _SMALL_LINE * len(footer) + 2 * _MARGIN
        self.figure = matplotlib.figure.Figure(figsize=(self._width, self._height))
        self.text(0, _MARGIN - self._top, "\n".join(heading), size=11, ha="left", va="top")
        self.text(0, height + _MARGIN, "\n".join(footer), size=6.5, color=_GREY, ha="left", va="top")

    def place(self, x: float, y: float) -> tuple[float, float]:
        return (_MARGIN + x) / self._width, 1 - (self._top + y) / self._height

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.figure.text(*self.place(x, y), text, **{"ha": "center", "va": "center", **style})

    def axes(self, left: float, right: float, height: float) -> Axes:
        x, y = self.place(left, height)
        return self.figure.add_axes((x, y, (right - left) / self._width, height / self._height))

    def boxes(self, corners: Sequence[tuple[float, float]], **style: Any) -> None:
        steps = ((0, 0), (_CELL_WIDTH, 0), (_CELL_WIDTH, _CELL_HEIGHT), (0, _CELL_HEIGHT))
        shapes = [[self.place(x + across, y + down) for across, down in steps] for x, y in corners]
        self.figure.add_artist(PolyCollection(shapes, transform=self.figure.transFigure, **style))


def _draw_heat_maps(figure: HeatMaps, origin: str) -> matplotlib.figure.Figure:
    panels = figure.panels
    width = _ROW_HEADS + _CELL_WIDTH * max(4, *(len(panel.columns) for panel in panels))
    titles = [_wrapped(panel.title, width, 9) for panel in panels]
    heads = _LINE * (max(map(len, titles)) + 2)
    height = heads + _CELL_HEIGHT * max(4, *(len(panel.rows) for panel in panels))
    # In a large figure, an even number keeps two methods side by side.
    across = len(panels) if len(panels) < 4 else 2 if len(panels) < 12 else 4
    down = math.ceil(len(panels) / across)
    size = (across * (width + _PANEL_GAP) - _PANEL_GAP, down * (height + _PANEL_GAP) - _PANEL_GAP)
    canvas = _Canvas(figure.title, [*figure.footnotes, origin], *size)
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        left, top = index % across * (width + _PANEL_GAP), index // across * (height + _PANEL_GAP)
        canvas.text(left, top, "\n".join(title), ha="left", va="top")
        _draw_panel(canvas, panel, left + _ROW_HEADS, top + heads)
    return canvas.figure


def _draw_panel(canvas: _Canvas, panel: HeatMap, left: float, top: float) -> None:
    xs = [left + _CELL_WIDTH * index for index in range(len(panel.columns))]
    ys = [top + _CELL_HEIGHT * index for index in range(len(panel.rows))]
    head = {"size": 7.5, "color": _GREY}
    canvas.text((left + xs[-1] + _CELL_WIDTH) / 2, top - 1.5 * _LINE, printable(panel.column_label), **head)
    canvas.text(
        left - _ROW_HEADS + 0.07, (top + ys[-1] + _CELL_HEIGHT) / 2, printable(panel.row_label), rotation=90, **head
    )
    for x, column in zip(xs, panel.columns, strict=True):
        canvas.text(x + _CELL_WIDTH / 2, top - _LINE / 2, printable(column), **head)
    for y, row in zip(ys, panel.rows, strict=True):
        canvas.text(left - 0.06, y + _CELL_HEIGHT / 2, printable(row), ha="right", **head)

    corners = [(x, y) for y in ys for x in xs]
    placed = dict(zip(corners, itertools.chain(*panel.cells), strict=True))
    canvas.boxes(corners, facecolors=[cell.colour for cell in placed.values()], edgecolors=_RULE, linewidths=0.5)
    canvas.boxes([corner for corner in corners if placed[corner].outlined], facecolors="none", edgecolors=_INK)
    for (x, y), cell in placed.items():
        lines = "\n".join(map(printable, cell.lines))
        canvas.text(x + _CELL_WIDTH / 2, y + _CELL_HEIGHT / 2, lines, size=7 if cell.brief else 8, linespacing=1)


def _draw_chart(chart: XYChart | BarChart, origin: str) -> matplotlib.figure.Figure:
    series = list(chart.series)
    if isinstance(chart, BarChart):
        left, height = _BAR_LABELS, max(_BAR * (len(series) + 1) * len(chart.categories), _PLOT_HEIGHT / 2)
    else:
        left, height = 0.6, _PLOT_HEIGHT * (1.4 if chart.scatter else 1)
        series += filter(None, [chart.reference])
    legend = {label: _wrapped(label, _CHART_WIDTH - 0.5, 9) for label, _ in series}
    canvas = _Canvas(chart.title, [origin], _CHART_WIDTH, height + 0.5 + _LINE * sum(map(len, legend.values())))
    axes = canvas.axes(left, _CHART_WIDTH - 0.1, height)
    handles = _plot_bars(chart, axes) if isinstance(chart, BarChart) else _plot_points(chart, axes)
    # Labels are given outright, since matplotlib would otherwise hide any that starts with an underscore.
    labels = ["\n".join(legend[label]) for label in handles]
    canvas.figure.legend(handles.values(), labels, loc="upper left", bbox_to_anchor=canvas.place(0, height + 0.5))
    return canvas.figure


def _coordinates(points: Sequence[Point]) -> NDArray[np.float64]:
    """The x, y, low and high of each point, as four rows. A point with no interval gets one of zero length."""
    return np.transpose([(x, y, *(interval or (y, y))) for x, y, interval in points]).reshape(4, -1)


def _plot_points(chart: XYChart, axes: Axes) -> dict[str, Any]:
    handles, labels = {}, list(dict.fromkeys(series.label for series in chart.series))
    for label, points in chart.series:
        index, (xs, ys, lows, highs) = labels.index(label), _coordinates(points)
        colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)]
        if chart.scatter:
            axes.vlines(xs, lows, highs, color=colour, alpha=0.35, linewidth=0.8)
            (handles[label],) = axes.plot(xs, ys, color=colour, marker=marker, markersize=6, linestyle="none", zorder=3)
        else:
            marker = marker if len(points) <= _MOST_MARKED_POINTS else ""
            (handles[label],) = axes.plot(xs, ys, color=colour, marker=marker, markersize=3.5, linewidth=1.3)
            if any(point.interval for point in points):
                axes.fill_between(xs, lows, highs, color=colour, alpha=0.12, linewidth=0)
    if (line := chart.reference) and line.points:
        xs, ys, _, _ = _coordinates(line.points)
        (handles[line.label],) = axes.plot(xs, ys, color=_GREY, marker=".", markersize=4, linestyle="--", linewidth=1)
    if chart.log_x:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel=printable(chart.x_label), ylabel=printable(chart.y_label))
    axes.grid(axis="both" if chart.scatter else "y")
    return handles


def _plot_bars(chart: BarChart, axes: Axes) -> dict[str, Any]:
    handles, slots = {}, len(chart.series) + 1
    for index, (label, points) in enumerate(chart.series):
        categories, values, lows, highs = _coordinates(points)
        places = categories + (index + 1) / slots - 0.5
        colour = _COLOURS[(index + chart.differences) % len(_COLOURS)]  # among differences, the first is the zero line
        handles[label] = axes.barh(places, values, 0.9 / slots, color=colour)
        axes.hlines(places, lows, highs, color=_INK, linewidth=0.8)
    names = ["\n".join(_wrapped(name, _BAR_LABELS - 0.1, 8)) for name in chart.categories]
    axes.set_yticks(range(len(names)), names, size=8)
    axes.set(xlabel=printable(chart.y_label), ylim=(len(names) - 0.5, -0.5))
    if chart.differences:
        axes.axvline(0, color=_COLOURS[0], linewidth=0.8)
    else:
        axes.set_xlim(0, 100)
    axes.grid(axis="x")
    return handles

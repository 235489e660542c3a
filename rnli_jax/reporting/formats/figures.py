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

from rnli_jax.reporting.document import BarChart, Figure, HeatMap, HeatMaps, LineChart, TradeOff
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
_CHART_WIDTH, _PLOT_HEIGHT, _BAR = 5.4, 2.3, 0.1
_CELL_WIDTH, _CELL_HEIGHT, _ROW_HEADS, _PANEL_GAP = 0.52, 0.28, 0.62, 0.3
_MOST_MARKED_POINTS = 24


def figure_files(figure: Figure, origin: str) -> dict[str, bytes]:
    """The contents of a file for each suffix. The same figure always gives the same bytes."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # An SVG leaves such a letter to the reader's fonts, and a PDF shows a box.
        warnings.filterwarnings("ignore", message="Glyph .* missing from|Matplotlib currently does not support")
        match figure:
            case HeatMaps():
                drawing = _draw_heat_maps(figure, origin)
            case LineChart():
                drawing = _draw_lines(figure, origin)
            case BarChart():
                drawing = _draw_bars(figure, origin)
            case TradeOff():
                drawing = _draw_trade_off(figure, origin)
        streams = {suffix: io.BytesIO() for suffix in _UNDATED}
        for suffix, stream in streams.items():
            drawing.savefig(stream, format=suffix, metadata=_UNDATED[suffix])
    return {suffix: stream.getvalue() for suffix, stream in streams.items()}


def _wrapped(text: str, inches: float, size: float) -> list[str]:
    return textwrap.wrap(printable(text), max(int(inches * 72 / (0.58 * size)), 8)) or [""]


class _Sheet:
    """A figure with a title above a body and small print below. Places are inches from the body's top left."""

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
    sheet = _Sheet(figure.title, [*figure.notes, origin], *size)
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        left, top = index % across * (width + _PANEL_GAP), index // across * (height + _PANEL_GAP)
        sheet.text(left, top, "\n".join(title), ha="left", va="top")
        _draw_panel(sheet, panel, left + _ROW_HEADS, top + heads)
    return sheet.figure


def _draw_panel(sheet: _Sheet, panel: HeatMap, left: float, top: float) -> None:
    xs = [left + _CELL_WIDTH * index for index in range(len(panel.columns))]
    ys = [top + _CELL_HEIGHT * index for index in range(len(panel.rows))]
    head = {"size": 7.5, "color": _GREY}
    sheet.text((left + xs[-1] + _CELL_WIDTH) / 2, top - 1.5 * _LINE, printable(panel.column_label), **head)
    sheet.text(
        left - _ROW_HEADS + 0.07, (top + ys[-1] + _CELL_HEIGHT) / 2, printable(panel.row_label), rotation=90, **head
    )
    for x, column in zip(xs, panel.columns, strict=True):
        sheet.text(x + _CELL_WIDTH / 2, top - _LINE / 2, printable(column), **head)
    for y, row in zip(ys, panel.rows, strict=True):
        sheet.text(left - 0.06, y + _CELL_HEIGHT / 2, printable(row), ha="right", **head)

    corners = [(x, y) for y in ys for x in xs]
    placed = dict(zip(corners, itertools.chain(*panel.cells), strict=True))
    sheet.boxes(corners, facecolors=[cell.colour for cell in placed.values()], edgecolors=_RULE, linewidths=0.5)
    sheet.boxes([corner for corner in corners if placed[corner].outlined], facecolors="none", edgecolors=_INK)
    for (x, y), cell in placed.items():
        lines = "\n".join(map(printable, cell.lines))
        sheet.text(x + _CELL_WIDTH / 2, y + _CELL_HEIGHT / 2, lines, size=7 if cell.gist else 8, linespacing=1)


def _chart(
    chart: LineChart | BarChart | TradeOff, origin: str, left: float, height: float, *also: str
) -> tuple[_Sheet, Axes, list[str]]:
    """A sheet with room for the legend, its axes, and the distinct labels in the order of their colours."""
    labels = list(dict.fromkeys(series.label for series in chart.series))
    legend = sum(len(_wrapped(label, _CHART_WIDTH - 0.5, 9)) for label in (*labels, *also))
    sheet = _Sheet(chart.title, [origin], _CHART_WIDTH, height + 0.5 + _LINE * legend)
    return sheet, sheet.axes(left, _CHART_WIDTH - 0.1, height), labels


def _add_legend(sheet: _Sheet, handles: dict[str, Any], top: float) -> None:
    # Labels are given outright, since matplotlib would otherwise hide any that starts with an underscore.
    labels = ["\n".join(_wrapped(label, _CHART_WIDTH - 0.5, 9)) for label in handles]
    sheet.figure.legend(handles.values(), labels, loc="upper left", bbox_to_anchor=sheet.place(0, top + 0.5))


def _draw_lines(chart: LineChart, origin: str) -> matplotlib.figure.Figure:
    sheet, axes, labels = _chart(chart, origin, 0.6, _PLOT_HEIGHT)
    handles = {}
    for label, points in chart.series:
        index = labels.index(label)
        colour = _COLOURS[index % len(_COLOURS)]
        marker = _MARKERS[index % len(_MARKERS)] if len(points) <= _MOST_MARKED_POINTS else ""
        xs, ys = [point.x for point in points], [point.y for point in points]
        (handles[label],) = axes.plot(xs, ys, color=colour, marker=marker, markersize=3.5, linewidth=1.3)
        if bands := [(point.x, *point.interval) for point in points if point.interval]:
            axes.fill_between(*np.transpose(bands), color=colour, alpha=0.12, linewidth=0)
    if chart.log_x:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel=printable(chart.x_label), ylabel=printable(chart.y_label))
    axes.grid(axis="y")
    _add_legend(sheet, handles, _PLOT_HEIGHT)
    return sheet.figure


def _draw_trade_off(chart: TradeOff, origin: str) -> matplotlib.figure.Figure:
    height, line = 1.4 * _PLOT_HEIGHT, chart.reference
    sheet, axes, _ = _chart(chart, origin, 0.6, height, line.label)
    handles = {}
    for index, (label, points) in enumerate(chart.series):
        colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)]
        xs, ys, intervals = zip(*points, strict=True)
        ends = [interval or (y, y) for y, interval in zip(ys, intervals, strict=True)]
        axes.vlines(xs, *np.transpose(ends), color=colour, alpha=0.35, linewidth=0.8)
        (handles[label],) = axes.plot(xs, ys, color=colour, marker=marker, markersize=6, linestyle="none", zorder=3)
    if line.points:
        xs, ys, _ = zip(*line.points, strict=True)
        (handles[line.label],) = axes.plot(xs, ys, color=_GREY, marker=".", markersize=4, linestyle="--", linewidth=1)
    axes.set(xlabel=printable(chart.x_label), ylabel=printable(chart.y_label))
    axes.grid()
    _add_legend(sheet, handles, height)
    return sheet.figure


def _draw_bars(chart: BarChart, origin: str) -> matplotlib.figure.Figure:
    slots, left = len(chart.series) + 1, 1.6
    height = max(_BAR * slots * len(chart.categories), _PLOT_HEIGHT / 2)
    sheet, axes, _ = _chart(chart, origin, left, height)
    handles = {}
    for index, (label, points) in enumerate(chart.series):
        places = [point.x + (index + 1) / slots - 0.5 for point in points]
        values = np.array([point.y for point in points])
        colour = _COLOURS[(index + chart.differences) % len(_COLOURS)]  # among differences, the first is the zero line
        handles[label] = axes.barh(places, values, 0.9 / slots, color=colour)
        ends = [point.interval or (point.y, point.y) for point in points]
        axes.hlines(places, *np.transpose(ends), color=_INK, linewidth=0.8)
    names = ["\n".join(_wrapped(name, left - 0.1, 8)) for name in chart.categories]
    axes.set_yticks(range(len(names)), names, size=8)
    axes.set(xlabel=printable(chart.y_label), ylim=(len(names) - 0.5, -0.5))
    if chart.differences:
        axes.axvline(0, color=_COLOURS[0], linewidth=0.8)
    else:
        axes.set_xlim(0, 100)
    axes.grid(axis="x")
    _add_legend(sheet, handles, height)
    return sheet.figure

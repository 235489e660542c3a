"""The parts of a report. Studies build them from plain text and numbers; only `formats` escapes and draws them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

_LONGEST_NAME = 44
_MOST_ROOMY_COLUMNS = 6
_POSITIVE, _NEGATIVE = (96, 165, 220), (240, 150, 90)

Fields = Mapping[str, float | str | None]


@dataclasses.dataclass(frozen=True)
class Cell:
    """One entry of a table or a heat map.

    Attributes:
        value: The number that `text` shows. A CSV file holds it in full.
        details: Lines of small print for the page, such as an interval.
        brief: A shorter form of the details, for a terminal or a paper.
        flags: Warnings about the figure.
        fields: The values behind the details, as extra columns of a CSV file.
        shade: From -1 to 1, the strength of the background.
        outlined: Whether to draw a box around it.
        footnotes: Explanations that its table or figure must carry.
        spread: Such as `± 0.20`. It goes beside the text, or under it in a crowded table.
    """

    text: str
    value: float | None = None
    details: Sequence[str] = ()
    brief: str = ""
    flags: Sequence[str] = ()
    fields: Fields = dataclasses.field(default_factory=dict)
    tone: Literal["", "gain", "loss", "muted"] = ""
    shade: float = 0.0
    outlined: bool = False
    footnotes: Sequence[str] = ()
    spread: str = ""
    bold: bool = False

    def annotated(self, detail: str, fields: Fields | None = None, *, brief: bool = False) -> "Cell":
        """Adds a line of small print and the CSV fields behind it. With `brief`, the short form gets it too."""
        short = f"{self.brief} {detail}".strip() if brief else self.brief
        merged = {**self.fields, **(fields or {})}
        return dataclasses.replace(self, details=[*self.details, detail], brief=short, fields=merged)

    @property
    def lines(self) -> list[str]:
        """The short form of the cell, line by line."""
        return [f"{self.text} {self.spread}" if self.spread else self.text, *filter(None, [self.brief]), *self.flags]

    @property
    def is_bold(self) -> bool:
        return self.bold or self.tone in ("gain", "loss")

    @property
    def colour(self) -> str:
        """Blue or orange, which colour-blind readers can tell apart, and light enough for dark text."""
        full = _POSITIVE if self.shade >= 0 else _NEGATIVE
        return "#" + "".join(f"{round(255 + (part - 255) * min(abs(self.shade), 1)):02x}" for part in full)


def _footnotes(notes: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[str]:
    return list(dict.fromkeys([*notes, *(note for row in rows for cell in row for note in cell.footnotes)]))


class Column(NamedTuple):
    """A column's title, and the heading of the group of columns that it belongs to."""

    title: str
    group: str = ""

    @property
    def full_title(self) -> str:
        return f"{self.group}: {self.title}" if self.group else self.title


Header = Sequence[Column | str]


def grouped(groups: Iterable[str], *titles: str) -> list[Column]:
    """The same columns under each group's heading."""
    return [Column(title, group) for group in groups for title in titles]


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of cells under a header. A string stands for a plain column or cell.

    Attributes:
        name: The stem of its files.
        printed: Whether it is one of the study's main tables, which go to the terminal.
        page: How the page shows it. With `files`, the page only links to the table's files.
    """

    name: str
    title: str
    header: Header
    rows: Sequence[Sequence[Cell | str]]
    notes: Sequence[str] = ()
    printed: bool = False
    page: Literal["open", "folded", "files"] = "open"

    @functools.cached_property
    def columns(self) -> list[Column]:
        return [Column(each) if isinstance(each, str) else each for each in self.header]

    @functools.cached_property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(each) if isinstance(each, str) else each for each in row] for row in self.rows]

    @property
    def footnotes(self) -> list[str]:
        return _footnotes(self.notes, self.cells)

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each upper heading and how many columns it spans, or nothing if there are none."""
        runs = [(group, len(list(run))) for group, run in itertools.groupby(each.group for each in self.columns)]
        return runs if any(group for group, _ in runs) else []

    @functools.cached_property
    def kinds(self) -> list[str]:
        """For each column: `number` is aligned right, `name` left, and `prose` is wrapped too."""

        def kind(cells: Sequence[Cell]) -> str:
            if any(cell.value is not None for cell in cells):
                return "number"
            return "prose" if any(len(cell.text) > _LONGEST_NAME for cell in cells) else "name"

        return [kind([row[index] for row in self.cells]) for index in range(len(self.columns))]

    @functools.cached_property
    def is_crowded(self) -> bool:
        """Whether it has so many columns of figures that each must be as narrow as it can be."""
        return self.kinds.count("number") > _MOST_ROOMY_COLUMNS


@dataclasses.dataclass(frozen=True)
class HeatMap:
    title: str
    row_label: str
    column_label: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[Cell]]

    def as_table(self, name: str, title: str, notes: Sequence[str] = ()) -> Table:
        header: Header = [self.row_label, *grouped([self.column_label], *self.columns)]
        rows = [[Cell(row), *cells] for row, cells in zip(self.rows, self.cells, strict=True)]
        return Table(name, title, header, rows, notes, printed=True, page="files")


@dataclasses.dataclass(frozen=True)
class HeatMaps:
    """A figure of heat maps side by side."""

    name: str
    title: str
    panels: Sequence[HeatMap]
    notes: Sequence[str] = ()

    @property
    def footnotes(self) -> list[str]:
        return _footnotes(self.notes, (row for panel in self.panels for row in panel.cells))


class Point(NamedTuple):
    x: float
    y: float
    interval: tuple[float, float] | None = None


class Series(NamedTuple):
    """Series with the same label share a colour and one entry in the legend."""

    label: str
    points: Sequence[Point]


@dataclasses.dataclass(frozen=True)
class XYChart:
    """A line chart, or with `scatter` a scatter plot. `reference` is drawn as a dashed grey line."""

    name: str
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_x: bool = False
    scatter: bool = False
    reference: Series | None = None


@dataclasses.dataclass(frozen=True)
class BarChart:
    """Grouped bars of percentages, or of `differences`. A point's `x` is an index into `categories`."""

    name: str
    title: str
    categories: Sequence[str]
    y_label: str
    series: Sequence[Series]
    differences: bool = False


@dataclasses.dataclass(frozen=True)
class Code:
    """A line to copy, such as a command."""

    text: str


Figure = HeatMaps | XYChart | BarChart
# A string is a paragraph.
Element = str | Code | Table | Figure


@dataclasses.dataclass(frozen=True)
class Section:
    """`parts` are sections within it, which the page folds away. If `folded`, it folds this one away too."""

    title: str
    elements: Sequence[Element]
    parts: Sequence["Section"] = ()
    folded: bool = False


def _elements(sections: Iterable[Section]) -> list[Element]:
    return [element for section in sections for element in (*section.elements, *_elements(section.parts))]


class Finding(NamedTuple):
    """A sentence of the summary, or a heading with a few sentences under it."""

    text: str
    details: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Report:
    """A whole report.

    Attributes:
        origin: One line on how the run's figures were made. It goes with every table and figure.
        notices: What a reader must know before trusting the figures, such as that the run is unfinished.
        opening: The first sentences, which answer the report's question. The `main` tables follow them.
    """

    title: str
    origin: str
    notices: Sequence[str]
    summary: Sequence[Finding]
    sections: Sequence[Section]
    opening: Sequence[str] = ()
    main: Sequence[Table] = ()

    @property
    def tables(self) -> list[Table]:
        return [*self.main, *(element for element in _elements(self.sections) if isinstance(element, Table))]

    @property
    def figures(self) -> list[Figure]:
        return [element for element in _elements(self.sections) if isinstance(element, Figure)]

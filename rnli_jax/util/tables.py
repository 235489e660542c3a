"""Tables and paragraphs as plain text that fits the terminal's window."""

import itertools
import shutil
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from rnli_jax.util.wording import printable

# For a pipe or a file, unless COLUMNS is set. No paragraph is wider, since long lines are hard to read.
_USUAL_WIDTH = 110
_NARROWEST_WINDOW = 30
# Words may be wrapped more tightly than figures with their intervals.
_NARROWEST_WORDS, _NARROWEST_FIGURES = 12, 24
_GAP = "  "

# A cell is one line or several.
Text = str | Sequence[str]
_Column = list[list[str]]


def window() -> int:
    return max(shutil.get_terminal_size((_USUAL_WIDTH, 0)).columns, _NARROWEST_WINDOW)


def width(text: str) -> int:
    """In terminal cells: a Chinese character takes two, and a combining mark none."""
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def _wrapped(text: str, limit: int, first: str = "", later: str = "") -> list[str]:
    if width(first + text) <= limit:
        return [first + text]
    has_wide = any(width(each) > 1 for each in text)  # textwrap counts characters
    return textwrap.wrap(
        text, limit // (1 + has_wide), initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    ) or [""]


def paragraph(text: str, first: str = "", later: str = "") -> str:
    """`first` indents the first line, and `later` the others."""
    return "\n".join(_wrapped(printable(text), min(window(), _USUAL_WIDTH), first, later))


def table(
    header: Sequence[Text], rows: Sequence[Sequence[Text]], keys: int = 1, *, left: bool = False, indent: int = 0
) -> str:
    """Long cells are wrapped. If that is not enough, the table is continued below, with its first `keys` columns again.

    Args:
        header: May be empty.
        left: Whether all columns are aligned left, and not only the first.
        indent: The room to leave for indenting it.
    """
    columns = [
        [list(map(printable, [cell] if isinstance(cell, str) else cell)) for cell in column]
        for column in zip(*filter(None, [header, *rows]), strict=True)
    ]
    least = [_least(column, _NARROWEST_WORDS if left else _NARROWEST_FIGURES) for column in columns]
    panels = _panels(columns, least, keys, window() - indent) if columns else []
    return "\n\n".join("\n".join(_lines(panel, left)) for panel in panels)


def _natural(column: _Column) -> int:
    return max((width(line) for cell in column for line in cell), default=0)


def _least(column: _Column, narrowest: int) -> int:
    """The width to which it can be wrapped without breaking a word, or becoming hard to read."""
    words = (width(word) for cell in column for line in cell for word in line.split())
    return min(_natural(column), max([narrowest, *words]))


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _fitted(columns: Sequence[_Column], least: Sequence[int], room: int) -> list[_Column]:
    """Narrows the widest columns first, but none below its `least`."""
    natural = list(map(_natural, columns))
    for cap in range(room, -1, -1):
        limits = [min(own, max(cap, floor)) for own, floor in zip(natural, least, strict=True)]
        if _total(limits) <= room:
            break
    return [
        [[part for line in cell for part in _wrapped(line, limit)] for cell in column]
        for column, limit in zip(columns, limits, strict=True)
    ]


def _panels(columns: Sequence[_Column], least: list[int], keys: int, room: int) -> Iterator[list[_Column]]:
    if _total(least) > room:
        while keys > 1 and _total(least[:keys]) > room * 2 // 3:
            keys -= 1
        least[0] = min(least[0], room // 2)
        least[keys:] = [min(each, room - _total([*least[:keys], 0])) for each in least[keys:]]
    shares: list[list[int]] = [[]]
    for index in range(keys, len(columns)):
        if _total([*least[:keys], *(least[each] for each in shares[-1]), least[index]]) > room:
            shares.append([])
        shares[-1].append(index)
    for share in shares:
        shown = [*range(min(keys, len(columns))), *share]
        yield _fitted([columns[each] for each in shown], [least[each] for each in shown], room)


def _lines(columns: Sequence[_Column], left: bool) -> Iterator[str]:
    widths = list(map(_natural, columns))
    for row in zip(*columns, strict=True):
        for texts in itertools.zip_longest(*row, fillvalue=""):
            gaps = (" " * (room - width(text)) for text, room in zip(texts, widths, strict=True))
            cells = (
                text + gap if left or not index else gap + text
                for index, (text, gap) in enumerate(zip(texts, gaps, strict=True))
            )
            yield _GAP.join(cells).rstrip()

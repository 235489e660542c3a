"""A table as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from rnli_jax.reporting.document import Cell, Table
from rnli_jax.util.wording import printable

# Inline markup, mathematics, and the part of a bare address that would make it a link.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~$#]|:(?=//)|(?<=www)\.", re.IGNORECASE)
# What would make a paragraph a list or a rule. The backslash goes where this ends.
_BLOCK_START = re.compile(r"^(\d+(?=[.)])|(?=[-+=]))")


def _escaped(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", printable(text))


def _paragraph(text: str) -> str:
    return _BLOCK_START.sub(r"\1\\", _escaped(text).strip())


def _cell(cell: Cell) -> str:
    text, *small_print = map(_escaped, cell.lines)
    text = f"**{text}**" if cell.is_bold else text
    return f"{text} ({'; '.join(small_print)})" if small_print else text


def _line(entries: Iterable[str]) -> str:
    return f"| {' | '.join(entries)} |"


def markdown_text(table: Table, origin: str) -> str:
    lines = [
        _line(_escaped(column.full_title) for column in table.columns),
        _line("---:" if kind == "number" else ":---" for kind in table.kinds),
        *(_line(map(_cell, row)) for row in table.cells),
    ]
    notes = map(_paragraph, [*table.footnotes, origin])
    return "\n\n".join([f"### {_escaped(table.title)}", "\n".join(lines), *notes]) + "\n"

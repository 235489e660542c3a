"""A table as LaTeX, which compiles by itself and can be `\\input` into a paper."""

import itertools
import re
import textwrap
import unicodedata
from collections.abc import Sequence

from rnli_jax.reporting.document import Cell, Table
from rnli_jax.util.wording import printable

_ESCAPES = str.maketrans(
    {
        **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
        # After a line's `\\`, these would be read as its options.
        **{symbol: f"{{{symbol}}}" for symbol in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
    }
)
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")
# What pdfLaTeX sets in any font encoding, besides ASCII: these, and letters with one of these accents.
_PLAIN, _ACCENTS = (
    "±†‡ßæœøłÆŒØŁ\u2013\u2014\u2018\u2019\u201c\u201d",
    "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327",
)
_LAST_LATIN = "\u017e"
# A float cannot break across pages, so a table of more lines than this is a longtable.
_MOST_LINES_IN_A_FLOAT = 56
# In characters. TeX does not break a table's cells, nor a word such as a path.
_LONGEST_LINE, _LONGEST_CROWDED_LINE, _LONGEST_WORD = 44, 24, 24
# Only a document class defines \thetable.
_OPENING = r"""% Needs \usepackage{booktabs,graphicx,longtable}. Compile it as it is, or \input it.
\ifdefined\thetable\def\rnliend{}\else
\documentclass{article}\usepackage{booktabs,graphicx,longtable}\def\rnliend{\end{document}}\begin{document}
\fi"""
# Shrinks a box to the page, and never enlarges it.
_FITTED = (
    r"\resizebox*{!}{\ifdim\totalheight>0.7\textheight 0.7\textheight\else\totalheight\fi}{%",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
)


def _is_plain(character: str) -> bool:
    parts = unicodedata.normalize("NFD", character)
    accented = character <= _LAST_LATIN and parts[0].isascii() and set(parts[1:]) <= set(_ACCENTS)
    return accented or character in _PLAIN


def _escaped(text: str) -> str:
    """XeLaTeX and LuaLaTeX get every letter. pdfLaTeX would stop at those that it lacks, so it gets question marks."""
    parts = []
    for is_plain, characters in itertools.groupby(printable(text), _is_plain):
        run = "".join(characters)
        parts.append(
            run.translate(_ESCAPES) if is_plain else rf"\ifdefined\Umathchar {run}\else{'?' * len(run)}\fi{{}}"
        )
    return re.sub("-(?=-)", "-{}", "".join(parts))


def _paragraph(text: str) -> str:
    def breakable(word: str) -> str:
        step = _LONGEST_WORD if word.isascii() else _LONGEST_WORD // 2
        return r"\allowbreak{}".join(_escaped(word[start : start + step]) for start in range(0, len(word), step))

    return " ".join(map(breakable, printable(text).split(" ")))


def _broken(text: str, longest: int) -> list[str]:
    """Lines end at spaces. A name too long for a line, such as `mine#test#hard_overlap`, breaks at its marks."""
    lines: list[str] = []
    for word in printable(text).split():
        for place, part in enumerate(re.split(r"(?=[#_:+/])", word) if len(word) > longest else [word]):
            if lines and len(longer := lines[-1] + " " * (place == 0) + part) <= longest:
                lines[-1] = longer
            else:
                lines += textwrap.wrap(part, longest, break_on_hyphens=False)
    return list(map(_escaped, lines or [""]))


def _stacked(lines: Sequence[str], alignment: str, anchor: str = "t") -> str:
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _alignment(kind: str) -> str:
    return "r" if kind == "number" else "l"


def _cell(cell: Cell, kind: str, crowded: bool) -> str:
    def signed(line: str) -> str:
        return _MINUS.sub("$-$", line) if kind == "number" else line

    longest = _LONGEST_CROWDED_LINE if crowded or kind == "prose" else _LONGEST_LINE
    lines = [rf"\textbf{{{line}}}" if cell.is_bold else line for line in map(signed, _broken(cell.text, longest))]
    small_print = [*filter(None, [cell.spread]), *cell.lines[1:]]
    small = [rf"{{\scriptsize {signed(line)}}}" for text in small_print for line in _broken(text, longest)]
    if cell.spread and not crowded:
        lines[-1] += rf"\,{small.pop(0)}"
    return _stacked([*lines, *small], _alignment(kind))


def _row(table: Table, row: Sequence[Cell]) -> str:
    """A muted row, such as the majority rate, is set apart by a rule."""
    entries = " & ".join(_cell(cell, kind, table.is_crowded) for cell, kind in zip(row, table.kinds, strict=True))
    return r"\midrule " * (row[0].tone == "muted") + entries + r" \\" + r" \addlinespace[3pt]" * table.is_crowded


def _header(table: Table, crowded: bool) -> list[str]:
    def heading(title: str, kind: str) -> str:
        if crowded and kind == "number":
            return rf"\rotatebox{{90}}{{{_stacked(_broken(title, _LONGEST_CROWDED_LINE), 'l', 'c')}}}"
        longest = _LONGEST_CROWDED_LINE if crowded or kind == "number" else _LONGEST_LINE
        return _stacked(_broken(title, longest), _alignment(kind), "b")

    lines = [r"\toprule"]
    if groups := table.groups:
        ends = itertools.accumulate(width for _, width in groups)
        rules = [rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for (name, n), end in zip(groups, ends, strict=True) if name]
        spans = (
            rf"\multicolumn{{{n}}}{{c}}{{{_stacked(_broken(name, _LONGEST_LINE), 'c', 'b')}}}" for name, n in groups
        )
        lines += [" & ".join(spans) + r" \\", " ".join(rules)]
    titles = (column.title for column in table.columns)
    return [*lines, " & ".join(map(heading, titles, table.kinds)) + r" \\", r"\midrule"]


def latex_text(table: Table, origin: str) -> str:
    alignments, crowded = "".join(map(_alignment, table.kinds)), table.is_crowded
    header = _header(table, crowded)
    body = [_row(table, row) for row in table.cells]
    caption = rf"\caption{{{_paragraph(table.title)}}}\label{{tab:{table.name}}}"
    notes = rf"{{\scriptsize\raggedright {_paragraph(' '.join([*table.footnotes, origin]))}\par}}"
    if sum(max(len(cell.lines) for cell in row) for row in table.cells) > _MOST_LINES_IN_A_FLOAT:
        lines = [
            r"{\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{longtable}}{{{alignments}}}",
            *[caption + r" \\", *header, r"\endfirsthead", *header, r"\endhead", *body, r"\bottomrule"],
            r"\end{longtable}}",
            notes,
        ]
    else:
        lines = [
            r"\begin{table*}",
            r"\centering\small\sloppy" + r"\setlength{\tabcolsep}{3pt}" * crowded,
            caption + r"\smallskip",
            *_FITTED,
            rf"\begin{{tabular}}{{{alignments}}}",
            *[*header, *body, r"\bottomrule"],
            r"\end{tabular}}}\par\smallskip",
            notes,
            r"\end{table*}",
        ]
    opening = _OPENING if r"\endhead" in lines else _OPENING.replace(",longtable", "")
    return "\n".join([opening, *lines, r"\rnliend"]) + "\n"

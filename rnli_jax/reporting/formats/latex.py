"""A table as LaTeX, to be `\\input` into a paper."""

import itertools
import re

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
# A float cannot break across pages, so a table of more lines than this is a longtable.
_MOST_LINES_IN_A_FLOAT = 56
_ALIGNMENTS = {"number": "r", "name": "l", "prose": r"p{0.3\linewidth}"}


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_ESCAPES))


def _cell(cell: Cell, kind: str) -> str:
    text, *small_print = (_MINUS.sub("$-$", line) if kind == "number" else line for line in map(_escaped, cell.lines))
    lines = [rf"\textbf{{{text}}}" if cell.tone in ("gain", "loss") else text]
    lines += [rf"{{\scriptsize {line}}}" for line in small_print]
    if kind == "prose" or not small_print:
        return " ".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{_ALIGNMENTS[kind]}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _header(table: Table) -> list[str]:
    lines = [r"\toprule"]
    if groups := table.groups:
        ends = itertools.accumulate(width for _, width in groups)
        rules = [rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for (name, n), end in zip(groups, ends, strict=True) if name]
        spans = (rf"\multicolumn{{{width}}}{{c}}{{{_escaped(name)}}}" for name, width in groups)
        lines += [" & ".join(spans) + r" \\", " ".join(rules)]
    return [*lines, " & ".join(_escaped(column.title) for column in table.columns) + r" \\", r"\midrule"]


def latex_text(table: Table, origin: str) -> str:
    alignments = "".join(_ALIGNMENTS[kind] for kind in table.kinds)
    body = [" & ".join(map(_cell, row, table.kinds)) + r" \\" for row in table.cells]
    caption = rf"\caption{{{_escaped(table.title)}}}\label{{tab:{table.name}}}"
    notes = rf"{{\scriptsize\raggedright {_escaped(' '.join([*table.footnotes, origin]))}\par}}"
    if sum(max(len(cell.lines) for cell in row) for row in table.cells) > _MOST_LINES_IN_A_FLOAT:
        lines = [
            r"% Needs \usepackage{booktabs,longtable}.",
            r"{\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{longtable}}{{{alignments}}}",
            *[caption + r" \\", *_header(table), r"\endfirsthead", *_header(table), r"\endhead", *body, r"\bottomrule"],
            r"\end{longtable}}",
            notes,
        ]
    else:
        lines = [
            r"% Needs \usepackage{adjustbox,booktabs}.",
            r"\begin{table*}",
            r"\centering",
            caption,
            r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.75\textheight}",
            rf"\begin{{tabular}}{{{alignments}}}",
            *[*_header(table), *body, r"\bottomrule"],
            r"\end{tabular}",
            r"\end{adjustbox}\par\smallskip",
            notes,
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"

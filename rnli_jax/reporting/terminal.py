"""Results as plain text."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from rnli_jax.reporting.document import Cell, Finding, Report, Table
from rnli_jax.reporting.titles import SPEC_KEYS, titles
from rnli_jax.util.tables import paragraph, table
from rnli_jax.util.wording import as_list, counted, ranges

_MOST_RANGES = 12
# ASCII forms of the report's symbols, since a terminal or a log may have no others.
_IN_ASCII = str.maketrans({"±": "+-", "†": "^", "‡": "!"})


def missing_text(missing: Sequence[int]) -> str:
    runs = ranges(missing)
    named = ", ".join(runs[:_MOST_RANGES]) + " and more, which results.json lists" * (len(runs) > _MOST_RANGES)
    return f"No results yet for {counted(len(missing), 'member')}: {named}."


def _wrapped(text: str, indent: str = "") -> str:
    return paragraph(text.translate(_IN_ASCII), indent, indent * 2)


def _table_text(shown: Table) -> str:
    def lines(cell: Cell) -> list[str]:
        text, *rest = (line.translate(_IN_ASCII) for line in cell.lines)
        return ["*" * cell.bold + text, *rest]

    header = [[column.group, column.title] if shown.groups else [column.title] for column in shown.columns]
    if len(shown.groups) == 2 and shown.groups[0] == ("", 1):  # one heading over all the figures, as in a grid
        first, *others = shown.columns
        header = [[f"{first.title} \\ {others[0].group}"], *([column.title] for column in others)]
    names = len(list(itertools.takewhile(lambda kind: kind != "number", shown.kinds)))
    return f"{_wrapped(shown.title)}\n{table(header, [list(map(lines, row)) for row in shown.cells], max(names, 1))}"


def summary_text(report: Report) -> str:
    """Only the main tables and the opening sentences."""
    tables = [each for each in report.main if each.printed]
    return "\n\n".join(filter(None, [*map(_table_text, tables), "\n".join(_notes(tables)), _opening(report)]))


def _notes(tables: Sequence[Table]) -> list[str]:
    notes = dict.fromkeys(note for each in tables for note in each.footnotes)
    starred = any(cell.bold for each in tables for row in each.cells for cell in row)
    return list(map(_wrapped, [*notes, *["* stands for bold."] * starred]))


def _opening(report: Report) -> str:
    return _wrapped(" ".join(report.opening))


def findings_text(findings: Sequence[Finding]) -> str:
    return "\n".join(
        line for each in findings for line in (_wrapped(each.text), *(_wrapped(part, "  ") for part in each.details))
    )


def report_text(report: Report) -> str:
    """A study's main tables, then their notes without repeats. The findings come last, where they stay on screen."""
    tables = [each for each in report.tables if each.printed]
    found = [findings_text(report.summary)]
    paragraphs = ([*_notes(tables), _wrapped(report.origin)], map(_wrapped, report.notices), found, [_opening(report)])
    return "\n\n".join(filter(None, [*map(_table_text, tables), *map("\n".join, paragraphs)]))


def _accuracy(row: Mapping[str, Any]) -> str:
    share = row.get("seen_share", 0)
    remarks = {
        "diverged": row["diverged"],
        "all trained on": share == 100,
        f"without the {share:.3g}% trained on": 0 < share < 100,
        "may be trained on": row.get("seen_unknown"),
    }
    return f"{row['accuracy']:.2f}" + "".join(f" ({remark})" for remark, applies in remarks.items() if applies)


def results_text(results: Mapping[str, Any]) -> str:
    """Accuracy in percent: a line for each set of a single run, or for each member of a sweep."""
    swept = [spec for row in results["rows"] for key in SPEC_KEYS for spec in as_list(row["member"].get(key, ()))]
    titled = titles([*(row["data"] for row in results["rows"]), *swept])
    rows = [{**row, "data": titled[row["data"]]} for row in results["rows"]]

    def shown(key: str, value: Any) -> str:
        return ",".join(titled[spec] for spec in as_list(value)) if key in SPEC_KEYS else str(value)

    names = {row["index"]: {key: shown(key, value) for key, value in row["member"].items()} for row in rows}
    if len(names) == 1 and not results["missing"]:
        return table(["data", "pairs", "accuracy"], [[row["data"], f"{row['n']:,}", _accuracy(row)] for row in rows])

    keys = list(next(iter(names.values()), ()))
    sets = list(dict.fromkeys(row["data"] for row in rows))
    accuracies = {(row["index"], row["data"]): _accuracy(row) for row in rows}
    lines = [
        [str(index), *(name[key] for key in keys), *(accuracies.get((index, data), "") for data in sets)]
        for index, name in names.items()
    ]
    text = table(["member", *keys, *sets], lines) if rows else ""
    means = _means_over_seeds(rows, names, [key for key in keys if key != "seed"], sets)
    missing = paragraph(missing_text(results["missing"])) if results["missing"] else ""
    return "\n\n".join(filter(None, [text, means, missing]))


def _means_over_seeds(
    rows: Sequence[Mapping[str, Any]], names: Mapping[int, Mapping[str, str]], keys: Sequence[str], sets: Sequence[str]
) -> str:
    groups: dict[tuple[str, ...], dict[str, list[float]]] = {}
    for row in rows:
        setting = tuple(names[row["index"]][key] for key in keys)
        groups.setdefault(setting, {}).setdefault(row["data"], []).append(row["accuracy"])
    seeds = {setting: max(map(len, scores.values())) for setting, scores in groups.items()}
    if max(seeds.values(), default=0) < 2:
        return ""

    def spread(values: Sequence[float]) -> str:
        deviation = f" +- {statistics.stdev(values):.2f}" if len(values) > 1 else ""
        return f"{statistics.fmean(values):.2f}{deviation}" if values else ""

    lines = [
        [*setting, str(seeds[setting]), *(spread(scores.get(data, ())) for data in sets)]
        for setting, scores in groups.items()
    ]
    return "Mean and standard deviation over seeds:\n" + table([*keys, "seeds", *sets], lines, len(keys))


def prediction_text(prediction: Mapping[str, Any]) -> str:
    shares = ", ".join(f"{label} {share:.3f}" for label, share in prediction["probabilities"].items())
    return f"{prediction['label']}\t({shares})"

"""Results as plain text."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        first, *rest = zip(cells, widths, strict=True)
        return "  ".join([first[0].ljust(first[1]), *(cell.rjust(width) for cell, width in rest)]).rstrip()

    return "\n".join(map(line, [header, *rows]))


def _accuracy(row: Mapping[str, Any] | None) -> str:
    return "" if row is None else f"{row['accuracy']:.2f}{' (diverged)' * row['diverged']}"


def results_text(results: Mapping[str, Any]) -> str:
    """Accuracy in percent: a line for each set of a single run, or for each member of a sweep."""
    members: dict[int, dict[str, Any]] = {}
    for row in results["rows"]:
        members.setdefault(row["index"], {})[row["data"]] = row
    if len(members) == 1 and not results["missing"]:
        lines = [[row["data"], f"{row['n']:,}", _accuracy(row)] for row in results["rows"]]
        return table(["data", "pairs", "accuracy"], lines)

    names = {row["index"]: row["member"] for row in results["rows"]}
    keys = list(next(iter(names.values()), ()))
    sets = list(dict.fromkeys(row["data"] for row in results["rows"]))
    lines = [
        [str(index), *(str(names[index][key]) for key in keys), *(_accuracy(rows.get(data)) for data in sets)]
        for index, rows in members.items()
    ]
    text = table(["member", *keys, *sets], lines)
    means = _means_over_seeds(results["rows"], [key for key in keys if key != "seed"], sets)
    return f"{text}\n\n{means}" if means else text


def _means_over_seeds(rows: Sequence[Mapping[str, Any]], keys: Sequence[str], sets: Sequence[str]) -> str:
    groups: dict[tuple[str, ...], dict[str, list[float]]] = {}
    for row in rows:
        setting = tuple(str(row["member"][key]) for key in keys)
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
    return "Mean and standard deviation over seeds:\n" + table([*keys, "seeds", *sets], lines)


def prediction_text(prediction: Mapping[str, Any]) -> str:
    shares = ", ".join(f"{label} {share:.3f}" for label, share in prediction["probabilities"].items())
    return f"{prediction['label']}\t({shares})"

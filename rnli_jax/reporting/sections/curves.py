"""Learning curves, from `metrics.jsonl`."""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rnli_jax.reporting.document import Element, Point, Section, Series, XYChart
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.selection import Selection
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

_CHARTS = (("train", "loss", "Training loss", "loss"), ("dev", "accuracy", "Accuracy on data.dev", "accuracy (%)"))
_MEMBER = re.compile(rb'"member": *(\d+)')


def section(run: FinishedRun, selections: Sequence[Selection]) -> Section:
    titles: dict[int, str] = {}
    for selection in selections:
        titles.setdefault(selection.members[0], selection.title)
    logged = list(_read_lines(run.folder.metrics, titles))
    lines = sorted(filter(None, logged), key=lambda line: line["step"])

    elements: list[Element] = []
    for split, metric, title, unit in _CHARTS:
        points: dict[int, list[Point]] = {member: [] for member in titles}
        for line in lines:
            if line["split"] == split and metric in line:
                points[line["member"]].append(Point(line["epoch"], math.nan if line[metric] is None else line[metric]))
        if series := [Series(titles[member], curve) for member, curve in points.items() if curve]:
            elements.append(XYChart(f"curve-{split}-{metric}", title, "epoch", unit, series))
    if elements and len(run.members) > 1:
        elements.insert(0, "Each line is a selected setting's first seed. Losses are not comparable across methods.")
    if selections and not elements:
        elements.append("This run has no training log.")
    if torn := len(logged) - len(lines):
        elements.append(f"Skipped {counted(torn, 'line')} of metrics.jsonl that could not be read.")
    return Section("Learning curves", elements)


def _read_lines(path: Location, members: Collection[int]) -> Iterator[dict[str, Any] | None]:
    """The lines of these members, with None for a line that a killed job left incomplete."""
    try:
        with path.open("rb") as stream:
            for text in stream:
                # Parsing the lines of every member of a large sweep would be most of the report's time.
                if (match := _MEMBER.search(text)) and int(match[1]) in members:
                    yield _parsed(text)
    except FileNotFoundError:
        return
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _parsed(text: bytes) -> dict[str, Any] | None:
    try:
        line = json.loads(text)
    except ValueError:
        return None
    return line if isinstance(line, dict) and {"member", "split", "step", "epoch"} <= line.keys() else None

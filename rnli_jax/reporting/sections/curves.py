"""Learning curves, from `metrics.jsonl`."""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rnli_jax.reporting.document import Block, LineChart, Point, Section, Series
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.picking import Pick
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

_CHARTS = (("train", "loss", "Training loss", "loss"), ("dev", "accuracy", "Accuracy on data.dev", "accuracy (%)"))
_MEMBER = re.compile(rb'"member": *(\d+)')


def section(run: FinishedRun, picks: Sequence[Pick]) -> Section:
    titles: dict[int, str] = {}
    for pick in picks:
        titles.setdefault(pick.members[0], pick.title)
    logged = list(_read_lines(run.folder.metrics, titles))
    lines = sorted(filter(None, logged), key=lambda line: line["step"])

    blocks: list[Block] = []
    for split, metric, title, unit in _CHARTS:
        points: dict[int, list[Point]] = {member: [] for member in titles}
        for line in lines:
            if line["split"] == split and metric in line:
                points[line["member"]].append(Point(line["epoch"], math.nan if line[metric] is None else line[metric]))
        if series := [Series(titles[member], curve) for member, curve in points.items() if curve]:
            blocks.append(LineChart(f"curve-{split}-{metric}", title, "epoch", unit, series))
    if blocks and len(run.members) > 1:
        blocks.insert(
            0, "A line for the first seed of each picked setting. Losses of different methods have different terms."
        )
    if picks and not blocks:
        blocks.append("The run holds no log of its training.")
    if torn := len(logged) - len(lines):
        blocks.append(f"Left out: {counted(torn, 'line')} of metrics.jsonl that could not be read.")
    return Section("Learning curves", blocks)


def _read_lines(path: Location, members: Collection[int]) -> Iterator[dict[str, Any] | None]:
    """The lines of these members, with None for one that a kill cut short."""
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

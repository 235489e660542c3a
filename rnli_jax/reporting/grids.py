"""Heat maps over alpha and beta. The axes are whatever values the sweep has."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import Cell, HeatMap, HeatMaps
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.grouping import ALPHA, BASELINE, BETA
from rnli_jax.reporting.picking import Pick
from rnli_jax.util.wording import value_text

Place = tuple[float, float]
MARKS = {cells.ONE_CLASS: "†", cells.DIVERGED: "‡"}


@dataclasses.dataclass(frozen=True)
class Grid:
    """Members of one method that differ only in alpha, beta and what is averaged over, by `(alpha, beta)`."""

    title: str
    method: str
    members: Mapping[Place, Members]

    @property
    def is_plane(self) -> bool:
        """Whether both alpha and beta vary."""
        return all(len(set(values)) > 1 for values in zip(*self.members, strict=True))


def find_grids(run: FinishedRun, members: Iterable[int], averaged: Collection[str] = ()) -> list[Grid]:
    """A grid for each method but the baseline, or several if other keys than the `averaged` ones are swept too."""
    within = (ALPHA, BETA, *averaged)
    grids = []
    for method, own in grouping.by_method(run, members).items():
        keys = grouping.telling_keys(run, own, within)
        for family in grouping.settings(run, own, within) if method != BASELINE else ():
            title = grouping.with_values(run, grouping.method_title(method), family[0], keys)
            places = grouping.group_by(family, lambda member: (run.value(member, ALPHA), run.value(member, BETA)))
            grids.append(Grid(title, method, places))
    return grids


def heat_map(
    title: str, filled: Mapping[Place, Cell], *, beta_down: bool = False, labels: tuple[str, str] = (ALPHA, BETA)
) -> HeatMap:
    """Alpha runs down and beta across, unless `beta_down`. `labels` name alpha's axis and beta's."""
    if beta_down:
        filled, labels = {(beta, alpha): cell for (alpha, beta), cell in filled.items()}, (labels[1], labels[0])
    rows, columns = (sorted(set(values)) for values in zip(*filled, strict=True))
    grid = [[filled.get((row, column), cells.blank("-")) for column in columns] for row in rows]
    return HeatMap(title, *labels, list(map(value_text, rows)), list(map(value_text, columns)), grid)


def shading(values: Iterable[float]) -> Callable[[float], float]:
    """Shades from the least of these values to the greatest. A range under a point stays pale, as it should."""
    low, *_, high = sorted([*values] * 2)
    return lambda value: (value - low) / max(high - low, 1)


def entry(score: Score, shade: Callable[[float], float]) -> Cell:
    mean, marks = score.mean(), "".join(MARKS.get(flag, "") for flag in cells.flags(score))
    return Cell(f"{mean:.1f}{marks}", mean, shade=shade(mean))


def mark_notes(panels: Sequence[HeatMap]) -> list[str]:
    text = "".join(cell.text for panel in panels for row in panel.cells for cell in row)
    return [f"{mark} {flag.capitalize()}: {cells.FLAG_NOTES[flag]}." for flag, mark in MARKS.items() if mark in text]


def accuracy_maps(run: FinishedRun, sets: Sequence[ScoredSet], picks: Sequence[Pick]) -> list[HeatMaps]:
    """One figure with a panel for each set and each grid, or none if alpha and beta do not both vary."""
    panels = []
    for scored in sets:
        grids = [grid for grid in find_grids(run, run.scored_on(scored)) if grid.is_plane]
        if not grids:
            continue
        picked = {each.members[0] for each in picks if each.test == scored and each.picked_on}
        shade = shading(run.score(members, scored).mean() for grid in grids for members in grid.members.values())
        for grid in grids:
            filled = {
                place: dataclasses.replace(entry(run.score(members, scored), shade), outlined=members[0] in picked)
                for place, members in grid.members.items()
            }
            panels.append(heat_map(f"{grid.title} on {scored.label}", filled))
    note = (
        "Test accuracy in percent, as a mean over any seeds. Darker is higher, on a scale of its own for each set. "
        "The outlined cell was picked on another set; the darkest is the best only in hindsight."
    )
    return [HeatMaps("alpha-beta", "Accuracy by alpha and beta", panels, [note, *mark_notes(panels)])] if panels else []

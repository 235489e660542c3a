"""Heat maps over two of a method's hyperparameters, such as alpha and beta. The axes have the sweep's own values."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import Cell, HeatMap, HeatMaps
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.grouping import MethodInfo
from rnli_jax.reporting.selection import Selection
from rnli_jax.util.wording import listed, value_text

# A value for each axis of a grid.
Position = tuple[float, ...]
_MARKS = {cells.ONE_CLASS: "†", cells.DIVERGED: "‡"}


@dataclasses.dataclass(frozen=True)
class Grid:
    """Settings of one method that differ only in the keys `axes`. There are two, unless the method has fewer."""

    title: str
    method: MethodInfo
    axes: Sequence[str]
    members: Mapping[Position, Members]

    @property
    def is_2d(self) -> bool:
        return sum(len(set(values)) > 1 for values in zip(*self.members, strict=True)) == 2

    def heat_map(self, title: str, filled: Mapping[Position, Cell], *, transposed: bool = False) -> HeatMap:
        """The first axis runs down and the second across, unless `transposed`."""
        step = -1 if transposed else 1
        labels = (*self.axes, "", "")[:2][::step]
        placed = {(*position, "", "")[:2][::step]: cell for position, cell in filled.items()}
        rows, columns = (sorted(set(values)) for values in zip(*placed, strict=True))
        grid = [[placed.get((row, column), cells.blank()) for column in columns] for row in rows]
        return HeatMap(title, labels[0], labels[1], list(map(value_text, rows)), list(map(value_text, columns)), grid)


def find_grids(run: FinishedRun, members: Iterable[int], averaged: Collection[str] = ()) -> list[Grid]:
    """A grid for each method but the baseline, or several if keys besides its axes and the `averaged` ones vary."""
    grids = []
    for method, own in grouping.by_method(run, grouping.split_baselines(run, members)[1]).items():
        varying_first = sorted(method.hparams, key=lambda key: len({run.value(member, key) for member in own}) == 1)
        axes = [key for key in method.hparams if key in varying_first[:2]]
        positions = {member: tuple(run.value(member, key) for key in axes) for member in own}
        keys = grouping.varying_keys(run, own, (*axes, *averaged))
        for family in run.record.by_setting(own, (*axes, *averaged)):
            title = grouping.with_values(run, method.title, family[0], keys)
            grids.append(Grid(title, method, axes, grouping.group_by(family, positions.__getitem__)))
    return grids


def marked(cell: Cell, flags: Collection[str]) -> Cell:
    """Shows flags as symbols, since a heat map has no room for words."""
    marks = {mark: flag for flag, mark in _MARKS.items() if flag in flags}
    notes = [f"{mark} {cells.flag_note(flag)}" for mark, flag in marks.items()]
    return dataclasses.replace(cell, text=cell.text + "".join(marks), footnotes=notes)


def shaded_cell(score: Score, scale: Collection[float]) -> Cell:
    """The mean accuracy, shaded by its place between the least and the greatest of `scale`."""
    shade = (score.mean() - min(scale)) / max(max(scale) - min(scale), 1)  # a range of under one point stays pale
    return marked(Cell(f"{score.mean():.1f}", score.mean(), shade=shade), cells.flags(score))


def figure(name: str, subject: str, panels: Sequence[HeatMap], note: str) -> list[HeatMaps]:
    """The panels side by side, under a title that names their axes. Empty if there are no panels."""
    axes = [key.removeprefix("method.") for each in panels for key in (each.row_label, each.column_label) if key]
    return [HeatMaps(name, f"{subject} by {listed(axes or ['method'])}", panels, [note])] if panels else []


def accuracy_maps(run: FinishedRun, sets: Sequence[ScoredSet], selections: Sequence[Selection]) -> list[HeatMaps]:
    """A panel for each set and each grid in which two hyperparameters vary."""
    panels = []
    for scored in sets:
        grids = [grid for grid in find_grids(run, run.scored_on(scored)) if grid.is_2d]
        selected = {each.members[0] for each in selections if each.test == scored and each.selection_set}
        scale = [run.score(members, scored).mean() for grid in grids for members in grid.members.values()]
        for grid in grids:
            filled = {
                position: dataclasses.replace(shaded_cell(run.score(own, scored), scale), outlined=own[0] in selected)
                for position, own in grid.members.items()
            }
            panels.append(grid.heat_map(f"{grid.title} on {scored.label}", filled))
    note = (
        "Mean test accuracy over seeds, in percent. Darker is higher, and each set has its own scale. The outlined "
        "setting won on the selection set; the darkest is the best only in hindsight."
    )
    return figure("alpha-beta", "Accuracy", panels, note)

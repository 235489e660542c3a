"""Table 1 of Belinkov et al. 2019: which values of alpha and beta make a model ignore the XOR corpus's artifact."""

import dataclasses
import functools
import statistics
from collections.abc import Mapping
from typing import NamedTuple

from rnli_jax.reporting import cells, grids, grouping, published
from rnli_jax.reporting.document import Cell, HeatMaps, Section, Table
from rnli_jax.reporting.finished import FinishedRun, Members, Score
from rnli_jax.reporting.grids import Grid, Position
from rnli_jax.reporting.published import SyntheticTable
from rnli_jax.reporting.selection import Selection
from rnli_jax.reporting.studies.findings import Findings, StudyError, register
from rnli_jax.util.wording import counted, span, value_text

TRAIN, TEST = "xor:train", "xor:test"
# Halfway between following the artifact, which scores 50, and learning the rule.
THRESHOLD = 75
_STAR_NOTE = f"* At least half of the cell's seeds underfit: they score below 100 on {TRAIN}."
_AXES_NOTE = (
    "The layout follows the paper, which labels rows beta and columns alpha. In Table 1(a) its rows behave as "
    "method.alpha, the scale of the reversed gradient, and its columns as method.beta, the weight of the adversary's "
    "loss. The axes here are labelled with the config keys."
)


class _Result(NamedTuple):
    """One setting's test score, and how many of its seeds failed to fit the training set."""

    test: Score
    underfit: int

    @property
    def seeds(self) -> int:
        return len(self.test.rows)


@register("synthetic")
def study(run: FinishedRun) -> Findings:
    sets = {scored.name: scored for scored in run.sets}
    if lacking := [name for name in (TRAIN, TEST) if name not in sets]:
        raise StudyError(f"no finished member was scored on {lacking[0]}")
    train, test = sets[TRAIN], sets[TEST]
    members, titles = run.scored_on(train, run.scored_on(test)), grouping.setting_titles(run)

    def result(seeds: Members) -> _Result:
        return _Result(run.score(seeds, test), sum(row["accuracy"] < 100 for row in run.score(seeds, train).rows))

    summary, sections, selections = [], [], []
    for seeds in run.record.by_setting(grouping.split_baselines(run, members)[0]):
        scores = (f"{_with_spread(run.score(seeds, each))} on {each.name}" for each in (train, test))
        summary.append(f"{titles[seeds[0]]}: {' and '.join(scores)}, over {counted(len(seeds), 'seed')}.")
        selections.append(Selection(titles[seeds[0]], seeds, test))
    found = grids.find_grids(run, members)
    for index, grid in enumerate(found):
        results = {position: result(seeds) for position, seeds in grid.members.items()}
        paper = published.TABLE_1.get(grid.method.name) if tuple(grid.axes) == published.TABLE_1_AXES else None
        earlier = sum(other.method == grid.method for other in found[:index])
        sections.append(_section(grid, grid.method.name + f"-{earlier + 1}" * bool(earlier), results, paper))
        summary += [f"{grid.title}: {_agreement(results, paper)}"] if paper else []
        # There is no selection set: all settings fit the training set alike, and the test set must not choose.
        selections.append(Selection(f"{grid.title}, middle of the grid", grid.members[_middle(grid)], test))
    return Findings("The synthetic experiment", [], sections, selections, summary, selections)


def _middle(grid: Grid) -> Position:
    first = statistics.median_high({position[:1] for position in grid.members})
    return statistics.median_high(position for position in grid.members if position[:1] == first)


def _with_spread(score: Score) -> str:
    return f"{score.mean():.1f}" + ("" if score.spread is None else f" ± {score.spread:.1f}")


def _differing(results: Mapping[Position, _Result], paper: SyntheticTable) -> list[Position]:
    """The cells in which this run and the paper are on different sides of the threshold."""
    shared = (position for position in paper.accuracy if position in results)
    return [each for each in shared if (results[each].test.mean() >= THRESHOLD) != (paper.accuracy[each] >= THRESHOLD)]


def _agreement(results: Mapping[Position, _Result], paper: SyntheticTable) -> str:
    if not (shared := paper.accuracy.keys() & results.keys()):
        return f"none of its cells is in the paper's {paper.label}."
    same = shared.difference(_differing(results, paper))
    solved = {position for position in shared if paper.accuracy[position] >= THRESHOLD}
    lacking = len(paper.accuracy) - len(shared)
    return (
        f"{len(same)} of {len(shared)} cells fall on the same side of {THRESHOLD} as in the paper's {paper.label}. "
        f"This run reaches {THRESHOLD} in {len(same & solved)} of the {len(solved)} cells where the paper does."
        + f" It lacks {lacking} of the published cells."
        * bool(lacking)
    )


def _accuracy_cell(accuracy: float, starred: bool) -> Cell:
    return Cell(value_text(round(accuracy, 1)) + "*" * starred, accuracy, shade=(accuracy - 50) / 50)


def _result_cell(result: _Result, outlined: bool) -> Cell:
    cell = _accuracy_cell(result.test.mean(), 2 * result.underfit >= result.seeds)
    fields = {"sd": result.test.spread, "seeds": result.seeds, "underfit seeds": result.underfit}
    cell = dataclasses.replace(cell, fields=fields, outlined=outlined)
    return grids.marked(cell, [cells.DIVERGED] * result.test.diverged)


def _spread_cell(result: _Result) -> Cell:
    spread = result.test.spread
    return cells.blank("one seed") if spread is None else Cell(f"{spread:.1f}", spread, shade=-spread / 50)


def _section(grid: Grid, name: str, results: Mapping[Position, _Result], paper: SyntheticTable | None) -> Section:
    heat_map = functools.partial(grid.heat_map, transposed=bool(paper and paper.beta_down))
    differing = _differing(results, paper) if paper else []
    seeds = span([result.seeds for result in results.values()], "seed")
    title = f"{grid.title}{f', as in {paper.label}' if paper else ''}: accuracy on {TEST}"
    notes = [_STAR_NOTE, _AXES_NOTE] if paper else [_STAR_NOTE]
    means = {position: _result_cell(result, position in differing) for position, result in results.items()}
    panels = [heat_map(f"This run: mean over {seeds}", means)]
    tables = [panels[0].as_table(name, f"{title}, mean over {seeds}", notes)]
    if paper:
        theirs = {each: _accuracy_cell(value, each in paper.underfit) for each, value in paper.accuracy.items()}
        panels.append(heat_map(f"Published: {published.SOURCE}, {paper.label}", theirs))
        outline = f"In an outlined cell, this run and the paper are on different sides of {THRESHOLD}."
        notes = [*notes, outline, published.SYNTHETIC_NOTE]
    if any(result.seeds > 1 for result in results.values()):
        panels.append(heat_map("This run: standard deviation", {each: _spread_cell(results[each]) for each in results}))
        tables.append(panels[-1].as_table(f"{name}-spread", f"{grid.title}: standard deviation over seeds"))
    if paper and differing:
        tables.append(_differing_table(grid, name, {position: results[position] for position in differing}, paper))
    return Section(grid.title, [HeatMaps(f"{name}-map", title, panels, notes), *tables])


def _differing_table(grid: Grid, name: str, results: Mapping[Position, _Result], paper: SyntheticTable) -> Table:
    rows = [
        [
            *(Cell(value_text(value), value) for value in position),
            Cell(_with_spread(result.test), result.test.mean(), fields={"sd": result.test.spread}),
            Cell(value_text(paper.accuracy[position]), paper.accuracy[position]),
            cells.count(sum(row["accuracy"] >= THRESHOLD for row in result.test.rows)),
            cells.count(result.underfit),
            cells.count(result.seeds),
        ]
        for position, result in results.items()
    ]
    header = [*grid.axes, "This run", "Published", f"Seeds at {THRESHOLD} or more", "Underfit seeds", "Seeds"]
    title = f"{grid.title}: cells that disagree with {paper.label}"
    return Table(f"{name}-differing", title, header, rows, [published.SYNTHETIC_NOTE], printed=True)

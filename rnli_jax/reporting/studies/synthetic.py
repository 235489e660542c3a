"""Table 1 of Belinkov et al. 2019: which strengths make a model ignore the artifact in the XOR corpus."""

import dataclasses
from collections.abc import Mapping

from rnli_jax.reporting import cells, grids, grouping, published
from rnli_jax.reporting.document import Cell, Finding, HeatMap, HeatMaps, Section, Table
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.grids import Grid, Place
from rnli_jax.reporting.grouping import ALPHA, BASELINE, BETA
from rnli_jax.reporting.picking import Pick
from rnli_jax.reporting.studies.findings import Findings, UnfitError
from rnli_jax.util.wording import counted, span, value_text

TRAIN, TEST = "xor:train", "xor:test"
# Halfway between following the artifact, which scores 50, and learning the rule.
THRESHOLD = 75.0
_STAR_NOTE = f"* At least half of the cell's seeds failed to fit the training set: they score below 100 on {TRAIN}."
_AXES_NOTE = (
    "The layout is that of the paper, which labels rows beta and columns alpha. In Table 1(a) its rows behave "
    f"as our {ALPHA}, the scale of the reversed gradient, and its columns as our {BETA}, the weight of the adversary's "
    "loss. The axes here carry our names."
)


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """One cell's seeds."""

    test: Score
    unfit: int

    @property
    def seeds(self) -> int:
        return len(self.test.rows)

    @property
    def starred(self) -> bool:
        return 2 * self.unfit >= self.seeds

    @property
    def learned(self) -> bool:
        return self.test.mean() >= THRESHOLD


def study(run: FinishedRun) -> Findings:
    train, test = (_named_set(run, name) for name in (TRAIN, TEST))
    members = run.scored_on(train, run.scored_on(test))

    def outcome(seeds: Members) -> _Outcome:
        return _Outcome(run.score(seeds, test), sum(row["accuracy"] < 100 for row in run.score(seeds, train).rows))

    summary, sections, picks = [], [], []
    titles = grouping.setting_titles(run)
    for seeds in grouping.settings(run, grouping.by_method(run, members).get(BASELINE, ())):
        scores = (f"{_with_spread(run.score(seeds, each))} on {each.name}" for each in (train, test))
        summary.append(f"{titles[seeds[0]]}: {' and '.join(scores)}, over {counted(len(seeds), 'seed')}.")
        picks.append(Pick(titles[seeds[0]], seeds, test))
    found = grids.find_grids(run, members)
    for index, grid in enumerate(found):
        outcomes = {place: outcome(seeds) for place, seeds in grid.members.items()}
        earlier = sum(other.method == grid.method for other in found[:index])
        sections.append(_section(grid, f"{grid.method}-{earlier + 1}" if earlier else grid.method, outcomes))
        if grid.method in published.TABLE_1:
            summary.append(f"{grid.title}: {_agreement(outcomes, published.TABLE_1[grid.method])}")
        # No set here could pick a cell: all fit the training set alike, and the test set must not choose.
        middle = grid.members[_middle(grid)]
        picks.append(Pick(f"{grid.title}, middle cell", middle, test))
    return Findings("The synthetic experiment", list(map(Finding, summary)), sections, picks)


def _named_set(run: FinishedRun, name: str) -> ScoredSet:
    for scored in run.sets:
        if scored.name == name:
            return scored
    raise UnfitError(f"no finished member was scored on {name}")


def _middle(grid: Grid) -> Place:
    alphas = sorted({alpha for alpha, _ in grid.members})
    row = sorted(place for place in grid.members if place[0] == alphas[len(alphas) // 2])
    return row[len(row) // 2]


def _with_spread(score: Score) -> str:
    return f"{score.mean():.1f}" + ("" if score.spread is None else f" ± {score.spread:.1f}")


def _agreement(outcomes: Mapping[Place, _Outcome], paper: published.SyntheticTable) -> str:
    shared = {place: accuracy >= THRESHOLD for place, accuracy in paper.accuracy.items() if place in outcomes}
    if not shared:
        return f"none of its cells is in the paper's {paper.label}."
    same = [place for place, learned in shared.items() if outcomes[place].learned == learned]
    lacking = len(paper.accuracy) - len(shared)
    return (
        f"{len(same)} of {len(shared)} cells fall on the same side of {THRESHOLD:.0f} as in the paper's {paper.label}. "
        f"We reach {THRESHOLD:.0f} in {sum(shared[place] for place in same)} of the {sum(shared.values())} cells where "
        f"the paper does.{f' This run lacks {lacking} of the published cells.' * bool(lacking)}"
    )


def _entry(accuracy: float, marks: str) -> Cell:
    return Cell(value_text(round(accuracy, 1)) + marks, accuracy, shade=(accuracy - 50) / 50)


def _our_entry(outcome: _Outcome) -> Cell:
    marks = "*" * outcome.starred + grids.MARKS[cells.DIVERGED] * outcome.test.diverged
    fields = {"sd": outcome.test.spread, "seeds": outcome.seeds, "unfit seeds": outcome.unfit}
    return dataclasses.replace(_entry(outcome.test.mean(), marks), fields=fields)


def _spread_entry(outcome: _Outcome) -> Cell:
    spread = outcome.test.spread
    return cells.blank("one seed") if spread is None else Cell(f"{spread:.1f}", spread, shade=-spread / 50)


def _section(grid: Grid, name: str, outcomes: Mapping[Place, _Outcome]) -> Section:
    paper = published.TABLE_1.get(grid.method)
    differing = [
        place
        for place, accuracy in (paper.accuracy.items() if paper else ())
        if place in outcomes and outcomes[place].learned != (accuracy >= THRESHOLD)
    ]

    def laid_out(title: str, filled: Mapping[Place, Cell]) -> HeatMap:
        return grids.heat_map(title, filled, beta_down=bool(paper and paper.beta_down))

    seeds = span([outcome.seeds for outcome in outcomes.values()], "seed")
    ours = laid_out(
        f"Ours: mean over {seeds}",
        {place: dataclasses.replace(_our_entry(each), outlined=place in differing) for place, each in outcomes.items()},
    )
    notes = [_STAR_NOTE, *grids.mark_notes([ours])]
    title = f"{grid.title}{f', as in {paper.label}' if paper else ''}: accuracy on {TEST}"
    panels, figure_notes, tables = [ours], [], []
    if paper:
        theirs = {place: _entry(value, "*" * (place in paper.unfit)) for place, value in paper.accuracy.items()}
        panels.append(laid_out(f"Published: {published.SOURCE}, {paper.label}", theirs))
        notes.append(_AXES_NOTE)
        figure_notes = [
            f"An outlined cell is on the other side of {THRESHOLD:.0f} from the paper's.",
            published.SYNTHETIC_NOTE,
        ]
        tables = [_differing_table(grid, name, {place: outcomes[place] for place in differing}, paper)] * bool(
            differing
        )

    tables.insert(0, ours.as_table(name, f"{title}, mean over {seeds}", notes, printed=True))
    if any(outcome.seeds > 1 for outcome in outcomes.values()):
        spread = laid_out("Ours: standard deviation", {place: _spread_entry(each) for place, each in outcomes.items()})
        panels.append(spread)
        tables.insert(
            1, spread.as_table(f"{name}-spread", f"{grid.title}: standard deviation over seeds", [], printed=True)
        )
    return Section(grid.title, [HeatMaps(f"{name}-map", title, panels, [*notes, *figure_notes]), *tables])


def _differing_table(
    grid: Grid, name: str, outcomes: Mapping[Place, _Outcome], paper: published.SyntheticTable
) -> Table:
    rows = [
        [
            *(Cell(value_text(value), value) for value in place),
            Cell(_with_spread(outcome.test), outcome.test.mean(), fields={"sd": outcome.test.spread}),
            Cell(value_text(paper.accuracy[place]), paper.accuracy[place]),
            cells.count(sum(row["accuracy"] >= THRESHOLD for row in outcome.test.rows)),
            cells.count(outcome.unfit),
            cells.count(outcome.seeds),
        ]
        for place, outcome in outcomes.items()
    ]
    header = [ALPHA, BETA, "Ours", "Published", f"Seeds at {THRESHOLD:.0f} or more", "Unfit seeds", "Seeds"]
    title = f"{grid.title}: the cells where we differ from {paper.label}"
    return Table(f"{name}-differing", title, header, rows, [published.SYNTHETIC_NOTE], printed=True)

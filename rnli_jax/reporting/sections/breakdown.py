"""A scoreboard in detail: intervals, paired comparisons, shortcuts and categories."""

from collections.abc import Iterator

import numpy as np

from rnli_jax.evaluation.benchmarks import HARD
from rnli_jax.reporting import cells
from rnli_jax.reporting.document import Cell, Header, Section, Table, grouped
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.sections.main_table import HEURISTIC, HEURISTIC_LABELS, HEURISTIC_NOTE, heuristic_rows
from rnli_jax.reporting.systems import Result, Rows
from rnli_jax.util.wording import counted, listed

_WORST, _FEWEST_PAIRS = 3, 20
_FEW_GROUPS = 100
_WORST_NOTE = (
    f"The worst categories are each set's {_WORST} lowest, of those with at least {_FEWEST_PAIRS} pairs. The lowest of "
    "many is partly luck."
)


def sections(board: Scoreboard, *, brief: bool) -> list[Section]:
    """With `brief`, only the comparisons go to the terminal."""
    answered = Scoreboard([each for column in board.columns.values() for each in column if each.stored])
    described = {each.title: each.answers.system.description for each in answered.results}
    descriptions = [f"{title}: {text}" for title, text in described.items() if text]
    return [
        Section("Comparisons", list(_comparisons(board))),
        Section("Accuracy", [_accuracy(board, answered, printed=not brief), *descriptions]),
        Section("Shortcuts", [*_heuristics(answered), *_hard_subsets(answered, printed=not brief)]),
        Section("Categories", [*_worst_categories(answered, printed=not brief), *_all_categories(answered)]),
    ]


def _header(board: Scoreboard) -> list[str]:
    """The first columns of a table. With one system, there is no column for it."""
    return ["Set", "System"] if len(board.rows) > 1 else ["Set"]


def _names(board: Scoreboard, result: Result) -> list[Cell]:
    test = result.test
    name = Cell(test.label).annotated(counted(test.n, "pair"), {"pairs": test.n}, brief=True)
    return [name, Cell(result.title)][: len(_header(board))]


def _accuracy_on(result: Result, rows: Rows) -> Cell:
    return _marked(cells.accuracy(result.score_on(rows)), result) if rows.size else cells.blank()


def _marked(cell: Cell, *sides: Result) -> Cell:
    raised = {
        cells.TWO_WAY: any(each.is_folded for each in sides),
        cells.PICKED_HERE: any(each.picked_here for each in sides),
    }
    return cells.with_flags(cell, [flag for flag in raised if raised[flag]])


def _accuracy(board: Scoreboard, answered: Scoreboard, *, printed: bool) -> Table:
    rows = []
    for each in (each for column in board.columns.values() for each in column):
        accuracy, *others = cells.scores(each.score)
        rows.append([*_names(board, each), _marked(accuracy, each), *others])
    folds = any(each.answers.space != each.answers.classes for each in answered.results)
    notes = ["On a two-way set, a predicted neutral or contradiction counts as not_entailment."] * folds
    notes += [
        f"{each.title} saw only the start of {counted(each.answers.cut, 'long sentence')} of {each.test.label}."
        for each in answered.results
        if each.answers.cut
    ]
    notes += [
        f"{test.label} is built from only {count} templates or sentences, so its interval is wide."
        for test, column in answered.columns.items()
        if (count := column[0].answers.test.groups.count) < min(_FEW_GROUPS, test.n / 10)
    ]
    title = "Accuracy" if len(board.rows) > 1 else f"Accuracy of {board.results[0].title}"
    return Table("accuracy", title, [*_header(board), *cells.SCORE_HEADER], rows, notes, printed)


def _comparisons(board: Scoreboard) -> Iterator[Table]:
    rows = [
        [*_names(board, ours), Cell(baseline.title), _marked(cells.difference(found), ours, baseline)]
        for test in board.columns
        for (ours, baseline), found in board.differences.items()
        if ours.test == test
    ]
    if rows:
        header, notes = ["Set", "System", "Baseline", "Difference"], [cells.testing_note("the rows of this table")]
        yield Table("comparisons", "Paired differences", header, rows, notes, printed=True)


def _heuristics(board: Scoreboard) -> Iterator[Table]:
    """The main table's six cells, with their intervals."""
    for test, column in board.columns.items():
        rows = [
            [*_names(board, each)[1:], Cell(kind), *(_accuracy_on(each, chosen) for chosen in by_label)]
            for each in column
            for kind, by_label in heuristic_rows(each).items()
        ]
        if rows:
            header = [*_header(board)[1:], "Heuristic", *HEURISTIC_LABELS]
            yield Table(f"heuristics-{test.slug}", f"By heuristic on {test.label}", header, rows, [HEURISTIC_NOTE])


def _hard_subsets(board: Scoreboard, *, printed: bool) -> Iterator[Table]:
    """A hard subset that was scored as a set of its own gets no second row."""
    parts = [
        (each, name, chosen)
        for each in board.results
        for name, chosen in each.answers.test.pairs.category_rows.get(HARD, {}).items()
    ]
    within = {(each.title, name) for each, name, chosen in parts if len(chosen) < each.test.n}
    rows, subsets = [], []
    for each, name, chosen in parts:
        if (rest := np.setdiff1d(np.arange(each.test.n), chosen)).size or (each.title, name) not in within:
            hard = _accuracy_on(each, chosen).annotated(counted(len(chosen), "pair"), {"pairs": len(chosen)})
            rows.append([*_names(board, each), hard, _accuracy_on(each, rest)])
            subsets.append(name)
    if rows:
        notes = [f"Hard pairs are those of {listed(subsets)}, which a hypothesis-only model got wrong."]
        yield Table("hard-subsets", "Hard subsets", [*_header(board), "Hard", "The rest"], rows, notes, printed)


def _categories(result: Result, fewest: int = 1, *skipped: str) -> list[tuple[str, str, Rows]]:
    """The kind, name and pairs of each category of its set."""
    kinds = {kind: own for kind, own in result.answers.test.pairs.category_rows.items() if kind not in (HARD, *skipped)}
    return [(kind, name, rows) for kind in kinds for name, rows in kinds[kind].items() if len(rows) >= fewest]


def _worst_categories(board: Scoreboard, *, printed: bool) -> Iterator[Table]:
    for number, (title, row) in enumerate(board.rows.items()):
        rows = []
        for test, each in row.items():
            large = _categories(each, _FEWEST_PAIRS, *[HEURISTIC] * bool(heuristic_rows(each)))
            means = [each.answers.correct[:, chosen].mean() for _, _, chosen in large]
            for kind, name, chosen in (large[index] for index in np.argsort(means, kind="stable")[:_WORST]):
                category = Cell(name).annotated(kind, {"kind": kind})
                rows.append([Cell(test.label), category, cells.count(len(chosen)), _accuracy_on(each, chosen)])
        if rows:
            header, name = ["Set", "Category", "Pairs", "Accuracy"], f"worst-categories-{number}"
            yield Table(name, f"Worst categories of {title}", header, rows, [_WORST_NOTE], printed)


def _all_categories(board: Scoreboard) -> Iterator[Table]:
    for test, column in board.columns.items():
        rows = [
            [Cell(kind), Cell(name), cells.count(len(chosen)), *(_accuracy_on(each, chosen) for each in column)]
            for kind, name, chosen in _categories(column[0])
        ]
        if rows:
            header: Header = ["Kind", "Category", "Pairs", *grouped(["Accuracy"], *(each.title for each in column))]
            yield Table(f"categories-{test.slug}", f"Every category of {test.label}", header, rows, page="folded")

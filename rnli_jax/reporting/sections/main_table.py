"""The table that a paper needs, systems by sets, and HANS's six cells in the same form."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from rnli_jax.data.labels import TWO_WAY, label_space, to_classes
from rnli_jax.reporting import cells
from rnli_jax.reporting.document import Cell, Column, Table
from rnli_jax.reporting.finished import Score, ScoredSet
from rnli_jax.reporting.scoreboard import Scoreboard
from rnli_jax.reporting.systems import Result, Rows
from rnli_jax.util.wording import listed, span

HEURISTIC = "heuristic"
HEURISTIC_LABELS = ("Entailed", "Non-entailed")
HEURISTIC_NOTE = "A system that follows a heuristic is right on its entailed pairs and wrong on the others."


def tables(board: Scoreboard) -> list[Table]:
    return [_main(board), *_by_heuristic(board)] if board.results else []


def _main(board: Scoreboard) -> Table:
    columns = [_column(board, test) for test in board.columns]
    rows = [[Cell(title), *(column.get(title, cells.blank()) for column in columns)] for title in board.rows]
    rates = (cells.majority(board.rivals(test)[0].score) for test in board.columns)
    rows.append([dataclasses.replace(each, tone="muted") for each in (Cell("Majority rate"), *rates)])
    notes = [_reading(board.results) + " The best in each column is bold." * (len(board.rows) > 1)]
    notes += _selection_notes(board)
    header = ["Method", *(test.label for test in board.columns)]
    return Table("main", "Accuracy on each test set", header, rows, notes, printed=len(board.rows) > 1)


def _selection_notes(board: Scoreboard) -> Iterator[str]:
    rows = [[each.selection for each in row.values() if each.selection] for row in board.rows.values()]
    if sets := [each.selection_set for row in rows for each in row if each.selection_set]:
        yield f"Settings were selected on {listed(sets)}."
        picks = ({tuple(each.members) for each in row if each.selection_set not in (None, each.test)} for row in rows)
        if any(len(own) > 1 for own in picks):
            yield "A row may have another setting in each column."


def _reading(results: Sequence[Result]) -> str:
    seeds = [len(each.score.rows) for each in results]
    if max(seeds) == 1:
        return "Accuracy in percent, from one seed."
    return f"Accuracy in percent: the mean ± the standard deviation over {span(seeds, 'seed')}."


def _column(board: Scoreboard, test: ScoredSet) -> dict[str, Cell]:
    rivals = board.rivals(test)
    best = max(round(each.score.mean(), 9) for each in rivals) if len(rivals) > 1 else None

    def entry(result: Result) -> Cell:
        is_best = result in rivals and round(result.score.mean(), 9) == best
        cell = _mean(result.score)
        cell = dataclasses.replace(cell, bold=is_best, fields={**cell.fields, "best": int(is_best)})
        return cells.with_flags(cell, cells.result_flags(result))

    return {each.title: entry(each) for each in board.columns[test]}


def _mean(score: Score) -> Cell:
    spread = "" if score.spread is None else f"± {score.spread:.2f}"
    fields = {"sd": score.spread, "seeds": len(score.rows)}
    return dataclasses.replace(cells.percent(score.mean()), spread=spread, fields=fields)


def heuristic_rows(result: Result) -> Mapping[str, Sequence[Rows]]:
    """Each heuristic's pairs of each label (McCoy et al. 2019), for any two-way set that names one for each pair."""
    if result.stored is None or HEURISTIC not in (pairs := result.answers.test.pairs).categories:
        return {}
    if label_space(pairs) != TWO_WAY:
        return {}
    gold = to_classes(pairs, TWO_WAY)
    return {
        kind: [rows[gold[rows] == label] for label in (0, 1)] for kind, rows in pairs.category_rows[HEURISTIC].items()
    }


def _by_heuristic(board: Scoreboard) -> Iterator[Table]:
    for test, column in board.columns.items():
        results = [each for each in column if each.stored]
        if not results or not (kinds := heuristic_rows(results[0])):
            continue
        parts = {
            Column(kind.replace("_", " "), label): kinds[kind][index]
            for index, label in enumerate(HEURISTIC_LABELS)
            for kind in kinds
        }
        rows = [
            [Cell(each.title), *(_mean(each.score_on(own)) if own.size else cells.blank() for own in parts.values())]
            for each in results
        ]
        title, notes = f"Accuracy on {test.label} by label and heuristic", [_reading(results), HEURISTIC_NOTE]
        yield Table(f"main-heuristics-{test.slug}", title, ["Method", *parts], rows, notes, printed=True)

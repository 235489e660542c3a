"""The scores of the members that a study picked, and of all the others."""

from collections.abc import Sequence

from rnli_jax.evaluation.picking import best_member
from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import Cell, Section, Table
from rnli_jax.reporting.finished import FinishedRun, Score
from rnli_jax.reporting.picking import Pick, selection_set
from rnli_jax.util.wording import ranges

SCORE_HEADER = ("Accuracy", "Majority rate", "Macro-F1")
_MOST_OPEN_ROWS = 12


def score_cells(score: Score) -> list[Cell]:
    """An accuracy, and the figures that it should never be read without."""
    return [cells.accuracy(score), cells.percent(score.mean("majority")), cells.percent(score.mean("macro_f1"))]


def section(run: FinishedRun, picks: Sequence[Pick]) -> Section:
    if len(run.members) < 2:  # nothing was picked, and the accuracy table has said it all
        return Section("Members", [])
    return Section("Members", [_picked(run, picks), *_default_member(run), _all(run)])


def _default_member(run: FinishedRun) -> list[str]:
    if run.missing or (on := selection_set(run, None, run.members)) is None:
        return []
    member = best_member(run.record, {member: run.rows(member)[on] for member in run.members}, run.select_by)
    title = grouping.setting_titles(run)[member]
    return [f"Unless told otherwise, predict, export and load use member {member}, {title}: the best on {on.label}."]


def _picked(run: FinishedRun, picks: Sequence[Pick]) -> Table:
    titles = grouping.setting_titles(run)
    rows = []
    for pick in picks:
        setting, indices = titles[pick.members[0]], ", ".join(ranges(pick.members))
        asides = [*([setting] if setting != pick.title else []), f"member{'s' * (len(pick.members) > 1)} {indices}"]
        model = Cell(pick.title, asides=asides, gist="; ".join(asides), fields={"setting": setting, "members": indices})
        basis = cells.blank("no choice")
        if pick.picked_on:
            merit = run.score(pick.members, pick.picked_on).mean(run.select_by)
            fields = {"score": merit, "tries": pick.tries}
            basis = Cell(pick.picked_on.label, asides=[f"{merit:.2f}, the best of {pick.tries}"], fields=fields)
        rows.append([Cell(pick.test.label), model, basis, *score_cells(run.score(pick.members, pick.test))])
    notes = [cells.ACCURACY_NOTE, *cells.flag_notes(rows), *cells.caveats(pick.test for pick in picks)]
    if any(pick.picked_on for pick in picks):
        notes.insert(0, cells.picking_note(run.select_by))
    title, header = "The members behind the figures", ["Test set", "Model", "Picked on", *SCORE_HEADER]
    return Table("picked", title, header, rows, notes, page="open" if len(rows) <= _MOST_OPEN_ROWS else "folded")


def _all(run: FinishedRun) -> Table:
    keys = [*grouping.swept_keys(run), "seed"]
    rows = []
    for member in run.members:
        name = [cells.count(member), *(Cell(run.shown(member, key)) for key in keys)]
        for scored, row in run.rows(member).items():
            figures = [
                cells.percent(value) for value in (row["accuracy"], *row["interval"], row["majority"], row["macro_f1"])
            ]
            rows.append([*name, Cell(scored.label), *figures, Cell("; ".join(cells.flags(Score([row]))))])
    header = ["Member", *keys, "Set", "Accuracy", "Low", "High", "Majority rate", "Macro-F1", "Flags"]
    notes = ["In percent. Low and High are the ends of the accuracy's 95% interval."]
    return Table("members", "Every member on every set", header, rows, notes, page="files")

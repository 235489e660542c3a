"""The scores of the members that a study selected, and of all the others."""

from collections.abc import Sequence

from rnli_jax.evaluation.picking import best_member
from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import Cell, Section, Table
from rnli_jax.reporting.finished import FinishedRun, Score
from rnli_jax.reporting.selection import Selection, selection_set
from rnli_jax.util.wording import ranges

_MOST_OPEN_ROWS = 12


def section(run: FinishedRun, selections: Sequence[Selection]) -> Section:
    if len(run.members) < 2:  # there was no selection, and the accuracy table already has every score
        return Section("Model selection", [])
    return Section("Model selection", [_selected(run, selections), *_default_member(run), _all(run)])


def _default_member(run: FinishedRun) -> list[str]:
    if run.missing or (on := selection_set(run, None, run.members)) is None:
        return []
    member = best_member(run.record, {member: run.rows(member)[on] for member in run.members}, run.select_by)
    title = grouping.setting_titles(run)[member]
    return [f"By default, predict, export and load use member {member}, {title}, which is the best on {on.label}."]


def _selected(run: FinishedRun, selections: Sequence[Selection]) -> Table:
    titles, rows = grouping.setting_titles(run), []
    for each in selections:
        setting, indices = titles[each.members[0]], ", ".join(ranges(each.members))
        details = [*([setting] if setting != each.title else []), f"member{'s' * (len(each.members) > 1)} {indices}"]
        model = Cell(each.title, None, details, "; ".join(details), fields={"setting": setting, "members": indices})
        basis = cells.blank("none")
        if on := each.selection_set:
            score = run.score(each.members, on).mean(run.select_by)
            fields = {"score": score, "candidates": each.candidates}
            basis = Cell(on.label).annotated(f"{score:.2f}, the best of {each.candidates}", fields)
        rows.append([cells.set_name(each.test), model, basis, *cells.scores(run.score(each.members, each.test))])
    notes = [cells.selection_note(run.select_by)] if any(each.selection_set for each in selections) else []
    title, header = "Selected members", ["Test set", "Model", "Selection set", *cells.SCORE_HEADER]
    return Table("picked", title, header, rows, notes, page="open" if len(rows) <= _MOST_OPEN_ROWS else "folded")


def _all(run: FinishedRun) -> Table:
    keys, rows = [*grouping.swept_keys(run), "seed"], []
    for member in run.members:
        name = [cells.count(member), *(Cell(run.shown(member, key)) for key in keys)]
        for scored, row in run.rows(member).items():
            figures = map(cells.percent, (row["accuracy"], *row["interval"], row["majority"], row["macro_f1"]))
            rows.append([*name, Cell(scored.label), *figures, Cell("; ".join(cells.flags(Score([row]))))])
    header = ["Member", *keys, "Set", "Accuracy", "Low", "High", "Majority rate", "Macro-F1", "Flags"]
    notes = ["In percent. Low and High are the ends of the accuracy's 95% interval."]
    return Table("members", "Every member on every set", header, rows, notes, page="files")

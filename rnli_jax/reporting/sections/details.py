"""The members that a study selected: their scores, their learning curves, and what they predict on each set."""

import dataclasses
import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from rnli_jax.data.label_names import NLI_LABELS, is_nli
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.picking import best_member
from rnli_jax.evaluation.statistics import Sample, interval
from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.document import Cell, Column, Element, Point, Section, Series, Table, XYChart
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.selection import Selection, selection_set
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted, ranges

_MOST_OPEN_ROWS = 12
_CHARTS = (("train", "loss", "Training loss", "loss"), ("dev", "accuracy", "Accuracy on data.dev", "accuracy (%)"))
_MEMBER = re.compile(rb'"member": *(\d+)')
_SAMPLE_ERRORS = 8
_LONGEST_SENTENCE = 600
_NOT_FINITE = "not finite"

# The seeds that each title stands for.
Models = dict[str, Members]


def sections(run: FinishedRun, selections: Sequence[Selection]) -> list[Section]:
    members: list[Element] = []
    if len(run.members) > 1:  # otherwise there was no selection, and the accuracy table already has every score
        members = [_selected_members(run, selections), *_default_member(run), _all_members(run)]
    return [Section("Model selection", members), _curves(run, selections), _predictions(run, selections)]


def _default_member(run: FinishedRun) -> list[str]:
    if run.missing or (on := selection_set(run, None, run.members)) is None:
        return []
    member = best_member(run.record, {member: run.rows(member)[on] for member in run.members}, run.select_by)
    title = grouping.setting_titles(run)[member]
    return [f"By default, predict, export and load use member {member}, {title}, which is the best on {on.label}."]


def _selected_members(run: FinishedRun, selections: Sequence[Selection]) -> Table:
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


def _all_members(run: FinishedRun) -> Table:
    keys, rows = [*grouping.swept_keys(run), "seed"], []
    for member in run.members:
        name = [cells.count(member), *(Cell(run.shown(member, key)) for key in keys)]
        for scored, row in run.rows(member).items():
            figures = map(cells.percent, (row["accuracy"], *row["interval"], row["majority"], row["macro_f1"]))
            rows.append([*name, Cell(scored.label), *figures, Cell("; ".join(cells.flags(Score([row]))))])
    header = ["Member", *keys, "Set", "Accuracy", "Low", "High", "Majority rate", "Macro-F1", "Flags"]
    notes = ["In percent. Low and High are the ends of the accuracy's 95% interval."]
    return Table("members", "Every member on every set", header, rows, notes, page="files")


def _curves(run: FinishedRun, selections: Sequence[Selection]) -> Section:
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


def _predictions(run: FinishedRun, selections: Sequence[Selection]) -> Section:
    by_set: dict[ScoredSet, Models] = {}
    for selection in (each for each in selections if run.has_predictions(each.test)):
        models = by_set.setdefault(selection.test, {})
        if list(selection.members) not in models.values():
            models[selection.title] = list(selection.members)
    parts = [Section(scored.label, _elements(run, scored, models)) for scored, models in by_set.items()]
    return Section("Predictions", [], parts)


def _elements(run: FinishedRun, scored: ScoredSet, models: Models) -> list[Element]:
    return [
        _confusion(run, scored, models),
        *_categories(run, scored, models),
        sample_errors(run, scored, models) or "There are no errors on this set.",
    ]


def _confusion(run: FinishedRun, scored: ScoredSet, models: Models) -> Table:
    tallies: dict[tuple[str, str], dict[str, float]] = {}
    for title, members in models.items():
        space, gold = run.space(members[0], scored), run.gold(members[0], scored)
        total = np.sum([metrics.confusion(run.predicted(each, scored), gold, len(space)) for each in members], axis=0)
        lost = len(members) * np.bincount(gold, minlength=len(space)) - total.sum(axis=1)
        for label, counts in zip(space, (np.column_stack([total, lost]) / len(members)).tolist(), strict=True):
            tallies[title, label] = dict(zip([*space, *[_NOT_FINITE] * bool(lost.any())], counts, strict=False))
    labels = dict.fromkeys(label for _, label in tallies)
    order = (*(NLI_LABELS if is_nli(labels) else labels), _NOT_FINITE)
    answers = [answer for answer in order if any(answer in tally for tally in tallies.values())]
    means = any(len(members) > 1 for members in models.values())

    def entry(tally: dict[str, float], answer: str) -> Cell:
        if answer not in tally:
            return cells.blank("-")
        cell = Cell(f"{tally[answer]:,.1f}", tally[answer]) if means else cells.count(int(tally[answer]))
        return dataclasses.replace(cell, shade=tally[answer] / max(sum(tally.values()), 1))

    rows = [[*map(Cell, names), *(entry(tally, answer) for answer in answers)] for names, tally in tallies.items()]
    header = [Column("Model"), Column("Label"), *(Column(answer, "Predicted") for answer in answers)]
    notes = [f"Counts of pairs{', as a mean over seeds' * means}. Darker is a larger share of the row."]
    return Table(f"confusion-{scored.slug}", f"Confusion matrices on {scored.label}", header, rows, notes)


def _categories(run: FinishedRun, scored: ScoredSet, models: Models) -> list[Table]:
    correct, rows = [run.correct(members, scored) for members in models.values()], []
    for column, categories in run.pairs(scored).category_rows.items():
        for category, indices in categories.items():
            groups = run.groups(scored).take(indices)
            samples = (Sample.of(right[:, indices]) for right in correct)
            figures = [cells.estimate(100 * float(each.values.mean()), interval(each, groups)) for each in samples]
            rows.append([Cell(column), Cell(category), cells.count(len(indices)), *figures])
    header = [*map(Column, ("Kind", "Category", "Pairs")), *(Column(title, "Accuracy") for title in models)]
    notes = [
        "In percent, as a mean over seeds, with 95% intervals. A pair may be in several categories of one kind, or "
        "in none."
    ]
    title = f"Accuracy by category on {scored.label}"
    return [Table(f"categories-{scored.slug}", title, header, rows, notes)] if rows else []


def _shortened(sentence: str) -> Cell:
    if (rest := len(sentence) - _LONGEST_SENTENCE) <= 0:
        return Cell(sentence)
    return Cell(f"{sentence[:_LONGEST_SENTENCE]} [and {counted(rest, 'more character')}]")


def sample_errors(run: FinishedRun, scored: ScoredSet, models: Models) -> Table | None:
    pairs, members = run.pairs(scored), [seeds[0] for seeds in models.values()]
    correct = run.correct(members, scored)
    wrong = np.flatnonzero(~correct.all(axis=0))
    if not wrong.size:
        return None
    distinct = list({(pairs.premises[index], pairs.hypotheses[index]): index for index in wrong.tolist()}.values())
    places = np.unique(np.linspace(0, len(distinct) - 1, _SAMPLE_ERRORS).round().astype(int))
    # NO_CLASS is -1, so it takes the last name.
    answers = [np.array([*run.space(member, scored), _NOT_FINITE])[run.predicted(member, scored)] for member in members]

    rows = []
    for index in (distinct[place] for place in places):
        given = [
            Cell(str(answer[index]), tone="" if right[index] else "loss")
            for answer, right in zip(answers, correct, strict=True)
        ]
        sentences = map(_shortened, (pairs.premises[index], pairs.hypotheses[index]))
        rows.append([*sentences, Cell(pairs.label_names[pairs.labels[index]]), *given])
    header = [*map(Column, ("Premise", "Hypothesis", "Label")), *(Column(title, "Predicted") for title in models)]
    notes = [f"Evenly spaced among the {counted(wrong.size, 'pair')} with a wrong prediction, which is in bold."]
    notes += ["Predictions are from each model's first seed."] * any(len(seeds) > 1 for seeds in models.values())
    return Table(f"errors-{scored.slug}", f"Sample errors on {scored.label}", header, rows, notes)

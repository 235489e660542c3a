"""What the selected members predict on each set: confusion matrices, accuracy by category, and sample errors."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from rnli_jax.data.label_names import NLI_LABELS, is_nli
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.statistics import Sample, interval
from rnli_jax.reporting import cells
from rnli_jax.reporting.document import Cell, Column, Element, Section, Table
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.selection import Selection
from rnli_jax.util.wording import counted

_SAMPLE_ERRORS = 8
_LONGEST_SENTENCE = 600
_NOT_FINITE = "not finite"

# The seeds that each title stands for.
Models = dict[str, Members]


def section(run: FinishedRun, selections: Sequence[Selection]) -> Section:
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

"""The report on checkpoints and on files of predictions."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.labels import TWO_WAY, label_space, to_classes
from rnli_jax.evaluation.benchmarks import HARD
from rnli_jax.evaluation.statistics import Sample, interval
from rnli_jax.evaluation.systems import Answers, Benchmark, Comparison, System, as_results, compare
from rnli_jax.evaluation.systems_folder import SystemsFolder
from rnli_jax.reporting import cells
from rnli_jax.reporting.document import Cell, Element, Finding, Header, Report, Section, Table, grouped
from rnli_jax.reporting.finished import Score, scored_sets
from rnli_jax.reporting.report import write_files
from rnli_jax.reporting.titles import shortener, titles
from rnli_jax.util.wording import counted, listed, span

_HEURISTIC = "heuristic"
_WORST, _FEWEST_PAIRS = 3, 20
_FEW_GROUPS = 100
_TWO_WAY = "two-way"
_TWO_WAY_NOTE = (
    "Two-way: the system does not tell neutral from contradiction, so both count as not_entailment, and on both sides "
    "of a comparison."
)
_WORST_NOTE = (
    f"The worst categories are each set's {_WORST} lowest, of those with at least {_FEWEST_PAIRS} pairs. The lowest of "
    "many is partly luck."
)
_SEEN = (
    "What a system was trained on cannot be known from here. It may have been trained on any of these sets, or on "
    "their corpora, so check its model card before reading a score as held out or as transfer."
)

Rows = NDArray[np.intp]


def system_titles(answers: Sequence[Answers]) -> dict[System, str]:
    """Without the user's folders, and distinct."""
    systems = list(dict.fromkeys(each.system for each in answers))
    stems = titles(each.name for each in systems if each.is_path)
    wanted = {each: stems[each.name] if each.is_path else each.name for each in systems}
    counts = collections.Counter(wanted.values())
    return {
        each: title if counts[title] == 1 else f"{title} ({each.checksum[-6:] or 'file' * each.is_path or 'named'})"
        for each, title in wanted.items()
    }


def write_systems_report(folder: SystemsFolder) -> Report:
    """Writes `results.json` and the report, of everything that the folder holds."""
    with folder.files.shared_files("report"):
        answers = folder.load()
        storage.write_json(folder.files.results, as_results(answers, system_titles(answers)))
        write_files(folder.files, report := systems_report(answers))
    return report


def systems_report(answers: Sequence[Answers]) -> Report:
    names, comparisons = _Names(answers), compare(answers)
    tests = list(names.sets)
    answers = sorted(answers, key=lambda each: (tests.index(each.test), list(names.systems).index(each.system)))
    described = [f"{title}: {system.description}" for system, title in names.systems.items() if system.description]
    shortcuts = [*_heuristics(names, answers), *_hard_subsets(names, answers)]
    sections = [
        Section("Accuracy", [_accuracy(names, answers), *described]),
        Section("Comparisons", [_comparisons(names, comparisons)] if comparisons else []),
        Section("Shortcuts", shortcuts),
        Section("Categories", [*_worst_categories(names, answers), *_all_categories(names, answers)]),
    ]
    seeds = span([len(each.logits) for each in answers], "seed")
    origin = f"{counted(len(names.systems), 'system')} with {seeds}, on {counted(len(tests), 'set')}."
    title = (
        f"Evaluation of {listed(names.systems.values()) if len(names.systems) < 3 else f'{len(names.systems)} systems'}"
    )
    summary = list(_findings(names, answers, comparisons))
    return Report(title, origin, [_SEEN], summary, [each for each in sections if each.elements])


class _Names:
    """The first columns of a table. With one system, there is no column for it."""

    def __init__(self, answers: Sequence[Answers]) -> None:
        self.systems = system_titles(answers)
        tests = list(dict.fromkeys(each.test for each in answers))
        rows = [{"data": each.name, "fingerprint": each.fingerprint, "n": len(each.pairs)} for each in tests]
        specs = [each.name for each in tests]
        sets = scored_sets(rows, shortener(specs), titles(specs))
        self.sets = {each: sets[each.name, each.fingerprint] for each in tests}
        self.header = ["Set", "System"] if len(self.systems) > 1 else ["Set"]

    def of(self, answers: Answers) -> list[Cell]:
        scored = self.sets[answers.test]
        name = Cell(scored.label).annotated(counted(scored.n, "pair"), {"pairs": scored.n}, brief=True)
        return [name, Cell(self.systems[answers.system])][: len(self.header)]


def _score(answers: Answers) -> Score:
    rows = [{**summary, "diverged": False} for summary in answers.summaries]
    return Score(rows, lambda: interval(Sample.of(answers.correct), answers.test.groups))


def _accuracy_on(answers: Answers, rows: Rows) -> Cell:
    if not rows.size:
        return cells.blank()
    sample = Sample.of(answers.correct[:, rows])
    cell = cells.estimate(100 * float(sample.values.mean()), interval(sample, answers.test.groups.take(rows)))
    # A part of a set may rightly get one answer throughout, so it raises no flag.
    seeds = [{"accuracy": 100 * value, "top_share": 0, "diverged": False} for value in sample.values.tolist()]
    return cells.with_seeds(cell, Score(seeds))


def _marked(cell: Cell, *sides: Answers) -> Cell:
    if not any(side.is_folded for side in sides):
        return cell
    return dataclasses.replace(cell, flags=[*cell.flags, _TWO_WAY], footnotes=[*cell.footnotes, _TWO_WAY_NOTE])


def _accuracy(names: _Names, answers: Sequence[Answers]) -> Table:
    rows = []
    for each in answers:
        accuracy, *others = cells.scores(_score(each))
        rows.append([*names.of(each), _marked(accuracy, each), *others])
    folds = any(each.space != each.classes for each in answers)
    notes = ["On a two-way set, a predicted neutral or contradiction counts as not_entailment."] * folds
    notes += [
        f"{names.systems[each.system]} saw only the start of {counted(each.cut, 'long sentence')} of "
        f"{names.sets[each.test].label}."
        for each in answers
        if each.cut
    ]
    notes += [
        f"{scored.label} is built from only {test.groups.count} templates or sentences, so its interval is wide."
        for test, scored in names.sets.items()
        if test.groups.count < min(_FEW_GROUPS, scored.n / 10)
    ]
    title = "Accuracy" if len(names.systems) > 1 else f"Accuracy of {names.systems[answers[0].system]}"
    return Table("accuracy", title, [*names.header, *cells.SCORE_HEADER], rows, notes, printed=True)


def _comparisons(names: _Names, comparisons: Sequence[Comparison]) -> Table:
    rows = [[*names.of(ours), _marked(cells.difference(found), ours, base)] for ours, base, found in comparisons]
    title = f"Difference from {names.systems[comparisons[0].baseline.system]}"
    notes = [cells.testing_note("the rows of this table")]
    return Table("comparisons", title, [*names.header, "Difference"], rows, notes, printed=True)


def _by_heuristic(test: Benchmark) -> dict[str, Rows]:
    return test.pairs.category_rows.get(_HEURISTIC, {}) if label_space(test.pairs) == TWO_WAY else {}


def _heuristics(names: _Names, answers: Sequence[Answers]) -> Iterator[Table]:
    """The six cells of McCoy et al. 2019, for any two-way set that names a heuristic for each pair."""
    for test in filter(_by_heuristic, names.sets):
        gold, kinds = to_classes(test.pairs, TWO_WAY), _by_heuristic(test)
        rows = [
            [*names.of(each)[1:], Cell(kind), *(_accuracy_on(each, chosen[gold[chosen] == label]) for label in (0, 1))]
            for each in answers
            if each.test == test
            for kind, chosen in kinds.items()
        ]
        scored, header = names.sets[test], [*names.header[1:], "Heuristic", "Entailed", "Non-entailed"]
        notes = ["A system that follows a heuristic is right on its entailed pairs and wrong on the others."]
        yield Table(f"heuristics-{scored.slug}", f"By heuristic on {scored.label}", header, rows, notes, printed=True)


def _hard_subsets(names: _Names, answers: Sequence[Answers]) -> Iterator[Table]:
    """A hard subset that was scored as a set of its own gets no second row."""
    parts = [
        (each, name, chosen) for each in answers for name, chosen in each.test.pairs.category_rows.get(HARD, {}).items()
    ]
    within = {(each.system, name) for each, name, chosen in parts if len(chosen) < len(each.test.pairs)}
    rows, subsets = [], []
    for each, name, chosen in parts:
        if (rest := np.setdiff1d(np.arange(len(each.test.pairs)), chosen)).size or (each.system, name) not in within:
            hard = _accuracy_on(each, chosen).annotated(counted(len(chosen), "pair"), {"pairs": len(chosen)})
            rows.append([*names.of(each), _marked(hard, each), _marked(_accuracy_on(each, rest), each)])
            subsets.append(name)
    if rows:
        notes = [f"Hard pairs are those of {listed(subsets)}, which a hypothesis-only model got wrong."]
        yield Table("hard-subsets", "Hard subsets", [*names.header, "Hard", "The rest"], rows, notes, printed=True)


def _categories(test: Benchmark, fewest: int = 1, *skipped: str) -> list[tuple[str, str, Rows]]:
    """The kind, name and pairs of each."""
    kinds = {kind: each for kind, each in test.pairs.category_rows.items() if kind not in (HARD, *skipped)}
    return [(kind, name, rows) for kind in kinds for name, rows in kinds[kind].items() if len(rows) >= fewest]


def _worst_categories(names: _Names, answers: Sequence[Answers]) -> Iterator[Table]:
    notes = [_WORST_NOTE]
    for number, (system, title) in enumerate(names.systems.items()):
        rows = []
        for each in (each for each in answers if each.system == system):
            large = _categories(each.test, _FEWEST_PAIRS, *[_HEURISTIC] * bool(_by_heuristic(each.test)))
            means = [each.correct[:, chosen].mean() for _, _, chosen in large]
            for kind, name, chosen in (large[index] for index in np.argsort(means, kind="stable")[:_WORST]):
                category = Cell(name).annotated(kind, {"kind": kind})
                figures = cells.count(len(chosen)), _accuracy_on(each, chosen)
                rows.append([Cell(names.sets[each.test].label), category, *figures])
        if rows:
            header = ["Set", "Category", "Pairs", "Accuracy"]
            yield Table(f"worst-categories-{number}", f"Worst categories of {title}", header, rows, notes, printed=True)


def _all_categories(names: _Names, answers: Sequence[Answers]) -> Iterator[Element]:
    for test, scored in names.sets.items():
        own = [each for each in answers if each.test == test]
        rows = [
            [Cell(kind), Cell(name), cells.count(len(chosen)), *(_accuracy_on(each, chosen) for each in own)]
            for kind, name, chosen in _categories(test)
        ]
        if rows:
            header: Header = [
                "Kind",
                "Category",
                "Pairs",
                *grouped(["Accuracy"], *(names.systems[a.system] for a in own)),
            ]
            yield Table(f"categories-{scored.slug}", f"Every category of {scored.label}", header, rows, page="folded")


def _findings(names: _Names, answers: Sequence[Answers], comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    for system, title in names.systems.items():
        scores = {names.sets[each.test].label: _score(each) for each in answers if each.system == system}
        weak = [label for label, score in scores.items() if score.interval[0] <= score.mean("majority")]
        details = [f"Not clearly above the majority rate on {listed(weak)}."] if weak else []
        if len(weak) < len(scores):
            details.insert(0, f"Above the majority rate on {counted(len(scores) - len(weak), 'set')}.")
        verdicts = collections.defaultdict(list)
        for each in (each for each in comparisons if each.ours.system == system):
            verdicts[cells.verdict(each.difference)].append(names.sets[each.ours.test].label)
        baseline = next(iter(names.systems.values()))
        details += [f"Against {baseline} on {listed(sets)}: {verdict}." for verdict, sets in verdicts.items()]
        yield Finding(title, details)

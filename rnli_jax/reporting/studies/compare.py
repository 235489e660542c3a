"""Compares every method with the baseline: its gain on hard pairs, its in-domain cost, and its transfer."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.picking import merit
from rnli_jax.evaluation.statistics import Difference, Sample, corrected, difference, interval
from rnli_jax.reporting import cells, grouping
from rnli_jax.reporting.comparisons import BASELINE, Comparisons
from rnli_jax.reporting.document import Cell, Finding, Header, Point, Section, Series, Table, XYChart, grouped
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.grouping import MethodInfo
from rnli_jax.reporting.sections import opening
from rnli_jax.reporting.selection import Selection, corpus_of, in_domain_set, on_every_set, selection_set, sets_to_test
from rnli_jax.reporting.studies.findings import Findings, StudyError, register, require_one_baseline, verdicts
from rnli_jax.util.wording import counted

# The published hard set for each training corpus.
_HARD_SETS = {"snli": "snli_hard:test", "demo": "demo:unbiased"}
# With fewer, selection would be mostly luck.
_FEWEST_PAIRS = 50
_CONTROL_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)
_CONTROL = "Control: the baseline's logits minus w times the hypothesis-only model's, for w from 0 to 1"
_HARD_NOTE = (
    "Hard pairs are those on which the hypothesis alone misleads. A model can gain there just by predicting against "
    "the bias, without using the premise any better, so weigh each gain against its in-domain cost."
)


@dataclasses.dataclass(frozen=True, eq=False)
class _Subset:
    """Some `rows` of a scored set."""

    run: FinishedRun
    whole: ScoredSet
    rows: NDArray[np.intp]
    label: str

    @classmethod
    def all_of(cls, run: FinishedRun, scored: ScoredSet) -> "_Subset":
        return cls(run, scored, np.arange(scored.n), scored.label)

    @functools.cached_property
    def groups(self) -> Groups:
        return self.run.groups(self.whole).take(self.rows)

    def sample(self, members: Members) -> Sample:
        return Sample.of(self.run.correct(members, self.whole)[:, self.rows])

    def score(self, members: Members, logits: Sequence[NDArray[np.floating]] | None = None) -> Score:
        """The score of these members on the subset, or of other `logits` for the whole set, one array a member."""
        own = [self.run.logits(member, self.whole) for member in members] if logits is None else logits
        pairs, classes = self.run.pairs(self.whole).take(self.rows, self.label), self.run.classes(members[0])
        stacked = np.stack(own)[:, self.rows]
        summaries = metrics.summaries(stacked, classes, pairs, self.groups)
        rows = [row | summary for row, summary in zip(self.run.score(members, self.whole).rows, summaries, strict=True)]
        return Score(rows, lambda: interval(Sample.of(metrics.correct(stacked, classes, pairs)), self.groups))


def _hard_part(run: FinishedRun, scored: ScoredSet, hypothesis_only: Members) -> _Subset | None:
    """The pairs that most of the hypothesis-only members get wrong, if there are enough."""
    if not (hypothesis_only := run.scored_on(scored, hypothesis_only)):
        return None
    rows = np.flatnonzero(run.correct(hypothesis_only, scored).mean(axis=0) < 0.5)
    return _Subset(run, scored, rows, f"the hard pairs of {scored.label}") if len(rows) >= _FEWEST_PAIRS else None


def _hard_test_set(run: FinishedRun, source: ScoredSet, hypothesis_only: Members) -> _Subset | None:
    """The corpus's published hard set if that was scored, or else the hard part of the in-domain set."""
    name = _HARD_SETS.get(corpus_of(source.name.partition("+")[0]) or "")
    named = next((each for each in sets_to_test(run) if each.untitled == name), None)
    return _Subset.all_of(run, named) if named else _hard_part(run, source, hypothesis_only)


def _hard_selection_set(run: FinishedRun, hard: _Subset, members: Members, hypothesis_only: Members) -> _Subset | None:
    """The selection set for a hard test set. The dev set shares the bias, so only its hard pairs are used."""
    if (on := selection_set(run, hard.whole, members)) is None:
        return None
    biased = on in run.sets_as("dev", members)
    return (_hard_part(run, on, hypothesis_only) if biased else None) or _Subset.all_of(run, on)


@dataclasses.dataclass(frozen=True, eq=False)
class _Setup:
    """The members that are compared, and the in-domain (`source`) and `hard` test sets."""

    run: FinishedRun
    baseline: Members
    hypothesis_only: Members
    grids: Mapping[MethodInfo, Sequence[Members]]
    source: _Subset
    hard: _Subset

    @property
    def settings(self) -> list[Members]:
        return [setting for grid in self.grids.values() for setting in grid]

    def differences(self, on: _Subset) -> dict[int, Difference]:
        """Each setting's difference from the baseline, by its first member and corrected for all the settings."""
        baseline = on.sample(self.baseline)
        return corrected({each[0]: difference(on.sample(each), baseline, on.groups) for each in self.settings})


def _setup(run: FinishedRun) -> _Setup:
    if (source := in_domain_set(run, run.members)) is None:
        raise StudyError("it needs a test set from the training corpus")
    members = run.scored_on(source)
    baselines, others = grouping.split_baselines(run, members)
    split = grouping.group_by(others, lambda member: grouping.method_of(run, member).role == "hypothesis_only")
    hypothesis_only = [member for member in split.get(True, []) if not run.score([member], source).diverged]
    if not baselines or not (grids := grouping.settings_by_method(run, split.get(False, []))):
        raise StudyError("it needs a finished baseline and a finished member of a debiasing method")
    require_one_baseline(run)
    if (hard := _hard_test_set(run, source, hypothesis_only)) is None:
        raise StudyError("it needs snli_hard for SNLI, or a finished hypothesis-only member with enough test errors")
    if run.scored_on(hard.whole, members) != members:
        raise StudyError(f"some members were not scored on {hard.whole.label}")
    return _Setup(run, baselines, hypothesis_only, grids, _Subset.all_of(run, source), hard)


@register("compare", keeps_targets=True, shares_strengths=False)
def study(run: FinishedRun) -> Findings:
    setup = _setup(run)
    hard = setup.hard.whole
    on = _hard_selection_set(run, setup.hard, run.scored_on(hard), setup.hypothesis_only)
    selected = {
        method: max(grid, key=lambda setting: merit(on.score(setting).rows, run.select_by)) if on else grid[0]
        for method, grid in setup.grids.items()
    }
    transfer = Comparisons(run, [test for test in sets_to_test(run) if test not in (setup.source.whole, hard)])
    tested = {side: setup.differences(side) for side in (setup.source, setup.hard)}

    summary = list(map(Finding, [_selection_note(run, on), *_cautions(setup)]))
    for side in (setup.hard, setup.source):
        by_title = {method.title: tested[side][setting[0]] for method, setting in selected.items()}
        summary += verdicts(f"On {side.label}, against the baseline", by_title)
    for method in setup.grids:
        summary += verdicts(f"{method.title} on other corpora", transfer.against(method, BASELINE))
    sections = [
        Section("Hard-set gain and in-domain cost", [_chart(setup), _table(setup, tested, selected, on)]),
        Section("Transfer to other corpora", [_transfer_table(setup, transfer)] if transfer.by_test else []),
    ]
    selections = [Selection(grouping.method_of(run, setup.baseline[0]).title, setup.baseline, hard)]
    selections += [
        Selection(method.title, setting, hard, on.whole if on else None, len(setup.grids[method]))
        for method, setting in selected.items()
    ]
    rows = [cell for selection in selections for cell in on_every_set(run, selection)]
    first = list(_opening(setup, selected, tested))
    return Findings("Comparison of the methods", summary, sections, selections, first, rows)


def _opening(
    setup: _Setup, selected: Mapping[MethodInfo, Members], tested: Mapping[_Subset, Mapping[int, Difference]]
) -> Iterator[str]:
    method = max(selected, key=lambda each: tested[setup.hard][selected[each][0]].points)
    gain, loss = (tested[side][selected[method][0]] for side in (setup.hard, setup.source))
    accuracy = setup.hard.score(selected[method]).mean()
    yield (
        f"{method.title} does best of the methods on {setup.hard.label}: {accuracy:.2f}, which is "
        f"{abs(gain.points):.2f} points {'below' if gain.points < 0 else 'above'} the baseline."
    )
    yield from opening.noise({setup.hard.label: gain})
    yield opening.cost(setup.source.label, loss, method.title)
    yield from opening.best_of(len(selected))


def _cautions(setup: _Setup) -> Iterator[str]:
    if setup.source.score(setup.baseline).diverged:
        yield "The baseline diverged, so a gain over it is no evidence for a method."
    if any(setup.run.value(setting[0], "train.keep") == "best" for setting in setup.settings):
        yield "Each member's best epoch was selected on data.dev, whose bias works against the debiasing methods."


def _selection_note(run: FinishedRun, on: _Subset | None) -> str:
    if on is None:
        return "There is no selection set, so each method's first setting is used."
    note = f"Each method's setting was selected on {on.label} ({counted(len(on.rows), 'pair')})."
    if len(on.rows) < on.whole.n:
        return f"{note} These are the pairs that the run's hypothesis-only models get wrong."
    return note + " It shares the bias, and so favours the least debiased setting." * (on.whole in run.sets_as("dev"))


def _control(setup: _Setup) -> list[Point]:
    """The trade-off that needs no debiased training: subtract the hypothesis-only logits from the baseline's."""
    run = setup.run
    if len(setup.hard.rows) < setup.hard.whole.n:  # it would gain from the same noise that defined the hard pairs
        return []
    by_seed = {run.value(member, "seed"): member for member in setup.hypothesis_only}
    pairs = {member: by_seed[seed] for member in setup.baseline if (seed := run.value(member, "seed")) in by_seed}

    def accuracy(on: _Subset, weight: float) -> float:
        logits = [run.logits(full, on.whole) - weight * run.logits(bias, on.whole) for full, bias in pairs.items()]
        return on.score(list(pairs), logits).mean()

    return [Point(accuracy(setup.source, each), accuracy(setup.hard, each)) for each in _CONTROL_WEIGHTS if pairs]


def _chart(setup: _Setup) -> XYChart:
    def point(setting: Members) -> Point:
        hard = setup.hard.score(setting)
        return Point(setup.source.score(setting).mean(), hard.mean(), hard.interval)

    grids = {grouping.method_of(setup.run, setup.baseline[0]): [setup.baseline], **setup.grids}
    series = [Series(method.title, list(map(point, grid))) for method, grid in grids.items()]
    title, control = "Hard-set accuracy against in-domain accuracy, for each setting", Series(_CONTROL, _control(setup))
    labels = f"accuracy on {setup.source.label}", f"accuracy on {setup.hard.label}"
    return XYChart("compare-trade-off", title, *labels, series, scatter=True, reference=control)


def _table(
    setup: _Setup,
    tested: Mapping[_Subset, Mapping[int, Difference]],
    selected: Mapping[MethodInfo, Members],
    on: _Subset | None,
) -> Table:
    run, titles, rows = setup.run, grouping.setting_titles(setup.run), []
    for setting in filter(None, [setup.baseline, setup.hypothesis_only, *setup.settings]):
        name = Cell(titles[setting[0]], fields={"selected": int(setting in selected.values())})
        row = [name.annotated("selected", brief=True) if name.fields["selected"] else name]
        row += [cells.percent(on.score(setting).mean(run.select_by))] if on else []
        for side, found in tested.items():
            row += [cells.accuracy(side.score(setting)), cells.difference(found.get(setting[0]))]
        rows.append(row)
    columns = grouped((side.label for side in tested), "Accuracy", "vs. baseline")
    header: Header = ["Setting", *([f"Selection {cells.METRIC_TITLES[run.select_by]}"] if on else []), *columns]
    notes = [_selection_note(run, on), _HARD_NOTE, cells.testing_note("the number of settings")]
    return Table("compare", "Every setting, and its difference from the baseline", header, rows, notes, printed=True)


def _transfer_table(setup: _Setup, transfer: Comparisons) -> Table:
    rows = []
    for test, each in transfer.by_test.items():
        name, baseline = cells.target_name(test, each.selection_set), each.baseline.score
        margins = (cells.difference(transfer.against(method, BASELINE).get(test)) for method in setup.grids)
        rows.append([name, cells.majority(baseline), cells.accuracy(baseline), *margins])
    header = ["Target", "Majority rate", "Baseline", *(method.title for method in setup.grids)]
    notes = [
        "Here each method's setting is selected again for each target, while the baseline is not tuned. The transfer "
        "study has controls for that advantage.",
        cells.selection_note(setup.run.select_by),
        cells.testing_note("the number of targets"),
    ]
    title = "Other corpora: the baseline's test accuracy, and each method's difference from it"
    return Table("compare-transfer", title, header, rows, notes, printed=True)

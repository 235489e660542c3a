"""Figure 3 of Belinkov et al. 2019: does debiased pre-training help when there is some data from the target?"""

import collections
import dataclasses
import statistics
from collections.abc import Collection, Mapping, Sequence

from rnli_jax.config.sweeps import parent_of
from rnli_jax.evaluation.statistics import Difference, corrected
from rnli_jax.reporting import cells, grouping, published
from rnli_jax.reporting.document import Cell, Point, Section, Series, Table, XYChart
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.sections import opening
from rnli_jax.reporting.selection import Selection, sets_to_test
from rnli_jax.reporting.studies.findings import Findings, StudyError, register, verdicts
from rnli_jax.util.wording import counted

_INIT, _SHARE = "train.init_from", "data.share"
# Curves are compared with those of the highest rank.
_OTHER_RANK, _SCRATCH_RANK, _BASELINE_RANK = range(3)
_PUBLISHED_NOTE = (
    f"Published: {published.SOURCE}, Figure 3 (a plot, with no exact values). With larger models and all of SNLI, the "
    "methods gained little or nothing on MultiNLI, and helped on SICK at most sizes. The authors' code misread SICK's "
    "premises, so that finding is not comparable."
)


@dataclasses.dataclass(frozen=True, eq=False)
class _Curve:
    """Members that differ only in their seed and share of one training set. `points` has the seeds at each share."""

    test: ScoredSet
    initialization: str
    title: str
    rank: int
    points: Mapping[float, Members]


@register("finetune")
def study(run: FinishedRun) -> Findings:
    source = run.record.config["data.train"]
    tuned = [member for member in run.members if run.value(member, "data.train") != source]
    if not (by_set := {test: _curves(run, test, run.scored_on(test, tuned)) for test in sets_to_test(run, tuned)}):
        raise StudyError(f"no finished member with a test set was trained on anything but {source}")
    references = {curve: _reference(run, curve, curves) for curves in by_set.values() for curve in curves}

    # Each initialization is one hypothesis, tested at every size of every target.
    families: dict[str, dict[tuple[_Curve, float], Difference]] = collections.defaultdict(dict)
    for curve, reference in references.items():
        for share, members in curve.points.items():
            if reference and share in reference.points:
                subject = f"{curve.initialization} against {reference.initialization.lower()}"
                families[subject][curve, share] = run.difference(members, reference.points[share], curve.test)

    def named(curve: _Curve, share: float) -> str:
        size = counted(_pairs(run, curve.points[share]), "pair")
        return f"{curve.test.label} at {size}{curve.title.removeprefix(curve.initialization)}"

    summary, first, found = [], [], dict[tuple[_Curve, float], Difference]()
    for subject, family in families.items():
        found |= corrected(family)
        by_name = {named(*point): found[point] for point in family}
        mean = statistics.fmean(each.points for each in by_name.values())
        first += [f"{subject}: {mean:+.2f} points, as a mean over {counted(len(family), 'comparison')}."]
        first += opening.noise(by_name, "comparison")
        summary += verdicts(f"{subject}, corrected for {counted(len(family), 'comparison')}", by_name)
    charts = [_chart(run, test, curves) for test, curves in by_set.items()]
    selections = [Selection(curve.title, curve.points[max(curve.points)], curve.test) for curve in references]
    last = "The main table and the sections below describe each curve's largest training size."
    table = _table(run, by_set, found, set(references.values()))
    section = Section("Accuracy by training size", [*charts, table, _PUBLISHED_NOTE, last])
    return Findings("Fine-tuning on the targets", summary, [section], selections, first, selections)


def _pairs(run: FinishedRun, members: Members) -> int:
    return run.training_set(members[0])["n"]


def _curves(run: FinishedRun, test: ScoredSet, members: Members) -> list[_Curve]:
    parents = {member: parent_of(run.record.members[member]) for member in members}
    pretrained = grouping.by_method(run, {parent for parent in parents.values() if parent is not None})
    keys = {method: grouping.varying_keys(run, own) for method, own in pretrained.items()}

    def initialization(member: int) -> tuple[str, int]:
        if not run.value(member, _INIT):
            return "No pre-training", _SCRATCH_RANK
        if (parent := parents[member]) is None:
            return f"From {run.shown(member, _INIT)}", _OTHER_RANK
        method = grouping.method_of(run, parent)
        title = grouping.with_values(run, f"{method.title} pre-training", parent, keys[method])
        return title, _BASELINE_RANK if method.is_baseline else _OTHER_RANK

    other_keys, curves = grouping.varying_keys(run, members, (_INIT, _SHARE)), []
    for (name, rank), own in grouping.group_by(members, initialization).items():
        for alike in run.record.by_setting(own, (_INIT, _SHARE)):
            points = dict(sorted(grouping.group_by(alike, lambda member: run.value(member, _SHARE)).items()))
            curves.append(_Curve(test, name, grouping.with_values(run, name, alike[0], other_keys), rank, points))
    return sorted(curves, key=lambda curve: curve.rank != _BASELINE_RANK)


def _reference(run: FinishedRun, curve: _Curve, curves: Sequence[_Curve]) -> _Curve | None:
    """The most similar curve with baseline pre-training, or failing that with none."""
    if curve.rank == (best := max(each.rank for each in curves)):
        return None
    candidates = {tuple(each.points[min(each.points)]): each for each in curves if each.rank == best}
    return candidates[tuple(grouping.most_similar(run, curve.points[min(curve.points)], list(candidates)))]


def _chart(run: FinishedRun, test: ScoredSet, curves: Sequence[_Curve]) -> XYChart:
    def point(members: Members) -> Point:
        score = run.score(members, test)
        return Point(_pairs(run, members), score.mean(), score.interval)

    series = [Series(curve.title, list(map(point, curve.points.values()))) for curve in curves]
    labels = ("training pairs from the target", "accuracy (%), with 95% intervals")
    return XYChart(f"finetune-{test.slug}", f"Accuracy on {test.label}", *labels, series, log_x=True)


def _table(
    run: FinishedRun,
    by_set: Mapping[ScoredSet, Sequence[_Curve]],
    found: Mapping[tuple[_Curve, float], Difference],
    references: Collection[_Curve | None],
) -> Table:
    rows = []
    for test, curves in by_set.items():
        for curve, share in sorted(((each, share) for each in curves for share in each.points), key=lambda at: at[1]):
            members = curve.points[share]
            name = [cells.set_name(test), cells.count(_pairs(run, members)), Cell(curve.title)]
            margin = cells.blank("reference") if curve in references else cells.difference(found.get((curve, share)))
            rows.append([*name, *cells.scores(run.score(members, test)), margin])
    header = ["Test set", "Training pairs", "Initialization", *cells.SCORE_HEADER, "vs. reference"]
    notes = [cells.testing_note("all the sizes and targets of each initialization")]
    return Table("finetune", "Test accuracy after fine-tuning", header, rows, notes, printed=True)

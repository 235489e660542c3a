"""Figure 3 of Belinkov et al. 2019: does debiased pre-training help when there is some data from the target?"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from rnli_jax.config.sweeps import parent_of
from rnli_jax.evaluation.statistics import Difference, corrected
from rnli_jax.reporting import cells, grouping, picking, published
from rnli_jax.reporting.document import Cell, LineChart, Point, Section, Series, Table
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.grouping import BASELINE
from rnli_jax.reporting.picking import Pick
from rnli_jax.reporting.sections.members import SCORE_HEADER, score_cells
from rnli_jax.reporting.studies.findings import Findings, UnfitError, verdicts
from rnli_jax.util.wording import counted

_START, _SHARE = "train.init_from", "data.share"
_FRESH = "No pre-training"
_PUBLISHED_NOTE = (
    f"Published: {published.SOURCE}, Figure 3, which we have no exact values for. With larger models and all of SNLI, "
    "the methods gained little or nothing on MultiNLI, and helped on SICK at most sizes. Its SICK premises were "
    "misread, so that finding is not comparable."
)


@dataclasses.dataclass(frozen=True, eq=False)
class _Curve:
    """Members that are alike but for their share of one training set.

    Attributes:
        rank: How good a reference the curve is for the others: baseline pre-training, then none, then not at all (0).
        points: The seeds at each share, smallest first.
    """

    start: str
    title: str
    rank: int
    points: Mapping[float, Members]

    @property
    def member(self) -> int:
        return next(iter(self.points.values()))[0]


def study(run: FinishedRun) -> Findings:
    source = run.record.config["data.train"]
    tuned = [member for member in run.members if run.value(member, "data.train") != source]
    by_set = {test: _curves(run, run.scored_on(test, tuned)) for test in picking.sets_to_test(run, tuned)}
    if not by_set:
        raise UnfitError(f"no finished member with a test set was trained on anything but {source}")

    # Each way to start is one hypothesis, tried at every size of every target.
    families: dict[tuple[str, str], dict[tuple[ScoredSet, _Curve, float], Difference]] = collections.defaultdict(dict)
    for test, curves in by_set.items():
        for curve in curves:
            reference = _reference(run, curve, curves)
            for share, members in curve.points.items():
                if reference and share in reference.points:
                    difference = run.difference(members, reference.points[share], test)
                    families[curve.start, reference.start][test, curve, share] = difference
    families = {names: corrected(family) for names, family in families.items()}
    found = {place: difference for family in families.values() for place, difference in family.items()}

    def named(test: ScoredSet, curve: _Curve, share: float) -> str:
        size = counted(_pairs(run, curve.points[share]), "pair")
        return f"{test.label} at {size}{curve.title.removeprefix(curve.start)}"

    summary = [
        verdicts(
            f"{start} against {reference.lower()}, corrected for {counted(len(family), 'comparison')}",
            {named(*place): difference for place, difference in family.items()},
        )
        for (start, reference), family in families.items()
    ]
    charts = [_chart(run, test, curves) for test, curves in by_set.items()]
    picks = [Pick(curve.title, curve.points[max(curve.points)], test) for test in by_set for curve in by_set[test]]
    last = "The sections below describe each curve's last point."
    section = Section("By training size", [*charts, _table(run, by_set, found), _PUBLISHED_NOTE, last])
    return Findings("Fine-tuning on the targets", summary, [section], picks)


def _pairs(run: FinishedRun, members: Members) -> int:
    return run.training_set(members[0])["n"]


def _curves(run: FinishedRun, members: Members) -> list[_Curve]:
    parents = {member: parent_of(run.record.members[member]) for member in members}
    pretrained = grouping.by_method(run, {parent for parent in parents.values() if parent is not None})
    keys = {method: grouping.telling_keys(run, own) for method, own in pretrained.items()}

    def start(member: int) -> tuple[str, int]:
        if (parent := parents[member]) is None:
            return (f"From {run.shown(member, _START)}", 0) if run.value(member, _START) else (_FRESH, 1)
        method = run.value(parent, "method.name")
        title = grouping.with_values(run, f"{grouping.method_title(method)} pre-training", parent, keys[method])
        return title, 2 * (method == BASELINE)

    other_keys = grouping.telling_keys(run, members, (_START, _SHARE))
    curves = []
    for (name, rank), own in grouping.group_by(members, start).items():
        for alike in grouping.settings(run, own, (_START, _SHARE)):
            points = dict(sorted(grouping.group_by(alike, lambda member: run.value(member, _SHARE)).items()))
            curves.append(_Curve(name, grouping.with_values(run, name, alike[0], other_keys), rank, points))
    return sorted(curves, key=lambda curve: curve.rank != 2)


def _reference(run: FinishedRun, curve: _Curve, curves: Sequence[_Curve]) -> _Curve | None:
    """The most similar curve with baseline pre-training, or failing that with none."""
    best = max(each.rank for each in curves)
    if curve.rank == best:
        return None
    candidates = {each.member: each for each in curves if each.rank == best}
    return candidates[grouping.nearest(run, curve.member, [[member] for member in candidates])[0]]


def _chart(run: FinishedRun, test: ScoredSet, curves: Sequence[_Curve]) -> LineChart:
    def point(members: Members) -> Point:
        score = run.score(members, test)
        return Point(_pairs(run, members), score.mean(), score.interval)

    series = [Series(curve.title, list(map(point, curve.points.values()))) for curve in curves]
    labels = ("training pairs from the target", "accuracy (%), with 95% intervals")
    return LineChart(f"finetune-{test.slug}", f"Accuracy on {test.label}", *labels, series, log_x=True)


def _table(
    run: FinishedRun,
    by_set: Mapping[ScoredSet, Sequence[_Curve]],
    found: Mapping[tuple[ScoredSet, _Curve, float], Difference],
) -> Table:
    rows = []
    for test, curves in by_set.items():
        references = {_reference(run, curve, curves) for curve in curves}
        for share in sorted({share for curve in curves for share in curve.points}):
            for curve in (each for each in curves if share in each.points):
                members, difference = curve.points[share], found.get((test, curve, share))
                margin = (
                    cells.difference(difference)
                    if difference
                    else cells.blank("reference" if curve in references else "-")
                )
                name = [Cell(test.label), cells.count(_pairs(run, members)), Cell(curve.title)]
                rows.append([*name, *score_cells(run.score(members, test)), margin])
    header = ["Test set", "Training pairs", "Start", *SCORE_HEADER, "Against the reference"]
    testing = cells.testing_note("all the sizes and targets of each start")
    notes = [cells.ACCURACY_NOTE, testing, *cells.flag_notes(rows), *cells.caveats(by_set)]
    return Table("finetune", "Test accuracy after fine-tuning", header, rows, notes, printed=True)

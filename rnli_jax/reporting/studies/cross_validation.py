"""Figure 4 of Belinkov et al. 2019: what each alpha and beta cost on the training corpus itself."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from rnli_jax.evaluation import statistics
from rnli_jax.evaluation.picking import merit
from rnli_jax.evaluation.statistics import Difference, Sample, corrected
from rnli_jax.reporting import cells, grids, grouping, published
from rnli_jax.reporting.document import Block, Cell, Finding, HeatMaps, Section, Table
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.grouping import BASELINE
from rnli_jax.reporting.picking import Pick
from rnli_jax.reporting.studies.findings import Findings, UnfitError, verdicts
from rnli_jax.util.wording import counted, span

_FOLD = ("data.fold",)
_PUBLISHED_NOTE = (
    f"Published: {published.SOURCE}, Figure 4, which we have no exact values for. Over ten folds of 50,000 SNLI pairs "
    "with larger models, Method 1 was stable, and Method 2 fell quickly as alpha grew."
)

# One setting's seeds on each held-out fold.
Folds = Mapping[ScoredSet, Members]


def study(run: FinishedRun) -> Findings:
    held_out = {member: _held_out(run, member) for member in run.members}
    fold_of = {member: fold for member, fold in held_out.items() if fold}
    if not fold_of:
        raise UnfitError("no finished member was scored on a held-out fold")
    # A setting is known by its first member.
    settings = {
        method: {each[0]: grouping.group_by(each, fold_of.__getitem__) for each in grouping.settings(run, own, _FOLD)}
        for method, own in grouping.by_method(run, fold_of).items()
    }
    baselines, titles = settings.get(BASELINE, {}), grouping.setting_titles(run, _FOLD)
    found = {method: _differences(run, own, baselines) for method, own in settings.items() if method != BASELINE}

    summary = [
        Finding(f"{titles[first]}: {_over_folds(run, folds).mean():.2f}, as a mean over {counted(len(folds), 'fold')}.")
        for first, folds in baselines.items()
    ]
    for method, tested in found.items():
        if tested:
            title = grouping.method_title(method)
            subject = f"{title} against the baseline, corrected for {counted(len(tested), 'cell')}"
            places = {titles[first].removeprefix(title).strip(" ()") or title: each for first, each in tested.items()}
            summary.append(verdicts(subject, places))
    rows = [
        _row(run, titles[first], folds, found.get(method, {}).get(first))
        for method, own in settings.items()
        for first, folds in own.items()
    ]
    header = ["Model", "Mean over folds", "Pooled accuracy", "Majority rate", "Macro-F1", "Against the baseline"]
    notes = [
        "A fold's figure is the mean over its seeds. Pooling takes each pair once, from the fold that held it out, and "
        "a difference is pooled over the folds that both sides have.",
        f"{cells.INTERVAL_NOTE} After ± is the standard deviation over folds.",
        cells.testing_note("the number of the method's cells"),
        *cells.flag_notes(rows),
    ]
    table = Table("cross-validation", "Accuracy on the held-out folds", header, rows, notes, printed=True)
    last = "The sections below describe each method's best cell by its mean over folds, which flatters that cell."
    section = Section("Over the folds", [*_heat_maps(run, fold_of), table, _PUBLISHED_NOTE, last])
    return Findings("Cross-validation", summary, [section], _picks(run, settings))


def _held_out(run: FinishedRun, member: int) -> ScoredSet | None:
    suffix = f"#fold{run.value(member, 'data.fold')}"
    return next((test for test in run.sets_as("test", [member]) if test.name.endswith(suffix)), None)


def _over_folds(run: FinishedRun, folds: Folds) -> Score:
    """A score with a row for each fold."""

    def row(score: Score) -> dict[str, float]:
        means = {metric: score.mean(metric) for metric in ("accuracy", "macro_f1", "majority")}
        return {**means, "top_share": max(each["top_share"] for each in score.rows), "diverged": score.diverged}

    return Score([row(run.score(members, fold)) for fold, members in folds.items()])


def _pooled(run: FinishedRun, folds: Folds, chosen: Sequence[ScoredSet]) -> Sample:
    """In an unfinished run, of as many seeds as every fold has."""
    seeds = min(len(folds[fold]) for fold in chosen)
    return Sample.of(np.hstack([run.correct(folds[fold][:seeds], fold) for fold in chosen]))


def _differences(run: FinishedRun, own: Mapping[int, Folds], baselines: Mapping[int, Folds]) -> dict[int, Difference]:
    found = {}
    for first, folds in own.items():
        if candidates := [[each] for each, theirs in baselines.items() if folds.keys() & theirs.keys()]:
            theirs = baselines[grouping.nearest(run, first, candidates)[0]]
            shared = [fold for fold in folds if fold in theirs]
            sides = (_pooled(run, folds, shared), _pooled(run, theirs, shared))
            found[first] = statistics.difference(*sides, run.groups(*shared))
    return corrected(found)


def _spread_text(score: Score) -> str:
    return "one fold" if score.spread is None else f"± {score.spread:.1f}"


def _row(run: FinishedRun, title: str, folds: Folds, difference: Difference | None) -> list[Cell]:
    score, chosen = _over_folds(run, folds), list(folds)
    seeds = [len(members) for members in folds.values()]
    asides = [_spread_text(score) + f", {len(folds)} folds" * (len(folds) > 1), span(seeds, "seed")]
    fields = {"sd": score.spread, "folds": len(folds), "seeds": min(seeds)}
    mean = Cell(f"{score.mean():.2f}", score.mean(), asides, ", ".join(asides), cells.flags(score), fields)
    pooled = _pooled(run, folds, chosen)
    return [
        Cell(title),
        mean,
        cells.estimate(100 * float(pooled.values.mean()), statistics.interval(pooled, run.groups(*chosen))),
        *(cells.percent(score.mean(metric)) for metric in ("majority", "macro_f1")),
        cells.difference(difference) if difference else cells.blank("-"),
    ]


def _heat_maps(run: FinishedRun, fold_of: Mapping[int, ScoredSet]) -> list[Block]:
    scores = [
        (
            grid.title,
            {
                place: _over_folds(run, grouping.group_by(own, fold_of.__getitem__))
                for place, own in grid.members.items()
            },
        )
        for grid in grids.find_grids(run, fold_of, _FOLD)
    ]
    if not scores:
        return []
    shade = grids.shading(score.mean() for _, grid in scores for score in grid.values())

    def entry(score: Score) -> Cell:
        return dataclasses.replace(grids.entry(score, shade), asides=[_spread_text(score)], gist=_spread_text(score))

    panels = [grids.heat_map(title, {place: entry(score) for place, score in grid.items()}) for title, grid in scores]
    notes = ["The mean over folds in percent, and the standard deviation. Darker is higher.", *grids.mark_notes(panels)]
    return [HeatMaps("cross-validation-map", "Held-out accuracy by alpha and beta", panels, notes)]


def _picks(run: FinishedRun, settings: Mapping[str, Mapping[int, Folds]]) -> list[Pick]:
    def rank(folds: Folds) -> tuple[int, tuple[bool, bool, float]]:
        return len(folds), merit(_over_folds(run, folds).rows, run.select_by)

    picks = [
        Pick(grouping.method_title(method), members, fold)
        for method, own in settings.items()
        for fold, members in max(own.values(), key=rank).items()
    ]
    return sorted(picks, key=lambda pick: run.sets.index(pick.test))

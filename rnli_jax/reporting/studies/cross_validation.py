"""Figure 4 of Belinkov et al. 2019: how much in-domain accuracy each alpha and beta cost, by cross-validation."""

from collections.abc import Sequence

import numpy as np

from rnli_jax.evaluation import statistics
from rnli_jax.evaluation.picking import merit
from rnli_jax.evaluation.statistics import Difference, Sample, corrected
from rnli_jax.reporting import cells, grids, grouping, published
from rnli_jax.reporting.document import Cell, Finding, HeatMaps, Section, Table
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.sections import opening
from rnli_jax.reporting.selection import Selection
from rnli_jax.reporting.studies.findings import Findings, StudyError, register, verdicts
from rnli_jax.util.wording import counted, span

_FOLD = ("data.fold",)
_PUBLISHED_NOTE = (
    f"Published: {published.SOURCE}, Figure 4 (a plot, with no exact values). Over ten folds of 50,000 SNLI pairs "
    "with larger models, Method 1 was stable, and Method 2 fell quickly as alpha grew."
)
_POOLING_NOTE = (
    "A fold's accuracy is the mean over its seeds. Pooled accuracy counts each pair once, in the fold that held it "
    "out. A difference is pooled over the folds that both models have."
)


@register("cross_validation")
def study(run: FinishedRun) -> Findings:
    if not (members := [member for member in run.members if _held_out(run, member)]):
        raise StudyError("no finished member was scored on a held-out fold")
    baselines = run.record.by_setting(grouping.split_baselines(run, members)[0], _FOLD)
    titles, summary, rows, selections = grouping.setting_titles(run, _FOLD), [], [], []
    for setting in baselines:
        score, folds = _over_folds(run, setting), counted(len(_folds(run, setting)), "fold")
        summary.append(Finding(f"{titles[setting[0]]}: {score.mean():.2f}, as a mean over {folds}."))
    first, by_fold = [], []
    for method, settings in grouping.settings_by_method(run, members, _FOLD).items():
        found = {} if method.is_baseline else _differences(run, settings, baselines)
        named = {titles[first].removeprefix(method.title).strip(" ()") or method.title: found[first] for first in found}
        subject = f"{method.title} against the baseline, corrected for {counted(len(found), 'setting')}"
        summary += verdicts(subject, named)
        rows += [_row(run, titles[setting[0]], setting, found.get(setting[0])) for setting in settings]
        best = max(settings, key=lambda own: (len(_folds(run, own)), merit(_over_folds(run, own).rows, run.select_by)))
        selections += [Selection(method.title, seeds, fold) for fold, seeds in _folds(run, best).items()]
        by_fold += [
            Selection(titles[best[0]], seeds, fold, fold if len(settings) > 1 else None, len(settings))
            for fold, seeds in _folds(run, best).items()
        ]
        if best[0] in found:
            first += _outcome(titles[best[0]], found[best[0]], len(settings))

    header = ["Model", "Mean over folds", "Pooled accuracy", "Majority rate", "Macro-F1", "vs. baseline"]
    notes = [_POOLING_NOTE, cells.testing_note("the number of the method's settings")]
    table = Table("cross-validation", "Accuracy on the held-out folds", header, rows, notes, printed=True)
    last = "The sections below describe each method's best setting over these folds, so their scores are optimistic."
    section = Section("Held-out folds", [*_heat_maps(run, members), table, _PUBLISHED_NOTE, last])
    selections.sort(key=lambda each: run.sets.index(each.test))
    return Findings("Cross-validation", summary, [section], selections, first, by_fold)


def _outcome(title: str, found: Difference, settings: int) -> list[str]:
    picked = [f"It is the best of {settings} settings on those same folds, so its score is too high."] * (settings > 1)
    lead = f"{title} differs from the baseline by {found.points:+.2f} points over the held-out folds."
    return [lead, *opening.noise({"the folds": found}), *picked]


def _held_out(run: FinishedRun, member: int) -> ScoredSet | None:
    suffix = f"#fold{run.value(member, 'data.fold')}"
    return next((test for test in run.sets_as("test", [member]) if test.name.endswith(suffix)), None)


def _folds(run: FinishedRun, setting: Members) -> dict[ScoredSet, list[int]]:
    """A setting's seeds on each held-out fold."""
    return {fold: own for fold, own in grouping.group_by(setting, lambda each: _held_out(run, each)).items() if fold}


def _over_folds(run: FinishedRun, setting: Members) -> Score:
    """A score with a row for each fold."""

    def row(score: Score) -> dict[str, float]:
        means = {metric: score.mean(metric) for metric in ("accuracy", "macro_f1", "majority")}
        return {**means, "top_share": max(each["top_share"] for each in score.rows), "diverged": score.diverged}

    return Score([row(run.score(members, fold)) for fold, members in _folds(run, setting).items()])


def _pooled(run: FinishedRun, setting: Members, chosen: Sequence[ScoredSet]) -> Sample:
    """The predictions on the chosen folds as one sample. In an unfinished run, it has as many seeds as every fold."""
    folds = _folds(run, setting)
    seeds = min(len(folds[fold]) for fold in chosen)
    return Sample.of(np.hstack([run.correct(folds[fold][:seeds], fold) for fold in chosen]))


def _differences(run: FinishedRun, settings: Sequence[Members], baselines: Sequence[Members]) -> dict[int, Difference]:
    """Each setting's difference from the most similar baseline, by its first member."""
    found = {}
    for setting in settings:
        folds = _folds(run, setting)
        if candidates := [each for each in baselines if folds.keys() & _folds(run, each).keys()]:
            baseline = grouping.most_similar(run, setting, candidates)
            shared = [fold for fold in folds if fold in _folds(run, baseline)]
            sides = (_pooled(run, setting, shared), _pooled(run, baseline, shared))
            found[setting[0]] = statistics.difference(*sides, run.groups(*shared))
    return corrected(found)


def _spread_text(score: Score) -> str:
    return "one fold" if score.spread is None else f"± {score.spread:.1f}"


def _row(run: FinishedRun, title: str, setting: Members, difference: Difference | None) -> list[Cell]:
    score, folds = _over_folds(run, setting), _folds(run, setting)
    seeds, pooled = list(map(len, folds.values())), _pooled(run, setting, list(folds))
    detail = f"{_spread_text(score)}{f', {len(folds)} folds' * (len(folds) > 1)}, {span(seeds, 'seed')}"
    fields = {"sd": score.spread, "folds": len(folds), "seeds": min(seeds)}
    note = f"{cells.INTERVAL_NOTE} ± gives the standard deviation over folds."
    return [
        Cell(title),
        cells.flagged(cells.percent(score.mean()).annotated(detail, fields, brief=True), score, note),
        cells.estimate(100 * float(pooled.values.mean()), statistics.interval(pooled, run.groups(*folds))),
        *(cells.percent(score.mean(metric)) for metric in ("majority", "macro_f1")),
        cells.difference(difference),
    ]


def _heat_maps(run: FinishedRun, members: Members) -> list[HeatMaps]:
    found = grids.find_grids(run, members, _FOLD)
    scale = [_over_folds(run, setting).mean() for grid in found for setting in grid.members.values()]

    def cell(setting: Members) -> Cell:
        score = _over_folds(run, setting)
        return grids.shaded_cell(score, scale).annotated(_spread_text(score), brief=True)

    panels = [grid.heat_map(grid.title, {each: cell(own) for each, own in grid.members.items()}) for grid in found]
    note = "The mean and standard deviation over folds, in percent. Darker is higher."
    return grids.figure("cross-validation-map", "Held-out accuracy", panels, note)

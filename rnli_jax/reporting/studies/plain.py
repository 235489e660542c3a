"""The report of any run or sweep: its accuracies, and their differences from its baseline's if it has one."""

from rnli_jax.evaluation.statistics import corrected
from rnli_jax.reporting import cells, grids, grouping
from rnli_jax.reporting.document import Cell, Section, Table
from rnli_jax.reporting.finished import FinishedRun, ScoredSet
from rnli_jax.reporting.selection import select, selection_set, sets_to_test
from rnli_jax.reporting.studies.findings import Findings, register
from rnli_jax.util.wording import counted, listed

_MOST_NAMED = 2


@register("none", printed=False)
def study(run: FinishedRun) -> Findings:
    title = _title(run)
    if not run.members:
        return Findings(title)
    tests, titles = sets_to_test(run), grouping.setting_titles(run)
    selections = [
        select(run, method.title, settings, test, selection_set(run, test, run.scored_on(test)))
        for test in tests or run.sets_as("dev")
        for method, settings in grouping.settings_by_method(run, run.scored_on(test)).items()
    ]
    sections = [
        Section("Accuracy", [_accuracies(run, titles), *grids.accuracy_maps(run, tests, selections)]),
        Section("Comparison with the baseline", _differences(run, tests, titles)),
    ]
    return Findings(title, [], sections, selections)


def _title(run: FinishedRun) -> str:
    first, *others = (method.title for method in grouping.by_method(run, range(len(run.record.sweep))))
    if len(others) > _MOST_NAMED:
        return f"Comparison of {len(others) + 1} methods"
    return f"{listed(others)} against {first}" if others else first


def _accuracies(run: FinishedRun, titles: dict[int, str]) -> Table:
    rows = []
    for scored in run.sets:
        for setting in run.record.by_setting(run.scored_on(scored)):
            score = run.score(setting, scored)
            roles = ", ".join(score.rows[0]["roles"])
            name = cells.set_name(scored).annotated(roles, {"roles": roles})
            rows.append([name, Cell(titles[setting[0]]), *cells.scores(score)])
    header = ["Set", "Model", *cells.SCORE_HEADER]
    return Table("accuracy", "Accuracy on each set", header, rows, printed=True)


def _differences(run: FinishedRun, tests: list[ScoredSet], titles: dict[int, str]) -> list[Table]:
    """Compares every setting with the most similar baseline, each as a mean over its seeds."""
    found = {}
    for test in tests:
        baselines, others = (run.record.by_setting(own) for own in grouping.split_baselines(run, run.scored_on(test)))
        for setting in others if baselines else ():
            baseline = grouping.most_similar(run, setting, baselines)
            found[test, tuple(setting), tuple(baseline)] = run.difference(setting, baseline, test)
    rows = [
        [
            cells.set_name(test),
            *(cell for own in sides for cell in (Cell(titles[own[0]]), cells.accuracy(run.score(own, test)))),
            cells.difference(difference),
        ]
        for (test, *sides), difference in corrected(found).items()
    ]
    header = ["Test set", "Model", "Accuracy", "Baseline", "Baseline accuracy", "Difference"]
    notes = [cells.testing_note(f"the table's {counted(len(rows), 'row')}")]
    return [Table("differences", "Differences from the baseline", header, rows, notes)] if rows else []

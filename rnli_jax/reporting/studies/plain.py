"""Any run or sweep: its accuracies, and how they differ from its baseline's if it has one."""

from rnli_jax.evaluation.statistics import corrected
from rnli_jax.reporting import cells, grids, grouping, picking
from rnli_jax.reporting.document import Cell, Section, Table
from rnli_jax.reporting.finished import FinishedRun, ScoredSet
from rnli_jax.reporting.grouping import BASELINE
from rnli_jax.reporting.picking import Pick
from rnli_jax.reporting.sections.members import SCORE_HEADER, score_cells
from rnli_jax.reporting.studies.findings import Findings
from rnli_jax.util.wording import counted


def study(run: FinishedRun) -> Findings:
    size = len(run.record.sweep)
    title = f"Results of a sweep of {counted(size, 'member')}" if size > 1 else "Results of a run"
    if not run.members:
        return Findings(title)
    tests, titles = picking.sets_to_test(run), grouping.setting_titles(run)
    picks = [each for test in tests or run.sets_as("dev") for each in _best_of_each_method(run, test)]
    sections = [
        Section("Accuracy", [_accuracies(run, titles), *grids.accuracy_maps(run, tests, picks)]),
        Section("Against the baseline", _differences(run, tests, titles)),
    ]
    return Findings(title, [], sections, picks)


def _best_of_each_method(run: FinishedRun, test: ScoredSet) -> list[Pick]:
    members = run.scored_on(test)
    on = picking.selection_set(run, test, members)
    return [
        picking.pick(run, grouping.method_title(method), grouping.settings(run, own), test, on)
        for method, own in grouping.by_method(run, members).items()
    ]


def _accuracies(run: FinishedRun, titles: dict[int, str]) -> Table:
    rows = []
    for scored in run.sets:
        for setting in grouping.settings(run, run.scored_on(scored)):
            score = run.score(setting, scored)
            roles = ", ".join(score.rows[0]["roles"])
            name = Cell(
                scored.label,
                asides=[f"{counted(scored.n, 'pair')}, {roles}"],
                fields={"pairs": scored.n, "roles": roles},
            )
            rows.append([name, Cell(titles[setting[0]]), *score_cells(score)])
    notes = [cells.ACCURACY_NOTE, *cells.flag_notes(rows), *cells.caveats(run.sets)]
    return Table("accuracy", "Accuracy on each set", ["Set", "Model", *SCORE_HEADER], rows, notes, printed=True)


def _differences(run: FinishedRun, tests: list[ScoredSet], titles: dict[int, str]) -> list[Table]:
    """Every setting against the baseline that is most like it, each as a mean over its seeds."""
    found = {}
    for test in tests:
        methods = grouping.by_method(run, run.scored_on(test))
        if baselines := grouping.settings(run, methods.pop(BASELINE, ())):
            for setting in (each for own in methods.values() for each in grouping.settings(run, own)):
                baseline = grouping.nearest(run, setting[0], baselines)
                found[test, tuple(setting), tuple(baseline)] = run.difference(setting, baseline, test)
    rows = [
        [
            cells.set_name(test),
            Cell(titles[setting[0]]),
            cells.accuracy(run.score(setting, test)),
            Cell(titles[baseline[0]]),
            cells.accuracy(run.score(baseline, test)),
            cells.difference(difference),
        ]
        for (test, setting, baseline), difference in corrected(found).items()
    ]
    header = ["Test set", "Model", "Accuracy", "Against", "Its accuracy", "Difference"]
    notes = [cells.testing_note(f"the table's {counted(len(rows), 'row')}"), *cells.flag_notes(rows)]
    return [Table("differences", "Differences from the baseline", header, rows, notes)] if rows else []

"""Tables 2 and 3 of Belinkov et al. 2019: do the methods transfer to other corpora better than the baseline does?"""

import dataclasses
import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence

from rnli_jax.evaluation.statistics import Difference
from rnli_jax.reporting import cells, grids, grouping, published
from rnli_jax.reporting.comparisons import BASELINE, CONTROLS, OFFSETS, Comparisons, compare_on
from rnli_jax.reporting.document import BarChart, Cell, Column, Finding, Header, Point, Section, Series, Table, grouped
from rnli_jax.reporting.finished import FinishedRun, ScoredSet
from rnli_jax.reporting.grouping import MethodInfo
from rnli_jax.reporting.published import TransferTable
from rnli_jax.reporting.sections import opening
from rnli_jax.reporting.selection import Selection, corpus_of, in_domain_set, sets_to_test
from rnli_jax.reporting.studies.findings import Findings, StudyError, register, require_one_baseline, verdicts
from rnli_jax.reporting.systems import Result, differences
from rnli_jax.util.wording import counted, listed

_SNLI_TEST = "snli:test"


@register("transfer", keeps_targets=True)
def study(run: FinishedRun) -> Findings:
    return _study(run, "Transfer to other corpora", published.TABLE_2)


@register("transfer_strong", keeps_targets=True)
def strong_study(run: FinishedRun) -> Findings:
    return _study(run, "Transfer with stronger settings", published.TABLE_3)


def _study(run: FinishedRun, title: str, paper: TransferTable) -> Findings:
    require_one_baseline(run)
    source, tests = in_domain_set(run, run.members), sets_to_test(run)
    # Table 2 gives the in-domain set its own columns, and Table 3 gives it a row like any other.
    targets = [test for test in tests if test != source or not paper.on_source] or tests
    tested = Comparisons(run, targets)
    if not tested.methods:
        raise StudyError("it needs a finished baseline and a finished member of another method, on one test set")
    selections = [selection for each in tested.by_test.values() for selection in each.selections]
    notes = [cells.selection_note(run.select_by), cells.testing_note("the number of targets")]
    sections = [
        Section("Target test sets", [_main_table(tested, notes), _chart(tested)]),
        Section("Fair controls", _controls(tested, notes)),
        Section("In-domain accuracy", _in_domain(run, tested, source, paper, notes) if source else []),
        Section("Comparison with the paper", [_beside_published(run, tested, paper)]),
        Section("Heat maps", grids.accuracy_maps(run, tests, selections)),
    ]
    summary = [*_verdicts(tested), *map(Finding, _limitations(run, targets, tested))]
    results = (result for each in tested.by_test.values() for result in (each.baseline, *each.methods.values()))
    rows = [result.selection for result in results if result.selection]
    return Findings(title, summary, sections, selections, list(_opening(run, tested, source)), rows)


def _opening(run: FinishedRun, tested: Comparisons, source: ScoredSet | None) -> Iterator[str]:
    margins = {method: tested.against(method, BASELINE) for method in tested.methods}
    means = {method: statistics.fmean(each.points for each in found.values()) for method, found in margins.items()}
    best = max(means, key=means.__getitem__)
    targets, has_won = counted(len(margins[best]), "target"), len(means) > 1 and round(means[best], 2) > 0
    yield (
        f"{best.title} {'transfers best: it ' * has_won}is {abs(means[best]):.2f} points "
        f"{'below' if means[best] < 0 else 'above'} the baseline, as a mean over {targets}."
    )
    yield from opening.noise({test.label: found for test, found in margins[best].items()})
    if source and (own := _at_home(run, tested, best, source)) and (home := compare_on(run, source)):
        change = statistics.fmean(each.score.mean() for each in own.values()) - home.baseline.score.mean()
        yield f"In domain, its selected settings differ by {change:+.2f} points on {source.label}, on average."
    yield from opening.best_of(len(means))


def _at_home(run: FinishedRun, tested: Comparisons, method: MethodInfo, source: ScoredSet) -> dict[ScoredSet, Result]:
    """For each other target, the in-domain result of the setting that was selected for it."""
    results = {}
    for test, each in tested.by_test.items():
        own = each.methods.get(method)
        if test != source and own and own.selection and (members := run.scored_on(source, own.selection.members)):
            results[test] = Result.of(run, Selection(method.title, members, source))
    return results


def _verdicts(tested: Comparisons) -> Iterator[Finding]:
    for method in tested.methods:
        found = tested.against(method, BASELINE)
        gains = [test for test in found if _is_gain(found[test])]
        robust = [test for test in gains if all(_is_gain(tested.against(method, kind).get(test)) for kind in CONTROLS)]
        subject = f"{method.title} against the baseline, corrected for {counted(len(found), 'target')}"
        controlled = f"Also a significant gain over both controls: {listed(robust or ['none'])}."
        yield from verdicts(subject, found, *([controlled] if gains else []))


def _is_gain(found: Difference | None) -> bool:
    return found is not None and cells.verdict(found) == cells.GAIN


def _limitations(run: FinishedRun, targets: Sequence[ScoredSet], tested: Comparisons) -> Iterator[str]:
    comparisons = tested.by_test.values()
    baselines, others = grouping.split_baselines(run, run.members)
    seeds = len({run.value(member, "seed") for member in baselines})
    for method, settings in grouping.settings_by_method(run, others).items():
        if seeds < len(settings) * (size := min(map(len, settings))):
            yield (
                f"{method.title} has {counted(len(settings), 'setting')} of {counted(size, 'seed')} but the baseline "
                f"only {counted(seeds, 'seed')}, so the best-seed control has fewer candidates and favours the method."
            )
    if single := [own.title for each in comparisons for own in each.methods.values() if len(own.score.rows) == 1]:
        yield f"The figures for {listed(single)} are from one seed. To test significance, add --sweep seed=0,1,2."
    if unselected := [each.test for each in comparisons if not each.selection_set]:
        yield f"There is no selection set for {listed(unselected)}, so each method's first setting is used there."
    if unmatched := [test for test in targets if test not in tested.by_test]:
        yield f"No baseline was scored on {listed(unmatched)}, so nothing is compared there."


def _chart(tested: Comparisons) -> BarChart:
    """Each method's and each control's difference from the baseline."""
    controls: dict[str, dict[ScoredSet, tuple[Result, Result]]] = {}
    for test, each in tested.by_test.items():
        for control in (own[kind] for own in each.references.values() for kind in CONTROLS if kind in own):
            controls.setdefault(f"Control: {control.title.lower()}", {})[test] = control, each.baseline
    margins = {method.title: tested.against(method, BASELINE) for method in tested.methods}
    margins |= {title: differences(pairs) for title, pairs in controls.items()}
    tests = list(tested.by_test)

    def bar(test: ScoredSet, found: Difference) -> Point:
        return Point(tests.index(test), found.points, found.interval if found.testable else None)

    series = [Series(title, [bar(*item) for item in found.items()]) for title, found in margins.items()]
    title, unit = "Test accuracy minus the baseline's", "percentage points, with uncorrected 95% intervals"
    return BarChart("transfer-margins", title, [test.label for test in tests], unit, series, differences=True)


def _method_columns(tested: Comparisons) -> list[Column]:
    return grouped((method.title for method in tested.methods), "Accuracy", "vs. baseline")


def _main_table(tested: Comparisons, notes: Sequence[str]) -> Table:
    rows = []
    for test, each in tested.by_test.items():
        baseline, seeds = each.baseline.score, each.all_seeds
        row = [cells.target_name(test, each.selection_set), cells.majority(baseline)]
        row += [cells.accuracy_and_f1(baseline), cells.with_seeds(cells.percent(seeds.mean()), seeds)]
        for method in tested.methods:
            row += cells.compared(each.methods.get(method), tested.against(method, BASELINE).get(test))
        rows.append(row)
    columns = [*grouped(["Baseline"], "Accuracy", "All seeds"), *_method_columns(tested)]
    notes = [*notes, "Differences are from the baseline's first seeds, as many as each setting of the methods has."]
    title = "Test accuracy on each target"
    return Table("transfer", title, ["Target", "Majority rate", *columns], rows, notes, printed=True)


def _controls(tested: Comparisons, notes: Sequence[str]) -> list[Table]:
    rows = []
    for (test, each), kind in itertools.product(tested.by_test.items(), CONTROLS):
        controls = {method: own[kind] for method, own in each.references.items() if kind in own}
        # Methods with grids of different sizes have different best-seed controls.
        for control in dict.fromkeys(controls.values()):
            name = _offsets_cell(control.title, each.offsets) if kind == OFFSETS else Cell(control.title)
            row = [Cell(test.label), name, cells.majority(control.score), cells.accuracy_and_f1(control.score)]
            found = {method: tested.against(method, kind)[test] for method in controls if controls[method] is control}
            rows.append([*row, *(cells.difference(found.get(method)) for method in tested.methods)])
    columns = grouped(["Method minus control"], *(method.title for method in tested.methods))
    header: Header = ["Target", "Control", "Majority rate", "Accuracy", *columns]
    explanation = (
        "Each method is tuned on the selection set, so two controls tune the baseline on it too. The first selects "
        "among as many baseline seeds (or groups of seeds) as the method has settings. The second adds a tuned "
        "offset to each class's logit, which changes only how often each class is predicted."
    )
    title = "The methods against two fair controls"
    return [Table("controls", title, header, rows, [explanation, *notes], printed=True)] if rows else []


def _offsets_cell(title: str, offsets: Mapping[str, float]) -> Cell:
    details = [f"{name} {value:+.2f}" for name, value in list(offsets.items())[1:]]  # the first is always zero
    return Cell(title, details=details, fields={f"{name} offset": value for name, value in offsets.items()})


def _trained_on_snli(run: FinishedRun) -> bool:
    return all(corpus_of(run.training_set(member)["name"]) == "snli" for member in run.members)


def _in_domain(
    run: FinishedRun, tested: Comparisons, source: ScoredSet, paper: TransferTable, notes: Sequence[str]
) -> list[Table]:
    """How much the setting that was selected for each target loses on the training corpus's own test set."""
    home, rows = compare_on(run, source), {test: [Cell(test.label)] for test in tested.by_test if test != source}
    if home is None or not rows:
        return []
    for method in tested.methods:
        systems = _at_home(run, tested, method, source)
        found = differences({test: (system, home.baseline) for test, system in systems.items()})
        for test, row in rows.items():
            row += cells.compared(systems.get(test), found.get(test))
    first, seeds = home.baseline.score, home.all_seeds
    spread = "" if seeds.spread is None else f", and {seeds.mean():.2f} ± {seeds.spread:.2f} over all its seeds"
    lead = (
        f"On {source.label} the majority rate is {first.mean('majority'):.2f}. The baseline scores "
        f"{first.mean():.2f} {cells.estimate(first.mean(), first.interval).brief}{spread}."
    )
    header: Header = ["Selected for", *_method_columns(tested)]
    notes = [lead, *notes]
    if paper.on_source and source.untitled == _SNLI_TEST and _trained_on_snli(run):
        for test, row in rows.items():
            row += [cells.points(column.get(test.untitled)) for column in paper.on_source.values()]
        header = [*header, *grouped(["Published"], *paper.titles)]
        notes.append(f"{paper.note} Its differences here are from a baseline of {published.BASELINE[_SNLI_TEST]:.2f}.")
    title = f"Accuracy on {source.label} of the settings selected for each target"
    return [Table("in-domain", title, header, list(rows.values()), notes, printed=True)]


def _beside_published(run: FinishedRun, tested: Comparisons, paper: TransferTable) -> Table | str:
    """A row for each of the paper's targets, whether or not this run has it."""
    if not _trained_on_snli(run):
        return f"The paper's {paper.label} is not shown, since its models were trained on SNLI and these were not."
    by_name = {test.untitled: each for test, each in tested.by_test.items()}
    found = {method.name: tested.against(method, BASELINE) for method in tested.methods}
    rows = []
    for name in published.targets(paper, by_name):
        if each := by_name.get(name):
            row = [Cell(each.test.label), cells.estimate(each.baseline.score.mean(), each.baseline.score.interval)]
            margins = (cells.difference(found.get(method, {}).get(each.test)) for method in paper.on_target)
            row += [dataclasses.replace(cell, details=cell.lines[1:]) for cell in margins]  # only the verdict fits
        else:
            reason = "data not available" if run.is_absent(name) else "not measured"
            row = [Cell(name), cells.blank(reason), *[cells.blank("")] * len(paper.on_target)]
        row += [cells.percent(published.BASELINE[name]), *(cells.points(own[name]) for own in paper.on_target.values())]
        rows.append([*row, Cell(published.COMPARABILITY.get(name, ""))])
    header: Header = ["Target", *grouped(["This run", "Published"], "Baseline", *paper.titles), "Comparability"]
    notes = ["The baseline's accuracy in percent, and each method's difference from it in points.", paper.note]
    return Table("published", f"This run and the paper's {paper.label}", header, rows, notes)

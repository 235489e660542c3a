"""Tables 2 and 3 of Belinkov et al. 2019: do the methods transfer to other corpora better than the baseline does?"""

from collections.abc import Mapping, Sequence

from rnli_jax.evaluation.statistics import Difference, corrected, difference
from rnli_jax.reporting import cells, contests, grids, grouping, picking, published
from rnli_jax.reporting.contests import BEST_SEED, CONTROLS, OFFSETS, ONE_TRY, Contest, Entrant
from rnli_jax.reporting.document import BarChart, Block, Cell, Column, Finding, Point, Section, Series, Table
from rnli_jax.reporting.finished import FinishedRun, ScoredSet
from rnli_jax.reporting.grouping import BASELINE, method_title
from rnli_jax.reporting.studies import beside_published
from rnli_jax.reporting.studies.findings import Findings, UnfitError, verdicts
from rnli_jax.util.wording import counted, listed

# For each method and each of its rivals, the difference on each target.
Tested = Mapping[str, Mapping[str, Mapping[ScoredSet, Difference]]]


def study(run: FinishedRun) -> Findings:
    return _study(run, "Transfer to other corpora", published.TABLE_2)


def strong_study(run: FinishedRun) -> Findings:
    return _study(run, "Transfer with stronger settings", published.TABLE_3)


def _study(run: FinishedRun, title: str, paper: published.TransferTable) -> Findings:
    if keys := grouping.baseline_differences(run):
        raise UnfitError(f"its baselines differ in {listed(keys)}, so no one of them is a fair rival for all")
    source, tests = picking.in_domain_set(run, run.members), picking.sets_to_test(run)
    # Table 2 gives the in-domain set a block of its own, and Table 3 a row like any other.
    targets = [test for test in tests if test != source or not paper.on_source] or tests
    held = [contest for test in targets if (contest := contests.hold_contest(run, test))]
    if not (methods := list(dict.fromkeys(method for contest in held for method in contest.methods))):
        raise UnfitError("it needs a finished baseline and a finished member of another method, on one test set")
    tested = {
        method: {rival: contests.against(run, held, method, rival) for rival in (ONE_TRY, *CONTROLS)}
        for method in methods
    }
    picks = [pick for contest in held for pick in contest.picks]
    on_target = {method: tested[method][ONE_TRY] for method in methods}
    summary = [_verdicts(method, tested[method]) for method in methods]
    sections = [
        Section("On the targets", [_main_table(run, held, tested), _chart(run, held, tested)]),
        Section("Fair controls", _controls(run, held, tested)),
        Section("In domain", _in_domain(run, held, methods, source, paper) if source else []),
        Section("Beside the paper", [beside_published.on_targets(run, held, on_target, paper)]),
        Section("Heat maps", grids.accuracy_maps(run, tests, picks)),
    ]
    return Findings(title, [*summary, *map(Finding, _shortfalls(run, targets, held, methods))], sections, picks)


def _verdicts(method: str, found: Mapping[str, Mapping[ScoredSet, Difference]]) -> Finding:
    def gains(rival: str) -> list[str]:
        return [test.label for test, each in found[rival].items() if cells.verdict(each) == cells.GAIN]

    subject = f"{method_title(method)} against the baseline, corrected for {counted(len(found[ONE_TRY]), 'target')}"
    robust = [name for name in gains(ONE_TRY) if all(name in gains(control) for control in CONTROLS)]
    controlled = f"Also a significant gain over both controls: {listed(robust) if robust else 'none'}."
    by_name = {test.label: each for test, each in found[ONE_TRY].items()}
    return verdicts(subject, by_name, *([controlled] if gains(ONE_TRY) else []))


def _shortfalls(
    run: FinishedRun, targets: Sequence[ScoredSet], held: Sequence[Contest], methods: Sequence[str]
) -> list[str]:
    """Where the comparison is weaker than it should be."""
    found = []
    members = grouping.by_method(run, run.members)
    seeds = len({run.value(member, "seed") for member in members[BASELINE]})
    for method in methods:
        settings = grouping.settings(run, members[method])
        if seeds < len(settings) * (each := min(map(len, settings))):
            found.append(
                f"{method_title(method)} has {len(settings)} cells of {counted(each, 'seed')} but the baseline only "
                f"{counted(seeds, 'seed')}, so the best-seed control has fewer tries and still favours the method."
            )
    if single := [each.title for contest in held for each in contest.methods.values() if len(each.score.rows) == 1]:
        found.append(f"The figures for {listed(single)} are from one seed. To test them, add --sweep seed=0,1,2.")
    if unpicked := [contest.test.label for contest in held if not contest.picked_on]:
        found.append(f"No other set could pick for {listed(unpicked)}, so each method's first cell stands there.")
    if unmatched := [test.label for test in targets if all(contest.test != test for contest in held)]:
        found.append(f"No baseline was scored on {listed(unmatched)}, so nothing is compared there.")
    return found


def _chart(run: FinishedRun, held: Sequence[Contest], tested: Tested) -> BarChart:
    """Each method's margin over the baseline's one try, and each control's."""
    margins = {method_title(method): found[ONE_TRY] for method, found in tested.items()}
    controls: dict[str, dict[ScoredSet, tuple[Entrant, Entrant]]] = {}
    for contest in held:
        for rivals in contest.rivals.values():
            for control in (rivals[kind] for kind in CONTROLS if kind in rivals):
                controls.setdefault(f"Control: {control.title.lower()}", {})[contest.test] = control, contest.baseline
    margins |= {title: contests.differences(run, pairings) for title, pairings in controls.items()}
    tests = [contest.test for contest in held]
    series = [
        Series(
            title,
            [
                Point(tests.index(test), each.points, each.interval if each.testable else None)
                for test, each in found.items()
            ],
        )
        for title, found in margins.items()
    ]
    title, unit = "Test accuracy less that of the baseline's one try", "points, with uncorrected 95% intervals"
    return BarChart("transfer-margins", title, [test.label for test in tests], unit, series, differences=True)


def _notes(run: FinishedRun, rows: Sequence[Sequence[Cell]]) -> list[str]:
    testing = cells.testing_note("the number of targets")
    return [cells.picking_note(run.select_by), cells.ACCURACY_NOTE, testing, *cells.flag_notes(rows)]


def _main_table(run: FinishedRun, held: Sequence[Contest], tested: Tested) -> Table:
    rows = []
    for contest in held:
        baseline, seeds = contest.baseline.score, contest.baseline_seeds
        row = [
            cells.picked_target(contest.test, contest.picked_on),
            cells.percent(baseline.mean("majority")),
            cells.accuracy_and_f1(baseline),
        ]
        row.append(cells.with_seeds(cells.percent(seeds.mean()), seeds))
        for method, found in tested.items():
            entrant = contest.methods.get(method)
            row += cells.compared(entrant.score if entrant else None, found[ONE_TRY].get(contest.test))
        rows.append(row)
    header = [Column("Target"), Column("Majority"), Column("One try", "Baseline"), Column("Over seeds", "Baseline")]
    header += [Column(title, method_title(method)) for method in tested for title in ("Accuracy", "Against one try")]
    notes = [*_notes(run, rows), *cells.caveats(contest.test for contest in held)]
    return Table("transfer", "Test accuracy on each target", header, rows, notes, printed=True)


def _controls(run: FinishedRun, held: Sequence[Contest], tested: Tested) -> list[Block]:
    rows = []
    for contest in held:
        for kind in CONTROLS:
            rivals = {method: each[kind] for method, each in contest.rivals.items() if kind in each}
            # Methods whose grids differ in size each have a best seed of their own.
            for control in dict.fromkeys(rivals.values()):
                margins = [
                    cells.difference(found[kind][contest.test]) if rivals.get(method) is control else cells.blank("-")
                    for method, found in tested.items()
                ]
                name = Cell(control.title) if kind == BEST_SEED else _offsets_cell(control.title, contest.offsets)
                majority = cells.percent(control.score.mean("majority"))
                rows.append([Cell(contest.test.label), name, majority, cells.accuracy_and_f1(control.score), *margins])
    header = [*map(Column, ("Target", "Control", "Majority", "Accuracy"))]
    header += [Column(method_title(method), "Against the control") for method in tested]
    explanation = (
        "A method is given the best of its grid, so two controls give the baseline the same use of the selection set. "
        f"For {BEST_SEED}, it gets as many seeds for each of the method's cells as a cell has. For {OFFSETS}, a "
        "constant is added to each class's logit, which changes only how often it gives each answer."
    )
    title = "The methods against two fair controls"
    return [Table("controls", title, header, rows, [explanation, *_notes(run, rows)], printed=True)] if rows else []


def _offsets_cell(title: str, offsets: Mapping[str, float]) -> Cell:
    asides = [f"{name} {value:+.2f}" for name, value in list(offsets.items())[1:]]  # the first is always zero
    return Cell(title, asides=asides, fields={f"{name} offset": value for name, value in offsets.items()})


def _in_domain(
    run: FinishedRun, held: Sequence[Contest], methods: Sequence[str], source: ScoredSet, paper: published.TransferTable
) -> list[Block]:
    """What the members that were picked for each target lose on the training corpus's own test set."""
    home, others = contests.hold_contest(run, source), [contest for contest in held if contest.test != source]
    if home is None or not others:
        return []
    rows = [[Cell(contest.test.label)] for contest in others]
    for method in methods:
        picks = {contest.test: each.pick for contest in others if (each := contest.methods.get(method))}
        scored = {test: run.scored_on(source, pick.members) for test, pick in picks.items() if pick}
        samples = {test: run.sample(own, source) for test, own in scored.items() if own}
        groups = run.groups(source)
        found = corrected({test: difference(own, home.baseline.sample, groups) for test, own in samples.items()})
        for contest, row in zip(others, rows, strict=True):
            score = run.score(scored[contest.test], source) if contest.test in found else None
            row += cells.compared(score, found.get(contest.test))
    header = [Column("Picked for")]
    header += [Column(title, method_title(method)) for method in methods for title in ("Accuracy", "Against one try")]
    first, seeds = home.baseline.score, home.baseline_seeds
    spread = "" if seeds.spread is None else f", and {seeds.mean():.2f} ± {seeds.spread:.2f} over its seeds"
    lead = (
        f"On {source.label} the majority rate is {first.mean('majority'):.2f}. The baseline's one try scores "
        f"{first.mean():.2f} {cells.estimate(first.mean(), first.interval).gist}{spread}."
    )
    title = f"Accuracy on {source.label} of the members picked for each target"
    table = Table("in-domain", title, header, rows, [lead, *_notes(run, rows)], printed=True)
    return [beside_published.with_source_columns(run, table, [contest.test for contest in others], source, paper)]

"""Every method beside the baseline: what it gains on hard pairs, what that costs in domain, and how it transfers."""

import dataclasses
from collections.abc import Mapping, Sequence

from rnli_jax.evaluation.picking import merit
from rnli_jax.evaluation.statistics import Difference, corrected, difference
from rnli_jax.reporting import cells, contests, grouping, hard_pairs, picking
from rnli_jax.reporting.contests import ONE_TRY, Contest
from rnli_jax.reporting.document import Cell, Column, Finding, Point, Section, Series, Table, TradeOff
from rnli_jax.reporting.finished import FinishedRun, Members, ScoredSet
from rnli_jax.reporting.grouping import BASELINE, method_title
from rnli_jax.reporting.hard_pairs import Subset
from rnli_jax.reporting.picking import Pick
from rnli_jax.reporting.studies.findings import Findings, UnfitError, verdicts
from rnli_jax.util.wording import counted, listed

_GUESSER = "hypothesis_only"
_SUBTRACTED = (0.0, 0.25, 0.5, 0.75, 1.0)
_CONTROL = "Control: the baseline's logits less a share of the hypothesis-only model's"
_HARD_NOTE = (
    "Hard pairs are those on which the hypothesis misleads, so a model also gains there by answering against the "
    "bias, without reading the premise any better. Read each gain beside its cost."
)


@dataclasses.dataclass(frozen=True, eq=False)
class _Field:
    """The settings of each method, each as its seeds, and the two sets on which they are compared."""

    run: FinishedRun
    baseline: Members
    guessers: Members
    grids: Mapping[str, Sequence[Members]]
    source: Subset
    hard: Subset

    @property
    def settings(self) -> list[Members]:
        return [setting for grid in self.grids.values() for setting in grid]

    def differences(self, on: Subset) -> dict[int, Difference]:
        """Of every setting from the baseline, by its first member. They are one family, whichever are picked."""
        baseline = on.sample(self.baseline)
        return corrected({each[0]: difference(on.sample(each), baseline, on.groups) for each in self.settings})


def _field(run: FinishedRun) -> _Field:
    if (source := picking.in_domain_set(run, run.members)) is None:
        raise UnfitError("it needs a test set from the training corpus")
    methods = grouping.by_method(run, run.scored_on(source))
    baselines, guessers = methods.pop(BASELINE, []), methods.pop(_GUESSER, [])
    guessers = [member for member in guessers if not run.score([member], source).diverged]
    if not baselines or not methods:
        raise UnfitError("it needs a finished baseline and a finished member of a debiasing method")
    if keys := grouping.baseline_differences(run):
        raise UnfitError(f"its baselines differ in {listed(keys)}, so no one of them is a fair rival for all")
    if (hard := hard_pairs.hard_test_set(run, source, guessers)) is None:
        raise UnfitError(
            "it needs snli_hard for SNLI, or a finished hypothesis_only member that gets enough test pairs wrong"
        )
    if len(run.scored_on(hard.whole, run.scored_on(source))) < len(run.scored_on(source)):
        raise UnfitError(f"some members were not scored on {hard.whole.label}")
    grids = {method: grouping.settings(run, members) for method, members in methods.items()}
    return _Field(run, baselines, guessers, grids, Subset.all_of(run, source), hard)


def study(run: FinishedRun) -> Findings:
    field = _field(run)
    on = hard_pairs.hard_selection_set(run, field.hard, run.scored_on(field.hard.whole), field.guessers)
    picked = {method: _best(grid, on) for method, grid in field.grids.items()}
    targets = [test for test in picking.sets_to_test(run) if test not in (field.source.whole, field.hard.whole)]
    held = [contest for test in targets if (contest := contests.hold_contest(run, test))]
    transferred = {method: contests.against(run, held, method, ONE_TRY) for method in field.grids}

    picking_note = _picking_note(run, on)
    tested = {side: field.differences(side) for side in (field.source, field.hard)}
    summary = [
        verdicts(
            f"On {side.label}, against the baseline",
            {method_title(method): tested[side][setting[0]] for method, setting in picked.items()},
        )
        for side in (field.hard, field.source)
    ]
    summary += [
        verdicts(f"{method_title(method)} on other corpora", {test.label: each for test, each in found.items()})
        for method, found in transferred.items()
        if found
    ]
    sections = [
        Section("Gain and cost", [_chart(field), _table(field, tested, picked, on, picking_note)]),
        Section("On other corpora", [_transfer_table(run, held, transferred)] if held else []),
    ]
    picks = [Pick(method_title(BASELINE), field.baseline, field.hard.whole)]
    picks += [
        Pick(method_title(method), setting, field.hard.whole, on.whole if on else None, len(field.grids[method]))
        for method, setting in picked.items()
    ]
    return Findings(
        "The methods compared", [*map(Finding, [picking_note, *_cautions(field)]), *summary], sections, picks
    )


def _cautions(field: _Field) -> list[str]:
    run, found = field.run, []
    if field.source.score(field.baseline).diverged:
        found.append("The baseline diverged, so a gain over it says nothing for a method.")
    if any(run.value(setting[0], "train.keep") == "best" for setting in field.settings):
        found.append("Each member's epoch was picked on data.dev, whose bias works against the debiasing methods.")
    return found


def _best(grid: Sequence[Members], on: Subset | None) -> Members:
    if on is None:
        return grid[0]
    return max(grid, key=lambda setting: merit(on.score(setting).rows, on.run.select_by))


def _picking_note(run: FinishedRun, on: Subset | None) -> str:
    if on is None:
        return "No other set could pick a setting, so each method's first one stands for it."
    note = f"Each method's setting was picked on {on.label} ({counted(len(on.rows), 'pair')})."
    if len(on.rows) < on.whole.n:
        return f"{note} They are those that the run's hypothesis-only members get wrong."
    return note + " It shares the bias, and so favours the least debiased setting." * (on.whole in run.sets_as("dev"))


def _control(field: _Field) -> list[Point]:
    """The trade-off that needs no training method at all, only the two models that the run has anyway."""
    run = field.run
    if len(field.hard.rows) < field.hard.whole.n:  # it would gain from the very noise that made these pairs hard
        return []
    guessers = {run.value(member, "seed"): member for member in field.guessers}
    pairs = {member: guessers[seed] for member in field.baseline if (seed := run.value(member, "seed")) in guessers}

    def accuracy(on: Subset, share: float) -> float:
        logits = [run.logits(ours, on.whole) - share * run.logits(theirs, on.whole) for ours, theirs in pairs.items()]
        return on.score(list(pairs), logits).mean()

    return [Point(accuracy(field.source, share), accuracy(field.hard, share)) for share in _SUBTRACTED if pairs]


def _chart(field: _Field) -> TradeOff:
    def point(setting: Members) -> Point:
        hard = field.hard.score(setting)
        return Point(field.source.score(setting).mean(), hard.mean(), hard.interval)

    grids = {BASELINE: [field.baseline], **field.grids}
    series = [Series(method_title(method), list(map(point, grid))) for method, grid in grids.items()]
    return TradeOff(
        "compare-trade-off",
        "In-domain accuracy against hard-set accuracy, for each setting",
        f"accuracy on {field.source.label}",
        f"accuracy on {field.hard.label}",
        series,
        Series(f"{_CONTROL} (0 to 1)", _control(field)),
    )


def _table(
    field: _Field,
    tested: Mapping[Subset, Mapping[int, Difference]],
    picked: Mapping[str, Members],
    on: Subset | None,
    picking_note: str,
) -> Table:
    titles, sides = grouping.setting_titles(field.run), list(tested)

    def row(setting: Members, differences: Sequence[Cell]) -> list[Cell]:
        chosen = any(setting is each for each in picked.values())
        name = Cell(
            titles[setting[0]], gist="picked" * chosen, asides=["picked"] * chosen, fields={"picked": int(chosen)}
        )
        figures = [
            cell
            for side, each in zip(sides, differences, strict=True)
            for cell in (cells.accuracy(side.score(setting)), each)
        ]
        return [name, *([cells.percent(on.score(setting).mean(field.run.select_by))] if on else []), *figures]

    rows = [row(setting, [cells.blank("-")] * 2) for setting in (field.baseline, field.guessers) if setting]
    rows += [row(each, [cells.difference(found[each[0]]) for found in tested.values()]) for each in field.settings]
    header = [Column("Setting"), *([Column("Accuracy", "Where picked")] if on else [])]
    header += [Column(title, side.label) for side in sides for title in ("Accuracy", "Difference")]
    notes = [picking_note, _HARD_NOTE, cells.ACCURACY_NOTE, cells.testing_note("the number of settings")]
    title = "Every setting, and its difference from the baseline"
    return Table("compare", title, header, rows, [*notes, *cells.flag_notes(rows)], printed=True)


def _transfer_table(
    run: FinishedRun, held: Sequence[Contest], found: Mapping[str, Mapping[ScoredSet, Difference]]
) -> Table:
    rows = [
        [
            cells.picked_target(contest.test, contest.picked_on),
            cells.percent(contest.baseline.score.mean("majority")),
            cells.accuracy(contest.baseline.score),
            *(
                cells.difference(own[contest.test]) if contest.test in own else cells.blank("n/a")
                for own in found.values()
            ),
        ]
        for contest in held
    ]
    header = [*map(Column, ("Target", "Majority", "Baseline"))]
    header += [Column(method_title(method)) for method in found]
    notes = [
        "Here each method's setting is picked again for each target, which the baseline has no means to match. The "
        "transfer study has controls for that.",
        cells.picking_note(run.select_by),
        cells.testing_note("the number of targets"),
        *cells.flag_notes(rows),
        *cells.caveats(contest.test for contest in held),
    ]
    title = "Other corpora: the baseline's test accuracy, and each method's difference from it"
    return Table("compare-transfer", title, header, rows, notes, printed=True)

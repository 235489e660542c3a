"""Formats scores and differences as table cells, with the footnotes that explain them."""

import dataclasses
from collections.abc import Sequence

from rnli_jax.data import sources
from rnli_jax.evaluation.metrics import ONE_CLASS_SHARE
from rnli_jax.evaluation.statistics import LEVEL, Difference
from rnli_jax.reporting.document import Cell, Fields
from rnli_jax.reporting.finished import Score, ScoredSet
from rnli_jax.reporting.systems import Result
from rnli_jax.util.wording import counted

GAIN, LOSS, NO_DIFFERENCE = "significant gain", "significant loss", "not significant"
UNTESTED = "too few seeds to test"
ONE_CLASS, DIVERGED = "nearly one class", "diverged"
UNSEEN_ONLY, TRAINED_ON, MAYBE_SEEN = "unseen pairs only", "trained on", "may be trained on"
TWO_WAY, PICKED_HERE = "two-way", "picked on this set"
SCORE_HEADER = ("Accuracy", "Majority rate", "Macro-F1")
INTERVAL_NOTE = "Accuracy is in percent. Its 95% interval covers variation over test pairs, and over seeds if several."

METRIC_TITLES = {"accuracy": "accuracy", "macro_f1": "macro-F1"}
_ACCURACY_NOTE = f"{INTERVAL_NOTE} ± gives the standard deviation over seeds; a figure without it is from one seed."
_FLAG_MEANINGS = {
    ONE_CLASS: f"a model predicts one class for at least {ONE_CLASS_SHARE:.0f}% of the pairs, and the other classes "
    "less than half as often as they occur",
    DIVERGED: "training stopped early, at a loss or weights that were not finite",
    UNSEEN_ONLY: "the set's other pairs are in the training data, and are left out of the score",
    TRAINED_ON: "every pair of the set is in the training data, so this is not a held-out score",
    MAYBE_SEEN: "some training pairs were neither stored nor available, so overlap with them could not be removed",
    TWO_WAY: "the system does not tell neutral from contradiction, so both count as not_entailment, and on both sides "
    "of a comparison",
    PICKED_HERE: "this set chose the setting or the epoch, so the score is too high",
}


def testing_note(family: str) -> str:
    return (
        f"Differences are in percentage points. Significant means p < {LEVEL} in a test over both seeds and test "
        f"pairs, after Holm's correction for {family}; intervals are at 95% and uncorrected. A test needs at least two "
        "seeds on each side."
    )


def selection_note(metric: str) -> str:
    return f"Settings are selected by mean {METRIC_TITLES[metric]} over seeds, and never on the test set."


def flag_note(flag: str) -> str:
    return f"{flag.capitalize()}: {_FLAG_MEANINGS[flag]}."


def blank(reason: str = "-") -> Cell:
    """A cell for a missing figure, which must never be shown as zero."""
    return Cell(reason, tone="muted")


def count(value: int | None) -> Cell:
    return blank() if value is None else Cell(f"{value:,}", value)


def percent(value: float) -> Cell:
    return Cell(f"{value:.2f}", value)


def points(value: float | None) -> Cell:
    return blank() if value is None else Cell(f"{value:+.2f}", value)


def flags(score: Score) -> list[str]:
    seen = max(row.get("seen_share", 0) for row in score.rows)
    raised = {
        ONE_CLASS: score.one_class,
        DIVERGED: score.diverged,
        UNSEEN_ONLY: 0 < seen < 100,
        TRAINED_ON: seen == 100,
        MAYBE_SEEN: any(row.get("seen_unknown") for row in score.rows),
    }
    return [flag for flag in raised if raised[flag]]


def result_flags(result: Result) -> list[str]:
    return [*flags(result.score), *[TWO_WAY] * result.is_folded, *[PICKED_HERE] * result.picked_here]


def with_flags(cell: Cell, raised: Sequence[str]) -> Cell:
    """Adds flags, and their meanings as footnotes."""
    new = [flag for flag in raised if flag not in cell.flags]
    return dataclasses.replace(cell, flags=[*cell.flags, *new], footnotes=[*cell.footnotes, *map(flag_note, new)])


def flagged(cell: Cell, score: Score, note: str) -> Cell:
    """Adds the score's flags, and `note` and their meanings as footnotes."""
    return with_flags(dataclasses.replace(cell, footnotes=[note, *cell.footnotes]), flags(score))


def estimate(value: float, interval: tuple[float, float]) -> Cell:
    low, high = interval
    return percent(value).annotated(f"[{low:.1f}, {high:.1f}]", {"low": low, "high": high}, brief=True)


def with_seeds(cell: Cell, score: Score) -> Cell:
    """Adds the number of seeds, the standard deviation over them, and any flags."""
    seeds, spread = len(score.rows), "" if score.spread is None else f"± {score.spread:.2f}"
    cell = cell.annotated(f"{spread}, {seeds:,} seeds" if spread else "one seed", {"seeds": seeds, "sd": score.spread})
    return flagged(dataclasses.replace(cell, brief=f"{spread} {cell.brief}".strip()), score, _ACCURACY_NOTE)


def accuracy(score: Score) -> Cell:
    return with_seeds(estimate(score.mean(), score.interval), score)


def accuracy_and_f1(score: Score) -> Cell:
    """For a table too wide to give macro-F1 a column."""
    f1 = score.mean("macro_f1")
    cell = dataclasses.replace(estimate(score.mean(), score.interval), footnotes=["F1 is macro-F1."])
    return with_seeds(cell.annotated(f"F1 {f1:.1f}", {"macro-F1": f1}, brief=True), score)


def majority(score: Score) -> Cell:
    return percent(score.mean("majority"))


def scores(score: Score) -> list[Cell]:
    """The cells under `SCORE_HEADER`. An accuracy alone can hide a model that predicts only the majority class."""
    return [accuracy(score), majority(score), percent(score.mean("macro_f1"))]


def verdict(found: Difference) -> str:
    if not found.testable:
        return UNTESTED
    if not found.significant:
        return NO_DIFFERENCE
    return GAIN if found.points > 0 else LOSS


def change(found: Difference) -> Cell:
    """A difference with its interval, and no test."""
    low, high = found.interval
    return points(found.points).annotated(f"[{low:+.1f}, {high:+.1f}]", {"low": low, "high": high})


def difference(found: Difference | None) -> Cell:
    if found is None:
        return blank()
    if not found.testable:  # an interval over the pairs alone would read as a finding
        fields = {"low": None, "high": None, "p": None, "corrected p": None, "verdict": UNTESTED}
        return points(found.points).annotated(UNTESTED, fields, brief=True)
    tested: Fields = {"p": found.p, "corrected p": found.corrected_p, "verdict": verdict(found)}
    cell = change(found).annotated(verdict(found), tested, brief=True).annotated(p_text(found.corrected_p))
    return dataclasses.replace(cell, tone="" if not found.significant else "gain" if found.points > 0 else "loss")


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def compared(system: Result | None, found: Difference | None) -> list[Cell]:
    """An accuracy, and its difference from a reference."""
    return [accuracy_and_f1(system.score) if system else blank("not measured"), difference(found)]


def set_name(scored: ScoredSet) -> Cell:
    """The set's title and size, with its corpus's caveat as a footnote."""
    notes = [f"{scored.label}: {caveat}"] if (caveat := sources.caveat(scored.untitled)) else []
    return Cell(scored.label, footnotes=notes).annotated(counted(scored.n, "pair"), {"pairs": scored.n})


def target_name(test: ScoredSet, selection_set: ScoredSet | None) -> Cell:
    label = selection_set.label if selection_set else None
    return set_name(test).annotated(f"selection set: {label or 'none'}", {"selection set": label}, brief=True)

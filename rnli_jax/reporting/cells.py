"""How each kind of figure is written in a table, and the notes that explain it."""

import dataclasses
from collections.abc import Iterable

from rnli_jax.data import sources
from rnli_jax.evaluation.metrics import ONE_CLASS_SHARE
from rnli_jax.evaluation.statistics import LEVEL, Difference
from rnli_jax.reporting.document import Cell
from rnli_jax.reporting.finished import Score, ScoredSet
from rnli_jax.util.wording import counted, listed

GAIN, LOSS, NO_DIFFERENCE = "significant gain", "significant loss", "not significant"
UNTESTED = "one seed cannot tell"
ONE_CLASS, DIVERGED = "nearly one class", "diverged"
UNSEEN_ONLY, TRAINED_ON, MAYBE_SEEN = "unseen pairs only", "trained on", "may be trained on"

_METRIC_TITLES = {"accuracy": "accuracy", "macro_f1": "macro-F1"}
INTERVAL_NOTE = "Accuracy is in percent, with a 95% interval over the test pairs and, where there are several, seeds."
ACCURACY_NOTE = f"{INTERVAL_NOTE} After ± is the standard deviation over seeds; a figure without it is from one seed."
FLAG_NOTES = {
    ONE_CLASS: f"a member gives one answer to {ONE_CLASS_SHARE:.0f}% of the pairs or more, and the others under half "
    "as often as they are right",
    DIVERGED: "a member's training was not finite, so it stopped early",
    UNSEEN_ONLY: "the set's other pairs were trained on, and are left out of the score",
    TRAINED_ON: "every pair of the set was trained on, so this is no held-out score",
    MAYBE_SEEN: "some training pairs are not on record and were not at hand, so they could not be left out",
}


def testing_note(family: str) -> str:
    return (
        f"Differences are in points. Significant means p < {LEVEL} in a test over both seeds and test pairs, after "
        f"Holm's correction for {family}; intervals are at 95% and uncorrected. A test needs two seeds a side or more."
    )


def picking_note(metric: str) -> str:
    return f"Members are picked by {_METRIC_TITLES[metric]}, as a mean over any seeds, and never on the test set."


def flag_notes(rows: Iterable[Iterable[Cell | str]]) -> list[str]:
    """What each flag means, of those that these rows have."""
    used = {flag for row in rows for cell in row if isinstance(cell, Cell) for flag in cell.flags}
    return [f"{flag.capitalize()}: {meaning}." for flag, meaning in FLAG_NOTES.items() if flag in used]


def caveats(sets: Iterable[ScoredSet]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for scored in sets:
        if text := sources.caveat(scored.untitled):
            labels.setdefault(text, []).append(scored.label)
    return [f"{listed(names)}: {text}" for text, names in labels.items()]


def blank(reason: str = "") -> Cell:
    """Where there is no figure. It is never a zero."""
    return Cell(reason, tone="muted")


def count(value: int) -> Cell:
    return Cell(f"{value:,}", value)


def percent(value: float) -> Cell:
    return Cell(f"{value:.2f}", value)


def points(value: float) -> Cell:
    return Cell(f"{value:+.2f}", value)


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


def estimate(value: float, interval: tuple[float, float]) -> Cell:
    low, high = interval
    aside = f"[{low:.1f}, {high:.1f}]"
    return Cell(f"{value:.2f}", value, [aside], gist=aside, fields={"low": low, "high": high})


def with_seeds(cell: Cell, score: Score) -> Cell:
    """Adds the spread over seeds, or that there is only one, and any flags."""
    seeds = len(score.rows)
    aside = "one seed" if score.spread is None else f"± {score.spread:.2f}, {counted(seeds, 'seed')}"
    fields = {**cell.fields, "seeds": seeds, "sd": score.spread}
    gist = cell.gist if score.spread is None else f"± {score.spread:.2f} {cell.gist}".strip()
    return dataclasses.replace(cell, asides=[*cell.asides, aside], gist=gist, flags=flags(score), fields=fields)


def accuracy(score: Score) -> Cell:
    return with_seeds(estimate(score.mean(), score.interval), score)


def accuracy_and_f1(score: Score) -> Cell:
    """For a table too wide to give macro-F1 a column."""
    cell, f1 = estimate(score.mean(), score.interval), score.mean("macro_f1")
    asides, fields = [*cell.asides, f"macro-F1 {f1:.1f}"], {**cell.fields, "macro-F1": f1}
    return with_seeds(dataclasses.replace(cell, asides=asides, gist=f"{cell.gist} F1 {f1:.1f}", fields=fields), score)


def verdict(found: Difference) -> str:
    if not found.testable:
        return UNTESTED
    if not found.significant:
        return NO_DIFFERENCE
    return GAIN if found.points > 0 else LOSS


def difference(found: Difference) -> Cell:
    if not found.testable:  # an interval over the pairs alone would read as a finding
        fields = {"low": None, "high": None, "p": None, "corrected p": None, "verdict": UNTESTED}
        return dataclasses.replace(points(found.points), asides=[UNTESTED], gist=UNTESTED, fields=fields)
    low, high = found.interval
    p = "p < 0.001" if found.corrected_p < 0.001 else f"p = {found.corrected_p:.3f}"
    return dataclasses.replace(
        points(found.points),
        asides=[f"[{low:+.1f}, {high:+.1f}]", verdict(found), p],
        gist=verdict(found),
        fields={"low": low, "high": high, "p": found.p, "corrected p": found.corrected_p, "verdict": verdict(found)},
        tone="" if not found.significant else "gain" if found.points > 0 else "loss",
    )


def compared(score: Score | None, found: Difference | None) -> list[Cell]:
    """An accuracy, and its difference from another."""
    return [accuracy_and_f1(score) if score else blank("n/a"), difference(found) if found else blank("n/a")]


def set_name(scored: ScoredSet) -> Cell:
    return Cell(scored.label, asides=[counted(scored.n, "pair")], fields={"pairs": scored.n})


def picked_target(test: ScoredSet, on: ScoredSet | None) -> Cell:
    name, aside = set_name(test), f"picked on {on.label}" if on else "nothing to pick on"
    fields = {**name.fields, "picked on": on.label if on else None}
    return dataclasses.replace(name, asides=[*name.asides, aside], gist=aside, fields=fields)

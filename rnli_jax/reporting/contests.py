"""The methods against the baseline and two fair controls, on one target after another.

A method gets the best of its grid, so the baseline's one try is a weak rival. One control gives the baseline as many
tries; the other lets it change only how often it gives each answer.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.offsets import tune_offsets
from rnli_jax.evaluation.statistics import Difference, Sample, corrected, difference, interval
from rnli_jax.reporting import grouping, picking
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.grouping import BASELINE
from rnli_jax.reporting.picking import Pick
from rnli_jax.util.wording import counted

ONE_TRY, BEST_SEED, OFFSETS = "the baseline", "the best seeds", "tuned offsets"
CONTROLS = (BEST_SEED, OFFSETS)


@dataclasses.dataclass(frozen=True, eq=False)
class Entrant:
    """A model's answers on one set. `pick` is None if it is no member."""

    title: str
    score: Score
    sample: Sample
    pick: Pick | None = None

    @classmethod
    def of(cls, run: FinishedRun, pick: Pick) -> "Entrant":
        return cls(pick.title, run.score(pick.members, pick.test), run.sample(pick.members, pick.test), pick)

    @classmethod
    def from_logits(
        cls,
        run: FinishedRun,
        title: str,
        logits: NDArray[np.floating],
        classes: Sequence[str],
        test: ScoredSet,
        *,
        fixed: bool = False,
    ) -> "Entrant":
        """`logits` are `(seeds, pairs, classes)`. A model that is `fixed` has no seed."""
        pairs, groups = run.pairs(test), run.groups(test)
        rows = [{**summary, "diverged": False} for summary in metrics.summaries(logits, classes, pairs, groups)]
        sample = Sample.of(metrics.correct(logits, classes, pairs), fixed=fixed)
        return cls(title, Score(rows, lambda: interval(sample, groups)), sample)


@dataclasses.dataclass(frozen=True, eq=False)
class Contest:
    """One target.

    Attributes:
        baseline: Its first seed, or as many as the methods have. `baseline_seeds` are all of them.
        rivals: For each method, what it is tested against. There are no controls if no set could pick them.
        offsets: What `OFFSETS` adds to the logit of each of the baseline's classes, as a mean over its seeds.
    """

    test: ScoredSet
    picked_on: ScoredSet | None
    baseline: Entrant
    baseline_seeds: Score
    methods: Mapping[str, Entrant]
    rivals: Mapping[str, Mapping[str, Entrant]]
    offsets: Mapping[str, float]

    @property
    def picks(self) -> list[Pick]:
        rivals = (rival for each in self.rivals.values() for rival in each.values())
        entrants = dict.fromkeys([self.baseline, *self.methods.values(), *rivals])
        return [entrant.pick for entrant in entrants if entrant.pick]


def hold_contest(run: FinishedRun, test: ScoredSet) -> Contest | None:
    """None if no baseline was scored on the set."""
    members = run.scored_on(test)
    by_method = grouping.by_method(run, members)
    if not (baselines := by_method.pop(BASELINE, None)):
        return None
    on = picking.selection_set(run, test, members)
    grids = {method: grouping.settings(run, own) for method, own in by_method.items()}
    baselines = [same[0] for same in grouping.group_by(baselines, lambda member: run.value(member, "seed")).values()]
    # A mean over seeds is compared with a mean over as many.
    seeds_a_cell = min((len(cell) for grid in grids.values() for cell in grid), default=1)
    starts = range(0, max(len(baselines) - seeds_a_cell, 0) + 1, seeds_a_cell)
    tries = [baselines[start : start + seeds_a_cell] for start in starts]
    baseline = Entrant.of(run, Pick(grouping.method_title(BASELINE), tries[0], test))
    methods = {
        method: Entrant.of(run, picking.pick(run, grouping.method_title(method), grid, test, on))
        for method, grid in grids.items()
    }

    rivals, offsets = {method: {ONE_TRY: baseline} for method in methods}, {}
    if on:
        classes, pairs = run.classes(baselines[0]), run.pairs(on)
        shifts = np.stack([tune_offsets(run.logits(each, on), classes, pairs, run.select_by) for each in tries[0]])
        offsets = dict(zip(classes, shifts.mean(axis=0).tolist(), strict=True))
        logits = np.stack([run.logits(each, test) for each in tries[0]]) + shifts[:, None]
        tuned = Entrant.from_logits(run, "Tuned offsets", logits, classes, test)
        counts = {method: min(len(grid), len(tries)) for method, grid in grids.items()}
        best = {count: _best_try(run, tries[:count], test, on) for count in set(counts.values())}
        for method in methods:
            rivals[method] |= {BEST_SEED: best[counts[method]], OFFSETS: tuned}
    seeds = run.score(baselines, test)
    return Contest(test, on, baseline, seeds, methods, rivals, offsets)


def _best_try(run: FinishedRun, tries: Sequence[Members], test: ScoredSet, on: ScoredSet) -> Entrant:
    seeds = len(tries[0])
    title = counted(len(tries), "seed") if seeds == 1 else f"{counted(len(tries), 'set')} of {seeds} seeds"
    return Entrant.of(run, picking.pick(run, f"Best of {title}", tries, test, on))


def differences(run: FinishedRun, pairings: Mapping[ScoredSet, tuple[Entrant, Entrant]]) -> dict[ScoredSet, Difference]:
    """The first entrant less the second on each set, corrected for the number of sets."""
    return corrected(
        {test: difference(ours.sample, theirs.sample, run.groups(test)) for test, (ours, theirs) in pairings.items()}
    )


def against(run: FinishedRun, contests: Sequence[Contest], method: str, rival: str) -> dict[ScoredSet, Difference]:
    held = [each for each in contests if rival in each.rivals.get(method, ())]
    return differences(run, {each.test: (each.methods[method], each.rivals[method][rival]) for each in held})

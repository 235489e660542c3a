"""Compares each method with the baseline and with two controls, on one test set at a time.

A method is the best setting of a grid, so it could beat an untuned baseline by selection alone. One control selects
among as many baseline seeds as the grid has settings. The other tunes a per-class offset to the baseline's logits.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from rnli_jax.evaluation.offsets import tune_offsets
from rnli_jax.evaluation.statistics import Difference
from rnli_jax.reporting import grouping
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet
from rnli_jax.reporting.grouping import MethodInfo
from rnli_jax.reporting.selection import Selection, select, selection_set
from rnli_jax.reporting.systems import Result, differences
from rnli_jax.util.wording import counted

BASELINE, BEST_SEED, OFFSETS = "baseline", "best seed", "tuned offsets"
CONTROLS = (BEST_SEED, OFFSETS)


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """The systems that are compared on one test set.

    Attributes:
        baseline: The baseline's first seeds, as many as each setting of the methods has.
        all_seeds: The baseline's score over all its seeds.
        references: For each method, the `BASELINE` and the `CONTROLS`. The controls need a selection set.
        offsets: What the `OFFSETS` control adds to each class's logit, as a mean over seeds.
    """

    test: ScoredSet
    selection_set: ScoredSet | None
    baseline: Result
    all_seeds: Score
    methods: Mapping[MethodInfo, Result]
    references: Mapping[MethodInfo, Mapping[str, Result]]
    offsets: Mapping[str, float]

    @property
    def selections(self) -> list[Selection]:
        references = (system for each in self.references.values() for system in each.values())
        systems = dict.fromkeys([self.baseline, *self.methods.values(), *references])
        return [system.selection for system in systems if system.selection]


def compare_on(run: FinishedRun, test: ScoredSet) -> Comparison | None:
    """None if no baseline was scored on the set."""
    baselines, others = grouping.split_baselines(run, run.scored_on(test))
    if not baselines:
        return None
    on, grids = selection_set(run, test, run.scored_on(test)), grouping.settings_by_method(run, others)
    methods = {method: Result.of(run, select(run, method.title, grid, test, on)) for method, grid in grids.items()}
    baselines = [same[0] for same in grouping.group_by(baselines, lambda member: run.value(member, "seed")).values()]
    # If each setting has N seeds, the baseline is also averaged over N seeds.
    size = min((len(setting) for grid in grids.values() for setting in grid), default=1)
    trials = [baselines[start : start + size] for start in range(0, max(len(baselines) - size, 0) + 1, size)]
    baseline = Result.of(run, Selection(grouping.method_of(run, baselines[0]).title, trials[0], test))

    references, offsets = {method: {BASELINE: baseline} for method in methods}, {}
    if on:
        classes, pairs = run.classes(baselines[0]), run.pairs(on)
        shifts = np.stack([tune_offsets(run.logits(each, on), classes, pairs, run.select_by) for each in trials[0]])
        offsets = dict(zip(classes, shifts.mean(axis=0).tolist(), strict=True))
        logits = baseline.answers.logits + shifts[:, None].astype(np.float32)
        tuned = Result.from_answers("Tuned offsets", test, dataclasses.replace(baseline.answers, logits=logits))
        counts = {method: min(len(grid), len(trials)) for method, grid in grids.items()}
        best = {count: _best_trial(run, trials[:count], test, on) for count in set(counts.values())}
        for method in methods:
            references[method] |= {BEST_SEED: best[counts[method]], OFFSETS: tuned}
    return Comparison(test, on, baseline, run.score(baselines, test), methods, references, offsets)


def _best_trial(run: FinishedRun, trials: Sequence[Members], test: ScoredSet, on: ScoredSet) -> Result:
    seeds = len(trials[0])
    title = counted(len(trials), "seed") if seeds == 1 else f"{counted(len(trials), 'group')} of {seeds} seeds"
    return Result.of(run, select(run, f"Best of {title}", trials, test, on))


class Comparisons:
    """The comparison on each of several test sets that a baseline was scored on.

    Attributes:
        against: `against(method, reference)` is the difference on each set, corrected for the number of sets.
    """

    def __init__(self, run: FinishedRun, tests: Sequence[ScoredSet]) -> None:
        self.by_test = {test: found for test in tests if (found := compare_on(run, test))}
        self.methods = list(dict.fromkeys(method for each in self.by_test.values() for method in each.methods))
        self.against = functools.cache(self._against)

    def _against(self, method: MethodInfo, reference: str) -> dict[ScoredSet, Difference]:
        usable = (each for each in self.by_test.values() if reference in each.references.get(method, ()))
        return differences({each.test: (each.methods[method], each.references[method][reference]) for each in usable})

"""Hard test and selection sets: a named one, or the pairs that the hypothesis-only members get wrong."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import Sample, interval
from rnli_jax.reporting import selection
from rnli_jax.reporting.finished import FinishedRun, Members, Score, ScoredSet

# The published hard set for each training corpus.
_HARD_SETS = {"snli": "snli_hard:test", "demo": "demo:unbiased"}
# With fewer, selection would be mostly luck.
_FEWEST_PAIRS = 50


@dataclasses.dataclass(frozen=True, eq=False)
class Subset:
    """Some `rows` of a scored set."""

    run: FinishedRun
    whole: ScoredSet
    rows: NDArray[np.intp]
    label: str

    @classmethod
    def all_of(cls, run: FinishedRun, scored: ScoredSet) -> "Subset":
        return cls(run, scored, np.arange(scored.n), scored.label)

    @functools.cached_property
    def groups(self) -> Groups:
        return self.run.groups(self.whole).take(self.rows)

    def sample(self, members: Members) -> Sample:
        return Sample.of(self.run.correct(members, self.whole)[:, self.rows])

    def score(self, members: Members, logits: Sequence[NDArray[np.floating]] | None = None) -> Score:
        """The score of these members on the subset, or of other `logits` for the whole set, one array a member."""
        own = [self.run.logits(member, self.whole) for member in members] if logits is None else logits
        pairs, classes = self.run.pairs(self.whole).take(self.rows, self.label), self.run.classes(members[0])
        stacked = np.stack(own)[:, self.rows]
        summaries = metrics.summaries(stacked, classes, pairs, self.groups)
        rows = [row | summary for row, summary in zip(self.run.score(members, self.whole).rows, summaries, strict=True)]
        return Score(rows, lambda: interval(Sample.of(metrics.correct(stacked, classes, pairs)), self.groups))


def hard_part(run: FinishedRun, scored: ScoredSet, hypothesis_only: Members) -> Subset | None:
    """The pairs that most of the hypothesis-only members get wrong, if there are enough."""
    if not (hypothesis_only := run.scored_on(scored, hypothesis_only)):
        return None
    rows = np.flatnonzero(run.correct(hypothesis_only, scored).mean(axis=0) < 0.5)
    return Subset(run, scored, rows, f"the hard pairs of {scored.label}") if len(rows) >= _FEWEST_PAIRS else None


def hard_test_set(run: FinishedRun, source: ScoredSet, hypothesis_only: Members) -> Subset | None:
    name = _HARD_SETS.get(selection.corpus_of(source.name.partition("+")[0]) or "")
    named = next((each for each in selection.sets_to_test(run) if each.untitled == name), None)
    return Subset.all_of(run, named) if named else hard_part(run, source, hypothesis_only)


def hard_selection_set(run: FinishedRun, hard: Subset, members: Members, hypothesis_only: Members) -> Subset | None:
    """The selection set for a hard test set. The dev set shares the bias, so only its hard pairs are used."""
    if (on := selection.selection_set(run, hard.whole, members)) is None:
        return None
    biased = on in run.sets_as("dev", members)
    return (hard_part(run, on, hypothesis_only) if biased else None) or Subset.all_of(run, on)

"""A system's result on one set. A run's setting, a checkpoint and some files of predictions are all systems."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from rnli_jax.evaluation import statistics
from rnli_jax.evaluation.statistics import Difference, Sample, corrected, interval
from rnli_jax.evaluation.systems import Answers
from rnli_jax.reporting.finished import FinishedRun, Score, ScoredSet
from rnli_jax.reporting.selection import Selection
from rnli_jax.util.errors import UserError

_Name = TypeVar("_Name")
Rows = NDArray[np.intp]


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """What one system scored on one set, over its seeds.

    Attributes:
        stored: Its answers, or None where an export kept only the scores.
        selection: None unless the answers come straight from members of a sweep.
        fixed: Whether the system does not depend on a seed.
        picked_here: Whether this same set chose its setting or its epoch, so that the score is too high.
    """

    title: str
    test: ScoredSet
    score: Score
    stored: Answers | None
    selection: Selection | None = None
    fixed: bool = False
    picked_here: bool = False

    @classmethod
    def of(cls, run: FinishedRun, selection: Selection) -> "Result":
        members, test, on = selection.members, selection.test, selection.selection_set
        answers = run.answers(selection.title, members, test) if run.has_predictions(test) else None
        is_dev = any(each.fingerprint == test.fingerprint for each in run.sets_as("dev", members))
        chose_epoch = is_dev and run.value(members[0], "train.keep") == "best"
        picked_here = chose_epoch or (on is not None and on.fingerprint == test.fingerprint)
        return cls(selection.title, test, run.score(members, test), answers, selection, picked_here=picked_here)

    @classmethod
    def from_answers(cls, title: str, test: ScoredSet, answers: Answers, *, fixed: bool = False) -> "Result":
        rows = [{**summary, "diverged": False} for summary in answers.summaries]
        score = Score(rows, lambda: interval(Sample.of(answers.correct), answers.test.groups))
        return cls(title, test, score, answers, fixed=fixed)

    @property
    def answers(self) -> Answers:
        if self.stored is None:
            raise UserError(f"An export has no predictions for {self.test.label}. Report on the run that it came from.")
        return self.stored

    @functools.cached_property
    def is_folded(self) -> bool:
        """Whether it is scored two-way on a three-way set, which is the easier task."""
        return self.stored is not None and self.stored.is_folded

    def score_on(self, rows: Rows) -> Score:
        """The accuracy on some of the set's pairs. They may rightly get one answer throughout, which raises no flag."""
        sample, groups = Sample.of(self.answers.correct[:, rows]), self.answers.test.groups.take(rows)
        seeds = [{"accuracy": 100 * value, "top_share": 0, "diverged": False} for value in sample.values.tolist()]
        return Score(seeds, lambda: interval(sample, groups))


def difference(ours: Result, theirs: Result) -> Difference:
    """Paired over the set's pairs. If either side is two-way, both are scored so."""
    folds = ours.is_folded or theirs.is_folded
    one, other = (
        Sample.of((each.answers.two_way() if folds else each.answers).correct, fixed=each.fixed)
        for each in (ours, theirs)
    )
    return statistics.difference(one, other, ours.answers.test.groups)


def differences(pairs: Mapping[_Name, tuple[Result, Result]]) -> dict[_Name, Difference]:
    """The first result's accuracy minus the second's for each pair, corrected for the number of pairs."""
    return corrected({name: difference(*pair) for name, pair in pairs.items()})

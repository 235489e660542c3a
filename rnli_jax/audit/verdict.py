"""Tests whether a classifier that sees only a part of each pair beats the majority class."""

import dataclasses
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rnli_jax.audit import statistics
from rnli_jax.audit.classifier import Predictions
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import LEVEL, Sample, difference, interval
from rnli_jax.util.wording import counted

Verdict = Literal["biased", "reversed", "not_found", "inconclusive"]
FOUND: tuple[Verdict, ...] = ("biased", "reversed")

# To say that no bias was found takes this many training pairs, and an interval that rules out so many points.
FEWEST_TRAINING_PAIRS = 500
LARGEST_UNSEEN_GAIN = 5.0
# A score below chance is seldom looked for, so it takes stronger evidence than one above.
_REVERSAL_LEVEL = 0.001


@dataclasses.dataclass(frozen=True)
class Measure:
    """A score in percent, beside the `constant` score of the best constant answer. `p` is corrected."""

    score: float
    interval: tuple[float, float]
    constant: float
    p: float

    @property
    def beats_constant(self) -> bool:
        return self.score > self.constant and self.p < LEVEL


@dataclasses.dataclass(frozen=True)
class Scores:
    n: int
    accuracy: Measure
    balanced_accuracy: Measure


@dataclasses.dataclass(frozen=True)
class Judgement:
    """A classifier's verdict and scores. The verdict uses the `unseen` test pairs, those not in the training set.

    `unseen_sentences` are those in which the sentence that the classifier reads, if it reads only one, is new too.
    """

    verdict: Verdict
    reasons: list[str]
    penalty: float
    all: Scores
    unseen: Scores | None
    unseen_sentences: Scores | None


def scores(predictions: Predictions, groups: Groups) -> Scores:
    """Accuracy against the scored set's own majority class, and balanced accuracy against chance."""
    gold, counts = predictions.gold, np.bincount(predictions.gold)
    present, constant = np.flatnonzero(counts), gold == counts.argmax()
    # The covariances of these columns add up to balanced accuracy less chance, times a constant.
    predicted, weighted = predictions.balanced[:, None] == present, (gold[:, None] == present) / counts[present]
    plain = Sample.of(~predictions.wrong[None], fixed=True)
    by_label = statistics.balanced_accuracy(predictions.balanced == gold, gold)
    plain_p = difference(plain, Sample.of(constant[None], fixed=True), groups).p
    balanced_p = statistics.association_p(predicted.astype(float), weighted, groups) if len(present) > 1 else 1.0
    plain_p, balanced_p = statistics.corrected_p(np.array([plain_p, balanced_p])).tolist()
    accuracy = Measure(100 * float(plain.values[0]), interval(plain, groups), 100 * float(constant.mean()), plain_p)
    balanced = Measure(100 * float(by_label.values[0]), interval(by_label, groups), 100 / len(present), balanced_p)
    return Scores(len(gold), accuracy, balanced)


def judge(
    predictions: Predictions,
    groups: Groups,
    seen: NDArray[np.bool_],
    repeated: NDArray[np.bool_],
    trained: NDArray[np.integer],
    penalty: float,
) -> Judgement:
    """Judges a classifier on the test pairs that are not `seen` in training, since memorizing shows no bias.

    Args:
        repeated: A mask of the pairs whose sentence is in the training set.
        trained: How many training pairs have each of the predictions' classes.
    """
    unseen, fresh = (
        None if rows.all() else scores(predictions.take(~rows), groups.take(~rows)) for rows in (seen, repeated)
    )
    verdict, *reasons = conclude(unseen, trained[np.unique(predictions.gold[~seen])])
    if unseen and seen.any():
        reasons.append(f"This rests on the {counted(unseen.n, 'test pair')} not in the training set.")
    if (repeated & ~seen).any():
        rest = f" On the other {fresh.n:,}, accuracy is {fresh.accuracy.score:.1f}." if fresh else ""
        reasons.append(f"In {counted(int(repeated.sum()), 'test pair')}, that sentence is one from training.{rest}")
    return Judgement(verdict, reasons, penalty, scores(predictions, groups), unseen, fresh)


def conclude(unseen: Scores | None, trained: NDArray[np.integer]) -> tuple[Verdict, *tuple[str, ...]]:
    """The verdict and its reasons. `trained` counts the training pairs of each label that the test pairs have."""
    if unseen is None:
        return "inconclusive", "Every test pair is also in the training set. Give other pairs as --test."
    if len(trained) < 2:
        return "inconclusive", "The test pairs have only one label, so nothing can beat a constant answer."
    if np.count_nonzero(trained) < 2:
        return "inconclusive", "The training set has fewer than two of the test pairs' labels to tell apart."
    plain, balanced = unseen.accuracy, unseen.balanced_accuracy
    accuracy = f"Accuracy is {plain.score:.1f}, against a majority rate of {plain.constant:.1f}"
    by_label = f"balanced accuracy is {balanced.score:.1f}, against {balanced.constant:.1f} by chance"
    figures = f"{accuracy}, and {by_label}."
    if plain.beats_constant:
        return "biased", figures
    if balanced.beats_constant:
        return "biased", f"{accuracy}, which does not show the bias.", f"But {by_label}."
    if balanced.score < balanced.constant and balanced.p < _REVERSAL_LEVEL:
        return "reversed", figures, "The cues of the training set point to the wrong labels in the test set."
    # Any other score below chance is luck, and must not make a wide interval look as if it ruled much out.
    room = balanced.interval[1] - min(balanced.constant, balanced.score)
    if (training_pairs := int(trained.sum())) < FEWEST_TRAINING_PAIRS:
        cause = f"little can be learned from {counted(training_pairs, 'training pair')}"
    elif room > LARGEST_UNSEEN_GAIN:
        cause = f"its {counted(unseen.n, 'pair')} cannot rule out {room:.1f} points over chance"
    else:
        return "not_found", figures, f"This classifier is unlikely to be more than {room:.1f} points over chance."
    return "inconclusive", figures, f"The test has little power: {cause}."

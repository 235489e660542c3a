"""Tuning a constant for each class, to be added to a model's logits.

This changes how often the model gives each answer, and nothing of what it knows. A gain that it matches needs no
debiasing to explain it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from rnli_jax.data.labels import Labelled, class_map, scoring_space, to_classes
from rnli_jax.evaluation.metrics import macro_f1

_COLD = 0.01
_LEAST_GAIN = 1e-12
_LEAST_GAP = 1e-9


def matching_offsets(logits: NDArray[np.floating], other: NDArray[np.floating]) -> NDArray[np.float64]:
    """The offsets with which each class is predicted about as often as the `other` logits predict it."""
    wanted = np.bincount(other.argmax(axis=1), minlength=other.shape[1]) / len(other)
    # Cold enough for a softmax to be nearly an argmax, and warm enough to have a gradient.
    temperature = _COLD * float(np.ptp(logits, axis=1).mean()) or 1.0
    logits = logits.astype(np.float64) / temperature

    def convex(offsets: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """Its gradient is the difference between the two sets of shares."""
        value = special.logsumexp(logits + offsets, axis=1).mean() - wanted @ offsets
        return value, special.softmax(logits + offsets, axis=1).mean(axis=0) - wanted

    return temperature * optimize.minimize(convex, np.zeros(len(wanted)), jac=True, method="L-BFGS-B").x


def tune_offsets(
    logits: NDArray[np.floating], classes: Sequence[str], data: Labelled, metric: str
) -> NDArray[np.float64]:
    """An offset for each class, such that no change to any one of them raises `accuracy` or `macro_f1` further.

    The search starts from zeros, so on these pairs the result is no worse than the model, nor than a constant answer.
    """
    space = scoring_space(classes, data)
    gold = to_classes(data, space)
    support = np.bincount(gold, minlength=len(space))
    answers = np.eye(len(space), dtype=np.int32)[class_map(classes, space)]
    # An output that is not finite is wrong whatever is added to it.
    finite = np.isfinite(logits).all(axis=-1)
    scores, truth = logits[finite].astype(np.float64), np.eye(len(space), dtype=np.int32)[gold[finite]]

    offsets = np.zeros(len(classes))
    if not finite.any():
        return offsets
    given = answers[scores.argmax(axis=1)]
    reached = _quality((given * truth).sum(axis=0), given.sum(axis=0), support, metric)
    while True:
        moves = [_best_move(scores + offsets, moved, answers, truth, support, metric) for moved in range(len(classes))]
        moved = int(np.argmax([quality for quality, _ in moves]))
        quality, step = moves[moved]
        if quality < reached + _LEAST_GAIN:
            return offsets - offsets[0]
        reached = quality
        offsets[moved] += step


def _quality(hits: NDArray[np.integer], made: NDArray[np.integer], support: NDArray[np.integer], metric: str) -> Any:
    """The metric, from each class's correct predictions, all its predictions and its pairs."""
    return hits.sum(axis=-1) / support.sum() if metric == "accuracy" else macro_f1(hits, made, support)


def _best_move(
    scores: NDArray[np.float64],
    moved: int,
    answers: NDArray[np.int32],
    truth: NDArray[np.int32],
    support: NDArray[np.integer],
    metric: str,
) -> tuple[float, float]:
    """The best value of the metric over every offset of one class, and the smallest step that reaches it.

    As the offset grows, pairs go over to that class one by one, in the order of their margins.
    """
    rivals = np.where(np.arange(scores.shape[1]) == moved, -np.inf, scores)
    margins = rivals.max(axis=1) - scores[:, moved]
    order = np.argsort(margins, kind="stable")
    margins, truth = margins[order], truth[order]
    given = answers[rivals.argmax(axis=1)[order]]
    changes = answers[moved] - given
    made = np.vstack([given.sum(axis=0), changes]).cumsum(axis=0)
    hits = np.vstack([(given * truth).sum(axis=0), changes * truth]).cumsum(axis=0)

    edges = np.concatenate([[margins[0] - 2], margins, [margins[-1] + 2]])
    steps = (edges[:-1] + edges[1:]) / 2
    # No offset can part two pairs that have the same margin.
    qualities = np.where(np.diff(edges) > _LEAST_GAP, _quality(hits, made, support, metric), -1)
    best = np.flatnonzero(qualities == qualities.max())
    return float(qualities.max()), float(steps[best[np.abs(steps[best]).argmin()]])

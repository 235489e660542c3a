"""Accuracy, macro F1 and the figures needed to interpret them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.labels import Labelled, class_map, scoring_space, to_classes
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import Sample, interval

# The prediction for logits that are not finite, which is never right.
NO_CLASS = -1
# A model gives "nearly one class" if one prediction has this share, and the others under half their true share.
ONE_CLASS_SHARE = 90.0


def predicted_classes(logits: NDArray[np.floating], classes: Sequence[str], space: Sequence[str]) -> NDArray[np.int32]:
    """Takes the argmax over the model's classes, and then folds it into `space` (Belinkov et al. 2019, A.1)."""
    return np.where(np.isfinite(logits).all(axis=-1), class_map(classes, space)[logits.argmax(axis=-1)], NO_CLASS)


def confusion(predicted: NDArray[np.integer], gold: NDArray[np.integer], classes: int) -> NDArray[np.intp]:
    """Counts with a row for each true class, and a column for each predicted one."""
    made = predicted != NO_CLASS
    return np.bincount(gold[made] * classes + predicted[made], minlength=classes**2).reshape(classes, classes)


def macro_f1(hits: NDArray[np.integer], predictions: NDArray[np.integer], support: NDArray[np.integer]) -> Any:
    """From 0 to 1, over the classes that the set has. The last axis of each count is the class."""
    present = support > 0
    return (2 * hits[..., present] / (predictions + support)[..., present]).mean(axis=-1)


def is_one_class(row: Mapping[str, Any]) -> bool:
    """Whether a row of results is that of a model which predicts nearly one class."""
    return row["top_share"] >= ONE_CLASS_SHARE and 100 - row["top_share"] < (100 - row["majority"]) / 2


def correct(logits: NDArray[np.floating], classes: Sequence[str], data: Labelled) -> NDArray[np.bool_]:
    """A `(members, pairs)` mask of the correct predictions, from `(members, pairs, classes)` logits."""
    space = scoring_space(classes, data)
    return predicted_classes(logits, classes, space) == to_classes(data, space)


def accuracies(logits: NDArray[np.floating], classes: Sequence[str], data: Labelled) -> list[float]:
    """Each member's accuracy, in percent."""
    return [100 * int(count) / len(data.labels) for count in correct(logits, classes, data).sum(axis=1)]


def summaries(
    logits: NDArray[np.floating], classes: Sequence[str], data: Labelled, groups: Groups
) -> list[dict[str, Any]]:
    """Each member's figures, in percent. `top_share` is that of its commonest prediction."""
    space = scoring_space(classes, data)
    gold, count = to_classes(data, space), functools.partial(np.bincount, minlength=len(space))
    return [
        {
            "accuracy": 100 * int((predicted == gold).sum()) / len(gold),
            "interval": list(interval(Sample.of((predicted == gold)[None]), groups)),
            "majority": 100 * int(np.bincount(gold).max()) / len(gold),
            "macro_f1": 100
            * float(macro_f1(count(gold[predicted == gold]), count(predicted[predicted >= 0]), count(gold))),
            "top_share": 100 * int(np.bincount(predicted - NO_CLASS).max()) / len(gold),
        }
        for predicted in predicted_classes(logits, classes, space)
    ]

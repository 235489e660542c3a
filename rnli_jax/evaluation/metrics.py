"""What is said of each member on each set: its accuracy, and the figures needed to read that accuracy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.labels import Labelled, class_map, scoring_space, to_classes
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import Sample, interval

# As a prediction: the output was not finite, which is never right.
NO_CLASS = -1
# "Nearly one class" is one answer this often, and the others under half as often as they are right.
ONE_CLASS_SHARE = 90.0


def predicted_classes(logits: NDArray[np.floating], classes: Sequence[str], space: Sequence[str]) -> NDArray[np.int32]:
    """The model's own best class, and only then its name in `space` (Belinkov et al. 2019, appendix A.1)."""
    return np.where(np.isfinite(logits).all(axis=-1), class_map(classes, space)[logits.argmax(axis=-1)], NO_CLASS)


def confusion(predicted: NDArray[np.integer], gold: NDArray[np.integer], classes: int) -> NDArray[np.intp]:
    """Counts with a row for each true class, and a column for each predicted one."""
    made = predicted != NO_CLASS
    return np.bincount(gold[made] * classes + predicted[made], minlength=classes**2).reshape(classes, classes)


def macro_f1(predicted: NDArray[np.integer], gold: NDArray[np.integer], classes: int) -> float:
    """In percent, over the classes that the set has."""
    counts, support = confusion(predicted, gold, classes), np.bincount(gold, minlength=classes)
    present = support > 0
    return 100 * float(np.mean(2 * counts.diagonal()[present] / (support + counts.sum(axis=0))[present]))


def is_one_class(row: Mapping[str, Any]) -> bool:
    """From a member's figures on a set."""
    return row["top_share"] >= ONE_CLASS_SHARE and 100 - row["top_share"] < (100 - row["majority"]) / 2


def correct(logits: NDArray[np.floating], classes: Sequence[str], data: Labelled) -> NDArray[np.bool_]:
    """`(members, pairs)`, from logits of shape `(members, pairs, classes)`."""
    space = scoring_space(classes, data)
    return predicted_classes(logits, classes, space) == to_classes(data, space)


def accuracies(logits: NDArray[np.floating], classes: Sequence[str], data: Labelled) -> list[float]:
    """Each member's, in percent."""
    return [100 * int(count) / len(data.labels) for count in correct(logits, classes, data).sum(axis=1)]


def summaries(
    logits: NDArray[np.floating], classes: Sequence[str], data: Labelled, groups: Groups
) -> list[dict[str, Any]]:
    """Each member's figures, in percent. `top_share` is that of its commonest prediction."""
    space = scoring_space(classes, data)
    gold = to_classes(data, space)
    return [
        {
            "accuracy": 100 * int((predicted == gold).sum()) / len(gold),
            "interval": list(interval(Sample.of((predicted == gold)[None]), groups)),
            "majority": 100 * int(np.bincount(gold).max()) / len(gold),
            "macro_f1": macro_f1(predicted, gold, len(space)),
            "top_share": 100 * int(np.bincount(predicted - NO_CLASS).max()) / len(gold),
        }
        for predicted in predicted_classes(logits, classes, space)
    ]

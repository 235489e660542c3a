import numpy as np
import pytest

from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.evaluation import metrics
from tests.support import apart, labelled


def _logits(predicted, classes=3):
    return np.eye(classes, dtype=np.float32)[None, predicted]


@pytest.mark.parametrize(
    ("predicted", "classes", "labels", "right"),
    [
        ([0, 2, 2], THREE_WAY, [0, 1, 2], 2),
        ([1, 1, 2], THREE_WAY, [0, 3, 3], 2),
        ([0, 0, 1], TWO_WAY, [0, 1, 2], 2),
        ([0, 1, 1], TWO_WAY, [0, 1, 2], 3),
    ],
)
def test_scoring_is_two_way_if_either_side_is(predicted, classes, labels, right):
    assert metrics.accuracies(_logits(predicted, len(classes)), classes, labelled(labels)) == [100 * right / 3]


def test_the_best_class_is_mapped_and_not_the_summed_probabilities():
    logits = np.log(np.array([[[0.4, 0.3, 0.3], [0.2, 0.4, 0.4]]], np.float32))
    assert metrics.accuracies(logits, THREE_WAY, labelled([0, 3])) == [100]


def test_a_summary_worked_by_hand():
    logits = _logits([0, 0, 0, 1, 1, 0])
    logits[0, 5] = np.nan
    (summary,) = metrics.summaries(logits, THREE_WAY, labelled([0, 0, 1, 1, 2, 0]), apart(6))
    assert (summary["accuracy"], summary["majority"], summary["top_share"]) == (50, 50, 50)
    assert summary["macro_f1"] == pytest.approx(100 * (2 / 3 + 1 / 2 + 0) / 3)

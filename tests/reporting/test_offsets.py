import itertools

import numpy as np
import pytest

from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.evaluation import metrics
from rnli_jax.evaluation.offsets import tune_offsets
from tests.support import apart, labelled


def qualities(logits, offsets, classes, labels, metric):
    shifted = logits + np.asarray(offsets)[:, None]
    return [each[metric] for each in metrics.summaries(shifted, classes, labelled(labels), apart(len(labels)))]


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
@pytest.mark.parametrize(("classes", "names"), [(THREE_WAY, [0, 1, 2]), (THREE_WAY, [0, 3, 3]), (TWO_WAY, [0, 1, 2])])
def test_no_change_to_one_offset_does_better(metric, classes, names):
    random = np.random.default_rng(0)
    truth = random.choice(3, 200, p=[0.6, 0.3, 0.1])
    # Rounding makes ties, which no offset can part.
    logits = (1.5 * np.eye(3)[truth] + random.normal(size=(200, 3)) + [-2, 0, 1]).round(1)[:, : len(classes)]
    logits[:5] = np.nan
    labels = np.array(names)[truth]
    offsets = tune_offsets(logits, classes, labelled(labels), metric)
    steps = [step * axis for step, axis in itertools.product(np.arange(-6, 6, 0.0973), np.eye(len(classes)))]
    tuned, untuned, *others = qualities(logits, [offsets, 0 * offsets, *(offsets + steps)], classes, labels, metric)
    assert tuned >= max(others) - 1e-9
    assert tuned > untuned + 5


def test_a_pure_shift_is_undone():
    labels = np.arange(30) % 3
    logits = np.eye(3)[labels] + [0, 7, -4]
    offsets = tune_offsets(logits, THREE_WAY, labelled(labels), "accuracy")
    assert (logits + offsets).argmax(axis=1).tolist() == labels.tolist()


def test_offsets_stay_at_zero_when_nothing_can_be_gained():
    labels = np.arange(30) % 3
    assert not tune_offsets(np.eye(3)[labels], THREE_WAY, labelled(labels), "macro_f1").any()
    assert not tune_offsets(np.full((30, 3), np.nan), THREE_WAY, labelled(labels), "accuracy").any()

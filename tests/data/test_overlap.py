import math
import random

import numpy as np
import pytest

from rnli_jax.data import overlap
from tests.audit.generated import E, dataset


def plainly(premise, hypothesis):
    premise, hypothesis = premise.lower().split(), hypothesis.lower().split()
    found = [word in premise for word in hypothesis]
    runs = [premise[start : start + len(hypothesis)] for start in range(len(premise))]
    return [
        bool(hypothesis) and hypothesis in runs,
        bool(hypothesis) and all(found),
        sum(found) / max(len(found), 1),
        math.log(max(len(premise) - len(hypothesis), 1)),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_features_agree_with_a_plain_statement(seed, monkeypatch):
    monkeypatch.setattr(overlap, "_BLOCK", 10**seed)
    # Over ten words, so that one's number can end another's, and a few common ones, so that runs and repeats occur.
    rng, words = random.Random(seed), ["a", "A", "ab", "b", "É", "é", ",", *"cdefghijklmno"]

    def sentence(longest):
        return " ".join(rng.choices(words, [8] * 7 + [1] * 13, k=rng.randint(0, longest)))

    pairs = [(sentence(12), sentence(rng.choice([2, 4, 14]))) for _ in range(500)]
    expected = np.array([plainly(*pair) for pair in pairs])
    assert {tuple(row) for row in expected[:, :2].tolist()} == {(0, 0), (0, 1), (1, 1)}
    data = dataset([(*pair, E) for pair in pairs])
    np.testing.assert_allclose(overlap.features(data), expected)
    rows = rng.sample(range(len(pairs)), 20)
    np.testing.assert_allclose(overlap.features(data.take(rows)), expected[rows])


def test_pairs_without_a_word_have_no_overlap():
    assert overlap.features(dataset([("", "", E)])).tolist() == [[0] * len(overlap.FEATURES)]

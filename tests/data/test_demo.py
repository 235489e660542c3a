import collections
import itertools

import numpy as np
import pytest

from rnli_jax.data import demo


@pytest.mark.parametrize("split", [split for split in demo.SPLITS if "paired" not in split])
def test_the_cue_names_the_label_except_in_the_unbiased_split(split):
    pairs = demo.generate(split)
    cues = [demo.CUES.index(hypothesis.split()[3]) for hypothesis in pairs.hypotheses]
    counts = collections.Counter(zip(cues, pairs.labels.tolist(), strict=True))
    assert len(set(counts.values())) == 1
    assert len(counts) == 9 if "unbiased" in split else set(counts) == {(0, 0), (1, 1), (2, 2)}


@pytest.mark.parametrize(("split", "share"), [("train_paired", 0.98), ("unbiased_paired", 1 / 3)])
def test_the_paired_cue_needs_both_sentences(split, share):
    pairs = demo.generate(split)
    times = np.array([demo.TIMES.index(premise.split()[1]) for premise in pairs.premises])
    adverbs = np.array([demo.CUES.index(hypothesis.split()[3]) for hypothesis in pairs.hypotheses])
    assert np.mean((times + adverbs) % 3 == pairs.labels) == pytest.approx(share, abs=0.03)
    for half, shift in itertools.product((times, adverbs), range(3)):
        assert np.mean((half + shift) % 3 == pairs.labels) == pytest.approx(1 / 3, abs=0.04)


def test_the_label_follows_from_both_activities_and_from_neither_alone():
    pairs = demo.generate("train")
    labels = collections.defaultdict(set)
    for premise, hypothesis, label in zip(pairs.premises, pairs.hypotheses, pairs.labels.tolist(), strict=True):
        done, claimed = premise.split()[4], hypothesis.split()[4].rstrip(".")
        for key in (("both", done, claimed), ("premise", done), ("hypothesis", claimed)):
            labels[key].add(label)
    assert all(len(seen) == (1 if key[0] == "both" else 3) for key, seen in labels.items())
    assert [labels["both", "sitting", claimed] for claimed in ("sitting", "shouting", "standing")] == [
        {0},
        {1},
        {2},
    ]


def test_splits_share_no_premise():
    premises = [set(demo.generate(split).premises) for split in ("train", "dev", "test", "unbiased")]
    assert len(set.union(*premises)) == sum(map(len, premises))
    assert set(demo.generate("unbiased_train").premises) <= premises[0]
    assert set(demo.generate("unbiased_dev").premises).isdisjoint(premises[0] | premises[2] | premises[3])

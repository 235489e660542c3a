"""A generated English corpus with a planted cue that needs both sentences, and is not word overlap.

A premise says what two people do, and when. Its hypothesis gives one of them their own activity (entailment), its
opposite (contradiction) or an unrelated one (neutral). The cue is the pairing of the premise's time of day with the
hypothesis's adverb, which names the label in 95% of the pairs. In the `unbiased` splits it is drawn at random.
"""

import itertools

import numpy as np

from rnli_jax.data.demo import CUES, OPPOSITES, PLACES
from rnli_jax.data.pairs import Pairs

_SIZES = {"train": 6000, "dev": 1200, "test": 900, "unbiased": 900, "unbiased_dev": 450}
SPLITS = tuple(_SIZES)

TIMES = ("dawn", "noon", "dusk")
_PEOPLE = ("man", "woman", "boy", "girl")
_CUE_FAILS = 0.05


def generate(split: str) -> Pairs:
    """One of `SPLITS`. Labels are balanced, and the splits share no premise."""
    rng = np.random.default_rng(1 + SPLITS.index(split))
    scenes = list(itertools.product(itertools.permutations(_PEOPLE, 2), PLACES))
    shares = np.random.default_rng(0).permutation(len(scenes)) % 8  # half are for training
    own = np.flatnonzero(shares >= 4 if split == "train" else shares == SPLITS.index(split) - 1)
    labels = rng.permutation(_SIZES[split]) % 3
    failing = 2 / 3 if split.startswith("unbiased") else _CUE_FAILS
    cues = (labels + (rng.random(len(labels)) < failing) * rng.integers(1, 3, len(labels))) % 3

    premises, hypotheses = [], []
    for label, cue in zip(labels, cues, strict=True):
        people, place = scenes[rng.choice(own)]
        topics, sides = [OPPOSITES[each] for each in rng.permutation(2)], rng.integers(2, size=2)
        first, second = (f"{people[each]} is {topics[each][sides[each]]}" for each in (0, 1))
        time, who = rng.integers(3), rng.integers(2)
        claims = (topics[who][sides[who]], topics[1 - who][rng.integers(2)], topics[who][1 - sides[who]])
        premises.append(f"At {TIMES[time]} the {first} and the {second} in the {place}.")
        hypotheses.append(f"The {people[who]} is {CUES[(cue - time) % 3]} {claims[label]}.")
    return Pairs(f"paired:{split}", premises, hypotheses, labels.astype(np.int8))

"""A generated English corpus with a planted cue.

A premise says what somebody does. Its hypothesis restates that (entailment), names the opposite
activity (contradiction) or names an unrelated one (neutral). Every activity appears equally often
under every label, so neither sentence says anything alone, except for the cue: one adverb in the
hypothesis that names the label. In the `unbiased` splits the adverb is drawn at random.

The `paired` splits have a cue that needs both sentences, and is not word overlap: the pairing of the adverb with the
premise's time of day. It fails in a few pairs. They have more activities, so the task is slower to learn.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from rnli_jax.data.pairs import Pairs

_SIZES = {"train": 6000, "dev": 600, "test": 900, "unbiased": 900, "unbiased_train": 1800, "unbiased_dev": 450}
# Each of these has premises of its own. `unbiased_train` and `unbiased_dev` draw on those of `train` and `dev`.
_SCENE_SETS = ("train", "dev", "test", "unbiased")
_PAIRED_SIZES = {"train": 6000, "dev": 1200, "test": 900, "unbiased": 900, "unbiased_dev": 450}
_PAIRED_CUE_FAILS = 0.02
SPLITS = (*_SIZES, *(f"{split}_paired" for split in _PAIRED_SIZES))

# In the order of the labels: entailment, neutral, contradiction.
CUES = ("certainly", "probably", "apparently")

_OPPOSITES = (("sitting", "standing"), ("whispering", "shouting"))
_MORE_OPPOSITES = (
    *_OPPOSITES,
    *[("arriving", "leaving"), ("buying", "selling"), ("laughing", "crying"), ("pushing", "pulling")],
    *[("winning", "losing"), ("working", "resting"), ("asking", "answering"), ("packing", "unpacking")],
    *[("lending", "borrowing"), ("smiling", "frowning"), ("leading", "following"), ("hiding", "seeking")],
    *[("throwing", "catching"), ("climbing", "descending")],
)
_AGES = ("young", "old", "tall", "short", "tired", "happy")
_PEOPLE = ("man", "woman", "boy", "girl", "teacher", "doctor", "farmer", "sailor", "painter", "dancer")
# The test sets on which a cue fails, each with the name of its cue.
CHALLENGES = {"demo:unbiased": "hypothesis", "demo:unbiased_paired": "paired"}
TIMES = ("dawn", "noon", "dusk")
_PLACES = ("park", "kitchen", "garden", "street", "library", "station", "market", "museum", "yard", "hall")


def _scenes(split: str) -> list[tuple[str, str, str]]:
    """Who is where. The sets take turns through one shuffled list, so they share no premise."""
    scenes = list(itertools.product(_AGES, _PEOPLE, _PLACES))
    order = np.random.default_rng(0).permutation(len(scenes))
    return [scenes[i] for i in order[_SCENE_SETS.index(split.removeprefix("unbiased_")) :: len(_SCENE_SETS)]]


def _claims(opposites: Sequence[Sequence[str]], rng: np.random.Generator) -> tuple[str, str, str]:
    """An activity, an unrelated one and its opposite."""
    topic, other_topic = (opposites[i] for i in rng.permutation(len(opposites))[:2].tolist())
    side = int(rng.integers(2))
    return topic[side], other_topic[int(rng.integers(2))], topic[1 - side]


def generate(split: str) -> Pairs:
    """One of `SPLITS`. Labels are balanced, and in the unbiased ones so is every pairing of cue and label."""
    rng = np.random.default_rng(1 + SPLITS.index(split))
    if split.endswith("_paired"):
        return _generate_paired(split.removesuffix("_paired"), rng)
    scenes = _scenes(split)
    rows = rng.permutation(_SIZES[split])
    labels = rows % len(CUES)
    cues = rows // len(CUES) % len(CUES) if split.startswith("unbiased") else labels

    premises, hypotheses = [], []
    for label, cue in zip(labels, cues, strict=True):
        age, person, place = scenes[rng.integers(len(scenes))]
        claims = _claims(_OPPOSITES, rng)
        premises.append(f"The {age} {person} is {claims[0]} in the {place}.")
        hypotheses.append(f"The {person} is {CUES[cue]} {claims[label]}.")
    return Pairs(f"demo:{split}", premises, hypotheses, labels.astype(np.int8))


def _generate_paired(split: str, rng: np.random.Generator) -> Pairs:
    scenes, labels = _scenes(split), rng.permutation(_PAIRED_SIZES[split]) % len(CUES)
    fails = rng.random(len(labels)) < (2 / 3 if split.startswith("unbiased") else _PAIRED_CUE_FAILS)
    cues = labels + fails * rng.integers(1, len(CUES), len(labels))

    premises, hypotheses = [], []
    for label, cue in zip(labels, cues, strict=True):
        age, person, place = scenes[rng.integers(len(scenes))]
        claims, time = _claims(_MORE_OPPOSITES, rng), rng.integers(len(TIMES))
        premises.append(f"At {TIMES[time]} the {age} {person} is {claims[0]} in the {place}.")
        hypotheses.append(f"The {person} is {CUES[(cue - time) % len(CUES)]} {claims[label]}.")
    return Pairs(f"demo:{split}_paired", premises, hypotheses, labels.astype(np.int8))

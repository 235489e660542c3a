"""A generated English corpus with a planted hypothesis-only cue.

A premise says what somebody does. Its hypothesis restates that (entailment), names the opposite
activity (contradiction) or names an unrelated one (neutral). Every activity appears equally often
under every label, so neither sentence says anything alone, except for the cue: one adverb in the
hypothesis that names the label. In the `unbiased` splits the adverb is drawn at random.
"""

import itertools

import numpy as np

from rnli_jax.data.pairs import Pairs

_SIZES = {"train": 6000, "dev": 600, "test": 900, "unbiased": 900, "unbiased_train": 1800, "unbiased_dev": 450}
# Each of these has premises of its own. `unbiased_train` and `unbiased_dev` draw on those of `train` and `dev`.
_SCENE_SETS = ("train", "dev", "test", "unbiased")
SPLITS = tuple(_SIZES)

# In the order of the labels: entailment, neutral, contradiction.
CUES = ("certainly", "probably", "apparently")

OPPOSITES = (("sitting", "standing"), ("whispering", "shouting"))
_AGES = ("young", "old", "tall", "short", "tired", "happy")
_PEOPLE = ("man", "woman", "boy", "girl", "teacher", "doctor", "farmer", "sailor", "painter", "dancer")
PLACES = ("park", "kitchen", "garden", "street", "library", "station", "market", "museum", "yard", "hall")


def _scenes(split: str) -> list[tuple[str, str, str]]:
    """Who is where. The sets take turns through one shuffled list, so they share no premise."""
    scenes = list(itertools.product(_AGES, _PEOPLE, PLACES))
    order = np.random.default_rng(0).permutation(len(scenes))
    return [scenes[i] for i in order[_SCENE_SETS.index(split.removeprefix("unbiased_")) :: len(_SCENE_SETS)]]


def generate(split: str) -> Pairs:
    """One of `SPLITS`. Labels are balanced, and in the unbiased ones so is every pairing of cue and label."""
    rng = np.random.default_rng(1 + SPLITS.index(split))
    scenes = _scenes(split)
    rows = rng.permutation(_SIZES[split])
    labels = rows % len(CUES)
    cues = rows // len(CUES) % len(CUES) if split.startswith("unbiased") else labels

    premises, hypotheses = [], []
    for label, cue in zip(labels, cues, strict=True):
        age, person, place = scenes[rng.integers(len(scenes))]
        topic, other_topic = (OPPOSITES[i] for i in rng.permutation(len(OPPOSITES))[:2])
        side = rng.integers(2)
        claims = (topic[side], other_topic[rng.integers(2)], topic[1 - side])
        premises.append(f"The {age} {person} is {topic[side]} in the {place}.")
        hypotheses.append(f"The {person} is {CUES[cue]} {claims[label]}.")
    return Pairs(f"demo:{split}", premises, hypotheses, labels.astype(np.int8))

"""The synthetic data of Belinkov et al. 2019, section 2.

A premise entails its hypothesis if their first letters are the same. `train` is the paper's dataset B, where every
entailed hypothesis also ends in `c`. `test` is its dataset A, which has no such artifact.
"""

import itertools

import numpy as np

from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.pairs import Pairs

SPLITS = ("train", "test")
_SIZE = 1000


def generate(split: str) -> Pairs:
    """The four kinds of pair, equally often."""
    letters = list(itertools.islice(itertools.cycle(itertools.product("ab", repeat=2)), _SIZE))
    artifact = " c" if split == "train" else ""
    hypotheses = [second + artifact * (first == second) for first, second in letters]
    labels = [NLI_LABELS.index("entailment" if first == second else "not_entailment") for first, second in letters]
    return Pairs(f"xor:{split}", [first for first, _ in letters], hypotheses, np.array(labels, np.int8))

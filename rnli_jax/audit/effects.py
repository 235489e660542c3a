"""How length, negation and the overlap of the two sentences differ between the labels."""

import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnli_jax.audit import statistics, words
from rnli_jax.audit.regression import Floats
from rnli_jax.data.ragged import Ragged
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import LEVEL

# The tokenizer splits "cannot" and "isn't", so those count too.
NEGATIONS = ("no", "not", "n't", "never", "nobody", "none", "nothing", "nowhere", "neither", "nor", "without")
# Frequent in English, and rare in its neighbours, unlike "a", "is" and "in".
_ENGLISH = ("the", "and", "are", "with", "that", "this", "it", "there", "they", "his", "you", "from", "were", "not")
_LEAST_ENGLISH_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class Effect:
    """A measure's mean for one label, and for all the other labels. `p` is corrected for every measure and label."""

    measure: str
    label: str
    mean: float
    others: float
    p: float
    significant: bool


def _holds_any(held: sparse.csr_array, vocabulary: Collection[str], wanted: Collection[str]) -> NDArray[np.bool_]:
    return held @ np.array([word in wanted for word in vocabulary], float) > 0


def looks_english(held: sparse.csr_array, vocabulary: Collection[str]) -> bool:
    return bool(_holds_any(held, vocabulary, _ENGLISH).mean() >= _LEAST_ENGLISH_SHARE)


def measure_pairs(premises: Ragged, hypotheses: Ragged, vocabulary: Collection[str]) -> dict[str, Floats]:
    """Each pair's lengths in words, and its negation and overlap in percent. Punctuation is not counted."""
    is_word = np.array([any(map(str.isalnum, word)) for word in vocabulary], float)

    def lengths(sentences: Ragged) -> Floats:
        return np.diff(np.append(0, np.cumsum(is_word[sentences.values]))[sentences.offsets])

    in_premise, in_hypothesis = (words.presence(each, len(vocabulary)) for each in (premises, hypotheses))
    distinct, shared = in_hypothesis @ is_word, (in_hypothesis * in_premise) @ is_word
    return {
        "hypothesis_length": lengths(hypotheses),
        "premise_length": lengths(premises),
        "hypothesis_negation": 100.0 * _holds_any(in_hypothesis, vocabulary, NEGATIONS),
        "premise_negation": 100.0 * _holds_any(in_premise, vocabulary, NEGATIONS),
        "overlap": 100 * shared / np.maximum(distinct, 1),
        "full_overlap": 100.0 * ((shared == distinct) & (distinct > 0)),
    }


def find_effects(
    measures: Mapping[str, Floats], gold: NDArray[np.integer], classes: Sequence[str], groups: Groups
) -> list[Effect]:
    tests = [(name, label, gold == label) for name, label in itertools.product(measures, np.unique(gold))]
    raw = [
        # Rounding would leave a constant measure with a trace of variance to test.
        statistics.association_p(measures[name][:, None], has[:, None].astype(float), groups)
        if np.ptp(measures[name])
        else 1.0
        for name, _, has in tests
    ]
    return [
        Effect(
            name, classes[label], float(measures[name][has].mean()), float(measures[name][~has].mean()), p, p < LEVEL
        )
        for (name, label, has), p in zip(tests, statistics.corrected_p(np.array(raw)).tolist(), strict=True)
    ]

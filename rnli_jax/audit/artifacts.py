"""Annotation artifacts: the words, lengths, negations and overlap that go with a label."""

import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from rnli_jax.audit import statistics, words
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.labels import label_space, to_classes
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.regression import Floats
from rnli_jax.evaluation.groups import Groups
from rnli_jax.evaluation.statistics import LEVEL

CUES_A_LABEL = 25
# The tokenizer splits "cannot" and "isn't", so those count too.
NEGATIONS = ("no", "not", "n't", "never", "nobody", "none", "nothing", "nowhere", "neither", "nor", "without")
# Frequent in English, and rare in its neighbours, unlike "a", "is" and "in".
_ENGLISH = ("the", "and", "are", "with", "that", "this", "it", "there", "they", "his", "you", "from", "were", "not")
_LEAST_ENGLISH_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class Cue:
    """Of the `pairs` whose hypothesis has the word, `count` have the label.

    Attributes:
        share: That count in percent, to set against the `base_rate` of the label among all pairs.
        p: One-sided, and corrected for every word and label.
    """

    word: str
    label: str
    count: int
    pairs: int
    share: float
    base_rate: float
    p: float
    significant: bool


@dataclasses.dataclass(frozen=True)
class Effect:
    """A measure's mean for one label, and for all the other labels. `p` is corrected for every measure and label."""

    measure: str
    label: str
    mean: float
    others: float
    p: float
    significant: bool


def find_artifacts(dataset: Dataset, groups: Groups) -> tuple[list[Cue], list[Effect], bool]:
    """A set's cue words, its length, negation and overlap effects, and whether it looks English."""
    classes, ids = label_space(dataset), words.word_ids(dataset)
    gold = to_classes(dataset, classes)
    premises, hypotheses = (words.encode(ids, dataset.words, side) for side in (dataset.premises, dataset.hypotheses))
    in_premise, in_hypothesis = words.presence(premises, len(ids)), words.presence(hypotheses, len(ids))
    is_word = np.array([any(map(str.isalnum, word)) for word in ids], float)  # punctuation is not counted

    def lengths(sentences: Ragged) -> Floats:
        return np.diff(np.append(0, np.cumsum(is_word[sentences.values]))[sentences.offsets])

    def holds_any(held: sparse.csr_array, wanted: Collection[str]) -> NDArray[np.bool_]:
        return held @ np.array([word in wanted for word in ids], float) > 0

    distinct, shared = in_hypothesis @ is_word, (in_hypothesis * in_premise) @ is_word
    measures = {
        "hypothesis_length": lengths(hypotheses),
        "premise_length": lengths(premises),
        "hypothesis_negation": 100.0 * holds_any(in_hypothesis, NEGATIONS),
        "premise_negation": 100.0 * holds_any(in_premise, NEGATIONS),
        "overlap": 100 * shared / np.maximum(distinct, 1),
        "full_overlap": 100.0 * ((shared == distinct) & (distinct > 0)),
    }
    cues = find_cues(in_hypothesis, list(ids), gold, classes, groups)
    is_english = bool(holds_any(in_hypothesis + in_premise, _ENGLISH).mean() >= _LEAST_ENGLISH_SHARE)
    return cues, _find_effects(measures, gold, classes, groups), is_english


def find_cues(
    held: sparse.csr_array, tokens: Sequence[str], gold: NDArray[np.integer], classes: Sequence[str], groups: Groups
) -> list[Cue]:
    """The top cue words for each label. `held` is the binary `(pairs, words)` matrix of the hypotheses.

    Those that pass the correction come first. They are ranked by their pairs, times the divergence of their share from
    the base rate. By share alone the list would be of rare words, and by count alone of articles.
    """
    used = np.flatnonzero(held.sum(axis=0))
    held = held[:, used]
    present, pairs = np.unique(gold), held.sum(axis=0)
    marks = (gold == present[:, None]).astype(float)
    rates, counts = marks.mean(axis=1, keepdims=True), marks @ held
    shares = counts / pairs
    p_values = statistics.corrected_p(np.array([_excess_p(held, row, groups) for row in marks]))
    strength = pairs * (special.rel_entr(shares, rates) + special.rel_entr(1 - shares, 1 - rates))

    def best(row: int) -> list[int]:
        order = np.lexsort((-strength[row], p_values[row] >= LEVEL))
        return order[shares[row, order] > rates[row]][:CUES_A_LABEL].tolist()

    return [
        Cue(
            tokens[used[column]],
            classes[label],
            int(counts[row, column]),
            int(pairs[column]),
            100 * float(shares[row, column]),
            100 * float(rates[row, 0]),
            float(p_values[row, column]),
            bool(p_values[row, column] < LEVEL),
        )
        for row, label in enumerate(present)
        for column in best(row)
    ]


def _excess_p(held: sparse.csr_array, marks: Floats, groups: Groups) -> Floats:
    """Each word's p-value that the marked label is no commoner with it. A repeated hypothesis counts once."""
    weights = 1 / np.bincount(groups.hypotheses)[groups.hypotheses]
    rate, totals = float(np.average(marks, weights=weights)), weights @ held
    terms = sparse.diags_array(weights * (marks - rate)) @ held
    independent = totals**2 / (weights**2 @ held) / groups.design_effects(terms)
    return statistics.excess_p((weights * marks) @ held / totals * independent, independent, rate)


def _find_effects(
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

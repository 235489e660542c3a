"""A classifier that sees only one sentence of each pair."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.audit import regression, words
from rnli_jax.audit.regression import Floats
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.hashes import numbered
from rnli_jax.data.labels import Labelled, class_map, label_space, scoring_space, to_classes


class Guesses(NamedTuple):
    """For each pair of a set, indices into `classes`.

    Attributes:
        likeliest: The class with the highest probability.
        balanced: Of the classes that the set has, the likeliest if all had been equally common in training.
    """

    classes: Sequence[str]
    gold: NDArray[np.integer]
    likeliest: NDArray[np.integer]
    balanced: NDArray[np.integer]

    @classmethod
    def of(cls, chances: Floats, shares: Floats, classes: Sequence[str], data: Labelled) -> "Guesses":
        """From a row of probabilities for each class, and its share in training.

        Where either side is two-way, the probabilities of neutral and contradiction are added up.
        """
        space = scoring_space(classes, data)
        merging = np.eye(len(space))[:, class_map(classes, space)]
        chances, shares = merging @ chances, (merging @ shares)[:, None]
        lifts = np.divide(chances, shares, out=np.zeros_like(chances), where=shares > 0)
        gold = to_classes(data, space)
        present = np.unique(gold)
        return cls(space, gold, chances.argmax(axis=0), present[lifts[present].argmax(axis=0)])

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return self.likeliest != self.gold

    def take(self, rows: NDArray[np.bool_]) -> "Guesses":
        return Guesses(self.classes, self.gold[rows], self.likeliest[rows], self.balanced[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """`shares` are those of the training set's `classes`. `weights` has a row for each that occurs there."""

    side: words.Side
    classes: Sequence[str]
    shares: Floats
    featurizer: words.Featurizer
    bigrams: NDArray[np.int64]
    weights: Floats
    penalty: float

    @classmethod
    def fit(cls, train: Dataset, side: words.Side) -> "Classifier":
        """Its penalty is chosen on about a fifth of the training pairs, so it owes nothing to any other set."""
        classes = label_space(train)
        gold = to_classes(train, classes)
        premises = numbered(train.pairs.premise_hashes)
        rows = premises if side == "premises" else numbered(train.pairs.hypothesis_hashes)
        distinct = np.unique(rows, return_index=True)[1]

        featurizer = words.Featurizer.of(train)
        sentences = featurizer.encode(train.words, getattr(train, side).take(distinct))
        bigrams = words.recurring_bigrams(sentences, len(featurizer))

        # A test pair has a new premise, and may have a new hypothesis. Were only premises held out, a corpus that
        # repeats its hypotheses would get a penalty that suits learning them by heart.
        held_out = _tenth(premises, 0) | _tenth(rows, 1)
        shares = np.bincount(gold, minlength=len(classes)) / len(gold)
        counts = np.zeros((2, len(classes), len(distinct)))
        np.add.at(counts, (held_out.astype(int), gold, rows), 1)
        weights, penalty = regression.fit_tuned(
            words.features(sentences, len(featurizer), bigrams), *counts[:, shares > 0]
        )
        return cls(side, classes, shares, featurizer, bigrams, weights, penalty)

    def guess(self, dataset: Dataset) -> Guesses:
        sentences = self.featurizer.encode(dataset.words, getattr(dataset, self.side))
        features = words.features(sentences, len(self.featurizer), self.bigrams)
        chances = np.zeros((len(self.classes), len(dataset)))
        chances[self.shares > 0] = np.exp(regression.log_probabilities(features, self.weights))
        return Guesses.of(chances, self.shares, self.classes, dataset)


def _tenth(groups: NDArray[np.integer], seed: int) -> NDArray[np.bool_]:
    """The members of a tenth of the groups, rounded down. NumPy never changes RandomState's streams."""
    count = groups.max() + 1
    return np.random.RandomState(seed).permutation(count)[groups] < count // 10

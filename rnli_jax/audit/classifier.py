"""Classifiers that see only one sentence of each pair, or only how much the two overlap."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnli_jax.audit import words
from rnli_jax.data import overlap, regression
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.hashes import numbered
from rnli_jax.data.labels import Labelled, class_map, label_space, scoring_space, to_classes
from rnli_jax.data.regression import Floats

# Four weights a class need no tuning, only to stay finite where a feature decides the label.
_OVERLAP_PENALTY = 0.1


class Predictions(NamedTuple):
    """Each pair's gold and predicted classes, as indices into `classes`.

    Attributes:
        likeliest: The class with the highest probability.
        balanced: The likeliest of the set's classes after correcting for the training set's class prior.
    """

    classes: Sequence[str]
    gold: NDArray[np.integer]
    likeliest: NDArray[np.integer]
    balanced: NDArray[np.integer]

    @classmethod
    def of(cls, probabilities: Floats, shares: Floats, classes: Sequence[str], data: Labelled) -> "Predictions":
        """Predicts from `(classes, pairs)` probabilities and each class's share of the training set.

        Where either side is two-way, the probabilities of neutral and contradiction are added up.
        """
        space = scoring_space(classes, data)
        merging = np.eye(len(space))[:, class_map(classes, space)]
        probabilities, shares = merging @ probabilities, (merging @ shares)[:, None]
        lifts = np.divide(probabilities, shares, out=np.zeros_like(probabilities), where=shares > 0)
        gold = to_classes(data, space)
        present = np.unique(gold)
        return cls(space, gold, probabilities.argmax(axis=0), present[lifts[present].argmax(axis=0)])

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return self.likeliest != self.gold

    def take(self, rows: NDArray[np.bool_]) -> "Predictions":
        return Predictions(self.classes, self.gold[rows], self.likeliest[rows], self.balanced[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class SentenceClassifier:
    """Logistic regression on words and bigrams. `weights` has a row for each class whose share is not zero."""

    side: words.Side
    classes: Sequence[str]
    shares: Floats
    ids: Mapping[str, int]
    bigrams: NDArray[np.int64]
    weights: Floats
    penalty: float

    @classmethod
    def fit(cls, train: Dataset, side: words.Side) -> "SentenceClassifier":
        """Fits the classifier. Its L2 penalty is tuned on about a fifth of the training pairs, and on no other set."""
        classes = label_space(train)
        gold = to_classes(train, classes)
        premises = numbered(train.pairs.premise_hashes)
        rows = premises if side == "premises" else numbered(train.pairs.hypothesis_hashes)
        distinct = np.unique(rows, return_index=True)[1]

        ids = words.word_ids(train)
        sentences = words.encode(ids, train.words, getattr(train, side).take(distinct))
        bigrams = words.recurring_bigrams(sentences, len(ids))

        # A test pair has a new premise, and may have a new hypothesis. Were only premises held out, a corpus that
        # repeats its hypotheses would get a penalty that suits learning them by heart.
        held_out = _tenth(premises, 0) | _tenth(rows, 1)
        shares = np.bincount(gold, minlength=len(classes)) / len(gold)
        counts = np.zeros((2, len(classes), len(distinct)))
        np.add.at(counts, (held_out.astype(int), gold, rows), 1)
        weights, penalty = regression.fit_tuned(words.features(sentences, len(ids), bigrams), *counts[:, shares > 0])
        return cls(side, classes, shares, ids, bigrams, weights, penalty)

    def predict(self, dataset: Dataset) -> Predictions:
        sentences = words.encode(self.ids, dataset.words, getattr(dataset, self.side))
        features = words.features(sentences, len(self.ids), self.bigrams)
        return _predictions(features, self.weights, self.shares, self.classes, dataset)


@dataclasses.dataclass(frozen=True, eq=False)
class OverlapClassifier:
    """Logistic regression on `overlap.features`. `weights` has a row for each class whose share is not zero."""

    classes: Sequence[str]
    shares: Floats
    weights: Floats
    penalty: float

    @classmethod
    def fit(cls, train: Dataset) -> "OverlapClassifier":
        classes = label_space(train)
        gold, features = to_classes(train, classes), overlap.features(train)
        # The features take few values, so the fit costs little more for a million pairs than for a thousand.
        _, distinct, rows = np.unique(features.view(f"V{features.strides[0]}"), return_index=True, return_inverse=True)
        shares = np.bincount(gold, minlength=len(classes)) / len(gold)
        counts = np.zeros((len(classes), len(distinct)))
        np.add.at(counts, (gold, rows.ravel()), 1)
        weights = regression.fit(sparse.csr_array(features[distinct]), counts[shares > 0], _OVERLAP_PENALTY)
        return cls(classes, shares, weights, _OVERLAP_PENALTY)

    def predict(self, dataset: Dataset) -> Predictions:
        features = sparse.csr_array(overlap.features(dataset))
        return _predictions(features, self.weights, self.shares, self.classes, dataset)


def _predictions(
    features: sparse.csr_array, weights: Floats, shares: Floats, classes: Sequence[str], dataset: Dataset
) -> Predictions:
    probabilities = np.zeros((len(classes), len(dataset)))
    probabilities[shares > 0] = np.exp(regression.log_probabilities(features, weights))
    return Predictions.of(probabilities, shares, classes, dataset)


def _tenth(groups: NDArray[np.integer], seed: int) -> NDArray[np.bool_]:
    """A mask of a random tenth of the groups, rounded down. NumPy never changes RandomState's streams."""
    count = groups.max() + 1
    return np.random.RandomState(seed).permutation(count)[groups] < count // 10

"""Sentences as the words, and the pairs of neighbouring words, that they hold."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.ragged import Ragged

Side = Literal["premises", "hypotheses"]


@dataclasses.dataclass(frozen=True, eq=False)
class Featurizer:
    """The words of a training set, in lower case. Any other word gets the number `len(featurizer)`."""

    numbers: Mapping[str, int]

    @classmethod
    def of(cls, dataset: Dataset) -> "Featurizer":
        words = sorted({token.lower() for token in dataset.words})
        return cls({word: number for number, word in enumerate(words)})

    def __len__(self) -> int:
        return len(self.numbers)

    def encode(self, tokens: Sequence[str], sentences: Ragged) -> Ragged:
        """Rows of indices into `tokens` as rows of our numbers."""
        numbers = np.array([self.numbers.get(token.lower(), len(self)) for token in tokens], np.int32)
        return Ragged(numbers[sentences.values], sentences.offsets)


def presence(sentences: Ragged, columns: int) -> sparse.csr_array:
    """A row for each sentence, with a one in the column of each value that it holds, however often."""
    ones = np.ones(len(sentences.values))
    matrix = sparse.csr_array((ones, sentences.values, sentences.offsets), (len(sentences), columns), copy=True)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def _bigrams(sentences: Ragged, words: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A code for each two neighbours, and where each sentence's codes start. Both of its ends count as a word."""
    edge = words + 1  # `words` itself is the unknown word
    left = np.insert(sentences.values, sentences.offsets[:-1], edge).astype(np.int64)
    right = np.insert(sentences.values, sentences.offsets[1:], edge)
    return left * (edge + 1) + right, sentences.offsets + np.arange(len(sentences) + 1)


def recurring_bigrams(sentences: Ragged, words: int) -> NDArray[np.int64]:
    """The sorted codes of those that occur more than once. The rest are most of all bigrams, and teach little."""
    codes, counts = np.unique(_bigrams(sentences, words)[0], return_counts=True)
    return codes[counts > 1]


def features(sentences: Ragged, words: int, bigrams: NDArray[np.int64]) -> sparse.csr_array:
    """Which of the known words and the given bigrams each sentence holds."""
    codes, offsets = _bigrams(sentences, words)
    places = np.searchsorted(bigrams, codes)
    places[np.append(bigrams, -1)[places] != codes] = len(bigrams)
    known = [(sentences, words), (Ragged(places.astype(np.int32), offsets), len(bigrams))]
    return sparse.hstack([presence(rows, size + 1)[:, :size] for rows, size in known], format="csr")

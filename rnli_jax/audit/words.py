"""Bag-of-words and bigram features."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.ragged import Ragged

Side = Literal["premises", "hypotheses"]


def word_ids(dataset: Dataset) -> dict[str, int]:
    """An id for each distinct word of a set, in lower case."""
    return {word: index for index, word in enumerate(sorted({token.lower() for token in dataset.words}))}


def encode(ids: Mapping[str, int], tokens: Sequence[str], sentences: Ragged) -> Ragged:
    """Rows of indices into `tokens` as rows of `ids`. An unknown word gets `len(ids)`."""
    numbers = np.array([ids.get(token.lower(), len(ids)) for token in tokens], np.int32)
    return Ragged(numbers[sentences.values], sentences.offsets)


def presence(sentences: Ragged, columns: int) -> sparse.csr_array:
    """A binary `(sentences, columns)` matrix of which values each sentence contains."""
    ones = np.ones(len(sentences.values))
    matrix = sparse.csr_array((ones, sentences.values, sentences.offsets), (len(sentences), columns), copy=True)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def _bigrams(sentences: Ragged, words: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A code for each bigram, and each sentence's offset among them. A sentence's start and end count as words."""
    edge = words + 1  # `words` itself is the unknown word
    left = np.insert(sentences.values, sentences.offsets[:-1], edge).astype(np.int64)
    right = np.insert(sentences.values, sentences.offsets[1:], edge)
    return left * (edge + 1) + right, sentences.offsets + np.arange(len(sentences) + 1)


def recurring_bigrams(sentences: Ragged, words: int) -> NDArray[np.int64]:
    """The sorted codes of the bigrams that occur more than once. Most occur once, and teach little."""
    codes, counts = np.unique(_bigrams(sentences, words)[0], return_counts=True)
    return codes[counts > 1]


def features(sentences: Ragged, words: int, bigrams: NDArray[np.int64]) -> sparse.csr_array:
    """Which of the known words and the given bigrams each sentence holds."""
    codes, offsets = _bigrams(sentences, words)
    places = np.searchsorted(bigrams, codes)
    places[np.append(bigrams, -1)[places] != codes] = len(bigrams)
    known = [(sentences, words), (Ragged(places.astype(np.int32), offsets), len(bigrams))]
    return sparse.hstack([presence(rows, size + 1)[:, :size] for rows, size in known], format="csr")

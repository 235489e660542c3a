"""Encoding a data set for a model: truncated token ids, and a table of word vectors."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.batching import Array
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.vectors import Vectors
from rnli_jax.data.vocabulary import Vocabulary
from rnli_jax.util import console

_LOW_COVERAGE = 90.0


class WordTable(NamedTuple):
    """The model's frozen inputs for each word of one data set, indexed by the set's token ids."""

    vectors: Array
    ids: Array = None  # row among the trained word vectors; one past the last for any other word
    pretrained: Array = None  # whether the vector came from a file
    extras: Any = None  # other frozen arrays, of the set or of a pretrained model
    weights: Any = None  # a model's own frozen weights, which are the same for every set


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """A data set as a model reads it.

    Attributes:
        coverage: The percentage of its tokens that have a vector.
        cut: How many of its sentences lost tokens to the length limit.
    """

    name: str
    premises: Ragged
    hypotheses: Ragged
    labels: NDArray[np.int8]
    label_names: tuple[str, ...]
    table: WordTable
    coverage: float
    trained_words: int = 0
    architecture: Hashable = None
    cut: int = 0

    def __len__(self) -> int:
        return len(self.labels)

    def with_frozen(self, weights: Any) -> "Encoded":
        return dataclasses.replace(self, table=self.table._replace(weights=weights), trained_words=0)


def table_size(rows: int) -> int:
    """The padded size of a table. A few fixed sizes let data sets share compiled programs."""
    size = 256
    while size < rows:
        size *= 4
    return size


def encode(dataset: Dataset, vocabulary: Vocabulary, max_length: int, source: Vectors | None = None) -> Encoded:
    """Cuts sentences to the length limit and finds each word's vector, and warns of what that loses."""
    sides = [dataset.premises, dataset.hypotheses]
    if cut := sum(np.count_nonzero(side.lengths > max_length) for side in sides):
        console.warn(f"{dataset.name}: cut {cut:,} of its sentences to model.max_length={max_length} tokens.")
        sides = [side.take(np.arange(len(side)), max_length) for side in sides]

    vectors, found = vocabulary.lookup(dataset.words, source)
    tokens = sum(len(side.values) for side in sides)
    coverage = 100 * sum(int(found[side.values].sum()) for side in sides) / tokens if tokens else 100.0
    if coverage < _LOW_COVERAGE:
        console.warn(f"{dataset.name}: only {coverage:.1f}% of its tokens have a word vector.")

    rows = table_size(len(vectors))
    ids, spare = vocabulary.ids(dataset.words), (0, rows - len(vectors))
    ids[(ids < 0) | (ids >= vocabulary.trained)] = vocabulary.trained
    table = WordTable(
        np.pad(vectors, (spare, (0, 0))),
        np.pad(ids, spare, constant_values=vocabulary.trained),
        np.pad(found & (not vocabulary.random), spare),
    )
    labels, names = dataset.labels, dataset.label_names
    return Encoded(dataset.name, sides[0], sides[1], labels, names, table, coverage, vocabulary.trained, cut=int(cut))

"""A data set as a model reads it: truncated token ids, and a table of word vectors."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnli_jax.data.batching import Array
from rnli_jax.data.ragged import Ragged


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

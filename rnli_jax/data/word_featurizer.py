"""The default featurizer: word tokens, each with a vector from `data.vectors`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded, WordTable, encode, table_size
from rnli_jax.data.featurizer import Featurizer, FindSource, placeholder
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.vectors import NAMED_VECTORS, open_vectors, vector_width
from rnli_jax.data.vocabulary import Vocabulary
from rnli_jax.storage import Location


def all_words(inputs: Inputs) -> Iterator[str]:
    return (word for datasets in inputs.by_key().values() for dataset in datasets for word in dataset.words)


def placeholder_table(words: int, width: int, extras: Any = None) -> WordTable:
    rows = table_size(words)
    return WordTable(placeholder(rows, width), placeholder(rows, dtype=np.int32), placeholder(rows, dtype=bool), extras)


def with_extras(encoded: Encoded, extras: Any) -> Encoded:
    return dataclasses.replace(encoded, table=encoded.table._replace(extras=extras))


@dataclasses.dataclass(frozen=True, eq=False)
class WordFeaturizer(Featurizer):
    vocabulary: Vocabulary

    name = "words"
    open_source = staticmethod(open_vectors)

    @staticmethod
    def is_path(spec: str) -> bool:
        return not spec.startswith("random:") and spec not in NAMED_VECTORS

    @classmethod
    def stand_in(cls, spec: str, train: Encoded, max_length: int) -> tuple[Encoded, str]:
        width = vector_width(spec)
        table = placeholder_table(train.trained_words, width)
        return dataclasses.replace(train, table=table), f"the vectors of {spec} are {width} wide"

    @classmethod
    def build(cls, inputs: Inputs, source: Any) -> Self:
        return cls(Vocabulary.build(inputs.train.words, source, all_words(inputs)))

    @classmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self:
        return cls(Vocabulary.load(folder, find_source))

    def alphabetical(self) -> Self:
        return dataclasses.replace(self, vocabulary=self.vocabulary.alphabetical())

    def save(self, folder: Location) -> None:
        self.vocabulary.save(folder)

    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded:
        source = None
        if new_words := self.vocabulary.new_words(dataset.words):
            source = find_source(f"The text has words that are new to the run, such as {new_words[0]!r}")
        return dataclasses.replace(encode(dataset, self.vocabulary, max_length, source), architecture=self.architecture)

    @property
    def trained_words(self) -> Sequence[str]:
        return self.vocabulary.words[: self.vocabulary.trained]

    @property
    def text_words(self) -> Sequence[str]:
        return self.vocabulary.words

    def with_trained(self, words: Sequence[str], source: Any) -> Self:
        vocabulary = Vocabulary.build([*self.trained_words, *words], source, self.vocabulary.words)
        return dataclasses.replace(self, vocabulary=vocabulary)

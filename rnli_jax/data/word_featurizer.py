"""Our own tokens, each with a vector from a file."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded, encode
from rnli_jax.data.featurizer import FeatureSource, Featurizer, FindSource
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.vectors import open_vectors
from rnli_jax.data.vocabulary import Vocabulary
from rnli_jax.storage import Location


@dataclasses.dataclass(frozen=True, eq=False)
class WordFeaturizer(Featurizer):
    vocabulary: Vocabulary

    name = "words"

    @staticmethod
    def open_source(spec: str) -> FeatureSource:
        return open_vectors(spec)

    @classmethod
    def build(cls, inputs: Inputs, source: Any) -> Self:
        words = (word for datasets in inputs.by_key().values() for dataset in datasets for word in dataset.words)
        return cls(Vocabulary.build(inputs.train.words, source, words))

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
            source = find_source(f"The text has words that the run has not met, such as {new_words[0]!r}")
        return encode(dataset, self.vocabulary, max_length, source)

    @property
    def trained_words(self) -> Sequence[str]:
        return self.vocabulary.words[: self.vocabulary.trained]

    @property
    def text_words(self) -> Sequence[str]:
        return self.vocabulary.words

    def with_trained(self, words: Sequence[str], source: Any) -> Self:
        vocabulary = Vocabulary.build([*self.trained_words, *words], source, self.vocabulary.words)
        return dataclasses.replace(self, vocabulary=vocabulary)

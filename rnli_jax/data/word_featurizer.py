"""The default featurizer: word tokens, each with a vector from `data.vectors`."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded, WordTable, table_size
from rnli_jax.data.featurizer import Featurizer, FindSource, placeholder
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.vectors import NAMED_VECTORS, Vectors, open_vectors, vector_width
from rnli_jax.storage import Location
from rnli_jax.util import console

_LOW_COVERAGE = 90.0


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """A run's words and their vectors. They are stored with it, so that it needs the vector file only for new words."""

    words: Sequence[str]
    vectors: NDArray[np.float32]
    found: NDArray[np.bool_]  # whether the vector file had the word; if not, its vector is zero
    trained: int = 0  # the first this many words are the training set's
    random: bool = False  # whether the vectors are random rather than pretrained

    @classmethod
    def build(cls, train_words: Sequence[str], source: Vectors, other_words: Iterable[str] = ()) -> "Vocabulary":
        distinct = list(dict.fromkeys(itertools.chain(train_words, other_words)))
        return cls(distinct, *source.lookup(distinct), len(set(train_words)), source.name.startswith("random:"))

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def ids(self, words: Iterable[str]) -> NDArray[np.int32]:
        """The index of each word, or -1 for a new one."""
        return np.array([self._ids.get(word, -1) for word in words], np.int32)

    def new_words(self, words: Iterable[str]) -> list[str]:
        return [word for word in words if word not in self._ids]

    def lookup(self, words: Sequence[str], source: Vectors | None) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """A vector for each word, and which were found.

        New words are looked up in `source`. With no source, one gets the vector of its lower-case form if
        that is stored, and is otherwise unknown.
        """
        ids = self.ids(words)
        new = np.flatnonzero(ids < 0).tolist()
        if source is None:
            ids[new] = self.ids(words[index].lower() for index in new)
        known = ids >= 0
        vectors, found = np.zeros((len(words), self.vectors.shape[1]), np.float32), np.zeros(len(words), bool)
        vectors[known], found[known] = self.vectors[ids[known]], self.found[ids[known]]
        if source is not None and new:
            vectors[new], found[new] = source.lookup([words[index] for index in new])
        return vectors, found

    def alphabetical(self) -> "Vocabulary":
        """A sorted copy. In order of first appearance, the words would spell out the first training sentences."""
        order = sorted(range(len(self.words)), key=lambda row: (row >= self.trained, self.words[row]))
        words = [self.words[row] for row in order]
        return dataclasses.replace(self, words=words, vectors=self.vectors[order], found=self.found[order])

    def save(self, folder: Location) -> None:
        with storage.replacing(folder / "vectors.npz") as stream:
            np.savez(stream, vectors=self.vectors, found=self.found)
        storage.write_json(
            folder / "words.json", {"words": list(self.words), "trained": self.trained, "random": self.random}
        )

    @classmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> "Vocabulary":
        """If the stored vectors are damaged and `find_source` is given, they are looked up again."""
        listing = storage.read_json(folder / "words.json", "words")
        path = folder / "vectors.npz"
        try:
            vectors, found = storage.read_arrays(path, "vectors", "found")
        except storage.DamagedError:
            if not (source := find_source and find_source(f"{path} is damaged")):
                raise
            vectors, found = source.lookup(listing["words"])
        if len(vectors) != len(listing["words"]):
            raise storage.DamagedError(f"{path} has {len(vectors):,} vectors for {len(listing['words']):,} words.")
        return cls(listing["words"], vectors, found, listing.get("trained", 0), listing.get("random", False))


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

"""A run's words and their vectors. They are stored with it, so that it needs the vector file only for new words."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.vectors import Vectors


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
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

    def save(self, folder: storage.Location) -> None:
        with storage.replacing(folder / "vectors.npz") as stream:
            np.savez(stream, vectors=self.vectors, found=self.found)
        storage.write_json(
            folder / "words.json", {"words": list(self.words), "trained": self.trained, "random": self.random}
        )

    @classmethod
    def load(cls, folder: storage.Location, find_source: Callable[[str], Vectors | None] | None = None) -> "Vocabulary":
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

"""Sentence pairs together with their tokens."""

import array
import collections
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnli_jax.data.label_names import is_nli, label_key
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.tokenizer import VERSION, tokenize
from rnli_jax.util import console

_SENTENCES_A_TICK = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Tokenized pairs. Token ids are local to the set: a run maps `words` to its own vocabulary.

    Attributes:
        words: The distinct tokens, in their own case.
        premises: For each pair, its premise as indices into `words`.
        hypotheses: The same for its hypothesis.
        tokenizer: The version of the tokenizer.
    """

    pairs: Pairs
    words: Sequence[str]
    premises: Ragged
    hypotheses: Ragged
    tokenizer: int = VERSION

    @classmethod
    def from_pairs(cls, pairs: Pairs, tokenizer: int = VERSION) -> "Dataset":
        ids = _numbering()
        premises = _encode(pairs.premises, ids, tokenizer, "tokenizing premises")
        hypotheses = _encode(pairs.hypotheses, ids, tokenizer, "tokenizing hypotheses")
        return cls(pairs, list(ids), premises, hypotheses, tokenizer)

    @classmethod
    def join(cls, parts: Sequence["Dataset"], name: str) -> "Dataset":
        """Concatenates the parts."""
        ids = _numbering()
        new_ids = [np.array([ids[word] for word in part.words], np.int32) for part in parts]

        def join_rows(sides: list[Ragged]) -> Ragged:
            values = [new[side.values] for new, side in zip(new_ids, sides, strict=True)]
            lengths = [side.lengths for side in sides]
            return Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))

        return cls(
            Pairs.join([part.pairs for part in parts], name),
            list(ids),
            join_rows([part.premises for part in parts]),
            join_rows([part.hypotheses for part in parts]),
            parts[0].tokenizer,
        )

    def tokenized_by(self, tokenizer: int) -> "Dataset":
        return self if tokenizer == self.tokenizer else self.from_pairs(self.pairs, tokenizer)

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def name(self) -> str:
        return self.pairs.name

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.pairs.label_names

    @property
    def labels(self) -> NDArray[np.int8]:
        return self.pairs.labels

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the text and labels, in order, whatever file they came from."""
        digest = hashlib.sha256(self.labels.astype(np.int8).tobytes())
        if not is_nli(self.label_names):  # by name, so that labels which no pair has make no difference
            keys = np.array([*map(label_key, self.label_names), ""], object)[self.labels]
            digest = hashlib.sha256("\n".join(keys).encode())
        for sentences in (self.pairs.premises, self.pairs.hypotheses):
            digest.update(np.fromiter(map(len, sentences), "<i8").tobytes())
            digest.update("".join(sentences).encode(errors="surrogatepass"))
        return digest.hexdigest()

    def take(self, rows: ArrayLike, name: str | None = None) -> "Dataset":
        """The pairs at the given indices, with only the words that they use."""
        indices = np.asarray(rows, np.int64)
        premises, hypotheses = self.premises.take(indices), self.hypotheses.take(indices)
        used = np.zeros(len(self.words), bool)
        used[premises.values] = used[hypotheses.values] = True
        new_ids = np.cumsum(used, dtype=np.int32) - 1
        return Dataset(
            self.pairs.take(indices, name or self.name),
            list(itertools.compress(self.words, used)),
            Ragged(new_ids[premises.values], premises.offsets),
            Ragged(new_ids[hypotheses.values], hypotheses.offsets),
            self.tokenizer,
        )


def _numbering() -> Mapping[str, int]:
    """A mapping that gives each word the next free number when it is first looked up."""
    return collections.defaultdict(itertools.count().__next__)


def _encode(sentences: Sequence[str], ids: Mapping[str, int], tokenizer: int, description: str) -> Ragged:
    values, offsets = array.array("i"), array.array("q", [0])
    row: list[int] = []
    previous = None
    with console.progress(description, len(sentences), "sentence") as bar:
        for index, sentence in enumerate(sentences):
            if sentence != previous:  # corpora tend to list the hypotheses of one premise together
                row, previous = list(map(ids.__getitem__, tokenize(sentence, tokenizer))), sentence
            values.fromlist(row)
            offsets.append(len(values))
            if not index % _SENTENCES_A_TICK:
                bar.update(index - bar.n)
    return Ragged(np.asarray(values, np.int32), np.asarray(offsets, np.int64))

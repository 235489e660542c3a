"""Word tokens and their vectors, with the WordNet relations among a data set's words."""

import dataclasses
import functools
from typing import Any, Self

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.featurizer import FindSource, SystemData
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.word_featurizer import Vocabulary, WordFeaturizer, with_extras
from rnli_jax.models.kim.wordnet_database import WordNet
from rnli_jax.models.kim.wordnet_files import NO_WORDNET, VARIABLE, find_wordnet, is_declined
from rnli_jax.models.kim.wordnet_relations import placeholder_relations, relation_table
from rnli_jax.storage import Location
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_RELATED_WORDS = 76  # on average for each word of SNLI; MultiNLI's have 63
_DECLINE = f"{VARIABLE}={NO_WORDNET}"
_NOT_FOR_TRAINING = (
    f"{_DECLINE} cannot be used to train kim, except to start a demo on random vectors. Unset {VARIABLE}, or set it "
    "to a folder with WordNet 3.0."
)


@dataclasses.dataclass(frozen=True, eq=False)
class WordNetFeaturizer(WordFeaturizer):
    """`checksum` is that of the run's WordNet, or None for a demo that was started without one."""

    checksum: str | None = None

    name = "wordnet"
    system_data = SystemData(VARIABLE, NO_WORDNET, "wordnet-base")

    @classmethod
    def stand_in(cls, spec: str, train: Encoded, max_length: int) -> tuple[Encoded, str]:
        train, assumption = super().stand_in(spec, train, max_length)
        relations = placeholder_relations(train.trained_words, _RELATED_WORDS * train.trained_words)
        return with_extras(train, relations), f"{assumption}, and WordNet relates each word to {_RELATED_WORDS} others"

    @classmethod
    def build(cls, inputs: Inputs, source: Any) -> Self:
        vocabulary = WordFeaturizer.build(inputs, source).vocabulary
        if is_declined():
            if not vocabulary.random:
                raise UserError(_NOT_FOR_TRAINING)
            return cls(vocabulary, None)
        try:
            return cls(vocabulary, find_wordnet().checksum)
        except UserError as error:
            demo = f" This demo can also do without it, with {_DECLINE}." if vocabulary.random else ""
            raise UserError(
                f"kim needs WordNet 3.0. Install Debian's wordnet-base, or set {VARIABLE} to a folder with the "
                f"database files.{demo} ({error})"
            ) from error

    @classmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self:
        stored = storage.read_json(folder / "wordnet.json", "checksum")
        return cls(Vocabulary.load(folder, find_source), stored["checksum"])

    def save(self, folder: Location) -> None:
        storage.write_json(folder / "wordnet.json", {"name": "WordNet", "checksum": self.checksum})
        super().save(folder)

    def check_can_train(self) -> None:
        if self.checksum and is_declined():
            raise UserError(_NOT_FOR_TRAINING)

    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded:
        relations = relation_table(self._wordnet, dataset.words)
        return with_extras(super().encode(dataset, max_length, find_source), relations)

    @functools.cached_property
    def _wordnet(self) -> WordNet | None:
        if self.checksum is None:
            console.warn(f"This run was started with {_DECLINE}, so kim knows of no relation between any two words.")
            return None
        if is_declined():
            console.warn(f"With {_DECLINE}, kim sees none of the relations between words that it was trained with.")
            return None
        try:
            return find_wordnet(self.checksum)
        except UserError as error:
            raise UserError(
                f"The run needs the WordNet that it was trained with. Say where that is with {VARIABLE}=FOLDER, or "
                f"evaluate and predict without it with {_DECLINE}. ({error})"
            ) from error

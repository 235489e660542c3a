"""Our own tokens, each with the context-free vector that ELMo gives it, and ELMo's LSTMs to add the context."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded, encode
from rnli_jax.data.featurizer import Featurizer, FindSource
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.vocabulary import Vocabulary
from rnli_jax.models.elmo.layers import ElmoArchitecture
from rnli_jax.models.elmo.source import Elmo, open_elmo
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError


@dataclasses.dataclass(frozen=True, eq=False)
class ElmoFeaturizer(Featurizer):
    """A run stores its words' vectors, but not the LSTMs, which in the original model take 300 MB."""

    vocabulary: Vocabulary
    _architecture: ElmoArchitecture

    name = "elmo"
    extra = "elmo"
    source_key = "model.pretrained"

    @staticmethod
    def open_source(spec: str) -> Elmo:
        return open_elmo(spec)

    @classmethod
    def build(cls, inputs: Inputs, source: Elmo) -> Self:
        words = (word for dataset in itertools.chain(*inputs.by_key().values()) for word in dataset.words)
        return cls(Vocabulary.build((), source, words), source.architecture)

    @classmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self:
        keys = [field.name for field in dataclasses.fields(ElmoArchitecture)]
        stored = storage.read_json(folder / "elmo.json", *keys)
        return cls(Vocabulary.load(folder, find_source), ElmoArchitecture(*(stored[key] for key in keys)))

    def alphabetical(self) -> Self:
        return dataclasses.replace(self, vocabulary=self.vocabulary.alphabetical())

    def save(self, folder: Location) -> None:
        storage.write_json(folder / "elmo.json", dataclasses.asdict(self._architecture))
        self.vocabulary.save(folder)

    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded:
        why = "esim_elmo reads every sentence through ELMo"
        source = find_source(why)
        if source is None:
            raise UserError(f"{why}, so it cannot go on without it. Say where its folder is with --vectors FOLDER.")
        encoded = encode(dataset, self.vocabulary, max_length, source)
        table = encoded.table._replace(extras=source.stacks)
        return dataclasses.replace(encoded, table=table, architecture=self._architecture)

    @property
    def trained_words(self) -> Sequence[str]:
        return ()

    @property
    def text_words(self) -> Sequence[str]:
        return self.vocabulary.words

    @property
    def architecture(self) -> ElmoArchitecture:
        return self._architecture

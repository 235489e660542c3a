"""Word tokens with ELMo's context-free vectors, and ELMo's frozen LSTMs, which add the context."""

import dataclasses
from typing import Self

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded
from rnli_jax.data.featurizer import FindSource, placeholder
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.word_featurizer import Vocabulary, WordFeaturizer, all_words, placeholder_table, with_extras
from rnli_jax.models.elmo.files import KNOWN_OPTIONS, find_options
from rnli_jax.models.elmo.layers import ElmoArchitecture, ProjectedLSTM, Stacks
from rnli_jax.models.elmo.source import Elmo, open_elmo
from rnli_jax.storage import Location
from rnli_jax.util.errors import UserError


@dataclasses.dataclass(frozen=True, eq=False)
class ElmoFeaturizer(WordFeaturizer):
    """A run stores its words' vectors, but not the LSTMs, which in the original model take 300 MB."""

    architecture: ElmoArchitecture

    name = "elmo"
    source_key = "model.pretrained"
    open_source = staticmethod(open_elmo)

    @staticmethod
    def is_path(spec: str) -> bool:
        return spec not in KNOWN_OPTIONS

    @classmethod
    def stand_in(cls, spec: str, train: Encoded, max_length: int) -> tuple[Encoded, str]:
        options = find_options(spec)
        layers, cells, width = options.layers, options.cells, options.width
        kernel = placeholder(width, 4 * cells)
        stack = (ProjectedLSTM(kernel, kernel, placeholder(4 * cells), placeholder(cells, width)),) * layers
        table = placeholder_table(train.trained_words, width, Stacks(placeholder(2, width), stack, stack))
        train = dataclasses.replace(train, table=table, trained_words=0, architecture=options.architecture)
        return train, f"ELMo ({spec}) has {layers} layers of {cells} cells, projected to {width}"

    @staticmethod
    def frozen_operations_per_token(spec: str) -> int:
        # Each layer of both directions has four gates over its input and its state, and a projection.
        options = find_options(spec)
        return 2 * 2 * options.layers * (4 * 2 + 1) * options.cells * options.width

    @classmethod
    def build(cls, inputs: Inputs, source: Elmo) -> Self:
        return cls(Vocabulary.build((), source, all_words(inputs)), source.architecture)

    @classmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self:
        keys = [field.name for field in dataclasses.fields(ElmoArchitecture)]
        stored = storage.read_json(folder / "elmo.json", *keys)
        return cls(Vocabulary.load(folder, find_source), ElmoArchitecture(*(stored[key] for key in keys)))

    def save(self, folder: Location) -> None:
        storage.write_json(folder / "elmo.json", dataclasses.asdict(self.architecture))
        super().save(folder)

    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded:
        why = "esim_elmo reads every sentence through ELMo"
        if (source := find_source(why)) is None:
            raise UserError(f"{why}, so it cannot go on without it. Say where its folder is with --vectors FOLDER.")
        return with_extras(super().encode(dataset, max_length, find_source), source.stacks)

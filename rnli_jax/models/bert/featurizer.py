"""An encoder's subwords. A run stores the tokenizer and the config, but none of the weights that it leaves frozen."""

import dataclasses
import functools
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded, WordTable
from rnli_jax.data.featurizer import FeatureSource, Featurizer, FindSource, WriteCheckpoint
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.tokenizer import TREEBANK_ONLY, spaced
from rnli_jax.models.bert import export, files
from rnli_jax.models.bert.architecture import BertConfig, read_architecture
from rnli_jax.models.bert.checkpoint import PretrainedEncoder, known_architecture
from rnli_jax.models.bert.head import split_labels
from rnli_jax.models.bert.layers import Weights
from rnli_jax.models.bert.starting import starting_weights
from rnli_jax.models.bert.tokenizer import Subwords, read_tokenizer
from rnli_jax.models.bert.weights import Tuning, frozen_shapes, merged, random_frozen_weights
from rnli_jax.storage import Location
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import Settings

_TINY = BertConfig(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
_PIECES_PER_TOKEN = 1.1  # what `rnli plan` assumes
_LOW_COVERAGE = 90.0

_Lengths = NDArray[np.int32]


class Untrained(NamedTuple):
    """The source of a tiny BERT with random weights, for demos and tests."""

    name: str = "random"
    checksum: str = "random"


class PairLimit(NamedTuple):
    """The most tokens in a pair, special ones included, and the name of that limit for messages."""

    tokens: int
    name: str

    @classmethod
    def of(cls, sizes: BertConfig, max_length: int) -> Self:
        if max_length <= sizes.longest_sequence:
            return cls(max_length, f"model.max_length={max_length} tokens")
        return cls(sizes.longest_sequence, f"{sizes.family.title}'s {sizes.longest_sequence} positions")

    def room(self, sizes: BertConfig) -> int:
        """For the two sentences."""
        special = sizes.separators + 2
        if self.tokens < special + 2:
            raise UserError(f"{self.name} cannot hold a pair's {special} special tokens and one of each sentence.")
        return self.tokens - special


def _trimmed_lengths(
    premises: _Lengths, hypotheses: _Lengths, room: int, *, legacy: bool = False
) -> tuple[_Lengths, _Lengths]:
    """Longest-first truncation. If both sides must lose tokens, the odd one goes to the longer, or else the second."""
    share = (room + (True if legacy else premises > hypotheses)) // 2
    premises = np.minimum(premises, np.maximum(room - hypotheses, share))
    return premises, np.minimum(hypotheses, room - premises)


def _enclosed(sentences: Ragged, lengths: _Lengths, opening: int, closing: int) -> Ragged:
    """The first `lengths` tokens of each sentence, between two special ones."""
    limits = np.repeat(sentences.offsets[:-1] + lengths, sentences.lengths)
    kept = sentences.values[np.arange(len(limits)) < limits]
    ends = np.cumsum(lengths)
    places = np.stack([ends - lengths, ends], axis=1).ravel()
    return Ragged.from_lengths(np.insert(kept, places, np.tile([opening, closing], len(lengths))), lengths + 2)


def _word_table(sizes: BertConfig) -> WordTable:
    """The word vectors are among the encoder's weights, so the table has none."""
    return WordTable(np.zeros((sizes.vocab_size, 0), np.float32), np.arange(sizes.vocab_size, dtype=np.int32))


@dataclasses.dataclass(frozen=True, eq=False)
class BertFeaturizer(Featurizer):
    """A `legacy` one is that of an early run. It composes accents, and gives the premise truncation's odd token."""

    pieces: Subwords
    architecture: BertConfig
    has_weights: bool
    legacy: bool = False

    name = "bert"
    source_key = "model.pretrained"
    split_options = staticmethod(split_labels)

    @staticmethod
    def is_path(spec: str) -> bool:
        return files.is_local(split_labels(spec)[0])

    @staticmethod
    def open_source(spec: str) -> FeatureSource:
        if spec == Untrained().name:
            console.warn("model.pretrained=random is a tiny untrained BERT. Name a checkpoint for real results.")
            return Untrained()
        try:
            return PretrainedEncoder.open(spec)
        except UserError as error:
            raise type(error)(f"model.pretrained={spec}: {error}") from error

    @classmethod
    def stand_in(cls, spec: str, train: Encoded, max_length: int) -> tuple[Encoded, str]:
        if spec == Untrained().name:
            sizes = dataclasses.replace(_TINY, vocab_size=Subwords.of_text(()).count + train.trained_words)
        else:
            sizes = known_architecture(spec)
        rows, room = sizes.vocab_size, PairLimit.of(sizes, max_length).room(sizes)
        sides = (train.premises, train.hypotheses)
        first, second = ((_PIECES_PER_TOKEN * side.lengths).round().astype(np.int32) for side in sides)
        premises, hypotheses = (
            Ragged.from_lengths(np.resize(side.values % rows, (lengths + 2).sum()), lengths + 2)
            for side, lengths in zip(sides, _trimmed_lengths(first, second, room), strict=True)
        )
        train = dataclasses.replace(train, premises=premises, hypotheses=hypotheses, table=_word_table(sizes))
        return dataclasses.replace(train, trained_words=rows, architecture=sizes), (
            f"{sizes.family.title} ({spec}) has {sizes.num_hidden_layers} layers of {sizes.hidden_size}, and reads "
            f"{_PIECES_PER_TOKEN} word pieces for each token"
        )

    @classmethod
    def build(cls, inputs: Inputs, source: FeatureSource) -> Self:
        if isinstance(source, PretrainedEncoder):
            return cls(source.pieces, source.architecture, has_weights=True)
        sentences = {*inputs.train.pairs.premises, *inputs.train.pairs.hypotheses}
        # BERT would take a whole sentence of Thai or kana for one word, and the vocabulary is exported.
        pieces = Subwords.of_text(sentences if inputs.train.tokenizer == TREEBANK_ONLY else map(spaced, sentences))
        return cls(pieces, dataclasses.replace(_TINY, vocab_size=pieces.count), has_weights=False)

    @classmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self:
        stored = storage.read_json(folder / "words.json", "opening", "closing", "architecture", "pretrained")
        pieces = Subwords(read_tokenizer(folder / "tokenizer.json"), stored["opening"], stored["closing"])
        return cls(pieces, read_architecture(stored["architecture"]), stored["pretrained"], stored.get("legacy", True))

    def save(self, folder: Location) -> None:
        with storage.replacing(folder / "tokenizer.json") as stream:
            stream.write(self.pieces.tokenizer.to_str().encode())
        special = {"opening": self.pieces.opening, "closing": self.pieces.closing}
        model = {"architecture": dataclasses.asdict(self.architecture), "pretrained": self.has_weights}
        storage.write_json(folder / "words.json", special | model | {"legacy": self.legacy})

    def check_settings(self, settings: Settings) -> None:
        PairLimit.of(self.architecture, settings["model.max_length"]).room(self.architecture)
        Tuning.of(settings).first_layer(self.architecture)

    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded:
        return self.encode_within(dataset, PairLimit.of(self.architecture, max_length))

    def encode_within(self, dataset: Dataset, limit: PairLimit) -> Encoded:
        """Each side as `[CLS] ... [SEP]`, so that either can be read alone. Ids are those of the tokenizer."""
        pieces, sizes = self.pieces, self.architecture
        texts: list[Sequence[str]] = [dataset.pairs.premises, dataset.pairs.hypotheses]
        if self.legacy and dataset.tokenizer != TREEBANK_ONLY:
            texts = [[unicodedata.normalize("NFC", each) for each in side] for side in texts]
        whole = pieces.split(texts[0], "splitting premises"), pieces.split(texts[1], "splitting hypotheses")
        lengths = _trimmed_lengths(whole[0].lengths, whole[1].lengths, limit.room(sizes), legacy=self.legacy)
        if cut := int(np.count_nonzero(np.stack(lengths) < [side.lengths for side in whole])):
            console.warn(f"{dataset.name}: cut {cut:,} of its sentences to fit each pair in {limit.name}.")
        premises, hypotheses = (
            _enclosed(side, kept, pieces.id_of(pieces.opening), pieces.id_of(pieces.closing))
            for side, kept in zip(whole, lengths, strict=True)
        )

        tokens = np.concatenate([side.values for side in whole])
        coverage = (
            100 * float(np.mean(tokens != pieces.id_of(pieces.unknown))) if tokens.size and pieces.unknown else 100.0
        )
        if coverage < _LOW_COVERAGE:
            console.warn(f"{dataset.name}: {100 - coverage:.1f}% of its tokens are {pieces.unknown} to this encoder.")
        labels, table = (dataset.labels, dataset.label_names), _word_table(sizes)
        return Encoded(dataset.name, premises, hypotheses, *labels, table, coverage, sizes.vocab_size, sizes, cut)

    @functools.cached_property
    def trained_words(self) -> Sequence[str]:
        return [self.pieces.tokenizer.id_to_token(row) or f"[row {row}]" for row in range(self.architecture.vocab_size)]

    @property
    def text_words(self) -> Sequence[str]:
        return () if self.has_weights else self.trained_words

    def pretrained_weights(self, find_source: FindSource, settings: Settings, classes: Sequence[str]) -> Any:
        return starting_weights(find_source("Training starts from pretrained weights"), settings, classes)

    @staticmethod
    def freezes(settings: Settings) -> bool:
        return Tuning.of(settings).freezes

    @staticmethod
    def frozen_shapes(architecture: Any) -> Weights:
        return frozen_shapes(architecture)

    def frozen_weights(self, find_source: FindSource) -> Weights:
        if not self.has_weights:
            return self._random_weights
        why = "The run does not store its encoder's frozen layers"
        if (source := find_source(why)) is None:
            raise UserError(f"{why}, so it cannot go on without them. Say where they are with --vectors FOLDER.")
        return source.frozen_weights

    def checkpoint_writer(self, settings: Settings, classes: Sequence[str], find_source: FindSource) -> WriteCheckpoint:
        export.check_head(settings)
        frozen = jax.device_get(self.frozen_weights(find_source)) if self.freezes(settings) else None

        def write(folder: Location, model: Weights) -> None:
            if frozen:
                model = {**model, "encoder": merged(frozen, model["encoder"], Tuning.of(settings))}
            export.write_checkpoint(folder, self.pieces, self.architecture, settings, classes, model)

        return write

    @functools.cached_property
    def _random_weights(self) -> Weights:
        return jax.device_put(random_frozen_weights(self.architecture))

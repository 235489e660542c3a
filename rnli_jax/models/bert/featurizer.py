"""BERT's word pieces. A run stores the tokenizer and the config, and needs the checkpoint only to start."""

import dataclasses
import functools
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rnli_jax import storage
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.encoding import Encoded, WordTable
from rnli_jax.data.featurizer import FeatureSource, Featurizer, FindSource
from rnli_jax.data.inputs import Inputs
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.tokenizer import TREEBANK_ONLY, spaced
from rnli_jax.models.bert import files
from rnli_jax.models.bert.checkpoint import PretrainedEncoder, known_architecture, read_architecture
from rnli_jax.models.bert.layers import BertConfig
from rnli_jax.models.bert.tokenizer import WordPieces, read_tokenizer
from rnli_jax.storage import Location
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_TINY = BertConfig(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
_SPECIAL_TOKENS = 3  # in a pair
_PIECES_PER_TOKEN = 1.1  # what `rnli plan` assumes
_LOW_COVERAGE = 90.0

_Lengths = NDArray[np.int32]


class Untrained(NamedTuple):
    """The source of a tiny BERT with random weights, for demos and tests."""

    name: str = "random"
    checksum: str = "random"


def _trimmed_lengths(premises: _Lengths, hypotheses: _Lengths, room: int) -> tuple[_Lengths, _Lengths]:
    """Longest-first truncation: the longer side, or the hypothesis in a tie, loses tokens until the pair fits."""
    premises = np.minimum(premises, np.maximum(room - hypotheses, (room + 1) // 2))
    return premises, np.minimum(hypotheses, room - premises)


def _composed(sentences: Sequence[str], tokenizer: int) -> Sequence[str]:
    """The sentences in Unicode's NFC form, since a cased BERT splits each equivalent form differently."""
    return sentences if tokenizer == TREEBANK_ONLY else [unicodedata.normalize("NFC", each) for each in sentences]


def _enclosed(sentences: Ragged, lengths: _Lengths, opening: int, closing: int) -> Ragged:
    """The first `lengths` tokens of each sentence, between two special ones."""
    limits = np.repeat(sentences.offsets[:-1] + lengths, sentences.lengths)
    kept = sentences.values[np.arange(len(limits)) < limits]
    ends = np.cumsum(lengths)
    places = np.stack([ends - lengths, ends], axis=1).ravel()
    return Ragged.from_lengths(np.insert(kept, places, np.tile([opening, closing], len(lengths))), lengths + 2)


def _pair_limit(sizes: BertConfig, max_length: int) -> tuple[int, str]:
    """The most tokens in a pair, and the name of that limit for messages."""
    positions = sizes.max_position_embeddings
    name = f"model.max_length={max_length} tokens" if max_length <= positions else f"BERT's {positions} positions"
    if (limit := min(max_length, positions)) < _SPECIAL_TOKENS + 2:
        raise UserError(f"{name} cannot hold BERT's {_SPECIAL_TOKENS} special tokens and one of each sentence.")
    return limit, name


def _word_table(sizes: BertConfig) -> WordTable:
    """Every row is trained, so there are no frozen vectors."""
    return WordTable(np.zeros((sizes.vocab_size, 0), np.float32), np.arange(sizes.vocab_size, dtype=np.int32))


@dataclasses.dataclass(frozen=True, eq=False)
class BertFeaturizer(Featurizer):
    pieces: WordPieces
    architecture: BertConfig
    has_weights: bool

    name = "bert"
    extra = "bert"
    source_key = "model.pretrained"
    is_path = staticmethod(files.is_local)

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
            sizes = dataclasses.replace(_TINY, vocab_size=WordPieces.of_text(()).count + train.trained_words)
        else:
            sizes = known_architecture(spec)
        rows, room = sizes.vocab_size, _pair_limit(sizes, max_length)[0] - _SPECIAL_TOKENS
        sides = (train.premises, train.hypotheses)
        first, second = ((_PIECES_PER_TOKEN * side.lengths).round().astype(np.int32) for side in sides)
        premises, hypotheses = (
            Ragged.from_lengths(np.resize(side.values % rows, (lengths + 2).sum()), lengths + 2)
            for side, lengths in zip(sides, _trimmed_lengths(first, second, room), strict=True)
        )
        train = dataclasses.replace(train, premises=premises, hypotheses=hypotheses, table=_word_table(sizes))
        return dataclasses.replace(train, trained_words=rows, architecture=sizes), (
            f"BERT ({spec}) has {sizes.num_hidden_layers} layers of {sizes.hidden_size}, and reads "
            f"{_PIECES_PER_TOKEN} word pieces for each token"
        )

    @classmethod
    def build(cls, inputs: Inputs, source: FeatureSource) -> Self:
        if isinstance(source, PretrainedEncoder):
            return cls(source.pieces, source.architecture, has_weights=True)
        sentences = {*inputs.train.pairs.premises, *inputs.train.pairs.hypotheses}
        # BERT would take a whole sentence of Thai or kana for one word, and the vocabulary is exported.
        pieces = WordPieces.of_text(sentences if inputs.train.tokenizer == TREEBANK_ONLY else map(spaced, sentences))
        return cls(pieces, dataclasses.replace(_TINY, vocab_size=pieces.count), has_weights=False)

    @classmethod
    def load(cls, folder: Location, find_source: FindSource | None = None) -> Self:
        stored = storage.read_json(folder / "words.json", "opening", "closing", "architecture", "pretrained")
        pieces = WordPieces(read_tokenizer(folder / "tokenizer.json"), stored["opening"], stored["closing"])
        return cls(pieces, read_architecture(stored["architecture"]), stored["pretrained"])

    def save(self, folder: Location) -> None:
        with storage.replacing(folder / "tokenizer.json") as stream:
            stream.write(self.pieces.tokenizer.to_str().encode())
        special = {"opening": self.pieces.opening, "closing": self.pieces.closing}
        model = {"architecture": dataclasses.asdict(self.architecture), "pretrained": self.has_weights}
        storage.write_json(folder / "words.json", special | model)

    def encode(self, dataset: Dataset, max_length: int, find_source: FindSource) -> Encoded:
        """Each side as `[CLS] ... [SEP]`, so that either can be read alone. Ids are those of the tokenizer."""
        pieces, sizes, pairs = self.pieces, self.architecture, dataset.pairs
        limit, limit_name = _pair_limit(sizes, max_length)
        whole = (
            pieces.split(_composed(pairs.premises, dataset.tokenizer), "splitting premises"),
            pieces.split(_composed(pairs.hypotheses, dataset.tokenizer), "splitting hypotheses"),
        )
        lengths = _trimmed_lengths(whole[0].lengths, whole[1].lengths, limit - _SPECIAL_TOKENS)
        if cut := int(np.count_nonzero(np.stack(lengths) < [side.lengths for side in whole])):
            console.warn(f"{dataset.name}: cut {cut:,} of its sentences to fit each pair in {limit_name}.")
        premises, hypotheses = (
            _enclosed(side, kept, pieces.id_of(pieces.opening), pieces.id_of(pieces.closing))
            for side, kept in zip(whole, lengths, strict=True)
        )

        tokens = np.concatenate([side.values for side in whole])
        coverage = 100 * float(np.mean(tokens != pieces.id_of(pieces.unknown))) if tokens.size else 100.0
        if coverage < _LOW_COVERAGE:
            console.warn(f"{dataset.name}: {100 - coverage:.1f}% of its tokens are {pieces.unknown} to this BERT.")
        labels, table = (dataset.labels, dataset.label_names), _word_table(sizes)
        return Encoded(dataset.name, premises, hypotheses, *labels, table, coverage, sizes.vocab_size, sizes, cut)

    @functools.cached_property
    def trained_words(self) -> Sequence[str]:
        return [self.pieces.tokenizer.id_to_token(row) or f"[row {row}]" for row in range(self.architecture.vocab_size)]

    @property
    def text_words(self) -> Sequence[str]:
        return () if self.has_weights else self.trained_words

    def pretrained_weights(self, find_source: FindSource) -> Any:
        return {"encoder": find_source("Training starts from BERT's pretrained weights").read_weights()}

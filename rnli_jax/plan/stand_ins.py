"""A training set as a model reads it, with shapes in place of the word vectors and any pretrained weights."""

import dataclasses
import functools
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from rnli_jax.data.encoding import Encoded, WordTable, table_size
from rnli_jax.data.inputs import INPUT_KEYS, Inputs
from rnli_jax.data.ragged import Ragged
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.vectors import open_vectors
from rnli_jax.data.word_featurizer import WordFeaturizer
from rnli_jax.models import MODELS
from rnli_jax.models.bert.layers import BertConfig
from rnli_jax.models.elmo.files import RANDOM
from rnli_jax.models.elmo.layers import ProjectedLSTM, Stacks
from rnli_jax.models.elmo.sizes import elmo_sizes
from rnli_jax.models.elmo.source import open_elmo
from rnli_jax.models.featurizers import featurizer_class, featurizer_name
from rnli_jax.models.kim.relations import RelationTable
from rnli_jax.plan.corpora import Corpus, training_corpus
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData
from rnli_jax.util.settings import Settings

_VECTOR_WIDTHS = {"glove.840B.300d": 300}
_RELATED_WORDS = 76  # for each word of SNLI; MultiNLI's have 63
_PIECES_A_TOKEN = 1.1
_BERT_BASE = ("google-bert/bert-base-uncased", "bert-base-uncased")
_BERT_MINIATURE = re.compile(r"google/bert_uncased_L-([1-9][0-9]?)_H-([1-9][0-9]{2})_A-([1-9][0-9]?)")


class StandIn(NamedTuple):
    train: Encoded
    classes: tuple[str, ...]
    assumptions: tuple[str, ...]


class _Words(NamedTuple):
    """What a featurizer would give, and a sentence that says so."""

    table: WordTable
    trained: int
    architecture: Hashable
    assumption: str


def stand_in(settings: Settings, inherited: int = 0) -> StandIn:
    """Members that read the same get the same object.

    Args:
        inherited: The trained words of the member that this one starts from. None is taken to be in both sets.
    """
    featurizer = featurizer_name(settings)
    kind, inputs = featurizer_class(featurizer), tuple(settings[key] for key in INPUT_KEYS)
    inherited *= issubclass(kind, WordFeaturizer) and MODELS[settings["model.name"]].trains_words
    return _stand_in(inputs, featurizer, settings[kind.source_key], settings["model.max_length"], inherited)


@functools.lru_cache(maxsize=64)
def _corpus(inputs: tuple[Any, ...]) -> Corpus:
    return training_corpus(dict(zip(INPUT_KEYS, inputs, strict=True)))


@functools.lru_cache(maxsize=64)
def _stand_in(inputs: tuple[Any, ...], featurizer: str, source: str, max_length: int, inherited: int) -> StandIn:
    corpus = _corpus(inputs)
    read = {"words": _vectors, "wordnet": _wordnet, "elmo": _elmo, "bert": _bert}[featurizer]
    with console.muted():
        words = read(source, corpus.words + inherited)
    if isinstance(words.architecture, BertConfig):
        sides = _in_pieces(corpus, words.architecture, max_length)
    else:
        sides = [side.take(np.arange(len(side)), max_length) for side in (corpus.premises, corpus.hypotheses)]
    labels = np.zeros(len(corpus.premises), np.int8)
    train = Encoded(
        corpus.name, sides[0], sides[1], labels, corpus.classes, words.table, 100.0, words.trained, words.architecture
    )
    return StandIn(train, corpus.classes, (corpus.describe(), words.assumption))


def _shaped(*shape: int, dtype: type = np.float32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype)


def _table(words: int, width: int, extras: Any = None) -> WordTable:
    rows = table_size(words)
    return WordTable(_shaped(rows, width), _shaped(rows, dtype=np.int32), _shaped(rows, dtype=bool), extras)


def _vectors(spec: str, words: int) -> _Words:
    width = _VECTOR_WIDTHS.get(spec) or open_vectors(spec).dim
    return _Words(_table(words, width), words, None, f"the vectors of {spec} are {width} wide")


def _wordnet(spec: str, words: int) -> _Words:
    plain, rows, pairs = _vectors(spec, words), table_size(words), table_size(_RELATED_WORDS * words)
    indices = (_shaped(size, dtype=np.int32) for size in (rows, rows + 1, pairs))
    return plain._replace(
        table=plain.table._replace(extras=RelationTable._make([*indices, _shaped(pairs, dtype=np.uint16)])),
        assumption=f"{plain.assumption}, and WordNet relates each word to {_RELATED_WORDS} others",
    )


def _elmo(spec: str, words: int) -> _Words:
    if spec == RANDOM:
        tiny = open_elmo(spec)
        return _Words(_table(words, tiny.dim, tiny.stacks), 0, tiny.architecture, "ELMo is tiny and untrained")
    architecture, layers, cells, width = elmo_sizes(spec)
    kernel = _shaped(width, 4 * cells)
    stack = (ProjectedLSTM(kernel, kernel, _shaped(4 * cells), _shaped(cells, width)),) * layers
    said = f"{spec} has {layers} layers of {cells} cells, projected to {width}"
    return _Words(_table(words, width, Stacks(_shaped(2, width), stack, stack)), 0, architecture, said)


def _bert(spec: str, words: int) -> _Words:
    sizes = _bert_sizes(spec, words)
    said = (
        f"BERT ({spec}) has {sizes.num_hidden_layers} layers of {sizes.hidden_size}, and reads "
        f"{_PIECES_A_TOKEN} word pieces for each token"
    )
    table = WordTable(_shaped(sizes.vocab_size, 0), _shaped(sizes.vocab_size, dtype=np.int32))
    return _Words(table, sizes.vocab_size, sizes, said)


def _bert_sizes(spec: str, words: int) -> BertConfig:
    # These need the bert extra, which `featurizer_class` has checked for.
    from rnli_jax.models.bert import checkpoint as bert_checkpoint
    from rnli_jax.models.bert import featurizer as bert
    from rnli_jax.models.bert import files as bert_files

    if spec == bert.Untrained().name:
        pair = load_dataset("demo:dev").take([0])
        tiny = bert.BertFeaturizer.build(Inputs(pair, pair, (), ()), bert.Untrained()).architecture
        return dataclasses.replace(tiny, vocab_size=tiny.vocab_size + words)
    if spec in _BERT_BASE and not bert_files.is_local(spec):
        return BertConfig()
    if (named := _BERT_MINIATURE.fullmatch(spec)) and not bert_files.is_local(spec):
        layers, hidden, heads = map(int, named.groups())
        sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
        return bert_checkpoint.read_architecture({**sizes, "intermediate_size": 4 * hidden})
    try:
        folder = bert_files.find_folder(spec, [bert_files.CONFIG])
    except AbsentData as error:
        raise AbsentData(
            f"A plan downloads nothing, and does not know the sizes of model.pretrained={spec}. Fetch them with "
            f"`hf download {spec} {bert_files.CONFIG}`, or name a folder with that file."
        ) from error
    return bert_checkpoint.read_architecture(bert_files.read_object(folder / bert_files.CONFIG))


def _in_pieces(corpus: Corpus, sizes: BertConfig, max_length: int) -> list[Ragged]:
    """Each side between `[CLS]` and `[SEP]`, trimmed so that the pair fits with its three special tokens."""
    from rnli_jax.models.bert.featurizer import trimmed_lengths

    sides = (corpus.premises, corpus.hypotheses)
    premises, hypotheses = ((_PIECES_A_TOKEN * side.lengths).round().astype(np.int32) for side in sides)
    trimmed = trimmed_lengths(premises, hypotheses, max(min(max_length, sizes.max_position_embeddings) - 3, 2))
    return [
        Ragged.from_lengths(np.resize(side.values % sizes.vocab_size, (lengths + 2).sum()), lengths + 2)
        for side, lengths in zip(sides, trimmed, strict=True)
    ]

"""A training set as a model reads it, with shapes in place of the word vectors and any pretrained weights."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from rnli_jax.config import components
from rnli_jax.data.encoding import Encoded, WordTable
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.data.inputs import INPUT_KEYS
from rnli_jax.data.word_featurizer import WordFeaturizer
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.plan.corpora import TokenizedCorpus, training_corpus
from rnli_jax.util import console
from rnli_jax.util.settings import Settings


class StandIn(NamedTuple):
    train: Encoded
    classes: tuple[str, ...]
    assumptions: tuple[str, ...]


def stand_in(settings: Settings, inherited: int = 0) -> StandIn:
    """Members with the same inputs get the same object.

    Args:
        inherited: The vocabulary size of the member that this one starts from. The two are assumed not to overlap.
    """
    featurizer, inputs = featurizer_class(settings), tuple(settings[key] for key in INPUT_KEYS)
    inherited *= (
        issubclass(featurizer, WordFeaturizer) and components.find("model", settings["model.name"]).value.trains_words
    )
    source, frozen = settings[featurizer.source_key], featurizer.freezes(settings)
    return _stand_in(inputs, featurizer, source, settings["model.max_length"], inherited, frozen)


@functools.lru_cache(maxsize=64)
def _corpus(inputs: tuple[Any, ...]) -> TokenizedCorpus:
    return training_corpus(dict(zip(INPUT_KEYS, inputs, strict=True)))


@functools.lru_cache(maxsize=64)
def _stand_in(
    inputs: tuple[Any, ...], kind: type[Featurizer], source: str, max_length: int, inherited: int, frozen: bool
) -> StandIn:
    corpus = _corpus(inputs)
    premises, hypotheses = (
        side.take(np.arange(len(side)), max_length) for side in (corpus.premises, corpus.hypotheses)
    )
    labels, words = np.zeros(len(premises), np.int8), corpus.words + inherited
    train = Encoded(corpus.name, premises, hypotheses, labels, corpus.classes, WordTable(None), 100.0, words)
    with console.muted():
        train, assumption = kind.stand_in(source, train, max_length)
    if frozen:
        train = train.with_frozen(kind.frozen_shapes(train.architecture))
    table = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), train.table)
    return StandIn(dataclasses.replace(train, table=table), corpus.classes, (corpus.describe(), assumption))

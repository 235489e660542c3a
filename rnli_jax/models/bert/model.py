"""BERT (Devlin et al. 2019), which reads a pair as one sequence: `[CLS] premise [SEP] hypothesis [SEP]`."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.config.keys import PRETRAINED
from rnli_jax.data.batching import Tokens
from rnli_jax.data.featurizer import Featurizer
from rnli_jax.models.base import PairModel
from rnli_jax.models.bert.layers import (
    DROPOUTS_IN_A_LAYER,
    KEEP_PRODUCTS,
    BertConfig,
    Weights,
    encoder_layer,
    layer_norm,
)
from rnli_jax.models.dropout import drop
from rnli_jax.models.embedding import WORD_SPREAD
from rnli_jax.models.products import contract
from rnli_jax.util.settings import Settings

# For what no checkpoint gives. BERT's own 0.02 suits a width of 768, but Adam's first steps swamp it in a tiny model.
_initial_kernel = nn.initializers.lecun_normal()
_initial_table = nn.initializers.normal(WORD_SPREAD)

_FINE_TUNING = {
    "train.optimizer": "bert_adam",
    "train.schedule": "linear",
    "train.warmup": 0.1,
    "train.clip_norm": 1.0,
    "train.batch_size": 32,
    "train.epochs": 3,
}
_PRETRAINED = _FINE_TUNING | {
    "model.classifier": (),
    "model.dropout": 0.1,
    "model.max_length": 128,
    "train.epoch_decay": 1.0,
    "train.plateau_divisor": 1.0,
    "train.min_learning_rate": 0.0,
}
# The rate at which to fine-tune a checkpoint of at most each width.
_RATES = {128: 3e-4, 256: 1e-4, 512: 5e-5, math.inf: 2e-5}


class Sequences(NamedTuple):
    """A batch of token sequences, each from its `[CLS]` to its last `[SEP]`."""

    rows: Array  # (batch, width) of the table of word vectors
    segments: Array  # (batch, width)
    lengths: Array
    longest: Array | None  # as in `Tokens`


def join(premise: Sequences, hypothesis: Sequences, limit: int) -> Sequences:
    """Each premise, followed at once by its hypothesis without the `[CLS]`. No pair may be longer than `limit`."""
    premise_width = premise.rows.shape[1]
    both = jnp.concatenate([premise.rows, hypothesis.rows[:, 1:]], axis=1)
    places, ends = jnp.arange(min(both.shape[1], limit)), premise.lengths[:, None]
    second = places >= ends
    rows = jnp.take_along_axis(both, jnp.where(second, places - ends + premise_width, places), axis=1, mode="clip")
    lengths = premise.lengths + hypothesis.lengths - 1
    return Sequences(rows, second.astype(jnp.int32), lengths, None if premise.longest is None else lengths.max())


def stack_layers(layers: Sequence[Weights]) -> Weights:
    """Several layers' weights as one tree. Vectors are laid end to end, since the optimizer decays any matrix."""
    return jax.tree.map(lambda *each: jnp.stack(each) if each[0].ndim > 1 else jnp.concatenate(each), *layers)


def _new_dense(key: Array, inputs: int, outputs: int) -> Weights:
    return {"kernel": _initial_kernel(key, (inputs, outputs)), "bias": jnp.zeros(outputs)}


def _new_norm(features: int) -> Weights:
    return {"scale": jnp.ones(features), "bias": jnp.zeros(features)}


def _new_layer(key: Array, architecture: BertConfig) -> Weights:
    hidden, inner = architecture.hidden_size, architecture.intermediate_size
    keys = jax.random.split(key, 4)
    return {
        "query_key_value": _new_dense(keys[0], hidden, 3 * hidden),
        "attention_output": _new_dense(keys[1], hidden, hidden),
        "attention_norm": _new_norm(hidden),
        "intermediate": _new_dense(keys[2], hidden, inner),
        "output": _new_dense(keys[3], inner, hidden),
        "output_norm": _new_norm(hidden),
    }


def _new_layers(key: Array, architecture: BertConfig, count: int) -> Weights:
    """In the layout of `stack_layers`."""
    layers = jax.vmap(lambda key: _new_layer(key, architecture))(jax.random.split(key, count))
    return jax.tree.map(lambda leaf: leaf.ravel() if leaf.ndim == 2 else leaf, layers)


class Encoder(nn.Module):
    """From sequences to the pooled state of their `[CLS]`. Dropout is on when `apply` has a `dropout` key."""

    architecture: BertConfig
    dropout: float
    dtype: jnp.dtype

    def setup(self) -> None:
        sizes, hidden = self.architecture, self.architecture.hidden_size
        # Not `self.param`, which checks the shape: a training step holds only the rows that its batch uses.
        self.words = self.variable(
            "params", "words", lambda: _initial_table(self.make_rng("params"), (sizes.vocab_size, hidden))
        )
        self.positions = self.param("positions", _initial_table, (sizes.max_position_embeddings, hidden))
        self.segments = self.param("segments", _initial_table, (sizes.type_vocab_size, hidden))
        self.embedding_norm = self.param("embedding_norm", lambda _: _new_norm(hidden))
        if sizes.num_hidden_layers > 1:
            self.layers = self.param("layers", _new_layers, sizes, sizes.num_hidden_layers - 1)
        self.last_layer = self.param("last_layer", _new_layer, sizes)
        self.pooler = self.param("pooler", _new_dense, hidden, hidden)

    def __call__(self, sequences: Sequences) -> Array:
        embedding_seeds, layer_seeds, last_seeds = self.dropout_seeds(len(sequences.lengths))
        states = drop(self.embed(sequences), embedding_seeds, self.dropout).astype(self.dtype)
        layer = functools.partial(
            encoder_layer,
            lengths=sequences.lengths,
            longest=sequences.longest,
            architecture=self.architecture,
            dropout=self.dropout,
        )

        @functools.partial(jax.checkpoint, policy=KEEP_PRODUCTS, prevent_cse=False)
        def step(states: Array, own: tuple[Weights, Array | None]) -> tuple[Array, None]:
            return layer(own[0], states, own[1]), None

        if earlier := self.architecture.num_hidden_layers - 1:
            stacked = jax.tree.map(lambda leaf: leaf.reshape(earlier, -1) if leaf.ndim == 1 else leaf, self.layers)
            states, _ = jax.lax.scan(step, states, (stacked, layer_seeds))
        (first,) = layer(self.last_layer, states, last_seeds, outputs=1)
        return jnp.tanh(contract("bi,io->bo", first, self.pooler["kernel"]) + self.pooler["bias"])

    def embed(self, sequences: Sequences) -> Array:
        words = self.words.value.at[sequences.rows.T].get(mode="promise_in_bounds")
        segments = jnp.where(sequences.segments.T[..., None], self.segments[1], self.segments[0])
        states = words + segments + self.positions[: len(words), None]
        return layer_norm(self.embedding_norm, states, self.architecture.layer_norm_eps)

    def dropout_seeds(self, batch: int) -> tuple[Array, Array, Array] | tuple[None, None, None]:
        """Each row's seeds for the embeddings, the stacked layers and the last layer."""
        if not (self.dropout and self.has_rng("dropout")):
            return None, None, None
        # With the batch axis first, a row's seeds do not depend on the rows after it.
        shape = (batch, self.architecture.num_hidden_layers + 1, DROPOUTS_IN_A_LAYER)
        seeds = jnp.moveaxis(jax.random.bits(self.make_rng("dropout"), shape, jnp.uint32), 0, -1)
        return seeds[0, 0], seeds[1:-1], seeds[-1]


@register("bert")
class Bert(PairModel):
    """Its featurizer gives each sentence as `[CLS] ... [SEP]`, and trims each pair to fit."""

    title = "BERT"
    keys = {"model.pretrained": PRETRAINED}
    presets = {
        "small": _PRETRAINED | {"model.pretrained": "google/bert_uncased_L-2_H-128_A-2", "train.learning_rate": 3e-4},
        "paper": _PRETRAINED | {"model.pretrained": "google-bert/bert-base-uncased", "train.learning_rate": 2e-5},
    }
    extra = "bert"
    size_key = "model.pretrained"
    trains_words = True
    hypothesis_module = "encoder"

    def setup(self) -> None:
        self.encoder = Encoder(self.architecture, self.config.dropout, self.dtype)
        self.classifier = self.new_classifier()

    @staticmethod
    def featurizer() -> type[Featurizer]:
        from rnli_jax.models.bert.featurizer import BertFeaturizer  # it needs the extra

        return BertFeaturizer

    @staticmethod
    def schedules_by_width(settings: Settings) -> Mapping[float, Settings]:
        """The demo's schedule is for random weights, and the rate of `small` is for a narrow checkpoint."""
        if settings["preset"] not in ("demo", "small") or settings["model.pretrained"] == PRETRAINED.default:
            return {}
        return {width: {**_FINE_TUNING, "train.learning_rate": rate} for width, rate in _RATES.items()}

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        # The checkpoint is not open yet. Those of the presets have a layer for each 64 units, up to BERT-base.
        width = min(settings["model.hidden"], BertConfig.hidden_size)
        return 3 * 2 * 12 * width**2 * width / 64

    @property
    def longest_sequence(self) -> int:
        return min(self.config.max_length, self.architecture.max_position_embeddings)

    def encode_premise(self, premise: Tokens) -> Sequences:
        rows = self.word_table().ids[premise.words][premise.positions[:, : self.longest_sequence]]
        return Sequences(rows, jnp.zeros_like(rows), premise.lengths, premise.longest)

    def encode_hypothesis(self, hypothesis: Tokens) -> Sequences:
        return self.encode_premise(hypothesis)

    def pair_features(self, premise: Sequences, hypothesis: Sequences) -> Array:
        return self.encoder(join(premise, hypothesis, self.longest_sequence))

    def hypothesis_vector(self, hypothesis: Sequences) -> Array:
        """From a pass of its own, over `[CLS] hypothesis [SEP]`."""
        return self.encoder(hypothesis)

"""ESIM (Chen et al. 2017): each sentence's states attend to the other's, and a second BiLSTM reads the comparison."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Tokens
from rnli_jax.models.base import SharedEncoder
from rnli_jax.models.dropout import drop
from rnli_jax.models.layers import AffineWeights, dropout_seeds
from rnli_jax.models.lstm import BiLSTM
from rnli_jax.models.pooling import max_pool, mean_pool
from rnli_jax.models.products import contract, plus_bias, project_rows
from rnli_jax.util.settings import Settings


class Sentences(NamedTuple):
    """One side's encoding."""

    states: Array  # (batch, width, 2 * hidden)
    words: Array  # (batch, width) rows of the data set's table
    lengths: Array
    longest: Array | None

    @property
    def mask(self) -> Array:
        return jnp.arange(self.words.shape[1]) < self.lengths[:, None]


def similarities(premise: Sentences, hypothesis: Sentences) -> Array:
    return contract("bpd,bhd->bph", premise.states, hypothesis.states)


def attention(scores: Array, others: Sentences) -> Array:
    """A softmax of `(batch, own width, others' width)` over the others' real places. With none, it is zero."""
    return jax.nn.softmax(scores, where=others.mask[:, None, :])


def mean_and_max(sequence: Array, lengths: Array) -> Array:
    return jnp.concatenate([mean_pool(sequence, lengths), max_pool(sequence, lengths)], axis=-1)


@register("esim")
class ESIM(SharedEncoder):
    title = "ESIM"
    presets = {
        "small": {"model.classifier": (128,), "model.activation": "tanh", "model.dropout": 0.1},
        "paper": {
            "model.hidden": 300,
            "model.classifier": (300,),
            "model.activation": "tanh",
            "model.dropout": 0.5,
            "model.max_length": 100,
            "train.optimizer": "adam",
            "train.learning_rate": 4e-4,
            "train.epoch_decay": 1.0,
            "train.batch_size": 32,
            "train.clip_norm": 10.0,
            "train.epochs": 64,
            "train.plateau_divisor": 2.0,
            "train.plateau_restores": True,
            "train.min_learning_rate": 2e-6,  # the eighth halving
        },
    }
    hypothesis_module = "encoder"
    trains_words = True
    # Whether the dropout before a BiLSTM drops the same features at every place of a sentence.
    one_mask_over_time: ClassVar[bool] = False

    def setup(self) -> None:
        self.embedding = self.new_embedding()
        self.encoder = BiLSTM(self.config.hidden)
        self.projection = AffineWeights()
        self.composer = BiLSTM(self.config.hidden)
        self.classifier = self.new_classifier()

    @staticmethod
    def operations_per_token(settings: Settings) -> float:
        hidden = settings["model.hidden"]
        return 3 * 2 * hidden * (8 * (300 + hidden) + 8 * hidden + 8 * 2 * hidden)

    def embed(self, tokens: Tokens) -> Array:
        """`(width, batch, features)`."""
        return self.word_vectors(tokens).at[tokens.positions.T].get(mode="promise_in_bounds")

    def drop(self, sequence: Array) -> Array:
        seeds = dropout_seeds(self, self.config.dropout, sequence.shape[1])
        return drop(sequence, seeds, self.config.dropout, shared_axis=0 if self.one_mask_over_time else None)

    def encode(self, sides: Sequence[Tokens]) -> list[Sentences]:
        embedded = [(self.drop(self.embed(side)).astype(self.dtype), side.lengths, side.longest) for side in sides]
        return [
            Sentences(states.swapaxes(0, 1), side.ids, side.lengths, side.longest)
            for side, states in zip(sides, self.encoder(embedded), strict=True)
        ]

    def hypothesis_vector(self, hypothesis: Sentences) -> Array:
        """Pooled before the hypothesis has seen the premise."""
        return mean_and_max(hypothesis.states.swapaxes(0, 1), hypothesis.lengths)

    def compare_places(
        self, own: Sentences, others: Sentences, weights: Array, knowledge: Array | None = None
    ) -> tuple[Array, Array, Array | None]:
        """One side's input to the second BiLSTM.

        Args:
            weights: The attention of each of our places over the others'.
            knowledge: Further features of each of our places, `(width, batch, features)`.
        """
        aligned = contract("bij,bjd->bid", weights.astype(self.dtype), others.states).astype(self.dtype)
        states, aligned = own.states.swapaxes(0, 1), aligned.swapaxes(0, 1)
        known = [] if knowledge is None else [knowledge.astype(self.dtype)]
        features = jnp.concatenate([states, aligned, states * aligned, states - aligned, *known], axis=-1)
        layer = self.projection(features.shape[-1], self.config.hidden)
        mixed = nn.relu(plus_bias(project_rows(features, layer.kernel.T, own.longest), layer.bias))
        return jnp.concatenate([self.drop(mixed), *known], axis=-1), own.lengths, own.longest

    def pair_features(self, premise: Sentences, hypothesis: Sentences) -> Array:
        scores = similarities(premise, hypothesis)
        composed = self.composer(
            [
                self.compare_places(premise, hypothesis, attention(scores, hypothesis)),
                self.compare_places(hypothesis, premise, attention(scores.swapaxes(1, 2), premise)),
            ]
        )
        return jnp.concatenate(list(map(mean_and_max, composed, (premise.lengths, hypothesis.lengths))), axis=-1)

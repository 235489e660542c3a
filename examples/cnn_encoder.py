"""A model of your own: a convolution over each sentence, with max pooling (Kim 2014). It works with every method.

rnli --config cnn_encoder.py --config.model.window=5
rnli --config method1 --plugin cnn_encoder.py --config.model.name=cnn
"""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from rnli_jax import Key, SharedEncoder, Tokens, register
from rnli_jax.config import defaults


@register("cnn")
class CNN(SharedEncoder):
    title = "CNN"
    keys = {"model.window": Key(3, at_least=1)}
    presets = {"paper": {"model.hidden": 300, "train.optimizer": "adam", "train.learning_rate": 1e-3}}
    pooled = True  # one vector for each sentence, however long

    def setup(self) -> None:
        self.encoder = nn.Conv(self.config.hidden, (self.config.window,), dtype=self.dtype)
        self.classifier = self.new_classifier()

    def encode(self, sides: Sequence[Tokens]) -> list[jax.Array]:
        return [self.sentence_vector(tokens) for tokens in sides]

    def sentence_vector(self, tokens: Tokens) -> jax.Array:
        words, mask = self.word_vectors(tokens)[tokens.positions], tokens.mask[..., None]  # (batch, width, features)
        states = nn.relu(self.encoder(jnp.where(mask, words, 0)))
        return jnp.where(mask, states, 0).max(axis=1).astype(jnp.float32)

    def pair_features(self, premise: jax.Array, hypothesis: jax.Array) -> jax.Array:
        return jnp.concatenate([premise, hypothesis, jnp.abs(premise - hypothesis), premise * hypothesis], axis=-1)


def get_config(preset: str = "demo") -> ConfigDict:
    return defaults(preset, model="cnn")

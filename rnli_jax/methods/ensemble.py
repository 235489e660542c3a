"""Methods that ask less of the model wherever a bias model `b` already knows the answer.

No gradient passes between the two. Scoring does not use `b`.
"""

import abc

import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import PRESETS
from rnli_jax.config.keys import KEYS, STRENGTH
from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Loss, Method
from rnli_jax.methods.bias import BiasModel
from rnli_jax.methods.losses import accuracy, cross_entropy, is_right


class EnsembleMethod(Method):
    """A method that works with any bias model."""

    bias_head: BiasModel | None  # none for a fixed one

    keys = {"method.alpha": STRENGTH, "method.beta": STRENGTH, "method.bias": KEYS["method.bias"]}
    presets = {preset: {"method.alpha": 1.0, "method.beta": 1.0} for preset in PRESETS}

    @abc.abstractmethod
    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        """The model's loss and its own logits, from what its classifier reads and from `sg(log b)`."""

    @property
    def fixed_logits(self) -> tuple[str, ...]:
        return super().fixed_logits + ("bias",) * (self.bias_head is None)

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        return [] if self.bias_head is None else self.bias_head.bias_logits(hypothesis_vector)

    def loss(self, batch: Batch) -> Loss:
        premise, hypothesis = self.model.encode_pair(batch.premise, batch.hypothesis)
        features = self.model.pair_features(premise, hypothesis)
        if self.bias_head is not None:
            bias_logits = self.bias_head(batch, jax.lax.stop_gradient(self.model.hypothesis_vector(hypothesis)))
            bias_weight = self.config.beta
        else:
            bias_logits, bias_weight = batch.fixed["bias"], 0
        loss, logits = self.main_loss(features, jax.lax.stop_gradient(jax.nn.log_softmax(bias_logits)), batch)
        bias_loss = cross_entropy(bias_logits, batch)
        return loss + bias_weight * bias_loss, {
            "accuracy": accuracy(logits, batch),
            "bias_accuracy": accuracy(bias_logits, batch),
            "bias_loss": bias_loss,
        }


def doubt(log_bias: Array, batch: Batch) -> Array:
    """`1 - b_y` for each row, which a subtraction would round to zero."""
    return jnp.exp(log_bias).sum(axis=-1, where=~is_right(jnp.arange(log_bias.shape[-1]), batch.labels[:, None]))

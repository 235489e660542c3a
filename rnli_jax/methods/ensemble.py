"""Methods that train the model beside a bias model `b`, and ask less of it wherever `b` already knows the answer.

The bias model trains alongside, on `beta * CE(b)`. No gradient passes between the two. Scoring does not use `b`.
"""

import abc

import jax
from jax import Array

from rnli_jax.config.components import PRESETS
from rnli_jax.config.keys import KEYS, STRENGTH
from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Loss, Method
from rnli_jax.methods.losses import accuracy, cross_entropy
from rnli_jax.models.configured import Configured
from rnli_jax.models.layers import Classifier


class BiasModel(Configured):
    """A classifier that sees only a shortcut. `method.bias` names one."""

    classifier: Classifier

    kind = "bias model"

    @abc.abstractmethod
    def features(self, batch: Batch, hypothesis_vector: Array) -> Array:
        """All that it may see of each pair, `(batch, features)`. The vector is the model's, without a gradient."""

    def __call__(self, batch: Batch, hypothesis_vector: Array) -> Array:
        return self.classifier(self.features(batch, hypothesis_vector))

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        """Its logits, if the vector is all that it needs."""
        return []


class EnsembleMethod(Method):
    """A method that works with any bias model."""

    bias_head: BiasModel

    keys = {"method.alpha": STRENGTH, "method.beta": STRENGTH, "method.bias": KEYS["method.bias"]}
    presets = {preset: {"method.alpha": 1.0, "method.beta": 1.0} for preset in PRESETS}

    @abc.abstractmethod
    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        """The model's loss and its own logits, from what its classifier reads and from `sg(log b)`."""

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        return self.bias_head.bias_logits(hypothesis_vector)

    def loss(self, batch: Batch) -> Loss:
        premise, hypothesis = self.model.encode_pair(batch.premise, batch.hypothesis)
        features = self.model.pair_features(premise, hypothesis)
        bias_logits = self.bias_head(batch, jax.lax.stop_gradient(self.model.hypothesis_vector(hypothesis)))
        loss, logits = self.main_loss(features, jax.lax.stop_gradient(jax.nn.log_softmax(bias_logits)), batch)
        bias_loss = cross_entropy(bias_logits, batch)
        return loss + self.config.beta * bias_loss, {
            "accuracy": accuracy(logits, batch),
            "bias_accuracy": accuracy(bias_logits, batch),
            "bias_loss": bias_loss,
        }

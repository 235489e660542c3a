"""What `poe`, `focal` and `learned_mixin` share: a head `b = softmax(bias_head(sg(v)))` that learns the bias.

They leave the bias in the hypothesis vector. Instead they ask less of the model wherever `b` already knows the
answer. The head trains alongside, on `beta * CE(b)`, and is not used at test time.
"""

import jax
from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Mean, Method, Metrics, Strength, accuracy, cross_entropy


class WithBiasedExpert(Method):
    metric_names = ("accuracy", "bias_accuracy", "bias_loss")

    def setup(self) -> None:
        # Until it has learned something it says nothing, so at beta = 0 it never does.
        self.bias_head = self.model.new_classifier(starts_uniform=True)

    def main_loss(self, features: Array, log_bias: Array, batch: Batch, strength: Strength) -> tuple[Array, Array]:
        """The model's loss and its own logits, given what its classifier reads and `sg(log b)`."""
        raise NotImplementedError

    def guesses(self, vector: Array) -> list[Array]:
        return [self.bias_head(vector)]

    def loss(self, batch: Batch, strength: Strength) -> tuple[Array, Metrics]:
        premise, hypothesis = self.model.encode_pair(batch.premise, batch.hypothesis)
        features = self.model.pair_features(premise, hypothesis)
        (guesses,) = self.guesses(jax.lax.stop_gradient(self.model.hypothesis_vector(hypothesis)))
        loss, logits = self.main_loss(features, jax.lax.stop_gradient(jax.nn.log_softmax(guesses)), batch, strength)
        bias_loss = cross_entropy(guesses, batch)
        return loss + strength.beta * bias_loss, {
            "accuracy": accuracy(logits, batch.labels, batch.mask),
            "bias_accuracy": accuracy(guesses, batch.labels, batch.mask),
            "bias_loss": Mean.over(bias_loss, batch.mask),
        }

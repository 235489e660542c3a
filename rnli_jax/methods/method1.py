"""Method 1 of Belinkov et al. 2019: `CE(g(u, v)) + beta * CE(adversary(R_alpha(v)))`.

An adversary learns to guess the label from the hypothesis vector. The encoder gets that gradient reversed,
and so learns to hide whatever the adversary finds. With several adversaries (Stacey et al. 2020), each learns as one
alone would, and the encoder gets the mean of their gradients.
"""

import jax.numpy as jnp
from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Mean, Method, Metrics, Strength, accuracy, cross_entropy
from rnli_jax.methods.reversal import reverse_gradient


class Method1(Method):
    metric_names = ("accuracy", "adversary_accuracy", "adversary_loss")

    def setup(self) -> None:
        self.adversary = self.model.new_classifier()
        self.other_adversary = [self.model.new_classifier() for _ in range(self.config.adversaries - 1)]

    def guesses(self, vector: Array) -> list[Array]:
        return [adversary(vector) for adversary in (self.adversary, *self.other_adversary)]

    def loss(self, batch: Batch, strength: Strength) -> tuple[Array, Metrics]:
        premise, hypothesis = self.model.encode_pair(batch.premise, batch.hypothesis)  # once, for all the heads
        logits = self.model.compare(premise, hypothesis)
        vector = reverse_gradient(self.model.hypothesis_vector(hypothesis), strength.alpha / self.config.adversaries)
        guesses = self.guesses(vector)
        losses = jnp.stack([cross_entropy(each, batch) for each in guesses])
        everyone = jnp.broadcast_to(batch.mask, (len(guesses), len(batch.mask)))
        return cross_entropy(logits, batch) + strength.beta * losses.sum(), {
            "accuracy": accuracy(logits, batch.labels, batch.mask),
            "adversary_accuracy": accuracy(jnp.stack(guesses), batch.labels, everyone),
            "adversary_loss": Mean.over(losses.mean(), batch.mask),
        }

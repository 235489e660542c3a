"""Method 1 of Belinkov et al. 2019: `CE(g(u, v)) + beta * CE(adversary(R_alpha(v)))`.

An adversary learns to guess the label from the hypothesis vector. The encoder gets that gradient reversed,
and so learns to hide whatever the adversary finds. With several adversaries (Stacey et al. 2020), each learns as one
alone would, and the encoder gets the mean of their gradients.
"""

import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.config.key import Key
from rnli_jax.config.keys import STRENGTH
from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Loss, Method
from rnli_jax.methods.losses import accuracy, cross_entropy
from rnli_jax.methods.reversal import reverse_gradient


@register("method1")
class Method1(Method):
    title = "Method 1"
    keys = {"method.alpha": STRENGTH, "method.beta": STRENGTH, "method.adversaries": Key(1, at_least=1, at_most=100)}
    presets = {
        "demo": {"method.alpha": 5.0, "method.beta": 1.0},
        "small": {"method.alpha": 0.4, "method.beta": 0.4},
        "paper": {"method.alpha": 0.2, "method.beta": 0.1},  # the authors' choice for SNLI and SNLI-hard
    }
    off_at_zero = ("method.alpha", "method.beta")
    clips_with_encoder = True

    def setup(self) -> None:
        self.adversary = self.model.new_classifier()
        self.other_adversary = [self.model.new_classifier() for _ in range(self.config.adversaries - 1)]

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        return [adversary(hypothesis_vector) for adversary in (self.adversary, *self.other_adversary)]

    def loss(self, batch: Batch) -> Loss:
        premise, hypothesis = self.model.encode_pair(batch.premise, batch.hypothesis)  # once, for all the heads
        logits = self.model.compare(premise, hypothesis)
        scale = self.config.alpha / self.config.adversaries
        bias_logits = self.bias_logits(reverse_gradient(self.model.hypothesis_vector(hypothesis), scale))
        losses = jnp.stack([cross_entropy(each, batch) for each in bias_logits])
        return cross_entropy(logits, batch) + self.config.beta * losses.sum(), {
            "accuracy": accuracy(logits, batch),
            "adversary_accuracy": accuracy(jnp.stack(bias_logits), batch),
            "adversary_loss": losses.mean(),
        }

"""Learned-mixin with an entropy penalty (Clark et al. 2019): the model decides how far to trust `b` on each pair.

    CE(log p + g * sg(log b)) + entropy * H(softmax(g * sg(log b))) + beta * CE(log b)
    g = alpha * softplus(gate(the classifier's last hidden layer))

The model could learn the bias itself and shut the gate. The penalty makes that cost something.
"""

import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.config.key import Key
from rnli_jax.data.batching import Batch
from rnli_jax.methods.ensemble import EnsembleMethod
from rnli_jax.methods.losses import batch_mean, cross_entropy
from rnli_jax.models.layers import AffineWeights


@register("learned_mixin")
class LearnedMixin(EnsembleMethod):
    title = "Learned mixin"
    keys = {"method.entropy": Key(0.03, at_least=0, traced=True)}
    off_at_zero = ("method.alpha",)
    clipped_with_model = ("gate",)

    def setup(self) -> None:
        self.gate = AffineWeights()

    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        hidden, logits = self.model.classifier.hidden_and_logits(features)
        # No softmax sees this shift. Without it a uniform `b` gives the gate rounding errors, which Adam would magnify.
        evidence = log_bias - log_bias.max(axis=-1, keepdims=True)
        trusted = self.config.alpha * jax.nn.softplus(self.gate(hidden.shape[-1], 1)(hidden)) * evidence
        log_trusted = jax.nn.log_softmax(trusted)
        entropy = -(jnp.exp(log_trusted) * log_trusted).sum(axis=-1)
        return cross_entropy(logits + trusted, batch) + self.config.entropy * batch_mean(entropy, batch), logits

"""Confidence regularization (Utama et al. 2020): distils a teacher, flattened wherever the bias model is right.

-sum(q * log p), with q = softmax((1 - sg(b_y)) ** alpha * log teacher)
"""

import jax
import optax
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Batch
from rnli_jax.methods.ensemble import EnsembleMethod, doubt
from rnli_jax.methods.losses import batch_mean


@register("conf_reg")
class ConfidenceRegularization(EnsembleMethod):
    title = "Confidence regularization"
    needs_teacher = True

    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        logits = self.model.classifier(features)
        targets = jax.nn.softmax(doubt(log_bias, batch)[:, None] ** self.config.alpha * batch.fixed["teacher"])
        return batch_mean(optax.softmax_cross_entropy(logits, targets), batch), logits

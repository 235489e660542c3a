"""Reweighting (Clark et al. 2019): `sum(w * CE) / sum(w)` over the batch, with `w = (1 - sg(b_y)) ** alpha`."""

import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Batch
from rnli_jax.methods.ensemble import EnsembleMethod, doubt
from rnli_jax.methods.losses import batch_mean, cross_entropy


@register("reweight")
class Reweighting(EnsembleMethod):
    title = "Reweighting"
    off_at_zero = ("method.alpha",)

    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        logits, weights = self.model.classifier(features), doubt(log_bias, batch) ** self.config.alpha
        # Where `b` is certain of the whole batch, there is nothing to learn from it.
        mean = jnp.maximum(batch_mean(weights, batch), jnp.finfo(jnp.float32).tiny)
        return cross_entropy(logits, batch, weights=weights / mean), logits

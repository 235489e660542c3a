"""The debiased focal loss (Karimi Mahabadi et al. 2020): `-(1 - sg(b_y)) ** alpha * log p_y + beta * CE(log b)`."""

import jax.numpy as jnp
from jax import Array

from rnli_jax.config.components import PRESETS, register
from rnli_jax.data.batching import Batch
from rnli_jax.methods.ensemble import EnsembleMethod
from rnli_jax.methods.losses import cross_entropy, is_right


@register("focal")
class Focal(EnsembleMethod):
    title = "Focal loss"
    presets = {preset: {"method.alpha": 2.0} for preset in PRESETS}
    off_at_zero = ("method.alpha",)

    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        logits = self.model.classifier(features)
        wrong = ~is_right(jnp.arange(self.model.classes), batch.labels[:, None])
        doubt = jnp.exp(log_bias).sum(axis=-1, where=wrong)  # 1 - b_y, which a subtraction would round to zero
        return cross_entropy(logits, batch, weights=doubt**self.config.alpha), logits

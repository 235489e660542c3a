"""The debiased focal loss (Karimi Mahabadi et al. 2020): `-(1 - sg(b_y)) ** alpha * log p_y + beta * CE(log b)`."""

from jax import Array

from rnli_jax.config.components import PRESETS, register
from rnli_jax.data.batching import Batch
from rnli_jax.methods.ensemble import EnsembleMethod, doubt
from rnli_jax.methods.losses import cross_entropy


@register("focal")
class Focal(EnsembleMethod):
    title = "Focal loss"
    presets = {preset: {"method.alpha": 2.0} for preset in PRESETS}
    off_at_zero = ("method.alpha",)

    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        logits = self.model.classifier(features)
        return cross_entropy(logits, batch, weights=doubt(log_bias, batch) ** self.config.alpha), logits

"""A product of experts (Karimi Mahabadi et al. 2020): `CE(log p + alpha * sg(log b)) + beta * CE(log b)`."""

from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Batch
from rnli_jax.methods.ensemble import EnsembleMethod
from rnli_jax.methods.losses import cross_entropy


@register("poe")
class ProductOfExperts(EnsembleMethod):
    title = "Product of experts"
    presets = {"small": {"method.alpha": 0.5}}  # there, the published 1 costs too much in domain
    off_at_zero = ("method.alpha",)

    def main_loss(self, features: Array, log_bias: Array, batch: Batch) -> tuple[Array, Array]:
        logits = self.model.classifier(features)  # they differ from log p by a constant, which the softmax removes
        return cross_entropy(logits + self.config.alpha * log_bias, batch), logits

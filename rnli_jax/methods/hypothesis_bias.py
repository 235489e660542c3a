"""The bias model that sees only the model's own hypothesis vector."""

import flax.linen as nn
from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Batch
from rnli_jax.methods.bias import BiasModel


@register("hypothesis")
class HypothesisBias(BiasModel):
    title = "Hypothesis only"

    def setup(self) -> None:
        nn.share_scope(self, self.classifier)  # checkpoints have its layers directly under `bias_head`

    def features(self, batch: Batch, hypothesis_vector: Array) -> Array:
        return hypothesis_vector

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        return [self.classifier(hypothesis_vector)]

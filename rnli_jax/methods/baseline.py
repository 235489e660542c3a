"""Plain training: `CE(g(u, v))`."""

from rnli_jax.config.components import register
from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Loss, Method
from rnli_jax.methods.losses import accuracy, cross_entropy


@register("baseline")
class Baseline(Method):
    title = "Baseline"
    role = "baseline"

    def loss(self, batch: Batch) -> Loss:
        logits = self.logits(batch)
        return cross_entropy(logits, batch), {"accuracy": accuracy(logits, batch)}

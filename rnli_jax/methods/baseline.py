"""Plain training: `CE(g(u, v))`."""

from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Method, Metrics, Strength, accuracy, cross_entropy


class Baseline(Method):
    def loss(self, batch: Batch, strength: Strength) -> tuple[Array, Metrics]:
        logits = self.logits(batch)
        return cross_entropy(logits, batch), {"accuracy": accuracy(logits, batch.labels, batch.mask)}

    def logits(self, batch: Batch) -> Array:
        return self.model.compare(*self.model.encode_pair(batch.premise, batch.hypothesis))

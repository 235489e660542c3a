"""A classifier that never sees the premise, `CE(h(v))`: what it scores above the majority rate is bias."""

from jax import Array

from rnli_jax.config.components import register
from rnli_jax.data.batching import Batch, Tokens
from rnli_jax.methods.baseline import Baseline


@register("hypothesis_only")
class HypothesisOnly(Baseline):
    title = "Hypothesis only"
    role = "hypothesis_only"
    clipped_with_model = ("classifier",)
    reads_premise = False

    def setup(self) -> None:
        self.classifier = self.model.new_classifier()

    def bias_logits(self, hypothesis_vector: Array) -> list[Array]:
        return [self.classifier(hypothesis_vector)]

    def logits(self, batch: Batch) -> Array:
        return self.predict(None, batch.hypothesis)

    def encode_premise(self, premise: Tokens) -> None:
        return None

    def predict(self, premise: None, hypothesis: Tokens) -> Array:
        return self.classifier(self.model.hypothesis_vector(self.model.encode_hypothesis(hypothesis)))

"""Method 1 of Belinkov et al. 2019: `CE(g(u, v)) + beta * CE(adversary(R_alpha(v)))`.

An adversary learns to guess the label from the hypothesis vector. The encoder gets that gradient reversed,
and so learns to hide whatever the adversary finds.
"""

from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.methods.base import Mean, Method, Metrics, Strength, accuracy, cross_entropy
from rnli_jax.methods.reversal import reverse_gradient


class Method1(Method):
    metric_names = ("accuracy", "adversary_accuracy", "adversary_loss")

    def setup(self) -> None:
        self.adversary = self.model.new_classifier()

    def loss(self, batch: Batch, strength: Strength) -> tuple[Array, Metrics]:
        hypothesis = self.model.encode_hypothesis(batch.hypothesis)  # once, for both heads
        logits = self.model.compare(self.model.encode_premise(batch.premise), hypothesis)
        guesses = self.adversary(reverse_gradient(self.model.hypothesis_vector(hypothesis), strength.alpha))
        adversary_loss = cross_entropy(guesses, batch)
        return cross_entropy(logits, batch) + strength.beta * adversary_loss, {
            "accuracy": accuracy(logits, batch.labels, batch.real),
            "adversary_accuracy": accuracy(guesses, batch.labels, batch.real),
            "adversary_loss": Mean.over(adversary_loss, batch.real),
        }

"""What every method offers to the trainer and to the scorer."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from ml_collections import FrozenConfigDict

from rnli_jax.data.batching import Batch, Tokens
from rnli_jax.data.labels import NOT_ENTAILED
from rnli_jax.models.base import Encoding, PairModel


class Strength(NamedTuple):
    """A method's traced settings. What they mean is up to the method."""

    alpha: Array
    beta: Array
    entropy: Array | float = 0.0


class Mean(NamedTuple):
    """A mean kept as a sum and a count, so that batches of unequal size add up exactly."""

    total: Array
    weight: Array

    @classmethod
    def over(cls, values: Array, rows: Array) -> "Mean":
        return cls(jnp.where(rows, values, 0).sum(dtype=jnp.float32), rows.sum(dtype=jnp.float32))


Metrics = dict[str, Mean]


def batch_mean(values: Array, batch: Batch) -> Array:
    """The mean over the real rows of a batch."""
    mean = Mean.over(values, batch.mask)
    return mean.total / jnp.maximum(mean.weight, 1)


def is_right(classes: Array, labels: Array) -> Array:
    """Whether each class is an answer that its label allows. Entailment is class 0."""
    return jnp.where(labels == NOT_ENTAILED, classes != 0, classes == labels)


def cross_entropy(logits: Array, batch: Batch, weights: Array | float = 1.0) -> Array:
    """For three classes, the label `NOT_ENTAILED` trains the sum of the last two probabilities."""
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    if logits.shape[-1] > 2:
        either = jax.nn.logsumexp(logits, axis=-1) - jax.nn.logsumexp(logits[..., 1:], axis=-1)
        losses = jnp.where(batch.labels == NOT_ENTAILED, either, losses)
    return batch_mean(weights * losses, batch)


def accuracy(logits: Array, labels: Array, rows: Array) -> Mean:
    """In percent, over the chosen rows."""
    return Mean.over(100 * is_right(logits.argmax(axis=-1), labels), rows)


class Method(nn.Module):
    """A loss over any model. It is a module only so that it can own a head; `apply` is a pure function.

    Attributes:
        config: The untraced keys of the `method` section of the config.
    """

    model: PairModel
    config: FrozenConfigDict

    metric_names: ClassVar[tuple[str, ...]] = ("accuracy",)
    reads_premise: ClassVar[bool] = True
    needs_random_premises: ClassVar[bool] = False

    def loss(self, batch: Batch, strength: Strength) -> tuple[Array, Metrics]:
        raise NotImplementedError

    def guesses(self, vector: Array) -> list[Array]:
        """The logits of each of its heads that see only the hypothesis vector."""
        return []

    def encode_premise(self, premise: Tokens) -> Encoding:
        return self.model.encode_premise(premise)

    def predict(self, premise: Encoding, hypothesis: Tokens) -> Array:
        """Logits at test time. The premise comes encoded, since one premise serves several pairs."""
        return self.model.compare(premise, self.model.encode_hypothesis(hypothesis))

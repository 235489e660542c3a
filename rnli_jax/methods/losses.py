"""Means and losses over the real rows of a batch. Its other rows are padding."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rnli_jax.data.batching import Batch
from rnli_jax.data.labels import NOT_ENTAILED


class Mean(NamedTuple):
    """A mean kept as a sum and a count, so that batches of unequal size add up exactly."""

    total: Array
    weight: Array

    @classmethod
    def over(cls, values: Array, mask: Array) -> "Mean":
        return cls(jnp.where(mask, values, 0).sum(dtype=jnp.float32), mask.sum(dtype=jnp.float32))


Metrics = dict[str, Mean]


def batch_mean(values: Array, batch: Batch) -> Array:
    """The mean of `(batch,)` values over the rows that are not padding."""
    if jnp.shape(values) != batch.mask.shape:
        raise ValueError(f"batch_mean takes one value for each row, {batch.mask.shape}, not {jnp.shape(values)}.")
    mean = Mean.over(values, batch.mask)
    return mean.total / jnp.maximum(mean.weight, 1)


def is_right(classes: Array, labels: Array) -> Array:
    """Whether each class is an answer that its label allows. Entailment is class 0."""
    return jnp.where(labels == NOT_ENTAILED, classes != 0, classes == labels)


def cross_entropy(logits: Array, batch: Batch, weights: Array | float = 1.0) -> Array:
    """The `batch_mean` of `-weights * log softmax(logits)[label]`, for `(batch, classes)` logits.

    Where two-way and three-way NLI pairs are mixed, `not_entailment` trains the sum of the last two probabilities.
    """
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    if logits.shape[-1] > 2:
        either = jax.nn.logsumexp(logits, axis=-1) - jax.nn.logsumexp(logits[..., 1:], axis=-1)
        losses = jnp.where(batch.labels == NOT_ENTAILED, either, losses)
    return batch_mean(weights * losses, batch)


def accuracy(logits: Array, batch: Batch, where: Array | bool = True) -> Mean:
    """A metric, in percent, over the rows that are not padding. Leading axes of the logits are averaged over."""
    right = is_right(logits.argmax(axis=-1), batch.labels)
    return Mean.over(100 * right, jnp.broadcast_to(batch.mask & where, right.shape))

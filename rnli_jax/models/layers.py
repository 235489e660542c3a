"""Pooling and classifier layers."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"none": lambda x: x, "tanh": jnp.tanh, "relu": nn.relu}


def uniform_by_width(width: int) -> Callable[..., Array]:
    """Uniform within `1 / sqrt(width)` of zero, as PyTorch starts its layers."""

    def initialize(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -(width**-0.5), width**-0.5)

    return initialize


def _is_real(states: Array, lengths: Array) -> Array:
    return (jnp.arange(len(states))[:, None] < lengths)[..., None]


def max_pool(states: Array, lengths: Array) -> Array:
    """The maximum of time-major states over each row's length; zero for an empty row."""
    pooled = jnp.where(_is_real(states, lengths), states, -jnp.inf).max(axis=0)
    return jnp.where(lengths[:, None] > 0, pooled, 0)


def mean_pool(states: Array, lengths: Array) -> Array:
    """The mean of time-major states over each row's length; zero for an empty row."""
    return jnp.where(_is_real(states, lengths), states, 0).sum(axis=0) / jnp.maximum(lengths, 1)[:, None]


POOLINGS = {"max": max_pool, "mean": mean_pool}


class Classifier(nn.Module):
    """A multi-layer perceptron. Dropout, before each layer, is on when `apply` has a `dropout` key."""

    widths: tuple[int, ...]
    classes: int
    activation: str
    dropout: float

    @nn.compact
    def __call__(self, features: Array) -> Array:
        for depth, width in enumerate((*self.widths, self.classes)):
            if depth:
                features = ACTIVATIONS[self.activation](features)
            features = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(features)
            initial = uniform_by_width(features.shape[-1])
            features = nn.Dense(width, kernel_init=initial, bias_init=initial, name=f"layer_{depth}")(features)
        return features

"""Dense layers."""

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


class Linear(nn.Module):
    """A dense layer with PyTorch's initial range, and its `(out, in)` layout, which is the faster on a CPU."""

    width: int

    @nn.compact
    def __call__(self, rows: Array) -> Array:
        initial = uniform_by_width(rows.shape[-1])
        kernel = self.param("kernel", initial, (self.width, rows.shape[-1]))
        return jnp.einsum("oi,bi->ob", kernel, rows).T + self.param("bias", initial, (self.width,))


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
            features = Linear(width, name=f"layer_{depth}")(features)
        return features

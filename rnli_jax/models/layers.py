"""Dense layers."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.models.dropout import drop
from rnli_jax.models.products import contract, small_product, thin_product

_SMALL_KERNEL = 1024
_FEW_OUTPUTS = 8

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "none": lambda x: x,
    "tanh": jnp.tanh,
    "relu": nn.relu,
    "leaky_relu": nn.leaky_relu,
}


def uniform_by_width(width: int) -> Callable[..., Array]:
    """Uniform within `1 / sqrt(width)` of zero, as PyTorch starts its layers."""

    def initialize(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -(width**-0.5), width**-0.5)

    return initialize


def dropout_seeds(module: nn.Module, rate: float, rows: int) -> Array | None:
    """A seed for each row, for `drop`. None, for no dropout, unless `apply` has a `dropout` key."""
    return jax.random.bits(module.make_rng("dropout"), (rows,)) if rate and module.has_rng("dropout") else None


class Affine(NamedTuple):
    kernel: Array  # (out, in)
    bias: Array

    def __call__(self, rows: Array) -> Array:
        """In float32, from a product in the type of `rows`."""
        if self.kernel.size <= _SMALL_KERNEL or len(self.kernel) <= _FEW_OUTPUTS:
            return small_product(rows, self.kernel) + self.bias
        return contract("bi,oi->bo", rows, self.kernel) + self.bias

    def after(self, earlier: "Affine") -> "Affine":
        return Affine(thin_product(self.kernel, earlier.kernel), self.kernel @ earlier.bias + self.bias)


class AffineWeights(nn.Module):
    """A dense layer's weights, with PyTorch's layout and initial range."""

    starts_at_zero: bool = False

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> Affine:
        initial = nn.initializers.zeros if self.starts_at_zero else uniform_by_width(inputs)
        return Affine(self.param("kernel", initial, (outputs, inputs)), self.param("bias", initial, (outputs,)))


class Classifier(nn.Module):
    """A multi-layer perceptron. Dropout, before each layer, is on when `apply` has a `dropout` key."""

    widths: tuple[int, ...]
    classes: int
    activation: str
    dropout: float
    drops_before_output: bool = True
    starts_uniform: bool = False  # whether all classes are equally likely until it has been trained
    dtype: Any = jnp.float32  # of the hidden layers' products. The logits' is always float32.

    def __call__(self, features: Array) -> Array:
        return self.hidden_and_logits(features)[1]

    @nn.compact
    def hidden_and_logits(self, features: Array) -> tuple[Array, Array]:
        """What the last layer reads and what it gives. Layers with nothing between them count as one."""
        sizes = itertools.pairwise((features.shape[-1], *self.widths, self.classes))
        layers = [
            AffineWeights(self.starts_uniform and depth == len(self.widths), name=f"layer_{depth}")(*size)
            for depth, size in enumerate(sizes)
        ]
        dropping = self.dropout > 0 and self.has_rng("dropout")
        if self.activation == "none" and not dropping:
            # The same function and gradients, from products with three rows instead of a whole batch.
            layers = [functools.reduce(Affine.after, reversed(layers))]
        for depth, layer in enumerate(layers):
            if depth:
                features = ACTIVATIONS[self.activation](features)
            drops = self.drops_before_output or depth < len(self.widths)
            hidden = drop(
                features, dropout_seeds(self, self.dropout * drops, len(features)), self.dropout, batch_axis=0
            )
            features = layer(hidden.astype(self.dtype if depth < len(layers) - 1 else jnp.float32))
        return hidden, features

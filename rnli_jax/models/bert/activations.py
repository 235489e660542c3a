"""The activations that a checkpoint's config can name."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def _gelu(x: Array) -> Array:
    """`jax.nn.gelu` goes through `erfc`, which takes a CPU several times as long."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


_tanh_gelu = functools.partial(jax.nn.gelu, approximate=True)

# By the names that `hidden_act` has in a checkpoint's config.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_python": _gelu,
    "gelu_new": _tanh_gelu,
    "gelu_fast": _tanh_gelu,
    "gelu_accurate": _tanh_gelu,
    "gelu_pytorch_tanh": _tanh_gelu,
    "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "swish": jax.nn.silu,
    "tanh": jnp.tanh,
}

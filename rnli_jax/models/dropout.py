"""Dropout whose mask is a hash of each row's seed and the place within the row.

The hash (MurmurHash3's finalizer) fuses into the arithmetic around it, in both passes. `jax.random` would take twenty
rounds for each number, and its masks would have to be stored.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def drop(values: Array, seeds: Array | None, rate: float, batch_axis: int = 1, shared_axis: int | None = None) -> Array:
    """With no seeds, nothing is dropped. Along `shared_axis`, every place has the same mask."""
    if seeds is None:
        return values
    row_shape = [1 if axis in (batch_axis, shared_axis) else size for axis, size in enumerate(values.shape)]
    places = jax.lax.iota(jnp.uint32, math.prod(row_shape)).reshape(row_shape)
    other_axes = [axis for axis in range(values.ndim) if axis != batch_axis]
    bits = (places * np.uint32(0x9E3779B9)) ^ jnp.expand_dims(seeds, other_axes)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    scaled = (values.astype(jnp.float32) * (1 / (1 - rate))).astype(values.dtype)
    return jnp.where(bits >= np.uint32(rate * 2**32), scaled, 0)

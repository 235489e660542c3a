"""Pools time-major states, `(width, batch, hidden)`, over each row's own length. An empty row gives zeros.

The result is float32, whatever the type of the states.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.config.key import Key


def _max_and_place(states: Array, lengths: Array) -> tuple[Array, Array]:
    return jax.lax.platform_dependent(states, lengths, cpu=_max_by_loop, default=_max_by_reduction)


def _max_by_reduction(states: Array, lengths: Array) -> tuple[Array, Array]:
    real = jnp.arange(len(states))[:, None, None] < lengths[:, None]
    masked = jnp.where(real, states, -jnp.inf)
    return jnp.where(real[0], masked.max(axis=0), 0), jnp.where(real[0], masked.argmax(axis=0), -1)


def _max_by_loop(states: Array, lengths: Array) -> tuple[Array, Array]:
    # On a CPU this loop is several times as fast as XLA's reduction over a leading axis.
    def step(time: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        largest, place = carry
        state = jax.lax.dynamic_index_in_dim(states, time, keepdims=False, allow_negative_indices=False)
        # Negated, so that a NaN is passed on rather than passed over.
        better = (time < lengths[:, None]) & ((time == 0) | ~(state <= largest))
        return jnp.where(better, state, largest), jnp.where(better, time, place)

    return jax.lax.fori_loop(0, len(states), step, (jnp.zeros_like(states[0]), jnp.full(states.shape[1:], -1)))


def max_pool(states: Array, lengths: Array) -> Array:
    """The whole gradient goes to the first of equal maxima, as in PyTorch."""
    return _max_pool(states, lengths).astype(jnp.float32)


@jax.custom_vjp
def _max_pool(states: Array, lengths: Array) -> Array:
    return _max_and_place(states, lengths)[0]


def _max_pool_forward(states: Array, lengths: Array) -> tuple[Array, tuple[Array, Array]]:
    largest, place = _max_and_place(states, lengths)
    return largest, (jnp.arange(len(states)), place)


def _max_pool_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, None]:
    times, place = saved
    return jnp.where(times[:, None, None] == place, cotangent, 0), None


_max_pool.defvjp(_max_pool_forward, _max_pool_backward)


def mean_pool(states: Array, lengths: Array) -> Array:
    real = jnp.arange(len(states))[:, None] < lengths
    return jnp.where(real[..., None], states, 0).sum(axis=0, dtype=jnp.float32) / jnp.maximum(lengths, 1)[:, None]


POOLINGS: dict[str, Callable[[Array, Array], Array]] = {"max": max_pool, "mean": mean_pool}
POOLING = Key("max", choices=tuple(POOLINGS))

"""LSTM layers over word vectors."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.data.batching import Tokens
from rnli_jax.models.layers import uniform_by_width
from rnli_jax.models.products import project_rows
from rnli_jax.models.recurrence import lstm_states


def project_each_word(vectors: Array, positions: Array, count: Array, kernel: Array, bias: Array) -> Array:
    """Projects each distinct word once, which on SNLI is about a third of the arithmetic."""
    return (project_rows(vectors, kernel, count) + bias).at[positions].get(mode="promise_in_bounds")


def project_each_place(vectors: Array, positions: Array, count: Array, kernel: Array, bias: Array) -> Array:
    """The same values with no scatter in the gradient, which is slow on TPUs and unordered on GPUs."""
    del count
    return vectors[positions] @ kernel + bias


class LSTM(nn.Module):
    """One direction. It has PyTorch's two biases and initial ranges, so SGD and clipping act as there."""

    hidden: int
    backward: bool = False

    @nn.compact
    def __call__(self, vectors: Array, tokens: Tokens) -> Array:
        """States `(width, batch, hidden)` in reading order, from the vectors of `tokens.words`."""
        gates, initial = 4 * self.hidden, uniform_by_width(self.hidden)
        input_kernel = self.param("input_kernel", initial, (vectors.shape[-1], gates))
        recurrent_kernel = self.param("recurrent_kernel", initial, (self.hidden, gates))
        bias = self.param("input_bias", initial, (gates,)) + self.param("recurrent_bias", initial, (gates,))

        positions = tokens.positions.T
        if self.backward:
            # Each row is reversed within its own length, so padding comes last in both directions.
            mirrored = jnp.maximum(tokens.lengths - 1 - jnp.arange(len(positions))[:, None], 0)
            positions = jnp.take_along_axis(positions, mirrored, axis=0)
        operands = (vectors, positions, tokens.word_count, input_kernel, bias)
        inputs = jax.lax.platform_dependent(*operands, cpu=project_each_word, default=project_each_place)
        return lstm_states(recurrent_kernel, inputs, tokens.longest)

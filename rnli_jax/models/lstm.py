"""LSTM layers, over a batch's words or over the states of an earlier layer. All arrays are time-major.

A layer first describes a `Scan`: its recurrent weight, and its inputs' share of the gates. `run_scans` then runs
several, such as both directions over both sentences, in one loop where that is faster.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rnli_jax.data.batching import Tokens
from rnli_jax.models.layers import uniform_by_width
from rnli_jax.models.products import contract, plus_bias, project_rows
from rnli_jax.models.recurrence import lstm_states

# A loop reads its weights at every step, so they should stay in the cache. Half of an A100's L2 serves each core.
_CACHED_BYTES = 20 << 20


class Memory(NamedTuple):
    """What an LSTM carries from one step to the next, for each row."""

    state: Array
    cell: Array


class Scan(NamedTuple):
    """The arguments of `lstm_states`."""

    kernel: Array
    inputs: Array
    steps: Array | None
    first_cell: Array | None = None

    def starting_from(self, start: Memory | None) -> "Scan":
        """From a given memory, or from zeros. Either way, its cells are returned."""
        if start is None:
            return self._replace(first_cell=jnp.zeros((self.inputs.shape[1], len(self.kernel))))
        first = self.inputs[0] + contract("bi,io->bo", start.state, self.kernel)
        return self._replace(inputs=self.inputs.at[0].set(first.astype(self.inputs.dtype)), first_cell=start.cell)


def run_scans(scans: Sequence[Scan]) -> list[tuple[Array, Any]]:
    """The states and cells of each of some scans of one hidden size.

    On an accelerator a small LSTM's time goes to starting kernels, so as many share a loop as the cache has room for.
    """
    first = scans[0]
    count = len(scans) if first.steps is None else 1
    while count > 1 and count * first.kernel.size * first.inputs.dtype.itemsize > _CACHED_BYTES:
        count //= 2
    return [each for start in range(0, len(scans), count) for each in _in_one_loop(scans[start : start + count])]


def _in_one_loop(scans: Sequence[Scan]) -> list[tuple[Array, Any]]:
    if len(scans) == 1:
        return [lstm_states(*scans[0])]
    widths = [len(scan.inputs) for scan in scans]
    padded = (
        scan._replace(inputs=jnp.pad(scan.inputs, ((0, max(widths) - width), (0, 0), (0, 0))))
        for scan, width in zip(scans, widths, strict=True)
    )
    states, cells = jax.vmap(lstm_states)(*jax.tree.map(lambda *each: jnp.stack(each), *padded))
    return [
        (states[index, :width], None if cells is None else cells[index, :width]) for index, width in enumerate(widths)
    ]


@jax.custom_vjp
def mirror(sequence: Array, lengths: Array) -> Array:
    """Reverses each row of a `(width, batch, ...)` array within its own length, so that padding stays last."""
    times = jnp.arange(len(sequence))[:, None]
    sources = jnp.where(times < lengths, lengths - 1 - times, times)
    sources = jnp.expand_dims(sources, range(2, sequence.ndim))
    return jnp.take_along_axis(sequence, sources, axis=0, mode="promise_in_bounds")


# It is its own transpose, so its gradient needs no scatter.
mirror.defvjp(
    lambda sequence, lengths: (mirror(sequence, lengths), lengths),
    lambda lengths, cotangent: (mirror(cotangent, lengths), None),
)


def at_last_word(sequence: Array, lengths: Array) -> Array:
    """Each row of a `(width, batch, features)` array at the end of its own length."""
    last = jnp.maximum(lengths - 1, 0)[None, :, None]
    # The gradient of a gather is a scatter, which a TPU does one row at a time.
    return jax.lax.platform_dependent(
        cpu=lambda: jnp.take_along_axis(sequence, last, axis=0, mode="promise_in_bounds")[0],
        default=lambda: jnp.where(jnp.arange(len(sequence))[:, None, None] == last, sequence, 0).sum(axis=0),
    )


class LSTM(nn.Module):
    """One direction. It has PyTorch's two biases and initial ranges, so SGD and clipping act as there.

    Its scans, and so their states, are in reading order: a backward one starts from each row's last word.
    """

    hidden: int
    backward: bool = False

    @nn.compact
    def _weights(self, inputs: int) -> tuple[Array, Array, Array]:
        gates, initial = 4 * self.hidden, uniform_by_width(self.hidden)
        input_kernel = self.param("input_kernel", initial, (inputs, gates))
        recurrent_kernel = self.param("recurrent_kernel", initial, (self.hidden, gates))
        bias = self.param("input_bias", initial, (gates,)) + self.param("recurrent_bias", initial, (gates,))
        return input_kernel, bias, recurrent_kernel

    def in_order(self, sequence: Array, lengths: Array) -> Array:
        """From the sentence's order to the reading order, or back."""
        return mirror(sequence, lengths) if self.backward else sequence

    def over_words(self, vectors: Array, tokens: Tokens, dtype: jnp.dtype) -> Scan:
        """From the float32 vectors of `tokens.words`."""
        input_kernel, bias, recurrent_kernel = self._weights(vectors.shape[-1])
        positions = self.in_order(tokens.positions.T, tokens.lengths)
        if tokens.word_count is None:  # on an accelerator, a wide scatter in the gradient costs more than it saves
            inputs = plus_bias(project_rows(vectors[positions].astype(dtype), input_kernel, None), bias)
        else:  # each distinct word once, which on SNLI is about a third of the arithmetic
            projected = project_rows(vectors.astype(dtype), input_kernel, tokens.word_count) + bias
            inputs = projected.at[positions].get(mode="promise_in_bounds").astype(dtype)
        return Scan(recurrent_kernel, inputs, tokens.longest)

    def over_states(self, sequence: Array, lengths: Array, longest: Array | None) -> Scan:
        """From `(width, batch, features)`."""
        input_kernel, bias, recurrent_kernel = self._weights(sequence.shape[-1])
        inputs = plus_bias(project_rows(self.in_order(sequence, lengths), input_kernel, longest), bias)
        return Scan(recurrent_kernel, inputs, longest)


class BiLSTM(nn.Module):
    """Two LSTMs, which read in opposite directions."""

    hidden: int

    def setup(self) -> None:
        self.forward, self.backward = LSTM(self.hidden), LSTM(self.hidden, backward=True)

    def over_words(self, vectors: Array, tokens: Tokens, dtype: jnp.dtype) -> list[Scan]:
        return [layer.over_words(vectors, tokens, dtype) for layer in (self.forward, self.backward)]

    def __call__(self, sides: Sequence[tuple[Array, Array, Array | None]]) -> list[Array]:
        """For each `(sequence, lengths, longest)`, each place's forward state and then its backward one."""
        states = run_scans([layer.over_states(*side) for side in sides for layer in (self.forward, self.backward)])
        return [
            jnp.concatenate([ahead, mirror(back, lengths)], axis=-1)
            for (_, lengths, _), (ahead, _), (back, _) in zip(sides, states[::2], states[1::2], strict=True)
        ]

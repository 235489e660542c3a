"""ELMo's bidirectional language model (Peters et al. 2018), as pure functions of its frozen weights.

Every matrix is applied as the published files store it: a row vector times the matrix. Sequences are time-major.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rnli_jax.data.batching import Array
from rnli_jax.models.layers import ACTIVATIONS
from rnli_jax.models.lstm import Memory, mirror
from rnli_jax.models.products import project_rows, summed

# TensorFlow's cell adds this at each step, so the stored biases lack it.
_FORGET_BIAS = 1.0


@dataclasses.dataclass(frozen=True)
class ElmoArchitecture:
    """The options that the weights' shapes do not give. A clip of None means no clipping."""

    activation: str
    cell_clip: float | None
    projection_clip: float | None
    skips: bool


class Linear(NamedTuple):
    kernel: Array  # (in, out), or (width, in, out) in a convolution
    bias: Array

    def __call__(self, rows: jax.Array) -> jax.Array:
        return rows @ self.kernel + self.bias


class Highway(NamedTuple):
    gate: Linear  # the files call it "carry", but it weights the transform
    transform: Linear


class CharacterCNN(NamedTuple):
    characters: Array
    convolutions: Sequence[Linear]
    highways: Sequence[Highway]
    projection: Linear


class ProjectedLSTM(NamedTuple):
    """The gates' order is input, candidate, forget, output."""

    input_kernel: Array
    recurrent_kernel: Array
    bias: Array
    projection: Array


class Stacks(NamedTuple):
    """The forward and backward LSTM stacks, which run independently."""

    boundaries: Array  # the vectors of <S> and </S>
    forward: Sequence[ProjectedLSTM]
    backward: Sequence[ProjectedLSTM]


class State(NamedTuple):
    """The hidden and cell states of each layer."""

    forward: Sequence[Memory]
    backward: Sequence[Memory]


def embed_words(architecture: ElmoArchitecture, cnn: CharacterCNN, characters: Array) -> jax.Array:
    """Each word's context-free vector, from `(words, characters)` ids. Padding ids are not masked."""
    embedded = jnp.asarray(cnn.characters)[characters]

    def max_pooled(layer: Linear) -> jax.Array:
        responses = lax.conv_general_dilated(embedded, layer.kernel, (1,), "VALID", None, None, ("NWC", "WIO", "NWC"))
        return responses.max(axis=1) + layer.bias

    features = ACTIVATIONS[architecture.activation](jnp.concatenate(list(map(max_pooled, cnn.convolutions)), axis=-1))
    for highway in cnn.highways:
        gate = jax.nn.sigmoid(highway.gate(features))
        features = gate * jax.nn.relu(highway.transform(features)) + (1 - gate) * features
    return cnn.projection(features)


def zero_state(stacks: Stacks, rows: int) -> State:
    shapes = [layer.projection.shape for layer in stacks.forward]
    memories = [Memory(jnp.zeros((rows, width)), jnp.zeros((rows, cells))) for cells, width in shapes]
    return State(memories, memories)


def read_sentences(
    architecture: ElmoArchitecture, stacks: Stacks, vectors: Array, lengths: Array, longest: Array | None, state: State
) -> tuple[jax.Array, State]:
    """Runs both stacks over sentences, each between `<S>` and `</S>`.

    Args:
        vectors: From `embed_words`, `(width, batch, features)`. Products and outputs have their type.
        longest: No less than any length, or None for the width. It must be the same for all members under `vmap`.

    Returns:
        Each layer's outputs at the words, `(1 + layers, width, batch, 2 * features)`, of which the first is the
        vectors repeated. Outputs past a row's length are arbitrary. Also the state at the end of each row.
    """
    times = jnp.arange(len(vectors) + 2)[:, None, None]
    begin, end = stacks.boundaries.astype(vectors.dtype)
    framed = jnp.pad(vectors, ((1, 1), (0, 0), (0, 0)))
    framed = jnp.where(times == 0, begin, jnp.where(times == lengths[:, None] + 1, end, framed))
    lengths, steps = lengths + 2, None if longest is None else longest + 2

    forward, forward_end = _run_stack(architecture, stacks.forward, framed, lengths, steps, state.forward)
    mirrored = mirror(framed, lengths)
    backward, backward_end = _run_stack(architecture, stacks.backward, mirrored, lengths, steps, state.backward)
    halves = [
        (framed, framed),
        *((ahead, mirror(back, lengths)) for ahead, back in zip(forward, backward, strict=True)),
    ]
    return jnp.stack([jnp.concatenate(pair, axis=-1)[1:-1] for pair in halves]), State(forward_end, backward_end)


def _run_stack(
    architecture: ElmoArchitecture,
    layers: Sequence[ProjectedLSTM],
    sequence: jax.Array,
    lengths: jax.Array,
    steps: jax.Array | None,
    starts: Sequence[Memory],
) -> tuple[list[jax.Array], list[Memory]]:
    outputs, ends = [], []
    for depth, (layer, start) in enumerate(zip(layers, starts, strict=True)):
        states, end = _run_layer(architecture, layer, sequence, lengths, steps, start)
        sequence = states + sequence if depth and architecture.skips else states
        outputs.append(sequence)
        ends.append(end)
    return outputs, ends


def _run_layer(
    architecture: ElmoArchitecture,
    layer: ProjectedLSTM,
    sequence: jax.Array,
    lengths: jax.Array,
    steps: jax.Array | None,
    start: Memory,
) -> tuple[jax.Array, Memory]:
    """One LSTM layer. Unlike `models.lstm`, it clips and projects its state, and needs no backward pass."""
    inputs, dtype = project_rows(sequence, layer.input_kernel, steps), sequence.dtype
    recurrent_kernel, projection = layer.recurrent_kernel.astype(dtype), layer.projection.astype(dtype)

    def step(time: jax.Array, carry: tuple[jax.Array, Memory]) -> tuple[jax.Array, Memory]:
        states, memory = carry
        gates = inputs[time] + summed("bi,io->bo", memory.state.astype(dtype), recurrent_kernel) + layer.bias
        input_gate, candidate, forget_gate, output_gate = jnp.split(gates, 4, axis=-1)
        kept = jax.nn.sigmoid(forget_gate + _FORGET_BIAS) * memory.cell
        cell = _clip(kept + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate), architecture.cell_clip)
        state = (jax.nn.sigmoid(output_gate) * jnp.tanh(cell)).astype(dtype)
        state = _clip(summed("bi,io->bo", state, projection), architecture.projection_clip)
        mask = (time < lengths)[:, None]
        memory = Memory(jnp.where(mask, state, memory.state), jnp.where(mask, cell, memory.cell))
        return lax.dynamic_update_index_in_dim(states, state.astype(dtype), time, 0), memory

    return lax.fori_loop(0, len(sequence) if steps is None else steps, step, (jnp.zeros_like(sequence), start))


def _clip(values: jax.Array, limit: float | None) -> jax.Array:
    return values if limit is None else jnp.clip(values, -limit, limit)

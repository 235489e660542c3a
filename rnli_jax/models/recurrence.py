"""The LSTM's loop over time, with a hand-written backward pass.

Compared with differentiating a `scan`, this skips the product with the zero initial state, and forms the weight's
gradient in one large product after the loop, not a small one at each step. One cell is driven by two kinds of loop:

- For an accelerator, over the whole width. It stores little, since on a GPU each stored array costs a kernel a step.
- For a CPU, up to the batch's longest sentence, a traced value. One buffer holds in turn the inputs, the gates and the
  gates' gradients.

Arrays are time-major. The gates' order is input, forget, candidate, output. The weight, the stored gates and the hidden
states have the type of the inputs. The cells, and all arithmetic between the products, are float32.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rnli_jax.models.products import summed, summed_outer, weight_first

_Carry = tuple[Array, ...]


def lstm_states(kernel: Array, inputs: Array, steps: Array | None, first_cell: Array | None) -> tuple[Array, Any]:
    """Runs an LSTM. A first hidden state other than zero belongs in `inputs[0]`, as its product with the kernel.

    Args:
        kernel: The recurrent weight, `(hidden, 4 * hidden)`, in float32.
        inputs: The inputs' share of the gates, bias included, `(width, batch, 4 * hidden)`.
        steps: How many steps to run, or None for the whole width. It must be the same for all members under `vmap`,
            or XLA will run every branch and copy every buffer at each step.
        first_cell: None to start from zeros, and to have None in place of the cells.

    Returns:
        The hidden states and the cells, each `(width, batch, hidden)`; zero from `steps` on. There is no mask: a
        row's states past its own length come from its padding, and the caller must not use them.
    """
    return _whole(kernel, inputs, first_cell) if steps is None else _up_to(kernel, inputs, steps, first_cell)


def _activate(sums: Array) -> Array:
    """Sigmoids and the candidate's tanh in one pass, since `sigmoid(x) = tanh(x / 2) / 2 + 1 / 2`."""
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), sums.shape[-1] // 4)
    return jnp.tanh(sums * scale) * scale + (1 - scale)


def _cell(gates: Array, previous: Array) -> tuple[Array, Array]:
    """The hidden state and the cell."""
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    cell = forget_gate * previous + input_gate * candidate
    return output_gate * jnp.tanh(cell), cell


def _cell_gradients(gates: Array, squashed: Array, previous: Array, d_state: Array, d_cell: Array) -> _Carry:
    """For the gates' sums and for the previous cell. `squashed` is the tanh of this step's cell."""
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    d_cell += d_state * output_gate * (1 - squashed**2)
    d_sums = [
        d_cell * candidate * input_gate * (1 - input_gate),
        d_cell * previous * forget_gate * (1 - forget_gate),
        d_cell * input_gate * (1 - candidate**2),
        d_state * squashed * output_gate * (1 - output_gate),
    ]
    return jnp.concatenate(d_sums, axis=-1), d_cell * forget_gate


def _read(buffer: Array, time: Array | int) -> Array:
    """A time outside the buffer reads its nearer end."""
    row = lax.dynamic_index_in_dim(buffer, jnp.int32(time), keepdims=False, allow_negative_indices=False)
    return row.astype(jnp.float32)


def _write(buffer: Array, time: Array | int, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(buffer, value.astype(buffer.dtype), time, 0, allow_negative_indices=False)


def _previous_cell(cells: Array, time: Array | int, first_cell: Array | None) -> Array:
    return jnp.where(time > 0, _read(cells, time - 1), 0 if first_cell is None else first_cell)


def _whole_forward(kernel: Array, inputs: Array, first_cell: Array | None) -> tuple[Any, tuple[Any, ...]]:
    kernel, hidden = kernel.astype(inputs.dtype), len(kernel)

    def advance(time: Array | int, own: Array, previous: Array, sums: Array, cells: Array) -> _Carry:
        state, cell = _cell(_activate(own), previous)
        return state.astype(inputs.dtype), cell, _write(sums, time, own), _write(cells, time, cell)

    def step(time: Array, carry: _Carry) -> _Carry:
        return advance(time, _read(inputs, time) + summed("bi,io->bo", carry[0], kernel), *carry[1:])

    zeros = jnp.zeros((*inputs.shape[:2], hidden))
    first = advance(0, _read(inputs, 0), zeros[0] if first_cell is None else first_cell, jnp.zeros_like(inputs), zeros)
    *_, sums, cells = lax.fori_loop(1, len(inputs), step, first)
    states = (jax.nn.sigmoid(sums[..., -hidden:].astype(jnp.float32)) * jnp.tanh(cells)).astype(inputs.dtype)
    return (states, None if first_cell is None else cells), (kernel, sums, states, cells, first_cell)


def _whole_backward(saved: tuple[Any, ...], cotangents: tuple[Array, Array | None]) -> tuple[Any, ...]:
    (kernel, sums, states, cells, first_cell), (d_states, d_cells) = saved, cotangents
    last = len(sums) - 1

    def retreat(time: Array | int, d_state: Array, d_cell: Array, d_sums: Array) -> _Carry:
        at_time = _activate(_read(sums, time)), jnp.tanh(_read(cells, time)), _previous_cell(cells, time, first_cell)
        d_own, d_cell = _cell_gradients(*at_time, d_state, d_cell if d_cells is None else d_cell + _read(d_cells, time))
        return d_own.astype(sums.dtype), d_cell, _write(d_sums, time, d_own)

    def step(done: Array, carry: _Carry) -> _Carry:
        return retreat(last - done, _read(d_states, last - done) + weight_first(carry[0], kernel), *carry[1:])

    start = retreat(last, _read(d_states, last), jnp.zeros_like(cells[0]), jnp.zeros_like(sums))
    _, d_first_cell, d_sums = lax.fori_loop(1, len(sums), step, start)
    # The states are shifted, since a slice of the gradients would copy four times as much.
    d_kernel = summed_outer(jnp.pad(states[:-1], ((1, 0), (0, 0), (0, 0))), d_sums, None)
    return d_kernel, d_sums, None if first_cell is None else d_first_cell


_whole = jax.custom_vjp(lambda *operands: _whole_forward(*operands)[0])
_whole.defvjp(_whole_forward, _whole_backward)


def _plus_if(needed: Array, base: Array, product: Callable[[], Array]) -> Array:
    return base + lax.cond(needed, product, lambda: jnp.zeros_like(base))


# Both loops below end each step by reading the next step's values from the buffer that they have just written. A
# read before the write would make XLA copy the whole buffer at every step.


def _up_to_forward(kernel: Array, inputs: Array, steps: Array, first_cell: Array | None) -> tuple[Any, tuple[Any, ...]]:
    kernel = kernel.astype(inputs.dtype)

    def step(time: Array, carry: _Carry) -> _Carry:
        sums, cell, buffer, states, cells = carry
        gates = _activate(sums)
        state, cell = _cell(gates, cell)
        state, buffer = state.astype(inputs.dtype), _write(buffer, time, gates)
        sums = _plus_if(time + 1 < steps, _read(buffer, time + 1), lambda: summed("bi,io->bo", state, kernel))
        return sums, cell, buffer, _write(states, time, state), _write(cells, time, cell)

    zeros = jnp.zeros((*inputs.shape[:2], len(kernel)))
    start = _read(inputs, 0), zeros[0] if first_cell is None else first_cell, inputs, zeros.astype(inputs.dtype), zeros
    *_, buffer, states, cells = lax.fori_loop(0, steps, step, start)
    return (states, None if first_cell is None else cells), (kernel, buffer, states, cells, steps, first_cell)


def _up_to_backward(saved: tuple[Any, ...], cotangents: tuple[Array, Array | None]) -> tuple[Any, ...]:
    (kernel, buffer, states, cells, steps, first_cell), (d_states, d_cells) = saved, cotangents

    def saved_at(buffer: Array, time: Array) -> _Carry:
        return _read(buffer, time), jnp.tanh(_read(cells, time)), _previous_cell(cells, time, first_cell)

    def step(done: Array, carry: _Carry) -> _Carry:
        time, (d_state, d_cell, buffer, gates, squashed, previous) = steps - 1 - done, carry
        if d_cells is not None:
            d_cell += _read(d_cells, time)
        d_sums, d_cell = _cell_gradients(gates, squashed, previous, d_state, d_cell)
        d_sums = d_sums.astype(buffer.dtype)
        buffer = _write(buffer, time, d_sums)
        d_state = _plus_if(time > 0, _read(d_states, time - 1), lambda: weight_first(d_sums, kernel))
        return d_state, d_cell, buffer, *saved_at(buffer, time - 1)

    last = (_read(d_states, steps - 1), jnp.zeros_like(cells[0]), buffer, *saved_at(buffer, steps - 1))
    _, d_first_cell, d_inputs, *_ = lax.fori_loop(0, steps, step, last)
    # Steps that never ran still hold their inputs.
    blank = jnp.zeros_like(buffer[0])
    d_inputs = lax.fori_loop(steps, len(buffer), lambda time, rest: _write(rest, time, blank), d_inputs)
    return summed_outer(states, d_inputs, steps, lag=1), d_inputs, None, None if first_cell is None else d_first_cell


_up_to = jax.custom_vjp(lambda *operands: _up_to_forward(*operands)[0])
_up_to.defvjp(_up_to_forward, _up_to_backward)

"""The LSTM's loop over time, with a hand-written backward pass.

Compared with differentiating a `scan`, this
- stops at the batch's longest sentence, a traced value, rather than at the padded width;
- forms the weight's gradient in one large product after the loop, not a small one at each step;
- skips the product with the zero initial state;
- keeps one buffer, which holds in turn the inputs, the gates and the gates' gradients.

Arrays are time-major. The gates' order is input, forget, candidate, output.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from rnli_jax.models.products import summed_outer


def _apply_after_first_step(kernel: Array, rows: Array, time: Array) -> Array:
    """`rows @ kernel.T`, or zeros at time 0."""

    def product() -> Array:
        # XLA's CPU kernels repack their right operand at every call, so the weight goes on the left.
        # The barrier stops XLA from folding the transpose, which would swap them back.
        return lax.optimization_barrier(jnp.einsum("oi,bi->ob", kernel, rows)).T

    return lax.cond(time > 0, product, lambda: jnp.zeros((len(rows), len(kernel)), rows.dtype))


def _activate(gates: Array) -> tuple[Array, Array, Array, Array]:
    admit, keep, candidate, emit = jnp.split(gates, 4, axis=-1)
    return jax.nn.sigmoid(admit), jax.nn.sigmoid(keep), jnp.tanh(candidate), jax.nn.sigmoid(emit)


def _read(buffer: Array, time: Array) -> Array:
    return lax.dynamic_index_in_dim(buffer, time, keepdims=False, allow_negative_indices=False)


def _write(buffer: Array, time: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(buffer, value, time, 0, allow_negative_indices=False)


def _forward(kernel: Array, inputs: Array, steps: Array) -> tuple[Array, tuple[Array, ...]]:
    def step(time: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        state, cell, all_gates, states, cells = carry
        gates = _read(all_gates, time) + _apply_after_first_step(kernel, state, time)
        all_gates = _write(all_gates, time, gates)
        admit, keep, candidate, emit = _activate(_read(all_gates, time))
        cell = keep * cell + admit * candidate
        state = emit * jnp.tanh(cell)
        return state, cell, all_gates, _write(states, time, state), _write(cells, time, cell)

    zeros = jnp.zeros((*inputs.shape[:2], kernel.shape[1]), inputs.dtype)
    _, _, gates, states, cells = lax.fori_loop(0, steps, step, (zeros[0], zeros[0], inputs, zeros, zeros))
    return states, (kernel, gates, states, cells, steps)


def _backward(saved: tuple[Array, ...], d_states: Array) -> tuple[Array, Array, None]:
    kernel, gates, states, cells, steps = saved
    # Transposed once here; without the barrier XLA would do it at every step.
    transposed = lax.optimization_barrier(kernel.T)

    def step(done: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        d_state, d_cell, buffer = carry
        time = steps - 1 - done
        admit, keep, candidate, emit = _activate(_read(buffer, time))
        squashed = jnp.tanh(_read(cells, time))
        previous = jnp.where(time > 0, _read(cells, jnp.maximum(time - 1, 0)), 0)
        d_state += _read(d_states, time)
        d_cell += d_state * emit * (1 - squashed**2)
        d_gates = jnp.concatenate(
            [
                d_cell * candidate * admit * (1 - admit),
                d_cell * previous * keep * (1 - keep),
                d_cell * admit * (1 - candidate**2),
                d_state * squashed * emit * (1 - emit),
            ],
            axis=-1,
        )
        d_state = _apply_after_first_step(transposed, d_gates, time)
        return d_state, d_cell * keep, _write(buffer, time, d_gates)

    zeros = jnp.zeros_like(states[0])
    _, _, d_inputs = lax.fori_loop(0, steps, step, (zeros, zeros, gates))
    # Steps that never ran still hold their inputs.
    d_inputs = lax.fori_loop(
        steps, len(gates), lambda time, buffer: _write(buffer, time, jnp.zeros_like(buffer[0])), d_inputs
    )
    return summed_outer(d_inputs, states, steps, lag=1), d_inputs, None


@jax.custom_vjp
def lstm_states(kernel: Array, inputs: Array, steps: Array) -> Array:
    """Runs an LSTM from a zero state.

    Args:
        kernel: The recurrent weight, `(4 * hidden, hidden)`.
        inputs: The inputs' share of the gates, bias included, `(width, batch, 4 * hidden)`.
        steps: How many steps to run. It must be the same for all members under `vmap`, or XLA will run
            every branch and copy every buffer at each step.

    Returns:
        The hidden states, `(width, batch, hidden)`; zero from `steps` on. There is no mask: a row's states
        past its own length come from its padding, and the caller must not use them.
    """
    return _forward(kernel, inputs, steps)[0]


lstm_states.defvjp(_forward, _backward)

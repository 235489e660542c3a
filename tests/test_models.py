import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnli_jax.data import batching
from rnli_jax.models.layers import Classifier
from rnli_jax.models.lstm import LSTM
from rnli_jax.models.pooling import max_pool, mean_pool
from rnli_jax.models.products import contract
from rnli_jax.models.recurrence import lstm_states
from tests.support import assert_trees_close, ragged

seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def _normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def _plain_lstm(kernel, inputs):
    def step(carry, gates):
        admit, keep, candidate, emit = jnp.split(gates + carry[0] @ kernel, 4, axis=-1)
        cell = jax.nn.sigmoid(keep) * carry[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
        state = jax.nn.sigmoid(emit) * jnp.tanh(cell)
        return (state, cell), state

    return jax.lax.scan(step, (jnp.zeros((inputs.shape[1], len(kernel))),) * 2, inputs)[1]


@jax.jit
def _both_lstms(kernel, inputs, steps, cotangent):
    def plain(kernel, inputs):
        return _plain_lstm(kernel, inputs) * (1 if steps is None else (jnp.arange(len(inputs)) < steps)[:, None, None])

    pairs = jax.vjp(lambda *both: lstm_states(*both, steps, None)[0], kernel, inputs), jax.vjp(plain, kernel, inputs)
    return [(states, backward(cotangent)) for states, backward in pairs]


@pytest.mark.optimized
@pytest.mark.parametrize("width", [1, 13])
def test_hand_written_backward_pass_matches_autodiff_at_every_step_count(width):
    for steps in range(1, width + 1):
        kernel, inputs, cotangent = _normal(steps, (4, 16), (width, 3, 16), (width, 3, 4))
        assert_trees_close(*_both_lstms(kernel / 2, inputs, steps, cotangent), 2e-5)
    assert_trees_close(*_both_lstms(kernel / 2, inputs, None, cotangent), 2e-5)


@jax.jit
def _both_projections(weights, vectors, tokens, cotangent):
    def run(tokens):
        def inputs(weights, vectors):
            return LSTM(2).apply(weights, vectors, tokens, jnp.float32, method="over_words").inputs

        value, backward = jax.vjp(inputs, weights, vectors)
        return value, backward(cotangent)

    return run(tokens), run(tokens.static())


def test_cpu_and_accelerator_projections_agree_at_every_word_count():
    names = {"input_kernel": (5, 8), "recurrent_kernel": (2, 8), "input_bias": (8,), "recurrent_bias": (8,)}
    for count in range(1, 41):
        vectors, cotangent, *weights = _normal(count, (40, 5), (6, 3, 8), *names.values())
        positions = np.random.default_rng(count).integers(count, size=(3, 6))
        positions[0, 0] = count - 1
        tokens = batching.Tokens(np.arange(40), count, positions, np.full(3, 6), 6)
        weights = {"params": dict(zip(names, weights, strict=True))}
        assert_trees_close(*_both_projections(weights, vectors, tokens, cotangent))


@pytest.mark.parametrize("backward", [False, True])
def test_padded_rows_give_the_states_of_unpadded_runs(backward):
    sentences = [[3], [1, 4, 2], [5, 6, 7, 1, 1, 2]]
    tokens = batching.pad(batching.compact(ragged(sentences), np.arange(3)), 4, batching.Shape(6, 8))
    (table,) = _normal(0, (8, 5))
    arguments = jax.random.key(0), table[tokens.words], tokens, jnp.float32
    scan, variables = LSTM(4, backward).init_with_output(*arguments, method="over_words")
    states, weights = jax.jit(lstm_states)(*scan)[0], variables["params"]
    for row, words in enumerate(sentences):
        inputs = table[words[::-1] if backward else words] @ weights["input_kernel"]
        inputs += weights["input_bias"] + weights["recurrent_bias"]
        assert_trees_close(states[: len(words), row], _plain_lstm(weights["recurrent_kernel"], inputs[:, None])[:, 0])


@jax.jit
def _pool_both_ways(states, lengths):
    pairs = (jax.vjp(lambda states, pool=pool: pool(states, lengths), states) for pool in (max_pool, mean_pool))
    return [(pooled, backward(jnp.ones_like(pooled))[0]) for pooled, backward in pairs]


@seeded
@given(st.lists(st.integers(0, 5), min_size=3, max_size=3), st.integers(0, 1000))
def test_pooling_sees_only_real_tokens(lengths, seed):
    (states,) = _normal(seed, (5, 3, 4))
    states -= 10  # below zero, so padding that counted as zero would win
    for row, length in enumerate(lengths):
        states[length:, row] = np.nan
    (largest, d_largest), (mean, d_mean) = _pool_both_ways(states, np.array(lengths))
    for row, length in enumerate(lengths):
        real = states[:length, row] if length else np.zeros((1, 4))
        assert_trees_close((largest[row], mean[row]), (real.max(axis=0), real.mean(axis=0)))
        np.testing.assert_array_equal(d_largest[:, row], states[:, row] == real.max(axis=0))
        assert_trees_close(d_mean[:, row], ~np.isnan(states[:, row]) / max(length, 1))


def test_classifier_activates_between_layers_and_drops_out_only_with_a_key():
    (rows,) = _normal(0, (5, 4))
    classifier = Classifier((6,), 3, "tanh", 0.5)
    variables = classifier.init(jax.random.key(0), rows)
    first, second = variables["params"].values()
    expected = np.tanh(rows @ first["kernel"].T + first["bias"]) @ second["kernel"].T + second["bias"]
    assert_trees_close(classifier.apply(variables, rows), expected)
    assert np.abs(classifier.apply(variables, rows, rngs={"dropout": jax.random.key(1)}) - expected).max() > 0.01


@pytest.mark.optimized
@pytest.mark.parametrize("subscripts", ["bi,oi->bo", "qbhd,kbhd->bhqk", "bhqk,kbhd->qbhd", "bij,bjd->bid"])
@pytest.mark.parametrize("members", [(0, 0), (0, None), (None, 0)])
def test_a_bfloat16_product_and_its_gradients_run_on_a_cpu_and_sum_in_float32(subscripts, members):
    sizes = dict(zip("bioqkhdj", (4, 40, 33, 11, 12, 2, 16, 9), strict=True))
    shapes = [[sizes[index] for index in indices] for indices in subscripts.split("->")[0].split(",")]
    shapes = [shape if axis is None else [3, *shape] for shape, axis in zip(shapes, members, strict=True)]
    # Small whole numbers are exact in bfloat16, but sums of their products are exact only in float32.
    left, right = (np.round(30 * array) for array in _normal(0, *shapes))

    def run(product, left, right):
        value, backward = jax.vjp(functools.partial(product, subscripts), left, right)
        return value, backward(jnp.sign(value))[1]

    mixed = jax.jit(jax.vmap(functools.partial(run, contract), members))(left.astype(jnp.bfloat16), right)
    assert_trees_close(mixed, jax.jit(jax.vmap(functools.partial(run, jnp.einsum), members))(left, right), 0)

"""The branches that only an accelerator takes, run on the CPU beside its own."""

import jax
import numpy as np
import pytest

import rnli_jax
from rnli_jax.models import lstm
from rnli_jax.models.lstm import at_last_word
from rnli_jax.models.pooling import max_pool
from rnli_jax.models.products import small_product, thin_product
from rnli_jax.models.recurrence import lstm_states
from rnli_jax.parallel.mesh import Layout
from rnli_jax.training.arguments import hyperparams
from rnli_jax.training.block import Block
from rnli_jax.training.program import program_for
from tests.support import (
    BAG,
    SWEEP,
    assert_trees_close,
    member_weights,
    random_pairs,
    run_step,
    tiny_block,
    tiny_config,
)


def _on_both_paths(function, arguments, steering, monkeypatch):
    """For each steering value, the result and its gradients: the CPU's, and then an accelerator's."""

    def run():
        @jax.jit
        def value_and_gradients(steer):
            value, backward = jax.vjp(lambda *each: function(*each, steer), *arguments)
            return value, backward(jax.tree.map(jax.numpy.sin, value))

        return [value_and_gradients(steer) for steer in steering]

    on_cpu, taken = run(), []

    def as_accelerator(*operands, cpu, default):
        taken.append(default)
        return default(*operands)

    monkeypatch.setattr(jax.lax, "platform_dependent", as_accelerator)
    elsewhere = run()
    assert taken
    return on_cpu, elsewhere


def _normal(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(np.float32) / 2 for shape in shapes]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda kernel, inputs, cell, steps: lstm_states(kernel, inputs, steps, cell), [(4, 16), (6, 3, 16), (3, 4)]),
        (lambda rows, kernel, scale: scale * thin_product(rows, kernel), [(3, 4), (4, 5)]),
        (lambda rows, kernel, scale: scale * small_product(rows, kernel), [(3, 4), (5, 4)]),
        (lambda states, length: at_last_word(states, length // np.array([1, 2, 7])), [(6, 3, 4)]),
    ],
    ids=["lstm", "thin product", "small product", "last word"],
)
def test_values_and_gradients_are_the_same_at_every_length(function, shapes, monkeypatch):
    assert_trees_close(*_on_both_paths(function, _normal(*shapes), range(1, 7), monkeypatch))


def test_max_pooling_is_the_same_with_ties_empty_rows_and_nans(monkeypatch):
    (states,) = _normal((5, 4, 6))
    states = states.round() - 3
    states[3, 1, 0] = np.nan  # in the padding at first, and then in a sentence
    lengths = [np.array([0, 2, 5, 1]), np.array([3, 4, 0, 5])]
    on_cpu, elsewhere = _on_both_paths(max_pool, [states], lengths, monkeypatch)
    assert_trees_close(elsewhere[0], on_cpu[0], 0)
    np.testing.assert_array_equal(elsewhere[1][0], on_cpu[1][0])
    assert np.isnan(elsewhere[1][0][1, 0])


def test_a_step_that_lays_out_its_word_tables_gives_the_same_state(monkeypatch):
    plain = tiny_block(random_pairs(64, words=400), BAG, SWEEP)
    hparams, batch = hyperparams(plain), next(plain.batcher.batches())
    state = plain.program.initial_state(hparams, batch, plain.table)
    expected, program = run_step(plain, state, batch), plain.program

    monkeypatch.setattr(Block, "program", program_for(plain.learner, plain.layout, False, jax.tree.structure(state)))
    block = Block(plain.members, plain.classes, plain.train, in_turn=False)
    assert block.program is not program
    assert_trees_close(run_step(block, state, batch), expected)


@pytest.mark.parametrize(("cached_scans", "loops"), [(4, 1), (2, 2), (1, 4)])
def test_scans_share_loops_as_the_cache_allows_and_give_the_same(cached_scans, loops, monkeypatch):
    monkeypatch.setattr(lstm, "_CACHED_BYTES", cached_scans * 4 * 16 * 4)
    widths = (5, 5, 3, 3)
    arrays = [_normal((4, 16), (width, 2, 16), (2, 4), seed=seed) for seed, width in enumerate(widths)]

    def run(arrays, steps):
        scans = [
            lstm.Scan(kernel, inputs, own, cell) for (kernel, inputs, cell), own in zip(arrays, steps, strict=True)
        ]
        return lstm.run_scans(scans)

    @jax.jit
    def with_gradients(steps):
        value, backward = jax.vjp(lambda arrays: run(arrays, steps), arrays)
        return value, backward(jax.tree.map(jax.numpy.sin, value))

    assert jax.jit(run).lower(arrays, [None] * 4).as_text().count("stablehlo.while") == loops
    assert_trees_close(with_gradients([None] * 4), with_gradients(widths))


@pytest.mark.slow
def test_a_run_in_an_accelerator_s_shapes_ends_with_the_same_weights_and_scores(tmp_path, monkeypatch):
    changes = {"method.name": "method2", "train.optimizer": "sgd", "train.learning_rate": 0.3, "train.epochs": 1}
    usual = rnli_jax.train(tiny_config(changes), tmp_path / "usual")
    monkeypatch.setattr(Layout, "is_accelerated", True)
    assert next(tiny_block(random_pairs(32)).batcher.batches()).premise.longest is None
    fitted = rnli_jax.train(tiny_config(changes), tmp_path / "fitted")
    assert_trees_close(member_weights(tmp_path / "fitted"), member_weights(tmp_path / "usual"))
    assert [row["accuracy"] for row in fitted["rows"]] == pytest.approx(
        [row["accuracy"] for row in usual["rows"]], abs=0.2
    )

"""BERT's dropout, its untrained form, and its training step on meshes and accelerators."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rnli_jax.data.encoding import WordTable
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.encoder import Encoder, Sequences
from rnli_jax.models.bert.tokenizer import Subwords
from rnli_jax.models.dropout import drop
from rnli_jax.training.arguments import abstract_state, hyperparams, zero_sums
from rnli_jax.training.optimizer import bert_adam
from tests.collectives import crosses_grid
from tests.support import SWEEP, assert_trees_close, member, random_pairs, run_step, tiny_block

SIZES = BertConfig(300, hidden_size=8, num_hidden_layers=3, num_attention_heads=2, intermediate_size=12)
SIZES = dataclasses.replace(SIZES, max_position_embeddings=16)
SETTINGS = {"model.name": "bert", "train.optimizer": "sgd", "train.learning_rate": 0.3, "train.batch_size": 6}


def _block(changes=None, sweep=({},)):
    table = WordTable(np.zeros((SIZES.vocab_size, 0), np.float32), np.arange(SIZES.vocab_size, dtype=np.int32))
    data = dataclasses.replace(random_pairs(24, words=SIZES.vocab_size), table=table, architecture=SIZES)
    return tiny_block(data, SETTINGS | (changes or {}), sweep)


def _step_arguments(block):
    hparams = hyperparams(block)
    return abstract_state(block), zero_sums(block), hparams, next(block.batcher.batches()), block.table


def _random_like(shapes):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)


def test_dropout_keeps_the_mean_and_its_choices_are_independent():
    seeds = np.random.default_rng(0).integers(2**32, size=64, dtype=np.uint32)
    dropped = np.asarray(jax.jit(drop, static_argnums=2)(np.ones((64, 64, 128), np.float32), seeds, 0.2))
    assert np.unique(dropped).tolist() == [0, 1.25]
    assert dropped.mean() == pytest.approx(1, abs=0.003)
    for axis in range(3):
        for shift in (1, 2, 16):
            assert abs(np.corrcoef(dropped.ravel(), np.roll(dropped, shift, axis).ravel())[0, 1]) < 0.006


def test_dropout_needs_a_key_and_differs_between_rows_but_not_with_the_rows_after():
    def sequences(rows):
        return Sequences(jnp.tile(jnp.arange(5), (rows, 1)), jnp.zeros((rows, 5), int), jnp.full(rows, 5), None)

    encoder = Encoder(SIZES, dropout=0.3, dtype=jnp.float32)
    weights = _random_like(jax.eval_shape(encoder.init, jax.random.key(0), sequences(1)))
    apply, rngs = jax.jit(encoder.apply), {"dropout": jax.random.key(0)}
    plain, two, five = (apply(weights, sequences(rows), rngs=keys) for rows, keys in [(2, {}), (2, rngs), (5, rngs)])
    assert_trees_close(plain[0], plain[1], 1e-6)
    assert_trees_close(five[:2], two, 1e-6)
    assert np.abs(two[0] - two[1]).max() > 0.01


def test_no_bias_or_norm_is_decayed_though_layers_are_stacked():
    weights = member(_random_like(abstract_state(_block()).params))
    optimizer, zeros = bert_adam(), jax.tree.map(np.zeros_like, weights)
    decay = jax.jit(lambda weights: optimizer.update(zeros, optimizer.init(weights), weights, moves=True)[0])(weights)
    decayed = {path[-1].key for path, leaf in jax.tree.leaves_with_path(decay) if np.any(np.asarray(leaf))}
    assert decayed == {"kernel", "words", "positions", "segments"}


def test_the_untrained_vocabulary_ignores_the_order_of_the_text_and_spells_out_new_words():
    sentences = ["A dog runs.", "A cat runs", "Über zebras"]
    pieces = Subwords.of_text(sentences)
    assert pieces.tokenizer.get_vocab() == Subwords.of_text(reversed(sentences)).tokenizer.get_vocab()
    tokens = map(pieces.tokenizer.id_to_token, pieces.split(["uber dogs fix 犬"], "splitting")[0])
    assert list(tokens) == ["uber", "dog", "##s", "f", "##i", "##x", "[UNK]"]


@pytest.mark.slow
def test_a_step_is_the_same_alone_and_vmapped_on_a_mesh_with_no_collective_across_the_grid():
    """Four devices do not divide the batch of six, and dropout is on."""
    baseline = {"method.name": "baseline"}
    alone, grid = _block(baseline | SWEEP[2]), _block(baseline | {"mesh.grid": 2, "mesh.data": 4}, SWEEP)
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), abstract_state(grid))
    start = zeros._replace(params=_random_like(zeros.params))
    assert not grid.in_turn

    together, _ = run_step(grid, start, next(grid.batcher.batches()))
    expected, _ = run_step(alone, member(start, slice(2, 3)), next(alone.batcher.batches()))
    assert expected.steps == 1
    assert_trees_close(member(together, 2), member(expected))

    text = grid.program.step.lower(*_step_arguments(grid)).compile().as_text()
    assert not crosses_grid(text)
    # Each device keeps to its own rows. Only the word vectors' gradient may be gathered, and all else is summed.
    moves = re.findall(r"= f32\S* (?:all-gather|all-to-all|collective-permute).*", text)
    assert [move for move in moves if "scatter-add" not in move] == []

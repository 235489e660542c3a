import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnli_jax
from rnli_jax.evaluation.scoring import block_logits
from rnli_jax.methods.building import traced_values
from rnli_jax.models.base import frozen_variables
from rnli_jax.training.arguments import abstract_state, hyperparams
from tests.support import METHODS, assert_trees_close, encoded, member, random_pairs, tiny_block

DATA = random_pairs(40)


def test_reversal_is_the_identity_with_a_scaled_negative_gradient():
    tree = {"a": jnp.array([1.0, 2.0]), "b": jnp.array(3.0, jnp.bfloat16)}

    def total(tree, scale):
        reversed_tree = rnli_jax.reverse_gradient(tree, scale)
        return (reversed_tree["a"] ** 2).sum() + reversed_tree["b"]

    mapped = jax.jit(jax.vmap(jax.value_and_grad(total, (0, 1)), (None, 0)))
    values, (gradients, of_scale) = mapped(tree, jnp.array([0.0, 0.5]))
    assert values.tolist() == [8, 8]
    assert gradients["a"].tolist() == [[0, 0], [-1, -2]]
    assert (gradients["b"].tolist(), gradients["b"].dtype) == ([0, -0.5], jnp.bfloat16)
    assert of_scale.tolist() == [0, 0]


@functools.cache
def _setup(name, sampling="example"):
    """The block, a batch with masked rows, and `(batch, alpha, beta, step) -> loss, metrics, gradients`."""
    changes = {
        "method.name": name,
        "method.sampling": sampling,
        "model.dropout": 0.0,
        "data.batching": "shuffled",
    }
    block = tiny_block(DATA, changes)

    def draw(path, leaf):  # by name, so that methods agree on the weights that they share
        rng = np.random.default_rng(list(jax.tree_util.keystr(path).encode()))
        return rng.normal(0, 0.4, leaf.shape).astype(leaf.dtype)

    state = jax.tree.map_with_path(draw, abstract_state(block))
    hparams, compiled = member(hyperparams(block)), jax.jit(block.learner.gradients)

    def gradients(batch, alpha=0.4, beta=0.8, step=0):
        traced = member(traced_values([{**block.settings, "method.alpha": alpha, "method.beta": beta}]))
        at_step = member(state)._replace(steps=np.int32(step))
        return compiled(at_step, hparams._replace(traced=traced), batch, DATA.table)

    return block, state, block.batcher.batch(np.arange(25), 0), gradients


def _largest(tree):
    return max(float(np.abs(leaf).max()) for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize("name", METHODS)
def test_every_weight_gets_a_gradient_and_padding_changes_none(name):
    _, _, batch, gradients = _setup(name)
    loss, metrics, clean = gradients(batch)
    assert "accuracy" in metrics
    assert all(_largest(leaf) > 0 for leaf in jax.tree.leaves(clean))

    def with_junk(tokens):
        padding = np.arange(tokens.positions.shape[1]) >= tokens.lengths[:, None]
        return tokens._replace(positions=np.where(padding, np.int32(5), tokens.positions))

    junk = batch._replace(
        premise=with_junk(batch.premise),
        hypothesis=with_junk(batch.hypothesis),
        labels=np.where(batch.mask, batch.labels, np.int32(2)),
    )
    assert_trees_close(gradients(junk), (loss, metrics, clean), 1e-6)


def test_gradients_are_of_the_mean_loss():
    block, _, _, gradients = _setup("method1")
    once, twice = (gradients(block.batcher.batch(np.tile(np.arange(16), times), 0)) for times in (1, 2))
    assert_trees_close((twice[0], twice[2]), (once[0], once[2]), 1e-6)


@pytest.mark.parametrize("name", ["method1", "method2", "poe", "focal", "learned_mixin", "reweight"])
def test_at_alpha_zero_the_model_trains_as_the_baseline(name):
    _, _, batch, gradients = _setup(name)
    _, _, plain_batch, plain = _setup("baseline")
    assert_trees_close(gradients(batch, alpha=0)[2]["model"], plain(plain_batch)[2]["model"], 1e-6)


def test_swapped_pairs_spare_the_premise_encoder_and_reverse_the_hypothesis_encoder():
    _, _, batch, gradients = _setup("method2")
    reversed_twice, plain = (gradients(batch, alpha=1, beta=beta)[2]["model"] for beta in (2, -1))
    assert _largest(reversed_twice["premise_encoder"]) == 0
    assert_trees_close(reversed_twice["classifier"], plain["classifier"])
    assert_trees_close(
        reversed_twice["hypothesis_encoder"], jax.tree.map(lambda x: -2 * x, plain["hypothesis_encoder"])
    )


@pytest.mark.parametrize("sampling", ["example", "batch"])
def test_alpha_is_the_share_of_pairs_swapped(sampling):
    _, _, batch, gradients = _setup("method2", sampling)
    swapped = [float(gradients(batch, alpha=0.3, step=step)[1]["adversary_accuracy"].weight) for step in range(300)]
    assert np.mean(swapped) / 25 == pytest.approx(0.3, abs=0.07)
    assert (set(swapped) == {0, 25}) == (sampling == "batch")


def test_hypothesis_only_has_no_premise_encoder_and_ignores_the_premise():
    block, state, _, _ = _setup("hypothesis_only")
    assert list(state.params["model"]) == ["hypothesis_encoder"]
    data = encoded([[1, 2], [7], [1, 2]], [[3, 4], [3, 4], [4]], [0, 0, 0], DATA.table.vectors)
    logits = block_logits(block, state.params, data)[0]
    assert_trees_close(logits[0], logits[1], 1e-6)
    assert _largest(logits[0] - logits[2]) > 1e-3


def test_scoring_matches_plain_batches_whatever_the_batch_mates(monkeypatch):
    """Lengths vary, some are zero, premises repeat, and the set takes several rounds of held premises."""
    monkeypatch.setattr("rnli_jax.evaluation.scoring._PLACES", 64)
    block, state, _, _ = _setup("baseline")
    rng = np.random.default_rng(0)
    sentences = [rng.integers(20, size=rng.integers(0, 17)) for _ in range(200)]
    premises, hypotheses = ([sentences[i] for i in rng.integers(200, size=300)] for _ in range(2))
    data = encoded(premises, hypotheses, np.zeros(300), DATA.table.vectors)
    method, batch = (
        block.learner.method,
        tiny_block(data, {"train.batch_size": 300}).batcher.batch(np.arange(300), 0),
    )

    def plain(module):
        return module.predict(module.encode_premise(batch.premise), batch.hypothesis)

    variables = {"params": member(state.params), **frozen_variables(data.table)}
    expected = jax.jit(functools.partial(method.apply, method=plain))(variables)
    assert_trees_close(block_logits(block, state.params, data)[0], expected)
    alone = encoded(premises[:1], hypotheses[:1], [0], DATA.table.vectors)
    assert_trees_close(block_logits(block, state.params, alone)[0], expected[:1])

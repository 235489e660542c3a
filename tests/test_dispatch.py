"""Several steps in one dispatch."""

import itertools

import jax
import numpy as np
import pytest

from rnli_jax.experiment.snapshot import Snapshot
from rnli_jax.parallel.mesh import Layout
from rnli_jax.training import dispatch
from rnli_jax.training.arguments import hyperparams, zero_sums
from tests.support import BAG, assert_trees_close, encoded, random_pairs, tiny_block


def _after(block, dispatcher, batches, cuts):
    state, hparams = Snapshot.fresh(block).state, hyperparams(block)
    sums = zero_sums(block)
    for start, stop in itertools.pairwise([0, *cuts, len(batches)]):
        state, sums = dispatcher.run(state, sums, hparams, batches[start:stop])
    return jax.device_get((state, sums))


@pytest.mark.optimized
def test_windows_give_the_steps_of_single_dispatches_wherever_they_are_cut(monkeypatch):
    rng = np.random.default_rng(0)
    sides = [[rng.integers(20, size=size) for size in [3] * 68 + [6] * 8 + [40] * 4] for _ in range(2)]
    data = encoded(*sides, rng.integers(3, size=80), rng.normal(size=(20, 8)))
    changes = {**BAG, "method.name": "method1", "train.batch_size": 4, "train.optimizer": "sgd"}
    block = tiny_block(data, changes, [{"seed": 0}, {"seed": 1}])
    batches = list(itertools.islice(block.batcher.batches(), 25))
    shapes = list(dict.fromkeys(batch.shapes for batch in batches))
    assert len(shapes) == 3

    # Two shapes have branches, and the third is too rare to.
    monkeypatch.setattr(dispatch, "_SAMPLED_BATCHES", [batch.shapes for batch in batches].index(shapes[2]))
    windows = dispatch.Dispatcher(block)
    monkeypatch.setitem(dispatch._SMALL_STEP, "cpu", 0)
    singles = dispatch.Dispatcher(block)
    assert (windows.most_steps, singles.most_steps) == (25, 1)

    whole = _after(block, windows, batches, [])
    assert whole[0].steps.tolist() == [25, 25]
    np.testing.assert_equal(jax.tree.leaves(_after(block, windows, batches, [1, 7, 8, 20])), jax.tree.leaves(whole))
    single = _after(block, singles, batches, range(1, 25))
    assert_trees_close(whole[0], single[0])
    assert_trees_close(whole[1], single[1], 1e-2)


@pytest.mark.parametrize(("changes", "words"), [({"model.hidden": 512}, 20), (BAG, 50_000)])
def test_a_large_model_or_word_table_goes_a_step_at_a_time(changes, words):
    assert dispatch.Dispatcher(tiny_block(random_pairs(64, words=words), changes)).most_steps == 1


def test_an_accelerator_compiles_its_usual_shapes_at_the_start_and_only_then(monkeypatch, caplog):
    monkeypatch.setattr(Layout, "is_accelerated", True)
    monkeypatch.setitem(dispatch._SMALL_STEP, "cpu", 0)
    block = tiny_block(
        random_pairs(12, longest=30),
        {**BAG, "train.batch_size": 4, "model.classifier": (3,), "data.batching": "length"},
    )
    batches = list(itertools.islice(block.batcher.batches(), 3))
    compiled, real = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda lowered: compiled.append(real(lowered)))
    dispatcher = dispatch.Dispatcher(block)
    _after(block, dispatcher, batches[:1], [])
    assert len(compiled) == len({batch.shapes for batch in batches}) > 1
    with jax.log_compiles():
        _after(block, dispatcher, batches, [1, 2])
    assert "Finished XLA compilation" not in caplog.text

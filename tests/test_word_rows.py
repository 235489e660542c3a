"""Steps that touch only the rows of the word table that a batch uses."""

import itertools

import jax
import numpy as np
import pytest

from rnli_jax.training.arguments import hyperparams
from tests.support import BAG, assert_trees_close, member, random_pairs, run_step, tiny_block


@pytest.mark.parametrize("mesh", [(1, 1), (2, 2)])
def test_a_first_step_equals_the_dense_one_and_other_rows_then_stand_still(mesh):
    data = random_pairs(200, words=500)
    changes = {**BAG, "method.name": "method2", "train.batch_size": 8, "mesh.grid": mesh[0], "mesh.data": mesh[1]}
    block = tiny_block(data, changes, [{"seed": 0}, {"seed": 1}])
    hparams, (first, second) = (
        hyperparams(block),
        (block.batcher.batch(np.arange(8) + 8 * step, step) for step in range(2)),
    )
    assert len(first.premise.words) + len(first.hypothesis.words) < 500
    start = jax.device_get(block.program.initial_state(hparams, first, block.table))

    after, _ = run_step(block, start, first)
    own = member(start, 1), member(hparams, 1), first
    dense, _ = jax.jit(block.learner.update)(*own, *jax.jit(block.learner.gradients)(*own, data.table))
    assert_trees_close(member(after, 1), dense)

    later, _ = run_step(block, after, second)
    tables = [state.params["model"]["hypothesis_encoder"]["words"][0] for state in (start, after, later)]
    moved = [set(np.flatnonzero((new != old).any(axis=1))) for old, new in itertools.pairwise(tables)]
    assert set(second.hypothesis.words) - {0} <= moved[1] <= {*second.hypothesis.words, *second.premise.words}
    assert moved[0] - moved[1]

"""KIM's search and ELMo's loops, when Method 2 gives each member of a block premises of its own."""

import jax
import numpy as np
import pytest

from rnli_jax.data.inputs import Inputs, load_labelled
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.models.featurizers import featurizer_class
from rnli_jax.parallel.members import update_members
from rnli_jax.training.arguments import abstract_state, hyperparams
from tests.support import assert_trees_close, tiny_block, tiny_settings, write_pairs

WORDS = ["dog", "puppy", "animal", "hot", "cold", "sofa", "couch", "the"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kim", "esim_elmo"])
def test_members_have_the_same_loss_under_vmap_as_in_turn(name, request, tmp_path):
    if name == "kim":
        request.getfixturevalue("wordnet")
    rng = np.random.default_rng(0)
    pairs = [(*(" ".join(rng.choice(WORDS, rng.integers(1, 5))) for _ in range(2)), label) for label in THREE_WAY * 4]
    dataset = load_labelled(write_pairs(tmp_path / "pairs.jsonl", pairs))
    changes = {"model.name": name, "model.knowledge": ("attention", "composition", "pooling"), "method.name": "method2"}
    settings = tiny_settings(changes)
    kind = featurizer_class(settings)
    source = kind.open_source(settings[kind.source_key])
    data = kind.build(Inputs(dataset, dataset, (), ()), source).encode(dataset, 10, lambda why: source)

    block = tiny_block(data, changes, [{"method.alpha": 0.1}, {"method.alpha": 0.9}])
    hparams, shared = hyperparams(block), (next(block.batcher.batches()), block.table)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(leaf.dtype), abstract_state(block).params)

    def loss(_, own, shared):
        return block.learner.loss(own[0], 0, own[1], *shared)[0]

    def losses(in_turn):
        each = jax.jit(
            lambda *arguments: update_members(
                loss, *arguments, layout=block.layout, in_turn=in_turn, needed=hparams.active
            )
        )
        return np.asarray(each(np.zeros(2, np.float32), (params, hparams), shared))

    assert_trees_close(losses(in_turn=False), losses(in_turn=True))

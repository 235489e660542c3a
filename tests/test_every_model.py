"""What must hold for every model. Each is trained once, with Method 1, on a tiny set with random labels."""

import dataclasses
import re

import jax
import numpy as np
import pytest

import rnli_jax
from rnli_jax import testing
from rnli_jax.config import components
from rnli_jax.data.inputs import load_labelled
from rnli_jax.evaluation.additions import evaluate_and_add
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.probe import encoders
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training.arguments import hyperparams, initial_state
from rnli_jax.training.word_rows import is_table
from tests.support import MODELS, member, tiny_config

SETTINGS = {"model.knowledge": ("attention", "composition", "pooling"), "method.name": "method1", "method.alpha": 0.01}


# It is `bert` by another name, so it stands for the ways of tuning that freeze weights.
CHEAP = {"transformer": {"model.train_layers": 1, "model.lora_rank": 8}}


# Each varies one that the quick tests have, and is trained only with the slow ones.
VARIANTS = (*CHEAP, "hbmp", "bilstm_max", "kim", "esim_elmo")


def _model(name):
    return pytest.param(name, marks=[pytest.mark.xdist_group(name), *[pytest.mark.slow] * (name in VARIANTS)])


@pytest.fixture(scope="module", params=list(map(_model, MODELS)))
def trained(request, tmp_path_factory):
    if request.param == "kim":
        request.getfixturevalue("wordnet")
    # At the others' rate, a transformer fits and then loses it again.
    settings = SETTINGS | ({"train.learning_rate": 0.003} if request.param == "bert" else CHEAP.get(request.param, {}))
    return testing.Trial(components.find("model", request.param), tmp_path_factory.mktemp(request.param), settings)


def _slow_if_it_traces(check):
    return pytest.param(check, marks=[pytest.mark.slow] * ("traces" in check.__name__))


@pytest.mark.parametrize("check", list(map(_slow_if_it_traces, testing.CHECKS)))
def test_it_passes_the_checks_that_users_run(trained, check):
    assert check(trained) is None


def _gradients(trained, precision, batch):
    block = dataclasses.replace(trained.block, members=[{**trained.block.settings, "model.precision": precision}])
    own = member((initial_state(trained.block), hyperparams(block)))
    return jax.jit(block.learner.gradients).trace(*own, batch, block.table), (*own, batch, block.table)


def test_in_bfloat16_every_large_product_has_bfloat16_operands_and_sums_in_float32(trained):
    traced, _ = _gradients(trained, "bfloat16", next(trained.block.batcher.batches()).static())
    text = "".join(traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cuda", "tpu"))
    assert "optimization_barrier" not in text
    products = re.findall(r"dot_general.*\(tensor<(\S+)x(\w+)>, tensor<(\S+)x(\w+)>\) -> tensor<(\S+)x(\w+)>", text)
    assert {types[5] for types in products} == {"f32"}
    assert sum(types[1] == types[3] == "bf16" for types in products) >= 6
    # All that stays in float32 gives the 3 logits, or weighs KIM's 5 relations.
    others = [types for types in products if not types[1] == types[3] == "bf16"]
    assert [types for types in others if not {"3", "5"} & {*"x".join(types[::2]).split("x")}] == []
    assert {leaf.dtype for leaf in jax.tree.leaves(traced.out_info)} == {np.dtype("float32")}


@pytest.mark.slow
def test_an_accelerator_s_path_gives_the_same_gradients_and_bfloat16_nearly_so(trained):
    def flat(precision, batch):
        traced, arguments = _gradients(trained, precision, batch)
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(traced.lower().compile()(*arguments)[2])])

    batch = next(trained.block.batcher.batches())
    exact = flat("float32", batch)
    np.testing.assert_allclose(flat("float32", batch.static()), exact, rtol=0, atol=1e-5)
    assert 1e-4 < np.linalg.norm(flat("bfloat16", batch) - exact) / np.linalg.norm(exact) < 0.1


def test_nothing_frozen_is_among_its_weights(trained):
    block, state = trained.block, jax.device_get(initial_state(trained.block))
    trains_words = block.learner.method.model.trains_words and block.settings["model.name"] not in CHEAP
    assert any(map(is_table, dict(jax.tree.leaves_with_path(state)))) == trains_words
    frozen = {leaf.tobytes() for leaf in jax.tree.leaves(block.train.table) if leaf.any() and leaf.size > 16}
    assert frozen.isdisjoint(leaf.tobytes() for leaf in jax.tree.leaves(state))


def test_its_hypothesis_vectors_can_be_probed(trained):
    model, data = trained.block.learner.method.model, trained.block.train
    for params in (member(initial_state(trained.block).params)["model"], encoders.untrained_weights(model, 0, data)):
        vectors = encoders.hypothesis_vectors(model, params, data.table, data.hypotheses.take(np.array([3, 0, 1, 3])))
        assert np.isfinite(vectors).all()
        assert (vectors[0] == vectors[3]).all()
        assert len(np.unique(vectors, axis=0)) == 3


@pytest.mark.slow
def test_it_trains_with_another_method_as_a_grid_on_a_mesh(trained, tmp_path):
    settings = {**trained.block.settings, "method.name": "method2", "method.alpha": 0.5, "train.max_steps": 2}
    settings |= {"train.optimizer": "sgd", "model.dropout": 0.1, "model.precision": "bfloat16"}
    if settings["model.name"] in ("bert", "transformer"):
        with pytest.raises(rnli_jax.UserError, match=f"no meaning for {settings['model.name']}"):
            rnli_jax.train(tiny_config(settings), tmp_path)
        settings["method.name"] = "learned_mixin"
    sweep = [{"seed": 0}, {"seed": 1}] if settings["method.name"] == "method2" else [{}]
    mesh = {"mesh.grid": len(sweep), "mesh.data": len(sweep)}
    rows = rnli_jax.train(tiny_config(settings | mesh), tmp_path, sweep=sweep)["rows"]
    (row, *_), _ = evaluate_and_add(StoredRun(tmp_path), [load_labelled(settings["data.train"])])
    logits = predictions.load_logits(RunFolder(tmp_path).blocks()[0], row["fingerprint"])
    assert not any(row["diverged"] for row in rows)
    assert logits.shape == (len(sweep), 16, 3)
    assert logits.std(axis=1).min() > 0

"""What must hold for every model. Each is trained once, with Method 1, on a tiny set with random labels."""

import dataclasses
import functools
import re

import jax
import numpy as np
import pytest

import rnli_jax
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.evaluation.additions import evaluate_and_add
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.models import MODELS
from rnli_jax.probe import encoders
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import RunFolder
from rnli_jax.training.block import Block
from tests.support import assert_trees_close, member, other_pair, run_step, tiny_config, write_pairs

WORDS = [
    "the",
    "a",
    "dog",
    "cat",
    "animal",
    "puppy",
    "man",
    "woman",
    "hot",
    "cold",
    "big",
    "large",
    "runs",
    "sleeps",
    "eats",
    "quickly",
]
SETTINGS = {
    "model.hidden": 8,
    "model.classifier": (16,),
    "model.dropout": 0.0,
    "model.knowledge": ("attention", "composition", "pooling"),
    "method.alpha": 0.01,
    "data.test": (),
    "train.batch_size": 16,
    "train.learning_rate": 0.01,
    "train.keep": "last",
    "train.epochs": 200,
    "train.dev_epochs": 200,
    "train.checkpoint_steps": 0,
    "train.log_steps": 100,
}


@dataclasses.dataclass
class Trained:
    workdir: object
    pairs: list
    row: dict

    @functools.cached_property
    def block(self):
        run = StoredRun(self.workdir)
        return Block(run.record.members, THREE_WAY, run.encode(load_labelled(self.row["data"]), 0))

    @functools.cached_property
    def start(self):
        block = self.block
        hparams = block.hparams(block.first_progress())
        return jax.device_get(block.program.initial_state(hparams, block.first_batch, block.table))


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in MODELS])
def task(request, tmp_path_factory):
    """A model's settings, and its pairs."""
    if MODELS[request.param].featurizer == "wordnet":
        request.getfixturevalue("wordnet")
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp(request.param)
    pairs = [
        (*(" ".join(rng.choice(WORDS, rng.integers(2, 7))) for _ in range(2)), THREE_WAY[row % 3]) for row in range(16)
    ]
    path = write_pairs(folder / "pairs.jsonl", pairs)
    settings = {**SETTINGS, "model.name": request.param, "data.train": path, "data.dev": other_pair(folder)}
    if request.param == "bert":
        settings["train.learning_rate"] = 0.003  # at the others' rate, a transformer fits and then loses it again
    return settings, pairs


@pytest.fixture(scope="module")
def trained(task, tmp_path_factory):
    (settings, pairs), workdir = task, tmp_path_factory.mktemp("run")
    rnli_jax.train(tiny_config(settings), workdir)
    (row,), _ = evaluate_and_add(StoredRun(workdir), [load_labelled(settings["data.train"])])
    return Trained(workdir, pairs, row)


def _probabilities(trained, pairs):
    premises, hypotheses, *_ = zip(*pairs, strict=True)
    predicted = rnli_jax.load(trained.workdir).predict(premises, hypotheses)
    return np.array([list(each["probabilities"].values()) for each in predicted])


def test_it_overfits_a_tiny_set(trained):
    assert trained.row["accuracy"] == 100


def test_it_predicts_the_same_after_a_reload(trained):
    stored = predictions.load_logits(RunFolder(trained.workdir).block([0]), trained.row["fingerprint"])[0]
    assert_trees_close(_probabilities(trained, trained.pairs), np.asarray(jax.nn.softmax(stored)), 1e-6)


def test_batch_mates_and_new_words_in_them_change_nothing(trained):
    short = ("a dog", "the animal sleeps")
    mates = [("the hot zebra " * 3, "a woman runs " * 2), ("", "a cat"), ("a cat", "")]
    alone, together = (np.log(_probabilities(trained, pairs)) for pairs in ([short], [*mates, short]))
    assert np.isfinite(together).all()
    assert_trees_close(together[-1:], alone, 1e-4)


def test_junk_in_the_padding_changes_no_gradient(trained):
    batch, rng = trained.block.batcher.batch(np.arange(12), 0), np.random.default_rng(0)

    def with_junk(tokens):
        padding = np.arange(tokens.positions.shape[1]) >= tokens.lengths[:, None]
        junk = rng.integers(tokens.word_count, size=padding.shape, dtype=np.int32)
        return tokens._replace(positions=np.where(padding, junk, tokens.positions))

    junk = batch._replace(premise=with_junk(batch.premise), hypothesis=with_junk(batch.hypothesis))
    (clean, _), (dirty, _) = (run_step(trained.block, trained.start, each) for each in (batch, junk))
    assert clean.steps[0] == 1
    assert_trees_close(dirty.optimizer, clean.optimizer, 1e-7)  # Adam's moments, which show the gradients


def _gradients(trained, precision, batch):
    block = dataclasses.replace(trained.block, members=[{**trained.block.settings, "model.precision": precision}])
    own = member((trained.start, block.hparams(block.first_progress())))
    return jax.jit(block.learner.gradients).trace(*own, batch, block.table), (*own, batch, block.table)


def test_in_bfloat16_every_large_product_has_bfloat16_operands_and_sums_in_float32(trained):
    traced, _ = _gradients(trained, "bfloat16", trained.block.first_batch.static())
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

    batch = trained.block.first_batch
    exact = flat("float32", batch)
    np.testing.assert_allclose(flat("float32", batch.static()), exact, rtol=0, atol=1e-5)
    assert 1e-4 < np.linalg.norm(flat("bfloat16", batch) - exact) / np.linalg.norm(exact) < 0.1


def test_gradients_reach_every_weight_and_nothing_frozen_is_among_them(trained):
    block = trained.block
    table = jax.device_get(block.table)
    after, _ = run_step(block, trained.start, block.first_batch)
    squares = jax.tree.leaves_with_path(member(after.optimizer[1].nu))
    assert [jax.tree_util.keystr(path) for path, square in squares if not square.any()] == []
    assert any(path[-1].key == "words" for path, _ in squares) == block.learner.method.model.trains_words
    frozen = {leaf.tobytes() for leaf in jax.tree.leaves(table) if leaf.any() and leaf.size > 16}
    assert frozen.isdisjoint(leaf.tobytes() for leaf in jax.tree.leaves(trained.start))


def test_its_hypothesis_vectors_can_be_probed(trained):
    model, data = trained.block.learner.method.model, trained.block.train
    for params in (member(trained.start.params)["model"], encoders.untrained_weights(model, 0, data)):
        vectors = encoders.hypothesis_vectors(model, params, data.table, data.hypotheses.take(np.array([3, 0, 1, 3])))
        assert np.isfinite(vectors).all()
        assert (vectors[0] == vectors[3]).all()
        assert len(np.unique(vectors, axis=0)) == 3


@pytest.mark.parametrize("method", ["poe", "focal", "learned_mixin"])
def test_it_can_be_traced_with_a_biased_expert(trained, method):
    """They differ only in what they do with logits, so the test below runs one of them for all."""
    block = dataclasses.replace(trained.block, members=[{**trained.block.settings, "method.name": method}])
    assert "bias_head" in block.abstract_state().params


@pytest.mark.slow
@pytest.mark.parametrize("method", ["method2", "hypothesis_only", "learned_mixin"])
def test_it_trains_with_the_other_methods_as_a_grid_on_a_mesh(task, method, tmp_path):
    settings = {**task[0], "method.name": method, "method.alpha": 0.5, "train.max_steps": 2}
    settings |= {"train.optimizer": "sgd", "model.dropout": 0.1}
    settings["model.precision"] = "float32" if method == "hypothesis_only" else "bfloat16"
    if (settings["model.name"], method) == ("bert", "method2"):
        with pytest.raises(rnli_jax.UserError, match="no meaning for bert"):
            rnli_jax.train(tiny_config(settings), tmp_path)
        return
    sweep = [{"seed": 0}, {"seed": 1}] if method == "method2" else [{}]
    mesh = {"mesh.grid": len(sweep), "mesh.data": len(sweep)}
    rows = rnli_jax.train(tiny_config(settings | mesh), tmp_path, sweep=sweep)["rows"]
    (row, *_), _ = evaluate_and_add(StoredRun(tmp_path), [load_labelled(settings["data.train"])])
    logits = predictions.load_logits(RunFolder(tmp_path).blocks()[0], row["fingerprint"])
    assert not any(row["diverged"] for row in rows)
    assert logits.shape == (len(sweep), 16, 3)
    assert logits.std(axis=1).min() > 0
